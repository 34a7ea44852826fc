"""The tests and benchmarks of a build folder: all that is needed to run them, with no recipe or compiler at hand."""

import re

from msgspec import Struct

from buildpy.store.files import Stored

NAME = "runs.json"
SKIP_STATUS = 77


class Run(Struct, frozen=True, omit_defaults=True, gc=False):
    name: str
    target: str
    kind: str  # test or benchmark
    program: str  # from the output folder
    args: tuple[str, ...] = ()
    env: tuple[tuple[str, str], ...] = ()
    labels: tuple[str, ...] = ()
    timeout: float | None = None
    gpus: float = 0
    workdir: str | None = None
    archs: tuple[str, ...] = ()


class Runs(Stored, kw_only=True):
    out: str  # where the output folder was at configure time; arguments that name it follow it when it moves
    runs: list[Run]
    cpu: str = ""  # of a cross build
    emulator: list[str] = []  # what runs its programs on another CPU


def replace_folder(text: str, folder: str, other: str) -> str:
    """A longer name that starts alike, such as out-data beside out, is another folder."""
    return re.sub(rf"{re.escape(folder)}(?![\w.+@~-])", lambda _: other, text)
