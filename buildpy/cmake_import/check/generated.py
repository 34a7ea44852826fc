"""Compares the files that commands and templates make."""

import os
from collections.abc import Iterable, Iterator

from buildpy.builddir import files
from buildpy.cmake_import.check import machine_code
from buildpy.cmake_import.check.sides import Comparison, Sides, describe_differences

_REORDERED = "its lines are in another order"


def before_a_build(sides: Sides) -> Comparison:
    """Compare the texts that both sides have by now. Of the other files, see that some command makes each."""
    model, result = sides.model, Comparison("generated file")
    planned = {sides.as_cmakes(path): path for target in sides.planned.project.built for path in target.outputs}
    for path in (each for each in sides.reading.generated if not each.endswith(".log")):
        ours = planned.get(path, "")
        if not ours:
            result.add(model.shown(path), ["only CMake makes it"] * (not sides.is_unused_file(path)))
        elif (path in model.in_sources or os.path.isfile(path)) and (
            ours in sides.results.generated or os.path.isfile(ours)
        ):
            mine = sides.results.generated[ours] if ours in sides.results.generated else files.read(ours)
            theirs = model.in_sources.get(path) or files.read(path)
            _add(
                result,
                model.shown(path),
                list(differences(theirs, mine, path, sides)),
                is_run=ours not in sides.results.generated,
            )
        else:
            result.add(model.shown(path), ())
    return result


def _add(result: Comparison, name: str, found: list[str], *, is_run: bool = True) -> None:
    if is_run and found == [_REORDERED]:  # as one that walks a set does, from one run to the next
        result.passed_over["its generator has written the same lines in another order"] += 1
    else:
        result.add(name, found)


def after_a_build(sides: Sides, made: Iterable[str]) -> Comparison:
    """`made` are the files that have appeared in CMake's folder while it was built."""
    result, out = Comparison("built file"), sides.place.out
    planned = {sides.as_cmakes(path): path for target in sides.planned.project.built for path in target.outputs}
    linked = set(map(os.path.realpath, sides.model.by_file))
    for path in made:
        below = os.path.relpath(path, sides.model.build)
        places = (planned.get(path, ""), *(f"{out}/{start}{below}" for start in ("", "cmake/")))
        beside = (f"{out}/{start}/{os.path.basename(path)}" for start in ("bin", "lib"))
        if ours := next(filter(os.path.lexists, (*places, *beside)), ""):
            # A link to a library is that library, which is compared as a linked file.
            are_files = os.path.isfile(path) and os.path.isfile(ours) and os.path.realpath(path) not in linked
            _add(result, below, list(differences(files.read(path), files.read(ours), path, sides)) if are_files else [])
        else:
            result.add(below, ["only CMake makes it"])
    return result


def differences(theirs: bytes, ours: bytes, name: str, sides: Sides) -> Iterator[str]:
    if theirs == ours or name.endswith(".cmake"):  # a package is judged by what its users get
        return
    if b"\0" in theirs:
        if machine_code.of_file(theirs, sides) != machine_code.of_file(ours, sides):
            yield "its bytes differ"
        return
    first, second = (sides.normalize_paths(os.fsdecode(each)).splitlines() for each in (theirs, ours))
    if first != second:
        yield from list(describe_differences(map(repr, first), map(repr, second))) or [
            _REORDERED if sorted(first) == sorted(second) else "it repeats other lines"
        ]
