"""Makes a draft of each of CMake's targets, with every setting still spelled out for each source."""

import os
import re
import shlex
from collections.abc import Iterator

from buildpy.gpu.arch import Arch, Nvidia, normalize
from buildpy.migrate import arguments, links
from buildpy.migrate.arguments import Setting
from buildpy.migrate.draft import Draft, Group
from buildpy.migrate.file_api import Json, Model, real_sources
from buildpy.migrate.generated import Copies
from buildpy.plan.groups import BUILT_IN, COMMANDS
from buildpy.store.layout import is_inside
from buildpy.toolchains.file_kinds import language_of_file

_KINDS = {
    "EXECUTABLE": "executable",
    "STATIC_LIBRARY": "static_library",
    "SHARED_LIBRARY": "shared_library",
    "MODULE_LIBRARY": "shared_library",
    "OBJECT_LIBRARY": "object_library",
    "INTERFACE_LIBRARY": "header_library",
}


class Reader:
    def __init__(self, model: Model, copies: Copies, notes: list[str]) -> None:
        self._model, self._copies, self._notes = model, copies, notes
        self._keywords: dict[str, None] = {}
        self._by_default = set(" ".join(re.findall(r"^build (?:.*/)?all: phony (.*)$", model.manifest, re.M)).split())

    def read(self) -> tuple[list[Draft], list[str]]:
        """The drafts, in the order of their CMake files, and the project's default archs."""
        model = self._model
        targets = sorted((each for each in model.targets if _is_drafted(each)), key=_position)
        drafts = {target["id"]: self._draft(target) for target in targets}
        taken = {(draft.kind, draft.name) for draft in drafts.values()}
        for target in targets:
            self._name_file(drafts[target["id"]], target, taken)
        links.read_all(model, targets, drafts, self._notes)
        groups = [group for draft in drafts.values() for group in draft.groups]
        # nvcc knows no gnu++ standards and buildpy gives it the plain one, so one `std` serves both languages.
        gnu = {each.words[0].replace("gnu", "c"): each for g in groups for each in g.settings if _is_gnu(each)}
        for group in groups:
            if group.language == "cuda":
                group.settings = [gnu.get(s.words[0], s) if s.key == "std" else s for s in group.settings]
        return list(drafts.values()), [*self._keywords, *map(str, _select_archs(groups))]

    def _draft(self, target: Json) -> Draft:
        model, name = self._model, target["name"]
        folder = model.in_source(target["paths"]["source"])
        if self._copies.is_generated(folder) or not is_inside(folder, model.source):
            folder = model.source
        is_taken = name in (*BUILT_IN, *COMMANDS, "threads", "openmp", "python")
        artifacts = [model.in_build(each["path"]) for each in target.get("artifacts", ())]
        new_name = f"{name}_target" if is_taken else re.sub(r"^test-|^[.+-]", lambda found: f"{found[0][:-1]}_", name)
        draft = Draft(new_name, name, _KINDS[target["type"]], folder, artifacts)
        draft.groups = [
            group for each in target.get("compileGroups", ()) for group in self._groups(draft, target, each)
        ]
        for each in target.get("interfaceIncludes", ()):
            draft.interface.add(Setting("include_dirs", (self._copies.place_of(os.path.normpath(each["path"])),)))
        if draft.kind == "header_library":
            folders = [
                Setting("include_dirs", (os.path.normpath(each["path"]),)) for each in target["interfaceIncludes"]
            ]
            draft.settings = self._copies.moved(folders)
        if draft.kind == "executable" and self._by_default:
            path = target["artifacts"][0]["path"]
            if re.fullmatch(r"[^ $:]+", path) and path not in self._by_default:
                draft.add("build_by_default", "false")
        if "install" in target:
            components = [each["component"] for each in model.installers if each.get("targetId") == target["id"]]
            draft.add("install", next((each for each in components if each != "Unspecified"), "true"))
        return draft

    def _groups(self, draft: Draft, target: Json, group: Json) -> Iterator[Group]:
        model, language = self._model, group["language"].lower()
        paths = [model.in_source(target["sources"][index]["path"]) for index in group["sourceIndexes"]]
        paths = [each for path in paths if "/cmake_pch." not in path for each in real_sources(path)]
        if language not in ("c", "cxx", "cuda", "hip"):
            self._notes += [f"{draft.name}: the {group['language']} source {os.path.basename(path)}" for path in paths]
            return
        pieces = [(each, [f"-D{each['define']}"]) for each in group.get("defines", ())]
        pieces += [
            (each, ["-isystem" if each.get("isSystem") else "-I", each["path"]]) for each in group.get("includes", ())
        ]
        pieces += [(each, shlex.split(each["fragment"])) for each in group.get("compileCommandFragments", ())]
        pieces += [(each, ["-include", each["header"].strip('<>"')]) for each in group.get("precompileHeaders", ())]
        words = [word for _, each in pieces for word in each]
        command = model.commands.get((draft.cmake_name, paths[0])) if paths else None
        if command and {"-rdc=true", "-dc"} & {*command.words}:
            words.append("-rdc=true")  # the File API omits it
        whole = arguments.read(language, words, model.build, model.build_type)
        linked = [
            word for each, given in pieces if _command_of(target, each) == "target_link_libraries" for word in given
        ]
        inherited = self._copies.moved(arguments.read(language, linked, model.build, "").settings)
        draft.inherited |= set(map(arguments.plain, inherited))
        if whole.toolkit and whole.language != "cuda":
            draft.add("deps", "cuda::runtime")
        if whole.keyword:
            self._keywords[whole.keyword] = None
        by_need: dict[bool, list[str]] = {}
        for path in paths:
            if kept := self._copies.keep(path):
                by_need.setdefault(language_of_file(path) != whole.language, []).append(kept)
            else:
                cause = "is not made yet; build with CMake and import again, or write a `command` for it"
                self._notes.append(f"{draft.name}: the source {os.path.relpath(path, model.build)} {cause}")
        for needs_language, found in by_need.items():
            settings = [Setting("language", (whole.language,))] if needs_language else []
            settings += self._copies.moved(whole.settings)
            yield Group(whole.language, found, settings, whole.archs)

    def _name_file(self, draft: Draft, target: Json, taken: set[tuple[str, str]]) -> None:
        if draft.kind in ("object_library", "header_library"):
            return
        on_disk = target["nameOnDisk"]
        library = re.fullmatch(r"lib(.+?)\.(a|so[0-9.]*)", on_disk)
        name = on_disk if draft.kind == "executable" else library[1] if library else None
        if name is None or (name != draft.name and (draft.kind, name) in taken):
            self._notes.append(f"{draft.name}: the file name {on_disk}")
        elif name != draft.name:
            taken.add((draft.kind, name))
            draft.add("output_name", name)


def _is_drafted(target: Json) -> bool:
    """Only newer versions of CMake describe an interface library, and then only its include folders."""
    if target.get("imported") or target["type"] not in _KINDS:
        return False
    return target["type"] != "INTERFACE_LIBRARY" or "interfaceIncludes" in target


def _position(target: Json) -> tuple[str, list[int]]:
    nodes, index, lines = target["backtraceGraph"]["nodes"], target.get("backtrace"), []
    while index is not None:
        lines.append(nodes[index].get("line", 0))
        index = nodes[index].get("parent")
    return target["paths"]["source"], lines[::-1]


def _command_of(target: Json, item: Json) -> str:
    graph = target["backtraceGraph"]
    index = graph["nodes"][item["backtrace"]].get("command") if "backtrace" in item else None
    return "" if index is None else str(graph["commands"][index])


def _is_gnu(setting: Setting) -> bool:
    return setting.key == "std" and setting.words[0].startswith("gnu++")


def _select_archs(groups: list[Group]) -> tuple[Arch, ...]:
    """The project asks for every GPU that a source is built for. A source that has fewer gets a selector."""
    every = {arch for group in groups for arch in group.archs}
    plain = {arch.number for arch in every if isinstance(arch, Nvidia) and not arch.suffix}
    default = normalize(
        arch for arch in every if not (isinstance(arch, Nvidia) and arch.suffix and arch.number in plain)
    )
    for group in groups:
        own = _selectors(group.archs)
        if own and own != _selectors(tuple(arch for arch in default if type(arch) is type(group.archs[0]))):
            group.settings.append(Setting("archs", own))
    return default


def _selectors(archs: tuple[Arch, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(arch.code if isinstance(arch, Nvidia) else arch.processor for arch in archs))
