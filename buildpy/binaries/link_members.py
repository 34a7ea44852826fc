"""The objects of a mixed-arch link, as its check sees them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from itertools import combinations
from typing import TypeVar

from buildpy.binaries import device_code, dynamic_section, elf
from buildpy.binaries.meanings import Meanings
from buildpy.binaries.statics.library_names import is_foreign, is_of_library
from buildpy.builddir import files
from buildpy.builddir.mixed_archs import ISOLATED, Launchers, LinkedObject, Part
from buildpy.gpu.arch import Arch

_SYMBOL_NUMBER = re.compile(rb"\x04\x0a\x08\x00....", re.S)  # in the attribute that places a kernel's parameters
_OF_A_KERNEL = (".text", ".nv.constant", ".nv.global.init", ".rodata", ".data")  # sections
_Name = TypeVar("_Name")


class Member:
    def __init__(self, listed: LinkedObject, part: Part) -> None:
        self.listed, self.part, self.kind = listed, part, (listed.archs, listed.variant)
        self.launchers = files.load(listed.report, Launchers, "run `buildpy clean`") if listed.report else Launchers()

    def file(self) -> elf.Elf | None:
        data = files.read(self.listed.path)
        return elf.Elf(data) if data.startswith(elf.MAGIC) else None  # a link-time optimizer may have its own format

    def _images(self) -> Iterator[tuple[Arch, elf.Elf]]:
        """Not kept, as the images of all of a link's objects may be large."""
        found = device_code.machine_code(files.read(self.listed.path), self.listed.archs)
        return ((arch, elf.Elf(image)) for arch, image in found)

    @cached_property
    def needed(self) -> set[str]:
        return file.needed() if (file := self.file()) else set()

    @cached_property
    def defined(self) -> set[str]:
        return file.defined() if (file := self.file()) else set()

    @cached_property
    def used(self) -> set[str]:
        """The symbols that it refers to by name, of its own too."""
        if not (file := self.file()):
            return set()
        numbers = {number for table in file.of_type(elf.RELA) for _, _, number, _ in file.relocations(table)}
        return {file.name_at(file.symbols[each].name) for each in numbers}

    def _visible(self, binding: int) -> dict[str, bytes]:
        """Its definitions that the link can see, with their bytes."""
        file, library = self.file(), self.part.shared_library
        found = dict(file.definitions([binding], with_hidden=self.part.is_inside) if file else ())
        return {name: data for name, data in found.items() if not library or name in _exported(library)}

    @cached_property
    def ordinary(self) -> dict[str, bytes]:
        """Its visible functions and variables that are not inline."""
        return self._visible(elf.GLOBAL)

    @cached_property
    def replaceable(self) -> dict[str, bytes]:
        """Its visible weak functions and vtables, as of explicit instantiations, by the names that others use."""
        found = self._visible(elf.WEAK)
        meant = {it: it.replace("_ZTV", "_Z", 1) for it in found if it in self.functions or it.startswith("_ZTV")}
        named = (it for it, own in meant.items() if not (ISOLATED in it or is_foreign(own) or is_of_library(own)))
        return {name: found[name] for name in sorted(named)}

    @cached_property
    def _meanings(self) -> Meanings:
        return Meanings(elf.Elf(files.read(self.listed.path)))

    def meaning_of(self, name: str) -> bytes:
        """For a symbol that it defines on the host."""
        return self._meanings.of(name)

    @cached_property
    def code(self) -> dict[tuple[Arch, str], bytes]:
        """Its machine code and data for the GPU, by arch and section."""
        return {
            (arch, name): file.contents(number)
            for arch, file in self._images()
            for name, number in file.section_numbers().items()
            if name.startswith(_OF_A_KERNEL)
        }

    @cached_property
    def around_code(self) -> dict[tuple[Arch, str], object]:
        """What else makes a kernel what it is: the symbols that it uses, its shared memory and its launch bounds."""
        found: dict[tuple[Arch, str], object] = {}
        for arch, file in self._images():
            for name, number in file.section_numbers().items():
                section = file.sections[number]
                if name.startswith((".rel.text.", ".rela.text.")):
                    used = memoryview(file.contents(number)).cast("I")[3 :: section.entry_size // 4]
                    found[arch, name] = sorted(file.name_at(file.symbols[each].name) for each in used)
                elif name.startswith((".nv.shared.", ".nv.info.")):
                    found[arch, name] = (
                        section.size if ".shared." in name else _SYMBOL_NUMBER.sub(b"", file.contents(number))
                    )
        return found

    def _of_the_project(self, found: Iterable[tuple[str, bytes]]) -> dict[str, bytes]:
        return {name: data for name, data in found if not (is_foreign(name) or is_of_library(name))}

    @cached_property
    def merged(self) -> dict[str, bytes]:
        """What the link keeps one definition of, and isolation has not copied; each with its bytes."""
        file, copied = self.file(), {name.partition(ISOLATED)[0] for name in self.defined if ISOLATED in name}
        found = self._of_the_project(file.definitions(elf.MERGEABLE, with_hidden=self.part.is_inside) if file else ())
        return {name: data for name, data in found.items() if name.partition(ISOLATED)[0] not in copied}

    @cached_property
    def functions(self) -> set[str]:
        file = self.file()
        return {file.name_at(it.name) for it in file.symbols if it.type == elf.FUNCTION} if file else set()

    @cached_property
    def merged_on_device(self) -> dict[str, list[bytes]]:
        """Likewise for the device link, with the bytes for each arch. Its kernels have a check of their own."""
        found = defaultdict[str, list[bytes]](list)
        for _, image in self._images() if self.file() and self.listed.rdc and self.part.is_device_linked else ():
            for name, data in self._of_the_project(image.definitions(elf.MERGEABLE)).items():
                found[name] += [data] * (name + self.launchers.suffix not in self.defined)
        return found

    @property
    def has_images(self) -> bool:
        """Machine code for the GPU. With link-time optimization, only the device link makes it."""
        return next(self._images(), None) is not None

    def has_other_kernels(self, other: "Member") -> bool:
        """Whether it matters whose kernels a shared symbol leads to. Two sources with equal archs should agree."""
        if self.listed.archs != other.listed.archs:
            return True
        is_same_source = self.listed.shares_a_source_with(other.listed)
        return is_same_source and (not self.code or sorted(self.code.values()) != sorted(other.code.values()))

    def __str__(self) -> str:
        variant = f"; variant {self.listed.variant}" if self.listed.variant else ""
        about = f"{', '.join(map(str, self.listed.archs))}{variant}".removeprefix("; ")
        return f"{self.listed.source} ({about})" if about else self.listed.source


@cache
def _exported(library: str) -> set[str]:
    return {each.name for each in dynamic_section.symbols(library) if each.is_defined}


def pairs(symbols: dict[Member, dict[_Name, bool]]) -> Iterator[tuple[_Name, Member, Member]]:
    """Each symbol that two objects with different archs, or of different variants, define.

    Objects in two binaries clash only if neither hides it.
    """
    holders = defaultdict(list)
    for member, names in symbols.items():
        for name in names:
            holders[name].append(member)
    for name, found in holders.items():
        if len({each.kind for each in found}) > 1:
            unlike = {
                (each.kind, each.part.list, each.listed.source if each.part.is_whole else each): each
                for each in found[:200]
            }
            for first, second in combinations(unlike.values(), 2):
                is_hidden = symbols[first][name] or symbols[second][name]
                meet = not is_hidden or (first.part.is_inside and second.part.is_inside)
                if meet and first.kind != second.kind:
                    yield name, first, second


def taken_by_link(members: list[Member]) -> set[Member]:
    """The objects that the link may take. From an archive it takes only those that define a missing symbol."""
    taken = new = {each for each in members if each.part.is_whole}
    needed: set[str] = set()
    defined: set[str] = set()
    while new:
        needed.update(*(each.needed for each in new))
        defined.update(*(each.defined for each in new))
        missing = needed - defined
        new = {each for each in members if each not in taken and not missing.isdisjoint(each.defined)}
        taken = taken | new
    return taken
