"""Parses and matches arch selectors, such as `80..` and `gfx94*`, which say which GPUs a source is for."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import lru_cache

from msgspec import Struct

from buildpy.errors import Place, UserError, some, suggest
from buildpy.gpu.arch import AMD_GENERIC, AMD_GPUS, NVIDIA_GPUS, Amd, Arch, Nvidia, in_family, parse_arch

_HINT = "selectors look like 90, 90a, 100f, 80.., 80..89, gfx90a, 'gfx94*', nvidia or amd"


class NvidiaSelector(Struct, frozen=True):
    low: int
    high: int
    suffix: str = ""

    def covers(self, gpu: Arch) -> bool:
        if not isinstance(gpu, Nvidia):
            return False
        return in_family(gpu.number, self.low) if self.suffix == "f" else self.low <= gpu.number <= self.high


class AmdSelector(Struct, frozen=True):
    pattern: str

    def covers(self, gpu: Arch) -> bool:
        return isinstance(gpu, Amd) and fnmatchcase(gpu.processor, self.pattern)


Selector = NvidiaSelector | AmdSelector
_OPEN_END = 9999


def parse_selector(text: str, at: Place | None = None) -> Selector:
    try:
        return _parse(text.strip().lower())
    except UserError as error:
        raise UserError(error.cause, at, error.hint) from None


@lru_cache(maxsize=1024)
def _parse(word: str) -> Selector:
    if word == "nvidia":
        return NvidiaSelector(0, _OPEN_END)
    if word == "amd":
        return AmdSelector("*")
    if re.fullmatch(r"gfx[0-9a-f]*[*?][0-9a-f*?]*", word):
        return AmdSelector(word)
    low, dots, high = word.partition("..")
    if dots and (low or high):
        span = NvidiaSelector(_range_end(low, word) if low else 0, _range_end(high, word) if high else _OPEN_END)
        if span.low > span.high:
            raise UserError(f"the range '{word}' is empty", hint=f"write {high}..{low}")
        return span
    arch = _arch(word, word)
    if isinstance(arch, Amd) and arch.features:
        raise UserError(f"the selector '{word}' names a feature", hint=f"{arch.processor} covers it with any features")
    if isinstance(arch, Nvidia) and arch.ptx:
        raise UserError(f"the selector '{word}' asks for PTX", hint=f"write {arch.code}; --archs decides on PTX")
    return selector_of(arch)


def _arch(part: str, word: str) -> Arch:
    try:
        return parse_arch(part)
    except UserError:
        raise UserError(f"unknown arch '{word}'", hint=_HINT) from None


def _range_end(part: str, word: str) -> int:
    arch = _arch(part, word)
    if isinstance(arch, Amd) or arch.suffix or arch.ptx:
        raise UserError(f"the range '{word}' must run between plain NVIDIA archs", hint=_HINT)
    return arch.number


def selector_of(arch: Arch) -> Selector:
    if isinstance(arch, Amd):
        return AmdSelector(arch.processor)
    return NvidiaSelector(arch.number, arch.number, arch.suffix)


def covered(gpu: Arch, selectors: tuple[Selector, ...], *, wholly: bool = True) -> bool:
    """Whether the selectors cover a GPU. A generic target counts by all its members, or by any if not `wholly`."""
    if isinstance(gpu, Amd):
        # Only its own name selects a generic target as such: gfx9-generic must not pass 'gfx9?*' by spelling alone.
        if gpu.processor in AMD_GENERIC and AmdSelector(gpu.processor) not in selectors:
            members = (covered(Amd(member), selectors) for member in AMD_GENERIC[gpu.processor])
            return all(members) if wholly else any(members)
        if any(gpu.processor in members and AmdSelector(name) in selectors for name, members in AMD_GENERIC.items()):
            return True
    return any(selector.covers(gpu) for selector in selectors)


def is_familiar(selector: Selector) -> bool:
    """Whether a selector is a range, a pattern or a GPU that buildpy knows. Any other may be a typo."""
    if isinstance(selector, NvidiaSelector):
        return selector.low != selector.high or selector.low in NVIDIA_GPUS
    return selector.pattern in AMD_GENERIC or selector.pattern in AMD_GPUS or bool(set(selector.pattern) & set("*?"))


def check_unfamiliar(selector: Selector, text: str, at: Place, supported: Sequence[Arch]) -> None:
    """Refuse a selector for an unknown GPU, unless the compiler, which may be newer than buildpy, supports it."""
    if any(map(selector.covers, supported)):
        return
    if isinstance(selector, NvidiaSelector):
        hint = f"the known ones are {some(NVIDIA_GPUS, 99)}; a range such as {selector.low}.. can name a later one"
    else:
        hint = suggest(text, [*AMD_GPUS, *map(str, supported)])
    raise UserError(f"unknown arch '{text}'", at, hint)
