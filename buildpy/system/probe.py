"""Runs probes: short commands that ask a tool about itself. What they read is recorded as an input of the configure."""

import os
import subprocess
from collections.abc import Mapping, Sequence

from buildpy.errors import UserError
from buildpy.staleness import tracked

TIMEOUT = 120


def run(argv: Sequence[str], env: Mapping[str, str] | None = None, cwd: str | None = None) -> tuple[bool, str]:
    """Whether the command succeeded, and its output; with its error output too if it failed or had no other."""
    return run_all([argv], env, cwd)[0]


def run_all(
    commands: Sequence[Sequence[str]],
    env: Mapping[str, str] | None = None,
    cwd: str | None = None,
    *,
    with_errors: bool = False,
) -> list[tuple[bool, str]]:
    """Run commands in parallel. `with_errors` always adds standard error, as a compiler may answer on either stream."""
    with tracked.watching([argv[0] for argv in commands], {**os.environ, "LC_ALL": "C", **(env or {})}) as environment:
        return _run_all(commands, environment, cwd, with_errors)


def _run_all(
    commands: Sequence[Sequence[str]], environment: Mapping[str, str], cwd: str | None, with_errors: bool
) -> list[tuple[bool, str]]:
    pipe, nothing = subprocess.PIPE, subprocess.DEVNULL
    try:
        started = [
            subprocess.Popen(argv, stdin=nothing, stdout=pipe, stderr=pipe, env=environment, cwd=cwd, errors="replace")
            for argv in commands
        ]
    except OSError as error:
        return [(False, f"cannot run {error.filename}: {error.strerror}")] * len(commands)
    results = []
    for process in started:
        try:
            output, errors = process.communicate(timeout=TIMEOUT)
        except subprocess.TimeoutExpired:
            process.kill()
            output, errors = "", f"no answer in {TIMEOUT} s"
        is_alone = process.returncode == 0 and output and not with_errors
        results.append((process.returncode == 0, output if is_alone else f"{output}\n{errors}".strip("\n")))
    return results


def failure(what: str, output: str, hint: str) -> UserError:
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    telling = [line for line in lines if "error" in line.lower() or "fatal" in line.lower()]
    return UserError(f"{what}: {(telling or lines or ['it printed nothing'])[0][:400]}", hint=hint)
