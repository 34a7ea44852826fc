"""Turns a whole plan into steps."""

import os

import msgspec

from buildpy.actions import embed, tools
from buildpy.actions.compile import Compiler
from buildpy.actions.link import Linker, Made
from buildpy.actions.model import Actions, Paths, Step
from buildpy.actions.usage import Usage, Usages, reach
from buildpy.errors import UserError
from buildpy.plan import commands
from buildpy.plan.model import COMPILING, LINKED, Graph, Target
from buildpy.prepare.context import Context
from buildpy.recipe.keys import PROGRAMS

_NO_RUNTIME: frozenset[str] = frozenset()


def lower(context: Context, graph: Graph, paths: Paths) -> Actions:
    return _Lowering(context, paths).run(graph)


class _Lowering:
    def __init__(self, context: Context, paths: Paths) -> None:
        self._context, self._paths = context, paths
        self._actions = Actions()
        self._usages = Usages(context.layout, paths)
        self._compiler = Compiler(context, paths, self._actions)
        self._linker = Linker(context, paths, self._actions)

    def run(self, graph: Graph) -> Actions:
        actions, problems = self._actions, self._context.problems
        for target in graph.built:
            kind, first_step = target.keys.kind, len(actions.steps)
            steps: list[Step] = []
            actions.of_target[target.name] = [], steps
            try:
                products = (
                    self._compiled(target) if kind in COMPILING else self._command(target) if kind == "command" else []
                )
            except UserError as error:
                problems.add(UserError(error.cause, error.at or target.at, error.hint))
                products = []
            steps += actions.steps[first_step:]
            actions.products[target.name] = products
            # Building a target builds its deps, also those that its own steps do not wait for.
            actions.goals[target.name] = products + [dep.name for dep in target.deps if actions.goals[dep.name]]
        problems.check()
        self._connect_commands(graph)
        tools.add(self._context, self._paths, actions)
        return actions

    def _compiled(self, target: Target) -> list[str]:
        kind, usage, linker = target.keys.kind, self._usages.of(target.deps), self._linker
        for dep in target.deps:
            # A generated source that it does not compile may be one that it includes.
            if dep.job and not {file.path for file in target.files}.issuperset(dep.outputs):
                usage = Usage(usage.keys, tuple(dict.fromkeys([*usage.after, self._paths(dep.outputs[0])])))
        if kind == "device_binary":
            return self._compiler.binaries(target, usage)
        made = linker.made[target] = Made(self._compiler.objects(target, usage), [], _NO_RUNTIME)
        parts = (
            [dep for dep in reach(target.deps, _passes_objects) if dep.keys.kind == "object_library"]
            if not _PASSING.isdisjoint([dep.keys.kind for dep in target.deps])
            else []
        )
        if parts:
            whole = [made, *(linker.made[part] for part in parts if part in linker.made)]
            made.objects = list({path: (file, path) for each in whole for file, path in each.objects}.values())
            made.others = list(dict.fromkeys(path for each in whole for path in each.others))
        if target.embeds:
            files = [self._paths(file.path) for file in target.embedded]
            files += [
                path for d in target.deps if d.keys.kind == "device_binary" for path in self._actions.products[d.name]
            ]
            made.others += embed.embed(
                target, files, self._context.layout.gen_dir(target.name), self._paths, self._actions
            )
        made.runtimes = frozenset([file.language for file, _ in made.objects if file.archs])
        if kind in LINKED:
            return linker.link(target, made)
        return linker.archive(target, made) if kind == "static_library" else [p for _, p in made.objects] + made.others

    def _command(self, target: Target) -> list[str]:
        paths, actions, job = self._paths, self._actions, target.job
        outputs = [paths(path) for path in target.outputs]
        for path in outputs:
            actions.claim(path, target.name, target.at)
        if job is None:
            return []
        programs = {dep.name.removeprefix(dep.scope.prefix): dep for dep in target.deps if dep.keys.kind in PROGRAMS}
        if job.argv[0] in programs:
            job.argv[0] = paths.absolute(actions.products[programs[job.argv[0]].name][0])
        # The arguments go through a file, so that no shell sees them and they may span lines.
        job_file = self._context.layout.state(f"commands/{target.name}.json")
        actions.files[job_file] = msgspec.json.encode(job)
        made_by_deps = [path for dep in reach(target.deps, lambda t: t.deps) for path in actions.products[dep.name]]
        inputs = [paths(job_file), *map(paths, target.inputs), *made_by_deps]
        args = [paths(job_file), paths(commands.record_path(self._context, target))]
        actions.steps.append(Step("command", outputs, list(dict.fromkeys(inputs)), args, title=target.name))
        return outputs

    def _connect_commands(self, graph: Graph) -> None:
        """A command waits for the outputs that its arguments name, and its inputs must all come from somewhere."""
        paths, actions = self._paths, self._actions
        for target in graph.built:
            if target.job:
                for path in target.inputs:
                    if paths(path) not in actions.owners and not os.path.exists(path):
                        cause = f"no target makes '{self._context.shown(path)}', an input of '{target.name}'"
                        raise UserError(cause, target.at, "check its path")
                (step,) = actions.of_target[target.name][1]
                step.inputs += [path for path in map(paths, target.mentions) if path in actions.owners]
                # A program that it runs by its path loads shared libraries, whose edits do not relink that program.
                makers = [graph.targets[actions.owners[path][0]] for path in step.inputs if path in actions.owners]
                loaded = reach([each for each in makers if each.keys.kind in LINKED], lambda each: each.deps)
                shared = [actions.products[each.name] for each in loaded if each.keys.kind == "shared_library"]
                step.inputs = list(dict.fromkeys([*step.inputs, *(path for each in shared for path in each)]))


_PASSING = frozenset({"object_library", "header_library", "external"})


def _passes_objects(target: Target) -> tuple[Target, ...]:
    """Targets with no file of their own hand their object libraries on to the target that lists them."""
    return target.deps if target.keys.kind in _PASSING else ()
