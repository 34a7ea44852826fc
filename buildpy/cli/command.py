"""What build.ninja runs for a `command` target."""

from argparse import ArgumentParser, Namespace

from buildpy.prepare import generator
from buildpy.store import files, settings
from buildpy.store.layout import CHECKED


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("job")


def main(args: Namespace) -> int:
    layout, current = settings.open_folder(args.build_dir)
    job = files.load(args.job, generator.Job)
    if job.out != layout.out:  # the folder is a copy with its old times, which ninja cannot tell from the original
        files.remove(layout.state(CHECKED))
        job = generator.moved(job, settings.root_of(layout.out, current), layout.out)
    generator.run_for_ninja(job, layout)
    return 0
