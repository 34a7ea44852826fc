"""Turns the programs that CTest runs into tests. Its files are read as text, as ctest hides unbuilt programs."""

import os
import re
from collections.abc import Iterator
from typing import Any

from buildpy.errors import some
from buildpy.migrate import cmake_text
from buildpy.migrate.draft import Draft
from buildpy.migrate.file_api import Model
from buildpy.store.layout import is_inside

_CARRIED = ("LABELS", "ENVIRONMENT", "TIMEOUT", "WORKING_DIRECTORY")
_Test = tuple[str, list[str], dict[str, str]]


def add_tests(model: Model, drafts: list[Draft], notes: list[str]) -> None:
    programs = {draft.artifacts[0]: draft for draft in drafts if draft.kind == "executable"}
    by_name = {draft.cmake_name: draft for draft in programs.values()}
    lost: dict[str, list[str]] = {}
    for name, (program, *args), properties in _tests(model.build):
        draft = programs.get(os.path.normpath(program)) or by_name.get(program)
        off = [
            key for key in ("DISABLED", "WILL_FAIL") if properties.get(key, "").upper() in ("1", "ON", "TRUE", "YES")
        ]
        if draft is None or off:
            why = f"that have {off[0]}" if off else f"that run {os.path.basename(program)}, which is not a target"
            lost.setdefault(f"the tests {why}", []).append(name)
            continue
        for key, value in properties.items():
            if key not in _CARRIED and key[0] != "_" and (key, value) != ("SKIP_RETURN_CODE", "77"):
                lost.setdefault(f"the test property {key}", []).append(name)
        told = " ".join([*args, properties.get("ENVIRONMENT", "")])
        for library in (each for each in drafts if each.kind.endswith("_library") and each.artifacts):
            if library.artifacts[0] in told:
                lost.setdefault(f"the path of {library.name}, which is in lib/ here, in the tests", []).append(name)
        draft.kind = "test"
        draft.runs[re.sub(r"\s+", "_", name)] = _run(model, draft, programs, args, properties)
    notes += [f"{what}: {some(names, 4)}" for what, names in lost.items()]


def _run(
    model: Model, draft: Draft, programs: dict[str, Draft], args: list[str], properties: dict[str, str]
) -> dict[str, Any]:
    def portable(text: str) -> str:
        if used := programs.get(text.rpartition("=")[2]):
            if used is not draft:
                draft.add("deps", used.name)
            name = next((each.words[0] for each in used.settings if each.key == "output_name"), used.name)
            return text.replace(used.artifacts[0], f"${{{{ build_dir }}}}/bin/{name}")
        # CMake's folders below its build folder do not exist here.
        below = model.in_build(os.path.relpath(draft.folder, model.source))
        return model.portable(text.replace(below, model.build))

    folder = properties.get("WORKING_DIRECTORY", model.build)
    variables = (item.partition("=") for item in cmake_text.items(properties.get("ENVIRONMENT", "")))
    run = {
        "args": [portable(arg) for arg in args],
        "env": {name: portable(value) for name, _, value in variables},
        "labels": cmake_text.items(properties.get("LABELS", "")),
        "timeout": properties.get("TIMEOUT", "").lstrip("0"),
        "workdir": "" if is_inside(folder, model.build) else os.path.relpath(folder, draft.folder),
    }
    return {key: value for key, value in run.items() if value}


def _tests(folder: str) -> Iterator[_Test]:
    path = f"{folder}/CTestTestfile.cmake"
    tests: dict[str, _Test] = {}
    below = []
    for command, args, _ in cmake_text.commands(path) if os.path.isfile(path) else ():
        if command == "add_test":
            tests[args[0]] = args[0], args[1:], {}
        elif command == "set_tests_properties" and args[0] in tests:
            tests[args[0]][2].update(zip(args[2::2], args[3::2], strict=False))
        elif command == "subdirs":
            below += args
        elif command == "include":
            # gtest_discover_tests and its like list the cases after a build. The program runs them all.
            found = re.match(r"(.+?)(\[\d+\]|[_-][0-9a-f]{7,})?_include\.cmake", os.path.basename(args[0]))
            name = found[1] if found else os.path.basename(args[0])
            tests[name] = name, [name], {}
    yield from tests.values()
    for name in below:
        yield from _tests(os.path.join(folder, name))
