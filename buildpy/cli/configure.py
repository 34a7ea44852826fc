"""Read the recipes and write build.ninja. Settings persist: a later configure changes only what it names."""

import os
import shlex
import sys
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections import Counter

from buildpy.configuring.pipeline import Configured, configure_folder
from buildpy.errors import UserError, count, some
from buildpy.kinds import KINDS
from buildpy.settings.request import Request
from buildpy.toolchains.languages import ROLES


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("source", nargs="?", metavar="SRC", help="the project's folder; by default the last one, or this one")
    add("-S", dest="source_flag", metavar="SRC", help="the project's folder, as CMake takes it")
    add("--archs", metavar="LIST", help="such as 80,90a,120+ptx,gfx90a; or all, all-major or native")
    add("--dtypes", metavar="LIST", help="such as fp16,bf16; or all")
    add("-D", dest="defines", action="append", default=[], metavar="NAME=VALUE", help="set an option")
    add("--build-type", metavar="TYPE", help="release (the default), dev, debug, relwithdebinfo, minsizerel or none")
    add("--unity", action=BooleanOptionalAction, help="compile sources in batches, or none even where a recipe asks")
    add("--nvcc", metavar="PATH", help="the CUDA compiler: nvcc or clang++")
    add("--hipcc", metavar="PATH", help="the HIP compiler: hipcc, amdclang++ or clang++")
    add("--cxx", metavar="PATH", help="the C++ compiler, which is nvcc's host compiler too")
    add("--cc", metavar="PATH", help="the C compiler")
    add("--sysroot", metavar="DIR", help="the folder that stands for / on the machine that the build is for")
    add("--cuda-target", metavar="DIR", help="CUDA's include/ and lib/ for a cross build's CPU")
    add("--emulator", metavar="CMD", help="what runs a cross build's tests here, such as qemu-aarch64; or none")
    add("--compiler-launcher", metavar="PROGRAM", help="such as ccache or sccache; or none")
    add("--prefix", metavar="DIR", help="where to install")
    add("--memory", metavar="SIZE", help="the memory that ninja's pools are sized for, such as 8G; or auto")
    add("--timings", action="append", default=[], metavar="FILE", help="order and batch compiles by a timings.json")
    add("--fetch", action="store_true", help="download the externals that need it")
    add(
        "--strict",
        action=BooleanOptionalAction,
        help="make an error of every missing compiler or external, and of an empty glob",
    )
    add("--fresh", action="store_true", help="forget the folder's settings")
    add("-G", dest="generator", metavar="Ninja", help="accepted for CMake's sake")
    add("-Wno-dev", "-Wdev", action="store_true", help="accepted for CMake's sake")


def request_of(args: Namespace) -> Request:
    if args.source and args.source_flag:
        raise UserError(
            f"two source folders are named: {args.source} and {args.source_flag}", hint="quote a list that holds spaces"
        )
    if args.generator and args.generator.lower() != "ninja":
        raise UserError(
            f"buildpy has no generator '{args.generator}'", hint="it writes build.ninja alone; leave out -G"
        )
    values = {name: getattr(args, name) for name in Request.__struct_fields__ if name in args}
    return Request(**{**values, "source": args.source or args.source_flag, "is_by_user": True})


def main(args: Namespace) -> int:
    configured = keep_to_exit(configure_folder(args.build_dir, request_of(args)))
    summarize(configured)
    ninja_dir = configured.stages.paths.layout.ninja_dir
    folder = ninja_dir if os.path.relpath(ninja_dir).startswith("../..") else os.path.relpath(ninja_dir)
    print("Next: ninja" + (f" -C {shlex.quote(folder)}" if folder != "." else ""))
    return 0


def keep_to_exit(configured: Configured) -> Configured:
    """Keep a plan alive until exit, as freeing a large one is slow. It is put in a cycle, and the collector is off."""
    cycle: list[object] = [configured]
    cycle.append(cycle)
    return configured


def summarize(configured: Configured) -> None:
    plan, stages = configured.planned.plan, configured.stages
    rows = [
        (ROLES[role].title, f"{tool.version} ({tool.path})") for role, tool in sorted(stages.compilers.used.items())
    ]
    if (machine := stages.compilers.machine()).is_cross:
        rows.append(("Target", machine.triple))
    if plan.archs:
        rows.append(("Archs", ", ".join(plan.archs)))
    if stages.choices.asked_dtypes:
        rows.append(("Dtypes", ", ".join(plan.dtypes)))
    targets = {name: target for name, target in plan.targets.items() if not KINDS[target.kind].is_external}
    statuses = Counter(target.status for target in targets.values())
    sources = sum(len(target.sources) for target in targets.values())
    rows.append(("Built", f"{count(statuses['built'], 'target')}, {count(sources, 'source')} ({plan.build_type})"))
    if skipped := [name for name, target in targets.items() if target.status == "skipped"]:
        rows.append(("Skipped", f"{count(len(skipped), 'target')}: {some(skipped, 4)}"))
    if dropped := sum(len(target.dropped) for target in targets.values() if target.status == "built"):
        rows.append(("Dropped", count(dropped, "source")))
    for notice in stages.diagnostics.notices:
        print(notice, file=sys.stderr if ": warning: " in notice else sys.stdout, flush=True)
    print("".join(f"{title:<8} {text}\n" for title, text in rows), end="")
    if skipped or dropped:
        print("`buildpy plan` gives the reasons.")
