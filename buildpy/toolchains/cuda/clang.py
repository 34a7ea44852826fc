"""Clang as the CUDA compiler. It takes the toolkit's headers and ptxas, and leaves the device link to nvcc."""

import os
import re
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from buildpy.builddir.paths import Paths
from buildpy.errors import Place, UserError, some
from buildpy.gpu.arch import Arch, Nvidia
from buildpy.graph.actions import PRINTED, WATCH, DeviceLink, Rewrite, Rule
from buildpy.graph.unit import Unit
from buildpy.staleness import tracked
from buildpy.system import probe as probing
from buildpy.toolchains import clang_offload, standards
from buildpy.toolchains.base import Fault, Search
from buildpy.toolchains.common_flags import code_flags, preprocessor_flags
from buildpy.toolchains.cuda.nvcc import Nvcc
from buildpy.toolchains.cuda.toolkit import CudaToolchain
from buildpy.toolchains.gpu_base import DeviceLinkRequest

# Clang compiles a kernel that has one of these as if it had none, and the kernel is then launched in another shape.
_REFUSALS = "".join(
    f'#undef {name}\n#define {name}(...) _Pragma("GCC error \\"clang ignores {name}; {instead}, or use nvcc\\"")\n'
    for name, instead in {
        "__cluster_dims__": "give the size to cudaLaunchKernelEx",
        "__block_size__": "give the size at the launch",
    }.items()
)
_REFUSALS_FILE = "editor/buildpy_refusals.h"


class ClangCuda(CudaToolchain, frozen=True, kw_only=True):
    nvcc: Nvcc
    codes: tuple[str, ...]  # the archs that both it and the toolkit know, such as 90 and 90a
    locating_flags: tuple[str, ...]
    openmp_library: str

    ID = "clang"
    UNTRACKABLE = clang_offload.UNTRACKABLE
    VARIABLES = Nvcc.VARIABLES
    CCACHE_SETTINGS = ("CCACHE_NODEPEND=1",)  # depend mode would trust a list of the host pass's headers

    @classmethod
    def candidates(cls, search: Search) -> Iterator[str]:
        yield from ()  # it is used only when it is named

    @classmethod
    def accepts(cls, path: str) -> bool:
        return "clang" in os.path.basename(path)

    @classmethod
    def probe(cls, path: str, search: Search) -> "ClangCuda":
        named = [f"{flag.partition('=')[2]}/bin/nvcc" for flag in search.flags if flag.startswith("--cuda-path=")]
        program = next(filter(None, map(tracked.which, named[-1:] or Nvcc.candidates(search))), None)
        if not program:
            raise UserError(f"{path} needs a CUDA toolkit, and none was found", hint="set CUDA_HOME to its folder")
        # nvcc gives the host compiler only a few lines of C, so any version will do.
        nvcc = Nvcc.probe(program, replace(search, flags=["-allow-unsupported-compiler"]))
        # Debian spreads the toolkit over /usr, and keeps a folder of links for clang.
        root = nvcc.root if tracked.is_dir(f"{nvcc.root}/include") else "/usr/lib/cuda"
        machine = nvcc.host.machine
        flags = [f"--cuda-path={root}", f"-B{nvcc.bin_dir}", "-Wno-unknown-cuda-version", *machine.flags]
        flags += [f"--target={machine.triple}"] if machine.is_cross else []
        flags += [word for folder in nvcc.include_dirs if folder != "/usr/include" for word in ("-isystem", folder)]
        start = [path, *flags, "-x", "cuda", "--offload-arch=sm_80"]
        (works, steps), (_, macros), (_, listed) = probing.run_all(
            [
                [*start, "-###", "-c", os.devnull],
                [*start, "--cuda-host-only", "-nocudainc", "-E", "-dM", os.devnull],
                [path, "--target=nvptx64-nvidia-cuda", "-nogpulib", "--print-supported-cpus"],
            ],
            with_errors=True,
        )
        clang = clang_offload.front_end(steps)
        if not works or not clang:
            raise probing.failure(f"{path} does not work as a CUDA compiler", steps, "name nvcc with --nvcc")
        clang_offload.check_helpers(path, steps)
        version = ".".join(re.findall(r"#define __clang_(?:major|minor|patchlevel)__ (\d+)", macros))
        if nvcc.release >= (13,) and "--image=" in steps:  # fatbinary 13 has only --image3
            hint = "use clang 22 or newer, or set CUDA_HOME to a CUDA 12"
            raise UserError(f"clang {version} is too old for CUDA {nvcc.version}", hint=hint)
        # Clang 22 lists archs that its driver refuses, such as 100f, and some that need a later PTX than it writes.
        codes = [code for code in re.findall(r"\tsm_(\w+)", listed) if int(code.rstrip("af")) in nvcc.gpus]
        empty = ["--cuda-device-only", "-nocudainc", "-nocudalib", "-fno-crash-diagnostics", "-S", "-o-", os.devnull]
        trials = probing.run_all([[path, *flags, "-x", "cuda", f"--offload-arch=sm_{code}", *empty] for code in codes])
        return cls(
            path=path,
            version=nvcc.version,
            default_std=standards.default_year(macros),
            files=(path, clang, *nvcc.files),
            root=nvcc.root,
            host=nvcc.host,
            include_dirs=nvcc.include_dirs,
            lib_dirs=nvcc.lib_dirs,
            nvcc=nvcc,
            codes=tuple(code for code, (compiles, _) in zip(codes, trials, strict=True) if compiles),
            locating_flags=tuple(flags),
            openmp_library=clang_offload.openmp_library_of(clang),
        )

    def trial(self, flag: str) -> list[str]:
        quick = ["-x", "cuda", "--offload-arch=sm_80", "-nocudainc", "-nocudalib", "-fsyntax-only"]
        return [self.path, *quick, flag, os.devnull, "-Werror=unknown-warning-option"]

    def archs(self) -> Sequence[Arch]:
        return [Nvidia(number) for number in self.nvcc.gpus if str(number) in self.codes]

    def archs_of_keyword(self, word: str) -> Sequence[Arch]:
        return [arch for arch in self.nvcc.keywords[word] if arch.code in self.codes]

    def refusal(self, arch: Arch) -> Fault | None:
        assert isinstance(arch, Nvidia)
        if arch.code not in self.codes:
            cause = f"{self.path} does not support arch {arch} with CUDA {self.version}"
            return Fault(cause, f"it supports {some(self.codes, 99)}")
        return None

    def check_selected(self, archs: Sequence[Arch], at: Place) -> None:
        for arch in archs:
            if fault := self.refusal(arch):
                raise UserError(fault.cause, at, fault.hint)

    def arguments(self, unit: Unit, threads: int) -> list[str]:
        archs = [arch for arch in unit.archs if isinstance(arch, Nvidia)]
        if unit.lto:
            raise UserError("`lto` needs nvcc as the CUDA compiler", hint="write lto: \"${{ cuda_id == 'nvcc' }}\"")
        if unit.form:
            raise UserError(
                f"`format: {unit.form}` needs nvcc as the CUDA compiler", hint="add when: cuda_id == 'nvcc'"
            )
        args = ["-x", "cuda", *(f"--offload-arch=sm_{arch.code}" for arch in archs)]
        if unit.binary:
            args.append("--cuda-device-only")
        else:
            for arch in (each for each in archs if not each.real):
                raise UserError(f"clang cannot compile for {arch} without machine code", hint=f"write {arch.code}+ptx")
            args += ["--no-cuda-include-ptx=all", *(f"--cuda-include-ptx=sm_{arch.code}" for arch in archs if arch.ptx)]
            # The new driver, the default from clang 20, makes objects that nvlink cannot read.
            args += ["--no-offload-new-driver", *(["-fgpu-rdc"] if unit.rdc else [])]
        args += (
            *clang_offload.optimization(unit.build_type),
            *code_flags(unit),
            *([f"-std={unit.std}"] if unit.std else ()),
        )
        args += preprocessor_flags(unit)
        return [*args, *clang_offload.host_side(unit.host_flags, self.openmp_library), *unit.flags]

    def openmp_runtime(self) -> list[str]:
        return [self.openmp_library] if self.openmp_library else []

    def program(self, paths: Paths) -> list[str]:
        headers = [f"-idirafter{self.stub_headers(paths)}", "-include", paths.state(_REFUSALS_FILE)]
        return [paths.program(self.path), *self.locating_flags, *headers]

    def support_files(self, paths: Paths) -> dict[str, bytes]:
        return super().support_files(paths) | {paths.layout.state(_REFUSALS_FILE): _REFUSALS.encode()}

    def variables(self, launcher: Sequence[str], paths: Paths) -> dict[str, list[str]]:
        linker = self.nvcc.variables((), paths)
        linker["cuda"] = [*linker["cuda"], "-allow-unsupported-compiler"]
        return linker | {"cuda_launched": super().variables(launcher, paths)["cuda_launched"]}

    def rules(self, launcher: Sequence[str]) -> dict[str, Rule]:
        start = f"{WATCH}$cuda_launched $flags {clang_offload.OWN_ID} {clang_offload.LIST_HEADERS}"
        return self.nvcc.rules(()) | {
            "cuda": Rule("CUDA", f"{start} -c $source -o $out", PRINTED),
            "cuda_binary": Rule("CUBIN", f"{start} -c $source -o $out", PRINTED),
            "cuda_ptx": Rule("PTX", f"{start} -S $source -o $out", PRINTED),
        }

    def device_link(self, request: DeviceLinkRequest, paths: Paths) -> DeviceLink:
        return self.nvcc.device_link(replace(request, flags=()), paths)

    def for_installing(self, linked: DeviceLink, output: str) -> Rewrite:
        return self.nvcc.for_installing(linked, output)
