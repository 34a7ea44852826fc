"""runs.json: all that is needed to run the tests and benchmarks, even with no recipes or compilers present."""

import re
from collections.abc import Sequence
from zlib import crc32

from msgspec import Struct

from buildpy.builddir.files import Stored
from buildpy.builddir.layout import plain_name, target_path

NAME = "runs.json"
SKIP_STATUS = 77


class Expect(Struct, frozen=True, omit_defaults=True, gc=False):
    exit: int | None = 0  # None for any failure
    output: tuple[str, ...] = ()  # regular expressions, as the next two are
    not_output: tuple[str, ...] = ()
    skip: tuple[str, ...] = ()
    compile_error: str = ""
    any_status: bool = False  # in place of `exit`; a signal still fails
    time: str = ""  # a regular expression for the time that a benchmark prints
    skip_status: int | None = SKIP_STATUS
    fails: bool = False  # it must miss one of the other expectations


class Run(Struct, frozen=True, omit_defaults=True, gc=False):
    name: str
    target: str
    kind: str  # test or benchmark
    program: str  # from the output folder; empty if it has none
    args: tuple[str, ...] = ()
    env: tuple[tuple[str, str], ...] = ()
    labels: tuple[str, ...] = ()
    timeout: float | None = None
    gpus: float = 0
    workdir: str | None = None
    archs: tuple[str, ...] = ()
    launcher: tuple[str, ...] = ()
    script: tuple[str, ...] = ()  # the arguments that take the place of a program
    expect: Expect | None = None
    data: tuple[str, ...] = ()  # names in its target's `data_folder`
    needs: tuple[str, ...] = ()  # it is skipped without these files, which a copied output folder may lack
    made: tuple[str, ...] = ()  # for `check_headers`, which runs nothing: it has passed if these objects exist
    after: tuple[str, ...] = ()  # the runs that must pass first
    is_gpu_optional: bool = False  # where no GPU can run it, it runs with none
    follows: tuple[str, ...] = ()  # the runs that end first if they run too

    def command(self, out: str, wrapper: Sequence[str], emulator: Sequence[str] = ()) -> list[str]:
        """The command line.

        `wrapper` comes after the recipe's launcher, so that it wraps each process that mpirun starts.
        """
        start = self.script or (f"{out}/{self.program}",)
        is_built_here = start[0].startswith(f"{out}/bin/")
        return [*self.launcher, *wrapper, *(emulator if is_built_here else ()), *start, *self.args]


class Runs(Stored, kw_only=True):
    out: str  # where the output folder was at configure time; arguments that name it follow it when it moves
    runs: list[Run]
    cpu: str = ""  # the target CPU of a cross build
    emulator: list[str] = []  # what runs its programs on another CPU


def data_folder(target: str) -> str:
    """Where the build copies a test's data, from the output folder."""
    return f"test-data/{target_path(target)}"


def work_folder(run: str) -> str:
    """Where a run gets its own copy of the data, which it may change."""
    name = plain_name(run.replace(":", ".").replace("/", "_"))[:200]
    return f"test-work/{name}" if name == run else f"test-work/{name}-{crc32(run.encode()):08x}"


def replace_folder(text: str, folder: str, other: str) -> str:
    """Replace a folder's path in a text. A longer name, such as out-data for out, is left alone."""
    return re.sub(rf"{re.escape(folder)}(?![\w.+@~-])", lambda _: other, text)
