"""At configure time, lists the runs of every test and benchmark, for buildpy's runner and for ctest."""

import os
import re
from graphlib import CycleError, TopologicalSorter

from msgspec.structs import replace

from buildpy.builddir.paths import Paths
from buildpy.builddir.runs import Expect, Run, Runs, work_folder
from buildpy.errors import UserError, place_of, suggest
from buildpy.gpu.arch import Arch, normalize
from buildpy.graph.actions import WATCH, Compile
from buildpy.graph.model import Graph
from buildpy.plan.model import PlannedRun, ResolvedProject, Target, reach
from buildpy.recipe import keys
from buildpy.recipe.values import ANY_STATUS, OPTIONAL
from buildpy.toolchains.machine import Machine


def stored(runs: list[Run], paths: Paths, machine: Machine, emulator: list[str]) -> Runs:
    cpu = machine.cpu if machine.is_cross else ""
    return Runs(out=paths.layout.out, runs=runs, cpu=cpu, emulator=machine.start(emulator))


def collect(project: ResolvedProject, graph: Graph, paths: Paths) -> list[Run]:
    linked: dict[tuple[Target, ...], list[Arch]] = {}
    runs: list[Run] = []
    for target in project.targets.values():
        if isinstance(target, Target) and target.runs and not target.scope.prefix:
            node = graph.nodes[target.name]
            if target.kind.only_compiles:
                run = replace(_run(target, target.runs[0], "", ()), args=(), gpus=0)
                if target.kind.must_not_compile:
                    runs.append(_of_compile(run, graph.compiles[node.compiles[0]], graph, paths))
                else:
                    runs.append(replace(run, made=tuple(path.removeprefix(paths.out) for path in node.products)))
                continue
            archs = [arch for file in target.files for arch in file.archs]
            if target.kind.is_script:
                archs = [arch for dep in reach(target.deps, _started) for file in dep.files for arch in file.archs]
            elif not archs:
                if target.deps not in linked:
                    linked[target.deps] = _archs_of_deps(target)
                archs = linked[target.deps]
            program = node.products[0].removeprefix(paths.out) if node.products else ""
            named = tuple(map(str, normalize(archs))) if archs else ()
            runs += [_run(target, each, program, named) for each in target.runs]
    return _ordered(runs) if any(run.after or run.follows for run in runs) else runs


def _ordered(runs: list[Run]) -> list[Run]:
    """Resolve `after` and `follows` to names of runs, and refuse a cycle. A target's name stands for all its runs."""
    meant: dict[str, list[Run]] = {}
    for run in runs:
        for name in dict.fromkeys((run.name, run.target)):
            meant.setdefault(name, []).append(run)

    def resolved(run: Run, names: tuple[str, ...]) -> tuple[str, ...]:
        for name in names:
            if name not in meant or meant[name][0].kind != run.kind:
                cause = f"'{run.name}' comes after '{name}', which is no {run.kind} of this build"
                raise UserError(cause, place_of(name), suggest(name, meant, "if it is skipped, use the same `when`"))
        return tuple(each.name for name in names for each in meant[name])

    result = [replace(run, after=resolved(run, run.after), follows=resolved(run, run.follows)) for run in runs]
    try:
        TopologicalSorter({run.name: (*run.after, *run.follows) for run in result}).prepare()
    except CycleError as error:
        cause, first = f"these wait for one another: {' -> '.join(error.args[1])}", meant[error.args[1][0]][0]
        hint = f"take one out of `{'after' if first.after else 'follows'}`"
        raise UserError(cause, place_of((first.after or first.follows)[0]), hint) from None
    return result


def _archs_of_deps(target: Target) -> list[Arch]:
    """The archs of the device code that a program links, embeds or loads."""
    parts = reach(target.deps, lambda dep: () if dep.kind.is_program or dep.kind.runs_as else _started(dep))
    parts = [dep for dep in parts if not dep.kind.is_program and not dep.kind.runs_as]
    return [arch for dep in parts for file in dep.files for arch in file.archs]


def _started(dep: Target) -> tuple[Target, ...]:
    """The deps that count at run time. A command's do not, as they ran during the build."""
    return () if dep.kind.generates else dep.deps


def _run(target: Target, planned: PlannedRun, program: str, archs: tuple[str, ...]) -> Run:
    given = planned.keys
    return Run(
        planned.name,
        target.name,
        target.kind.runs_as,
        program,
        tuple([str(arg) for arg in given.args]),
        tuple([(str(variable), str(value)) for variable, value in given.env]),
        tuple(dict.fromkeys([str(label) for label in given.labels])),
        given.timeout,
        given.gpus if isinstance(given.gpus, float) else float(bool(archs or given.gpus)),
        planned.workdir and str(planned.workdir),
        archs,
        planned.launcher,
        planned.script,
        _expect(planned.expect) if planned.expect else None,
        planned.data,
        after=given.after,
        is_gpu_optional=given.gpus == OPTIONAL,
        follows=given.follows,
    )


def _expect(given: keys.Expect) -> Expect:
    output, not_output, skip = (tuple(map(str, each)) for each in (given.output, given.not_output, given.skip))
    status = given.exit if isinstance(given.exit, int) else None
    error, time = str(given.compile_error or ""), str(given.time or "")
    skip_status = given.skip_status if isinstance(given.skip_status, int) else None
    return Expect(status, output, not_output, skip, error, given.exit == ANY_STATUS, time, skip_status, given.fails)


def _of_compile(run: Run, action: Compile, graph: Graph, paths: Paths) -> Run:
    """The run for a test that must not compile. It repeats the compile each time, as a failed one lists no headers."""
    output = f"{paths.out}{work_folder(run.name)}/object.o"
    command = graph.command_of(action.flags.rule, action.flags, action.source, output).replace(WATCH, "")
    compiler = next(word for word in graph.variables[action.flags.language] if not re.match(r"\w+=", word))
    return replace(
        run,
        script=("sh", "-c", command),
        env=(("LC_ALL", "C"),),
        workdir=f"{paths.layout.out}/{os.path.relpath(paths.layout.ninja_dir, paths.layout.out)}",
        needs=(action.source, compiler),
    )
