"""A copy of build.ninja for one run, with other pools and another order.

Neither is part of a command, so the copy shares ninja's logs, and going between the two rebuilds nothing.
"""

import os
import re
from collections.abc import Callable, Mapping, Sequence

from buildpy.store import files
from buildpy.store.layout import Layout
from buildpy.writers import head_start, quoting

NAME = "scheduled.ninja"
_COMPILE = re.compile(r"^(build ((?:[^$:\n]|\$.)+): .*\n  flags = .*\n)  pool = .*\n", re.M)
_CHAIN = re.compile(r"^(?:build .*: head_start .*\n|default .*\n)", re.M)


def write(
    layout: Layout,
    seconds: Callable[[str], float],
    pools: Mapping[str, tuple[str, int]],
    favoured: Sequence[str],
) -> tuple[str, list[str]]:
    """`pools` gives each compile's pool and its depth. Returns the copy's path, and goals to put before the user's."""
    parts = _COMPILE.split(os.fsdecode(files.read(layout.manifest)))
    by_spelling = {quoting.path(output): output for output in pools}
    edges = [(by_spelling[name], edge) for edge, name in zip(parts[1::3], parts[2::3], strict=True)]
    lines = [_CHAIN.sub("", "".join(parts[::3]))]
    lines += [f"pool run_{name}\n  depth = {depth}\n" for name, depth in sorted(set(pools.values()))]
    edges.sort(key=lambda edge: -seconds(edge[0]))
    lines += [f"{edge}  pool = run_{pools[output][0]}\n" for output, edge in edges]
    state = os.path.relpath(layout.state(""), layout.ninja_dir)
    goals = []
    if favoured:
        longest = sorted(favoured, key=lambda output: -seconds(output))
        chain, end = head_start.chain(f"{state}/first", layout.state("first"), longest)
        lines.append(chain)
        goals.append(end)
    files.write(layout.state(NAME), os.fsencode("".join(lines)))
    return f"{state}/{NAME}", goals
