"""What a wheel holds, and its tag."""

import os
import sysconfig

from packaging import tags

from buildpy.backend.building import Built
from buildpy.backend.libraries import Libraries
from buildpy.backend.project import Project
from buildpy.backend.sources import Tree
from buildpy.store.layout import relative


def tag(built: Built) -> str:
    """Only auditwheel can tell which manylinux a wheel fits."""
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
    tree, made, found = Tree(project), built.files(), {}
    for top in project.packages.values():
        for path in tree.files(top) if os.path.isdir(top) else [top]:
            found[relative(path, os.path.dirname(top))] = path
    for module in built.stored.modules:  # one that was once built in place, for any Python
        found.pop(f"{module.replace('.', '/')}.so", None)
    return Libraries(built, found | made, f"{project.plain_name}.libs").relocated(list(made), work)
