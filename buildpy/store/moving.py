"""Changes stored text for a checkout that was copied or moved."""

import re
from collections.abc import Callable, Mapping


def mover(folders: Mapping[str, str]) -> Callable[[str], str]:
    """A function that gives each of some folders its new path in a text, also in a list of paths or after a flag."""
    old = "|".join(map(re.escape, sorted(folders, key=len, reverse=True)))
    pattern = re.compile(rf"((?:^|[^\w./+-])(?:-[A-Za-z-]+)?|://)({old})(?![\w.+-])")
    return lambda text: pattern.sub(lambda found: found[1] + folders[found[2]], text)
