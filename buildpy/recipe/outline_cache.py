"""Caches each recipe's parsed YAML by a hash of its bytes, so that a later configure parses only those that changed."""

from functools import cached_property
from hashlib import blake2b

import msgspec

from buildpy.builddir import files
from buildpy.builddir.files import Signature, Stored, signature
from buildpy.recipe import outline
from buildpy.recipe.outline import Outline


class _Stored(Stored, kw_only=True):
    parser: Signature  # another buildpy may parse differently
    outlines: dict[str, msgspec.Raw]


class OutlineCache:
    def __init__(self, path: str) -> None:
        self._path = path
        self._used = _Stored(parser=signature(outline.__file__), outlines={})
        self._decode = msgspec.json.Decoder(Outline).decode

    @cached_property
    def _known(self) -> dict[str, msgspec.Raw]:
        stored = files.load_cache(self._path, _Stored)
        return stored.outlines if stored and stored.parser == self._used.parser else {}

    def of(self, data: bytes, path: str) -> Outline:
        key = blake2b(data, digest_size=16).hexdigest()
        if key in self._known:
            self._used.outlines[key] = self._known[key]
            return self._decode(self._known[key])
        found = outline.scan(data, path)
        self._used.outlines[key] = msgspec.Raw(msgspec.json.encode(found))
        return found

    def save(self) -> None:
        files.save(self._path, self._used)
