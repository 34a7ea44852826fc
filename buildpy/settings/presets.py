"""Reads a preset of the root recipe, and applies the flags that it holds to a build folder's settings."""

import os
from typing import Any

import msgspec

from buildpy.builddir import files
from buildpy.builddir.layout import RECIPE_NAME
from buildpy.builddir.settings import Settings
from buildpy.errors import Problems, UserError, suggest
from buildpy.recipe import outline
from buildpy.recipe.document import Text
from buildpy.recipe.keys import Preset
from buildpy.recipe.load import load_recipe
from buildpy.recipe.shapes import Block
from buildpy.settings.request import AppliedRequest, Request, is_cmake_variable

_PROGRAMS = ("nvcc", "hipcc", "cxx", "cc", "emulator", "compiler_launcher")
_FLAGS = (*_PROGRAMS, "sysroot", "cuda_target", "prefix", "memory", "strict", "unity")


def read(root: str, name: str) -> Preset:
    path, problems = f"{root}/{RECIPE_NAME}", Problems()
    if not os.path.isfile(path):
        raise UserError(f"there is no {RECIPE_NAME} in {root}", hint="use --preset in the project's folder")
    recipe = load_recipe(outline.scan(files.read(path), path), path, root, problems)
    problems.check()
    return resolve(recipe, name)


def resolve(recipe: Block, name: str) -> Preset:
    """With the values of those that it extends. Its own outrank them, and a later one an earlier."""
    presets: dict[str, Block] = dict(recipe.values.get("presets", ()))
    if name not in presets:
        hint = f"{suggest(name, presets)}; --preset '' uses none"
        raise UserError(f"the root recipe has no preset '{name}'", hint=hint)
    known: dict[str, dict[str, Any]] = {}

    def values_of(name: str, chain: tuple[str, ...]) -> dict[str, Any]:
        if name not in known:
            block, values = presets[name], dict[str, Any]()
            for key in block.late:
                raise UserError("a preset cannot hold an expression", block.place_of(key), "write the value out")
            for base in block.values.get("extends", ()):
                if base not in presets:
                    raise UserError(f"there is no preset '{base}' to extend", base.at, suggest(base, presets))
                if base in chain or len(chain) > 100:
                    cause = (
                        f"presets extend one another in a cycle, or over 100 deep: {' -> '.join((*chain[-9:], base))}"
                    )
                    raise UserError(cause, base.at, "remove this one")
                values = _merged(values, values_of(base, (*chain, base)))
            known[name] = _merged(values, block.values)
        return known[name]

    return Preset(**values_of(name, (name,)))


def _merged(first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
    options = {pair[0].lower(): pair for each in (first, second) for pair in each.get("options", ())}
    return {**first, **second, "options": tuple(options.values())}


def folder_of(preset: Preset, root: str) -> str:
    return os.path.join(root, os.path.expanduser(preset.build_dir)) if preset.build_dir else "."


def timings_of(preset: Preset, root: str) -> list[str]:
    return [os.path.join(root, os.path.expanduser(each)) for each in preset.timings]


def apply(settings: Settings, preset: Preset, root: str, *, is_named: bool) -> Settings:
    """Take back what the preset last set, and set what it says now, so that an edit to it counts.

    A setting that the user has changed since then stays, unless the preset is named again.
    """
    values, kept = _flat(settings), set()
    for key, (before, applied) in settings.from_preset.items():
        if values.get(key) == applied:
            values[key] = before
        elif not is_named:
            kept.add(key)
    changed = _nested(values)
    for key in (*_FLAGS, "options"):
        _apply_flag(changed, preset, key, root)
    # A compiler that was found is no choice of the preset's.
    new = {key: value for key, value in _flat(changed).items() if not key.startswith("found_compilers")}
    own = {key: (values.get(key), value) for key, value in new.items() if values.get(key) != value and key not in kept}
    result = _nested(values | {key: value for key, (_, value) in own.items()})
    result.from_preset = own | {key: settings.from_preset[key] for key in kept}
    for role in {*result.compilers, *settings.compilers}:
        if result.compilers.get(role) != settings.compilers.get(role):
            result.found_compilers.pop("c" if role == "cxx" else role, None)
    return result


def _apply_flag(settings: Settings, preset: Preset, key: str, root: str) -> None:
    value = getattr(preset, key)
    try:
        if key == "options":  # the project's own are read when they are declared
            for name, words in value:
                value = name
                AppliedRequest(settings, Request(defines=[f"{name}={';'.join(words)}"] * is_cmake_variable(name)))
        elif value is not None:
            given: Any = value
            if isinstance(value, Text):
                first = os.path.expanduser(value).partition(" ")[0]
                is_path = key != "memory" and (key not in _PROGRAMS or "/" in first) and value
                given = os.path.join(root, os.path.expanduser(value)) if is_path else str(value)
            AppliedRequest(settings, Request(**{key: given}))
    except UserError as error:
        raise UserError(error.cause, value.at, error.hint) from None


def _flat(settings: Settings) -> dict[str, Any]:
    """Each entry of a map is a setting of its own."""
    flat: dict[str, Any] = {}
    for name, value in msgspec.to_builtins(settings, enc_hook=str.__str__).items():
        flat |= {f"{name}.{key}": each for key, each in value.items()} if isinstance(value, dict) else {name: value}
    return flat


def _nested(flat: dict[str, Any]) -> Settings:
    values: dict[str, Any] = {}
    for key, value in flat.items():
        name, is_entry, inner = key.partition(".")
        if not is_entry:
            values[name] = value
        elif value is not None:
            values.setdefault(name, {})[inner] = value
    return msgspec.convert(values, Settings)
