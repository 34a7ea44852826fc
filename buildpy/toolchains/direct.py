"""Runs a compile's compiler outside ninja, to look at a source in another way than the build does."""

import os
import re
import subprocess
from collections.abc import Mapping, Sequence

from buildpy.graph.actions import NATIVE, Compile
from buildpy.graph.model import Graph
from buildpy.toolchains import registry
from buildpy.toolchains.common_flags import keeps_files
from buildpy.toolchains.languages import LANGUAGES


class Direct:
    def __init__(
        self, command: Sequence[str], language: str, variables: Mapping[str, str] | None = None, folder: str = "."
    ) -> None:
        """`command` has no launcher, source or output. As in a shell, variables to set may come first."""
        self._folder = folder
        start = next(at for at, word in enumerate(command) if not re.match(r"\w+=", word))
        self.command = [word for word in command[start:] if not keeps_files(os.fsencode(f"\0{word}"))]
        self.tool = registry.toolchain_for(LANGUAGES[language.removeprefix(NATIVE)], self.command[0])
        # The date is fixed, as __TIME__ would differ from run to run.
        self.environment = {**os.environ, **(variables or {}), "SOURCE_DATE_EPOCH": "0", "CCACHE_DISABLE": "1"}
        self.environment |= dict(word.split("=", 1) for word in command[:start])

    @classmethod
    def of(cls, graph: Graph, action: Compile, folder: str = ".") -> "Direct":
        return cls([*graph.tools[action.role].command, *action.flags.args], action.role, None, folder)

    def run(self, argv: Sequence[str]) -> tuple[str, str]:
        """Its output and its errors. Raises CalledProcessError."""
        done = subprocess.run(argv, cwd=self._folder, env=self.environment, capture_output=True, check=True)
        return done.stdout.decode("latin-1"), os.fsdecode(done.stderr)

    def preprocess(self, source: str) -> tuple[list[str], list[str]]:
        return self.tool.preprocess(self.command, source, self.run)
