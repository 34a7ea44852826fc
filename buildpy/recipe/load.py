"""Turns one parsed recipe into its validated keys."""

import re

from buildpy.errors import Problems, UserError
from buildpy.recipe import document
from buildpy.recipe.document import Map, Text
from buildpy.recipe.keys import FORMAT, RECIPE
from buildpy.recipe.outline import Outline
from buildpy.recipe.shapes import Block, Reader


def load_recipe(outline: Outline, path: str, folder: str, problems: Problems) -> Block:
    """Paths in the recipe start from `folder`. Mistakes that leave the rest readable go to `problems`."""
    node = document.compose(outline, path, problems)
    # First, as a newer format's keys would otherwise be reported as typos.
    written = node.get("format") if isinstance(node, Map) else None  # type: ignore[call-overload]
    if isinstance(written, Text) and re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", written) and float(written) != FORMAT:
        hint = "upgrade buildpy" if float(written) > FORMAT else f"write format: {FORMAT}"
        raise UserError(f"the recipe has format {written}; this buildpy reads format {FORMAT}", written.at, hint)
    block = RECIPE.convert(node, Reader(folder, problems))
    for key in block.late.keys() & {"format", "project", "options", "presets", "vars"}:
        raise UserError(f"'{key}' is read before expressions have names", block.place_of(key), "write it out")
    return block
