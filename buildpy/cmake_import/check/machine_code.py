"""Reduces objects and binaries to what they do: code, data and symbols, without names that depend on paths."""

import re
import struct
from collections import Counter
from collections.abc import Iterator
from hashlib import blake2b

from buildpy.binaries import demangle, device_code, elf
from buildpy.cmake_import.check.sides import Sides
from buildpy.errors import some

_INIT_ARRAY = 14  # a type of section
_FILE = 4  # a type of symbol
# nvcc and clang give the private names of a source a hash of its path or of its command, and nvcc its process's number.
_HASHED = re.compile(
    rb"(?<=_)[0-9a-f]{8}(?=_\d+_\w)|(?<=_cu_)[0-9a-f]{8}(_\d+)?|(?<=tmpxft_)[0-9a-f_]{17}|(?<=[_.])[0-9a-f]{14,16}(?![0-9a-f])"
)
_HOLDS_DEVICE_CODE = re.compile(r"\.nv_fatbin|__nv_relfatbin|\.hip_fatbin|__CLANG_OFFLOAD|\.llvm\.offloading").match
_OF_THE_DEVICE = re.compile(r"\.text|\.nv\.(constant|global\.init|shared)|\.rodata|\.data").match
_OWN_TO_A_LINK = re.compile(r"_?_(bss_start|edata|end|fatbin\w*|cudaRegisterLinkedBinary\w*|hip_\w*|sti_\w*)").fullmatch


def of_file(data: bytes, sides: Sides) -> Counter[tuple[str, bytes]]:
    """The parts of an object, or of a file of device code: each one's name, and a digest of its contents."""
    parts: Counter[tuple[str, bytes]] = Counter()
    if data.startswith(elf.MAGIC):
        parts.update(_sections(elf.Elf(data), sides))
    for arch, image in device_code.images(data):
        if image.startswith(elf.MAGIC):
            parts.update((f"{name} for {arch}", digest) for name, digest in _sections(elf.Elf(image), sides))
        elif b".version" in image[:4096]:
            code = re.sub(rb"(?m)^\s*(//|\.file|\.loc).*\n|\.section\s+\.debug[^}]*}", b"", image.rstrip(b"\0"))
            parts[f"the PTX for {arch}", _digest(code, sides)] += 1
        else:  # code for link-time optimization, whose form is not published
            parts[f"the code for {arch}", b""] += 1
    return parts or Counter([("its bytes", _digest(data, sides))])


def _sections(file: elf.Elf, sides: Sides) -> Iterator[tuple[str, bytes]]:
    names = file.section_names()
    on_gpu, targets = file.machine in elf.GPUS, {file.sections[each].info: each for each in file.of_type(elf.RELA)}
    for number, section in enumerate(file.sections):
        name = names[number]
        is_loaded = _OF_THE_DEVICE(name) if on_gpu else section.flags & elf.ALLOCATED
        if is_loaded and section.size and not _HOLDS_DEVICE_CODE(name) and name != "__nv_module_id":
            contents = struct.pack("<Q", section.size) if section.type == elf.NO_BITS else file.contents(number)
            for offset, kind, index, addend in file.relocations(targets[number]) if number in targets else ():
                symbol = file.symbols[index]
                named = file.name_at(symbol.name) or names[symbol.section]
                contents += f"\n{offset} {kind} {named} {addend * (not _HOLDS_DEVICE_CODE(named))}".encode()
            yield _plain(name), _digest(contents, sides)


def _plain(name: str) -> str:
    return _HASHED.sub(b"#", name.encode()).decode()


def _digest(data: bytes, sides: Sides) -> bytes:
    for folder in (sides.model.build, sides.place.out):
        data = data.replace(folder.encode(errors="surrogateescape"), b"BUILD")
    return blake2b(_HASHED.sub(b"#", data), digest_size=12).digest()


def differences(theirs: bytes, ours: bytes, sides: Sides) -> Iterator[str]:
    first, second = of_file(theirs, sides), of_file(ours, sides)
    if names := list(dict.fromkeys(name for name, _ in (first - second) + (second - first))):
        shown = demangle.all_readable([name.replace(".text.", "") for name in names[:3]])
        yield f"the objects differ in {some([*(name[:100] for name in shown), *names[3:]], 3)}"


def symbols(data: bytes) -> set[str]:
    """What a linked file or an archive defines for others, with the size of each. Weak symbols depend on the link."""
    found = set()
    for file in (elf.Elf(each) for each in members(data)):
        for symbol in file.symbols:
            name = file.name_at(symbol.name)
            is_strong = symbol.binding not in (elf.LOCAL, elf.WEAK) and symbol.section != elf.UNDEFINED
            if is_strong and symbol.type in (elf.FUNCTION, elf.OBJECT) and not _OWN_TO_A_LINK(name) and "@" not in name:
                found.add(f"{_plain(name)} ({symbol.size} B)")
    return found


def start_up(data: bytes) -> list[tuple[str, str]]:
    """The functions that a linked file runs before main, in their order, each with the name of its source."""
    file = elf.Elf(data) if data.startswith(elf.MAGIC) else None
    if not file:
        return []
    named, source = {}, ""
    for symbol in file.symbols:
        if symbol.type == _FILE:
            source = re.sub(r"^tmpxft_\w+-\d+_(.*?)(\.compute_\w+)?\.cudafe1\.cpp", r"\1.cu", file.name_at(symbol.name))
        elif symbol.type == elf.FUNCTION and not _OWN_TO_A_LINK(name := file.name_at(symbol.name)):
            named[symbol.value] = (source if symbol.binding == elf.LOCAL else name, _plain(name))
    filled = {offset: addend for table in file.of_type(elf.RELA) for offset, _, _, addend in file.relocations(table)}
    found = []
    for number in file.of_type(_INIT_ARRAY):
        for at, address in enumerate(memoryview(file.contents(number)).cast("Q")):
            found.append(named.get(filled.get(file.sections[number].address + 8 * at, address)))
    return [each for each in found if each and not re.search("cudaRegister|hip_module_ctor", each[1])]


def members(data: bytes) -> Iterator[bytes]:
    """The objects of an archive; or else the file itself."""
    if data.startswith(elf.MAGIC):
        yield data
    at = 8 if data.startswith(b"!<arch>\n") else len(data)
    while at + 60 <= len(data):
        size = int(data[at + 48 : at + 58])
        if data.startswith(elf.MAGIC, at + 60):
            yield data[at + 60 : at + 60 + size]
        at += 60 + size + size % 2
