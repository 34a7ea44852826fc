"""All that the planner may ask about this configure. What costs a probe is worked out only when asked for."""

import os
import sys
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from buildpy.errors import Place, Problems, UserError, describe, suggest
from buildpy.gpu.arch import Nvidia, parse_arch
from buildpy.gpu.narrow import narrow
from buildpy.gpu.selector import parse_selector
from buildpy.prepare import archs
from buildpy.prepare.compilers import Compilers
from buildpy.prepare.listing import Listing
from buildpy.prepare.options import Options
from buildpy.prepare.outlines import Outlines
from buildpy.prepare.probes import Probes
from buildpy.prepare.settings import Changes
from buildpy.recipe.comparable import AnySpelling, Caseless, Version
from buildpy.recipe.keys import Preset
from buildpy.recipe.shapes import Block
from buildpy.store.layout import Layout, relative
from buildpy.toolchains import memory, probe


class Context:
    def __init__(
        self, root: str, layout: Layout, changes: Changes, compilers: Compilers, probes: Probes, *, fetch: bool = False
    ) -> None:
        self.root, self.layout, self.changes, self.settings = root, layout, changes, changes.settings
        self.compilers, self.probes, self.fetch = compilers, probes, fetch
        self.listing, self.outlines = Listing(), Outlines(layout.state("outlines.json"))
        self.problems = Problems()
        self.notices = {describe("note", notice): None for notice in changes.notices}  # an ordered set
        self.preset = Preset()
        self.options = Options(self.settings.options, {}, root)
        self.default_archs: Sequence[str] = ()
        self.known_git_rev = ""  # for a copy of the files that is no checkout
        self.var_depth = 0  # how many vars are being evaluated, one within another
        self.builtins: dict[str, Callable[[], Any]] = {
            "build_type": lambda: Caseless(self.build_type),
            "build_dir": lambda: layout.out,
            "archs": lambda: AnySpelling(map(str, self.requested.archs), _plain_arch),
            "has_arch": lambda: self._has_arch,
            "has_flag": lambda: compilers.has_flag,
            "cuda": lambda: bool(self.requested.of("cuda")),
            "hip": lambda: bool(self.requested.of("hip")),
            "cuda_version": lambda: Version(getattr(compilers.nvcc(), "version", "")),
            "hip_version": lambda: Version(getattr(compilers.hip(), "version", "")),
            "cxx_version": lambda: Version(compilers.host("cxx").version),
            "cxx_id": lambda: Caseless(compilers.host("cxx").id),
            "git_rev": lambda: self.git_rev,
            "python": lambda: sys.executable,
        }

    def use_preset(self, recipe: Block) -> None:
        """Take up the remembered preset. One named just now replaces the earlier values of what it sets."""
        settings, named = self.settings, self.changes.named
        if settings.preset is None:
            return
        presets: dict[str, Block] = dict(recipe.values.get("presets", ()))
        if settings.preset not in presets:
            hint = f"{suggest(settings.preset, presets)}; --preset '' uses none"
            raise UserError(f"the root recipe has no preset '{settings.preset}'", hint=hint)
        block = presets[settings.preset]
        for key in block.late:
            raise UserError("a preset cannot hold an expression", block.place_of(key), "write the value out")
        self.preset = Preset(**block.values)
        values = {name.lower(): (name, value) for name, value in self.preset.options}
        if "preset" in named:
            for key in ("archs", "dtypes", "build_type"):
                if getattr(self.preset, key) and key not in named:
                    setattr(settings, key, None)
            for key in values.keys() - self.changes.options.keys():
                settings.options.pop(key, None)
        self.options = Options(settings.options, values, self.root)

    @property
    def asked_build_type(self) -> str | None:
        return self.settings.build_type or self.preset.build_type

    @property
    def build_type(self) -> str:
        return self.asked_build_type or "release"

    @cached_property
    def memory(self) -> int:
        return self.settings.memory or memory.at_hand()

    @property
    def asked_dtypes(self) -> Sequence[str] | None:
        asked = self.settings.dtypes or self.preset.dtypes
        return None if not asked or "all" in asked else asked

    @property
    def asked_archs(self) -> Sequence[str] | None:
        return self.settings.archs or self.preset.archs or self.settings.environment_archs

    @cached_property
    def requested(self) -> archs.Requested:
        words = self.asked_archs or self.default_archs or ["native"]
        requested = archs.settle(words, self.settings, self.compilers, asked=words is not self.default_archs)
        for notice in requested.notices:
            self.note(notice)
        return requested

    @property
    def archs_were_needed(self) -> bool:
        return "requested" in self.__dict__

    @property
    def archs_are_known(self) -> bool:
        """Whether `requested` can be had without looking for a GPU."""
        return bool(self.archs_were_needed or self.asked_archs or self.default_archs)

    def _has_arch(self, selector: object) -> bool:
        only = [(parse_selector(str(selector)),)]
        return bool(narrow(self.requested.archs, only, (), (), self.requested.nvidia_gpus).archs)

    @cached_property
    def git_rev(self) -> str:
        if self.known_git_rev:
            return self.known_git_rev
        questions = ("rev-parse --git-dir --git-common-dir", "rev-parse --verify -q HEAD", "symbolic-ref -q HEAD")
        answers = probe.run_all([["git", *each.split()] for each in questions], cwd=self.root)
        (is_checkout, folders), (has_commit, revision), (on_branch, branch) = answers
        if is_checkout:
            own, common = folders.splitlines()
            refs = ["packed-refs", *[branch.strip()] * on_branch]
            for path in (f"{own}/HEAD", f"{own}/logs/HEAD", *(f"{common}/{name}" for name in refs)):
                self.listing.watch(os.path.normpath(os.path.join(self.root, path)))
        return revision.strip() if has_commit else "unknown"

    def note(self, text: str) -> None:
        self.notices[describe("note", text)] = None

    def warn(self, cause: str, at: Place, hint: str = "") -> None:
        self.notices[describe("warning", cause, at, hint)] = None

    def shown(self, path: str) -> str:
        """A path as the plan gives it: from the project's root."""
        return relative(path, self.root)

    def where(self, at: Place) -> str:
        return f"{self.shown(at.name)}:{at.line + 1}"


def _plain_arch(text: str) -> str:
    """Without its PTX or its features."""
    arch = parse_arch(text)
    return arch.code if isinstance(arch, Nvidia) else arch.processor
