"""Compilers in conda environments, behind links and scripts, and where a variable says."""

import os
from pathlib import Path

import pytest
from machine import need
from project import MAIN, Project, activated, cuda_archs, run

CUDA = {"buildpy.yaml": "targets: {app: {kind: executable, sources: [k.cu, main.cpp]}}", "main.cpp": MAIN}
CUDA["k.cu"] = "__global__ void k() {}\n"


def conda():
    return Path(need("nvcc 12")).parent.parent


@pytest.mark.slow
def test_an_activated_conda_environment_builds_with_no_warning(project):
    need("gtest"), need("pkg-config")
    recipe = """
        targets:
          gtest: {kind: external, required: false, find: [{pkg_config: gtest}, {cmake: GTest, targets: "GTest::gtest"}]}
          kernels: {kind: static_library, sources: [k.cu, f.cpp], rdc: true, host_flags: -flto}
          app: {kind: executable, sources: main.cpp, deps: kernels, optional_deps: gtest}
    """
    files = {"f.cpp": "int f() { return 0; }", "main.cpp": "int f();\nint main() { return f(); }"}
    project.write(CUDA).write(recipe).write(files).env |= activated(conda())
    said = project.configure("--archs", "80", "--cxx", conda() / "bin/x86_64-conda-linux-gnu-g++") + project.ninja()
    assert f"{conda()}/bin/nvcc" in said and "warning" not in said
    # The system's packages are built for another C library than conda's compilers have.
    assert project.plan()["targets"]["gtest"]["status"] == "skipped"
    project.run("app")
    project.env = {}
    assert project.rebuild() == [] and project.write({"k.cu": "int k;"}).compiled() == ["k.cu"]


def test_the_projects_library_wins_over_one_of_its_name_in_the_environment(project, tmp_path):
    recipe = "targets: {z: {kind: shared_library, sources: z.c}, app: {kind: executable, sources: a.c, deps: z}}"
    old = Project(tmp_path / "env").write({"z.c": "int z(void) { return 1; }"})
    run("cc", "-shared", "z.c", "-o", "libz.so", cwd=old.root)
    project.write(recipe).write({"z.c": "int z(void) { return 2; }", "a.c": "int z(void);\nint main() { return z(); }"})
    project.env["LDFLAGS"] = f"-Wl,--disable-new-dtags -Wl,-rpath,{old.root}"  # as conda's
    project.build()
    project.run("app", status=2)


def test_a_glob_stays_out_of_an_environment_in_the_project(project):
    files = {"a.c": MAIN, "env/conda-meta/history": "", "env/include/b.c": "", "venv/pyvenv.cfg": "", "venv/c.c": ""}
    project.write("targets: {a: {kind: executable, sources: '**/*.c'}}").write(files).configure()
    assert [source["path"] for source in project.plan()["targets"]["a"]["sources"]] == ["a.c"]


@pytest.mark.slow
def test_a_compiler_by_another_path_compiles_nothing_and_another_behind_its_link_does(project, tmp_path):
    wheel = Path(need("wheel nvcc")).parent.parent
    links = Project(tmp_path / "modules").link({"cuda": wheel, "gcc/g++": need("g++")})
    project.write(CUDA).build("--archs", "80", "--nvcc", links.root / "cuda/bin/nvcc", "--cxx", links.root / "gcc/g++")
    assert project.build("--nvcc", wheel / "bin/nvcc", "--cxx", need("c++")) == []
    project.env["CUDA_HOME"] = str(links.root / "cuda")
    assert project.build("--fresh", "--archs", "80") == []
    links.link({"cuda": conda()})
    assert project.compiled() == ["k.cu"] and "CUDA     12." in project.configure()


@pytest.mark.slow
def test_a_script_around_a_compiler_may_print_what_it_likes(project):
    script = '#!/bin/sh\necho "Loading the module"; %s "$@"; status=$?; echo; exit $status\n'
    for name in ("hipcc", "nvcc", "g++"):
        project.write({f"bin/{name}": script % need(name)}).root.joinpath(f"bin/{name}").chmod(0o755)
    project.write(CUDA).write({"k.hip": "", "buildpy.yaml": CUDA["buildpy.yaml"].replace("k.cu", "k.cu, k.hip")})
    project.build("--archs", "80,gfx90a", "--hipcc", "bin/hipcc", "--nvcc", "bin/nvcc", "--cxx", "bin/g++")
    project.run("app")


@pytest.mark.slow
def test_the_chosen_rocms_headers_win_over_the_systems(project, tmp_path):
    need("hipcc")
    version = Path("/usr/include/hip/hip_version.h").read_text() + "#define CHOSEN 0\n"
    rocm = Project(tmp_path / "rocm").write({"include/hip/hip_version.h": version})
    rocm.link({"lib/libamdhip64.so": run("cc", "-print-file-name=libamdhip64.so").strip()})
    project.write("targets: {k: {kind: static_library, sources: k.hip}}")
    project.write({"k.hip": "#include <hip/hip_runtime.h>\n__global__ void k(int* p) { *p = CHOSEN; }"})
    project.env |= {"ROCM_PATH": str(rocm.root), "HIP_DEVICE_LIB_PATH": need("device libs")}
    assert "HIP ../k.hip" in project.build("--hipcc", need("clang++-19"), "--archs", "gfx90a")


@pytest.mark.parametrize(
    ("variable", "archs", "flag"),
    [("CUDA_HOME", "80", "--nvcc"), ("CUDAToolkit_ROOT", "80", "--nvcc"), ("ROCM_PATH", "gfx90a", "--hipcc")],
)
def test_a_variable_that_names_no_toolkit_is_an_error(project, variable, archs, flag):
    project.write("targets: {k: {kind: static_library, sources: [k.cu, k.hip]}}").write({"k.cu": "", "k.hip": ""})
    project.env[variable] = str(project.root)
    said = project.configure("--archs", archs, status=2)
    assert f"{variable} is {project.root}" in said and flag in said
    project.write("targets: {k: {kind: static_library, sources: k.cu, language: c}}").configure()  # nothing needs it


@pytest.mark.slow
def test_clang_compiles_cuda_with_rdc_ptx_and_binaries(project):
    recipe = """
        targets:
          bins: {kind: device_binary, sources: k.cu, archs: [80]}
          parts: {kind: static_library, sources: f.cu, rdc: true}
          app: {kind: executable, sources: main.cu, rdc: true, deps: parts, defines: {ID: "${{ cuda_id }}"}}
          plain: {kind: executable, sources: [k.cu, main.cpp], deps: bins}
    """
    files = {"f.cu": "__device__ int f() { return 1; }", "device.h": "#define N 1\n"}
    files["main.cu"] = (
        '#ifdef __CUDA_ARCH__\n#include "device.h"\n#endif\n__device__ int f();\n'
        "__global__ void k(int* p) { *p = f(); }\nint main() { int clang = 0; return ID; }"
    )
    project.write(CUDA).write(recipe).write(files).env["CUDA_HOME"] = str(conda())
    project.build("--nvcc", need("clang++-19"), "--archs", "80+ptx,90a")
    assert cuda_archs(project.out / "bin/plain") == ({"80", "90a"}, {"80"})
    assert cuda_archs(project.out / "bin/app")[0] == {"80", "90a"}
    assert ".target sm_80" in (project.out / "gen/bins/k_sm80.ptx").read_text()
    project.run("app")
    assert "CUDA ../main.cu" in project.write({"device.h": "#define N 2\n"}).rebuild()
    assert "does not support arch 100" in project.configure("--archs", "100", status=2)
    assert "without machine code" in project.configure("--archs", "80-virtual", status=2)
    project.env["CUDA_HOME"] = os.path.dirname(os.path.dirname(need("wheel nvcc")))
    assert "too old for CUDA 13" in project.configure("--fresh", "--nvcc", "clang++-19", "--archs", "80", status=2)


@pytest.mark.parametrize("wrapper", ["./wrap", "env MARK=1 ./wrap", "nice -n 1 ./wrap", "sh wrap"])
def test_a_wrapper_before_a_compiler_starts_its_compiles_and_links(project, wrapper):
    log = project.root.parent / "log"
    project.write({"wrap": f'#!/bin/sh\necho "$@" >> {log}\nexec "$@"\n', "a.c": "int main(void) { return N; }"})
    (project.root / "wrap").chmod(0o755)
    wrapper = wrapper.replace("sh wrap", f"sh {project.root}/wrap")
    project.env |= {"CC": f"{wrapper} gcc -D N=3", "CXX": f"{wrapper} g++"}
    project.write("targets: {app: {kind: executable, sources: a.c}}").build()
    project.run("app", status=3)
    assert "a.c" in log.read_text() and "bin/app" in log.read_text()
    assert "wrapped" in project.commands() and project.configure() and not project.rebuild()
    project.write({"wrap": '#!/bin/sh\nexec "$@" -UN -DN=4\n'}).rebuild()
    project.run("app", status=4)
    project.build("--cc", "gcc", "--cxx", "g++")
    assert "wrapped" not in project.commands()


def test_nvcc_and_its_host_compiler_may_be_wrapped_too(project):
    project.env |= {"CXX": "env g++", "CUDACXX": f"env {need('nvcc')}"}
    project.write({"a.cu": "int main() {}"}).write("targets: {app: {kind: executable, sources: a.cu, rdc: true}}")
    project.configure("--archs", "80")
    project.built()
    project.run("app")
