"""Makes a user's link fail if it joins two installed libraries whose kernels buildpy's own link would refuse to mix.

The libraries are fine one at a time, so they are installed. Each gets a linker script that asserts the other's absence.
"""

import os
import re
from collections.abc import Sequence
from zlib import crc32

from msgspec.structs import replace

from buildpy.binaries.check_link import clashing
from buildpy.builddir.folder import Folder
from buildpy.builddir.install import PREFIX, Install
from buildpy.builddir.layout import target_path
from buildpy.install.packages import closure


def guard(stored: Install, project: str, names: Sequence[str], folder: Folder) -> dict[str, str]:
    """Add the scripts to the parts' link flags. Returns the text of each, by its path from the prefix."""
    exported = [name for name in closure(stored, names, lambda part: part.user_deps) if stored.parts[name].is_linked]
    if len(exported) < 2 or not stored.isolated:
        return {}
    absolute = folder.paths.absolute
    objects = {
        name: [
            replace(each, path=absolute(each.path), report=absolute(each.report))
            for each in stored.isolated.get(name, ())
            if os.path.isfile(absolute(each.report))
        ]
        for name in closure(stored, exported, lambda part: part.deps)
    }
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
