"""Makes Python import the packages from the source tree, and the modules from the output folder."""

import os
import shutil

from buildpy.backend.building import Built
from buildpy.backend.project import Project
from buildpy.errors import UserError
from buildpy.store import files
from buildpy.store.layout import STATE
from buildpy.writers import templates

_LINKS = "links.json"


class _Links(files.Stored, kw_only=True):
    paths: dict[str, str] = {}  # where each leads


def contents(project: Project, built: Built) -> dict[str, bytes]:
    out, finder = built.folder.layout.out, f"_buildpy_editable_{project.plain_name}"
    modules, outside = built.stored.modules, f"{out}/{STATE}/editable"
    _link_data(project, built, outside)
    folders = dict.fromkeys([*map(os.path.dirname, project.packages.values()), outside])
    tops = sorted({name.partition(".")[0] for name in modules})
    return {
        f"{finder}.pth": os.fsencode("".join(f"{folder}\n" for folder in folders) + f"import {finder}\n"),
        f"{finder}.py": templates.render("editable.py.j2", lib=ascii(f"{out}/lib"), tops=ascii(tops)).encode(),
    }


def _link_data(project: Project, built: Built, outside: str) -> None:
    """Code looks for a package's data beside __file__, so those of `install: {to: …}` need links in the sources."""
    record = built.folder.layout.state(_LINKS)
    modules, wanted = {module.file.destination for module in built.stored.modules.values()}, {}
    for name, path in built.files().items():
        top = project.packages.get(name.partition("/")[0])
        link = f"{os.path.dirname(top) if top else outside}/{name}"
        if name not in modules and link != path:
            wanted[link] = path
    for link, path in (files.load_cache(record, _Links) or _Links()).paths.items():
        if wanted.get(link) != path and os.path.islink(link) and os.readlink(link) == path:
            os.unlink(link)
    shutil.rmtree(outside, ignore_errors=True)
    os.makedirs(outside)
    files.save(record, _Links(paths=wanted))
    for link, path in wanted.items():
        if not os.path.lexists(link):
            os.makedirs(os.path.dirname(link), exist_ok=True)
            os.symlink(path, link)
        elif os.path.realpath(link) != os.path.realpath(path):
            raise UserError(f"{link} is in the way of a link to {path}", hint="remove it, if an earlier build left it")
