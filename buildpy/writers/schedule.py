"""Decides the order in which compiles start, and writes what `buildpy build` needs to schedule them."""

from collections.abc import Sequence
from itertools import islice

import msgspec

from buildpy.actions.model import Actions, Compile, Paths
from buildpy.plan.model import Graph
from buildpy.store import history, schedule
from buildpy.store.layout import Layout
from buildpy.toolchains.memory import GIB
from buildpy.writers import quoting
from buildpy.writers.head_start import chain

MOST_FAVOURED = 256  # in build.ninja, where each costs every run of ninja a little


def _guess(step: Compile) -> float:
    """Seconds. A host compile is short, unless its recipe says that it is hungry."""
    return step.cost or step.flags.memory / GIB


def order(actions: Actions, layout: Layout) -> list[Compile]:
    """ninja starts ties in manifest order, so the longest come first."""
    seconds = history.timer(history.load(layout), history.read_log(layout))
    return sorted(actions.compiles.values(), key=lambda step: -seconds(step.output, _guess(step)))


def head_start(graph: Graph, actions: Actions, compiles: Sequence[Compile], paths: Paths) -> str:
    """Lines to go before `default all`: of the `compiles` that plain `ninja` builds, the first start first."""
    wanted, waiting = set(), [target for target in graph.groups["all"] if not target.reasons]
    while waiting:
        if (target := waiting.pop()).name not in wanted:
            wanted.add(target.name)
            waiting += target.deps
    outputs = {step.output for name in wanted for step in actions.of_target[name][0]}
    first = list(islice((step.output for step in compiles if step.output in outputs), MOST_FAVOURED))
    if len(first) < 3:  # ninja's default -j starts them all at once
        return ""
    edges, end = chain(paths.state("first"), paths.absolute(paths.state("first")), first)
    return f"{edges}default {quoting.path(end)}\n"


def manifests(graph: Graph, actions: Actions, paths: Paths) -> dict[str, bytes]:
    """The files to write, by absolute path."""
    compiles = {
        output: schedule.Compile(
            step.source, step.flags.language, step.flags.threads, step.flags.memory, _guess(step), step.after
        )
        for output, step in actions.compiles.items()
    }
    stored = schedule.Schedule(
        compiles=compiles,
        steps=[schedule.Step(step.rule, step.outputs, step.inputs, step.after) for step in actions.steps],
        targets={
            name: [step.output for step in own] + [step.outputs[0] for step in steps]
            for name, (own, steps) in actions.of_target.items()
        },
    )
    return {paths.absolute(paths.state(schedule.NAME)): msgspec.json.encode(stored, enc_hook=str.__str__)}
