"""Finds each arch's device code in the containers that nvcc and clang put into an object."""

import mmap
import os
import re
import struct
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from buildpy.binaries import elf
from buildpy.gpu.arch import Arch, Nvidia, parse_arch

_FATBIN = struct.pack("<IHH", 0xBA55ED50, 1, 16)  # its magic number, version and header's size
_PTX, _MACHINE_CODE = 1, 2  # kinds of a fatbin's entry
_LZ4, _ZSTD, _SUFFIXES = 0x2000, 0x8000, {0x100000: "a", 0x200000: "f"}  # its flags
_BUNDLE = b"__CLANG_OFFLOAD_BUNDLE__"
_COMPRESSED = re.compile(rb"CCOB([\x01-\x0f])\0([\0\x01])\0")  # with its version, and zlib or zstd
_HEADER_SIZES = {1: 20, 2: 24, 3: 32}
Data = bytes | mmap.mmap


class _Entry(NamedTuple):
    arch: Arch
    is_ptx: bool
    start: int
    size: int
    flags: int = 0
    packed_size: int = 0
    unpacked_size: int = 0
    is_opaque: bool = False  # it is neither PTX nor machine code, but for link-time optimization


def sizes(path: str, archs: Sequence[Arch]) -> Counter[str]:
    """Bytes by arch, for the `archs` that the file was compiled for. Compressed HIP bundles are not read."""
    found: Counter[str] = Counter()
    if not os.path.isfile(path) or not os.path.getsize(path):
        return found
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        for entry in _entries(data, archs):
            found[str(entry.arch)] += entry.size
    return found


def machine_code(data: bytes, archs: Sequence[Arch]) -> Iterator[tuple[Arch, bytes]]:
    """The ELF images in an object, in a container by itself, or the file itself if it is one."""
    if data.startswith(elf.MAGIC) and elf.Elf(data).machine in elf.GPUS:
        yield archs[0], data
        return
    for whole in (data, *(() if isinstance(archs[0], Nvidia) else unpacked_bundles(data))):
        for entry in _entries(whole, archs):
            if not entry.is_ptx and (image := _unpack(entry, whole)).startswith(elf.MAGIC):
                yield entry.arch, image


def images(data: bytes) -> Iterator[tuple[str, bytes]]:
    """Each image in the containers of a file, unpacked, with its arch's name. The archs need not be known."""
    any_nvidia = [Nvidia(number, "", True, True) for number in range(30, 200)] if _FATBIN in data else []
    for whole in (data, *unpacked_bundles(data)):
        named = (found.decode() for found in set(re.findall(rb"amdhsa-+(gfx[0-9a-f]+(?::\w+[+-])*)", whole)))
        of_vendors: list[Sequence[Arch]] = [any_nvidia, list(map(parse_arch, named))]
        for archs in filter(None, of_vendors):
            for entry in _entries(whole, archs):
                yield entry.arch.code, b"" if entry.is_opaque else _unpack(entry, whole)


def unpacked_bundles(data: bytes, limit: int = 0) -> Iterator[bytes]:
    """Each compressed HIP bundle, or its first `limit` bytes. Raises ValueError for one that cannot be read."""
    for found in _COMPRESSED.finditer(data):
        import zstandard

        if (header := _HEADER_SIZES.get(found[1][0])) is None:
            raise ValueError("a later version of the format")
        packed = memoryview(data)[found.start() + header :]
        try:
            if found[2] == b"\0":
                yield zlib.decompressobj().decompress(packed, limit)
            elif limit:
                yield zstandard.ZstdDecompressor().stream_reader(packed).read(limit)
            else:
                yield zstandard.ZstdDecompressor().decompressobj().decompress(packed)
        except (zlib.error, zstandard.ZstdError) as error:
            raise ValueError(error) from None


def _unpack(entry: _Entry, data: bytes) -> bytes:
    if entry.flags & _ZSTD:
        import zstandard

        return zstandard.decompress(data[entry.start : entry.start + entry.packed_size], entry.unpacked_size)
    if entry.flags & _LZ4:
        from lz4 import block  # type: ignore[import-untyped]

        return bytes(block.decompress(data[entry.start : entry.start + entry.packed_size], entry.unpacked_size))
    return data[entry.start : entry.start + entry.size]


def _entries(data: Data, archs: Sequence[Arch]) -> Iterator[_Entry]:
    nvidia = [arch for arch in archs if isinstance(arch, Nvidia)]
    with suppress(struct.error):  # bytes that only look like a container
        yield from _fatbin_entries(data, nvidia) if nvidia else _bundle_entries(data, archs)


def _fatbin_entries(data: Data, archs: Sequence[Nvidia]) -> Iterator[_Entry]:
    at = 0
    while (at := data.find(_FATBIN, at)) >= 0:
        (length,) = struct.unpack_from("<Q", data, at + 8)
        at, end = at + 16, at + 16 + length
        while at < end:
            kind, header, size, packed, number, flags, unpacked = struct.unpack_from("<H2xIQI8xI8xQ8xQ", data, at)
            suffix = "".join(letter for flag, letter in _SUFFIXES.items() if flags & flag)
            fitting = [each for each in archs if each.number == number and (each.ptx if kind == _PTX else each.real)]
            # Some versions of nvcc leave out the suffix's flag, so a match is preferred but not required.
            for arch in sorted(fitting, key=lambda each: each.suffix != suffix)[:1]:
                yield _Entry(
                    arch, kind != _MACHINE_CODE, at + header, size, flags, packed, unpacked, kind > _MACHINE_CODE
                )
            at += max(header + size, 32)


def _bundle_entries(data: Data, archs: Sequence[Arch]) -> Iterator[_Entry]:
    start, by_name = data.find(_BUNDLE), {str(arch).encode(): arch for arch in archs}
    # With rdc, the magic string appears only in the names of sections; skip those.
    while start >= 0 and data[start + len(_BUNDLE) : start + len(_BUNDLE) + 4] in (b"hip-", b"hipv", b"host"):
        start = data.find(_BUNDLE, start + 1)
    if start < 0:
        return
    (entries,), at = struct.unpack_from("<Q", data, start + len(_BUNDLE)), start + len(_BUNDLE) + 8
    for _ in range(entries):
        offset, size, length = struct.unpack_from("<QQQ", data, at)
        if (named := re.search(rb"gfx.*", data[at + 24 : at + 24 + length])) and named[0] in by_name:
            yield _Entry(by_name[named[0]], False, start + offset, size)
        at += 24 + length
