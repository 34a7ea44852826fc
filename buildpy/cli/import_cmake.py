"""Write recipes for a configured CMake project into its source tree. No file is ever replaced."""

import os
import shlex
from argparse import ArgumentParser, Namespace

from buildpy.errors import UserError, count, some
from buildpy.store import layout


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("cmake_dir", metavar="CMAKE_BUILD_DIR", help="CMake is run there once more, to describe it")


def main(args: Namespace) -> int:
    from buildpy.migrate.compare import compare
    from buildpy.migrate.importer import import_folder

    imported = import_folder(args.cmake_dir)
    print("".join(f"Wrote {_shown(path)}\n" for path in imported.recipes), end="")
    if imported.notes:
        print("\nNot carried over:", *dict.fromkeys(imported.notes), sep="\n  ")
    print(flush=True)
    result = compare(imported.model, imported.drafts, imported.copies, imported.defines)
    different = sum(map(len, result.different.values()))
    print(f"Compared {count(result.same + different, 'compile')} with CMake's: {result.same} alike, {different} not")
    for difference, paths in result.different.items():
        print(f"  {some(paths, 10)}:\n    {difference}")

    source = imported.model.source
    try:
        layout.choose(source)
        elsewhere = os.path.exists(f"{source}/build.ninja")
    except UserError:  # CMake's folder is named build
        elsewhere = True
    folder, ninja = (["-B", "buildpy-out"], "ninja -C buildpy-out") if elsewhere else ([], "ninja")
    configure = shlex.join(["buildpy", "configure", *folder, *(f"-D{each}" for each in imported.defines)])
    enter = f"cd {shlex.quote(_shown(source))} && " if _shown(source) != "." else ""
    print(f"Next: {enter}{configure} && {ninja}")
    return 0


def _shown(path: str) -> str:
    return os.path.relpath(path) if layout.is_inside(path, os.getcwd()) else path
