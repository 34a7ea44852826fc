"""Makes a `command` for each file that CMake generates. The files keep their paths below the build folder."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence

from buildpy.migrate import shell, templates
from buildpy.migrate.arguments import PATH_KEYS, Setting
from buildpy.migrate.cmake import genex
from buildpy.migrate.cmake.file_api import Model
from buildpy.migrate.cmake.trace import Event
from buildpy.migrate.draft import Draft, Notes, expression, safe_name
from buildpy.migrate.targets import home_of, name_for
from buildpy.store.layout import is_inside
from buildpy.toolchains.file_kinds import is_header, language_of_file

_OF_RULES = {
    *("OUTPUT", "COMMAND", "ARGS", "MAIN_DEPENDENCY", "DEPENDS", "BYPRODUCTS", "IMPLICIT_DEPENDS", "WORKING_DIRECTORY"),
    *("COMMENT", "DEPFILE", "JOB_POOL", "VERBATIM", "APPEND", "USES_TERMINAL", "COMMAND_EXPAND_LISTS", "CODEGEN"),
    *("ALL", "SOURCES", "TARGET", "JOB_SERVER_AWARE", "DEPENDS_EXPLICIT_ONLY"),
}
_OF_PROCESSES = re.compile(
    r"COMMAND|WORKING_DIRECTORY|TIMEOUT|ENCODING|(RESULTS?|OUTPUT|ERROR|INPUT|ECHO|COMMAND)_[A-Z_]+"
)
_NO_OUTPUT = "a custom command with no file of its own in the build folder"
_CLOCK_TICK = 0.011  # a file's time may lag by so much


class Generated:
    def __init__(self, model: Model, drafts: dict[str, Draft], taken: set[str], notes: Notes) -> None:
        self._model, self._drafts, self._taken, self._notes = model, drafts, taken, notes
        self.makers: dict[str, Draft] = {}  # by output
        self.places: dict[Draft, str] = {}
        self.templates: dict[str, str] = {}  # the files to write for them
        self.folders = {  # those that the project makes while it is configured
            os.path.normpath(word)
            for event in model.trace.of("file")
            if event.is_own and event.args[0] == "MAKE_DIRECTORY"
            for word in event.words[1:]
        }
        self.processes: set[Event] = set()  # the calls of execute_process that became commands

    def read(self, named: Iterable[str]) -> None:
        """`named` is the text of the tests and installs, which may use a generated file too."""
        model = self._model
        for event in model.trace.of("configure_file"):
            self._configured(event)
        sources = {model.in_source(each["path"]) for target in model.targets.values() for each in target["sources"]}
        rules = [(event, self._sections(event)) for event in model.trace.of("add_custom_command", "add_custom_target")]
        for event, sections in rules:
            self._rule(event, sections, sources)
        searched = {
            s.words[0] for d in self._drafts.values() for g in d.groups for s in g.settings if s.key in PATH_KEYS
        }
        text = "\0".join([*named, *(word for each in self.places for word in each.values("run", "inputs"))])
        for path in _files_in(model.build):
            is_searched = is_header(path) and any(is_inside(path, folder) for folder in searched)
            if path not in self.makers and (is_searched or path in sources or path in text):
                self._written(path)
        for command in self.places:
            for path in command.values("inputs", "run", "render"):
                if (maker := self.makers.get(path, command)) is not command:
                    command.add("deps", maker.name)

    def holds_files(self, folder: str) -> bool:
        return any(is_inside(path, folder) for path in self.makers)

    def attach(self, name: str, draft: Draft) -> None:
        """Give a target the commands whose files it uses, and take the empty build folders from its search."""
        model = self._model
        draft.change(lambda each: None if self._is_empty_folder(each) else each)
        own = {model.in_source(each["path"]) for each in model.targets.get(name, {}).get("sources", ())}
        settings = [*draft.settings, *(each for group in draft.groups for each in group.settings)]
        searched = [each for each in settings if each.key.rpartition("/")[2] in PATH_KEYS]
        for path, command in self.makers.items():
            is_late = (command.values("run") and not command.values("at")) or not model.is_generated(path)
            by = (
                [each.key for each in searched if is_inside(path, each.words[0])] if is_late and is_header(path) else []
            )
            is_beside = not model.is_generated(path) and os.path.dirname(path) in map(os.path.dirname, own)
            if by or is_beside or (path in own and (is_late or not is_header(path))):
                is_public = any("/" in key for key in by) or command.name in draft.values("public/deps")
                draft.settings = [each for each in draft.settings if each != Setting("deps", (command.name,))]
                draft.add("public/deps" if is_public else "deps", command.name)
                for other in filter(language_of_file, command.values("outputs")):
                    if other not in own and other[0] == "/":
                        draft.add("exclude", other)
        for group in draft.groups:
            for path in [path for path in group.files if model.is_generated(path) and path not in self.makers]:
                self._notes.add(
                    model.place_of(name), "a source with no known maker; write a `command`", model.shown(path)
                )
            # A command's sources are compiled without being listed.
            group.files = [p for p in group.files if (p in self.makers and group.settings) or not self._is_made(p)]

    def _is_made(self, path: str) -> bool:
        return path in self.makers or self._model.is_generated(path)

    def _is_empty_folder(self, setting: Setting) -> bool:
        path = setting.words[0]
        return setting.key.endswith("include_dirs") and self._model.is_generated(path) and not self.holds_files(path)

    def _command(self, event: Event, outputs: Sequence[str], name: str = "") -> Draft:
        wish = name_for(name or safe_name(os.path.basename(outputs[0])).replace(".", "_"), ())
        name = next(
            each for n in range(1, len(self._taken) + 2) if (each := wish + f"_{n}" * (n > 1)) not in self._taken
        )
        self._taken.add(name)
        draft = Draft(name, "command", home_of(self._model, event.folder))
        # What CMake writes among the sources goes into the command's own folder.
        draft.add("outputs", *(path if self._model.is_generated(path) else os.path.basename(path) for path in outputs))
        self.makers |= dict.fromkeys(outputs, draft)
        self.places[draft] = self._model.place(event)
        return draft

    def _configured(self, event: Event) -> None:
        source, output = templates.paths_of(self._model, event)
        if event.is_own and not output.endswith((".cmake", ".pc", "/CMakeLists.txt")) and output not in self.makers:
            draft = self._command(event, [output])
            if "COPYONLY" in event.words:
                self._copy(draft, source)
            else:
                draft.settings += templates.settings_for(event, source)

    def _copy(self, draft: Draft, source: str) -> None:
        draft.add("run", "cp", source, expression("outputs"))
        draft.add("at", "configure")

    def _written(self, path: str) -> None:
        """For a file that a process, file() or one of CMake's modules has made."""
        model, time = self._model, os.stat(path).st_mtime
        for event in model.trace.of("file", "configure_file", "execute_process"):
            if event.command == "execute_process":
                if event.began - _CLOCK_TICK <= time <= event.ended and not self._writer_of(path):
                    return self._process(event)
            elif source := templates.original_of(model, event, path):
                return self._copy(self._command(event, [path]), source)
        if writer := self._writer_of(path):
            draft = self._command(writer, [path])
            name, text = templates.from_text(model, path, draft.folder)
            self.templates[name] = text
            draft.add("render", name)
            self._notes.add(
                model.place(writer), "text that CMake's code put together is now a template", model.shown(name)
            )
        return None

    def _writer_of(self, path: str) -> Event | None:
        events = self._model.trace.of("file", "configure_file")
        return next((event for event in events if templates.written_by(self._model, event) == path), None)

    def _process(self, event: Event) -> None:
        made = [
            p for p in _files_in(self._model.build) if event.began - _CLOCK_TICK <= os.stat(p).st_mtime <= event.ended
        ]
        outputs = [path for path in made if path not in self.makers and not self._writer_of(path)]
        commands = [
            words for key, words in event.sections({*filter(_OF_PROCESSES.fullmatch, event.words)}) if key == "COMMAND"
        ]
        piped = [word for words in commands for word in ("|", *shell.without_cmake(words))][1:]
        piped += [">", event.after("OUTPUT_FILE")] if event.after("OUTPUT_FILE") else []
        draft = self._command(event, outputs)
        self._run(draft, event, [piped], event.after("WORKING_DIRECTORY", self._model.build), outputs)
        draft.add("at", "configure")
        self.processes.add(event)

    def _sections(self, event: Event) -> list[tuple[str, list[str]]]:
        whole = Event("", [genex.evaluate(self._model, arg) for arg in event.args], "", 0, "", True, 0)
        return whole.sections(_OF_RULES)

    def _rule(self, event: Event, sections: list[tuple[str, list[str]]], sources: set[str]) -> None:
        model, is_target = self._model, event.command == "add_custom_target"

        def given(*keys: str) -> list[str]:
            return [word for key, words in sections if key in keys for word in words]

        build, place = model.build_of(event), model.place(event)
        outputs = [os.path.normpath(os.path.join(build, word)) for word in given("OUTPUT", "BYPRODUCTS")]
        commands = [sections[0][1][1:] or given("ALL")] if is_target else []
        for key, words in sections:
            commands += [list(words)] if key == "COMMAND" else []
            commands[-1:] = [commands[-1] + words] if key == "ARGS" else commands[-1:]
        commands = [shell.without_cmake(words) for words in commands if words]
        if not commands or not (
            is_target or given("TARGET") or sources & {p + e for p in outputs for e in ("", ".rule")}
        ):
            return  # CMake never runs it
        if given("TARGET") or not outputs or not all(map(model.is_generated, outputs)) or "APPEND" in event.words:
            if event.is_own and not model.download_of(event.folder):
                subject = (given("TARGET") or sections[0][1] or [model.shown(outputs[0])])[0]
                text = "a command before or after its link" if given("TARGET") else _NO_OUTPUT
                self._notes.add(place, text, subject)
            return
        draft = self._command(event, list(dict.fromkeys(outputs)), event.words[0] if is_target else "")
        folder = os.path.normpath(os.path.join(build, *given("WORKING_DIRECTORY")))
        self._run(draft, event, commands, folder, outputs)
        for word in given("DEPENDS", "MAIN_DEPENDENCY"):
            if (target := model.by_file.get(word, model.trace.aliases.get(word, word))) in self._drafts:
                draft.add("deps", self._drafts[target].name)
            elif target not in model.targets:
                path = os.path.normpath(os.path.join(event.folder, word))
                draft.add("inputs", path if os.path.exists(path) else os.path.normpath(os.path.join(build, word)))
        if is_target and "ALL" not in event.words:
            draft.add("build_by_default", "false")
        if given("DEPFILE", "IMPLICIT_DEPENDS"):
            self._notes.add(place, "the inputs that it finds by itself; list them under `inputs`", draft.name)

    def _run(self, draft: Draft, event: Event, commands: list[list[str]], folder: str, outputs: list[str]) -> None:
        model = self._model

        def spelled(word: str, is_first: bool) -> str:
            target = model.by_file.get(word, model.trace.aliases.get(word, word) if is_first else "")
            if target not in self._drafts or "nameOnDisk" not in model.targets.get(target, ()):
                return word
            draft.add("deps", self._drafts[target].name)
            return expression(f"output_of('{self._drafts[target].name}')")

        commands = [[spelled(word, not index) for index, word in enumerate(words)] for words in commands]
        if any(map(shell.needs_cmake, commands)):
            self._notes.add(model.place(event), "it still runs CMake, for a script", draft.name)
        text = "\0".join(commands[0])
        # Where it runs matters little to a command that is told where to write.
        is_told = all(os.path.dirname(path) in text for path in outputs) and folder == model.build_of(event)
        if shell.is_plain(commands) and (folder == draft.folder or is_told):
            draft.add("run", *commands[0])
        else:
            draft.add("run", *shell.as_script(commands, folder))


def _files_in(build: str) -> Iterator[str]:
    for folder, below, names in os.walk(build):
        below[:] = sorted(name for name in below if not re.fullmatch(r"CMakeFiles|\..*|.*-(src|subbuild)", name))
        yield from (f"{folder}/{name}" for name in sorted(names) if not name.endswith((".cmake", ".pc")))
