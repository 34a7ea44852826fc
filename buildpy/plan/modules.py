"""Adds the macros, sources and deps that Python modules need, and targets that link torch, pybind11 or nanobind."""

import sys
import sysconfig
from collections.abc import Sequence

from msgspec.structs import replace

from buildpy.errors import UserError
from buildpy.externals import builtins
from buildpy.externals.bindings import NANOBIND, PYBIND11, TORCH, TORCH_GPU, TORCH_PYTHON
from buildpy.plan.model import (
    FINDS_NO_SOURCE,
    Declared,
    File,
    Reach,
    ResolvedProject,
    Skipped,
    Target,
    TargetBase,
    linked_deps,
)
from buildpy.recipe.diagnostics import Diagnostics
from buildpy.recipe.document import text_at
from buildpy.toolchains.languages import CXX

_FIRST_STABLE_NANOBIND = 12


def is_built_in(target: TargetBase) -> bool:
    """Whether a target is a built-in external. A recipe's own target may have the same name."""
    return target.kind.is_external and not (target.keys.find or target.keys.deps) and builtins.is_builtin(target.name)


def warn_of_missing(project: ResolvedProject, diagnostics: Diagnostics) -> None:
    """Warn of each Python module that the wheel will lack. Refuse one that no filter or condition has left out."""
    for each in (each for each in project.targets.values() if each.kind.is_module and not each.scope.prefix):
        if isinstance(each, Skipped) and each.keys.module and each.reasons[0].text.startswith(FINDS_NO_SOURCE):
            hint = "mend its `sources`, or give it a `when`"
            raise UserError(f"the wheel would lack '{each.name}', which has no source", each.at, hint)
        if isinstance(each, Skipped):
            diagnostics.warn(
                f"the wheel lacks '{each.name}', which {each.reasons[0].text}", each.at, each.reasons[0].hint
            )
        elif isinstance(each, Target) and not (each.keys.module or each.install.to):
            diagnostics.warn(f"the wheel lacks '{each.name}'", each.at, "give it its import name with `module`")


class Modules:
    def __init__(self) -> None:
        self._reach = Reach(linked_deps)
        self.macros: dict[Target, tuple[str, ...]] = {}

    def parts_of_torch(self, target: Declared, files: Sequence[File], deps: Sequence[Target]) -> list[str]:
        """The built-in externals that a target which links torch needs besides."""
        linked = [each for each in self._reach(deps) if each.kind.is_linked_by_users]
        built_in = [each.name for each in linked if is_built_in(each)]
        if TORCH not in built_in:
            return []
        languages = {file.language for each in (files, *(dep.files for dep in linked)) for file in each}
        languages.update(map(builtins.toolkit_of, built_in))
        parts = [name for language, name in TORCH_GPU.items() if language in languages]
        is_stable = target.keys.abi3 and not sysconfig.get_config_var("Py_GIL_DISABLED")
        return parts + [TORCH_PYTHON] * (target.kind.is_module and not is_stable)

    def finish(self, module: Target) -> Target:
        if module.keys.abi3 and sysconfig.get_config_var("Py_GIL_DISABLED"):  # such a Python has no stable ABI
            module = replace(module, keys=replace(module.keys, abi3=None))
        keys, macros = module.keys, []
        built_in = {each.name: each for each in self._reach(module.deps) if is_built_in(each)}
        if keys.module and keys.output_name:
            raise UserError("`module` names the file already", keys.output_name.at, "remove `output_name`")
        if keys.abi3:
            minor = int(keys.abi3.partition(".")[2])
            if minor > sys.version_info.minor:
                cause = f"Python 3.{sys.version_info.minor} cannot build for the stable ABI of {keys.abi3}"
                raise UserError(cause, keys.abi3.at, f"build with Python {keys.abi3} or later")
            if PYBIND11 in built_in:
                raise UserError("pybind11 cannot use the stable ABI", keys.abi3.at, "remove `abi3`, or use nanobind")
            if NANOBIND in built_in and minor < _FIRST_STABLE_NANOBIND:
                cause = f"nanobind can use the stable ABI only from Python 3.{_FIRST_STABLE_NANOBIND} on"
                raise UserError(cause, keys.abi3.at, f"write 3.{_FIRST_STABLE_NANOBIND}, or remove `abi3`")
            macros.append(f"Py_LIMITED_API=0x03{minor:02X}0000")
        if TORCH in built_in:
            macros.append(f"TORCH_EXTENSION_NAME={module.import_name.rpartition('.')[2]}")
        if nanobind := built_in.get(NANOBIND):
            # nanobind's library is compiled into each module, as the two must agree on the stable ABI.
            own = replace(
                keys,
                cxx_flags=(*keys.cxx_flags, text_at("-fno-strict-aliasing", module.at), text_at("-w", module.at)),
                visibility="hidden",
            )
            source = File(f"{nanobind.folder}/src/nb_combined.cpp", CXX.name, (), own, ("is nanobind's library",))
            deps = tuple(dict.fromkeys([*module.deps, nanobind]))
            module = replace(module, files=[*module.files, source], deps=deps)
        defined = dict(keys.defines)
        self.macros[module] = tuple(macro for macro in macros if macro.partition("=")[0] not in defined)
        return module
