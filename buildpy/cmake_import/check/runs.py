"""Compares the tests. They are paired by their commands, so a test may have been renamed."""

import re
from collections.abc import Iterator, Mapping, Sequence

from buildpy.builddir.runs import Expect, Run
from buildpy.cmake_import.check.sides import Comparison, Sides, describe_differences
from buildpy.cmake_import.cmake import ctest
from buildpy.cmake_import.generated import shell
from buildpy.cmake_import.tests import compile_error, must_compile
from buildpy.kinds import TEST


class Runs:
    def __init__(self, sides: Sides) -> None:
        self._sides = sides
        self._paired: dict[str, str] = {}  # the name of the run for each of CTest's tests
        self._whole: dict[
            str, tuple[str, ...]
        ] = {}  # the same for the programs whose cases CTest lists, by their files

    def compare(self) -> Comparison:
        sides, result, out = self._sides, Comparison("test"), self._sides.place.out
        runs = [run for run in sides.results.runs.runs if run.kind == TEST and not run.made]
        tests = [test for test in sides.reading.tests if not (test.is_on("DISABLED") or test.only_cleans)]
        self._paired = {test.name: "" for test in sides.reading.tests}
        commands = {run.name: self._of_run(run) for run in runs}
        ours: dict[str, dict[str, list[str]]] = {}
        for run in runs:
            order = [[commands[name] for name in names] for names in (run.after, run.follows)]
            facts = self._facts(
                dict(run.env), run.labels, run.timeout, run.workdir or out, run.expect or Expect(), order
            )
            ours.setdefault(commands[run.name], {})[run.name] = (
                self._of_compile(run.labels) if run.needs else list(facts)
            )
        commands, earlier = {test.label: self._of_test(test) for test in tests}, ctest.order_of(tests)
        for test in tests:
            order = [[commands[label] for label in labels] for labels in earlier[test.label]]
            timeout, folder = float(test.properties.get("TIMEOUT") or 0), test.properties["WORKING_DIRECTORY"]
            theirs = list(self._facts(test.env, test.listed("LABELS"), timeout, folder, test.expect, order))
            theirs = self._of_compile(test.listed("LABELS")) if compile_error(sides.model, test) else theirs
            if alike := ours.get(commands[test.label]):
                nearest = min(alike, key=lambda name: (len({*alike[name]} ^ {*theirs}), not name.endswith(test.label)))
                result.add(test.name, describe_differences(theirs, alike.pop(nearest)))
                self._paired[test.name] = nearest
                if test.discovery:
                    self._whole[test.command[0]] = (*self._whole.get(test.command[0], ()), nearest)
            else:
                result.add(test.name, [f"only CMake runs {commands[test.label]}"])
        for command, left in ours.items():
            for name in left:
                result.add(name, [f"only buildpy runs {command}"])
        return result

    def paired_with(self, name: str, command: Sequence[str]) -> tuple[str, ...] | None:
        """The runs for a test that ctest lists after a build: none if `compare` found none, and None for a new test."""
        if name in self._paired:
            return tuple(filter(None, [self._paired[name]]))
        return next((self._whole[word] for word in command if word in self._whole), None)

    def _of_run(self, run: Run) -> str:
        if run.expect and run.expect.compile_error:
            return f"a compile of {run.target} that fails with '{run.expect.compile_error}'"
        return self._command(run.command(self._sides.place.out, ()))

    def _of_test(self, test: ctest.Test) -> str:
        model, target = self._sides.model, self._sides.names.get(test.built_target)
        if error := compile_error(model, test):
            return f"a compile of {target} that fails with '{error}'"
        return self._command(
            ["test", "-f", model.file_of(test.built_target)] if must_compile(model, test) else test.command
        )

    def _of_compile(self, labels: Sequence[str]) -> list[str]:
        return [f"the label {label}" for label in labels]

    def _command(self, words: Sequence[str]) -> str:
        return " ".join(map(self._word, shell.without_cmake(list(words))))

    def _word(self, word: str) -> str:
        normalize_paths = (
            f"<{self._sides.built[word]}>" if word in self._sides.built else self._sides.normalize_paths(word)
        )
        return re.sub(r"^python[0-9.]*$", "python", normalize_paths)

    def _facts(
        self,
        env: Mapping[str, str],
        labels: Sequence[str],
        timeout: float | None,
        folder: str,
        expect: Expect,
        order: Sequence[Sequence[str]],
    ) -> Iterator[str]:
        yield from (f"{name}={self._word(value)}" for name, value in env.items())
        yield from (f"the label {label}" for label in labels)
        yield from (f"a run of `{command}` that must pass first" for command in order[0])
        yield from (f"a run of `{command}` before it" for command in order[1])
        if timeout:
            yield f"a timeout of {timeout:g}"
        if not self._sides.is_generated(folder):
            yield f"the folder {self._sides.normalize_paths(folder)}"
        if expect.any_status or expect.exit != 0:
            yield f"exit: {'any' if expect.any_status else expect.exit or 'nonzero'}"
        if expect.skip_status is not None:
            yield f"skip_status: {expect.skip_status}"
        if expect.fails:
            yield "fails: true"
        for key in ("output", "not_output", "skip"):
            yield from (f"{key}: {pattern}" for pattern in getattr(expect, key))
