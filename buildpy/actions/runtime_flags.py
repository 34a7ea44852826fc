"""Refuses a link that would take the static GPU runtime, though the flags of one of its sources ask for another.

Such a flag is for the GPU compiler's own link, and the C++ compiler does every link.
"""

from collections.abc import Sequence

from buildpy.actions.builder import Builder
from buildpy.actions.compile import Object
from buildpy.actions.link_line import LinkLines, static_deps
from buildpy.errors import UserError
from buildpy.graph.actions import Flags
from buildpy.plan.model import Target, reach
from buildpy.settings.compilers import Compilers


class RuntimeFlags:
    def __init__(self, builder: Builder, compilers: Compilers, lines: LinkLines) -> None:
        self._builder, self._compilers, self._lines = builder, compilers, lines
        self._found: dict[Flags, str] = {}
        self._asking: dict[Target, str] = {}  # each with its flag

    def check(self, target: Target, objects: Sequence[Object]) -> None:
        """Takes each target's own objects, after those of its deps."""
        for each in objects:
            if each.artifact.archs:
                flags = self._builder.compiles[each.artifact.path].flags
                if flags not in self._found:
                    tool = self._compilers.need_gpu(each.file.language)
                    self._found[flags] = tool.flag_for_another_runtime(flags.args)
                if self._found[flags]:
                    self._asking[target] = self._found[flags]
        if not self._asking or not target.kind.is_binary:
            return
        stated = target.keys.shared_runtime
        if stated or (stated is None and self._lines.of(target.own_deps).shared_runtime):
            return
        inside = (dep for dep in reach(target.deps, static_deps) if not dep.kind.is_binary)
        for asking in filter(self._asking.__contains__, (target, *inside)):
            flag, key = self._asking[asking], "cuda_runtime"
            cause = f"'{asking.name}' is compiled with '{flag}', but '{target.name}' would link the static runtime"
            raise UserError(cause, target.at, f"write `{key}: shared`, on it or in `defaults`; or remove the flag")
