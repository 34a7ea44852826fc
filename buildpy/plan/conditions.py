"""Decides whether a target or source passes its `when`, `dtypes` and arch selectors.

Each reason for leaving one out names the recipe's line, and the flag that would bring it back.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msgspec import Struct

from buildpy.errors import Place, UserError, some
from buildpy.gpu.arch import Arch, check_features, example_gpus, normalize
from buildpy.gpu.narrow import Narrowed, narrow
from buildpy.gpu.selector import Selector, check_unfamiliar, is_familiar, selector_of
from buildpy.plan.archs import ArchRequest
from buildpy.plan.model import Declared, Reason
from buildpy.plan.names.global_names import SET_BY_ARCHS
from buildpy.plan.scope import Scope
from buildpy.recipe.diagnostics import Diagnostics
from buildpy.recipe.document import Text
from buildpy.recipe.expressions import expression
from buildpy.recipe.expressions.comparable import Captured
from buildpy.recipe.expressions.expression import Expression, Names
from buildpy.recipe.keys import BUILD_TYPES, FileKeys
from buildpy.recipe.values import Limit
from buildpy.settings.choices import Choices
from buildpy.settings.compilers import Compilers
from buildpy.toolchains.languages import GPU_LANGUAGES, language_of

SELECTORS = ("archs", "exclude_archs", "tuned_for")


class Verdict(Struct, frozen=True, gc=False):
    archs: tuple[Arch, ...] = ()
    reasons: tuple[Reason, ...] = ()
    why: tuple[str, ...] = ()


class Requirements:
    def __init__(self, choices: Choices, archs: ArchRequest, compilers: Compilers, diagnostics: Diagnostics) -> None:
        self._choices, self._archs, self._compilers, self._where = choices, archs, compilers, diagnostics.where
        self._verdicts: dict[tuple[object, ...], Verdict] = {}
        self._compilable: set[tuple[object, ...]] = set()
        self._narrowed: dict[tuple[object, ...], Narrowed] = {}
        # The last reason made for each condition, with the values that it was for. One may fail for thousands of files.
        self._refusals: dict[Place, tuple[tuple[object, ...], dict[str, Any], Reason]] = {}

    def check_names(self, values: Mapping[str, Any], scope: Scope, *, are_used: bool) -> None:
        """Refuse an arch or a dtype that does not exist, even where nothing is built with it.

        Only a `when` excuses an arch, which may be one of a later compiler: `are_used` says that none is false.
        """
        for limit in values.get("dtypes", ()):
            for text in limit.written:
                scope.dtypes.parse(text, text.at)
        for key in ("archs", "exclude_archs", "tuned_for", "fixed_archs") if are_used else ():
            for limit in values.get(key, ()):
                for text, entry in zip(limit.written, limit.parsed, strict=True):
                    self._check_selector(text, selector_of(entry) if key in ("tuned_for", "fixed_archs") else entry)

    def _check_selector(self, text: Text, selector: Selector) -> None:
        if not is_familiar(selector):
            tool = self._compilers.gpu(language_of(selector).name)
            check_unfamiliar(selector, text, text.at, tool.archs() if tool else ())

    @property
    def archs_are_known(self) -> bool:
        return self._archs.is_known

    def target(self, target: Declared) -> list[Reason]:
        """The reasons to skip a whole target for its dtypes and selectors."""
        keys = target.keys
        if not (keys.dtypes or keys.archs or keys.exclude_archs):
            return []
        verdict = self.archs("", keys, target.at)
        return [*self.dtypes(keys.dtypes, target.scope), *verdict.reasons]

    def conditions(self, conditions: Sequence[Text], names: Names) -> list[Reason]:
        """The reason for the first `when` that fails. Later ones are not evaluated, as they may rely on it."""
        for text in conditions:
            test = expression.condition(text)
            values = test.bind(names, text.at)
            if not expression.is_true(test.apply(values, text.at)):
                known = self._refusals.get(text.at)
                if not known or known[0] != (text, *map(id, values.values())):
                    known = (text, *map(id, values.values())), values, self._refusal(text, test, values)
                    self._refusals[text.at] = known
                return [known[2]]
        return []

    def _refusal(self, text: Text, test: Expression, values: dict[str, Any]) -> Reason:
        hint = next(self._hints(test, values, text.at), "")
        captures = "".join(f" for {name} {value}" for name, value in values.items() if isinstance(value, Captured))
        return Reason(f"needs `{text.strip()}`, which is false{captures} ({self._where(text.at)})", hint)

    def _hints(self, test: Expression, values: dict[str, Any], at: Place) -> Iterator[str]:
        """Flags that make a condition true, found by trying them; failing that, the flags that bear on it."""
        declared = self._choices.options.declared
        for flag, change in self._changes(values):
            try:
                if expression.is_true(test.apply({**values, **change}, at)):
                    yield flag
            except UserError:
                continue
        flags = [f"-D {name}" for name in values if name in declared]
        if values.keys() & SET_BY_ARCHS:
            flags.append("--archs")
        if "dtypes" in values:
            flags.append("--dtypes")
        if flags:
            yield f"another value of {' or '.join(flags)}"

    def _changes(self, values: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
        options = self._choices.options
        singles: list[tuple[str, dict[str, Any]]] = []
        for name, value in values.items():
            option = options.declared.get(name) if options.values.get(name) is value else None
            if option and option.type == "bool":
                singles.append((f"-D {name}={'off' if value else 'on'}", {name: not value}))
            elif option and option.type == "list":
                more = option.choices or [str(each) for each in values.values() if isinstance(each, Captured)]
                singles += [(f"-D {name}={','.join([*value, c])}", {name: [*value, c]}) for c in more]
            elif option:
                singles += [(f"-D {name}={choice}", {name: choice}) for choice in option.choices]
            elif name == "build_type":
                singles += [(f"--build-type {each}", {name: each}) for each in BUILD_TYPES]
        yield from singles
        few = singles[:20]
        yield from (
            (f"{a} {b}", x | y) for i, (a, x) in enumerate(few) for b, y in few[i + 1 :] if x.keys() != y.keys()
        )

    def dtypes(self, limits: Sequence[Limit], scope: Scope) -> list[Reason]:
        off: dict[tuple[str, ...], Place] = {}  # one dtype of each key is needed
        for limit in limits:
            dtypes = [scope.dtypes.parse(text, text.at) for text in limit.written]
            for choice in [tuple(dtypes)] if limit.one_is_enough else zip(dtypes):
                if not any(dtype in scope.enabled_dtypes for dtype in choice):
                    off.setdefault(choice, limit.at)
        if not off:
            return []
        hint = f"--dtypes {','.join([*(self._choices.asked_dtypes or ()), *{choice[0]: 0 for choice in off}])}"
        return [Reason(f"needs dtype {' or '.join(choice)} ({self._where(at)})", hint) for choice, at in off.items()]

    def archs(self, language: str, keys: FileKeys, at: Place, *, is_dropped: bool = False) -> Verdict:
        """The archs of a GPU source. For anything else, just whether some requested GPU passes its selectors.

        A source that `is_dropped` for another reason may name archs that this compiler lacks.
        """
        on_gpu = language in GPU_LANGUAGES
        if not (on_gpu or keys.archs or keys.exclude_archs):
            return _HOST
        question = (language if on_gpu else "", keys.archs, keys.exclude_archs, keys.tuned_for if on_gpu else ())
        verdict = self._verdicts.get(question)
        if verdict is None:
            verdict = self._verdicts[question] = self._narrow(*question)
        if verdict.reasons and on_gpu and not self._archs.get().of(language):
            wanted = GPU_LANGUAGES[language]
            cause, hint = f"no {wanted.vendor} arch is requested", verdict.reasons[0].hint
            if wanted in self._archs.get().missing:
                cause, hint = wanted.missing, wanted.install_hint
                if self._choices.settings.python and not self._archs.get().archs:  # pip would hide a mere note
                    raise UserError(f"a source is {wanted.title}, and {cause}", at, hint)
            return Verdict(reasons=(Reason(f"is {wanted.title}, and {cause} ({self._where(at)})", hint),))
        if is_dropped or not verdict.archs:
            return verdict
        if keys.fixed_archs:
            return self._fixed(language, keys.fixed_archs[-1], verdict)
        if (limits := keys.archs or keys.exclude_archs or keys.tuned_for) and question not in self._compilable:
            self._compilers.need_gpu(language).check_selected(verdict.archs, limits[0].at)
            self._compilable.add(question)
        return verdict

    def fits_no_gpu(self, blocks: Sequence[Mapping[str, Any]]) -> bool:
        """Whether the selectors of some source sets would together rule out every request."""
        only, excluded, tuned = ([it.parsed for each in blocks for it in each.get(key, ())] for key in SELECTORS)
        requested, chosen = self._archs.get(), [arch for each in tuned for arch in each]
        known = requested.known_numbers
        gpus = (*requested.archs, *example_gpus(known))
        return not any(narrow([gpu], only, excluded, chosen, known).archs for gpu in gpus)

    def _fixed(self, language: str, limit: Limit, verdict: Verdict) -> Verdict:
        """Apply `fixed_archs`, which replaces the archs of a source that has passed its selectors."""
        archs = normalize(arch for arch in limit.parsed if language_of(arch).name == language)
        if not archs:
            return verdict
        check_features(archs, limit.at)
        for fault in filter(None, map(self._compilers.need_gpu(language).refusal, archs)):
            raise UserError(fault.cause, limit.at, fault.hint)
        return Verdict(archs, (), (*verdict.why, f"has fixed_archs {limit} ({self._where(limit.at)})"))

    def _narrow(
        self, language: str, only: Sequence[Limit], excluded: Sequence[Limit], tuned: Sequence[Limit]
    ) -> Verdict:
        requested = self._archs.get()
        lists = (
            [each.parsed for each in only],
            [each.parsed for each in excluded],
            [a for t in tuned for a in t.parsed],
        )
        question = (language, *map(tuple, lists))  # many targets write the same selectors, each on its own line
        if question not in self._narrowed:
            self._narrowed[question] = narrow(requested.of(language), *lists, requested.known_numbers)
        result = self._narrowed[question]
        layers = [*(("archs", each) for each in only), *(("exclude_archs", each) for each in excluded)]
        layers += [("tuned_for", each) for each in tuned[-1:]]
        why = [
            (
                f"{key} {limit} rules out {some(lost, 9) or 'none'} ({self._where(limit.at)})",
                lost,
            )
            for (key, limit), lost in zip(layers, result.lost, strict=False)
        ]
        if result.archs:
            return Verdict(result.archs if language else (), (), tuple(text for text, _ in why))
        known = requested.known_numbers
        candidates = [gpu for gpu in example_gpus(known) if language in ("", language_of(gpu).name)]
        example = next((gpu for gpu in candidates if narrow([gpu], *lists, known).archs), None)
        hint = f"--archs {','.join(map(str, [*requested.archs, example]))}" if example else ""
        if layers and example and (wanted := language_of(example)) in requested.missing:
            text = f"needs {example}, and {wanted.missing} ({self._where(layers[0][1].at)})"
            return Verdict(reasons=(Reason(text, wanted.install_hint),))
        texts = [text for text, lost in why if lost] or [f"no arch is requested for {text}" for text, _ in why] or [""]
        return Verdict(reasons=tuple(Reason(text, hint) for text in texts))


_HOST = Verdict()
