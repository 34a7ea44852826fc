"""The parts of the CUDA toolkit, by the names and with the deps that FindCUDAToolkit gives them in CMake 4.5."""

from msgspec import Struct


class Part(Struct, frozen=True):
    deps: tuple[str, ...] = ()  # each is linked after it, if the toolkit has it
    file: str = ""  # the library's name, if that is not the part's
    is_archive: bool = False  # though its name does not end in _static


HEADERS_ALONE = ("runtime", "cudart", "cudart_static_deps", "toolkit", "cccl", "cub", "thrust", "nvtx3")
FROM_DRIVER = ("driver", "cuda_driver", "nvml")
# Folders below the toolkit's that hold libraries with their own include/.
EXTRAS = ("extras/CUPTI", "compute-sanitizer", "extras/Sanitizer")

_OS = "culibos"
_NPP = ("nppial", "nppicc", "nppicom", "nppidei", "nppif", "nppig", "nppim", "nppist", "nppisu", "nppitc", "npps")
_PARTS = {
    **{name: Part(file="cuda") for name in ("driver", "cuda_driver")},
    "nvml": Part(file="nvidia-ml"),
    "nvml_static": Part(file="nvidia-ml", is_archive=True),
    **{f"{name}_static": Part((_OS,)) for name in ("cublasLt", "cufft", "curand", "nppc", "nvjpeg")},
    "cufft_static_nocallback": Part((_OS,)),
    "cufftw": Part(("cufft",)),
    "cufftw_static": Part(("cufft_static",)),
    "cublas": Part(("cublasLt", _OS)),
    "cublas_static": Part(("cublasLt_static", _OS)),
    "cusparse": Part(("nvJitLink",)),
    "cusparse_static": Part(("nvJitLink_static", _OS)),
    "cusolver": Part(("cublas", "cusparse")),
    "cusolver_static": Part(("cusolver_metis_static", "cusolver_lapack_static", "cublas_static", "cusparse_static")),
    "cusolver_metis_static": Part(file="metis_static"),
    "cusolver_lapack_static": Part(file="lapack_static"),
    "nvgraph": Part(("curand", "cusolver")),
    "nvgraph_static": Part(("curand_static", "cusolver_static")),
    **{name: Part(("nppc",)) for name in _NPP},
    **{f"{name}_static": Part(("nppc_static",)) for name in _NPP},
    "cuFile": Part((_OS,), "cufile"),
    "cuFile_static": Part((_OS,), "cufile_static"),
    "cuFile_rdma": Part(("cuFile",), "cufile_rdma"),
    "cuFile_rdma_static": Part(("cuFile_static",), "cufile_rdma_static"),
    "nvJitLink_static": Part(("nvptxcompiler_static",)),
    "nvrtc_builtins": Part(file="nvrtc-builtins"),
    "nvrtc_builtins_static": Part(file="nvrtc-builtins_static"),
    "nvrtc_static": Part(("nvrtc_builtins_static", "nvptxcompiler_static")),
    "nvtx3_interop": Part(file="nvtx3interop"),
    "sanitizer": Part(file="sanitizer-public"),
}


def part(name: str) -> Part:
    """A part of the toolkit by name. An unlisted name is a library with no deps."""
    return _PARTS.get(name, Part())


def with_deps(name: str) -> list[str]:
    """A part and all its deps, in link order."""
    named = [name, *(each for dep in part(name).deps for each in with_deps(dep))]
    return list(dict.fromkeys(reversed(named)))[::-1]
