"""Follows #include lines without a compiler. It ignores #if, so it sees the headers of every pass and arch."""

import os
import re
from codecs import BOM_UTF8
from collections import defaultdict
from collections.abc import Collection, Iterable

from buildpy.builddir import files

_COMMENT = rb"/\*[^*]*\*+(?:[^/*][^*]*\*+)*/"
_GAP = rb"(?:[ \t]|%s)*" % _COMMENT
_NAMED = re.compile(
    rb"(?:(?:#|%%:)%s(?:include(_next)?|import|embed)\b|__has_include(?:_next)?\s*\(|\.incbin|\.include)%s"
    % (_GAP, _GAP)
    + rb"""(?:\\?"([^"\n\\]+)|<([^>\n]+)|([A-Za-z_]))"""
)
# Tells a directive from prose in a comment.
_PREPROCESSOR_LINE = re.compile(
    rb"(?:^|\r|\*/)[ \t\f\v]*(?:#|%%:)%s(?:include(?:_next)?|import|embed)\b%s[A-Za-z_]" % (_GAP, _GAP), re.M
)

# The text of a string literal. The first alternatives pass over comments, and the names of headers.
_LITERAL = re.compile(rb"""//.*|%s|#[ \t]*include.*|'(?:\\.|[^'\\])'|"((?:\\.|[^"\\\n])*)\"""" % _COMMENT)

Edge = tuple[str | None, str]  # the include folder that it needs, if any, and the file


def names_in(text: bytes, sought: Collection[bytes]) -> set[bytes]:
    """Those of the `sought` names that appear in a text as a whole component of a path."""
    return {*re.split(rb"[/=:;,\"]", text), *re.split(rb"[/=:;,\"\s]", text)}.intersection(sought)


class Includes:
    def __init__(self, folders: Iterable[str], absent: Collection[str]) -> None:
        """`absent` files count as if they were on disk: deleted ones, and those yet to be made."""
        self._folders, self._absent = set(folders), absent
        self._holders = defaultdict(set)  # the folders that hold each name
        for folder in self._folders:
            for name in os.listdir(folder) if os.path.isdir(folder) else ():
                self._holders[name].add(folder)
        for path in absent:
            while (parts := os.path.split(path))[1]:
                path, name = parts
                if path in self._folders:
                    self._holders[name].add(path)
        self._searched: dict[str, list[Edge]] = {}
        self._exists: dict[str, bool] = {}
        self.edges: dict[str, list[Edge]] = {}
        self.computed: set[str] = set()  # files that include by way of a macro
        self.naming: dict[str, set[bytes]] = {}  # files whose string literals hold a sought name

    def search(self, name: str) -> list[Edge]:
        """Every file that a name may mean, by the include folders."""
        if name not in self._searched:
            first = name.partition("/")[0]
            folders = self._folders if first in ("", ".", "..") else self._holders.get(first, ())
            self._searched[name] = [(folder, path) for folder in folders for path in self._at(folder, name)]
        return self._searched[name]

    def _at(self, folder: str, name: str) -> list[str]:
        # Links are resolved only where a .. needs it, as one of them may be what has changed.
        above, up, rest = os.path.join(folder, name).rpartition("/../")
        path = os.path.normpath(f"{os.path.realpath(above + up)}/{rest}" if up else rest)
        if path not in self._exists:
            self._exists[path] = path in self._absent or os.path.isfile(path)
        return [path] if self._exists[path] else []

    def scan(self, starts: Iterable[str], changed: Collection[str], sought: Collection[bytes]) -> None:
        """`sought` holds names of files and folders to look for in string literals."""
        todo = list(starts)
        while todo:
            path = todo.pop()
            if path in self.edges:
                continue
            edges = self.edges[path] = []
            try:
                text = files.read(path).removeprefix(BOM_UTF8).replace(b"\\\r\n", b"").replace(b"\\\n", b"")
            except OSError:
                continue
            folder = os.path.dirname(path)
            if any(name in text for name in sought) and (named := names_in(b"/".join(_LITERAL.findall(text)), sought)):
                self.naming[path] = named
            for onward, quoted, angled, macro in _NAMED.findall(text):
                if macro:
                    self.computed.update([path] if _PREPROCESSOR_LINE.search(text) else [])
                    continue
                name = os.fsdecode(quoted or angled)
                beside = self._at(folder, name) if quoted else []
                edges += [(None, found) for found in beside]
                # A file beside its includer wins, unless it has just come or gone.
                if onward or not beside or beside[0] in changed:
                    edges += self.search(name)
            todo += [found for _, found in edges]

    def users(self, marked: Iterable[str]) -> set[str]:
        """The marked files and all that may include one, under any of the include folders."""
        includers = defaultdict(list)
        for path, edges in self.edges.items():
            for _, found in edges:
                includers[found].append(path)
        reached, todo = set(), list(marked)
        while todo:
            if (path := todo.pop()) not in reached:
                reached.add(path)
                todo += includers[path]
        return reached

    def reaches(
        self, starts: Iterable[str], folders: Collection[str], marked: Collection[str], users: set[str]
    ) -> bool:
        """Whether a compile with just these include folders comes to a marked file."""
        todo = [path for path in starts if path in users]
        seen = set(todo)
        while todo:
            if (path := todo.pop()) in marked:
                return True
            for folder, found in self.edges[path]:
                if found in users and found not in seen and (folder is None or folder in folders):
                    seen.add(found)
                    todo.append(found)
        return False
