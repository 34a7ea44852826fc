"""Makes a user's link fail if it joins kernels that buildpy's own link would refuse to mix.

Each library is fine by itself, so it is installed. It gets a linker script that asserts the absence of what it clashes
with: another installed library, or the user's own copy of a kernel that counts on the library's set-up.
"""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from zlib import crc32

from msgspec.structs import replace

from buildpy.binaries.check_link import clashing
from buildpy.binaries.demangle import base_name, readable
from buildpy.builddir import files
from buildpy.builddir.folder import Folder
from buildpy.builddir.install import PREFIX, Install
from buildpy.builddir.layout import target_path
from buildpy.builddir.mixed_archs import Launchers, LinkedObject, Part
from buildpy.install import headers
from buildpy.install.packages import closure
from buildpy.toolchains.views import Views


def guard(stored: Install, project: str, names: Sequence[str], folder: Folder, root: str) -> dict[str, str]:
    """Add the scripts to the parts' link flags. Returns the text of each, by its path from the prefix `root`."""
    if not stored.isolated:
        return {}
    exported = [name for name in closure(stored, names, lambda part: part.user_deps) if stored.parts[name].is_linked]
    objects = {name: _built(stored, name, folder) for name in closure(stored, exported, lambda part: part.deps)}
    parts = {name: _part(stored, name, exported, folder) for name in objects}
    libraries = [(parts[name], each) for name, each in objects.items()]
    views = Views(folder.layout.ninja_dir)
    pairs = clashing(libraries, lambda path, file: views.sources(folder.paths(path), file)) if exported[1:] else {}

    @cache
    def public_words() -> set[str]:
        found = (each.source for each in headers.of_parts(stored, names, root) if os.path.isfile(each.source))
        return {word for path in found for word in re.findall(r"\w+", os.fsdecode(files.read(path)))}

    against = {it: [*_against_copies(it, objects[it], public_words, is_inside=parts[it].is_inside)] for it in objects}
    scripts = {}
    for name in exported:
        held, lines = closure(stored, [name], lambda part: part.deps), []
        for pair, cause in pairs.items():
            for own, other in (pair, pair[::-1]):
                if own in held and other not in held:
                    message = f"{pair[0]} and {pair[1]} cannot be linked together: {cause}"
                    lines += [f"{_mark(project, own)} = 1;", _assertion(f"!DEFINED({_mark(project, other)})", message)]
        lines += (line for each in held for line in against[each])
        if lines:
            path = stored.folders(f"lib/{project}/{target_path(name)}/alone.ld")
            scripts[path] = "".join(f"{line}\n" for line in lines)
            stored.parts[name].link_flags += (f"-Wl,{PREFIX}{path}",)
    return scripts


def _built(stored: Install, name: str, folder: Folder) -> list[LinkedObject]:
    """Its objects, by absolute paths. Those of another component may not be there."""
    absolute, listed = folder.paths.absolute, stored.isolated.get(name, ())
    found = (replace(it, path=absolute(it.path), report=it.report and absolute(it.report)) for it in listed)
    return [each for each in found if os.path.isfile(each.report or each.path)]


def _part(stored: Install, name: str, exported: Sequence[str], folder: Folder) -> Part:
    part = stored.parts[name]
    shared = os.path.join(folder.layout.out, part.products[0].source) if part.description.is_shared_library else ""
    return Part(
        name, is_whole=True, is_inside=name in exported and not shared, is_device_linked=False, shared_library=shared
    )


def _against_copies(
    name: str, objects: Sequence[LinkedObject], public_words: Callable[[], set[str]], *, is_inside: bool
) -> Iterator[str]:
    """A kernel's plain name, which is not exported, is the library's own copy unless another object defines it."""
    reports = (files.load(each.report, Launchers) for each in objects if each.report)
    for kernel, own in dict.fromkeys((it, it + report.suffix) for report in reports for it in report.unsplit):
        if base_name(shown := readable(kernel)) in public_words():
            # An archive's member may stay out of the link; and for lld, what a shared library has is not defined.
            holds = f"DEFINED({kernel}) ? (DEFINED({own}) ? {kernel} == {own} : {int(is_inside)}) : 1"
            cause = f"'{shown[:400]}' is in {name} and in another object of this link"
            ways = "make it differ between them by a template argument, or call the library to launch it"
            yield _assertion(holds, f"{cause}, but only one of them would be set up; {ways}")


def _assertion(condition: str, message: str) -> str:
    text = re.sub(r'["\\]', "'", message)
    return f'ASSERT({condition}, "{text}")'


def _mark(project: str, name: str) -> str:
    return f"__buildpy_has_{crc32(f'{project} {name}'.encode())}"
