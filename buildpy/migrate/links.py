"""Reads CMake's link lines as deps, libs and link flags."""

import os
import re
import shlex
from collections.abc import Iterator

from buildpy.graph.unit import CMAKE_OPTIMIZATION
from buildpy.migrate.draft import Draft
from buildpy.migrate.file_api import Json, Model
from buildpy.store import files

# What buildpy adds by itself, and what only a GPU compiler's link takes.
_IMPLIED = re.compile(
    r"-Wl,-rpath(-link)?,:*|-shared|-f?(PI[CE]|pie)|--hip-link|--rtlib=.*|-unwindlib=.*|-fgpu-rdc|--offload-arch=.*"
    r"|--generate-code.*|-gencode.*|-arch=.*|-Xcompiler.*|-[DIU].*|-std=.*|-W(?!l,).*|.*/libclang_rt\.builtins.*"
    r"|-Wl,--(push|pop)-state"
).fullmatch
_SYSTEM = re.compile(r"(/usr)?/lib(64)?(/[\w-]+-linux-gnu)?").fullmatch


def read_all(model: Model, targets: list[Json], drafts: dict[str, Draft], notes: list[str]) -> None:
    libraries = {
        each.artifacts[0]: each for each in drafts.values() if each.kind in ("static_library", "shared_library")
    }
    versions = re.findall(r"^build (\S+\.so)\.([0-9.]+): \w+_SHARED_LIBRARY", model.manifest, re.M)
    version_of = {model.in_build(path): version for path, version in versions}
    resolved = set(re.findall(r"^build \S*CMakeFiles/([^/]+)\.dir/cmake_device_link\.o:", model.manifest, re.M))
    by_id = {target["id"]: target for target in targets}
    for target in targets:
        draft = drafts[target["id"]]
        before = [drafts[each["id"]] for each in target.get("dependencies", ()) if each["id"] in drafts]
        sources = {model.in_source(each["path"]) for each in target["sources"]}
        draft.links = [each for each in before if each.kind == "object_library" and sources & {*each.artifacts}]
        if draft.kind == "header_library":
            continue
        draft.links += [
            drafts[each] for each in _used_for_compiles(target, by_id) if drafts[each].kind == "header_library"
        ]
        folder = model.in_build(f"{target['paths']['build']}/CMakeFiles/{draft.cmake_name}.dir")
        if "link" not in target:
            draft.links += [each for each in before if each.artifacts[:1] and each.artifacts[0] in libraries]
        if draft.kind == "static_library" and (draft.cmake_name in resolved or os.path.exists(f"{folder}/dlink.txt")):
            draft.add("resolve_device_symbols", "true")
        if draft.kind == "shared_library":
            script = os.fsdecode(files.read(f"{folder}/link.txt")) if os.path.exists(f"{folder}/link.txt") else ""
            told = re.search(r" -o \S+\.so\.([0-9.]+) ", script)
            if version := told[1] if told else version_of.get(draft.artifacts[0]):
                draft.add("version", version)
                name = re.escape(os.path.basename(draft.artifacts[0]))
                soname = re.search(rf"(?:-soname,|SONAME = ){name}\.([0-9.]+)\s", script or model.manifest)
                if soname and soname[1] != version.partition(".")[0]:
                    draft.add("soversion", soname[1])
    lines = [_read_line(model, each, drafts[each["id"]], libraries, notes) for each in targets if "link" in each]
    notes += _archive_notes(lines)


def _archive_notes(lines: list[list[tuple[str, bool]]]) -> Iterator[str]:
    """Each line lists the static libraries of a link, and whether each is taken whole."""
    whole = {name for line in lines for name, is_whole in line if is_whole}
    for line in lines:
        for name in sorted({name for name, _ in line if name in whole and (name, True) not in line}):
            yield f"{name}: --whole-archive for just some of its users; `whole_archive` is for all"
        # CMake links libraries that need one another by listing them all twice in a row.
        if cycle := re.search(r" ((?:\S+ ){2,})\1", f" {' '.join(name for name, _ in line)} "):
            yield f"a cycle of static libraries: {', '.join(sorted(set(cycle[1].split())))}; merge them into one"


def _used_for_compiles(target: Json, by_id: dict[str, Json]) -> list[str]:
    found = [each["id"] for each in target.get("compileDependencies", ()) if each.get("id") in by_id]
    for known in found:  # it grows meanwhile
        onward = (each.get("id") for each in by_id[known].get("interfaceCompileDependencies", ()))
        found += [each for each in onward if each in by_id and each not in found]
    return list(dict.fromkeys(found))


def _read_line(
    model: Model, target: Json, draft: Draft, libraries: dict[str, Draft], notes: list[str]
) -> list[tuple[str, bool]]:
    """Returns the project's static libraries in it, and whether each is taken whole."""
    words = [word for each in target["link"].get("commandFragments", ()) for word in shlex.split(each["fragment"])]
    folder = model.build if model.manifest else model.in_build(target["paths"]["build"])
    # The compile flags are repeated there. Some matter to a link, such as those for sanitizers and LTO.
    compiled = {word for group in draft.groups for each in group.settings for word in each.words}
    repeated = {
        word for word in compiled if not re.match(r"-f(sanitize|lto|openmp|profile|use-ld)|-m32|-stdlib|-p|--cov", word)
    }
    outside: dict[str, None] = {}
    flags, archives, whole = [], [], False
    for word in words:
        path = os.path.normpath(os.path.join(folder, word))
        library = libraries.get(re.sub(r"(?<=\.so)[0-9.]+$", "", path)) or libraries.get(path)
        if library:
            if library not in draft.links:
                draft.links.append(library)
            if library.kind == "static_library":
                if whole:
                    library.add("whole_archive", "true")
                archives.append((library.name, whole))
        elif "whole-archive" in word or word == "-Wl,--pop-state":
            whole = "--whole-archive" in word
        elif word.startswith("-l") or (not word.startswith("-") and re.search(r"\.(a|o|so[0-9.]*)$", word)):
            if not _IMPLIED(word) and not any(path in each.artifacts for each in draft.links):
                outside.pop(word if word[0] == "-" else path, None)
                outside[word if word[0] == "-" else path] = None
            if whole:
                notes.append(f"{draft.name}: --whole-archive for {word}")
        elif not (_IMPLIED(word) or word in repeated or word in CMAKE_OPTIMIZATION.get(model.build_type, ())):
            if word.startswith(("-Wl,-rpath", "-L")):
                start = re.match(r"-L|-Wl,-rpath(-link)?,?", word)
                assert start
                folders = (each for each in word[start.end() :].split(":") if each)
                kept = [each for each in folders if not each.startswith(model.build) and not _is_toolkit(each)]
                word = start[0] + ":".join(kept) if kept and not all(map(_SYSTEM, kept)) else ""
            if word:
                flags.append(word)
    if "-pthread" in flags:
        draft.add("deps", "threads")
    draft.add("link_flags", *(flag for flag in flags if flag != "-pthread"))
    draft.add("libs", *_libs(draft, list(outside)))
    return archives


def _libs(draft: Draft, words: list[str]) -> list[str]:
    """Those that are left once the GPU toolkits' own have become deps."""
    names = [re.sub(r"^-l|^.*/lib|\.(a|so[0-9.]*)$", "", word) for word in words]
    languages = {group.language for each in (draft, *draft.links) for group in each.groups}
    has_cuda = "cudart" in names or "cudart_static" in names
    libs = []
    for word, name in zip(words, names, strict=True):
        if name in ("cudart", "cudart_static", "amdhip64"):
            vendor = "hip" if name == "amdhip64" else "cuda"
            if vendor not in languages:
                draft.add("deps", f"{vendor}::runtime")
            if name == "cudart" and "cudart_static" not in names:
                draft.add("cuda_runtime", "shared")
        elif name == "cudadevrt" or (has_cuda and name in ("rt", "pthread", "dl")):
            continue
        elif name == "cuda" or (word[0] == "/" and _is_toolkit(os.path.dirname(word))):
            draft.add("deps", "cuda::" + {"cuda": "driver", "nvidia-ml": "nvml"}.get(name, name))
        else:
            by_name = word[0] == "-" or (_SYSTEM(os.path.dirname(word)) and word.endswith(".so"))
            libs.append(name if by_name else word)
    return libs


def _is_toolkit(folder: str) -> bool:
    folder = folder.removesuffix("/stubs")
    return not _SYSTEM(folder) and os.path.exists(f"{folder}/libcudart_static.a")
