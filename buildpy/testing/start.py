"""Prepares a test's command, environment and working folder.

The output folder may have moved since it was configured.
"""

import os
import shutil
import sys
from collections.abc import Sequence
from itertools import count

from buildpy.builddir import files, owned
from buildpy.builddir.layout import is_inside
from buildpy.builddir.runs import Run, Runs, data_folder, replace_folder, work_folder
from buildpy.errors import describe
from buildpy.testing.launchers import Launcher
from buildpy.testing.verdict import FAILED, PASSED, SKIPPED
from buildpy.toolchains import machine


class RunPreparer:
    def __init__(
        self, out: str, stored: Runs, launcher: Launcher | None = None, *, keeps_launcher_here: bool = False
    ) -> None:
        """A launcher that is kept here leaves its files in the user's folder, while the program runs in its own."""
        self._out, self._configured_at = out, stored.out
        self._launcher, self._keeps_launcher_here = launcher, keeps_launcher_here
        # A cross build's folder may have been copied to the machine that it is for.
        self._foreign_cpu = stored.cpu if stored.cpu and not machine.runs_here(stored.cpu) else ""
        self._emulator = stored.emulator if self._foreign_cpu else []

    def verdict_without_start(self, run: Run) -> tuple[str, str] | None:
        if run.made:
            is_built = all(os.path.isfile(f"{self._out}/{path}") for path in run.made)
            return (PASSED, "") if is_built else (FAILED, f"has not been built; run `ninja {run.target}`")
        for path in run.needs:
            if not os.path.exists(os.path.join(self._folder(run), path)):
                return SKIPPED, f"compiles {run.needs[0]}, and this machine lacks {path}"
        is_foreign = self._foreign_cpu and (run.program or run.script[0].startswith(f"{self._configured_at}/bin/"))
        if is_foreign and not self._emulator:
            return SKIPPED, f"is for {self._foreign_cpu}; configure with --emulator, or run it there with --no-build"
        needs_gpu = self._foreign_cpu and run.gpus and not run.is_gpu_optional
        return (SKIPPED, f"needs a GPU beside an {self._foreign_cpu} CPU") if needs_gpu else None

    def command(self, run: Run) -> list[str]:
        wrapper: Sequence[str] = ()
        if self._launcher and not run.needs:  # a sanitizer is not meant for the compiler
            wrapper = self._launcher.words(self._folder(run) if self._starts_here(run) else "")
        return list(map(self._moved, run.command(self._configured_at, wrapper, self._emulator)))

    def environment(self, run: Run) -> dict[str, str]:
        return os.environ | {name: self._moved(value) for name, value in run.env}

    def prepare_folder(self, run: Run) -> str:
        """Restore the run's copy of its data, and return the folder to start its command in."""
        folder, own = self._folder(run), self._own(run)
        if not own.endswith(work_folder(run.name)):
            print(describe("note", f"{run.name} gets its data in {os.path.relpath(own)}"), file=sys.stderr)
        if run.data or run.needs:
            _mirror(self._data_of(run), run.data, own)
        if is_inside(folder, self._out):
            os.makedirs(folder, exist_ok=True)
        return "." if self._starts_here(run) else folder

    def _starts_here(self, run: Run) -> bool:
        launcher = self._launcher
        if not launcher or not self._keeps_launcher_here or run.needs or run.launcher:
            return False
        # A launcher that is not known takes the program along, if that has no folder of its own.
        can_stay = launcher.is_tool or launcher.is_debugger or not run.workdir
        return can_stay and os.path.realpath(self._folder(run)) != os.getcwd()

    def _folder(self, run: Run) -> str:
        folder = os.path.normpath(self._moved(run.workdir or self._configured_at))
        usual = f"{self._out}/{work_folder(run.name)}"
        return replace_folder(folder, usual, self._own(run)) if is_inside(folder, usual) else folder

    def _own(self, run: Run) -> str:
        """The folder for its copy of the data. What is written there by hand is the user's, and is never cleared."""
        usual = f"{self._out}/{work_folder(run.name)}"
        if not (run.data and self._keeps_launcher_here and is_inside(self._moved(run.workdir or ""), usual)):
            return usual
        names = (f"{self._out}/launched/{os.path.basename(usual)}.{number}" for number in count(1))
        return next(each for each in names if not _holds_results(each, self._data_of(run)))

    def _data_of(self, run: Run) -> str:
        return f"{self._out}/{data_folder(run.target)}"

    def _moved(self, text: str) -> str:
        return replace_folder(text, self._configured_at, self._out)


def _holds_results(copy: str, source: str) -> bool:
    """Whether a folder has any file but untouched copies of those in `source`."""
    held = (f"{folder}/{name}" for folder, _, names in os.walk(copy) for name in names)
    return any(files.signature(path) != files.signature(source + path.removeprefix(copy)) for path in held)


def _mirror(source: str, names: Sequence[str], copy: str) -> None:
    """Make `copy` hold just these files of `source`. One that has kept its time and size is not copied again."""
    wanted = set(names)
    if os.path.islink(copy):  # the last run may have left anything here
        owned.remove(copy)
    for folder, below, found in os.walk(copy, topdown=False):
        for path in (f"{folder}/{name}" for name in (*found, *below)):
            name = path[len(copy) + 1 :]
            if os.path.isdir(path) and not os.path.islink(path):
                if not os.listdir(path):
                    os.rmdir(path)
            elif name in wanted and files.signature(path) == files.signature(f"{source}/{name}"):
                wanted.remove(name)
            else:
                owned.remove(path)
    os.makedirs(copy, exist_ok=True)
    for name in wanted:
        os.makedirs(os.path.dirname(f"{copy}/{name}"), exist_ok=True)
        shutil.copy2(f"{source}/{name}", f"{copy}/{name}")
