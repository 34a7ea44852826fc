"""Adds the deps that order a build: the commands whose files a target uses, and the programs that it waits for."""

import os
from collections import defaultdict
from collections.abc import Iterator

from buildpy.cmake_import.arguments import PATH_KEYS, Setting
from buildpy.cmake_import.cmake.file_api import Model
from buildpy.cmake_import.draft import Draft, Notes
from buildpy.cmake_import.generated.commands import Generated
from buildpy.toolchains.file_kinds import is_header, is_source


class Ordering:
    def __init__(self, model: Model, drafts: dict[str, Draft], generated: Generated, notes: Notes) -> None:
        self._model, self._drafts, self._generated, self._notes = model, drafts, generated, notes
        self._by_name = {draft.name: draft for draft in (*drafts.values(), *generated.places)}
        made = generated.producer_of
        self._outputs = defaultdict[Draft, list[str]](list)
        # The commands whose headers only a dep makes available: by each header and the folders above it, and for one
        # that CMake writes among the sources, by its folder.
        self._late_below, self._late_beside = (defaultdict[str, dict[Draft, None]](dict) for _ in range(2))
        for path, command in made.items():
            self._outputs[command].append(path)
            if is_header(path) and self._is_late(path):
                for above in _with_parents(path):
                    self._late_below[above][command] = None
                if not model.is_generated(path):
                    self._late_beside[os.path.dirname(path)][command] = None
        self._holding = {parent for folder in {*map(os.path.dirname, made)} for parent in _with_parents(folder)}

    def deps_of(self, draft: Draft) -> list[Draft]:
        return [self._by_name[n] for n in draft.values("deps", "public/deps", "interface/deps") if n in self._by_name]

    def reach(self, first: Draft) -> list[Draft]:
        """A draft and all its deps, at any depth."""
        found, seen = [first], {first}
        for draft in found:  # the loop appends to this list
            found += (new := [dep for dep in dict.fromkeys(self.deps_of(draft)) if dep not in seen])
            seen.update(new)
        return found

    def needs(self, first: Draft, second: Draft) -> bool:
        return second in self.reach(first)

    def add(self) -> None:
        """Add the deps. Named files come first, as an include folder may hold files that are made after the target."""
        for name, draft in self._drafts.items():
            draft.change(lambda each: None if self._is_empty_folder(each) else each)
            self._add_named(name, draft)
        for name, draft in self._drafts.items():
            self._add_searched(name, draft)
            self._drop_made_sources(name, draft)

    def _add_named(self, name: str, draft: Draft) -> None:
        model, producer_of, needed = self._model, self._generated.producer_of, dict[Draft, None]()
        for path in (*model.sources_of(name), *draft.values("libs", "public/libs")):
            command = producer_of.get(path)
            if command and command not in self._generated.by_glob and (self._is_late(path) or not is_header(path)):
                needed[command] = None
        for command in needed:
            self._attach(name, command)
        others = list(model.waits_for[name])
        for other in others:  # the loop appends to this list
            made = (producer_of.get(path.removesuffix(".rule")) for path in model.sources_of(other))
            dep = self._drafts.get(other)
            if dep is None:
                others += [each for each in model.waits_for[other] if each not in others]
                for command in dict.fromkeys((self._generated.of_targets.get(other), *made)):
                    if command and command not in self._generated.by_glob:
                        self._attach(name, command)
            elif dep.kind in ("executable", "python_module"):
                draft.add("deps", dep.name)
            elif dep.groups and not self.needs(draft, dep):
                self._notes.add(model.place_of(name), "add_dependencies on a library, which `deps` would link", name)

    def _add_searched(self, name: str, draft: Draft) -> None:
        settings = [*draft.settings, *(each for group in draft.groups for each in group.settings)]
        searched = [each for each in settings if each.key.rpartition("/")[2] in PATH_KEYS]
        found: dict[Draft, bool] = {}  # whether a public folder holds its headers
        for setting in searched:
            for command in (each for word in setting.words for each in self._late_below.get(word, ())):
                found[command] = found.get(command, False) or "/" in setting.key
        for folder in {*map(os.path.dirname, self._model.sources_of(name))}:
            found = dict.fromkeys(self._late_beside.get(folder, ()), False) | found
        for command, is_public in found.items():
            if not self.needs(command, draft):
                self._attach(name, command, is_public=is_public)

    def _is_late(self, path: str) -> bool:
        """Whether only a dep makes the file available.

        It is made by the build; or lies in the command's own folder; or is a download's, of which only what is needed
        is planned.
        """
        command = self._generated.producer_of[path]
        if command.values("render") and self._model.download_of(command.folder):
            return True
        return bool(command.values("run") and not command.values("at")) or not self._model.is_generated(path)

    def _attach(self, name: str, command: Draft, *, is_public: bool = False) -> None:
        draft = self._drafts[name]
        is_public |= command.name in draft.values("public/deps")
        draft.settings = [each for each in draft.settings if each != Setting("deps", (command.name,))]
        draft.add("public/deps" if is_public else "deps", command.name)
        own = set(self._model.sources_of(name))
        for path in self._outputs[command]:
            if path not in own and is_source(path) and self._model.is_generated(path):
                draft.add("exclude", path)

    def _drop_made_sources(self, name: str, draft: Draft) -> None:
        """A command's sources are compiled without being listed, unless they have settings of their own."""
        model, producer_of = self._model, self._generated.producer_of
        for group in draft.groups:
            kept, by_glob = [], []
            for path in group.files:
                if producer_of.get(path) in self._generated.by_glob:
                    by_glob.append(path)
                elif model.is_generated(path) and path not in producer_of:
                    text = "a source with no known maker; write a `command`"
                    self._notes.add(model.place_of(name), text, model.shown(path))
                elif path not in producer_of or group.settings:
                    kept.append(path)
            group.files = kept + self._generated.globs(by_glob)

    def _is_empty_folder(self, setting: Setting) -> bool:
        path = setting.words[0]
        is_made = setting.key.endswith("include_dirs") and self._model.is_generated(path)
        return is_made and path not in self._holding and not self._generated.has_unnamed_outputs


def _with_parents(folder: str) -> Iterator[str]:
    while folder != "/":
        yield folder
        folder = os.path.dirname(folder)
