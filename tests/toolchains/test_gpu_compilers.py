"""Real nvcc, hipcc and clang, checked by what the binaries hold and print."""

import json
import os
import sys

import pytest
from compilers import use
from machine import need
from project import MAIN, Project, cuda_archs, hip_archs, run

KERNEL = "__global__ void %s(int* p) { *p = 1; }\n"
HIP = "#include <hip/hip_runtime.h>\n"


@pytest.mark.slow
def test_one_build_holds_exactly_the_planned_archs_of_both_vendors(project):
    need("nvcc"), need("hipcc")
    recipe = """
        targets:
          every: {kind: executable, sources: [k.cu, main.cpp]}
          hopper: {kind: executable, sources: [k.cu, main.cpp], archs: [90a]}
          amd: {kind: executable, sources: [k.hip, main.cpp], exclude_archs: gfx1030}
    """
    project.write({"buildpy.yaml": recipe, "k.cu": KERNEL % "k", "k.hip": HIP + KERNEL % "k", "main.cpp": MAIN})
    project.build("--archs", "80,90+ptx,gfx908,gfx90a:xnack+,gfx90a:xnack-,gfx1030")
    planned = {name: target["sources"][0]["archs"] for name, target in project.plan()["targets"].items()}
    assert planned == {
        "every": ["80", "90+ptx"],
        "hopper": ["90a"],
        "amd": ["gfx908", "gfx90a:xnack+", "gfx90a:xnack-"],
    }
    assert cuda_archs(project.out / "bin/every") == ({"80", "90"}, {"90"})
    assert cuda_archs(project.out / "bin/hopper") == ({"90a"}, set())
    assert hip_archs(project.out / "bin/amd") == set(planned["amd"])
    assert "--threads=2" in project.commands("every") and "--threads" not in project.commands("hopper")
    assert "python" not in project.commands().replace(sys.prefix, "")
    for name in planned:
        project.run(name)


@pytest.mark.slow
def test_clang_builds_newer_and_generic_amd_archs(project):
    arguments, _ = use(project, "clang as hipcc")
    project.write(
        {"buildpy.yaml": "targets: {k: {kind: executable, sources: k.hip}}", "k.hip": HIP + KERNEL % "k" + MAIN}
    )
    project.build(*arguments, "--archs", "gfx942,gfx11-generic")
    assert hip_archs(project.out / "bin/k") == {"gfx942", "gfx11-generic"}


VALUES = ["a b", "pair<int,int>", '"say \\"hi\\", it\'s"', "$HOME ${HOME} $(touch run)", '"`touch run`"', "a#b;c&d|e>f",
          '"back\\\\slash\\n"', '"größe 核"', "lib.a", "x.cpp", "*", "~", "a=b", '"$"', "!"]  # fmt: skip


@pytest.mark.slow
@pytest.mark.parametrize(
    "compiler", ["g++", "clang++-19", "wheel nvcc", "nvcc 12", "clang as nvcc", "hipcc", "clang as hipcc"]
)
def test_defines_and_awkward_paths_reach_the_program_unchanged(tmp_path, compiler):
    project = Project(tmp_path / "my work/label=a,arch=b (1)", tmp_path / "out")
    arguments, language = use(project, compiler)
    defines = {f"V{index}": value for index, value in enumerate(VALUES)}
    target = {"kind": "executable", "sources": "src/a b+é.txt", "language": language, "defines": defines}
    target |= {"include_dirs": "in c,d", "system_include_dirs": "sys,x", "force_includes": "in c,d/forced.h"}
    target |= {"host_flags": ["-DHOST=\"$x, `y` 'z'\""]}
    prints = "".join(f"puts(TEXT({name}));" for name in defines)
    source = f"""
        #include <stdio.h>
        #include <plain.h>
        #include <system.h>
        #define TEXT(...) QUOTE(__VA_ARGS__)
        #define QUOTE(...) #__VA_ARGS__
        int main() {{
        #if !defined(__CUDA_ARCH__) && !defined(__HIP_DEVICE_COMPILE__)
            {prints} puts(HOST); return PLAIN + SYSTEM + FORCED;
        #endif
        }}
    """
    headers = {
        "in c,d/plain.h": "#define PLAIN 0",
        "sys,x/system.h": "#define SYSTEM 0",
        "in c,d/forced.h": "#define FORCED 0",
    }
    project.write({"buildpy.yaml": json.dumps({"targets": {"k": target}}), "src/a b+é.txt": source, **headers}).build(
        *arguments
    )
    assert project.run("k").splitlines() == [*VALUES, "$x, `y` 'z'"]
    assert not list(tmp_path.rglob("run"))
    project.write({"sys,x/system.h": "#define SYSTEM 3"}).rebuild()
    project.run("k", status=3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("compiler", "archs", "guard"),
    [
        ("nvcc", "80,90", "__CUDA_ARCH__ == 900"),
        ("hipcc", "gfx908,gfx90a", "__gfx908__"),
        ("clang as hipcc", "gfx90a", "__gfx90a__"),
    ],
)
def test_a_header_that_one_arch_alone_reads_is_tracked(project, compiler, archs, guard):
    arguments, language = use(project, compiler)
    recipe = f"targets: {{k: {{kind: static_library, sources: k.cpp, language: {language}}}}}"
    project.write({"buildpy.yaml": recipe, "k.cpp": f'#if {guard}\n#include "device.h"\n#endif\n', "device.h": ""})
    project.build(*arguments, "--archs", archs)
    assert project.write({"device.h": "// edited"}).compiled() == ["k.cpp"]
    assert "including file" not in project.write({"device.h": "#error"}).ninja(status=None).replace(
        "In file included", ""
    )


@pytest.mark.slow
@pytest.mark.parametrize("compiler", ["nvcc", "hipcc", "clang as hipcc"])
def test_a_diamond_of_rdc_libraries_links_under_every_kind_of_binary(project, compiler):
    arguments, language = use(project, compiler)
    head = HIP * (language == "hip")
    side = (
        head
        + "extern __device__ int leaf(); int value();\n__global__ void %s_kernel(int* p) { *p = leaf(); }\nint %s() { return value(); }"
    )
    leaf = head + "__device__ int leaf() { return 1; }\nint value() { return %d; }"
    recipe = f"""
        templates: {{gpu: {{kind: static_library, rdc: true, language: {language}, cuda_flags: [-G, -Xnvlink, -w], hip_flags: -O1}}}}
        targets:
          leaf: {{extends: gpu, sources: leaf.cpp}}
          left: {{extends: gpu, sources: left.cpp, deps: leaf}}
          right: {{extends: gpu, sources: right.cpp, deps: leaf, whole_archive: true}}
          shared: {{kind: shared_library, sources: sum.cpp, deps: [left, right]}}
          resolved: {{kind: static_library, sources: sum.cpp, deps: [left, plain_right], resolve_device_symbols: true}}
          plain_right: {{extends: gpu, sources: right.cpp, deps: leaf}}
          objects: {{extends: gpu, kind: object_library, sources: leaf.cpp}}
          "holds_${{{{ side }}}}": {{extends: gpu, sources: "${{{{ side }}}}.cpp", deps: objects, matrix: {{side: [left, right]}}}}
          through_objects: {{kind: executable, sources: [main.cpp, sum.cpp], deps: [holds_left, holds_right]}}
          direct: {{kind: executable, sources: [main.cpp, sum.cpp], deps: [left, right]}}
          through_shared: {{kind: executable, sources: main.cpp, deps: shared}}
          through_resolved: {{kind: executable, sources: main.cpp, deps: resolved}}
    """
    files = {"left.cpp": side % ("left", "left"), "right.cpp": side % ("right", "right"), "leaf.cpp": leaf % 1}
    files |= {
        "sum.cpp": "int left(), right(); int sum() { return left() + right(); }",
        "main.cpp": "int sum(); int main() { return sum(); }",
    }
    project.write({"buildpy.yaml": recipe, **files})
    assert sum(step.startswith("DLINK") for step in project.build(*arguments)) == 4
    project.write({"leaf.cpp": leaf % 5}).rebuild()
    for name in ("direct", "through_shared", "through_resolved", "through_objects"):
        project.run(name, status=10)
        assert " RWE " not in run("readelf", "-lW", project.out / "bin" / name)  # no executable stack
    held = hip_archs(project.out / "bin/direct") if language == "hip" else cuda_archs(project.out / "bin/direct")[0]
    assert held == {arguments[-1]}


@pytest.mark.slow
@pytest.mark.parametrize("compiler", ["g++", "nvcc", "hipcc"])
def test_thousands_of_include_folders(project, compiler):
    arguments, language = use(project, compiler)
    folders = [f"include/a_long_name_such_as_real_projects_give_their_folders/{n}" for n in range(3000)]
    target = {
        "kind": "executable",
        "sources": "k.cpp",
        "language": language,
        "include_dirs": folders,
        "defines": {"V": '"a b"'},
    }
    project.write({"buildpy.yaml": json.dumps({"targets": {"k": target}}), f"{folders[-1]}/last.h": "#define LAST 7"})
    project.write({"k.cpp": '#include "last.h"\nint main() { return LAST + sizeof(V); }'}).build(*arguments)
    project.run("k", status=11)


@pytest.mark.slow
def test_the_wheel_s_nvcc_is_found_and_links_a_shared_runtime(project):
    folder = os.path.dirname(os.path.dirname(need("wheel nvcc")))
    recipe = "targets: {k: {kind: executable, sources: k.cu, cuda_runtime: shared, rdc: true}}"
    project.write({"buildpy.yaml": recipe, "k.cu": KERNEL % "k" + MAIN}).env["CUDA_HOME"] = folder
    project.build("--archs", "80")
    assert f"{folder}/lib/libcudart.so.13" in run("ldd", project.out / "bin/k")


def test_the_driver_s_stub_is_in_no_run_path(project):
    need("nvcc 12")
    recipe = "targets: {k: {kind: executable, sources: k.cpp, deps: 'cuda::driver'}}"
    project.write({"buildpy.yaml": recipe, "k.cpp": "#include <cuda.h>\nint main() { return cuInit(0); }"})
    project.build("--nvcc", need("nvcc 12"))
    dynamic = run("readelf", "-d", project.out / "bin/k")
    assert "libcuda.so.1" in dynamic and "stubs" not in dynamic and "stubs/libcuda.so" in project.commands()


def test_a_host_compiler_that_is_too_new_is_named_at_configure(project, tmp_path):
    project.env |= {"CUDAHOSTCXX": "", "NVCC_CCBIN": ""}  # these would name another host compiler
    wrapper = tmp_path / "g++"
    wrapper.write_text(f'#!/bin/sh\nexec {need("g++")} -U__GNUC__ -D__GNUC__=99 "$@"\n')
    wrapper.chmod(0o755)
    project.write({"buildpy.yaml": "targets: {k: {kind: executable, sources: k.cu}}", "k.cu": MAIN})
    message = project.configure("--nvcc", need("nvcc"), "--archs", "80", "--cxx", wrapper, status=2)
    assert "unsupported GNU version" in message and "--cxx" in message


@pytest.mark.parametrize(
    ("script", "archs"),
    [("echo 'NVIDIA-SMI has failed'; exit 9", None), ("", None), ("echo '0, GPU-a, 8.6, A40'", ["86"])],
)
def test_native(project, tmp_path, script, archs):
    need("nvcc")
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    project.env |= {"PATH": f"{tmp_path}:{os.environ['PATH']}", "HIP_VISIBLE_DEVICES": "", "CUDA_VISIBLE_DEVICES": "0"}
    project.write({"buildpy.yaml": "targets: {k: {kind: executable, sources: k.cu}}", "k.cu": MAIN})
    if archs:
        project.configure()
        assert project.plan()["archs"] == archs
    else:
        assert "--archs" in project.configure(status=2)


def test_all_major_is_what_nvcc_means_by_it(project):
    project.write({"buildpy.yaml": "targets: {k: {kind: executable, sources: k.cu}}", "k.cu": MAIN})
    project.configure("--nvcc", need("wheel nvcc"), "--archs", "all-major")
    assert project.plan()["archs"] == ["75", "80", "90", "100", "110", "120+ptx"]


def test_has_flag_asks_the_compiler(project):
    flags = '{when: \'has_flag("cxx", "%s")\', then: %s}'
    items = ", ".join(flags % (flag, flag) for flag in ("-Wall", "-Wgnu", "-Wno-gnu"))
    project.write(
        {"buildpy.yaml": f"targets: {{k: {{kind: executable, sources: k.cpp, cxx_flags: [{items}]}}}}", "k.cpp": MAIN}
    )
    project.configure("--cxx", need("g++"))
    assert "-Wall" in project.commands() and "gnu" not in project.commands()


@pytest.mark.slow
def test_code_objects_and_cubins_are_embedded(project):
    need("nvcc"), need("hipcc")
    recipe = """
        filters: [{match: "*_sm{arch}.bin"}]
        targets:
          images: {kind: device_binary, sources: [k.cu, h.hip]}
          app: {kind: executable, sources: main.c, deps: images, embed: "data/*"}
    """
    main = """
        #include <stdio.h>
        #include "app_embed.h"
        int main(void) {
            printf("%.3s %d %d %s %zu", k_sm80_cubin + 1, k_sm80_ptx_len > 99, h_gfx90a_hsaco_len > 99, a_b_sm80_bin, a_b_sm80_bin_len);
        }
    """
    files = {"k.cu": KERNEL % "k", "h.hip": HIP + KERNEL % "k", "data/a b_sm80.bin": "one", "data/a_sm90.bin": ""}
    project.write({"buildpy.yaml": recipe, "main.c": main, **files}).build("--archs", "80+ptx,gfx90a")
    assert project.run("app") == "ELF 1 1 one 3" and "a_sm90" not in run("nm", project.out / "bin/app")
    assert "planned archs: 3 of 3" in project.buildpy("build", "--verify", "images")
    assert project.write({"data/a b_sm80.bin": "three"}).compiled() == []
    assert project.run("app") == "ELF 1 1 three 5"


@pytest.mark.slow
def test_a_hip_program_builds_against_rocprim(project):
    need("hipcc"), need("rocprim")
    source = """
        #include <rocprim/warp/warp_reduce.hpp>
        __global__ void sum(int* x) {
            using Reduce = rocprim::warp_reduce<int, 64>;
            __shared__ Reduce::storage_type storage;
            Reduce().reduce(x[threadIdx.x], x[0], storage);
        }
        int main() {}
    """
    recipe = "targets: {k: {kind: executable, sources: k.hip, std: c++17, deps: 'hip::rocprim'}}"
    project.write({"buildpy.yaml": recipe, "k.hip": source}).build("--archs", "gfx90a")
    assert hip_archs(project.out / "bin/k") == {"gfx90a"}


@pytest.mark.slow
def test_clang_refuses_a_kernel_whose_clusters_it_would_drop(project):
    arguments, _ = use(project, "clang as nvcc")
    project.write({"k.cu": KERNEL % "k", "c.cu": "__global__ void __cluster_dims__(2, 1, 1) c() {}"})
    project.write("targets: {k: {kind: object_library, sources: k.cu}, c: {kind: object_library, sources: c.cu}}")
    project.configure(*arguments, "--archs", "90")
    project.ninja("k")
    assert "clang ignores __cluster_dims__" in project.ninja("c", status=1)


@pytest.mark.slow
def test_a_device_link_takes_the_device_code_of_an_archive_from_outside(project):
    arguments, _ = use(project, "nvcc")
    user = "extern __device__ int leaf();\n__global__ void k(int* p) { *p = leaf(); }\n" + MAIN
    recipe = "targets: {app: {kind: executable, sources: user.cu, rdc: true, libs: vendor/libleaf.a}}"
    project.write({"buildpy.yaml": recipe, "user.cu": user, "vendor/leaf.cu": "__device__ int leaf() { return 1; }\n"})
    run(need("nvcc"), "-lib", "-rdc=true", "-arch=sm_80", "leaf.cu", "-o", "libleaf.a", cwd=project.root / "vendor")
    project.configure(*arguments)
    project.built()
    assert project.run("app") == ""
