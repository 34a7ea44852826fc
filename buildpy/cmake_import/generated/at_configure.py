"""Carries over the files that CMake makes while it configures: by configure_file, file() and execute_process."""

import os
import re
from collections.abc import Iterable
from functools import cached_property

from buildpy.builddir import files
from buildpy.builddir.layout import is_inside
from buildpy.cmake_import.cmake import rules
from buildpy.cmake_import.cmake.rules import Rule
from buildpy.cmake_import.cmake.trace import Event
from buildpy.cmake_import.draft import expression, safe_name
from buildpy.cmake_import.generated import shell, templates
from buildpy.cmake_import.generated.commands import MAX_NAMED_OUTPUTS, Generated, files_in
from buildpy.cmake_import.targets import OLD_BINARY
from buildpy.toolchains.file_kinds import is_header

# Files that only CMake, CTest or a person reads, unless something names them.
serves_cmake = re.compile(
    r"\.(cmake|pc|log)(\.in)?$|/CMakeLists\.txt$|/CMakeFiles/|/cmake_\w+\.json$|/_deps/[^/]*-(subbuild|src)/"
).search
_NOW_A_TEMPLATE = "text that CMake's code put together is now a template"
_CMAKES = ("CMakeCache.txt", "build.ninja", "compile_commands.json", ".ninja_log")  # written after the last command
_CLOCK_TICK = 0.011  # a file's time may lag by so much


class ConfiguredFiles:
    def __init__(self, generated: Generated, named: Iterable[str]) -> None:
        """`named` is the text of the tests and installs, which may use a generated file too."""
        self._generated, self._model = generated, generated.model
        words = [*named, *(word for each in generated.places for word in each.values("run", "inputs"))]
        words += (word for each in generated.drafts.values() for word in each.values("after_link"))
        self._text = "\0".join(word for word in dict.fromkeys(words) if self._model.build in word).replace("/./", "/")
        self._writers: dict[str, list[Event]] = {}  # of each file: the last call that made it, and those that add to it
        for event in self._model.trace.of("configure_file", "file"):
            if path := self._model.written_by(event):
                adds = event.args[0] in ("APPEND", "TOUCH")
                self._writers[path] = [*(self._writers.get(path, ()) if adds else ()), event]

    def read(self) -> None:
        generated, model = self._generated, self._model
        for event in model.trace.of("file"):
            if (
                event.is_own
                and event.args[0] in ("COPY", "COPY_FILE", "INSTALL")
                and not model.download_of(event.folder)
            ):
                self._copied(event)
        for path, events in self._writers.items():
            if path not in generated.producer_of and self._is_wanted(path, events[0]):
                self._written(path, *events)
        for event in model.trace.of("execute_process"):
            self._process(event)
        self._empty_folders()
        # In the build folder, what nothing uses has no effect.
        generated.carried.update(event for events in self._writers.values() for event in events if event.is_own)

    def _empty_folders(self) -> None:
        """A test may write into a folder that the project has made for it."""
        generated, model = self._generated, self._model
        filled = {os.path.dirname(path) for path in (*model.manifest_outputs, *model.by_file)}
        made = (each for each in generated.folders - filled if model.is_generated(each) and os.path.isdir(each))
        folders = sorted(each for each in made if not os.listdir(each) and not serves_cmake(f"{each}/"))
        if folders and model.trace.of("add_test"):
            event = next(each for each in model.trace.of("file") if each.is_own and each.args[0] == "MAKE_DIRECTORY")
            steps = [["mkdir", "-p", *folders], ["touch", expression("gen_dir") + "/done"]]
            draft = generated.new(event, ["done"], "folders")
            draft.add("run", *shell.as_script(steps, model.build))
            draft.add("at", "configure")

    def _is_used(self, path: str) -> bool:
        is_searched = is_header(path) and any(is_inside(path, folder) for folder in self._generated.searched)
        return is_searched or path in self._generated.sources or path in self._text

    def _is_wanted(self, path: str, event: Event) -> bool:
        """A test may read any file by a relative path, so all that the project itself has written counts."""
        model = self._model
        if path in self._generated.replaced:
            return False
        if not (model.is_generated(path) and os.path.lexists(path)):
            is_near = path in model.in_sources and (is_inside(path, model.source) or self._is_used(path))
            return event.is_own and is_near and bool(self._template_of(event)) and not serves_cmake(path)
        is_own = event.is_own and not serves_cmake(path) and not model.download_of(event.file)
        return (is_own and path not in self._read_again) or self._is_used(path)

    @cached_property
    def _read_again(self) -> set[str]:
        """The files that are only a step on the way to another, or serve a trial or a tool that is not run."""
        events = self._model.trace.of("configure_file", "file", "try_compile", "try_run")
        paths = {each.after("INPUT") for each in events if each.args[0] in ("GENERATE", "READ")}
        paths |= {each.args[1] for each in events if each.args[0] in ("READ", "STRINGS")}
        paths |= {each.args[0] for each in events if each.command == "configure_file"}
        return (
            paths
            | self._generated.named_by_hand
            | {word for each in events if each.command.startswith("try_") for word in each.words}
        )

    def _template_of(self, event: Event) -> str:
        """The project's file that a configure_file reads, if it is one."""
        path = os.path.normpath(os.path.join(event.folder, event.words[0])) if event.command == "configure_file" else ""
        is_projects = event.is_own or is_inside(path, self._model.source)
        return path if is_projects and os.path.isfile(path) and not self._model.is_generated(path) else ""

    def _written(self, path: str, first: Event, *later: Event) -> None:
        generated, model, template = self._generated, self._model, self._template_of(first)
        is_read = model.built_outside and os.path.isfile(template or path)
        if is_read and model.reaches_old_binary(os.fsdecode(files.read(template or path))):
            generated.notes.lose(model.place(first), OLD_BINARY, model.shown(path), shows=False)
        if first.args[0] == "CREATE_LINK":
            linked = [["ln", "-sfn", first.args[1], path]]
            self._at_configure(Rule(first, linked, os.path.dirname(path), [path] * os.path.isfile(path)), path)
        elif template and later and model.is_generated(path):
            part = generated.new(
                first, [os.path.basename(path)], safe_name(os.path.basename(template)).replace(".", "_")
            )
            part.settings += templates.settings_for(model, first, template)
            whole, added = generated.new(later[0], [path]), "".join("".join(each.args[2:]) for each in later)
            script = '{ cat "$1" && printf %s "$2"; } > "$3"'
            whole.add("run", "sh", "-c", script, "sh", expression(f"output_of('{part.name}')"), added, path)
            whole.add("deps", part.name)
        elif template:
            generated.new(first, [path]).settings += templates.settings_for(model, first, template)
        else:
            draft = generated.new(first, [path])
            name, text = templates.from_text(model, path, draft.folder)
            while generated.templates.setdefault(name, text) != text:
                name = f"{name.removesuffix('.j2')}_.j2"
            draft.add("render", name)
            generated.notes.add(model.place(first), _NOW_A_TEMPLATE, model.shown(name))

    def _at_configure(self, rule: Rule, name: str = "", *, by_glob: bool = False) -> None:
        name = safe_name(os.path.basename(name)).replace(".", "_")
        draft = self._generated.new(rule.event, rule.outputs or ["done"], name, by_glob=by_glob)
        self._generated.run(draft, rule)
        draft.add("at", "configure")

    def _copied(self, event: Event) -> None:
        model, words, generated = self._model, event.words, self._generated
        is_one = words[0] == "COPY_FILE"
        to = os.path.normpath(os.path.join(model.build_of(event), words[2] if is_one else event.after("DESTINATION")))
        given = [os.path.join(event.folder, word) for word in words[1 : 2 if is_one else words.index("DESTINATION")]]
        steps, outputs = list[list[str]](), list[str]()
        for each in given:
            start, found = os.path.dirname(each), list(files_in(each.rstrip("/"))) if os.path.isdir(each) else [each]
            copies = {path: to if is_one else f"{to}/{os.path.relpath(path, start)}" for path in found}
            made = {path: copy for path, copy in copies.items() if os.path.isfile(copy) and copy not in self._writers}
            outputs += (copy for copy in made.values() if copy not in generated.producer_of)
            if len(made) == len(found):
                steps.append(["cp", "-rf", f"{each}." if each[-1] == "/" else each, to])
            elif made:  # a pattern has left some out
                steps += [["cd", start], ["cp", "-f", "--parents", *(os.path.relpath(p, start) for p in made), to]]
        if model.is_generated(to) and not any(map(model.is_generated, given)):
            generated.carried.add(event)
            if outputs := [path for path in outputs if not serves_cmake(path) or self._is_used(path)]:
                rule = Rule(event, steps, os.path.dirname(to) if is_one else to, outputs)
                has_folders = any(map(os.path.isdir, given))
                self._at_configure(rule, given[0].rstrip("/") if has_folders else outputs[0], by_glob=has_folders)

    @cached_property
    def _of_processes(self) -> dict[str, float]:
        """The files that no command of CMake's has written, with their times."""
        known = {*self._generated.producer_of, *self._writers, *(f"{self._model.build}/{name}" for name in _CMAKES)}
        return {path: os.lstat(path).st_mtime for path in files_in(self._model.build) if path not in known}

    def _process(self, event: Event) -> None:
        rule = rules.of_process(self._model, event)
        written = [
            path
            for path, time in self._of_processes.items()
            if event.began - _CLOCK_TICK <= time <= event.ended and path not in self._generated.producer_of
        ]
        if any(self._is_used(path) or not serves_cmake(path) for path in written):
            rule.outputs = list(filter(os.path.isfile, written))
            is_long = len(rule.outputs) > MAX_NAMED_OUTPUTS
            script = next((word for word in rule.commands[0] if word.endswith((".py", ".sh"))), "") if is_long else ""
            self._at_configure(rule, os.path.splitext(script)[0] or written[0], by_glob=is_long)
