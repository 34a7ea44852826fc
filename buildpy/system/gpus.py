"""Lists the GPUs that this process may use."""

import os
import re
from collections.abc import Mapping, Sequence
from glob import glob

from msgspec import Struct
from msgspec.structs import replace

from buildpy.gpu.arch import Amd, Arch, Nvidia
from buildpy.system import gpu_choice, probe

KFD_NODES = "/sys/class/kfd/kfd/topology/nodes"
VARIABLES = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES")  # they choose among the GPUs
_OVERRIDE = "HSA_OVERRIDE_GFX_VERSION"


class Gpu(Struct, frozen=True):
    id: str  # as its vendor's *_VISIBLE_DEVICES names it
    arch: Arch
    name: str

    @property
    def variable(self) -> str:
        return "CUDA_VISIBLE_DEVICES" if isinstance(self.arch, Nvidia) else "HIP_VISIBLE_DEVICES"


def visible(environment: Mapping[str, str] = os.environ) -> list[Gpu]:
    return _visible_nvidia(environment.get("CUDA_VISIBLE_DEVICES")) + _visible_amd(environment)


def hiding_variables() -> list[str]:
    """The variables that can hide a GPU and are set."""
    return [name for name in os.environ if name in (*VARIABLES, "ROCR_VISIBLE_DEVICES")]


def environment_for(chosen: Sequence[Gpu]) -> dict[str, str]:
    """The variables that show a program just these of the visible GPUs."""
    variables = {name: ",".join(gpu.id for gpu in chosen if gpu.variable == name) for name in VARIABLES}
    variables["HIP_VISIBLE_DEVICES"] = variables["HIP_VISIBLE_DEVICES"] or "-1"  # ROCm 6 takes an empty one for unset
    if "CUDA_VISIBLE_DEVICES" not in os.environ:
        variables["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"  # the order in which they were listed
    return variables


def _visible_nvidia(allowed: str | None) -> list[Gpu]:
    present = _nvidia()
    if allowed is None:
        return [gpu for _, gpu in present]
    chosen = gpu_choice.by_cuda(allowed, [uuid for uuid, _ in present], _instances() if "MIG-" in allowed else {})
    return [replace(present[index][1], id=word) for index, word in chosen]


def _visible_amd(environment: Mapping[str, str]) -> list[Gpu]:
    """HIP numbers the GPUs that ROCr leaves it, and reads CUDA's variable when its own is not set."""
    present = _amd(environment)
    if (allowed := environment.get("ROCR_VISIBLE_DEVICES")) is not None:
        present = [present[index] for index in gpu_choice.by_rocr(allowed, [uuid for uuid, _ in present])]
    allowed = environment.get("HIP_VISIBLE_DEVICES", environment.get("CUDA_VISIBLE_DEVICES"))
    chosen = range(len(present)) if allowed is None else gpu_choice.by_hip(allowed, [uuid for uuid, _ in present])
    return [replace(present[index][1], id=str(index)) for index in chosen]


def _instances() -> dict[str, int]:
    """The GPU of each MIG instance, by its UUID."""
    gpus = re.split(r"^GPU \d+:", probe.run(["nvidia-smi", "-L"])[1], flags=re.M)[1:]
    return {uuid: index for index, text in enumerate(gpus) for uuid in re.findall(r"UUID: (MIG-[^)]+)", text)}


def _nvidia() -> list[tuple[str, Gpu]]:
    works, table = probe.run(["nvidia-smi", "--query-gpu=index,uuid,compute_cap,name", "--format=csv,noheader"])
    rows = re.findall(r"^(\d+), (\S+), (\d+)\.(\d), (.*)$", table if works else "", re.M)
    return [(uuid, Gpu(index, Nvidia(int(major + minor)), name)) for index, uuid, major, minor, name in rows]


def _amd(environment: Mapping[str, str]) -> list[tuple[str, Gpu]]:
    gpus: list[tuple[str, Gpu]] = []
    for path in sorted(glob(f"{KFD_NODES}/*/properties"), key=lambda path: int(path.split("/")[-2])):
        try:
            with open(path, encoding="utf-8") as file:
                reported = dict(re.findall(r"^(\w+) (\d+)$", file.read(), re.M))
        except OSError:
            continue  # a container may list GPUs that it cannot open
        if version := int(reported.get("gfx_target_version", 0)):
            name = _processor(version // 10000, version // 100 % 100, version % 100)
            # With this, the runtime gives a GPU the code of another. It may be set for one node alone.
            override = environment.get(f"{_OVERRIDE}_{path.split('/')[-2]}", environment.get(_OVERRIDE, ""))
            parts = re.fullmatch(r"([0-9]{1,2})\.([0-9]{1,3})\.([0-9]{1,3})", override)
            runs_as = _processor(*map(int, parts.groups())) if parts else name
            uuid = f"GPU-{unique:016x}" if (unique := int(reported.get("unique_id", 0))) else ""
            gpus.append((uuid, Gpu(str(len(gpus)), Amd(runs_as), name)))
    return gpus


def _processor(major: int, minor: int, stepping: int) -> str:
    return f"gfx{major}{minor:x}{stepping:x}"


def visible_archs() -> list[str]:
    """What `native` means here."""
    return sorted({str(gpu.arch) for gpu in visible()})
