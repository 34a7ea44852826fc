"""`buildpy build --verify`: checks that each binary holds device code for the planned archs, and for no others."""

import sys
from collections.abc import Iterable, Iterator

from buildpy.binaries import images
from buildpy.builddir.folder import Folder
from buildpy.builddir.paths import Paths
from buildpy.errors import describe
from buildpy.graph.actions import DeviceLink
from buildpy.graph.model import Graph, Node
from buildpy.kinds import KINDS, Product

_Verdict = tuple[str, list[str] | None]  # a file, and what is wrong with it; None if it cannot be read


def verify(folder: Folder, names: Iterable[str]) -> int:
    """Print what is wrong, and return the exit status."""
    graph, paths, reader = folder.graph(), folder.paths, images.Reader(folder.settings.compiler_paths)
    checked = wrong = 0
    for name in graph.reach(names):
        is_device_code = KINDS[graph.nodes[name].kind].product is Product.DEVICE_BINARIES
        for path, problems in (_device_files if is_device_code else _linked)(name, graph, paths, reader):
            checked, wrong, shown = checked + 1, wrong + (problems != []), path.removeprefix(paths.out)
            if problems is None:
                cause = f"the device code of {shown} could not be read"
                print(describe("error", cause, hint=images.UNREADABLE_HINT), file=sys.stderr)
            elif problems:
                cause = f"{shown} {' and '.join(problems)}, against the plan"
                hint = f"look for flags that the plan does not see: {images.HIDDEN_FLAGS}"
                print(describe("error", cause, hint=hint), file=sys.stderr)
    print(f"Binaries that hold the planned archs: {checked - wrong} of {checked}")
    return 1 if wrong else 0


def _device_files(name: str, graph: Graph, paths: Paths, reader: images.Reader) -> Iterator[_Verdict]:
    for path in graph.nodes[name].products:
        archs = graph.artifact(path).archs
        held, planned = reader.read(paths.absolute(path), archs), images.names_of(archs)
        yield path, None if held is None else _problems(planned - held, held - planned)


def _linked(name: str, graph: Graph, paths: Paths, reader: images.Reader) -> Iterator[_Verdict]:
    node = graph.nodes[name]
    if not KINDS[node.kind].is_binary and KINDS[node.kind].product is not Product.ARCHIVE:
        return
    if not node.products or node.products[0] not in graph.steps:  # a test that makes no program
        return
    # The archs of its own objects must be there. Those of a static library may be, if the link used its objects.
    product = graph.artifact(node.products[0])
    parts = [graph.nodes[each] for each in graph.reach([name], _may_be_inside)]
    possible = {arch for part in parts for path in part.compiles for arch in graph.artifact(path).archs}
    # A device link makes machine code, also of objects that hold only PTX.
    steps = (graph.steps[path] for part in parts for path in part.steps)
    possible.update(arch for step in steps if isinstance(step, DeviceLink) for arch in step.output.archs)
    if not possible:
        return
    held = reader.read(paths.absolute(product.path), possible)
    if held is None:
        yield product.path, None
        return
    missing = images.names_of(product.archs) - held
    if missing:  # some compilers make no device code at all of a source that has no kernel
        objects = (graph.artifact(path) for part in parts for path in part.compiles)
        with_code = (each for each in objects if reader.read(paths.absolute(each.path), each.archs) != set())
        missing &= images.names_of(arch for each in with_code for arch in each.archs)
    # An external's static library, or an embedded file, may bring code for archs of its own.
    is_open = any(graph.nodes[each].has_foreign_code for each in graph.reach([name]))
    yield product.path, _problems(missing, set() if is_open else held - images.names_of(possible))


def _problems(missing: set[str], unplanned: set[str]) -> list[str]:
    return [*(f"lacks {image}" for image in sorted(missing)), *(f"holds {image}" for image in sorted(unplanned))]


def _may_be_inside(dep: Node) -> bool:
    return KINDS[dep.kind].is_linked_by_users or KINDS[dep.kind].product is Product.DEVICE_BINARIES
