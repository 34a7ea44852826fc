"""Where ninja runs, and where the outputs go."""

import os
import re

from buildpy.errors import UserError

STATE = ".buildpy"  # its presence marks an output folder
NESTED = "build"
RECIPE_NAME = "buildpy.yaml"
_NOT_PLAIN = re.compile(r"[^\w./+-]", re.ASCII)


class Layout:
    def __init__(self, ninja_dir: str, out: str) -> None:
        self.ninja_dir, self.out = ninja_dir, out
        self.manifest = f"{ninja_dir}/build.ninja"

    def state(self, name: str) -> str:
        return f"{self.out}/{STATE}/{name}"

    def gen_dir(self, target: str) -> str:
        return f"{self.out}/gen/{target_path(target)}"


def choose(folder: str) -> Layout:
    """The layout for configuring `folder`: outputs go there if it is ours or empty, and else below it."""
    folder = os.path.realpath(folder)
    if os.path.isfile(folder):
        raise UserError(f"the build folder {folder} is a file", hint="give -B a folder")
    for out in (folder, f"{folder}/{NESTED}"):
        if not os.path.isfile(out):
            entries = os.listdir(out) if os.path.isdir(out) else []
            if not entries or STATE in entries:
                return Layout(folder, out)
    raise UserError(f"{folder}/{NESTED} holds files that buildpy did not make", hint="name a new folder with -B")


def find(folder: str) -> str:
    """The output folder that `-B folder` means, once it is configured."""
    folder = os.path.realpath(folder)
    for out in (folder, f"{folder}/{NESTED}"):
        if os.path.isfile(f"{out}/{STATE}/settings.json"):
            return out
    raise UserError(f"{folder} is not configured", hint="run `buildpy configure`, or name the build folder with -B")


def plain_name(path: str) -> str:
    """A source's path as it appears in those of its outputs, which GPU compilers hand to a shell unquoted."""
    return _NOT_PLAIN.sub("_", path)


def target_path(name: str) -> str:
    """A target's name as part of a path. One that is private to an external lies below that external's."""
    return name.replace("::", "/_")


def relative(path: str, folder: str) -> str:
    inside = path.removeprefix(folder + "/")  # far quicker than relpath, and nearly always enough
    return inside if len(inside) < len(path) else os.path.relpath(path, folder)


def is_inside(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")
