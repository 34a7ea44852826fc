"""Turns each of CTest's tests into a run: of the program that it starts, or of a script."""

import os
import re
from collections import Counter
from itertools import pairwise

from buildpy.builddir.layout import is_inside
from buildpy.builddir.runs import Expect
from buildpy.cmake_import.arguments import Setting
from buildpy.cmake_import.cmake import ctest
from buildpy.cmake_import.cmake.ctest import Test
from buildpy.cmake_import.cmake.file_api import Model
from buildpy.cmake_import.draft import Draft, Notes, claim, expression
from buildpy.cmake_import.generated import shell
from buildpy.cmake_import.generated.commands import Generated
from buildpy.cmake_import.ordering import Ordering
from buildpy.cmake_import.targets import home_of, name_for
from buildpy.recipe.values import NO_STATUS
from buildpy.system import gpus
from buildpy.toolchains.file_kinds import is_header, language_of_file

_CARRIED = re.compile(
    r"_.*|LABELS|ENVIRONMENT.*|TIMEOUT|WORKING_DIRECTORY|WILL_FAIL|(PASS|FAIL|SKIP)_REGULAR_EXPRESSION|DISABLED"
    r"|DEPENDS|FIXTURES_.*|COST|SKIP_RETURN_CODE|RESOURCE_LOCK"
).fullmatch
_DECIDES_VERDICT = re.compile(r"REQUIRED_FILES|TIMEOUT_AFTER_MATCH|TIMEOUT_SIGNAL.*|.* for each case").fullmatch
_OF_EACH_CASE = ("WILL_FAIL", "PASS_REGULAR_EXPRESSION")
_OF_ONE_RUN = ("when", "args", "launcher", "after", "follows")
SKIP_KEY, _ANY_ERROR = "expect/skip_status", "error"


class Tests:
    def __init__(
        self, model: Model, drafts: dict[str, Draft], generated: Generated, ordering: Ordering, notes: Notes
    ) -> None:
        self._model, self._drafts, self._generated, self._notes = model, drafts, generated, notes
        self._ordering = ordering
        self.scripts: dict[Draft, str] = {}  # with their places
        self._data = [path for path in generated.producer_of if not is_header(path) and not language_of_file(path)]
        self._data += generated.filled

    def add(self, tests: list[Test], taken: set[str]) -> None:
        tests = [test for test in tests if not test.only_cleans]
        for test in filter(self._drives_cmake, tests):
            if error := compile_error(self._model, test):
                self._must_not_compile(test, self._drafts[test.built_target], error)
            elif not must_compile(self._model, test):
                self._notes.add(test.place, "a test that uses CMake's build folder", test.name)
        tests = [test for test in tests if not self._drives_cmake(test) or must_compile(self._model, test)]
        order = ctest.order_of(tests)
        every = {*taken, *(test.label for test in tests)}
        owners = {test.label: self._owner(test, taken, every) for test in tests}
        runs = Counter(draft for draft, _ in owners.values())
        names = {
            name: draft.name if runs[draft] == 1 else f"{draft.name}:{name}" for name, (draft, _) in owners.items()
        }
        disabled = {test.label for test in tests if test.is_on("DISABLED")}
        for test in tests:
            draft, index = owners[test.label]
            start = f"runs/{test.label}/" if index >= 0 else ""
            draft.kind = "test"
            draft.settings += [Setting(start[:-1], ("",))] if start else []
            settings = self._settings(test, draft, index)
            for key, labels in zip(("after", "follows"), order[test.label], strict=True):
                settings += [Setting(key, (names[label],)) for label in labels if label not in disabled]
            draft.settings += [each._replace(key=start + each.key) for each in settings if each.words]
            self._note_the_rest(test)
        for draft in runs:
            # CTest starts every test, and one that links kernels only indirectly may work without a GPU.
            near, far = [draft, *self._ordering.deps_of(draft)], self._ordering.reach(draft)
            if _has_kernels(far) and not _has_kernels(near):
                draft.add("gpus", "optional")

    def _must_not_compile(self, test: Test, draft: Draft, error: str) -> None:
        draft.kind = "test"
        draft.settings = [each for each in draft.settings if each.key not in ("build_by_default", "output_name")]
        draft.add("expect/compile_error", error)
        draft.settings += [Setting("labels", (label,)) for label in test.listed("LABELS")]

    def _drives_cmake(self, test: Test) -> bool:
        pairs = pairwise(test.command if shell.needs_cmake(test.command) else ())
        return any(
            flag in ("--build", "--install") and folder in (".", *self._model.folders.values())
            for flag, folder in pairs
        )

    def _owner(self, test: Test, taken: set[str], every: set[str]) -> tuple[Draft, int]:
        """Its target, and the index of the word that names that program. For a script the index is -1."""
        for index, word in enumerate(test.command):
            draft = self._drafts.get(self._model.by_file.get(word, ""))
            if draft and draft.kind in ("executable", "test") and not self._model.download_of(draft.folder):
                return draft, index
        name = claim(name_for(test.label, every), taken, "_test")
        draft = Draft(name, "test", home_of(self._model, test.folder))
        self.scripts[draft] = test.place
        return draft, -1

    def _settings(self, test: Test, draft: Draft, index: int) -> list[Setting]:
        def spelled(*words: str) -> tuple[str, ...]:
            return tuple(self._spelled(word, draft) for word in words)

        if must_compile(self._model, test):
            settings = [Setting("run", spelled("test", "-f", self._model.file_of(test.built_target)))]
            settings.append(Setting("gpus", ("0",)))
        elif index < 0:
            words = spelled(*shell.without_cmake(test.command))
            # In `run`, a word that names a file beside the recipe would become that file's path.
            end = 1 if any(os.path.isfile(f"{draft.folder}/{word}") for word in words[1:]) else len(words)
            settings = [Setting("run", words[:end]), Setting("args", words[end:])]
        else:
            launcher = shell.without_cmake(test.command[:index]) if index else []
            settings = [Setting("launcher", spelled(*launcher)), Setting("args", spelled(*test.command[index + 1 :]))]
        settings += [Setting(f"env/{k}", spelled(v)) for k, v in test.env.items() if k not in gpus.VARIABLES]
        settings += [Setting("labels", (label,)) for label in test.listed("LABELS")]
        if float(test.properties.get("TIMEOUT") or 0):
            settings.append(Setting("timeout", (test.properties["TIMEOUT"],)))
        folder = self._workdir(test, draft)
        if index < 0 or folder != self._model.build or self._generated.uses_subfolder:
            settings.append(Setting("workdir", (folder,)))
        expect = test.expect
        settings += [Setting("expect/exit", ("any",))] * expect.any_status
        settings += [Setting("expect/fails", ("true",))] * expect.fails
        settings.append(Setting(SKIP_KEY, (NO_STATUS if expect.skip_status is None else str(expect.skip_status),)))
        settings += [Setting(f"expect/{key}", getattr(expect, key)) for key in ("output", "not_output", "skip")]
        return settings + [Setting("when", ("false",))] * test.is_on("DISABLED")

    def _spelled(self, word: str, draft: Draft) -> str:
        def output(name: str, path: str) -> str:
            used = self._drafts[name]
            if self._ordering.needs(used, draft):  # a dep would make a cycle
                return path
            draft.add("deps", used.name)
            return expression(f"output_of('{used.name}')")

        if maker := self._generated.producer_of.get(word.rpartition("=")[2]):
            self._need(draft, maker)
        return self._model.replace_built(word, output)

    def _need(self, draft: Draft, command: Draft) -> None:
        if command.values("run") and not command.values("at"):  # the others have run before any build
            draft.add("deps", command.name)

    def _workdir(self, test: Test, draft: Draft) -> str:
        """A test's working folder.

        CMake's build subfolders exist here only if a test starts in them, or a command fills them.
        """
        model, folder = self._model, test.properties["WORKING_DIRECTORY"]
        if not model.is_generated(folder):
            return folder
        for name in re.findall(r"(?<![\w./])\./([\w.+-]+)", " ".join(test.command)):
            if (used := self._drafts.get(model.by_file.get(f"{folder}/{name}", ""))) and used.kind in (
                "executable",
                "test",
            ):
                draft.add("deps", *[used.name] * (not self._ordering.needs(used, draft)))
                return f"{expression('build_dir')}/bin"
        beside = [path for path in self._data if is_inside(path, folder)]
        for command in dict.fromkeys(filter(None, map(self._generated.producer_of.get, beside))):
            if not command.values("build_by_default") and not self._ordering.needs(command, draft):
                self._need(draft, command)  # CTest runs after the whole build
        for writer in self._generated.filled.get(folder, ()):
            if writer.kind == "command" and not self._ordering.needs(writer, draft):
                self._need(draft, writer)
            elif writer.kind in ("executable", "test") and not draft.groups:  # a script
                draft.add("deps", writer.name)
        if beside or any(word.startswith(("./", "../")) for word in test.command):
            return folder
        named = (os.path.normpath(word.rpartition("=")[2]) for word in (*test.command, *test.env.values()))
        known = {*self._generated.folders, *model.folders.values()}
        for path in (each for each in named if each not in model.by_file and is_inside(each, model.build)):
            if found := next((each for each in (path, os.path.dirname(path)) if each in known), None):
                return found
        return model.build

    def _note_the_rest(self, test: Test) -> None:
        lost = [key for key in test.properties if _DECIDES_VERDICT(key) or (test.discovery and key in _OF_EACH_CASE)]
        lost += ["ENVIRONMENT_MODIFICATION"] * bool(test.unread_changes)
        for key in lost:
            self._notes.lose(test.place, f"the test's {key}", test.name)
        others = [key for key in test.properties if not _CARRIED(key) and key not in lost]
        for key in (*others, *(name for name in test.env if name in gpus.VARIABLES)):
            self._notes.add(test.place, f"the test's {key}", test.name)
        if test.discovery == ctest.UNKNOWN_DISCOVERY:
            self._notes.lose(
                test.place, "its cases are listed after the build; it now runs with no argument", test.name
            )
        if shell.needs_cmake(shell.without_cmake(test.command)) and not test.built_target:
            self._notes.add(test.place, "it still runs CMake, for a script", test.name)


def compile_error(model: Model, test: Test) -> str:
    """The text with which a test's compile must fail, if it is a test of that kind and a recipe can say so."""
    sources = [source for target, source in model.commands if target == test.built_target] if test.built_target else []
    patterns = test.listed("PASS_REGULAR_EXPRESSION")
    if len(sources) != 1 or len(patterns) + test.is_on("WILL_FAIL") != 1 or test.listed("FAIL_REGULAR_EXPRESSION"):
        return ""
    literal = re.sub(r"^\.\*|\.\*$", "", patterns[0]) if patterns else _ANY_ERROR
    return "" if re.search(r"[][*+?|()^$]", re.sub(r"\\.", "", literal)) else re.sub(r"\\(.)", r"\1", literal)


def must_compile(model: Model, test: Test) -> bool:
    """Whether all that a test asks is that a program can be built."""
    is_program = model.targets.get(test.built_target, {}).get("type") == "EXECUTABLE"
    return is_program and test.expect == Expect(skip_status=None)


def _has_kernels(drafts: list[Draft]) -> bool:
    return any(group.language in ("cuda", "hip") for draft in drafts for group in draft.groups)


def simplify_runs(draft: Draft) -> None:
    """Move up what all the runs have. Drop `runs` from a program that has one run with about its own name."""
    marks = [each for each in draft.settings if re.fullmatch(r"runs/[^/]+", each.key)]
    name = marks[0].key[5:] if len(marks) == 1 and not marks[0].when else ""
    if name and not draft.values(f"runs/{name}/when") and _is_like(name, draft.name):
        start = f"runs/{name}/"
        draft.settings = [s._replace(key=s.key.removeprefix(start)) for s in draft.settings if s is not marks[0]]
    elif marks:
        bare = {s: s._replace(key=s.key.split("/", 2)[2]) for s in draft.settings if re.match(r"runs/.*/", s.key)}
        uses = Counter(bare.values())
        shared = [each for each, times in uses.items() if times == len(marks) and each.key not in _OF_ONE_RUN]
        draft.settings = [each for each in draft.settings if bare.get(each) not in shared] + shared


def _is_like(first: str, second: str) -> bool:
    """Whether one name holds the other, or they differ only in their first words."""
    first, second = first.lower(), second.lower()
    return first in second or second in first or "" != first.partition("_")[2] in second
