"""Has the CUDA sources of torch's users compiled as HIP, where that torch was built for ROCm."""

from collections.abc import Sequence
from functools import cached_property

from msgspec.structs import replace

from buildpy.builddir.layout import Layout
from buildpy.externals import bindings
from buildpy.externals.hipify import Mirror
from buildpy.plan.groups import Dep
from buildpy.plan.model import File, Reach, Target, linked_deps
from buildpy.plan.modules import is_built_in
from buildpy.recipe.document import text_at
from buildpy.recipe.listing import Listing
from buildpy.toolchains.file_kinds import language_of_file
from buildpy.toolchains.languages import CUDA, HIP

_WHY = "is translated by torch's hipify, as that torch is for ROCm"


class Hipified:
    def __init__(self, root: str, layout: Layout, listing: Listing) -> None:
        self._root, self._layout, self._listing = root, layout, listing
        self._reach = Reach(linked_deps)

    @cached_property
    def _mirror(self) -> Mirror | None:
        torch = bindings.installed_torch(self._listing)
        return Mirror(torch.python_folder, self._root, self._layout) if torch and torch.language == HIP.name else None

    def languages(self, deps: Sequence[Dep], built: Sequence[Target]) -> dict[str, str]:
        """The language that takes the place of a file's own, in a target with these deps."""
        linked = (*(dep.target for dep in deps), *self._reach(built))
        uses_torch = any(each.name == bindings.TORCH and is_built_in(each) for each in linked)
        return {CUDA.name: HIP.name} if uses_torch and self._mirror else {}

    def translate(self, files: Sequence[File], built: Sequence[Target]) -> Sequence[File]:
        """As in torch, the C++ sources beside them are translated too, and the project's headers that they include."""
        mirror, linked = self._mirror, self._reach(built)
        has_own = any(language_of_file(each.path) == CUDA.name and not each.keys.language for each in files)
        if not mirror or not (has_own or any(_WHY in file.why for each in linked for file in each.files)):
            return files
        public = [folder for each in linked for folder in each.public.include_dirs]
        translated = []
        for file in files:
            folders = [each for each in (*file.keys.include_dirs, *public) if mirror.covers(each)]
            mirror.translate([file.path], folders)
            mirrored = tuple(text_at(mirror.place_of(each), each.at) for each in folders)
            keys = replace(file.keys, include_dirs=(*mirrored, *file.keys.include_dirs))
            translated.append(replace(file, path=mirror.place_of(file.path), keys=keys, why=(*file.why, _WHY)))
        return translated
