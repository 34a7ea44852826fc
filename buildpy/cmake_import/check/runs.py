"""Compares the tests. They are paired by their commands, so a test may have been renamed."""

import re
from collections.abc import Iterator, Mapping, Sequence

from buildpy.builddir.runs import Expect
from buildpy.cmake_import import shell
from buildpy.cmake_import.check.sides import Comparison, Sides, describe_differences
from buildpy.cmake_import.cmake import ctest
from buildpy.kinds import TEST


class Runs:
    def __init__(self, sides: Sides) -> None:
        self._sides = sides

    def compare(self) -> Comparison:
        result, out = Comparison("test"), self._sides.place.out
        runs = [run for run in self._sides.results.runs.runs if run.kind == TEST and not run.made]
        tests = [test for test in ctest.tests_of(self._sides.model) if not test.is_on("DISABLED")]
        commands = {run.name: self._command(run.command(out, ())) for run in runs}
        ours: dict[str, dict[str, list[str]]] = {}
        for run in runs:
            earlier = [commands[name] for name in run.after]
            facts = self._facts(
                dict(run.env), run.labels, run.timeout, run.workdir or out, run.expect or Expect(), earlier
            )
            ours.setdefault(commands[run.name], {})[run.name] = list(facts)
        commands = {test.label: self._command(test.command) for test in tests}
        for test in tests:
            earlier = [commands[name] for name in ctest.earlier(test, tests)]
            timeout, folder = float(test.properties.get("TIMEOUT") or 0), test.properties["WORKING_DIRECTORY"]
            theirs = list(self._facts(test.env, test.listed("LABELS"), timeout, folder, test.expect, earlier))
            if alike := ours.get(commands[test.label]):
                nearest = min(alike, key=lambda name: len({*alike[name]} ^ {*theirs}))
                result.add(test.name, describe_differences(theirs, alike.pop(nearest)))
            else:
                result.add(test.name, [f"only CMake runs {commands[test.label]}"])
        for command, left in ours.items():
            for name in left:
                result.add(name, [f"only buildpy runs {command}"])
        return result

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
        earlier: Sequence[str],
    ) -> Iterator[str]:
        yield from (f"{name}={self._word(value)}" for name, value in env.items())
        yield from (f"the label {label}" for label in labels)
        yield from (f"a run of `{command}` before it" for command in earlier)
        if timeout:
            yield f"a timeout of {timeout:g}"
        if not self._sides.is_generated(folder):
            yield f"the folder {self._sides.normalize_paths(folder)}"
        if expect.any_status or expect.exit != 0:
            yield f"exit: {'any' if expect.any_status else expect.exit or 'nonzero'}"
        for key in ("output", "not_output", "skip"):
            yield from (f"{key}: {pattern}" for pattern in getattr(expect, key))
