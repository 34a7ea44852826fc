"""Creates the objects that one configure needs, and runs them in order: plan, make the graph, collect the results."""

import os
import shlex
from collections.abc import Sequence

from msgspec import Struct
from msgspec.json import encode
from msgspec.structs import replace

from buildpy.actions.builder import BuildSettings
from buildpy.actions.lower import Lowered, lower
from buildpy.actions.unity import Batcher
from buildpy.builddir import install
from buildpy.builddir.install import Install, InstallFolders
from buildpy.builddir.paths import Paths
from buildpy.builddir.plan import Plan
from buildpy.configuring import render, write_folder
from buildpy.configuring.public_plan import public_plan
from buildpy.errors import UserError
from buildpy.externals.find import Externals
from buildpy.externals.packages import Packages
from buildpy.install import install_list
from buildpy.plan import modules
from buildpy.plan.archs import ArchRequest
from buildpy.plan.commands import Commands
from buildpy.plan.conditions import Requirements
from buildpy.plan.declarations import Declarations
from buildpy.plan.expand import Expander
from buildpy.plan.files import FileFinder
from buildpy.plan.filters import Matcher
from buildpy.plan.groups import Registry
from buildpy.plan.hipified import Hipified
from buildpy.plan.includes import RecipeTree
from buildpy.plan.model import ResolvedProject
from buildpy.plan.names.git_rev import Revision
from buildpy.plan.names.global_names import global_names
from buildpy.plan.names.output_of import Outputs
from buildpy.plan.names.read import FileReader
from buildpy.plan.resolve import Planner
from buildpy.plan.runs import Runs
from buildpy.plan.scope import ProjectState
from buildpy.plan.sources import SourceChooser
from buildpy.recipe.diagnostics import Diagnostics
from buildpy.recipe.document import Text
from buildpy.recipe.listing import Listing
from buildpy.recipe.outline_cache import OutlineCache
from buildpy.settings.choices import Choices
from buildpy.settings.compilers import Compilers
from buildpy.settings.environment import launcher_of
from buildpy.settings.probe_cache import ProbeCache
from buildpy.settings.request import AppliedRequest
from buildpy.staleness import watcher
from buildpy.system import memory
from buildpy.testing import run_list
from buildpy.toolchains.languages import CXX, LANGUAGES


class Planned(Struct, frozen=True):
    project: ResolvedProject
    lowered: Lowered
    plan: Plan
    build: BuildSettings


class Stages:
    """The stages of one configure. Each is handed only the objects that it needs, and never this one."""

    def __init__(
        self,
        paths: Paths,
        changes: AppliedRequest,
        compilers: Compilers,
        probes: ProbeCache,
        *,
        download: bool = False,
        commit: str = "",
    ) -> None:
        root, layout = paths.root, paths.layout
        self.paths, self.compilers, self.probes = paths, compilers, probes
        self.diagnostics = diagnostics = Diagnostics(root)
        for notice in changes.notices:
            diagnostics.note(notice)
        self.listing, self.outlines = Listing(), OutlineCache(layout.state("outlines.json"))
        self.choices = choices = Choices(changes, root)
        self.revision = Revision(root, self.listing, commit)
        self.externals = Externals(
            choices=choices,
            packages=Packages(choices, compilers, probes),
            compilers=compilers,
            listing=self.listing,
            diagnostics=diagnostics,
            download=download,
            all_are_required=choices.settings.strict,
        )
        self._archs = ArchRequest(choices, compilers, self.listing, diagnostics)
        self._finder = finder = FileFinder(self.listing, layout, diagnostics, is_strict=choices.settings.strict)
        native = compilers.for_build_machine()
        names, native_names = (
            global_names(layout.out, choices, self._archs, each, self.revision, self.listing)
            for each in (compilers, native)
        )
        shared = ProjectState(
            root, choices, self._archs, names, native_names, FileReader(self.listing, root, layout.out)
        )
        tree = RecipeTree(shared, self.listing, self.outlines, diagnostics)
        gates, matcher = Requirements(choices, self._archs, compilers, diagnostics), Matcher()
        registry, chooser = Registry(tree, diagnostics), SourceChooser(finder, gates, matcher, diagnostics)
        expander = Expander(finder, gates, matcher, Outputs(registry, layout), diagnostics)
        self.declarations = Declarations(tree, expander, registry, diagnostics.problems)
        commands, starts = Commands(root, finder, self.listing), Runs(finder, gates)
        packages = Packages(choices, native, probes)
        natives = replace(self.externals, packages=packages, compilers=native)
        self._planner = Planner(
            self.declarations,
            gates,
            chooser,
            commands,
            starts,
            self.externals,
            natives,
            Hipified(root, layout, self.listing),
            diagnostics,
        )

    def plan(self, *, as_written: bool = False) -> Planned:
        """Plan the project and make its graph. `as_written` turns off batches, precompiled headers and parts."""
        problems, choices = self.diagnostics.problems, self.choices
        self.compilers.start([CXX.name])
        try:
            project = self._planner.plan(self.paths.root)
            choices.settings.follows_torch = self._archs.follows_torch
            build = BuildSettings(
                build_type=choices.build_type,
                build_type_was_asked=choices.asked_build_type is not None,
                flags=choices.settings.all_flags,
                standards=choices.settings.standards,
                install_folders=InstallFolders.of(choices.settings),
                launchers=_launchers(project, choices.settings.launchers),
                memory=choices.settings.memory or memory.available(),
                is_for_wheel=choices.settings.is_for_wheel,
                is_watched=os.path.isfile(self.paths.layout.state(watcher.LIBRARY)),
                omits_precompiled=choices.settings.omits_precompiled,
                precompiles=not as_written,
                divides=not as_written,
            )
            unity = False if as_written else choices.settings.unity
            batcher = Batcher(self.paths, self.listing, unity, build.memory, project.built)
            lowered = lower(project, self.compilers, build, self.paths, batcher, problems)
            self.compilers.check_machines()
        except UserError as error:
            problems.add(error)
            problems.check()
        if build.is_for_wheel:
            modules.warn_of_missing(project, self.diagnostics)
        for note in lowered.notes:
            self.diagnostics.note(note)
        plan = public_plan(project, lowered, self.paths, choices, self._archs.shown())
        return Planned(project, lowered, plan, build)

    def rendered(self, planned: Planned) -> dict[str, bytes]:
        return render.render_all(planned.project, planned.plan, self.listing, self.diagnostics.problems)

    def installed(self, planned: Planned) -> Install:
        stored = install_list.manifest(
            planned.project,
            planned.lowered.graph,
            self.paths,
            self._finder,
            self.compilers.used_for_gpus(),
            planned.build.install_folders,
            self.diagnostics.problems,
            is_for_wheel=planned.build.is_for_wheel,
        )
        stored.in_prefix = sorted(self.choices.in_prefix)
        return stored

    def results(self, planned: Planned) -> write_folder.Results:
        project, graph = planned.project, planned.lowered.graph
        generated = {**planned.lowered.files, **self.rendered(planned)}
        generated[self.paths.layout.state(install.NAME)] = encode(self.installed(planned), enc_hook=str.__str__)
        collected = run_list.collect(project, graph, self.paths)
        return write_folder.Results(
            settings=self.choices.settings,
            plan=planned.plan,
            runs=run_list.stored(collected, self.paths, self.compilers.machine(), self.choices.settings.emulator),
            lowered=planned.lowered,
            generated=generated,
            command_outputs=[path for target in project.built if not target.job for path in target.outputs],
            toolchains=self.compilers.used,
            memory=planned.build.memory,
        )


def _launchers(project: ResolvedProject, given: dict[str, list[str]]) -> dict[str, list[str]]:
    """The words before each language's compiler: the project's own, and then the user's."""
    words = project.root.project.compile_with
    for other in {each.scope.project.compile_with for each in project.built if each.files}:
        if other and _from_its_recipe(other) != _from_its_recipe(words):
            cause = "the compiles of a build all start alike, so only the top recipe's `compile_with` holds"
            raise UserError(cause, other[0].at, "write the same there")
    if not words:
        return given
    try:
        own = launcher_of(shlex.join(_from_its_recipe(words)))
    except UserError as error:
        raise UserError(error.cause, words[0].at, error.hint) from None
    return {language: [*own, *given.get(language, ())] for language in LANGUAGES}


def _from_its_recipe(command: Sequence[Text]) -> list[str]:
    """With its program's path made absolute, if it has one."""
    first = [os.path.normpath(os.path.join(os.path.dirname(it.at.name), it)) if "/" in it else it for it in command[:1]]
    return [*first, *command[1:]]
