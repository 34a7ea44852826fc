"""Bundles the shared libraries that a wheel's binaries need, and rids those binaries of this machine's paths."""

import os
import re
import shutil
import subprocess
import sys
from itertools import groupby

from packaging.utils import canonicalize_name

from buildpy.binaries import dynamic_section
from buildpy.builddir import files
from buildpy.builddir.layout import is_inside, is_vendored
from buildpy.errors import UserError, describe, some
from buildpy.python.building import Built
from buildpy.python.pyproject import Project
from buildpy.toolchains import wheels

_OF_EVERY_SYSTEM: tuple[str, ...] = (
    "libstdc++.",
    "libgcc_s.",
    "libgomp.",
    "libatomic.",
    "libc.",
    "libm.",
    "libmvec.",
    "ld-linux",
)
_OF_EVERY_SYSTEM += ("libdl.", "librt.", "libpthread.", "libutil.", "libz.")


class Libraries:
    def __init__(self, built: Built, contents: dict[str, str], project: Project, *, is_stripped: bool) -> None:
        """`contents` has each path by its name in the wheel."""
        self._folder, self._toolkits, self._is_stripped = built.folder, built.stored.toolkits, is_stripped
        self._files, self._bundle = dict(contents), f"{project.plain_name}.libs"
        self._required = {canonicalize_name(each.name) for each in project.metadata.dependencies}
        self._placed: set[str] = set()
        self._outside: dict[str, str] = {}  # where the wheel expects each library that it does not hold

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
            is_ours = dynamic_section.has_padding(binary)  # else it is prebuilt, and finds what it found beside it
            if is_ours or any(each.startswith("/") for each in binary.run_paths):
                start = os.path.dirname(name) or "."
                entries = [f"$ORIGIN/{os.path.relpath(each, start)}".removesuffix("/.") for each in folders]
                entries += [
                    entry  # a run path that the recipe added, as for plugins
                    for entry, folder in zip(binary.run_paths, searched, strict=True)
                    if entry.startswith("$ORIGIN") and folder not in used and _stays_inside(entry, start)
                ]
                changed[name] = shutil.copy(path, f"{work}/binary{len(changed)}")
                os.chmod(changed[name], 0o755)
                dynamic_section.set_run_paths(changed[name], entries)
                if is_ours:
                    self._finish(name, changed[name])
        for library in self._placed:  # another binary loads it first
            self._outside.pop(library, None)
        for place, group in groupby(sorted(self._outside, key=self._outside.__getitem__), self._outside.get):
            cause = f"the wheel needs {some(list(group), 20)} from {place}, and does not hold it"
            hint = "list the package that has it under `dependencies`, or have `auditwheel repair` copy it in"
            print(describe("warning", cause, hint=hint), file=sys.stderr)
        for name in self._files:
            if wheels.is_from_driver(os.path.basename(name)):
                cause = f"the wheel would hold {name}, and so hide the GPU driver's own library"
                raise UserError(cause, hint="leave it out, as with `exclude` under [tool.buildpy]")
        return self._files | changed

    def _finish(self, name: str, path: str) -> None:
        if self._is_stripped:
            done = subprocess.run(["strip", "--strip-unneeded", path], capture_output=True, errors="replace")
            if done.returncode:
                raise UserError(f"strip failed on {name}: {done.stderr.strip()}", hint="pass -C strip=false")
            folders = b"|".join(re.escape(os.fsencode(each)) for each in (self._folder.layout.out, self._folder.root))
            if found := re.search(rb"(?<![\w./-])(?:%s)(?:/[ -~]{0,200}|(?=\0))" % folders, files.read(path)):
                cause = f"{name} holds the path {os.fsdecode(found[0])}, which only this machine has"
                raise UserError(cause, hint="look for source_dir or gen_dir in `defines`; -C strip=false allows it")
        dynamic_section.renew_build_id(path)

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
                self._placed.add(library)
                if name is None:
                    self._files[name := f"{self._bundle}/{library}"] = path
                return os.path.dirname(name) or "."
        if folder := wheels.folder_of(library, self._toolkits) or next(filter(None, map(_in_a_package, found)), None):
            package = canonicalize_name(folder.partition("/")[0])
            if not any(each.startswith(package) or wheels.brings(each, package) for each in self._required):
                self._outside[library] = f"{folder} of its Python"
            return folder
        if not library.startswith(_OF_EVERY_SYSTEM):
            self._outside[library] = found[0] if found else "the system"
        return None


def _in_a_package(folder: str) -> str:
    """A folder of an installed Python package, as it is named from site-packages."""
    inside = [folder.rpartition(f"/{name}/")[2] for name in ("site-packages", "dist-packages") if f"/{name}/" in folder]
    inside += [folder[len(entry) + 1 :] for entry in sys.path if len(entry) > 1 and folder.startswith(f"{entry}/")]
    return min(inside, key=len, default="")


def _stays_inside(entry: str, start: str) -> bool:
    return not os.path.normpath(entry.replace("$ORIGIN", start)).startswith("..")
