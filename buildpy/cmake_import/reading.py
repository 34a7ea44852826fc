"""Reads one configuration of a project as drafts."""

from collections import Counter

from msgspec import Struct

from buildpy.cmake_import import header_checks, installs, leftovers, package_folders, search_order, versions
from buildpy.cmake_import.arguments import Setting
from buildpy.cmake_import.cmake import ctest, exports, installed
from buildpy.cmake_import.cmake.exports import Export
from buildpy.cmake_import.cmake.file_api import Model
from buildpy.cmake_import.draft import Draft, Notes
from buildpy.cmake_import.externals import Externals
from buildpy.cmake_import.generated import alike
from buildpy.cmake_import.generated.at_build import BuildRules
from buildpy.cmake_import.generated.at_configure import ConfiguredFiles
from buildpy.cmake_import.generated.commands import Generated
from buildpy.cmake_import.generated.templates import with_loops
from buildpy.cmake_import.machine_paths import MachinePaths, PathOption
from buildpy.cmake_import.options import arch_variables
from buildpy.cmake_import.ordering import Ordering
from buildpy.cmake_import.targets import Reader
from buildpy.cmake_import.tests import Tests
from buildpy.cmake_import.usage import Usage
from buildpy.gpu.arch import Arch, Nvidia, normalize, parse_arch
from buildpy.toolchains.caches import caches_in


class Reading(Struct):
    model: Model
    tests: list[ctest.Test]
    drafts: list[Draft]
    projects: dict[str, list[Setting]]  # by folder
    archs: tuple[Arch, ...]  # what the user has asked for
    keywords: list[str]  # such as `native`
    options: dict[str, PathOption]
    templates: dict[str, str]
    generated: list[str]  # the files that the commands make, by CMake's paths
    uses_subfolder: bool  # for those
    notes: Notes
    exports: dict[str, Export]
    externals: Externals


def read(model: Model) -> Reading:
    notes, options = Notes(), dict[str, PathOption]()
    tests, to_install = ctest.tests_of(model), installed.read(model)
    reader = Reader(model, notes, {*model.trace.properties, *(test.name for test in tests)})
    drafts = reader.read()
    taken = {draft.name for draft in drafts.values()}
    generated = Generated(model, drafts, taken, notes)
    checks = header_checks.find(model)
    generated.replaced = {source for headers in checks.values() for source in headers}
    for name, headers in checks.items():
        header_checks.mark(drafts[name], headers)
    BuildRules(generated).read()
    named = [*(word for test in tests for word in test.command), *(file.source for file in to_install.copied)]
    ConfiguredFiles(generated, named).read()
    of_files = installs.of_files(model, to_install.copied, generated, taken, notes)
    alike.join(generated)
    generated.finish()
    externals = Externals(model, taken, options, notes)
    archs = _request(model, [group.archs for draft in drafts.values() for group in draft.groups])
    in_order = {draft: search_order.to_keep(model, draft) for draft in drafts.values()}
    exported = exports.read(model, to_install)
    Usage(model, drafts, exported, externals, notes).apply()
    ordering = Ordering(model, drafts, generated, notes)
    ordering.add()
    for draft in drafts.values():
        externals.take_folders(draft)
        search_order.keep(draft, in_order[draft])
    runs = Tests(model, drafts, generated, ordering, notes)
    runs.add(tests, taken)
    installs.mark_targets(model, to_install, drafts, notes)
    holders = package_folders.add(model, exported, drafts, taken)
    places = {draft: model.place_of(name) for name, draft in drafts.items() if _is_of_use(draft, drafts)}
    places = generated.places | places | runs.scripts | dict.fromkeys([*holders, *of_files, *externals.drafts()], "")
    installs.add_links_and_folders(model, to_install, places, notes)
    has_libraries = any(draft.kind.endswith("_library") and draft.values("install") for draft in places)
    projects = installs.projects(model, to_install, has_libraries)
    at_root = [draft for draft in places if installs.owner(draft.folder, projects) == model.source]
    generated.carried.update(versions.follow(model, projects[model.source], at_root, generated.templates))
    root = Draft("", "", model.source)
    root.add("compile_with", *_launcher(model, notes))
    paths = MachinePaths(model, generated.uses_subfolder, options, notes)
    for draft, place in (places | {root: ""}).items():
        paths.remove_from(draft, place or model.shown(draft.folder))
    for draft in places:
        draft.settings.insert(0, Setting("kind", (draft.kind,)))
    projects[model.source] += root.settings
    leftovers.add_notes(model, generated.carried, notes)
    leftovers.note_folders_of_binaries(model, notes)
    leftovers.note_changes_outside(model, generated.producer_of, notes)
    leftovers.note_layout(model, generated.producer_of, notes)
    templates = {name: with_loops(paths.in_template(text)) for name, text in generated.templates.items()}
    made = list(generated.producer_of)
    return Reading(
        model,
        tests,
        list(places),
        projects,
        archs,
        list(reader.keywords),
        options,
        templates,
        made,
        generated.uses_subfolder,
        notes,
        exported,
        externals,
    )


def own_launchers(model: Model) -> set[tuple[str, ...]]:
    """What starts the compiles, but for a cache, which is the user's choice and changes no object."""
    return {tuple(word for word in words if not caches_in([word])) for words in model.launchers}


def _launcher(model: Model, notes: Notes) -> tuple[str, ...]:
    if len(found := own_launchers(model)) > 1:
        notes.add(max(map(" ".join, found)), "a launcher for only some of the compiles")
    return found.pop() if len(found) == 1 else ()


def _request(model: Model, of_sources: list[tuple[Arch, ...]]) -> tuple[Arch, ...]:
    """The archs that follow the user's choice; with none, the usual ones. Beside 90, a selector gives 90a."""
    asked = {_gpu(parse_arch(word)) for words in arch_variables(model).values() for word in words}
    lists, every = Counter(filter(None, of_sources)), set[Arch]()
    for vendor in dict.fromkeys(type(each[0]) for each in lists):
        own = [each for each, _ in lists.most_common() if type(each[0]) is vendor]
        every.update(*[each for each in own if asked.issuperset(map(_gpu, each))] or own[:1])
    plain = {arch.number for arch in every if isinstance(arch, Nvidia) and not arch.suffix}
    return normalize(arch for arch in every if not (isinstance(arch, Nvidia) and arch.suffix and arch.number in plain))


def _gpu(arch: Arch) -> int | str:
    return arch.number if isinstance(arch, Nvidia) else arch.processor


def _is_of_use(draft: Draft, drafts: dict[str, Draft]) -> bool:
    if draft.kind != "header_library" or draft.settings:
        return True
    return any(draft.name in other.values("deps", "public/deps", "interface/deps") for other in drafts.values())
