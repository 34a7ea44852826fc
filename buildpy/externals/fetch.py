"""Downloads archives and git revisions into the user's cache. A folder appears there only when it is complete."""

import hashlib
import os
import re
import sys
from collections.abc import Callable

from buildpy.builddir import files, owned
from buildpy.builddir.layout import ARCHIVE, REPOSITORY, cache_dir
from buildpy.errors import UserError
from buildpy.recipe.document import Text
from buildpy.staleness import tracked
from buildpy.system import git, probe


def archive(url: Text, sha256: Text, *, download: bool) -> str | None:
    """The folder of an unpacked archive, or None if it is not in the cache and may not be downloaded."""
    if not re.fullmatch(r"[0-9a-fA-F]{64}", sha256):
        raise UserError("sha256 must be 64 hexadecimal digits", sha256.at, "`sha256sum FILE` prints it")

    def fill(work: str) -> str:
        from buildpy.externals import archives

        return archives.unpack(url, _download(url, sha256, work), f"{work}/unpacked")

    return _cached(ARCHIVE + sha256.lower(), download, fill)


def repository(url: Text, rev: Text, folder: str, *, download: bool) -> str | None:
    address = url if ":" in url else os.path.normpath(os.path.join(folder, url))
    key = hashlib.sha256(f"{address}\0{rev}".encode()).hexdigest()[:32]
    return _cached(REPOSITORY + key, download, lambda work: _check_out(address, rev, work))


def _cached(name: str, download: bool, fill: Callable[[str], str]) -> str | None:
    folder = f"{cache_dir()}/{name}"
    if download and not os.path.isdir(folder):
        with files.locked(cache_dir()):
            for entry in os.listdir(cache_dir()):
                if entry.startswith(".partial-"):  # from a download that was killed
                    owned.remove_tree(f"{cache_dir()}/{entry}")
            if not os.path.isdir(folder):
                with owned.scratch(cache_dir(), ".partial-") as work:
                    owned.move(fill(work), folder)
    return folder if tracked.is_dir(folder) else None


def _download(url: Text, sha256: Text, work: str) -> str:
    from http.client import HTTPException
    from urllib.request import urlopen

    from rich.console import Console
    from rich.markup import escape
    from rich.progress import BarColumn, DownloadColumn, Progress, TransferSpeedColumn

    from buildpy.externals import archives

    path, found = f"{work}/download", hashlib.sha256()
    progress = Progress(
        "{task.description}", BarColumn(), DownloadColumn(), TransferSpeedColumn(), console=Console(stderr=True)
    )
    try:
        with urlopen(url, timeout=60) as response, open(path, "xb") as file, progress:
            total = int(response.headers.get("Content-Length") or 0)
            task = progress.add_task(escape(url.rpartition("/")[2]), total=total or None)
            while chunk := response.read(1 << 16):
                file.write(chunk)
                found.update(chunk)
                progress.advance(task, len(chunk))
                archives.check_size(url, file.tell())
            if file.tell() < total:
                raise HTTPException(f"the connection closed after {file.tell():,} of {total:,} bytes")
    except (OSError, HTTPException, ValueError) as error:
        raise UserError(f"cannot download {url}: {error}", url.at, "check the address and the network") from None
    if found.hexdigest() != sha256.lower():
        hint = "if you trust the file, put that hash in the recipe"
        raise UserError(f"{url} has the wrong sha256: it is {found.hexdigest()}", sha256.at, hint)
    return path


def _check_out(address: str, rev: Text, work: str) -> str:
    import subprocess

    folder = f"{work}/checkout"
    # A branch moves, so only a commit or a tag counts as pinned.
    wanted = rev if re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", rev) else f"refs/tags/{rev}"
    print(f"fetching {rev} of {address}", file=sys.stderr)

    def run(*args: str) -> str:
        # On a terminal git draws its own progress bar.
        errors = None if sys.stderr.isatty() else subprocess.PIPE
        argv = ["git", "-C", folder, "-c", "advice.detachedHead=false", *args]
        done = subprocess.run(
            argv,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=errors,
            env=git.environment(),
            errors="replace",
        )
        if done.returncode:
            hint = "check the address; rev must be a tag or a full commit hash"
            error = probe.failure(f"cannot fetch {rev} of {address}", done.stderr or "git failed", hint)
            raise UserError(error.cause, rev.at, hint)
        return done.stdout

    os.mkdir(folder)
    # A repository can fetch only from one that has the same kind of hash.
    commit = rev if wanted == rev else run("ls-remote", "--", address, wanted).partition("\t")[0]
    run("init", "-q", *(["--object-format=sha256"] if len(commit) == 64 else []))
    run("remote", "add", "--", "origin", address)
    run("fetch", "--depth=1", "--", "origin", wanted)
    run("checkout", "-q", "FETCH_HEAD")
    run("submodule", "update", "--init", "--recursive", "--depth=1")
    return folder
