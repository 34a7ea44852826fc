"""Lists the runs of every test and benchmark, for buildpy's runner and for ctest."""

import os
from collections.abc import Iterator
from typing import Any

from buildpy.errors import UserError
from buildpy.gpu.arch import Arch, normalize
from buildpy.graph.model import Graph
from buildpy.kinds import TEST
from buildpy.plan.model import ResolvedProject, Target, reach
from buildpy.recipe.keys import RunKeys, merge
from buildpy.store.paths import Paths
from buildpy.store.runs import SKIP_STATUS, Run, Runs, replace_folder
from buildpy.toolchains import gpus
from buildpy.toolchains.machine import Machine
from buildpy.writers import quoting


def stored(runs: list[Run], paths: Paths, machine: Machine, emulator: list[str]) -> Runs:
    cpu = machine.cpu if machine.is_cross else ""
    return Runs(out=paths.layout.out, runs=runs, cpu=cpu, emulator=machine.start(emulator))


def collect(project: ResolvedProject, graph: Graph, paths: Paths) -> list[Run]:
    linked: dict[tuple[Target, ...], list[Arch]] = {}
    runs: list[Run] = []
    for target in project.targets.values():
        if isinstance(target, Target) and target.kind.runs_as and not target.scope.prefix:
            archs = [arch for file in target.files for arch in file.archs]
            if not archs:
                if target.deps not in linked:
                    linked[target.deps] = _archs_of_deps(target)
                archs = linked[target.deps]
            program = graph.nodes[target.name].products[0].removeprefix(paths.out)
            runs += _runs_of(target, program, tuple(map(str, normalize(archs))) if archs else ())
    return runs


def _archs_of_deps(target: Target) -> list[Arch]:
    """Of the device code that a program links, embeds or loads."""
    parts = reach(target.deps, lambda dep: () if dep.kind.is_program or dep.kind.generates else dep.deps)
    return [arch for dep in parts if not dep.kind.is_program for file in dep.files for arch in file.archs]


def _runs_of(target: Target, program: str, archs: tuple[str, ...]) -> Iterator[Run]:
    base = {key: getattr(target.keys, key) for key in RunKeys.__struct_fields__}
    default_gpus = 1.0 if archs else 0.0
    named: dict[str, dict[str, Any]] = {}
    for name, block in target.keys.runs:
        merge(named.setdefault(name, dict(base)), block.resolve(target.names) if block else {})
    for label, values in (named or {"": base}).items():
        keys = RunKeys(**values)
        for variable, _ in keys.env:
            if not variable or "=" in variable:
                raise UserError(f"'{variable}' cannot name an environment variable", variable.at, "write NAME: value")
            if variable in gpus.VARIABLES:
                raise UserError(f"the runner sets {variable} itself", variable.at, "say how many with `gpus`")
        yield Run(
            f"{target.name}:{label}" if named else target.name,
            target.name,
            target.kind.runs_as,
            program,
            tuple([str(arg) for arg in keys.args]),
            tuple([(str(variable), str(value)) for variable, value in keys.env]),
            tuple(dict.fromkeys([str(label) for label in keys.labels])),
            keys.timeout,
            default_gpus if keys.gpus is None else keys.gpus,
            keys.workdir and str(keys.workdir),
            archs,
        )


def ctest_file(runs: Runs) -> bytes:
    def quote(text: str) -> str:
        return replace_folder(quoting.cmake(text), quoting.cmake(runs.out)[1:-1], "${out}")

    def listed(items: list[str]) -> str:
        return quote(";".join(item.replace(";", "\\;") for item in items))

    # ctest has no variable for the folder, but reads this file from within it.
    lines = ["# Written by buildpy.", "get_filename_component(out /proc/self/cwd REALPATH)"]
    for run in runs.runs:
        if run.kind == TEST:
            name = quoting.cmake(run.name)
            properties = f"SKIP_RETURN_CODE {SKIP_STATUS} WORKING_DIRECTORY {quote(run.workdir or runs.out)}"
            if run.labels:
                properties += f" LABELS {listed(sorted(run.labels, key=_swallows))}"
            variables, start = [f"{key}={value}" for key, value in run.env], []
            if any(map(_swallows, variables)):
                start = ["env", "--", *variables, "sh", "-c", 'exec "$0" "$@"']  # env would misread a path with a =
            elif variables:
                properties += f" ENVIRONMENT {listed(variables)}"
            if run.timeout:
                properties += f" TIMEOUT {run.timeout}"
            if run.gpus >= 1:
                properties += " RESOURCE_LOCK gpu"
            command = " ".join(map(quote, [*start, *runs.emulator, f"{runs.out}/{run.program}", *run.args]))
            lines += [f"add_test({name} {command})", f"set_tests_properties({name} PROPERTIES {properties})"]
    return os.fsencode("\n".join(lines) + "\n")


def _swallows(item: str) -> bool:
    """Whether CMake would join the next item of a list to this one. It has no way to escape these."""
    return item.endswith("\\") or item.count("[") != item.count("]") or (";" in item and "[" in item)
