"""Makes the longest compiles start first, so that a build does not end with one of them running alone."""

from collections.abc import Collection, Sequence
from itertools import islice, pairwise

from buildpy import forecast
from buildpy.builddir import files, history
from buildpy.builddir.paths import Paths
from buildpy.graph.actions import Compile
from buildpy.graph.model import Graph
from buildpy.ninja import quoting
from buildpy.staleness import tracked

MAX_PRIORITIZED = 256  # compiles that get priority in build.ninja; each slows every run of ninja a little
MAX_READ = 2000  # with more compiles, a configure reads none for a guess: the tail is a small part of such a build
CHAIN_LENGTH = 12  # edges in the priority chain: more than usually lie between an object and a program


def longest_first(graph: Graph, paths: Paths, to_read: Collection[str]) -> list[Compile]:
    """The compiles, longest first. ninja starts ties in manifest order.

    A compile's time comes from this folder's builds, or else from the timings that it was given. Failing those it is
    guessed: from its text for the GPU compiles among the outputs `to_read`, and from its archs and memory for the rest.
    """
    timed, expect = history.timer(history.load(paths.layout), history.read_log(paths.layout)), forecast.Forecast(paths)
    seconds, to_guess = {}, []
    shares = {
        it.output.path: it.seconds / sum(each.seconds for each in own) for own in graph.parts.values() for it in own
    }
    for output, each in graph.jobs.items():
        seconds[output] = timed(output, 0)
        if seconds[output]:
            continue
        if expect.timed and all(given := [expect.given(source) or 0 for source in each.members or each.inputs]):
            seconds[output] = forecast.of_batch(given) * shares.get(output, 1)
        else:
            seconds[output] = each.seconds
            to_guess += [each] if each.flags.archs and output in to_read else []
    weights = iter(expect.weights([(source, it.flags) for it in to_guess for source in it.members or it.inputs]))
    for each in to_guess:  # a batch counts as all its sources, as any of them may be heavier than it looks
        sources = len(each.members) or 1
        seconds[each.output.path] *= sum(islice(weights, sources)) / sources
    return sorted(graph.jobs.values(), key=lambda each: -seconds[each.output.path])


def for_plain_ninja(graph: Graph, paths: Paths) -> tuple[list[Compile], list[str]]:
    """The compiles, longest first; and the outputs of the first of those that plain `ninja` builds."""
    wanted = {path for name in graph.reach(graph.default) for path in graph.outputs_of(graph.nodes[name])}
    compiles = longest_first(graph, paths, wanted if len(wanted) <= MAX_READ else ())
    first = list(islice((each.output.path for each in compiles if each.output.path in wanted), MAX_PRIORITIZED))
    return compiles, first if len(first) > 2 else []  # ninja's default -j starts two at once anyway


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
