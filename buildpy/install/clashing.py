"""Makes a user's link fail if it joins two installed libraries whose kernels buildpy's own link would refuse to mix.

The libraries are fine one at a time, so they are installed. Each gets a linker script that asserts the other's absence.
"""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from zlib import crc32

from buildpy.binaries.check_link import clashing
from buildpy.builddir.folder import Folder
from buildpy.builddir.install import PREFIX, Install
from buildpy.builddir.layout import target_path
from buildpy.builddir.mixed_archs import LinkedObject
from buildpy.graph.actions import Isolate
from buildpy.install.packages import closure


def guard(stored: Install, project: str, names: Sequence[str], folder: Folder) -> dict[str, str]:
    """Add the scripts to the parts' link flags. Returns the text of each, by its path from the prefix."""
    exported = [name for name in closure(stored, names, lambda part: part.user_deps) if stored.parts[name].is_linked]
    if len(exported) < 2 or not stored.toolkit_folders:
        return {}
    graph, absolute = folder.graph(), folder.paths.absolute
    objects = defaultdict[str, list[LinkedObject]](list)
    for name in closure(stored, exported, lambda part: part.deps):
        for step in map(graph.steps.__getitem__, graph.nodes[name].steps if name in graph.nodes else ()):
            if isinstance(step, Isolate) and os.path.isfile(report := absolute(step.report)):
                made = step.output
                objects[name].append(
                    LinkedObject(absolute(made.path), step.title, made.archs, made.rdc, report, variant=step.variant)
                )
    pairs = clashing(objects, [name for name in exported if not stored.parts[name].description.is_shared_library])
    scripts = {}
    for name in exported if pairs else ():
        held, lines = closure(stored, [name], lambda part: part.deps), []
        for pair, cause in pairs.items():
            for own, other in (pair, pair[::-1]):
                if own in held and other not in held:
                    message = re.sub(r'["\\]', "'", f"{pair[0]} and {pair[1]} cannot be linked together: {cause}")
                    lines += [f"{_mark(project, own)} = 1;", f'ASSERT(!DEFINED({_mark(project, other)}), "{message}")']
        if lines:
            path = stored.folders(f"lib/{project}/{target_path(name)}/alone.ld")
            scripts[path] = "".join(f"{line}\n" for line in lines)
            stored.parts[name].link_flags += (f"-Wl,{PREFIX}{path}",)
    return scripts


def _mark(project: str, name: str) -> str:
    return f"__buildpy_has_{crc32(f'{project} {name}'.encode())}"
