"""Learns where nvcc's toolkit keeps its parts. NVIDIA's installer, Debian, conda and the wheels each differ."""

import re
import shlex

from msgspec import Struct

from buildpy.errors import UserError
from buildpy.staleness import tracked
from buildpy.toolchains.machine import Machine, this_cpu

_ARM_FOLDERS = ("aarch64-linux", "sbsa-linux")  # for Jetson, and for servers


class ToolkitLayout(Struct, frozen=True):
    bin_dir: str
    root: str
    include_dirs: list[str]
    lib_dirs: list[str]
    nvvm_library: str  # set only if nvlink would not find libnvvm by itself


def read(dry_run: str, target_toolkit: str) -> ToolkitLayout | None:
    """Parse `nvcc --dryrun`, which names the real toolkit even if nvcc is a wrapper or a link."""
    variables = dict(re.findall(r"^#\$ (\w+)=(.*)$", dry_run, re.M))
    if "_HERE_" not in variables:
        return None
    here = tracked.realpath(variables["_HERE_"])
    root = tracked.realpath(variables.get("TOP", f"{here}/.."))
    includes = _folders(f"{variables.get('INCLUDES', '')} {variables.get('SYSTEM_INCLUDES', '')}") or ["/usr/include"]
    libs = _folders(variables.get("LIBRARIES", "")) + _existing(root, "lib", "lib/stubs")
    if target_toolkit:
        includes = _existing(target_toolkit, "include") + includes
        libs = _existing(target_toolkit, "lib", "lib64", "lib/stubs", "lib64/stubs")
    stray = [] if tracked.is_dir(f"{root}/nvvm/lib64") else tracked.matching(f"{root}/lib", "libnvvm.so.*")
    return ToolkitLayout(here, root, includes, list(dict.fromkeys(libs)), "".join(stray[:1]))


def cross_flags(dry_run: str, machine: Machine, target_toolkit: str) -> list[str]:
    """The flags that give nvcc the headers and libraries of another CPU. `dry_run` is one without them."""
    here = re.search(r"^#\$ _HERE_=(.*)$", dry_run, re.M)
    targets = tracked.realpath(f"{here[1]}/../targets") if here else ""
    if target_toolkit:  # the compiler's own headers are the same for every CPU, and come after the target's
        own = [name for name in (f"{this_cpu()}-linux", "sbsa-linux") if tracked.is_dir(f"{targets}/{name}")]
        return [*(f"--target-directory={name}" for name in own[:1]), f"-I{target_toolkit}/include"]
    names = _ARM_FOLDERS if machine.cpu == "aarch64" else (f"{machine.cpu}-linux",)
    for name in names:
        if tracked.is_dir(f"{targets}/{name}"):
            return [f"--target-directory={name}"]
    hint = "install NVIDIA's cross package, or give --cuda-target a folder with that CPU's include/ and lib/"
    raise UserError(f"the CUDA toolkit has no libraries for {machine.cpu} in {targets}", hint=hint)


def _folders(arguments: str) -> list[str]:
    named = (re.sub("^-[IL]", "", word) for word in shlex.split(arguments) if word != "-isystem")
    return [tracked.realpath(folder) for folder in named if tracked.is_dir(folder)]


def _existing(top: str, *names: str) -> list[str]:
    return [tracked.realpath(f"{top}/{name}") for name in names if tracked.is_dir(f"{top}/{name}")]
