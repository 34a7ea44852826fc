"""`buildpy.load`: builds a Python module or a library in the user's cache, and loads it."""

import ctypes
import hashlib
import json
import os
import shutil
import sys
from collections.abc import Mapping
from importlib.machinery import ExtensionFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from typing import Any

from buildpy.binaries import dynamic_section, loader
from buildpy.builddir import files, owned
from buildpy.builddir.files import Signature
from buildpy.builddir.folder import Folder
from buildpy.builddir.layout import RECIPE_NAME, cache_dir, is_inside
from buildpy.building.dry_run import has_work
from buildpy.configuring import freshness
from buildpy.errors import UserError, suggest
from buildpy.kinds import KINDS
from buildpy.python import job, warm
from buildpy.settings.environment import VARIABLES
from buildpy.staleness.disk import Disk
from buildpy.staleness.facts import digest
from buildpy.toolchains.file_kinds import language_of_file

_loaded: dict[str, Any] = {}  # by file
_names: list[str] = []  # of the modules whose import was tried
_libraries: dict[str, tuple[str, Signature]] = {}  # the shared libraries that those have loaded, by name


def load(request: dict[str, Any], target: str, budget: dict[str, Any], *, show: bool) -> Any:
    """`request` has the fields of a `Request`. Each different one has a build folder of its own."""
    key = [sorted(request.items()), sys.prefix, sys.version, [os.environ.get(name, "") for name in VARIABLES]]
    home = f"{cache_dir()}/modules/{_hash(key)}"
    out, request = f"{home}/out", request | {"fresh": True, "python": sys.executable}
    if not os.path.isdir(home) and not _can_be_made(home):
        cause = f"'{target}' has not been built with these arguments, and {cache_dir()} is read-only"
        raise UserError(cause, hint="load it once where the cache can be written, or set BUILDPY_CACHE_DIR")
    with files.locked(home):  # held while loading too, so that no other process relinks the file meanwhile
        is_writable = os.access(home, os.W_OK)
        is_configured = is_writable and _is_configured(out)
        if not is_configured or has_work(Folder(out).layout, [target], job.own_environment()):
            change = warm.change(out, target) if not is_writable or warm.lacks_compilers(out) else "may build"
            if change and not is_writable:
                cause = f"'{target}' must be built, as {change}, but {home} is read-only"
                raise UserError(cause, hint="load it once where the cache can be written, or set BUILDPY_CACHE_DIR")
            if change:
                asked = None if is_configured else request
                job.run(job.Job(build_dir=out, request=asked, targets=[target], **budget), show=show)
        return _load(Folder(out), target)


def write_inline(name: str, sources: Mapping[str, str], keys: Mapping[str, Any]) -> str:
    """Returns the folder of a project that holds them. It is named by its contents, so it never changes."""
    if not name.isidentifier():
        raise UserError(f"'{name}' cannot name a module", hint="use letters, digits and _")
    for path in sources:
        if os.path.isabs(path) or os.path.normpath(path).split("/")[0] in ("..", ".", RECIPE_NAME):
            raise UserError(f"'{path}' cannot name a source", hint="give a file's name, such as ops.cu")
    target = {"kind": "python_module", "sources": [each for each in sources if language_of_file(each)], **keys}
    if not target["sources"]:
        raise UserError(f"'{name}' has no source", hint="give each a name with an ending such as .cu or .cpp")
    for key in target.keys() & {"include_dirs", "system_include_dirs"}:  # the recipe lies far from the caller
        target[key] = list(
            map(os.path.abspath, [target[key]] if isinstance(target[key], str | os.PathLike) else target[key])
        )
    texts = {**sources, RECIPE_NAME: json.dumps({"targets": {name: target}}, default=os.fspath, ensure_ascii=False)}
    folder = f"{cache_dir()}/inline/{_hash(sorted(texts.items()))}"
    if os.path.isdir(folder) or _can_be_made(folder):
        with files.locked(folder):
            for path, text in texts.items():
                files.write_if_changed(f"{folder}/{path}", text.encode())
    return folder


def _hash(key: object) -> str:
    return hashlib.sha256(ascii(key).encode()).hexdigest()[:24]


def _can_be_made(path: str) -> bool:
    return os.access(path, os.W_OK) if os.path.exists(path) else _can_be_made(os.path.dirname(path))


def _is_configured(out: str) -> bool:
    try:
        folder = Folder(out)
    except UserError:
        return False
    if warm.change_of_choices(folder.settings):
        return False
    return freshness.is_current(folder.layout, Disk(folder.layout, job.own_environment()))


def _load(folder: Folder, target: str) -> Any:
    plan = folder.plan()
    kinds = {name: KINDS[each.kind] for name, each in plan.targets.items()}
    loadable = [name for name, kind in kinds.items() if kind.is_module or kind.is_shared_library]
    if target not in loadable:
        raise UserError(f"'{target}' is not a python_module or a shared_library", hint=suggest(target, loadable))
    output = plan.targets[target].outputs[0]
    path, name = f"{folder.layout.out}/{output}", output.removeprefix("lib/").partition(".")[0].replace("/", ".")
    libraries = loader.libraries(path)
    _refuse_changed_libraries(libraries)
    if (binary := dynamic_section.read(path)) and binary.soname:  # a module that needs it will be given this one
        _libraries.setdefault(binary.soname, (os.path.realpath(path), files.signature(path)))
    if (copy := _own_copy(path, libraries, folder)) not in _loaded:
        if not any(each.name.startswith("PyInit") and each.is_defined for each in dynamic_section.symbols(copy)):
            _loaded[copy] = ctypes.CDLL(copy)
        else:
            # Under a new name, as Python and pybind11 would return what they first loaded by that name.
            _names.append(name)
            _loaded[copy] = _import(name if _names.count(name) == 1 else f"_buildpy_{len(_names)}.{name}", copy)
    return _loaded[copy]


def _own_copy(path: str, libraries: Mapping[str, str | None], folder: Folder) -> str:
    """A copy that is named by its contents, as the loader returns what it first loaded from a path.

    An inline function's statics may be marked as one for the whole process. In the copy, they are its own.
    """
    beside, name = os.path.split(path)
    record, signature = folder.layout.state(f"loaded/{_hash(name)}"), ascii(files.signature(path))
    was, _, known = files.read(record).decode().partition("\n") if os.path.isfile(record) else ("", "", "")
    copy = f"{beside}/.{known if was == signature else digest(path)}.{name}"
    if not os.path.isfile(copy):
        with owned.replacing(copy) as new:
            shutil.copy(path, new)
            unique = {each.name for each in dynamic_section.symbols(new) if each.is_unique}
            dynamic_section.make_weak(new, loader.not_defined_by(unique, libraries.values()))
        if known:
            owned.remove(f"{beside}/.{known}.{name}")
    if was != signature and os.access(beside, os.W_OK):
        files.write(record, f"{signature}\n{copy[len(beside) + 2 : -len(name) - 1]}".encode())
    return copy


def _import(name: str, path: str) -> Any:
    importer = ExtensionFileLoader(name, path)
    spec = spec_from_file_location(name, path, loader=importer)
    assert spec
    module = module_from_spec(spec)
    importer.exec_module(module)
    return module


def _refuse_changed_libraries(libraries: Mapping[str, str | None]) -> None:
    """A process holds one library of each name, so the module would run the old code."""
    for name, path in libraries.items():
        if path and not loader.of_the_system(name):
            version = os.path.realpath(path), files.signature(path)
            if _libraries.setdefault(name, version) != version:
                way_out = "; or make it a static_library" if is_inside(path, cache_dir()) else ""
                raise UserError(f"this process has loaded another build of {name}", hint=f"start Python again{way_out}")
