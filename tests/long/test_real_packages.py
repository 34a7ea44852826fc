"""Real PyTorch extensions, with the files of recipes/real/packages in place of their setup.py.

`.ci/long packages` runs this, with a torch for CUDA 13 installed.
"""

import ast
import importlib.util
import shlex
import shutil
import sys
from pathlib import Path

import pytest
import real_sources
from machine import need
from project import REPOSITORY, Project, cuda_archs, run

from buildpy.binaries import dynamic_section

SITE = Path(importlib.util.find_spec("torch").origin).parent.parent
PIP = (sys.executable, "-m", "pip")


def converted(sources, name, folder):
    shutil.copytree(sources, folder, ignore=shutil.ignore_patterns("composable_kernel", "setup.py", "*.egg-info"))
    return shutil.copytree(REPOSITORY / "recipes/real/packages" / name, folder, dirs_exist_ok=True)


def installed(checkout, *settings):
    """Build a wheel, delete the checkout, and install the wheel beside torch. Returns the wheel and that folder."""
    work, flags = checkout.parent, [f"--config-settings={each}" for each in settings]
    run(*PIP, "wheel", "--no-build-isolation", "--no-deps", "-w", work, *flags, checkout)
    shutil.rmtree(checkout)
    (wheel,) = work.glob("*.whl")
    run(*PIP, "install", "--no-deps", "--target", work / "site", wheel)
    for name in ("torch", "nvidia"):
        (work / "site" / name).symlink_to(SITE / name)
    return wheel, work / "site"


@pytest.fixture(scope="module")
def conv(tmp_path_factory):
    checkout = converted(real_sources.causal_conv1d(), "causal_conv1d", tmp_path_factory.mktemp("conv") / "checkout")
    return installed(checkout, "archs=90")


def test_the_wheel_of_causal_conv1d_loads_from_where_it_is_installed(conv):
    wheel, site = conv
    (module,) = site.glob("causal_conv1d_cuda.*.so")
    assert wheel.name.startswith("causal_conv1d-1.7.0-cp3") and cuda_archs(module)[0] == {"90"}
    assert sorted(dynamic_section.read(str(module)).run_paths) == ["$ORIGIN/nvidia/cu13/lib", "$ORIGIN/torch/lib"]
    found = run("ldd", module, env={"LD_LIBRARY_PATH": ""})
    assert f"{site}/nvidia/cu13/lib/libcudart.so.13" in found and f"{site}/torch/lib/libc10_cuda.so" in found
    run(sys.executable, "-c", "from causal_conv1d import causal_conv1d_fn", cwd=site)


def test_auditwheel_takes_the_wheel_of_causal_conv1d(conv, tmp_path):
    excluded = [f"--exclude={name}" for name in ("libtorch*", "libc10*", "libcudart.so*")]
    run(need("auditwheel"), "repair", *excluded, "-w", tmp_path, conv[0])
    assert "manylinux" in next(tmp_path.glob("*.whl")).name


def test_causal_conv1d_matches_its_reference_on_a_gpu(conv):
    """These are its own tests, for the smaller of their sizes."""
    need("gpu")
    tests = real_sources.causal_conv1d() / "tests/test_causal_conv1d.py"
    chosen = "(test_causal_conv1d[64-151- or test_causal_conv1d[64-1024- or test_causal_conv1d_update[2048-4-)"
    options = ["-q", "-p", "no:cacheprovider", "--import-mode=importlib", "-k", chosen]
    summary = run(sys.executable, "-m", "pytest", *options, tests, cwd=conv[1]).splitlines()[-1]
    print(summary)
    assert int(summary.split()[0]) > 400 and "passed" in summary


def test_flash_attention_has_the_sources_and_flags_of_its_setup_py(tmp_path):
    setup = ast.parse((real_sources.flash_attention() / "setup.py").read_text())
    call = next(node for node in ast.walk(setup) if getattr(getattr(node, "func", 0), "id", "") == "CUDAExtension")
    given = {keyword.arg: keyword.value for keyword in call.keywords}
    lists = (node for node in ast.walk(setup) if isinstance(node, ast.Assign) and isinstance(node.value, ast.List))
    flags = next(ast.literal_eval(node.value) for node in lists if ast.unparse(node.targets[0]) == "nvcc_flags")
    folders = [str(eval(ast.unparse(node), {"Path": Path, "this_dir": ".."})) for node in given["include_dirs"].elts]
    project = Project(converted(real_sources.flash_attention(), "flash_attention", tmp_path / "checkout"))
    project.configure()
    target = project.plan()["targets"]["ops"]
    assert sorted(source["path"] for source in target["sources"]) == sorted(ast.literal_eval(given["sources"]))
    assert target["outputs"][0].startswith(f"lib/{given['name'].value}.")

    from torch.utils.cpp_extension import COMMON_NVCC_FLAGS

    commands = [shlex.split(line) for line in project.commands("ops").splitlines() if ".cu -o" in line]
    wanted = {*flags, *COMMON_NVCC_FLAGS, *(f"-I{folder}" for folder in folders)}
    wanted |= {f"--generate-code=arch=compute_{arch},code=sm_{arch}" for arch in (80, 90, 100, 120)}
    wanted |= {"-DTORCH_API_INCLUDE_EXTENSION_H", "-DTORCH_EXTENSION_NAME=flash_attn_2_cuda"}
    assert len(commands) == 72 and [wanted - set(words) for words in commands] == [set()] * 72


ATTENTION = """
import pytest, torch
from flash_attn import flash_attn_func

torch.manual_seed(0)
q, k, v = torch.randn(3, 16, 500, 8, 64, device="cuda", dtype=torch.float16)
for causal in (False, True):
    exact = (each.transpose(1, 2).double() for each in (q, k, v))
    expected = torch.nn.functional.scaled_dot_product_attention(*exact, is_causal=causal).transpose(1, 2)
    torch.testing.assert_close(flash_attn_func(q, k, v, causal=causal).double(), expected, atol=3e-3, rtol=0)
with pytest.raises(RuntimeError, match="no forward kernel for bf16 and head size 64"):
    flash_attn_func(q.bfloat16(), k.bfloat16(), v.bfloat16())
"""


@pytest.fixture(scope="module")
def attention(tmp_path_factory):
    checkout = converted(real_sources.flash_attention(), "flash_attention", tmp_path_factory.mktemp("fa") / "checkout")
    return installed(checkout, "archs=90", "dtypes=fp16", "D.hdims=64", "D.backward=off", "D.split=off")[1]


def test_a_narrowed_wheel_of_flash_attention_loads(attention):
    run(sys.executable, "-c", "from flash_attn import flash_attn_func", cwd=attention)


def test_a_narrowed_wheel_of_flash_attention_matches_torch_on_a_gpu(attention):
    need("gpu")
    run(sys.executable, "-c", ATTENTION, cwd=attention)


def test_causal_conv1d_gives_the_same_wheel_in_another_folder_and_compiles_once_with_ccache(tmp_path):
    def wheel(folder, *settings):
        checkout = converted(real_sources.causal_conv1d(), "causal_conv1d", tmp_path / folder / "checkout")
        flags = [f"--config-settings={each}" for each in ("archs=90", *settings)]
        run(*PIP, "wheel", "--no-build-isolation", "--no-deps", "-w", checkout.parent, *flags, checkout, env=cache)
        return next(checkout.parent.glob("*.whl")).read_bytes()

    cache = {"CCACHE_DIR": str(tmp_path / "ccache")}
    first = wheel("a", "compiler-launcher=ccache")
    run(need("ccache"), "--zero-stats", env=cache)
    assert wheel("some/other", "compiler-launcher=ccache") == first
    assert "\ncache_miss\t0\n" in run("ccache", "--print-stats", env=cache)
    assert wheel("and/a/third") == first
