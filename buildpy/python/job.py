"""Runs a configure and build in a child process, as a build needs the main thread, its signals and its environment."""

import os
import subprocess
import sys
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Struct

from buildpy.errors import BuildError, UserError
from buildpy.own_paths import own_command
from buildpy.system.size import size_as_text

_MAX_KEPT = 1 << 16  # characters of output in an error


class Job(Struct, frozen=True, kw_only=True):
    build_dir: str
    request: dict[str, Any] | None = None  # the fields of a `Request`; None leaves the settings as they are
    targets: list[str] = []
    jobs: int | None = None
    memory: str | None = None


def budget(jobs: int | None, memory: str | int | None) -> dict[str, Any]:
    """The `jobs` and `memory` fields of a `Job`, from a caller's arguments."""
    if jobs is not None and (not isinstance(jobs, int) or jobs < 1):
        raise UserError(f"jobs is {jobs!r}", hint="give a whole number above 0")
    return {"jobs": jobs, "memory": size_as_text(memory)}


def own_environment() -> dict[str, str]:
    """The environment in which a child process sees this one's packages."""
    return {**os.environ, "PYTHONPATH": os.pathsep.join(os.path.abspath(entry) for entry in sys.path if entry)}


def run(job: Job, *, show: bool, python: str = "", env: Mapping[str, str] | None = None) -> None:
    """Run a job with this process's Python and packages; or with another `python`, which has buildpy, in `env`."""
    if python:
        start = [python, "-I", "-m", "buildpy"]
    else:
        start = own_command()
        env = env or own_environment()
    argv, kept = [*start, "_job", msgspec.json.encode(job).decode()], ""
    pipe = subprocess.PIPE
    with subprocess.Popen(argv, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, env=env, errors="replace") as child:
        assert child.stdout
        try:
            for line in child.stdout:
                if show:
                    print(line, end="", flush=True)
                if line.startswith("FAILED: ") and not kept.startswith("FAILED: "):
                    kept = ""  # what came before is progress
                if len(kept) < _MAX_KEPT or not kept.startswith("FAILED: "):
                    kept = kept[-_MAX_KEPT:] + line
            child.wait()
        except BaseException:
            child.terminate()
            raise
    if child.returncode:
        raise BuildError(f"the build in {os.path.abspath(job.build_dir)} failed", kept)
