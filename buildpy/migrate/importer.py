"""Runs the steps of an import in order."""

import os
import re
import shutil

from msgspec import Struct

from buildpy.errors import UserError, count
from buildpy.graph.unit import CMAKE_OPTIMIZATION
from buildpy.migrate import ctest, file_api, generated, leftovers, lift
from buildpy.migrate.draft import Draft
from buildpy.migrate.file_api import Model
from buildpy.migrate.generated import Copies
from buildpy.migrate.recipes import Writer
from buildpy.migrate.targets import Reader
from buildpy.store import new_files

_USUAL_COMPILERS = {"C": "cc", "CXX": "c++", "CUDA": "nvcc", "HIP": "hipcc"}


class Imported(Struct, frozen=True):
    model: Model
    drafts: list[Draft]
    copies: Copies
    recipes: list[str]
    notes: list[str]  # what was not carried over
    defines: list[str]  # what configure needs, as arguments for -D, to build as CMake's folder does


def import_folder(build: str) -> Imported:
    model = file_api.describe(os.path.abspath(build))
    copies, notes = Copies(model), list[str]()
    drafts, archs = Reader(model, copies, notes).read()
    if not drafts:
        raise UserError(f"{build} has no library or program", hint="turn on the CMake options that add them")
    ctest.add_tests(model, drafts, notes)
    leftovers.add_headers(model, drafts, notes)
    notes += leftovers.in_scripts(model)
    if copies.texts:
        how = f"{count(len(copies.texts), 'file')} from CMake's build folder"
        notes.append(f"what makes {how}: {generated.FOLDER}/ holds copies, which nothing renews")
    if model.build_type not in CMAKE_OPTIMIZATION:
        told = f"the build type {model.build_type}" if model.build_type else "having no build type"
        notes.append(f"{told}: release, the default, adds -O3 -DNDEBUG; --build-type debug keeps assertions")
    name = re.sub(r"^\W|[^\w.+@-]", "_", model.name)
    project = {"name": name, "version": model.cache.get("CMAKE_PROJECT_VERSION"), "default_archs": archs}
    root = lift.lift(drafts, model.source)
    recipes = dict(Writer(model).texts(root, {key: value for key, value in project.items() if value}))
    new_files.create(recipes | copies.texts, "move them away, and import again")
    return Imported(model, drafts, copies, list(recipes), notes, _defines(model))


def _defines(model: Model) -> list[str]:
    defines = [f"CMAKE_BUILD_TYPE={model.build_type}"] if model.build_type in list(CMAKE_OPTIMIZATION)[1:] else []
    for language, usual in _USUAL_COMPILERS.items():
        used = model.cache.get(f"CMAKE_{language}_COMPILER")
        if used and os.path.realpath(shutil.which(used) or used) != os.path.realpath(shutil.which(usual) or "/"):
            # Projects older than CMake's HIP language name hipcc as their C++ compiler.
            role = "HIP" if os.path.basename(used) == "hipcc" else language
            defines.append(f"CMAKE_{role}_COMPILER={used}")
    return defines
