"""Finds each compiler once, and only if the project needs it."""

import os
import shutil
import threading
from collections.abc import Iterable

from msgspec.structs import replace

from buildpy.errors import UserError, suggest
from buildpy.prepare.probes import Probes
from buildpy.store.settings import Settings
from buildpy.toolchains import probe, registry
from buildpy.toolchains.base import Search, Toolchain
from buildpy.toolchains.gpu_base import GpuToolchain
from buildpy.toolchains.host import HostCxx
from buildpy.toolchains.languages import CXX, LANGUAGES, ROLES


class Compilers:
    def __init__(self, settings: Settings, probes: Probes) -> None:
        self._settings, self._probes = settings, probes
        self._locks = {role: threading.Lock() for role in ROLES}
        self._results: dict[str, Toolchain | UserError | None] = {}
        self.used: dict[str, Toolchain] = {}

    def start(self, roles: Iterable[str]) -> None:
        """Probe in the background while the recipes are read. A failure counts only if the compiler is asked for."""
        for role in roles:
            threading.Thread(target=self._result, args=[role]).start()

    def get(self, role: str) -> Toolchain | None:
        result = self.used.get(role) or self._result(role)
        if isinstance(result, UserError):
            raise UserError(result.cause, hint=result.hint)
        if result:
            self.used[role] = result
        return result

    def need(self, language: str) -> Toolchain:
        tool = self.used.get(language) or self.get(language)
        if tool is None:
            wanted = LANGUAGES[language]
            raise UserError(f"no {wanted.title} compiler was found", hint=f"{wanted.install_hint}; see {wanted.option}")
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
        """Keep to the compilers that were found, whatever PATH a later configure has."""
        found = {role: tool.path for role, tool in sorted(self.used.items()) if role not in self._settings.compilers}
        self._settings.found_compilers.update(found)

    def has_flag(self, language: str, flag: str) -> bool:
        if language not in LANGUAGES:
            raise UserError(f"has_flag knows no language '{language}'", hint=suggest(language, LANGUAGES))
        tool = self.get(language)
        if tool is None:
            return False
        argv = tool.trial(flag.replace("-Wno-", "-W", 1))  # some compilers accept any -Wno-x in silence
        return self._probes.remember(argv, bool, lambda: probe.run(argv, tool.ENVIRONMENT)[0], lambda _: tool.files)

    def _result(self, role: str) -> Toolchain | UserError | None:
        with self._locks[role]:
            if role not in self._results:
                try:
                    self._results[role] = self._find(role)
                except UserError as error:
                    self._results[role] = error
            return self._results[role]

    def _find(self, role: str) -> Toolchain | None:
        settings, language = self._settings, ROLES[role].language
        search = Search(settings.environment, settings.flags.get(role, ()), settings.compilers.get(CXX.name, ""))
        path = self._locate(role, search)
        if path is None:
            return None
        if language.host_role:
            host = self._result(language.host_role if language.host_role in settings.compilers else CXX.name)
            if isinstance(host, UserError):
                raise host
            search = replace(search, host=host)
        kind = registry.toolchain_for(language, path)
        return self._probes.remember([role, path, search], kind, lambda: kind.probe(path, search), lambda t: t.files)

    def _locate(self, role: str, search: Search) -> str | None:
        wanted = ROLES[role]
        if named := self._settings.compilers.get(role):
            if not shutil.which(named):
                cause = f"the {wanted.title} compiler '{named}' was not found"
                raise UserError(cause, hint=f"name one with {wanted.option}")
            return named
        candidates = (self._settings.found_compilers.get(role), *registry.candidates(wanted.language, search))
        found = (shutil.which(path) for path in candidates if path)
        return next((os.path.abspath(path) for path in found if path), None)
