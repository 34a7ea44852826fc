"""Turns a symbol's name into the one in the source."""

import subprocess


def readable(name: str) -> str:
    # c++filt comes with the linker.
    return subprocess.run(["c++filt", "--", name], capture_output=True, errors="replace").stdout.strip() or name
