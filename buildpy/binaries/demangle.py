"""Turns a symbol's name into the one in the source."""

import subprocess
from collections.abc import Sequence


def readable(name: str) -> str:
    return all_readable([name])[0]


def all_readable(names: Sequence[str]) -> list[str]:
    # c++filt comes with the linker. Without the flag it leaves a name of over a thousand characters as it is.
    command, lines = ["c++filt", "--no-recurse-limit"], "".join(f"{name}\n" for name in names)
    found = subprocess.run(command, input=lines, capture_output=True, errors="replace").stdout.splitlines()
    return [*found, *names[len(found) :]]
