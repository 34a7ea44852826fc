"""The digests of the files that steps read and write. A file is read again only when its status has changed."""

import os
from collections.abc import Mapping, Sequence

from buildpy.prepare import generator
from buildpy.store import contents
from buildpy.store.contents import Status
from buildpy.store.paths import Paths

LARGE = 64 << 20  # bytes. A link's larger inputs and outputs are known by their time and size.
MISSING = ""
_UNSETTLED: Status = (0, 0, 0, 0)  # of a file that may change again within the same step of the clock


class Digests:
    def __init__(
        self, paths: Paths, known: Mapping[str, tuple[Status, str]], compilers: Mapping[str, Sequence[str]], now: int
    ) -> None:
        self._start, self._known, self._compilers, self._now = f"{paths.layout.ninja_dir}/", known, compilers, now
        self._marks = paths(generator.finished_path(paths.layout, ""))
        self._statuses: dict[str, Status | None] = {}
        self.used: dict[str, tuple[Status, str]] = {}
        self._digests: dict[str, str] = {}

    def path(self, spelled: str) -> str:
        return spelled if spelled.startswith("/") else self._start + spelled

    def status(self, path: str) -> Status | None:
        if path not in self._statuses:
            self._statuses[path] = contents.status(self.path(path))
        return self._statuses[path]

    def changed(self) -> set[str]:
        """The known files that have been written to, or touched."""
        return {path for path, (then, _) in self._known.items() if self.status(path) != then}

    def of(self, paths: Sequence[str], *, exactly: bool) -> list[str]:
        for path in set(paths).difference(self._digests):
            self._digests[path] = self._digest(path, exactly)
        return list(map(self._digests.__getitem__, paths))

    def redate(self, path: str) -> None:
        """Give a file the present time."""
        (digest,) = self.of([path], exactly=False)
        os.utime(self.path(path), ns=(self._now, self._now))
        self.forget(path)
        self._digests[path], self.used[path] = digest, (self.status(path) or _UNSETTLED, digest)

    def forget(self, path: str) -> None:
        for each in (self._statuses, self._digests, self.used):
            each.pop(path, None)

    def _digest(self, path: str, exactly: bool) -> str:
        if not (status := self.status(path)):
            return MISSING
        time, size, changed_at, _ = status
        then, digest = self._known.get(path, (None, MISSING))
        if path in self._compilers:  # a stamp holds times, which differ when the same compiler is installed again
            version, *programs = self._compilers[path]
            digest = contents.key_of([version, *self.of(programs, exactly=True)])
        elif status != then and (path.startswith(self._marks) or (size > LARGE and not exactly)):
            digest = f"{time} {size}"  # a command's mark is empty, and says all by its time
        elif status != then:
            try:
                digest = contents.digest(self.path(path))
            except OSError:
                return MISSING
            if contents.status(self.path(path)) != status:  # it is being written
                return MISSING
        self.used[path] = status if changed_at < self._now else _UNSETTLED, digest
        return digest
