"""Finds the sources that must leave their batch, as a link treats their symbols otherwise in objects of their own.

A linker takes from an archive only the objects that it needs. So it lets a mock or a shared library stand in for one,
and leaves a weak reference empty; but of a batch it would take every source. And --wrap misses calls within one object.
"""

import os
import re
import subprocess
from collections import defaultdict
from collections.abc import Iterator

from buildpy.binaries import dynamic_section, loader
from buildpy.binaries.demangle import all_readable, base_name, readable
from buildpy.builddir import files, owned
from buildpy.builddir.batches import Linked

_SYMBOL = re.compile(r"^(.*): (\S+) ([A-Zwv]) ", re.M)


def overridden(linked: Linked) -> Iterator[tuple[list[str], list[str], str]]:
    """Each batch's sources, those of them that must be compiled alone, and the symbol that shows it."""
    shared = [each for each in linked.inputs if re.search(r"\.so(\.|$)", each)]
    shared += filter(None, map(loader.of_the_system, ("libc.so.6", "libm.so.6", "libstdc++.so.6")))
    elsewhere = {each.name for path in shared for each in dynamic_section.symbols(path) if each.is_defined}
    objects = "".join(f'"{each}"\n' for each in linked.inputs if each.endswith((".o", ".a")))
    command = ["nm", "--portability", "--print-file-name", "--extern-only"]
    with owned.scratch() as work:
        files.write(f"{work}/inputs", os.fsencode(objects))
        printed = subprocess.run([*command, f"@{work}/inputs"], capture_output=True, errors="replace").stdout
    holders, strong = defaultdict[str, set[str]](set), defaultdict[str, list[str]](list)
    for place, symbol, kind in _SYMBOL.findall(printed):
        member = re.split(r"[\[/]", place.removesuffix("]"))[-1]  # one object may be in two archives
        if kind != "U":
            holders[symbol].add(member)
            strong[member] += [symbol] if kind not in "WVCwv" else []
    for member, sources in (linked.batches | linked.whole).items():
        twice = [each for each in strong[member] if each in linked.wrapped]
        if member in linked.batches:
            twice += [each for each in strong[member] if len(holders[each]) > 1 or each in elsewhere]
        if twice:
            words = set(map(base_name, all_readable(twice[:20])))
            named = [it for it in sources if not words.isdisjoint(re.findall(r"\w+", os.fsdecode(files.read(it))))]
            yield sources, named or sources, readable(twice[0])
