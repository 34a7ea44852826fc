"""Runs every comparison of the recipes with the CMake project."""

import os
from collections.abc import Iterator, Sequence

from buildpy.builddir import owned
from buildpy.cmake_import.check import compiles, generated, installs, products
from buildpy.cmake_import.check.building import Builds
from buildpy.cmake_import.check.links import Links
from buildpy.cmake_import.check.runs import Runs
from buildpy.cmake_import.check.sides import Comparison, Sides
from buildpy.cmake_import.cmake.scratch import Scratch
from buildpy.cmake_import.generated.at_configure import serves_cmake
from buildpy.cmake_import.generated.commands import files_in
from buildpy.cmake_import.progress import Progress
from buildpy.cmake_import.reading import Reading


def compare(
    scratch: Scratch,
    reading: Reading,
    defines: Sequence[str],
    progress: Progress,
    built: str,
    names: Sequence[str] | None,
) -> Iterator[Comparison]:
    """`built` is an output folder of the recipes, if there is one. With `names`, build those targets; if empty, all."""
    progress.say("Comparing the two builds")
    # The recipes run the project's commands too, also while they are planned. Nothing is yielded while files are
    # changed, as a caller that stops there would leave them so.
    with scratch.guarding():
        sides = Sides(reading, defines)
        links, runs = Links(sides), Runs(sides)
        builds = None if names is None else Builds(sides, names)
        found = [compiles.compare(sides), links.compare(), generated.before_a_build(sides), runs.compare()]
        found += [
            installs.as_planned(sides),
            installs.as_exported(sides),
            *([links.compare_symbols(built)] if built else ()),
        ]
    yield from found
    if builds:
        with scratch.guarding() as run:
            scratch.hide_binaries(sides.model, run)
            found = list(_products(scratch, sides, runs, builds, progress))
        yield from found
    lost = reading.notes.unseen(is_built=names is not None and not names)
    yield Comparison("other command", different={f"not carried over: {text}": at for text, at in lost.items()})


def _products(scratch: Scratch, sides: Sides, runs: Runs, builds: Builds, progress: Progress) -> Iterator[Comparison]:
    model, result = sides.model, Comparison("build")
    before = set(files_in(model.build))
    progress.say("Building with buildpy")  # first, so that it finds nothing that CMake's build leaves in the sources
    ours = builds.ours()
    progress.say("Building with CMake")
    theirs = builds.cmakes()
    made = [path for path in files_in(model.build) if path not in before and not serves_cmake(path)]
    failed = [f"{who}'s failed: {error}" for who, error in (("CMake", theirs), ("buildpy", ours)) if error]
    result.add(" ".join(builds.names) or "all", failed)
    progress.say("Comparing what they made")
    yield from (result, products.objects(sides), products.binaries(sides))
    own = (path for path in made if os.path.realpath(path) not in model.by_file and "/." not in model.shown(path))
    yield generated.after_a_build(sides, (path for path in own if not os.path.basename(path).startswith(".ninja")))
    progress.say("Running the tests")
    yield products.verdicts(sides, runs, builds, model.cache["CMAKE_CTEST_COMMAND"])
    if not builds.names and not failed:
        progress.say("Installing")
        with owned.scratch(os.path.dirname(model.build)) as work:
            yield from installs.as_installed(sides, builds, scratch.cmake, work)
