"""Reads the calls that run programs: add_custom_command, add_custom_target and execute_process."""

import os
import re

from msgspec import Struct
from msgspec.structs import replace

from buildpy.cmake_import.cmake import genex
from buildpy.cmake_import.cmake.file_api import Model
from buildpy.cmake_import.cmake.trace import Event

_KEYWORDS = {
    *("OUTPUT", "COMMAND", "ARGS", "MAIN_DEPENDENCY", "DEPENDS", "BYPRODUCTS", "IMPLICIT_DEPENDS", "WORKING_DIRECTORY"),
    *("COMMENT", "DEPFILE", "JOB_POOL", "VERBATIM", "APPEND", "USES_TERMINAL", "COMMAND_EXPAND_LISTS", "CODEGEN"),
    *("ALL", "SOURCES", "TARGET", "JOB_SERVER_AWARE", "DEPENDS_EXPLICIT_ONLY"),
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


def of_build(model: Model, event: Event) -> Rule:
    sections = replace(event, args=[genex.evaluate(model, arg) for arg in event.args]).sections(_KEYWORDS)
    rule = Rule(event, [], model.build_of(event))
    for key, words in sections:
        rule.given.setdefault(key, []).extend(words)
        if key == "ARGS" and rule.commands:
            rule.commands[-1] += words
        elif key in ("COMMAND", "ALL") or (rule.is_target and not key):
            rule.commands.append(words if key else words[1:])
    made = [*rule.given.get("OUTPUT", ()), *rule.given.get("BYPRODUCTS", ())]
    rule.outputs = list(dict.fromkeys(os.path.normpath(os.path.join(rule.folder, word)) for word in made))
    rule.folder = os.path.normpath(os.path.join(rule.folder, *rule.given.get("WORKING_DIRECTORY", ())))
    rule.commands, rule.is_verbatim = list(filter(None, rule.commands)), "VERBATIM" in rule.given
    return rule


def of_process(model: Model, event: Event, outputs: list[str]) -> Rule:
    sections = event.sections({*filter(_OF_PROCESSES.fullmatch, event.words)})
    piped = [word for key, words in sections if key == "COMMAND" for word in ("|", *words)][1:]
    piped += [">", event.after("OUTPUT_FILE")] if event.after("OUTPUT_FILE") else []
    return Rule(event, [piped], event.after("WORKING_DIRECTORY", model.build), outputs)
