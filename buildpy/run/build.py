"""Runs ninja."""

import subprocess
from collections.abc import Sequence

from buildpy.run.folder import Folder
from buildpy.toolchains.ninja import ninja_program


def build(
    folder: Folder,
    goals: Sequence[str],
    *,
    jobs: int | None = None,
    memory: int | None = None,
    ninja_args: Sequence[str] = (),
) -> int:
    """Build `goals`, or the default ones, and return ninja's exit status. `memory` is a budget in bytes."""
    argv = [ninja_program(), *([f"-j{jobs}"] if jobs else []), *ninja_args, "--", *goals]
    return subprocess.run(argv, cwd=folder.layout.ninja_dir).returncode
