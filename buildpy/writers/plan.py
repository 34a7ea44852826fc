"""Puts the plan into its public form."""

from collections.abc import Sequence

from buildpy.actions.model import Actions, Paths
from buildpy.gpu.arch import KEYWORDS, Arch, normalize, parse_arch
from buildpy.plan.model import File, Graph, Reason
from buildpy.prepare.context import Context
from buildpy.store.plan import Drop, Plan, Source, Target


def public_plan(context: Context, graph: Graph, actions: Actions, paths: Paths) -> Plan:
    shown = context.shown
    printed: dict[tuple[Arch, ...], list[str]] = {}

    def source(file: File) -> Source:
        if file.archs not in printed:
            printed[file.archs] = [str(arch) for arch in file.archs]
        return Source(shown(file.path), file.language, printed[file.archs][:], file.why)

    def drop(path: str, reasons: Sequence[Reason]) -> Drop:
        return Drop(shown(path), *_merged(reasons))

    targets = {}
    for name, each in graph.targets.items():
        keys = each.keys
        target = targets[name] = Target(
            keys.kind,
            "skipped" if each.reasons else "built",
            [dep.name for dep in each.deps],
            [source(file) for file in each.files],
            [drop(path, reasons) for path, reasons in each.dropped],
            context.where(each.at),
            why=each.why,
            build_by_default=keys.build_by_default and not each.scope.prefix,
        )
        if each.reasons:
            target.reason, target.hint = _merged(each.reasons)
        elif keys.kind == "command":
            target.inputs = tuple(map(shown, each.inputs))
            target.outputs = tuple(path.removeprefix(context.layout.out + "/") for path in each.outputs)
        elif keys.kind != "object_library":
            target.outputs = tuple([path.removeprefix(paths.out) for path in actions.products[name]])
        if each.skipped_deps or each.embedded or each.excluded or keys.groups:
            target.skipped_deps = tuple(dep.name for dep in each.skipped_deps)
            target.embedded = tuple(map(source, each.embedded))
            target.excluded = tuple(drop(path, [reason]) for path, reason in each.excluded)
            target.groups = tuple(dict.fromkeys(group[:] for group in keys.groups))
    root = graph.scopes[0]
    return Plan(
        archs=[str(arch) for arch in _archs(context)],
        dtypes=list(root.enabled_dtypes),
        targets=targets,
        groups={name: [member.name for member in members] for name, members in graph.groups.items()},
        options=context.options.values,
        project=root.project.name[:],
        build_type=context.build_type,
        excluded=[drop(path, [reason]) for path, reason in graph.excluded],
    )


def _archs(context: Context) -> Sequence[Arch]:
    if context.archs_were_needed:
        return context.requested.archs
    return normalize(parse_arch(word) for word in context.asked_archs or () if word.lower() not in KEYWORDS)


def _merged(reasons: Sequence[Reason]) -> tuple[str, str]:
    """The reasons as one text, and their hints; flags that are needed together make one command line."""
    hints = list(dict.fromkeys(reason.hint for reason in reasons if reason.hint))
    flags = {hint.partition("=")[0] if hint.startswith("-D") else hint.split()[0] for hint in hints}
    together = len(flags) == len(hints) and all(hint.startswith("-") for hint in hints)
    return "; ".join(reason.text for reason in reasons), (" " if together else "; ").join(hints)
