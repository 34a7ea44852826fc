"""The layout of a build folder: where ninja runs, where the outputs go, and how paths in it are named."""

import os
import re

from buildpy.errors import UserError

STATE = ".buildpy"  # its presence marks an output folder
NESTED = "build"
PARTS = "_parts"  # in obj/: the files that pass between the parts of a compile
CHECKED = "checked"  # in STATE: the output of the check's edge in build.ninja
UNCHECKED = "unchecked.ninja"  # in STATE: build.ninja by another name, for which ninja runs no check
MARK = b"# Written by buildpy."  # the first bytes of every manifest that buildpy writes
HIPIFIED = "_hipified"  # in gen/: a mirror of the sources that were translated
SET_ASIDE = "set-aside"  # files of the user's that lay in a folder which had to be emptied
DOWNLOADS = ARCHIVE, REPOSITORY = "archive-", "git-"  # in the cache: how the names of their folders start
RECIPE_NAME = "buildpy.yaml"
_LEFT_BY_NINJA = {".ninja_log", ".ninja_deps", ".ninja_lock", "lost+found"}
_MAX_NAME = 238  # a name may have 255 bytes; the rest is for an object's hash and endings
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
    folder = _resolved(folder)
    if os.path.isfile(folder):
        raise UserError(f"the build folder {folder} is a file", hint="give -B a folder")
    for out in (folder, f"{folder}/{NESTED}"):
        if os.path.islink(out) and not os.path.exists(out):
            raise UserError(f"{out} is a link to nothing", hint=f"run `mkdir -p {os.path.realpath(out)}`")
        if not os.path.isfile(out):
            entries = set(os.listdir(out) if os.path.isdir(out) else ())
            if entries <= _LEFT_BY_NINJA or STATE in entries or has_mark(f"{out}/CTestTestfile.cmake"):
                return Layout(folder, out)
    raise UserError(f"{folder}/{NESTED} holds files that buildpy did not make", hint="name a new folder with -B")


def find(folder: str) -> str:
    """The output folder that `-B folder` means, once it is configured."""
    folder = _resolved(folder)
    for out in (folder, f"{folder}/{NESTED}"):
        if os.path.isfile(f"{out}/{STATE}/settings.json"):
            return out
    raise UserError(f"{folder} is not configured", hint="run `buildpy configure`, or name the build folder with -B")


def cache_dir() -> str:
    """The cache that all of this user's projects share."""
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.path.abspath(os.environ.get("BUILDPY_CACHE_DIR") or f"{base}/buildpy")


def _resolved(folder: str) -> str:
    """The real path of a build folder. If it is a linked build/ below a build.ninja of ours, the folder above it."""
    above, name = os.path.split(os.path.abspath(folder))
    is_nested = name == NESTED and os.path.islink(f"{above}/{name}") and has_mark(f"{above}/build.ninja")
    return os.path.realpath(above if is_nested else folder)


def has_mark(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(len(MARK)) == MARK


def is_text(name: str) -> bool:
    """Whether a file name is valid UTF-8. Python holds other bytes as lone surrogates, which JSON cannot store."""
    return name.isascii() or not re.search("[\ud800-\udfff]", name)


def plain_name(path: str) -> str:
    """A source's path with special characters replaced, to name its outputs.

    GPU compilers pass those to a shell unquoted.
    """
    plain = _NOT_PLAIN.sub("_", path)
    if len(plain) > _MAX_NAME:
        folder, slash, name = plain.rpartition("/")
        plain = folder + slash + name[:_MAX_NAME]
    return plain


def target_path(name: str) -> str:
    """A target's name as a relative path. The targets of an external's recipe go below that external's folder."""
    return name.replace("::", "/_")


def relative(path: str, folder: str) -> str:
    inside = path.removeprefix(folder + "/")  # far quicker than relpath, and nearly always enough
    return inside if len(inside) < len(path) else os.path.relpath(path, folder)


def is_inside(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def is_vendored(library: str, root: str, layout: Layout) -> bool:
    """Whether a prebuilt file is the project's to ship: a download, or one of its own files outside any environment."""
    if library.startswith(tuple(f"{cache_dir()}/{each}" for each in DOWNLOADS)):
        return True
    if not is_inside(library, root) or is_inside(library, layout.out):
        return False
    names = library[len(root) :].split("/")[1:-1]
    if any(name.startswith(".") or name == "site-packages" for name in names):
        return False
    return not any(os.path.isdir("/".join([root, *names[: end + 1], "conda-meta"])) for end in range(len(names)))
