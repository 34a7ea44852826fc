"""Reads a link's arguments, from CMake or from buildpy, as libraries and flags."""

import os
import re
from collections.abc import Iterable, Mapping
from functools import cache

from msgspec import Struct

from buildpy.cmake_import.cmake.file_api import Model
from buildpy.graph.unit import CMAKE_OPTIMIZATION
from buildpy.ninja.quoting import split

# What either tool adds by itself, what only a GPU compiler's link takes, and what only a compile heeds.
_IMPLIED = re.compile(
    r"-shared|-f?(PI[CE]|pie)|--hip-link|--rtlib=.*|-unwindlib=.*|-fgpu-rdc|--offload-arch=.*|--generate-code.*"
    r"|-gencode.*|-arch=.*|-Xcompiler.*|-[DIU].*|-std=.*|-W(?!l,).*|.*/libclang_rt\.builtins.*|-lineinfo|-dlto"
    r"|-Wl,(--(push|pop)-state|-rpath-link.*|-soname,.*|--dependency-file=.*)|-pthread|-[Og]\w*"
).fullmatch
_FOR_BOTH = re.compile(r"-f(sanitize|lto|openmp|profile|use-ld)|-m32|-stdlib|-p|--cov").match  # compile and link
_LIBRARY = re.compile(r"-l.+|[^-].*\.(a|o|so(\.[0-9][\w.-]*)?)", re.S).fullmatch
is_system = re.compile(r"(/usr)?/lib(64)?(/[\w-]+-linux-gnu)?|/usr/lib/gcc/.*").fullmatch
_WHOLE = "-Wl,--whole-archive"
# The flags that say how the libraries after them are taken: whether whole, and whether as archives.
_MODES: dict[str, tuple[bool | None, bool | None]] = {
    _WHOLE: (True, None),
    "-Wl,--no-whole-archive": (False, None),
    "-Wl,--pop-state": (False, False),
    **dict.fromkeys(("-Wl,-Bstatic", "-Wl,-dn"), (None, True)),
    **dict.fromkeys(("-Wl,-Bdynamic", "-Wl,-dy"), (None, False)),
}
RUNTIMES = ("cudart", "cudart_static", "amdhip64")
OF_COMPILERS = ("pthread", "dl", "rt", "c", "stdc++", "gcc", "gcc_s", "cudadevrt", "culibos")


class Line(Struct):
    own: dict[str, bool] = {}  # the project's libraries, and whether each is taken whole
    outside: dict[str, str] = {}  # the other libraries by name, as -lNAME or a path
    flags: list[str] = []
    objects: list[str] = []  # the object libraries that CMake names among the libraries
    archives: list[str] = []  # in their order: the project's by name, and others by path


def of_cmake(model: Model, name: str) -> Line:
    target = model.targets[name]
    fragments = target.get("link", {}).get("commandFragments", ())
    compiled = [e["fragment"] for g in target.get("compileGroups", ()) for e in g.get("compileCommandFragments", ())]
    # Of a shared library's link, the File API leaves out the language's flags.
    of_language = model.link_variables.get(name, {}).get("LANGUAGE_COMPILE_FLAGS", "")
    compiled += [of_language, model.cache.get(f"CMAKE_{target.get('link', {}).get('language')}_FLAGS", "")]
    repeated = {word for each in compiled for word in split(each) if not re.match("-Wl,|-l|-L|-static", word)}
    repeated = {word for word in repeated if not _FOR_BOTH(word)} | {*CMAKE_OPTIMIZATION.get(model.build_type, ())}
    texts = (
        [
            of_language,
            *(each["fragment"] for each in fragments if "backtrace" in each or not model.is_implicit(each["fragment"])),
        ]
        if "link" in target
        else []
    )
    words = [re.sub(r"\\?\$\$", "$", word) for each in texts for word in split(each) if word not in repeated]
    words += [path for path in model.sources_of(name) if path.endswith(".o")]
    line = read(words, model.build, model.by_file, model.build)
    line.objects = [model.by_object[path] for path in map(model.in_build, words) if path in model.by_object]
    return line


def read(words: Iterable[str], folder: str, libraries: Mapping[str, str], out: str) -> Line:
    """`libraries` has the project's own, by path. Relative paths start at `folder`."""
    line, whole, static = Line(), False, False
    for word in _joined(words):
        path = os.path.normpath(os.path.join(folder, word))
        if word.endswith(".a") and word[0] != "-" and libraries.get(path, path) not in line.archives:
            line.archives.append(libraries.get(path, path))
        if own := libraries.get(path) or libraries.get(re.sub(r"(?<=\.so)[0-9.]+$", "", path)):
            line.own[own] = line.own.get(own, False) or whole
        elif word in _MODES:
            whole, static = (
                now if new is None else new for now, new in zip((whole, static), _MODES[word], strict=True)
            )
        elif _IMPLIED(word) or (word.endswith(".o") and ("/CMakeFiles/" in path or path.startswith(f"{out}/obj/"))):
            continue
        elif _LIBRARY(word):
            name = name_of(word)
            word = f"-l:lib{name}.a" if static and word == f"-l{name}" else word
            if whole:
                line.flags.append(f"{_WHOLE},{word if word[0] == '-' else path},--no-whole-archive")
            elif name in ("gomp", "omp"):
                line.flags.append("-fopenmp")
            elif not (name.startswith("cudart") and any(each.startswith("cudart") for each in line.outside)):
                # if both the static and the shared runtime are listed, the first is used
                line.outside[name] = word if word[0] == "-" else path
        elif start := re.match(r"-L|-Wl,-rpath[,=]?", word):
            folders = (each for each in word[start.end() :].split(":") if each and not _is_implied_folder(each, out))
            built = set(map(os.path.dirname, libraries)) if start[0] != "-L" else ()  # each build finds its own
            line.flags += [start[0].replace("=", ",") + each for each in folders if each not in built]
        else:
            line.flags.append(word)
    return line


def _joined(words: Iterable[str]) -> Iterable[str]:
    """Each argument for the linker in one spelling, a run path in one word, and each library in a word of its own."""
    text = "\0".join(words).replace("-Xlinker\0", "-Wl,").replace("-Wl,-rpath\0-Wl,", "-Wl,-rpath,")
    for word in filter(None, text.split("\0")):
        if word.startswith("-Wl,") and any(f"-Wl,{part}" in _MODES for part in word.split(",")):
            yield from (part if _LIBRARY(part) else f"-Wl,{part}" for part in word.split(",")[1:])
        else:
            yield word


def is_mode(word: str) -> bool:
    return word in _MODES


def whole_archive(library: str) -> list[str]:
    return [_WHOLE, library, "-Wl,--no-whole-archive"]


def spelled(flag: str) -> list[str]:
    """A flag of a `Line` as the words for `link_flags`. A library that is taken whole must follow the objects."""
    return whole_archive(flag.split(",")[2]) if flag.startswith(f"{_WHOLE},") else [flag]


def name_of(library: str) -> str:
    return re.sub(r"^-l(:lib)?|^.*/(lib)?|\.(a|so(\.[0-9][\w.-]*)?)$", "", library)


@cache
def is_toolkit(folder: str) -> bool:
    folder = re.sub(r"/lib64$", "/lib", given := folder.removesuffix("/stubs"))  # conda's toolkit has no lib64
    found = (f"{each}/lib{name}" for each in (given, folder) for name in ("cudart_static.a", "amdhip64.so"))
    return not is_system(folder) and any(map(os.path.exists, found))


def _is_implied_folder(folder: str, out: str) -> bool:
    is_own = folder.startswith(out) or folder in ("$ORIGIN", "$ORIGIN/../lib", "$ORIGIN/../lib64")
    return bool(is_own or is_system(folder) or is_toolkit(folder))
