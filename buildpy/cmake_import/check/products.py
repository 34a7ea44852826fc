"""Compares what two builds have made: objects, libraries and programs, and the verdicts of their tests."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from xml.etree import ElementTree

import msgspec

from buildpy.binaries import dynamic_section
from buildpy.builddir import files
from buildpy.cmake_import import link_line, source_order
from buildpy.cmake_import.check import machine_code
from buildpy.cmake_import.check.building import Builds
from buildpy.cmake_import.check.runs import Runs
from buildpy.cmake_import.check.sides import Comparison, Sides, describe_differences
from buildpy.cmake_import.cmake.file_api import Json
from buildpy.graph.actions import Link

_OF_COMPILERS = re.compile(r"lib(stdc\+\+|m|gcc_s|c|dl|rt|pthread)\.so|ld-linux").match  # buildpy links as C++
_NO_GPU = "it needs a GPU"
_RESULT = re.compile(r"^ *\d+/\d+ Test +#(\d+): .*?(?:   (Passed)|\*\*\*(Skipped|Not Run \(Disabled\))|\*\*\*)", re.M)


def objects(sides: Sides) -> Comparison:
    result = Comparison("object")
    for subject, command, action in sides.compiles:
        if command and action and os.path.isfile(command.output):
            ours = sides.absolute(action.output.path)
            if "/Unity/unity_" in command.output or action.output.owner.endswith(".headers"):
                result.passed_over["CMake compiles it with other sources, or it only checks a header"] += 1
            elif not os.path.isfile(ours):
                result.add(subject, ["only CMake has built it"])
            elif "-flto" in " ".join(command.words) and not action.flags.archs:
                result.passed_over["it holds no machine code before the link"] += 1
            else:
                result.add(subject, machine_code.differences(files.read(command.output), files.read(ours), sides))
    return result


def binaries(sides: Sides) -> Comparison:
    result, model = Comparison("linked file"), sides.model
    ordered = {os.path.basename(path) for name in model.targets for path in source_order.kept(model, name)}
    for path, name in model.by_file.items():
        products = sides.graph.nodes[sides.names[name]].products if name in sides.names else ()
        if os.path.isfile(path) and products:
            ours = sides.absolute(products[0])
            result.add(
                name,
                _of_binary(name, path, ours, ordered, sides) if os.path.isfile(ours) else ["only CMake has built it"],
            )
    return result


def _of_binary(name: str, theirs: str, ours: str, ordered: set[str], sides: Sides) -> Iterator[str]:
    first, second = (sorted(machine_code.symbols(files.read(path))) for path in (theirs, ours))
    if first != second:
        yield from describe_differences(*_without_runtime(name, [first, second], sides), "defines")
    cmakes, mine = dynamic_section.read(theirs), dynamic_section.read(ours)
    if cmakes and mine:
        # buildpy also names the libraries behind a shared one.
        behind = {
            each for path in _loaded(name, sides) if (found := dynamic_section.read(path)) for each in found.needed
        }
        needed = [[each for each in side.needed if not _OF_COMPILERS(each)] for side in (cmakes, mine)]
        yield from describe_differences(
            needed[0], [each for each in needed[1] if each in needed[0] or each not in behind], "loads"
        )
    yield from _other_winners(name, sides)
    early = [
        [each for each in machine_code.start_up(files.read(path)) if each[0] in ordered] for path in (theirs, ours)
    ]
    orders = [[each for each in own if each in early[0] and each in early[1]] for own in early]
    if pair := next((pair for pair in zip(*orders, strict=False) if pair[0] != pair[1]), None):
        yield f"its start-up code runs in another order: CMake's has {pair[0][0]} where buildpy's has {pair[1][0]}"


def _without_runtime(name: str, lists: list[list[str]], sides: Sides) -> tuple[list[str], list[str]]:
    """Leave out the reserved names that no input of the project defines. Each compiler links a runtime of its own."""
    step = sides.graph.steps[sides.graph.nodes[sides.names[name]].products[0]]
    inputs = (files.read(sides.absolute(path)) for path in step.inputs if path.endswith((".o", ".a")))
    own = {symbol.partition(" ")[0] for data in inputs for symbol in machine_code.symbols(data)}
    first, second = ([it for it in each if not it.startswith("__") or it.partition(" ")[0] in own] for each in lists)
    return first, second


def _loaded(name: str, sides: Sides) -> list[str]:
    model, found = sides.model, [name]
    for each in found:  # the loop appends to this list
        found += [dep for dep in link_line.of_cmake(model, each).own if dep not in found]
    return [path for path in map(model.file_of, found[1:]) if os.path.isfile(path) and not path.endswith(".a")]


def _other_winners(name: str, sides: Sides) -> Iterator[str]:
    """Of two archives that define one symbol, the link takes the first."""
    step = sides.graph.steps[sides.graph.nodes[sides.names[name]].products[0]]
    if not isinstance(step, Link):
        return
    lines = (
        link_line.of_cmake(sides.model, name),
        link_line.read(step.args, sides.place.ninja_dir, sides.built, sides.place.out),
    )
    theirs, ours = (
        [each for each in line.archives if each in lines[0].archives and each in lines[1].archives] for line in lines
    )
    winners: list[dict[str, str]] = [{}, {}]
    for found, order in zip(winners, (theirs, ours), strict=True) if theirs != ours else ():
        for archive in order[::-1]:
            path = sides.model.file_of(archive) if archive in sides.model.targets else archive
            found |= {symbol.partition(" ")[0]: archive for symbol in machine_code.symbols(files.read(path))}
    if symbol := next((each for each, archive in winners[0].items() if winners[1][each] != archive), ""):
        yield f"it takes {symbol} from {winners[0][symbol]} in CMake and from {winners[1][symbol]} in buildpy"


def verdicts(sides: Sides, runs: Runs, builds: Builds, ctest: str) -> Comparison:
    """Run the tests that ctest finds now, or those of the named programs. A program's cases count as one test."""
    result, start = Comparison("verdict"), [ctest, "--test-dir", sides.model.build]
    listed = builds.run(*start, "--show-only=json-v1")[1]
    found: list[Json] = msgspec.json.decode(listed[listed.index('{\n  "backtraceGraph"') :])["tests"]
    wanted = {sides.model.file_of(name) for name in builds.names if "nameOnDisk" in sides.model.targets[name]}
    numbers: dict[tuple[str, ...], list[int]] = defaultdict(list)  # ctest's, by the runs that stand for them
    for number, test in enumerate(found, 1):
        command = test.get("command", [])
        if builds.names and wanted.isdisjoint(chain(command, re.split("[=;]", ";".join(command)))):
            continue
        if names := runs.paired_with(test["name"], command):
            numbers[names].append(number)
        elif names is None:
            result.add(test["name"], ["only CTest finds it"])
    if not numbers:
        return result
    report = f"{sides.place.out}/verdicts.xml"
    builds.buildpy("test", "--no-build", "-j1", "--junit", report, *chain(*numbers))
    ours = {
        name: _NO_GPU if verdict == "skipped" and "GPU" in reason else verdict
        for name, verdict, reason in _read(report)
    }
    for names in [each for each in numbers if _NO_GPU in map(ours.get, each)]:
        result.passed_over[_NO_GPU] += 1
        del numbers[names]
    said = builds.run(*start, "-I", ",".join(map(str, chain((0, 0, 0), *numbers.values()))))[1] if numbers else ""
    theirs = {
        int(number): "passed" if ok else "skipped" if off else "failed" for number, ok, off in _RESULT.findall(said)
    }
    for names, members in numbers.items():
        cmakes, mine = _worst(map(theirs.get, members)), _worst(map(ours.get, names))
        result.add(" ".join(names), [f"it has {cmakes} under CTest and {mine} under buildpy"] * (cmakes != mine))
        result.outcomes[cmakes] += cmakes == mine
    return result


def _worst(verdicts: Iterable[str | None]) -> str:
    return min((each or "not run" for each in verdicts), key=["failed", "not run", "passed", "skipped"].index)


def _read(junit: str) -> Iterator[tuple[str, str, str]]:
    """The name, verdict and reason of each run."""
    for case in ElementTree.parse(junit).iter("testcase") if os.path.isfile(junit) else ():
        bad = next((each for each in case if each.tag in ("failure", "skipped")), None)
        verdict = "passed" if bad is None else "failed" if bad.tag == "failure" else "skipped"
        yield case.attrib["name"], verdict, "" if bad is None else bad.attrib["message"]
