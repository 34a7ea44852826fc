"""Translates CUDA sources for a torch that was built for ROCm, with torch's own hipify, into the build folder.

hipify writes beside its input and renames files. So it is given one file at a time, in a scratch folder, and each
result keeps its name in a mirror of the project.
"""

import io
import os
import sys
from collections.abc import Iterable, Sequence
from contextlib import redirect_stderr, redirect_stdout
from functools import cached_property
from hashlib import blake2b
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from typing import Any

from buildpy.builddir import files, owned
from buildpy.builddir.layout import HIPIFIED, Layout, is_inside
from buildpy.errors import UserError
from buildpy.staleness import tracked
from buildpy.toolchains.include_lines import INCLUDE


class Mirror:
    def __init__(self, torch_folder: str, root: str, layout: Layout) -> None:
        self._package, self._root, self._layout = f"{torch_folder}/utils/hipify", root, layout
        self._top = f"{layout.out}/gen/{HIPIFIED}"
        self._done: dict[str, list[tuple[bytes, bytes]]] = {}  # what each file includes

    def place_of(self, path: str) -> str:
        return self._top + path.removeprefix(self._root) if is_inside(path, self._root) else f"{self._top}/_{path}"

    def covers(self, folder: str) -> bool:
        return is_inside(folder, self._root) or is_inside(folder, self._layout.out)

    def translate(self, sources: Iterable[str], include_dirs: Sequence[str]) -> None:
        """The sources, and the project's headers that they include. What no longer exists leaves the mirror."""
        todo = list(dict.fromkeys(sources))
        seen = set(todo)
        for path in todo:  # the loop appends to this list
            if path not in self._done:
                tracked.depend_on(path)
                if not os.path.isfile(path):
                    raise UserError(f"hipify needs {path} at configure time", hint="give its command `at: configure`")
                text = files.read(path)
                files.write_if_changed(self.place_of(path), self._translated(text, os.path.basename(path)))
                self._done[path] = INCLUDE.findall(text)
            for quoted, angled in self._done[path]:
                for folder in (*([os.path.dirname(path)] if quoted else ()), *include_dirs):
                    if tracked.is_file(header := os.path.normpath(os.path.join(folder, os.fsdecode(quoted or angled)))):
                        todo += [] if header in seen else [header]
                        seen.add(header)
                        break
                    if os.path.isfile(self.place_of(header)):
                        owned.remove(self.place_of(header))

    def _translated(self, text: bytes, name: str) -> bytes:
        kept = self._layout.state(f"hipified/{blake2b(self._version + os.fsencode(name) + text).hexdigest()[:32]}")
        if not os.path.isfile(kept):
            with owned.scratch() as work, redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
                files.write(path := f"{work}/{name}", text.decode(errors="replace").encode())
                result = self._hipify(
                    work, output_directory=work, includes=[], extra_files=[path], is_pytorch_extension=True
                )
                files.write(kept, files.read(result[path].hipified_path or path))
        return files.read(kept)

    @cached_property
    def _version(self) -> bytes:
        paths = [f"{self._package}/{name}" for name in sorted(tracked.names_in(self._package)) if name.endswith(".py")]
        if not paths:
            raise UserError(f"this torch for ROCm has no {self._package}", hint="write HIP, with `language: hip`")
        for path in paths:
            tracked.depend_on(path)
        return blake2b(b"".join(map(files.read, paths))).digest()

    @cached_property
    def _hipify(self) -> Any:
        """It is imported apart from torch, which takes seconds and may need a GPU's libraries."""
        name = f"_buildpy_hipify_{self._version.hex()[:8]}"
        spec = spec_from_file_location(name, f"{self._package}/__init__.py", submodule_search_locations=[self._package])
        assert spec and spec.loader
        sys.modules[name] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
        return import_module(f"{name}.hipify_python").hipify
