"""Show the registers, spills and memory of each kernel, worst first, and what the last edit changed."""

import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

import msgspec

from buildpy.builddir import files
from buildpy.builddir.results import Kernel, Kernels
from buildpy.cli import shared
from buildpy.errors import UserError, count, some
from buildpy.system.destination import Destination


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME|FILE", help="targets, groups, globs or sources; by default all that is built")
    shared.add_kernel_filters(parser)
    add("--json", action="store_true", help="print JSON, not a table")
    add("-o", dest="output", metavar="FILE", help="write the JSON to a file")
    add("--compare", metavar="OLD.json", help="fail if a kernel spills more than in that file, or fewer warps fit")
    add("--since", metavar="REV", help="as --compare, with the kernels of a git revision")


def main(args: Namespace) -> int:
    from buildpy.kernels import gate, names, table, units
    from buildpy.kernels.measure import Meter
    from buildpy.kernels.workbench import Workbench

    if args.compare and args.since:
        raise UserError("--compare and --since each name the old side", hint="give one of them")
    hint = "--compare takes a file that `buildpy kernels -o` wrote"
    old = files.load(args.compare, Kernels, hint).kernels if args.compare else None
    if args.output and os.path.isdir(args.output):
        raise UserError(f"{args.output} is a folder", hint="give -o a file's name")
    destination = Destination(args.output) if args.output else None
    folder = shared.up_to_date(args.build_dir)
    chosen = units.chosen(folder, args.names, args.arch)
    pairs = Meter(Workbench(folder)).measure(chosen)
    if not pairs:
        raise shared.no_kernel([each.source for each in chosen])
    if args.kernel:
        short = names.shortened({now.name for now, _ in pairs})
        pairs = [pair for pair in pairs if names.fits(args.kernel, pair[0].name, pair[0].symbol, short[pair[0].name])]
        if not pairs:
            raise UserError(f"no kernel fits {some(args.kernel)}", hint=f"there are {some(sorted(short.values()))}")
    pairs.sort(key=lambda pair: table.worst_first(pair[0]))
    new = [now for now, _ in pairs]
    if args.since:
        from buildpy.kernels import earlier

        with earlier.at_revision(folder, args.since) as then:
            old = [now for now, _ in Meter(then).measure(earlier.counterparts(then, chosen, folder))]
    pairs = pairs if old is None else gate.paired(new, old)
    data = msgspec.json.encode(Kernels(kernels=new)) + b"\n"
    print(data.decode() if args.json else table.text(pairs), end="", flush=True)
    status = 0 if old is None else _judge(pairs, is_file=bool(args.compare))
    if destination and status and args.compare and destination.is_same_as(args.compare):
        print(f"{args.output} is the baseline, and is left as it is", file=sys.stderr)
    elif destination:
        destination.write(data)
    return status


def _judge(pairs: Sequence[tuple[Kernel, Kernel | None]], *, is_file: bool) -> int:
    from buildpy.kernels.gate import regressions
    from buildpy.kernels.measure import NEW

    worse, compared = list(regressions(pairs)), sum(before is not NEW for _, before in pairs)
    if is_file and not compared:
        worse.append("nothing could be compared, as the old results hold none of these kernels for these archs")
    print("".join(f"error: {each}\n" for each in worse), end="", file=sys.stderr)
    print(f"{count(compared, 'kernel')} compared, {len(pairs) - compared} new", file=sys.stderr)
    return int(bool(worse))
