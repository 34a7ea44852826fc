"""`buildpy asm` shows the instructions of the real object, and what an edit did to them."""

import re

import kernel_oracles as oracles
import pytest
from compilers import use
from machine import need

from buildpy.binaries import listings
from buildpy.errors import UserError
from buildpy.gpu.arch import Nvidia

START = "#ifdef __HIP__\n#include <hip/hip_runtime.h>\n#endif\n"
SUM = """__global__ void sum(float* p, int n) {
    for (int i = 1; i < n; i++)
        *p += p[i];
}
"""
SCALE = "__global__ void scale(float* p) { *p *= 3; }\n"


@pytest.mark.slow
@pytest.mark.parametrize("compiler", ["nvcc", "nvcc 12", "clang as nvcc", "hipcc", "clang as hipcc"])
def test_the_code_is_that_of_the_object_with_its_lines_and_its_difference(project, compiler):
    arguments, language = use(project, compiler)
    project.write({"k.cu": START + SUM + SCALE})
    project.write(f"targets: {{k: {{kind: object_library, sources: k.cu, language: {language}}}}}")
    project.commit().build(*arguments)
    listing, (built,) = project.buildpy("asm", "k.cu"), project.out.rglob("k.cu*.o")
    expected = oracles.sass_of(built, "80") if language == "cuda" else oracles.isa_of(built, project.out)
    assert oracles.shown(listing) == expected and len(expected) > 20
    assert "// k.cu:6  *p += p[i];" in listing and "sum" not in project.buildpy("asm", "k.cu", "--kernel", "sc*")
    if language == "cuda":
        assert re.search(r"// k.cu:8 .*\n(.*\n)*.*mul\.", project.buildpy("asm", "k.cu", "--ptx", "--kernel", "scale"))
    else:
        assert "has no PTX" in project.buildpy("asm", "k.cu", "--ptx", status=2)
    # Other kernels on both sides move the addresses, the labels and the lines of `sum`.
    first, last = (SUM.replace("sum", name) for name in ("first", "last"))
    project.write({"k.cu": START + first + SUM + last + SCALE.replace("3", "5")})
    for form in ([], ["--ptx"])[: 2 if language == "cuda" else 1]:
        assert "is the same as at HEAD" in project.buildpy("asm", "k.cu", "--since", "HEAD", "--kernel", "sum", *form)
    changed = re.findall(r"^[-+]\w.*", project.buildpy("asm", "k.cu", "--since", "HEAD", "--kernel", "scale"), re.M)
    assert len(changed) == 2 and re.search(r"\b5$|0x40a00000", changed[1])


def test_a_missing_disassembler_is_named(monkeypatch):
    need("nvdisasm")
    monkeypatch.setenv("PATH", "/nowhere")
    monkeypatch.setattr("sys.path", [])
    with pytest.raises(UserError, match=r"nvdisasm.*was not found"):
        listings.disassembler(Nvidia(80), [])
