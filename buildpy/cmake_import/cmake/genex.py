"""Evaluates CMake's common generator expressions. An unknown one gives an empty text."""

import os
import re

from buildpy.cmake_import.cmake import text
from buildpy.cmake_import.cmake.file_api import Model

LINK_ONLY = "\1"  # starts an item that a library's users link, and do not compile with
_TOKEN = re.compile(r"\$<|[>:,]|[^$>:,]+|\$")
_OF_FILE = re.compile(r"TARGET_(?:LINKER_|SONAME_)?FILE(_DIR|_NAME|_BASE_NAME|)").fullmatch
_CONSTANTS = {"ANGLE-R": ">", "COMMA": ",", "SEMICOLON": ";", "QUOTE": '"'}
_PASSED_ON = ("1", "BUILD_INTERFACE", "BUILD_LOCAL_INTERFACE", "HOST_LINK", "COMPILE_ONLY", "TARGET_NAME", "GENEX_EVAL")


def items(model: Model, value: str, language: str = "CXX") -> list[str]:
    return text.items(evaluate(model, value, language))


def is_known(model: Model, value: str) -> bool:
    return "\0" not in evaluate(model, value, unknown="\0")


def evaluate(model: Model, value: str, language: str = "CXX", unknown: str = "") -> str:
    if "$<" not in value:
        return value
    stack = [[""]]  # of each open expression: its name, and then its arguments
    for token in _TOKEN.findall(value):
        top = stack[-1]
        if token == "$<":
            stack.append([""])
        elif len(stack) > 1 and token == ">":
            name, *args = stack.pop()
            stack[-1][-1] += _apply(model, language, name, args, unknown)
        elif len(stack) > 1 and token == (":" if len(top) == 1 else ","):
            top.append("")
        else:
            top[-1] += token
    return stack[0][0]


def _apply(model: Model, language: str, name: str, args: list[str], unknown: str) -> str:
    whole = ",".join(args)
    if name in _PASSED_ON or name == "TARGET_OBJECTS":  # among libraries, that stands for its target
        return whole
    if name == "LINK_ONLY":
        return ";".join(LINK_ONLY + item for item in text.items(whole))
    if name in ("LINK_LIBRARY", "LINK_GROUP"):
        return ";".join(args[1:])
    if name == "IF" and len(args) == 3:
        return args[1] if args[0] == "1" else args[2]
    if name == "JOIN" and args:
        return ",".join(args[1:]).join(text.items(args[0]))
    if name in ("LOWER_CASE", "UPPER_CASE"):
        return whole.lower() if name[0] == "L" else whole.upper()
    if name == "TARGET_PROPERTY" and len(args) == 2:
        return evaluate(model, model.trace.properties.get(args[0], {}).get(args[1], unknown), language, unknown)
    target = model.trace.aliases.get(whole, whole)
    if (part := _OF_FILE(name)) and "artifacts" in model.targets.get(target, ()):
        folder, file = os.path.split(model.file_of(target))
        base = re.sub(r"^lib|\.(a|so[0-9.]*)$", "", file) if model.targets[target]["type"] != "EXECUTABLE" else file
        return {"_DIR": folder, "_NAME": file, "_BASE_NAME": base}.get(part[1], f"{folder}/{file}")
    config = model.cache.get("CMAKE_BUILD_TYPE", "")
    facts = {
        "CONFIG": config,
        "CONFIGURATION": config,
        "PLATFORM_ID": "Linux",
        "COMPILE_LANGUAGE": language,
        "LINK_LANGUAGE": "CXX",
    }
    fact = model.compiler_ids.get(name.partition("_")[0], "") if name.endswith("_COMPILER_ID") else facts.get(name)
    if fact is not None:
        return str(int(fact.lower() in map(str.lower, args))) if args else fact
    holds = _holds(model, language, name, args) if args else None
    if holds is None and name not in (*_CONSTANTS, "0", "INSTALL_INTERFACE"):
        return unknown
    return _CONSTANTS.get(name, "") if holds is None else str(int(holds))


def _holds(model: Model, language: str, name: str, args: list[str]) -> bool | None:
    if name == "COMPILE_LANG_AND_ID":
        return args[0] == language and model.compiler_ids.get(language) in args[1:]
    return {
        "BOOL": text.is_true(args[0]),
        "NOT": args[0] == "0",
        "AND": "0" not in args,
        "OR": "1" in args,
        "STREQUAL": args[0] == args[-1],
        "EQUAL": args[0] == args[-1],
        "IN_LIST": args[0] in text.items(args[-1]),
        "TARGET_EXISTS": args[0] in model.trace.properties or args[0] in model.trace.imported,
    }.get(name)
