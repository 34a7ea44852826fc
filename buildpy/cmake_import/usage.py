"""Gives each draft its deps, libraries and public settings, as the project wrote them.

What CMake computed has the last word: a setting is public only if every target that it would reach has it.
`public` holds for the installed package too, so what an export leaves out is given to each user in the build instead.
"""

import os
import re
import shlex
from collections.abc import Iterator

from msgspec import Struct

from buildpy.cmake_import import arguments, link_line, link_order, package_folders
from buildpy.cmake_import.arguments import PATH_KEYS, Setting, applies_to, plain
from buildpy.cmake_import.cmake import genex
from buildpy.cmake_import.cmake.exports import PREFIX, Export
from buildpy.cmake_import.cmake.file_api import Model
from buildpy.cmake_import.draft import Draft, Notes
from buildpy.cmake_import.externals import Externals
from buildpy.plan.model import reach
from buildpy.recipe.keys import CompileKeys

_LANGUAGES = ("C", "CXX", "CUDA", "HIP")
_HOLD_OBJECTS = ("static_library", "object_library")
_OF_BUILT_INS = re.compile(r"__HIP_PLATFORM_|Py_").match  # macros
_OPENMP = ("-fopenmp", "-fopenmp=libomp", "-Xcompiler=-fopenmp")


class _Uses(Struct):
    """What a target links. The value in each map says whether the dep is public."""

    targets: dict[str, bool] = {}  # the project's, by CMake's names
    packages: dict[str, bool] = {}  # externals and built-ins
    libs: dict[str, bool] = {}
    flags: dict[str, bool] = {}
    is_unclear: bool = False  # it links an imported target that no external stands for
    has_shared_runtime: bool = False
    for_users_alone: set[str] = set()  # those of `targets` that are INTERFACE


class Usage:
    def __init__(
        self, model: Model, drafts: dict[str, Draft], exports: dict[str, Export], externals: Externals, notes: Notes
    ) -> None:
        self._model, self._drafts, self._externals, self._notes = model, drafts, externals, notes
        self._exports = exports
        self._uses = {name: self._written_links(name) for name in drafts}
        self._keep_out_of_package()
        self._break_cycles()
        self._lines = {
            name: link_line.of_cmake(model, name) for name in drafts if "link" in model.targets.get(name, ())
        }
        self._always_whole = {dep for line in self._lines.values() for dep in line.own}
        self._always_whole -= {dep for line in self._lines.values() for dep, whole in line.own.items() if not whole}

    def apply(self) -> None:
        drafts = self._drafts
        written = {name: settings_in(self._model, self._model.trace.properties[name]) for name in drafts}
        seen = {name: self._reach(name, only_public=True) for name in drafts}
        for name, draft in drafts.items():
            self._drop_packages_settings(name, seen[name], {plain(s) for dep in seen[name] for s in written[dep]})
            _to_target(draft)
        written |= {name: self._for_package(name, written[name]) for name in self._exports}
        has = {name: set(map(plain, draft.settings)) for name, draft in drafts.items()}

        def takes(name: str, setting: Setting) -> bool:
            is_free = not drafts[name].is_affected_by(setting)
            if setting.key == "std":  # where CMake names none, a public one would turn off the compiler's extensions
                return is_free or any(
                    each.key == "std" and applies_to(each, "c") == applies_to(setting, "c") for each in has[name]
                )
            return is_free or plain(setting) in has[name]

        for name in (each for each, draft in drafts.items() if not draft.kind.endswith("_library")):
            written[name] = []  # nothing can use a program
        for user, deps in seen.items():
            for dep in deps:
                written[dep] = [setting for setting in written[dep] if takes(user, setting)]
        for name, draft in drafts.items():
            given = {plain(s) for each in (name, *seen[name]) for s in written[each] if s.key != "std"}
            draft.settings = [setting for setting in draft.settings if plain(setting) not in given]
            for setting in written[name]:
                draft.add(f"{'public' if takes(name, setting) else 'interface'}/{setting.key}", *setting.words)
            self._link(name, draft)

    def _property(self, name: str, key: str) -> list[str]:
        return genex.items(self._model, self._model.trace.properties[name][key])

    def _written_links(self, name: str, export: Export | None = None) -> _Uses:
        """With `export`, only what that has too is public."""
        uses, model = _Uses(), self._model
        public = self._property(name, "INTERFACE_LINK_LIBRARIES") if self._drafts[name].kind != "executable" else []
        private = self._property(name, "LINK_LIBRARIES")
        options = words_in(model, model.trace.properties[name]["INTERFACE_LINK_OPTIONS"])
        if export:
            aliases = model.trace.aliases
            kept = {aliases.get(it, it) for it in genex.items(model, export.properties["INTERFACE_LINK_LIBRARIES"])}
            public = [each for each in public if aliases.get(each, each) in kept]
            options = [it for it in options if it in words_in(model, export.properties["INTERFACE_LINK_OPTIONS"])]
        exported = set(_with_modes(public))
        if self._drafts[name].kind != "header_library":
            uses.for_users_alone = {model.trace.aliases.get(item, item) for item in public if item not in private}
        for written in (*_with_modes(private), *_with_modes(public)):
            is_public = written.lstrip(genex.LINK_ONLY) in exported
            item, _, modes = written.lstrip(genex.LINK_ONLY).partition("\2")
            item = model.trace.aliases.get(item, item)
            if item in self._drafts:
                uses.targets[item] = is_public
            elif item in model.trace.imported or item in ("-pthread", "pthread", "-lpthread"):
                package = self._externals.for_target(item)
                uses.is_unclear |= not package
                uses.has_shared_runtime |= item == "CUDA::cudart" and self._drafts[name].kind != "header_library"
                uses.packages |= {package: is_public or uses.packages.get(package, False)} if package else {}
            elif item in _OPENMP:
                uses.flags[item] = is_public
            elif not item.startswith("::@") and item not in ("optimized", "debug", "general"):
                words = (
                    shlex.split(item.replace("$$", "$")) if item[0] == "-" else [item if "/" in item else f"-l{item}"]
                )
                line = link_line.read([*modes.split(), *words], model.build, model.by_file, model.build)
                uses.targets |= dict.fromkeys(line.own, is_public)
                uses.libs |= dict.fromkeys(line.outside.values(), is_public)
                uses.flags |= dict.fromkeys(line.flags, is_public)
        uses.flags |= dict.fromkeys(link_line.read(options, model.build, {}, model.build).flags, True)
        for path in model.sources_of(name):
            if owner := model.by_object.get(path):
                uses.targets.setdefault(owner, False)
            elif path.endswith(".o"):
                uses.libs[path] = False
        uses.targets.pop(name, None)
        return uses

    def _keep_out_of_package(self) -> None:
        """Make what a target links in $<BUILD_INTERFACE> private, and have each of its users link that by itself."""
        users = [name for name, draft in self._drafts.items() if draft.kind != "header_library"]
        seen = {user: self._reach(user, only_public=True) for user in users if self._exports}
        linked = {user: self._reach(user, only_public=False) for user in seen}
        archives = {name for name in self._exports if self._drafts[name].kind in _HOLD_OBJECTS}
        for name, export in self._exports.items():
            uses, kept = self._uses[name], self._written_links(name, export)
            compiling = {user for user, deps in seen.items() if name in deps}
            # An exported archive would pass a library on to its users, so its own users in the build get that.
            passing = compiling & archives
            linking = (compiling | {user for user, deps in linked.items() if passing.intersection(deps)}) - archives
            for key in ("targets", "packages", "libs"):
                own, in_package = getattr(uses, key), getattr(kept, key)
                for item in [each for each, is_public in own.items() if is_public and not in_package.get(each)]:
                    own[item] = False
                    if item not in in_package or name not in seen:  # it does not use that itself
                        del own[item]
                    for user in (compiling if key == "packages" else linking) - {item}:
                        getattr(self._uses[user], key).setdefault(item, False)
            both = (runtimes_in(self._model, it) for it in (export.properties, self._model.trace.properties[name]))
            uses.packages |= dict.fromkeys(sorted(set.intersection(*both)), True)
            # An archive's private flags would reach its users too. Each link gets the rest as unexplained ones.
            uses.flags = {
                flag: is_public for flag, is_public in uses.flags.items() if not is_public or kept.flags.get(flag)
            }

    def _for_package(self, name: str, in_build: list[Setting]) -> list[Setting]:
        """The export's settings, with the build's paths for those in the prefix."""
        model, given = self._model, settings_in(self._model, self._exports[name].properties)
        folders = [each.words[0] for each in in_build if each.key.endswith("include_dirs")]
        public = {*package_folders.places(model, self._exports, name, folders), *(each.words[0] for each in given)}
        has_forced = any(each.key == "force_includes" for each in given)
        paths = (it for it in in_build if it.key in PATH_KEYS)
        kept = [it for it in paths if (has_forced if it.key == "force_includes" else it.words[0] in public)]
        kept += (it for it in given if it.key not in PATH_KEYS and PREFIX not in "".join(it.words))
        return [*(each for each in in_build if each in kept), *(each for each in kept if each not in in_build)]

    def _break_cycles(self) -> None:
        done: set[str] = set()

        def visit(path: list[str]) -> None:
            for dep in list(self._uses[path[-1]].targets):
                if dep in path:
                    del self._uses[path[-1]].targets[dep]
                    cycle = [each for each in path[path.index(dep) :] if self._drafts[each].kind == "static_library"]
                    if len(cycle) > 1:  # as CMake does, name them again
                        self._uses[path[-1]].libs |= dict.fromkeys(map(self._model.file_of, cycle), False)
                elif dep not in done:
                    visit([*path, dep])
            done.add(path[-1])

        for name in self._uses:
            visit([name])

    def _reach(self, name: str, *, only_public: bool) -> list[str]:
        found = dict.fromkeys(dep for dep in self._uses[name].targets if dep not in self._uses[name].for_users_alone)
        todo = list(found)
        for each in todo:  # the loop appends to this list
            new = [dep for dep, is_public in self._uses[each].targets.items() if is_public or not only_public]
            todo += [dep for dep in new if dep not in found]
            found |= dict.fromkeys(new)
        return list(found)

    def _drop_packages_settings(self, name: str, seen: list[str], of_project: set[Setting]) -> None:
        """Drop the settings that came from a package, as its external brings them."""
        draft, own, deps = self._drafts[name], self._uses[name], [self._uses[dep] for dep in seen]
        packages = {*own.packages, *(each for uses in deps for each, is_public in uses.packages.items() if is_public)}
        if packages and not any(uses.is_unclear for uses in (own, *deps)):
            of_packages = draft.inherited - of_project
            if all(map(self._externals.is_built_in, packages)):  # these read no config file, which may add macros
                of_packages = {it for it in of_packages if it.key != "defines" or _OF_BUILT_INS(it.words[0])}
            draft.change(lambda each: None if plain(each) in of_packages else each)
        for toolkit in draft.toolkits - {each.partition("::")[0] for each in packages}:
            own.packages[f"{toolkit}::runtime"] = False
        hosts = [group for group in draft.groups if group.language in ("c", "cxx")]
        for package, flags in (("openmp", _OPENMP), ("threads", ("-pthread",))):
            if hosts and all(any(each.words[0] in flags for each in group.settings) for group in hosts):
                if package not in packages:
                    own.packages[package] = False
                packages.add(package)
            if package in packages:
                for group in draft.groups:
                    group.settings = [each for each in group.settings if each.words[0] not in flags]

    def _link(self, name: str, draft: Draft) -> None:
        uses, line = self._uses[name], self._lines.get(name, link_line.Line())
        if name in self._lines:
            self._add_unexplained(name, line)
        for dep in (each for each, is_whole in line.own.items() if is_whole):
            if dep in self._always_whole:
                self._drafts[dep].add("whole_archive", "true")
            else:  # before the objects, where nothing has taken a member from it yet
                draft.add("link_flags", f"-Wl,--whole-archive,{self._model.file_of(dep)},--no-whole-archive")
        is_given = any(self._uses[dep].has_shared_runtime for dep in self._reach(name, only_public=False))
        if "cudart_static" not in line.outside and (
            uses.has_shared_runtime or ("cudart" in line.outside and not is_given)
        ):
            draft.add("cuda_runtime", "shared")
        deps = {self._externals.dep_for(draft, self._drafts[dep]): public for dep, public in uses.targets.items()}
        first = {
            self._drafts[dep]: self._externals.dep_for(draft, self._drafts[dep]) for dep in self._ahead(name, line)
        }
        draft.add("link_first", *(it if it == dep.name else f"{it}::{dep.name}" for dep, it in first.items()))
        for dep in (each for each in uses.targets if each in uses.for_users_alone):
            draft.add("interface/deps", spelled := self._externals.dep_for(draft, self._drafts[dep]))
            deps.pop(spelled, None)
        libs: dict[str, bool] = {}
        for library, is_public in uses.libs.items():
            is_builtin, spelled = _library(self._model.in_toolkit(library))
            (deps if is_builtin else libs)[spelled] = is_public
        if self._order_matters(name):
            draft.add("deps", *deps)
            deps = {dep: True for dep, is_public in deps.items() if is_public}
        for key, found in (("deps", deps | uses.packages), ("libs", libs)):
            for each, is_public in found.items():
                draft.add(f"public/{key}" if is_public or draft.kind == "header_library" else key, each)
        if {"-Wl,--no-as-needed", "-Wl,--as-needed"} <= uses.flags.keys():
            self._notes.lose(self._model.place_of(name), "--no-as-needed for only some of its libraries", name)
        own = [flag for flag, is_public in uses.flags.items() if not is_public]
        for key, flags in (
            ("public/link_flags", [flag for flag in uses.flags if flag not in own]),
            ("link_flags", own),
            ("link_flags", self._unexplained_flags(name, line) if name in self._lines else ()),
        ):
            draft.add(key, *(word for flag in flags for word in link_line.spelled(flag)))
        if any(
            each.get("targetId") == self._model.targets.get(name, {}).get("id", "") for each in self._model.installers
        ):
            folders = link_line.read(
                [f"-Wl,-rpath,{each}" for each in self._property(name, "INSTALL_RPATH")], "/", {}, self._model.build
            )
            draft.add("link_flags", *folders.flags if name in self._lines else ())

    def _ahead(self, name: str, line: link_line.Line) -> list[str]:
        """The libraries to name first, if the usual order may give another program than CMake's."""

        def deps_of(user: str) -> list[str]:
            own = self._uses[user].targets
            return sorted(own, key=lambda dep: not own[dep])  # the public ones come first

        usual, searched = reach(deps_of(name), deps_of), [d for d, whole in line.own.items() if not whole]
        starts = (searched[:size] for size in range(len(searched) + 1))
        return next((it for it in starts if not link_order.difference(self._model, searched, [*it, *usual])), [])

    def _order_matters(self, name: str) -> bool:
        """Whether a link names two libraries of which neither needs the other. Of two definitions, the first wins."""
        archives = [dep for dep in self._uses[name].targets if self._drafts[dep].kind in _HOLD_OBJECTS]
        if "nameOnDisk" not in self._model.targets.get(name, ()) or len(archives) < 2:
            return False
        behind = {each for dep in archives for each in self._reach(dep, only_public=False)}
        return len(set(archives) - behind) > 1

    def _add_unexplained(self, name: str, line: link_line.Line) -> None:
        """Add what CMake's link has and the project's calls did not show, such as an imported target's libraries."""
        uses, reached = self._uses[name], self._reach(name, only_public=False)
        uses.targets |= {dep: False for dep in line.own if dep not in reached}
        every = [uses, *(self._uses[dep] for dep in reached)]
        packages = {package for each in every for package in each.packages} - {"threads", "openmp"}
        if not packages or any(each.is_unclear for each in every):
            known = {link_line.name_of(library) for each in every for library in each.libs}
            known |= {*link_line.OF_COMPILERS}
            if any(group.archs for dep in (name, *reached) for group in self._drafts[dep].groups):
                known |= {*link_line.RUNTIMES}
            uses.libs |= {library: False for each, library in line.outside.items() if each not in known}

    def _unexplained_flags(self, name: str, line: link_line.Line) -> Iterator[str]:
        known = {*self._uses[name].flags}
        for dep in (name, *self._reach(name, only_public=False)):
            is_shared, uses = self._drafts[dep].kind == "shared_library", self._uses[dep]
            known |= {flag for flag, is_public in uses.flags.items() if is_public or not is_shared}
            known |= {*_OPENMP} if "openmp" in uses.packages else set()
        known |= {f"-Wl,-rpath,{os.path.dirname(library)}" for library in line.outside.values()}  # buildpy adds these
        return (flag for flag in line.flags if flag not in known)


def settings_in(model: Model, properties: dict[str, str]) -> list[Setting]:
    """What a target with these properties gives to the compiles of its users."""

    def items(key: str, language: str = "CXX") -> list[str]:
        return genex.items(model, properties[f"INTERFACE_{key}"], language)

    found, system = dict[Setting, None](), items("SYSTEM_INCLUDE_DIRECTORIES")
    for language in (each for each in _LANGUAGES if each in model.compiler_ids):
        words = [f"-D{each}" for each in items("COMPILE_DEFINITIONS", language)]
        for folder in items("INCLUDE_DIRECTORIES", language):
            words += ["-isystem" if folder in system else "-I", folder]
        words += words_in(model, properties["INTERFACE_COMPILE_OPTIONS"], language)
        words += (word for each in items("PRECOMPILE_HEADERS", language) for word in ("-include", each.strip('"<>')))
        found |= dict.fromkeys(arguments.read(language.lower(), words, model.build, model.build_type).settings)
    for feature in items("COMPILE_FEATURES"):
        if standard := re.fullmatch(r"(c|cxx)_std_(\d+)", feature):
            found[Setting("std", (standard[1].replace("xx", "++") + standard[2],))] = None
    return [setting for setting in found if setting.key in CompileKeys.__struct_fields__]


def runtimes_in(model: Model, properties: dict[str, str]) -> set[str]:
    """The built-in externals that stand for the GPU toolkits' folders among a target's public ones."""
    folders = genex.items(model, properties["INTERFACE_INCLUDE_DIRECTORIES"])
    toolkits = (arguments.read("cxx", ["-I", folder], model.build, "").toolkit for folder in folders)
    return {f"{each}::runtime" for each in toolkits if each}


def words_in(model: Model, options: str, language: str = "CXX") -> list[str]:
    return [word for each in genex.items(model, options, language) for word in _words(each)]


def _to_target(draft: Draft) -> None:
    shared = [
        setting
        for setting in dict.fromkeys(each for group in draft.groups for each in group.settings)
        if all(setting in group.settings for group in draft.groups if applies_to(setting, group.language))
    ]
    draft.settings = shared + draft.settings
    for group in draft.groups:
        group.settings = [setting for setting in group.settings if setting not in shared]


def _with_modes(items: list[str]) -> Iterator[str]:
    """The items of a link, with each library that is named after -Bstatic or --whole-archive joined to that flag."""
    modes: list[str] = []
    for item in items:
        bare = item.lstrip(genex.LINK_ONLY)
        if link_line.is_mode(bare):
            modes.append(bare)
        else:
            yield f"{item}\2{' '.join(modes)}" if modes else item


def _words(option: str) -> list[str]:
    if option.startswith("LINKER:"):
        rest = option.removeprefix("LINKER:")
        return [f"-Wl,{','.join(_words(rest))}"]
    return shlex.split(option.removeprefix("SHELL:")) if option.startswith("SHELL:") else [option]


def _library(library: str) -> tuple[bool, str]:
    """Whether a built-in external stands for it, and how a recipe spells it."""
    name, folder = link_line.name_of(library), os.path.dirname(library)
    if library.startswith("-l:"):
        return False, library
    if name in link_line.RUNTIMES:
        return True, "hip::runtime" if name == "amdhip64" else "cuda::runtime"
    if name == "cuda" or (folder and link_line.is_toolkit(folder)):
        vendor = "hip" if os.path.exists(f"{folder}/libamdhip64.so") and name != "cuda" else "cuda"
        return True, f"{vendor}::" + {"cuda": "driver", "nvidia-ml": "nvml"}.get(name, name)
    return False, name if not folder or (link_line.is_system(folder) and ".so" in library) else library
