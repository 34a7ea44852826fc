"""Makes a draft of each of CMake's targets, with every setting still spelled out for each source."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator

from buildpy.builddir.layout import is_inside
from buildpy.cmake_import import arguments, source_order
from buildpy.cmake_import.arguments import Setting
from buildpy.cmake_import.cmake.file_api import Json, Model, real_sources
from buildpy.cmake_import.draft import Draft, Group, Notes, expression, safe_name
from buildpy.externals import builtins
from buildpy.ninja.quoting import split
from buildpy.plan.groups import BUILT_IN, COMMANDS
from buildpy.toolchains.file_kinds import assembly_dialect, language_of_file

_KINDS = {
    "EXECUTABLE": "executable",
    "STATIC_LIBRARY": "static_library",
    "SHARED_LIBRARY": "shared_library",
    "MODULE_LIBRARY": "shared_library",
    "OBJECT_LIBRARY": "object_library",
    "INTERFACE_LIBRARY": "header_library",
}
_MIN_SHARING = 3
OLD_BINARY = "it looks for a binary outside the build folder, where only CMake's build puts one"


def name_for(cmake_name: str, others: Collection[str]) -> str:
    """A recipe's name for a CMake target. `others` are CMake's targets and tests, as `test-NAME` must not clash."""
    if cmake_name in (*BUILT_IN, *COMMANDS) or builtins.is_builtin(cmake_name):
        return f"{safe_name(cmake_name)}_target"
    is_taken = cmake_name.startswith("test-") and (cmake_name[5:] in others or cmake_name[5:] in BUILT_IN)
    return safe_name(f"test_{cmake_name[5:]}" if is_taken else cmake_name)


def home_of(model: Model, folder: str) -> str:
    """The folder of the recipe for what CMake declares in `folder`."""
    if name := model.download_of(folder):
        return model.downloads[name]
    return folder if is_inside(folder, model.source) and not is_inside(folder, model.build) else model.source


def usual_folder(model: Model, name: str) -> str:
    """Where the recipes put a program or a library, below the output folder."""
    return "bin" if model.targets[name]["type"] == "EXECUTABLE" else "lib"


def new_path(model: Model, name: str, path: str) -> str:
    """The recipes' path for a program or a library."""
    reported = model.trace.properties[name]
    version = (reported["VERSION"] or reported["SOVERSION"]) * (reported["TYPE"] == "SHARED_LIBRARY")
    ending = f".{version}" if path.endswith(".so") and re.fullmatch(r"[0-9.]+", version) else ""  # its links come later
    return f"{expression('build_dir')}/{usual_folder(model, name)}/{os.path.basename(path)}{ending}"


class Reader:
    def __init__(self, model: Model, notes: Notes, names: Collection[str]) -> None:
        self._model, self._notes, self._names = model, notes, names
        self.keywords: dict[str, None] = {}  # such as `native`, in place of archs
        self._resolved = {
            os.path.basename(os.path.dirname(path)).removesuffix(".dir")
            for each in model.edges
            for path in each.outputs
            if "/cmake_device_link" in path
        }
        self._files: set[tuple[str, str]] = set()

    def read(self) -> dict[str, Draft]:
        """The drafts, by CMake's names, in the order of their declaration."""
        properties = self._model.trace.properties
        drafts = {
            name: self._draft(name, reported) for name, reported in properties.items() if reported["TYPE"] in _KINDS
        }
        self._files = {(draft.kind, draft.name) for draft in drafts.values()}
        for name, draft in drafts.items():
            if "nameOnDisk" in self._model.targets.get(name, ()):
                self._name_file(name, draft)
        groups = [group for draft in drafts.values() for group in draft.groups]
        # nvcc knows no gnu++ standards and buildpy gives it the plain one, so one `std` serves both languages.
        gnu = {each.words[0].replace("gnu", "c"): each for g in groups for each in g.settings if _is_gnu(each)}
        for group in groups:
            if group.language == "cuda":
                group.settings = [gnu.get(s.words[0], s) if s.key == "std" else s for s in group.settings]
        _as_flags_of_a_language([draft for draft in drafts.values() if self._model.is_own(draft.folder)])
        return drafts

    def _draft(self, name: str, reported: dict[str, str]) -> Draft:
        model, target = self._model, self._model.targets.get(name, {})
        draft = Draft(name_for(name, self._names), _KINDS[reported["TYPE"]], home_of(model, reported["SOURCE_DIR"]))
        draft.groups = [
            group for each in target.get("compileGroups", ()) for group in self._groups(draft, target, each)
        ]
        draft.order = source_order.kept(model, name)
        if "nameOnDisk" in target:
            path = target["artifacts"][0]["path"]
            if re.fullmatch(r"[^ $:]+", path) and path not in model.by_default:
                draft.add("build_by_default", "false")
        if draft.kind == "static_library" and name in self._resolved:
            draft.add("resolve_device_symbols", "true")
        if reported["TYPE"] == "EXECUTABLE" and reported["VERSION"]:
            self._notes.add(model.place_of(name), "a program's VERSION, which renames it and adds a link", name)
        if reported["TYPE"] == "SHARED_LIBRARY":
            self._version(
                name, draft, reported["VERSION"] or reported["SOVERSION"], reported["SOVERSION"] or reported["VERSION"]
            )
        return draft

    def _version(self, name: str, draft: Draft, version: str, soversion: str) -> None:
        if not re.fullmatch(r"([0-9]+(\.[0-9]+){0,3} ?){2}| ", f"{version} {soversion}"):
            self._notes.add(self._model.place_of(name), "a library's version that is not numbers and dots", name)
        elif version:
            draft.add("version", version)
            if soversion != version.partition(".")[0]:
                draft.add("soversion", soversion)

    def _groups(self, draft: Draft, target: Json, group: Json) -> Iterator[Group]:
        model, language = self._model, group["language"].lower()
        paths = [model.in_source(target["sources"][index]["path"]) for index in group["sourceIndexes"]]
        paths = [each for path in paths if "/cmake_pch." not in path for each in real_sources(path)]
        is_assembly = language == "asm" and all(map(assembly_dialect, paths))
        language = "c" if is_assembly else language
        if language not in ("c", "cxx", "cuda", "hip"):
            self._notes.add(model.place_of(target["name"]), f"its {group['language']} sources", draft.name)
            return
        pieces = [(each, [f"-D{each['define']}"]) for each in group.get("defines", ())]
        pieces += [
            (each, ["-isystem" if each.get("isSystem") else "-I", each["path"]]) for each in group.get("includes", ())
        ]
        pieces += [(each, split(each["fragment"])) for each in group.get("compileCommandFragments", ())]
        # The File API leaves out some flags, and is wrong where a folder has a build type of its own.
        command = model.commands.get((target["name"], paths[0])) if paths else None
        words = [*command.words, *command.precompiled] if command else []
        whole = arguments.read(language, words, command.folder if command else model.build, model.build_type)
        whole.settings += arguments.undoing(whole.language, words, model.build_type)
        linked = [
            word for each, given in pieces if _command_of(target, each) == "target_link_libraries" for word in given
        ]
        draft.inherited |= set(map(arguments.plain, arguments.read(language, linked, model.build, "").settings))
        draft.toolkits |= {whole.toolkit} - {"", whole.language}
        if whole.keyword:
            self.keywords[whole.keyword] = None
        by_need: dict[bool, list[str]] = {}
        for path in paths:
            by_need.setdefault(language_of_file(path) != whole.language and not is_assembly, []).append(path)
        for needs_language, found in by_need.items():
            settings = [Setting("language", (whole.language,))] if needs_language else []
            yield Group(whole.language, found, settings + whole.settings, whole.archs)

    def _name_file(self, cmake_name: str, draft: Draft) -> None:
        on_disk = self._model.targets[cmake_name]["nameOnDisk"]
        library = re.fullmatch(r"lib(.+?)\.(a|so[0-9.]*)", on_disk)
        name = on_disk if draft.kind == "executable" else library[1] if library else None
        if module := re.fullmatch(r"(\w+)\.cpython-[\w-]+\.so", on_disk):
            draft.kind, name = "python_module", module[1]
        elif (module := re.fullmatch(r"(\w+)\.abi3\.so", on_disk)) and (stable := _stable_abi(draft)):
            draft.kind, name = "python_module", module[1]
            draft.add("abi3", stable)
        elif name is None and (whole := re.fullmatch(r"(\w[\w.+-]*\.so)[0-9.]*", on_disk)):
            name = whole[1]
        if name is None or (name != draft.name and (draft.kind, name) in self._files):
            self._notes.add(self._model.place_of(cmake_name), "its file's name", on_disk)
        elif name != draft.name:
            self._files.add((draft.kind, name))
            draft.add("output_name", name)


def _as_flags_of_a_language(drafts: list[Draft]) -> None:
    """Write a macro that all the sources of one language have, and no others, as a flag. A default can then hold it."""
    groups = [group for draft in drafts for group in draft.groups]
    sizes, having = Counter(group.language for group in groups), defaultdict[Setting, list[Group]](list)
    for group in groups if any(len({each.language for each in draft.groups}) > 1 for draft in drafts) else ():
        for setting in (each for each in group.settings if each.key == "defines"):
            having[setting].append(group)
    for setting, found in having.items():
        language = found[0].language
        is_of_language = len(found) == sizes[language] >= _MIN_SHARING and all(it.language == language for it in found)
        for group in found if is_of_language and re.fullmatch(r"\w+(=\w*)?", setting.words[0]) else ():
            group.settings[group.settings.index(setting)] = Setting(f"{language}_flags", (f"-D{setting.words[0]}",))


def _stable_abi(draft: Draft) -> str:
    """The oldest Python that a module is for, by its macro."""
    macros = " ".join(each.words[0] for group in draft.groups for each in group.settings if each.key == "defines")
    found = re.search(r"\bPy_LIMITED_API=(?:0x0?3([0-9a-fA-F]{2}))?", macros)
    return f"3.{int(found[1] or '2', 16)}" if found else ""


def use_own_names(drafts: list[Draft]) -> None:
    """Write a target's name in its settings as an expression, where a template can then hold them."""

    has_hyphen = any("-" in draft.name for draft in drafts if draft.kind == "shared_library")

    def general(draft: Draft, setting: Setting) -> Setting:
        if setting.key not in ("defines", "args") or "." in draft.name or re.search("[/\0]", "".join(setting.words)):
            return setting
        if setting.words == (draft.name.replace("-", "_") + "_EXPORTS",):
            return setting._replace(words=(expression("name" + ".replace('-', '_')" * has_hyphen) + "_EXPORTS",))
        words = setting.words
        for text, spelled in ((draft.name, "name"), (draft.name.partition("_")[2], "name.partition('_')[2]")):
            own = re.compile(rf"(?<![A-Za-z0-9\0]){re.escape(text or draft.name)}(?![\w\0-])")
            words = tuple(word if "\0" in word else own.sub(expression(spelled), word) for word in words)
        return setting._replace(words=words)

    pairs = {draft: [(each, general(draft, each)) for each in draft.settings] for draft in drafts}
    uses = Counter(new for found in pairs.values() for old, new in found if new != old)
    for draft, found in pairs.items():
        draft.settings = [new if uses[new] >= _MIN_SHARING else old for old, new in found]


def _command_of(target: Json, item: Json) -> str:
    graph = target["backtraceGraph"]
    index = graph["nodes"][item["backtrace"]].get("command") if "backtrace" in item else None
    return "" if index is None else str(graph["commands"][index])


def _is_gnu(setting: Setting) -> bool:
    return setting.key == "std" and setting.words[0].startswith("gnu++")
