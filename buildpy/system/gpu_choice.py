"""Parses CUDA_VISIBLE_DEVICES, ROCR_VISIBLE_DEVICES and HIP_VISIBLE_DEVICES as each vendor's runtime does.

Each function takes the UUIDs of the GPUs that are present, and returns the indexes of the chosen ones. All stop at the
first word that names no GPU.
"""

import re
from collections.abc import Sequence

Chosen = list[tuple[int, str]]
_NAMES = ("GPU-", "MIG-")


def by_cuda(text: str, uuids: Sequence[str], instances: dict[str, int]) -> Chosen:
    """CUDA_VISIBLE_DEVICES. `instances` gives the GPU of each MIG instance, by its UUID."""
    chosen: Chosen = []
    for word in (each.strip() for each in text.split(",")):
        if chosen and word.startswith(_NAMES) != chosen[0][1].startswith(_NAMES):
            break  # driver 580 takes either numbers or UUIDs
        if word.startswith("MIG-GPU-"):  # MIG-GPU-UUID/instance/instance, from before driver 470
            index = _only(word[4:].partition("/")[0], uuids)
        elif word.startswith("MIG-"):
            found = _only(word, list(instances))
            index = None if found is None else list(instances.values())[found]
        elif word.startswith("GPU-"):
            index = _only(word[:40], uuids)  # it reads no further than a UUID is long
        else:
            number = re.match(r"\+?[0-9]{1,9}", word)
            index = int(number[0]) if number and int(number[0]) < len(uuids) else None
        if index is None:
            break
        if not word.startswith("MIG-") and any(index == earlier for earlier, _ in chosen):
            return []  # the driver then fails to start
        chosen.append((index, word if word.startswith(_NAMES) else str(index)))
    return chosen


def by_rocr(text: str, uuids: Sequence[str]) -> list[int]:
    """ROCR_VISIBLE_DEVICES, as in amd_filter_device.cpp of ROCm 6 and 7. It ignores case and spaces."""
    chosen: list[int] = []
    for word in (each.strip().lower() for each in text.split(",")):
        if word.startswith("gpu-"):
            index = _only(word, uuids)
        elif re.fullmatch(r"\+?(0x[0-9a-f]{1,8}|0[0-7]{0,9}|[1-9][0-9]{0,8})", word):
            index = int(word, 16 if "x" in word else 8 if word.lstrip("+").startswith("0") else 10)
        else:
            break
        if index is None or index >= len(uuids) or index in chosen:
            break
        chosen.append(index)
    return chosen


def by_hip(text: str, uuids: Sequence[str]) -> list[int]:
    """HIP_VISIBLE_DEVICES, as in rocdevice.cpp of ROCm 6 and 7. It allows no space, and passes over a repeat."""
    chosen: dict[int, None] = {}
    numbers = [str(index) for index in range(len(uuids))]
    for word in text.split(","):
        fitting = [index for index, uuid in enumerate(uuids) if word.startswith("GPU-") and uuid.startswith(word)]
        if not fitting and word not in numbers:
            break
        chosen[fitting[0] if fitting else int(word)] = None
    return list(chosen)


def _only(start: str, uuids: Sequence[str]) -> int | None:
    """The index of the one UUID that starts with `start`, if there is exactly one."""
    fitting = [index for index, uuid in enumerate(uuids) if uuid.lower().startswith(start.lower())]
    return fitting[0] if len(fitting) == 1 and len(start) > 4 else None
