"""`buildpy init`: writes a small project to start from."""

import json
import keyword
import os
import re
import shutil
import sys
from importlib.metadata import distributions

from buildpy import own_templates
from buildpy.system import new_files
from buildpy.toolchains import registry
from buildpy.toolchains.base import Search
from buildpy.toolchains.languages import CUDA, HIP

# Each file's template, by its path.
_PROJECT = {
    path: path.replace("{extension}", "gpu")
    for path in ("buildpy.yaml", "include/saxpy.h", "src/saxpy.{extension}", "tests/saxpy.cpp", "benchmarks/saxpy.cpp")
}
_PACKAGE = {
    "pyproject.toml": "python/pyproject.toml",
    "buildpy.yaml": "python/buildpy.yaml",
    "src/{name}/__init__.py": "python/__init__.py",
    "csrc/module.cpp": "python/module.cpp",
    "csrc/saxpy.h": "include/saxpy.h",
    "csrc/saxpy.{extension}": "src/saxpy.gpu",
    "tests/test_saxpy.py": "python/test_saxpy.py",
}


def installed_language() -> str:
    """CUDA, unless HIP's compiler is the only one here."""
    has_cuda, has_hip = (any(map(shutil.which, registry.candidates(each, Search(os.environ)))) for each in (CUDA, HIP))
    return "hip" if has_hip and not has_cuda else "cuda"


def write_project(folder: str, language: str, *, is_package: bool = False) -> list[str]:
    name = re.sub(r"\W+", "_", os.path.basename(os.path.abspath(folder)), flags=re.ASCII).strip("_")[:100] or "kernels"
    if is_package and (name[0].isdigit() or keyword.iskeyword(name) or name in (*sys.stdlib_module_names, "buildpy")):
        name = f"gpu_{name}"
    values = {"name": name, "api": language, "extension": "cu" if language == "cuda" else "hip"}
    if is_package:
        values["requirement"] = _requirement(language)
    texts = {
        os.path.normpath(os.path.join(folder, path.format(**values))): own_templates.render(
            f"init/{template}.j2", **values
        )
        for path, template in (_PACKAGE if is_package else _PROJECT).items()
    }
    new_files.create(texts, "name an empty folder: buildpy init DIR")
    return list(texts)


def _requirement(language: str) -> str:
    """A pip requirement for this buildpy, from the URL that it was installed from, as a TOML string.

    Empty if the URL is unknown.
    """
    notes = (each.read_text("direct_url.json") for each in distributions(name="buildpy"))
    origin = json.loads(next(filter(None, notes), "{}"))
    address = origin.get("url", "")
    if vcs := origin.get("vcs_info"):
        address = f"{vcs['vcs']}+{address}@{vcs['commit_id']}"
    extra = ""
    if language == "cuda":
        compiler = next(filter(shutil.which, registry.candidates(CUDA, Search(os.environ))), "")
        if not compiler or "-packages/" in compiler:  # pip's isolated build would not see an nvcc from this environment
            extra = "[cuda]"
    return json.dumps(f"buildpy{extra} @ {address}") if address else ""
