"""CMake's variables that buildpy does not read. One is refused unless it is known to change nothing that is built."""

import re

from buildpy.errors import UserError
from buildpy.recipe.expressions.expression import is_true

_is_harmless = re.compile(
    # What CMake prints or writes for itself, and how it runs
    r"VERBOSE_MAKEFILE|EXPORT_\w+|COLOR_\w+|\w*MESSAGE\w*|WARN_\w+|ERROR_DEPRECATED|POLICY_\w+|TLS_\w+|SUPPRESS_\w+"
    r"|MAKE_PROGRAM|GENERATOR\w*|NINJA_\w+|JOB_POOL\w*|BUILD_PARALLEL_LEVEL|SKIP_\w+_ALL_DEPENDENCY|LINK_DEPENDS_\w+"
    # What it would otherwise find out
    r"|\w+_COMPILER_(WORKS|FORCED|ID|ROCM_ROOT)|TRY_COMPILE_\w+|CROSSCOMPILING|SYSTEM_(NAME|VERSION)|HIP_PLATFORM"
    r"|PROGRAM_PATH|(\w+_COMPILER_)?(AR|RANLIB)|LINKER|STRIP|NM|OBJCOPY|OBJDUMP|READELF|ADDR2LINE"
    # What bears only on the time of a build, or is so anyway
    r"|UNITY_BUILD_BATCH_SIZE|CXX_SCAN_FOR_MODULES|\w+_STANDARD_REQUIRED|\w+_EXTENSIONS"
    r"|BUILD_RPATH_USE_ORIGIN|BUILD_WITH_INSTALL_RPATH|INSTALL_RPATH_USE_LINK_PATH|INSTALL_SO_NO_EXE"
    # Folders that no recipe has, and other systems and languages
    r"|INSTALL_(OLDINCLUDE|NAME_)DIR|(OSX|MACOSX|XCODE|MSVC|VS|WINDOWS|FORTRAN|OBJC|OBJCXX|SWIFT)_\w+"
).fullmatch
# Some that do change it, each with the way to say it here.
_FOR_A_RECIPE = {
    r"INTERPROCEDURAL_OPTIMIZATION\w*": "put -flto into CFLAGS and CXXFLAGS, or write `lto: true` for kernels",
    r"CUDA_SEPARABLE_COMPILATION": "write `rdc: true` in the recipe",
    r"CUDA_RUNTIME_LIBRARY": "write `cuda_runtime` in the recipe",
    r"\w+_VISIBILITY_PRESET|VISIBILITY_INLINES_HIDDEN": "write `visibility` in the recipe, or give the flag",
    r"(INSTALL|BUILD)_RPATH": "put -Wl,-rpath,FOLDER into LDFLAGS",
    r"(EXE|SHARED|MODULE)_LINKER_FLAGS_\w+|\w+_LINK_FLAGS|LINKER_TYPE": "put the flags into LDFLAGS",
    r"\w+_OUTPUT_DIRECTORY\w*": "programs go into bin/ and libraries into lib/, in the output folder",
    r"STAGING_PREFIX": "install with DESTDIR=FOLDER, or give that folder as --prefix",
    r"\w+_FLAGS(_\w+)?_INIT|\w+_COMPILER_ARG1": "put the flags into CFLAGS, CXXFLAGS, CUDAFLAGS or HIPFLAGS",
    r"ASM\w*_FLAGS\w*": "put the flags into ASMFLAGS",
    r"\w+_STANDARD_(LIBRARIES|INCLUDE_DIRECTORIES)": "write `libs` or `include_dirs` under `defaults`",
    r"SKIP_(INSTALL_|BUILD_)?RPATH": "an installed binary's run paths move with it; `chrpath -d` removes them",
    r"ENABLE_EXPORTS": "put -rdynamic into LDFLAGS",
    r"COMPILE_WARNING_AS_ERROR": "put -Werror into CFLAGS and CXXFLAGS",
    r"CUDA_RESOLVE_DEVICE_SYMBOLS": "write `resolve_device_symbols: true` in the recipe",
    r"(DISABLE|REQUIRE)_FIND_PACKAGE_\w+": "give the external a `when` that names an option",
    r"PROJECT_\w*INCLUDE\w*|USER_MAKE_RULES_OVERRIDE\w*": "say in the recipe what that script says",
    r"\w+_(CLANG_TIDY|CPPCHECK|CPPLINT|INCLUDE_WHAT_YOU_USE)": "run that tool on compile_commands.json",
    r"\w+_POSTFIX": "write `output_name` in the recipe",
}


def check_unread(name: str, value: str) -> None:
    """One that is off asks for nothing."""
    short = name.removeprefix("CMAKE_")
    if is_true(value) and not _is_harmless(short):
        hint = next((key for pattern, key in _FOR_A_RECIPE.items() if re.fullmatch(pattern, short)), "")
        cause = f"buildpy does not read {name}, which {'would' if hint else 'may'} change what is built"
        raise UserError(cause, hint=hint or "leave it out; if the build needs it, say that in the recipe")
