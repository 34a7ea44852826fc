"""Parses and prints amounts of memory, such as 512M."""

import re

from buildpy.errors import Place, UserError

GIB = 1 << 30


def parse_size(text: str, at: Place | None = None) -> int:
    found = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?) ?([kmgt])(?:i?b)?", text.strip().lower())
    if not found or not float(found[1]):
        raise UserError(f"'{text}' is not a size", at, "write a number and a unit, such as 512M or 6G")
    return int(float(found[1]) * 1024 ** ("kmgt".index(found[2]) + 1))


def show_size(size: float) -> str:
    return f"{size / (1 << 30):.1f} GB" if size >= 1 << 30 else f"{size / (1 << 20):.0f} MB"


def size_as_text(size: str | float | None) -> str | None:
    """A size from the Python API as text. A number counts bytes."""
    return f"{int(size) >> 20}M" if isinstance(size, int | float) else size
