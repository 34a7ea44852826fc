"""`buildpy.load`: builds a Python module in the user's cache, and imports it."""

import hashlib
import os
import sys
from importlib.machinery import ExtensionFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from types import ModuleType
from typing import Any

from buildpy.builddir import files, owned
from buildpy.builddir.files import Signature
from buildpy.builddir.folder import Folder
from buildpy.builddir.layout import cache_dir
from buildpy.builddir.plan import Plan
from buildpy.building.dry_run import has_work
from buildpy.configuring import freshness
from buildpy.errors import UserError, suggest
from buildpy.kinds import KINDS
from buildpy.python import job
from buildpy.settings.environment import VARIABLES
from buildpy.staleness.disk import Disk
from buildpy.system import gpus

_modules: dict[tuple[str, Signature], ModuleType] = {}  # by file
_libraries: dict[str, tuple[str, Signature]] = {}  # the shared libraries that those have loaded, by name


def load(request: dict[str, Any], target: str, budget: dict[str, Any], *, show: bool) -> ModuleType:
    """`request` has the fields of a `Request`. Each different one has a build folder of its own."""
    key = [sorted(request.items()), sys.prefix, sys.version, [os.environ.get(name, "") for name in VARIABLES]]
    home = f"{cache_dir()}/modules/{hashlib.sha256(ascii(key).encode()).hexdigest()[:24]}"
    out, request = f"{home}/out", request | {"fresh": True, "python": sys.executable}
    with files.locked(home):  # held while importing too, so that no other process relinks the file meanwhile
        if not _is_configured(out):
            job.run(job.Job(build_dir=out, request=request, targets=[target], **budget), show=show)
        elif not _is_built(out, target):
            job.run(job.Job(build_dir=out, targets=[target], **budget), show=show)
        folder = Folder(out)
        return _import(folder.plan(), target, folder.layout.out)


def _is_configured(out: str) -> bool:
    try:
        folder = Folder(out)
    except UserError:
        return False
    settings = folder.settings
    if any(os.environ.get(name, "") != then for name, then in settings.option_variables.items()):
        return False
    # Machines with different GPUs may share a home folder.
    if settings.native_archs and settings.native_archs != gpus.visible_archs():
        return False
    return freshness.is_current(folder.layout, Disk(folder.layout, job.own_environment()))


def _is_built(out: str, target: str) -> bool:
    return not has_work(Folder(out).layout, [target], job.own_environment())


def _import(plan: Plan, target: str, out: str) -> ModuleType:
    modules = [name for name, each in plan.targets.items() if KINDS[each.kind].is_module]
    if target not in modules:
        raise UserError(f"'{target}' is not a python_module", hint=suggest(target, modules))
    output = plan.targets[target].outputs[0]
    path, name = f"{out}/{output}", output.removeprefix("lib/").partition(".")[0].replace("/", ".")
    _refuse_changed_libraries(plan, target, out)
    key = path, files.signature(path)
    if key in _modules:
        return _modules[key]
    if all(module.__name__ != name for module in _modules.values()):
        _modules[key] = _import_file(name, path)
        return _modules[key]
    # Load under a new name and path, as Python, the loader and pybind11 would each return what they first loaded.
    again = f"{path}.{os.getpid()}.{len(_modules)}"
    owned.remove(again)
    os.link(path, again)
    try:
        _modules[key] = _import_file(f"_buildpy_{len(_modules)}.{name}", again)
    finally:
        owned.remove(again)
    return _modules[key]


def _import_file(name: str, path: str) -> ModuleType:
    loader = ExtensionFileLoader(name, path)
    spec = spec_from_file_location(name, path, loader=loader)
    assert spec
    module = module_from_spec(spec)
    loader.exec_module(module)
    return module


def _refuse_changed_libraries(plan: Plan, target: str, out: str) -> None:
    """Refuse a rebuilt shared library.

    A process holds one library of each name, so the module would run the old code.
    """
    needed, todo = set[str](), [target]
    while todo:
        new = set(plan.targets[todo.pop()].deps) - needed
        needed |= new
        todo += new
    for library in (plan.targets[name] for name in needed if KINDS[plan.targets[name].kind].is_shared_library):
        path = f"{out}/{library.outputs[0]}"
        version = path, files.signature(path)
        if _libraries.setdefault(os.path.basename(path), version) != version:
            cause = f"this process has loaded another build of {os.path.basename(path)}"
            raise UserError(cause, hint="start Python again; or make it a static_library")
