"""Lists the GPUs that this process may use."""

import os
import re
from collections.abc import Mapping, Sequence
from glob import glob

from msgspec import Struct

from buildpy.gpu.arch import Amd, Arch, Nvidia
from buildpy.toolchains import probe

KFD_NODES = "/sys/class/kfd/kfd/topology/nodes"
VARIABLES = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES")  # they choose among the GPUs


class Gpu(Struct, frozen=True):
    id: str  # as its vendor's *_VISIBLE_DEVICES names it
    arch: Arch
    name: str

    @property
    def variable(self) -> str:
        return "CUDA_VISIBLE_DEVICES" if isinstance(self.arch, Nvidia) else "HIP_VISIBLE_DEVICES"


def visible(environment: Mapping[str, str] = os.environ) -> list[Gpu]:
    nvidia = _chosen(_nvidia(), environment.get("CUDA_VISIBLE_DEVICES"))
    # HIP numbers the GPUs that ROCr leaves it, and reads CUDA's variable when its own is not set.
    left = _chosen(_amd(), environment.get("ROCR_VISIBLE_DEVICES"))
    renumbered = [("", Gpu(str(index), gpu.arch, gpu.name)) for index, gpu in enumerate(left)]
    return nvidia + _chosen(renumbered, environment.get("HIP_VISIBLE_DEVICES", environment.get("CUDA_VISIBLE_DEVICES")))


def hiding_variables() -> list[str]:
    """Those that are set, of the variables that can hide a GPU."""
    return [name for name in os.environ if name in (*VARIABLES, "ROCR_VISIBLE_DEVICES")]


def environment_for(chosen: Sequence[Gpu]) -> dict[str, str]:
    """The variables that show a program just these of the visible GPUs."""
    variables = {name: ",".join(gpu.id for gpu in chosen if gpu.variable == name) for name in VARIABLES}
    if "CUDA_VISIBLE_DEVICES" not in os.environ:
        variables["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"  # the order in which they were listed
    return variables


def _chosen(present: list[tuple[str, Gpu]], allowed: str | None) -> list[Gpu]:
    if allowed is None:
        return [gpu for _, gpu in present]
    chosen: list[Gpu] = []
    for word in (word.strip() for word in allowed.split(",")):
        named = [gpu for uuid, gpu in present if word == gpu.id or (word.startswith("GPU-") and uuid.startswith(word))]
        if word.startswith("MIG-") and len({gpu.arch for _, gpu in present}) == 1:
            named = [present[0][1]]
        if not named or any(word == gpu.id for gpu in chosen):
            break  # as the runtimes do at an entry that names no GPU
        chosen.append(Gpu(word, named[0].arch, named[0].name))
    return chosen


def _nvidia() -> list[tuple[str, Gpu]]:
    works, table = probe.run(["nvidia-smi", "--query-gpu=index,uuid,compute_cap,name", "--format=csv,noheader"])
    rows = re.findall(r"^(\d+), (\S+), (\d+)\.(\d), (.*)$", table if works else "", re.M)
    return [(uuid, Gpu(index, Nvidia(int(major + minor)), name)) for index, uuid, major, minor, name in rows]


def _amd() -> list[tuple[str, Gpu]]:
    gpus: list[tuple[str, Gpu]] = []
    for path in sorted(glob(f"{KFD_NODES}/*/properties"), key=lambda path: int(path.split("/")[-2])):
        try:
            with open(path, encoding="utf-8") as file:
                told = dict(re.findall(r"^(\w+) (\d+)$", file.read(), re.M))
        except OSError:
            continue  # a container may list GPUs that it cannot open
        if version := int(told.get("gfx_target_version", 0)):
            name = f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}"
            gpus.append((f"GPU-{int(told.get('unique_id', 0)):016x}", Gpu(str(len(gpus)), Amd(name), name)))
    return gpus
