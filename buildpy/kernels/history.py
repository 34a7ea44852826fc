"""Remembers each source's figures: the latest, and those before its last change."""

import os
from hashlib import blake2b

from msgspec import Struct

from buildpy.builddir import files
from buildpy.builddir.files import Signature, Stored
from buildpy.builddir.folder import Folder
from buildpy.builddir.results import Kernel
from buildpy.kernels.units import Unit


class Version(Struct):
    kernels: list[Kernel]
    text: Signature = None  # of the source, if these figures are known to be from that text
    holders: list[tuple[str, Signature]] = []  # the build's files, as they were when this was last brought up to date
    is_of_holders: bool = False  # it was read from them

    @property
    def code(self) -> list[tuple[str, int, int, int]]:
        return sorted((each.name, each.checksum, each.registers, each.shared_bytes) for each in self.kernels)


class _Stored(Stored, kw_only=True):
    versions: dict[str, list[Version]] = {}  # by arch, the latest last


class History:
    def __init__(self, folder: Folder, unit: Unit) -> None:
        # Not by the object's name, which changes with the flags.
        key = blake2b(os.fsencode(f"{unit.source}\0{unit.targets[0]}"), digest_size=10).hexdigest()
        self._path = folder.layout.state(f"kernels/{key}.json")
        self._stored = files.load_cache(self._path, _Stored) or _Stored()

    def latest(self, arch: str) -> Version | None:
        return next(reversed(self._stored.versions.get(arch, [])), None)

    def earlier(self, arch: str) -> Version | None:
        return next(iter(self._stored.versions.get(arch, [])[:-1]), None)

    def add(self, arch: str, new: Version) -> None:
        versions = self._stored.versions.get(arch, [])
        if versions and (last := versions[-1]).code == new.code:
            is_edited = last.text and new.text and last.text != new.text
            new.text = new.text or last.text
            versions = versions if is_edited else versions[:-1]
        self._stored.versions[arch] = [*versions[-1:], new]
        files.save(self._path, self._stored)
