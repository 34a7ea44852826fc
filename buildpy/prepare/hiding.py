"""Finds the objects that are out of date unseen by ninja: a header came or went, or a link changed."""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress

from buildpy.store import files
from buildpy.store.header_log import HeaderLog
from buildpy.store.layout import is_inside
from buildpy.toolchains.file_kinds import language_of_file

Search = Callable[[str], Collection[str] | None]  # the include folders of an output, if it is in today's plan


class Hiding:
    def __init__(self, log: HeaderLog, new_files: Sequence[str], gone_files: Sequence[str], root: str) -> None:
        self._log = log
        by_name = _by_name(new_files)
        # For each header that was read: the folders that, if they are searched, may now give another file in its place.
        self._rivals: dict[int, set[str]] = {}
        headers = _by_name([path for path in (*new_files, *gone_files) if not language_of_file(path)])
        for number, spelled in enumerate(log.spelled):
            rivals = [new for new in by_name.get(spelled.rpartition("/")[2], ()) if new != log.paths[number]]
            folders = {folder for new in rivals for folder in _searched_in(new, log.paths[number])}
            if headers and number not in log.lists and is_inside(log.paths[number], root):
                for name in _asked_for(log.paths[number]):
                    folders |= {new[: -len(name) - 1] for new in headers.get(os.path.basename(name), ())}
            if folders:
                self._rivals[number] = folders

    def is_possible(self) -> bool:
        return bool(self._rivals)

    def outputs(self, search: Search) -> Iterator[str]:
        """Those for which a new file may be found, where the last compile found another file or none."""
        log, suspects = self._log, set(self._rivals)
        for output, read in log.lists.items() if suspects else ():
            if hits := suspects.intersection(read):
                folders, wanted = search(log.spelled[output]), set().union(*map(self._rivals.__getitem__, hits))
                # A name in quotes is first looked for beside the file that includes it.
                beside = {os.path.dirname(log.paths[number]) for number in read}
                if folders is None or not wanted.isdisjoint([*folders, *beside]):
                    yield log.spelled[output]


def behind_links(log: HeaderLog, links: Mapping[str, str], has_system_dirs: Callable[[str], bool]) -> Iterator[str]:
    """The outputs that read a file by way of one of `links`, each of which is given with where it led before."""
    names, ends = (tuple(f"{path}/" for path in each) for each in (links, links.values()))
    by_name = {number for number, path in enumerate(log.paths) if f"{path}/".startswith(names)}
    # A compiler may list a system header by its real path.
    by_end = {number for number, path in enumerate(log.paths) if f"{path}/".startswith(ends)}
    for output, read in log.lists.items():
        if not by_name.isdisjoint(read) or (not by_end.isdisjoint(read) and has_system_dirs(log.spelled[output])):
            yield log.spelled[output]


def _by_name(paths: Sequence[str]) -> dict[str, list[str]]:
    found = defaultdict(list)
    for path in paths:
        found[os.path.basename(path)].append(path)
    return found


def _searched_in(new: str, old: str) -> Iterator[str]:
    """For /a/x/y.h and /b/x/y.h: /a/x, where y.h would be found, and /a, where x/y.h would."""
    while os.path.basename(new) == os.path.basename(old) and new != "/":
        new, old = os.path.dirname(new), os.path.dirname(old)
        yield new


def _asked_for(path: str) -> list[str]:
    """The names that a file tests with __has_include."""
    with suppress(OSError):
        if b"__has_include" in (text := files.read(path)):
            import re

            return [os.fsdecode(name) for name in re.findall(rb'__has_include\w*\s*\(\s*["<](?:\.+/)*([^">\n]+)', text)]
    return []
