"""Writes YAML as a person would: short things on one line, and quotes only where they are needed."""

import json
import re
from collections.abc import Iterator
from typing import Any

WIDTH = 100
_PLAIN = re.compile(r"(?!-$|null$)[\w./+-][\w./+=@-]*", re.ASCII).fullmatch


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
    else:
        yield start
        for item in value:
            if isinstance(item, dict) and len(f"{indent}  - {_flow(item)}") > WIDTH:
                first, *rest = (each for name in item for each in _entry(name, item[name], indent + "    "))
                yield from (f"{indent}  - {first.lstrip()}", *rest)
            else:
                yield f"{indent}  - {_flow(item)}"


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
