"""Write one page on where the last build's time and memory went, on its kernels, and on the last sweep."""

import os
from argparse import ArgumentParser, Namespace

from buildpy.builddir.folder import Folder
from buildpy.builddir.results import Kernel
from buildpy.errors import UserError
from buildpy.system.destination import Destination


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--trace", action="store_true", help="write a trace for Perfetto, not a page")
    add("-o", dest="output", metavar="FILE", help="by default report.html, or trace.json, in the output folder")


def main(args: Namespace) -> int:
    from buildpy.report import page, timeline

    folder = Folder(args.build_dir)
    path = args.output or f"{folder.layout.out}/{'trace.json' if args.trace else 'report.html'}"
    if os.path.isdir(path):
        raise UserError(f"{path} is a folder", hint="give -o a file's name")
    mark = b"" if args.output else b'"traceEvents"' if args.trace else b"build report</title>"
    destination, built = Destination(path, mark), timeline.read(folder)
    destination.write(page.trace(built) if args.trace else page.page(folder, built, _kernels(folder)))
    how = "; open it at https://ui.perfetto.dev" if args.trace else ""
    print(page.verdict(built))
    print(f"Wrote {path.removeprefix(os.getcwd() + os.sep)}{how}")
    return 0


def _kernels(folder: Folder) -> list[tuple[str, Kernel]]:
    """Those that are built, worst first, each with its short name."""
    from buildpy.kernels import names, table, units
    from buildpy.kernels.measure import Meter
    from buildpy.kernels.workbench import Workbench

    found = sorted(Meter(Workbench(folder)).as_built(units.every_unit(folder)), key=table.worst_first)
    short = names.shortened({each.name for each in found})
    return [(short[each.name], each) for each in found]
