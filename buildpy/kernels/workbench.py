"""Gets a source's device code: from the build's own files, or by compiling its device side alone."""

import os
import subprocess
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from buildpy.binaries import device_code
from buildpy.builddir import files, owned
from buildpy.builddir.folder import Folder
from buildpy.building.build import build_aside
from buildpy.errors import BuildError
from buildpy.gpu.arch import Arch
from buildpy.kernels.units import Unit
from buildpy.system import memory
from buildpy.toolchains import device_side
from buildpy.toolchains.direct import Direct

T = TypeVar("T")


class Workbench:
    def __init__(self, folder: Folder) -> None:
        self.folder, self.graph = folder, folder.graph()

    def build(self, goals: Iterable[str]) -> None:
        if (wanted := list(dict.fromkeys(goals))) and build_aside(self.folder, wanted):
            raise BuildError("the build failed", "")

    def images(self, holder: str) -> list[tuple[Arch, bytes]]:
        data = files.read(self.folder.paths.absolute(holder))
        return list(device_code.machine_code(data, self.graph.artifact(holder).archs))

    def compiler(self, unit: Unit) -> Direct:
        return Direct.of(self.graph, unit.action, self.folder.layout.ninja_dir)

    def compile(
        self, unit: Unit, arch: Arch, *, as_ptx: bool = False, with_lines: bool = False
    ) -> tuple[bytes, dict[str, tuple[int, int]]]:
        """As `device_side.compile_for`. Machine code comes without its container."""
        compiler, archs = self.compiler(unit), unit.action.flags.archs
        with owned.scratch() as work:
            try:
                data, spills = device_side.compile_for(
                    compiler, unit.path, archs, arch, work, as_ptx=as_ptx, with_lines=with_lines
                )
            except subprocess.CalledProcessError as error:
                said = (error.stdout + error.stderr).decode(errors="replace")
                raise BuildError(f"{unit.source} does not compile for {arch.code}", said) from None
        return data if as_ptx else next((image for _, image in device_code.machine_code(data, [arch])), b""), spills

    def for_each(self, jobs: Sequence[tuple[Unit, Arch]], work: Callable[[Unit, Arch], T]) -> list[T]:
        """Do work that compiles, on as many cores as memory allows. Generated sources and headers are made first."""
        made = {path for step in self.graph.steps.values() for path in step.outputs} if jobs else set()
        self.build(
            path for unit, _ in jobs for path in unit.action.waits_for if path in made or path in unit.action.after
        )
        need = max((unit.action.flags.memory // unit.action.flags.threads for unit, _ in jobs), default=0)
        fitting = (self.folder.settings.memory or memory.available()) // max(need, 1)
        pool = ThreadPoolExecutor(max(min(len(os.sched_getaffinity(0)), fitting), 1))
        try:
            return list(pool.map(lambda job: work(*job), jobs))
        finally:
            pool.shutdown(cancel_futures=True)
