"""Some of ggml's kernels go through sccache-dist, and stay the code of a local build. `.ci/long speed` runs this."""

import shutil

import real_sources
from machine import need
from project import REPOSITORY, Project, run
from servers import sccache_farm, sccache_stats

from buildpy.binaries import elf

KEPT = ("scale.cu", "softmax.cu", "mmid.cu")
KERNELS = "ggml/src/ggml-cuda"
EXECUTABLE = 4  # among the flags of a section


def machine_code(project):
    """Of the host and of the GPU, in each of the kernels' objects."""
    found, work = {}, project.out / "cubins"
    for path in sorted(project.out.glob("obj/ggml/**/*.cu.*.o")):
        work.mkdir()
        run(need("cuobjdump"), "-xelf", "all", path, cwd=work)
        for side, each in (("host", path), ("gpu", *work.iterdir())):
            data = each.read_bytes()
            code = (it for it in elf.Elf(data).sections if it.flags & EXECUTABLE)
            found[path.name.partition(".")[0], side] = sorted(data[it.offset : it.offset + it.size] for it in code)
        shutil.rmtree(work)
    assert len(found) == 2 * len(KEPT) and all(found.values())
    return found


def test_each_change_gives_the_code_of_a_clean_local_build(tmp_path, sccache):
    far, root = Project(tmp_path / "ggml"), tmp_path / "ggml"
    for folder in ("ggml", "tests"):
        shutil.copytree(real_sources.llama() / folder, root / folder)
    shutil.copy(REPOSITORY / "recipes/real/ggml/buildpy.yaml", root)
    for path in (
        each for each in (root / KERNELS).rglob("*.cu") if each.name not in KEPT and "vec-instance" not in each.name
    ):
        path.unlink()
    options = ["-DLLAMA_DIR=.", "-DGGML_CUDA_FA_QUANTS=f16-f16", "--archs", "90"]
    header, block = f"{KERNELS}/scale.cuh", "#define CUDA_SCALE_BLOCK_SIZE 256"
    text, hiding = (
        (root / header).read_text(),
        '#include "../../include/ggml.h"\n#undef GGML_ASSERT\n#define GGML_ASSERT(x)\n',
    )
    common = (root / KERNELS / "common.cuh").read_text()
    changes = {
        "none": {},
        "the host pass alone": {
            header: text.replace(block, f"#ifndef __CUDA_ARCH__\n{block} / 2\n#else\n{block}\n#endif")
        },
        "the device pass alone": {
            f"{KERNELS}/common.cuh": f"{common}\n#ifdef __CUDA_ARCH__\n#define expf exp2f\n#endif\n"
        },
        "a header that hides another": {f"{KERNELS}/ggml.h": hiding},
    }
    with sccache_farm(tmp_path / "dist", sccache) as far.env:
        far.configure(*options, "--compiler-launcher", "sccache")
        before = None
        for number, (name, change) in enumerate(changes.items()):
            sent = sum(sccache_stats(far.env)["dist_compiles"].values())
            far.write(change).ninja("-j1", *objects(far))  # of two first compiles at once, sccache may keep one here
            assert "no work to do" in far.ninja(*objects(far)), name
            assert sum(sccache_stats(far.env)["dist_compiles"].values()) > sent, name
            near = Project(root, root / f"near{number}")
            near.configure(*options)
            near.ninja(*objects(near))
            assert before != machine_code(far) == machine_code(near), name
            before = machine_code(far)
        assert sccache_stats(far.env)["dist_errors"] == 0


def objects(project):
    listed = (line.partition(": ")[0] for line in project.ninja("-t", "targets", "all").splitlines())
    return [path for path in listed if path.endswith(".o") and any(f"/{name}." in path for name in KEPT)]
