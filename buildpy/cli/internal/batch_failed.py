"""What build.ninja runs when the sources of a unity batch cannot be compiled as one file.

`buildpy build` splits the batch itself. Under plain ninja, this compiles them one by one and joins the objects;
or, where the link needs each object by itself, splits the batch and stops.
"""

import os
import shlex
import subprocess
import sys
from argparse import ArgumentParser, Namespace

from buildpy.builddir import files, owned
from buildpy.builddir.batches import SPLITS, Parts, split_now
from buildpy.builddir.folder import Folder
from buildpy.building.split_batches import clash_of, short_names
from buildpy.errors import describe
from buildpy.graph.actions import BATCH, BATCH_LOG, BATCH_PARTS, DEPFILE, NATIVE, WATCH, Compile
from buildpy.graph.model import Graph
from buildpy.toolchains.languages import CXX


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("object")
    parser.add_argument("watching", nargs="*", help="the watcher's variables, as NAME=VALUE")


def main(args: Namespace) -> int:
    folder, output = Folder(args.build_dir), args.object
    graph = folder.graph()
    batch, log = graph.compiles[output], files.read(output + BATCH_LOG)
    if os.environ.get(SPLITS):
        sys.stdout.buffer.write(log)
        return 1
    parts, reason = clash_of(batch, folder.paths)
    cause = f"{short_names(batch.members, 99)} cannot be compiled as one file: {reason}"
    apart = short_names([source for part in parts[1:] for source in part], 99)
    hint = f"keep {apart} out with `unity: false`; or run `buildpy build`, which splits the batch"
    if (checked := files.load_cache(output + BATCH_PARTS, Parts)) and checked.needs_own_objects:
        split_now(folder.layout, parts)
        print(describe("error", cause, hint="the batch is split now; run ninja again, or use `buildpy build`"))
        return 1
    if batch.flags.rdc:  # a device link cannot read objects that were joined
        sys.stdout.buffer.write(log)
        print(describe("error", cause, hint=hint))
        return 1
    if status := _compile_apart(batch, graph, args.watching):
        return status
    print(describe("note", f"{cause}; so they were compiled one after another", hint=hint))
    for ending in (BATCH_LOG, BATCH_PARTS):
        owned.remove(output + ending)
    return 0


def _compile_apart(batch: Compile, graph: Graph, watching: list[str]) -> int:
    output, name = batch.output.path, batch.flags.rule.removesuffix(BATCH)
    objects, watch = [f"{output}.{number}.o" for number in range(len(batch.members))], ""
    for variable, _, value in (word.partition("=") for word in watching):
        watch += f"{variable}={shlex.quote(value)} "
    headers, status = b"", 0
    for source, part in zip(batch.members, objects, strict=True):
        command = watch.join(graph.command_of(name, batch.flags, source, part).split(WATCH))
        if status := subprocess.run(command, shell=True).returncode:
            break
        if graph.rules[name].header_list == DEPFILE:
            headers += files.read(f"{part}.d").replace(os.fsencode(part), os.fsencode(output), 1)
    if not status:
        linker = graph.variables[(NATIVE if batch.role.startswith(NATIVE) else "") + CXX.name]
        for_lto = [flag for flag in batch.flags.args if flag.startswith(("-flto", "-m"))]
        argv = [*linker, *for_lto * (not batch.flags.archs), "-r", "-nostdlib", *objects, "-o", output]
        status = subprocess.run(argv, env={**os.environ, "MAKEFLAGS": ""}).returncode
    if headers:
        files.write(f"{output}.d", headers)
    for part in objects:
        owned.remove(part)
        owned.remove(f"{part}.d")
    return status
