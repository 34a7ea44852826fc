"""Runs the stages of a configure in order."""

import gc
import os

from msgspec import Struct

from buildpy import __version__
from buildpy.actions.lower import lower
from buildpy.actions.model import Actions, Paths
from buildpy.errors import UserError
from buildpy.plan.model import Graph
from buildpy.plan.resolve import Planner
from buildpy.prepare import externals, freshness
from buildpy.prepare.compilers import Compilers
from buildpy.prepare.context import Context
from buildpy.prepare.packages import NotFound
from buildpy.prepare.probes import Probes
from buildpy.prepare.settings import Changes, Request, from_environment
from buildpy.store import files, layout, settings
from buildpy.store.layout import RECIPE_NAME, Layout
from buildpy.store.plan import Plan
from buildpy.writers import folder
from buildpy.writers.plan import public_plan

ATTEMPTS = 3


class Planned(Struct):
    context: Context
    graph: Graph
    paths: Paths
    actions: Actions
    plan: Plan


def configure_folder(build_dir: str, request: Request, *, for_ninja: bool = False) -> Planned:
    place = layout.choose(build_dir)
    folder.refuse_foreign_manifest(place)
    open_context(place, request)  # refuses a bad argument before any folder is made
    collecting = gc.isenabled()
    gc.disable()  # nearly all that is allocated lives to the end, so collecting only costs time
    try:
        with files.locked(place.state("")):
            files.write_if_changed(f"{place.out}/.gitignore", b"*\n")
            for _ in range(ATTEMPTS):
                configured = _configure(place, request)
                freshness.mark_current(place, tell_log=not for_ninja)
                if freshness.is_current(place):  # an edit made while configuring is older than build.ninja
                    return configured
            raise UserError(
                "the recipes or sources keep changing while configuring", hint="does a command write into them?"
            )
    finally:
        if collecting:
            gc.enable()


def open_context(place: Layout, request: Request) -> Context:
    known = os.path.isfile(place.state(settings.NAME))
    current = settings.load(place.out) if known and not request.fresh else from_environment(os.environ)
    root = _root(place, request, current.source or (_source_of(place) if known else ""))
    changes = Changes(current, request)
    current.source = os.path.relpath(root, place.out)
    probes = Probes(place.state("probes.json"), __version__)
    if request.fresh:
        probes.forget()
    return Context(root, place, changes, Compilers(current, probes), probes, fetch=request.fetch)


def _source_of(place: Layout) -> str:
    """--fresh forgets the settings, but not which project the folder is for."""
    old = files.load_cache(place.state(settings.NAME), settings.Settings)
    return old.source if old else ""


def _root(place: Layout, request: Request, remembered: str) -> str:
    given = request.source if request.source is not None else os.path.join(place.out, remembered) if remembered else "."
    root = os.path.realpath(given)
    root = os.path.dirname(root) if os.path.basename(root) == RECIPE_NAME and os.path.isfile(root) else root
    if not os.path.isfile(f"{root}/{RECIPE_NAME}"):
        near = "; the file must be named .yaml, not .yml" * os.path.isfile(f"{root}/buildpy.yml")
        raise UserError(
            f"there is no {RECIPE_NAME} in {root}", hint=f"name the project's folder: buildpy configure SRC{near}"
        )
    for path in (root, place.out):
        if not path.isprintable():
            raise UserError(f"the path {path!r} holds a character that ninja cannot", hint="rename the folder")
    return root


def _configure(place: Layout, request: Request) -> Planned:
    context = open_context(place, request)
    was_at = os.path.normpath(os.path.join(place.out, context.settings.ninja_dir))
    context.settings.ninja_dir = os.path.relpath(place.ninja_dir, place.out)
    try:
        planned = plan_in(context)
        context.compilers.remember_choices()
        context.outlines.save()
        folder.write_all(context, planned.graph, planned.actions, planned.paths, planned.plan, was_at)
    finally:
        context.probes.save()
    return planned


def plan_in(context: Context) -> Planned:
    context.compilers.start(["cxx"])
    try:
        graph, paths = Planner(context).plan(), Paths(context.root, context.layout)
        actions = lower(context, graph, paths)
    except UserError as error:
        context.problems.add(error)
        context.problems.check()
    return Planned(context, graph, paths, actions, public_plan(context, graph, actions, paths))


def plan_only(place: Layout, git_rev: str | None = None) -> Planned:
    """Plan a configured folder again, and write no manifest."""
    context = open_context(place, Request())
    if git_rev:
        context.known_git_rev = git_rev
    return plan_in(context)


def fetch_externals(build_dir: str, request: Request) -> list[str]:
    """Find every external that has a way to download it. Needs no archs and changes no build folder."""
    context = open_context(layout.choose(build_dir), request)
    lines = []
    for target in Planner(context).downloadable():
        try:
            lines.append(f"{target.name}: {externals.find(context, target.keys.find, target.names).how}")
        except NotFound as tried:
            if target.keys.required:
                raise UserError(
                    f"the external '{target.name}' was not found: {tried}", target.at, "check its ways"
                ) from None
            lines.append(f"{target.name}: not found: {tried}")
    return lines
