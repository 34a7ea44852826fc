"""Unpacks a tar or zip archive so that no file or link can land outside its folder.

tarfile's `data` filter is missing from supported Pythons, such as Debian 12's, and zipfile makes no links.
"""

import lzma
import os
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO

from msgspec import Struct

from buildpy.builddir import owned
from buildpy.builddir.layout import is_inside
from buildpy.errors import UserError
from buildpy.recipe.document import Text

MAX_BYTES = 20 << 30
MAX_MEMBERS = 1_000_000


class _Member(Struct, frozen=True):
    name: str
    mode: int  # as stat gives it
    size: int = 0
    contents: IO[bytes] | None = None
    leads_to: str = ""  # of a symbolic link
    same_as: str = ""  # of a hard link: an earlier member


def check_size(url: Text, size: int, members: int = 0) -> None:
    if size > MAX_BYTES or members > MAX_MEMBERS:
        cause = f"{url} is over the limit of {MAX_BYTES >> 30} GB or {MAX_MEMBERS:,} files"
        raise UserError(cause, url.at, "unpack it yourself, and find it with `path`")


def unpack(url: Text, path: str, folder: str) -> str:
    """Unpack into `folder` and return it, or return its only subfolder if that holds everything."""
    os.mkdir(folder)
    folder, total, links = os.path.realpath(folder), 0, {}
    try:
        for number, member in enumerate(_of_tar(path) if tarfile.is_tarfile(path) else _of_zip(url, path), 1):
            total += member.size
            check_size(url, total, number)
            place = _place(url, folder, member.name)
            if stat.S_ISLNK(member.mode):
                links[place] = member  # made last, so that nothing is written through one
            else:
                _write(url, member, place, folder)
        for place, member in links.items():
            _check_inside(url, member.name, os.path.dirname(place), folder)
            os.makedirs(os.path.dirname(place), exist_ok=True)
            os.symlink(member.leads_to, place)
        for place, member in links.items():
            _check_inside(url, member.name, place, folder)
    except (tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error, lzma.LZMAError, RuntimeError, OSError) as error:
        raise UserError(f"cannot unpack {url}: {error}", url.at, "it must be a sound tar or zip archive") from None
    entries = os.listdir(folder)
    wrapped = len(entries) == 1 and os.path.isdir(f"{folder}/{entries[0]}") and f"{folder}/{entries[0]}" not in links
    return f"{folder}/{entries[0]}" if wrapped else folder


def _of_tar(path: str) -> Iterator[_Member]:
    with tarfile.open(path) as tar:
        for each in tar:
            if each.isreg():
                yield _Member(each.name, stat.S_IFREG | each.mode, each.size, tar.extractfile(each))
            elif each.issym():
                yield _Member(each.name, stat.S_IFLNK, leads_to=each.linkname)
            elif each.islnk():
                yield _Member(each.name, stat.S_IFREG, same_as=each.linkname)
            else:
                yield _Member(each.name, stat.S_IFDIR if each.isdir() else stat.S_IFCHR)


def _of_zip(url: Text, path: str) -> Iterator[_Member]:
    with zipfile.ZipFile(path) as zipped:
        listed = zipped.infolist()
        check_size(url, sum(each.file_size for each in listed), len(listed))
        for each in listed:
            mode = each.external_attr >> 16
            with zipped.open(each) as contents:
                if stat.S_ISLNK(mode):
                    yield _Member(each.filename, mode, leads_to=os.fsdecode(contents.read(4096)))
                else:
                    kind = stat.S_IFDIR if each.is_dir() else stat.S_IFREG
                    yield _Member(each.filename, kind | stat.S_IMODE(mode), each.file_size, contents)


def _write(url: Text, member: _Member, place: str, folder: str) -> None:
    if not stat.S_ISDIR(member.mode) and not stat.S_ISREG(member.mode):
        raise UserError(f"{url} holds '{member.name}', which is a device or a pipe", url.at, "use a sound archive")
    os.makedirs(place if stat.S_ISDIR(member.mode) else os.path.dirname(place), exist_ok=True)
    if member.same_as:
        owned.remove(place)
        os.link(_place(url, folder, member.same_as), place)
    elif member.contents and stat.S_ISREG(member.mode):
        owned.remove(place)
        with open(place, "xb") as file:
            shutil.copyfileobj(member.contents, file)
        os.chmod(place, 0o755 if member.mode & 0o100 else 0o644)


def _place(url: Text, folder: str, name: str) -> str:
    if name.startswith("/") or ".." in name.split("/"):
        raise _outside(url, name)
    return os.path.normpath(f"{folder}/{name}")


def _check_inside(url: Text, name: str, path: str, folder: str) -> None:
    if not is_inside(os.path.realpath(path), folder):
        raise _outside(url, name)


def _outside(url: Text, name: str) -> UserError:
    return UserError(f"{url} holds '{name}', which lies outside its folder", url.at, "use a sound archive")
