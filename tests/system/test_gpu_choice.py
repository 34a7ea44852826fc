"""The variables that choose a GPU are read as the vendors' runtimes read them."""

import sys

import pytest
from machine import need
from project import Project, run

from buildpy.system import gpus

SMI = """#!/bin/sh
if [ "$1" = -L ]; then
    printf 'GPU 0: A (UUID: GPU-aa11)\\nGPU 1: H (UUID: GPU-aa22)\\n  MIG 1g Device 0: (UUID: MIG-c1)\\n  MIG 1g Device 1: (UUID: MIG-c2)\\n'
else
    printf '0, GPU-aa11, 8.0, A100\\n1, GPU-aa22, 9.0, H100\\n'
fi
"""


@pytest.mark.parametrize(
    ("text", "chosen"),
    [
        ("1,0", "1:90 0:80"),
        (" 1, 0", "1:90 0:80"),
        ("01", "1:90"),
        ("0,-1,1", "0:80"),
        ("0,0", ""),
        ("GPU-aa2", "GPU-aa2:90"),
        ("GPU-aa", ""),
        ("0,GPU-aa2", "0:80"),
        ("MIG-c2", "MIG-c2:90"),
        ("MIG-GPU-aa22/1/0", "MIG-GPU-aa22/1/0:90"),
        ("MIG-gone", ""),
        ("NoDevFiles", ""),
    ],
)
def test_cuda_visible_devices(tmp_path, monkeypatch, text, chosen):
    Project(tmp_path).write({"nvidia-smi": SMI}).root.joinpath("nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    assert " ".join(f"{gpu.id}:{gpu.arch}" for gpu in gpus.visible({"CUDA_VISIBLE_DEVICES": text})) == chosen


@pytest.mark.parametrize(
    ("variables", "chosen"),
    [
        ("", "0:gfx90a 1:gfx1031"),
        ("HIP_VISIBLE_DEVICES=1,1,0", "1:gfx1031 0:gfx90a"),
        ("HIP_VISIBLE_DEVICES=GPU-00000000000000b", "1:gfx1031"),
        ("HIP_VISIBLE_DEVICES=01", ""),
        ("HIP_VISIBLE_DEVICES=", ""),
        ("CUDA_VISIBLE_DEVICES=1", "1:gfx1031"),
        ("CUDA_VISIBLE_DEVICES=1 HIP_VISIBLE_DEVICES=0", "0:gfx90a"),
        ("ROCR_VISIBLE_DEVICES=gpu-00000000000000B,0x0", "0:gfx1031 1:gfx90a"),
        ("ROCR_VISIBLE_DEVICES=GPU-0000", ""),
        ("ROCR_VISIBLE_DEVICES=1,1,0", "0:gfx1031"),
        ("ROCR_VISIBLE_DEVICES=1,0 HIP_VISIBLE_DEVICES=1", "1:gfx90a"),
        ("HSA_OVERRIDE_GFX_VERSION=10.3.0", "0:gfx1030 1:gfx1030"),
        ("HSA_OVERRIDE_GFX_VERSION_10=10.3.0", "0:gfx90a 1:gfx1030"),
    ],
)
def test_amds_variables(tmp_path, monkeypatch, variables, chosen):
    nodes = ((0, 0, 0), (2, 90010, 0xA0), (10, 100301, 0xB0))
    Project(tmp_path).write({f"{n}/properties": f"gfx_target_version {v}\nunique_id {u}\n" for n, v, u in nodes})
    monkeypatch.setattr(gpus, "KFD_NODES", str(tmp_path))
    found = gpus.visible(dict(word.split("=") for word in variables.split()))
    assert " ".join(f"{gpu.id}:{gpu.arch}" for gpu in found if gpu.variable.startswith("HIP")) == chosen


def test_a_test_with_no_amd_gpu_is_shown_none():
    assert gpus.environment_for([])["HIP_VISIBLE_DEVICES"] == "-1"


def test_on_a_gpu_the_driver_counts_as_we_do():
    need("gpu")
    uuid = run("nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader").split()[0]
    count = "import ctypes as c; d, n = c.CDLL('libcuda.so.1'), c.c_int(); d.cuInit(0); d.cuDeviceGetCount(c.byref(n)); print(n.value)"
    forms = ["", "0", " 0", "0 ", "00", "+0", "0x", "0,", ",0", "0,0", "0,-1", "-1,0", "0,99", "99,0", "all", "none"]
    forms += [
        uuid,
        uuid[:8],
        uuid.upper(),
        uuid.lower(),
        uuid[4:],
        f"{uuid},{uuid}",
        f"0,{uuid}",
        f"{uuid},0",
        f"{uuid}0",
        "GPU-",
    ]
    theirs = {text: int(run(sys.executable, "-c", count, env={"CUDA_VISIBLE_DEVICES": text})) for text in forms}
    assert {text: len(gpus.visible({"CUDA_VISIBLE_DEVICES": text})) for text in forms} == theirs
