"""Makes the installed form of a static library that holds relocatable device code.

Inside the project the device link waits for the final binary. A user who links with a host compiler does none, so the
installed archive carries its own. A user who does run a device link leaves that member unused.
"""

from buildpy.actions.builder import Builder
from buildpy.actions.device_link import paths_of, relocatable
from buildpy.actions.link import Linker
from buildpy.builddir.layout import target_path
from buildpy.builddir.paths import Paths
from buildpy.graph.actions import Archive, Artifact
from buildpy.plan.model import Target, reach
from buildpy.settings.compilers import Compilers
from buildpy.toolchains.languages import GPU_LANGUAGES


def _static_deps(target: Target) -> list[Target]:
    """The deps whose objects are not linked yet: all but shared libraries."""
    return [dep for dep in target.deps if dep.kind.is_linked_by_users and not dep.kind.is_shared_library]


def add(target: Target, builder: Builder, linker: Linker, compilers: Compilers, paths: Paths) -> str:
    """Returns the archive to install in place of the target's own, if it needs one."""
    libraries = linker.lines.libraries
    if target not in libraries or not libraries[target].rdc:
        return ""
    own, start = builder.steps[libraries[target].path], f"{paths.out}obj/_install/{target_path(target.name)}"
    archives = [libraries[each] for each in reach([target], _static_deps) if each in libraries]
    members = own.inputs
    for language in GPU_LANGUAGES:
        if not relocatable(libraries[target].contents.objects, language):
            continue
        held = {}
        for archive in archives:
            inside = set(builder.steps[archive.path].inputs)  # a resolved archive may have replaced its objects
            objects = relocatable(archive.contents.objects, language)
            held[archive.path] = [each for each in objects if each.artifact.path in inside]
        objects = [each for some in held.values() for each in some]
        tool = compilers.need_gpu(language)
        if tool.REPLACES_OBJECTS:
            inputs = dict.fromkeys(paths_of(objects))
            linked = linker.device.link(target, language, objects, list(inputs))
            members = [linked.output.path, *(path for path in members if path not in inputs)]
        else:
            linked = linker.device.link(target, language, objects, [path for path, some in held.items() if some])
            changed = tool.for_installing(linked, f"{start}.d/device_link.o")
            members = [*members, builder.add(changed) if changed else linked.output.path]
    return builder.add(Archive(Artifact(f"{start}.a", target.name, own.output.archs), members, []))
