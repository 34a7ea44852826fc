"""Write recipes for a configured CMake project into its source tree, and compare the two builds.

No file is ever replaced, and CMake's folder stays as it is.
"""

import os
import shlex
import sys
import textwrap
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from buildpy.builddir import layout, owned
from buildpy.errors import UserError, count, some

if TYPE_CHECKING:  # the shell's completion loads this module, and needs only its arguments
    from buildpy.cmake_import.check.sides import Comparison
    from buildpy.cmake_import.cmake.scratch import Scratch
    from buildpy.cmake_import.progress import Progress

_ELSEWHERE = "buildpy-out"


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("cmake_dir", metavar="CMAKE_BUILD_DIR", help="CMake runs again with its settings, in a scratch folder")
    add("--vary", action="append", default=[], metavar="NAME[=a,b]", help="make this CMake variable an option")
    add("--check", action="store_true", help="only compare the recipes that exist; a difference gives status 1")
    add(
        "--build",
        nargs="*",
        metavar="NAME",
        help="with --check: build both, or these targets, and compare the products",
    )
    add("-D", dest="defines", action="append", default=[], metavar="NAME=VALUE", help="an option that CMake lacks")


def main(args: Namespace) -> int:
    from buildpy.cmake_import.check.sides import tool_defines
    from buildpy.cmake_import.check.whole import compare
    from buildpy.cmake_import.cmake.scratch import Scratch
    from buildpy.cmake_import.importer import ignored_by_git, import_folder
    from buildpy.cmake_import.progress import Progress
    from buildpy.toolchains.caches import caches_in

    if args.check and args.vary:
        raise UserError("--check writes no recipe, so nothing can vary", hint="check each CMake folder by itself")
    if args.build is not None and not args.check:
        raise UserError("--build compares the recipes that exist", hint="import first, and then use --check --build")
    os.environ.setdefault("PYTHONHASHSEED", "0")  # a generator that walks a set then writes the same for both sides
    with owned.scratch() as work:
        scratch, progress = Scratch(args.cmake_dir, work), Progress()
        if args.check:
            return _check(scratch, args, progress)
        imported = import_folder(scratch, args.vary, progress)
        model = imported.first.model
        print("".join(f"Wrote {_shown(path)}\n" for path in imported.texts), end="")
        _section("git ignores these; add them with `git add -f`:", ignored_by_git(list(imported.texts), model.source))
        _section("Not carried over:", imported.notes.lines())
        _section("Options that keep their values, as --vary did not name them:", imported.not_varied)
        print(flush=True)
        _report(compare(scratch, imported.first, [*imported.defines, *args.defines], progress, "", None))
        caches = {word for words in model.launchers for word in caches_in(words)}

    source = model.source
    try:
        layout.choose(source)
        elsewhere = os.path.exists(f"{source}/build.ninja")
    except UserError:  # CMake's folder is named build
        elsewhere = True
    flags, ninja = (["-B", _ELSEWHERE], f"ninja -C {_ELSEWHERE}") if elsewhere else ([], "ninja")
    flags += ["--fetch"] * imported.downloads + [f"--compiler-launcher={each}" for each in sorted(caches)[:1]]
    flags += [f"-D{each}" for each in (*tool_defines(model), *imported.defines)]
    enter = f"cd {shlex.quote(_shown(source))} && " if _shown(source) != "." else ""
    print(f"Next: {enter}{shlex.join(['buildpy', 'configure', *flags])} && {ninja}")
    return 0


def _check(scratch: "Scratch", args: Namespace, progress: "Progress") -> int:
    from buildpy.cmake_import import reading
    from buildpy.cmake_import.check.whole import compare

    if not os.path.isfile(f"{scratch.source}/{layout.RECIPE_NAME}"):
        raise UserError(f"there is no {layout.RECIPE_NAME} in {scratch.source}", hint="import without --check first")
    usual = (f"{scratch.source}/{name}" for name in (layout.NESTED, _ELSEWHERE))
    folders = usual if args.build_dir == "." else (args.build_dir, f"{args.build_dir}/{layout.NESTED}")
    built = next((each for each in folders if os.path.isdir(f"{each}/{layout.STATE}")), "")
    progress.say("Configuring with CMake")
    read = reading.read(scratch.configure("base", {}))
    return int(not _report(compare(scratch, read, args.defines, progress, built, args.build)))


def _report(results: Iterable["Comparison"]) -> bool:
    """Print each comparison as it comes. Returns whether the two builds are alike."""
    differences = 0
    for result in results:
        different = sum(map(len, result.different.values()))
        if total := result.same + different:
            print(f"Compared {count(total, result.noun)} with CMake's: {result.same:,} alike, {different:,} not")
        if outcomes := [f"{number:,} {outcome}" for outcome, number in result.outcomes.items() if number]:
            print(f"  on both sides: {', '.join(outcomes)}")
        for difference, subjects in result.different.items():
            print(f"  {some(subjects, 10)}:\n    {difference}")
        for reason, number in result.passed_over.items():
            print(f"Did not compare {count(number, result.noun)}: {reason}")
        sys.stdout.flush()
        differences += different
    print(f"The builds differ in {count(differences, 'place')}." if differences else "The builds are alike.")
    return not differences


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
