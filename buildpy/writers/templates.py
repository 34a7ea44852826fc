"""Renders buildpy's own Jinja2 templates."""

import os
from functools import cache

from jinja2 import Environment, FileSystemLoader, StrictUndefined

PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
# Inside the package once installed, and beside it in a checkout.
FOLDER = next(filter(os.path.isdir, (f"{PACKAGE}/templates", f"{os.path.dirname(PACKAGE)}/templates")))


@cache
def _environment() -> Environment:
    loader = FileSystemLoader(FOLDER)
    return Environment(loader=loader, undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True)


def render(template: str, /, **values: object) -> str:
    return _environment().get_template(template).render(values)


def own_files() -> list[str]:
    """The files of buildpy itself: when one changes, what it wrote may be out of date."""
    found = (f"{folder}/{name}" for top in {PACKAGE, FOLDER} for folder, _, names in os.walk(top) for name in names)
    return sorted({path for path in found if path.endswith((".py", ".j2"))})
