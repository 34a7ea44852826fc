"""Makes the action of a `command` target that runs at build time."""

import os
from collections.abc import Mapping

import msgspec
from msgspec.structs import replace

from buildpy.actions.builder import Builder
from buildpy.errors import UserError
from buildpy.graph.actions import Artifact, Command
from buildpy.plan.model import Target, reach
from buildpy.prepare import generator
from buildpy.prepare.generator import Job
from buildpy.store.layout import relative
from buildpy.store.paths import Paths


def add(target: Target, job: Job, products: Mapping[Target, list[str]], builder: Builder, paths: Paths) -> None:
    """Every target's products must be known, as a command may read any of them."""
    programs = {dep.local_name: dep for dep in target.deps if dep.kind.is_program}
    if program := programs.get(job.argv[0]):
        job = replace(job, argv=[paths.absolute(products[program][0]), *job.argv[1:]])
    # The arguments go through a file, so that no shell sees them and they may span lines.
    job_path = generator.job_path(paths.layout, target.name)
    builder.files[job_path] = msgspec.json.encode(job)
    for path in target.inputs:
        if paths(path) not in builder.makers and not os.path.exists(path):
            cause = f"no target makes '{relative(path, paths.root)}', an input of '{target.name}'"
            raise UserError(cause, target.at, "check its path")
    inputs = [paths(job_path), *map(paths, target.inputs)]
    inputs += [path for dep in reach(target.deps, lambda each: each.deps) for path in products[dep]]
    inputs += [path for path in map(paths, target.mentions) if path in builder.makers]
    # A program that it runs by its path loads shared libraries, whose edits do not relink that program.
    makers = [builder.makers[path] for path in inputs if path in builder.makers]
    loaded = reach([each for each in makers if each.kind.is_binary], lambda each: each.deps)
    inputs += [path for each in loaded if each.kind.is_shared_library for path in products[each]]
    first, *more = products[target]
    args = [paths(job_path), paths(generator.record_path(paths.layout, target.name))]
    builder.add(Command(Artifact(first, target.name), list(dict.fromkeys(inputs)), args, more))
