"""Editable installs: makes Python import the packages from the source tree, and the compiled modules from the build."""

import glob
import os

from buildpy import own_templates
from buildpy.builddir import owned
from buildpy.builddir.layout import STATE, is_inside
from buildpy.errors import UserError
from buildpy.python.building import Built
from buildpy.python.pyproject import Project

_LINKS = f"/{STATE}/editable/"


def contents(project: Project, built: Built) -> dict[str, bytes]:
    out, finder = built.folder.layout.out, f"_buildpy_editable_{project.plain_name}"
    packages, modules = project.packages(built.stored.modules), built.stored.modules
    _link_data(packages, built)
    folders = [*dict.fromkeys(path[: -len(name) - 1] for name, path in packages.items()), f"{out}{_LINKS}"[:-1]]
    # Editors read the folders in a .pth file. But Python reads it in the locale's encoding, and may then not start.
    plain = [folder for folder in folders if folder.isascii()]
    values = {
        "lib": f"{out}/lib",
        "tops": sorted({name.partition(".")[0] for name in modules}),
        "folders": [folder for folder in folders if folder not in plain],
    }
    return {
        f"{finder}.pth": "".join(f"{line}\n" for line in (*plain, f"import {finder}")).encode(),
        f"{finder}.py": own_templates.render("editable.py.j2", **{key: ascii(v) for key, v in values.items()}).encode(),
    }


def is_data_link(path: str) -> bool:
    """Whether a path is a link that `_link_data` made. Its text shows that, even if the build folder is gone."""
    return os.path.islink(path) and _LINKS in os.readlink(path)


def _link_data(packages: dict[str, str], built: Built) -> None:
    """Code looks for a package's data and libraries beside __file__, so what the build makes gets links there."""
    own = built.folder.layout.out + _LINKS
    modules = {module.file.destination for module in built.stored.modules.values()}
    for name in built.other_modes:
        cause = f"an editable install links to {built.files[name]}, and so cannot give it another mode"
        raise UserError(cause, hint="change the file's own with chmod")
    owned.remove_tree(own)
    os.makedirs(own)
    for folder, _, names in (each for top in packages.values() for each in os.walk(top)):
        for link in filter(is_data_link, (f"{folder}/{name}" for name in names)):
            with owned.granted(link):
                owned.remove(link)
    for name, path in built.files.items():
        _link(own + name, path)
        for link in (top + name[len(package) :] for package, top in packages.items() if is_inside(name, package)):
            start = glob.escape(os.path.join(os.path.dirname(link), os.path.basename(link).partition(".")[0]))
            for old in (*glob.glob(f"{start}.so"), *glob.glob(f"{start}.*.so")) if name in modules else ():
                raise UserError(f"{old} would be found in place of the new module", hint="remove it; setup.py left it")
            if not os.path.lexists(link):
                _link(link, own + name)
            elif os.path.realpath(link) != os.path.realpath(path):
                raise UserError(f"{link} is in the way of a link to {path}", hint="remove it, if a build left it")


def _link(link: str, target: str) -> None:
    os.makedirs(os.path.dirname(link), exist_ok=True)
    os.symlink(target, link)
