"""Carries over what CMake runs while it builds: custom commands, custom targets, and the steps after a link."""

import os
import re
from itertools import chain

from msgspec.structs import replace

from buildpy.cmake_import.arguments import Setting
from buildpy.cmake_import.cmake import genex, rules
from buildpy.cmake_import.cmake.rules import Rule
from buildpy.cmake_import.draft import Draft, expression
from buildpy.cmake_import.generated import shell
from buildpy.cmake_import.generated.commands import MAX_NAMED_OUTPUTS, Generated
from buildpy.cmake_import.targets import usual_folder
from buildpy.errors import UserError

_BY_HAND = "a custom target that only runs when it is asked for"


class BuildRules:
    def __init__(self, generated: Generated) -> None:
        self._generated, self._model, self._notes = generated, generated.model, generated.notes
        self._rules = rules.of_build(self._model)
        self._made = {*self._model.targets, *self._model.by_file, *self._model.manifest_outputs}
        self._running = self._targets_that_run()

    def _targets_that_run(self) -> set[str]:
        """The libraries and programs, the custom targets that have ALL, and those that any of these wait for."""
        model, custom = self._model, {rule.event.words[0]: rule for rule in self._rules if rule.is_target}
        found = [name for name in model.targets if name not in custom or "ALL" in custom[name].given]
        found += [word for rule in self._rules if not rule.is_target for word in rule.given.get("DEPENDS", ())]
        seen = set(found)
        for name in found:  # the loop appends to this list
            new = {*model.waits_for[name], *(custom[name].given.get("DEPENDS", ()) if name in custom else ())} - seen
            found += new
            seen |= new
        return seen

    def read(self) -> None:
        model, after_link = self._model, dict[str, list[Rule]]()
        wanted = {path.removesuffix(".rule") for name in self._running for path in model.sources_of(name)}
        listed = {path.removesuffix(".rule") for path in self._generated.sources}
        for rule in self._rules:
            event, given = rule.event, rule.given
            self._generated.carried.add(event)
            if not rule.commands or not (event.is_own or rule.outputs or "TARGET" in given):
                continue
            if "TARGET" in given:
                if not (rule.outputs and all(path.endswith(".cmake") for path in rule.outputs)):  # lists its tests
                    after_link.setdefault(given["TARGET"][0], []).append(rule)
            elif rule.is_target and not rule.outputs and event.words[0] not in self._running:
                self._notes.add(model.place(event), _BY_HAND, event.words[0])
                self._generated.named_by_hand.update(each.rpartition("=")[2] for each in chain(*rule.commands))
            elif rule.is_target or not listed.isdisjoint(rule.outputs):  # else CMake never runs it
                is_run = event.words[0] in self._running if rule.is_target else not wanted.isdisjoint(rule.outputs)
                self._command(rule, is_run=is_run)
        for name, found in after_link.items():
            self._after_link(name, found)

    def _command(self, rule: Rule, *, is_run: bool) -> None:
        generated, model, event, given = self._generated, self._model, rule.event, rule.given
        name = event.words[0] if rule.is_target else ""
        if any(word.startswith("generated_cubin_file:") for word in chain(*rule.commands)):
            cause = f"{model.place(event)} compiles CUDA through the FindCUDA module, whose commands only CMake can run"
            raise UserError(cause, hint="add CUDA to project(LANGUAGES), and use add_library or add_executable")
        if not all(map(model.is_generated, rule.outputs)):
            note = self._notes.lose if is_run else self._notes.add
            note(model.place(event), "a custom command that writes among the sources", model.shown(rule.outputs[0]))
            return
        named = [word for words in rule.commands for word in words]
        needs = [*given.get("DEPENDS", ()), *given.get("MAIN_DEPENDENCY", ()), *model.waits_for.get(name, ())]
        is_long = len(rule.outputs) > MAX_NAMED_OUTPUTS and self._made.isdisjoint({*named, *needs} - {*rule.outputs})
        script = next((os.path.basename(word)[:-3] for word in named if word.endswith((".py", ".sh"))), "")
        draft = generated.new(event, rule.outputs or ["done"], name or script * is_long, by_glob=is_long)
        generated.run(draft, rule)
        self._note_expressions(rule, draft)
        for word in needs:
            if (target := model.by_file.get(word, model.trace.aliases.get(word, word))) in generated.drafts:
                draft.add("deps", generated.drafts[target].name)
            elif target in generated.of_targets:
                draft.add("deps", generated.of_targets[target].name)
            elif target not in model.targets:
                paths = [os.path.normpath(os.path.join(start, word)) for start in (event.folder, model.build_of(event))]
                path = paths[0] if os.path.exists(paths[0]) else paths[1]
                draft.add("inputs", *[path] * (not os.path.isdir(path)))
        if rule.is_target:
            generated.of_targets[name] = draft
        if not (is_long or ("ALL" in given if rule.is_target else is_run)):
            draft.add("build_by_default", "false")

    def _after_link(self, name: str, found: list[Rule]) -> None:
        generated, model = self._generated, self._model
        draft = generated.drafts.get(name) if "nameOnDisk" in model.targets.get(name, ()) else None
        folder, commands = found[0].folder, list[list[str]]()
        for rule in found:
            is_early = "PRE_BUILD" in rule.given or "PRE_LINK" in rule.given
            if not draft or (is_early and not all(map(shell.only_copies, rule.commands))):
                if name in self._running and not model.download_of(rule.event.folder):
                    what = "a command before a link" if draft else "a command that is added to a custom target"
                    self._notes.lose(model.place(rule.event), what, name)
                continue
            self._note_expressions(rule, draft)
            commands += [["cd", rule.folder]] * (rule.folder != folder)
            own = generated.words(draft, replace(rule, commands=self._beside_the_binary(rule)))
            commands += self._with_binary_in_reach(name, rule, own)
            folder = rule.folder
            generated.filled[folder][draft] = None
        if draft and commands:
            is_verbatim = all(rule.is_verbatim for rule in found)
            draft.settings.append(Setting("after_link", tuple(shell.as_script(commands, found[0].folder, is_verbatim))))

    def _with_binary_in_reach(self, name: str, rule: Rule, commands: list[list[str]]) -> list[list[str]]:
        """Commands may name the binary from their folder. It lies elsewhere now, so a link stands in while they run."""
        path = self._model.file_of(name)
        near = os.path.relpath(path, rule.folder)
        named = [word for words in commands if words[0] != "echo" for word in words]
        stays = os.path.dirname(path) == self._model.in_build(usual_folder(self._model, name))
        if stays or {near, f"./{near}"}.isdisjoint(named):
            return commands
        return [["mkdir", "-p", os.path.dirname(near) or "."], ["ln", "-sfn", path, near], *commands, ["rm", near]]

    def _beside_the_binary(self, rule: Rule) -> list[list[str]]:
        """A rule's commands, with $<TARGET_FILE_DIR> and $<TARGET_FILE>.debug in buildpy's folder for that binary.

        A copy also goes where CMake puts it in its build folder, as tests start there.
        """
        model, commands = self._model, rule.commands
        for name in dict.fromkeys(re.findall(r"\$<TARGET_FILE_DIR:([^>]+)>", " ".join(rule.event.args))):
            if "nameOnDisk" in (target := model.targets.get(model.trace.aliases.get(name, name), {})):
                theirs = os.path.dirname(model.file_of(target["name"]))
                ours = f"{expression('build_dir')}/{usual_folder(model, target['name'])}"
                self._generated.filled.setdefault(theirs, {})
                changed = []
                for words in commands:
                    *start, last = words
                    moved = [*start, ours + last[len(theirs) :]] if f"{last}/".startswith(f"{theirs}/") else words
                    changed += [words] * (moved != words and shell.only_copies(words) and model.is_generated(theirs))
                    changed.append(moved)
                commands = changed
        for name, suffix in re.findall(r"\$<TARGET_FILE:([^>]+)>([.\w-]+)", " ".join(rule.event.args)):
            if "nameOnDisk" in (target := model.targets.get(model.trace.aliases.get(name, name), {})):
                theirs = model.file_of(target["name"]) + suffix
                ours = f"{expression('build_dir')}/{usual_folder(model, target['name'])}/{os.path.basename(theirs)}"
                commands = [[word.replace(theirs, ours) for word in words] for words in commands]
        return commands

    def _note_expressions(self, rule: Rule, draft: Draft) -> None:
        if not all(genex.is_known(self._model, arg) for arg in rule.event.args):
            self._notes.lose(self._model.place(rule.event), "a generator expression that is left empty", draft.name)
