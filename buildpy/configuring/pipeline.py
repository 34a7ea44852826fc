"""The entry point of a configure: locks the build folder, applies the settings, plans, and writes the results."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from msgspec import Struct
from msgspec.structs import replace

from buildpy import __version__
from buildpy.builddir import files, graph, layout, lock, owned, settings, timings
from buildpy.builddir.layout import RECIPE_NAME, Layout
from buildpy.builddir.paths import Paths
from buildpy.configuring import freshness, write_folder
from buildpy.configuring.stages import Planned, Stages
from buildpy.errors import NotFound, UserError
from buildpy.externals import find
from buildpy.recipe.keys import Preset
from buildpy.settings import presets
from buildpy.settings.compilers import Compilers
from buildpy.settings.environment import apply_changes, from_environment
from buildpy.settings.probe_cache import ProbeCache
from buildpy.settings.request import AppliedRequest, Request
from buildpy.staleness import check, tracked, watcher
from buildpy.staleness.disk import Disk
from buildpy.toolchains.host.compiler import HostC, HostCxx

ATTEMPTS = 4


class Configured(Struct, frozen=True):
    stages: Stages
    planned: Planned


def configure_folder(build_dir: str, request: Request, commit: str = "") -> Configured:
    place = layout.choose(build_dir)
    write_folder.refuse_foreign_manifest(place)
    timed = timings.read(_apply(place, request)[1].timings)  # refuses a bad argument before any folder is made
    collecting = gc.isenabled()
    gc.disable()  # nearly all that is allocated lives to the end, so collecting only costs time
    try:
        with lock.held(place, "configure"), _settings_kept_on_failure(place):
            if not os.path.lexists(f"{place.out}/.gitignore"):  # the user may have added to it
                files.write(f"{place.out}/.gitignore", b"*\n")
            _record_what_has_run(place)
            timings.adopt(place, timed, forget=request.fresh)
            for _ in range(ATTEMPTS):
                configured = _configure(place, request, commit)
                if not (change := freshness.change(place, Disk(place), configured.stages.paths.root)):
                    return configured
            raise UserError(
                f"the recipes or sources keep changing while configuring: {change}",
                hint="does a command write into them?",
            )
    finally:
        if collecting:
            gc.enable()


def _record_what_has_run(place: Layout) -> None:
    """Record the steps that have run before their graph is replaced. If it cannot be read, they run again."""
    with suppress(UserError):
        root = settings.root_of(place.out, settings.load(place.out))
        check.read_logs(Paths(root, settings.open_folder(place.ninja_dir)[0]), lambda: graph.load(place))


@contextmanager
def _settings_kept_on_failure(place: Layout) -> Iterator[None]:
    """Restore settings.json if the configure fails. The copy is made first, as the failure may be a full disk."""
    path, copy = place.state(settings.NAME), place.state("settings.before")
    before = files.read(path) if os.path.isfile(path) else b""
    files.write(copy, before)
    try:
        yield
    except BaseException:
        if before and files.read(path) != before:
            owned.remove(place.state(freshness.NAME))
            owned.move(copy, path)
        raise
    finally:
        owned.remove(copy)


def open_stages(place: Layout, request: Request, commit: str = "") -> Stages:
    """Set up the stages without running them. `commit` gives `git_rev` to a copy that is not a git checkout."""
    root, changes = _apply(place, request)
    probes = ProbeCache(place.state("probes.json"), __version__)
    if request.fresh:
        probes.forget()
    compilers = Compilers(changes.settings, probes, place.state("wrapped"))
    return Stages(Paths(root, place), changes, compilers, probes, download=changes.may_download, commit=commit)


def _apply(place: Layout, request: Request) -> tuple[str, AppliedRequest]:
    """The project's root, and the folder's settings as the request changes them."""
    known = os.path.isfile(place.state(settings.NAME))
    current = settings.load(place.out) if known and not request.fresh else from_environment(os.environ)
    root = _root(place, request, current.source or (_source_of(place) if known else ""))
    if current.root not in ("", root) and current.source == os.path.relpath(root, place.out):
        settings.follow_move(current, root)
    variables = apply_changes(current, os.environ) if request.is_by_user else []
    name = current.preset if request.preset is None else request.preset
    preset = presets.read(root, name) if name else Preset()
    if preset.fresh and request.preset and not request.fresh:
        return _apply(place, replace(request, fresh=True))
    if name or current.from_preset:
        current = presets.apply(current, preset, root, is_named=request.preset is not None)
    changes = AppliedRequest(current, request)
    changes.is_by_user |= not known  # a folder's first configure reads the variables, whatever starts it
    changes.may_download = request.fetch or bool(preset.fetch)
    if request.preset and not request.timings:
        changes.timings = presets.timings_of(preset, root)
    if variables:
        changes.notices.append(f"read again, as the environment has changed: {', '.join(variables)}")
    current.source, current.root = os.path.relpath(root, place.out), root
    return root, changes


def _source_of(place: Layout) -> str:
    """The project that a build folder belongs to. --fresh forgets every setting but this."""
    old = files.load_cache(place.state(settings.NAME), settings.Settings)
    return old.source if old else ""


def _root(place: Layout, request: Request, remembered: str) -> str:
    # Links are not resolved here, as the output folder may be a link to another disk.
    known = os.path.normpath(os.path.join(place.out, remembered)) if remembered else "."
    given = known if request.source is None else request.source
    root = os.path.realpath(given)
    root = os.path.dirname(root) if os.path.basename(root) == RECIPE_NAME and os.path.isfile(root) else root
    if not os.path.isfile(f"{root}/{RECIPE_NAME}"):
        near = "; the file must be named .yaml, not .yml" if os.path.isfile(f"{root}/buildpy.yml") else ""
        raise UserError(
            f"there is no {RECIPE_NAME} in {root}", hint=f"name the project's folder: buildpy configure SRC{near}"
        )
    for path in (root, place.out):
        if not path.isprintable():
            raise UserError(f"the path {path!r} holds a character that ninja cannot", hint="rename the folder")
    return root


def _configure(place: Layout, request: Request, commit: str) -> Configured:
    stages = open_stages(place, request, commit)
    current = stages.choices.settings
    was_at = os.path.normpath(os.path.join(place.out, current.ninja_dir))
    current.ninja_dir = os.path.relpath(place.ninja_dir, place.out)
    watcher.provide(place, [*HostC.NAMES, *HostCxx.NAMES, *current.compiler_paths.values()])
    try:
        with tracked.recording(place) as seen:
            planned = stages.plan()
            if (timed := timings.given(place)) and not any(
                timings.name_of(source, stages.paths) in timed
                for each in planned.lowered.graph.compiles.values()
                for source in each.members or each.inputs
            ):
                stages.diagnostics.note(f"the timings name no source of this build; the first is {next(iter(timed))}")
            stages.compilers.remember_choices()
            stages.outlines.save()
            write_folder.write_all(stages.results(planned), stages.paths, seen, stages.listing, was_at)
        watcher.report_unwatched(place, seen.unwatched.copy())
    finally:
        stages.probes.save()
    return Configured(stages, planned)


def fetch_externals(build_dir: str, request: Request) -> list[str]:
    """Find every external that has a way to download it. Needs no archs, runs no generator and changes no folder."""
    stages = open_stages(layout.choose(build_dir), request)
    declared = stages.declarations.read(f"{stages.paths.root}/{RECIPE_NAME}")
    stages.diagnostics.problems.check()
    lines = []
    for target in declared:
        if not target.reasons and find.may_download(target.keys.find):
            try:
                lines.append(f"{target.name}: {stages.externals.find(target.name, target.keys.find, target.names).how}")
            except NotFound as tried:
                if target.keys.required:
                    cause = f"the external '{target.name}' was not found: {tried}"
                    raise UserError(cause, target.at, "check its ways") from None
                lines.append(f"{target.name}: not found: {tried}")
    return lines
