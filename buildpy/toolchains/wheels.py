"""Where NVIDIA's wheels keep their libraries in site-packages, for the run paths of a wheel that needs them."""

from collections.abc import Mapping

from buildpy.toolchains.languages import CUDA

_APART = {"cudnn": "cudnn", "nccl": "nccl", "cusparseLt": "cusparselt", "nvshmem": "nvshmem"}
# By how a library's name starts. From CUDA 13 on these share one folder.
_OF_TOOLKIT = {
    **{name: name for name in ("cublas", "cufft", "cufile", "curand", "cusolver", "cusparse", "npp", "nvjpeg")},
    "cudart": "cuda_runtime",
    "cupti": "cuda_cupti",
    "nvrtc": "cuda_nvrtc",
    "nvJitLink": "nvjitlink",
    "nvfatbin": "nvfatbin",
    "nvToolsExt": "nvtx",
}


def folder_of(library: str, toolkits: Mapping[str, str]) -> str | None:
    """A library's folder, relative to site-packages. `toolkits` has the toolkit's version for each GPU language."""
    for start, folder in _APART.items():
        if library.startswith(f"lib{start}"):
            return f"nvidia/{folder}/lib"
    for start, folder in _OF_TOOLKIT.items():
        if library.startswith(f"lib{start}") and CUDA.name in toolkits:
            major = int(toolkits[CUDA.name].partition(".")[0])
            return f"nvidia/cu{major}/lib" if major >= 13 else f"nvidia/{folder}/lib"
    return None


def is_from_driver(library: str) -> bool:
    """Whether a library comes with the GPU driver. A toolkit has only stubs of these."""
    return library.startswith(("libcuda.so", "libnvidia-ml.so"))


def brings(requirement: str, package: str) -> bool:
    """Whether installing a distribution brings a package of another name."""
    return package == "nvidia" and requirement in ("torch", "cuda-toolkit")
