"""Keeps copies of the sources that CMake generated or downloaded, so that its build folder can go."""

import os

from buildpy.migrate.arguments import PATH_KEYS, Setting
from buildpy.migrate.file_api import Model
from buildpy.store import files
from buildpy.store.layout import is_inside
from buildpy.toolchains.file_kinds import is_header, language_of_file

FOLDER = "cmake_generated"


class Copies:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._folders: dict[str, bool] = {}
        self.texts: dict[str, str] = {}

    def is_generated(self, path: str) -> bool:
        return is_inside(path, self._model.build) and not is_inside(self._model.source, self._model.build)

    def place_of(self, path: str) -> str:
        model = self._model
        return f"{model.source}/{FOLDER}{path[len(model.build) :]}" if self.is_generated(path) else path

    def keep(self, path: str) -> str | None:
        """The path for a recipe to name; None for a generated file, or a folder of them, that has nothing to copy."""
        if not self.is_generated(path):
            return path
        if os.path.isfile(path):
            self.texts[self.place_of(path)] = os.fsdecode(files.read(path))
            return self.place_of(path)
        if path not in self._folders:
            self._folders[path] = False
            for folder, below, names in os.walk(path):
                below[:] = sorted(name for name in below if name not in ("CMakeFiles", "_deps") and name[0] != ".")
                for name in sorted(names):
                    if is_header(name) or language_of_file(name):
                        self._folders[path] |= bool(self.keep(f"{folder}/{name}"))
        return self.place_of(path) if self._folders[path] else None

    def moved(self, settings: list[Setting]) -> list[Setting]:
        moved = []
        for setting in settings:
            if setting.key not in PATH_KEYS:
                moved.append(setting)
            elif path := self.keep(setting.words[0]):
                moved.append(Setting(setting.key, (path,)))
        return moved
