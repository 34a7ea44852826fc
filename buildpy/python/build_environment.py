"""Keeps a copy of the isolated environment that pip or uv made for a build, as they delete theirs.

The commands in build.ninja name its headers, compilers and buildpy. A copy at a fixed path keeps them valid and
unchanged.
"""

import hashlib
import os
import re
import shutil
import sys
import sysconfig
import venv
from importlib.metadata import Distribution, distributions

from buildpy.builddir import files, owned
from buildpy.builddir.layout import cache_dir

# Matches the temporary environments of pip, build, pdm and uv.
_is_temporary = re.compile(r"build-env-[^/]+(/|$)|/builds-v[0-9]+/\.tmp").search


class _Package(files.Stored, kw_only=True):
    contents: str  # a hash
    paths: list[str]


class _Kept(files.Stored, kw_only=True):
    packages: dict[str, _Package] = {}


def is_temporary() -> bool:
    return bool(_folders())


def keep(out: str) -> tuple[str, dict[str, str]]:
    """Renew the copy for an output folder or a project. Returns its Python, and the variables to start that with."""
    key = hashlib.sha256(os.fsencode(f"{out}\0{sys.base_prefix}\0{sys.version}")).hexdigest()[:24]
    home = f"{cache_dir()}/environments/{key}"
    python, record = f"{home}/bin/python", f"{home}/kept.json"
    site = sysconfig.get_path("purelib", "posix_prefix", {"base": home})
    with files.locked(home):
        before = files.load_cache(record, _Kept)
        owned.remove(record)  # so that a copy which is cut short is made anew
        if before is None:
            venv.create(home, clear=True, symlinks=True)
        installed = {each.name: each for each in reversed(list(distributions(path=_folders())))}
        now = {name: _described(each) for name, each in installed.items()}
        old = before.packages if before else {}
        for name in (name for name, package in old.items() if now.get(name) != package):
            _remove(site, old[name].paths)
        for name, package in now.items():
            for path in package.paths:
                copy = os.path.normpath(f"{site}/{path}")
                if old.get(name) != package or not os.path.lexists(copy):
                    _copy(os.path.normpath(str(installed[name].locate_file(path))), copy, python)
        files.save(record, _Kept(packages=now))
    # The user's own ninja comes first, as another version would discard its log.
    searched = [entry for entry in os.environ.get("PATH", "").split(os.pathsep) if not _is_temporary(entry)]
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    return python, env | {"PATH": os.pathsep.join([*searched, f"{home}/bin"])}


def _folders() -> list[str]:
    return [entry for entry in sys.path if _is_temporary(entry) and entry.endswith("-packages")]


def _described(package: Distribution) -> _Package:
    """A package's files, and a hash of them.

    The hash leaves out scripts and dist-info, which differ between installs.
    """
    listed = sorted((str(file), file.hash.value) for file in package.files or () if file.hash)
    own = [each for each in listed if not each[0].startswith("..") and ".dist-info/" not in each[0]]
    contents = hashlib.sha256(ascii([package.version, own]).encode()).hexdigest()
    return _Package(contents=contents, paths=[path for path, _ in listed if not path.endswith(".pyc")])


def _remove(site: str, paths: list[str]) -> None:
    for path in paths:
        owned.remove(f"{site}/{path}")
    for folder in sorted({os.path.dirname(path) for path in paths if "/" in path and path[0] != "."}, reverse=True):
        owned.remove_tree(f"{site}/{folder}/__pycache__")
        if os.path.isdir(f"{site}/{folder}") and not os.listdir(f"{site}/{folder}"):
            os.removedirs(f"{site}/{folder}")  # an empty one could still be imported


def _copy(source: str, copy: str, python: str) -> None:
    os.makedirs(os.path.dirname(copy), exist_ok=True)
    owned.remove(copy)
    if os.path.dirname(copy) == os.path.dirname(python) and (text := files.read(source)).startswith(b"#!"):
        files.write(copy, text.replace(os.fsencode(sys.executable), os.fsencode(python)))
        shutil.copymode(source, copy)
    else:
        shutil.copy2(source, copy)
