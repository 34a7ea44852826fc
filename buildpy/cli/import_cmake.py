"""Write recipes for a configured CMake project into its source tree, and compare the two builds.

No file is ever replaced, and CMake's folder stays as it is.
"""

import os
import shlex
import textwrap
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from typing import TYPE_CHECKING

from buildpy.builddir import layout, owned
from buildpy.errors import UserError, count, some

if TYPE_CHECKING:  # the shell's completion loads this module, and needs only its arguments
    from buildpy.cmake_import.cmake.file_api import Model
    from buildpy.cmake_import.cmake.scratch import Scratch

_ELSEWHERE = "buildpy-out"


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("cmake_dir", metavar="CMAKE_BUILD_DIR", help="CMake runs again with its settings, in a scratch folder")
    add("--vary", action="append", default=[], metavar="NAME[=a,b]", help="make this CMake variable an option")
    add("--check", action="store_true", help="only compare the recipes that exist; a difference gives status 1")
    add("-D", dest="defines", action="append", default=[], metavar="NAME=VALUE", help="an option that CMake lacks")


def main(args: Namespace) -> int:
    from buildpy.cmake_import.check.sides import tool_defines
    from buildpy.cmake_import.cmake.scratch import Scratch
    from buildpy.cmake_import.importer import import_folder

    if args.check and args.vary:
        raise UserError("--check writes no recipe, so nothing can vary", hint="check each CMake folder by itself")
    with owned.scratch() as work:
        scratch = Scratch(args.cmake_dir, work)
        if args.check:
            return _check(scratch, args)
        imported = import_folder(scratch, args.vary)
        print("".join(f"Wrote {_shown(path)}\n" for path in imported.recipes), end="")
        _section("Not carried over:", imported.notes)
        _section("Options that keep their values, as --vary did not name them:", imported.not_varied)
        print(flush=True)
        _compare(imported.model, [*imported.defines, *args.defines], "")

    source = imported.model.source
    try:
        layout.choose(source)
        elsewhere = os.path.exists(f"{source}/build.ninja")
    except UserError:  # CMake's folder is named build
        elsewhere = True
    flags, ninja = (["-B", _ELSEWHERE], f"ninja -C {_ELSEWHERE}") if elsewhere else ([], "ninja")
    flags += ["--fetch"] * imported.downloads
    flags += [f"-D{each}" for each in (*tool_defines(imported.model), *imported.defines)]
    enter = f"cd {shlex.quote(_shown(source))} && " if _shown(source) != "." else ""
    print(f"Next: {enter}{shlex.join(['buildpy', 'configure', *flags])} && {ninja}")
    return 0


def _check(scratch: "Scratch", args: Namespace) -> int:
    if not os.path.isfile(f"{scratch.source}/{layout.RECIPE_NAME}"):
        raise UserError(f"there is no {layout.RECIPE_NAME} in {scratch.source}", hint="import without --check first")
    usual = (f"{scratch.source}/{name}" for name in (layout.NESTED, _ELSEWHERE))
    folders = usual if args.build_dir == "." else (args.build_dir, f"{args.build_dir}/{layout.NESTED}")
    built = next((each for each in folders if os.path.isdir(f"{each}/{layout.STATE}")), "")
    if not built:
        print("Exported symbols are not compared; build both, and name buildpy's folder with -B.")
    return int(not _compare(scratch.configure("base", {}), args.defines, built))


def _compare(model: "Model", defines: Sequence[str], built: str) -> bool:
    """Print the comparison of the two builds. Returns whether they are alike."""
    from buildpy.cmake_import.check.whole import compare

    results = compare(model, defines, built)
    for result in results:
        different = sum(map(len, result.different.values()))
        if total := result.same + different:
            print(f"Compared {count(total, result.noun)} with CMake's: {result.same:,} alike, {different:,} not")
        for difference, subjects in result.different.items():
            print(f"  {some(subjects, 10)}:\n    {difference}")
    return not any(result.different for result in results)


def _section(title: str, lines: Sequence[str]) -> None:
    if lines:
        print(f"\n{title}")
    for line in lines:
        print(
            textwrap.fill(
                line, 120, initial_indent="  ", subsequent_indent="    ", break_on_hyphens=False, break_long_words=False
            )
        )


def _shown(path: str) -> str:
    return os.path.relpath(path) if layout.is_inside(path, os.getcwd()) else path
