"""Reads a link's arguments, from CMake or from buildpy, as libraries and flags."""

import os
import re
import shlex
from collections.abc import Iterable, Mapping

from msgspec import Struct

from buildpy.cmake_import.cmake.file_api import Model
from buildpy.graph.unit import CMAKE_OPTIMIZATION

# What either tool adds by itself, what only a GPU compiler's link takes, and what only a compile heeds.
_IMPLIED = re.compile(
    r"-shared|-f?(PI[CE]|pie)|--hip-link|--rtlib=.*|-unwindlib=.*|-fgpu-rdc|--offload-arch=.*|--generate-code.*"
    r"|-gencode.*|-arch=.*|-Xcompiler.*|-[DIU].*|-std=.*|-W(?!l,).*|.*/libclang_rt\.builtins.*|-lineinfo"
    r"|-Wl,(--(push|pop)-state|-rpath-link.*|-soname,.*|--dependency-file=.*)|-pthread|-[Og]\w*"
).fullmatch
_FOR_BOTH = re.compile(r"-f(sanitize|lto|openmp|profile|use-ld)|-m32|-stdlib|-p|--cov").match  # compile and link
_LIBRARY = re.compile(r"-l.+|[^-].*\.(a|o|so[0-9.]*)", re.S).fullmatch
is_system = re.compile(r"(/usr)?/lib(64)?(/[\w-]+-linux-gnu)?|/usr/lib/gcc/.*").fullmatch
RUNTIMES = ("cudart", "cudart_static", "amdhip64")
OF_COMPILERS = ("pthread", "dl", "rt", "c", "stdc++", "gcc", "gcc_s", "cudadevrt", "culibos")


class Line(Struct):
    own: dict[str, bool] = {}  # the project's libraries, and whether each is taken whole
    outside: dict[str, str] = {}  # the other libraries by name, as -lNAME or a path
    flags: list[str] = []
    objects: list[str] = []  # the object libraries that CMake names among the libraries


def of_cmake(model: Model, name: str) -> Line:
    target = model.targets[name]
    fragments = target.get("link", {}).get("commandFragments", ())
    compiled = [e["fragment"] for g in target.get("compileGroups", ()) for e in g.get("compileCommandFragments", ())]
    # Of a shared library's link, the File API leaves out the language's flags.
    of_language = model.link_variables.get(name, {}).get("LANGUAGE_COMPILE_FLAGS", "")
    compiled += [of_language, model.cache.get(f"CMAKE_{target.get('link', {}).get('language')}_FLAGS", "")]
    repeated = {word for each in compiled for word in shlex.split(each) if not re.match("-Wl,|-l|-L|-static", word)}
    repeated = {word for word in repeated if not _FOR_BOTH(word)} | {*CMAKE_OPTIMIZATION.get(model.build_type, ())}
    texts = [of_language, *(each["fragment"] for each in fragments)] if "link" in target else []
    words = [re.sub(r"\\?\$\$", "$", word) for each in texts for word in shlex.split(each) if word not in repeated]
    words += [path for path in model.sources_of(name) if path.endswith(".o")]
    line = read(words, model.build, model.by_file, model.build)
    line.objects = [model.by_object[path] for path in map(model.in_build, words) if path in model.by_object]
    return line


def read(words: Iterable[str], folder: str, libraries: Mapping[str, str], out: str) -> Line:
    """`libraries` has the project's own, by path. Relative paths start at `folder`."""
    line, whole = Line(), False
    for word in _joined(words):
        path = os.path.normpath(os.path.join(folder, word))
        if own := libraries.get(path) or libraries.get(re.sub(r"(?<=\.so)[0-9.]+$", "", path)):
            line.own[own] = line.own.get(own, False) or whole
        elif "whole-archive" in word or word == "-Wl,--pop-state":
            whole = "--whole-archive" in word
        elif _IMPLIED(word) or (word.endswith(".o") and ("/CMakeFiles/" in path or path.startswith(f"{out}/obj/"))):
            continue
        elif _LIBRARY(word):
            name = name_of(word)
            if name in ("gomp", "omp"):
                line.flags.append("-fopenmp")
            elif not (name.startswith("cudart") and any(each.startswith("cudart") for each in line.outside)):
                # if both the static and the shared runtime are listed, the first is used
                line.outside[name] = word if word[0] == "-" else path
        elif start := re.match(r"-L|-Wl,-rpath[,=]?", word):
            folders = (each for each in word[start.end() :].split(":") if each and not _is_implied_folder(each, out))
            line.flags += [start[0].replace("=", ",") + each for each in folders]
        else:
            line.flags.append(word)
    return line


def _joined(words: Iterable[str]) -> Iterable[str]:
    """Each argument for the linker in one spelling, and a run path in one word."""
    text = "\0".join(words).replace("-Xlinker\0", "-Wl,").replace("-Wl,-rpath\0-Wl,", "-Wl,-rpath,")
    return filter(None, text.split("\0"))


def name_of(library: str) -> str:
    return re.sub(r"^-l(:lib)?|^.*/(lib)?|\.(a|so[0-9.]*)$", "", library)


def is_toolkit(folder: str) -> bool:
    folder = folder.removesuffix("/stubs")
    return not is_system(folder) and any(os.path.exists(f"{folder}/lib{n}") for n in ("cudart_static.a", "amdhip64.so"))


def _is_implied_folder(folder: str, out: str) -> bool:
    is_own = folder.startswith(out) or folder in ("$ORIGIN", "$ORIGIN/../lib")
    return bool(is_own or is_system(folder) or is_toolkit(folder))
