"""Puts a configure's results in place, in an order that a kill at any point cannot leave looking finished."""

import os

from buildpy.actions.model import Actions, Paths
from buildpy.errors import UserError
from buildpy.plan.model import Graph
from buildpy.prepare import listing
from buildpy.prepare.context import Context
from buildpy.store import files, made, settings
from buildpy.store import plan as stored_plan
from buildpy.store import runs as stored_runs
from buildpy.store.layout import Layout
from buildpy.store.plan import Plan
from buildpy.writers import install, ninja, render, runs, schedule, templates
from buildpy.writers.compile_commands import compile_commands


def refuse_foreign_manifest(layout: Layout) -> None:
    for path in (layout.manifest, f"{layout.out}/build.ninja"):
        if os.path.lexists(path) and not is_ours(path):
            raise UserError(f"{path} was not written by buildpy", hint="remove it, or name another folder with -B")


def is_ours(path: str) -> bool:
    with open(path, "rb") as file:
        return file.read(len(ninja.HEADER)) == ninja.HEADER


def write_all(context: Context, graph: Graph, actions: Actions, paths: Paths, plan: Plan, was_at: str) -> None:
    """`was_at` is the folder where ninja ran until now."""
    layout, seen = context.layout, context.listing
    generated = actions.files | render.render_all(context, graph, plan)
    generated |= install.manifests(context, graph, actions, paths) | schedule.manifests(graph, actions, paths)
    run_list = runs.collect(graph, actions, paths, layout.out)
    tool_files = sorted({path for tool in context.compilers.used.values() for path in tool.files})
    for path in (*templates.own_files(), *tool_files):
        seen.watch(path)
    manifests = [layout.state(name) for name in (settings.NAME, stored_plan.NAME, stored_runs.NAME)]
    manifests += [f"{layout.out}/compile_commands.json", f"{layout.out}/CTestTestfile.cmake"]
    watched = {path if known else os.path.dirname(path) for path, known in seen.watched.items()}
    watched |= {folder for search in seen.searches.values() for folder, known in search.folders.items() if known}
    # A package manager gives a new compiler its old build time; only its folder's time shows the change.
    watched |= {os.path.dirname(each) for path in tool_files for each in (path, os.path.realpath(path))}
    manifest = ninja.manifest(
        graph,
        actions,
        schedule.order(actions, layout),
        paths,
        [*filter(os.path.exists, watched), *generated, *manifests],
        context.memory,
    )

    # Nothing below can fail for a mistake in a recipe.
    files.remove(layout.state(listing.NAME))
    files.save(layout.state(settings.NAME), context.settings)
    _remove_stale(context, graph, actions, paths, generated)
    for path, data in generated.items():
        files.write_if_changed(path, data)
    files.save(layout.state(stored_plan.NAME), plan)
    files.save(layout.state(stored_runs.NAME), run_list)
    files.write_if_changed(f"{layout.out}/CTestTestfile.cmake", runs.ctest_file(run_list))
    cuda = context.compilers.nvcc() if "cuda" in actions.tools else None
    files.write_if_changed(f"{layout.out}/compile_commands.json", compile_commands(actions, paths, cuda))
    for other in {layout.out, was_at} - {layout.ninja_dir}:
        path = f"{other}/build.ninja"
        if other == layout.out or (os.path.isfile(path) and is_ours(path)):
            files.write_if_changed(path, ninja.signpost(graph, other, layout))
    files.write(layout.manifest, manifest)
    for path in (*generated, *manifests):
        seen.watched[path] = files.signature(path)
    files.save(layout.state(listing.NAME), listing.Inputs(out=layout.out, files=seen.watched, searches=seen.searches))


def _remove_stale(context: Context, graph: Graph, actions: Actions, paths: Paths, generated: dict[str, bytes]) -> None:
    """A program or header that the plan no longer makes must not be found and used. Objects stay, to be used again."""
    layout, start = context.layout, len(paths.out)
    outputs = [output for step in actions.steps for output in step.outputs]
    outputs += [step.output for step in actions.compiles.values() if not step.output.endswith(".o")]
    early = [
        path for target in graph.built if target.keys.kind == "command" and not target.job for path in target.outputs
    ]
    now = made.Made(
        built=[output[start:] for output in outputs],
        configured=[path[len(layout.out) + 1 :] for path in (*generated, *early)],
    )
    for step in actions.steps:  # a library that lost its version would be written through its old link
        if step.rule == "link" and ".so" in step.outputs[0] and os.path.islink(paths.absolute(step.outputs[0])):
            files.remove(paths.absolute(step.outputs[0]))
    before = made.load(layout)
    made.remove(layout, set(before.configured).intersection(now.built))  # ninja would take it for its own work
    # What holds the contents or the time of another file stays too: written again, it would rebuild its users.
    gone = {*before.built, *before.configured}.difference(now.built, now.configured)
    made.remove(layout, {name for name in gone if not name.startswith((".buildpy/", "gen/", "obj/"))})
    owners = {name.split("/")[1] for name in (*now.built, *now.configured) if name.startswith("gen/")}
    made.remove(layout, {name for name in gone if name.startswith("gen/") and name.split("/")[1] in owners})
    now.built += sorted(name for name in gone.intersection(before.built) if os.path.lexists(f"{layout.out}/{name}"))
    now.configured += sorted(
        name for name in gone.intersection(before.configured) if os.path.lexists(f"{layout.out}/{name}")
    )
    files.save(layout.state(made.NAME), now)
