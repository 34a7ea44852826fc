"""The values of options: declared by recipes, and set by presets, variables and -D."""

import os
import re
from collections.abc import Mapping, Sequence

from buildpy.builddir.settings import Settings
from buildpy.errors import UserError, place_of, suggest
from buildpy.gpu.arch import split_list
from buildpy.recipe.document import Text
from buildpy.recipe.expressions.expression import Names
from buildpy.recipe.keys import Option
from buildpy.recipe.shapes import Block, boolean
from buildpy.settings.request import is_cmake_variable

Value = bool | int | str | list[str]


class Options:
    def __init__(self, settings: Settings, preset: Mapping[str, tuple[Text, Sequence[Text]]], root: str) -> None:
        """`preset` is keyed by lower-case name."""
        self._given, self._variables = settings.options, settings.option_variables
        self._preset, self._root = preset, root
        self.chosen: set[str] = set()  # the options that the user has set
        self._names: dict[str, Text] = {}
        self.declared: dict[str, Option] = {}
        self.values: dict[str, Value] = {}

    def declare(self, name: Text, block: Block, names: Names) -> None:
        key = name.lower()
        if not name.isidentifier():
            raise UserError(f"'{name}' cannot name an option", name.at, "expressions need letters, digits and _ alone")
        if is_cmake_variable(name):
            raise UserError(f"'{name}' cannot name an option", name.at, f"-D {name} keeps CMake's meaning; rename it")
        if first := self._names.get(key):
            hint = f"option names are global and ignore case; the other is at {first.at.name}:{first.at.line + 1}"
            raise UserError(f"the option '{name}' is declared twice", name.at, hint)
        option = Option(**block.resolve(names))
        self._names[key], self.declared[str(name)] = name, option
        value = default_of(name, option, block)
        if key in self._given:
            value = _from_text(name, option, self._given, key)
        elif key in self._preset:
            value = _typed(name, option, self._preset[key][1], self._root)
        elif option.env and self._variables.setdefault(str(option.env), os.environ.get(option.env, "")).strip():
            try:
                value = _from_text(name, option, self._variables, str(option.env))
            except UserError as error:
                raise UserError(f"{error.cause}; {option.env} gave that value", option.env.at, error.hint) from None
        else:
            self.values[str(name)] = value
            return
        self.chosen.add(str(name))
        self.values[str(name)] = value

    def check(self, typed_now: Mapping[str, str]) -> None:
        """Refuse an unknown option in the preset or on this command line. A remembered one may outlive its option."""
        for key, name in {**{key: name for key, (name, _) in self._preset.items()}, **typed_now}.items():
            if key not in self._names:
                is_package = key.endswith(("_dir", "_root"))
                hint = suggest(name, self.declared) + "; a package's folder goes into -DCMAKE_PREFIX_PATH" * is_package
                raise UserError(f"unknown option '{name}'", place_of(name), hint)


def default_of(name: str, option: Option, block: Block) -> Value:
    if option.default is not None:
        return _typed(name, option, option.default, block.folder)
    empty: dict[str, Value] = {"bool": False, "int": 0, "list": []}
    return empty.get(option.type, "")


def _from_text(name: str, option: Option, stored: dict[str, str], key: str) -> Value:
    text = stored[key]
    value = _typed(name, option, split_list(text) if option.type == "list" else [text], os.getcwd())
    if option.type == "path":
        stored[key] = str(value)  # so that it means the same from any folder
    return value


def _typed(name: str, option: Option, texts: Sequence[str], folder: str) -> Value:
    choices = {choice.lower(): str(choice) for choice in option.choices}
    for text in texts:
        if choices and text.lower() not in choices:
            hint = f"choose from {', '.join(option.choices)}"
            raise UserError(f"the option '{name}' cannot be '{text}'", place_of(text), hint)
    values = [choices.get(text.lower(), str(text)) for text in texts]
    if option.type == "list":
        return values
    at = place_of(texts[0]) if texts else None
    if len(values) > 1:
        raise UserError(f"the option '{name}' takes one value", at, "give it `type: list`")
    value = values[0] if values else ""
    if option.type == "bool":
        try:
            return boolean(value.strip(), at)
        except UserError as error:
            hint = error.hint + ("; or give the option a type" if at else "")
            raise UserError(f"option '{name}': {error.cause}", at, hint) from None
    if option.type == "int":
        if not re.fullmatch(r"[+-]?[0-9]{1,30}", value.strip()):
            raise UserError(f"option '{name}': '{value}' is not an integer", at, "write decimal digits")
        return int(value)
    if option.type == "path" and value:
        return os.path.normpath(os.path.join(folder, os.path.expanduser(value)))
    return value
