"""What build.ninja runs before a link that takes unity batches from an archive, or wraps symbols."""

import os
import re
from argparse import ArgumentParser, Namespace
from collections.abc import Set
from functools import cache

from buildpy.binaries import elf
from buildpy.binaries.statics.library_names import is_foreign
from buildpy.builddir import batches, files, graph, settings
from buildpy.builddir.batches import Role
from buildpy.building.split_batches import short_names
from buildpy.errors import UserError
from buildpy.graph.actions import Compile
from buildpy.toolchains import common_flags
from buildpy.toolchains.languages import C
from buildpy.unity import roles
from buildpy.unity.overrides import overridden


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("linked")
    parser.add_argument("passed")


def main(args: Namespace) -> int:
    layout, _ = settings.open_folder(args.build_dir)

    @cache
    def compiles() -> dict[str, Compile]:
        return {os.path.basename(path): each for path, each in graph.load(layout).compiles.items()}

    def acts(member: str) -> bool:
        if not (made := compiles().get(member)):
            return False
        guessed = roles.guess(files.read(made.source).decode("latin-1"), is_c=made.role == C.name)
        return max(guessed, batches.found_roles(layout).get(made.source, Role.PLAIN)) >= Role.RUNS_AT_START

    @cache
    def code_flags(member: str) -> frozenset[str]:
        return common_flags.choosing_instructions(made.flags.args if (made := compiles().get(member)) else ())

    @cache
    def macros(member: str) -> frozenset[str]:
        return frozenset(it for it in compiles()[member].flags.args if re.search(r"(^|[=,])-[DU]", it))

    @cache
    def code(member: str) -> dict[str, int]:
        data = files.read(compiles()[member].output.path)
        found = elf.Elf(data).definitions(elf.MERGEABLE) if data.startswith(elf.MAGIC) else ()
        return {name: hash(held) for name, held in found}

    def differ(function: str, members: Set[str]) -> bool:
        """Other bytes alone say little, as a compiler inlines by what else it sees."""
        if len(set(map(code_flags, members))) > 1:
            return True
        own = [] if is_foreign(function) else [each for each in members if each in compiles()]
        return len(set(map(macros, own))) > 1 and len({code(each).get(function) for each in own}) > 1

    if found := list(overridden(files.load(args.linked, batches.Linked), acts, differ)):
        for alone, _ in found:
            batches.split_now(layout, [[source] for source in alone])
        alone, symbol = found[0]
        cause = f"the link would treat '{symbol}' otherwise in a unity batch, so {short_names(alone)} must leave it"
        raise UserError(cause, hint="that is done; `buildpy build` goes on by itself, and ninja must be run again")
    files.write(args.passed, b"")
    return 0
