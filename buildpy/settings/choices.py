"""The archs, dtypes, build type and options in force: the folder's settings, falling back on its preset."""

from collections.abc import Sequence

from buildpy.recipe.keys import Preset
from buildpy.recipe.shapes import Block
from buildpy.settings import presets
from buildpy.settings.options import Options
from buildpy.settings.request import AppliedRequest, is_cmake_variable


class Choices:
    def __init__(self, changes: AppliedRequest, root: str) -> None:
        self._changes, self._root = changes, root
        self._preset = Preset()
        self.settings, self.is_by_user = changes.settings, changes.is_by_user
        self.options = Options(self.settings, {}, root)
        self.in_prefix: set[str] = set()  # the paths below the prefix that recipes have asked for

    def use_preset(self, recipe: Block) -> None:
        """Apply the folder's preset. If this configure names it, its values replace the remembered ones."""
        settings, named = self.settings, self._changes.named
        if settings.preset is None:
            return
        self._preset = preset = presets.resolve(recipe, settings.preset)
        values = {name.lower(): (name, value) for name, value in preset.options if not is_cmake_variable(name)}
        if "preset" in named:
            if preset.archs and "archs" not in named:
                settings.archs = None
            if preset.dtypes and "dtypes" not in named:
                settings.dtypes = None
            if preset.build_type and "build_type" not in named:
                settings.build_type = None
            for key in values.keys() - self._changes.options.keys():
                settings.options.pop(key, None)
        self.options = Options(settings, values, self._root)

    def check_options(self) -> None:
        self.options.check(self._changes.options)

    @property
    def asked_build_type(self) -> str | None:
        return self.settings.build_type or self._preset.build_type

    @property
    def build_type(self) -> str:
        return self.asked_build_type or "release"

    @property
    def asked_dtypes(self) -> Sequence[str] | None:
        asked = self.settings.dtypes or self._preset.dtypes
        return None if not asked or "all" in asked else asked

    @property
    def asked_archs(self) -> Sequence[str] | None:
        """The archs from a flag or a preset. Those from the environment rank lower."""
        return self.settings.archs or self._preset.archs
