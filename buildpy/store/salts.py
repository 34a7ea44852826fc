"""Numbers that make some compiles new to ccache.

ccache, like ninja, checks only the headers that a compile read last time. When a new header hides one of those, it
would hand back the old object. A macro that no code uses makes it look again.
"""

import time
from collections.abc import Iterable

from buildpy.store import files
from buildpy.store.files import Stored
from buildpy.store.layout import Layout

NAME = "salts.json"
MACRO = "BUILDPY_NEW_HEADERS"


class _Salts(Stored, kw_only=True):
    by_object: dict[str, int] = {}  # the compile that made this object gets this number from now on


def load(layout: Layout) -> dict[str, int]:
    return (files.load_cache(layout.state(NAME), _Salts) or _Salts()).by_object


def add(layout: Layout, objects: Iterable[str]) -> None:
    files.save(layout.state(NAME), _Salts(by_object=load(layout) | dict.fromkeys(objects, time.time_ns())))
