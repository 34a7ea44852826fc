"""Writes a configure's results into the build folder.

The record of its inputs is written last, so a configure that is killed is always done again.
"""

import os
from collections.abc import Mapping
from zlib import crc32

from msgspec import Struct

from buildpy.actions.lower import Lowered
from buildpy.builddir import files, made, owned, timings
from buildpy.builddir import graph as stored_graph
from buildpy.builddir import plan as stored_plan
from buildpy.builddir import runs as stored_runs
from buildpy.builddir import settings as stored_settings
from buildpy.builddir.layout import UNCHECKED, Layout, has_mark
from buildpy.builddir.paths import Paths
from buildpy.configuring import freshness
from buildpy.configuring.compile_commands import compile_commands
from buildpy.errors import UserError
from buildpy.graph.actions import Link
from buildpy.graph.model import Graph
from buildpy.ninja import manifest, pools
from buildpy.own_paths import own_files
from buildpy.recipe.listing import Listing
from buildpy.staleness import check, tracked, watcher, written
from buildpy.staleness.log import Observed
from buildpy.testing import ctest
from buildpy.toolchains.base import Toolchain


class Results(Struct, frozen=True, kw_only=True):
    settings: stored_settings.Settings
    plan: stored_plan.Plan
    runs: stored_runs.Runs
    lowered: Lowered
    generated: Mapping[str, bytes]  # files to write, by absolute path
    command_outputs: list[str]  # files that the commands of this configure have made, or that it renders
    toolchains: Mapping[str, Toolchain]
    memory: int


def refuse_foreign_manifest(layout: Layout) -> None:
    """Refuse another tool's build.ninja before anything is written beside it."""
    for path in (layout.manifest, f"{layout.out}/build.ninja"):
        if os.path.lexists(path) and not owned.is_our_manifest(path):
            raise UserError(f"{path} was not written by buildpy", hint="remove it, or name another folder with -B")


def write_all(results: Results, paths: Paths, seen: Observed, listing: Listing, was_at: str) -> None:
    """Write every file. `seen` is what the configure has read; `was_at` is the folder where ninja ran until now."""
    layout, graph = paths.layout, results.lowered.graph
    pool_of = pools.by_memory(graph, results.memory, jobs=len(os.sched_getaffinity(0)) + 2)
    lines = manifest.body(graph, paths, pool_of)
    if results.lowered.oldest_ninja:
        lines.append(f"ninja_required_version = {results.lowered.oldest_ninja}\n")
    outputs = [path for step in graph.steps.values() for path in step.outputs]
    outputs += [path for path, each in graph.compiles.items() if each.flags.binary]
    built = [path.removeprefix(paths.out) for path in outputs]
    made.claim(layout, [*built, *results.generated])

    # Nothing below can fail for a mistake in a recipe.
    owned.remove(layout.state(freshness.NAME))
    _remove_stale(graph, paths, built, results)
    for path, data in results.generated.items():
        files.write_if_changed(path, data)
        if data.startswith(b"#!"):  # a script that a template gives
            os.chmod(path, os.stat(path).st_mode | 0o111)
    files.save(layout.state(stored_plan.NAME), results.plan)
    files.save(layout.state(stored_runs.NAME), results.runs)
    files.write_if_changed(f"{layout.out}/CTestTestfile.cmake", ctest.ctest_file(results.runs))
    commands = compile_commands(results.lowered, paths, results.toolchains)
    files.write_parts(f"{layout.out}/compile_commands.json", commands, if_changed=True)
    for other in {layout.out, was_at} - {layout.ninja_dir}:
        path = f"{other}/build.ninja"
        if other == layout.out or has_mark(path):
            files.write_if_changed(path, manifest.redirect(graph, other, layout))

    files.write_lines(layout.manifest, [*lines, manifest.ending(paths)])
    files.write_if_changed(layout.state(UNCHECKED), b"include build.ninja\n")
    files.write_parts(layout.state(stored_graph.NAME), stored_graph.encode(graph))
    files.save(layout.state(stored_settings.NAME), results.settings)
    check.reload_manifest(layout)
    own = [layout.state(part.NAME) for part in (stored_settings, stored_plan, stored_runs, stored_graph)]
    own += [f"{layout.out}/compile_commands.json", f"{layout.out}/CTestTestfile.cmake", *results.generated]
    own += [layout.manifest, layout.state(UNCHECKED), *([layout.state(watcher.LIBRARY)] if graph.is_watched else ())]
    own.append(layout.state(timings.GIVEN))
    seen.found -= {fact for fact in seen.found.copy() if fact[0] in results.generated}
    for path in (*own, *own_files()):
        tracked.depend_on(path)
    freshness.save(layout, seen, listing.searches)


def _remove_stale(graph: Graph, paths: Paths, built: list[str], results: Results) -> None:
    """Delete the programs and headers that the plan no longer makes. Objects stay, to be used again."""
    layout = paths.layout
    names = {path: path.removeprefix(f"{layout.out}/") for path in (*results.generated, *results.command_outputs)}
    now = made.Made(built=built, configured=list(names.values()))
    for path, name in names.items():
        if not name.startswith(made.KEPT) and (path in results.generated or os.path.isfile(path)):
            now.checksums[name] = crc32(results.generated[path] if path in results.generated else files.read(path))
    before = made.load(layout)
    for path, step in graph.steps.items():  # a library that lost its version would be written through its old link
        if isinstance(step, Link) and ".so" in path and os.path.islink(paths.absolute(path)):
            owned.remove(paths.absolute(path))
    made.remove(layout, set(before.configured).intersection(now.built))  # else ninja would think that it had built them
    # Files in .buildpy/, gen/ and obj/ mostly stay: if they were written again later, their users would rebuild.
    gone = {*before.built, *before.configured}.difference(now.built, now.configured)
    stale = {name for name in gone if not name.startswith(made.KEPT)}
    owners = {name.split("/")[1] for name in (*now.built, *now.configured) if name.startswith("gen/")}
    stale |= {name for name in gone if name.startswith("gen/") and name.split("/")[1] in owners}
    replaced = {name for name in stale if not before.is_as_left(layout, name)}
    made.remove(layout, stale.intersection(before.configured) - replaced | written.left_by_steps(paths, stale))
    left = {name for name in gone if os.path.lexists(f"{layout.out}/{name}")}
    now.built += sorted(left.intersection(before.built))
    now.configured += sorted(left.intersection(before.configured) - replaced)
    files.save(layout.state(made.NAME), now)
