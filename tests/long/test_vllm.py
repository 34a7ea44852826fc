"""vLLM, with the files of recipes/real/packages/vllm in place of its CMake. `.ci/long packages` runs this."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest
import real_sources
from machine import need
from project import Project, run
from test_real_packages import converted, installed

# These download other projects, and build their modules.
OTHERS = ("triton_kernels", "deepgemm", "flashmla", "qutlass", "vllm_flash_attn")


def images(build):
    """The device code of each source, by its module and its name."""
    found = {}
    for each in json.loads((build / "compile_commands.json").read_text()):
        command = each.get("command") or " ".join(each["arguments"])
        module = re.search(r"TORCH_EXTENSION_NAME=(_\w+)", command)
        name = re.sub(r".*/(?=sm\d+_kernel|machete_)|.*/csrc/", "", each["file"])
        if module:
            codes = set(re.findall(r"code=((?:sm|compute)_\w+)", command))
            default = {"sm_75", "compute_75"} if name.endswith(".cu") else set()
            found[module[1], name] = codes or default
    return found


def of_cmake(checkout, variables):
    for name in OTHERS:
        (checkout / f"cmake/external_projects/{name}.cmake").write_text("")
    options = [f"-DVLLM_PYTHON_EXECUTABLE={sys.executable}", f"-DVLLM_PYTHON_PATH={':'.join(sys.path)}"]
    options += ["-DCMAKE_EXPORT_COMPILE_COMMANDS=ON", f"-DFETCHCONTENT_BASE_DIR={checkout}/deps"]
    toolkit = Path(os.environ["CUDACXX"]).parents[1]
    options += [f"-DCUDA_TOOLKIT_ROOT_DIR={toolkit}/targets/x86_64-linux", f"-DCUDA_NVCC_EXECUTABLE={toolkit}/bin/nvcc"]
    options.append(f"-DCUDA_nvrtc_LIBRARY={toolkit}/lib/libnvrtc.so.13")
    run("cmake", "-GNinja", "-B", "out", *options, cwd=checkout, env=variables | {"PYTHONPATH": ":".join(sys.path)})
    return images(checkout / "out")


@pytest.mark.parametrize("archs", ["8.0 9.0", "7.5 8.0 8.9 9.0a 10.0 12.0", "8.6 10.3 12.1"])
def test_each_source_has_the_archs_that_its_cmake_gives_it(tmp_path, archs):
    variables = {"TORCH_CUDA_ARCH_LIST": archs, "VLLM_CUTLASS_SRC_DIR": str(real_sources.cutlass_of_vllm())}
    project = Project(converted(real_sources.vllm(), "vllm", tmp_path / "ours"), tmp_path / "out")
    project.env, before = variables, sorted(project.root.rglob("*"))
    assert "warning" not in project.configure() and sorted(project.root.rglob("*")) == before
    ours = {}
    for module, target in project.plan()["targets"].items():
        for source in target["sources"] if module.startswith("_") else ():
            name = re.sub(r".*/(?=sm\d+_kernel|machete_)|.*csrc/", "", source["path"])
            real = {f"sm_{each.removesuffix('+ptx')}" for each in source["archs"]}
            ours[module, name] = real | {f"compute_{each[:-4]}" for each in source["archs"] if each.endswith("+ptx")}
    theirs = of_cmake(Path(shutil.copytree(real_sources.vllm(), tmp_path / "theirs")), variables)
    assert len(theirs) > 80
    assert {key: (ours.get(key), theirs.get(key)) for key in {*ours, *theirs} if ours.get(key) != theirs.get(key)} == {}
    print(len(theirs), "sources")


# vLLM asks these of the modules that a narrowed wheel lacks, as soon as it is imported.
STAND_IN = """
import torch
for name in ("scaled_mm_supports_fp8", "scaled_mm_supports_block_fp8", "scaled_mm_supports_fp4", "group_gemm_supported"):
    setattr(torch.ops._C, f"cutlass_{name}", lambda capability: False)
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    checkout = converted(real_sources.vllm(), "vllm", tmp_path_factory.mktemp("vllm") / "checkout")
    cutlass = f"D.VLLM_CUTLASS_SRC_DIR={real_sources.cutlass_of_vllm()}"
    return installed(checkout, "archs=90", "D.modules=_moe_C", "D.with_marlin=false", cutlass)[1]


def test_its_own_tests_of_a_narrowed_wheel_pass_on_a_gpu(site):
    """They need the packages of vLLM's requirements/common.txt."""
    need("gpu")
    Project(site).write({"vllm/_C.py": STAND_IN, "vllm/_C_stable_libtorch.py": ""})
    test = shutil.copy(real_sources.vllm() / "tests/kernels/moe/test_fused_topk.py", site)
    assert re.search(r"\b720 passed", run(sys.executable, "-m", "pytest", "-q", test, cwd=site))
