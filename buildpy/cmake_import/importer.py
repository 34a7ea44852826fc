"""The entry point of an import: reads each configuration, merges them, and writes the recipes."""

import os
import re
import signal
import subprocess
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from msgspec import Struct

from buildpy.cmake_import import environment, install_folders, lift, options, reading, untried
from buildpy.cmake_import.arguments import Setting
from buildpy.cmake_import.cmake.scratch import Refused, Scratch
from buildpy.cmake_import.conditions import Conditions
from buildpy.cmake_import.draft import Draft, Notes, Recipe, expression
from buildpy.cmake_import.externals import recipe_name
from buildpy.cmake_import.file_lists import FileLists
from buildpy.cmake_import.merge import Merger
from buildpy.cmake_import.options import ANY_VALUE, Axis
from buildpy.cmake_import.progress import Progress
from buildpy.cmake_import.reading import Reading
from buildpy.cmake_import.recipes import Writer
from buildpy.cmake_import.targets import use_own_names
from buildpy.cmake_import.tests import simplify_runs
from buildpy.errors import UserError, count, some
from buildpy.gpu.arch import Nvidia, normalize, parse_arch, split_list, with_cmake_meaning
from buildpy.settings.request import is_cmake_variable
from buildpy.system import git, new_files
from buildpy.testing.runner import interrupted_by

_Outcomes = dict[tuple[int, ...], Reading | Refused]  # by configuration


class Imported(Struct, frozen=True):
    first: Reading  # of the user's own configuration
    texts: dict[str, str]  # of the recipes and templates, by path
    notes: Notes  # what was not carried over
    not_varied: list[str]
    defines: list[str]  # the paths that configure needs, as arguments for -D
    downloads: bool


def import_folder(scratch: Scratch, vary: Sequence[str], progress: Progress) -> Imported:
    progress.say("Configuring with CMake")
    model = scratch.configure("base", {})
    declared = options.declared_in(model)
    axes = options.axes_of(vary, model, declared)
    axes += environment.axes(model, [axis.name for axis in axes])
    configurations = options.configurations(axes)
    progress.say(f"Reading {count(len(model.targets), 'target')}")
    first = reading.read(model)
    if not any(draft.groups or draft.kind == "header_library" for draft in first.drafts):
        raise UserError(f"{model.users_build} has no library or program", hint="turn on the options that add them")
    outcomes = {configurations[0]: first, **_vary(scratch, first, axes, configurations[1:], progress)}
    progress.say("Writing recipes")
    imported = _merged(axes, outcomes)
    if any(ANY_VALUE in text for text in imported.texts.values()) and axes[-1:] and axes[-1].is_of_environment:
        # A variable's value has got into a place where no expression stands for it.
        size = sum(not axis.is_of_environment for axis in axes)
        imported = _merged(axes[:size], {key[:size]: each for key, each in outcomes.items() if not any(key[size:])})
    new_files.create(imported.texts, "move them away, and import again; --check compares the recipes that are there")
    return imported


def _vary(
    scratch: Scratch, first: Reading, axes: Sequence[Axis], configurations: list[tuple[int, ...]], progress: Progress
) -> _Outcomes:
    forgotten = options.at_default(first.model, options.declared_in(first.model))

    def read(indexes: tuple[int, ...]) -> Reading | Refused:
        values = {axis.variable: axis.values[index] for axis, index in zip(axes, indexes, strict=True)}
        changed = (f"{name}={value}" for (name, value), index in zip(values.items(), indexes, strict=True) if index)
        progress.say(f"Trying {' '.join(changed)} ({configurations.index(indexes) + 1} of {len(configurations)})")
        try:
            return reading.read(scratch.configure("-".join(map(str, indexes)), values, forgotten))
        except Refused as error:
            return error

    workers = 1 if first.model.in_sources or first.model.changed_outside else len(os.sched_getaffinity(0))
    with interrupted_by(signal.SIGTERM, signal.SIGHUP), ThreadPoolExecutor(workers) as pool:
        try:
            outcomes = dict(zip(configurations, pool.map(read, configurations), strict=True))
        finally:
            pool.shutdown(cancel_futures=True)
    # Options may exclude one another. A value that never configures is a mistake, or needs what this machine lacks.
    working = {pair for key, each in outcomes.items() if isinstance(each, Reading) for pair in enumerate(key)}
    for key, each in outcomes.items():
        never = [axes[at] for at, index in enumerate(key) if index and (at, index) not in working]
        if isinstance(each, Refused) and not all(axis.is_of_environment for axis in never):
            raise each
    return outcomes


def _merged(axes: Sequence[Axis], outcomes: _Outcomes) -> Imported:
    good = {key: each for key, each in outcomes.items() if isinstance(each, Reading)}
    readings, notes = list(good.values()), Notes()
    model = readings[0].model
    conditions = Conditions(axes, [*good, *(key for key in outcomes if key not in good)])
    templates = _templates(readings)
    merger = Merger(readings, conditions, archs_matter=any(untried.where_archs_matter(each.model) for each in readings))
    drafts = merger.drafts()
    for each in readings:
        notes.take(each.notes)
    paths = {name: option for each in readings[::-1] for name, option in each.options.items()}
    projects = {folder: list(keys) for each in readings[::-1] for folder, keys in each.projects.items()}
    root = projects[model.source]
    root += _default_archs(readings, axes, notes)
    root += _refusals(readings, conditions, [each for each in outcomes.values() if isinstance(each, Refused)])
    declarations = _declarations(axes, conditions.used, merger.filled_in, root, notes)
    for name, place in environment.places(model).items():
        if name not in declarations:
            notes.add(place, "a variable of the environment; what it gave is fixed", name)
    declarations |= {name: {"type": "path", "help": each.help} for name, each in paths.items()}
    downloads = {name: folder for each in readings for name, folder in each.model.downloads.items()}
    texts = _texts(readings[0], drafts, projects, declarations, downloads) | templates
    defines = [f"{name}={each.value}" for name, each in paths.items() if each.is_needed]
    not_varied = options.not_varied(options.declared_in(model), [axis.name for axis in axes])
    return Imported(readings[0], texts, notes, not_varied, defines, len(defines) < len(paths))


def _refusals(readings: Sequence[Reading], conditions: Conditions, errors: Sequence[Refused]) -> list[Setting]:
    """Recipes refuse what CMake refused, and the archs and build types for which the import cannot speak."""
    model, found = readings[0].model, []
    if failed := range(len(readings), len(conditions.tried)):
        when = conditions.between(failed, range(len(conditions.tried)))
        said = (
            re.search(r"CMake Error at (\S+) \(message\): (.*?)(?= Call Stack| CMake Err|$)", str(e)) for e in errors
        )
        reasons = dict.fromkeys(f": {each[2]} ({each[1]})" for each in said if each and model.build not in each[0])
        found.append(Setting("refuse", (f"CMake did not configure with these options{''.join(reasons)}",), when))
    if not any(each.keywords for each in readings):
        tried = [
            [arch.code if isinstance(arch, Nvidia) else arch.processor for arch in each.archs] for each in readings
        ]
        found += next(filter(None, (untried.of_archs(each.model, tried) for each in readings)), [])
    found += dict.fromkeys(it for each in readings for it in install_folders.refusals(each.model, each.drafts))
    return found + untried.of_build_types(model, dict.fromkeys(each.model.like_type for each in readings))


def ignored_by_git(paths: Sequence[str], folder: str) -> list[str]:
    """Those of the files that git would leave out of a commit, each with the rule that says so."""
    argv, names = [*git.PROGRAM, "check-ignore", "-vz", "--stdin"], "\0".join(paths)
    words = subprocess.run(argv, input=names, cwd=folder, capture_output=True, errors="surrogateescape").stdout.split(
        "\0"
    )
    rules = zip(*(words[at::4] for at in range(4)), strict=False)
    ignored = defaultdict[str, list[str]](list)
    for file, line, _, path in (each for each in rules if each[2][:1] != "!"):
        ignored[f"{file}:{line}"].append(os.path.relpath(path, folder))
    return [f"{some(paths, 3)}, by {place}" for place, paths in ignored.items()]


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
        if axis.is_of_environment:
            if axis.name not in tested | filled_in:
                continue
            keys = {"type": "string", "env": axis.name} | ({"default": axis.values[0]} if axis.values[0] else {})
        elif axis.is_archs:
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
    first: Reading,
    drafts: list[Draft],
    projects: dict[str, list[Setting]],
    declarations: dict[str, Any],
    downloads: dict[str, str],
) -> dict[str, str]:
    model = first.model
    for draft in drafts:
        simplify_runs(draft)
    own = [draft for draft in drafts if draft.folder not in downloads.values()]
    use_own_names(own)
    writer = Writer(model.source, FileLists(model))
    texts = dict(writer.texts(lift.build_recipe_tree(own, model.source, projects), model.source, declarations))
    for package, folder in downloads.items():
        if any(recipe_name(package) in word for draft in drafts for word in draft.values("find")):
            recipe = Recipe(folder, f"{model.source}/{recipe_name(package)}", [d for d in drafts if d.folder == folder])
            lift.hoist_shared_settings(recipe)
            texts |= writer.texts(recipe, folder, {})
    return texts
