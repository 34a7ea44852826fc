"""Knows how profilers, sanitizers and debuggers want to be started, for `--launcher`."""

import os
import re
import shlex
import shutil
from collections.abc import Iterable, Sequence

from buildpy.errors import UserError

_DEBUGGERS = re.compile(r"(cuda-|roc)?gdb").fullmatch
# These follow a program that a shell starts. Any other launcher might look at the shell, and find it fine.
_TOOLS = re.compile(r"ncu|nv-nsight-cu-cli|nsys|compute-sanitizer|rocprof(v\d|-compute|-sys-run)?").fullmatch


class Launcher:
    def __init__(self, text: str, near: Iterable[str] = ()) -> None:
        """`near` are the compilers, as a toolkit's tools lie beside them."""
        try:
            self._words = words = shlex.split(text)
        except ValueError as error:
            raise UserError(f"cannot split --launcher into arguments: {error}", hint="close its quotes") from None
        self.name = name = os.path.basename(words[0]) if words else ""
        self.is_debugger = bool(_DEBUGGERS(name))
        self.is_tool = bool(_TOOLS(name))  # it slows the program, and has a report to show
        if not words:
            return
        folders = [os.environ.get("PATH", ""), *(os.path.dirname(os.path.realpath(each)) for each in near)]
        if not (program := shutil.which(words[0], path=os.pathsep.join(folders))):
            raise UserError(f"the launcher '{words[0]}' was not found", hint="install it, or give its full path")
        words[0] = os.path.abspath(program)
        # These two report errors and still exit with 0, which would pass.
        if name in ("compute-sanitizer", "valgrind") and "--error-exitcode" not in text:
            words.insert(1, "--error-exitcode=1")
        if name == "nsys" and {"profile", "launch", "nvprof"}.isdisjoint(words):
            words.insert(1, "profile")
        if name in ("rocprofv3", "rocprof-compute", "rocprof-sys-run") and words[-1] != "--":
            words.append("--")

    def __bool__(self) -> bool:
        return bool(self._words)

    def words(self, folder: str = "") -> Sequence[str]:
        """What stands before the program. With `folder`, the program goes there, and the launcher stays here."""
        words = self._words
        if self.is_debugger:
            moving = ["-ex", f"set cwd {folder}"] if folder else []
            return [words[0], *moving, *(each for each in words[1:] if each != "--args"), "--args"]
        if not folder or not self.is_tool:
            return words
        # The program is now a child, which older versions pass over by default.
        following = []
        if self.name in ("ncu", "nv-nsight-cu-cli", "compute-sanitizer"):
            following = [] if any("--target-processes" in each for each in words) else ["--target-processes", "all"]
        return [words[0], *following, *words[1:], shutil.which("sh") or "sh", "-c", 'cd "$0" && exec "$@"', folder]
