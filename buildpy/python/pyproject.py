"""Reads pyproject.toml, and the settings that pip passes with -C."""

import os
import re
import sys
from collections.abc import Iterable, Mapping
from functools import cached_property
from glob import escape, iglob
from pathlib import Path
from typing import Any

import msgspec
from packaging.version import InvalidVersion, Version
from pyproject_metadata import ConfigurationError, License, StandardMetadata

from buildpy.builddir import files, owned
from buildpy.builddir.layout import RECIPE_NAME, Layout, is_inside
from buildpy.builddir.settings import as_text
from buildpy.errors import Place, UserError, some, suggest
from buildpy.recipe.shapes import boolean
from buildpy.settings.environment import words_of
from buildpy.settings.request import ARCH_VARIABLES, Request
from buildpy.toolchains.languages import LANGUAGES

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

Given = str | list[str]
NAME = "pyproject.toml"
# The flags of `buildpy configure` that are settings here, by the same names.
_COMPILERS = tuple(language.option.removeprefix("--") for language in LANGUAGES.values())
_OF_CONFIGURE = ("archs", "dtypes", "build-type", "preset", *_COMPILERS, "compiler-launcher", "memory")
_HOMES = ("src/", "", "python/")  # where packages are looked for
_IS_LICENCE = re.compile(r"(LICEN[CS]E|COPYING|NOTICE|AUTHORS)(?!.*(~|\.(py|bak))$)").match
_LISTS = ("packages", "include", "exclude")
_KEYS = (*_OF_CONFIGURE, *_LISTS, "build-dir", "jobs", "unity", "strip")


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    configure: dict[str, Any]  # the fields of a `Request`
    build_dir: str
    jobs: int | None
    strip: bool | None  # by default as the build type says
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
        self._given, self.settings = given, self._settings(given)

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
        if found.license_files is None and not isinstance(found.license, License):  # setuptools packs these too
            found.license_files = list(map(Path, _usual_licences(self.root))) or None
        found.metadata_version = max(found.auto_metadata_version, "2.4" if found.license_files else "2.2")
        return found

    def licences(self) -> list[str]:
        """From the root. With the older form of `license`, a table, the metadata cannot list them."""
        if self.metadata.license_files is not None:
            return list(map(str, self.metadata.license_files))
        named = [
            os.path.relpath(os.path.join(self.root, it), self.root)
            for it in [getattr(self.metadata.license, "file", None)]
            if it
        ]
        return sorted({*named, *_usual_licences(self.root)})

    def entry_points(self) -> list[str]:
        found = self.metadata
        return [
            it for group in (found.scripts, found.gui_scripts, *found.entrypoints.values()) for it in group.values()
        ]

    @property
    def plain_name(self) -> str:
        return self.metadata.canonical_name.replace("-", "_")

    @property
    def stem(self) -> str:
        """NAME-VERSION, with which the names of its archives start."""
        return f"{self.plain_name}-{self.metadata.version}"

    def packages(self, modules: Iterable[str] = ()) -> dict[str, str]:
        """The path of each package or .py file, by its name in the wheel. `modules` are the compiled ones."""
        found: dict[str, str] = {}
        if self.settings.packages is None:
            names = [re.sub(r"[-.]", "_", self.metadata.name), self.plain_name]
            for name in dict.fromkeys([*names, *(name.partition(".")[0] for name in modules if "." in name)]):
                found |= self._package(name)
        for name in self.settings.packages or ():
            if not (package := self._package(name)):
                hint = "give its import name if it is in src/, python/ or the root, and else its path"
                at = None if "packages" in self._given else self._place("packages")
                raise UserError(f"there is no package '{name}' in the project", at, hint)
            found |= package
        return found

    def has_module(self, name: str) -> bool:
        """Whether a top-level name is the project's own, and not that of a dependency or of Python's library."""
        needed = {each.name.replace("-", "_").lower() for each in self.metadata.dependencies}
        paths = (f"{self.root}/{top}{name}{end}" for top in _HOMES for end in (".py", "/__init__.py"))
        return name not in sys.stdlib_module_names and name.lower() not in needed and any(map(os.path.isfile, paths))

    def _package(self, given: str) -> dict[str, str]:
        """Find one package. A folder with __init__.py wins, as a folder of C++ sources often has the same name."""
        name = os.path.normpath(given if "/" in given else given.removesuffix(".py").replace(".", "/"))
        starts = [top for top in _HOMES if top and name.startswith(top)]
        if "/" in given:
            places = {name: name.removeprefix(starts[0]) if starts else os.path.basename(name)}
        else:
            places = {top + name + end: name + end for top in _HOMES for end in ("", ".py")}
        for pattern in ("", "/__init__.py", "/**/*.py"):
            for place, in_wheel in places.items():
                path = os.path.normpath(f"{self.root}/{place}")
                matches = filter(os.path.isfile, iglob(escape(path) + pattern, recursive=True))
                if is_inside(os.path.dirname(path), self.root) and (pattern or path.endswith(".py")) and any(matches):
                    return {in_wheel: path}
        return {}

    def _recipe_version(self) -> Version:
        from buildpy.configuring.pipeline import open_stages

        with owned.scratch() as work:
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
        offered = _in_cmake_args()
        outranked = {"archs" if name.upper() in ARCH_VARIABLES else f"d.{name.lower()}" for name in offered}
        values = {key: value for key, value in values.items() if key.lower() not in outranked} | dict(given)
        for key, value in values.items():
            at = None if key in given else self._place(key)
            if key not in _KEYS and not key.startswith("D."):
                hint = suggest(key, _KEYS, f"an option is set with D.NAME=VALUE; the rest are {some(_KEYS, 99)}")
                raise UserError(f"unknown setting '{key}'", at, hint)
            if isinstance(value, dict):
                raise UserError(f"the setting '{key}' cannot be a table", at, "write a value or a list")
        # A -C that is given twice arrives as a list.
        texts = {key: as_text(value) for key, value in values.items()}
        if not re.fullmatch(r"[1-9][0-9]{0,5}", texts.get("jobs", "1")):
            at = None if "jobs" in given else self._place("jobs")
            raise UserError(f"jobs is '{texts['jobs']}'", at, "write a whole number above 0")
        lists = {key: _items(value) for key, value in values.items() if key in _LISTS}
        configure: dict[str, Any] = {key.replace("-", "_"): texts[key] for key in _OF_CONFIGURE if key in texts}
        configure["defines"] = [f"{key[2:]}={text}" for key, text in texts.items() if key.startswith("D.")]
        configure["offered"] = [f"{name}={value}" for name, value in offered.items()]
        if "unity" in texts:
            configure["unity"] = boolean(texts["unity"], None if "unity" in given else self._place("unity"))
        return Settings(
            configure=configure,
            build_dir=os.path.expanduser(texts.get("build-dir", "")),
            jobs=int(texts["jobs"]) if "jobs" in texts else None,
            strip=boolean(texts["strip"], None if "strip" in given else self._place("strip"))
            if "strip" in texts
            else None,
            packages=lists.get("packages"),
            include=lists.get("include", []),
            exclude=lists.get("exclude", []),
        )

    def _place(self, key: str) -> Place:
        """A key's place for an error message: the first line that starts with it, as the TOML parser keeps no lines."""
        starts = re.compile(rf"""\s*["']?{re.escape(key)}\b""").match
        return Place(self._path, next((n for n, line in enumerate(self._text.split("\n")) if starts(line)), 0))


def _in_cmake_args() -> dict[str, str]:
    """The -D of CMAKE_ARGS, by which pip's users choose options. A wheel has no install folders."""
    words = "\0".join(words_of(os.environ.get("CMAKE_ARGS", ""), "CMAKE_ARGS"))
    return dict(re.findall(r"(?:^|\0)-D\0?(?!CMAKE_INSTALL_)(\w+)(?::\w+)?=([^\0]*)", words))


def _items(value: object) -> list[str]:
    """A setting as a list. Text is split at commas, except those inside a glob's braces."""
    items = value if isinstance(value, list) else re.split(r",(?![^{]*\})", str(value))
    return [text for item in items if (text := str(item).strip())]


def _usual_licences(root: str) -> list[str]:
    return sorted(name for name in os.listdir(root) if _IS_LICENCE(name) and os.path.isfile(f"{root}/{name}"))
