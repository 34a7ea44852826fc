"""Prints the figures of kernels, worst first, with what has changed."""

import os
from collections import Counter
from collections.abc import Callable, Sequence

from buildpy.builddir.results import Kernel
from buildpy.errors import some
from buildpy.kernels import names
from buildpy.kernels.measure import NEW, Pair


def worst_first(kernel: Kernel) -> tuple[int, int, int, str, str]:
    return -kernel.all_spill_bytes, -kernel.registers, -kernel.stack_bytes, kernel.name, kernel.arch


def size(number: int) -> str:
    return f"{number / 1024:.3g} KB" if 10240 <= abs(number) < 1000 << 10 else f"{number} B" if number else "0"


def text(pairs: Sequence[Pair]) -> str:
    kernels = [now for now, _ in pairs]
    short = names.shortened({each.name for each in kernels})
    columns = {
        "kernel": [short[now.name] + (" (new)" if before is NEW else "") for now, before in pairs],
        "arch": [each.arch for each in kernels],
        "registers": _cells(pairs, "registers", str),
    }
    if any(each.scalar_registers is not None for each in kernels):
        columns["SGPRs"] = _cells(pairs, "scalar_registers", str)
    columns["spills"] = _cells(pairs, "all_spill_bytes", size)
    columns |= {name: _cells(pairs, f"{name}_bytes", size) for name in ("stack", "shared", "code")}
    columns["threads"] = _cells(pairs, "threads", str)
    if all(each.scalar_registers is not None for each in kernels):
        titles = {"registers": "VGPRs", "stack": "scratch", "shared": "LDS"}
        columns = {titles.get(title, title): cells for title, cells in columns.items()}
    if len(sources := {each.source for each in kernels}) > 1:
        common = len(os.path.commonpath([os.path.dirname(each) for each in sources if each[:3] == "../"] or [""]))
        columns["source"] = [each.source[common + 1 :] if each.source[:3] == "../" else each.source for each in kernels]
    if max(Counter(source for source, _ in {(each.source, each.targets[0]) for each in kernels}).values()) > 1:
        columns["target"] = [some(each.targets, 2) for each in kernels]
    form = "  ".join(f"{{:<{max(map(len, (title, *cells)))}}}" for title, cells in columns.items())
    return "".join(form.format(*row).rstrip() + "\n" for row in (columns, *zip(*columns.values(), strict=True)))


def _cells(pairs: Sequence[Pair], field: str, show: Callable[[int], str]) -> list[str]:
    cells = []
    for kernel, before in pairs:
        now = getattr(kernel, field)
        then = now if before is None or before is NEW else getattr(before, field)
        change = "" if now == then else " (new)" if not then else f" ({'+' * (now > then)}{show(now - then)})"
        cells.append("" if now is None else show(now) + change)
    return cells
