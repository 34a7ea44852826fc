"""Reads what each kernel needs from its machine code: NVIDIA's cubin, or AMD's code object."""

import struct
from collections import Counter, defaultdict
from collections.abc import Iterator
from zlib import crc32

import msgspec
from msgspec import Struct

from buildpy.binaries import elf
from buildpy.binaries.elf import Elf
from buildpy.gpu.arch import Arch, Nvidia

# Attributes in a cubin's .nv.info sections.
_MAX_THREADS, _EXACT_THREADS, _FRAME, _STACK, _REGISTERS, _TOOLKIT, _NOTES = 0x5, 0x10, 0x11, 0x12, 0x2F, 0x37, 0x55
_FIRST_WITH_NOTES = 126  # from CUDA 12.6 on, ptxas marks each instruction that spills or refills a register
_SPILL, _STORE, _LOAD = 1, 0x387, 0x983  # the kind of such a note; and the opcodes of STL and LDL
_WIDTHS = (1, 1, 2, 2, 4, 8, 16, 32)  # bytes, by an instruction's field
_ENTRY, _RESERVED_SHARED = 0x10, 1024
_AMD_METADATA = 32  # the type of a note


class Figures(Struct, kw_only=True):
    symbol: str
    registers: int
    stack_bytes: int
    shared_bytes: int
    code_bytes: int
    checksum: int  # of its code
    spill_bytes: int = 0  # stored, by each thread
    refill_bytes: int = 0
    called_spill_bytes: int = 0  # in the functions that it calls
    are_spills_known: bool = True
    bound: int = 0  # its own limit on the threads of a block
    lanes: int = 32
    accumulators: int | None = None  # these three are AMD's
    scalar_registers: int | None = None
    scalar_spills: int | None = None


def read(image: bytes, arch: Arch) -> list[Figures]:
    return list(_of_cubin(Elf(image), arch) if isinstance(arch, Nvidia) else _of_code_object(Elf(image)))


def _attributes(data: bytes) -> Iterator[tuple[int, bytes]]:
    at = 0
    while at < len(data):
        form, attribute, size = struct.unpack_from("<BBH", data, at)
        at += 4
        if form == 4:  # the others hold their value in place of a size
            yield attribute, data[at : at + size]
            at += size


def _of_cubin(file: Elf, arch: Nvidia) -> Iterator[Figures]:
    sections = file.section_numbers()
    common = {
        (attribute, int.from_bytes(value[:4], "little")): int.from_bytes(value[4:8], "little")
        for attribute, value in _attributes(file.contents(sections.get(".nv.info", 0)))
    }
    calls = defaultdict(set)
    for caller, called in struct.iter_unpack("<ii", file.contents(sections.get(".nv.callgraph", 0))):
        calls[caller].add(called)
    inner = defaultdict(list)  # a function that is not inlined may lie in its caller's section
    for symbol in file.symbols:
        if symbol.type == elf.FUNCTION and symbol.value:
            inner[symbol.section].append(symbol.value)

    def own_attributes(number: int) -> list[tuple[int, bytes]]:
        name = file.name_at(file.symbols[number].name)
        return list(_attributes(file.contents(sections.get(f".nv.info.{name}", 0))))

    def spills(number: int) -> Counter[tuple[int, bool]]:
        """Bytes, by opcode and by whether they are in the function itself."""
        section, found = file.symbols[number].section, Counter[tuple[int, bool]]()
        notes = b"".join(value for attribute, value in own_attributes(number) if attribute == _NOTES)
        code = file.contents(section) if notes else b""
        end = min(inner[section], default=len(code))
        for kind, offset in struct.iter_unpack("<II", notes[: len(notes) // 8 * 8]):
            if kind == _SPILL and offset + 16 <= len(code):
                low, high = struct.unpack_from("<QQ", code, offset)
                found[low & 0xFFF, offset < end] += _WIDTHS[high >> 9 & 7]
        return found

    for number, symbol in enumerate(file.symbols):
        if symbol.type != elf.FUNCTION or not symbol.other & _ENTRY or symbol.section <= 0:
            continue
        name, own, spilled = file.name_at(symbol.name), dict(own_attributes(number)), spills(number)
        reached, todo = {number}, [number]
        while todo:
            todo += (new := {each for each in calls[todo.pop()] if 0 < each < len(file.symbols)} - reached)
            reached |= new
        called = (spills(each) for each in reached - {number} if file.symbols[each].section != symbol.section)
        shared = file.sections[sections.get(f".nv.shared.{name}", 0)].size
        has_reserved = arch.number >= 90 and file.is_linked and shared >= _RESERVED_SHARED
        frame, stack = common.get((_FRAME, number), 0), common.get((_STACK, number), 0)
        x, y, z = struct.unpack("<III", own.get(_MAX_THREADS) or own.get(_EXACT_THREADS) or bytes(12))
        has_notes = int.from_bytes(own.get(_TOOLKIT, b""), "little") >= _FIRST_WITH_NOTES and arch.number >= 70
        yield Figures(
            symbol=name,
            registers=common.get((_REGISTERS, number), file.sections[symbol.section].info >> 24),
            stack_bytes=max(frame, stack if stack < 1 << 31 else 0),  # recursion makes it unknown
            shared_bytes=shared - (_RESERVED_SHARED if has_reserved else 0),
            code_bytes=file.sections[symbol.section].size,
            checksum=crc32(file.contents(symbol.section)),
            spill_bytes=spilled[_STORE, True],
            refill_bytes=spilled[_LOAD, True],
            called_spill_bytes=spilled[_STORE, False] + sum(each[_STORE, True] for each in called),
            are_spills_known=has_notes or not frame,
            bound=x * y * z,
        )


def _of_code_object(file: Elf) -> Iterator[Figures]:
    functions = {file.name_at(each.name): each for each in file.symbols if each.type == elf.FUNCTION}
    for kind, text in file.notes():
        for each in msgspec.msgpack.decode(text).get("amdhsa.kernels", ()) if kind == _AMD_METADATA else ():
            symbol = functions[each[".name"]]
            start, bound = symbol.value - file.sections[symbol.section].address, each[".max_flat_workgroup_size"]
            yield Figures(
                symbol=each[".name"],
                registers=each[".vgpr_count"],
                stack_bytes=each[".private_segment_fixed_size"],
                shared_bytes=each[".group_segment_fixed_size"],
                code_bytes=symbol.size,
                checksum=crc32(file.view(symbol.section)[start : start + symbol.size]),
                spill_bytes=4 * each.get(".vgpr_spill_count", 0),
                bound=bound if bound < 1024 else 0,  # the default
                lanes=each[".wavefront_size"],
                accumulators=each.get(".agpr_count", 0),
                scalar_registers=each[".sgpr_count"],
                scalar_spills=each.get(".sgpr_spill_count", 0),
            )
