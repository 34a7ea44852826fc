"""Reads pyproject.toml, and the settings that come with -C."""

import os
import re
import sys
import tempfile
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import msgspec
from packaging.version import InvalidVersion, Version
from pyproject_metadata import ConfigurationError, StandardMetadata

from buildpy.errors import Place, UserError, some, suggest
from buildpy.prepare.settings import Request
from buildpy.store import files
from buildpy.store.layout import RECIPE_NAME, Layout, is_inside
from buildpy.store.settings import as_text

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

Given = str | list[str]
NAME = "pyproject.toml"
# The flags of `buildpy configure` that are settings here, by the same names.
_OF_CONFIGURE = tuple(
    name.replace("_", "-")
    for name, kind in Request.__annotations__.items()
    if kind == str | None and name not in ("source", "prefix", "sysroot", "emulator") and "target" not in name
)
_LISTS = ("packages", "include", "exclude")
_KEYS = (*_OF_CONFIGURE, *_LISTS, "build-dir", "jobs", "D")


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    configure: dict[str, Any]  # the fields of a `Request`
    build_dir: str
    jobs: int | None
    packages: list[str] | None
    include: list[str]
    exclude: list[str]


class Project:
    def __init__(self, root: str, given: Mapping[str, Given]) -> None:
        self.root, self._path = root, f"{root}/{NAME}"
        try:
            self._text = files.read(self._path).decode("utf-8-sig")
            self._data = tomllib.loads(self._text)
        except ValueError as error:
            raise UserError(f"cannot read {NAME}: {error}", hint="it must be TOML, in UTF-8") from None
        self.settings = self._settings(given)

    @cached_property
    def metadata(self) -> StandardMetadata:
        try:
            found = StandardMetadata.from_pyproject(self._data, self.root, allow_extra_keys=False)
        except ConfigurationError as error:
            raise UserError(str(error), self._place((error.key or "").rpartition(".")[2] or "[project")) from None
        if others := [name for name in found.dynamic if name != "version"]:
            hint = "write it under [project]; only the version can come from the recipe"
            raise UserError(f"{some(others)} cannot be dynamic", self._place("dynamic"), hint)
        if found.dynamic:
            found.version = self._recipe_version()
        return found

    @property
    def plain_name(self) -> str:
        return self.metadata.canonical_name.replace("-", "_")

    @property
    def stem(self) -> str:
        """How the names of its archives start."""
        return f"{self.plain_name}-{self.metadata.version}"

    @cached_property
    def packages(self) -> dict[str, str]:
        """The path of each top-level package or .py file, by its name in the wheel."""
        named = self.settings.packages
        found: dict[str, str] = {}
        if named is None:
            for name in dict.fromkeys([re.sub(r"[-.]", "_", self.metadata.name), self.plain_name]):
                found |= self._package(name)
        for name in named or ():
            if not (package := self._package(name)):
                hint = "name a top-level package in . or src/, or give the path of its folder"
                raise UserError(f"there is no package '{name}' in the project", self._place("packages"), hint)
            found |= package
        return found

    def _package(self, name: str) -> dict[str, str]:
        """A project's folder of C++ often has its name too, so a folder with __init__.py comes first."""
        paths = [os.path.normpath(f"{self.root}/{top}{name}{end}") for top in ("src/", "") for end in ("", ".py")]
        paths = [path for path in paths if is_inside(os.path.dirname(path), self.root)]
        likely = [path for path in paths if os.path.isfile(path if path.endswith(".py") else f"{path}/__init__.py")]
        return {os.path.basename(path): path for path in (likely or [*filter(os.path.isdir, paths)])[:1]}

    def _recipe_version(self) -> Version:
        from buildpy.pipeline import open_stages

        with tempfile.TemporaryDirectory() as work:
            stages = open_stages(Layout(work, work), Request(source=self.root, **self.settings.configure))
            scopes = stages.declarations.tree.add(f"{self.root}/{RECIPE_NAME}")
            stages.diagnostics.problems.check()
        try:
            return Version(scopes[0].project.version)
        except InvalidVersion:
            cause = f"the version is dynamic, and '{scopes[0].project.version}' in {RECIPE_NAME} is none that pip takes"
            raise UserError(cause, self._place("dynamic"), "give the recipe `project: {version: 1.0}`") from None

    def _settings(self, given: Mapping[str, Given]) -> Settings:
        table = self._data.get("tool", {}).get("buildpy", {})
        if not isinstance(table, dict) or not isinstance(table.get("D", {}), dict):
            raise UserError("[tool.buildpy] and its D must be tables", self._place("D"), "write D.name = value")
        values: dict[str, Any] = {f"D.{name}": value for name, value in table.get("D", {}).items()}
        values |= {key: value for key, value in table.items() if key != "D"}
        values |= given
        for key, value in values.items():
            at = None if key in given else self._place(key)
            if key == "D" or (key not in _KEYS and not key.startswith("D.")):
                hint = suggest(
                    key, _KEYS[:-1], f"an option is set with D.NAME=VALUE; the rest are {some(_KEYS[:-1], 99)}"
                )
                raise UserError(f"unknown setting '{key}'", at, hint)
            if isinstance(value, dict):
                raise UserError(f"the setting '{key}' cannot be a table", at, "write a value or a list")
        # A -C that is given twice arrives as a list.
        texts = {key: as_text(value) for key, value in values.items()}
        if not re.fullmatch(r"[1-9][0-9]{0,5}", texts.get("jobs", "1")):
            at = None if "jobs" in given else self._place("jobs")
            raise UserError(f"jobs is '{texts['jobs']}'", at, "write a whole number above 0")
        lists = {
            key: value.split(",")
            if isinstance(value, str)
            else [*map(str, value if isinstance(value, list) else [value])]
            for key, value in values.items()
            if key in _LISTS
        }
        configure: dict[str, Any] = {key.replace("-", "_"): texts[key] for key in _OF_CONFIGURE if key in texts}
        configure["defines"] = [f"{key[2:]}={text}" for key, text in texts.items() if key.startswith("D.")]
        return Settings(
            configure=configure,
            build_dir=os.path.expanduser(texts.get("build-dir", "")),
            jobs=int(texts["jobs"]) if "jobs" in texts else None,
            packages=lists.get("packages"),
            include=lists.get("include", []),
            exclude=lists.get("exclude", []),
        )

    def _place(self, key: str) -> Place:
        """The parser keeps no lines, so this is the first one that starts with the key."""
        starts = re.compile(rf"""\s*["']?{re.escape(key)}\b""").match
        return Place(self._path, next((n for n, line in enumerate(self._text.split("\n")) if starts(line)), 0))
