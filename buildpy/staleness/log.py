"""Turns the log that the watcher, templates/watcher.c, wrote of one step into facts.

Each line starts with a letter:

-  looked for in vain       f  opened to read       p  a program that started        w  written or made
d  a folder                 s  asked about          m  a library that it loaded      a  appended to
k  a link, and its text     l  a folder, listed     x  a program that was to start   g  removed
r  a path, and where it is  b  the step's folder    n  the same, by its bare name    v  a variable that was read
.  the step ended well      e  a program's PATH     i  the file that a program is

A path is followed by its stamp where it has one, and an `f` line may end with a digest.
"""

import math
import os
import stat
from collections.abc import Iterable, Iterator, Mapping

from msgspec import Struct

from buildpy.builddir.layout import is_inside
from buildpy.staleness import facts, quick
from buildpy.staleness.disk import Disk
from buildpy.staleness.facts import STAMP, UNKNOWN, Fact
from buildpy.staleness.quick import CTIME

END = b".\n"
_ESCAPES = {1: "\t", 2: "\n"}


class Observed(Struct):
    found: set[Fact] = set()
    missed: set[str] = set()
    written: set[str] = set()  # paths that the step made, changed or removed; none is an input
    kept: set[str] = set()  # written files that it left behind, except logs that it appended to
    updated: set[str] = set()  # written files that it had read first
    started: set[str] = set()  # the programs that were watched
    unwatched: set[str] = set()

    def add(self, other: "Observed") -> None:
        for name in self.__struct_fields__:
            getattr(self, name).update(getattr(other, name))

    def pack(self) -> bytes:
        return quick.pack([sorted(getattr(self, name)) for name in self.__struct_fields__])

    @staticmethod
    def unpack(data: bytes) -> "Observed | None":
        fields = quick.unpack(data)
        return Observed(*map(set, fields)) if isinstance(fields, list) else None

    def mark_unwatched(self, programs: Iterable[str]) -> None:
        """Mark as unwatched those of `programs` that never wrote to the log."""
        names = set(map(os.path.basename, self.started))
        self.unwatched.update(path for path in programs if os.path.basename(path) not in names)


class _Log:
    def __init__(self, data: bytes) -> None:
        self.lines: dict[str, list[str]] = {letter: [] for letter in "-dlkrfspimxnbve."}
        self.first_writes: dict[str, int] = {}  # how many files had been read by then
        self.kept: set[str] = set()
        if b"\0" in data:
            raise ValueError("a crash has left zeros in the log")
        for line in os.fsdecode(data).split("\n")[:-1]:
            if (letter := line[:1]) in self.lines:
                self.lines[letter].append(line[2:])
            elif line[:2] in ("w\t", "a\t", "g\t"):
                self.first_writes.setdefault(path := _path(line[2:]), len(self.lines["f"]))
                self.kept.add(path) if letter == "w" else self.kept.discard(path)
            else:
                raise ValueError(f"the log has the line {line!r}")
        self.base = "".join(self.paths("b")[:1])

    def paths(self, letter: str) -> list[str]:
        return [_path(line.partition("\t")[0]) for line in self.lines[letter]]

    def pairs(self, letter: str) -> Iterator[tuple[str, str]]:
        return ((path, value) for path, value, *_ in map(_fields, self.lines[letter]))

    def normal(self, path: str) -> str:
        return os.path.normpath(os.path.join(self.base, path))


class Reader:
    """Turns logs into facts. `variables` is the steps' environment. With `by_stamp`, no file is hashed."""

    def __init__(self, disk: Disk, root: str, variables: Mapping[str, str], *, by_stamp: bool = False) -> None:
        self._disk, self._variables, self._by_stamp = disk, variables, by_stamp
        self._to_root = os.path.relpath(root, disk.layout.ninja_dir)
        self._files: dict[str, Fact] = {}  # by line, as most lines are in the log of every compile

    def read(self, data: bytes, ended: int, named: Iterable[str] = (), *, is_command: bool = False) -> Observed:
        """Raises ValueError if the log is damaged. `ended` is a time; `named` are the programs given by path."""
        log = _Log(data)
        seen = Observed(written=set(log.first_writes), kept=log.kept, started=set(log.paths("p")))
        self._classify_updates(log, seen, ended, is_command)
        own = set(map(log.normal, seen.written))
        own_names = {"", ".", *map(os.path.basename, own)}

        def is_input(path: str) -> bool:
            # Python's compiled modules come and go. It asks about their sources all the same.
            return not (path.rpartition("/")[2] in own_names and log.normal(path) in own) and "__pycache__" not in path

        root = log.normal(self._to_root) if log.base else ""
        found = [*self._file_facts(log), *self._link_facts(log, root), *self._folder_facts(log, own, ended, is_command)]
        seen.found = {fact for fact in found if is_input(fact[0])}
        # A compiler looks for its temporary files in the include folders, and for precompiled forms of them.
        temporary = () if is_command else {os.path.basename(path) for path in seen.written if path[0] == "/"}
        missed = filter(is_input, log.paths("-"))
        seen.missed = {path for path in missed if path.rpartition("/")[2].removesuffix(".gch") not in temporary}
        used = (*seen.missed, *(path for path, value in seen.found if value != facts.FOLDER_OR_MISSING))
        if root and any(path.startswith(f"{root}/") for path in used):
            seen.found.add((".", facts.REAL + log.base))  # in a copy of the project, such a path leads to the original
        tried = [
            *log.paths("x"),
            *(self._disk.search(self._variables.get("PATH", ""), each) for each in log.paths("n")),
        ]
        seen.mark_unwatched(path for path in tried if path and is_input(path))
        # QEMU's guest is not watched
        seen.unwatched.update(path for path in seen.started if os.path.basename(path).startswith("qemu-"))
        seen.found.update(self._file_now(path, ended) for path in seen.unwatched)
        seen.found.update(self.variables(log.paths("v")))
        programs = filter(is_input, (seen.started | seen.unwatched).difference(named))
        libraries = filter(is_input, log.paths("m"))
        if not self._by_stamp:
            seen.found.update(self._search_facts(log, programs, libraries, ended, is_command))
        return seen

    def variables(self, names: Iterable[str]) -> list[Fact]:
        """Facts for variables, with the values that the step started with, whatever its own programs set."""
        wanted = (name for name in names if quick.affects_steps(name) and name not in quick.SEARCH_PATHS)
        return [(name, facts.VARIABLE + self._variables.get(name, "")) for name in wanted]

    def declare(self, seen: Observed, paths: Iterable[str], since: int) -> None:
        """Add the files that a step, which began after `since`, may have read unseen."""
        if new := set(paths).difference([path for path, _ in seen.found], seen.written):
            absolute = self._disk.absolute  # a list of headers spells paths in its own way
            known = {os.path.normpath(absolute(path)) for path in (*seen.written, *(path for path, _ in seen.found))}
            seen.found.update(
                self._file_now(path, since) for path in new if os.path.normpath(absolute(path)) not in known
            )

    def _file_now(self, path: str, since: int) -> Fact:
        found = self._disk.stamp(path)
        if not found or found[CTIME] > since:
            return path, UNKNOWN
        return path, facts.stamp_value(found) if self._by_stamp else self._disk.contents(path)

    def _classify_updates(self, log: _Log, seen: Observed, ended: int, is_command: bool) -> None:
        """A file that was opened to read and to write, as a database is, is an input unless the step changed it.

        One that a command made and then read, as a default for a missing one, may be edited later.
        """
        for number, line in enumerate(log.lines["f"]):
            if (path := _path(line.partition("\t")[0])) in seen.kept:
                now = quick.stamp(self._disk.absolute(path))
                if number >= log.first_writes[path]:
                    seen.updated.update([path] if now and is_command else [])
                elif now and now[CTIME] <= ended and facts.stamp_value(now) != STAMP + _fields(line)[1]:
                    seen.updated.add(path)
                elif now:
                    seen.written.discard(path)
                    seen.kept.discard(path)

    def _file_facts(self, log: _Log) -> list[Fact]:
        known, written = self._files, tuple(f"{path}\t" for path in log.first_writes if path[0] == "/")
        found = [known.get(line) or self._file(line, written) for line in log.lines["f"]]
        opened = {path for path, _ in found}
        for letter, largest in (("p", math.inf), ("i", math.inf), ("m", math.inf), ("s", facts.LARGE)):
            lines = (
                line for line, path in zip(log.lines[letter], log.paths(letter), strict=True) if path not in opened
            )
            found += [known.get(line) or self._file(line, written, largest) for line in lines]
        return found

    def _file(self, line: str, temporary: tuple[str, ...], largest: float = math.inf) -> Fact:
        path, then, *digest = _fields(line)
        _, size, _, _, mode = map(int, then.split())
        value = STAMP + then
        if digest and not self._by_stamp:
            value = facts.contents_value(digest[0], mode)
        elif not self._by_stamp and size <= largest and not line.startswith(temporary):
            # If the stamp is unchanged, the contents are too, so they can be hashed now.
            value = self._disk.contents(path) if facts.stamp_value(self._disk.stamp(path)) == value else value
        return self._files.setdefault(line, (path, value))

    def _link_facts(self, log: _Log, root: str) -> Iterator[Fact]:
        yield from ((path, facts.LINK + text) for path, text in log.pairs("k"))
        for path, real in log.pairs("r"):
            if real != log.normal(path) and real.startswith("/"):
                yield path, facts.REAL + (os.path.relpath(real, log.base) if root and is_inside(real, root) else real)

    def _folder_facts(self, log: _Log, own: set[str], ended: int, is_command: bool) -> Iterator[Fact]:
        disk, changed = self._disk, set(map(os.path.dirname, own))
        temporary = os.path.normpath(os.environ.get("TMPDIR") or "/tmp")
        for path, then in log.pairs("l"):
            now, is_changed = quick.stamp(disk.absolute(path)), log.normal(path) in changed
            if (is_changed and not is_command) or (log.normal(path) == temporary and (is_changed or not is_command)):
                continue  # a compiler lists the folder of its temporary files, to remove them
            is_unchanged = facts.stamp_value(now) == STAMP + then or (is_changed and now and now[CTIME] <= ended)
            yield path, disk.value(path, facts.NAMES) if is_unchanged else UNKNOWN
        for path in log.paths("d"):
            is_needed = is_command and not is_inside(temporary, log.normal(path))
            yield path, f"{facts.KIND}{stat.S_IFDIR}" if is_needed else facts.FOLDER_OR_MISSING

    def _search_facts(
        self, log: _Log, programs: Iterable[str], libraries: Iterable[str], ended: int, is_command: bool
    ) -> Iterator[Fact]:
        """Facts for the searches of PATH and LD_LIBRARY_PATH. A new value matters only if it finds another file."""
        disk, (for_programs, for_libraries) = self._disk, quick.SEARCH_PATHS
        given = self._variables.get(for_programs, "")
        added = ":".join(each.removesuffix(given) for each in log.paths("e") if each.endswith(given))  # by a driver
        folders = {*map(os.path.normpath, given.split(":"))}.difference(map(os.path.normpath, added.split(":")))
        sought = [(for_programs, path) for path in programs if os.path.dirname(path) in folders]
        if is_command:  # a script may do without a program, and two environments may link to one Python
            first = os.path.normpath(given.partition(":")[0])
            missed = (name for folder, name in map(os.path.split, log.paths("-")) if folder == first)
            names, sought = {*log.paths("n"), *missed, *(os.path.basename(path) for _, path in sought)}, []
            yield from ((name, disk.value(name, facts.WHICH)) for name in names)
        for variable, path in (*sought, *((for_libraries, path) for path in libraries)):
            first = disk.search(self._variables.get(variable, ""), name := os.path.basename(path))
            was_there = (found := first and disk.stamp(first)) and found[CTIME] <= ended
            # Only the loader has other places to look in.
            subject = f"{variable}:{name if first and variable == for_libraries else path}"
            yield subject, facts.LOOKUP + disk.contents(first if was_there else path)


def _path(field: str) -> str:
    return (field if field.isprintable() else field.translate(_ESCAPES)).removeprefix("./") or "."


def _fields(line: str) -> list[str]:
    first, *others = line.split("\t")
    return [_path(first), *(each.translate(_ESCAPES) for each in others)]
