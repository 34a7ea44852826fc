"""Writes CTestTestfile.cmake, so that ctest can run the tests too."""

import os

from buildpy.builddir.runs import SKIP_STATUS, Expect, Run, Runs, replace_folder
from buildpy.kinds import TEST
from buildpy.ninja import quoting
from buildpy.own_paths import own_command


def ctest_file(runs: Runs) -> bytes:
    def quote(text: str) -> str:
        return replace_folder(quoting.cmake(text), quoting.cmake(runs.out)[1:-1], "${out}")

    def listed(items: list[str]) -> str:
        return quote(";".join(item.replace(";", "\\;") for item in items))

    # ctest has no variable for the folder, but reads this file from within it.
    lines = ["# Written by buildpy.", "get_filename_component(out /proc/self/cwd REALPATH)"]
    awaited = {name for run in runs.runs for name in run.after}
    for run in runs.runs:
        if run.kind == TEST:
            name = quoting.cmake(run.name)
            words = _judged_by_buildpy(run, runs.out)
            workdir = runs.out if words else run.workdir or runs.out
            skipped_by = run.expect.skip_status if run.expect and not words else SKIP_STATUS
            properties = "" if skipped_by is None else f"SKIP_RETURN_CODE {skipped_by} "
            properties += f"WORKING_DIRECTORY {quote(workdir)}"
            if run.labels:
                properties += f" LABELS {listed(sorted(run.labels, key=_swallows))}"
            variables, start = [f"{key}={value}" for key, value in run.env], []
            if any(map(_swallows, variables)):
                start = ["env", "--", *variables, "sh", "-c", 'exec "$0" "$@"']  # env would misread a path with a =
            elif variables:
                properties += f" ENVIRONMENT {listed(variables)}"
            if run.name in awaited:
                properties += f" FIXTURES_SETUP {listed([run.name])}"
            if run.after:
                properties += f" FIXTURES_REQUIRED {listed([*run.after])}"
            if run.follows:
                properties += f" DEPENDS {listed([*run.follows])}"
            if run.timeout:
                properties += f" TIMEOUT {run.timeout}"
            if run.gpus >= 1:
                properties += " RESOURCE_LOCK gpu"
            command = " ".join(map(quote, [*start, *(words or run.command(runs.out, (), runs.emulator))]))
            lines += [f"add_test({name} {command})", f"set_tests_properties({name} PROPERTIES {properties})"]
    return os.fsencode("\n".join(lines) + "\n")


def _judged_by_buildpy(run: Run, out: str) -> list[str]:
    """A command by which buildpy judges a run. ctest has other regular expressions, and fails every crash."""
    is_plain = not run.expect or (
        run.expect == Expect(skip_status=run.expect.skip_status) and run.expect.skip_status != 0
    )
    if run.made or run.data or not is_plain:
        return [*own_command(), "_test", "-B", out, "--", run.name]
    return []


def _swallows(item: str) -> bool:
    """Whether CMake would join the next item of a list to this one. It has no way to escape these."""
    return item.endswith("\\") or item.count("[") != item.count("]") or (";" in item and "[" in item)
