"""Describes one run of a recipe's command, and names the files that the build folder keeps for it."""

from buildpy.builddir.files import Stored
from buildpy.builddir.layout import Layout


class Job(Stored, kw_only=True):
    name: str
    argv: list[str]
    folder: str
    gen_dir: str
    inputs: list[str]  # here so that it runs again when one is removed
    outputs: list[str]  # those named one by one, which must exist afterwards
    out: str  # the output folder, as it is in those paths


def job_path(layout: Layout, command: str) -> str:
    return layout.state(f"jobs/{command}.json")


def finished_path(layout: Layout, command: str) -> str:
    """A mark that exists only after a whole run. Its time changes with the headers that a run wrote undeclared."""
    return layout.state(f"finished/{command}")
