"""Lists the images in a binary. An image is the device code for one arch: machine code, or PTX."""

import os
import re
import shutil
import sys
from collections.abc import Iterable, Mapping

from buildpy.builddir import files
from buildpy.gpu.arch import Arch, Nvidia
from buildpy.system import probe

_AMD_ARCH = rb"(gfx[0-9a-f]+(?:(?:-[0-9])?-generic)?(?::(?:xnack|sramecc)[+-])*)"
_HIP_BUNDLE = re.compile(rb"hip(?:v4)?-amdgcn-amd-amdhsa-+" + _AMD_ARCH)
# With rdc, clang's new offload driver leaves a container for each arch. Its strings follow a short header.
_HIP_CONTAINER = re.compile(rb"\x10\xff\x10\xad.{0,400}?\0" + _AMD_ARCH + rb"\0", re.S)
UNREADABLE, UNREADABLE_HINT = "with CUDA code could not be read", "install the cuobjdump of the same toolkit"
# these can change the archs without the plan knowing
HIDDEN_FLAGS = "NVCC_APPEND_FLAGS, a launcher, or a compiler's wrapper"


def names_of(archs: Iterable[Arch]) -> set[str]:
    names = set()
    for arch in archs:
        if isinstance(arch, Nvidia):
            code = arch.code.removesuffix("f")  # some versions of cuobjdump leave it out
            if arch.real:
                names.add(f"sm_{code}")
            if arch.ptx:
                names.add(f"compute_{code}")
        else:
            names.add(str(arch))
    return names


class Reader:
    def __init__(self, compilers: Mapping[str, str]) -> None:
        """`compilers` holds the path of each language's compiler."""
        places = [os.path.dirname(os.path.realpath(compilers.get("cuda", ""))), os.environ.get("PATH", "")]
        places += (f"{entry}/nvidia/cu13/bin" for entry in sys.path)
        self._cuobjdump = shutil.which("cuobjdump", path=os.pathsep.join(places))

    def read(self, path: str, expected: Iterable[Arch]) -> set[str] | None:
        """The names of a binary's images, or None if no tool can list them."""
        data = files.read(path)
        names = {found.decode() for form in (_HIP_BUNDLE, _HIP_CONTAINER) for found in form.findall(data)}
        if any(isinstance(arch, Nvidia) for arch in expected):
            if not self._cuobjdump:
                return None
            # Not -lelf, which for CUDA 12.4's code calls 90a plain 90.
            _, listed = probe.run([self._cuobjdump, "--all-fatbin", path])
            if "cuobjdump fatal" in listed:  # CUDA 13's cuobjdump cannot read the code of 12.0
                return None
            found = re.findall(r"^Fatbin (elf|ptx|nvvm) code:\n=+\narch = sm_(\d+a?)", listed, re.M)
            # Code for link-time optimization, nvvm, stands for the machine code that it will become.
            names |= {f"{'compute' if kind == 'ptx' else 'sm'}_{code}" for kind, code in found}
        return names
