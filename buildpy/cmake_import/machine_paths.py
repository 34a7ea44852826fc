"""Takes this machine's paths out of the drafts: each becomes a built-in name, a program's name or an option."""

import os
import re
import shutil
from functools import cached_property, partial
from itertools import chain
from typing import NamedTuple

from buildpy.builddir.layout import is_inside
from buildpy.builddir.runs import replace_folder
from buildpy.cmake_import.arguments import PATH_KEYS, Setting
from buildpy.cmake_import.cmake.file_api import Model
from buildpy.cmake_import.draft import Draft, Notes, expression
from buildpy.cmake_import.targets import OLD_BINARY, new_path
from buildpy.cmake_import.untried import own_code
from buildpy.system import probe
from buildpy.toolchains.cuda import nvcc_layout

_PATH = re.compile(r"""(?:^|(?<=[=,;:"' ])|(?<=^-[LIB]))/[^/,;:"' \0][^,;:"' \0]*""")
_ON_EVERY_MACHINE = ("/", "/dev/null", "/dev/zero", "/dev/stdin", "/dev/stdout", "/dev/urandom", "/tmp")
GENERATED_SUBFOLDER = "cmake"  # where generated files go if their paths would be buildpy's own
FILE_KEYS = (
    *PATH_KEYS,
    "libs",
    "sources",
    "exclude",
    "inputs",
    "render",
    "workdir",
    "foreach",
    "files",
)  # a whole word is one path


class PathOption(NamedTuple):
    value: str
    help: str
    is_needed: bool = True


class MachinePaths:
    def __init__(self, model: Model, uses_subfolder: bool, options: dict[str, PathOption], notes: Notes) -> None:
        self._model, self._options, self._notes = model, options, notes
        self._build = expression("build_dir") + f"/{GENERATED_SUBFOLDER}" * uses_subfolder
        self._prefix = model.cache["CMAKE_INSTALL_PREFIX"]
        self._moved = partial(new_path, model)
        self._variables = {
            os.path.normpath(value): name
            for name, value in sorted(model.cache.items(), reverse=True)
            if value.count("/") > 1 and value[0] == "/" and name.isidentifier() and not name.startswith(("CMAKE_", "_"))
            if not re.search(r"_(SOURCE|BINARY)_DIR$|^FIND_PACKAGE_", name)
        }
        self._nvcc = model.cache.get("CMAKE_CUDA_COMPILER", "") if model.compiler_ids.get("CUDA") == "NVIDIA" else ""
        layout = (
            nvcc_layout.read(probe.run([self._nvcc, "--dryrun", "-E", "-x", "cu", os.devnull])[1], "")
            if self._nvcc
            else None
        )
        self._cuda_root = (
            layout.root if layout and not is_inside(layout.root, "/usr/lib") and layout.root != "/usr" else ""
        )

    def remove_from(self, draft: Draft, place: str) -> None:
        def changed(setting: Setting) -> Setting | None:
            start, _, key = setting.key.rpartition("/")
            if key.endswith("include_dirs") and os.path.isfile(f"{setting.words[0]}/Python.h"):
                wanted.append("public/deps" if start else "deps")
                return None
            return setting._replace(words=tuple(self._word(word, key, draft, place) for word in setting.words))

        wanted: list[str] = []
        listed = {path for group in draft.groups for path in group.files}
        draft.change(changed)
        for key in wanted if draft.kind != "python_module" else ():
            draft.add(key, "python")
        for group in draft.groups:
            group.files = [self._word(path, "sources", draft, place) for path in group.files]
        draft.order = [self._word(path, "sources", draft, place) for path in draft.order if path in listed]

    def _word(self, word: str, key: str, draft: Draft, place: str) -> str:
        is_for_later = word.startswith("-Wl,-rpath,/") and not os.path.exists(word.rpartition(",")[2])
        if key in ("find", "install") or (is_for_later and self._model.build not in word):
            return word
        if self._model.built_outside:
            is_for_sources = key in PATH_KEYS or (
                key == "defines" and word.partition("=")[2].strip('"') in self._model.folders
            )
            if self._model.reaches_old_binary(word, by_folder=not is_for_sources):
                self._notes.lose(place, OLD_BINARY, draft.name, shows=False)
            word = self._model.replace_built(word, self._moved)
        if key == "run" and self._nvcc and word == self._model.cuda_version:
            return expression("cuda_version")
        if key in FILE_KEYS or (word[:1] == "/" and os.path.exists(word)):
            word = self._path(word, key, draft, place) if word[:1] == "/" else word
        elif self._model.source not in word and self._model.build not in word:  # these two may hold spaces
            word = _PATH.sub(lambda found: self._path(found[0], key, draft, place), word)
        return self._in_build(word)

    def _in_build(self, word: str) -> str:
        word = self._model.replace_built(word, self._moved)
        return replace_folder(word, self._model.build, self._build) if self._model.build in word else word

    def in_template(self, text: str) -> str:
        return re.sub("\0(.*?)\0", r"{{ \1 }}", self._in_build(text))

    def _path(self, path: str, key: str, draft: Draft, place: str) -> str:
        model, name = self._model, os.path.basename(path)
        if path == self._nvcc:
            return expression("cuda_compiler")
        if self._cuda_root and is_inside(path, self._cuda_root) and not model.is_own(path):
            return expression("cuda_root") + path[len(self._cuda_root) :]
        package = model.download_of(path)
        is_in_sources = model.is_own(path) and not model.is_generated(path)
        if model.download_of(draft.folder) and is_in_sources and key != "render":  # its paths start in the download
            return expression("project.top_dir") + path[len(model.source) :]
        if draft.folder == model.downloads[package] if package else self._is_near(path):
            return path
        if os.path.isfile(path) and os.access(path, os.X_OK) and key not in FILE_KEYS and ".so" not in name:
            if re.fullmatch(r"python[0-9.]*", name):
                return expression("python")
            if shutil.which(name):
                return name
        if key == "defines" and is_inside(path, self._prefix) and self._names_the_prefix:
            return expression(f"installed({os.path.relpath(path, self._prefix)!r})")
        if path in _ON_EVERY_MACHINE or is_inside(path, "/proc") or path.startswith("/*"):
            return path
        start = max((each for each in self._variables if is_inside(path, each)), key=len, default="")
        if start:
            option = self._variables[start]
        elif key in FILE_KEYS or key.endswith("_flags"):
            start = path if os.path.isdir(path) else os.path.dirname(path)
            option = self._new_option(start)
        else:
            self._notes.add(place, "an absolute path, which stays as it is", path)
            return path
        self._options.setdefault(option, PathOption(start, f"Where {os.path.basename(start)} is"))
        self._notes.add(place, "a path outside the project, which is now an option; an external could find it", option)
        return expression(option) + path[len(start) :]

    @cached_property
    def _names_the_prefix(self) -> bool:
        """Whether the project's code or a template does. Else a path lies below it by chance."""
        events = (it for it in self._model.trace.of("configure_file") if it.is_own)
        words = chain(*(it.args for _, it in own_code(self._model)), *(it.variables for it in events))
        return any(re.search(r"CMAKE_INSTALL_(PREFIX|FULL_)", each) for each in words)

    def _is_near(self, path: str) -> bool:
        """In the project, or beside it, as when one folder of a repository is built alone."""
        model = self._model
        if any(is_inside(path, folder) for folder in chain((model.build, model.source), model.folders)):
            return True
        is_named = any(is_inside(path, each) for each in self._variables)
        shared = os.path.commonpath([path, model.source])
        return not is_named and shared.count("/") >= max(model.source.count("/") - 2, 2)

    def _new_option(self, folder: str) -> str:
        parts = [part for part in folder.split("/") if part][-2:]
        name = re.sub(r"^\d|\W", "_", "_".join([*parts, "dir"]).upper())
        while name in self._options and self._options[name].value != folder:
            name += "_"
        return name
