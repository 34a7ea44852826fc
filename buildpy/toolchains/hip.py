"""hipcc, amdclang++ or clang++, as the HIP compiler."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from glob import escape, glob

from buildpy.errors import NotFound, UserError, some
from buildpy.gpu.arch import AMD_GENERIC, Amd, Arch, check_features, normalize
from buildpy.graph.actions import PRINTED, Artifact, DeviceLink, Rule
from buildpy.graph.unit import OPTIMIZATION, Unit
from buildpy.store.paths import Paths
from buildpy.toolchains import probe as probing
from buildpy.toolchains import standards
from buildpy.toolchains.base import Fault, Search
from buildpy.toolchains.common_flags import code_flags, preprocessor_flags
from buildpy.toolchains.gpu_base import DeviceLinkRequest, GpuToolchain, Library
from buildpy.toolchains.languages import HIP

# Clang's depfile covers only the host pass. These make every pass print its headers.
# They do not go by -Xclang, which would stop sccache from caching the compile.
LIST_HEADERS = ("-Xpreprocessor", "--show-includes", "-Xpreprocessor", "-sys-header-deps")
# Without an arch, hipcc looks for a GPU. Every HIP compiler knows this one.
_ANY_ARCH = "--offload-arch=gfx90a"
_DEVICE_ONLY = ("--offload-arch=", "--cuda-device-only", "-mcode-object-version=", "--rocm-device-lib-path=")
# Older HIP headers use the wavefront's size on the host, where newer versions of clang leave it undefined.
_HOST_PASS = ("--cuda-host-only", "-nogpulib", "-Wno-macro-redefined", "-D__AMDGCN_WAVEFRONT_SIZE=64")


class Hip(GpuToolchain, frozen=True, kw_only=True):
    processors: tuple[str, ...]
    locating_flags: tuple[str, ...]  # where the runtime and the device libraries are
    lib_dir: str

    LANGUAGE = HIP
    ENVIRONMENT = {"HIP_PLATFORM": "amd"}  # where CUDA is installed too, hipcc would run nvcc
    CCACHE_SETTINGS = ("CCACHE_NODEPEND=1",)  # depend mode would trust a list of the host pass's headers
    REPLACES_OBJECTS = True
    REGISTRATION = "__hipRegister"
    DEVICE_LINK_FLAGS = (  # with rdc, machine code is made at the device link
        r"-O\w*|-m(no-)?(cumode|wavefrontsize64|tgsplit)|--offload-compress",
        r"-mllvm|-Xoffload-linker|-mcode-object-version",
    )

    @classmethod
    def candidates(cls, search: Search) -> Iterator[str]:
        names = ("hipcc", "amdclang++")
        if "ROCM_PATH" in search.environment:
            yield from (f"{search.environment['ROCM_PATH']}/bin/{name}" for name in names)
        yield from (shutil.which(name) or "" for name in names)
        yield from (f"/opt/rocm/bin/{name}" for name in names)

    @classmethod
    def probe(cls, path: str, search: Search) -> "Hip":
        environment, real = search.environment, os.path.realpath(path)
        above = [os.path.normpath(f"{real}/{up}") for up in ("../..", "../../..", "../../../..")]
        roots = [*filter(None, [environment.get("ROCM_PATH")]), *above, "/opt/rocm", "/usr"]
        root = next((root for root in roots if os.path.isfile(f"{root}/include/hip/hip_version.h")), None)
        lib_dir = _first_folder([root or ""], "libamdhip64.so*")
        if not root or not lib_dir:
            cause = f"no HIP runtime is installed for {path}"
            raise probing.failure(cause, "no hip_version.h or libamdhip64", HIP.install_hint)
        flags = []
        if "hipcc" not in os.path.basename(path):  # hipcc adds these itself
            flags.append(f"--rocm-path={root}")
            bitcode = environment.get("HIP_DEVICE_LIB_PATH") or _first_folder(roots, "amdgcn/bitcode", "amdgcn/bitcode")
            if bitcode:
                flags.append(f"--rocm-device-lib-path={bitcode}")
        start = [path, *flags, _ANY_ARCH, "-x", "hip"]
        (works, steps), (_, macros) = probing.run_all(
            [
                [*start, "-###", "-c", os.devnull],
                [*start, "--cuda-host-only", "-nogpuinc", "-E", "-dM", os.devnull],
            ],
            cls.ENVIRONMENT,
        )
        clang = re.search(r'^ "([^"]+)" "-cc1"', steps, re.M)
        if not works or not clang or "error:" in steps:
            hint = f"{HIP.install_hint}; ROCM_PATH and HIP_DEVICE_LIB_PATH say where its libraries are"
            raise probing.failure(f"{path} does not work as a HIP compiler", steps, hint)
        _, listed = probing.run([clang[1], "--target=amdgcn-amd-amdhsa", "-nogpulib", "--print-supported-cpus"])
        processors = re.findall(r"^\s+(gfx\S+)", listed, re.M)
        version_header = f"{root}/include/hip/hip_version.h"
        files = [path, clang[1], version_header]
        # Clang lists processors for which the installed device libraries have no code.
        if isa := re.search(r'"([^"]+/oclc_isa_version_)90a\.bc"', steps):
            processors = [name for name in processors if os.path.exists(f"{isa[1]}{name[3:]}.bc")]
            files.append(f"{isa[1]}90a.bc")
        with open(version_header, encoding="utf-8") as header:
            version = ".".join(re.findall(r"#define HIP_VERSION_(?:MAJOR|MINOR|PATCH) +(\d+)", header.read()))
        return cls(
            path=path,
            version=version,
            default_std=standards.default_year(macros),
            root=root,
            processors=tuple(processors),
            locating_flags=tuple(flags),
            lib_dir=lib_dir,
            files=tuple(files),
        )

    def trial(self, flag: str) -> list[str]:
        quick = ["-x", "hip", _ANY_ARCH, "-nogpuinc", "-nogpulib", "-fsyntax-only"]
        return [self.path, *quick, flag, os.devnull, "-Werror=unknown-warning-option"]

    def archs(self) -> Sequence[Arch]:
        return [Amd(name) for name in self.processors]

    def refusal(self, arch: Arch) -> Fault | None:
        if isinstance(arch, Amd) and arch.processor in self.processors:
            return None
        hint = f"it supports {some(self.processors, 99)}; --hipcc names another compiler"
        return Fault(f"{self.path} does not support arch {arch}", hint)

    def library(self, name: str) -> str | None:
        return next(iter(sorted(glob(escape(f"{self.lib_dir}/lib{name}") + ".so*"))), None)

    def runtime(self, *, shared: bool) -> list[str]:
        """HIP has no static runtime."""
        if not (main := self.library("amdhip64")):
            raise UserError(f"{self.lib_dir} has no HIP runtime library", hint=HIP.install_hint)
        return [main]

    def builtin(self, name: str) -> Library:
        found = None if name == "runtime" else self.library(name)
        if name != "runtime" and not found and not os.path.isdir(f"{self.root}/include/{name}"):
            raise NotFound(f"{self.root} has neither lib{name} nor include/{name}")
        return Library((f"{self.root}/include",), (("__HIP_PLATFORM_AMD__", "1"),), (found,) if found else ())

    def rule_for(self, unit: Unit) -> str:
        return "hip_binary" if unit.binary else "hip"

    def arguments(self, unit: Unit, threads: int) -> list[str]:
        args = ["-x", "hip", *self._offload(unit.archs), *OPTIMIZATION[unit.build_type], *code_flags(unit)]
        if unit.std:
            args.append(f"-std={unit.std}")
        if unit.binary:
            args.append("--cuda-device-only")
        elif unit.rdc:
            args.append("-fgpu-rdc")
        args += preprocessor_flags(unit)
        for flag, following in zip(unit.host_flags, [*unit.host_flags[1:], "-"], strict=False):
            # Clang cannot keep -O, or a flag with a separate value, to one side.
            one_sided = flag.startswith("-") and following.startswith("-") and not flag.startswith("-O")
            args += ["-Xarch_host", flag] if one_sided else [flag]
        # hipcc takes any argument that ends like a file for one. Space at the end of a macro's value means nothing.
        return [f"{f} " if f.startswith("-D") and re.search(r"\.\w{1,4}$", f) else f for f in [*args, *unit.flags]]

    def editor_arguments(self, unit: Unit, args: list[str], paths: Paths) -> list[str]:
        return [*_HOST_PASS, *(flag for flag in args if not flag.startswith(_DEVICE_ONLY))]

    def rules(self, launcher: Sequence[str]) -> dict[str, Rule]:
        compile_command = f"$hip_launched $flags {' '.join(LIST_HEADERS)} -c $in -o $out"
        # hipcc cannot write a relocatable object itself, as it adds shared libraries to every other kind of link.
        link_command = (
            "rm -f $out.ar && $hip -fgpu-rdc --hip-link --emit-static-lib $args -o $out.ar"
            " && $cxx -r -nostdlib -Wl,-z,noexecstack,--whole-archive $out.ar -o $out && rm $out.ar"
        )
        return {
            "hip": Rule("HIP", compile_command, PRINTED),
            "hip_binary": Rule("HSACO", compile_command, PRINTED),
            "hip_link": Rule("DLINK", link_command, long_args="@$out.rsp"),
        }

    def device_link(self, request: DeviceLinkRequest, paths: Paths) -> DeviceLink:
        archs = normalize(arch for each in request.objects for arch in each.archs)
        check_features(archs, request.at)
        level = OPTIMIZATION[request.build_type][0]
        args = [*self._offload(archs), level, *self.carried_flags(request), *request.inputs]
        return DeviceLink(Artifact(request.output, request.owner, archs), request.inputs, args, HIP.name, "hip_link")

    def _offload(self, archs: Sequence[Arch]) -> list[str]:
        flags = [*self.locating_flags, *(f"--offload-arch={arch}" for arch in archs)]
        if any(isinstance(arch, Amd) and arch.processor in AMD_GENERIC for arch in archs):
            flags.append("-mcode-object-version=6")
        return flags


def _first_folder(roots: Sequence[str], holding: str, below: str = "") -> str | None:
    libs = ("lib", "lib64", f"lib/{os.uname().machine}-linux-gnu", ".")
    for folder in (f"{root}/{lib}" for root in roots for lib in libs):
        if glob(f"{escape(folder)}/{holding}"):
            return os.path.normpath(f"{folder}/{below}")
    return None
