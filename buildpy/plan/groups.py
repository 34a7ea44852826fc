"""The registry of targets and groups: refuses names that clash, and looks up each dep by name."""

from collections.abc import Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from buildpy.errors import UserError, suggest
from buildpy.externals import bindings, builtins
from buildpy.kinds import BUILT_IN_KIND, KINDS
from buildpy.plan.includes import RecipeTree
from buildpy.plan.model import NO_PUBLIC_KEYS, Declared, Resolved
from buildpy.plan.scope import NATIVE_PREFIX
from buildpy.recipe.diagnostics import Diagnostics
from buildpy.recipe.document import Text, text_at
from buildpy.recipe.keys import TargetKeys

BUILT_IN = ("all", *dict.fromkeys(kind.group for kind in KINDS.values() if kind.group))
COMMANDS = ("check", "install", "clean", "build.ninja")
_RESERVED = frozenset((*BUILT_IN, *COMMANDS))


class Dep(Struct, frozen=True, gc=False):
    target: Declared
    written: Text  # the name that it was listed by, which may be a group's
    is_needed: bool  # its user is skipped without it


class Registry:
    def __init__(self, tree: RecipeTree, diagnostics: Diagnostics) -> None:
        self._tree, self._diagnostics, self._problems = tree, diagnostics, diagnostics.problems
        self.targets: dict[str, Declared] = {}
        self.decided: dict[Declared, Resolved] = {}  # each after its deps
        self.groups: dict[str, dict[str, None]] = {name: {} for name in BUILT_IN}

    def add(self, targets: Iterable[Declared]) -> None:
        for target in targets:
            name = target.name
            if name in _RESERVED:
                hint = f"{', '.join(sorted(_RESERVED))} exist by themselves; choose another name"
                self._problems.add(UserError(f"a target cannot be named '{name}'", target.at, hint))
            elif (other := self.targets.setdefault(name, target)) is not target:
                self._share_name(other, target)
            for group in target.keys.groups:
                if group in COMMANDS:
                    hint = "tests are run by `check`, and `install: true` installs a target"
                    self._problems.add(UserError(f"a group cannot be named '{group}'", group.at, hint))
                members = self.groups.setdefault(target.scope.prefix + group, {})
                if self.targets.get(name) is target:
                    members[name] = None

    def _share_name(self, first: Declared, second: Declared) -> None:
        if not first.reasons and not second.reasons:
            hint = f"the other is at {self._diagnostics.where(first.at)}; at most one may pass its `when`"
            if first.at is second.at:
                hint = "put each axis, and the file, in the name, as in 'k.${{ file.dotted }}.${{ axis }}'"
            self._problems.add(UserError(f"two targets are named '{first.name}'", second.at, hint))
        elif not second.reasons:
            self.targets[second.name] = second
            for group in first.keys.groups:
                self.groups[first.scope.prefix + group].pop(first.name, None)
        elif first.reasons:
            self.targets[first.name] = replace(first, reasons=list(dict.fromkeys([*first.reasons, *second.reasons])))

    def add_implicit_groups(self) -> None:
        for name, target in self.targets.items():
            keys = target.keys
            for group in keys.groups:
                if (other := self.targets.get(target.scope.prefix + group)) is not None:
                    hint = f"the target is at {self._diagnostics.where(other.at)}; rename one of them"
                    self._problems.add(UserError(f"'{group}' names both a group and a target", group.at, hint))
            if target.scope.prefix:
                continue
            if keys.build_by_default and not target.kind.is_external:
                self.groups["all"][name] = None
            if target.kind.group:
                self.groups[target.kind.group][name] = None
            prefix = name.rpartition(".")[0]
            while prefix:
                if prefix not in self.targets and prefix not in COMMANDS:
                    self.groups.setdefault(prefix, {})[name] = None
                prefix = prefix.rpartition(".")[0]

    def add_empty_groups(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self.targets and name not in COMMANDS and not name.startswith("test-"):
                self.groups.setdefault(name, {})

    def check_run_names(self) -> None:
        """Refuse a target or group named test-NAME where that goal already runs the tests of NAME."""
        for name in [*self.targets, *self.groups]:
            if name.startswith("test-") and any(each.kind.is_test for each in self.members(name[5:])):
                hint = f"`ninja {name}` runs the tests of '{name[5:]}'; rename one of them"
                self._problems.add(UserError(f"the name '{name}' is taken", self.members(name)[0].at, hint))

    def members(self, name: str) -> list[Declared]:
        return [self.targets[name]] if name in self.targets else [self.targets[n] for n in self.groups.get(name, ())]

    def known(self) -> list[str]:
        return [name for name in (*self.targets, *self.groups, *bindings.NAMES) if "::" not in name] + [*builtins.NAMES]

    def deps_of(self, target: Declared) -> list[Dep]:
        deps = self.look_up(target, target.keys.deps, is_needed=True)
        if target.keys.optional_deps:
            deps += self.look_up(target, target.keys.optional_deps, is_needed=False)
        return deps + self.implied(target, target.kind.implied_deps) if target.kind.implied_deps else deps

    def implied(self, user: Declared, names: Sequence[str]) -> list[Dep]:
        """Built-in externals that a target gets without listing them."""
        written = [text_at(name, user.at) for name in names]
        return [Dep(self._builtin(name), name, is_needed=True) for name in written]

    def look_up(self, user: Declared, names: Sequence[Text], *, is_needed: bool) -> list[Dep]:
        prefix = user.scope.prefix
        deps: list[Dep] = []
        for name in names:
            meant = prefix + name if prefix and self.members(prefix + name) else name
            dep = self.targets.get(meant)
            if dep is not None and (prefix or not dep.scope.prefix):
                # `defaults` may name a library that they apply to as well.
                if dep is not user or not _is_from_defaults(name, user):
                    deps.append(Dep(dep, name, is_needed))
            elif meant in self.groups:
                deps += [Dep(member, name, is_needed=False) for member in self.members(meant) if member is not user]
            elif builtins.is_builtin(name):
                deps.append(Dep(self._builtin(name), name, is_needed))
            else:
                hint = suggest(name, self.known(), "name a target or a group; a system library goes in `libs`")
                self._problems.add(UserError(f"unknown dep '{name}'", name.at, hint))
        if user.scope.is_native:  # a group, or an external's recipe, may have led to the project's own targets
            deps = [replace(dep, target=self.native_twin(dep.target)) for dep in deps]
        return deps

    def native_twin(self, target: Declared) -> Declared:
        return self.targets.get(NATIVE_PREFIX + target.name, target)

    def _builtin(self, name: Text) -> Declared:
        if name not in self.targets:
            root, keys = self._tree.scopes[0], TargetKeys(kind=BUILT_IN_KIND.name, **builtins.keys_of(name))
            self.targets[str(name)] = Declared(str(name), name.at, BUILT_IN_KIND, keys, root, root, NO_PUBLIC_KEYS, ())
        return self.targets[name]


def _is_from_defaults(name: Text, user: Declared) -> bool:
    return any(name is written for block in user.scope.defaults for written in block.values.get("deps", ()))
