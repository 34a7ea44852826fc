"""Embeds binary files with the assembler's .incbin, which costs nothing, where a C array takes seconds a megabyte."""

import os
import re
from collections.abc import Sequence

from buildpy.actions.builder import Builder
from buildpy.builddir.paths import Paths
from buildpy.errors import UserError
from buildpy.graph.actions import Artifact, Embed
from buildpy.plan.model import Target
from buildpy.toolchains.host.large_binaries import EMBEDDED

_ASSEMBLY = """\
    .section {section}.{symbol},"a",%progbits
    .globl {symbol}, {symbol}_len
    .type {symbol}, %object
    .type {symbol}_len, %object
    .balign 64
{symbol}:
    .incbin "{path}"
1:  .byte 0
    .size {symbol}, . - {symbol}
    .section .rodata.{symbol}_len,"a",%progbits
    .balign 8
{symbol}_len:
    .quad 1b - {symbol}
    .size {symbol}_len, 8
    .section .note.GNU-stack,"",%progbits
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
    objects = []
    for path in files:
        symbol = re.sub(r"^(?=[0-9])|[^0-9A-Za-z_]", "_", os.path.basename(path))
        if symbols.setdefault(symbol, path) != path:
            raise UserError(f"{symbols[symbol]} and {path} would both be the symbol {symbol}", target.at, "rename one")
        source = f"{gen_dir}/{symbol}.s"
        quoted = "".join(
            chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:03o}" for byte in os.fsencode(path)
        )
        builder.files[source] = _ASSEMBLY.format(section=EMBEDDED, symbol=symbol, path=quoted).encode()
        output = Artifact(paths(f"{gen_dir}/{symbol}.o"), target.name)
        objects.append(builder.add(Embed(output, [paths(source), path], [paths(source)], path)))
    declarations = "".join(
        f"extern const unsigned char {name}[];\nextern const size_t {name}_len;\n" for name in symbols
    )
    builder.files[header_of(target, paths)] = _HEADER.format(declarations=declarations).encode()
    return objects
