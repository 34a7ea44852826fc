"""What build.ninja runs before it compiles a unity batch. It fails if a source would not mean what it means alone."""

import os
from argparse import ArgumentParser, Namespace

from buildpy.builddir import batches, files, owned, settings
from buildpy.builddir.batches import Job, Parts, Role
from buildpy.errors import describe, some
from buildpy.graph.actions import BATCH_PARTS
from buildpy.unity.check import Divider

_WHY = {
    Role.HAS_MAIN: "defines main",
    Role.RUNS_AT_START: "may run code before main",
    Role.SORTED_BY_LINKER: "has a constructor attribute, a weak symbol or a section of its own",
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("version", help="of the rules; a new one has every batch checked again")
    parser.add_argument("job")
    parser.add_argument("object")
    parser.add_argument("watching", nargs="*", help="the watcher's variables, as NAME=VALUE")


def main(args: Namespace) -> int:
    owned.remove(args.object + BATCH_PARTS)
    divider = Divider(files.load(args.job, Job), dict(word.split("=", 1) for word in args.watching))
    misplaced = []
    if roles := {source: role for source, role in divider.roles().items() if role > Role.PLAIN}:
        layout, _ = settings.open_folder(args.build_dir)
        batches.note_roles(layout, roles)
        allowed = batches.load(layout).allowed
        misplaced = [source for source, role in roles.items() if role > allowed.get(source, Role.PLAIN)]
    if len(parts := divider.divide(misplaced)) == 1:
        return 0
    reason = some([*(f"{os.path.basename(each)} {_WHY[roles[each]]}" for each in misplaced), *divider.reasons], 3)
    files.save(args.object + BATCH_PARTS, Parts(parts=parts, reason=reason, needs_own_objects=bool(misplaced)))
    print(describe("note", reason))
    return 1
