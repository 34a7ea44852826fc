"""Reads CTest's tests. Its files are read as text, as ctest hides the programs that are not built."""

import os
import re
from collections import Counter
from collections.abc import Iterator

from msgspec import Struct

from buildpy.builddir.runs import Expect
from buildpy.cmake_import.cmake import text
from buildpy.cmake_import.cmake.file_api import Model
from buildpy.cmake_import.draft import safe_name


class Test(Struct):
    name: str
    command: list[str]
    folder: str  # the source folder that adds it
    place: str
    properties: dict[str, str]
    label: str  # a name that a recipe can hold, and that no other test has

    def listed(self, name: str) -> list[str]:
        return text.items(self.properties.get(name, ""))

    def is_on(self, name: str) -> bool:
        return text.is_true(self.properties.get(name, ""))

    @property
    def env(self) -> dict[str, str]:
        changes = (re.sub(r"^([^=]*=)set:", r"\1", each) for each in self.listed("ENVIRONMENT_MODIFICATION"))
        items = [*self.listed("ENVIRONMENT"), *(each for each in changes if each not in self.unread_changes)]
        return {name: value for name, _, value in (item.partition("=") for item in items)}

    @property
    def unread_changes(self) -> list[str]:
        return [each for each in self.listed("ENVIRONMENT_MODIFICATION") if "=set:" not in each]

    @property
    def expect(self) -> Expect:
        """The test's pass and fail rules as an `Expect`. With a pattern to pass by, CTest ignores the exit status."""
        passes, fails, skips = (self._pattern(f"{each}_REGULAR_EXPRESSION") for each in ("PASS", "FAIL", "SKIP"))
        if self.is_on("WILL_FAIL"):
            if passes or fails:
                return Expect(output=fails, not_output=passes, skip=skips, any_status=True)
            return Expect(None, skip=skips)
        return Expect(0, passes, fails, skips, any_status=bool(passes))

    def _pattern(self, name: str) -> tuple[str, ...]:
        """A property's regular expressions in Python's syntax.

        In CMake's, a dot matches a line break, and braces are literal.
        """
        joined = re.sub(r"\\(\w)|(\\.)|([{}])", lambda m: m[1] or m[2] or f"\\{m[3]}", "|".join(self.listed(name)))
        return (f"(?s){joined}" if re.search(r"\.[*+]", joined) else joined,) if joined else ()


def tests_of(model: Model) -> list[Test]:
    places = {
        event.after("NAME", event.words[0]): event for event in model.trace.of("add_test", "gtest_discover_tests")
    }
    sources = {build: source for source, build in model.folders.items()}
    found, labels = [], Counter[str]()
    for folder, name, command, properties in _read(model.build, model.build_type):
        if not model.download_of(sources.get(folder, "")):
            target = model.targets.get(command[0], {})
            command[0] = model.file_of(command[0]) if target.get("type") == "EXECUTABLE" else command[0]
            if os.path.normpath(os.path.join(folder, command[0])) in model.by_file:
                command[0] = os.path.normpath(os.path.join(folder, command[0]))
            properties["WORKING_DIRECTORY"] = os.path.normpath(
                os.path.join(folder, properties.get("WORKING_DIRECTORY", ""))
            )
            place = model.place(places[name]) if name in places else name
            label = safe_name(name)
            labels[label] += 1
            label += f"_{labels[label]}" * (labels[label] > 1)
            found.append(Test(name, command, sources.get(folder, model.source), place, properties, label))
    return found


def earlier(test: Test, tests: list[Test]) -> list[str]:
    """The labels of the tests that CTest runs before this one."""
    needed, cleaned = set(test.listed("FIXTURES_REQUIRED")), set(test.listed("FIXTURES_CLEANUP"))
    named = test.listed("DEPENDS")
    return [
        other.label
        for other in (tests if needed or cleaned or named else ())
        if other is not test
        and (
            other.name in named
            or needed.intersection(other.listed("FIXTURES_SETUP"))
            or cleaned.intersection(other.listed("FIXTURES_REQUIRED"))
        )
    ]


def _read(folder: str, build_type: str) -> Iterator[tuple[str, str, list[str], dict[str, str]]]:
    path = f"{folder}/CTestTestfile.cmake"
    tests: dict[str, tuple[list[str], dict[str, str]]] = {}
    below, applies = [], True
    for command, args, _ in text.commands(path) if os.path.isfile(path) else ():
        if command in ("if", "elseif", "endif"):
            applies = "CTEST_CONFIGURATION_TYPE" not in "".join(args[:1]) or bool(re.search(args[-1], build_type))
        elif not applies:
            continue
        elif command == "add_test" and args[1:] != ["NOT_AVAILABLE"]:
            tests[args[0]] = args[1:], {}
        elif command == "set_tests_properties" and args[0] in tests:
            tests[args[0]][1].update(zip(args[2::2], args[3::2], strict=False))
        elif command == "subdirs":
            below += args
        elif command == "include":
            # gtest_discover_tests and its like list the cases after a build. The program runs them all.
            found = re.match(r"(.+?)(\[\d+\]|[_-][0-9a-f]{7,})?_include\.cmake", os.path.basename(args[0]))
            if found:
                tests[found[1]] = [found[1]], {}
    yield from ((folder, name, *each) for name, each in tests.items())
    for name in below:
        yield from _read(os.path.normpath(os.path.join(folder, name)), build_type)
