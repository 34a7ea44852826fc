"""Configure if need be, then run ninja within a number of jobs and an amount of memory."""

import os
from argparse import ArgumentParser, Namespace

from buildpy.builddir import timings
from buildpy.builddir.folder import Folder
from buildpy.building.build import build
from buildpy.cli import shared
from buildpy.errors import UserError
from buildpy.selecting import choose, shard
from buildpy.system.size import parse_size


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_arguments(parser, "targets", "targets, groups, globs, or sources to compile alone")
    add = parser.add_argument
    add("-j", dest="jobs", type=shared.positive, metavar="N", help="jobs at once, counting the compilers' threads")
    add("--memory", metavar="SIZE", help="the memory to stay within, such as 8G; by default what is at hand")
    add("-k", dest="keep_going", action="store_true", help="go on after a failure")
    add("-v", dest="verbose", action="store_true", help="show each command")
    add("-n", dest="dry_run", action="store_true", help="say which steps would run and why, and run none")
    add("--verify", action="store_true", help="then check that each binary holds the archs that the plan names")
    add("--list", action="store_true", help="print the targets that are chosen, and build nothing")


def main(args: Namespace) -> int:
    memory = parse_size(args.memory) if args.memory else None
    share, timed = args.shard and shard.parse(args.shard), timings.read(args.timings)
    folder = shared.up_to_date(args.build_dir, None if args.list or args.dry_run else timed)
    goals, objects = args.names, list[str]()
    if goals:
        goals, objects = _with_sources(folder, goals)
        if objects and (args.since is not None or share or args.list):
            raise UserError("--since, --shard and --list choose among targets, and not among files")
    if args.since is not None or share or args.list:
        plan = folder.plan()
        goals = choose.targets(plan, goals or ["all"])
        if (reached := shared.reached(folder, args)) is not None:
            goals = [name for name in goals if name in reached]
        if share:
            mine = shard.take(goals, share, shard.target_seconds(plan, timed))
            goals = [name for name in goals if name in mine]
        if args.list or not goals:
            print("".join(f"{name}\n" for name in goals) if args.list else "No target is chosen.\n", end="")
            return 0
    elif goals:  # ninja has more goals than targets and groups, such as check and test-NAME
        plan = folder.plan()
        own = {"check", "install", "clean", *plan.groups, *(name for name in goals if name.startswith("test-"))}
        goals = [each for name in goals for each in ([name] if name in own else choose.targets(plan, [name]))]
    goals += objects
    if args.dry_run:
        from buildpy.explain.due import steps_due

        due = steps_due(folder, goals or ["all"])
        print("".join(f"{each.subject}: {each.reason}\n" for each in due) or "Nothing would run.\n", end="")
        return 0
    ninja_args = [flag for flag, is_given in (("-k0", args.keep_going), ("-v", args.verbose)) if is_given]
    status = build(folder, goals, jobs=args.jobs, memory=memory, ninja_args=ninja_args)
    timings.record_sources(folder.paths, folder.graph)
    if args.verify and not status:
        from buildpy.building.verify import verify

        plan = folder.plan()
        named = [name for name in goals if name in plan.targets or name in plan.groups] if goals else ["all"]
        return verify(folder, choose.targets(plan, named))
    return status


def _with_sources(folder: Folder, names: list[str]) -> tuple[list[str], list[str]]:
    """The names that are no sources; and the objects of those that are, one for each way that they are compiled."""
    plan = folder.plan()
    sources = {name: choose.source(plan, folder.root, name) for name in names if "." in name}
    spelled = {folder.paths(os.path.normpath(f"{folder.root}/{each}")): each for each in sources.values() if each}
    objects = []
    for action in folder.graph().compiles.values() if spelled else ():
        objects += [] if spelled.keys().isdisjoint(action.members or (action.source,)) else [action.output.path]
    if spelled and not objects:
        raise UserError(f"{next(iter(spelled.values()))} is not compiled by itself", hint="name its target")
    return [name for name in names if not sources.get(name)], objects
