"""Sorts a package's flags into recipe keys, so that each compiler gets them in its own spelling."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from msgspec import Struct

from buildpy.staleness import tracked
from buildpy.toolchains import common_flags
from buildpy.toolchains.installed_packages import Option, in_plain_spelling
from buildpy.toolchains.languages import LANGUAGES

_takes_a_flag = re.compile(r"-X\w+|-mllvm|--\w+-options").fullmatch


class Package(Struct):
    compile: dict[str, list[str]]  # by language
    link: list[str]


def keys_of(package: Package) -> dict[str, Any]:
    keys: dict[str, list[Any]] = {
        key: [] for key in ("system_include_dirs", "force_includes", "defines", "std", "host_flags")
    }
    options = _by_language(package.compile)
    for option in dict.fromkeys(each for own in options.values() for each in own if each[0].startswith("-std=")):
        keys["std"].append(option[0].removeprefix("-std="))
    for number, (language, own) in enumerate(options.items()):
        for option in (each for each in own if not each[0].startswith("-std=")):
            if not all(option in each for each in options.values()):
                keys.setdefault(f"{language}_flags", []).extend(option)
            elif not number:
                _add_common(keys, option)
    folders = [os.path.normpath(word[2:]) for word in package.link if word.startswith("-L")]
    keys["libs"] = [_library(word, folders) for word in package.link]
    return {key: tuple(values) for key, values in keys.items()}


def _add_common(keys: dict[str, list[Any]], option: Option) -> None:
    text = "".join(option)
    if text.startswith(("-I", "-isystem")):
        keys["system_include_dirs"].append(os.path.normpath(text.removeprefix("-isystem").removeprefix("-I")))
    elif text.startswith("-D"):
        name, equals, value = text[2:].partition("=")
        keys["defines"].append((name, value if equals else None))
    elif option[0] == "-include":
        keys["force_includes"] += option[1:]
    else:
        keys["host_flags"] += option


def _by_language(words: Mapping[str, Sequence[str]]) -> dict[str, list[Option]]:
    """Each in the host compiler's spelling, if it is for that. The plan alone names the archs."""
    found = {
        name: [each for each in _options(words[name]) if not common_flags.names_archs(each[0])] for name in LANGUAGES
    }
    return in_plain_spelling(found)


def _options(words: Iterable[str]) -> list[Option]:
    found: list[Option] = []
    for word in words:
        if found and (not word.startswith(("-", "@")) or (len(found[-1]) == 1 and _takes_a_flag(found[-1][0]))):
            found[-1] += (word,)
        else:
            found.append((word,))
    return found


def _library(word: str, folders: list[str]) -> str:
    """Turn -lNAME into a path where possible, so that it gets a run path and a change to it relinks."""
    if not word.startswith("-l"):
        return word
    paths = (f"{folder}/lib{word[2:]}.{kind}" for folder in folders for kind in ("so", "a"))
    return next((path for path in paths if tracked.is_file(path)), word)
