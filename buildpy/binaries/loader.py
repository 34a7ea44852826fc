"""Finds the libraries that the dynamic loader would load with a binary, and the symbols that it would miss."""

import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterable
from functools import cache

from buildpy.binaries import dynamic_section, elf


def libraries(path: str, otherwise: Callable[[str], str | None] = lambda _: None) -> dict[str, str | None]:
    """All that a binary needs, at any depth and nearest first: each one's file, or None if it is not found."""
    found: dict[str, str | None] = {}
    todo = [(path, list[str]())]
    for user, inherited in todo:  # the loop appends to this list
        binary = dynamic_section.read(user)
        own = [each.replace("$ORIGIN", os.path.dirname(user)) for each in binary.run_paths] if binary else []
        folders = [*os.environ.get("LD_LIBRARY_PATH", "").split(":"), *own, *inherited, f"{sys.base_prefix}/lib"]
        for name in (each for each in (binary.needed if binary else ()) if each not in found):
            files = (os.path.normpath(os.path.join(each, name)) for each in folders if each)
            found[name] = file = next(filter(os.path.isfile, files), None) or of_the_system(name) or otherwise(name)
            todo += [(file, own + inherited)] if file else []
    return found


def behind_script(path: str) -> list[str]:
    """The files that a library stands for: itself, or those that it names if it is a linker script, as libm.so is."""
    with open(path, "rb") as file:
        if (start := file.read(len(elf.MAGIC))).startswith((elf.MAGIC, b"!<")):
            return [path]
        text = re.sub(r"(?s)/\*.*?\*/", " ", os.fsdecode(start + file.read()))
    names = (re.sub(r"^-l(.*)", r"lib\1.so", it.removeprefix("-l:")) for it in re.findall(r'[^\s(),"]+', text))
    return list(filter(os.path.isfile, (os.path.join(os.path.dirname(path), name) for name in names)))


def of_the_system(name: str) -> str | None:
    return _system().get(name)


@cache
def _system() -> dict[str, str]:
    search = {"PATH": f"{os.environ.get('PATH', '')}:/sbin:/usr/sbin"}
    listed = subprocess.run("ldconfig -p", shell=True, env=search, capture_output=True, errors="replace").stdout
    return dict(reversed(re.findall(r"^\t(\S+) \(.*64.*\) => (.*)", listed, re.M)))


def not_defined_by(names: Iterable[str], files: Iterable[str | None]) -> set[str]:
    left = set(names)
    for path in filter(None, files):
        if left:
            left -= {each.name for each in dynamic_section.symbols(path) if each.is_defined}
    return left
