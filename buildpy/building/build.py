"""The entry point of `buildpy build`. It imports little, as most often there is nothing to do."""

import os
import sys
from collections.abc import Sequence

from buildpy.builddir import lock
from buildpy.builddir.folder import Folder
from buildpy.building.dry_run import NOTHING, has_work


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
        if not has_work(folder.layout, goals or ["all"]):
            print(NOTHING.decode(), end="", flush=True)
            return 0

        from buildpy.building.rounds import Rounds

        return Rounds(folder, jobs, memory or folder.settings.memory, ninja_args).run(goals or ["all"])


def build_aside(folder: Folder, goals: Sequence[str]) -> int:
    """As `build`, for a command whose own result goes to standard output. With nothing to do it says nothing."""
    if not has_work(folder.layout, goals):
        return 0
    sys.stdout.flush()
    output = os.dup(1)
    os.dup2(2, 1)
    try:
        return build(folder, goals)
    finally:
        sys.stdout.flush()
        os.dup2(output, 1)
        os.close(output)
