"""Runs the planner on stated facts about the compilers, so that its tests need none."""

import tempfile

import pytest
from project import Project

from buildpy.errors import UserError
from buildpy.gpu.arch import Nvidia
from buildpy.pipeline import plan_in
from buildpy.prepare.compilers import Compilers
from buildpy.prepare.context import Context
from buildpy.prepare.probes import Probes
from buildpy.prepare.settings import Changes, Request
from buildpy.store.layout import Layout
from buildpy.store.settings import Settings
from buildpy.toolchains.hip import Hip
from buildpy.toolchains.host import Host
from buildpy.toolchains.nvcc import Nvcc

GPUS = (75, 80, 86, 87, 88, 89, 90, 100, 103, 110, 120, 121)
PROCESSORS = ("gfx906", "gfx908", "gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1200", "gfx9-generic", "gfx11-generic")
GCC = Host("/usr/bin/g++", "gcc", "12.2.0", ())


class StatedNvcc(Nvcc, frozen=True):
    def library(self, name, **_):
        return name


class StatedHip(Hip, frozen=True):
    def library(self, name):
        return name


MAJORS = (*(Nvidia(gpu) for gpu in (75, 80, 90, 100, 110)), Nvidia(120, ptx=True))
TOOLS = {
    "c": GCC,
    "cxx": GCC,
    "cuda": StatedNvcc(
        "/cuda/nvcc", "13.0.88", "/cuda", GCC, GPUS, {"all": tuple(map(Nvidia, GPUS)), "all-major": MAJORS}, (), (), ()
    ),
    "hip": StatedHip("/rocm/hipcc", "6.2.0", "/rocm", PROCESSORS, (), "/rocm/lib", ()),
}


class StatedCompilers(Compilers):
    def __init__(self, settings, probes, without):
        super().__init__(settings, probes)
        self._results.update(TOOLS, **dict.fromkeys(without))


class Planned:
    def __init__(self, root, without=(), **request):
        layout = Layout(f"{root}/out", f"{root}/out")
        changes, probes = Changes(Settings(), Request(**request)), Probes(layout.state("probes.json"), "")
        self.context = context = Context(
            root, layout, changes, StatedCompilers(changes.settings, probes, without), probes
        )
        self.whole = planned = plan_in(context)
        self.actions, self.plan = planned.actions, planned.plan
        self.targets = self.plan.targets
        self.built = {name for name, target in self.targets.items() if target.status == "built"}
        self.notices = "\n".join(context.notices)

    def archs(self, target):
        return {source.path: source.archs for source in self.targets[target].sources}

    def flags(self, source):
        """The arguments of a source's one compile."""
        (step,) = (step for step in self.actions.compiles.values() if step.source == f"../{source}")
        return step.flags.args

    def link(self, name):
        (step,) = (step for step in self.actions.steps if step.rule == "link" and step.outputs[0].endswith(name))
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
