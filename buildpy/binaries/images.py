"""Lists the images in a binary. An image is the device code for one arch: machine code, or PTX."""

import os
import re
import shutil
import struct
import sys
from collections.abc import Collection, Iterable, Mapping

from buildpy.binaries import device_code, elf
from buildpy.builddir import files
from buildpy.gpu.arch import Arch, Nvidia
from buildpy.system import probe

_AMD_ARCH = rb"(gfx[0-9a-f]+(?:(?:-[0-9])?-generic)?(?::(?:xnack|sramecc)[+-])*)"
_HIP_BUNDLE = re.compile(rb"hip(?:v4)?-amdgcn-amd-amdhsa-+" + _AMD_ARCH)
# With rdc, clang's new offload driver leaves a container for each arch. Its strings follow a short header.
_HIP_CONTAINER = re.compile(rb"\x10\xff\x10\xad.{0,400}?\0" + _AMD_ARCH + rb"\0", re.S)
_CODE_OBJECT = re.compile(rb"amdhsa\.target.{1,3}?amdgcn-amd-amdhsa-+" + _AMD_ARCH, re.S)
_PTX = re.compile(rb"(?:\s|//.*\n)*\.version .*\s+\.target sm_(\d+a?)").match
_OPTIX_IR = re.compile(rb"\xedCN\x7f.{8}\x18\0.{10}\x01\0(..)", re.S).match  # its first field is the arch, times ten
_LIST_SIZE = 1 << 16  # a bundle lists its archs at its start
UNREADABLE_HINT = "for CUDA, install the cuobjdump of the same toolkit; for HIP, leave out --offload-compress"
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


def toolkit_program(name: str, near: Iterable[str]) -> str | None:
    """Looks beside a compiler's files, then in PATH, then among NVIDIA's wheels."""
    places = [*(os.path.dirname(os.path.realpath(each)) for each in near if each), os.environ.get("PATH", "")]
    places += (f"{entry}/nvidia/cu13/bin" for entry in sys.path)
    return shutil.which(name, path=os.pathsep.join(places))


def _bare_images(data: bytes, planned: Collection[str]) -> set[str]:
    """The names of the image that a file is, if it has no container around it."""

    def named(kind: str, number: int) -> str:  # for a header that does not tell the suffix
        return f"{kind}_{number}a" if f"{kind}_{number}a" in planned else f"{kind}_{number}"

    if found := _PTX(data):
        return {f"compute_{found[1].decode()}"}
    if found := _OPTIX_IR(data):  # it stands for machine code and for PTX alike
        return {named(each.partition("_")[0], int.from_bytes(found[1], "little") // 10) for each in planned}
    if not data.startswith(elf.MAGIC) or len(data) < 64:
        return set()
    version, machine, flags = struct.unpack_from("<8xB9xH28xI", data)
    if machine not in elf.GPUS:
        return set()
    if machine != elf.GPUS[0]:
        return {each.decode() for each in _CODE_OBJECT.findall(data)}
    number = flags >> (8 if version >= 8 else 0) & 0xFF
    found = re.search(rb"-arch (sm_%da?)" % number, data)  # ptxas notes its command
    return {found[1].decode() if found else named("sm", number)}


class Reader:
    def __init__(self, compilers: Mapping[str, str]) -> None:
        """`compilers` holds the path of each language's compiler."""
        self._cuobjdump = toolkit_program("cuobjdump", [compilers.get("cuda", "")])

    def read(self, path: str, expected: Collection[Arch]) -> set[str] | None:
        """The names of a binary's images, or None if no tool can list them."""
        data, planned = files.read(path), names_of(expected)
        if bare := _bare_images(data, planned):
            return bare
        try:
            texts = [data, *device_code.unpacked_bundles(data, _LIST_SIZE)]
        except ValueError:
            return None
        names = {
            found.decode() for text in texts for form in (_HIP_BUNDLE, _HIP_CONTAINER) for found in form.findall(text)
        }
        if any(isinstance(arch, Nvidia) for arch in expected):
            if not self._cuobjdump:
                return None
            # Not -lelf, which for CUDA 12.4's code calls 90a plain 90.
            _, listed = probe.run([self._cuobjdump, "--all-fatbin", path])
            if "cuobjdump fatal" in listed:  # CUDA 13's cuobjdump cannot read the code of 12.0
                return None
            found = re.findall(r"^Fatbin (elf|ptx|nvvm) code:\n=+\narch = sm_(\d+a?)", listed, re.M)
            # Code for link-time optimization, nvvm, stands for the machine code that it will become.
            for kind, code in found:
                is_ptx = kind == "ptx" or (
                    kind == "nvvm" and {f"sm_{code}", f"compute_{code}"} & planned == {f"compute_{code}"}
                )
                names.add(f"{'compute' if is_ptx else 'sm'}_{code}")
        return names
