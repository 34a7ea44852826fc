"""Configures and builds the targets that go into a wheel."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec import Struct

from buildpy.builddir import layout, lock
from buildpy.builddir.folder import Folder
from buildpy.builddir.install import Install
from buildpy.errors import UserError
from buildpy.install import installer
from buildpy.python import build_environment, job
from buildpy.python.pyproject import Project


class Built(Struct, frozen=True):
    folder: Folder
    stored: Install
    files: dict[str, str]  # the path of each file that the recipes put into the wheel, by its name there
    other_modes: dict[str, int]  # where `mode` gives or denies the right to run, which is all that a wheel keeps of it


@contextmanager
def built(project: Project, build_dir: str, *, is_kept: bool) -> Iterator[Built]:
    """Build, and keep the folder locked. Earlier settings of the folder are dropped, but its objects are used again."""
    project.stem, project.packages()  # report a mistake in these before the compiles
    try:
        place = layout.choose(build_dir)
    except UserError as error:
        raise UserError(error.cause, hint="remove it if it is left from setup.py, or pass -C build-dir=DIR") from None
    settings, python, env = project.settings, "", None
    if is_kept and build_environment.is_temporary():
        python, env = build_environment.keep(place.out)
    elif build_environment.is_temporary() and settings.configure.get("compiler_launcher", "none") != "none":
        python, env = build_environment.keep(project.plain_name)  # a cache misses if the headers have moved
    if not is_kept:  # compilers write this into line numbers and debug information, in place of the folder
        env = (env or job.own_environment()) | {"PWD": "/proc/self/cwd"}
    request = settings.configure | {"source": project.root, "fresh": True, "fetch": True, "is_for_wheel": True}
    request["python"] = python or sys.executable
    memory = settings.configure.get("memory")
    task = job.Job(build_dir=os.path.abspath(build_dir), request=request, jobs=settings.jobs, memory=memory)
    job.run(task, show=True, python=python, env=env)
    folder = Folder(build_dir)
    with lock.held(folder.layout, "for pip"):
        stored = installer.load(folder.layout)
        found = installer.wheel_files(stored, folder.layout)
        modes = {
            name: it.mode
            for name, it in found.items()
            if it.mode is not None and (it.mode ^ os.stat(it.source).st_mode) & 0o100
        }
        yield Built(folder, stored, {name: it.source for name, it in found.items()}, modes)
