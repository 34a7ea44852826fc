"""Describes one run of a recipe's command, and names the files that the build folder keeps for it."""

from buildpy.builddir.files import Stored
from buildpy.builddir.layout import Layout


class Job(Stored, kw_only=True):
    name: str
    argv: list[str]
    folder: str
    gen_dir: str
    inputs: list[str]  # listed here so that removing one changes the job, which then runs again
    outputs: list[str]  # those named one by one, which must exist afterwards
    trees: list[str] = []  # the folders outside `gen_dir` in which globs find its outputs
    env: list[tuple[str, str]] = []
    out: str  # the output folder, spelled as in the paths above


def job_path(layout: Layout, command: str) -> str:
    return layout.state(f"jobs/{command}.json")


def finished_path(layout: Layout, command: str) -> str:
    """A file that exists only after a successful run. Its time changes with code that `outputs` does not list."""
    return layout.state(f"finished/{command}")
