"""What build.ninja runs for a `command` target."""

from argparse import ArgumentParser, Namespace

from buildpy.builddir import files, settings
from buildpy.generators import runner
from buildpy.generators.job import Job


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("job")
    parser.add_argument("log", help="where to leave what the command looked at")


def main(args: Namespace) -> int:
    layout, _ = settings.open_folder(args.build_dir)
    seen = runner.run_for_ninja(files.load(args.job, Job), layout)
    files.write(args.log, seen.pack() + b"\n")
    return 0
