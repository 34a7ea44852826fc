"""What both CUDA compilers share: the toolkit's headers and libraries, the driver's check, and flags for editors."""

import os
import re
from functools import cached_property

from buildpy.builddir.paths import Paths
from buildpy.errors import NotFound, UserError
from buildpy.gpu.arch import Nvidia
from buildpy.graph.unit import OPTIMIZATION, Unit
from buildpy.staleness import tracked
from buildpy.system import probe
from buildpy.toolchains.base import Fault
from buildpy.toolchains.common_flags import preprocessor_flags
from buildpy.toolchains.cuda import driver_stub, libraries
from buildpy.toolchains.gpu_base import GpuToolchain, Library
from buildpy.toolchains.host.compiler import HostCxx
from buildpy.toolchains.languages import CUDA

# Clang includes these in every CUDA file. CUDA 13 dropped one, and a toolkit may be installed without cuRAND.
_STUB_HEADERS = ("texture_fetch_functions.h", "curand_mtgp32_kernel.h")


class CudaToolchain(GpuToolchain, frozen=True, kw_only=True):
    host: HostCxx
    include_dirs: tuple[str, ...]
    lib_dirs: tuple[str, ...]

    LANGUAGE = CUDA
    REPLACES_OBJECTS = False
    REGISTRATION = "__cudaRegister"

    @property
    def release(self) -> tuple[int, ...]:
        return tuple(map(int, self.version.split(".")))

    @property
    def cpu(self) -> str:
        return self.host.cpu

    def rule_for(self, unit: Unit) -> str:
        if not unit.binary:
            return "cuda"
        if unit.form:
            return f"cuda_{unit.form}"
        return "cuda_ptx" if isinstance(unit.archs[0], Nvidia) and unit.archs[0].ptx else "cuda_binary"

    def library(self, name: str, *, static: bool = False, stub: bool = False) -> str | None:
        """A toolkit library by its real path, as the wheels have no unversioned link for -l to find."""
        pattern = re.escape(f"lib{name}") + (r"\.a" if static else r"\.so(\.[0-9]+)*")
        extras = [f"{top}{lib}" for top in self._extras() for lib in ("/lib64", "/lib", "")]
        for folder in (*self.lib_dirs, *(f"{each}/nvidia/current" for each in self.lib_dirs), *extras):
            if folder.endswith("/stubs") == stub:
                found = [entry for entry in tracked.names_in(folder) if re.fullmatch(pattern, entry)]
                if found:
                    return f"{folder}/{found[0]}"
        return None

    def _extras(self) -> list[str]:
        """The folders of toolkit parts that have their own include/ and lib/, such as CUPTI.

        A cross build gets none.
        """
        # conda's root is targets/CPU in the environment. NVIDIA's HPC SDK keeps the math libraries beside cuda/.
        tops = [f"{top}/{name}" for top in (self.root, f"{self.root}/../..") for name in libraries.EXTRAS]
        tops += [f"{self.root}/../../math_libs/{self.release[0]}.{self.release[1]}", f"{self.root}/../../math_libs"]
        return [] if self.host.machine.is_cross else list(filter(tracked.is_dir, map(os.path.normpath, tops)))

    def runtime(self, *, shared: bool) -> list[str]:
        main = self.library("cudart") if shared else self.library("cudart_static", static=True)
        if not main:
            raise UserError(f"the toolkit at {self.root} has no runtime library", hint="install the whole toolkit")
        return [*filter(None, [self.library("cudadevrt", static=True)]), main, "-lrt", "-lpthread", "-ldl"]

    def builtin(self, name: str) -> Library:
        if name in libraries.HEADERS_ALONE:
            return Library(self.include_dirs)  # the link adds the runtime, static or shared as the program asks
        if name == "bin2c":
            raise NotFound("it is a program, and the key `embed` does its job")
        main, *deps = map(self._file_of, libraries.with_deps(name))
        if not main:
            cause = f"the toolkit at {self.root} has no lib{libraries.part(name).file or name}"
            how = ", which comes with the GPU driver; install that, or a toolkit with stubs, such as conda's"
            raise NotFound(cause + how * (name in libraries.FROM_DRIVER))
        apart = [f"{top}/include" for top in self._extras() if main.startswith(f"{top}/")]
        if name == "sanitizer":  # its headers include CUPTI's
            apart += [f"{top}/include" for top in self._extras() if top.endswith("/CUPTI")]
        return Library((*self.include_dirs, *apart), libs=(main, *filter(None, deps)))

    def _file_of(self, name: str) -> str | None:
        part = libraries.part(name)
        if name in libraries.FROM_DRIVER:
            if stub := self.library(part.file, stub=True):
                return stub
            # NVIDIA's wheels have no stubs.
            _, printed = probe.run([self.host.path, *self.host.machine.flags, f"-print-file-name=lib{part.file}.so.1"])
            if printed.startswith("/"):
                return os.path.normpath(printed.strip())
            return driver_stub.provide(self.include_dirs[0], self.host) if part.file == "cuda" else None
        forms = (True,) if part.is_archive else (False, True)
        found = (
            self.library(file, static=static, stub=stub)
            for stub in (False, True)
            for file in filter(None, (name, part.file))
            for static in forms
        )
        return next(filter(None, found), None)

    def has_made(self, library: str) -> bool:
        return driver_stub.is_stub(library)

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
        words = [*self._editor_start, f"-std={unit.std or 'c++17'}", *OPTIMIZATION[unit.build_type]]
        words += preprocessor_flags(unit)
        if unit.flags:
            words += [flag for flag in unit.flags if flag.startswith(("-D", "-U", "-I"))]
        words += self._editor_folders
        if unit.rdc and not unit.binary:
            words.append("-fgpu-rdc")
        words.append(f"-idirafter{self.stub_headers(paths)}")
        return words

    @cached_property
    def _editor_start(self) -> list[str]:
        machine = self.host.machine
        words = ["-xcuda", f"--cuda-path={self.root}", "--cuda-host-only", "-nocudalib", "-Wno-unknown-cuda-version"]
        return [*words, *machine.flags, *([f"--target={machine.triple}"] if machine.is_cross else ())]

    @cached_property
    def _editor_folders(self) -> list[str]:
        return [f"-isystem{folder}" for folder in self.include_dirs if folder != "/usr/include"]

    def stub_headers(self, paths: Paths) -> str:
        return paths.state("editor")

    def support_files(self, paths: Paths) -> dict[str, bytes]:
        return {paths.layout.state(f"editor/{name}"): b"" for name in _STUB_HEADERS}
