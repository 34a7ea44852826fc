"""The flags and probes that clang has in common for CUDA and HIP."""

import os
import re
from collections.abc import Sequence

from buildpy.errors import UserError, place_of, some
from buildpy.graph.unit import DEV, OPTIMIZATION
from buildpy.ninja.program import Untrackable
from buildpy.staleness import tracked
from buildpy.toolchains.common_flags import OPENMP, asks_for_lto

# Clang's depfile covers only the host pass. These make every pass print its headers.
# They do not go by -Xclang, which would stop sccache from caching the compile.
LIST_HEADERS = "-Xpreprocessor --show-includes -Xpreprocessor -sys-header-deps"
# By default clang names an object's private symbols after the absolute path of its source.
OWN_ID = "-cuid=$out"
UNTRACKABLE = Untrackable(always="\\")  # clang prints one path on each line, so few characters break it


def host_side(flags: Sequence[str], openmp_library: str) -> list[str]:
    """`host_flags`, kept from the GPU's passes where clang can do that."""
    args = []
    for flag, following in zip(flags, [*flags[1:], "-"], strict=False):
        if flag == OPENMP and not openmp_library:
            hint = "install it, as with `apt install libomp-dev`, for the same version of clang"
            raise UserError("OpenMP in a GPU source needs clang's own libomp, which is missing", place_of(flag), hint)
        # Clang cannot limit -O, or a flag with a separate value, to the host. It ignores -fopenmp after -Xarch_host.
        one_sided = flag.startswith("-") and following.startswith("-") and not flag.startswith(("-O", OPENMP))
        if not asks_for_lto(flag):  # the object would be LLVM's bitcode, which another compiler's link cannot read
            args += ["-Xarch_host", flag] if one_sided else [flag]
    return args


def front_end(steps: str) -> str:
    """The clang that a driver or a script starts, from the steps that it printed for -###."""
    found = re.search(r'^ "([^"]+)" "-cc1"', steps, re.M)
    return found[1] if found and not re.search(r"^\S*: error:", steps, re.M) else ""


def check_helpers(path: str, steps: str) -> None:
    """Check that clang's helper programs exist.

    Distributions package them apart, and clang notices only when it runs one.
    """
    if missing := sorted({name for name in re.findall(r'^ "([^"]+)"', steps, re.M) if not tracked.which(name)}):
        hint = "install the packages clang-tools, llvm-tools and lld, in the version of this clang"
        raise UserError(f"{path} needs {some(missing)}, which cannot be found", hint=hint)


def openmp_library_of(clang: str) -> str:
    """The path of clang's libomp, if it is installed. Clang's code needs it, and it serves gcc's code too."""
    lib = os.path.normpath(f"{tracked.realpath(clang)}/../../lib")
    places = (f"{lib}/libomp.so", f"{lib}/{os.uname().machine}-unknown-linux-gnu/libomp.so")
    return next(filter(tracked.is_file, places), "")


def optimization(build_type: str) -> tuple[str, ...]:
    """A build type's flags.

    dev gets -O1, as kernels need inlining to turn arguments into the constants that instructions take.
    """
    usual = OPTIMIZATION[build_type]
    return ("-O1", *usual[1:]) if build_type == DEV else usual
