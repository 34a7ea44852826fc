"""Configures a project again in a scratch folder, with the settings of the user's build folder."""

import os
import re
import shutil
import subprocess
from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager
from glob import escape, glob
from typing import NamedTuple

from buildpy.builddir import files, owned
from buildpy.builddir.layout import is_inside
from buildpy.builddir.runs import replace_folder
from buildpy.cmake_import.cmake import file_api, trace
from buildpy.cmake_import.cmake.file_api import Model
from buildpy.cmake_import.cmake.keeper import Keeper, Run
from buildpy.errors import UserError
from buildpy.ninja import quoting
from buildpy.ninja.program import ninja_program
from buildpy.toolchains.host.compiler import HostC, HostCxx

_HOOK = "CMAKE_PROJECT_INCLUDE_BEFORE"


class Refused(UserError):
    """CMake has failed to configure the project."""


class Entry(NamedTuple):
    type: str
    value: str


def read_cache(build: str) -> dict[str, Entry]:
    if not os.path.isfile(f"{build}/CMakeCache.txt"):
        hint = "name the build folder, not the sources; make one with `cmake -S . -B DIR`"
        raise UserError(f"{build} is not a configured CMake build folder", hint=hint)
    found = re.findall(r"^([\w.+-]+):(\w+)=(.*)$", os.fsdecode(files.read(f"{build}/CMakeCache.txt")), re.M)
    # CMake puts a value that ends with a space into single quotes.
    return {name: Entry(kind, re.sub(r"^'(.*\s)'$", r"\1", value)) for name, kind, value in found}


class Scratch:
    def __init__(self, build: str, work: str) -> None:
        self._build, self._work = os.path.abspath(build), os.path.realpath(work)
        self.cache = cache = read_cache(self._build)
        if "CMAKE_HOME_DIRECTORY" not in cache:
            raise UserError(f"CMake has not finished configuring {build}", hint=f"run `cmake {build}` first")
        self.source = cache["CMAKE_HOME_DIRECTORY"].value
        if "Multi-Config" in cache["CMAKE_GENERATOR"].value:
            raise UserError(f"{build} holds several configurations", hint="configure a new folder with -G Ninja")
        cmake = shutil.which(cache["CMAKE_COMMAND"].value) or shutil.which("cmake")
        if not cmake:
            raise UserError("cmake was not found", hint="importing runs it; put it on the PATH")
        self.cmake = cmake
        compilers = [cache[name].value for name in ("CMAKE_C_COMPILER", "CMAKE_CXX_COMPILER") if name in cache]
        self._keeper = Keeper(self.source, self._work, [*HostC.NAMES, *HostCxx.NAMES, *compilers])

    def configure(self, label: str, changed: Mapping[str, str], forgotten: Container[str] = ()) -> Model:
        """The variables in `forgotten` get their defaults again, which may follow from those that are `changed`.

        Among those, ENV{NAME} is a variable of the environment.
        """
        variables = {name[4:-1]: value for name, value in changed.items() if name.startswith("ENV{")}
        environment = {name: value for name, value in os.environ.items() if name not in variables}
        environment |= {name: value for name, value in variables.items() if value}
        folder = f"{self._work}/{label}"
        build = f"{folder}/build"
        files.write(f"{folder}/cache.cmake", os.fsencode(self._settings(folder, changed, forgotten)))
        chained = self.cache.get(_HOOK, Entry("", "")).value.split(";")
        includes = "".join(f"include({quoting.cmake(each)})\n" for each in chained if each)
        files.write(f"{folder}/hook.cmake", os.fsencode(trace.HOOK + includes))
        files.write(f"{folder}/trace", b"")
        file_api.ask(build)
        argv = [self.cmake, "-GNinja", "-C", f"{folder}/cache.cmake", "-S", self.source, "-B", build]
        argv += ["--trace-expand", "--trace-format=json-v1", f"--trace-redirect={folder}/trace"]
        with self._keeper.guarding() as run:
            environment |= run.variables
            done = subprocess.run(
                argv, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", cwd=folder, env=environment
            )
            traced = trace.read(
                f"{folder}/trace", self.cache["CMAKE_ROOT"].value, self.source, build, f"{folder}/hook.cmake"
            )
            owned.remove(f"{folder}/trace")
            written = (event.written(build) for event in traced.of("configure_file", "file"))
            in_sources = {
                path: files.read(path)
                for path in written
                if not is_inside(path, self._work) and os.path.isfile(path) and not os.path.islink(path)
            }
            outside = self._keeper.changed(run)
        if done.returncode:
            message = " ".join(done.stderr[max(done.stderr.find("CMake Error"), 0) :].split())[:400]
            given = "".join(f" -D{name}={value}" for name, value in changed.items())
            hint = "vary only values that configure here" if changed else "it must configure in a new folder too"
            raise Refused(f"CMake could not configure {self.source}{given}: {message}", hint=hint)
        cache = {name: entry.value for name, entry in read_cache(build).items()}
        return file_api.describe(build, self._build, cache, traced, in_sources, outside)

    @contextmanager
    def guarding(self) -> Iterator[Run]:
        """Afterwards, put back what any program that starts meanwhile has changed outside the scratch folder."""
        with self._keeper.guarding() as run:
            before = dict(os.environ)
            os.environ.update(run.variables)
            try:
                yield run
            finally:
                os.environ.clear()
                os.environ.update(before)

    def hide_binaries(self, model: Model, run: Run) -> None:
        """Take away what the user's own build has left among the sources, so that no recipe can live on that."""
        self._keeper.hide(run, model.built_outside)

    def _settings(self, folder: str, changed: Mapping[str, str], forgotten: Container[str]) -> str:
        entries = {}
        for name, (kind, value) in self.cache.items():
            if kind not in ("INTERNAL", "STATIC") and name not in forgotten:
                is_own = self._build != self.source and not name.startswith("FETCHCONTENT_SOURCE_DIR_")
                entries[name] = Entry(kind, replace_folder(value, self._build, f"{folder}/build") if is_own else value)
        # What has been downloaded is used where it is.
        downloads = self.cache.get("FETCHCONTENT_BASE_DIR", Entry("", f"{self._build}/_deps")).value
        for path in glob(f"{escape(downloads)}/*-src"):
            name = f"FETCHCONTENT_SOURCE_DIR_{os.path.basename(path).removesuffix('-src').upper()}"
            if not entries.get(name, Entry("", "")).value:
                entries[name] = Entry("PATH", path)
        given = {"CMAKE_MAKE_PROGRAM": ninja_program(), "CMAKE_EXPORT_COMPILE_COMMANDS": "ON"}
        given |= {name: value for name, value in changed.items() if not name.startswith("ENV{")}
        given |= {_HOOK: f"{folder}/hook.cmake", "FETCHCONTENT_BASE_DIR": f"{folder}/build/_deps"}
        entries |= {name: Entry("STRING", value) for name, value in given.items()}
        return "".join(
            f'set({name} {quoting.cmake(value)} CACHE {kind.replace("UNINITIALIZED", "STRING")} "")\n'
            for name, (kind, value) in entries.items()
        )
