"""The entry point of an import: reads each configuration, merges them, and writes the recipes."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from msgspec import Struct

from buildpy.cmake_import import lift, options, reading
from buildpy.cmake_import.arguments import Setting
from buildpy.cmake_import.cmake.file_api import Model
from buildpy.cmake_import.cmake.scratch import Scratch
from buildpy.cmake_import.conditions import Conditions
from buildpy.cmake_import.draft import Draft, Notes, Recipe, expression
from buildpy.cmake_import.externals import recipe_name
from buildpy.cmake_import.file_lists import FileLists
from buildpy.cmake_import.merge import Merger
from buildpy.cmake_import.options import Axis
from buildpy.cmake_import.reading import Reading
from buildpy.cmake_import.recipes import Writer
from buildpy.cmake_import.targets import share_export_macros
from buildpy.cmake_import.tests import inline_single_runs
from buildpy.errors import UserError
from buildpy.gpu.arch import normalize, parse_arch, split_list, with_cmake_meaning
from buildpy.settings.request import is_cmake_variable
from buildpy.system import new_files


class Imported(Struct, frozen=True):
    model: Model
    recipes: list[str]  # the paths of the recipes and templates
    notes: list[str]  # what was not carried over
    not_varied: list[str]
    defines: list[str]  # the paths that configure needs, as arguments for -D
    downloads: bool


def import_folder(scratch: Scratch, vary: Sequence[str]) -> Imported:
    model = scratch.configure("base", {})
    declared = options.declared_in(model)
    axes = options.axes_of(vary, model, declared)
    conditions = Conditions(axes, options.configurations(axes))
    readings = [reading.read(model)]
    if not any(draft.groups or draft.kind == "header_library" for draft in readings[0].drafts):
        raise UserError(f"{model.users_build} has no library or program", hint="turn on the options that add them")
    downloads = _vary(scratch, model, conditions, options.at_default(model, declared), readings)
    templates = _templates(readings)
    merger, notes = Merger(readings, conditions), Notes()
    drafts = merger.drafts()
    for each in readings:
        notes.take(each.notes)
    paths = {name: option for each in readings[::-1] for name, option in each.options.items()}
    projects = {folder: keys for each in readings[::-1] for folder, keys in each.projects.items()}
    projects[model.source] += _default_archs(readings, axes, notes)
    declarations = _declarations(axes, conditions.used, merger.filled_in, projects[model.source], notes)
    declarations |= {name: {"type": "path", "help": each.help} for name, each in paths.items()}
    texts = _texts(model, drafts, projects, declarations, downloads)
    texts |= templates
    new_files.create(texts, "move them away, and import again; --check compares the recipes that are there")
    defines = [f"{name}={each.value}" for name, each in paths.items() if each.is_needed]
    not_varied = options.not_varied(declared, [axis.name for axis in axes])
    return Imported(model, list(texts), notes.lines(), not_varied, defines, len(defines) < len(paths))


def _vary(
    scratch: Scratch, model: Model, conditions: Conditions, forgotten: set[str], readings: list[Reading]
) -> dict[str, str]:
    """Read the other configurations into `readings`. Returns the downloads of them all."""
    downloads = dict(model.downloads)

    def read(indexes: tuple[int, ...]) -> Reading:
        values = {axis.name: axis.values[index] for axis, index in zip(conditions.axes, indexes, strict=True)}
        other = scratch.configure("-".join(map(str, indexes)), values, forgotten)
        downloads.update(other.downloads)
        return reading.read(other)

    with ThreadPoolExecutor(1 if model.in_sources else len(os.sched_getaffinity(0))) as pool:
        try:
            readings += pool.map(read, conditions.tried[1:])
        finally:
            pool.shutdown(cancel_futures=True)
    return downloads


def _templates(readings: Sequence[Reading]) -> dict[str, str]:
    """A template whose text differs between configurations gets a file for each text."""
    texts: dict[str, str] = {}
    for each in readings:
        for path, text in each.templates.items():
            names = (f"{path.removesuffix('.j2')}{f'.{n}' * (n > 1)}.j2" for n in range(1, len(texts) + 2))
            name = next(name for name in names if texts.setdefault(name, text) == text)
            for draft in (draft for draft in each.drafts if draft.values("render") == [path]):
                draft.settings[draft.settings.index(Setting("render", (path,)))] = Setting("render", (name,))
    return texts


def _default_archs(readings: Sequence[Reading], axes: Sequence[Axis], notes: Notes) -> list[Setting]:
    first = next((each for each in readings if each.archs or each.keywords), readings[0])
    words = (*first.keywords, *map(str, first.archs))
    for axis in (each for each in axes if each.is_archs and not is_cmake_variable(each.name)):
        given = split_list(axis.values[0])
        with_ptx = rf"{axis.name} | map('regex_replace', '^([0-9]+[af]?)$', '\\1+ptx') | list"
        for text, meant in ((axis.name, given), (with_ptx, map(with_cmake_meaning, given))):
            if normalize(map(parse_arch, meant)) == first.archs:
                return [Setting("default_archs", (expression(text),))]
        notes.add(axis.name, "the project changes these archs before it uses them; name archs with --archs")
    return [Setting("default_archs", words)] if words else []


def _declarations(
    axes: Sequence[Axis], tested: set[str], filled_in: set[str], project: list[Setting], notes: Notes
) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for axis in (each for each in axes if not is_cmake_variable(each.name)):
        keys: dict[str, Any]
        if axis.is_archs:
            if not any(axis.name in word for each in project for word in each.words):
                continue
            keys = {"type": "list", "default": split_list(axis.values[0])}
        elif axis.name not in tested | filled_in:
            notes.add(axis.name, "it changes nothing in these builds, so it is not declared")
            continue
        elif axis.is_bool:
            keys = {"default": str(axis.values[0] == "ON").lower()}
        else:  # a value that was not tried might need other files
            keys = {"type": "string", "default": axis.values[0]} | (
                {"choices": axis.values} if axis.name in tested else {}
            )
        found[axis.name] = keys | ({"help": axis.help.replace("${{", "$${{")} if axis.help else {})
    return found


def _texts(
    model: Model,
    drafts: list[Draft],
    projects: dict[str, list[Setting]],
    declarations: dict[str, Any],
    downloads: dict[str, str],
) -> dict[str, str]:
    for draft in drafts:
        inline_single_runs(draft)
    own = [draft for draft in drafts if draft.folder not in downloads.values()]
    share_export_macros(own)
    writer = Writer(model.source, FileLists(model))
    texts = dict(writer.texts(lift.build_recipe_tree(own, model.source, projects), model.source, declarations))
    for package, folder in downloads.items():
        if any(recipe_name(package) in word for draft in drafts for word in draft.values("find")):
            recipe = Recipe(folder, f"{model.source}/{recipe_name(package)}", [d for d in drafts if d.folder == folder])
            lift.hoist_shared_settings(recipe)
            texts |= writer.texts(recipe, folder, {})
    return texts
