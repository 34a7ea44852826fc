"""Turns the files, globs and exclusions in a recipe into paths."""

import os
import re
from collections.abc import Collection, Sequence

from buildpy.errors import UserError, suggest
from buildpy.plan.model import Reason
from buildpy.prepare.context import Context
from buildpy.recipe import globs
from buildpy.recipe.document import Text
from buildpy.store.layout import is_inside


def expand(
    context: Context, entry: Text, generated: Collection[str] = (), *, quiet: bool = False
) -> tuple[str, list[str]]:
    """The fixed start of an entry, and its files. A missing file is an error, and an empty glob a warning."""
    listing = context.listing
    if listing.is_file(entry) or entry in generated:
        return entry.rpartition("/")[0], [entry[:]]
    start, segments = listing.split(entry)
    if not segments:
        if quiet:
            return start, []
        raise missing_file(context, entry)
    # What a build step will write is not on disk yet. A glob from outside the output folder never enters it.
    below = [path for path in generated if path.startswith(start + "/") and is_inside(start, context.layout.out)]
    made = [path for path in below if globs.matches(segments, path[len(start) + 1 :])]
    found = made if below else listing.glob(entry[:])
    if not found and not quiet:
        context.warn(f"'{context.shown(entry)}' finds no file", entry.at)
    return start, found


def missing_file(context: Context, entry: Text) -> UserError:
    shown = context.shown(entry)
    if os.path.isdir(entry):
        return UserError(
            f"'{shown}' is a folder", entry.at, f'write a glob, such as "{os.path.basename(entry)}/**/*.cu"'
        )
    otherwise = "a path starts from the folder of the recipe that it is written in"
    hint = suggest(os.path.basename(entry), context.listing.names_beside(entry), otherwise)
    if "\\" in shown:
        hint = "folders are separated by /"
    elif re.search(r"\.\w+[ ,;]", shown):
        hint = "several files are written as a list: [a.cu, b.cu]"
    return UserError(f"the file '{shown}' does not exist", entry.at, hint)


def excluded_by(context: Context, exclusions: Sequence[Text], path: str) -> Text | None:
    """An exclusion covers the files that it names and all that lies in the folders that it names."""
    for entry in exclusions:
        start, segments = context.listing.split(entry)
        if path == start or (path.startswith(start + "/") and globs.matches([*segments, "**"], path[len(start) + 1 :])):
            return entry
    return None


def exclusion_reason(context: Context, exclusion: Text) -> Reason:
    return Reason(f"is excluded by '{context.shown(exclusion)}' ({context.where(exclusion.at)})")
