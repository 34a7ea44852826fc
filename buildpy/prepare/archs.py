"""Settles the requested archs against what the compilers support."""

from collections.abc import Sequence

from msgspec import Struct

from buildpy.errors import UserError, some
from buildpy.gpu.arch import KEYWORDS, Amd, Arch, Nvidia, check_features, normalize, parse_arch
from buildpy.prepare.compilers import Compilers
from buildpy.store.settings import Settings
from buildpy.toolchains import gpus, hip, nvcc

_RENAMED = {101: 110, 110: 101}


class Requested(Struct, frozen=True):
    archs: tuple[Arch, ...]
    nvidia_gpus: tuple[int, ...]  # those that nvcc knows, if an NVIDIA arch is requested
    missing: tuple[str, ...]  # the languages whose default archs were left out for want of a compiler
    notices: tuple[str, ...] = ()

    def of(self, language: str) -> tuple[Arch, ...]:
        """The archs that bear on a source: its vendor's, or all of them for a host source."""
        return tuple(arch for arch in self.archs if language_of(arch) == language or language not in MISSING)


MISSING = {"cuda": ("no nvcc was found", nvcc.INSTALL_HINT), "hip": ("no hipcc was found", hip.INSTALL_HINT)}


def language_of(arch: Arch) -> str:
    return "cuda" if isinstance(arch, Nvidia) else "hip"


def languages_in(words: Sequence[str]) -> set[str]:
    return {"hip" if word.lower().startswith("gfx") else "cuda" for word in words if word.lower() != "native"}


def settle(words: Sequence[str], settings: Settings, compilers: Compilers, *, asked: bool) -> Requested:
    """An arch that cannot be built is an error if the user `asked` for it, and else is left out with a notice."""
    kept: list[Arch] = []
    without_compiler: dict[str, list[str]] = {}
    notices = []
    for word in [each for given in words for each in (_native(settings) if given.lower() == "native" else [given])]:
        at = getattr(word, "at", None)
        arch = None if word.lower() in KEYWORDS else parse_arch(word, at)
        language = "hip" if isinstance(arch, Amd) else "cuda"
        tool = compilers.hip() if language == "hip" else compilers.nvcc()
        if tool is None:
            if asked or settings.strict:
                raise UserError(f"arch {word} cannot be built: {MISSING[language][0]}", at, MISSING[language][1])
            without_compiler.setdefault(language, []).append(word)
        elif arch is None:
            assert isinstance(tool, nvcc.Nvcc)
            kept += tool.keywords[word.lower()]
        elif refusal := _unsupported(arch, tool):
            if asked:
                raise UserError(refusal[0], at, refusal[1])
            notices.append(f"left out a default arch: {refusal[0]}")
        else:
            kept.append(arch)
            check_features(kept, at)
    for language, left in without_compiler.items():
        notices.append(f"left out {some(left)}: {MISSING[language][0]}; {MISSING[language][1]}")
    cuda = compilers.nvcc() if any(isinstance(arch, Nvidia) for arch in kept) else None
    return Requested(normalize(kept), cuda.gpus if cuda else (), tuple(without_compiler), tuple(notices))


def _native(settings: Settings) -> list[str]:
    if not settings.native_archs:
        settings.native_archs = sorted({str(gpu.arch) for gpu in gpus.visible()})
    if not settings.native_archs:
        hint = "name the archs with --archs, as in --archs 80,90a; or set project.default_archs in the recipe"
        raise UserError("the arch is `native`, but no GPU was found", hint=hint)
    return settings.native_archs


def _unsupported(arch: Arch, tool: nvcc.Nvcc | hip.Hip) -> tuple[str, str] | None:
    if isinstance(arch, Nvidia) and isinstance(tool, nvcc.Nvcc) and not tool.supports(arch):
        hint = f"it supports {some(tool.gpus, 99)}"
        if arch.number in tool.gpus:
            hint = "the suffix f needs CUDA 12.9"
        elif _RENAMED.get(arch.number) in tool.gpus:
            hint += "; 101 is called 110 from CUDA 13 on"
        return f"nvcc {tool.version} does not support arch {arch}", hint
    if isinstance(arch, Amd) and isinstance(tool, hip.Hip) and arch.processor not in tool.processors:
        hint = f"it supports {some(tool.processors, 99)}; --hipcc names another compiler"
        return f"{tool.path} does not support arch {arch}", hint
    return None
