"""Tells whether the changed files touch one target: its compiles, its other steps, or its test runs.

Each match comes with a doubt: the reason to count it without proof, such as an #include by way of a macro, or CERTAIN.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache, cached_property
from itertools import pairwise

from buildpy.affected import hidden, since
from buildpy.affected.includes import Includes, names_in
from buildpy.affected.recorded import CERTAIN
from buildpy.binaries.references import closure
from buildpy.builddir import files
from buildpy.builddir.layout import RECIPE_NAME, is_inside, relative
from buildpy.builddir.paths import Paths
from buildpy.configuring.stages import Planned
from buildpy.graph.actions import Flags, Link
from buildpy.plan.model import Target
from buildpy.toolchains.common_flags import HEADER_VARIABLES, header_search, response_files
from buildpy.toolchains.file_kinds import is_header, language_of_file
from buildpy.toolchains.host import link_flags
from buildpy.toolchains.languages import CXX, LANGUAGES

_NEVER_INCLUDED = (".md", ".rst", ".yaml", ".yml", ".py")
_SEPARATORS = re.compile(r"""[:;,=\s|&<>()'"]""")  # in a list of paths, an option, or a line for a shell
_SCRIPTS = (".py", ".sh", ".bash", ".pl", ".pm", ".rb", ".lua", ".js", ".cmake")
# Flags for macros and headers, which are followed exactly, and those that only rename a folder
_FOLLOWED = re.compile(r"(-W[ap],|-X\w+=)?(-[DI]|-i(system|quote|dirafter|nclude|macros))|-f\w+-prefix-map=")
_LINKER_SCRIPTS = (".ld", ".lds", ".x")
_DOCUMENTS = (".md", ".rst", RECIPE_NAME)


class Change:
    def __init__(self, planned: Planned, paths: Paths, changed: set[str], top: str) -> None:
        self._planned, self._graph = planned, planned.lowered.graph
        self._absolute, self._root, self._out = paths.absolute, paths.root, paths.layout.out
        self.paths, self._gen_dir = changed, paths.layout.gen_dir
        self.doubts: dict[str, dict[str, None]] = defaultdict(dict)  # the targets that were counted for each doubt
        # Submodules, and links to folders. What was such a folder before may now be gone.
        self._folders = tuple(f"{path}/" for path in changed if not os.path.isfile(path))
        self._has_libraries = bool(self._folders) or any(re.search(r"\.(a|so)\b", path) for path in changed)
        self._real: dict[str, str] = {}
        self._data = _names_of_data(changed, (top, self._root, self._out))
        # A kernel that is compiled at run time is opened as data is.
        self._named = {os.fsencode(os.path.basename(path)): path for path in sorted(changed)} | self._data
        self._unseen = next((path for path in self._data.values() if not path.endswith(_DOCUMENTS)), "")
        self._is_named_by_flags = cache(self._named_by_flags)
        self._compiles = self._reached_compiles(top) if changed else {}

    def is_changed(self, path: str) -> bool:
        """Whether a file has changed, or any link on the way to it."""
        for _ in range(40):  # the kernel follows no more links
            folder, name = os.path.split(path)
            if folder not in self._real:
                self._real[folder] = os.path.realpath(folder)
            real = f"{self._real[folder]}/{name}"
            if any(each in self.paths or each.startswith(self._folders) for each in (path, real)):
                return True
            if not os.path.islink(real):
                return real != path and self._is_below_changed_link(folder)
            path = os.path.normpath(os.path.join(self._real[folder], os.readlink(real)))
        return False

    def _is_below_changed_link(self, folder: str) -> bool:
        while folder != "/":
            if os.path.islink(folder) and self.is_changed(folder):
                return True
            folder = os.path.dirname(folder)
        return False

    def has_changed_data_output(self, command: Target) -> bool:
        """Whether a command's changed files include one that is neither a source nor a header."""
        gen_dir = self._gen_dir(command.name)
        made = {*command.outputs, *(path for path in self.paths if is_inside(path, gen_dir))}
        return any(path in self.paths and not _is_code(path) for path in made)

    def touches(self, target: Target, recorded: str | None, has_run: bool) -> bool:
        """Whether the change reaches a target. Matches without proof are noted in `self.doubts`.

        `recorded` is the doubt with which its last build's records reach it, or None if they do not. `has_run`
        tells whether they hold what each of its runs, or its command, has read.
        """
        graph = self._graph
        node = graph.nodes[target.name]
        reasons = {self._compiles[output] for output in node.compiles if output in self._compiles}
        reasons |= set() if recorded is None else {recorded}
        flag_sets = {graph.compiles[output].flags for output in node.compiles}
        units = [self._planned.lowered.prepared[flags].unit for flags in flag_sets]
        read = {path for unit in units for path in response_files(unit)}
        roles = {*(flags.language for flags in flag_sets), *(graph.steps[output].role for output in node.steps)}
        read |= {path for role in roles if role in graph.tools for path in graph.tools[role].files}
        read |= {path for output in node.steps for path in graph.steps[output].inputs if path not in graph.compiles}
        if self._has_libraries:
            for step in (each for output in node.steps if isinstance(each := graph.steps[output], Link)):
                read.update(*link_flags.named_libraries(step.args, ()))
            # A prebuilt library may load those beside it.
            loaded = (self._absolute(path) for path in read if ".so" in path)
            beside = {os.path.dirname(path) for path in loaded if not is_inside(path, self._out)}
            read.update(path for path in self.paths if ".so" in path and os.path.dirname(path) in beside)
        inputs = [self._absolute(path) for path in read]
        if CERTAIN in reasons or any(map(self.is_changed, (*inputs, *target.inputs, *target.outputs))):
            return True
        if any(map(self._is_named_by_flags, flag_sets)):
            return True
        for run in () if target.kind.only_compiles else target.runs:
            words = [*run.launcher, *run.script, *run.keys.args, *dict(run.keys.env).values(), run.keys.workdir or ""]
            if self._args_name_changed_path(words, run.workdir or self._out):
                return True
        if target.keys.after_link and self._args_name_changed_path([*target.keys.after_link], self._out):
            return True
        for script in (each for each in inputs if each.endswith(_LINKER_SCRIPTS) and os.path.isfile(each)):
            if names_in(files.read(script).replace(b"(", b" ").replace(b")", b" "), self._named):
                reasons.add(f"{relative(script, self._root)} may include a file that changed")
        if target.runs and target.inputs:
            reasons |= self._doubts_of_scripts(target)
        # What the launcher of a compiled test reads is not recorded.
        is_launched = target.files and any(run.launcher for run in target.runs) and _named_by(target)
        has_script = any(word.endswith(_SCRIPTS) for word in target.keys.after_link)
        if is_launched or has_script or (not has_run and (target.job or self._starts_other_program(target))):
            reasons |= self._doubts_of_unrun(target)
        if self._unseen and not has_run and self._is_opaque(target):
            reasons.add(f"a command that has not run here may read {relative(self._unseen, self._root)}")
        if target.kind.generates and not target.job and self.has_changed_data_output(target):
            return True
        for reason in sorted(reasons):
            self.doubts[reason][target.name] = None
        return bool(reasons)

    def _named_by_flags(self, flags: Flags) -> bool:
        """Whether a compile's launcher or flags name a changed file or its folder: a plugin, a profile or specs."""
        given = self._planned.lowered.prepared[flags].unit.user_flags
        words = [it for last, it in pairwise(["", *given]) if not (_FOLLOWED.match(it) or _FOLLOWED.fullmatch(last))]
        words += self._planned.build.launchers.get(flags.language, ())
        places = {os.path.normpath(found[0]) for word in words if (found := re.search("/[^,=]+", word))}
        places = {each for each in places if not (is_inside(self._root, each) or is_inside(self._out, each))}
        return any(self.is_changed(each) or any(is_inside(path, each) for path in self.paths) for each in places)

    def _is_opaque(self, test: Target) -> bool:
        """Whether a test runs a tool that finds its own files, such as `python -m unittest`, and names no script."""
        named = _named_by(test)
        scripts = [path for path in named if is_inside(path, self._root) and not os.path.dirname(path).endswith("/bin")]
        return not scripts and self._starts_other_program(test)

    def _starts_other_program(self, test: Target) -> bool:
        """Whether a test starts a program that the build did not make."""
        return any(
            "/" not in run.script[0]  # it is sought on the PATH
            or not is_inside(os.path.normpath(os.path.join(run.workdir or "", run.script[0])), self._out)
            for run in test.runs
            if run.script
        )

    def _doubts_of_scripts(self, test: Target) -> set[str]:
        """Doubts for a test script, which may import the scripts beside it and open the files that its text names."""
        doubts = set()
        for script in _named_by(test):
            folder, ending = os.path.dirname(script), os.path.splitext(script)[1]
            if ending and any(path.endswith(ending) and is_inside(path, folder) for path in self.paths):
                doubts.add(f"{relative(script, self._root)} may use a script that changed")
            if names := names_in(files.read(script).replace(b"'", b'"'), self._named):
                doubts.add(f"{relative(script, self._root)} may read {relative(self._named[min(names)], self._root)}")
        return doubts

    def _doubts_of_unrun(self, target: Target) -> set[str]:
        """A script that has not run here may import any module, start another script, and find data by any means."""
        endings = {".py", *(os.path.splitext(script)[1] for script in _named_by(target))} - {""}
        found = [path for path in self._modules if path.endswith(tuple(endings))]
        found += (path for path in self._data.values() if not path.endswith(_DOCUMENTS + _SCRIPTS))
        # Code, and another test's script, count only where they are named or match a pattern.
        for script in sorted(closure({it for it in _named_by(target) if it.endswith(_SCRIPTS)}, self._started_by)):
            words = _words_of(script)
            found += (it for it in sorted(self.paths) if it == script or not words.isdisjoint(_spellings(it)))
        return {f"a script that has not run here may use {relative(path, self._root)}" for path in found[:1]}

    @cached_property
    def _modules(self) -> list[str]:
        """The scripts that have changed, but for those that a test starts."""
        tests = {path for each in self._planned.project.built if each.runs for path in _named_by(each)}
        return sorted(path for path in self.paths - tests if path.endswith(_SCRIPTS))

    def _started_by(self, script: str) -> list[str]:
        return [path for word in _words_of(script) for path in self._scripts.get(word, ())]

    @cached_property
    def _scripts(self) -> dict[str, list[str]]:
        """By the word that another script would import or start each with."""
        found = defaultdict(list)
        for path in since.files_ending(self._root, _SCRIPTS):
            found[_stem(path.removesuffix("/__init__.py"))].append(path)
        return found

    def _args_name_changed_path(self, texts: list[str], start: str) -> bool:
        """Whether some arguments name a changed file, or a folder that holds one."""
        words = {word for text in texts for word in (text, *re.split("[:;,=]", text), *_SEPARATORS.split(text)) if word}
        places = {found[0] for word in words if (found := re.search("/.+", word))}
        places |= {os.path.join(start, word) for word in words if len(word) < 4096}
        for place in map(os.path.normpath, places):
            real = os.path.realpath(place) if "\0" not in place else place
            if self.is_changed(place) or any(is_inside(path, place) or is_inside(path, real) for path in self.paths):
                return True
        return False

    def _reached_compiles(self, top: str) -> dict[str, str]:
        """The compiles that the change reaches, by output, each with its doubt."""
        planned = self._planned
        steps = list(self._graph.compiles.values())
        searches = {flags: self._search_of(flags) for flags in {step.flags for step in steps}}
        searched = {folder for folders, _ in searches.values() for folder in folders}
        tools = {role: [*map(self._absolute, tool.files)] for role, tool in self._graph.tools.items()}
        if system := hidden.system_folders(tools, self.paths, searched):
            for flags, (folders, headers) in searches.items():
                folders |= system
                headers += LANGUAGES.get(flags.language, CXX).unasked_headers
        generated_later = {path: target for target in planned.project.built if target.job for path in target.outputs}
        includes = Includes(searched | system, {*self.paths, *generated_later})
        forced = {
            flags: [
                path
                for name in names
                for path in (self._absolute(name), *(found for _, found in includes.search(name)))
            ]
            for flags, (_, names) in searches.items()
        }
        sources = {step.output.path: self._absolute(step.source) for step in steps}
        starts = [*sources.values(), *(path for paths in forced.values() for path in paths)]
        includes.scan(starts, self.paths, self._named)
        files_by_doubt = {CERTAIN: set(filter(self.is_changed, includes.edges))}
        # The graph has the real path of a source that lies behind a link, which may be what has changed.
        linked = (file.path for target in planned.project.built for file in target.files if self._folders)
        files_by_doubt[CERTAIN] |= {
            os.path.realpath(path) for path in linked if path.startswith(self._folders)
        } & includes.edges.keys()
        suspects = {path for path in self.paths if not path.endswith(_NEVER_INCLUDED)}
        if suspects:
            computed = {path for path in includes.computed if is_inside(path, top) or is_inside(path, self._out)}
            files_by_doubt["a macro names a header, which may be one that changed"] = computed
            compiled = set(sources.values())
            may_include_change = {
                target: _may_include(target, suspects, compiled) for target in set(generated_later.values())
            }
            unknown = {path for path, target in generated_later.items() if may_include_change[target]}
            files_by_doubt["a file that is generated at build time may include one that changed"] = unknown
        for path, names in includes.naming.items():
            if is_inside(path, top) or is_inside(path, self._out):
                files_by_doubt.setdefault(self._doubt_of(names), set()).add(path)
        reached: dict[str, str] = {}
        for doubt, marked in files_by_doubt.items():
            users = includes.users(marked)
            for step in steps if marked else ():
                output, folders = step.output.path, searches[step.flags][0]
                if output not in reached and includes.reaches(
                    [sources[output], *forced[step.flags]], folders, marked, users
                ):
                    reached[output] = doubt
        macro_doubts = {flags: self._doubt_of_macros(flags) for flags in searches}
        return {step.output.path: macro_doubts[step.flags] for step in steps if macro_doubts.get(step.flags)} | reached

    def _doubt_of(self, names: Iterable[bytes]) -> str:
        return f"a program may read {relative(self._named[min(names)], self._root)}, as its code names it or its folder"

    def _doubt_of_macros(self, flags: Flags) -> str:
        unit = self._planned.lowered.prepared[flags].unit
        macros = [*unit.defines, *(flag for flag in unit.user_flags if flag.startswith("-D"))]
        values = [macro.partition("=")[2].strip('"') for macro in macros]
        if names := names_in(
            os.fsencode("/".join(value for value in values if "/" in value or "." in value)), self._named
        ):
            return self._doubt_of(names)
        # A macro that names the project's root is not enough: the code must add a name, which the scan of literals
        # finds.
        folders = [value for value in values if value.startswith("/") and not is_inside(self._root, value)]
        held = [
            name
            for name, path in self._data.items()
            if any(is_inside(path, os.path.normpath(each)) for each in folders)
        ]
        return self._doubt_of(held) if held else ""

    def _search_of(self, flags: Flags) -> tuple[set[str], list[str]]:
        def read(spelled: str) -> bytes:
            path = self._absolute(spelled)
            return files.read(path) if os.path.isfile(path) else b""

        folders, headers = header_search(self._planned.lowered.prepared[flags].unit, read)
        folders.update(it for name in HEADER_VARIABLES for it in os.environ.get(name, "").split(":") if it)
        return set(map(self._absolute, folders)), headers


def _named_by(test: Target) -> set[str]:
    """A test's inputs, without its data; and the scripts that follow a link."""
    scripts = (word for word in test.keys.after_link if word.endswith(_SCRIPTS) and os.path.isabs(word))
    return {*test.inputs, *scripts}.difference((test.copies or {}).values())


@cache
def _words_of(script: str) -> set[str]:
    """Also its names of files, and the endings that stand alone, as in `*.cu` and `endswith(".cu")`."""
    text = os.fsdecode(files.read(script)) if os.path.isfile(script) else ""
    return {*re.findall(r"\w+", text), *re.findall(r"(?<![\w-])[\w-]+\.\w+|(?<=[*}'\"\\])\.\w+", text)}


def _spellings(path: str) -> list[str]:
    """The words by which a script may get at another script, or at a file of code."""
    name, ending = os.path.basename(path), os.path.splitext(path)[1]
    return [_stem(path)] if ending in _SCRIPTS else [name, ending] if _is_code(path) else []


def _stem(path: str) -> str:
    return os.path.splitext(os.path.basename(path))[0]


def _is_code(path: str) -> bool:
    return is_header(path) or bool(language_of_file(path))


def _names_of_data(changed: set[str], tops: tuple[str, ...]) -> dict[bytes, str]:
    """The names by which code may open a changed file that is not code: its own, and that of its folder."""
    names = {}
    for path in sorted(changed):
        if not _is_code(path):
            names[os.fsencode(os.path.basename(path))] = path
            if not path.endswith(_DOCUMENTS) and os.path.dirname(path) not in tops:
                names[os.fsencode(os.path.basename(os.path.dirname(path)))] = path
    return names


def _may_include(command: Target, suspects: set[str], compiled: set[str]) -> bool:
    """Whether a command's future output may include a changed file.

    It may include any header. It may include a source if it runs a built program, or if its arguments or inputs name
    that.
    """
    if suspects - compiled:
        return True
    command_text = os.fsencode(" ".join(command.keys.run)) + b"".join(
        files.read(path) for path in command.inputs if os.path.isfile(path)
    )
    by_program = any(dep.files for dep in command.deps)
    return by_program or any(
        os.fsencode(os.path.splitext(os.path.basename(path))[0]) in command_text for path in suspects
    )
