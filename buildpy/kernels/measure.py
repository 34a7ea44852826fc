"""Finds the figures of each kernel, and those that it had before the last change."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cache

from msgspec.structs import asdict, replace

from buildpy.binaries import kernel_figures
from buildpy.binaries.demangle import base_name
from buildpy.binaries.kernel_figures import Figures
from buildpy.builddir import files
from buildpy.builddir.files import Signature
from buildpy.builddir.results import Kernel
from buildpy.building.dry_run import has_work
from buildpy.gpu import occupancy
from buildpy.gpu.arch import Arch
from buildpy.kernels import names
from buildpy.kernels.history import History, Version
from buildpy.kernels.units import Unit
from buildpy.kernels.workbench import Workbench

Pair = tuple[Kernel, Kernel | None]  # now, and before. A new kernel in a known source has `NEW`.
NEW = Kernel(
    name="", symbol="", source="", arch="", registers=0, spill_bytes=0, stack_bytes=0, shared_bytes=0, code_bytes=0
)


class Meter:
    def __init__(self, bench: Workbench) -> None:
        self._bench, self._folder = bench, bench.folder
        self._history = cache(lambda unit: History(self._folder, unit))
        self._figures = cache(self._read)

    def measure(self, units: Sequence[Unit]) -> list[Pair]:
        """A named file has only its device side compiled, unless its object is up to date or must be linked."""
        self.as_built(units)  # so that there is something to compare with
        layout = self._folder.layout
        built = [each for each in units if not each.is_named or each.links or not has_work(layout, each.holders)]
        self._bench.build(path for each in built for path in each.holders)
        unread = [(unit, arch) for unit in built for arch in unit.archs if not self._take_from_build(unit, arch, True)]
        unbuilt = set(units).difference(built)
        jobs = [*unread, *((unit, arch) for unit in unbuilt for arch in unit.archs)]
        for (unit, arch), kernels in zip(jobs, self._bench.for_each(jobs, self.compiled), strict=True):
            version = Version(kernels, self._text(unit), self._holders(unit), unit not in unbuilt)
            self._history(unit).add(arch.code, version)
        pairs: list[Pair] = []
        for unit in units:
            for arch in unit.archs:
                latest, earlier = self._history(unit).latest(arch.code), self._history(unit).earlier(arch.code)
                before = {each.name: each for each in earlier.kernels} if earlier else {}
                for each in latest.kernels if latest else ():
                    now = each if each.targets == unit.targets or unit.links else replace(each, targets=unit.targets)
                    pairs.append((now, before.get(each.name, NEW) if earlier else None))
        return pairs

    def as_built(self, units: Sequence[Unit]) -> list[Kernel]:
        """The kernels in the build's files as they are, stale or not. Nothing is compiled."""
        found = []
        for unit in units:
            for arch in unit.archs if all(signature for _, signature in self._holders(unit)) else ():
                if self._take_from_build(unit, arch, False) and (latest := self._history(unit).latest(arch.code)):
                    found += latest.kernels
        return found

    def compiled(self, unit: Unit, arch: Arch) -> list[Kernel]:
        image, spills = self._bench.compile(unit, arch)
        figures = kernel_figures.read(image, arch) if image else []
        for each in figures:
            each.spill_bytes, each.refill_bytes = spills.get(each.symbol, (each.spill_bytes, each.refill_bytes))
        named = names.of_symbols(each.symbol for each in figures)
        return [_kernel(each, named[each.symbol], unit.source, unit.targets, arch) for each in figures]

    def _text(self, unit: Unit) -> Signature:
        return files.signature(self._folder.paths.absolute(unit.path))

    def _holders(self, unit: Unit) -> list[tuple[str, Signature]]:
        return [(path, files.signature(self._folder.paths.absolute(path))) for path in unit.holders]

    def _take_from_build(self, unit: Unit, arch: Arch, is_current: bool) -> bool:
        """Bring the history up to date with the build's files. False if they do not tell all."""
        history, holders = self._history(unit), self._holders(unit)
        latest, text = history.latest(arch.code), self._text(unit) if is_current else None
        if latest and latest.holders == holders and (not is_current or latest.is_of_holders):
            if is_current and latest.text != text:
                history.add(arch.code, replace(latest, text=text))
            return True
        kernels: dict[tuple[str, int], Kernel] = {}
        for holder in holders:
            figures, named = self._figures(*holder)
            if (own := self._own(unit, figures.get(arch.code), named)) is None:
                return False
            for each in own:
                kernel = _kernel(each, named[each.symbol], unit.source, [], arch)
                targets = kernels.setdefault((kernel.name, kernel.checksum), kernel).targets
                targets += [self._bench.graph.artifact(holder[0]).owner] if unit.links else unit.targets
        if unit.links:  # a device link drops the kernels that nothing launches
            path, linked = unit.action.output.path, {name for name, _ in kernels}
            figures, named = self._figures(path, files.signature(self._folder.paths.absolute(path)))
            for each in self._own(unit, figures.get(arch.code), named) or ():
                if (name := named[each.symbol]) not in linked:
                    kernels[name, each.checksum] = _kernel(each, name, unit.source, unit.targets, arch)
        history.add(arch.code, Version(list(kernels.values()), text, holders, True))
        return True

    def _read(self, holder: str, _: Signature) -> tuple[dict[str, list[Figures]], dict[str, str]]:
        found: dict[str, list[Figures]] = defaultdict(list)
        for arch, image in self._bench.images(holder):
            found[arch.code] += kernel_figures.read(image, arch)
        return found, names.of_symbols(each.symbol for figures in found.values() for each in figures)

    def _own(self, unit: Unit, figures: list[Figures] | None, named: dict[str, str]) -> list[Figures] | None:
        """Those of a file's kernels that come from a unit's source. None if only a compile can tell."""
        absolute, flags = self._folder.paths.absolute, unit.action.flags
        if figures is None:  # a compiler may leave no code of a source with no kernel
            return None if flags.binary or (flags.rdc and not unit.links) else []
        if unit.links:  # an object holds the name of each kernel that it registers
            held = files.read(absolute(unit.action.output.path))
            figures = [each for each in figures if each.symbol.encode() + b"\0" in held]
        elif not all(each.are_spills_known for each in figures):
            return None
        if not unit.action.members:
            return figures
        texts = {path: set(re.findall(rb"\w+", files.read(absolute(path)))) for path in unit.action.members}
        own = []
        for each in figures:
            word = base_name(named[each.symbol]).encode()
            users = [path for path, words in texts.items() if word in words]
            if len(users) != 1 and not unit.links:
                return None
            own += [each] if unit.path in (users or texts) else []
        return own


def _kernel(figures: Figures, name: str, source: str, targets: list[str], arch: Arch) -> Kernel:
    values = asdict(figures)
    lanes, bound, _ = values.pop("lanes"), values.pop("bound"), values.pop("are_spills_known")
    return Kernel(
        name=name,
        source=source,
        arch=arch.code,
        targets=targets,
        threads=occupancy.largest_block(arch, figures.registers, lanes),
        warps=occupancy.warps(arch, figures.registers, figures.shared_bytes, lanes, bound),
        **values,
    )
