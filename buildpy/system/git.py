"""Runs git on the folder that it is pointed at, and on no other."""

import os

# git sets these for its hooks, and they would point our git at the user's repository and index. They are the variables
# of `git rev-parse --local-env-vars` that hold a path.
_OF_ANOTHER_REPOSITORY = (
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_QUARANTINE_PATH",
    "GIT_GRAFT_FILE",
    "GIT_SHALLOW_FILE",
    "GIT_PREFIX",
)
PROGRAM = ("env", *(f"--unset={name}" for name in _OF_ANOTHER_REPOSITORY), "git")


def environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _OF_ANOTHER_REPOSITORY}
