"""Plans `command` targets: their inputs, their outputs, and running those that belong to configure."""

import os
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from buildpy.builddir.layout import is_inside, relative
from buildpy.errors import UserError
from buildpy.generators import runner
from buildpy.generators.job import Job
from buildpy.plan.files import FileFinder
from buildpy.plan.model import Declared, Target
from buildpy.recipe import globs
from buildpy.recipe.document import Text, text_at
from buildpy.recipe.listing import Listing
from buildpy.staleness import tracked


class PlannedCommand(Struct, frozen=True):
    inputs: Sequence[str] = ()
    outputs: Sequence[str] = ()
    mentions: Sequence[str] = ()
    job: Job | None = None


def runs_at_configure(target: Declared) -> bool:
    return bool(target.keys.run) and target.keys.at == "configure"


class Commands:
    def __init__(self, root: str, finder: FileFinder, listing: Listing) -> None:
        self._root, self._finder, self._listing, self._layout = root, finder, listing, finder.layout

    def plan(self, target: Declared, deps: Sequence[Target]) -> PlannedCommand:
        """A command that belongs to configure is run now."""
        keys, out = target.keys, self._layout.out
        if runs_at_configure(target):
            _refuse_later_deps(target, deps)
        outputs, patterns = self._outputs(target)
        if keys.render:
            return PlannedCommand([str(keys.render)], outputs)
        for name in (name for name, _ in keys.env if not name or "=" in name):
            raise UserError(f"'{name}' cannot name an environment variable", name.at, "write NAME: value")
        gen_dir = self._layout.gen_dir(target.name)
        job = Job(
            name=target.name,
            argv=[str(word) for word in keys.run],
            folder=target.scope.folder,
            gen_dir=gen_dir,
            inputs=self._finder.inputs(keys.inputs),
            outputs=outputs,
            trees=sorted({self._listing.split(each)[0] for each in patterns if not is_inside(each, gen_dir)}),
            out=out,
            env=[(str(name), str(value)) for name, value in keys.env],
        )
        mentioned = self._mentioned(job)
        if runs_at_configure(target):
            job = replace(job, inputs=[*job.inputs, *(path for dep in deps for path in dep.outputs)])
            made = self._run_now(target, job, mentioned)
            found = [path for pattern in patterns for path in self._finder.expand(pattern, made)[1]]
            inputs = [*job.inputs, *filter(os.path.isfile, mentioned)]
            return PlannedCommand(inputs, list(dict.fromkeys([*outputs, *found])))
        # Which of those in the output folder are made by some target is known only when all are planned.
        mentions = [path for path in mentioned if is_inside(path, out)]
        # A named file that goes must leave the inputs. One that appears is the watcher's to see: it may be a log.
        present = filter(os.path.isfile, (path for path in mentioned if not is_inside(path, out)))
        inputs = [*job.inputs, *filter(tracked.is_file, present)]
        return PlannedCommand(inputs, outputs, mentions, replace(job, inputs=inputs))

    def _outputs(self, target: Declared) -> tuple[list[str], list[Text]]:
        """A command's outputs: the named files, and the globs."""
        keys = target.keys
        if bool(keys.run) == bool(keys.render):
            cause = f"the command '{target.name}' needs either `run` or `render`"
            raise UserError(cause, target.at, "give it just one")
        written = keys.outputs
        if keys.render:
            if self._finder.expand(keys.render, quiet=bool(globs.has_magic(keys.render)))[1] != [keys.render]:
                raise UserError("`render` takes one file, and no glob", keys.render.at, "use `foreach` for several")
            stem, extension = os.path.splitext(os.path.basename(keys.render))
            if not written and extension in (".in", ".j2", ".jinja"):
                written = (text_at(stem, keys.render.at),)
            if len(written) != 1:
                raise UserError("`render` writes one file", target.at, "name it in `outputs`")
        if not written:
            raise UserError(f"the command '{target.name}' has no outputs", target.at, "list the files that it writes")
        paths = self._finder.outputs(target.name, written)
        patterns = [path for path in paths if globs.has_magic(path.removeprefix(self._layout.out))]
        if patterns and not runs_at_configure(target):
            raise UserError("ninja must know a command's outputs by name", written[0].at, "globs need `at: configure`")
        return list(dict.fromkeys(str(path) for path in paths if path not in patterns)), patterns

    def _mentioned(self, job: Job) -> list[str]:
        """The paths that the arguments may name. A script or a data file among them is an input, listed or not."""
        paths = [os.path.normpath(os.path.join(job.folder, word)) for word in job.argv if len(word) < 4096]
        values = [word.partition("=")[2] for word in job.argv if "=" in word[:99]]
        values = [os.path.normpath(os.path.join(job.folder, value)) for value in values]
        paths += [path for path in values if is_inside(path, self._root) or is_inside(path, self._layout.out)]
        known = {*job.inputs, *job.outputs}
        return [path for path in dict.fromkeys(paths) if path not in known and not is_inside(path, job.gen_dir)]

    def _run_now(self, target: Declared, job: Job, mentioned: list[str]) -> list[str]:
        """Returns the files that it made."""
        for path in job.inputs:
            if not os.path.isfile(path):
                cause = f"'{relative(path, self._root)}' does not exist at configure time"
                raise UserError(cause, target.at, "use `at: build`")
            self._listing.watch(path)
        try:
            made = runner.run_if_needed(job, mentioned, self._layout)
        except UserError as error:
            raise UserError(error.cause, target.keys.run[0].at, error.hint) from None
        for folder in (job.gen_dir, *job.trees):
            self._listing.forget(folder)
        for path in (*made, *filter(os.path.isfile, mentioned)):
            self._listing.watch(path)
        return made


def _refuse_later_deps(target: Declared, deps: Sequence[Target]) -> None:
    for dep in deps:
        if dep.kind.is_program or dep.job or dep.keys.render:
            cause = f"'{target.name}' runs at configure time, before '{dep.name}' is made"
            raise UserError(cause, target.at, "use `at: build`")
