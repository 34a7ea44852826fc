"""Writes files into an install prefix. Inside the project's checkout, it replaces only what an install has written."""

import filecmp
import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import suppress
from hashlib import sha256

from buildpy.builddir import files, owned
from buildpy.builddir.folder import Folder
from buildpy.builddir.install import File
from buildpy.builddir.layout import cache_dir, is_inside
from buildpy.errors import UserError, some
from buildpy.staleness.facts import digest


class _Installed(files.Stored, kw_only=True):
    contents: dict[str, str] = {}  # by real path


class Prefix:
    def __init__(self, root: str, folder: Folder, staging: str, outside: Collection[str]) -> None:
        """`root` is the prefix's real path. An absolute destination lies in a folder of `outside`, below `staging`."""
        self._staging, self._bounds = staging, [root, *(os.path.realpath(staging + each) for each in outside)]
        self._root, self._checkout, self._out = root, _checkout_of(folder.root), os.path.realpath(folder.layout.out)
        self._record = _record_of(root)
        self._installed = files.load_cache(self._record, _Installed) or _Installed()

    def put(self, wanted: Collection[File], folders: Collection[str]) -> Iterator[tuple[str, bool]]:
        """Yields each destination, and whether it had to be written. Nothing is written unless all of it can be."""
        paths = {file: self._checked(file.destination) for file in wanted}
        real_folders = [self._checked_folder(self._path(each)) for each in folders]
        in_checkout = {path for path in paths.values() if self._is_in_checkout(path)}
        due = {file for file, path in paths.items() if not _holds(path, file, by_mode=path not in in_checkout)}
        if theirs := sorted(paths[file] for file in due if paths[file] in in_checkout and self._is_theirs(paths[file])):
            cause = (
                f"installing would replace {some(theirs, 3)} in the project's checkout, which no install has written"
            )
            raise UserError(cause, hint="name another --prefix; or delete what may go")
        for folder in real_folders:
            _make_folder(folder)
        try:
            for file, path in paths.items():
                if file in due:
                    _write(path, file)
                    self._installed.contents |= {path: _contents(path)} if path in in_checkout else {}
                yield file.destination, file in due
        finally:
            if self._installed.contents:
                with suppress(OSError):  # a home folder may be read-only. The next install then refuses.
                    files.save(self._record, self._installed)

    def _path(self, destination: str) -> str:
        return self._staging + destination if os.path.isabs(destination) else os.path.join(self._root, destination)

    def _is_in_checkout(self, path: str) -> bool:
        return is_inside(path, self._checkout) and not is_inside(path, self._out)

    def _is_theirs(self, path: str) -> bool:
        return os.path.lexists(path) and self._installed.contents.get(path) != _contents(path)

    def _checked(self, destination: str) -> str:
        """The real path of a destination that can be written."""
        path = self._path(destination)
        folder = self._checked_folder(os.path.dirname(path))
        if os.path.isdir(path) and not os.path.islink(path):
            raise UserError(f"{path} is a folder", hint="remove it")
        return os.path.join(folder, os.path.basename(path))

    def _checked_folder(self, path: str) -> str:
        above = folder = os.path.realpath(path)
        if not any(is_inside(folder, each) for each in self._bounds):
            hint = "remove the symbolic link, or name another --prefix"
            raise UserError(f"{path} leads outside the prefix, to {folder}", hint=hint)
        while not os.path.lexists(above):
            above = os.path.dirname(above)
        if not os.path.isdir(above) or not os.access(above, os.W_OK):
            raise UserError(f"cannot write into {above}", hint="name another --prefix, or set DESTDIR")
        return folder


def _record_of(root: str) -> str:
    """Not in the prefix, which may be packaged; and not in the build folder, as a prefix outlives it."""
    return f"{cache_dir()}/installed/{sha256(os.fsencode(root)).hexdigest()[:24]}.json"


def written_into(root: str) -> Collection[str]:
    """The real paths of what installs have written into a prefix that lies in a checkout."""
    return (files.load_cache(_record_of(root), _Installed) or _Installed()).contents


def _checkout_of(project: str) -> str:
    """The outermost repository that holds a project, as it may be a subfolder or a submodule; or its own folder."""
    found = below = os.path.realpath(project)
    while (folder := os.path.dirname(below)) != below:
        if any(os.path.lexists(f"{folder}/{mark}") for mark in (".git", ".hg", ".jj", ".svn")):
            found = folder
        below = folder
    return found


def _contents(path: str) -> str:
    return f"-> {os.readlink(path)}" if os.path.islink(path) else digest(path)


def _mode(file: File) -> int:
    if file.mode is not None:
        return file.mode
    return 0o755 if os.stat(file.source).st_mode & 0o100 else 0o644


def _holds(path: str, file: File, *, by_mode: bool) -> bool:
    """Whether a file is installed already. Its time then stays, so its users do not rebuild."""
    if os.path.islink(path):
        return os.readlink(path) == file.link
    if file.link or not os.path.isfile(path):
        return False
    filecmp.clear_cache()
    differing = (os.stat(path).st_mode ^ _mode(file)) & (0o777 if by_mode else 0o100)
    return not differing and filecmp.cmp(file.source, path, shallow=False)


def _make_folder(path: str) -> None:
    before = os.umask(0o022)
    try:
        os.makedirs(path, exist_ok=True)
    finally:
        os.umask(before)


def _write(path: str, file: File) -> None:
    """The file is renamed into place, so a running program keeps its own and an old link is not followed."""
    _make_folder(os.path.dirname(path))
    with owned.scratch(os.path.dirname(path), ".") as work, owned.granted(path):
        if file.link:
            os.symlink(file.link, f"{work}/new")
        else:
            os.chmod(shutil.copyfile(file.source, f"{work}/new"), _mode(file))
        owned.move(f"{work}/new", path)
