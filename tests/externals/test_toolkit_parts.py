"""`cuda::NAME`, `hip::NAME` and packages give what CMake gives."""

import os
import re
from pathlib import Path

import pytest
from machine import need
from project import MAIN, Project, run

from buildpy.builddir.settings import Settings
from buildpy.settings.compilers import Compilers
from buildpy.settings.probe_cache import ProbeCache

# Prints each imported target that PACKAGE defines.
LISTING = """
    cmake_minimum_required(VERSION 3.24)
    project(p CXX)
    find_package(${PACKAGE} REQUIRED)
    get_directory_property(names IMPORTED_TARGETS)
    foreach(name IN LISTS names)
      set(line "PART ${name}")
      foreach(key IMPORTED_LOCATION IMPORTED_IMPLIB LOCATION INTERFACE_LINK_LIBRARIES INTERFACE_INCLUDE_DIRECTORIES)
        get_target_property(type ${name} TYPE)
        set(value "")
        if(NOT (key STREQUAL LOCATION AND type STREQUAL INTERFACE_LIBRARY))
          get_target_property(value ${name} ${key})
        endif()
        string(APPEND line "|${value}")
      endforeach()
      message("${line}")
    endforeach()
"""


def cmakes_answer(folder, *arguments):
    """The files and the include folders of each target, with those of its deps; and all that CMake printed."""
    Project(folder).write({"CMakeLists.txt": LISTING})
    said = run(need("cmake"), "--fresh", "-GNinja", "-S", folder, "-B", folder / "out", *arguments)
    rows = {row[0]: row[1:] for row in (line[5:].split("|") for line in said.splitlines() if line.startswith("PART "))}

    def gathered(name, columns):
        own = [path for column in columns for path in rows[name][column].split(";") if path.startswith("/")]
        deps = [dep for dep in rows[name][3].split(";") if dep in rows]
        return {*map(os.path.realpath, own), *(path for dep in deps for path in gathered(dep, columns))}

    return {name: (gathered(name, (0, 1, 2)), gathered(name, (4,))) for name in rows}, said


def toolchain(language, path):
    return Compilers(Settings(compilers={language: str(path)}), ProbeCache(os.devnull, "")).need_gpu(language)


@pytest.mark.slow
def test_every_cuda_name_of_cmake_has_the_same_files_and_folders(tmp_path):
    real, kit = Path(need("wheel nvcc")).parent.parent, Project(tmp_path / "cuda")
    kit.link(
        {f"include/{path.name}": path for path in real.glob("include/*")} | {"nvvm": real / "nvvm", "lib64": "lib"}
    )
    kit.link({f"bin/{path.name}": path for path in real.glob("bin/*") if not path.name.startswith("nvcc")})
    kit.link({f"lib/{path.name}": path for path in real.glob("lib/*.a")})
    run("cp", real / "bin/nvcc", real / "bin/nvcc.profile", kit.root / "bin")
    kit.write({"lib/libcudart.so": "", "extras/CUPTI/include/cupti.h": "", "compute-sanitizer/include/s.h": ""})
    arguments = ["-DPACKAGE=CUDAToolkit", f"-DCUDAToolkit_ROOT={kit.root}"]

    # An empty file stands for each library that CMake looks for, where NVIDIA's installer puts it.
    _, trace = cmakes_answer(tmp_path / "cmake", *arguments, "--trace-expand")
    for name, spellings in re.findall(r"find_library\(CUDA_(\w+)_LIBRARY NAMES (\S+)", trace):
        stem = "nvidia-ml" if name == "nvml" else spellings.split(";")[0 if name == "nvml_static" else -1]
        file = stem if "." in stem else f"lib{stem}.{'a' if re.search('static|culibos|cufilt', name) else 'so'}"
        folder = "extras/CUPTI/lib64" if re.match("cupti|nvperf|pcsampl", name) else "lib"
        folder = {"sanitizer": "compute-sanitizer", "cuda_driver": "lib/stubs", "nvml": "lib/stubs"}.get(
            name.removesuffix("_static"), folder
        )
        if not (kit.root / folder / file).exists():
            kit.write({f"{folder}/{file}": ""})
    theirs, _ = cmakes_answer(tmp_path / "cmake", *arguments)
    theirs = {name[6:]: each for name, each in theirs.items() if name.startswith("CUDA::") and name != "CUDA::bin2c"}
    assert len(theirs) > 70 and {"cupti", "sanitizer", "nvml_static"} <= theirs.keys()

    tool = toolchain("cuda", kit.root / "bin/nvcc")
    ours = {name: tool.builtin(name) for name in theirs}
    theirs["cudart_static_deps"][1].update(theirs["toolkit"][1])  # a helper of CMake's, with no headers
    theirs["cudart"][0].clear()  # every link with a part gets the runtime, in the form that `cuda_runtime` says
    # CMake defines nvptxcompiler_static after this part, and so loses the dep that it names for it.
    theirs["nvJitLink_static"][0].update(theirs["nvptxcompiler_static"][0])
    for name in ("cusparse_static", "cusolver_static", "nvgraph_static"):
        theirs[name][0].update(theirs["nvJitLink_static"][0])
    for name, each in ours.items():
        assert tuple(set(map(os.path.realpath, paths)) for paths in (each.libs, each.include_dirs)) == theirs[name], (
            name
        )
    assert [os.path.basename(path) for path in ours["cublas_static"].libs] == [
        "libcublas_static.a",
        "libcublasLt_static.a",
        "libculibos.a",
    ]


def test_every_hip_name_of_cmake_has_the_same_files_and_folders(tmp_path):
    tool = toolchain("hip", need("hipcc"))
    arguments = ["-DPACKAGE=hip", "-DGPU_TARGETS=gfx90a", "-DCMAKE_POLICY_VERSION_MINIMUM=3.5"]
    theirs = {name[5:]: each for name, each in cmakes_answer(tmp_path, *arguments)[0].items() if name[:5] == "hip::"}
    assert {"host", "device", "amdhip64"} <= theirs.keys()
    for name, (files, folders) in theirs.items():
        ours = tool.builtin(name)
        assert set(map(os.path.realpath, [*ours.libs, *tool.runtime(shared=True)])) == files, name
        assert set(ours.include_dirs) <= folders, name


def test_a_hip_library_is_found_whatever_the_case_of_its_file(project, tmp_path):
    rocm = Project(tmp_path / "rocm").write(
        {"include/miopen/m.h": "int made(void);", "m.c": "int made() { return 4; }"}
    )
    rocm.link(
        {"include/hip": "/usr/include/hip", "lib/libamdhip64.so": run("cc", "-print-file-name=libamdhip64.so").strip()}
    )
    run("cc", "-shared", "m.c", "-o", "lib/libMIOpen.so", cwd=rocm.root)
    project.write("targets: {app: {kind: executable, sources: a.c, deps: 'hip::miopen'}}")
    project.write({"a.c": "#include <miopen/m.h>\nint main(void) { return made(); }"})
    project.env |= {"ROCM_PATH": str(rocm.root), "HIP_DEVICE_LIB_PATH": need("device libs")}
    project.build("--hipcc", need("clang++-19"))
    project.run("app", status=4)


@pytest.mark.slow
def test_a_cmake_package_that_brings_hip_device_serves_hip_and_host_sources(project):
    need("hipcc"), need("rocprim"), need("cmake")
    recipe = """
        targets:
          prim: {kind: external, find: [{cmake: rocprim, targets: "roc::rocprim_hip"}]}
          app: {kind: executable, sources: [k.hip, main.cpp], deps: prim}
    """
    kernel = "#include <hip/hip_runtime.h>\n#include <rocprim/rocprim_version.hpp>\n__global__ void k() {}"
    project.write(recipe).write({"k.hip": kernel, "main.cpp": MAIN}).build("--archs", "gfx908")
    assert "gfx90a" not in project.commands()
    project.run("app")


@pytest.mark.parametrize("way", ['{cmake: Parts, targets: "Parts::second"}', "{pkg_config: parts}"])
def test_components_and_debians_folders(project, tmp_path, way):
    need("cmake"), need("pkg-config")
    config = """
        foreach(name IN LISTS Parts_FIND_COMPONENTS)
          add_library(Parts::${name} INTERFACE IMPORTED)
          set_target_properties(Parts::${name} PROPERTIES INTERFACE_COMPILE_DEFINITIONS PART=${name})
        endforeach()
    """
    lib = f"lib/{run('cc', '-print-multiarch').strip()}"
    package = "Name: p\nDescription: p\nVersion: 1\nCflags: -DPART=second\n"
    prefix = Project(tmp_path / "prefix")
    prefix.write({f"{lib}/cmake/Parts/PartsConfig.cmake": config, f"{lib}/pkgconfig/parts.pc": package})
    project.write(f"targets: {{p: {{kind: external, find: {way}}}, app: {{kind: executable, sources: a.c, deps: p}}}}")
    project.write({"a.c": "int main(void) { int second = 2; return PART; }"}).build(
        f"-DCMAKE_PREFIX_PATH={prefix.root}"
    )
    project.run("app", status=2)
