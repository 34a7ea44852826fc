"""`Unit`: how to compile a source, independent of the compiler. A toolchain turns it into arguments."""

from collections.abc import Sequence

from msgspec import Struct

from buildpy.gpu.arch import Arch

DEV = "dev"  # the build type that compiles soonest
NO_FLAGS = "none"  # the build type that adds none
CMAKE_OPTIMIZATION = {
    "release": ("-O3", "-DNDEBUG"),
    "debug": ("-O0", "-g"),
    "relwithdebinfo": ("-O2", "-g", "-DNDEBUG"),
    "minsizerel": ("-Os", "-DNDEBUG"),
}
OPTIMIZATION = {**CMAKE_OPTIMIZATION, DEV: ("-O0", "-DNDEBUG"), NO_FLAGS: ()}
FATBIN, OPTIX_IR = "fatbin", "optix_ir"  # the forms in which one file holds all the device code of a source


class Unit(Struct, frozen=True, gc=False):
    """Paths are spelled as in commands."""

    language: str
    build_type: str = "release"
    archs: tuple[Arch, ...] = ()
    std: str | None = None
    defines: Sequence[str] = ()  # NAME or NAME=VALUE
    include_dirs: Sequence[str] = ()
    system_include_dirs: Sequence[str] = ()
    force_includes: Sequence[str] = ()
    flags: Sequence[str] = ()  # for this language's compiler
    host_flags: Sequence[str] = ()
    weak_flags: Sequence[str] = ()  # these go before the build type's flags, which therefore win
    pic: bool = True
    rdc: bool = False
    lto: bool = False  # optimize device code again at the device link
    visibility: str | None = None
    memory: int | None = None  # what the recipe says that one arch's compile needs
    binary: bool = False  # make device code alone, with no host object around it
    precompiles: bool = False  # the source is a header, to be precompiled
    precompiled: str = ""  # a header to include first, whose precompiled form lies beside it
    form: str | None = None  # for device code alone: FATBIN, OPTIX_IR, or None for one arch's image

    @property
    def user_flags(self) -> list[str]:
        """The arguments that a user wrote out, and that may therefore be anything."""
        return [*self.weak_flags, *self.host_flags, *self.flags]
