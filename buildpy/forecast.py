"""How long a compile will take that this folder has never run: by given timings, or else by its text."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import pairwise

from buildpy.builddir import files, timings
from buildpy.builddir.paths import Paths
from buildpy.graph.actions import Flags

MAX_SHARED_SECONDS = 10  # the most seconds of a compile that are assumed to go on shared headers
# A kernel's source says little: one line may instantiate a large header. So all that it includes is counted, in kB.
TOOLKIT_KB = 400  # stands for the headers that every GPU source reads
LIBRARY_KB = 100  # stands for one of the toolkit's template libraries, which no flag's folder holds
STEEPNESS = 27  # twice the text takes this many times longer, as the text beyond the common headers is kernels
MAX_DEPTH, MAX_KB = 50, 1000
_INCLUDES = re.compile(rb'#[ \t]*include[ \t]*["<]([^">\n\0]+)').findall
_LIBRARIES = ("cub", "thrust", "hipcub", "rocprim")
_FOLDER_FLAG = re.compile(r"-(?:I|isystem|iquote)=?(.*)").fullmatch


def of_batch(members: Sequence[float]) -> float:
    """The seconds of a unity batch, from those of its sources alone. Most of the lightest one's are spent only once."""
    return sum(members) - (len(members) - 1) * 0.7 * min(*members, MAX_SHARED_SECONDS)


class Forecast:
    """Sources are spelled as in commands."""

    def __init__(self, paths: Paths) -> None:
        self._paths = paths
        # Each header has a bit for each of its kB, so that a set of headers is a number, and its size a count of bits.
        self._bits: dict[str, int] = {}
        self._next_bit = 0
        self._texts: dict[str, tuple[int, list[str]]] = {}
        self._reached: dict[tuple[str, ...], dict[str, int]] = {}  # by the include folders, and then by header
        self._found: dict[tuple[str, str], str] = {}

    @cached_property
    def timed(self) -> Mapping[str, float]:
        """The seconds of `--timings`, by a source's name."""
        return timings.given(self._paths.layout)

    def given(self, source: str) -> float | None:
        return self.timed.get(timings.name_of(source, self._paths)) if self.timed else None

    def weights(self, sources: Collection[tuple[str, Flags]]) -> list[float]:
        """How many times longer each source takes than the lightest of them."""
        folders = {flags: self._folders(flags.args) for flags in {flags for _, flags in sources}}
        sizes = [TOOLKIT_KB + self._kilobytes(self._paths.absolute(each), folders[flags]) for each, flags in sources]
        least = min(sizes, default=0)
        return [1 + STEEPNESS * (size / least - 1) for size in sizes]

    def _folders(self, args: Sequence[str]) -> tuple[str, ...]:
        named = (found[1] or after for word, after in pairwise([*args, ""]) if (found := _FOLDER_FLAG(word)))
        return tuple(map(self._paths.absolute, named))

    def _kilobytes(self, source: str, folders: tuple[str, ...]) -> int:
        headers = self._headers(source, folders, self._reached.setdefault(folders, {}), MAX_DEPTH)
        return self._text(source)[0] + headers.bit_count()

    def _headers(self, path: str, folders: tuple[str, ...], reached: dict[str, int], depth: int) -> int:
        """All that a file includes, under any #if. A cycle is cut short, as this is only a guess."""
        bits, search = 0, (os.path.dirname(path), *folders)
        for name in self._text(path)[1] if depth else ():
            if header := next(filter(None, (self._file(folder, name) for folder in search)), ""):
                if header not in reached:
                    reached[header] = self._bits_of(header, self._text(header)[0])
                    reached[header] |= self._headers(header, folders, reached, depth - 1)
                bits |= reached[header]
            elif (library := name.partition("/")[0]) in _LIBRARIES:
                bits |= self._bits_of(library, LIBRARY_KB)
        return bits

    def _file(self, folder: str, name: str) -> str:
        if (folder, name) not in self._found:
            path = os.path.normpath(os.path.join(folder, name))
            self._found[folder, name] = path if os.path.isfile(path) else ""
        return self._found[folder, name]

    def _text(self, path: str) -> tuple[int, list[str]]:
        """A file's kB, and the names that it includes."""
        if path not in self._texts:
            text = b""
            with suppress(OSError):  # a generator may not have written it yet
                text = files.read(path)
            self._texts[path] = min(round(len(text) / 1000), MAX_KB), list(map(os.fsdecode, _INCLUDES(text)))
        return self._texts[path]

    def _bits_of(self, header: str, size: int) -> int:
        if header not in self._bits:
            self._bits[header] = (1 << size) - 1 << self._next_bit
            self._next_bit += size
        return self._bits[header]
