"""Finds the targets that a change can reach. In doubt, a target counts."""

import os
import re
import sys

from buildpy.errors import UserError, describe
from buildpy.graph.actions import Flags
from buildpy.pipeline import open_stages
from buildpy.plan.model import Target
from buildpy.prepare.settings import Request
from buildpy.run.changes import snapshot
from buildpy.run.changes.git import Since
from buildpy.run.changes.includes import Includes
from buildpy.run.folder import Folder
from buildpy.stages import Planned
from buildpy.store import files
from buildpy.store.layout import is_inside
from buildpy.store.paths import Paths
from buildpy.toolchains.common_flags import header_search

_NEVER_INCLUDED = (".md", ".rst", ".yaml", ".yml", ".py")


def affected(folder: Folder, revision: str) -> list[str]:
    """The built targets that differ, or may differ, from those of `revision`. The folder must be up to date."""
    since = Since(folder.root, revision, folder.layout.manifest)
    with files.locked(folder.layout.state("")):
        stages = open_stages(folder.layout, Request())
        now = snapshot.Snapshot(stages)
    planned, paths = now.planned, stages.paths
    built = planned.project.built
    changed = set(since.changed)
    redefined: set[str] = set()
    read = {each for path in stages.listing.watched for each in (path, os.path.realpath(path))}
    if (changed and not since.only_edits) or changed & read or stages.revision.was_read:
        try:
            then = snapshot.of_revision(since, folder.layout, folder.settings)
        except UserError as error:
            print(
                describe("note", f"every target counts, as {revision} cannot be planned: {error.cause}"),
                file=sys.stderr,
            )
            return [target.name for target in built if not target.kind.is_external]
        redefined = {name for name, recipe in now.recipes.items() if then.recipes.get(name) != recipe}
        changed |= {
            path for path in {*now.generated, *then.generated} if now.generated.get(path) != then.generated.get(path)
        }
    change = _Change(planned, paths, changed, since.top)
    reached: set[Target] = set()
    spreading: set[Target] = set()  # those whose users are reached through the link or a build step
    while True:  # a command may read another's output without listing it as a dep, so go on until nothing is added
        known = len(spreading), len(change.paths)
        for target in built:
            own = target not in reached and (target.name in redefined or change.touches(target, now))
            through = any(dep in spreading for dep in target.deps)
            if own or through:
                reached.add(target)
                change.paths.update(map(paths.absolute, planned.lowered.graph.nodes[target.name].products))
            # What configure generates reaches a target only by being compiled or included, which is followed exactly.
            if through or (own and (not target.kind.generates or target.job)):
                spreading.add(target)
        if known == (len(spreading), len(change.paths)):
            names = {target.name for target in reached if not target.kind.is_external}
            return [name for name in planned.project.targets if name in names]


class _Change:
    def __init__(self, planned: Planned, paths: Paths, changed: set[str], top: str) -> None:
        self._planned, self._graph = planned, planned.lowered.graph
        self._absolute, self._out = paths.absolute, paths.layout.out
        self.paths = changed
        self._folders = tuple(f"{path}/" for path in changed if os.path.isdir(path))  # submodules, and links to folders
        self._real: dict[str, str] = {}
        self._compiles = self._reached_compiles(top) if changed else set()

    def has(self, path: str) -> bool:
        folder, name = os.path.split(path)
        if folder not in self._real:
            self._real[folder] = os.path.realpath(folder)
        real = os.path.realpath(path) if os.path.islink(path) else f"{self._real[folder]}/{name}"
        return any(each in self.paths or each.startswith(self._folders) for each in (path, real))

    def touches(self, target: Target, now: snapshot.Snapshot) -> bool:
        graph = self._graph
        node = graph.nodes[target.name]
        if not self._compiles.isdisjoint(node.compiles):
            return True
        read = {path for output in node.compiles for path in graph.compiles[output].flags.implicit}
        read |= {path for output in node.steps for path in graph.steps[output].inputs if path not in graph.compiles}
        inputs = [self._absolute(path) for path in read]
        if any(map(self.has, (*inputs, *target.inputs, *target.outputs))):
            return True
        # A test may read what its arguments name, and whatever lies in a folder that it is told to run in.
        named = [
            text for run in now.runs[target.name] for text in (*run.args, *dict(run.env).values(), run.workdir or "")
        ]
        named += [part for text in named for part in re.split("[:;,]", text)]
        places = [os.path.normpath(found[0]) for text in named if (found := re.search("/.+", text))]
        return any(is_inside(path, place) for place in places for path in self.paths)

    def _reached_compiles(self, top: str) -> set[str]:
        planned = self._planned
        steps = list(self._graph.compiles.values())
        searches = {flags: self._search_of(flags) for flags in {step.flags for step in steps}}
        unmade = {path: target for target in planned.project.built if target.job for path in target.outputs}
        includes = Includes({folder for folders, _ in searches.values() for folder in folders}, {*self.paths, *unmade})
        forced = {
            flags: [
                path
                for name in names
                for path in (self._absolute(name), *(found for _, found in includes.search(name)))
            ]
            for flags, (_, names) in searches.items()
        }
        sources = {step.output.path: self._absolute(step.source) for step in steps}
        includes.scan([*sources.values(), *(path for paths in forced.values() for path in paths)], self.paths)
        marked = set(filter(self.has, includes.edges))
        suspects = {path for path in self.paths if not path.endswith(_NEVER_INCLUDED)}
        if suspects:
            marked |= {path for path in includes.computed if is_inside(path, top) or is_inside(path, self._out)}
            compiled = set(sources.values())
            blind = {target: _may_include(target, suspects, compiled) for target in set(unmade.values())}
            marked |= {path for path, target in unmade.items() if blind[target]}
        users = includes.users(marked)
        return {
            step.output.path
            for step in steps
            if includes.reaches(
                [sources[step.output.path], *forced[step.flags]], searches[step.flags][0], marked, users
            )
        }

    def _search_of(self, flags: Flags) -> tuple[set[str], list[str]]:
        def read(spelled: str) -> bytes:
            path = self._absolute(spelled)
            return files.read(path) if os.path.isfile(path) else b""

        folders, headers = header_search(self._planned.lowered.prepared[flags].unit, read)
        return set(map(self._absolute, folders)), headers


def _may_include(command: Target, suspects: set[str], compiled: set[str]) -> bool:
    """What a build step will write is unknown. It may include any header, and any source that it is told of."""
    if suspects - compiled:
        return True
    told = os.fsencode(" ".join(command.keys.run)) + b"".join(
        files.read(path) for path in command.inputs if os.path.isfile(path)
    )
    by_program = any(dep.files for dep in command.deps)
    return by_program or any(os.fsencode(os.path.splitext(os.path.basename(path))[0]) in told for path in suspects)
