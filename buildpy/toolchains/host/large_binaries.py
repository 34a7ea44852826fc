"""Lets one binary hold more than 2 GB of device code or embedded files.

Code on x86-64 reaches its data by 32-bit distances, and a linker puts these sections between the two. Moved to the end
they do no harm, as the runtimes and the project's code reach them through pointers.
"""

import re
from collections.abc import Sequence

EMBEDDED = ".rodata.embedded"
# A page of its own keeps it read-only, and out of the segment that holds .bss.
SCRIPT = f"""\
SECTIONS {{
  .nv_fatbin ALIGN(CONSTANT(MAXPAGESIZE)) + CONSTANT(MAXPAGESIZE) : {{ *(.nv_fatbin) }}
  __nv_relfatbin : {{ *(__nv_relfatbin) }}
  .hip_fatbin : {{ *(.hip_fatbin) }}
  .embedded : {{ *({EMBEDDED}.*) }}
}} INSERT AFTER .bss;
""".encode()
_OWN_SCRIPT = re.compile(r"(-Wl,|-Wl,.*,)?(-T|--script\b)|-r$|-static-pie$").match


def linker_takes_script(version_text: str) -> bool:
    """Whether a linker accepts SCRIPT. gold and mold have no INSERT."""
    return bool(re.search(r"^GNU ld|\bLLD \d", version_text, re.M))


def applies(by_default: bool, flags: Sequence[str]) -> bool:
    """Whether to add SCRIPT to a link. `by_default` holds unless the user's `flags` choose a linker or a script."""
    if any(map(_OWN_SCRIPT, flags)):
        return False
    chosen = [flag for flag in flags if flag.startswith(("-fuse-ld=", "--ld-path="))]
    return bool(re.search(r"(bfd|lld)[-\d]*$", chosen[-1])) if chosen else by_default
