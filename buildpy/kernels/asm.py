"""Shows the code of kernels with their source lines, or how it differs from a revision's."""

import difflib
import linecache
import os
import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from msgspec import Struct

from buildpy.binaries import listings
from buildpy.binaries.listings import Line
from buildpy.builddir import files
from buildpy.builddir.layout import is_inside, relative
from buildpy.errors import UserError, some
from buildpy.gpu.arch import Arch
from buildpy.kernels import names
from buildpy.kernels.units import Unit
from buildpy.kernels.workbench import Workbench
from buildpy.toolchains import device_side

_SYMBOL = re.compile(r"[\w$]*_(?:INTERNAL|GLOBAL__N)_[\w$]*|__nv_static_[\w$]+")  # these hold a hash of their file


class Function(Struct):
    name: str
    symbol: str
    arch: str
    unit: Unit
    lines: list[Line]


def functions(bench: Workbench, units: Sequence[Unit], *, as_ptx: bool) -> list[Function]:
    jobs = [(unit, arch) for unit in units for arch in unit.archs if arch.HAS_PTX or not as_ptx]
    if units and not jobs:
        raise UserError(f"{units[0].source} is built for {units[0].archs[0]}, which has no PTX", hint="leave out --ptx")
    programs = {  # before any compile, which may take long
        (unit, arch): listings.disassembler(arch, _files_of_compiler(bench, unit))
        for unit, arch in (() if as_ptx else jobs)
    }
    linked = {
        unit for unit in units if unit.links and not as_ptx and device_side.is_left_to_the_link(unit.action.flags)
    }
    bench.build(unit.holders[0] for unit in linked)

    def listed(unit: Unit, arch: Arch) -> list[Function]:
        if unit in linked:
            held = files.read(bench.folder.paths.absolute(unit.action.output.path))
            images = [image for each, image in bench.images(unit.holders[0]) if each.code == arch.code]
        else:
            images = [bench.compile(unit, arch, as_ptx=as_ptx, with_lines=True)[0]]
        found: listings.Listings = {}
        for image in filter(None, images):
            if as_ptx:
                found |= listings.of_ptx(image.decode(errors="replace"))
            else:
                found |= listings.of_machine_code(image, arch, programs[unit, arch])
        symbols = [each for each in found if unit not in linked or each.encode() + b"\0" in held]
        named = sorted(names.of_symbols(symbols).items(), key=lambda pair: pair[1])
        return [Function(name, symbol, arch.code, unit, found[symbol]) for symbol, name in named]

    return [each for found in bench.for_each(jobs, listed) for each in found]


def _files_of_compiler(bench: Workbench, unit: Unit) -> list[str]:
    return list(map(bench.folder.paths.absolute, bench.graph.tools[unit.action.role].files))


def _titles(shown: Sequence[Function]) -> list[str]:
    short = names.shortened({each.name for each in shown})
    is_many = len({each.unit.targets[0] for each in shown}) > 1
    return [
        f"{short[each.name]}, for {each.arch}" + (f", in {some(each.unit.targets, 2)}" if is_many else "")
        for each in shown
    ]


def text(shown: Sequence[Function], root: str, ninja_dir: str) -> Iterator[str]:
    for function, title in zip(shown, _titles(shown), strict=True):
        yield f"// ==== {title}"
        for origin, lines in groupby(function.lines, lambda line: line.origin):
            if origin and origin[1]:
                path = os.path.normpath(os.path.join(ninja_dir, origin[0]))
                name = relative(path, root) if is_inside(path, root) else os.path.basename(path)
                yield f"// {name}:{origin[1]}  {linecache.getline(path, origin[1]).strip()}".rstrip()
            for line in lines:
                note = f"  // {line.note}" if line.note else ""
                yield line.text if line.text.endswith(":") else f"  {line.address:>6}  {line.text}{note}"
        yield ""


def difference(old: Sequence[Function], new: Sequence[Function], revision: str) -> Iterator[str]:
    left = list(old)
    for function, title in zip(new, _titles(new), strict=True):
        alike = [each for each in old if (each.name, each.arch) == (function.name, function.arch)]
        before = max(alike, key=lambda each: bool({*each.unit.targets} & {*function.unit.targets}), default=None)
        left = [each for each in left if each not in alike]
        yield from _difference(before.lines if before else [], function.lines, title, revision)
    for function, title in zip(left, _titles(left), strict=True):
        yield from _difference(function.lines, [], title, revision)


def _difference(old: Sequence[Line], new: Sequence[Line], title: str, revision: str) -> Iterator[str]:
    return difflib.unified_diff(_evened(old), _evened(new), f"{title}, at {revision}", title, lineterm="")


def _evened(lines: Sequence[Line]) -> list[str]:
    """Without addresses and padding. Labels are numbered within the function, as they are across the whole file."""
    texts = [_SYMBOL.sub("SYMBOL", line.text) for line in lines]
    used = {label for each in texts if not each.endswith(":") for label in listings.LABEL.findall(each)}
    texts = [each for each in texts if not each.endswith(":") or each[:-1] in used]
    while texts and re.match(r"NOP|s_nop|s_code_end", texts[-1]):
        texts.pop()
    labels = {each[:-1]: f"L{number}" for number, each in enumerate(each for each in texts if each.endswith(":"))}
    return [listings.LABEL.sub(lambda found: labels.get(found[0], found[0]), each) for each in texts]
