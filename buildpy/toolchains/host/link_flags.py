"""Parses the link flags that a user wrote, to find which words are files and which are libraries."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from enum import Enum, auto

from msgspec import Struct

from buildpy.errors import place_of

# Options of GNU ld, gold, lld and the compiler drivers, without their dashes. The value of these is a file to read.
_READS = (
    r"T|dT|c|R|(default-|version-|mri-)?script|just-symbols|specs|f?plugin|in-implib|ld-path"
    r"|f(auto-profile|profile-(instr-|sample-)?use)|lto-sample-profile|sample-profile|[^lL].*-(file|\w*list)"
)
# The value of these is a name, a number, a folder or a file to write, even where a file of that name exists.
_NOT_READ = (
    r"[abefhlmouyzABFGILOPY]|exclude-(libs|symbols)|soname|wrap|defsym|entry|init|fini|undefined(-glob)?"
    r"|require-defined|(ignore-unresolved|trace|export-dynamic)-symbol|auxiliary|filter|(dep)?audit|dynamic-linker"
    r"|rpath(-link)?|library(-path)?|sysroot|output|o?format|architecture|section-start|T(bss|data|text(-segment)?)"
    r"|hash-style|sort-section|orphan-handling|unresolved-symbols|plugin-opt|mllvm|keep-unique"
    r"|Map|dependency-file|out-implib|print-(map|symbol-counts|symbol-order|archive-stats)|why-extract|reproduce"
    r"|opt-remarks-filename|time-trace-file"
)
USUAL_FOLDERS = ("/usr/local/lib", "/usr/local/lib64", "/usr/lib", "/usr/lib64")  # that an install fills
_LIBRARY = re.compile(r"-l|[^-].*\.(a|so[.\d]*)$").match
_FOR_LIBRARIES = re.compile(
    r"-[lL]|-rpath|-pthread$|-f(openmp|sanitize|profile)|--coverage|-stdlib=|-B(static|dynamic)$"
    r"|--((start|end)-group|(push|pop)-state)$|[^-].*\.(a|so[.\d]*)$"
).match
_BRACKET = re.compile(r"-(Bstatic|start-group|push-state|whole-archive)").search  # opens a run of libraries
_ENDS_WHOLE = re.compile(r"-(no-whole-archive|pop-state)").search


class _Meaning(Enum):
    FILE = auto()
    NOT_A_FILE = auto()
    UNKNOWN = auto()  # the value of an option that neither list has


class _Value(Struct, frozen=True):
    """A part of a flag that is not an option's name."""

    flag: int
    start: int
    end: int
    meaning: _Meaning


def spell_files(flags: Sequence[str], spell: Callable[[str, str], str | None]) -> list[str]:
    """The flags, with each file that the link reads put through `spell(flag, file)`. None leaves it as it is."""
    result = list(flags)
    for value in reversed(list(_values(flags))):  # from the end, so that earlier offsets still hold
        flag = flags[value.flag]
        text = flag[value.start : value.end]
        is_file = value.meaning is _Meaning.FILE or (value.meaning is _Meaning.UNKNOWN and text.startswith("/"))
        if is_file and text and (spelled := spell(flag, text)):
            result[value.flag] = result[value.flag][: value.start] + spelled + result[value.flag][value.end :]
    return result


def path_of(flag: str, name: str, root: str) -> str:
    """The absolute path of a file that a flag names. It starts from the recipe in which the flag is written."""
    at = place_of(flag)
    return os.path.normpath(os.path.join(os.path.dirname(at.name) if at else root, name))


def around_deps(flags: Sequence[str], of_deps: Sequence[str]) -> tuple[Sequence[str], Sequence[str], Sequence[str]]:
    """The flags that go before the objects, before the deps' libraries, and after those.

    A dep's archive that they link whole must come first, or the linker would take its members twice.
    """
    if not (rest := flags[(cut := _first_library(flags)) :]):
        return flags, (), ()
    start = next((at for at, flag in enumerate(rest) if _BRACKET(flag)), len(rest))
    opening = ",".join(rest[start : start + 1 + ("push-state" in "".join(rest[start : start + 1]))])
    end = max((at + 1 for at, flag in enumerate(rest) if _ENDS_WHOLE(flag)), default=0)
    if (
        end <= start
        or not re.search(r"(?<!no)-whole-archive", opening)
        or _names(rest[start:end]).isdisjoint(_names(of_deps))
    ):
        return flags[:cut], (), rest
    start -= bool(start) and rest[start - 1] == "-Xlinker"
    return flags[:cut], rest[start:end], [*rest[:start], *rest[end:]]


def _names(words: Sequence[str]) -> set[str]:
    """The file names of the libraries that they may mean."""
    return {os.path.basename(path) for word in words for path in library_files(word, [""], "")}


def _first_library(flags: Sequence[str]) -> int:
    """Its index. Flags from there on must follow the objects, or the linker would skip them."""
    if not any(map(_LIBRARY, flags)):
        return len(flags)
    names = {value.flag for value in _values(flags) if value.meaning is _Meaning.NOT_A_FILE and value.start == 0}
    libraries = [index for index, flag in enumerate(flags) if _LIBRARY(flag) and index not in names]
    if not libraries:
        return len(flags)
    index = min([libraries[0], *(index for index, flag in enumerate(flags) if _BRACKET(flag))])
    return index - 1 if index and flags[index - 1] == "-Xlinker" else index


def _words(flags: Sequence[str]) -> Iterator[tuple[int, int, str]]:
    """Each word that the driver or the linker sees, with the number of its flag and its offset there."""
    for number, flag in enumerate(flags):
        if flag.startswith("-Wl,"):
            yield from ((number, found.start(), found[0]) for found in re.finditer(r"(?<=,)[^,]+", flag))
        elif flag != "-Xlinker":
            yield number, 0, flag


def _values(flags: Sequence[str]) -> Iterator[_Value]:
    awaited = None  # the meaning of the next word, after an option that takes it as its value
    for number, start, word in _words(flags):
        end = start + len(word)
        if awaited:
            yield _Value(number, start, end, awaited)
            awaited = None
        elif word.startswith("@"):
            yield _Value(number, start + 1, end, _Meaning.FILE)
        elif not word.startswith("-"):
            yield _Value(number, start, end, _Meaning.FILE)
        else:
            option, equals, value = word.replace("-plugin-opt=", "-", 1).partition("=")
            meaning = _meaning(option.lstrip("-"))
            if equals:
                yield _Value(number, end - len(value), end, meaning)
            elif meaning is _Meaning.UNKNOWN:
                if word.startswith("-T"):
                    yield _Value(number, start + 2, end, _Meaning.FILE)
            elif not option.startswith("-f") or option in (
                "-f",
                "-fini",
            ):  # a driver's -fNAME never takes the next word
                awaited = meaning


def _meaning(option: str) -> _Meaning:
    if re.fullmatch(_NOT_READ, option):
        return _Meaning.NOT_A_FILE
    return _Meaning.FILE if re.fullmatch(_READS, option) else _Meaning.UNKNOWN


def for_libraries(flags: Sequence[str]) -> list[str]:
    """What is left of each flag without the words that shape the linked file: those that name or find libraries."""
    kept, keeps_value = [""] * len(flags), False
    names = {(value.flag, value.start) for value in _values(flags) if value.meaning is _Meaning.NOT_A_FILE}
    for number, start, word in _words(flags):
        if keeps_value or (_FOR_LIBRARIES(word) and (number, start) not in names):
            kept[number] = f"{kept[number] or '-Wl'},{word}" if start else word
            if "-Xlinker" in flags[number - 1 : number]:
                kept[number - 1] = "-Xlinker"
        keeps_value = not keeps_value and word in ("-L", "-l", "-rpath", "-rpath-link")
    return kept


def wrapped(flags: Sequence[str]) -> list[str]:
    """The symbols of the linker's --wrap."""
    words = ",".join(flag for flag in flags if flag != "-Xlinker")
    return re.findall(r",--?wrap[=,](?:-Wl,)?([^,]+)", f",{words}")


def exports_symbols(flags: Sequence[str]) -> bool:
    return bool(re.search(r"(^|,)(-rdynamic|-E(,|$)|--?export-dynamic|--?dynamic-list)", ",".join(flags)))


def looks_symbols_up(flags: Sequence[str]) -> bool:
    """Whether a module, or a sanitizer's runtime, may find a program's symbol by its name."""
    return exports_symbols(flags) or any(each.startswith("-fsanitize=") for each in flags)


def searched_folders(flags: Sequence[str]) -> list[str]:
    """The folders of -L."""
    return list(dict.fromkeys(re.findall(r"(?:\0|\0-Wl,)-L[\0,]?([^\0]+)", "\0".join(["", *flags]))))


def library_files(flag: str, folders: Sequence[str], root: str) -> list[str]:
    """The libraries that a word of a link may mean."""
    found = []
    for word in flag.split(",") if flag.startswith("-Wl,") else [flag]:
        if word.startswith("-l"):
            names = [word[3:]] if word.startswith("-l:") else [f"lib{word[2:]}.so", f"lib{word[2:]}.a"]
            found += [f"{folder}/{name}" for folder in folders for name in names]
        elif re.fullmatch(r"[^-].*\.(a|so[.\d]*)", word):
            found.append(str(path_of(flag, word, root)))
    return found


def named_libraries(words: Sequence[str], folders: Sequence[str]) -> Iterator[list[str]]:
    """For each -l of a link, the files that it may mean, in the linker's order. `folders` follow those of -L."""
    folders = [*searched_folders(words), *folders]
    return (library_files(word, folders, "") for word in dict.fromkeys(words) if re.match(r"(-Wl,(.*,)?)?-l", word))
