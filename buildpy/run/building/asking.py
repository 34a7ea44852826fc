"""Asks ninja what it would do."""

import os
import re
import subprocess
from collections.abc import Sequence

from buildpy.store import contents
from buildpy.store.layout import Layout
from buildpy.toolchains.ninja import ninja_program

NOTHING = b"ninja: no work to do.\n"
_REGENERATES = rb"\A[^\n]* _regenerate(?: '?--source=[^\n]*)?\n\Z"
_OUTPUT = rb"(?m) -o '?([^\n']+?)'?(?: ; \} > .*)?$"


class Ninja:
    def __init__(self, layout: Layout) -> None:
        self.program, self._folder, self._env = ninja_program(), layout.ninja_dir, {**os.environ, "MAKEFLAGS": ""}

    def ask(self, goals: Sequence[str]) -> "subprocess.Popen[bytes]":
        """Its output is the commands that the goals need."""
        argv, nowhere = [self.program, "-n", "-v", "--", *goals], subprocess.DEVNULL
        return subprocess.Popen(argv, cwd=self._folder, env=self._env, stdout=subprocess.PIPE, stderr=nowhere)

    def commands(self, goals: Sequence[str]) -> bytes:
        return self.ask(goals).communicate()[0]

    def regenerate(self) -> int:
        """ninja does this by itself only for the manifest that it reads, which in a build of ours is a copy."""
        return subprocess.run([self.program, "build.ninja"], cwd=self._folder, env=self._env).returncode


def must_regenerate(commands: bytes) -> bool:
    return bool(re.match(_REGENERATES, commands))


def outputs_of(commands: bytes) -> list[str]:
    return list(map(os.fsdecode, re.findall(_OUTPUT, commands)))


def pending(layout: Layout, goals: Sequence[str]) -> bytes | None:
    """What ninja says of the goals; or None if it has nothing to do, and no file has changed unseen by it."""
    asked = Ninja(layout).ask(goals)  # it and this process look at the files side by side
    is_unchanged, commands = contents.are_unchanged(layout), asked.communicate()[0]
    return None if is_unchanged and commands == NOTHING else commands
