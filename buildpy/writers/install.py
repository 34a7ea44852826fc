"""Writes what `buildpy install` reads."""

from buildpy.actions.model import Actions, Paths
from buildpy.plan.model import Graph
from buildpy.prepare.context import Context


def manifests(context: Context, graph: Graph, actions: Actions, paths: Paths) -> dict[str, bytes]:
    """The files to write, by absolute path."""
    return {}
