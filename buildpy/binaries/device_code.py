"""Measures the size of each arch's device code in an object, from the containers that nvcc and clang embed."""

import mmap
import os
import re
import struct
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress

from buildpy.gpu.arch import Arch, Nvidia

_FATBIN = struct.pack("<IHH", 0xBA55ED50, 1, 16)  # its magic number, version and header's size
_BUNDLE = b"__CLANG_OFFLOAD_BUNDLE__"
_PTX = 1  # the kind of a fatbin's entry


def sizes(path: str, archs: Sequence[Arch]) -> Counter[str]:
    """Bytes by arch, for the `archs` that the file was compiled for. Compressed HIP bundles are not read."""
    found: Counter[str] = Counter()
    if not os.path.isfile(path) or not os.path.getsize(path):
        return found
    nvidia = {str(arch): arch for arch in archs if isinstance(arch, Nvidia)}
    with (
        open(path, "rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
        suppress(struct.error),  # bytes that only look like a container
    ):
        for number, is_ptx, size in _fatbin_entries(data) if nvidia else ():
            for name, each in nvidia.items():
                if each.number == number and (each.ptx if is_ptx else each.real):
                    found[name] += size
                    break
        for name, size in () if nvidia else _bundle_entries(data):
            if name in map(str, archs):
                found[name] += size
    return found


def _fatbin_entries(data: mmap.mmap) -> Iterator[tuple[int, bool, int]]:
    at = 0
    while (at := data.find(_FATBIN, at)) >= 0:
        (length,) = struct.unpack_from("<Q", data, at + 8)
        at, end = at + 16, at + 16 + length
        while at < end:
            kind, header, size, number = struct.unpack_from("<H2xIQ12xI", data, at)
            yield number, kind == _PTX, size
            at += max(header + size, 32)


def _bundle_entries(data: mmap.mmap) -> Iterator[tuple[str, int]]:
    start = data.find(_BUNDLE)
    # With rdc there is no bundle, and the mark starts the names of sections.
    if start < 0 or data[start + len(_BUNDLE) : start + len(_BUNDLE) + 4] in (b"hip-", b"hipv", b"host"):
        return
    (entries,), at = struct.unpack_from("<Q", data, start + len(_BUNDLE)), start + len(_BUNDLE) + 8
    for _ in range(entries):
        size, length = struct.unpack_from("<8xQQ", data, at)
        if named := re.search(rb"gfx.*", data[at + 24 : at + 24 + length]):
            yield named[0].decode(errors="replace"), size
        at += 24 + length
