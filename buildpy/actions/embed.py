"""Embeds binary files with the assembler's .incbin, which costs nothing, where a C array takes seconds a megabyte."""

import os
import re
from collections.abc import Sequence
from zlib import crc32

from buildpy.actions.builder import Builder
from buildpy.builddir.paths import Paths
from buildpy.errors import UserError
from buildpy.graph.actions import Artifact, Embed
from buildpy.plan.model import Target
from buildpy.toolchains.host.large_binaries import EMBEDDED

# Two libraries may embed different files of one name. So the header leads to symbols that are each file's own.
_ASSEMBLY = """\
    .section {section}.{symbol},"a",%progbits
    .weak {symbol}, {symbol}_len, {own}, {own}_len
    .type {own}, %object
    .type {own}_len, %object
    .balign 64
{own}:
    .incbin "{path}"
1:  .byte 0
    .size {own}, . - {own}
    .section .rodata.{symbol}_len,"a",%progbits
    .balign 8
{own}_len:
    .quad 1b - {own}
    .size {own}_len, 8
    .set {symbol}, {own}
    .set {symbol}_len, {own}_len
    .section .note.GNU-stack,"",%progbits
"""
_DECLARATION = """\
#if defined(BUILDPY_EMBEDS_{symbol}) && BUILDPY_EMBEDS_{symbol} != {number}
#error "another header declares {symbol} for another file; include only one of them here, or rename a file"
#endif
#define BUILDPY_EMBEDS_{symbol} {number}
extern const unsigned char {symbol}[] __asm__("{own}");
extern const size_t {symbol}_len __asm__("{own}_len");
"""
_HEADER = """\
/* Written by buildpy. Each array ends with a zero byte that its length does not count. */
#pragma once
#include <stddef.h>
#ifdef __cplusplus
extern "C" {{
#endif
{declarations}#ifdef __cplusplus
}}
#endif
"""


def header_of(target: Target, paths: Paths) -> str:
    return f"{paths.layout.gen_dir(target.name)}/{target.local_name}_embed.h"


def add(target: Target, files: Sequence[str], builder: Builder, paths: Paths) -> list[str]:
    """Returns the objects that hold `files`, which are spelled as in commands."""
    gen_dir = paths.layout.gen_dir(target.name)
    symbols: dict[str, str] = {}
    objects, declarations = [], dict[str, None]()
    for path in files:
        symbol = re.sub(r"^(?=[0-9])|[^0-9A-Za-z_]", "_", os.path.basename(path))
        if symbols.setdefault(symbol, path) != path:
            raise UserError(f"{symbols[symbol]} and {path} would both be the symbol {symbol}", target.at, "rename one")
        source = f"{gen_dir}/{symbol}.s"
        quoted = "".join(
            chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:03o}" for byte in os.fsencode(path)
        )
        own = f"{symbol}_{(number := crc32(os.fsencode(path)))}"
        builder.files[source] = _ASSEMBLY.format(section=EMBEDDED, symbol=symbol, own=own, path=quoted).encode()
        declarations[_DECLARATION.format(symbol=symbol, own=own, number=number)] = None
        output = Artifact(paths(f"{gen_dir}/{symbol}.o"), target.name)
        objects.append(builder.add(Embed(output, [paths(source), path], [paths(source)], path)))
    builder.files[header_of(target, paths)] = _HEADER.format(declarations="".join(declarations)).encode()
    return objects
