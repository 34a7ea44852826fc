"""Show a source's machine code or PTX with its source lines, or how that differs from a git revision's."""

import sys
from argparse import ArgumentParser, Namespace

from buildpy.cli import shared
from buildpy.errors import UserError, some


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help="a GPU source")
    add("targets", nargs="*", metavar="NAME", help="only as these targets compile it")
    shared.add_kernel_filters(parser)
    add("--ptx", action="store_true", help="show PTX, not machine code")
    add("--since", metavar="REV", help="show the difference from that git revision's code")


def main(args: Namespace) -> int:
    from buildpy.kernels import asm, earlier, names, units
    from buildpy.kernels.workbench import Workbench
    from buildpy.selecting import choose

    folder = shared.up_to_date(args.build_dir)
    if not choose.source(folder.plan(), folder.root, args.file):
        raise UserError(f"there is no source {args.file}", hint="asm takes a file; `buildpy plan -v` lists them")
    chosen = units.chosen(folder, [args.file, *args.targets], args.arch, need_machine_code=not args.ptx)
    old: list[asm.Function] = []
    if args.since:
        with earlier.at_revision(folder, args.since) as then:
            same = [each for each in earlier.counterparts(then, chosen, folder) if each.source == chosen[0].source]
            old = asm.functions(then, [each for each in same if each.archs], as_ptx=args.ptx)
    new = asm.functions(Workbench(folder), chosen, as_ptx=args.ptx)
    if not (old or new):
        raise shared.no_kernel([chosen[0].source])
    short = names.shortened({each.name for each in new or old})
    old, new = (
        [each for each in side if names.fits(args.kernel, each.name, each.symbol, short.get(each.name, ""))]
        for side in (old, new)
    )
    if not (old or new):
        raise UserError(f"no kernel fits {some(args.kernel)}", hint=f"there are {some(sorted(short.values()))}")
    lines = list(
        asm.difference(old, new, args.since) if args.since else asm.text(new, folder.root, folder.layout.ninja_dir)
    )
    print("".join(f"{line}\n" for line in lines), end="")
    if not lines:
        print(f"The code is the same as at {args.since}.", file=sys.stderr)
    return 0
