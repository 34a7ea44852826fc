"""Lists what CMake's files do that the recipes do not."""

import os
import re
from collections.abc import Iterator

from buildpy.errors import count, some
from buildpy.migrate import cmake_text
from buildpy.migrate.arguments import Setting
from buildpy.migrate.draft import Draft
from buildpy.migrate.file_api import Model
from buildpy.store.layout import is_inside

_INSTEAD = {
    "add_custom_command": "write a `command`",
    "add_custom_target": "write a `command`, or a group",
    "execute_process": "write a `command` with `at: configure`",
    "configure_file": "write a `command` with `render`",
    "find_package": "its flags are written out; an `external` would find it on any machine",
    "pkg_check_modules": "its flags are written out; an `external` would find it on any machine",
    "fetchcontent_declare": "write an `external`",
    "externalproject_add": "write an `external`",
    "add_dependencies": "list it under `deps`, unless it is a library that must not be linked",
}
# For commands that matter only with some arguments.
_INSTEAD_WITH = {
    "file": (r"^(COPY|COPY_FILE|CONFIGURE|CREATE_LINK|DOWNLOAD|GENERATE|WRITE) ", "write a `command`"),
    "install": (r"^EXPORT ", "the package and its namespace take the project's name"),
    "gtest_discover_tests": (
        r" (EXTRA_ARGS|PROPERTIES|TEST_FILTER|WORKING_DIRECTORY) ",
        "give the test its `args`, `env`, `labels` and `workdir`",
    ),
}
_BUILT_IN_PACKAGES = ("Threads", "CUDAToolkit", "CUDA", "hip")


def in_scripts(model: Model) -> Iterator[str]:
    for script in model.scripts:
        conditions, options = [], []
        for name, args, line in cmake_text.commands(model.in_source(script)):
            if name in ("if", "elseif") and args[:1] != ["POLICY"]:
                conditions.append(f"{' '.join(args)[:40]} (line {line})")
            elif name in ("option", "cmake_dependent_option"):
                options += args[:1]
            elif instead := _instead(name, args):
                yield f"{script}:{line}: {name}({' '.join(args[:2])[:60]}); {instead}"
        if conditions:
            kept = "only the branches taken are kept; write `when`"
            yield f"{script}: {count(len(conditions), 'condition')}: {some(conditions, 3)}; {kept}"
        if options:
            yield f"{script}: {count(len(options), 'option')}: {some(options)}; declare them under `options`"


def _instead(name: str, args: list[str]) -> str | None:
    if name in _INSTEAD_WITH:
        pattern, instead = _INSTEAD_WITH[name]
        return instead if re.search(pattern, " ".join(args)) else None
    return _INSTEAD.get(name) if args and args[0] not in _BUILT_IN_PACKAGES else None


def add_headers(model: Model, drafts: list[Draft], notes: list[str]) -> None:
    """CMake installs headers by themselves. Here they go with the library that offers them, or is nearest."""
    libraries = [d for d in drafts if d.kind.endswith("_library") and any(s.key == "install" for s in d.settings)]
    for installer in model.installers:
        if installer["type"] in ("target", "export", "cxxModuleBmi"):
            continue
        named = [each if isinstance(each, str) else each["from"] for each in installer.get("paths", ())]
        paths, destination = [model.in_source(path) for path in named], installer.get("destination", "")
        beside = [each for each in libraries if each.folder == model.in_source(installer["folder"])] or libraries
        beside = [each for each in drafts if each.kind == "header_library" and _offers(each, paths)] or beside
        if (
            destination.split("/")[0] == "include"
            and beside
            and not any(p.startswith(model.build + "/") for p in paths)
        ):
            patterns = (f"{path}/**" if os.path.isdir(path) else path for path in paths)
            if beside[0].kind == "header_library":
                beside[0].add("install", "true")
            beside[0].settings += [Setting("headers", (pattern,)) for pattern in patterns]
        elif not any(path.endswith((".cmake", ".pc")) for path in paths):  # buildpy writes its own packages
            notes.append(f"install({installer['type']} {some(named, 3)}) to {destination or 'the prefix'}")


def _offers(draft: Draft, paths: list[str]) -> bool:
    return any(is_inside(path, folder.words[0]) for folder in draft.interface for path in paths)
