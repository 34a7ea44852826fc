"""The names of the files that a target makes."""

import os

from buildpy.builddir.layout import Layout, plain_name
from buildpy.gpu.arch import Arch, images
from buildpy.graph.unit import FATBIN, OPTIX_IR
from buildpy.kinds import Product
from buildpy.plan.model import File, Target

_ENDINGS = {FATBIN: "fatbin", OPTIX_IR: "optixir"}


def linked(target: Target) -> list[str]:
    """The paths of a library or program, from the output folder. A shared library's file comes before its links."""
    product, keys, name = target.kind.product, target.keys, target.file_name
    private = target.scope.prefix.replace("::", "/")
    if product is Product.PROGRAM:
        return [f"bin/{private}{name}"]
    if product is Product.ARCHIVE:
        return [f"lib/{private}lib{name}.a"]
    is_whole = bool(keys.output_name) and name.endswith(".so")
    if product is Product.MODULE and is_whole:
        return [f"lib/{private}{name}"]
    if product is Product.MODULE:
        from importlib.machinery import EXTENSION_SUFFIXES

        path = keys.module.replace(".", "/") if keys.module else name
        return [f"lib/{private}{path}{'.abi3.so' if keys.abi3 else EXTENSION_SUFFIXES[0]}"]
    if product is Product.SHARED_LIBRARY:
        plain = f"lib/{private}{name}" if is_whole else f"lib/{private}lib{name}.so"
        versions = (keys.version, keys.soversion or (keys.version or "").partition(".")[0])
        return list(dict.fromkeys([*(f"{plain}.{version}" for version in versions if version), plain]))
    return []


def device_files(target: Target, file: File, layout: Layout) -> list[tuple[tuple[Arch, ...], str]]:
    """What a device_binary makes of one source: the archs of each file, and its path."""
    start = f"{layout.gen_dir(target.name)}/{plain_name(os.path.splitext(os.path.basename(file.path))[0])}"
    if target.keys.format:
        return [(file.archs, f"{start}.{_ENDINGS[target.keys.format]}")]
    return [((arch,), f"{start}_{ending}") for each in file.archs for arch, ending in images(each)]


def main_files(target: Target, layout: Layout) -> list[str]:
    """The absolute paths of a target's files, without its symbolic links."""
    if target.kind.product is Product.DEVICE_BINARIES:
        return [path for file in target.files for _, path in device_files(target, file, layout)]
    return [*target.outputs, *(f"{layout.out}/{name}" for name in linked(target)[:1])]
