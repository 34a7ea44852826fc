"""The arguments that `test` and `bench` share, and the choosing and building of their runs."""

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace

from msgspec.structs import replace

from buildpy.builddir import files, runs, timings
from buildpy.builddir.folder import Folder
from buildpy.cli import shared
from buildpy.errors import UserError
from buildpy.selecting import choose, shard
from buildpy.testing.launchers import Launcher
from buildpy.testing.runner import Runner


def add_arguments(parser: ArgumentParser, what: str) -> None:
    shared.add_arguments(parser, what, "targets, groups or globs; more arguments for them follow a --")
    add = parser.add_argument
    add(
        "--label",
        action="append",
        default=[],
        metavar="L",
        help="only those with this label; repeat it for any of several",
    )
    add("--list", action="store_true", help="print their names, and run nothing")
    add("--timeout", type=_seconds, metavar="S", help="seconds for each, in place of the recipes' own")
    add("--launcher", default="", metavar="CMD", help="a command to run each under, such as compute-sanitizer")
    add("--no-build", action="store_true", help="run what is there; needs no compiler or sources")
    add("--strict", action="store_true", help="fail if any is skipped")


class SelectedRuns:
    def __init__(self, args: Namespace, kind: str) -> None:
        share, timed = args.shard and shard.parse(args.shard), timings.read(args.timings)
        untouched = args.no_build and args.since is None
        self.folder = (
            Folder(args.build_dir) if untouched else shared.up_to_date(args.build_dir, None if args.list else timed)
        )
        self.plan = self.folder.plan()
        stored = files.load(self.folder.layout.state(runs.NAME), runs.Runs)
        self.runs = choose.runs(self.plan, stored.runs, kind, args.names, args.label)
        if (reached := shared.reached(self.folder, args)) is not None:
            self.runs = [run for run in self.runs if run.target in reached]
        if share:
            mine = shard.take((run.name for run in self.runs), share, timed.tests)
            self.runs = [run for run in self.runs if run.name in mine]
        # Those that only must come first do not get the arguments.
        given = {run.name: replace(run, args=(*run.args, *args.arguments)) for run in self.runs if not run.needs}
        self._every = [given.get(run.name, run) for run in stored.runs]
        self.keep([given.get(run.name, run) for run in self.runs])
        launcher = Launcher(args.launcher, self.folder.settings.compiler_paths.values())
        if launcher.is_debugger and "-batch" not in args.launcher:
            raise UserError(f"{launcher.name} needs the terminal", hint="use `buildpy run NAME --launcher`")
        self.runner = Runner(self.folder.layout.out, stored, launcher, args.timeout)
        self._args = args

    def keep(self, wanted: list[runs.Run]) -> None:
        self.runs = choose.with_earlier(wanted, self._every)

    def list_names(self) -> int:
        print("".join(f"{run.name}\n" for run in self.runs), end="")
        return 0

    def build(self, jobs: int | None = None) -> int:
        if self._args.no_build or not self.runs:
            return 0
        from buildpy.building.build import build

        return build(self.folder, list(dict.fromkeys(run.target for run in self.runs)), jobs=jobs)


def _seconds(text: str) -> float:
    if not re.fullmatch(r"[0-9]{0,9}\.?[0-9]+", text) or not float(text):
        raise ArgumentTypeError(f"'{text}' is not a number of seconds above 0")
    return float(text)
