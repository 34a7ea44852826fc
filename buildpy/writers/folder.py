"""Puts a configure's results in place, in an order that a kill at any point cannot leave looking finished."""

import os
import stat
from collections.abc import Mapping

from msgspec import Struct

from buildpy.actions.lower import Lowered
from buildpy.errors import UserError
from buildpy.graph.actions import Command, Link
from buildpy.graph.model import Graph
from buildpy.prepare import freshness, generator, listing
from buildpy.prepare.folders import Folders
from buildpy.prepare.listing import Listing
from buildpy.store import files, made, salts
from buildpy.store import graph as stored_graph
from buildpy.store import plan as stored_plan
from buildpy.store import runs as stored_runs
from buildpy.store import settings as stored_settings
from buildpy.store.layout import CHECKED, MARK, Layout, has_mark, is_inside, is_text
from buildpy.store.paths import Paths
from buildpy.toolchains.base import Toolchain
from buildpy.writers import ctest, ninja, outdated, pools, templates
from buildpy.writers.compile_commands import compile_commands


class Results(Struct, frozen=True, kw_only=True):
    settings: stored_settings.Settings
    plan: stored_plan.Plan
    runs: stored_runs.Runs
    lowered: Lowered
    generated: Mapping[str, bytes]  # files to write, by absolute path
    command_outputs: list[str]  # files that the commands of this configure have made, or that it renders
    toolchains: Mapping[str, Toolchain]
    memory: int
    uses_ccache: bool


def refuse_foreign_manifest(layout: Layout) -> None:
    """A crash can leave one of ours empty, or filled with zeros."""
    for path in (layout.manifest, f"{layout.out}/build.ninja"):
        if os.path.lexists(path) and not has_mark(path):
            with open(path, "rb") as file:
                if not MARK.startswith(file.read(len(MARK)).rstrip(b"\0")):
                    hint = "remove it, or name another folder with -B"
                    raise UserError(f"{path} was not written by buildpy", hint=hint)


def write_all(results: Results, paths: Paths, seen: Listing, folders: Folders, was_at: str) -> None:
    """`was_at` is the folder where ninja ran until now."""
    layout, graph = paths.layout, results.lowered.graph
    pool_of = pools.by_memory(graph, results.memory, jobs=len(os.sched_getaffinity(0)) + 2)
    manifest = ninja.manifest(graph, paths, pool_of)
    if results.lowered.oldest_ninja:
        manifest.append(f"ninja_required_version = {results.lowered.oldest_ninja}\n")

    # Nothing below can fail for a mistake in a recipe.
    record = layout.state(listing.NAME)  # written last, so it is missing after a configure that was cut short
    files.remove(layout.state(CHECKED))
    files.remove(record)
    _remove_outdated(results, paths, seen, folders)
    _remove_stale(graph, paths, [*results.generated, *results.command_outputs])
    for step in graph.steps.values():
        if isinstance(step, Command):
            generator.mark_earlier_run(layout, step.output.owner)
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
            files.write_if_changed(path, ninja.signpost(graph, other, layout))

    own = [layout.state(part.NAME) for part in (stored_settings, stored_plan, stored_runs, stored_graph)]
    own += [f"{layout.out}/compile_commands.json", f"{layout.out}/CTestTestfile.cmake", *results.generated]
    watched = freshness.watchable(_watched(results, seen, folders).difference(own), paths, folders.signatures)
    spelled = [*map(paths, (*watched, *own, record)), *_signs_of_a_copy(manifest, results, paths)]
    manifest.append(ninja.ending(graph, paths, spelled))
    files.write_lines(layout.manifest, manifest)
    files.write_parts(layout.state(stored_graph.NAME), stored_graph.encode(graph))
    files.save(layout.state(stored_settings.NAME), results.settings)
    for path in (*own, layout.manifest):
        seen.watched[path] = files.signature(path)
    inputs = listing.Inputs(
        edition=listing.EDITION,
        out=layout.out,
        root=paths.root,
        watched=[*filter(is_text, watched), *own],
        files=seen.watched,
        searches=seen.searches,
    )
    files.save(record, inputs)


def _watched(results: Results, seen: Listing, folders: Folders) -> set[str]:
    tool_files = sorted({path for tool in results.toolchains.values() for path in tool.files})
    for path in (*templates.own_files(), *tool_files):
        seen.watch(path)
    watched = {path if known else os.path.dirname(path) for path, known in seen.watched.items()}
    # A package manager gives a new compiler its old build time; only its folder's time shows the change.
    watched |= {os.path.dirname(each) for path in tool_files for each in (path, os.path.realpath(path))}
    return watched.union(seen.searched, folders.watched())


def _signs_of_a_copy(manifest: list[str], results: Results, paths: Paths) -> list[str]:
    """Paths to watch if a command or a generated file may hold the project's absolute path, which is wrong in a copy.

    `cp -a` and `mv` keep every time inside the project, but they change that of the folder above it.
    """
    layout = paths.layout
    rendered = [os.fsdecode(results.generated[path]) for path in results.command_outputs if path in results.generated]
    places = [paths.root] if is_inside(layout.out, paths.root) else [paths.root, layout.out]
    # The first entry holds the rules, with the paths of the tools. Those work from anywhere.
    texts = [*(line for line in manifest[0].splitlines() if line.startswith("  command")), *manifest[1:], *rendered]
    joined = ("".join(texts[at : at + 1000]) for at in range(0, len(texts), 1000))
    # A generator is given absolute paths, and may write them into its files.
    has_generator = any(isinstance(step, Command) for step in results.lowered.graph.steps.values())
    has_generator |= len(rendered) < len(results.command_outputs)
    if not has_generator and not any(place in text for text in joined for place in places):
        return []
    top = os.path.commonpath([paths.root, layout.ninja_dir])
    above = {os.path.dirname(top), os.path.dirname(layout.ninja_dir)}
    # A folder such as /tmp changes all the time.
    quiet = [folder for folder in above if not os.stat(folder).st_mode & stat.S_ISVTX]
    usable = freshness.watchable(quiet, paths, {})
    return [layout.state(stored_settings.NAME), *(os.path.relpath(folder, layout.ninja_dir) for folder in usable)]


def _remove_outdated(results: Results, paths: Paths, seen: Listing, folders: Folders) -> None:
    layout, graph = paths.layout, results.lowered.graph
    made_later = [path for step in graph.steps.values() if isinstance(step, Command) for path in step.outputs[:-1]]
    made_now = [path for path in (*seen.watched, *results.generated) if path.startswith(f"{layout.out}/gen/")]
    folders.note_generated({*map(paths.absolute, made_later), *made_now, *results.command_outputs})
    hidden = outdated.remove(folders, results.lowered, paths)
    if hidden and results.uses_ccache:
        salts.add(layout, hidden)
        seen.watched[layout.state(salts.NAME)] = 0, 0  # so this plan is out of date at once, and is made again
    folders.save()


def _remove_stale(graph: Graph, paths: Paths, configured: list[str]) -> None:
    """A program or header that the plan no longer makes must not be found and used. Objects stay, to be used again."""
    layout = paths.layout
    outputs = [path for step in graph.steps.values() for path in step.outputs]
    outputs += [path for path, each in graph.compiles.items() if each.flags.binary]
    now = made.Made(
        built=[path.removeprefix(paths.out) for path in outputs],
        configured=[path.removeprefix(layout.out + "/") for path in configured],
    )
    before = made.load(layout)
    for path, step in graph.steps.items():  # a library that lost its version would be written through its old link
        if isinstance(step, Link) and ".so" in path and os.path.islink(paths.absolute(path)):
            files.remove(paths.absolute(path))
    made.remove(layout, set(before.configured).intersection(now.built))  # ninja would take it for its own work
    # What holds the contents or the time of another file stays too: written again, it would rebuild its users.
    gone = {*before.built, *before.configured}.difference(now.built, now.configured)
    made.remove(layout, {name for name in gone if not name.startswith((".buildpy/", "gen/", "obj/"))})
    owners = {name.split("/")[1] for name in (*now.built, *now.configured) if name.startswith("gen/")}
    made.remove(layout, {name for name in gone if name.startswith("gen/") and name.split("/")[1] in owners})
    left = {name for name in gone if os.path.lexists(f"{layout.out}/{name}")}
    now.built += sorted(left.intersection(before.built))
    now.configured += sorted(left.intersection(before.configured))
    files.save(layout.state(made.NAME), now)
