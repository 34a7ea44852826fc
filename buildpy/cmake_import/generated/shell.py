"""Turns the commands of a CMake rule into one argument list."""

import os
import re

# The `cmake -E` commands that have a standard Linux program in their place.
_TOOLS = {
    **dict.fromkeys(("copy", "copy_if_different", "copy_if_newer"), ("cp", "-f")),
    "make_directory": ("mkdir", "-p"),
    "remove_directory": ("rm", "-rf"),
    "remove": ("rm", "-f"),
    "rename": ("mv",),
    "create_symlink": ("ln", "-sfn"),
    **{name: (name,) for name in ("cat", "echo", "env", "touch", "true", "false", "rm", "sleep")},
    "chdir": ("env", "-C"),
    "compare_files": ("cmp",),
}
_OPERATOR = re.compile(r"[12]?>>?|<|\||&&|\|\||2>&1").fullmatch
# Without VERBATIM, CMake hands such a word to the shell as it is.
_SHELL_CODE = re.compile(r"""(?!.*\0)(?:['"].*['"]|\S*['"*?`$]\S*)""").fullmatch


def _tool_of(words: list[str]) -> str:
    is_tool = os.path.basename(words[0]) == "cmake" and words[1:2] == ["-E"] and len(words) > 2
    return words[2] if is_tool and not "".join(words[3:4]).startswith("--") else ""


def without_cmake(words: list[str]) -> list[str]:
    return [*_TOOLS[words[2]], *words[3:]] if _tool_of(words) in _TOOLS else words


def without_cmake_steps(words: list[str], folder: str) -> list[list[str]]:
    """As `without_cmake`, for a script that runs in `folder`. Unlike cp, CMake makes the folder that it copies into."""
    tool, to = _tool_of(words), words[-1]
    if not tool.startswith("copy") or any(map(_OPERATOR, words)):
        return [without_cmake(words)]
    path = os.path.normpath(os.path.join(folder, to)) if to[:1] != "\0" else to
    is_folder = "directory" in tool or len(words) > 5 or os.path.isdir(path) or re.search(r"(/|\0/bin|\0/lib)$", to)
    needed = path if is_folder else os.path.dirname(path)
    copy = ["cp", "-rf", *(f"{each}/." for each in words[3:-1]), to] if "directory" in tool else without_cmake(words)
    return [["mkdir", "-p", needed]] * (needed != folder) + [copy]


def only_copies(words: list[str]) -> bool:
    return _tool_of(words).startswith(("copy", "make_directory", "create_symlink", "echo"))


def needs_cmake(words: list[str]) -> bool:
    return any(os.path.basename(word) in ("cmake", "ctest") for word in words)


def is_plain(commands: list[list[str]], is_verbatim: bool) -> bool:
    return len(commands) == 1 and not any(_OPERATOR(w) or (not is_verbatim and _SHELL_CODE(w)) for w in commands[0])


def as_script(commands: list[list[str]], folder: str, is_verbatim: bool = True) -> list[str]:
    """Join commands into one shell script that starts in `folder`.

    Paths and special words become arguments, so stay text.
    """
    args = [folder]

    def argument(word: str) -> str:
        if word not in args:
            args.append(word)
        number = args.index(word) + 1
        return f'"${number}"' if number < 10 else f'"${{{number}}}"'

    def spelled(word: str) -> str:
        if not is_verbatim and _SHELL_CODE(word):
            return re.sub(r"""^/[^'"*?`$;]*(?=/)""", lambda found: argument(found[0]), word.replace("$$", "$"))
        is_simple = _OPERATOR(word) or (re.fullmatch(r"[\w.+-][\w.+=/-]*", word) and "=/" not in word)
        return word if is_simple else argument(word)

    lines = ['mkdir -p "$1"', 'cd "$1"', *(" ".join(map(spelled, words)) for words in commands)]
    return ["sh", "-c", " && ".join(lines), "sh", *args]
