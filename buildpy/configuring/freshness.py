"""Tells whether a build folder must be configured again, from the record of what the last configure read."""

import sys
from collections.abc import Mapping

from buildpy.builddir.folder import Folder
from buildpy.builddir.layout import Layout
from buildpy.errors import describe
from buildpy.recipe.listing import Listing, Search
from buildpy.staleness import facts
from buildpy.staleness.disk import Disk
from buildpy.staleness.facts import Facts
from buildpy.staleness.log import Observed

NAME = "inputs"  # written last, so it is missing after a configure that was cut short


def save(layout: Layout, seen: Observed, searches: Mapping[str, Search]) -> None:
    grouped = facts.Grouper(layout.ninja_dir).group(
        seen.found.copy(), seen.missed.copy()
    )  # a probe may still be running
    facts.save(layout.state(NAME), (layout.out, grouped, dict(searches)))


def is_current(layout: Layout, disk: Disk | None = None) -> bool:
    return not change(layout, disk or Disk(layout))


def change(layout: Layout, disk: Disk, root: str = "/") -> str:
    """What has changed since the last configure, in words; or nothing."""
    disk.stamp(layout.state(NAME))
    stored: tuple[str, Facts, dict[str, Search]] | None = facts.load(layout.state(NAME))
    if not stored:
        return "the last configure did not finish, or was by another version"
    out, seen, searches = stored
    if out != layout.out:
        return "the build folder has moved"
    if fact := disk.change(seen):
        from buildpy.staleness.reasons import why

        return why(fact, seen, disk, root)
    now, groups = Listing(), {id(folders): folders for visited, _ in searches.values() for folders in visited}
    touched = {key for key, folders in groups.items() if [*map(disk.stamp, folders)] != [*folders.values()]}
    for pattern, (visited, result) in searches.items() if touched else ():
        # An editor's save changes a folder's stamp too, so run the glob again and compare its results.
        if not touched.isdisjoint(map(id, visited)):
            now.glob(pattern)
            if now.searches[pattern][1] != result:
                return f"{pattern.removeprefix(root + '/')} finds other files"
    return ""


def warn_if_stale(folder: Folder) -> None:
    """Warn of an out-of-date plan. This is for commands that must not configure, as that runs generators."""
    if found := change(folder.layout, Disk(folder.layout), folder.root):
        cause = f"the recipes, files or compilers have changed since this plan was made: {found}"
        print(describe("warning", cause, hint="run `buildpy configure` or `ninja`"), file=sys.stderr)
