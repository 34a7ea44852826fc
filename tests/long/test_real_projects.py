"""The recipes in recipes/real, on the projects' own sources. `.ci/long projects` runs this.

What each configuration should hold is worked out here from the files' names, without buildpy's filters.
"""

import os
import re
import shlex
from pathlib import Path

import pytest
import real_sources
from machine import need
from project import REPOSITORY, Project, cuda_archs, hip_archs, run

TOOLS = Path(os.environ["BUILDPY_TEST_TOOLS"])
RECIPES = REPOSITORY / "recipes/real"


def compiled(project, sources):
    """The archs of each compiled file, by its path in `sources`."""
    found = {}
    for target in project.plan()["targets"].values():
        for source in target["sources"]:
            path = Path(os.path.normpath(project.root / source["path"]))
            if path.is_relative_to(sources):
                found[str(path.relative_to(sources))] = source["archs"]
    return found


def words_of(path):
    return set(re.split(r"[_.]", Path(path).name))


def cutlass(tmp_path, *args):
    project = Project(RECIPES / "cutlass", tmp_path / "out")
    project.env["CUTLASS_DIR"] = str(real_sources.cutlass())
    assert "warning" not in project.configure(*args)
    return project


def test_every_source_of_cutlass_is_compiled_for_some_arch_or_named_here(tmp_path):
    sources = real_sources.cutlass()
    project = cutlass(
        tmp_path, "-DCUTLASS_NVCC_ARCHS=75;80;89;90a;100a;103a;120a", "-DCUTLASS_LIBRARY_KERNELS=s1688gemm"
    )
    found = compiled(project, sources)
    every = {
        str(path.relative_to(sources)) for top in ("test", "examples") for path in (sources / top).rglob("*.c[up]*")
    }
    left = {"/".join(path.split("/")[:3]) for path in every - found.keys() if not path.endswith(".cuh")}
    assert {re.sub(r"(examples/\w+)/.*", r"\1", path) for path in left} == {
        *("test/unit/nvrtc", "examples/60_cutlass_import", "examples/77_blackwell_fmha", "examples/python"),
    }
    for path, archs in found.items():
        if number := re.search(r"(?:^|_)sm(90|100|120)[._]", Path(path).name):
            assert archs == [f"{number[1]}a"], path


@pytest.mark.parametrize(("archs", "dtypes"), [("80", "all"), ("90a", "fp16,fp32"), ("80;100a", "fp8,fp16,fp32,bf16")])
def test_cutlass_for_some_archs_and_dtypes(tmp_path, archs, dtypes):
    project = cutlass(tmp_path, f"-DCUTLASS_NVCC_ARCHS={archs}", "--dtypes", dtypes)
    found = compiled(project, real_sources.cutlass())
    tests = [path for path in found if path.startswith("test/unit/gemm/device/")]
    assert any("_sm80" in path for path in tests)
    assert any(Path(path).name.startswith("sm90_") for path in tests) == ("90a" in archs)
    assert any(Path(path).name.startswith("sm100_") for path in tests) == ("100a" in archs)
    assert any("_s8" in path or "_f64" in path for path in tests) == (dtypes == "all")
    assert ("examples/48_hopper_warp_specialized_gemm/48_hopper_warp_specialized_gemm.cu" in found) == ("90a" in archs)
    # The generator's own list for CMake names each file of the library.
    generated = project.out / "gen/kernels/generated"
    listed = re.findall(rf"{re.escape(str(generated))}/(\S+)", (generated / "manifest.cmake").read_text())
    assert len(listed) > 1000 and set(listed) == compiled(project, generated).keys()
    assert "Built " not in project.ninja("build.ninja")  # it does not configure again


def test_a_sample_of_cutlass_builds_and_its_headers_are_found_by_their_usual_name(tmp_path):
    project = cutlass(
        tmp_path, "-DCUTLASS_NVCC_ARCHS=80;90a", "-DCUTLASS_LIBRARY_KERNELS=sm90*f16*128x128x64_2x1x1_0_tnn"
    )
    project.buildpy("build", "--verify", "example.00_basic_gemm", "example.tutorial.hopper.wgmma_sm90", "unit.layout")
    assert cuda_archs(project.out / "bin/example.00_basic_gemm")[0] == {"80", "90a"}
    assert "2 passed" in project.buildpy("test", "unit.cute.core", "cutlass.headers")
    kernel = re.search(r"obj/gen/kernels/generated/gemm/90/\S+/cutlass3x\S+\.o", project.commands("library"))[0]
    project.ninja(kernel)
    assert cuda_archs(project.out / kernel)[0] == {"90a"}

    project.buildpy("install", "--prefix", tmp_path / "prefix", "--component", "headers")
    user = Project(tmp_path / "user").write({"user.cpp": "#include <cutlass/util/command_line.h>\nint main() {}"})
    lines = ["cmake_minimum_required(VERSION 3.19)", "project(user CXX)", "find_package(NvidiaCutlass 3.5 REQUIRED)"]
    lines += ["add_executable(user user.cpp)", "target_link_libraries(user nvidia::cutlass::tools::util)"]
    user.write({"CMakeLists.txt": "\n".join(lines)})
    run(need("cmake"), user.root, "-GNinja", "-B", user.out, f"-DCMAKE_PREFIX_PATH={tmp_path}/prefix")
    user.ninja()
    read = user.ninja("-t", "deps")
    assert f"{tmp_path}/prefix/include/cutlass/cutlass.h" in read and str(real_sources.cutlass()) not in read


def test_a_sample_of_cutlass_passes_on_a_gpu(tmp_path):
    need("gpu")
    project = cutlass(tmp_path, "-DCUTLASS_NVCC_ARCHS=90a")
    names = ["unit.layout", "unit.substrate", "unit.gemm.device.gemv", "example.0[0-5]*", "example.48_*"]
    assert "13 passed" in project.buildpy("test", "--strict", *names, "example.41_backward", "example.tutorial.hopper")


def test_the_generated_library_of_cutlass_runs_on_a_gpu(tmp_path):
    need("gpu")
    project = cutlass(
        tmp_path, "-DCUTLASS_NVCC_ARCHS=90a", "-DCUTLASS_LIBRARY_KERNELS=*16816*planar_complex_f16_64x64*_cn_*"
    )
    assert "1 passed" in project.buildpy("test", "--strict", "example.10_planar_complex")


CK_DTYPES = {"fp64": "f64", "fp32": "f32", "fp16": "f16", "bf16": "b16", "fp8": "f8", "bf8": "bf8", "int8": "i8"}


def composable_kernel(tmp_path, *args):
    project = Project(RECIPES / "composable_kernel", tmp_path / "out")
    project.env = {"CK_DIR": str(real_sources.composable_kernel()), "ROCM_PATH": str(TOOLS / "rocm")}
    project.env["LDFLAGS"] = "-Wl,--allow-shlib-undefined"  # this HIP runtime comes without the libraries behind it
    assert "warning" not in project.configure("--hipcc", TOOLS / "clang20/bin/clang++", *args)
    return project


@pytest.mark.parametrize(
    ("archs", "dtypes", "dl"),
    [
        ("gfx90a", "fp16;fp32", False),
        ("gfx1030", "fp16;int8", True),
        ("gfx1100", "bf16", False),
        ("gfx942;gfx950;gfx1200", ";".join(CK_DTYPES), True),
    ],
)
def test_composable_kernel_for_some_archs_and_dtypes(tmp_path, archs, dtypes, dl):
    sources, requested = real_sources.composable_kernel(), archs.split(";")
    project = composable_kernel(tmp_path, f"-DGPU_TARGETS={archs}", f"-DDTYPES={dtypes}", f"-DDL_KERNELS={dl}")
    expected = {}
    for path in (*sources.glob("example/[0-9]*/**/*.cpp"), *sources.glob("library/src/**/*.cpp")):
        words, name = words_of(path), str(path.relative_to(sources))
        # A dtype may have a letter after it, as in bf16A.
        named = [key for key, alias in CK_DTYPES.items() if re.search(rf"_({key}|{alias})(?!\d)", path.name)]
        are_on = [dtype in dtypes.split(";") for dtype in named]
        is_fp8_matrix = "f8" in words and re.search("_xdl_universal|_multiply_multiply", path.name)
        starts = ["gfx9" * ("xdl" in words), "gfx95" * ("mx" in words), ("gfx94", "gfx95") if is_fp8_matrix else ""]
        if "wmma" in words:
            starts.append("gfx12" if words & {"f8", "fp8"} else ("gfx11", "gfx12"))
        fitting = sorted(arch for arch in requested if all(map(arch.startswith, starts)))
        is_off = words & {"dpp", "int4"} or ("dl" in words and not dl)
        if fitting and not is_off and (all(are_on) if name.startswith("example") else any(are_on) or not named):
            expected[name] = fitting
    assert len(expected) > 80 and compiled(project, sources) == expected
    macros = re.findall(r"CK_ENABLE_(\w+)", (project.out / "gen/config/ck/config.h").read_text())
    assert sorted(macros) == sorted(dtypes.upper().split(";"))


def test_a_sample_of_composable_kernel_builds(tmp_path):
    project = composable_kernel(tmp_path, "-DGPU_TARGETS=gfx90a;gfx1100", "-DDTYPES=fp16;fp32")
    programs = {
        "example.23_softmax.softmax_blockwise": {"gfx90a", "gfx1100"},
        "example.02_gemm_bilinear.gemm_bilinear_xdl_fp16": {"gfx90a"},
        "example.02_gemm_bilinear.gemm_bilinear_wmma_fp16": {"gfx1100"},
    }
    project.buildpy("build", "--verify", *programs, "instances.max_pool_bwd")
    for name, archs in programs.items():
        assert hip_archs(project.out / "bin" / name) == archs
    # This one includes a file that the archive lacks, so only its command is checked.
    (line,) = (line for line in project.commands("example.01_gemm.gemm_xdl_fp16").splitlines() if "fp16.cpp -o" in line)
    assert [word for word in shlex.split(line) if word.startswith("--offload-arch")] == ["--offload-arch=gfx90a"]


def flash_attention(tmp_path, *args, **variables):
    project = Project(RECIPES / "flash_attention", tmp_path / "out")
    project.env = {"FLASH_ATTN_DIR": str(real_sources.flash_attention()), **variables}
    assert "warning" not in project.configure(*args)
    return project


def test_flash_attention_has_the_kernels_of_its_setup_py_and_narrows_them(tmp_path):
    sources = real_sources.flash_attention()
    listed = set(re.findall(r'"(csrc/flash_attn/src/\w+\.cu)"', (sources / "setup.py").read_text()))
    project = flash_attention(tmp_path)
    assert len(listed) == 72 and compiled(project, sources) == {path: ["80", "90", "100", "120"] for path in listed}
    project = flash_attention(tmp_path, "--fresh", "-Dhdims=64,256", "--dtypes", "bf16", FLASH_ATTN_CUDA_ARCHS="80;90")
    narrowed = [path for path in listed if "bf16" in path and words_of(path) & {"hdim64", "hdim256"}]
    assert len(narrowed) == 12 and compiled(project, sources) == {path: ["80", "90"] for path in narrowed}


def test_a_kernel_of_flash_attention_builds(tmp_path):
    project = flash_attention(tmp_path, "-Dhdims=32", "-Dbackward=off", "--dtypes", "fp16", FLASH_ATTN_CUDA_ARCHS="90")
    kernel = re.search(r"obj/\S+/flash_fwd_hdim32_fp16_causal_sm80\S+\.o", project.commands("kernels"))[0]
    project.ninja(kernel)
    assert cuda_archs(project.out / kernel)[0] == {"90"}


def test_flash_attention_matches_the_cpu_on_a_gpu(tmp_path):
    need("gpu")
    project = flash_attention(tmp_path, "-Dhdims=64", "-Dbackward=off", "-Dsplit=off", FLASH_ATTN_CUDA_ARCHS="90")
    assert "4 passed" in project.buildpy("test", "--strict")
