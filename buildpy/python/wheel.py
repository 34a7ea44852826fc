"""Collects the files of a wheel, and chooses its tag."""

import filecmp
import os
import re
import shutil
import sys
import sysconfig

from packaging import tags

from buildpy.builddir import files
from buildpy.errors import UserError, describe
from buildpy.graph.unit import OPTIMIZATION
from buildpy.python import imports
from buildpy.python.building import Built
from buildpy.python.libraries import Libraries
from buildpy.python.pyproject import Project
from buildpy.python.sources import SourceTree


def tag(built: Built) -> str:
    """The wheel's tag. It is never manylinux, which only auditwheel can vouch for."""
    platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
    modules = built.stored.modules.values()
    if not modules:
        return f"py3-none-{platform}"
    if all(module.abi3 for module in modules):
        return f"cp3{max(int(module.abi3.partition('.')[2]) for module in modules)}-abi3-{platform}"
    own = next(iter(tags.sys_tags()))
    return f"{own.interpreter}-{own.abi}-{platform}"


def contents(project: Project, built: Built, work: str) -> dict[str, str]:
    """Each file's path, by its name in the wheel. `work` is a folder for the binaries that must be changed."""
    made, modules, packages = built.files, built.stored.modules, project.packages(built.stored.modules)
    found = SourceTree(project, made).of_packages(packages)
    for name, module in modules.items():
        start = name.replace(".", "/")
        is_stale = re.compile(rf"{start}(\.[^./]+)?\.so").fullmatch  # a leftover of an in-place build
        found = {path: source for path, source in found.items() if not is_stale(path)}
        _check(name, made[module.file.destination], found)
    for name in sorted(found.keys() & made):
        if not filecmp.cmp(found[name], made[name], shallow=False):
            cause = f"{made[name]} would take the place of the package's own {name}"
            raise UserError(cause, hint="rename one, or name the package's in `exclude` under [tool.buildpy]")
    imports.check(found | made, [name.removesuffix(".py") for name in packages], project.has_module)
    imports.check_entry_points(project.entry_points(), found | made, project.has_module)
    _check_plain_names(built, found)
    is_stripped = project.settings.strip
    if is_stripped is None:
        is_stripped = "-g" not in OPTIMIZATION[built.folder.plan().build_type]
    libraries = Libraries(built, found | made, project, is_stripped=is_stripped)
    whole = libraries.relocated(list(made), work)
    for number, (name, mode) in enumerate(built.other_modes.items()):
        whole[name] = shutil.copyfile(whole[name], f"{work}/mode{number}")
        os.chmod(whole[name], mode | 0o400)
    return whole


def _check_plain_names(built: Built, sources: dict[str, str]) -> None:
    """Refuse code that loads a library by a link that an install makes, and that a wheel cannot hold."""
    parts = (built.stored.parts[name] for name in built.stored.in_wheel if name in built.stored.parts)
    for links in (part.products for part in parts if len(part.products) > 1):
        held = next((os.path.basename(it.destination) for it in links if it.destination in built.files), "")
        plain = os.path.basename(links[-1].destination)
        for name, path in sources.items() if held and links[-1].destination not in built.files else ():
            text = os.fsdecode(files.read(path)) if name.endswith(".py") else ""
            if re.search(rf"""{re.escape(plain)}["']""", text) and held not in text:
                cause = f"{name} names {plain}, but a wheel holds no links, and has that library only as {held}"
                raise UserError(cause, hint="load it by that name, or remove its `version`")


def _check(module: str, binary: str, sources: dict[str, str]) -> None:
    """Refuse a module that Python could not import.

    One with no init function passes, as ctypes or torch may load it.
    """
    package, _, last = module.rpartition(".")
    if f"{module.replace('.', '/')}/__init__.py" in sources:
        raise UserError(f"the package {module} would hide the module of that name", hint=f"name that {module}._C")
    defined = {name.decode() for name in re.findall(rb"\0PyInit_(\w+)(?=\0)", files.read(binary))}
    if defined and last not in defined:
        cause = f"the module {module} could not be imported, as its code names it {min(defined)}"
        raise UserError(cause, hint="make the last part of `module` the same")
    if package and not any(name.startswith(f"{package.partition('.')[0]}/") for name in sources):
        cause = f"the wheel holds no Python file of the package {package}"
        print(describe("warning", cause, hint="name its folder in `packages`, under [tool.buildpy]"), file=sys.stderr)
