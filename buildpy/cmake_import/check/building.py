"""Builds, tests and installs both sides, in scratch folders."""

import os
import re
import subprocess
from collections.abc import Sequence

from buildpy.builddir import files
from buildpy.cmake_import.check.sides import Sides
from buildpy.errors import UserError, suggest
from buildpy.ninja import quoting
from buildpy.ninja.program import ninja_program
from buildpy.own_paths import own_command
from buildpy.settings.environment import SETS_FLAGS


class Builds:
    def __init__(self, sides: Sides, names: Sequence[str]) -> None:
        """`names` are CMake's targets; with none, all that a plain build makes."""
        self._sides, self._model, self.names = sides, sides.model, names
        for name in names:
            if name not in sides.names:
                cause = f"there is no library or program '{name}' in both builds"
                raise UserError(cause, hint=suggest(name, sides.names, "name it as CMake does"))

    def run(self, *argv: str, **variables: str) -> tuple[bool, str]:
        """Whether a command succeeded, and what it printed. The flags in variables are in the recipes already."""
        environment = {name: value for name, value in os.environ.items() if name not in SETS_FLAGS} | variables
        done = subprocess.run(
            argv,
            cwd=self._model.build,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        )
        return not done.returncode, done.stdout

    def buildpy(self, command: str, *args: str, **variables: str) -> tuple[bool, str]:
        return self.run(*own_command(), command, "-B", self._sides.place.ninja_dir, *args, **variables)

    def cmakes(self) -> str:
        """Build CMake's side as far as it goes. Returns its first error, if any."""
        self._even_out()
        return self._ninja(self._model.build, self.names)

    def ours(self) -> str:
        sides = self._sides
        request, declared = sides.request, sides.options
        arguments = [
            *(f"-D{each}" for each in (*declared, *request.defines)),
            *(["--archs", request.archs] if request.archs else ()),
        ]
        is_done, said = self.buildpy("configure", self._model.source, "--prefix", sides.prefix, *arguments)
        if not is_done:
            raise UserError(f"the recipes do not configure:\n{said.rstrip()}")
        checks = [f"{sides.names[name]}.headers" for name in sides.header_checks if name in (self.names or sides.names)]
        goals = [sides.names[name] for name in self.names if name not in sides.header_checks] if self.names else ["all"]
        return self._ninja(sides.place.ninja_dir, [*goals, *checks])

    def _ninja(self, folder: str, goals: Sequence[str]) -> str:
        is_done, said = self.run(ninja_program(), "-C", folder, "-k0", "--", *goals)
        lines = [
            line
            for line in said.splitlines()
            if len(line) < 400 and re.search(r"^(?!ninja: build stop).*(error|undefined|not found|No such)", line)
        ]
        return "" if is_done else (lines or said.splitlines()[-1:])[0].strip()

    def _even_out(self) -> None:
        """Give CMake's compiles what buildpy's always have: -fPIC, relative paths in __FILE__, and nvcc's seed."""
        model, paths = self._model, self._sides.paths
        spelled = {
            model.source: paths(f"{model.source}/x")[:-1],
            model.build: paths(self._sides.generated_at + "/x")[:-1],
        }
        flags = ["-fPIC", *(f"-fmacro-prefix-map={folder}/={start}" for folder, start in spelled.items())]

        has_seed = [int(part) for part in re.findall(r"\d+", model.cuda_version)] >= [12, 9]

        def changed(edge: re.Match[str]) -> str:
            for_nvcc = edge[1] == "CUDA" and model.compiler_ids["CUDA"] == "NVIDIA"
            added = quoting.command([f"-Xcompiler={flag}" if for_nvcc else flag for flag in flags])
            added += f" --frandom-seed={edge.start()}" * (for_nvcc and has_seed)
            text = re.sub(r"(?m)^  INCLUDES = .*", _without_dots, edge[0])
            given = "".join(re.findall(r"(?m)^  FLAGS = (.*)", text))
            return f"{text}  FLAGS = {given} {added}\n"

        edges = r"(?m)^build [^\n]*?: (C|CXX|CUDA|HIP|ASM)_COMPILER__.*\n(?:  .*\n)+"
        files.write(f"{model.build}/build.ninja", os.fsencode(re.sub(edges, changed, model.manifest)))


def _without_dots(line: re.Match[str]) -> str:
    return re.sub(r"""/[^\s"]*/\.\.?(?:/[^\s"]*)?(?![^\s"])""", lambda path: os.path.normpath(path[0]), line[0])
