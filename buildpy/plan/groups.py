"""Gives each name one meaning: a target or a group."""

from collections.abc import Iterable

from buildpy.errors import UserError
from buildpy.plan.model import Target
from buildpy.prepare import builtins
from buildpy.prepare.context import Context

BUILT_IN = ("all", "tests", "benchmarks")
COMMANDS = ("check", "install", "clean", "build.ninja")
_GROUP_OF_KIND = {"test": "tests", "benchmark": "benchmarks"}
_RESERVED = frozenset((*BUILT_IN, *COMMANDS))


class Registry:
    def __init__(self, context: Context) -> None:
        self._context = context
        self.targets: dict[str, Target] = {}
        self.groups: dict[str, dict[str, None]] = {name: {} for name in BUILT_IN}

    def add(self, targets: Iterable[Target]) -> None:
        for target in targets:
            name = target.name
            if name in _RESERVED:
                hint = f"{', '.join(sorted(_RESERVED))} exist by themselves; choose another name"
                self._context.problems.add(UserError(f"a target cannot be named '{name}'", target.at, hint))
            elif (other := self.targets.setdefault(name, target)) is not target:
                self._share_name(other, target)
            for group in target.keys.groups:
                if group in COMMANDS:
                    hint = "tests are run by `check`, and `install: true` installs a target"
                    self._context.problems.add(UserError(f"a group cannot be named '{group}'", group.at, hint))
                members = self.groups.setdefault(target.scope.prefix + group, {})
                if self.targets.get(name) is target:
                    members[name] = None

    def _share_name(self, first: Target, second: Target) -> None:
        if not first.reasons and not second.reasons:
            hint = f"the other is at {self._context.where(first.at)}; at most one may pass its `when`"
            if first.at is second.at:
                hint = "put each axis, and the file, in the name, as in 'k.${{ file.dotted }}.${{ axis }}'"
            self._context.problems.add(UserError(f"two targets are named '{first.name}'", second.at, hint))
        elif not second.reasons:
            self.targets[second.name] = second
            for group in first.keys.groups:
                self.groups[first.scope.prefix + group].pop(first.name, None)
        elif first.reasons:
            first.reasons = list(dict.fromkeys([*first.reasons, *second.reasons]))

    def add_implicit_groups(self) -> None:
        for name, target in self.targets.items():
            keys = target.keys
            for group in keys.groups:
                if (other := self.targets.get(target.scope.prefix + group)) is not None:
                    hint = f"the target is at {self._context.where(other.at)}; rename one of them"
                    self._context.problems.add(UserError(f"'{group}' names both a group and a target", group.at, hint))
            if target.scope.prefix:
                continue
            if keys.build_by_default and keys.kind != "external":
                self.groups["all"][name] = None
            if keys.kind in _GROUP_OF_KIND:
                self.groups[_GROUP_OF_KIND[keys.kind]][name] = None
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
        """`ninja test-NAME` must mean one thing."""
        for name in [*self.targets, *self.groups]:
            if name.startswith("test-") and any(each.keys.kind == "test" for each in self.members(name[5:])):
                hint = f"`ninja {name}` runs the tests of '{name[5:]}'; rename one of them"
                self._context.problems.add(UserError(f"the name '{name}' is taken", self.members(name)[0].at, hint))

    def members(self, name: str) -> list[Target]:
        return [self.targets[name]] if name in self.targets else [self.targets[n] for n in self.groups.get(name, ())]

    def known(self) -> list[str]:
        return [name for name in (*self.targets, *self.groups) if "::" not in name] + list(builtins.NAMES)
