"""Builds goals: asks ninja what is out of date, and has that built within a budget of jobs and memory."""

import os
import re
import subprocess
from collections.abc import Sequence

from buildpy.run.folder import Folder
from buildpy.store import lock
from buildpy.toolchains.ninja import ninja_program

_NOTHING = b"ninja: no work to do.\n"
_REGENERATES = re.compile(rb"\A[^\n]* _regenerate(?: '?--source=[^\n]*)?\n\Z").match
_OUTPUT = re.compile(rb" -o '?([^\n']+)'?$", re.M)


def build(
    folder: Folder,
    goals: Sequence[str],
    *,
    jobs: int | None = None,
    memory: int | None = None,
    ninja_args: Sequence[str] = (),
) -> int:
    """Build `goals`, or the default ones, and return ninja's exit status. `memory` is a budget in bytes."""
    if not jobs and folder.settings.follows_torch and os.environ.get("MAX_JOBS", "").isdecimal():
        jobs = int(os.environ["MAX_JOBS"])
    with lock.held(folder.layout, "build"):
        return _build(folder, goals or ["all"], jobs, memory, ninja_args)


def _build(
    folder: Folder, goals: Sequence[str], jobs: int | None, memory: int | None, ninja_args: Sequence[str]
) -> int:
    ninja, where = ninja_program(), folder.layout.ninja_dir
    env = {**os.environ, "MAKEFLAGS": ""}

    def dry_run() -> bytes:
        return subprocess.run([ninja, "-n", "-v", "--", *goals], cwd=where, env=env, capture_output=True).stdout

    commands = dry_run()
    if _REGENERATES(commands):  # ninja does this only for the manifest that it reads, which from here on is a copy
        if status := subprocess.run([ninja, "build.ninja"], cwd=where, env=env).returncode:
            return status
        commands = dry_run()
    if commands == _NOTHING:
        print(_NOTHING.decode(), end="", flush=True)
        return 0

    from buildpy.run.building.supervisor import Supervisor

    due = [os.fsdecode(output) for output in _OUTPUT.findall(commands)]
    supervisor = Supervisor(folder, ninja, goals, due, memory or folder.settings.memory, ninja_args)
    return supervisor.run(jobs)
