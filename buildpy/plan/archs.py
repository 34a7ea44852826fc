"""Decides the build's archs from flags, presets, variables and `default_archs`, and what the compilers support."""

from collections.abc import Sequence
from functools import cached_property

from msgspec import Struct

from buildpy.errors import UserError, place_of, some
from buildpy.externals import bindings
from buildpy.gpu.arch import KEYWORDS, TEGRA, Arch, as_portable, check_features, normalize, numbers_of, parse_arch
from buildpy.plan.torch_use import TorchUse
from buildpy.recipe.diagnostics import Diagnostics
from buildpy.recipe.listing import Listing
from buildpy.settings import torch_archs
from buildpy.settings.choices import Choices
from buildpy.settings.compilers import Compilers
from buildpy.system import gpus
from buildpy.toolchains.languages import GPU_LANGUAGES, Language, language_of, language_of_word


class Requested(Struct, frozen=True):
    archs: tuple[Arch, ...]
    known_numbers: tuple[int, ...]  # the numbered GPUs that the compilers in use support
    missing: tuple[Language, ...]  # the languages whose default archs were left out for want of a compiler

    def of(self, language: str) -> tuple[Arch, ...]:
        """The archs that apply to a source: its vendor's, or all of them for a host source."""
        if language not in GPU_LANGUAGES:
            return self.archs
        return tuple(arch for arch in self.archs if language_of(arch).name == language)


class ArchRequest:
    """The archs are settled on first use, so that a project with no GPU code needs no GPU and no GPU compiler."""

    def __init__(self, choices: Choices, compilers: Compilers, listing: Listing, diagnostics: Diagnostics) -> None:
        self._choices, self._compilers, self._diagnostics = choices, compilers, diagnostics
        self._listing, self.torch_use = listing, TorchUse()
        self._followed_torch = False  # the value of `follows_torch` when the archs were decided
        self._defaults: Sequence[str] = ()
        self._are_chosen = False
        self._settled: Requested | None = None

    def use_defaults(self, words: Sequence[str], chosen_by: Sequence[str] = ()) -> None:
        """Take the root recipe's `default_archs`, and start to probe the compilers that will be needed.

        `chosen_by` are the options in it that the user has set. Its archs then count as asked for.
        """
        asked = self._asked()
        if words and self._settled and not asked:
            hint = "it may use options, but not `archs` or a name that follows from them"
            raise UserError("`default_archs` is defined by way of the archs", place_of(words[0]), hint)
        if chosen_by and asked:
            self._diagnostics.note(f"{some(chosen_by)} does not choose the archs, as {some(asked, 9)} was asked for")
        self._defaults, self._are_chosen = words, bool(chosen_by)
        likely = asked or words
        self._compilers.start({language_of_word(word).name for word in likely if word.lower() != "native"})

    def get(self) -> Requested:
        if self._settled is None:
            asked, self._followed_torch = self._asked(), self.follows_torch
            words = asked or self._defaults or ["native"]
            self._settled = self._settle(
                words, are_defaults=bool(self._defaults) and not asked and not self._are_chosen
            )
        return self._settled

    @property
    def follows_torch(self) -> bool:
        return self._choices.settings.is_for_wheel or bool(self.torch_use)

    def check_order(self) -> None:
        """Refuse archs that were decided before the recipes showed a use of torch.

        Call it when all recipes are read.
        """
        is_late = self._settled and self._followed_torch != self.follows_torch
        if is_late and not self._choices.asked_archs and self._torch_archs:
            cause = "the archs were used before the recipes had shown whether torch's variables choose them"
            raise UserError(cause, hint="name them with --archs")

    def _asked(self) -> Sequence[str] | None:
        choices = self._choices
        return choices.asked_archs or (self.follows_torch and self._torch_archs) or choices.settings.environment_archs

    @cached_property
    def _torch_archs(self) -> list[str]:
        """The archs from torch's variable for its own vendor. Scripts often set those of both."""
        variables = self._choices.settings.torch_variables
        languages = [language for language, name in torch_archs.ARCH_VARIABLES.items() if name in variables]
        installed = bindings.installed_torch(self._listing) if languages else None
        named = installed.named_archs() if installed else {}
        if installed and installed.language:
            languages = [language for language in languages if language == installed.language]
        elif len(languages) > 1:
            languages = [language for language in languages if self._compilers.gpu(language)]
        return [word for language in languages for word in torch_archs.archs_in(variables, language, named)]

    @property
    def is_known(self) -> bool:
        """Whether `get` can answer without looking for a GPU."""
        return bool(self._settled or self._asked() or self._defaults)

    def shown(self) -> Sequence[Arch]:
        """The archs for the plan. If no source needed any, those that were asked for by name."""
        if self._settled:
            return self._settled.archs
        return normalize(parse_arch(word) for word in self._asked() or () if word.lower() not in KEYWORDS)

    def _settle(self, words: Sequence[str], *, are_defaults: bool) -> Requested:
        """Turn words into archs. A default one that cannot be built is left out with a note; any other is an error."""
        kept: list[Arch] = []
        known: dict[Language, Sequence[Arch]] = {}
        without_compiler: dict[Language, list[str]] = {}
        for word in [each for given in words for each in (self._native() if given.lower() == "native" else [given])]:
            at, language = place_of(word), language_of_word(word)
            arch = None if word.lower() in KEYWORDS else parse_arch(word, at)
            tool = self._compilers.gpu(language.name)
            if tool is None:
                if not are_defaults or self._choices.settings.strict:
                    raise UserError(f"arch {word} cannot be built: {language.missing}", at, language.install_hint)
                without_compiler.setdefault(language, []).append(word)
            elif arch and (refusal := tool.refusal(arch)):
                if not are_defaults:
                    raise UserError(refusal.cause, at, refusal.hint)
                self._diagnostics.note(f"left out a default arch: {refusal.cause}")
            else:
                kept += [arch] if arch else tool.archs_of_keyword(word.lower())
                known[language] = tool.archs()
                check_features(kept, at)
        for language, left in without_compiler.items():
            self._diagnostics.note(f"left out {some(left)}: {language.missing}; {language.install_hint}")
        if kept and TEGRA.issuperset(numbers_of(kept) or [0]) and self._compilers.machine().cpu != "aarch64":
            cause = f"arch {some(kept)} exists only beside an aarch64 CPU, and this build is for another"
            self._diagnostics.warn(cause, None, "cross-compile with --cxx aarch64-linux-gnu-g++")
        numbers = numbers_of(arch for archs in known.values() for arch in archs)
        return Requested(normalize(kept), numbers, tuple(without_compiler))

    def _native(self) -> list[str]:
        settings = self._choices.settings
        if self._compilers.machine().is_cross:
            cause = "the arch is `native`, but this machine's GPUs are not those of a cross build's target"
            raise UserError(cause, hint="name the archs with --archs, as in --archs 87")
        if not settings.native_archs:
            settings.native_archs = gpus.visible_archs()
        if not settings.native_archs:
            hint = "name the archs with --archs, as in --archs 80,90a; or set project.default_archs in the recipe"
            raise UserError("the arch is `native`, but no GPU was found", hint=hint)
        if not self.follows_torch or self._choices.asked_archs:
            return settings.native_archs
        *older, newest = normalize(map(parse_arch, settings.native_archs))
        return [str(arch) for arch in (*older, *as_portable([newest]))]  # as torch does
