"""Writes YAML as a person would: short things on one line, and quotes only where they are needed."""

import json
import re
from collections.abc import Iterator
from typing import Any

WIDTH = 120
_PLAIN = re.compile(r"(?!-$|null$)[\w./+-][\w./+=@-]*|[A-Za-z]\w*( \w+)+", re.ASCII).fullmatch


def document(sections: dict[str, Any]) -> str:
    blocks = []
    for key, value in sections.items():
        if key in ("templates", "targets") and value:
            text, spread = f"{key}:", False
            for name, keys in value.items():
                lines = list(_entry(name, keys, "  "))
                set_apart = text != f"{key}:" and (spread or len(lines) > 1)
                text += ("\n\n" if set_apart else "\n") + "\n".join(lines)
                spread = len(lines) > 1
            blocks.append(text)
        elif value:
            blocks.append("\n".join(_entry(key, value, "")))
    return "\n\n".join(blocks) + "\n"


def _entry(key: str, value: Any, indent: str) -> Iterator[str]:
    start = f"{indent}{_flow(key)}:"
    if len(line := f"{start} {_flow(value)}") <= WIDTH or isinstance(value, str):
        yield line
    elif isinstance(value, dict):
        yield start
        for name, item in value.items():
            yield from _entry(name, item, indent + "  ")
    elif all(isinstance(item, str) for item in value):
        yield from _filled(f"{start} [", list(map(_flow, value)), indent + "  ")
    else:
        yield start
        for item in _runs(value, WIDTH - len(indent) - 4):
            if isinstance(item, dict) and len(f"{indent}  - {_flow(item)}") > WIDTH:
                first, *rest = (each for name in item for each in _entry(name, item[name], indent + "    "))
                yield from (f"{indent}  - {first.lstrip()}", *rest)
            else:
                yield f"{indent}  - {_flow(item)}"


def _filled(line: str, words: list[str], indent: str) -> Iterator[str]:
    for index, word in enumerate(words):
        word += "]" if index == len(words) - 1 else ","
        if index and len(line) + len(word) >= WIDTH:
            yield line
            line = indent + word
        else:
            line += " " * bool(index) + word
    yield line


def _runs(items: list[Any], width: int) -> list[Any]:
    """Group neighbouring plain items to share a line. That is safe, as recipes flatten inner lists."""
    found: list[Any] = []
    for item in items:
        last = found[-1] if found and not isinstance(found[-1], dict) and isinstance(item, str) else None
        joined = [*([last] if isinstance(last, str) else last or ()), item]
        if last is not None and len(_flow(joined)) <= width:
            found[-1] = joined
        else:
            found.append(item)
    return found


def _flow(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_flow(key)}: {_flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_flow, value))}]"
    if _PLAIN(value):
        return str(value)
    if '"' in value and "'" not in value and value.isprintable():
        return f"'{value}'"
    return json.dumps(value, ensure_ascii=False)
