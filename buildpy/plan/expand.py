"""Expands recipe entries into declared targets: applies defaults, templates, `foreach`, `matrix` and `variants`."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import product
from math import prod
from typing import Any

from msgspec import Struct

from buildpy.errors import Problems, UserError, suggest
from buildpy.kinds import KINDS, Kind
from buildpy.plan import forms, variants
from buildpy.plan.conditions import Requirements
from buildpy.plan.files import FileFinder
from buildpy.plan.filters import Hit, Matcher
from buildpy.plan.forms import FILE_KEYS, KEYS_OF_KIND, TARGET_ONLY
from buildpy.plan.model import NO_PUBLIC_KEYS, Declared, Excluded, Reason
from buildpy.plan.names.output_of import Outputs
from buildpy.plan.names.target_names import Found, TargetNames
from buildpy.plan.scope import Scope
from buildpy.plan.variants import Choice
from buildpy.recipe.diagnostics import Diagnostics
from buildpy.recipe.document import Text, text_at
from buildpy.recipe.expressions import expression
from buildpy.recipe.keys import Public, TargetKeys
from buildpy.recipe.shapes import Block, Reader, merge
from buildpy.recipe.values import check_name, typed_value

MAX_TARGETS = 100_000
MAX_TEMPLATE_DEPTH = 50
_CHECKED_NAMES = ("archs", "exclude_archs", "tuned_for", "fixed_archs", "dtypes")

_Axis = list[tuple[Any, Block | None]]  # each value, and the settings that come with it


class _Entry(Struct):
    scope: Scope
    name: Text
    layers: tuple[Block, ...]  # the last is the entry's own
    files: Sequence[Found | None] = (None,)
    axes: dict[str, _Axis] | None = None
    variants: dict[Found | None, list[list[Choice]]] | None = None  # the axes in each file's text

    def count(self) -> int:
        if self.axes is None:
            return 1
        files = sum(prod(map(len, axes)) for axes in self.variants.values()) if self.variants else len(self.files)
        return files * prod(map(len, self.axes.values()))


class Expander:
    def __init__(
        self, finder: FileFinder, gates: Requirements, matcher: Matcher, outputs: Outputs, diagnostics: Diagnostics
    ) -> None:
        self.outputs = outputs
        self.unfinished: dict[Declared, tuple[_Entry, tuple[Choice, ...]]] = {}  # targets that call output_of
        self._finder, self._gates, self._matcher, self._diagnostics = finder, gates, matcher, diagnostics
        self._count = 0
        self._inherited: dict[Scope, tuple[Block, ...]] = {}
        self.excluded: list[Excluded] = []  # files that `exclude` kept from becoming targets
        self.empty_groups: list[str] = []  # the groups of entries that made no target

    def expand(self, scopes: Sequence[Scope]) -> list[Declared]:
        self.outputs.is_early = True
        try:
            targets = self._expand(scopes)
            for library in [each for each in targets if each.keys.check_headers and each.kind.is_library]:
                if not library.scope.prefix:
                    with self._diagnostics.problems:
                        targets.append(forms.header_check(library, self._defaults(library.scope)))
            return targets
        finally:
            self.outputs.is_early = False

    def finish(self, target: Declared) -> Declared:
        """An `unfinished` target with the real paths of its deps' files. Those deps must be decided."""
        assert isinstance(target.names, TargetNames)
        entry, variant = self.unfinished[target]
        return self._target(entry, tuple(target.names.layers), target.names, variant)

    def _expand(self, scopes: Sequence[Scope]) -> list[Declared]:
        problems = self._diagnostics.problems
        problems.check()  # a recipe that was not read whole would only give errors that follow from that
        entries, targets = [], []
        for scope in scopes:  # all are counted before any is made, so that too many are refused quickly
            for block in (*scope.filters, *scope.templates.values()):
                with problems:
                    self._gates.check_names(block.values, scope, are_used=False)
            for name, block in scope.targets:
                try:
                    entries.append(self._entry(scope, name, block))
                except UserError as error:
                    problems.add(error)
                if self._count > MAX_TARGETS:
                    cause = f"'{name}' takes the project past the limit of {MAX_TARGETS:,} targets"
                    problems.add(UserError(cause, name.at, "use fewer values in its matrix"))
                    problems.check()
        for entry in entries:
            try:
                if entry.axes is None:
                    names = TargetNames(entry.scope, self._finder, self.outputs, {}, None)
                    targets.append(self._target(entry, entry.layers, names))
                elif instances := list(self._instances(entry, entry.axes)):
                    if entry.files[0]:
                        self._check_foreach_keys(entry, instances)
                    targets += instances
                else:
                    named = (group for layer in entry.layers for group in layer.values.get("groups", ()))
                    self.empty_groups += (entry.scope.prefix + group for group in named)
            except UserError as error:
                problems.add(error)
        return targets

    def _entry(self, scope: Scope, name: Text, block: Block) -> _Entry:
        layers = (*self._templates(scope, block, {}, ()), block) if "extends" in block.node else (block,)
        if scope.defaults:
            kinds = [layer.values["kind"] for layer in layers if "kind" in layer.values]
            if not kinds or KINDS[kinds[-1]].compiles:
                layers = (self._inherited.get(scope) or self._defaults(scope)) + layers
        entry = _Entry(scope, name, layers)
        for layer in layers:
            if "foreach" in layer.node or "matrix" in layer.node:
                self._multiply(entry)
                break
        if "variants" in block.node and not any("foreach" in layer.node for layer in layers):
            raise UserError("`variants` needs `foreach`", block.place_of("variants"), "name the files to read with it")
        self._count += entry.count()
        return entry

    def _defaults(self, scope: Scope) -> tuple[Block, ...]:
        layers = tuple(each for block in scope.defaults for each in (*self._templates(scope, block, {}, ()), block))
        self._inherited[scope] = layers
        return layers

    def _templates(
        self, scope: Scope, block: Block, found: dict[Block, None], above: tuple[str, ...]
    ) -> dict[Block, None]:
        """The templates that a block extends, bases first, each once."""
        for name in block.resolve(scope, ["extends"]).get("extends", ()) if "extends" in block.node else ():
            if name not in scope.templates:
                raise UserError(f"unknown template '{name}'", name.at, suggest(name, scope.templates))
            if name in above:
                chain = " -> ".join((*above, name))
                raise UserError(f"templates extend one another in a cycle: {chain}", name.at, "remove this one")
            if len(above) > MAX_TEMPLATE_DEPTH:
                raise UserError(f"templates are nested past the limit of {MAX_TEMPLATE_DEPTH}", name.at, "merge some")
            template = scope.templates[name]
            if template not in found:
                self._templates(scope, template, found, (*above, name))[template] = None
        return found

    def _multiply(self, entry: _Entry) -> None:
        scope = entry.scope
        values: dict[str, Any] = {}
        for layer in entry.layers:
            merge(values, layer.resolve(scope, ["foreach", "matrix", "variants"]))
        if "foreach" in values:
            exclusions = []
            for layer in entry.layers:
                with suppress(UserError):  # an `exclude` that uses an axis is evaluated, and checked, for each target
                    exclusions += layer.resolve(scope, ["exclude"]).get("exclude", ())
            found: dict[str, Found] = {}
            for pattern in values["foreach"]:
                is_folder = pattern.endswith("/")
                start, paths = self._finder.folders(pattern) if is_folder else self._finder.expand(pattern)
                for path in paths:
                    if reason := self._finder.excluded_by(exclusions, path):
                        self.excluded.append((path, reason))
                    else:
                        found.setdefault(path, Found(text_at(path, pattern.at), start, is_folder))
            self._finder.refuse_misplaced(exclusions, scope.folder, list(found))
            entry.files = list(found.values())
            if search := values.get("variants"):
                if any(each.is_folder for each in found.values()):
                    raise UserError("`variants` reads files, and this `foreach` finds folders", search.at, "remove one")
                entry.variants = {each: variants.axes_of(path, search, self._finder) for path, each in found.items()}
        reader = Reader(scope.folder, Problems(), scope)
        entry.axes = {}
        for axis, written in values.get("matrix", ()):
            if not axis.isidentifier():
                raise UserError(
                    f"'{axis}' cannot name an axis", axis.at, "expressions need letters, digits and _ alone"
                )
            if isinstance(written, tuple):
                entry.axes[str(axis)] = [(typed_value(value, reader), settings) for value, settings in written]
            else:
                given = typed_value(written, reader)
                entry.axes[str(axis)] = [
                    (each, None) for each in (given if isinstance(given, list | dict) else [given])
                ]
            if not entry.axes[axis]:
                self._diagnostics.warn(f"the axis '{axis}' has no values, so '{entry.name}' makes no target", axis.at)

    def _instances(self, entry: _Entry, axes: dict[str, _Axis]) -> Iterator[Declared]:
        for file, choice in product(entry.files, product(*axes.values())):
            values = {axis: value for axis, (value, _) in zip(axes, choice, strict=True)}
            layers = entry.layers
            for _, settings in choice:
                if settings:
                    with_templates = self._templates(entry.scope, settings, dict.fromkeys(layers), ())
                    layers += (*with_templates, settings)[len(layers) :]
            for variant in product(*entry.variants[file]) if entry.variants else [()]:
                names = TargetNames(entry.scope, self._finder, self.outputs, values, file)
                yield self._target(entry, layers, names, variant)

    def _target(
        self, entry: _Entry, layers: tuple[Block, ...], names: TargetNames, variant: tuple[Choice, ...] = ()
    ) -> Declared:
        scope, name = entry.scope, entry.name
        if "${{" in name:
            name = text_at(expression.as_text(expression.expand(name, names), name), name.at)
        if variant:
            name = text_at(name + "".join(choice.suffix for choice in variant), name.at)
        names.name, names.layers = scope.prefix + check_name(name), layers
        conditions = [text for layer in layers if "when" in layer.values for text in layer.values["when"]]
        reasons: Sequence[Reason] = self._gates.conditions(conditions, names) if conditions else ()
        values: dict[str, Any] = {}
        exported: dict[str, Any] = {}

        def lay(layer: dict[str, Any]) -> None:
            for block in layer.get("public", ()):
                public = block.values if reasons else block.resolve(names)
                merge(exported, public)
                if "std" in public:  # a public `std` is only a minimum for the target itself
                    public = {key: value for key, value in public.items() if key != "std"}
                if "deps" in public and {*layer.get("deps", ())}.issuperset(public["deps"]):  # that gives their order
                    public = {key: value for key, value in public.items() if key != "deps"}
                merge(values, public)
            for block in layer.get("interface", ()):
                for_users = block.values if reasons else block.resolve(names)
                merge(exported, for_users)
                merge(values, {"deps": for_users.get("deps", ())})
            merge(values, layer)

        for layer in layers:
            # Other expressions may rely on the condition, so a target that fails it evaluates few of them.
            lay(layer.resolve(names, {*layer.values, "kind", "groups"}) if reasons else layer.resolve(names))
        hits: Sequence[Hit] = ()
        if file := names.file:
            filters = self._matcher.prepare((*scope.filters, *values.get("filters", ())), names)
            hits = filters.hits(file.path, scope.dtypes, is_folder=file.is_folder)
            for values_of_rule in self._target_keys(hits, names):
                lay(values_of_rule)
            if excluded := self._finder.excluded_by(values.get("exclude", ()), file.path):
                reasons = [*reasons, excluded]
        kind, own = KINDS.get(values.get("kind", "")), entry.layers[-1]
        if kind is None:
            raise UserError(f"the target '{name}' has no kind", name.at, f"add `kind:` with one of {', '.join(KINDS)}")
        if kind.runs_as and ("run" in values or "expect" in values) and not reasons:
            kind = forms.form_of(kind, values, own, names)
        elif kind.copies:
            values.setdefault("install", True)
        where = self._diagnostics.where
        why = [f"`{text.strip()}` holds ({where(text.at)})" for text in conditions]
        if file:
            reasons = self._take_file(file, kind, hits, names, values, reasons)
            why += [f"its folder matches the filter at {where(hit.rule.at)}" for hit in hits if file.is_folder]
        elif not own.node.keys() <= KEYS_OF_KIND[kind] and not any("kind" in layer.late for layer in layers):
            forms.refuse_useless_keys(own, [kind])  # with a kind that varies, another may have a use for them
        if variant:
            merge(values, {"defines": tuple((choice.define, choice.value) for choice in variant)})
            why += [f"is the variant with {each.define}={each.value} ({where(each.define.at)})" for each in variant]
        public = Public(**exported) if exported else NO_PUBLIC_KEYS
        if not values.keys().isdisjoint(_CHECKED_NAMES):
            self._gates.check_names(values, scope, are_used=not reasons)
        keys = TargetKeys(**values)
        target = Declared(names.name, name.at, kind, keys, scope, names, public, () if reasons else tuple(why), reasons)
        if kind.generates or keys.expect or keys.rdc or keys.lto:
            forms.refuse_keys_of_other_form(target, own)
        if keys.install and not kind.has_install_folder:
            forms.refuse_install_without_folder(target, own)
        if names.name in self.outputs.asked_early:
            self.unfinished[target] = entry, variant
        return target

    def _take_file(
        self,
        file: Found,
        kind: Kind,
        hits: Sequence[Hit],
        names: TargetNames,
        values: dict[str, Any],
        reasons: Sequence[Reason],
    ) -> Sequence[Reason]:
        """Add what `foreach` found to a target's `values`. Returns the reasons to skip the target."""
        if file.is_folder:
            names.folder_rules = {hit.rule for hit in hits}
        else:
            key = "inputs" if kind.generates or kind.is_script else "sources"
            # A template may add a main file to every test, which this one must not compile in place of its own.
            values[key] = (file.path, *(() if kind.must_not_compile else values.get(key, ())))
            if kind.compiles or kind.copies:
                return reasons
        for hit in hits:  # the file is not filtered as a source, so the filters apply to the target itself
            seen = names.with_file(file, hit.named)
            reasons = reasons or self._gates.conditions(hit.rule.values.get("when", ()), seen)
            keys = FILE_KEYS - {"when"} if kind.compiles else {"dtypes", "archs", "exclude_archs"}
            written = hit.rule.values if reasons else hit.rule.node
            merge(merge(values, hit.limits), hit.rule.resolve(seen, [key for key in written if key in keys]))
        return reasons

    def _check_foreach_keys(self, entry: _Entry, instances: Sequence[Declared]) -> None:
        """A filter may give some files another kind, so a key is a mistake only if no such kind has a use for it."""
        if any("kind" in layer.late for layer in entry.layers):
            return
        kinds = dict.fromkeys(target.kind for target in instances)
        for rule in (*entry.scope.filters, *instances[0].keys.filters):
            if "kind" in rule.late or "extends" in rule.late:
                return  # it may be any kind
            for block in (*self._templates(entry.scope, rule, {}, ()), rule):
                if "kind" in block.values:
                    kinds[KINDS[block.values["kind"]]] = None
        written = [layer.values["kind"] for layer in entry.layers if "kind" in layer.values]
        kinds.update((KINDS[name], None) for name in written[-1:])
        forms.refuse_useless_keys(entry.layers[-1], list(kinds))

    def _target_keys(self, hits: Sequence[Hit], names: TargetNames) -> Iterator[dict[str, Any]]:
        """A `foreach` target takes the target keys of the filters that its file matches."""
        for hit in hits:
            for template in self._templates(names.scope, hit.rule, dict.fromkeys(names.layers), ()):
                if template not in names.layers:
                    yield template.resolve(names)
            yield hit.rule.resolve(
                names.with_file(names.file, hit.named), [key for key in hit.rule.node if key in TARGET_ONLY]
            )
