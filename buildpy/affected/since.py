"""Asks git what has changed, and for the files of an earlier revision."""

import os
import re
import subprocess
from collections.abc import Sequence

from buildpy.errors import UserError
from buildpy.system import git


def _git(folder: str, *args: str, env: dict[str, str] | None = None) -> str:
    done = subprocess.run(["git", "-C", folder, *args], capture_output=True, env={**git.environment(), **(env or {})})
    if done.returncode:
        message = os.fsdecode(done.stderr).strip().partition("\n")[0]
        raise UserError(f"git {args[0]} failed in {folder}: {message}", hint="--since needs a git checkout")
    return os.fsdecode(done.stdout)


def revision(folder: str) -> str:
    """The current commit, with -dirty if the files differ from it."""
    try:
        return _git(folder, "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*").strip()
    except (UserError, OSError):
        return "unknown"


class Since:
    """What differs between a commit and the files on disk, committed or not. Paths are absolute."""

    def __init__(self, folder: str, name: str, manifest: str) -> None:
        self.top = os.path.realpath(_git(folder, "rev-parse", "--show-toplevel").removesuffix("\n"))
        try:
            self.commit = _git(self.top, "rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}").strip()
        except UserError:
            hint = "name one commit, such as $(git merge-base A B)" if ".." in name else "a shallow clone must fetch it"
            raise UserError(f"git knows no revision '{name}'", hint=hint) from None
        fields = _git(
            self.top, "diff", "--name-status", "--no-renames", "--ignore-submodules=none", "-z", self.commit, "--"
        ).split("\0")
        statuses = dict(zip(fields[1::2], fields[::2], strict=False))
        statuses |= dict.fromkeys(
            _git(self.top, "ls-files", "--others", "--exclude-standard", "-z").split("\0")[:-1], "A"
        )
        statuses.pop(os.path.relpath(manifest, self.top), None)  # at the root, it lies outside the ignored folder
        self.changed = {os.path.normpath(f"{self.top}/{path}") for path in statuses}
        edited = (f"{self.top}/{path}" for path, status in statuses.items() if status == "M")
        self.added_or_deleted = self.changed.difference(map(os.path.normpath, filter(os.path.isfile, edited)))

    def export(self, work: str) -> None:
        """Write the commit's files below `work`, at the checkout's own path. The checkout is untouched."""
        self._export(self.top, self.commit, work)

    def _export(self, top: str, commit: str, work: str) -> None:
        index = {"GIT_INDEX_FILE": f"{work}/.index"}
        _git(top, "read-tree", commit, env=index)
        _git(top, "checkout-index", "--all", f"--prefix={work}{top}/", env=index)
        entries = _git(top, "ls-files", "--stage", "-z", env=index)
        for pinned, name in re.findall(r"(?:^|\0)160000 (\w+) \d\t([^\0]+)", entries):  # submodules
            path = f"{top}/{name}"
            if top == self.top and path not in self.changed:
                os.rmdir(work + path)
                os.symlink(path, work + path)
            elif os.path.exists(f"{path}/.git"):
                self._export(path, pinned, work)


def files_ending(folder: str, endings: Sequence[str]) -> list[str]:
    """The files below a folder that git does not ignore, and that have one of some endings."""
    found = _git(folder, "ls-files", "-coz", "--exclude-standard", "--", *(f"*{each}" for each in endings))
    return [os.path.join(folder, each) for each in found.split("\0")[:-1]]
