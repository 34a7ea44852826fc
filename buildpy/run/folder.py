"""Opens a configured folder."""

import sys

from buildpy.errors import describe
from buildpy.graph.model import Graph
from buildpy.prepare import freshness
from buildpy.staleness.disk import Disk
from buildpy.store import files, graph, plan, settings
from buildpy.store.paths import Paths
from buildpy.store.plan import Plan


class Folder:
    def __init__(self, build_dir: str) -> None:
        self.layout, self.settings = settings.open_folder(build_dir)
        self.root = settings.root_of(self.layout.out, self.settings)
        self.paths = Paths(self.root, self.layout)

    def plan(self) -> Plan:
        return files.load(self.layout.state(plan.NAME), Plan)

    def graph(self) -> Graph:
        return graph.load(self.layout)

    def warn_if_stale(self) -> None:
        """For commands that must not configure, since that runs the recipes' generators."""
        if change := freshness.change(self.layout, Disk(self.layout), self.root):
            cause = f"the recipes, files or compilers have changed since this plan was made: {change}"
            print(describe("warning", cause, hint="run `buildpy configure` or `ninja`"), file=sys.stderr)
