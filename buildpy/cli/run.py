"""Build a program, a test or a benchmark, and start it on the terminal. The exit status is the program's."""

import os
import signal
import sys
from argparse import ArgumentParser, Namespace

from msgspec.structs import replace

from buildpy.builddir import files, runs
from buildpy.builddir.folder import Folder
from buildpy.builddir.runs import Run
from buildpy.building.build import build_aside
from buildpy.cli import shared
from buildpy.errors import UserError, some, suggest
from buildpy.kinds import KINDS
from buildpy.selecting import choose
from buildpy.system import gpus
from buildpy.testing.launchers import Launcher
from buildpy.testing.runner import GpuPool
from buildpy.testing.start import RunPreparer

TAKES_ARGUMENTS = True


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("names", nargs=1, metavar="NAME", help="a target, or one of its runs; its arguments follow a --")
    add("--launcher", default="", metavar="CMD", help="a profiler, a sanitizer or a debugger to run it under")
    add("--no-build", action="store_true", help="run what is there; needs no compiler or sources")


def main(args: Namespace) -> int:
    folder = Folder(args.build_dir) if args.no_build else shared.up_to_date(args.build_dir)
    launcher = Launcher(args.launcher, folder.settings.compiler_paths.values())
    stored = files.load(folder.layout.state(runs.NAME), runs.Runs)
    run = _chosen(folder, stored.runs, args.names[0])
    run = replace(run, args=(*run.args, *args.arguments))
    if not args.no_build and (status := build_aside(folder, [run.target])):
        return status
    starter = RunPreparer(folder.layout.out, stored, launcher, keeps_launcher_here=True)
    pool = GpuPool(gpus.visible() if run.gpus else [])
    if reason := (starter.verdict_without_start(run) or ("", ""))[1] or pool.refusal(run):
        raise UserError(f"{run.name} {reason}")
    command, environment = starter.command(run), starter.environment(run) | gpus.environment_for(pool.take(run) or [])
    os.chdir(starter.prepare_folder(run))
    sys.stdout.flush()
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):  # by Python, and the program would inherit that
        signal.signal(ignored, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, environment)
    except OSError as error:
        raise UserError(f"cannot start {command[0]}: {error.strerror}", hint="build it first") from None


def _chosen(folder: Folder, every: list[Run], name: str) -> Run:
    plan, found = folder.plan(), [run for run in every if run.name == name]
    if not found and ":" in name and name not in plan.targets:
        raise UserError(f"there is no run '{name}'", hint=suggest(name, [run.name for run in every]))
    for target in () if found else choose.targets(plan, [name]):
        found += [run for run in every if run.target == target]
        if (kind := KINDS[plan.targets[target].kind]).is_program and not kind.runs_as:
            found.append(Run(target, target, "", plan.targets[target].outputs[0], workdir=os.getcwd()))
    found = [run for run in found if not run.made and not run.needs]  # those only compile
    if not found:
        raise UserError(f"'{name}' is no program, so it cannot be run", hint=f"`buildpy build {name}` builds it")
    if found[1:]:
        raise UserError(f"'{name}' has {len(found)} runs", hint=f"name one of {some([run.name for run in found], 8)}")
    return found[0]
