"""Finds each compiler once, and only if the project needs it."""

import os
import shlex
import threading
from collections.abc import Iterable
from contextvars import copy_context
from copy import copy
from hashlib import blake2b
from itertools import chain

from msgspec.structs import replace

from buildpy.builddir import files
from buildpy.builddir.settings import Settings
from buildpy.errors import UserError, suggest
from buildpy.graph.actions import NATIVE
from buildpy.graph.unit import Unit
from buildpy.settings.probe_cache import CompilerPaths, ProbeCache
from buildpy.staleness import tracked
from buildpy.system import probe
from buildpy.toolchains import registry
from buildpy.toolchains.base import Search, Toolchain
from buildpy.toolchains.gpu_base import GpuToolchain
from buildpy.toolchains.host.compiler import Host, HostCxx
from buildpy.toolchains.languages import CXX, LANGUAGES, ROLES
from buildpy.toolchains.machine import Machine, runs_here
from buildpy.toolchains.pieces import Division


class Compilers:
    def __init__(self, settings: Settings, probes: ProbeCache, scripts: str = "") -> None:
        """`scripts` is the folder for those that start wrapped compilers."""
        # Before any thread starts a probe: a child that holds a script open for writing keeps it from being run.
        self._scripts = {role: _script_for(words, scripts) for role, words in settings.wrapped.items() if words[1:]}
        self._settings, self._probes, self._prefix = settings, probes, ""
        self._locks = {role: threading.Lock() for role in ROLES}
        self._results: dict[str, Toolchain | UserError | None] = {}
        self._divisions: dict[tuple[str, ...], Division] = {}
        self.used: dict[str, Toolchain] = {}
        self.located: dict[str, str] = {}  # as named or found; commands may spell a path otherwise

    def for_build_machine(self) -> "Compilers":
        """A view in which each language has its native compiler, for the programs that a cross build runs."""
        view = copy(self)
        view._prefix = NATIVE
        return view

    @property
    def is_for_this_machine(self) -> bool:
        return bool(self._prefix)

    def machine(self) -> Machine:
        """The target machine. Asking does not make the project need a C++ compiler."""
        tool = self._result(self._prefix + CXX.name)
        return tool.machine if isinstance(tool, HostCxx) else Machine()

    def start(self, roles: Iterable[str]) -> None:
        """Probe in the background while the recipes are read. A failure counts only if the compiler is asked for."""
        for role in roles:
            threading.Thread(target=copy_context().run, args=[self._result, role]).start()

    def get(self, role: str) -> Toolchain | None:
        role = self._prefix + role
        if role not in ROLES:
            return None
        result = self.used.get(role) or self._result(role)
        if isinstance(result, UserError):
            raise UserError(result.cause, hint=result.hint)
        if result:
            self.used[role] = result
        return result

    def need(self, language: str) -> Toolchain:
        if known := self.used.get(self._prefix + language):
            return known
        tool = self.get(language)
        if tool is None:
            if self._prefix + language not in ROLES:
                cause = "a program that runs during a cross build cannot hold GPU code"
                raise UserError(cause, hint="give it C or C++ sources alone")
            wanted = ROLES[self._prefix + language]
            hint = f"{wanted.language.install_hint}; see {wanted.option}"
            raise UserError(f"no {wanted.title} compiler was found", hint=hint)
        return tool

    def cxx(self) -> HostCxx:
        tool = self.need(CXX.name)
        assert isinstance(tool, HostCxx)
        return tool

    def gpu(self, language: str) -> GpuToolchain | None:
        tool = self.get(language)
        assert tool is None or isinstance(tool, GpuToolchain)
        return tool

    def need_gpu(self, language: str) -> GpuToolchain:
        tool = self.need(language)
        assert isinstance(tool, GpuToolchain)
        return tool

    def used_for_gpus(self) -> dict[str, GpuToolchain]:
        return {language: tool for language, tool in self.used.items() if isinstance(tool, GpuToolchain)}

    def remember_choices(self) -> None:
        """Store the compilers that were found, so that a later configure uses them whatever its PATH."""
        found = {role: path for role, path in sorted(self.located.items()) if role in self.used}
        found = {role: path for role, path in found.items() if role not in self._settings.compilers}
        self._settings.found_compilers.update(found)

    def check_machines(self) -> None:
        """Refuse compilers that target different CPUs, or another CPU than the user asked for."""
        settings, cpu = self._settings, self.machine().cpu
        hint = "name a cross compiler, as in --cxx aarch64-linux-gnu-g++"
        if settings.wanted_cpu not in ("", cpu):
            raise UserError(f"the build is to be for {settings.wanted_cpu}, but the compiler is for {cpu}", hint=hint)
        if runs_here(cpu) and (settings.emulator or settings.target_toolkit):
            cause = f"an emulator or a target's toolkit is named, but the compiler is for this machine's {cpu}"
            raise UserError(cause, hint=hint)
        for role, tool in sorted(self.used.items()):
            if not (runs_here(tool.cpu) if role.startswith(NATIVE) else tool.cpu == cpu):
                wanted = "this machine" if role.startswith(NATIVE) else f"{cpu}, as the C++ compiler is"
                cause = f"the {ROLES[role].title} compiler {tool.path} is for {tool.cpu}, and not for {wanted}"
                raise UserError(cause, hint=f"name another with {ROLES[role].option}, or with {CXX.option}")

    def has_flag(self, language: str, flag: str) -> bool:
        if language not in LANGUAGES:
            raise UserError(f"has_flag knows no language '{language}'", hint=suggest(language, LANGUAGES))
        tool = self.get(language)
        if tool is None:
            return False
        argv = tool.trial(flag.replace("-Wno-", "-W", 1))  # some compilers accept any -Wno-x in silence
        return self._probes.remember(argv, bool, lambda: probe.run(argv, tool.ENVIRONMENT)[0], lambda _: tool.files)

    def division(self, tool: GpuToolchain, unit: Unit) -> Division:
        """How a unit can be compiled in parts."""
        args = tool.arguments_to_divide(unit)
        if (question := ("parts", tool.path, *args)) not in self._divisions:
            found = self._probes.remember(
                question, Division, lambda: tool.divide(args, unit.archs), lambda _: tool.files
            )
            self._divisions[question] = found
        return self._divisions[question]

    def _result(self, role: str) -> Toolchain | UserError | None:
        with self._locks[role]:
            if role not in self._results:
                try:
                    self._results[role] = self._find(role)
                except UserError as error:
                    self._results[role] = error
            return self._results[role]

    def _find(self, role: str) -> Toolchain | None:
        settings, language, is_native = self._settings, ROLES[role].language, role.startswith(NATIVE)
        named_cxx = settings.compilers.get(NATIVE + CXX.name if is_native else CXX.name, "")
        search = Search(settings.environment, settings.all_flags.get(role, ()), named_cxx)
        path = self._locate(role, search)
        if path is None:
            return None
        self.located[role] = path
        spelling = self._spelling(role, CompilerPaths(path, dict(settings.environment)))
        search = replace(search, environment=spelling.environment, sysroot="" if is_native else settings.sysroot)
        if language.vendor and self.machine().is_cross:
            search = replace(search, cross_cpu=self.machine().cpu)
        if language.host_role:
            host = self._result(language.host_role if language.host_role in settings.compilers else CXX.name)
            if isinstance(host, UserError):
                raise host
            search = replace(search, host=host, target_toolkit=settings.target_toolkit)
        path, kind = spelling.path, registry.toolchain_for(language, spelling.path)
        tool = self._probes.remember([role, path, search], kind, lambda: kind.probe(path, search), lambda t: t.files)
        if command := settings.wrapped.get(role):
            tool = replace(tool, files=(*tool.files, *filter(None, map(tracked.which, (command[0], command[-1])))))
        if settings.archiver and isinstance(tool, Host) and not is_native:
            tool = replace(tool, archiver=settings.archiver)
        return replace(tool, prefix=NATIVE) if is_native else tool

    def _spelling(self, role: str, new: CompilerPaths) -> CompilerPaths:
        """Keep a compiler's earlier path if the new one is the same program. A new path would recompile everything."""

        def real(each: CompilerPaths) -> dict[str, str]:
            return {name: tracked.realpath(text) for name, text in each.environment.items() if text.startswith("/")}

        old = self._probes.spellings.get(role)
        if old and old != new and _is_one_program(old.path, new.path):
            before, now = real(old), real(new)
            kept = {name: old.environment[name] for name in now if before.get(name) == now[name]}
            new = CompilerPaths(old.path, new.environment | kept)
        self._probes.spellings[role] = new
        return new

    def _locate(self, role: str, search: Search) -> str | None:
        wanted = ROLES[role]
        if named := self._settings.compilers.get(role):
            command = self._settings.wrapped.get(role) or [named]
            if not tracked.which(command[0]):
                cause = f"the {wanted.title} compiler '{command[0]}' was not found"
                raise UserError(cause, hint=f"name one with {wanted.option}")
            return self._scripts.get(role, named)
        candidates = chain([self._settings.found_compilers.get(role)], registry.candidates(wanted.language, search))
        found = (tracked.which(path) for path in candidates if path)
        return next((os.path.abspath(path) for path in found if path), None)


def _script_for(command: list[str], folder: str) -> str:
    """One program that stands for a wrapper and its compiler, so that probes and links go through both too."""
    text = os.fsencode(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
    path = f"{folder}/{blake2b(text, digest_size=4).hexdigest()}/{os.path.basename(command[-1])}"
    if not os.access(path, os.X_OK):
        files.write(path, text)
        os.chmod(path, 0o755)
    return path


def _is_one_program(first: str, second: str) -> bool:
    real = tracked.realpath(first)
    same_name = os.path.basename(first) == os.path.basename(second)
    return real == tracked.realpath(second) and (same_name or registry.ignores_its_name(real))
