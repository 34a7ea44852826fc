"""Embeds binary files with the assembler's .incbin, which costs nothing, where a C array takes seconds a megabyte."""

import os
import re
from collections.abc import Sequence

from buildpy.actions.model import Actions, Paths, Step
from buildpy.errors import UserError
from buildpy.plan.model import Target

_ASSEMBLY = """\
    .section .rodata.{symbol},"a",%progbits
    .globl {symbol}, {symbol}_len
    .type {symbol}, %object
    .type {symbol}_len, %object
    .balign 64
{symbol}:
    .incbin "{path}"
1:  .byte 0
    .size {symbol}, . - {symbol}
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


def embed(target: Target, files: Sequence[str], gen_dir: str, paths: Paths, actions: Actions) -> list[str]:
    """Returns the objects that hold `files`, which are spelled as in commands."""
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
        actions.files[source] = _ASSEMBLY.format(symbol=symbol, path=quoted).encode()
        objects.append(paths(f"{gen_dir}/{symbol}.o"))
        actions.steps.append(Step("embed", objects[-1:], [paths(source), path], [paths(source)], title=path))
    declarations = "".join(
        f"extern const unsigned char {name}[];\nextern const size_t {name}_len;\n" for name in symbols
    )
    header = f"{gen_dir}/{target.name.removeprefix(target.scope.prefix)}_embed.h"
    actions.files[header] = _HEADER.format(declarations=declarations).encode()
    return objects
