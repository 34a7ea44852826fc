"""Makes the actions that archive and link a target's objects."""

import os
from collections.abc import Sequence
from functools import cache
from itertools import pairwise

from msgspec.json import encode
from msgspec.structs import replace

from buildpy.actions.builder import Builder, BuildSettings
from buildpy.actions.device_link import DeviceLinker, paths_of
from buildpy.actions.link_line import Library, LinkLine, LinkLines, TargetObjects, static_deps
from buildpy.actions.mixed_archs import MixedArchs
from buildpy.binaries import dynamic_section
from buildpy.builddir import batches
from buildpy.builddir.layout import is_vendored, target_path
from buildpy.builddir.mixed_archs import compiled
from buildpy.builddir.paths import Paths
from buildpy.errors import UserError
from buildpy.gpu.arch import Arch, normalize
from buildpy.graph.actions import Archive, Artifact, CheckOverrides, Interface, Symlink
from buildpy.kinds import Product
from buildpy.plan import installing, products
from buildpy.plan.model import Target, linked_deps, reach
from buildpy.settings.compilers import Compilers
from buildpy.staleness import tracked
from buildpy.toolchains.common_flags import OPENMP
from buildpy.toolchains.host import link_flags
from buildpy.toolchains.host.compiler import LinkRequest
from buildpy.toolchains.languages import CXX, C


class Linker:
    """Each of its public methods returns the files that it makes for a target, the main one first."""

    def __init__(
        self, builder: Builder, compilers: Compilers, settings: BuildSettings, paths: Paths, mixed: MixedArchs
    ) -> None:
        self._builder, self._compilers, self._settings, self._paths = builder, compilers, settings, paths
        self._mixed = mixed
        self._installed_apart: dict[Target, str] = {}  # the shared libraries that have `install: {to: …}`
        self._batches: dict[str, dict[str, list[str]]] = {}  # by archive: the sources of each batch in it
        self._whole: dict[str, dict[str, list[str]]] = {}  # the same for the archives that are linked whole
        self._shared: dict[str, dict[str, list[str]]] = {}  # by a shared library's interface, and by object
        self.lines = LinkLines(compilers, paths)
        self.device = DeviceLinker(builder, compilers, settings, paths)

    def archive(self, target: Target, contents: TargetObjects) -> list[str]:
        members, rdc = paths_of(contents.objects) + contents.others, contents.has_rdc
        checks: tuple[str, ...] = ()
        if target.keys.resolve_device_symbols:
            unresolved = self.lines.of(target.deps).unresolved
            members, rdc = self._resolved(target, contents, unresolved, ()), False
            checks = self._mixed.check(target, contents, self.lines.libraries, unresolved)
            # The device link's object and those that it covers refer to one another, so they must share an archive.
            theirs = [each for dep in unresolved for each in self.lines.libraries[dep].contents.objects]
            covered = [each for each in theirs if each.artifact.rdc and not self.device.replaces(each.file.language)]
            members = list(dict.fromkeys([*members, *paths_of(covered)]))
        path = self._products(target)[0]
        then, needs = self._after_link(target)
        artifact = Artifact(path, target.name, _archs_in(contents), rdc)
        if self._builder.batching and (held := self._batches_among(contents)):
            (self._whole if target.keys.whole_archive else self._batches)[path] = held
            if installing.is_installed(target) and not target.keys.whole_archive:
                checks += self._check_for_users(target, contents, members, held)
        self._builder.add(Archive(artifact, members, [], checks + needs, then))
        self.lines.add(target, Library(path, contents, contents.runtimes, rdc))
        return [path]

    def program(self, target: Target, contents: TargetObjects) -> list[str]:
        return [self._link(target, contents, self._products(target)[0], shared=False)]

    def module(self, target: Target, contents: TargetObjects) -> list[str]:
        return [self._link(target, contents, self._products(target)[0], shared=True)]

    def shared_library(self, target: Target, contents: TargetObjects) -> list[str]:
        made = self._products(target)
        # libx.so.1.2, libx.so.1 and libx.so: the middle one is the SONAME
        soname = os.path.basename(made[1 if len(made) > 2 else 0])
        path = self._link(target, contents, made[0], shared=True, soname=soname)
        if to := target.install.to:
            self._installed_apart[target] = to
        for points_to, link in pairwise(made):
            self._builder.add(Symlink(Artifact(link, target.name), [], [os.path.basename(points_to)], points_to))
        interface = f"{self._paths.out}obj/_interface/{target_path(target.name)}.txt"
        self._builder.add(Interface(Artifact(interface, target.name), [path], [], tuple(made[1:])))
        if self._builder.batching:
            held, objects = self._batches_among(contents), paths_of(contents.objects)
            self._shared[interface] = {it: held[name] for it in objects if (name := os.path.basename(it)) in held}
        self.lines.add(target, Library(path, contents, contents.runtimes, interface=interface))
        return made

    def _link(self, target: Target, contents: TargetObjects, path: str, *, shared: bool, soname: str = "") -> str:
        keys, line, own = target.keys, self.lines.of(target.own_deps), LinkLine()
        self.lines.add_libraries(own, keys.libs)
        objects = self._resolved(target, contents, line.unresolved, line.archives + own.archives)
        shared_runtime = line.shared_runtime if keys.shared_runtime is None else keys.shared_runtime
        flags = [flag for group in dict.fromkeys([*line.flags, keys.link_flags]) for flag in group]
        if shared and not (objects or flags or keys.libs):
            _refuse_empty(target)
        runtimes, first = sorted(line.runtimes | contents.runtimes), LinkLine()
        for language in runtimes:
            if OPENMP in line.args or OPENMP in own.args or OPENMP in flags:  # ahead of the host compiler's library
                self.lines.add_libraries(first, self._compilers.need_gpu(language).openmp_runtime())
            runtime = self.lines.runtime(language, shared_runtime)
            own.args += runtime.args
            own.inputs += runtime.inputs
            own.run_paths += runtime.run_paths
        ahead = self.lines.ahead(target) if keys.link_first else LinkLine()
        given = self._given_flags(target, contents)
        vendored = self.lines.vendored_by([*given, *flags], [*line.args, *own.args]) if given or flags else []
        own.run_paths += map(os.path.dirname, vendored)
        request = LinkRequest(
            output=Artifact(path, target.name, _archs_in(contents)),
            shared=shared,
            soname=soname,
            position_independent=all(each.file.keys.pic for each in contents.objects),
            given_flags=given,
            flags=self._with_files(flags, own.inputs) if flags else flags,
            objects=objects,
            dep_libraries=ahead.args + line.args,
            own_libraries=first.args + own.args,
            run_paths=self._run_paths(target, path, line.run_paths + first.run_paths + own.run_paths),
            inputs=objects + line.inputs + own.inputs,
            checks=self._mixed.check(target, contents, self.lines.libraries, line.unresolved),
            has_device_code=bool(runtimes),
            has_embedded_files=line.embeds or bool(contents.others),
        )
        step = self._compilers.cxx().link(request, self._paths)
        step = replace(step, vendored=tuple(vendored)) if vendored else step
        if self._builder.batching:
            words = [*given, *flags, *line.args, *own.args]
            step = replace(step, checks=step.checks + self._check_overrides(target, contents, request.inputs, words))
        if keys.after_link:
            then, needs = self._after_link(target)
            step = replace(step, checks=step.checks + needs, then=then)
        is_imported_here = target.kind.is_module and not self._compilers.machine().is_cross
        return self._builder.add(replace(step, is_module=True) if is_imported_here else step)

    def _after_link(self, target: Target) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The command of `after_link`, and the files of the deps, which it may run or read."""
        if not target.keys.after_link:
            return (), ()
        layout = self._paths.layout
        needs = [path for dep in target.deps for path in products.main_files(dep, layout)]
        return ("env", "-C", self._paths(layout.out), "--", *target.keys.after_link), tuple(map(self._paths, needs))

    def _batches_among(self, contents: TargetObjects) -> dict[str, list[str]]:
        """The sources of each unity batch, by the name of its object."""
        made = (self._builder.compiles[compiled(each.artifact.path, self._paths)] for each in contents.objects)
        return {os.path.basename(each.output.path): list(each.members) for each in made if each.members}

    def _check_overrides(
        self, target: Target, contents: TargetObjects, inputs: Sequence[str], words: Sequence[str]
    ) -> tuple[str, ...]:
        """The step that must pass first, if the link takes unity batches from libraries, or wraps a symbol."""
        held = {name: sources for path in inputs for name, sources in self._batches.get(path, {}).items()}
        wrapped, whole = link_flags.wrapped(words), {}
        if wrapped:
            whole = {name: sources for path in inputs for name, sources in self._whole.get(path, {}).items()}
            whole |= self._batches_among(contents)
        shared = {each: sources for path in inputs for each, sources in self._shared.get(path, {}).items()}
        if not held and not whole and not shared:
            return ()
        linked = batches.Linked(
            batches=held,
            whole=whole,
            shared=shared,
            wrapped=wrapped,
            inputs=list(inputs),
            words=list(words),
            exports=not target.kind.is_program or link_flags.looks_symbols_up(words),
        )
        return self._check(target, linked)

    def _check_for_users(
        self, target: Target, contents: TargetObjects, members: list[str], held: dict[str, list[str]]
    ) -> tuple[str, ...]:
        """The same for an installed archive, in any link that takes it with its deps."""
        line, own = self.lines.of(target.own_deps), LinkLine()
        self.lines.add_libraries(own, target.keys.libs)
        lines = [line, own, *(self.lines.runtime(each, True) for each in sorted(line.runtimes | contents.runtimes))]
        inputs = [*members, *(path for each in lines for path in each.inputs)]
        words = [*target.keys.link_flags, *(word for each in lines for word in each.args)]
        return self._check(
            target, batches.Linked(batches=held, whole={}, wrapped=[], inputs=inputs, words=words, is_open=True)
        )

    def _check(self, target: Target, linked: batches.Linked) -> tuple[str, ...]:
        shared = {each.interface: each.path for each in self.lines.libraries.values() if each.interface}
        inputs, linked = linked.inputs, replace(linked, inputs=[shared.get(it, it) for it in linked.inputs])
        job, name = self._paths.state(f"overrides/{target_path(target.name)}.json"), target_path(target.name)
        self._builder.files[self._paths.absolute(job)] = encode(linked, enc_hook=str.__str__)
        passed = Artifact(f"{self._paths.out}obj/_overrides/{name}.txt", target.name)
        return (self._builder.add(CheckOverrides(passed, [*inputs, *linked.shared, job], [job])),)

    def _run_paths(self, target: Target, path: str, folders: list[str]) -> list[str]:
        """A binary's run paths. Those of vendored libraries come first, so that `install` can cut them off.

        Those of other packages come last, as they may hold an older install of this project's libraries.
        """
        paths = self._paths
        if vendored := [folder for folder in folders if is_vendored(folder, paths.root, paths.layout)]:
            folders = [*folders, f"{paths.out}lib"]
        if folders and (target.keys.install or self._installed_apart or self._settings.install_folders.moved):
            folders += self._installed_run_paths(target, path, folders)
        folders = [*vendored, *sorted(folders, key=os.path.isabs)]
        if self._settings.is_for_wheel:
            # The whole has one length in every folder, and so the wheel has the same bytes.
            folders, last = list(dict.fromkeys(folders)), f"{paths.layout.out}/lib{dynamic_section.PADDING}"
            length = sum(len(os.fsencode(each)) for each in (*folders, last) if each[0] == "/")
            folders.append(last + "/" * (-length % 3000))
        return list(dict.fromkeys(folders))

    def _installed_run_paths(self, target: Target, path: str, folders: list[str]) -> list[str]:
        """The run paths for after an install.

        A prefix mirrors the output folder, unless `to` or the user moves a binary or a library.
        """
        out, to, placed = self._paths.out, target.install.to, self._settings.install_folders
        apart = self._installed_apart
        wanted = [apart[dep] for dep in reach(target.deps, linked_deps) if dep in apart] if apart else []
        if to or placed.moved:
            wanted += [folder.removeprefix(out) for folder in folders if not folder.startswith("/")]
        start = placed(to or os.path.dirname(path.removeprefix(out)))
        return [f"$ORIGIN/{os.path.relpath(f'/{placed(folder)}', f'/{start}')}" for folder in wanted]

    def _given_flags(self, target: Target, contents: TargetObjects) -> list[str]:
        """LDFLAGS, after CFLAGS and CXXFLAGS: sanitizers, coverage and -m32 bear on the link too."""
        given = self._settings.flags
        has_c = C.name in given and any(each.file.language == C.name for each in contents.objects)
        roles = (*([C.name] if has_c else ()), CXX.name, f"{CXX.name}_{self._settings.build_type}", "link")
        return [flag for role in (*roles, f"link_{target.kind.product.name.lower()}") for flag in given.get(role, ())]

    def _with_files(self, flags: list[str], inputs: list[str]) -> list[str]:
        """Respell the files in link flags, such as a version script, which start from their recipe.

        They are added to `inputs`.
        """

        def spell(flag: str, name: str) -> str | None:
            path = link_flags.path_of(flag, name, self._paths.root)
            spelled = self._paths(path)
            if spelled not in self._builder.producer_of and not tracked.is_file(path):
                return None
            inputs.append(spelled)
            return spelled

        return link_flags.spell_files(flags, spell)

    def _products(self, target: Target) -> list[str]:
        return [self._builder.claim(self._paths.out + name, target) for name in products.linked(target)]

    def _resolved(
        self, target: Target, contents: TargetObjects, unresolved: Sequence[Target], outside: Sequence[str]
    ) -> list[str]:
        """The target's own objects, with its relocatable device code and that of `unresolved` linked."""
        if not unresolved and not contents.has_rdc:
            return paths_of(contents.objects) + contents.others
        libraries = [self.lines.libraries[dep] for dep in unresolved]
        archives = {library.path: library.contents.objects for library in libraries}
        return self.device.resolve(target, contents.objects, archives, list(dict.fromkeys(outside))) + contents.others


def _archs_in(contents: TargetObjects) -> tuple[Arch, ...]:
    # Objects share their tuples of archs, and comparing by identity is much quicker than hashing each.
    distinct = {id(each.artifact.archs): each.artifact.archs for each in contents.objects if each.artifact.archs}
    return _merged(*distinct.values())


@cache
def _merged(*sets: tuple[Arch, ...]) -> tuple[Arch, ...]:
    return normalize(arch for archs in sets for arch in archs)


def _refuse_empty(target: Target) -> None:
    """A link takes from an archive only what something calls, and a library without objects calls nothing."""
    archives = [dep for dep in reach(target.deps, static_deps) if dep.kind.product is Product.ARCHIVE]
    if archives and not any(dep.keys.whole_archive for dep in archives):
        cause = f"'{target.name}' has no sources, so it would hold nothing of '{archives[0].name}'"
        raise UserError(cause, target.at, "give that `whole_archive: true`, or make it an object_library")
