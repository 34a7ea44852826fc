"""The base class of GPU toolchains, which adds archs, the runtime, the toolkit's libraries and device links."""

import os
import re
from collections.abc import Sequence
from typing import ClassVar

from msgspec import Struct

from buildpy.builddir.paths import Paths
from buildpy.errors import Place
from buildpy.gpu.arch import Arch
from buildpy.graph.actions import DeviceLink, Flags, Rewrite
from buildpy.graph.unit import Unit
from buildpy.toolchains.base import Fault, Run, Toolchain
from buildpy.toolchains.pieces import Division, Piece


class Relocatable(Struct, frozen=True):
    """An object whose device code is not linked yet."""

    source: str  # as it is shown to the user
    archs: tuple[Arch, ...]


class DeviceLinkRequest(Struct, frozen=True, kw_only=True):
    owner: str
    at: Place
    output: str
    objects: Sequence[Relocatable]
    inputs: list[str]  # those objects, or archives that hold them
    flags: Sequence[Sequence[str]]  # each list of the user's flags that went into them
    build_type: str
    lto: bool = False  # some of the objects ask for device LTO


class Library(Struct, frozen=True):
    """A part of the toolkit, as its users get it."""

    include_dirs: tuple[str, ...]
    defines: tuple[tuple[str, str], ...] = ()
    libs: tuple[str, ...] = ()


class GpuToolchain(Toolchain, frozen=True, kw_only=True):
    root: str  # the toolkit's folder

    ID: ClassVar[str]  # as expressions name it
    # Whether a device link's output holds its inputs' host code too, and so takes their place in the link.
    REPLACES_OBJECTS: ClassVar[bool]
    # Patterns for the compile flags that a device link needs too: those that stand alone, and those with a value.
    DEVICE_LINK_FLAGS: ClassVar[tuple[str, str]]
    LTO_FLAGS: ClassVar[tuple[str, ...]] = ()  # what a device link needs for objects that have `lto`
    # The prefix of the runtime's functions that register an object's kernels and device variables.
    REGISTRATION: ClassVar[str]
    DIVIDES: ClassVar[bool] = False  # it has the methods that make each arch of a compile a step of its own

    @classmethod
    def lower(cls, command: Sequence[str], compiled: str, text: str, made_by: bytes, run: Run) -> None:
        plain = [*command, "--cuda-host-only", "-O0", "-Xarch_host", "-O0", "-fplt", "-fno-sanitize=all", "-g0", "-w"]
        # With no device code at all, it would not register the kernels.
        run(
            [
                *plain,
                "-Xclang",
                "-fcuda-include-gpubinary",
                "-Xclang",
                os.devnull,
                "-ffunction-sections",
                "-c",
                "-o",
                compiled,
            ]
        )
        run([*plain, "-S", "-emit-llvm", "-o", text])

    def archs(self) -> Sequence[Arch]:
        """The GPUs that it can compile for."""
        raise NotImplementedError

    def archs_of_keyword(self, word: str) -> Sequence[Arch]:
        raise NotImplementedError

    def refusal(self, arch: Arch) -> Fault | None:
        """Why it cannot compile for a requested arch, or None if it can."""
        raise NotImplementedError

    def check_selected(self, archs: Sequence[Arch], at: Place) -> None:
        """Refuse an arch that it cannot compile for, and that a recipe's selector chose, such as 100f for 100."""

    def driver_fault(self) -> Fault | None:
        """Why this machine's driver cannot run its code, or None if it can."""
        return None

    def describe(self) -> str:
        return f"{self.version} ({self.path})\narchs: {' '.join(map(str, self.archs()))}\ntoolkit: {self.root}"

    def runtime(self, *, shared: bool) -> list[str]:
        """The paths and flags with which a host compiler links its objects."""
        raise NotImplementedError

    def flag_for_another_runtime(self, flags: Sequence[str]) -> str:
        """The compile flag that asks its own link not to take the static runtime, if there is one."""
        return ""

    def openmp_runtime(self) -> list[str]:
        """What a link with OpenMP needs for its objects, beyond the host compiler's library."""
        return []

    def builtin(self, name: str) -> Library:
        """The external LANGUAGE::`name`. Raises NotFound."""
        raise NotImplementedError

    def cmake_variables(self) -> dict[str, str]:
        """The CMake variables that make a package find this same toolkit."""
        return {}

    def has_made(self, library: str) -> bool:
        """Whether it is a stub that buildpy made, as the toolkit has none."""
        return False

    def package_folders(self) -> dict[str, str]:
        """Its folders that may differ on the machine of a package's user, by their keys in installed_packages.py."""
        return {}

    def arguments_to_divide(self, unit: Unit) -> list[str]:
        """Those of a unit's arguments that may bear on its division. Most units of a project have the same."""
        raise NotImplementedError

    def divide(self, args: Sequence[str], archs: Sequence[Arch]) -> Division:
        """Probe how a compile with those arguments can be done in parts."""
        raise NotImplementedError

    def flags_of(self, piece: Piece, whole: Flags) -> Flags:
        """`whole`, with the rule and the arguments of one piece."""
        raise NotImplementedError

    def without_archs(self, args: Sequence[str]) -> list[str]:
        raise NotImplementedError

    def device_link(self, request: DeviceLinkRequest, paths: Paths) -> DeviceLink:
        raise NotImplementedError

    def for_installing(self, linked: DeviceLink, output: str) -> Rewrite | None:
        """A step that makes a device link's output fit to go into an installed archive, if it needs one."""
        return None

    def carried_flags(self, request: DeviceLinkRequest, patterns: tuple[str, str] | None = None) -> list[str]:
        """The compile flags that the device link needs too."""
        alone, valued = patterns or self.DEVICE_LINK_FLAGS
        found: dict[tuple[str, ...], None] = {}
        for flags in request.flags:
            words = iter(flags)
            for word in words:
                takes_next = re.fullmatch(rf"{valued}|-X\w+|--\w+-options", word)
                group = (word, next(words, "")) if takes_next else (word,)
                if re.fullmatch(rf"{alone}|({valued})(=.*)?", word):
                    found[group] = None
        return [word for group in found for word in group]
