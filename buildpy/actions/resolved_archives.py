"""Adds the steps for the installed form of a static library that holds relocatable device code.

Inside the project the device link waits for the final binary. A user who links with a host compiler does none, so the
installed archive carries its own. For CUDA that is one more member, which a user's own device link leaves unused.
"""

from functools import cached_property

import msgspec

from buildpy.actions import device_link, tools
from buildpy.actions.model import Actions, Paths, Step
from buildpy.actions.usage import reach
from buildpy.plan.model import File, Target
from buildpy.prepare.context import Context
from buildpy.prepare.generator import Job
from buildpy.store.layout import target_path

_OPEN = ("static_library", "object_library", "header_library", "external")


class ResolvedArchives:
    def __init__(self, context: Context, actions: Actions, paths: Paths) -> None:
        self._context, self._actions, self._paths = context, actions, paths

    @cached_property
    def _members(self) -> dict[str, list[str]]:
        return {step.outputs[0]: step.inputs for step in self._actions.steps if step.rule == "archive"}

    @cached_property
    def _relocatable(self) -> dict[str, str]:
        """The language of each object that needs a device link."""
        compiles = self._actions.compiles
        ways = {step.flags for step in compiles.values()}
        ways = {flags for flags in ways if flags.archs and not {"-rdc=true", "-fgpu-rdc"}.isdisjoint(flags.args)}
        return {output: step.flags.language for output, step in compiles.items() if step.flags in ways}

    def add(self, target: Target) -> str | None:
        """The archive to install, if it is not the target's own."""
        actions = self._actions
        members = self._members[actions.products[target.name][0]]
        languages = {self._relocatable[member] for member in members if member in self._relocatable}
        if not languages or target.keys.resolve_device_symbols:
            return None
        parts = reach([target], lambda each: [dep for dep in each.deps if dep.keys.kind in _OPEN])
        archives = [actions.products[each.name][0] for each in parts if each.keys.kind == "static_library"]
        first = len(actions.steps)
        where = self._context, self._paths, actions, target
        if "cuda" in languages:
            inputs = [path for path in archives if "cuda" in map(self._relocatable.get, self._members[path])]
            members = [*members, self._unmarked(target, device_link.link_cuda(*where, _files(parts, "cuda"), inputs))]
        if "hip" in languages:
            objects = [
                each for path in archives for each in self._members[path] if self._relocatable.get(each) == "hip"
            ]
            pairs = [(file, objects[0]) for file in _files(parts, "hip")]  # the files give the archs
            pairs += [(pairs[0][0], path) for path in objects]
            members = [device_link.link_hip(*where, pairs), *(each for each in members if each not in objects)]
        output = f"{self._paths.out}obj/_install/{target_path(target.name)}.a"
        actions.steps.append(Step("archive", [output], members))
        actions.of_target[target.name][1].extend(actions.steps[first:])
        actions.goals[target.name] = [*actions.goals[target.name], output]
        if "hip" in languages and "cxx" not in actions.tools:
            tools.add(self._context, self._paths, actions)  # a project of archives alone had no use for a linker
        return output

    def _unmarked(self, target: Target, linked: str) -> str:
        """nvlink passes over the objects that this section names, which would hide them from a user's device link."""
        paths, name = self._paths, target_path(target.name)
        folder = f"{self._context.layout.out}/obj/_install/{name}.d"
        output, job = f"{folder}/device_link.o", paths.state(f"install/{name}.json")
        argv = ["objcopy", "--rename-section=__nv_module_id=.rodata.module_id", paths.absolute(linked), output]
        described = Job(name=target.name, argv=argv, folder=folder, gen_dir=folder, inputs=[], outputs=[output])
        self._actions.files[paths.absolute(job)] = msgspec.json.encode(described)
        args = [job, paths.state(f"install/{name}.made.json")]
        self._actions.steps.append(Step("command", [paths(output)], [job, linked], args, title=f"objcopy {linked}"))
        return paths(output)


def _files(parts: list[Target], language: str) -> list[File]:
    return [file for part in parts for file in part.files if file.keys.rdc and file.language == language]
