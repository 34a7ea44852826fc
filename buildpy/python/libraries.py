"""Bundles the shared libraries that a wheel's binaries need, and makes their run paths relative."""

import os
import shutil
import sys

from buildpy.binaries import dynamic_section
from buildpy.builddir.layout import is_inside, is_vendored
from buildpy.errors import UserError, describe
from buildpy.python.building import Built
from buildpy.toolchains import wheels

_OF_THE_COMPILER = ("libstdc++.", "libgcc_s.", "libgomp.", "libatomic.")  # every system has these


class Libraries:
    def __init__(self, built: Built, files: dict[str, str], bundle: str) -> None:
        """`files` has each path by its name in the wheel. The libraries that they need go to the folder `bundle`."""
        self._folder, self._toolkits = built.folder, built.stored.toolkits
        self._files, self._bundle = dict(files), bundle

    def relocated(self, names: list[str], work: str) -> dict[str, str]:
        """All the wheel's files, with the binaries in `names`, and all that they load, given relative run paths."""
        todo, changed = list(names), dict[str, str]()
        for name in todo:  # the loop appends to this list
            path = self._files[name]
            binary = dynamic_section.read(path)
            if binary is None:
                continue
            origin = os.path.dirname(path)
            searched = [os.path.normpath(entry.replace("$ORIGIN", origin)) for entry in binary.run_paths]
            folders, used = [], set()
            for library in binary.needed:
                found = [each for each in searched if os.path.isfile(f"{each}/{library}")]
                used.update(found)
                if (folder := self._place(library, found, name)) is not None:
                    folders.append(folder)
                    if (placed := os.path.normpath(f"{folder}/{library}")) in self._files and placed not in todo:
                        todo.append(placed)
            if dynamic_section.has_padding(binary):  # else it is prebuilt, and finds what it found beside it before
                start = os.path.dirname(name) or "."
                entries = [f"$ORIGIN/{os.path.relpath(each, start)}".removesuffix("/.") for each in folders]
                entries += [
                    entry  # a run path that the recipe added, as for plugins
                    for entry, folder in zip(binary.run_paths, searched, strict=True)
                    if entry.startswith("$ORIGIN") and folder not in used and _stays_inside(entry, start)
                ]
                changed[name] = shutil.copy(path, f"{work}/binary{len(changed)}")
                dynamic_section.set_run_paths(changed[name], entries)
        for name in self._files:
            if wheels.is_from_driver(os.path.basename(name)):
                cause = f"the wheel would hold {name}, and so hide the GPU driver's own library"
                raise UserError(cause, hint="leave it out, as with `exclude` under [tool.buildpy]")
        return self._files | changed

    def _place(self, library: str, found: list[str], user: str) -> str | None:
        """The folder where a library will be, from site-packages; or None if the system is to have it."""
        if wheels.is_from_driver(library):
            return None
        if "/" in library:
            cause = f"{user} would look for {library} by that path, on every machine"
            raise UserError(cause, hint="give that library a name, as with -Wl,-soname")
        root, layout = self._folder.root, self._folder.layout
        for path in (f"{folder}/{library}" for folder in found[:1]):
            if is_inside(path, layout.out) or is_vendored(path, root, layout):
                same = (name for name, other in self._files.items() if os.path.basename(name) == library)
                name = next((each for each in same if os.path.samefile(self._files[each], path)), None)
                if name is None:
                    self._files[name := f"{self._bundle}/{library}"] = path
                return os.path.dirname(name) or "."
        if folder := wheels.folder_of(library, self._toolkits):
            return folder
        if folder := next(filter(None, map(_in_a_package, found)), None):
            return folder
        if found and not library.startswith(_OF_THE_COMPILER):
            cause = f"{user} needs {library} from {found[0]}, and the wheel does not hold it"
            hint = "put that folder in LD_LIBRARY_PATH, to import the package or to have `auditwheel repair` copy it in"
            print(describe("warning", cause, hint=hint), file=sys.stderr)
        return None


def _in_a_package(folder: str) -> str:
    """A folder of an installed Python package, as it is named from site-packages."""
    inside = [folder.rpartition(f"/{name}/")[2] for name in ("site-packages", "dist-packages") if f"/{name}/" in folder]
    inside += [folder[len(entry) + 1 :] for entry in sys.path if len(entry) > 1 and folder.startswith(f"{entry}/")]
    return min(inside, key=len, default="")


def _stays_inside(entry: str, start: str) -> bool:
    return not os.path.normpath(entry.replace("$ORIGIN", start)).startswith("..")
