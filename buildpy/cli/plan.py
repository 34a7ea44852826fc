"""Show what a configured folder builds, for which archs, and why it leaves out the rest."""

import sys
from argparse import ArgumentParser, Namespace

import msgspec

from buildpy.builddir.folder import Folder
from buildpy.configuring.freshness import warn_if_stale
from buildpy.errors import count


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the whole plan as JSON")


def main(args: Namespace) -> int:
    folder = Folder(args.build_dir)
    warn_if_stale(folder)
    plan = folder.plan()
    if args.json:
        sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(plan)) + b"\n")
        return 0
    print(
        f"{plan.project}: {plan.build_type}; archs {', '.join(plan.archs) or 'none'}; dtypes {', '.join(plan.dtypes)}"
    )
    width = min(max(map(len, plan.targets)), 50)
    for name, target in sorted(plan.targets.items(), key=lambda item: item[1].status):
        archs = " ".join(dict.fromkeys(arch for source in target.sources for arch in source.archs))
        detail = count(len(target.sources), "source") + (f" for {archs}" if archs else "") if target.sources else ""
        print(f"{target.status:<8}{name:<{width}}  {target.kind:<15} {target.reason or detail}".rstrip())
        for drop in target.dropped if target.status == "built" else ():
            print(f"          dropped {drop.path}: {drop.reason}")
    return 0
