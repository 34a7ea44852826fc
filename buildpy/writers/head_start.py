"""Makes ninja start chosen compiles first. Light to import: `buildpy build` does it on every run."""

from collections.abc import Sequence
from itertools import pairwise

from buildpy.store import files
from buildpy.writers import quoting

LENGTH = 12  # edges; more than lie between an object and a program in all but the deepest stacks of shared libraries


def chain(spelled: str, folder: str, outputs: Sequence[str]) -> tuple[str, str]:
    """A chain of edges after `outputs`, and its end, which must be ninja's first goal.

    From 1.12, ninja starts first what has the most edges after it, and the chain makes these tie. Before that, it fills
    each pool with the first edges that it meets on its way down from the goals. The chain's files are made here, in
    `folder`, so that its edges never run.
    """
    for number in range(LENGTH):
        files.write_if_changed(f"{folder}/{number}", b"")
    links = [quoting.paths(outputs), *(quoting.path(f"{spelled}/{number}") for number in range(LENGTH))]
    edges = "".join(f"build {link}: head_start || {before}\n" for before, link in pairwise(links))
    return edges, f"{spelled}/{LENGTH - 1}"
