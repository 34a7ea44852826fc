"""The CUDA toolkit's headers and libraries, which are the same whichever compiler uses them."""

import os
import re

from buildpy.errors import NotFound, UserError
from buildpy.graph.unit import OPTIMIZATION, Unit
from buildpy.store.paths import Paths
from buildpy.toolchains import probe
from buildpy.toolchains.base import Fault
from buildpy.toolchains.common_flags import preprocessor_flags
from buildpy.toolchains.gpu_base import GpuToolchain, Library
from buildpy.toolchains.host import HostCxx
from buildpy.toolchains.languages import CUDA

_HEADERS_ALONE = ("runtime", "cudart", "cccl", "cub", "thrust", "nvtx3")
_FROM_DRIVER = {"driver": "cuda", "cuda_driver": "cuda", "nvml": "nvidia-ml"}
# Clang includes these in every CUDA file. CUDA 13 dropped one, and a toolkit may be installed without cuRAND.
_EDITOR_STAND_INS = ("texture_fetch_functions.h", "curand_mtgp32_kernel.h")


class CudaToolchain(GpuToolchain, frozen=True, kw_only=True):
    host: HostCxx
    include_dirs: tuple[str, ...]
    lib_dirs: tuple[str, ...]

    LANGUAGE = CUDA
    REGISTRATION = "__cudaRegister"

    @property
    def release(self) -> tuple[int, ...]:
        return tuple(map(int, self.version.split(".")))

    def library(self, name: str, *, static: bool = False, stub: bool = False) -> str | None:
        """A toolkit library by its real path, as the wheels have no unversioned link for -l to find."""
        pattern = re.escape(f"lib{name}") + (r"\.a" if static else r"\.so(\.[0-9]+)*")
        for folder in self.lib_dirs:
            if os.path.isdir(folder) and folder.endswith("/stubs") == stub:
                found = sorted(entry for entry in os.listdir(folder) if re.fullmatch(pattern, entry))
                if found:
                    return f"{folder}/{found[0]}"
        return None

    def runtime(self, *, shared: bool) -> list[str]:
        main = self.library("cudart") if shared else self.library("cudart_static", static=True)
        if not main:
            raise UserError(f"the toolkit at {self.root} has no runtime library", hint="install the whole toolkit")
        return [*filter(None, [self.library("cudadevrt", static=True)]), main, "-lrt", "-lpthread", "-ldl"]

    def builtin(self, name: str) -> Library:
        if name in _HEADERS_ALONE:
            return Library(self.include_dirs)  # the link adds the runtime, static or shared as the program asks
        file = _FROM_DRIVER.get(name, name)
        if name in _FROM_DRIVER:
            found = self.library(file, stub=True)
            if not found:  # NVIDIA's wheels have no stubs
                _, told = probe.run([self.host.path, f"-print-file-name=lib{file}.so.1"])
                found = os.path.normpath(told.strip()) if told.startswith("/") else None
        else:
            found = self.library(file) or self.library(file, static=True)
        if not found:
            raise NotFound(f"the toolkit at {self.root} has no lib{file}")
        return Library(self.include_dirs, libs=(found,))

    def cmake_variables(self) -> dict[str, str]:
        return {"CUDAToolkit_ROOT": self.root}

    def package_folders(self) -> dict[str, str]:
        runtime = self.library("cudart_static", static=True) or ""
        return {"lib": os.path.dirname(runtime), "include": self.include_dirs[0]}

    def faults(self) -> list[Fault]:
        try:
            self.runtime(shared=False)
        except UserError as error:
            return [Fault(error.cause, error.hint)]
        return []

    def driver_fault(self) -> Fault | None:
        newest = re.search(r"CUDA Version\s*: (\d+)\.\d+", probe.run(["nvidia-smi"])[1])
        if newest and int(newest[1]) < self.release[0]:
            cause = f"it runs CUDA {newest[1]}, and cannot start programs from nvcc {self.version}"
            return Fault(cause, "upgrade the driver, or name an older nvcc with --nvcc")
        return None

    def editor_arguments(self, unit: Unit, args: list[str], paths: Paths) -> list[str]:
        """The host pass as clang would spell it, since clangd rejects nvcc's own flags."""
        words = ["-xcuda", f"--cuda-path={self.root}", "--cuda-host-only", "-nocudalib", "-Wno-unknown-cuda-version"]
        words += (f"-std={unit.std or 'c++17'}", *OPTIMIZATION[unit.build_type], *preprocessor_flags(unit))
        words += [flag for flag in unit.flags if flag.startswith(("-D", "-U", "-I"))]
        words += [f"-isystem{folder}" for folder in self.include_dirs if folder != "/usr/include"]
        if unit.rdc and not unit.binary:
            words.append("-fgpu-rdc")
        words.append(f"-idirafter{paths.state('editor')}")
        return words

    def support_files(self, paths: Paths) -> dict[str, bytes]:
        return {paths.layout.state(f"editor/{name}"): b"" for name in _EDITOR_STAND_INS}
