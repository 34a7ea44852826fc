"""What people turn on for a whole project must work for its GPU sources too."""

import os

import pytest
from compilers import ACROSS, LTO, device_functions, use
from machine import need
from planning import plan, refusal
from project import MAIN, cuda_archs, run


@pytest.mark.slow
@pytest.mark.parametrize(
    ("compiler", "keys", "is_inlined"),
    [
        ("wheel nvcc", "lto: true", True),
        ("nvcc 12", "rdc: true, cuda_flags: -dlto", True),
        ("nvcc", "rdc: true", False),
    ],
)
def test_lto_inlines_a_call_across_files(project, compiler, keys, is_inlined):
    project.write(LTO % {"keys": keys}).write(ACROSS).build(*use(project, compiler)[0])
    assert "_Z1kPi" in device_functions(project) and ("_Z4nexti" not in device_functions(project)) == is_inlined
    assert "2 of 2" in project.buildpy("build", "--verify")


def test_on_a_gpu_the_inlined_call_is_right(project):
    need("nvcc"), need("gpu")
    project.write(LTO % {"keys": "lto: true, host_flags: -flto"}).write(ACROSS).build("--archs", "native")
    assert project.run("app") == "42" and "_Z4nexti" not in device_functions(project)


def test_the_flag_for_lto_needs_a_device_link():
    error = refusal("targets: {k: {kind: static_library, sources: k.cu, cuda_flags: -dlto}}", ["k.cu"], archs="90")
    assert "lto: true" in error.hint


@pytest.mark.slow
@pytest.mark.parametrize("compiler", ["nvcc", "clang as nvcc", "hipcc"])
def test_pedantic_errors_host_lto_and_openmp(project, compiler):
    arguments, language = use(project, compiler)
    threaded = compiler != "clang as nvcc"  # Debian has libomp for only one clang at a time
    need("libomp")
    recipe = f"""
        defaults: {{host_flags: [-Wall, -Wextra, -Wpedantic, -Werror, -flto], link_flags: -flto}}
        targets:
          app:
            kind: executable
            sources: [{{files: [a.gpu, b.gpu], language: {language}}}, main.cpp]
            deps: [{"openmp" * threaded}]
    """
    count = "int NAME() {\nint n = 0;\n#ifdef _OPENMP\n#pragma omp parallel num_threads(3) reduction(+:n)\n#endif\nn += 1;\nreturn n;\n}\n"
    kernel = "#ifdef __HIP__\n#include <hip/hip_runtime.h>\n#endif\n__global__ void kernel_NAME() {}\n"
    files = {f"{name}.gpu": (kernel + count).replace("NAME", name) for name in "ab"}
    files["main.cpp"] = count.replace("NAME", "c") + "int a(), b();\nint main() { return a() + b() + c(); }\n"
    project.write(recipe).write(files).build(*arguments)
    project.run("app", status=9 if threaded else 3)


def test_openmp_without_clangs_library_is_an_error():
    recipe = "targets: {k: {kind: static_library, sources: k.hip, host_flags: -fopenmp}}"
    assert "libomp" in refusal(recipe, ["k.hip"], archs="gfx90a").cause


def test_a_standard_that_nvcc_lacks_is_lowered_for_its_sources_alone():
    recipe = """
        targets:
          new: {kind: header_library, public: {std: c++23}}
          app: {kind: executable, sources: [k.cu, main.cpp], deps: new}
    """
    planned = plan(recipe, ["k.cu", "main.cpp"], archs="90")
    assert "-std=c++20" in planned.flags("k.cu") and "-std=c++23" in planned.flags("main.cpp")
    assert "has no c++23, so its sources are compiled as c++20" in planned.notices


@pytest.mark.slow
def test_cxx23_host_code_links_with_cuda(project):
    need("nvcc")
    main = "#include <expected>\nint zero();\nint main() { return *std::expected<int, int>(zero()); }"
    project.write("targets: {app: {kind: executable, sources: [k.cu, main.cpp], std: c++23}}")
    project.write({"k.cu": "__global__ void k() {}\nint zero() { return 0; }", "main.cpp": main}).build("--archs", "80")
    project.run("app")


@pytest.mark.slow
@pytest.mark.parametrize("asked", ["90a", "90a-real;80-virtual"])
def test_the_images_are_those_of_cmake(project, asked):
    lists = "cmake_minimum_required(VERSION 3.24)\nproject(p CUDA)\nadd_library(k STATIC k.cu)\n"
    project.write("targets: {k: {kind: static_library, sources: k.cu}}")
    project.write({"k.cu": "__global__ void k() {}", "CMakeLists.txt": lists})
    defines = [f"-DCMAKE_CUDA_ARCHITECTURES={asked}", f"-DCMAKE_CUDA_COMPILER={need('nvcc 12')}"]
    project.build(*defines)
    run(need("cmake"), "-GNinja", "-S", project.root, "-B", project.root / "theirs", *defines)
    run("ninja", cwd=project.root / "theirs")
    images = cuda_archs(project.out / "lib/libk.a")
    assert images == cuda_archs(project.root / "theirs/libk.a") and all(images)


@pytest.mark.slow
@pytest.mark.parametrize("linker", ["bfd", "lld-19"])
def test_device_code_and_embedded_files_lie_after_all_that_code_reaches_by_distance(project, linker):
    need("nvcc"), need("hipcc"), need(f"ld.{linker}")
    recipe = "targets: {app: {kind: executable, sources: [k.cu, k.hip, main.cpp], embed: a.bin, link_flags: [%s]}}"
    folder = os.path.dirname(os.path.realpath(need(f"ld.{linker}")))
    main = '#include "app_embed.h"\nint zeroed[9999];\nint main() { return a_bin[1] + a_bin_len + zeroed[9998]; }'
    files = {"k.cu": "__global__ void a() {}", "k.hip": "#include <hip/hip_runtime.h>\n__global__ void b() {}"}
    project.write(recipe % f"-B{folder}, -fuse-ld={linker[:3]}").write(files | {"main.cpp": main, "a.bin": b"\0\5"})
    project.build("--archs", "80,gfx90a")
    project.run("app", status=7)
    sections = run("readelf", "-SW", project.out / "bin/app")
    assert sections.index(" .bss") < min(map(sections.index, (" .nv_fatbin", " .hip_fatbin", " .embedded")))


def test_a_link_with_a_script_of_its_own_or_with_gold_gets_none_of_ours():
    recipe = """
        targets:
          usual: {kind: executable, sources: k.cu}
          gold: {kind: executable, sources: k.cu, link_flags: -fuse-ld=gold}
          own: {kind: executable, sources: k.cu, link_flags: "-Wl,-T,own.ld"}
          host: {kind: executable, sources: main.cpp}
    """
    planned = plan(recipe, {"k.cu": "", "own.ld": "", "main.cpp": MAIN}, archs="90")
    assert [name for name in planned.targets if "large.ld" in " ".join(planned.link(name))] == ["usual"]
