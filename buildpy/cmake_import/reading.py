"""Reads one configuration of a project as drafts."""

from msgspec import Struct

from buildpy.cmake_import import installs, leftovers
from buildpy.cmake_import.arguments import Setting
from buildpy.cmake_import.cmake import ctest, installed
from buildpy.cmake_import.cmake.file_api import Model
from buildpy.cmake_import.draft import Draft, Notes
from buildpy.cmake_import.externals import Externals
from buildpy.cmake_import.generated import Generated
from buildpy.cmake_import.machine_paths import MachinePaths, PathOption
from buildpy.cmake_import.ordering import Ordering
from buildpy.cmake_import.targets import Reader
from buildpy.cmake_import.tests import Tests
from buildpy.cmake_import.usage import Usage
from buildpy.gpu.arch import Arch, Nvidia, normalize


class Reading(Struct):
    drafts: list[Draft]
    projects: dict[str, list[Setting]]  # by folder
    archs: tuple[Arch, ...]  # what to request, so that each source can get its own
    keywords: list[str]  # such as `native`
    options: dict[str, PathOption]
    templates: dict[str, str]
    notes: Notes


def read(model: Model) -> Reading:
    notes, options = Notes(), dict[str, PathOption]()
    tests, to_install = ctest.tests_of(model), installed.read(model)
    files = to_install.other_files
    reader = Reader(model, notes, {*model.trace.properties, *(test.name for test in tests)})
    drafts = reader.read()
    taken = {draft.name for draft in drafts.values()}
    generated = Generated(model, drafts, taken, notes)
    generated.read([*(word for test in tests for word in test.command), *(file.source for file in files)])
    externals = Externals(model, taken, options, notes)
    archs = request_for([group.archs for draft in drafts.values() for group in draft.groups])
    Usage(model, drafts, externals, notes).apply()
    ordering = Ordering(model, drafts, generated, notes)
    ordering.add()
    for draft in drafts.values():
        externals.take_folders(draft)
    runs = Tests(model, drafts, generated, ordering, notes)
    runs.add(tests, taken)
    installs.mark_targets(model, to_install, drafts, notes)
    places = {draft: model.place_of(name) for name, draft in drafts.items() if _is_of_use(draft, drafts)}
    places = generated.places | places | runs.scripts
    places |= dict.fromkeys([*installs.of_files(model, files, generated, taken, notes), *externals.drafts()], "")
    paths = MachinePaths(model, generated.uses_subfolder, options, notes)
    for draft, place in places.items():
        paths.remove_from(draft, place or model.shown(draft.folder))
        draft.settings.insert(0, Setting("kind", (draft.kind,)))
    has_libraries = any(draft.kind.endswith("_library") and draft.values("install") for draft in places)
    projects = installs.projects(model, to_install, has_libraries, notes)
    leftovers.add_notes(model, generated.processes, notes)
    templates = {name: paths.in_template(text) for name, text in generated.templates.items()}
    return Reading(list(places), projects, archs, list(reader.keywords), options, templates, notes)


def request_for(of_sources: list[tuple[Arch, ...]]) -> tuple[Arch, ...]:
    """Every GPU that a source is built for. Beside 90, a source gets 90a by its selector."""
    every = {arch for archs in of_sources for arch in archs}
    plain = {arch.number for arch in every if isinstance(arch, Nvidia) and not arch.suffix}
    return normalize(arch for arch in every if not (isinstance(arch, Nvidia) and arch.suffix and arch.number in plain))


def _is_of_use(draft: Draft, drafts: dict[str, Draft]) -> bool:
    if draft.kind != "header_library" or draft.settings:
        return True
    return any(draft.name in other.values("deps", "public/deps", "interface/deps") for other in drafts.values())
