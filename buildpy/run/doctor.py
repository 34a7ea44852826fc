"""Looks at the machine as configure would, and says how to mend what is wrong."""

import os
import re
import shutil
from collections.abc import Iterator

from msgspec import Struct

from buildpy import __version__
from buildpy.errors import UserError, some
from buildpy.gpu.arch import Amd, Nvidia
from buildpy.prepare.archs import MISSING, language_of
from buildpy.prepare.compilers import TITLES, Compilers
from buildpy.prepare.probes import Probes
from buildpy.store.settings import Settings
from buildpy.toolchains import gpus, memory, probe
from buildpy.toolchains.hip import Hip
from buildpy.toolchains.host import Host
from buildpy.toolchains.ninja import ninja_program
from buildpy.toolchains.nvcc import Nvcc


class Finding(Struct, frozen=True):
    level: str  # ok; absent, for what not every project needs; or error
    subject: str
    text: str
    mend: str = ""


def examine(settings: Settings) -> Iterator[Finding]:
    compilers = Compilers(settings, Probes(os.devnull, __version__))  # no answer is remembered
    roles = ("c", "cxx", "cuda", "hip")
    compilers.start(roles)
    for role in roles:
        yield from _compiler(compilers, role)
    yield from _gpus(compilers)
    yield _ninja()
    yield from _caches(settings)
    cores = len(os.sched_getaffinity(0))
    yield Finding("ok", "machine", f"{cores} cores, {memory.at_hand() / memory.GIB:.1f} GiB of memory for builds")


def _compiler(compilers: Compilers, role: str) -> Iterator[Finding]:
    title = TITLES[role]
    try:
        tool = compilers.get(role)
    except UserError as error:
        yield Finding("error", title, error.cause, error.hint)
        return
    if tool is None:
        text, mend = MISSING.get(role, ("no compiler was found", "install gcc and g++, or clang"))
        yield Finding("error" if role == "cxx" else "absent", title, text, mend)
    elif isinstance(tool, Host):
        yield Finding("ok", title, f"{tool.id} {tool.version} ({tool.path})")
    else:
        archs = " ".join(map(str, tool.gpus if isinstance(tool, Nvcc) else tool.processors))
        yield Finding("ok", title, f"{tool.version} ({tool.path})\narchs: {archs}")
    if isinstance(tool, Nvcc) and not tool.library("cudart_static", static=True):
        yield Finding("error", title, f"the toolkit at {tool.root} has no runtime library", "install the whole toolkit")


def _gpus(compilers: Compilers) -> Iterator[Finding]:
    visible = gpus.visible()
    if not visible:
        hidden = [name for name in os.environ if re.fullmatch(r"(CUDA|HIP|ROCR)_VISIBLE_DEVICES", name)]
        mend = f"check {some(hidden)}" if hidden else "build with --archs; tests that need a GPU are skipped here"
        yield Finding("absent", "GPU", "none is visible", mend)
    for gpu in visible:
        tool, text = compilers.used.get(language_of(gpu.arch)), f"{gpu.id}: {gpu.name}, arch {gpu.arch}"
        if (isinstance(tool, Nvcc) and isinstance(gpu.arch, Nvidia) and not tool.supports(gpu.arch)) or (
            isinstance(tool, Hip) and isinstance(gpu.arch, Amd) and gpu.arch.processor not in tool.processors
        ):
            mend = "name a compiler that does with --nvcc or --hipcc"
            yield Finding("error", "GPU", f"{text}, which {tool.path} does not support", mend)
        else:
            yield Finding("ok", "GPU", text)
    cuda = compilers.used.get("cuda")
    if isinstance(cuda, Nvcc) and any(isinstance(gpu.arch, Nvidia) for gpu in visible):
        newest = re.search(r"CUDA Version\s*: (\d+)\.\d+", probe.run(["nvidia-smi"])[1])
        if newest and int(newest[1]) < cuda.release[0]:
            text = f"it runs CUDA {newest[1]}, and cannot start programs from nvcc {cuda.version}"
            yield Finding("error", "driver", text, "upgrade the driver, or name an older nvcc with --nvcc")


def _ninja() -> Finding:
    try:
        path = ninja_program()
    except UserError as error:
        return Finding("error", "ninja", error.cause, error.hint)
    version = probe.run([path, "--version"])[1].strip()
    numbers = tuple(map(int, re.findall(r"\d+", version)[:2]))
    if not numbers or numbers < (1, 10):
        return Finding("error", "ninja", f"{version} ({path})", "1.10 or newer is needed: pip install -U ninja")
    if not shutil.which("ninja"):
        mend = f"add {os.path.dirname(path)} to PATH, or use `buildpy build`"
        return Finding("absent", "ninja", f"{version} ({path}) is not on the PATH", mend)
    mend = "with 1.13, `buildpy build` shares its jobs with nvcc's threads" * (numbers < (1, 13))
    return Finding("ok", "ninja", f"{version} ({path})", mend)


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
            mend = "" if used else f"to use it: buildpy configure --compiler-launcher {name}"
            yield Finding("ok", "cache", text + ", in use" * (path in used), mend)
    if not used | found:
        yield Finding("absent", "cache", "no ccache or sccache was found", "install one; see --compiler-launcher")
