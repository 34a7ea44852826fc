"""Reads recipes, and registers the targets that they declare."""

from buildpy.errors import Problems
from buildpy.externals import find
from buildpy.plan.expand import Expander
from buildpy.plan.groups import Registry
from buildpy.plan.includes import RecipeTree
from buildpy.plan.model import Declared
from buildpy.plan.scope import Scope


class Declarations:
    """Every target that has been read so far. A generator or an external may bring more recipes while planning."""

    def __init__(self, tree: RecipeTree, expander: Expander, registry: Registry, problems: Problems) -> None:
        self.tree, self.expander, self.registry, self._problems = tree, expander, registry, problems

    def read(self, path: str, parent: Scope | None = None, folder: str = "", prefix: str = "") -> list[Declared]:
        """The targets of a recipe and of those that it includes."""
        scopes = []
        with self._problems:
            scopes = self.tree.add(path, parent, folder=folder, prefix=prefix)
        targets = self.expander.expand(scopes)
        self.registry.add(targets)
        for target in targets:
            for way in target.keys.find:
                with self._problems:
                    find.check_way(way)
        return targets

    def finish(self) -> None:
        """Make the groups that follow from the names, once the project's own recipes are read."""
        self.registry.add_implicit_groups()
        self.registry.add_empty_groups(self.expander.empty_groups)
        self.registry.check_run_names()
