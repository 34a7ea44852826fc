"""Writes the archive files of wheels and sdists, reproducibly."""

import gzip
import io
import os
import stat
import tarfile
import time
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from wheel.wheelfile import WheelFile

from buildpy import __version__
from buildpy.builddir import files, owned
from buildpy.builddir.layout import relative
from buildpy.python.pyproject import Project

Contents = Mapping[str, str | bytes]  # a file's path or its bytes, by its name in the archive
_EARLIEST = 315532800  # a zip file's dates start in 1980


def dist_info(project: Project) -> dict[str, bytes]:
    metadata = project.metadata
    found = {"METADATA": metadata.as_rfc822().as_bytes()}
    groups = {"console_scripts": metadata.scripts, "gui_scripts": metadata.gui_scripts, **metadata.entrypoints}
    sections = (
        f"[{group}]\n" + "".join(f"{name} = {value}\n" for name, value in entries.items())
        for group, entries in groups.items()
        if entries
    )
    if text := "\n".join(sections):
        found["entry_points.txt"] = text.encode()
    for path in project.licences():
        whole = os.path.normpath(os.path.join(project.root, path))
        found[f"licenses/{relative(whole, project.root)}"] = files.read(whole)
    return {f"{project.stem}.dist-info/{name}": data for name, data in found.items()}


def write_wheel(folder: str, project: Project, tag: str, contents: Contents) -> str:
    name = f"{project.stem}-{tag}.whl"
    about = f"Wheel-Version: 1.0\nGenerator: buildpy {__version__}\nRoot-Is-Purelib: false\nTag: {tag}\n"
    entries = {**dict(sorted(contents.items())), **dist_info(project)}
    entries[f"{project.stem}.dist-info/WHEEL"] = about.encode()
    os.environ["SOURCE_DATE_EPOCH"] = str(_date())  # the wheel library dates RECORD by this
    with _whole(folder, name) as new, WheelFile(new, "w") as archive:
        for path, source in entries.items():
            info = zipfile.ZipInfo(path, time.gmtime(_date())[:6])
            info.external_attr, info.compress_type = (stat.S_IFREG | _mode(source)) << 16, zipfile.ZIP_DEFLATED
            archive.writestr(info, source if isinstance(source, bytes) else files.read(source))
    return name


def write_sdist(folder: str, project: Project, paths: Sequence[str]) -> str:
    name = f"{project.stem}.tar.gz"
    entries: dict[str, str | bytes] = {relative(path, project.root): path for path in paths}
    entries["PKG-INFO"] = project.metadata.as_rfc822().as_bytes()
    with (
        _whole(folder, name) as new,
        gzip.GzipFile(new, "wb", mtime=_date()) as packed,
        tarfile.open(fileobj=packed, mode="w", format=tarfile.PAX_FORMAT) as archive,
    ):
        for path, source in entries.items():
            data = source if isinstance(source, bytes) else files.read(source)
            info = tarfile.TarInfo(f"{project.stem}/{path}")
            info.size, info.mode, info.mtime = len(data), _mode(source), _date()
            archive.addfile(info, io.BytesIO(data))
    return name


@contextmanager
def _whole(folder: str, name: str) -> Iterator[str]:
    """Yield a temporary path, and move it into place only on success, so that half a file is never published."""
    os.makedirs(folder, exist_ok=True)
    with owned.scratch(folder, ".") as work, owned.granted(path := os.path.join(folder, name)):
        yield f"{work}/{name}"
        owned.move(f"{work}/{name}", path)


def _date() -> int:
    given = os.environ.get("SOURCE_DATE_EPOCH", "")
    return max(int(given), _EARLIEST) if given.isdecimal() else _EARLIEST


def _mode(source: str | bytes) -> int:
    return 0o755 if isinstance(source, str) and os.stat(source).st_mode & 0o100 else 0o644
