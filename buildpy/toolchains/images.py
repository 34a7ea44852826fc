"""Names the images in a binary. An image is the device code for one arch: machine code, or PTX."""

import os
import re
import shutil
import sys
from collections.abc import Iterable, Mapping

from buildpy.gpu.arch import Arch, Nvidia
from buildpy.store import files
from buildpy.toolchains import probe
from buildpy.toolchains.base import Fault

_HIP_BUNDLE = re.compile(
    rb"hip(?:v4)?-amdgcn-amd-amdhsa-+(gfx[0-9a-f]+(?:(?:-[0-9])?-generic)?(?::(?:xnack|sramecc)[+-])*)"
)
UNREADABLE = Fault("with CUDA code could not be read", "install cuobjdump")
HIDDEN_FLAGS = "NVCC_APPEND_FLAGS, a launcher, or a compiler's wrapper"  # what can change archs behind the plan


def names_of(archs: Iterable[Arch]) -> set[str]:
    names = set()
    for arch in archs:
        if isinstance(arch, Nvidia):
            code = arch.code.removesuffix("f")  # cuobjdump lists family code by its first member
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
        """The names of a binary's images, or None if the tool that lists them is missing."""
        names = {found.decode() for found in _HIP_BUNDLE.findall(files.read(path))}
        if any(isinstance(arch, Nvidia) for arch in expected):
            if not self._cuobjdump:
                return None
            questions = [[self._cuobjdump, "--all-fatbin", *flags, path] for flags in (["-lelf"], ["-lptx"], [])]
            listed = "\n".join(text for _, text in probe.run_all(questions))
            found = re.findall(r"\.sm_(\d+a?)f?\.(cubin|ptx)$", listed, re.M)
            # Code for link-time optimization stands for the machine code that it will become.
            names |= set(re.findall(r"^Fatbin nvvm code:\n=+\narch = (sm_\d+a?)", listed, re.M))
            names |= {f"{'sm' if kind == 'cubin' else 'compute'}_{code}" for code, kind in found}
        return names
