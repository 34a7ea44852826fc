"""Decides the order in which compiles start, and writes what `buildpy build` needs to schedule them."""

from buildpy.actions.model import Actions, Compile, Paths
from buildpy.plan.model import Graph
from buildpy.store.layout import Layout


def order(actions: Actions, layout: Layout) -> list[Compile]:
    """ninja starts ties in manifest order, so the longest come first."""
    return sorted(actions.compiles.values(), key=lambda step: -step.cost)


def manifests(graph: Graph, actions: Actions, paths: Paths) -> dict[str, bytes]:
    """The files to write, by absolute path."""
    return {}
