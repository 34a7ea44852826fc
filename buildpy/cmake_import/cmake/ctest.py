"""Reads CTest's tests. Its files are read as text, as ctest hides the programs that are not built."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter

from msgspec import Struct

from buildpy.builddir.runs import Expect
from buildpy.cmake_import.cmake import genex, rules, text
from buildpy.cmake_import.cmake.file_api import Model
from buildpy.cmake_import.cmake.trace import Event
from buildpy.cmake_import.draft import safe_name

UNKNOWN_DISCOVERY = "TEST_INCLUDE_FILES"
_OF_DISCOVERY = {
    *("EXTRA_ARGS", "WORKING_DIRECTORY", "PROPERTIES", "TEST_FILTER", "TEST_SPEC", "TEST_PREFIX", "TEST_SUFFIX"),
    *("TEST_LIST", "NO_PRETTY_TYPES", "NO_PRETTY_VALUES", "DISCOVERY_TIMEOUT", "DISCOVERY_MODE", "XML_OUTPUT_DIR"),
    *("DISCOVERY_EXTRA_ARGS", "REPORTER", "OUTPUT_DIR", "OUTPUT_PREFIX", "OUTPUT_SUFFIX", "DL_PATHS", "ADD_LABELS"),
    *("JUNIT_OUTPUT_DIR", "ADD_TAGS_AS_LABELS", "SKIP_IS_FAILURE"),
}


class Test(Struct):
    name: str
    command: list[str]
    folder: str  # the source folder that adds it
    place: str
    properties: dict[str, str]
    label: str  # a name that a recipe can hold, and that no other test has
    discovery: str = ""  # for a whole program, whose cases CTest runs one by one: the command that lists them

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
        skipped_by = self.properties.get("SKIP_RETURN_CODE", "")
        status = int(skipped_by) if skipped_by.isdigit() and int(skipped_by) < 256 else None
        return Expect(
            0, passes, fails, skips, any_status=bool(passes), skip_status=status, fails=self.is_on("WILL_FAIL")
        )

    def _pattern(self, name: str) -> tuple[str, ...]:
        """A property's regular expressions in Python's syntax.

        In CMake's, a dot matches a line break, ^ and $ match only at the ends of the output, and braces are literal.
        """

        def spelled(found: re.Match[str]) -> str:
            if found[0][0] == "[":
                return "[" + re.sub(r"[\\[]", r"\\\g<0>", found[0][1:])
            return found[1] or {"{": r"\{", "}": r"\}", "^": r"\A", "$": r"\Z"}.get(found[0], found[0])

        joined = re.sub(r"\\(\w)|\\.|\[\^?.[^]]*\]|[{}^$]", spelled, "|".join(self.listed(name)), flags=re.S)
        return (f"(?s){joined}" if re.search(r"(?<!\\)\.", joined) else joined,) if joined else ()

    @property
    def only_cleans(self) -> bool:
        """Whether it removes CMake's objects, so that a test of a compile is made again. buildpy's always is."""
        return self.command[1:3] in (["-E", "rm"], ["-E", "remove"]) and "/CMakeFiles/" in "".join(self.command)

    @property
    def built_target(self) -> str:
        """The target that it has CMake build, as a test of code that must or must not compile does."""
        words = self.command
        is_build = os.path.basename(words[0]) == "cmake" and words[1:2] == ["--build"]
        named = (words[at + 1] for at, word in enumerate(words[:-1]) if word in ("--target", "-t"))
        return next(named, "") if is_build else ""


def tests_of(model: Model) -> list[Test]:
    places = {event.after("NAME", event.words[0]): event for event in model.trace.of("add_test")}
    sources = {build: source for source, build in model.folders.items()}
    found, labels = [], Counter[str]()
    for folder, test in _Reader(model).read(model.build):
        if not model.download_of(sources.get(folder, "")):
            command, properties = test.command, test.properties
            target = model.targets.get(command[0], {})
            command[0] = model.file_of(command[0]) if target.get("type") == "EXECUTABLE" else command[0]
            if os.path.normpath(os.path.join(folder, command[0])) in model.by_file:
                command[0] = os.path.normpath(os.path.join(folder, command[0]))
            workdir = os.path.join(folder, properties.get("WORKING_DIRECTORY", ""))
            properties["WORKING_DIRECTORY"] = os.path.normpath(workdir)
            test.place = test.place or (model.place(places[test.name]) if test.name in places else test.name)
            label = safe_name(test.name)
            labels[label] += 1
            test.label = label + f"_{labels[label]}" * (labels[label] > 1)
            test.folder = sources.get(folder, model.source)
            found.append(test)
    return found


def order_of(tests: list[Test]) -> dict[str, tuple[list[str], list[str]]]:
    """For each test, the labels of those that must pass first, and of those that only end first.

    Tests that share a lock follow one another.
    """
    index: dict[tuple[str, str], list[str]] = defaultdict(list)
    for test in tests:
        index["NAME", test.name].append(test.label)
        for key in ("FIXTURES_SETUP", "FIXTURES_REQUIRED"):
            for name in test.listed(key):
                index[key, name].append(test.label)

    def others(test: Test, *pairs: tuple[str, str]) -> list[str]:
        found = (label for own, theirs in pairs for name in test.listed(own) for label in index[theirs, name])
        return [label for label in dict.fromkeys(found) if label != test.label]

    ended_first = ("DEPENDS", "NAME"), ("FIXTURES_CLEANUP", "FIXTURES_REQUIRED"), ("FIXTURES_CLEANUP", "FIXTURES_SETUP")
    order = {
        test.label: (others(test, ("FIXTURES_REQUIRED", "FIXTURES_SETUP")), others(test, *ended_first))
        for test in tests
    }
    by_label, holders = {test.label: test for test in tests}, dict[str, str]()
    with suppress(CycleError):  # CTest refuses that too
        for label in TopologicalSorter({name: [*a, *b] for name, (a, b) in order.items()}).static_order():
            for lock in by_label[label].listed("RESOURCE_LOCK"):
                order[label][1].extend([holders[lock]] if lock in holders else ())
                holders[lock] = label
    return order


class _Reader:
    def __init__(self, model: Model) -> None:
        self._model, self._calls = model, defaultdict[str, list[Event]](list)
        for event in (each for each in model.trace.events if each.command.endswith("_discover_tests")):
            self._calls[model.trace.aliases.get(event.words[0], event.words[0])].append(event)
        # Each file that a step after a link writes, or a program's own file, with its target.
        self._marks = dict(model.by_file)
        for rule in rules.of_build(model):
            self._marks |= {path: name for name in rule.given.get("TARGET", ()) for path in rule.outputs}

    def read(self, folder: str) -> Iterator[tuple[str, Test]]:
        """Each test with its build folder."""
        tests, below = dict[str, Test](), list[str]()
        self._read_file(f"{folder}/CTestTestfile.cmake", tests, below)
        yield from ((folder, test) for test in tests.values())
        for name in below:
            yield from self.read(os.path.normpath(os.path.join(folder, name)))

    def _read_file(self, path: str, tests: dict[str, Test], below: list[str]) -> None:
        applies = True
        for command, args, *_ in text.commands(path) if os.path.isfile(path) else ():
            if command in ("if", "elseif", "endif"):
                is_of_type = "CTEST_CONFIGURATION_TYPE" in "".join(args[:1])
                applies = not is_of_type or bool(re.search(args[-1], self._model.build_type))
            elif not applies:
                continue
            elif command == "add_test" and args[1:] != ["NOT_AVAILABLE"]:
                tests[args[0]] = Test(args[0], args[1:], "", "", {}, "")
            elif command == "set_tests_properties" and args[0] in tests:
                tests[args[0]].properties.update(zip(args[2::2], args[3::2], strict=False))
            elif command == "subdirs":
                below += args
            elif command == "include" and (target := self._listed_by(args[0])):
                tests[args[0]] = self._whole_program(target)
            elif command == "include":
                self._read_file(args[0], tests, below)

    def _listed_by(self, path: str) -> str:
        """The program whose cases a file of CTest's lists, once that is built."""
        commands = list(text.commands(path)) if os.path.isfile(path) else []
        named = [arg for each in commands if each.name in ("if", "include") for arg in each.args]
        return next((self._marks[word] for word in (path, *named) if word in self._marks), "")

    def _whole_program(self, target: str) -> Test:
        model = self._model
        test = Test(target, [model.file_of(target)], "", model.place_of(target), {}, "", UNKNOWN_DISCOVERY)
        if calls := self._calls[target]:
            event = calls.pop(0)
            given = dict(text.sections((genex.evaluate(model, word) for word in event.words), _OF_DISCOVERY))
            test.command += [f"--gtest_filter={each}" for each in given.get("TEST_FILTER", ())]
            test.command += (*given.get("TEST_SPEC", ()), *given.get("EXTRA_ARGS", ()))
            pairs = given.get("PROPERTIES", [])
            test.properties = dict(zip(pairs[::2], pairs[1::2], strict=False))
            test.properties |= {key: given[key][0] for key in ["WORKING_DIRECTORY"] if given.get(key)}
            for key in ("TIMEOUT", "SKIP_REGULAR_EXPRESSION"):  # they are for one case
                if key in test.properties:
                    test.properties[f"{key} for each case"] = test.properties.pop(key)
            test.place, test.discovery = model.place(event), event.command
        return test
