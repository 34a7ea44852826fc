"""The planner's main walk: each target is decided after its deps, and a skip spreads to its users."""

import os
from collections.abc import Iterator, Sequence

from msgspec.structs import asdict

from buildpy.errors import UserError, count, some, suggest
from buildpy.plan import commands, rules
from buildpy.plan.expand import Expander
from buildpy.plan.finding import exclusion_reason
from buildpy.plan.gates import Gates
from buildpy.plan.groups import Registry
from buildpy.plan.model import COMPILING, Graph, Reason, Target
from buildpy.plan.sources import Chooser
from buildpy.prepare import builtins, externals
from buildpy.prepare.context import Context
from buildpy.prepare.packages import NotFound
from buildpy.prepare.scope import Scope, Tree
from buildpy.recipe.document import Text, text_at
from buildpy.recipe.keys import LIBRARIES, Public, TargetKeys, merge
from buildpy.store.layout import RECIPE_NAME

MOST_GENERATED_DEPTH = 10
Link = tuple[Target, Text, bool]  # a dep, the name that it was listed by, and whether its user is skipped without it


class Planner:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._tree, self._registry, self._gates = Tree(context), Registry(context), Gates(context)
        matcher = rules.Matcher()
        self._expander, self._chooser = Expander(context, self._gates, matcher), Chooser(context, self._gates, matcher)
        self._done: dict[Target, None] = {}  # each after its deps
        self._not_found: dict[Target, UserError] = {}  # the error, should a target need it

    def plan(self) -> Graph:
        context, registry = self._context, self._registry
        self._read(f"{context.root}/{RECIPE_NAME}")
        self._check_settings()
        registry.add_implicit_groups()
        registry.add_empty_groups(self._expander.empty_groups)
        registry.check_run_names()
        context.problems.check()
        for target in list(registry.targets.values()):
            if target not in self._done and target.keys.kind != "external":
                self._walk(target)
        context.problems.check()
        for target in registry.targets.values():
            if target not in self._done and not target.reasons:
                target.reasons = [Reason(f"no target that is built needs it ({context.where(target.at)})")]
        built = [target for target in self._done if not target.reasons]
        self._apply_macros(built)
        self._chooser.report()
        self._check_not_empty(built)
        groups = {name: registry.members(name) for name in registry.groups}
        excluded = [(path, exclusion_reason(context, exclusion)) for path, exclusion in self._expander.excluded]
        return Graph(registry.targets, built, groups, self._tree.scopes, excluded)

    def downloadable(self) -> list[Target]:
        """The externals that may need the network. Runs no generator."""
        targets = self._expander.expand(self._tree.add(f"{self._context.root}/{RECIPE_NAME}"))
        self._context.problems.check()
        return [
            t for t in targets if not t.reasons and any("url" in way.node or "git" in way.node for way in t.keys.find)
        ]

    def _read(self, path: str, parent: Scope | None = None, folder: str = "", prefix: str = "", depth: int = 0) -> None:
        """Add a recipe's targets. Its configure-time commands run now, as they may write more recipes."""
        context = self._context
        scopes = []
        with context.problems:
            scopes = self._tree.add(path, parent, folder=folder, prefix=prefix)
        targets = self._expander.expand(scopes)
        self._registry.add(targets)
        for target in targets:
            if target.keys.kind == "external":
                for way in target.keys.find:
                    with context.problems:
                        externals.check_way(way)
            elif target.keys.run and target.keys.at == "configure" and not context.problems.found:
                if target not in self._done:
                    if target.keys.deps or target.keys.optional_deps:
                        self._registry.add_implicit_groups()
                    self._walk(target)
                for output in target.outputs if not target.reasons else ():
                    if os.path.basename(output) == RECIPE_NAME:
                        if depth >= MOST_GENERATED_DEPTH:
                            cause = f"recipes generate recipes past the limit of {MOST_GENERATED_DEPTH} levels"
                            raise UserError(cause, target.at, "stop the generator from writing itself")
                        self._read(output, target.scope, prefix=prefix, depth=depth + 1)

    def _check_settings(self) -> None:
        context = self._context
        with context.problems:
            context.options.check(context.changes.options)
        vocabularies = list({id(scope.dtypes): scope.dtypes for scope in self._tree.scopes}.values())
        for name in context.asked_dtypes or ():
            if not any(each.knows(name) for each in vocabularies):
                with context.problems:
                    vocabularies[0].parse(name, getattr(name, "at", None))

    def _walk(self, start: Target) -> None:
        """Depth first, on a stack of its own, as chains of deps can be longer than Python's."""
        stack = {start: self._decide(start)}
        while stack:
            target, steps = next(reversed(stack.items()))
            try:
                dep, name = next(steps)
                if dep in stack:
                    chain = [each.name for each in stack]
                    cycle = " -> ".join([*chain[chain.index(dep.name) :], dep.name])
                    raise UserError(
                        f"targets depend on one another in a cycle: {cycle}", name.at, "remove one of these deps"
                    )
                stack[dep] = self._decide(dep)
                continue
            except StopIteration:
                pass
            except UserError as error:
                self._context.problems.add(error)
                target.reasons = [Reason(error.cause)]
            del stack[target]
            self._done[target] = None

    def _gate(self, target: Target) -> None:
        keys = target.keys
        if not target.reasons and (keys.dtypes or keys.archs or keys.exclude_archs):
            verdict = self._gates.archs("", keys, target.at)
            target.reasons = [*self._gates.dtypes(keys.dtypes, target.scope), *verdict.reasons]

    def _decide(self, target: Target) -> Iterator[tuple[Target, Text]]:
        """Yields each dep that must be decided first."""
        keys = target.keys
        self._gate(target)
        if target.reasons:
            self._chooser.drop_all(target)
            return
        links = self._links(target) if keys.deps or keys.optional_deps else []
        if keys.kind == "python_module":
            name = text_at("python", target.at)
            links.append((self._builtin(name), name, True))
        if keys.sources_from:
            yield from self._borrow_folder(target, keys.sources_from, links)
        # Externals come last, so that none is looked for on behalf of a target that is skipped anyway.
        for dep, name, _ in links:
            if dep not in self._done and dep.keys.kind != "external":
                yield dep, name
        if keys.kind in COMPILING:
            embeds = keys.embed or "device_binary" in [dep.keys.kind for dep, _, _ in links]
            target.embeds = bool(embeds) and keys.kind != "device_binary"
            generators = [dep for dep, _, _ in links if dep.keys.kind == "command" and not dep.reasons]
            blocked = any(needed and dep.reasons and dep.keys.kind == "command" for dep, _, needed in links)
            # Its sources may be files that only a skipped command or external would have given it.
            if not blocked and (target.folder or not keys.sources_from):
                self._chooser.choose(target, generators)
                if target.dropped or not target.files:
                    self._check_empty(target, links)
        for dep, name, needed in links:
            if dep not in self._done and not target.reasons:
                yield dep, name
            if needed and dep.reasons and dep in self._done:
                if dep in self._not_found and keys.required:
                    raise self._not_found[dep]
                target.reasons = [*target.reasons, self._spread(dep, name)]
        if keys.kind == "external" and not target.reasons and (keys.find or not links):
            yield from self._find(target, links)
        if links:
            target.deps = tuple({dep: None for dep, _, _ in links if not dep.reasons})
            target.skipped_deps = tuple({dep: None for dep, _, _ in links if dep.reasons and dep in self._done})
            public = keys.kind in ("external", "header_library")
            target.public_deps = tuple(
                d for d, name, _ in links if not d.reasons and (public or name in target.public.deps)
            )
        if target.reasons:
            self._chooser.drop_all(target)
        elif keys.kind == "command":
            commands.check_deps(target)
            commands.plan(self._context, target)
        elif keys.kind == "header_library":
            self._chooser.warn_of_sources(target)

    def _links(self, target: Target) -> list[Link]:
        registry, keys, prefix = self._registry, target.keys, target.scope.prefix
        links: list[Link] = []
        for names, needed in ((keys.deps, True), (keys.optional_deps, False)):
            for name in names:
                meant = prefix + name if prefix and registry.members(prefix + name) else name
                dep = registry.targets.get(meant)
                if dep is not None and (prefix or not dep.scope.prefix):
                    # `defaults` may name a library that they reach too.
                    if dep is not target or not any(
                        name is d for b in target.scope.defaults for d in b.values.get("deps", ())
                    ):
                        links.append((dep, name, needed))
                elif meant in registry.groups:
                    links += [(member, name, False) for member in registry.members(meant) if member is not target]
                elif builtins.is_builtin(name):
                    links.append((self._builtin(name), name, needed))
                else:
                    hint = suggest(name, registry.known(), "name a target or a group; a system library goes in `libs`")
                    self._context.problems.add(UserError(f"unknown dep '{name}'", name.at, hint))
        return links

    def _borrow_folder(self, target: Target, name: Text, links: list[Link]) -> Iterator[tuple[Target, Text]]:
        owner = self._registry.targets.get(name)
        if owner is None:
            raise UserError(f"unknown external '{name}'", name.at, suggest(name, self._registry.known()))
        links.append((owner, name, True))
        if owner not in self._done:
            yield owner, name
        if not owner.reasons and not (owner.folder and owner.keys.kind == "external"):
            raise UserError(f"'{name}' yields no folder", name.at, "find it by path, python_package, url or git")
        target.folder = owner.folder

    def _builtin(self, name: Text) -> Target:
        scope = self._tree.scopes[0]
        target = Target(name[:], name.at, TargetKeys(kind="external"), scope, scope)
        return self._registry.targets.setdefault(name[:], target)

    def _spread(self, dep: Target, name: Text) -> Reason:
        first = dep.reasons[0]
        root_cause = first.text.partition(", which is skipped: ")[2] or first.text
        return Reason(f"needs {dep.name} ({self._context.where(name.at)}), which is skipped: {root_cause}", first.hint)

    def _check_empty(self, target: Target, links: Sequence[Link]) -> None:
        keys, deps = target.keys, [dep for dep, _, _ in links]
        own_file = (getattr(target.names, "file", None) or [None])[0]
        if own_drop := [each for each in target.dropped if each[0] == own_file]:
            dropped = own_drop  # a `foreach` target is for its file, whatever else it compiles
        else:
            dropped = list(target.dropped)
            parts = [dep for dep in deps if not dep.reasons and not builtins.is_builtin(dep.name)]
            if target.files or (not keys.sources and (target.embedded or (parts and not dropped))):
                return
        if not keys.sources and not keys.embed and not deps and keys.on_empty != "keep":
            raise UserError(f"the target '{target.name}' has no sources", target.at, "list them under `sources`")
        causes = list(dict.fromkeys(reason for _, reasons in dropped for reason in reasons))
        causes = causes or [self._spread(dep, name) for dep, name, _ in links if dep.reasons]
        if keys.on_empty == "error":
            cause = f"'{target.name}' has no source left" + (f": {some((c.text for c in causes), 3)}" if causes else "")
            raise UserError(cause, target.at, next((f"try {c.hint}" for c in causes if c.hint), "check its sources"))
        if keys.on_empty == "keep" and keys.kind in LIBRARIES:
            return
        subject = f"{os.path.basename(dropped[0][0])} " if len(dropped) == 1 else ""
        target.reasons = [Reason(f"has no source left: {subject}{cause.text}", cause.hint) for cause in causes[:5]]
        target.reasons = target.reasons or [Reason(f"finds no source ({self._context.where(target.at)})")]

    def _find(self, target: Target, links: list[Link]) -> Iterator[tuple[Target, Text]]:
        context = self._context
        try:
            if not target.keys.find and not builtins.is_builtin(target.name):
                raise UserError(f"the external '{target.name}' has no `find`", target.at, "list the ways to find it")
            found = (
                externals.find(context, target.keys.find, target.names)
                if target.keys.find
                else externals.Found("built in", builtins.find(context, target.name))
            )
        except NotFound as tried:
            self._give_up(target, tried)
            return
        target.folder = found.folder
        target.why += (f"found by {found.how}",)
        target.public = Public(**merge(asdict(target.public), found.public))
        exported = [*found.public.get("deps", ())]
        if found.recipe:
            prefix = f"{target.name}::"
            self._read(found.recipe[:], folder=found.folder, prefix=prefix)
            context.problems.check()
            own = {
                name[len(prefix) :]: each for name, each in self._registry.targets.items() if name.startswith(prefix)
            }
            for name in found.targets or [
                text_at(n, found.recipe.at) for n, t in own.items() if t.keys.kind in LIBRARIES
            ]:
                if name not in own:
                    raise UserError(
                        f"{context.shown(found.recipe)} has no target '{name}'", name.at, suggest(name, own)
                    )
                links.append((own[name], name, bool(found.targets)))
        if exported:
            user = Target(target.name, target.at, TargetKeys(deps=tuple(exported)), target.scope, target.names)
            links += self._links(user)
        for dep, name, needed in links:
            if dep not in self._done:
                yield dep, name
            if needed and dep.reasons:
                target.reasons = [*target.reasons, self._spread(dep, name)]

    def _give_up(self, target: Target, tried: NotFound) -> None:
        context = self._context
        cause = f"the external '{target.name}' was not found: {tried}"
        target.reasons = [Reason(f"{cause} ({context.where(target.at)})", f"install {target.name}")]
        hint = "install it, or add another way under `find`; `required: false` skips its users instead"
        if context.settings.strict:
            raise UserError(cause, target.at, "install it; --strict allows no missing external")
        if target.keys.required and not isinstance(tried, builtins.NoCompiler):
            self._not_found[target] = UserError(cause, target.at, hint if target.keys.find else "install it")
        context.note(cause)

    def _apply_macros(self, built: Sequence[Target]) -> None:
        if macros := self._chooser.macros:
            for target in built:
                reaching = (*target.scope.filters, *target.keys.filters)
                target.macros = tuple(sorted({macro for rule in reaching for macro in macros.get(rule, ())}))

    def _check_not_empty(self, built: Sequence[Target]) -> None:
        if any(target.keys.kind != "external" for target in built):
            return
        skipped = [target for target in self._registry.targets.values() if target.keys.kind != "external"]
        if not skipped:
            at = self._tree.scopes[0].at
            raise UserError("the project has no targets", at, "add one under `targets`, or `include` other recipes")
        lines = "".join(f"\n  {target.name}: {target.reasons[0].text}" for target in skipped[:8])
        hints = dict.fromkeys(reason.hint for target in skipped for reason in target.reasons if reason.hint)
        cause = f"nothing is left to build: {count(len(skipped), 'target')} skipped{lines}"
        raise UserError(cause, skipped[0].at, f"try {' or '.join(list(hints)[:3])}" if hints else "check those lines")
