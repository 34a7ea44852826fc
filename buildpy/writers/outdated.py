"""Removes the outputs that ninja would wrongly take to be up to date, so that it makes them again."""

import os
from collections.abc import Mapping
from functools import cache

from buildpy.actions.lower import Lowered
from buildpy.graph.actions import Flags
from buildpy.prepare import hiding
from buildpy.prepare.folders import Folders
from buildpy.store import files, made
from buildpy.store.header_log import HeaderLog
from buildpy.store.layout import is_inside, plain_name
from buildpy.store.paths import Paths
from buildpy.toolchains.common_flags import header_search


def remove(folders: Folders, lowered: Lowered, paths: Paths) -> list[str]:
    """Returns the objects among them for which a new header may have come into play."""
    new_files, gone_files, links = folders.new_files(), folders.gone_files(), folders.changed_links()
    if not (new_files or gone_files or links):
        return []
    log, compiles = HeaderLog(paths.layout), lowered.graph.compiles

    def read(spelled: str) -> bytes:
        path = paths.absolute(spelled)
        return files.read(path) if os.path.isfile(path) else b""

    @cache
    def searched_by(flags: Flags) -> set[str]:
        named = {paths.absolute(folder) for folder in header_search(lowered.prepared[flags].unit, read)[0]}
        return {*named, *map(os.path.realpath, named)}

    def search(output: str) -> set[str] | None:
        if output not in compiles:
            return None
        return {*searched_by(compiles[output].flags), os.path.dirname(paths.absolute(compiles[output].source))}

    def has_system_dirs(output: str) -> bool:
        unit = lowered.prepared[compiles[output].flags].unit if output in compiles else None
        return not unit or bool(unit.system_include_dirs) or "-isystem" in " ".join(unit.user_flags)

    hidden = list(hiding.Hiding(log, new_files, gone_files, paths.root).outputs(search))
    outputs = list(hidden)
    if links:
        outputs += [*hiding.behind_links(log, links, has_system_dirs), *_of_linked_inputs(log, links, lowered, paths)]
    made.remove(paths.layout, {path.removeprefix(paths.out) for path in outputs})
    return hidden


def _of_linked_inputs(log: HeaderLog, links: Mapping[str, str], lowered: Lowered, paths: Paths) -> list[str]:
    """The outputs whose inputs in the graph lie behind a changed link. A list of headers need not name the source."""
    names, graph = tuple(f"{path}/" for path in links), lowered.graph

    def is_behind(spelled: str) -> bool:
        return f"{paths.absolute(spelled)}/".startswith(names)

    found = [path for path, each in graph.compiles.items() if any(map(is_behind, (each.source, *each.flags.implicit)))]
    found += [step.outputs[-1] for step in graph.steps.values() if any(map(is_behind, step.inputs))]
    # The objects of earlier settings are in no graph, but are named after their sources.
    starts = tuple(f"{paths.out}obj/{plain_name(paths.below(path))}." for path in links if is_inside(path, paths.root))
    return found + [path for path in log.spelled if path.startswith(starts)]
