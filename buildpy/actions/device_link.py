"""Links relocatable device code, once for each final binary or resolved archive."""

from collections.abc import Mapping, Sequence

from buildpy.actions.builder import Builder, BuildSettings
from buildpy.actions.compile import Object
from buildpy.builddir.layout import relative, target_path
from buildpy.builddir.paths import Paths
from buildpy.graph.actions import DeviceLink
from buildpy.plan.model import Target
from buildpy.settings.compilers import Compilers
from buildpy.toolchains.gpu_base import DeviceLinkRequest, Relocatable
from buildpy.toolchains.languages import GPU_LANGUAGES


def relocatable(objects: Sequence[Object], language: str) -> list[Object]:
    return [each for each in objects if each.artifact.rdc and each.file.language == language]


def paths_of(objects: Sequence[Object]) -> list[str]:
    return [each.artifact.path for each in objects]


class DeviceLinker:
    def __init__(self, builder: Builder, compilers: Compilers, settings: BuildSettings, paths: Paths) -> None:
        self._builder, self._compilers, self._settings, self._paths = builder, compilers, settings, paths

    def replaces(self, language: str) -> bool:
        """Whether the output of a language's device link takes the place of its inputs."""
        return self._compilers.need_gpu(language).REPLACES_OBJECTS

    def resolve(
        self, target: Target, own: Sequence[Object], archives: Mapping[str, Sequence[Object]], outside: Sequence[str]
    ) -> list[str]:
        """The objects that stand for `own` once their device code is linked, with that of some archives.

        Those from `outside` the project may hold some too, as the static cuFFT does for its callbacks.
        """
        result = paths_of(own)
        for language in GPU_LANGUAGES:
            mine = relocatable(own, language)
            theirs = {path: held for path, objects in archives.items() if (held := relocatable(objects, language))}
            objects = [*mine, *(each for held in theirs.values() for each in held)]
            if not objects:
                continue
            members = dict.fromkeys(paths_of(objects))
            if self.replaces(language):  # so the archives' copies are never pulled in
                linked = self.link(target, language, objects, list(members))
                result = [linked.output.path, *(path for path in result if path not in members)]
            else:  # an object that two archives hold would be defined twice, so then the objects are named
                inputs = [*paths_of(mine), *theirs] if len(members) == len(objects) else list(members)
                result.append(self.link(target, language, objects, [*inputs, *outside]).output.path)
        return result

    def link(self, target: Target, language: str, objects: Sequence[Object], inputs: list[str]) -> DeviceLink:
        """`inputs` are the `objects`, or archives that hold them."""
        paths, given = self._paths, tuple(self._settings.flags.get(language, ()))
        keys = [*(each.file.keys for each in objects), target.keys]
        request = DeviceLinkRequest(
            owner=target.name,
            at=target.at,
            output=f"{paths.out}obj/_device_link/{target_path(target.name)}.{language}.o",
            objects=[Relocatable(relative(each.file.path, paths.root), each.artifact.archs) for each in objects],
            inputs=inputs,
            flags=list(dict.fromkeys([given, *(each.flags_for(language) for each in keys)])),
            build_type=self._settings.build_type,
            lto=any(each.file.keys.lto for each in objects),
        )
        step = self._compilers.need_gpu(language).device_link(request, paths)
        self._builder.add(step)
        return step
