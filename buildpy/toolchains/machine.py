"""The target machine of a build. It is the C++ compiler's target, which differs from this machine in a cross build."""

import os
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

from msgspec import Struct

_ALIASES = {"arm64": "aarch64", "amd64": "x86_64", "powerpc64le": "ppc64le"}
_ELF_MACHINES = {62: "x86_64", 183: "aarch64", 21: "ppc64le"}


class Machine(Struct, frozen=True, kw_only=True, dict=True):
    triple: str = ""  # such as aarch64-linux-gnu
    flags: tuple[str, ...] = ()  # the flags that select this target, for every run of the compiler
    sysroot: str = ""  # the folder that stands for its /, if that is not this machine's
    loader_root: str = ""  # in a cross build, the folder whose lib/ holds its C library

    @cached_property
    def cpu(self) -> str:
        return cpu_named(self.triple.partition("-")[0]) if self.triple else this_cpu()

    @cached_property
    def is_cross(self) -> bool:
        return not runs_here(self.cpu)

    @property
    def has_named_sysroot(self) -> bool:
        """Whether the user named the sysroot. conda's compilers come with one of their own."""
        return any(flag.startswith("--sysroot=") for flag in self.flags)

    @property
    def multiarch(self) -> str:
        """The name of Debian's folders for its libraries."""
        cpu, *rest = (self.triple or f"{this_cpu()}-gnu").split("-")
        return f"{cpu}-linux-{rest[-1] if rest and rest[-1] != 'linux' else 'gnu'}"

    def start(self, emulator: list[str]) -> list[str]:
        """The emulator's command. QEMU must be told where the target's C library is."""
        is_qemu = emulator and os.path.basename(emulator[0]).startswith("qemu-")
        return (
            [*emulator, "-L", self.loader_root] if is_qemu and self.loader_root and "-L" not in emulator else emulator
        )


def cpu_named(name: str) -> str:
    return _ALIASES.get(name.lower(), name.lower())


def this_cpu() -> str:
    return cpu_named(os.uname().machine)


def runs_here(cpu: str) -> bool:
    return cpu == this_cpu() or (this_cpu() == "x86_64" and cpu in ("i386", "i586", "i686"))


def target_flags(flags: Sequence[str]) -> list[str]:
    """The --target flag for clang among a user's flags, if there is one."""
    joined = [f"--target={after}" for before, after in pairwise(flags) if before == "-target"]
    return [*joined, *(flag for flag in flags if flag.startswith("--target="))][-1:]


def cpu_of_library(path: str) -> str | None:
    """The CPU of a shared library, or of an archive's first object."""
    with open(path, "rb") as file:
        start = file.read(1 << 20)
    at = start.find(b"\x7fELF")
    return _ELF_MACHINES.get(int.from_bytes(start[at + 18 : at + 20], "little")) if at >= 0 else None
