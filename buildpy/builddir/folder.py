"""`Folder`: a configured build folder, opened for the commands that run after configure."""

from buildpy.builddir import files, graph, plan, settings
from buildpy.builddir.paths import Paths
from buildpy.builddir.plan import Plan
from buildpy.graph.model import Graph


class Folder:
    def __init__(self, build_dir: str) -> None:
        self.layout, self.settings = settings.open_folder(build_dir)
        self.root = settings.root_of(self.layout.out, self.settings)
        self.paths = Paths(self.root, self.layout)

    def plan(self) -> Plan:
        return files.load(self.layout.state(plan.NAME), Plan)

    def graph(self) -> Graph:
        return graph.load(self.layout)
