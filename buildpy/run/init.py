"""Writes a small project to start from."""

import os
import re
import shutil

from buildpy.store import new_files
from buildpy.toolchains import registry
from buildpy.toolchains.base import Search
from buildpy.toolchains.languages import CUDA, HIP
from buildpy.writers import templates

_FILES = ("buildpy.yaml", "include/saxpy.h", "src/saxpy.{}", "tests/saxpy.cpp", "benchmarks/saxpy.cpp")


def installed_language() -> str:
    """CUDA, unless HIP's compiler is the only one here."""
    has_cuda, has_hip = (any(map(shutil.which, registry.candidates(each, Search(os.environ)))) for each in (CUDA, HIP))
    return "hip" if has_hip and not has_cuda else "cuda"


def write_project(folder: str, language: str) -> list[str]:
    name = re.sub(r"\W+", "_", os.path.basename(os.path.abspath(folder)), flags=re.ASCII).strip("_")[:100] or "kernels"
    extension = "cu" if language == "cuda" else "hip"
    texts = {
        os.path.normpath(os.path.join(folder, path.format(extension))): templates.render(
            f"init/{path.format('gpu')}.j2", name=name, api=language, extension=extension
        )
        for path in _FILES
    }
    new_files.create(texts, "name an empty folder: buildpy init DIR")
    return list(texts)
