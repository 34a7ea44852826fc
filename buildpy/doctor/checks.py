"""Checks the compilers, GPUs, ninja and caches as configure would find them, with a hint for each problem."""

import os
import shutil
from collections.abc import Iterator

from msgspec import Struct

from buildpy import __version__
from buildpy.builddir import owned
from buildpy.builddir.settings import Settings
from buildpy.doctor import trial
from buildpy.errors import UserError, some
from buildpy.ninja.program import ninja_program, version_of
from buildpy.settings.compilers import Compilers
from buildpy.settings.probe_cache import ProbeCache
from buildpy.system import gpus, memory, probe
from buildpy.system.size import GIB
from buildpy.toolchains.gpu_base import GpuToolchain
from buildpy.toolchains.languages import CXX, LANGUAGES, Language, language_of


class Finding(Struct, frozen=True):
    level: str  # ok; absent, for what not every project needs; or error
    subject: str
    text: str
    hint: str = ""


def examine(settings: Settings) -> Iterator[Finding]:
    with owned.scratch() as work:
        compilers = Compilers(settings, ProbeCache(os.devnull, __version__), work)  # probe afresh, and cache nothing
        compilers.start(LANGUAGES)
        for language in LANGUAGES.values():
            yield from _compiler(compilers, language, settings)
        yield from _target(compilers, settings)
        yield from _gpus(compilers)
    yield _ninja()
    yield from _caches(settings)
    cores = len(os.sched_getaffinity(0))
    yield Finding("ok", "machine", f"{cores} cores, {memory.available() / GIB:.1f} GiB of memory for builds")


def _compiler(compilers: Compilers, language: Language, settings: Settings) -> Iterator[Finding]:
    try:
        tool = compilers.get(language.name)
    except UserError as error:
        yield Finding("error", language.title, error.cause, error.hint)
        return
    if tool is None:
        yield Finding("error" if language is CXX else "absent", language.title, language.missing, language.install_hint)
        return
    yield Finding(
        "ok", language.title, f"{tool.describe()}\n{_how_found(compilers.located[language.name], language, settings)}"
    )
    yield from (Finding("error", language.title, fault.cause, fault.hint) for fault in tool.faults())
    is_of_use = not isinstance(tool, GpuToolchain) or any(not tool.refusal(arch) for arch in tool.archs())
    if is_of_use and not tool.faults() and (failure := trial.failure(settings, tool)):
        hint = f"mend its installation or its flags, or name another with {language.option}"
        yield Finding("error", language.title, f"a small program does not build: {failure}", hint)


def _how_found(path: str, language: Language, settings: Settings) -> str:
    if language.name in settings.compilers:
        return f"named by {language.option} or by the environment"
    for name, folder in settings.environment.items():
        if path == f"{folder}/bin/{os.path.basename(path)}" and not name.endswith("PREFIX_PATH"):
            return f"found by {name}"
    if shutil.which(os.path.basename(path)) == path:
        return "found on the PATH"
    return "found by an earlier configure" if language.name in settings.found_compilers else "found in a usual place"


def _target(compilers: Compilers, settings: Settings) -> Iterator[Finding]:
    machine = compilers.machine()
    if machine.is_cross:
        hint = "" if settings.emulator else "tests are skipped here; --emulator names what can run them"
        yield Finding("ok", "target", f"{machine.triple}, with the C library in {machine.loader_root}", hint)
    elif machine.sysroot:
        yield Finding("ok", "target", f"this machine, with the C library in {machine.sysroot}")


def _gpus(compilers: Compilers) -> Iterator[Finding]:
    visible, tools = gpus.visible(), compilers.used_for_gpus()
    if not visible:
        hidden = gpus.hiding_variables()
        hint = f"check {some(hidden)}" if hidden else "build with --archs; tests that need a GPU are skipped here"
        yield Finding("absent", "GPU", "none is visible", hint)
    for gpu in visible:
        language, text = language_of(gpu.arch), f"{gpu.id}: {gpu.name}, arch {gpu.arch}"
        if (tool := tools.get(language.name)) and tool.refusal(gpu.arch):
            hint = f"name a compiler that does with {language.option}"
            yield Finding("error", "GPU", f"{text}, which {tool.path} does not support", hint)
        else:
            yield Finding("ok", "GPU", text)
    for name in tools.keys() & {language_of(gpu.arch).name for gpu in visible}:
        if fault := tools[name].driver_fault():
            yield Finding("error", "driver", fault.cause, fault.hint)


def _ninja() -> Finding:
    try:
        path = ninja_program()
    except UserError as error:
        return Finding("error", "ninja", error.cause, error.hint)
    version, numbers = version_of(path)
    if numbers < (1, 10):
        return Finding("error", "ninja", f"{version} ({path})", "1.10 or newer is needed: pip install -U ninja")
    if not shutil.which("ninja"):
        hint = f"add {os.path.dirname(path)} to PATH, or use `buildpy build`"
        return Finding("absent", "ninja", f"{version} ({path}) is not on the PATH", hint)
    hint = "with 1.13, `buildpy build` shares its jobs with the compilers' threads" if numbers < (1, 13) else ""
    return Finding("ok", "ninja", f"{version} ({path})", hint)


def _caches(settings: Settings) -> Iterator[Finding]:
    used = {launcher[0] for launcher in settings.launchers.values() if launcher}
    found = {path for name in ("ccache", "sccache") if (path := shutil.which(name))}
    for path in sorted(used | found):
        name = os.path.basename(path)
        if not shutil.which(path):
            yield Finding("error", "cache", f"{path} is gone", "configure with --compiler-launcher none, or another")
        elif name not in ("ccache", "sccache"):
            yield Finding("ok", "launcher", path)
        else:
            text = f"{probe.run([path, '--version'])[1].partition(chr(10))[0]} ({path})"
            hint = "" if used else f"to use it: buildpy configure --compiler-launcher {name}"
            yield Finding("ok", "cache", f"{text}, in use" if path in used else text, hint)
    if not used | found:
        yield Finding("absent", "cache", "no ccache or sccache was found", "install one; see --compiler-launcher")
