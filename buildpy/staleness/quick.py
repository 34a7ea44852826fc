"""The quick check: whether the last whole check still holds, as no stamp or variable has changed and no log waits.

A stamp is a file's inode, size, times and mode. build.ninja starts this file by its path on every run, so it imports
only a few built-in modules, and holds the helpers that it shares with the whole check.
"""

import marshal
import os
import sys
from zlib import crc32

# Files in the output folder's .buildpy/
STAMPS = "stamps"
VARIABLES = "variables"  # the environment of the steps that ninja is about to run. Its time is before they began.
LOGS = "seen"  # the folder of the watcher's logs that no check has read yet

Stamp = tuple[int, int, int, int, int]
INODE, SIZE, MTIME, CTIME, MODE = range(5)  # its parts. No program can set the inode or the ctime.
SEARCH_PATHS = ("PATH", "LD_LIBRARY_PATH")  # for these, only the file that a search finds matters
_VERSION = 2  # of the format of packed files; another version's are discarded
# Variables of the terminal, the login or the build itself. Tools read them, but they do not change the outputs.
_SESSION = {"_", "HOME", "USER", "LOGNAME", "SHELL", "SHLVL", "PWD", "OLDPWD", "HOSTNAME", "LANG", "LANGUAGE", "CI"}
_SESSION |= {"TMP", "TMPDIR", "TEMP", "TEMPDIR", "COLUMNS", "LINES", "DISPLAY", "PAGER", "EDITOR"}
_SESSION |= {"MAKEFLAGS", "MFLAGS", "MAKELEVEL", "LD_PRELOAD", "PYTHONUNBUFFERED", "PYTHONDONTWRITEBYTECODE"}
_SESSION_STARTS = ("LC_", "TERM", "XDG_", "SSH_", "TMUX", "NINJA_", "BUILDPY_", "CCACHE_", "SCCACHE_", "MALLOC_")
_SESSION_PARTS = ("COLOR", "_URLS", "VISIBLE_DEVICES", "TOKEN", "SECRET", "PASSW", "CREDENTIAL", "_KEY")  # secrets too


def stamp(path: str, folder: int | None = None) -> Stamp | None:
    try:
        found = os.stat(path, dir_fd=folder)
    except (OSError, ValueError):
        return None
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_mode


def kind(found: Stamp | None) -> int:
    """Whether it is a file, a folder or something else, as `stat.S_IFMT` gives it. 0 for nothing."""
    return found[MODE] & 0o170000 if found else 0


def affects_steps(variable: str) -> bool:
    is_of_session = variable in _SESSION or variable.startswith(_SESSION_STARTS)
    return not is_of_session and not any(part in variable for part in _SESSION_PARTS)


def variables_of(environment: dict[str, str]) -> dict[str, str]:
    """The variables that can affect a step. Values become checksums, as build folders are passed around."""
    return {
        name: value.replace("\n", " ") if name in SEARCH_PATHS else f"{crc32(os.fsencode(value)):08x}"
        for name, value in environment.items()
        if affects_steps(name) and name.isprintable()
    }


def save_variables(state: str, variables: dict[str, str]) -> None:
    with open(f"{state}/.{VARIABLES}.tmp", "wb") as file:
        file.write(os.fsencode("".join(f"={name}\t{value}\n" for name, value in variables.items()) + ".\n"))
    os.replace(file.name, f"{state}/{VARIABLES}")


def load_variables(state: str) -> dict[str, str]:
    """Raises ValueError if the file is damaged."""
    with open(f"{state}/{VARIABLES}", "rb") as file:
        lines = os.fsdecode(file.read()).split("\n")
    if lines[-2:] != [".", ""]:
        raise ValueError(f"{file.name} is cut short")
    return dict(line[1:].split("\t", 1) for line in lines[:-2])


def pack(value: object) -> bytes:
    """Serialize with a checksum. marshal is the quickest to load, and stores a shared tuple once."""
    data = marshal.dumps(value, 4)  # type: ignore[arg-type]
    return crc32(data, _VERSION).to_bytes(4, "little") + data


def unpack(data: bytes) -> object:
    """None if the bytes are damaged, or from another version."""
    body = memoryview(data)[4:]
    return marshal.loads(body) if body and data[:4] == crc32(body, _VERSION).to_bytes(4, "little") else None


def _have_stamps(paths: list[str], hashes: list[int | None], folder: int) -> bool:
    """Whether the paths have their recorded stamps. It compares a few at a time, to stop soon after a change."""
    return all(
        [hash(stamp(path, folder) or 0) for path in paths[at : at + 500]] == hashes[at : at + 500]
        for at in range(0, len(paths), 500)
    )


def is_unchanged(ninja_dir: str, state: str, variables: dict[str, str]) -> bool:
    folder = os.open(ninja_dir, os.O_RDONLY)
    try:
        with open(f"{state}/{STAMPS}", "rb") as file:
            known = unpack(file.read())
        if not isinstance(known, tuple) or os.listdir(f"{state}/{LOGS}"):
            return False
        place, values, kinds, paths, hashes = known
        return (
            place == ninja_dir
            and all(variables.get(name, "") == value for name, value in values.items())
            and all(kind(stamp(path, folder)) == then for path, then in kinds.items())
            and _have_stamps(paths, hashes, folder)
        )
    except OSError:
        return False
    finally:
        os.close(folder)


if __name__ == "__main__":
    now = variables_of(dict(os.environ))
    if not is_unchanged(os.getcwd(), sys.argv[1], now):
        os._exit(1)
    save_variables(sys.argv[1], now)
    os._exit(0)
