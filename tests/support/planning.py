"""Runs the planner on stated facts about the compilers, so that its tests need none."""

import tempfile

import pytest
from project import Project

from buildpy.builddir.layout import Layout
from buildpy.builddir.paths import Paths
from buildpy.builddir.settings import Settings
from buildpy.configuring.stages import Stages
from buildpy.errors import UserError
from buildpy.gpu.arch import Nvidia
from buildpy.graph.actions import Link
from buildpy.ninja import manifest, pools
from buildpy.settings.compilers import Compilers
from buildpy.settings.probe_cache import ProbeCache
from buildpy.settings.request import AppliedRequest, Request
from buildpy.staleness import watcher
from buildpy.toolchains.cuda.nvcc import Nvcc
from buildpy.toolchains.hip.compiler import Hip
from buildpy.toolchains.host.compiler import HostC, HostCxx

GPUS = (75, 80, 86, 87, 88, 89, 90, 100, 103, 110, 120, 121)
PROCESSORS = ("gfx906", "gfx908", "gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1200", "gfx9-generic", "gfx11-generic")
GCC = HostCxx(path="/usr/bin/g++", id="gcc", version="12.2.0", default_std=2017, files=())


class StatedNvcc(Nvcc, frozen=True):
    def library(self, name, **_):
        return name


class StatedHip(Hip, frozen=True):
    def library(self, name):
        return name


MAJORS = (*(Nvidia(gpu) for gpu in (75, 80, 90, 100, 110)), Nvidia(120, ptx=True))
TOOLS = {
    "c": HostC(path="/usr/bin/gcc", id="gcc", version="12.2.0", default_std=2017, files=()),
    "cxx": GCC,
    "cuda": StatedNvcc(
        path="/cuda/nvcc",
        version="13.0.88",
        default_std=2017,
        files=(),
        root="/cuda",
        host=GCC,
        include_dirs=("/cuda/include",),
        lib_dirs=(),
        gpus=GPUS,
        keywords={"all": tuple(map(Nvidia, GPUS)), "all-major": MAJORS},
    ),
    "hip": StatedHip(
        path="/rocm/hipcc",
        version="6.2.0",
        default_std=2017,
        files=(),
        root="/rocm",
        processors=PROCESSORS,
        locating_flags=(),
        lib_dir="/rocm/lib",
    ),
}


class StatedCompilers(Compilers):
    def __init__(self, settings, probes, without):
        super().__init__(settings, probes)
        self._results.update(TOOLS, **dict.fromkeys(without))


class Planned:
    def __init__(self, root, without=(), **request):
        layout = Layout(f"{root}/out", f"{root}/out")
        changes, probes = AppliedRequest(Settings(), Request(**request)), ProbeCache(layout.state("probes.json"), "")
        Project(root).write({layout.state(watcher.LIBRARY): ""})
        compilers = StatedCompilers(changes.settings, probes, without)
        self.stages = Stages(Paths(root, layout), changes, compilers, probes)
        self.whole = self.stages.plan()
        self.graph, self.plan = self.whole.lowered.graph, self.whole.plan
        paths, pool_of = self.stages.paths, pools.by_memory(self.graph, 8 << 30, 4)
        lines = manifest.body(self.graph, paths, pool_of)
        self.manifest = "".join(lines) + manifest.ending(paths)
        self.targets = self.plan.targets
        self.built = {name for name, target in self.targets.items() if target.status == "built"}
        self.notices = "\n".join(self.stages.diagnostics.notices)

    def archs(self, target):
        return {source.path: source.archs for source in self.targets[target].sources}

    def flags(self, source):
        """The arguments of a source's one compile."""
        (step,) = (step for step in self.graph.compiles.values() if step.source == f"../{source}")
        return step.flags.args

    def link(self, name):
        (step,) = (step for path, step in self.graph.steps.items() if isinstance(step, Link) and path.endswith(name))
        return step.args


def plan(recipe, files=(), folder="project", **request):
    """`files` are names of empty files, or a map from name to text."""
    with tempfile.TemporaryDirectory() as work:
        project = Project(f"{work}/{folder}").write({"buildpy.yaml": recipe})
        project.write(files if isinstance(files, dict) else dict.fromkeys(files, ""))
        return Planned(str(project.root.resolve()), **request)


def refusal(*args, **request):
    with pytest.raises(UserError) as caught:
        plan(*args, **request)
    return caught.value
