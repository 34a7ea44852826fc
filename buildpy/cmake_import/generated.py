"""Makes a `command` for each file that CMake generates. The files keep their paths below the build folder."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence

from buildpy.builddir.layout import is_inside
from buildpy.cmake_import import shell, templates
from buildpy.cmake_import.arguments import PATH_KEYS
from buildpy.cmake_import.cmake import rules
from buildpy.cmake_import.cmake.file_api import Model
from buildpy.cmake_import.cmake.rules import Rule
from buildpy.cmake_import.cmake.trace import Event
from buildpy.cmake_import.draft import Draft, Notes, expression, safe_name
from buildpy.cmake_import.targets import home_of, name_for
from buildpy.toolchains.file_kinds import is_header

_NO_OUTPUT = "a custom command with no file of its own in the build folder"
_IN_SOURCES = "it is now made in the output folder; delete CMake's copy, which would hide that one"
_NOW_A_TEMPLATE = "text that CMake's code put together is now a template"
_CLOCK_TICK = 0.011  # a file's time may lag by so much


class Generated:
    def __init__(self, model: Model, drafts: dict[str, Draft], taken: set[str], notes: Notes) -> None:
        self._model, self._drafts, self._taken, self._notes = model, drafts, taken, notes
        self.producer_of: dict[str, Draft] = {}  # by output
        self.places: dict[Draft, str] = {}
        self.templates: dict[str, str] = {}  # the files to write for them
        self.folders = {  # those that the project makes while it is configured
            os.path.normpath(word)
            for event in model.trace.of("file")
            if event.is_own and event.args[0] == "MAKE_DIRECTORY"
            for word in event.words[1:]
        }
        self.processes: set[Event] = set()  # the calls of execute_process that became commands
        self.of_targets: dict[str, Draft] = {}  # the commands that were custom targets, by their names
        self._writers = {model.written_by(event): event for event in [*model.trace.of("file", "configure_file")][::-1]}
        groups = [group for draft in drafts.values() for group in draft.groups]
        self._searched = {each.words[0] for group in groups for each in group.settings if each.key in PATH_KEYS}

    def read(self, named: Iterable[str]) -> None:
        """`named` is the text of the tests and installs, which may use a generated file too."""
        model = self._model
        for event in model.trace.of("configure_file"):
            self._configured(event)
        sources = {path for name in model.targets for path in model.sources_of(name)}
        for event in model.trace.of("add_custom_command", "add_custom_target"):
            self._rule(rules.of_build(model, event), sources)
        for event in model.trace.of("file"):
            if event.is_own and event.args[0] in ("COPY", "COPY_FILE") and not model.download_of(event.folder):
                self._copied(event)
        text = "\0".join([*named, *(word for each in self.places for word in each.values("run", "inputs"))])
        for path in _files_in(model.build):
            is_searched = is_header(path) and any(is_inside(path, folder) for folder in self._searched)
            if path not in self.producer_of and (is_searched or path in sources or path in text):
                self._written(path)
        for command in self.places:
            for path in command.values("inputs", "run", "render"):
                if (maker := self.producer_of.get(path, command)) is not command:
                    command.add("deps", maker.name)

    @property
    def uses_subfolder(self) -> bool:
        """Whether the files go into a folder of their own, as buildpy keeps some of their paths for itself."""
        return any(
            is_inside(path, f"{self._model.build}/{name}") for path in self.producer_of for name in ("gen", "obj")
        )

    def _command(self, event: Event, outputs: Sequence[str], name: str = "") -> Draft:
        wish = name_for(name or safe_name(os.path.basename(outputs[0])).replace(".", "_"), ())
        name = next(
            each for n in range(1, len(self._taken) + 2) if (each := wish + f"_{n}" * (n > 1)) not in self._taken
        )
        self._taken.add(name)
        draft = Draft(name, "command", home_of(self._model, event.folder))
        draft.add(
            "outputs", *(path if self._model.is_generated(path) else self._moved(path, event) for path in outputs)
        )
        self.producer_of |= dict.fromkeys(outputs, draft)
        self.places[draft] = self._model.place(event)
        return draft

    def _moved(self, path: str, event: Event) -> str:
        """What CMake writes among the sources goes into the command's own folder, under the name that includes it."""
        self._notes.add(self._model.place(event), _IN_SOURCES, self._model.shown(path))
        holding = [folder for folder in self._searched if is_inside(path, folder) and folder != path]
        return os.path.relpath(path, max(holding, key=len, default=os.path.dirname(path)))

    def _configured(self, event: Event) -> None:
        source, output = os.path.normpath(os.path.join(event.folder, event.words[0])), self._model.written_by(event)
        if (
            event.is_own
            and not output.endswith((".cmake", ".pc", "/CMakeLists.txt"))
            and output not in self.producer_of
        ):
            draft = self._command(event, [output])
            if "COPYONLY" in event.words:
                draft.add("run", "cp", source, expression("outputs"))
                draft.add("at", "configure")
            else:
                draft.settings += templates.settings_for(self._model, event, source)

    def _copied(self, event: Event) -> None:
        model, words = self._model, event.words
        is_one = words[0] == "COPY_FILE"
        to = os.path.normpath(os.path.join(model.build_of(event), words[2] if is_one else event.after("DESTINATION")))
        given = [os.path.join(event.folder, word) for word in words[1 : 2 if is_one else words.index("DESTINATION")]]
        found = {each: _files_in(os.path.normpath(each)) if os.path.isdir(each) else [each] for each in given}
        copies = [f"{to}/{os.path.relpath(path, os.path.dirname(each))}" for each in given for path in found[each]]
        copies = [
            path for path in ([to] if is_one else copies) if os.path.isfile(path) and path not in self.producer_of
        ]
        if not copies or not model.is_generated(to):
            return
        draft = self._command(event, copies)
        copy = ["cp", "-r", *(f"{each}." if each[-1] == "/" else each for each in given), to]
        draft.add("run", *shell.as_script([copy], os.path.dirname(to) if is_one else to))
        draft.add("at", "configure")
        draft.add("inputs", *(f"{os.path.normpath(each)}/**" for each in given if os.path.isdir(each)))

    def _written(self, path: str) -> None:
        """Add a command for a file that execute_process, file() or one of CMake's modules has made."""
        model = self._model
        if writer := self._writers.get(path):
            draft = self._command(writer, [path])
            name, text = templates.from_text(model, path, draft.folder)
            self.templates[name] = text
            draft.add("render", name)
            self._notes.add(model.place(writer), _NOW_A_TEMPLATE, model.shown(name))
        elif process := next((each for each in model.trace.of("execute_process") if _wrote(each, path)), None):
            left = (
                each for each in _files_in(model.build) if each not in self.producer_of and each not in self._writers
            )
            outputs = [each for each in left if _wrote(process, each)]
            draft = self._command(process, outputs)
            self._run(draft, rules.of_process(model, process, outputs))
            draft.add("at", "configure")
            self.processes.add(process)

    def _rule(self, rule: Rule, sources: set[str]) -> None:
        model, event, given = self._model, rule.event, rule.given
        is_used = sources & {path + ending for path in rule.outputs for ending in ("", ".rule")}
        if not rule.commands or not (rule.is_target or "TARGET" in given or is_used):
            return  # CMake never runs it
        place = model.place(event)
        if "TARGET" in given or "APPEND" in given or not rule.outputs or not all(map(model.is_generated, rule.outputs)):
            if event.is_own and not model.download_of(event.folder):
                subject = (given.get("TARGET") or given[""] or [model.shown(rule.outputs[0])])[0]
                self._notes.add(
                    place, "a command before or after its link" if "TARGET" in given else _NO_OUTPUT, subject
                )
            return
        draft = self._command(event, rule.outputs, event.words[0] if rule.is_target else "")
        self._run(draft, rule)
        for word in (*given.get("DEPENDS", ()), *given.get("MAIN_DEPENDENCY", ())):
            if (target := model.by_file.get(word, model.trace.aliases.get(word, word))) in self._drafts:
                draft.add("deps", self._drafts[target].name)
            elif target not in model.targets:
                paths = [os.path.normpath(os.path.join(start, word)) for start in (event.folder, model.build_of(event))]
                draft.add("inputs", paths[0] if os.path.exists(paths[0]) else paths[1])
        if rule.is_target:
            self.of_targets[event.words[0]] = draft
            if "ALL" not in given:
                draft.add("build_by_default", "false")
        if "DEPFILE" in given or "IMPLICIT_DEPENDS" in given:
            self._notes.add(place, "the inputs that it finds by itself; list them under `inputs`", draft.name)

    def _run(self, draft: Draft, rule: Rule) -> None:
        model = self._model

        def spelled(word: str, is_first: bool) -> str:
            target = model.by_file.get(word, model.trace.aliases.get(word, word) if is_first else "")
            if target not in self._drafts or "nameOnDisk" not in model.targets.get(target, ()):
                return word
            draft.add("deps", self._drafts[target].name)
            return expression(f"output_of('{self._drafts[target].name}')")

        commands = [[spelled(w, not at) for at, w in enumerate(shell.without_cmake(words))] for words in rule.commands]
        if any(map(shell.needs_cmake, commands)):
            self._notes.add(model.place(rule.event), "it still runs CMake, for a script", draft.name)
        # The working folder matters little to a command whose arguments say where to write.
        is_told = all(os.path.dirname(path) in "\0".join(commands[0]) for path in rule.outputs)
        is_anywhere = rule.folder == draft.folder or (is_told and rule.folder == model.build_of(rule.event))
        if is_anywhere and shell.is_plain(commands, rule.is_verbatim):
            draft.add("run", *commands[0])
        else:
            draft.add("run", *shell.as_script(commands, rule.folder, rule.is_verbatim))


def _wrote(process: Event, path: str) -> bool:
    return process.began - _CLOCK_TICK <= os.stat(path).st_mtime <= process.ended


def _files_in(build: str) -> Iterator[str]:
    for folder, below, names in os.walk(build):
        below[:] = sorted(name for name in below if not re.fullmatch(r"CMakeFiles|\..*|.*-(src|subbuild)", name))
        yield from (f"{folder}/{name}" for name in sorted(names) if not name.endswith((".cmake", ".pc")))
