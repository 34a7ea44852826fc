"""Judges `when`, `dtypes` and arch selectors. Each refusal names its line and the flag that would lift it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msgspec import Struct

from buildpy.errors import Place, UserError, some, suggest
from buildpy.gpu.arch import AMD_GENERIC, AMD_GPUS, NVIDIA_GPUS, Amd, Arch, Nvidia
from buildpy.gpu.narrow import Narrowed, narrow
from buildpy.gpu.selector import NvidiaSelector, Selector, selector_of
from buildpy.plan.model import Reason
from buildpy.prepare.archs import MISSING, language_of
from buildpy.prepare.context import Context
from buildpy.prepare.scope import Scope
from buildpy.recipe import expression
from buildpy.recipe.document import Text
from buildpy.recipe.expression import Expression, Names
from buildpy.recipe.keys import BUILD_TYPES, FileKeys
from buildpy.recipe.values import Limit

_VENDORS = {"cuda": "NVIDIA", "hip": "AMD"}
_ARCH_NAMES = {"archs", "has_arch", "cuda", "hip"}


class Verdict(Struct, frozen=True, gc=False):
    archs: tuple[Arch, ...] = ()
    reasons: tuple[Reason, ...] = ()
    why: tuple[str, ...] = ()


class Gates:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._verdicts: dict[tuple[object, ...], Verdict] = {}
        self._narrowed: dict[tuple[object, ...], Narrowed] = {}

    def check_names(self, values: Mapping[str, Any], scope: Scope) -> None:
        """Refuse an arch or a dtype that does not exist, even where nothing is built with it."""
        for limit in values.get("dtypes", ()):
            for text in limit.written:
                scope.dtypes.parse(text, text.at)
        for key in ("archs", "exclude_archs", "tuned_for"):
            for limit in values.get(key, ()):
                for text, entry in zip(limit.written, limit.parsed, strict=True):
                    self._check_selector(text, selector_of(entry) if key == "tuned_for" else entry)

    def _check_selector(self, text: Text, selector: Selector) -> None:
        compilers = self._context.compilers
        if isinstance(selector, NvidiaSelector):
            gpu = selector.low
            if gpu == selector.high and gpu not in NVIDIA_GPUS and gpu not in getattr(compilers.nvcc(), "gpus", ()):
                hint = f"the known ones are {some(NVIDIA_GPUS, 99)}; a range such as {gpu}.. can name a later one"
                raise UserError(f"unknown arch '{text}'", text.at, hint)
        elif not (selector.pattern in AMD_GENERIC or any(selector.covers(Amd(name)) for name in AMD_GPUS)):
            known = getattr(compilers.hip(), "processors", ())
            if not any(selector.covers(Amd(name)) for name in known) and not set(selector.pattern) & set("*?"):
                raise UserError(f"unknown arch '{text}'", text.at, suggest(text, [*AMD_GPUS, *known]))

    def conditions(self, conditions: Sequence[Text], names: Names) -> list[Reason]:
        """Only the first that fails is reported, as a later one may rely on it."""
        for text in conditions:
            test = expression.condition(text)
            values = test.bind(names, text.at)
            if not expression.is_true(test.apply(values, text.at)):
                hint = next(self._remedies(test, values, text.at), "")
                return [Reason(f"needs `{text.strip()}`, which is false ({self._context.where(text.at)})", hint)]
        return []

    def _remedies(self, test: Expression, values: dict[str, Any], at: Place) -> Iterator[str]:
        """Flags that make a condition true, found by trying them; failing that, the flags that bear on it."""
        declared = self._context.options.declared
        for flag, change in self._changes(values):
            try:
                if expression.is_true(test.apply({**values, **change}, at)):
                    yield flag
            except UserError:
                continue
        flags = [f"-D {name}" for name in values if name in declared]
        flags += ["--archs"] * bool(values.keys() & _ARCH_NAMES) + ["--dtypes"] * ("dtypes" in values)
        if flags:
            yield f"another value of {' or '.join(flags)}"

    def _changes(self, values: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
        options = self._context.options
        singles: list[tuple[str, dict[str, Any]]] = []
        for name, value in values.items():
            option = options.declared.get(name) if options.values.get(name) is value else None
            if option and option.type == "bool":
                singles.append((f"-D {name}={'off' if value else 'on'}", {name: not value}))
            elif option and option.type == "list":
                singles += [(f"-D {name}={','.join([*value, c])}", {name: [*value, c]}) for c in option.choices]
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
        off: dict[str, Place] = {}
        for limit in limits:
            for text in limit.written:
                dtype = scope.dtypes.parse(text, text.at)
                if dtype not in scope.enabled_dtypes:
                    off.setdefault(dtype, limit.at)
        hint = f"--dtypes {','.join([*(self._context.asked_dtypes or ()), *off])}"
        return [Reason(f"needs dtype {dtype} ({self._context.where(at)})", hint) for dtype, at in off.items()]

    def archs(self, language: str, keys: FileKeys, at: Place) -> Verdict:
        """The archs of a GPU source. For anything else, just whether some requested GPU passes its selectors."""
        on_gpu = language in _VENDORS
        if not (on_gpu or keys.archs or keys.exclude_archs):
            return _HOST
        question = (language if on_gpu else "", keys.archs, keys.exclude_archs, keys.tuned_for if on_gpu else ())
        verdict = self._verdicts.get(question)
        if verdict is None:
            verdict = self._verdicts[question] = self._narrow(*question)
        if verdict.reasons and on_gpu and not self._context.requested.of(language):
            cause, hint = f"no {_VENDORS[language]} arch is requested", verdict.reasons[0].hint
            if language in self._context.requested.missing:
                cause, hint = MISSING[language]
            return Verdict(reasons=(Reason(f"is {language.upper()}, and {cause} ({self._context.where(at)})", hint),))
        return verdict

    def _narrow(
        self, language: str, only: Sequence[Limit], excluded: Sequence[Limit], tuned: Sequence[Limit]
    ) -> Verdict:
        context, requested = self._context, self._context.requested
        lists = (
            [each.parsed for each in only],
            [each.parsed for each in excluded],
            [a for t in tuned for a in t.parsed],
        )
        question = (language, *map(tuple, lists))  # many targets write the same selectors, each on its own line
        if question not in self._narrowed:
            self._narrowed[question] = narrow(requested.of(language), *lists, requested.nvidia_gpus)
        result = self._narrowed[question]
        layers = [*(("archs", each) for each in only), *(("exclude_archs", each) for each in excluded)]
        layers += [("tuned_for", each) for each in tuned[-1:]]
        why = [
            (
                f"{key} {limit} rules out {some(lost, 9) or 'none'} ({context.where(limit.at)})",
                lost,
            )
            for (key, limit), lost in zip(layers, result.lost, strict=False)
        ]
        if result.archs:
            if language == "cuda":
                self._check_support(result.archs, layers)
            return Verdict(result.archs if language else (), (), tuple(text for text, _ in why))
        known = requested.nvidia_gpus or [gpu for gpu in NVIDIA_GPUS if gpu >= 75]
        candidates: list[Arch] = [Nvidia(gpu) for gpu in known if language != "hip"]
        candidates += [Amd(name) for name in AMD_GPUS] * (language != "cuda")
        example = next((gpu for gpu in candidates if narrow([gpu], *lists, requested.nvidia_gpus).archs), None)
        hint = f"--archs {','.join(map(str, [*requested.archs, example]))}" if example else ""
        if layers and example and language_of(example) in requested.missing:
            cause, hint = MISSING[language_of(example)]
            return Verdict(reasons=(Reason(f"needs {example}, and {cause} ({context.where(layers[0][1].at)})", hint),))
        texts = [text for text, lost in why if lost] or [f"no arch is requested for {text}" for text, _ in why] or [""]
        return Verdict(reasons=tuple(Reason(text, hint) for text in texts))

    def _check_support(self, archs: Sequence[Arch], layers: list[tuple[str, Limit]]) -> None:
        tool = self._context.compilers.nvcc()
        for arch in archs:
            if tool and isinstance(arch, Nvidia) and not tool.supports(arch):
                hint = 'the suffix f needs CUDA 12.9; guard it with when: cuda_version >= "12.9"'
                raise UserError(f"nvcc {tool.version} cannot compile for {arch}", layers[0][1].at, hint)


_HOST = Verdict()
