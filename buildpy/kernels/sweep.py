"""Builds the variants of a sweep past those that fail, and finds the figures of each one's kernels."""

import re
import subprocess
import sys
from collections.abc import Sequence

from buildpy.builddir import files
from buildpy.builddir.folder import Folder
from buildpy.builddir.results import Benchmark
from buildpy.building.dry_run import NOTHING, Ninja
from buildpy.gpu.arch import Arch, runs_on
from buildpy.kernels.measure import Meter
from buildpy.kernels.units import every_unit
from buildpy.kernels.workbench import Workbench
from buildpy.kinds import KINDS
from buildpy.system.gpus import Gpu

_PROGRESS = re.compile(r"\[\d+/\d+\] ")
_ERROR = re.compile(r"^.*?\b(?:error(?: #[\w-]+)? *: *(.*)|(undefined reference.*))", re.M)


def build_each(folder: Folder, targets: Sequence[str]) -> dict[str, str]:
    """Returns why, for each target that could not be built. The compilers' messages go to a log: they may be long."""
    command = [sys.executable, "-m", "buildpy", "build", "-k", "-B", folder.layout.ninja_dir, *targets]
    lines = []
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace") as process:
        for line in process.stdout or ():
            lines.append(line)
            if _PROGRESS.match(line):
                print(line, end="", flush=True)
    if not process.returncode:
        return {}
    files.write(log := f"{folder.layout.out}/logs/sweep-build.log", (said := "".join(lines)).encode())
    print(f"Not every variant could be built; the messages are in {log}")
    graph, ninja, failed = folder.graph(), Ninja(folder.layout), {}
    steps = re.findall(r"^FAILED: (?:\[code=\d+\] )?(.*?) ?\n.*\n((?:(?!FAILED: |\[\d+/\d+\] ).*\n)*)", said, re.M)
    for target in targets:
        if ninja.commands([target]) != NOTHING:  # an older program may still be there
            nodes = [graph.nodes[each] for each in graph.reach([target])]
            outputs = [path for node in nodes for path in graph.outputs_of(node)]
            own = "".join(text for named, text in steps if any(f" {path} " in f" {named} " for path in outputs))
            error = _ERROR.search(own or said)
            failed[target] = "does not compile" + (f": {(error[1] or error[2])[:160]}" if error else "")
    return failed


class Figures:
    def __init__(self, folder: Folder) -> None:
        self._bench, self._units = Workbench(folder), every_unit(folder)
        self._meter = Meter(self._bench)

    def add_to(self, result: Benchmark, target: str, gpus: Sequence[Gpu]) -> None:
        """Give a result the worst figures of the kernels that its program holds for the GPUs that it ran on."""

        def ran(arch: Arch) -> bool:
            return not gpus or runs_on(arch, gpus[0].arch)

        parts = set(self._bench.graph.reach([target], lambda dep: KINDS[dep.kind].is_linked_by_users))
        units = [each for each in self._units if not parts.isdisjoint(each.targets)]
        for unit in units:
            unit.archs = list(filter(ran, unit.action.flags.archs))
        if kernels := self._meter.as_built(units):
            result.registers = max(each.registers for each in kernels)
            result.spill_bytes = max(each.all_spill_bytes for each in kernels)
