"""Makes the longest compiles start first, so that a build does not end with one of them running alone."""

from collections.abc import Sequence
from itertools import islice, pairwise

from buildpy.builddir import files, history
from buildpy.builddir.layout import Layout
from buildpy.builddir.paths import Paths
from buildpy.graph.actions import Compile
from buildpy.graph.model import Graph
from buildpy.ninja import quoting
from buildpy.staleness import tracked

MAX_PRIORITIZED = 256  # compiles that get priority in build.ninja; each slows every run of ninja a little
CHAIN_LENGTH = 12  # edges in the priority chain: more than usually lie between an object and a program


def longest_first(graph: Graph, layout: Layout) -> list[Compile]:
    """The compiles, longest first, by earlier builds or else by guesses. ninja starts ties in manifest order."""
    seconds = history.timer(history.load(layout), history.read_log(layout))
    return sorted(graph.jobs.values(), key=lambda each: -seconds(each.output.path, each.seconds))


def prioritized_by_default(graph: Graph, compiles: Sequence[Compile]) -> list[str]:
    """The outputs of the first of those `compiles` that plain `ninja` builds."""
    wanted = {path for name in graph.reach(graph.default) for path in graph.outputs_of(graph.nodes[name])}
    first = list(islice((each.output.path for each in compiles if each.output.path in wanted), MAX_PRIORITIZED))
    return first if len(first) > 2 else []  # ninja's default -j starts two at once anyway


def priority_chain(outputs: Sequence[str], paths: Paths) -> tuple[str, str]:
    """A chain of dummy edges that makes ninja start `outputs` first, and its end, which must be ninja's first goal.

    From 1.12, ninja first starts what has the most edges after it, and the chain makes these tie. Before that, it fills
    each pool with the first edges that it meets on its way down from the goals. The chain's files are made here, so
    that its edges never run.
    """
    chain = [paths.state(f"first/{number}") for number in range(CHAIN_LENGTH)]
    for path in chain:
        files.write_if_changed(paths.absolute(path), b"")
        tracked.is_file(paths.absolute(path))  # so that a configure makes it again if it goes
    links = [quoting.paths(outputs), *map(quoting.path, chain)]
    return "".join(f"build {link}: head_start || {before}\n" for before, link in pairwise(links)), chain[-1]
