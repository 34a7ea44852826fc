"""`buildpy graph`: draws the targets and their deps as DOT or Mermaid. Skipped targets are dashed."""

from collections.abc import Iterator, Sequence

from buildpy.builddir.plan import Plan, Target
from buildpy.errors import UserError, suggest
from buildpy.kinds import KINDS

_MERMAID_SHAPES = {"ellipse": ("([", "])"), "hexagon": ("{{", "}}")}


def reached(plan: Plan, names: Sequence[str]) -> dict[str, Target]:
    """The named targets and groups with all that they need; or every target."""
    if not names:
        return plan.targets
    todo: list[str] = []
    for name in names:
        if name not in plan.targets and name not in plan.groups:
            raise UserError(f"no target or group is named '{name}'", hint=suggest(name, [*plan.targets, *plan.groups]))
        todo += [name] if name in plan.targets else plan.groups[name]
    seen: set[str] = set()
    while todo:
        if (name := todo.pop()) not in seen:
            seen.add(name)
            todo += (*plan.targets[name].deps, *plan.targets[name].skipped_deps)
    return {name: target for name, target in plan.targets.items() if name in seen}


def dot(targets: dict[str, Target]) -> Iterator[str]:
    yield from ("digraph targets {", "  rankdir=LR;")
    for name, target in targets.items():
        label = "\\n".join(_label(name, target))
        style = ", style=dashed, color=gray50, fontcolor=gray50" if target.status == "skipped" else ""
        yield f'  "{name}" [label="{label}", shape={_shape(target)}{style}];'
    for name, target in targets.items():
        yield from (f'  "{name}" -> "{dep}";' for dep in target.deps)
        yield from (f'  "{name}" -> "{dep}" [style=dashed];' for dep in target.skipped_deps)
    yield "}"


def mermaid(targets: dict[str, Target]) -> Iterator[str]:
    ids = {name: f"t{index}" for index, name in enumerate(targets)}  # a name such as `end` would be a keyword
    yield "flowchart LR"
    for name, target in targets.items():
        start, end = _MERMAID_SHAPES.get(_shape(target), ("[", "]"))
        style = ":::skipped" if target.status == "skipped" else ""
        yield f'  {ids[name]}{start}"{"<br>".join(_label(name, target))}"{end}{style}'
    for name, target in targets.items():
        yield from (f"  {ids[name]} --> {ids[dep]}" for dep in target.deps)
        yield from (f"  {ids[name]} -.-> {ids[dep]}" for dep in target.skipped_deps)
    yield "  classDef skipped stroke-dasharray: 4 4, color: gray"


def _shape(target: Target) -> str:
    kind = KINDS[target.kind]
    return "ellipse" if kind.is_program else "hexagon" if kind.is_external else "box"


def _label(name: str, target: Target) -> list[str]:
    """The lines of a target's label. Names and archs hold no quote, backslash or angle bracket, so need no escapes."""
    archs = " ".join(dict.fromkeys(arch for source in target.sources for arch in source.archs))
    return [name, target.kind, *filter(None, ["skipped" if target.status == "skipped" else archs])]
