"""The planner's main loop: decides each target after its deps. Skipping a target skips those that need it."""

import os
from collections.abc import Generator, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import asdict, replace

from buildpy.builddir.layout import RECIPE_NAME
from buildpy.errors import NotFound, UserError, count, some, suggest
from buildpy.externals import bindings, builtins
from buildpy.externals.find import Externals, Found
from buildpy.kinds import Product
from buildpy.plan import idle
from buildpy.plan.commands import Commands, PlannedCommand, runs_at_configure
from buildpy.plan.conditions import Requirements
from buildpy.plan.declarations import Declarations
from buildpy.plan.groups import Dep
from buildpy.plan.hipified import Hipified
from buildpy.plan.model import FINDS_NO_SOURCE, Declared, Reason, Resolved, ResolvedProject, Skipped, Target, TargetBase
from buildpy.plan.modules import Modules, is_built_in
from buildpy.plan.runs import PlannedRuns, Runs
from buildpy.plan.scope import NATIVE_PREFIX, Scope
from buildpy.plan.sources import Selection, SourceChooser
from buildpy.recipe.diagnostics import Diagnostics
from buildpy.recipe.document import Text, text_at
from buildpy.recipe.keys import Public
from buildpy.recipe.shapes import merge

MAX_GENERATED_DEPTH = 10
_NO_COMMAND, _NO_RUNS = PlannedCommand(), PlannedRuns()


class _Work(Struct):
    """What is known so far of the one target that is being decided."""

    target: Declared
    reasons: list[Reason]
    selection: Selection
    deps: list[Dep] = []
    embeds: bool = False
    found: Found | None = None

    @property
    def why(self) -> tuple[str, ...]:
        return (*self.target.why, f"found by {self.found.how}") if self.found else self.target.why


class Planner:
    def __init__(
        self,
        declarations: Declarations,
        gates: Requirements,
        chooser: SourceChooser,
        commands: Commands,
        runs: Runs,
        externals: Externals,
        native_externals: Externals,
        hipified: Hipified,
        diagnostics: Diagnostics,
    ) -> None:
        self._hipified = hipified
        self._declarations, self._registry = declarations, declarations.registry
        self._gates, self._chooser, self._commands, self._externals = gates, chooser, commands, externals
        self._diagnostics, self._problems = diagnostics, diagnostics.problems
        self._native_externals, self._has_read_native = native_externals, False
        self._runs, self._done = runs, declarations.registry.decided
        self._modules = Modules()
        self._not_found: dict[Declared, UserError] = {}  # the error to raise if a target needs that external

    def plan(self, root: str) -> ResolvedProject:
        registry, declarations = self._registry, self._declarations
        self._read(f"{root}/{RECIPE_NAME}")
        declarations.tree.check_choices()
        declarations.finish()
        self._problems.check()
        for target in list(registry.targets.values()):
            if target not in self._done and not target.kind.is_external:
                self._walk(target)
        self._problems.check()
        shown = {
            name: each for name, each in registry.targets.items() if each in self._done or not each.scope.is_native
        }
        targets = {name: self._done.get(each) or self._unneeded(each) for name, each in shown.items()}
        built = [target for target in self._done.values() if isinstance(target, Target)]
        self._chooser.report()
        self._chooser.refuse_uncompiled()
        for error in (*self._chooser.idle_filters(built), *idle.keys(self._done.values())):
            self._problems.add(error)
        self._problems.check()
        if all(target.kind.is_external for target in built):
            raise _nothing_to_build(list(targets.values()), declarations.tree.scopes[0])
        macros = self._chooser.macros_of(built)
        macros |= {module: macros.get(module, ()) + own for module, own in self._modules.macros.items()}
        return ResolvedProject(
            targets=targets,
            built=built,
            groups={
                group: [targets[name] for name in members]
                for group, members in registry.groups.items()
                if not group.startswith(NATIVE_PREFIX)
            },
            macros=macros,
            root=declarations.tree.scopes[0],
            excluded=declarations.expander.excluded,
        )

    def _unneeded(self, target: Declared) -> Skipped:
        why_not = f"no target that is built needs it ({self._diagnostics.where(target.at)})"
        return _skipped(target, target.reasons or [Reason(why_not)])

    def _read(self, path: str, parent: Scope | None = None, folder: str = "", prefix: str = "", depth: int = 0) -> None:
        """Add a recipe's targets. Its configure-time commands run now, as they may write more recipes."""
        for target in filter(runs_at_configure, self._declarations.read(path, parent, folder, prefix)):
            if self._problems.found:
                return
            if prefix == NATIVE_PREFIX and not self._writes_recipes(target.local_name):
                continue  # the native copy of a command runs only if a program needs it
            if target not in self._done:
                if target.keys.deps or target.keys.optional_deps:
                    self._registry.add_implicit_groups()
                self._walk(target)
            command = self._done[target]
            for output in command.outputs if isinstance(command, Target) else ():
                if os.path.basename(output) == RECIPE_NAME:
                    if depth >= MAX_GENERATED_DEPTH:
                        cause = f"recipes generate recipes past the limit of {MAX_GENERATED_DEPTH} levels"
                        raise UserError(cause, target.at, "stop the generator from writing itself")
                    self._read(output, target.scope, prefix=prefix, depth=depth + 1)

    def _writes_recipes(self, name: str) -> bool:
        command = self._done.get(self._registry.targets[name]) if name in self._registry.targets else None
        return isinstance(command, Target) and RECIPE_NAME in map(os.path.basename, command.outputs)

    def _for_build_machine(self, dep: Dep, command: Declared) -> Dep:
        """In a cross build, the program that a command runs is planned again, with all its deps, for this machine."""
        is_run = dep.target.kind.is_program and command.keys.run[:1] == (dep.target.local_name,)
        if not is_run or dep.target.scope.is_native or not self._externals.compilers.machine().is_cross:
            return dep
        if not self._has_read_native:
            self._has_read_native = True
            self._read(f"{self._declarations.tree.scopes[0].folder}/{RECIPE_NAME}", prefix=NATIVE_PREFIX)
        return replace(dep, target=self._registry.native_twin(dep.target))

    def _walk(self, start: Declared) -> None:
        """Depth first, on a stack of its own, as chains of deps can be longer than Python's."""
        stack = {start: self._decide(start)}
        while stack:
            target, steps = next(reversed(stack.items()))
            try:
                dep = next(steps)
                if dep.target in stack:
                    chain = [each.name for each in stack]
                    cycle = " -> ".join([*chain[chain.index(dep.target.name) :], dep.target.name])
                    cause = f"targets depend on one another in a cycle: {cycle}"
                    raise UserError(cause, dep.written.at, "remove one of these deps")
                stack[dep.target] = self._decide(dep.target)
                continue
            except StopIteration as finished:
                self._done[target] = finished.value
            except UserError as error:
                self._problems.add(error)
                self._done[target] = _skipped(target, [Reason(error.cause)])
            del stack[target]

    def _reasons(self, target: Declared) -> Sequence[Reason]:
        """Why a target is skipped, as far as that is known."""
        decided = self._done.get(target, target)
        return () if isinstance(decided, Target) else decided.reasons

    def _built(self, deps: Sequence[Dep]) -> tuple[Target, ...]:
        return tuple({each: None for dep in deps if isinstance(each := self._done.get(dep.target), Target)})

    def _decide(self, target: Declared) -> Generator[Dep, None, Resolved]:
        """Yields each dep that must be decided first."""
        work = _Work(target, list(target.reasons or self._gates.target(target)), Selection())
        if work.reasons:
            return self._skip(work)
        work.deps = self._registry.deps_of(target)
        if target.keys.run and target.kind.generates and not runs_at_configure(target):
            work.deps = [self._for_build_machine(dep, target) for dep in work.deps]
        if target.keys.sources_from:
            yield from self._borrow_folder(work, target.keys.sources_from)
        # Externals come last, so that none is looked for on behalf of a target that is skipped anyway.
        for dep in work.deps:
            if dep.target not in self._done and not dep.target.kind.is_external:
                yield dep
        if target in self._declarations.expander.unfinished:
            asked = self._declarations.expander.outputs.folders_asked.get(target.name, ())
            yield from self._wait_for(work, [dep for dep in work.deps if dep.target.local_name in asked])
            target = work.target = self._declarations.expander.finish(target)
        if target.kind.compiles or target.kind.copies:
            self._choose_sources(work)
        yield from self._wait_for(work, work.deps)
        if bindings.TORCH in self._registry.targets and target.kind.compiles and not work.reasons:
            names = self._modules.parts_of_torch(target, work.selection.files, self._built(work.deps))
            parts = self._registry.implied(target, names)
            work.deps += parts
            yield from self._wait_for(work, parts)
        if target.kind.is_external and not work.reasons and (target.keys.find or not work.deps):
            yield from self._find(work)
        if work.reasons:
            return self._skip(work)
        return self._modules.finish(self._build(work)) if target.kind.is_module else self._build(work)

    def _wait_for(self, work: _Work, deps: Sequence[Dep]) -> Iterator[Dep]:
        for dep in deps:
            if dep.target not in self._done and not work.reasons:
                yield dep
            if dep.is_needed and isinstance(self._done.get(dep.target), Skipped):
                if dep.target in self._not_found and work.target.keys.required:
                    raise self._not_found[dep.target]
                work.reasons.append(self._spread(dep))

    def _skip(self, work: _Work) -> Skipped:
        selection = work.selection
        self._chooser.drop_all(work.target, selection, work.reasons)
        return replace(
            _skipped(work.target, work.reasons),
            why=work.why,
            deps=tuple({dep.target.name: None for dep in work.deps if not self._reasons(dep.target)}),
            skipped_deps=self._skipped_deps(work),
            dropped=selection.dropped,
            excluded=selection.excluded,
        )

    def _skipped_deps(self, work: _Work) -> tuple[str, ...]:
        return tuple({dep.target.name: None for dep in work.deps if isinstance(self._done.get(dep.target), Skipped)})

    def _build(self, work: _Work) -> Target:
        target, kind, selection = work.target, work.target.kind, work.selection
        public = Public(**merge(asdict(target.public), work.found.public)) if work.found else target.public
        deps = public_deps = self._built(work.deps)
        if not kind.deps_are_public:
            public_deps = self._built([dep for dep in work.deps if dep.written in public.deps]) if public.deps else ()
        command = self._commands.plan(target, deps) if kind.generates else _NO_COMMAND
        runs = self._runs.plan(target, deps) if kind.runs_as else _NO_RUNS
        if kind.is_library and not kind.compiles:
            self._chooser.check_for_sources(target, selection, deps)
        return Target(
            name=target.name,
            at=target.at,
            kind=kind,
            keys=target.keys,
            scope=target.scope,
            names=target.names,
            public=public,
            why=work.why + runs.why,
            deps=deps,
            public_deps=public_deps,
            skipped_deps=self._skipped_deps(work) if len(deps) < len(work.deps) else (),
            files=selection.files,
            embedded=selection.embedded,
            embeds=work.embeds,
            dropped=selection.dropped or (),
            excluded=selection.excluded or (),
            folder=work.found.folder if work.found else "",
            inputs=command.inputs or runs.inputs or (list(selection.copies.values()) if selection.copies else ()),
            mentions=command.mentions,
            outputs=command.outputs,
            job=command.job,
            runs=runs.runs,
            copies=selection.copies or runs.copies,
        )

    def _spread(self, dep: Dep) -> Reason:
        first, where = self._reasons(dep.target)[0], self._diagnostics.where(dep.written.at)
        root_cause = first.text.partition(", which is skipped: ")[2] or first.text
        return Reason(f"needs {dep.target.name} ({where}), which is skipped: {root_cause}", first.hint)

    def _borrow_folder(self, work: _Work, name: Text) -> Iterator[Dep]:
        owner = self._registry.targets.get(name)
        if owner is None:
            raise UserError(f"unknown external '{name}'", name.at, suggest(name, self._registry.known()))
        work.deps.append(Dep(owner, name, is_needed=True))
        if owner not in self._done:
            yield work.deps[-1]
        if isinstance(found := self._done[owner], Target):
            if not found.folder:
                raise UserError(f"'{name}' yields no folder", name.at, "find it by path, python_package, url or git")
            work.selection.folder = found.folder

    def _choose_sources(self, work: _Work) -> None:
        target, selection = work.target, work.selection
        commands, embeds = [], bool(target.keys.embed)
        for dep in work.deps:
            if dep.target.kind.generates:
                commands.append(dep)
            embeds |= dep.target.kind.product is Product.DEVICE_BINARIES
        work.embeds = embeds and target.kind.product not in (Product.DEVICE_BINARIES, Product.INSTALLED_FILES)
        # Its sources may be files that only a skipped command or external would have given it.
        if commands and any(dep.is_needed and self._reasons(dep.target) for dep in commands):
            return
        if selection.folder or not target.keys.sources_from:
            generators = self._built(commands) if commands else ()
            if target.kind.checks_headers:
                for library in self._built(work.deps)[-1:]:
                    languages = {file.language for file in library.files}
                    selection.user_language = languages.pop() if len(languages) == 1 else ""
                    generators += tuple(dep for dep in library.public_deps if dep.kind.generates)
            if bindings.TORCH in self._registry.targets:
                selection.languages = self._hipified.languages(work.deps, self._built(work.deps))
            self._chooser.choose(target, selection, generators)
            if selection.languages:
                selection.files = self._hipified.translate(selection.files, self._built(work.deps))
            if not selection.copies and (selection.dropped or not selection.files):
                work.reasons += self._reasons_if_empty(work)
            if target.kind.must_not_compile and len(selection.files) != 1 and not work.reasons:
                cause = f"a test that must not compile has one source, and '{target.name}' has {len(selection.files)}"
                raise UserError(cause, target.at, "make a test of each, as with `foreach`")

    def _reasons_if_empty(self, work: _Work) -> list[Reason]:
        target, keys, selection = work.target, work.target.keys, work.selection
        own_file = self._chooser.own_file(target)
        # A `foreach` target is skipped if its own file is dropped, whatever else it compiles.
        dropped = [each for each in selection.dropped if each[0] == own_file]
        if not dropped:
            dropped = selection.dropped
            parts = [d for d in work.deps if not self._reasons(d.target) and not is_built_in(d.target)]
            if selection.files or (not keys.sources and (selection.embedded or (parts and not dropped))):
                return []
        if not keys.sources and not keys.embed and not work.deps and keys.on_empty != "keep":
            raise UserError(f"the target '{target.name}' has no sources", target.at, "list them under `sources`")
        causes = list(dict.fromkeys(reason for _, reasons in dropped for reason in reasons))
        causes = causes or [self._spread(dep) for dep in work.deps if self._reasons(dep.target)]
        if keys.on_empty == "error":
            cause = f"'{target.name}' has no source left" + (f": {some((c.text for c in causes), 3)}" if causes else "")
            raise UserError(cause, target.at, next((f"try {c.hint}" for c in causes if c.hint), "check its sources"))
        if keys.on_empty == "keep" and target.kind.is_library:
            return []
        subject = f"{os.path.basename(dropped[0][0])} " if len(dropped) == 1 else ""
        reasons = [Reason(f"has no source left: {subject}{cause.text}", cause.hint) for cause in causes[:5]]
        return reasons or [Reason(f"{FINDS_NO_SOURCE} ({self._diagnostics.where(target.at)})")]

    def _find(self, work: _Work) -> Iterator[Dep]:
        target = work.target
        if not target.keys.find and not builtins.is_builtin(target.name):
            raise UserError(f"the external '{target.name}' has no `find`", target.at, "list the ways to find it")
        try:
            externals = self._native_externals if target.scope.is_native else self._externals
            work.found = found = externals.find(target.name, target.keys.find, target.names)
        except NotFound as tried:
            work.reasons.append(self._skip_missing(target, tried))
            return
        if found.recipe:
            work.deps += self._read_recipe_of(target, found, found.recipe)
        names = found.public.get("deps", ())
        registry = self._registry
        work.deps += (
            registry.look_up(target, names, is_needed=True) if target.keys.find else registry.implied(target, names)
        )
        for dep in work.deps:
            if dep.target not in self._done:
                yield dep
            if dep.is_needed and self._reasons(dep.target):
                work.reasons.append(self._spread(dep))

    def _read_recipe_of(self, external: Declared, found: Found, recipe: Text) -> Iterator[Dep]:
        """Yields the recipe's targets that the external stands for: those that it names, or every library."""
        prefix = f"{external.name}::"
        self._read(str(recipe), folder=found.folder, prefix=prefix)
        self._problems.check()
        own = {name[len(prefix) :]: each for name, each in self._registry.targets.items() if name.startswith(prefix)}
        for name in found.targets or [text_at(name, recipe.at) for name, each in own.items() if each.kind.is_library]:
            if name not in own:
                cause = f"{self._diagnostics.shown(recipe)} has no target '{name}'"
                raise UserError(cause, name.at, suggest(name, own))
            yield Dep(own[name], name, is_needed=bool(found.targets))

    def _skip_missing(self, target: Declared, tried: NotFound) -> Reason:
        cause = f"the external '{target.name}' was not found: {tried}"
        if self._externals.all_are_required:
            raise UserError(cause, target.at, "install it; --strict allows no missing external")
        if target.keys.required and not isinstance(tried, builtins.NoCompiler):
            hint = "install it, or add another way under `find`; `required: false` skips its users instead"
            self._not_found[target] = UserError(cause, target.at, hint if target.keys.find else "install it")
        self._diagnostics.note(cause)
        return Reason(f"{cause} ({self._diagnostics.where(target.at)})", f"install {target.name}")


def _skipped(it: TargetBase, reasons: Sequence[Reason]) -> Skipped:
    return Skipped(it.name, it.at, it.kind, it.keys, it.scope, it.names, it.public, it.why, reasons)


def _nothing_to_build(targets: Sequence[Resolved], root: Scope) -> UserError:
    skipped = [target for target in targets if isinstance(target, Skipped) and not target.kind.is_external]
    if not skipped:
        return UserError("the project has no targets", root.at, "add one under `targets`, or `include` other recipes")
    lines = "".join(f"\n  {target.name}: {target.reasons[0].text}" for target in skipped[:8])
    hints = dict.fromkeys(reason.hint for target in skipped for reason in target.reasons if reason.hint)
    cause = f"nothing is left to build: {count(len(skipped), 'target')} skipped{lines}"
    return UserError(cause, skipped[0].at, f"try {' or '.join(list(hints)[:3])}" if hints else "check those lines")
