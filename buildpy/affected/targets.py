"""The entry point of `buildpy affected`: finds the targets that a change can reach. In doubt, a target counts."""

import os
import sys
from collections.abc import Mapping, Sequence

from buildpy.affected import snapshot
from buildpy.affected.change import Change
from buildpy.affected.recorded import Recorded
from buildpy.affected.since import Since
from buildpy.builddir import lock
from buildpy.builddir.folder import Folder
from buildpy.builddir.install import Install
from buildpy.builddir.layout import is_inside
from buildpy.builddir.runs import Run
from buildpy.configuring.pipeline import open_stages
from buildpy.errors import UserError, describe, some
from buildpy.install import headers
from buildpy.plan.model import Target
from buildpy.settings.request import Request
from buildpy.staleness import tracked
from buildpy.toolchains.file_kinds import is_header


def affected(folder: Folder, revision: str) -> list[str]:
    """The built targets that differ, or may differ, from those of `revision`. The folder must be up to date."""
    since = Since(folder.root, revision, folder.layout.manifest)
    with lock.held(folder.layout, "affected"), tracked.recording(folder.layout) as seen:
        stages = open_stages(folder.layout, Request())
        now = snapshot.Snapshot(stages)
    planned, paths = now.planned, stages.paths
    built = planned.project.built
    changed = set(since.changed)
    redefined, installed_otherwise = set[str](), set[str]()
    read = {each for path, _ in seen.found.copy() for each in (os.path.normpath(path), os.path.realpath(path))}
    if since.added_or_deleted or changed & read or stages.revision.was_read:
        try:
            then = snapshot.of_revision(since, folder.layout, folder.settings)
        except UserError as error:
            print(
                describe("note", f"every target counts, as {revision} cannot be planned: {error.cause}"),
                file=sys.stderr,
            )
            return [target.name for target in built if not target.kind.is_external]
        redefined = {name for name, recipe in now.recipes.items() if then.recipes.get(name) != recipe}
        installed_otherwise = {name for name, text in now.installed.items() if then.installed.get(name) != text}
        changed |= {
            path for path in {*now.generated, *then.generated} if now.generated.get(path) != then.generated.get(path)
        }
    change = Change(planned, paths, changed, since.top)
    recorded = Recorded(folder, change.is_changed, since.added_or_deleted)
    earlier = _run_before(now.runs, {target.name: target for target in built})
    reached: set[Target] = set()
    spreading: set[Target] = set()  # targets whose users are affected too
    while True:  # a command may read another's output without listing it as a dep, so go on until nothing is added
        known = len(spreading), len(change.paths)
        for target in built:
            own = target not in reached and (
                target.name in redefined
                or change.touches(target, recorded.why_affected(target.name), recorded.has_run(target.name))
            )
            through = any(dep in spreading for dep in (*target.deps, *earlier.get(target.name, ())))
            if own or through:
                reached.add(target)
                change.paths.update(map(paths.absolute, planned.lowered.graph.nodes[target.name].products))
            # Generated headers and sources were compared exactly. Other generated files may be read at run time.
            is_exact = target.kind.generates and not target.job and not change.has_changed_data_output(target)
            if through or (own and not is_exact):
                spreading.add(target)
        if known == (len(spreading), len(change.paths)):
            names = {target.name for target in reached if not target.kind.is_external}
            names |= _with_other_install(now.install, change, installed_otherwise)
            for doubt, counted in change.doubts.items():
                print(describe("note", f"{doubt}, so these count: {some(counted)}"), file=sys.stderr)
            return [name for name in planned.project.targets if name in names]


def _with_other_install(stored: Install, change: Change, redefined: set[str]) -> set[str]:
    """Those that would install other headers or packages, or elsewhere. Their users count only if they include one."""
    gone = [path for path in change.paths if is_header(path) and not os.path.lexists(path)]
    found = set(redefined)
    for name, part in stored.parts.items():  # each comes after its deps
        sources = [each.source for each in part.headers]
        for top in part.header_dirs:
            if os.path.isdir(top) and any(is_inside(path, os.path.realpath(top)) for path in change.paths):
                sources += (each.source for each in headers.below(top, part.headers_to, "", part.left_out, {}))
        folders = {*part.header_dirs, *map(os.path.dirname, sources)}
        has_lost = any(is_inside(path, folder) for path in gone for folder in folders)
        if has_lost or any(map(change.is_changed, sources)) or not found.isdisjoint(part.public_deps):
            found.add(name)
    return {name for name in found if stored.parts[name].component}


def _run_before(runs: Sequence[Run], targets: Mapping[str, Target]) -> dict[str, set[Target]]:
    """For each test, those that it comes `after`. It may read what they leave."""
    owners, found = {run.name: targets[run.target] for run in runs}, dict[str, set[Target]]()
    for run in runs:
        found.setdefault(run.target, set()).update(map(owners.__getitem__, run.after))
    return found
