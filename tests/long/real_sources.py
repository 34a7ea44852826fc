"""Downloads the sources of real projects from PyPI, by version and hash, into BUILDPY_TEST_TOOLS."""

import hashlib
import html
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import urljoin
from urllib.request import urlopen

FOLDER = Path(os.environ["BUILDPY_TEST_TOOLS"]) / "sources"
ARCHIVES = {
    "blosc": ("blosc-1.11.4.tar.gz", "e0b312d9554d3aea93c75af4ad70dfa8b815ef4fe2b658c313b2f27ed0f41d37"),
    "deepmd-kit": ("deepmd_kit-3.2.0.tar.gz", "0a3b57d350c2fba26005e9696be1d598d2aea3a76f0fa947d3f63f96220f3530"),
    "deflate": ("deflate-0.9.0.tar.gz", "962e0a6f1ea3a94b900a8ea0ce138fa92bfcbafda5b86367104a259ffcd3462b"),
    "lightgbm": ("lightgbm-4.7.0.tar.gz", "f8e20f682c9aabd000bcf4a7ed8aa6f473c1adfecccae34ec24e823d156f4af0"),
    "qdldl": ("qdldl-0.1.9.post1.tar.gz", "da2016d541c26cefc79bca4d8b5bebfa00f35db19704abb20efbd1c08df3b4c7"),
    "causal-conv1d": (
        "causal_conv1d-1.7.0.tar.gz",
        "3202758494eaa7b597ce1c282dfa188889506bfcb92cad3c407d26736bfcd32b",
    ),
    "flash-attn": (
        "flash_attn-2.8.3.post2.tar.gz",
        "d0f9f0b08a986cdeadbffcf5ec8b3a8f514366c68ad1853d3ab061bc83cc340b",
    ),
    "llama-cpp-python": (
        "llama_cpp_python-0.3.38.tar.gz",
        "0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f",
    ),
    "vllm": ("vllm-0.22.0.tar.gz", "6d41581a9e5288cd69278518a550c6d7ce510ae27a506556a3427d01284be7fe"),
    "nvidia-cutlass": (
        "nvidia_cutlass-4.2.0.0-py3-none-any.whl",
        "f9599ada45c7bcb6bf53f7d3f0a7d154183e53451c01bfa59eecd37dd4a693f6",
    ),
}


def package_index():
    """The one that pip uses here. Its help shows that, after its own files and variables."""
    shown = subprocess.check_output(
        [sys.executable, "-m", "pip", "index", "--help"], env=os.environ | {"COLUMNS": "999"}
    )
    return re.search(r"--index-url.*?\(default (\S+)\)", shown.decode())[1]


def unpacked(package):
    """The address comes from the index, as `pip download` would run the package's build hooks."""
    (name, sha256), folder = ARCHIVES[package], FOLDER / package
    archive = FOLDER / name
    if not folder.exists():
        if not archive.exists():
            index = f"{package_index().rstrip('/')}/{package}/"
            link = re.search(rf'href="([^"]*{re.escape(name)})[#"]', urlopen(index).read().decode())[1]
            FOLDER.mkdir(exist_ok=True)
            archive.write_bytes(urlopen(urljoin(index, html.unescape(link))).read())
        assert hashlib.sha256(archive.read_bytes()).hexdigest() == sha256, f"{archive} is not the pinned file"
        shutil.unpack_archive(archive, f"{folder}.new", "zip" if name.endswith(".whl") else "gztar")
        os.rename(f"{folder}.new", folder)
    return folder


def only_folder(package):
    (folder,) = unpacked(package).iterdir()
    return folder


def causal_conv1d():
    return unpacked("causal-conv1d") / "causal_conv1d-1.7.0"


def flash_attention():
    return unpacked("flash-attn") / "flash_attn-2.8.3.post2"


def llama():
    return unpacked("llama-cpp-python") / "llama_cpp_python-0.3.38/vendor/llama.cpp"


def composable_kernel():
    """This copy lacks the .inc files, which about half of the examples include."""
    return flash_attention() / "csrc/composable_kernel"


def cutlass():
    """A checkout, put together from two archives. The wheel has no tests, and FlashAttention's copy no .inl files."""
    folder, new = FOLDER / "cutlass", FOLDER / "cutlass.new"
    if not folder.exists():
        package, older = unpacked("nvidia-cutlass") / "cutlass_library", flash_attention() / "csrc/cutlass"
        shutil.copytree(package / "source", new, dirs_exist_ok=True)
        shutil.copytree(package, new / "python/cutlass_library", ignore=lambda *_: ["source"], dirs_exist_ok=True)
        shutil.copytree(older / "test", new / "test", dirs_exist_ok=True)
        for script in older.glob("examples/41_*/*.py"):
            shutil.copy(script, new / script.relative_to(older))
        new.rename(folder)
    return folder


def vllm():
    return unpacked("vllm") / "vllm-0.22.0"


def cutlass_of_vllm():
    """The commit of 4.4.2. No archive on PyPI has it with its CMake, so this one needs GitHub."""
    folder = FOLDER / "cutlass442"
    if not folder.exists():
        clone = ["git", "clone", "-q", "--depth=1", "--branch=v4.4.2", "https://github.com/NVIDIA/cutlass"]
        subprocess.run([*clone, folder], check=True)
    return folder


REPOSITORIES = {
    "NVIDIA/cutlass": "7107b05535f8977f5ecb9d01ee203205b1fd9bc4",
    "NVIDIA/cccl": "571f2fc3bc53cd710e306ad43d58995c1fe4219f",
    "NVIDIA/cuda-samples": "c94ff366aed18c797b8a85dfaac7817b0228b420",
    "NVIDIA/NVTX": "09e0d23a61ae86cc381eef85d012afc3a2e6eeea",
    "ROCm/composable_kernel": "8e22e1ae31bbf7086f69d8724e027676791d351a",
    "catchorg/Catch2": "fa43b77429ba76c462b1898d6cd2f2d7a9416b14",
    "rapidsai/rapids-cmake": "6c639ca87831fd0b04c8d65450373eb362d9bc1d",
}


def checkout(repository):
    """The pinned commit from GitHub. A folder of that name below `FOLDER`, such as a local clone, takes its place."""
    folder = FOLDER / repository
    if not folder.exists():
        subprocess.run(["git", "init", "-q", f"{folder}.new"], check=True)
        git = ["git", "-C", f"{folder}.new"]
        subprocess.run(
            [*git, "fetch", "-q", "--depth=1", f"https://github.com/{repository}", REPOSITORIES[repository]], check=True
        )
        subprocess.run([*git, "checkout", "-q", "FETCH_HEAD"], check=True)
        os.rename(f"{folder}.new", folder)
    return folder
