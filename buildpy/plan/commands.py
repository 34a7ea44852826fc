"""Plans `command` targets: their inputs, their outputs, and running those that belong to configure."""

import os
from collections.abc import Sequence

from buildpy.errors import UserError
from buildpy.plan import finding
from buildpy.plan.model import Target
from buildpy.prepare import generator
from buildpy.prepare.context import Context
from buildpy.recipe import globs
from buildpy.recipe.document import Text, text_at
from buildpy.recipe.keys import PROGRAMS
from buildpy.store.layout import STATE, is_inside

_OWN_FILES = ("build.ninja", "compile_commands.json", "CTestTestfile.cmake", ".gitignore", ".ninja_log", ".ninja_deps")


def input_paths(context: Context, written: Sequence[Text]) -> list[str]:
    # A file in the output folder need not exist yet: another target may make it.
    made = [path for path in written if is_inside(path, context.layout.out) and not context.listing.split(path)[1]]
    return list(dict.fromkeys(path for entry in written for path in finding.expand(context, entry, made)[1]))


def output_paths(context: Context, name: str, written: Sequence[Text]) -> list[str]:
    out, gen_dir = context.layout.out, context.layout.gen_dir(name)
    paths: list[str] = []
    for entry in written:
        path = os.path.normpath(os.path.join(gen_dir, entry))
        allowed = gen_dir if not entry.startswith("/") or is_inside(path, f"{out}/gen") else out
        if path == allowed or not is_inside(path, allowed):
            hint = "an output lies below the command's own gen_dir, or starts with ${{ build_dir }}"
            raise UserError(f"the output '{entry}' lies outside its folder", entry.at, hint)
        if path[len(out) + 1 :].split("/")[0] in (STATE, "obj", *_OWN_FILES) or path in (f"{out}/bin", f"{out}/lib"):
            raise UserError(f"the output '{entry}' is one of buildpy's own files", entry.at, "choose another name")
        paths.append(text_at(path, entry.at))
    return paths


def plan(context: Context, target: Target) -> None:
    """Set a command's inputs and outputs. One that belongs to configure is run now."""
    keys = target.keys
    if bool(keys.run) == bool(keys.render):
        raise UserError(f"the command '{target.name}' needs either `run` or `render`", target.at, "give it just one")
    written = keys.outputs
    if keys.render:
        finding.expand(context, keys.render)
        stem, extension = os.path.splitext(os.path.basename(keys.render))
        written = written or (text_at(stem, keys.render.at),) * (extension in (".in", ".j2", ".jinja"))
        if len(written) != 1:
            raise UserError("`render` writes one file", target.at, "name it in `outputs`")
    if not written:
        raise UserError(f"the command '{target.name}' has no outputs", target.at, "list the files that it writes")
    outputs = output_paths(context, target.name, written)
    patterns = [path for path, entry in zip(outputs, written, strict=True) if globs.has_magic(_below(context, entry))]
    if patterns and (keys.render or keys.at != "configure"):
        raise UserError("ninja must know a command's outputs by name", written[0].at, "globs need `at: configure`")
    target.outputs = [path[:] for path in outputs if path not in patterns]
    if keys.render:
        target.inputs = [keys.render[:]]
        return
    job = generator.Job(
        name=target.name,
        argv=[word[:] for word in keys.run],
        folder=target.scope.folder,
        gen_dir=context.layout.gen_dir(target.name),
        inputs=input_paths(context, keys.inputs),
        outputs=list(target.outputs),
    )
    mentioned = _mentioned(context, job)
    if keys.at == "configure":
        job.inputs += [path for dep in target.deps for path in dep.outputs]
        _run_now(context, target, job, mentioned, patterns)
        target.inputs = [*job.inputs, *filter(os.path.isfile, mentioned)]
    else:
        # Which of those in the output folder are made by some target is known only when all are planned.
        target.mentions = [path for path in mentioned if is_inside(path, context.layout.out)]
        job.inputs += [path for path in mentioned if path not in target.mentions and os.path.isfile(path)]
        target.inputs, target.job = job.inputs, job


def _mentioned(context: Context, job: generator.Job) -> list[str]:
    """What the arguments may name. A script or a data file among them is an input, listed or not."""
    paths = [os.path.normpath(os.path.join(job.folder, word)) for word in job.argv if len(word) < 4096]
    values = [
        os.path.normpath(os.path.join(job.folder, word.partition("=")[2])) for word in job.argv if "=" in word[:99]
    ]
    paths += [path for path in values if is_inside(path, context.root) or is_inside(path, context.layout.out)]
    known = {*job.inputs, *job.outputs}
    return [path for path in dict.fromkeys(paths) if path not in known and not is_inside(path, job.gen_dir)]


def _below(context: Context, entry: str) -> str:
    return entry.removeprefix(context.layout.out)


def _run_now(context: Context, target: Target, job: generator.Job, mentioned: list[str], patterns: list[str]) -> None:
    for path in job.inputs:
        if not os.path.isfile(path):
            raise UserError(f"'{context.shown(path)}' does not exist at configure time", target.at, "use `at: build`")
        context.listing.watch(path)
    try:
        made = generator.run_if_needed(job, mentioned, record_path(context, target))
    except UserError as error:
        raise UserError(error.cause, target.keys.run[0].at, error.hint) from None
    context.listing.forget(job.gen_dir)
    for path in (*made, *filter(os.path.isfile, mentioned)):
        context.listing.watch(path)
    found = [
        path for pattern in patterns if isinstance(pattern, Text) for path in finding.expand(context, pattern, made)[1]
    ]
    target.outputs = list(dict.fromkeys([*target.outputs, *found]))


def record_path(context: Context, target: Target) -> str:
    return context.layout.state(f"commands/{target.name}.made.json")


def check_deps(target: Target) -> None:
    if target.keys.run and target.keys.at == "configure":
        for dep in target.deps:
            if dep.keys.kind in PROGRAMS or dep.job or dep.keys.render:
                cause = f"'{target.name}' runs at configure time, before '{dep.name}' is made"
                raise UserError(cause, target.at, "use `at: build`")
