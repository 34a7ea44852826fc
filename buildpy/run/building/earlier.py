"""Keeps the earlier objects of a compile, for when its files come back to what they were."""

import os

from buildpy.store import files
from buildpy.store.contents import Version
from buildpy.store.files import Stored
from buildpy.store.paths import Paths

MOST = 2  # for each compile


class _Read(Stored, kw_only=True):
    headers: list[str]


class Earlier:
    def __init__(self, paths: Paths) -> None:
        self._paths = paths

    def path(self, version: Version) -> str:
        """Below obj/, so that `clean` removes it."""
        return f"{self._paths.out}obj/_earlier/{version.key}"

    def headers(self, version: Version) -> list[str] | None:
        read = files.load_cache(f"{self._paths.absolute(self.path(version))}.json", _Read)
        return read.headers if read else None

    def put(self, output: str, headers: list[str], new: Version, others: tuple[Version, ...]) -> tuple[Version, ...]:
        """Move an object away. Returns the versions that are then kept."""
        place = self._paths.absolute(self.path(new))
        files.save(f"{place}.json", _Read(headers=headers))
        os.replace(self._paths.absolute(output), place)
        return new, *(each for each in others if each.key != new.key)

    def newest(self, versions: tuple[Version, ...]) -> tuple[Version, ...]:
        """Discard the others."""
        for version in versions[MOST:]:
            self.discard(version)
        return versions[:MOST]

    def take(self, version: Version, output: str) -> None:
        os.replace(self._paths.absolute(self.path(version)), self._paths.absolute(output))
        self.discard(version)

    def discard(self, version: Version) -> None:
        for ending in ("", ".json"):
            files.remove(self._paths.absolute(self.path(version)) + ending)
