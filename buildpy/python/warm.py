"""Tells whether what `load` has built still fits its sources, where it cannot be built again.

That is so in a container image, whose cache may be read-only, and which may have no compiler and no headers.
"""

import os

from buildpy.builddir.folder import Folder
from buildpy.builddir.layout import is_inside
from buildpy.builddir.settings import Settings
from buildpy.configuring import freshness
from buildpy.errors import UserError
from buildpy.recipe.listing import Listing
from buildpy.staleness import facts
from buildpy.staleness.disk import Disk
from buildpy.staleness.verdicts import Verdicts
from buildpy.system import gpus


def lacks_compilers(out: str) -> bool:
    try:
        return not all(map(os.path.exists, Folder(out).settings.compiler_paths.values()))
    except UserError:
        return False


def change_of_choices(settings: Settings) -> str:
    for name, then in settings.option_variables.items():
        if os.environ.get(name, "") != then:
            return f"{name} has changed"
    # Machines with different GPUs may share a home folder.
    return "the GPUs have changed" if settings.native_archs and settings.native_archs != gpus.visible_archs() else ""


def change(out: str, target: str) -> str:
    """What has changed, in words; or nothing. It goes by contents, and lets files outside the project be missing."""
    try:
        folder = Folder(out)
        graph = folder.graph()
    except UserError:
        return "its last build did not finish"
    configured = facts.load(folder.layout.state(freshness.NAME))
    disk = Disk(folder.layout)
    records = Verdicts(folder.paths, graph, disk).records.last
    nodes = [graph.nodes[each] for each in graph.reach([target])] if target in graph.nodes else []
    steps = [path for node in nodes for path in graph.outputs_of(node) if not os.path.islink(f"{out}/{path}")]
    if not configured or not nodes or not all(map(records.__contains__, steps)):
        return "it has not been built"
    if any(
        records[need].ended > records[each].ended for each in steps for need in records[each].needs if need in records
    ):
        return "its last build did not finish"
    for found, missed in (configured[1], *(records[each].facts for each in steps)):
        for subject, value in (fact for group in found for fact in group if fact[1][0] == facts.CONTENTS):
            path = folder.paths.absolute(subject)
            is_there = os.path.exists(path) or is_inside(path, folder.root)
            if is_there and not is_inside(path, out) and not disk.holds((subject, value)):
                return f"{path} has changed"
        for above, names in missed:
            paths = (folder.paths.absolute(os.path.join(above, name)) for name in names)
            if new := next((it for it in paths if is_inside(it, folder.root) and os.path.isfile(it)), None):
                return f"{new} is new"
    listing = Listing()
    for pattern, (_, result) in configured[2].items():
        listing.glob(pattern)
        if listing.searches[pattern][1] != result:
            return f"{pattern} finds other files"
    return change_of_choices(folder.settings)
