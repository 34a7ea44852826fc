"""Converts the planner's result into the `Plan` that is stored, and that `buildpy plan --json` prints."""

from collections.abc import Sequence

from buildpy.actions.lower import Lowered
from buildpy.builddir.layout import relative
from buildpy.builddir.paths import Paths
from buildpy.builddir.plan import Drop, Plan, Source, Target
from buildpy.gpu.arch import Arch
from buildpy.kinds import Product
from buildpy.plan.installing import installed_in, is_installed
from buildpy.plan.model import File, Reason, Resolved, ResolvedProject, Skipped
from buildpy.settings.choices import Choices


def public_plan(
    project: ResolvedProject, lowered: Lowered, paths: Paths, choices: Choices, archs: Sequence[Arch]
) -> Plan:
    root, graph = paths.root, lowered.graph
    printed: dict[tuple[Arch, ...], list[str]] = {}

    def source(file: File) -> Source:
        if file.archs not in printed:
            printed[file.archs] = [str(arch) for arch in file.archs]
        return Source(relative(file.path, root), file.language, printed[file.archs].copy(), file.why)

    def drop(path: str, reasons: Sequence[Reason]) -> Drop:
        return Drop(relative(path, root), *_merged(reasons))

    def describe(each: Resolved) -> Target:
        target = Target(
            each.kind.name,
            "built",
            [],
            [],
            [drop(path, reasons) for path, reasons in each.dropped],
            f"{relative(each.at.name, root)}:{each.at.line + 1}",
            skipped_deps=each.skipped_deps,
            why=each.why,
            build_by_default=each.keys.build_by_default and not each.scope.prefix,
        )
        if each.excluded or each.keys.groups:
            target.excluded = tuple(drop(path, [reason]) for path, reason in each.excluded)
            target.groups = tuple(dict.fromkeys(map(str, each.keys.groups)))
        if isinstance(each, Skipped):
            target.status, target.deps = "skipped", list(each.deps)
            target.reason, target.hint = _merged(each.reasons)
            return target
        node = graph.nodes[each.name]
        target.deps, target.sources = node.deps, [source(file) for file in each.files]
        for file, shown in zip(each.files, target.sources, strict=True) if lowered.batching else ():
            if batching := lowered.batching.get((each.name, file.path)):
                shown.why += (batching,)
        if lowered.undivided:
            wholes = (graph.compiles[output] for output in node.compiles if output in lowered.undivided)
            causes = {path: lowered.undivided[it.output.path] for it in wholes for path in it.members or it.inputs}
            for file, shown in zip(each.files, target.sources, strict=True):
                if cause := causes.get(paths(file.path)):
                    shown.why += (f"has its archs compiled one after another, as {cause}",)
        target.embedded = tuple(map(source, each.embedded))
        if each.kind.generates:
            target.inputs = tuple(relative(path, root) for path in each.inputs)
            target.outputs = tuple(path.removeprefix(paths.layout.out + "/") for path in each.outputs)
        elif each.kind.product not in (Product.OBJECTS, Product.HEADER_OBJECTS):
            target.outputs = tuple([path.removeprefix(paths.out) for path in node.products])
        if each.inputs and not each.kind.generates:
            target.inputs = tuple(relative(path, root) for path in each.inputs)
        if each.keys.install and is_installed(each) and (folder := installed_in(each)):
            target.why += (f"is installed into {folder}",)
        return target

    return Plan(
        archs=[str(arch) for arch in archs],
        dtypes=list(project.root.enabled_dtypes),
        targets={name: describe(each) for name, each in project.targets.items()},
        groups={name: [member.name for member in members] for name, members in project.groups.items()},
        options=choices.options.values,
        project=str(project.root.project.name),
        build_type=choices.build_type,
        excluded=[drop(path, [reason]) for path, reason in project.excluded],
    )


def _merged(reasons: Sequence[Reason]) -> tuple[str, str]:
    """Join the reasons into one text, and their hints into another. Flags that do not clash make one command line."""
    hints = list(dict.fromkeys(reason.hint for reason in reasons if reason.hint))
    flags = {hint.partition("=")[0] if hint.startswith("-D") else hint.split()[0] for hint in hints}
    together = len(flags) == len(hints) and all(hint.startswith("-") for hint in hints)
    return "; ".join(reason.text for reason in reasons), (" " if together else "; ").join(hints)
