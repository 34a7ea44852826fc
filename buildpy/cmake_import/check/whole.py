"""Runs every comparison of the imported recipes with the CMake project."""

import os
from collections.abc import Sequence

import msgspec

from buildpy.builddir import install, owned
from buildpy.cmake_import import installs
from buildpy.cmake_import.check import compiles
from buildpy.cmake_import.check.links import Links
from buildpy.cmake_import.check.runs import Runs
from buildpy.cmake_import.check.sides import Comparison, Sides
from buildpy.cmake_import.cmake import installed
from buildpy.cmake_import.cmake.file_api import Model
from buildpy.install.installer import destinations


def compare(model: Model, defines: Sequence[str], built: str) -> list[Comparison]:
    """`built` is an output folder of the recipes, if there is one."""
    with owned.scratch() as work:
        sides = Sides(model, work, defines)
        links = Links(sides)
        found = [compiles.compare(sides), links.compare(), compiles.compare_rendered(sides), Runs(sides).compare()]
        return [*found, _installed(sides), *([links.compare_symbols(built)] if built else ())]


def _installed(sides: Sides) -> Comparison:
    model, result = sides.model, Comparison("installed file")
    stored = msgspec.json.decode(sides.results.generated[sides.place.state(install.NAME)], type=install.Install)
    cmakes = installed.read(model)
    files = [*(file for _, file in cmakes.of_targets), *cmakes.other_files]
    theirs, ours = {file.destination for file in files if not file.is_of_package}, set(destinations(stored))
    theirs |= {f"the package {name}" for name in installs.packages(model, files).values()}
    # buildpy writes a package in any case, and brings along the libraries that the installed ones need.
    ours |= theirs & {f"the package {name}" for name in stored.versions}
    brought = {file.destination for part in stored.parts.values() if not part.component for file in part.products}
    for name in sorted(theirs | (ours - brought)):
        who = "" if name in theirs and name in ours else "CMake" if name in theirs else "buildpy"
        result.add(os.path.normpath(name), [f"only {who} installs it"] if who else [])
    return result
