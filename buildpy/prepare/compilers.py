"""Finds each compiler once, and only if the project needs it."""

import os
import shutil
import threading
from collections.abc import Iterable

from buildpy.errors import UserError, suggest
from buildpy.prepare.probes import Probes
from buildpy.store.settings import Settings
from buildpy.toolchains import hip, host, nvcc, probe
from buildpy.toolchains.hip import Hip
from buildpy.toolchains.host import Host
from buildpy.toolchains.nvcc import Nvcc

Tool = Host | Nvcc | Hip
FLAGS = {"c": "--cc", "cxx": "--cxx", "cuda": "--nvcc", "hip": "--hipcc", "cuda_host": "-DCMAKE_CUDA_HOST_COMPILER"}
TITLES = {"c": "C", "cxx": "C++", "cuda": "CUDA", "hip": "HIP", "cuda_host": "CUDA host"}


class Compilers:
    def __init__(self, settings: Settings, probes: Probes) -> None:
        self._settings, self._probes = settings, probes
        self._locks = {role: threading.Lock() for role in FLAGS}
        self._results: dict[str, Tool | UserError | None] = {}
        self.used: dict[str, Tool] = {}

    def start(self, roles: Iterable[str]) -> None:
        """Probe in the background while the recipes are read. A failure counts only if the compiler is asked for."""
        for role in roles:
            threading.Thread(target=self._result, args=[role]).start()

    def host(self, language: str) -> Host:
        tool = self.get(language)
        if not isinstance(tool, Host):
            raise UserError(f"no {TITLES[language]} compiler was found", hint=f"install gcc, or use {FLAGS[language]}")
        return tool

    def nvcc(self) -> Nvcc | None:
        tool = self.get("cuda")
        return tool if isinstance(tool, Nvcc) else None

    def hip(self) -> Hip | None:
        tool = self.get("hip")
        return tool if isinstance(tool, Hip) else None

    def get(self, role: str) -> Tool | None:
        result = self.used.get(role) or self._result(role)
        if isinstance(result, UserError):
            raise UserError(result.cause, hint=result.hint)
        if result:
            self.used[role] = result
        return result

    def remember_choices(self) -> None:
        """Keep to the compilers that were found, whatever PATH a later configure has."""
        found = {role: tool.path for role, tool in sorted(self.used.items()) if role not in self._settings.compilers}
        self._settings.found_compilers.update(found)

    def has_flag(self, language: str, flag: str) -> bool:
        trials = {
            "c": ["-x", "c", "-Werror", "-fsyntax-only"],
            "cxx": ["-x", "c++", "-Werror", "-fsyntax-only"],
            "cuda": ["-x", "cu", "--dryrun", "-c"],
            "hip": ["-x", "hip", "--offload-arch=gfx90a", "-nogpuinc", "-nogpulib", "-fsyntax-only"],
        }
        if language not in trials:
            raise UserError(f"has_flag knows no language '{language}'", hint=suggest(language, trials))
        tool = self.get(language)
        if tool is None:
            return False
        # gcc accepts any -Wno-x in silence, so ask about -Wx.
        argv = [tool.path, *trials[language], flag.replace("-Wno-", "-W", 1), os.devnull]
        if language == "hip":
            argv.append("-Werror=unknown-warning-option")
        return self._probes.remember(argv, bool, lambda: probe.run(argv, hip.ENVIRONMENT)[0], lambda _: tool.files)

    def _result(self, role: str) -> Tool | UserError | None:
        with self._locks[role]:
            if role not in self._results:
                try:
                    path = self._locate(role)
                    self._results[role] = self._probe(role, path) if path else None
                except UserError as error:
                    self._results[role] = error
            return self._results[role]

    def _locate(self, role: str) -> str | None:
        settings = self._settings
        if named := settings.compilers.get(role):
            if not shutil.which(named):
                raise UserError(
                    f"the {TITLES[role]} compiler '{named}' was not found", hint=f"name one with {FLAGS[role]}"
                )
            return named
        candidates: Iterable[str]
        if role == "cuda":
            candidates = nvcc.candidates(settings.environment)
        elif role == "hip":
            candidates = hip.candidates(settings.environment)
        else:
            candidates = list(host.NAMES[role])
            if role == "c" and "cxx" in settings.compilers:
                candidates.insert(0, host.sibling_c_compiler(settings.compilers["cxx"]))
        found = (shutil.which(path) for path in (settings.found_compilers.get(role), *candidates) if path)
        return next((os.path.abspath(path) for path in found if path), None)

    def _probe(self, role: str, path: str) -> Tool:
        settings, remember = self._settings, self._probes.remember
        if role == "hip":
            return remember(
                [role, path, settings.environment], Hip, lambda: hip.probe(path, settings.environment), _files
            )
        if role != "cuda":
            return remember([role, path], Host, lambda: host.probe(path, "c" if role == "c" else "cxx"), _files)
        behind = self._result("cuda_host" if "cuda_host" in settings.compilers else "cxx")
        if not isinstance(behind, Host):
            raise (
                behind if isinstance(behind, UserError) else UserError("nvcc needs a C++ compiler", hint="install g++")
            )
        flags = settings.flags.get("cuda", [])
        return remember([role, path, behind, flags], Nvcc, lambda: nvcc.probe(path, behind, flags), _files)


def _files(tool: Tool) -> tuple[str, ...]:
    return tool.files
