"""gcc and clang, for C and C++."""

import os
import re

from msgspec import Struct

from buildpy.toolchains import probe as probing
from buildpy.toolchains.unit import OPTIMIZATION, Unit

NAMES = {"c": ("cc", "gcc", "clang"), "cxx": ("c++", "g++", "clang++")}
_X = {"c": "c", "cxx": "c++"}


class Host(Struct, frozen=True):
    path: str
    id: str  # gcc or clang
    version: str
    files: tuple[str, ...]  # a change to one of these is a change of compiler


def probe(path: str, language: str) -> Host:
    (works, macros), (_, back_end) = probing.run_all(
        [[path, "-x", _X[language], "-E", "-dM", os.devnull], [path, "-print-prog-name=cc1plus"]]
    )
    values = dict(re.findall(r"#define __(GNUC\w*|clang_\w+)__ (\d+)", macros))
    if not works or "GNUC" not in values:
        hint = f"name gcc or clang with --{'cc' if language == 'c' else 'cxx'}"
        raise probing.failure(f"{path} does not work as a {_X[language].upper()} compiler", macros, hint)
    is_clang = "clang_major" in values
    parts = (
        ("clang_major", "clang_minor", "clang_patchlevel") if is_clang else ("GNUC", "GNUC_MINOR", "GNUC_PATCHLEVEL")
    )
    # The driver may be a wrapper that stays the same when the compiler behind it is upgraded.
    files = (path, back_end.strip()) if back_end.startswith("/") else (path,)
    return Host(path, "clang" if is_clang else "gcc", ".".join(values.get(part, "0") for part in parts), files)


def sibling_c_compiler(cxx: str) -> str:
    folder, name = os.path.split(cxx)
    return os.path.join(folder, name.replace("clang++", "clang").replace("g++", "gcc").replace("c++", "cc"))


def code_flags(unit: Unit) -> list[str]:
    """Flags for the host's code generator, in every language."""
    flags = ["-fPIC"] if unit.pic else []
    if unit.visibility:
        flags.append(f"-fvisibility={unit.visibility}")
    return flags


def preprocessor_flags(unit: Unit) -> list[str]:
    flags = [*unit.macros_and_folders]
    for folder in unit.system_include_dirs:
        flags += ("-isystem", folder)
    for header in unit.force_includes:
        flags += ("-include", header)
    return flags


def compile_flags(tool: Host, unit: Unit) -> list[str]:
    std = [f"-std={unit.std}"] if unit.std else []
    start = ["-x", _X[unit.language], *preprocessor_flags(unit), *unit.weak_flags, *OPTIMIZATION[unit.build_type]]
    return start + std + code_flags(unit) + [*unit.host_flags, *unit.flags]


def response_flag(tool: Host, path: str) -> str:
    """Before gcc 14 the driver writes a response file's contents out again for cc1plus, and fails on their length."""
    return f"@{path}" if tool.id == "clang" else f"-Wp,@{path}"
