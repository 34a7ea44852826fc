"""The project's git commit, for `git_rev` in expressions."""

import os

from buildpy.recipe.listing import Listing
from buildpy.system import git, probe


class Revision:
    def __init__(self, root: str, listing: Listing, known: str = "") -> None:
        """`known` gives the commit for a copy of the files that is not a git checkout."""
        self._root, self._listing, self._commit = root, listing, known
        self.was_read = False

    def read(self) -> str:
        self.was_read = True
        self._commit = self._commit or self._ask_git()
        return self._commit

    def _ask_git(self) -> str:
        questions = ("rev-parse --git-dir --git-common-dir", "rev-parse --verify -q HEAD", "symbolic-ref -q HEAD")
        answers = probe.run_all([[*git.PROGRAM, *each.split()] for each in questions], cwd=self._root)
        (is_checkout, folders), (has_commit, revision), (on_branch, branch) = answers
        if is_checkout:
            own, common = folders.splitlines()
            moved_by_a_commit = [f"{own}/HEAD", f"{own}/logs/HEAD", f"{common}/packed-refs"]
            if on_branch:
                moved_by_a_commit.append(f"{common}/{branch.strip()}")
            for path in moved_by_a_commit:
                self._listing.watch(os.path.normpath(os.path.join(self._root, path)))
        return revision.strip() if has_commit else "unknown"
