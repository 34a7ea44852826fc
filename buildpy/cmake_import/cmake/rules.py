"""Reads the calls that run programs: add_custom_command, add_custom_target and execute_process."""

import os
import re

from msgspec import Struct
from msgspec.structs import replace

from buildpy.cmake_import.cmake import genex, text
from buildpy.cmake_import.cmake.file_api import Model
from buildpy.cmake_import.cmake.trace import Event

_KEYWORDS = {
    *("OUTPUT", "COMMAND", "ARGS", "MAIN_DEPENDENCY", "DEPENDS", "BYPRODUCTS", "IMPLICIT_DEPENDS", "WORKING_DIRECTORY"),
    *("COMMENT", "DEPFILE", "JOB_POOL", "VERBATIM", "APPEND", "USES_TERMINAL", "COMMAND_EXPAND_LISTS", "CODEGEN"),
    *("ALL", "SOURCES", "TARGET", "PRE_BUILD", "PRE_LINK", "POST_BUILD", "JOB_SERVER_AWARE", "DEPENDS_EXPLICIT_ONLY"),
}
_OF_PROCESSES = re.compile(r"COMMAND|WORKING_DIRECTORY|TIMEOUT|ENCODING|(RESULTS?|OUTPUT|ERROR|INPUT|ECHO|COMMAND)_\w+")


class Rule(Struct):
    event: Event
    commands: list[list[str]]
    folder: str
    outputs: list[str] = []
    given: dict[str, list[str]] = {}  # the words after each keyword
    is_verbatim: bool = True

    @property
    def is_target(self) -> bool:
        return self.event.command == "add_custom_target"


def of_build(model: Model) -> list[Rule]:
    """Every custom command and custom target. What APPEND adds is a part of the rule that it adds to."""
    rules, by_output = [], dict[str, Rule]()
    for event in model.trace.of("add_custom_command", "add_custom_target"):
        rule = _of_call(model, event)
        if "APPEND" in rule.given and (first := by_output.get(rule.outputs[0])):
            first.commands += rule.commands
            first.given.setdefault("DEPENDS", []).extend(rule.given.get("DEPENDS", ()))
        else:
            rules.append(rule)
            by_output |= dict.fromkeys(rule.outputs, rule)
    return rules


def _of_call(model: Model, event: Event) -> Rule:
    evaluated = replace(event, args=[genex.evaluate(model, arg) for arg in event.args])
    is_exact = "VERBATIM" in event.args and "COMMAND_EXPAND_LISTS" not in event.args
    rule = Rule(event, [], model.build_of(event))
    for key, words in text.sections(model.trace.exact_words(evaluated) if is_exact else evaluated.words, _KEYWORDS):
        rule.given.setdefault(key, []).extend(item for word in words for item in text.items(word))
        if key == "ARGS" and rule.commands:
            rule.commands[-1] += words
        elif key in ("COMMAND", "ALL") or (rule.is_target and not key):
            rule.commands.append(words if key else words[1:])
    made = [*rule.given.get("OUTPUT", ()), *rule.given.get("BYPRODUCTS", ())]
    rule.outputs = list(dict.fromkeys(os.path.normpath(os.path.join(rule.folder, word)) for word in made))
    rule.folder = os.path.normpath(os.path.join(rule.folder, *rule.given.get("WORKING_DIRECTORY", ())))
    rule.commands, rule.is_verbatim = list(filter(any, rule.commands)), "VERBATIM" in rule.given
    return rule


def of_process(model: Model, event: Event) -> Rule:
    """`given` has its logs, under ERROR_FILE and OUTPUT_FILE."""
    words = model.trace.exact_words(event)
    sections = text.sections(words, {*filter(_OF_PROCESSES.fullmatch, words)})
    piped = [word for key, words in sections if key == "COMMAND" for word in ("|", *words)][1:]
    given = dict(sections)
    piped += ["<", *given["INPUT_FILE"]] if "INPUT_FILE" in given else []
    piped += [">", *given["OUTPUT_FILE"]] if "OUTPUT_FILE" in given else []
    piped += ["2>&1"] if "ERROR_FILE" in given and given["ERROR_FILE"] == given.get("OUTPUT_FILE") else []
    return Rule(event, [piped], os.path.normpath(event.after("WORKING_DIRECTORY", model.build)), [], given)
