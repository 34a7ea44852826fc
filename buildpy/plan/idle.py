"""Refuses the filters and keys that reach no source, though they were plainly meant to.

A filter, or an entry with `foreach` or `matrix`, stands for many targets. So these checks come when all are decided.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence

from buildpy.builddir.layout import relative
from buildpy.errors import UserError
from buildpy.plan.files import FileFinder
from buildpy.plan.filters import Matcher
from buildpy.plan.model import Resolved, Target, linked_deps, reach
from buildpy.plan.names.target_names import TargetNames
from buildpy.recipe import globs
from buildpy.recipe.keys import FileKeys
from buildpy.recipe.shapes import Block
from buildpy.toolchains.file_kinds import is_for_c, language_of_file
from buildpy.toolchains.languages import CXX, GPU_LANGUAGES, C


def _is_precompiled_for(language: str, keys: FileKeys) -> bool:
    return language == CXX.name or (language == C.name and any(map(is_for_c, keys.precompiled_headers)))


# For each key: whether it applies to a source, what is missing if it never does, and a hint.
_KEYS: dict[str, tuple[Callable[[str, FileKeys], bool], str, str]] = {
    "lto": (
        lambda language, _: language in GPU_LANGUAGES,
        "no GPU source",
        "put it on the targets with kernels; for host code, write -flto in `host_flags` and `link_flags`",
    ),
    "precompiled_headers": (
        _is_precompiled_for,
        "no source that takes them",
        "GPU sources take none, and C sources only those that end in .h; `force_includes` is for every source",
    ),
}


def keys(targets: Iterable[Resolved]) -> Iterator[UserError]:
    """Those in a target's own entry or source sets. Defaults and templates are also for targets without a use."""
    is_idle: dict[tuple[Block, str], bool] = {}
    for target in targets:
        layers = target.names.layers if isinstance(target.names, TargetNames) and not target.kind.checks_headers else ()
        for key, (applies, _, _) in _KEYS.items():
            for block in _own_blocks(target, layers, key):
                has_no_use = isinstance(target, Target) and _has_no_use(target, layers, key, applies)
                is_idle[block, key] = has_no_use and is_idle.get((block, key), True)
    for block, key in filter(is_idle.__getitem__, is_idle):
        yield UserError(f"'{key}' does nothing here, as there is {_KEYS[key][1]}", block.place_of(key), _KEYS[key][2])


def _own_blocks(target: Resolved, layers: Sequence[Block], key: str) -> Iterator[Block]:
    for layer in layers:
        found = [it for it in (layer, *layer.values.get("sources", ())) if isinstance(it, Block) and key in it.node]
        if found and layer not in (*target.scope.defaults, *target.scope.templates.values()):
            yield from found


def _has_no_use(target: Target, layers: Sequence[Block], key: str, applies: Callable[[str, FileKeys], bool]) -> bool:
    """Also with other options and archs, which may bring other sources."""
    asking = [each for each in target.files if getattr(each.keys, key)]
    if not (asking or getattr(target.keys, key)) or target.skipped_deps:
        return False
    if any(applies(each.language, each.keys) for each in asking):
        return False
    if key == "lto" and any(file.archs for dep in reach(target.deps, linked_deps) for file in dep.files):
        return False  # it makes the device link for those
    left_out = [path for path, _ in (*target.dropped, *target.excluded)]
    sets = [each for each in target.keys.sources if isinstance(each, Block)]
    for block in (*layers, *sets, *target.scope.filters, *target.keys.filters):
        if not block.late.keys().isdisjoint(("sources", "files", "foreach", "language")):
            return False
        if left_out and "language" in block.node:
            return False
    own = asking[0].keys if asking else target.keys
    return not any(applies(language_of_file(path) or "", own) for path in left_out)


def filters(targets: Sequence[Target], matcher: Matcher, finder: FileFinder) -> Iterator[UserError]:
    """The patterns that match nothing, but name a folder that holds sources within their reach."""
    unused = list(matcher.unused())
    sources = {each: _sources_of(each) for each in targets} if unused else {}
    folders = {os.path.dirname(path) for paths in sources.values() for path in paths}
    names = {name for folder in folders for name in folder.split("/")}
    for rule, text, plain in unused:
        if names.isdisjoint(plain.split("/")) or finder.finds(f"{rule.folder}/{plain}"):
            continue
        reached = (each for each in targets if rule in each.scope.filters or rule in each.keys.filters)
        for path in (relative(path, rule.folder) for each in reached for path in sources[each]):
            start, rest = globs.around(plain, path)
            if start or rest:
                right = start + text.removeprefix("./").rstrip("/")
                right = right.removesuffix("/*") + "/**" if rest else right
                yield UserError(f"'{text}' matches no file, not even {path}", text.at, f'write "{right}"')
                break


def _sources_of(target: Target) -> list[str]:
    kept = (each.path for each in (*target.files, *target.embedded))
    return [*kept, *(path for path, _ in target.dropped), *(target.copies or {}).values()]
