"""Renders buildpy's own Jinja2 templates, which are in templates/."""

import os
from functools import cache
from typing import TYPE_CHECKING

from buildpy.builddir import files
from buildpy.own_paths import TEMPLATES

if TYPE_CHECKING:
    from jinja2 import Environment


class _Rendered(files.Stored, kw_only=True):
    question: bytes
    text: bytes


@cache
def _environment() -> "Environment":
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    loader = FileSystemLoader(TEMPLATES)
    return Environment(loader=loader, undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True)


def render(template: str, /, **values: object) -> str:
    return _environment().get_template(template).render(values)


def render_cached(path: str, template: str, /, **values: object) -> str:
    """As `render`, with the last result cached at `path`, as Jinja2 is slow to load and to compile a template."""
    sources = [(entry.name, files.signature(entry.path)) for entry in os.scandir(TEMPLATES) if entry.is_file()]
    question = ascii([template, values, sorted(sources), files.signature(__file__)]).encode()
    kept = files.load_cache(path, _Rendered)
    if kept is None or kept.question != question:
        kept = _Rendered(question=question, text=os.fsencode(render(template, **values)))
        files.save(path, kept)
    return os.fsdecode(kept.text)
