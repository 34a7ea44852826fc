"""What build.ninja runs before a link that takes unity batches from an archive, or wraps symbols."""

from argparse import ArgumentParser, Namespace

from buildpy.builddir import batches, files, settings
from buildpy.building.split_batches import short_names
from buildpy.errors import UserError
from buildpy.unity.overrides import overridden


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("linked")
    parser.add_argument("passed")


def main(args: Namespace) -> int:
    if found := list(overridden(files.load(args.linked, batches.Linked))):
        layout, _ = settings.open_folder(args.build_dir)
        for _, alone, _ in found:
            batches.split_now(layout, [[source] for source in alone])
        _, alone, symbol = found[0]
        cause = f"the link replaces, wraps or may leave out '{symbol}', so {short_names(alone)} must leave a batch"
        raise UserError(cause, hint="that is done; `buildpy build` goes on by itself, and ninja must be run again")
    files.write(args.passed, b"")
    return 0
