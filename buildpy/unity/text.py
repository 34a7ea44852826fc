"""Cuts the text of a source, with or without its headers, into the declarations at the level of namespaces."""

import os
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from buildpy.unity.declaration import Declaration, Kind

_LINE_MARKER = re.compile(r'^# [0-9]+ "(.*)"(.*)\n', re.M)
_OUTSIDE_BODIES, _INSIDE_BODIES = re.compile(r"""[{}();"'#]""").search, re.compile(r"""[{}"'#]""").search
_LITERAL = r"""(?<=R)"([^()\s"]*)\((?s:.*?)\)\1"|"(?:\\.|[^"\\\n])*"|'(?:\\.[^'\n]*|[^'\\\n])'"""
_SKIPPED = re.compile(rf"{_LITERAL}|#.*|.").match
_NOT_CODE = re.compile(rf"{_LITERAL}|(?P<gone>//.*|/\*(?s:.*?)\*/|^[ \t]*#(?:.*\\\r?\n)*.*)", re.M)
_OPENS_SCOPE = re.compile(r'\s*(?:(?:inline\s+)?namespace\b\s*([\w:]*)[^=]*|extern\s*"C(?:\+\+)?"\s*)').fullmatch
_BROUGHT = re.compile(r"(?m)^using std::(\w+);").findall  # as <math.h> does with the overloads of <cmath>
_GOES_ON = re.compile(r"\s*(?:[,;{(]|catch\b)").match
_MAY_DEFINE_A_STATIC = re.compile(r"\b(?:static (?:\w+ )*inline|inline (?:\w+ )*static)\b").search
# Pragmas that change no code, or only the statement that follows.
_HARMLESS = re.compile(
    r"#\s*(?!\s|pragma)|#\s*pragma\s+(?:once|message|warning|mark|(end)?region|(no)?unroll|ivdep|(push|pop)_macro"
    r"|(omp|acc)(?!\s+(declare|begin|threadprivate|requires|routine))"
    r"|nv_(diag|exec_check)|diag_|hd_warning|(GCC|clang)\s+(diagnostic|system_header|warning|poison|unroll|ivdep|loop))"
).match
_C_HEADERS = (
    "aio alloca assert complex cpio ctype dirent dlfcn elf endian err errno error execinfo fcntl features "
    "features-time64 fenv fnmatch getopt glob grp iconv inttypes langinfo libgen libintl limits link locale malloc "
    "math memory netdb poll pthread pwd regex sched search semaphore setjmp signal spawn stdc-predef stdint stdio "
    "stdlib string strings syscall syslog termios tgmath threads time uchar ucontext unistd utime wchar wctype"
)
# These give a declaration from whichever of them comes first, so their text alone is not their text in a batch.
_OF_THE_C_LIBRARY = re.compile(
    r"/usr/(?:[\w-]+-linux-\w+/)?include/(?:[\w-]+-linux-\w+/)?"
    rf"(?:(?:bits|sys|gnu|linux|asm|asm-generic|net|netinet|arpa|rpc)/|(?:{_C_HEADERS.replace(' ', '|')})\.h$)"
    r"|/(?:lib(?:64)?/gcc\S*?|clang/[\d.]+)/include(?:-fixed)?/(?!c\+\+/)"
).search
_OF_THE_LANGUAGE = re.compile(r"/c\+\+/|/include/hip/").search
AT_LINK = {"constructor", "destructor", "weak", "section", "init_priority"}  # attributes
Opened = tuple[str, tuple[str, ...]]  # a namespace, and the scope in which its names show
UNNAMED = ""  # the name of a namespace that has none


class Item(NamedTuple):
    """A declaration in its place. Two are equal only if they mean the same."""

    declaration: Declaration
    file: str
    scope: tuple[str, ...]  # its namespaces
    context: tuple[str, ...]  # the pragmas, using-directives and `extern "C"` that are in force

    @property
    def is_internal(self) -> bool:
        """Whether each source that has it has its own."""
        return self.declaration.is_static or UNNAMED in self.scope

    def __str__(self) -> str:
        name = next(iter(self.declaration.names), self.declaration.text[:40])
        return f"'{name}' of {os.path.basename(self.file)}"


class Text(NamedTuple):
    """One pass of the preprocessor."""

    items: list[tuple[Item, str]]  # of the project and its externals, each with the source that it came by
    library_lines: set[str]  # of the language's and the toolkit's own headers, which are compared but not read
    library_files: dict[str, set[str]]  # those lines by file, but for the C library's
    lending: set[str]  # the namespaces that hold a using-directive
    opened: set[Opened]  # those that show in another: they are inline, or such a directive names them
    brought: dict[str, int]  # each name that those headers bring out of std, with the number of items before that


@cache
def _declaration(text: str, outline: str, is_c: bool) -> Declaration:
    return Declaration(text, outline, is_c=is_c)


def read(preprocessed: str, sources: Container[str], library_folders: Sequence[str], *, is_c: bool) -> Text:
    """`sources` are normalized paths."""
    first, *parts = _LINE_MARKER.split(preprocessed)
    own, places, starts, source = [first], [("", "")], [0], ""
    known: dict[str, tuple[str, bool]] = {}
    library, brought = defaultdict[str, list[str]](list), dict[str, int]()
    for name, flags, piece in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        if name not in known:
            path = re.sub(r"\\([0-7]{3}|.)", lambda found: chr(int(found[1], 8)) if found[1][1:] else found[1], name)
            path = os.path.normpath(os.fsdecode(path.encode("latin-1")))
            is_standard = "3" in flags and path[0] == "/" and bool(_OF_THE_C_LIBRARY(path) or _OF_THE_LANGUAGE(path))
            known[name] = path, is_standard or name.startswith(tuple(library_folders))
        path, is_library = known[name]
        source = path if path in sources else source
        if is_library:
            library[path].append(piece)
            for each in _BROUGHT(piece) if "using std::" in piece else ():
                brought.setdefault(each, starts[-1] + len(own[-1]))
        else:
            starts.append(starts[-1] + len(own[-1]))
            own.append(piece)
            places.append((path, source))
    items, ends, in_force = [], [], _InForce()
    for end, declaration, scope, context in _cut("".join(own), is_c, in_force):
        path, source = places[bisect_right(starts, end - 1) - 1]
        items.append((Item(declaration, path, scope, context), source))
        ends.append(end)
    lines = {path: set(map(str.strip, "".join(pieces).splitlines())) - {""} for path, pieces in library.items()}
    whole = {path: each for path, each in lines.items() if not _OF_THE_C_LIBRARY(path)}
    brought = {name: bisect_right(ends, offset) for name, offset in brought.items()}
    return Text(items, set[str]().union(*lines.values()), whole, in_force.lending(), in_force.opened, brought)


def runs_at_start(source: str, *, is_c: bool) -> bool:
    """Whether a source that is not preprocessed may run code before main."""
    return any(
        each.calls_at_start or each.object_types or not each.text
        for _, each, _, _ in _cut(_code_of(source), is_c, _InForce())
    )


@cache
def inline_statics(whole: Declaration) -> list[tuple[Declaration, bool]]:
    """The variables that a class and the classes in it define, each with whether it belongs to a template."""
    found = list[tuple[Declaration, bool]]()
    if whole.is_type and _MAY_DEFINE_A_STATIC(whole.text):
        body = re.sub(r"\b(?:public|protected|private) ?:(?!:)", "", whole.text.partition("{")[2].rpartition("}")[0])
        for _, each, _, _ in _cut(body, False, _InForce()):
            is_variable = {"static", "inline"} <= each.specifiers and not each.is_function
            found += [(each, each.is_generic)] if is_variable else inline_statics(each)
    return [(each, is_generic or whole.is_generic) for each, is_generic in found]


def depends_on_the_link(source: str) -> bool:
    """Whether it has a constructor, a weak symbol or a section of its own. The linker sorts those out, by object."""
    lists = re.findall(r"__attribute(?:__)?\s*\((.*)|\[\[(.*)|#\s*pragma(\s+weak)", source)
    return any(word.strip("_") in AT_LINK for found in lists for word in re.findall(r"\w+", "".join(found)))


def _code_of(source: str) -> str:
    return _NOT_CODE.sub(lambda found: " " if found["gone"] else found[0], source.removeprefix("\xef\xbb\xbf"))


class _InForce:
    """The pragmas and using-directives that bear on what follows them."""

    def __init__(self) -> None:
        self._pragmas: list[list[str]] = [[]]  # a stack
        self._directives: dict[tuple[tuple[str, ...], str], None] = {}  # each with the namespace that it stands in
        self.opened: set[Opened] = set()

    def pragma(self, line: str) -> None:
        words = "".join(line.split())
        if _HARMLESS(line):
            return
        if "pop" in words and len(self._pragmas) > 1:
            self._pragmas.pop()
        elif words.endswith("pack()"):
            self._pragmas[-1] = [each for each in self._pragmas[-1] if "pack(" not in each]
        elif "push" in words:
            self._pragmas.append([*self._pragmas[-1], words])
        else:
            self._pragmas[-1].append(words)

    def directive(self, scope: tuple[str, ...], text: str) -> None:
        self._directives[tuple(filter(None, scope)), text] = None
        self.opened.update((name, scope) for name in re.findall(r"\w+", text)[2:] if any(scope))

    def lending(self) -> set[str]:
        return {name for scope, _ in self._directives for name in scope}

    def at(self, scope: tuple[str, ...]) -> tuple[str, ...]:
        named = tuple(filter(None, scope))
        directives = {text for where, text in self._directives if named[: len(where)] == where}
        return (*self._pragmas[-1], *sorted(directives))


def _cut(
    code: str, is_c: bool, in_force: _InForce
) -> Iterator[tuple[int, Declaration, tuple[str, ...], tuple[str, ...]]]:
    """Yields each declaration with its end, its scope and its context. An empty one says that braces did not match."""
    opened = list[tuple[tuple[str, ...], tuple[str, ...]]]()
    scope, linkage = tuple[str, ...](), tuple[str, ...]()
    start = at = outlined = depth = 0
    statics: set[tuple[tuple[str, ...], str]] = set()  # a function that was declared static stays so
    outline = ""  # of the code from `start` up to `outlined`
    while found := _OUTSIDE_BODIES(code, at):
        mark, at, is_whole = found[0], found.end(), False
        if mark in "\"'#":
            at = _skip(code, found.start(), in_force)
            if mark == "#":
                outline, outlined = outline + code[outlined : found.start()], at
                start = start if outline.strip() else at
        elif mark in "()":
            depth += 1 if mark == "(" else -1
        elif mark == "}":
            if text := " ".join(code[start : at - 1].split()):  # it was not understood, but its words still count
                yield at - 1, _declaration(text, text, is_c), scope, (*linkage, *in_force.at(scope))
            scope, linkage = opened.pop() if opened else (scope, linkage)
            start, outlined, outline, depth = at, at, "", 0
        elif mark == ";":
            is_whole = depth <= 0
        elif not depth and (head := _OPENS_SCOPE(outline + code[outlined : at - 1])):
            opened.append((scope, linkage))
            in_force.opened.update((it, scope) for it in re.findall(r"\binline\s+(?:namespace\s+)?(\w+)", head[0]))
            scope, linkage = (
                (scope, (head[0].strip(),)) if head[1] is None else ((*scope, *head[1].split("::")), linkage)
            )
            start, outlined, outline = at, at, ""
        else:
            outline += code[outlined : at - 1] + "{}"
            at = outlined = _end_of_body(code, at, in_force)
            if not at:
                yield len(code), _declaration("", "", is_c), scope, ()
                at = outlined = len(code)
            is_whole = not at - len(code) or (depth <= 0 and not _GOES_ON(code, at) and _is_function(outline, is_c))
        if is_whole:
            text, outline = " ".join(code[start:at].split()), " ".join((outline + code[outlined:at]).split())
            if text.startswith(("using namespace ", "using enum ")):
                in_force.directive(scope, text)
            elif text != ";":
                read = _declaration(text, outline, is_c)
                functions = {(scope, name) for name, kind in read.names.items() if kind is Kind.FUNCTION}
                if read.is_static:
                    statics |= functions
                elif functions & statics:
                    read = _declaration(f"static {text}", f"static {outline}", is_c)
                yield at, read, scope, (*linkage, *in_force.at(scope))
            start, outlined, outline, depth = at, at, "", 0
    if text := " ".join(code[start:].split()):  # such as a macro's call, with no semicolon
        yield len(code), _declaration(text, text, is_c), scope, ()


@cache
def _is_function(outline: str, is_c: bool) -> bool:
    """Whether a declaration ends with its braces. That of a class or a variable goes on to a semicolon."""
    read = Declaration(outline, outline, is_c=is_c)
    return (
        "(" in outline
        and not read.is_type
        and Kind.VARIABLE not in read.names.values()
        and "typedef" not in read.specifiers
    )


def _skip(code: str, at: int, in_force: _InForce) -> int:
    """The end of the literal or the directive that starts there."""
    found = _SKIPPED(code, at)
    assert found
    if code[at] == "#":
        in_force.pragma(found[0])
    return found.end()


def _end_of_body(code: str, at: int, in_force: _InForce) -> int:
    """Where the braces close that opened just before `at`; 0 if they never do."""
    depth = 1
    while depth and (found := _INSIDE_BODIES(code, at)):
        if (mark := found[0]) in "{}":
            depth, at = depth + (1 if mark == "{" else -1), found.end()
        else:
            at = _skip(code, found.start(), in_force)
    return 0 if depth else at
