"""Checks that each binary holds the archs that the plan names."""

import os
import re
import shutil
import sys
from collections.abc import Iterable

from buildpy.errors import describe
from buildpy.gpu.arch import Nvidia, parse_arch
from buildpy.run.folder import Folder
from buildpy.store import files
from buildpy.store.plan import Plan, Target
from buildpy.toolchains import probe

_BINARIES = ("static_library", "shared_library", "python_module", "executable", "test", "benchmark")
_PASSES_OBJECTS = ("object_library", "header_library", "external")
_HIP_BUNDLE = re.compile(
    rb"hip(?:v4)?-amdgcn-amd-amdhsa-+(gfx[0-9a-f]+(?:(?:-[0-9])?-generic)?(?::(?:xnack|sramecc)[+-])*)"
)


def verify(folder: Folder, plan: Plan, names: Iterable[str]) -> int:
    """Print what is wrong, and return the exit status."""
    cuobjdump = _cuobjdump(folder)
    checked = wrong = unread = 0
    for name in _reach(plan, names, None):
        target = plan.targets[name]
        if target.kind not in _BINARIES:
            continue
        # Its own objects must be there. Of a static library's, the link takes only those that are used.
        needed = _images(plan, _reach(plan, [name], _PASSES_OBJECTS))
        allowed = _images(
            plan, _reach(plan, [name], (*_PASSES_OBJECTS, "static_library", "shared_library", "device_binary"))
        )
        path = f"{folder.layout.out}/{target.outputs[0]}"
        if not allowed:
            continue
        held = {found.decode() for found in _HIP_BUNDLE.findall(files.read(path))}
        if any(not image.startswith("gfx") for image in allowed):
            if not cuobjdump:
                unread += 1
                continue
            held |= _cuda_images(cuobjdump, path)
        checked += 1
        # The toolkit's and other packages' static libraries bring code for archs of their own.
        extra = set() if _links_foreign_code(plan, name) else held - allowed
        problems = [f"lacks {image}" for image in sorted(needed - held)] + [f"holds {image}" for image in sorted(extra)]
        if problems:
            wrong += 1
            hint = "look for flags that the plan does not see: NVCC_APPEND_FLAGS, a launcher, or a compiler's wrapper"
            print(
                describe("error", f"{target.outputs[0]} {' and '.join(problems)}, against the plan", hint=hint),
                file=sys.stderr,
            )
    if unread:
        print(
            describe("warning", f"{unread} with CUDA code could not be read", hint="install cuobjdump"), file=sys.stderr
        )
    print(f"Binaries that hold the planned archs: {checked - wrong} of {checked}")
    return int(bool(wrong))


def _reach(plan: Plan, starts: Iterable[str], through: tuple[str, ...] | None) -> list[str]:
    """`starts`, and the deps of those kinds that they lead to; or all deps."""
    found = dict.fromkeys(starts)
    todo = list(found)
    while todo:
        for dep in plan.targets[todo.pop()].deps:
            if dep not in found and (through is None or plan.targets[dep].kind in through):
                found[dep] = None
                todo.append(dep)
    return list(found)


def _links_foreign_code(plan: Plan, name: str) -> bool:
    def foreign(dep: str, target: Target) -> bool:
        return target.kind == "external" and dep not in ("threads", "openmp", "python", "cuda::runtime", "hip::runtime")

    return any(foreign(dep, plan.targets[dep]) or plan.targets[dep].embedded for dep in _reach(plan, [name], None))


def _images(plan: Plan, names: Iterable[str]) -> set[str]:
    images = set()
    for text in {arch for name in names for source in plan.targets[name].sources for arch in source.archs}:
        arch = parse_arch(text)
        if isinstance(arch, Nvidia):
            code = arch.code.removesuffix("f")  # cuobjdump lists family code by its first member
            images.update([f"sm_{code}"] * arch.real + [f"compute_{code}"] * arch.ptx)
        else:
            images.add(text)
    return images


def _cuda_images(cuobjdump: str, path: str) -> set[str]:
    listings = probe.run_all([[cuobjdump, "--all-fatbin", flag, path] for flag in ("-lelf", "-lptx")])
    found = re.findall(r"\.sm_(\d+a?)f?\.(cubin|ptx)$", "".join(text for _, text in listings), re.M)
    return {f"{'sm' if kind == 'cubin' else 'compute'}_{code}" for code, kind in found}


def _cuobjdump(folder: Folder) -> str | None:
    nvcc = {**folder.settings.found_compilers, **folder.settings.compilers}.get("cuda", "")
    places = [
        os.path.dirname(os.path.realpath(nvcc)),
        os.environ.get("PATH", ""),
        *(f"{entry}/nvidia/cu13/bin" for entry in sys.path),
    ]
    return shutil.which("cuobjdump", path=os.pathsep.join(places))
