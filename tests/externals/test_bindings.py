"""The built-in torch, pybind11 and nanobind.

A folder with torch's version.py and empty libraries stands for its builds for GPUs, which take gigabytes.
tests/long/test_real_packages.py uses a real one.
"""

import importlib
import os
import shutil
import sys
import sysconfig
from pathlib import Path

import planning
import pytest
from machine import need
from planning import plan, refusal
from project import Project, hip_archs, run
from python_package import FILES, RECIPE, Environment, compiled, hook
from torch_oracle import check_against_cpp_extension

from buildpy.gpu.arch import Nvidia
from buildpy.settings.environment import from_environment
from buildpy.system import gpus
from buildpy.toolchains.base import Search
from buildpy.toolchains.hip.compiler import Hip

MODULE = "targets: {ops: {kind: python_module, module: fast.ops._C, sources: [a.cpp, k.cu], deps: torch}}"
SOURCES = ["a.cpp", "k.cu", "k.hip"]


def write_torch(folder, version="2.11.0", cuda="13.0", hip=None):
    text = f"__version__ = {version!r}\ncuda: Optional[str] = {cuda!r}\nhip: Optional[str] = {hip!r}\n"
    names = ("c10", "torch", "torch_cpu", "torch_python", "torch_cuda", "c10_cuda", "torch_hip", "c10_hip")
    files = {f"lib/lib{name}.so": "/* a linker script */" for name in names}
    files |= {"__init__.py": "raise SystemExit('imported')", "version.py": text, "include/ATen/ATen.h": f"// {version}"}
    Project(folder / "torch").write(files | {"share/cmake/Torch/TorchConfig.cmake": "CXX_STANDARD 20"})
    importlib.invalidate_caches()


@pytest.fixture
def site(tmp_path, monkeypatch):
    write_torch(tmp_path / "site")
    monkeypatch.syspath_prepend(tmp_path / "site")
    return tmp_path / "site"


@pytest.fixture
def variables(monkeypatch):
    return lambda **given: monkeypatch.setattr(planning, "Settings", lambda: from_environment(given))


def libraries(planned, name):
    return {os.path.basename(word)[3:-3] for word in planned.link(name) if "/torch/lib/lib" in word}


def test_each_target_gets_the_parts_of_torch_that_it_needs(site):
    planned = plan(
        """
        targets:
          kernels: {kind: static_library, sources: k.cu, deps: torch}
          ops: {kind: python_module, module: fast.ops._C, sources: a.cpp, deps: [kernels, torch]}
          stable: {kind: python_module, sources: b.cpp, deps: torch, abi3: "3.10"}
          app: {kind: executable, sources: c.cpp, deps: [torch, "cuda::runtime"], when: torch_version >= "2.9"}
        """,
        ["k.cu", "a.cpp", "b.cpp", "c.cpp"],
        archs="90",
    )
    host, gpu = {"c10", "torch", "torch_cpu"}, {"c10_cuda", "torch_cuda"}
    (output,) = planned.targets["ops"].outputs
    assert output.startswith("lib/fast/ops/_C.cpython") and "-lcudart" in planned.link(output)
    assert libraries(planned, output) == {*host, *gpu, "torch_python"} and planned.notices == ""
    assert libraries(planned, "lib/stable.abi3.so") == host and libraries(planned, "app") == host | gpu
    assert {"-DTORCH_EXTENSION_NAME=_C", "-DTORCH_API_INCLUDE_EXTENSION_H", "-std=c++20"} <= {*planned.flags("a.cpp")}
    assert {"--expt-relaxed-constexpr", "-D__CUDA_NO_HALF_OPERATORS__"} <= {*planned.flags("k.cu")}


def test_a_torch_for_rocm(site, variables):
    write_torch(site, cuda=None, hip="6.4.1")
    variables(PYTORCH_ROCM_ARCH="gfx90a gfx942", TORCH_CUDA_ARCH_LIST="8.0")
    planned = plan(MODULE.replace("k.cu", "k.hip"), SOURCES)
    assert planned.plan.archs == ["gfx90a", "gfx942"] and "-DUSE_ROCM=1" in planned.flags("a.cpp")
    assert {"c10_hip", "torch_hip"} < libraries(planned, ".so")
    as_cuda = MODULE.replace("k.cu", "{files: k.cu, language: cuda}")
    assert "built with HIP 6.4.1, but /cuda/nvcc compiles for CUDA" in str(refusal(as_cuda, SOURCES, archs="90"))
    write_torch(site, cuda=None, hip="99.1")
    assert "built with HIP 99.1" in str(refusal(MODULE.replace("k.cu", "k.hip"), SOURCES))


def test_another_major_version_of_cuda_is_an_error_and_another_minor_one_a_warning(site):
    write_torch(site, cuda="12.8")
    assert "built with CUDA 12.8, but /cuda/nvcc compiles for CUDA 13.0.88" in str(refusal(MODULE, SOURCES, archs="90"))
    assert plan(MODULE.replace(", k.cu", ""), SOURCES).notices == ""
    write_torch(site, cuda="13.2")
    assert "warning: torch 2.11.0" in plan(MODULE, SOURCES, archs="90").notices
    write_torch(site, cuda=None)
    assert "was built without CUDA" in plan(MODULE, SOURCES, archs="90").notices


@pytest.mark.parametrize(
    ("recipe", "given", "archs"),
    [
        (MODULE, "8.0 9.0a;12.0+PTX", "80 90a 120+ptx"),
        (MODULE, "Ampere;Hopper", "80 86+ptx 90+ptx"),
        (MODULE, "native", "80 90+ptx"),
        (MODULE, " ", "75+ptx"),
        ("vars: {common: [torch]}\n" + MODULE.replace("deps: torch", 'deps: "${{ common }}"'), "8.0", "80"),
        ("vars: {framework: torch}\n" + MODULE.replace(", deps: torch", ""), "nonsense", "75+ptx"),
        (MODULE[:-1] + ", torch: {kind: header_library}}", "8.0", "75+ptx"),
    ],
)
def test_torchs_variable_ranks_just_above_cudaarchs_where_torch_is_used(
    site, variables, monkeypatch, recipe, given, archs
):
    monkeypatch.setattr(gpus, "visible", lambda: [type("Gpu", (), {"arch": Nvidia(number)}) for number in (90, 80)])
    variables(TORCH_CUDA_ARCH_LIST=given, CUDAARCHS="75", PYTORCH_ROCM_ARCH="gfx90a")
    assert plan(recipe, SOURCES).plan.archs == archs.split()
    assert plan(recipe, SOURCES, archs="89").plan.archs == ["89"]


def test_a_mistake_in_the_variable_names_it(site, variables):
    variables(TORCH_CUDA_ARCH_LIST="Hoper")
    assert "'Hoper' in TORCH_CUDA_ARCH_LIST" in str(refusal(MODULE, SOURCES))


def test_a_wheel_never_lacks_its_kernels_for_want_of_a_compiler():
    recipe = "project: {default_archs: [90]}\n" + MODULE.replace(", deps: torch", "")
    assert "no nvcc was found" in str(refusal(recipe, SOURCES, without=["cuda"], python=sys.executable))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("module: fast-ops", "cannot name a module"),
        ("module: a.b, output_name: c", "names the file already"),
        ("abi3: true", "is not a version of Python"),
        ("abi3: 3.99", "cannot build for the stable ABI of 3.99"),
        ("abi3: 3.10, deps: pybind11", "pybind11 cannot use the stable ABI"),
        ("abi3: 3.10, deps: nanobind", "only from Python 3.12 on"),
        ("deps: pytorch", "did you mean 'torch'?"),
    ],
)
def test_mistakes_have_their_place(keys, message):
    need("pybind11"), need("nanobind")
    error = refusal(f"targets:\n  ops: {{kind: python_module, sources: a.cpp, {keys}}}", SOURCES)
    assert message in str(error) and error.at.line == 1


@pytest.mark.slow
def test_a_downgrade_of_torch_recompiles_its_users_though_its_files_are_older(project, site):
    project.env["PYTHONPATH"] = str(site)
    project.write(FILES).write(
        RECIPE.replace(
            '"csrc/*.c"}}', "csrc/module.c, deps: [torch, v]}, v: {kind: static_library, sources: csrc/value.c}}"
        )
    )
    project.write({"csrc/module.c": "#include <ATen/ATen.h>\n" + (project.root / "csrc/module.c").read_text()})
    assert compiled(hook(project, "build_editable") and project.said) == ["module.c", "value.c"]
    for version, rebuild in (("2.10.0", "ninja"), ("2.9.1", "pip")):
        os.rename(site / "torch", site / version)
        write_torch(site, version)
        for path in filter(os.path.isfile, site.glob("torch/**/*")):
            os.utime(path, (1e9, 1e9))
        output = (
            run("ninja", cwd=project.root, env=project.env)
            if rebuild == "ninja"
            else hook(project, "build_editable") and project.said
        )
        assert compiled(output) == ["module.c"]


BINDINGS = {
    "pybind11": '#include <pybind11/pybind11.h>\nPYBIND11_MODULE(_C, m) { m.def("twice", [](int x) { return 2 * x; }); }',
    "nanobind": '#include <nanobind/nanobind.h>\nNB_MODULE(_C, m) { m.def("twice", [](int x) { return 2 * x; }); }',
}


@pytest.mark.slow
@pytest.mark.parametrize("name", BINDINGS)
def test_a_module_is_built_with(project, name):
    need(name)
    project.write({"a.cpp": BINDINGS[name]})
    project.write(f"targets: {{ops: {{kind: python_module, module: pkg._C, sources: a.cpp, deps: {name}}}}}")
    load = "import buildpy; print(buildpy.load('.', 'ops', build_type='debug').twice(21))"
    assert run(sys.executable, "-c", load, cwd=project.root, env=project.env) == "42\n"


@pytest.mark.slow
def test_a_wheel_finds_the_real_torch_beside_it(project, tmp_path):
    torch = need("torch")
    source = """
        #include <ATen/ops/ones.h>
        extern "C" int value() { return at::ones({7}).sum().item<int>(); }
    """
    project.write(FILES | {"v.cpp": source}).write(RECIPE.replace('"csrc/*.c"', "[csrc/module.c, v.cpp], deps: torch"))
    there = Environment(tmp_path / "v").unpack(hook(project, "build_wheel", {"build-type": "debug"}))
    assert "cannot open shared object file" in there.run("try: import fast_ops\nexcept ImportError as e: print(e)")
    (there.site / "torch").symlink_to(torch)
    assert there.run("import fast_ops; print(fast_ops.value)") == "7"


def test_the_flags_are_those_of_the_installed_cpp_extension():
    check_against_cpp_extension(Path(need("torch")))


@pytest.mark.parametrize(("version", "has_macros"), [("2.6.0", True), ("2.9.0", False)])
def test_an_older_torch_names_its_registry_of_types(site, version, has_macros):
    write_torch(site, version)
    (site / "torch/lib/libtorch_python.so").write_text("__pybind11_internals_v5_clang_libcpp_cxxabi1002__")
    flags = plan(MODULE, SOURCES, archs="90").flags("a.cpp")
    assert ('-DPYBIND11_BUILD_ABI="_cxxabi1002"' in flags) == has_macros


def test_a_free_threaded_python_has_no_stable_abi(site, monkeypatch):
    real = sysconfig.get_config_var
    monkeypatch.setattr(sysconfig, "get_config_var", lambda name: name == "Py_GIL_DISABLED" or real(name))
    planned = plan(MODULE.replace("deps:", "abi3: 3.10, deps:"), SOURCES, archs="90")
    assert "Py_LIMITED_API" not in " ".join(planned.flags("a.cpp")) and "torch_python" in libraries(planned, ".so")


@pytest.mark.slow
def test_cuda_sources_go_through_hipify_into_the_build_folder(project, tmp_path):
    version = Hip.probe(need("hipcc"), Search(os.environ)).version
    write_torch(tmp_path / "site", cuda=None, hip=version)
    shutil.copytree(f"{need('torch')}/utils/hipify", tmp_path / "site/torch/utils/hipify")
    project.env["PYTHONPATH"] = f"{tmp_path}/site:{os.environ.get('PYTHONPATH', '')}"
    launch = "void start(cudaStream_t stream) { kernel<<<1, 1, 0, stream>>>(nullptr); }"
    project.write(
        {
            "include/cuda_ops.h": "#include <cuda_runtime.h>\nvoid start(cudaStream_t);",
            "csrc/size.cuh": "#define SIZE 3",
            "csrc/k.cu": f'#include <cuda_ops.h>\n#include "size.cuh"\n__global__ void kernel(int* p) {{ *p = SIZE; }}\n{launch}',
            "csrc/host.cpp": '#include "cuda_ops.h"\nvoid go() { start(cudaStream_t()); }',
        }
    ).write("targets: {ops: {kind: python_module, sources: 'csrc/*.{cu,cpp}', include_dirs: include, deps: torch}}")
    project.build("--archs", "gfx90a")
    assert hip_archs(next(project.out.glob("lib/*.so"))) == {"gfx90a"}
    assert sorted(each.name for each in project.root.glob("[ci]*/*")) == ["cuda_ops.h", "host.cpp", "k.cu", "size.cuh"]
    assert project.write({"csrc/size.cuh": "#define SIZE 4"}).compiled() == ["k.cu"]
    assert "size.cuh" in project.write({"csrc/size.cuh": None}).ninja(status=None)
