"""Asks ninja, with -n, which commands it would run; and has it bring build.ninja up to date."""

import os
import subprocess
from collections.abc import Iterable, Mapping, Sequence

from buildpy.builddir.layout import UNCHECKED, Layout
from buildpy.ninja.program import ninja_program
from buildpy.staleness import quick

NOTHING = b"ninja: no work to do.\n"


class Ninja:
    def __init__(self, layout: Layout) -> None:
        self.program, self._layout, self._env = ninja_program(), layout, {**os.environ, "MAKEFLAGS": ""}

    def ask(self, goals: Sequence[str]) -> "subprocess.Popen[bytes]":
        """Start `ninja -n`, which prints the commands that the goals need, as of the last staleness check."""
        argv = [self.program, "-f", self._layout.state(UNCHECKED), "-n", "-v", "--", *goals]
        folder, nowhere = self._layout.ninja_dir, subprocess.DEVNULL
        return subprocess.Popen(argv, cwd=folder, env=self._env, stdout=subprocess.PIPE, stderr=nowhere)

    def commands(self, goals: Sequence[str]) -> bytes:
        return self.ask(goals).communicate()[0]

    def regenerate(self) -> int:
        """Bring build.ninja up to date. ninja would not, as `buildpy build` runs it on a copy of the manifest."""
        return subprocess.run([self.program, "build.ninja"], cwd=self._layout.ninja_dir, env=self._env).returncode


def due_among(outputs: Iterable[str], commands: bytes) -> list[str]:
    """Those of `outputs` that some of ninja's `commands` make."""
    from buildpy.staleness.watcher import step_name, steps_in

    names = set(steps_in(os.fsdecode(commands)))
    return [output for output in outputs if step_name(output) in names]


def has_work(layout: Layout, goals: Sequence[str], environment: Mapping[str, str] = os.environ) -> bool:
    """False only if no stamp has changed since the last check, and ninja has nothing to do."""
    asked = Ninja(layout).ask(goals)  # runs in parallel with the check below
    is_unchanged = quick.is_unchanged(layout.ninja_dir, layout.state(""), quick.variables_of(dict(environment)))
    return asked.communicate()[0] != NOTHING or not is_unchanged
