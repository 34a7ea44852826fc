"""What build.ninja runs on an object that is, or once installed may be, linked with code for other archs."""

from argparse import ArgumentParser, Namespace
from functools import partial

from buildpy.binaries.isolate import has_machine_code, isolate
from buildpy.builddir import files
from buildpy.builddir.mixed_archs import ON_HOST
from buildpy.errors import UserError
from buildpy.toolchains.views import Views


def add_arguments(parser: ArgumentParser) -> None:
    for name in ("source", "registration", "link", "archs", "macros", "variant", "object", "output", "report"):
        parser.add_argument(name)


def main(args: Namespace) -> int:
    data = files.read(args.object)
    if args.link == "mixed" and not has_machine_code(data):
        if args.archs == ON_HOST:
            cause = f"{args.source} is compiled for several variants in one link, which would merge their inline code"
            raise UserError(cause, hint="give this source `cxx_flags: -fno-lto`")
        cause = f"{args.source} is linked with code for other archs, but its object holds no machine code for the host"
        raise UserError(cause, hint="move -flto to its host_flags")
    sources = partial(Views(args.build_dir).sources, args.object)
    isolate(
        data,
        args.registration,
        args.archs,
        int(args.variant.partition(",")[0]),
        args.macros,
        args.output,
        args.report,
        sources,
        is_checked=args.link == "mixed",
    )
    return 0
