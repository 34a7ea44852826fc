"""How to compile a source, before any compiler's spelling."""

from collections.abc import Sequence

from msgspec import Struct

from buildpy.gpu.arch import Arch

OPTIMIZATION = {
    "release": ("-O3", "-DNDEBUG"),
    "debug": ("-O0", "-g"),
    "relwithdebinfo": ("-O2", "-g", "-DNDEBUG"),
    "minsizerel": ("-Os", "-DNDEBUG"),
}


class Unit(Struct, gc=False):
    language: str
    build_type: str = "release"
    archs: Sequence[Arch] = ()
    std: str | None = None
    macros_and_folders: Sequence[str] = ()  # -DNAME[=VALUE] and -IFOLDER, as a host compiler takes them
    system_include_dirs: Sequence[str] = ()
    force_includes: Sequence[str] = ()
    flags: Sequence[str] = ()  # for this language's compiler
    host_flags: Sequence[str] = ()
    pic: bool = True
    rdc: bool = False
    visibility: str | None = None
    weak_flags: Sequence[str] = ()  # before those of the build type, which win
    threads: int = 1  # archs that nvcc compiles side by side
    binary: bool = False  # make a cubin or code object, not a host object
