"""Holds the built-in `torch` against the source of a torch's own cpp_extension."""

import ast
import re
from types import SimpleNamespace

from buildpy.externals import torch
from buildpy.settings.torch_archs import archs_in
from buildpy.toolchains.languages import CUDA, HIP


def check_against_cpp_extension(folder):
    text = (folder / "utils/cpp_extension.py").read_text()
    assigned = {}
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
            assigned.setdefault(node.targets[0].id, node.value)
    ours = torch.read(str(folder), str(folder))

    def tool(language):
        return SimpleNamespace(LANGUAGE=language, ID="nvcc", builtin=lambda _: SimpleNamespace(include_dirs=()))

    assert {*ours.gpu_keys(tool(CUDA))["cuda_flags"]} == {*ast.literal_eval(assigned["COMMON_NVCC_FLAGS"])}
    hip = ours.gpu_keys(tool(HIP))
    assert {*hip["hip_flags"]} == {*ast.literal_eval(assigned["COMMON_HIPCC_FLAGS"])}
    defines = {f"-D{name}={value}" if value else f"-D{name}" for name, value in hip["defines"]}
    # The runtime's own external gives the platform.
    assert defines == {*ast.literal_eval(assigned["COMMON_HIP_FLAGS"])} - {"-fPIC", "-D__HIP_PLATFORM_AMD__=1"}
    host = ours.host_keys()
    assert host["std"] == tuple(re.findall(r"cpp_flag_prefix \+ '(c\+\+\d\d)'", text))
    assert ("_GLIBCXX_USE_CXX11_ABI" in dict(host["defines"])) == ("-D_GLIBCXX_USE_CXX11_ABI=" in text)
    assert ("-DPYBIND11_" in text) == (ours.release < (2, 9))
    for name, archs in ast.literal_eval(assigned["named_arches"].args[0]):
        meant = archs_in({"TORCH_CUDA_ARCH_LIST": name}, CUDA.name, ours.named_archs())
        assert meant == archs.lower().replace(".", "").split(";")
