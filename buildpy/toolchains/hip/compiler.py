"""hipcc, amdclang++ or clang++, as the HIP compiler."""

import os
import re
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from buildpy.builddir.paths import Paths
from buildpy.errors import NotFound, UserError, some
from buildpy.gpu.arch import AMD_GENERIC, Amd, Arch, check_features, normalize
from buildpy.graph.actions import HOST, PRINTED, WATCH, Artifact, DeviceLink, Flags, Rule
from buildpy.graph.unit import OPTIX_IR, Unit
from buildpy.staleness import tracked
from buildpy.system import probe as probing
from buildpy.toolchains import caches, clang_offload, standards
from buildpy.toolchains.base import Fault, Search
from buildpy.toolchains.common_flags import code_flags, preprocessor_flags
from buildpy.toolchains.gpu_base import DeviceLinkRequest, GpuToolchain, Library
from buildpy.toolchains.hip import division
from buildpy.toolchains.languages import HIP
from buildpy.toolchains.machine import this_cpu
from buildpy.toolchains.pieces import Division, Piece

# Without an arch, hipcc looks for a GPU. Every HIP compiler knows this one.
_ANY_ARCH = "--offload-arch=gfx90a"
_DEVICE_ONLY = ("--offload-arch=", "--cuda-device-only", "-mcode-object-version=", "--rocm-device-lib-path=")
# Older HIP headers use the wavefront's size on the host, where newer versions of clang leave it undefined.
_HOST_PASS = ("--cuda-host-only", "-nogpulib", "-Wno-macro-redefined", "-D__AMDGCN_WAVEFRONT_SIZE=64")
_VERSION_HEADER = "include/hip/hip_version.h"
_RUNTIME_NAMES = ("runtime", "host", "device", "amdhip64")  # the link adds the runtime itself
_NEW_DRIVER = "--offload-new-driver"  # the default from clang 23
# sccache-dist would send a compile out without the files that it needs, and drop the flag that takes in the device
# code. It keeps a compile here if any argument is -v. As the name of a last include folder, that does nothing.
_NOT_DISTRIBUTED = ("-idirafter", "-v")
_WAVEFRONT_SIZE = "__AMDGCN_WAVEFRONT_SIZE"  # clang 22 no longer defines it, and HIP's headers before 7 need it
_WAVEFRONT_HEADER = f"""\
#pragma clang system_header
#if defined({_WAVEFRONT_SIZE})
#elif defined(__GFX10__) || defined(__GFX11__) || defined(__GFX12__)
#define {_WAVEFRONT_SIZE} 32
#else
#define {_WAVEFRONT_SIZE} 64
#endif
""".encode()


class Hip(GpuToolchain, frozen=True, kw_only=True):
    processors: tuple[str, ...]
    locating_flags: tuple[str, ...]  # where the runtime and the device libraries are
    lib_dir: str
    has_new_driver: bool = False
    lacks_wavefront_size: bool = False
    openmp_library: str = ""
    cross_cpu: str = ""

    ID = "clang"
    LANGUAGE = HIP
    UNTRACKABLE = clang_offload.UNTRACKABLE
    ENVIRONMENT = {"HIP_PLATFORM": "amd"}  # where CUDA is installed too, hipcc would run nvcc
    VARIABLES = (  # hipcc may be a script
        *(*GpuToolchain.VARIABLES, "CPLUS_INCLUDE_PATH", "HIPCC_COMPILE_FLAGS_APPEND", "HIPCC_LINK_FLAGS_APPEND"),
        *("HIP_CLANG_PATH", "HIP_PATH", "ROCM_PATH", "HIP_ROCCLR_HOME", "HIP_LIB_PATH", "HIP_COMPILE_CXX_AS_HIP"),
        *("HIP_DEVICE_LIB_PATH", "DEVICE_LIB_PATH", "HIP_CLANG_HCC_COMPAT_MODE", "HIP_CLANG_LAUNCHER"),
    )
    # Depend mode would trust a list of the host pass's headers. A compile of preprocessed text would lose the flag
    # that takes in the device code.
    CCACHE_SETTINGS = ("CCACHE_NODEPEND=1", "CCACHE_CPP2=1")
    DIVIDES = True
    REPLACES_OBJECTS = True
    REGISTRATION = "__hipRegister"
    DEVICE_LINK_FLAGS = (  # with rdc, machine code is made at the device link
        r"-O\w*|-m(no-)?(cumode|wavefrontsize64|tgsplit)|--offload-compress|--(no-)?offload-new-driver|-f(no-)?offload-lto",
        r"-mllvm|-Xoffload-linker|-mcode-object-version",
    )

    @classmethod
    def candidates(cls, search: Search) -> Iterator[str]:
        names = ("hipcc", "amdclang++")
        if folder := search.environment.get("ROCM_PATH"):
            yield from (f"{folder}/bin/{name}" for name in names)
            if not tracked.is_file(f"{folder}/{_VERSION_HEADER}"):  # another would not be the ROCm that was asked for
                hint = "name the compiler with --hipcc; or correct the variable, and configure with --fresh"
                raise UserError(f"ROCM_PATH is {folder}, which holds neither bin/hipcc nor HIP's headers", hint=hint)
        yield from (tracked.which(name) or "" for name in names)
        yield from (f"/opt/rocm/bin/{name}" for name in names)

    @classmethod
    def probe(cls, path: str, search: Search) -> "Hip":
        def ask(*commands: list[str]) -> list[tuple[bool, str]]:
            return probing.run_all(commands, cls.ENVIRONMENT, with_errors=True)

        environment, bare = search.environment, [_ANY_ARCH, "-x", "hip", "-nogpuinc", "-nogpulib"]
        (_, steps), (_, macros) = ask(
            [path, *bare, "-###", "-c", os.devnull], [path, *bare, "--cuda-device-only", "-E", "-dM", os.devnull]
        )
        # A script, such as the hipcc of pip's rocm-sdk, may lie far from the clang that it starts.
        programs = [tracked.realpath(each) for each in (path, clang_offload.front_end(steps)) if each]
        above = [os.path.normpath(each + "/.." * up) for each in programs for up in (2, 3, 4)]
        roots = [*filter(None, [environment.get("ROCM_PATH")]), *above, "/opt/rocm", "/usr"]
        root = next((root for root in roots if tracked.is_file(f"{root}/{_VERSION_HEADER}")), None)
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
        start = [path, *flags, _ANY_ARCH, "-x", "hip", "-###", "-c", os.devnull]
        (works, steps), (_, rdc_steps) = ask(start, [*start, "-fgpu-rdc"])
        clang = clang_offload.front_end(steps)
        if not works or not clang:
            hint = f"{HIP.install_hint}; ROCM_PATH and HIP_DEVICE_LIB_PATH say where its libraries are"
            raise probing.failure(f"{path} does not work as a HIP compiler", steps, hint)
        clang_offload.check_helpers(path, steps)
        _, listed = ask([clang, "--target=amdgcn-amd-amdhsa", "-nogpulib", "--print-supported-cpus"])[0]
        processors = re.findall(r"^\s+(gfx\S+)", listed, re.M)
        files = [path, clang, f"{root}/{_VERSION_HEADER}"]
        # Clang lists processors for which the installed device libraries have no code.
        if isa := re.search(r'"([^"]+/oclc_isa_version_)90a\.bc"', steps):
            processors = [name for name in processors if tracked.exists(f"{isa[1]}{name[3:]}.bc")]
            files.append(f"{isa[1]}90a.bc")
        with open(f"{root}/{_VERSION_HEADER}", encoding="utf-8") as header:
            version = ".".join(re.findall(r"#define HIP_VERSION_(?:MAJOR|MINOR|PATCH) +(\d+)", header.read()))
        if "__clang_hip_runtime_wrapper.h" not in steps:  # it found no share/hip/version, and assumes HIP 3.5
            flags.append(f"--hip-version={version}")
        # Clang looks in ROCm's headers after the system's, so those of a distribution's HIP would win.
        if root != "/usr" and tracked.is_dir("/usr/include/hip"):
            flags.append(f"-isystem{root}/include")
        return cls(
            path=path,
            version=version,
            default_std=standards.default_year(macros),
            root=root,
            processors=tuple(processors),
            locating_flags=tuple(flags),
            lib_dir=lib_dir,
            files=tuple(files),
            has_new_driver=_NEW_DRIVER in rdc_steps,
            lacks_wavefront_size="__AMDGCN__" in macros
            and _WAVEFRONT_SIZE not in macros
            and int(version.split(".")[0]) < 7,
            openmp_library=clang_offload.openmp_library_of(clang),
            cross_cpu=search.cross_cpu,
        )

    def trial(self, flag: str) -> list[str]:
        quick = ["-x", "hip", _ANY_ARCH, "-nogpuinc", "-nogpulib", "-fsyntax-only"]
        return [self.path, *quick, flag, os.devnull, "-Werror=unknown-warning-option"]

    def archs(self) -> Sequence[Arch]:
        return [Amd(name) for name in self.processors]

    def refusal(self, arch: Arch) -> Fault | None:
        if self.cross_cpu:
            return Fault(f"HIP cannot be cross-compiled for {self.cross_cpu}", "leave AMD's archs out of --archs")
        if isinstance(arch, Amd) and arch.processor in self.processors:
            return None
        hint = f"it supports {some(self.processors, 99)}; --hipcc names another compiler"
        return Fault(f"{self.path} does not support arch {arch}", hint)

    def library(self, name: str) -> str | None:
        return next(iter(tracked.matching(self.lib_dir, f"lib{name}.so*")), None)

    def runtime(self, *, shared: bool) -> list[str]:
        """HIP has no static runtime."""
        if not (main := self.library("amdhip64")):
            raise UserError(f"{self.lib_dir} has no HIP runtime library", hint=HIP.install_hint)
        return [main]

    @property
    def cpu(self) -> str:
        return self.cross_cpu or this_cpu()  # a cross build refuses all its archs, so it compiles nothing

    def openmp_runtime(self) -> list[str]:
        return [self.openmp_library] if self.openmp_library else []

    def builtin(self, name: str) -> Library:
        # The library of include/miopen is libMIOpen.so.
        entries = () if name in _RUNTIME_NAMES else tracked.names_in(self.lib_dir)
        stems = (entry[3:].partition(".so")[0] for entry in entries if entry.startswith("lib"))
        alike = [name, *(stem for stem in stems if stem.lower() == name.lower())]
        found = None if name in _RUNTIME_NAMES else next(filter(None, map(self.library, alike)), None)
        if name not in _RUNTIME_NAMES and not found and not tracked.is_dir(f"{self.root}/include/{name}"):
            raise NotFound(f"{self.root} has neither lib{name} nor include/{name}")
        return Library((f"{self.root}/include",), (("__HIP_PLATFORM_AMD__", "1"),), (found,) if found else ())

    def cmake_variables(self) -> dict[str, str]:
        """Name an arch, or HIP's CMake package would look for a GPU.

        `without_offload_flags` removes it from the answer.
        """
        return {"GPU_TARGETS": "gfx90a", "AMDGPU_TARGETS": "gfx90a", "HIP_PLATFORM": "amd", "ROCM_PATH": self.root}

    def rule_for(self, unit: Unit) -> str:
        return "hip_binary" if unit.binary else "hip"

    def arguments(self, unit: Unit, threads: int) -> list[str]:
        if unit.form == OPTIX_IR:
            raise UserError("OptiX IR is made from CUDA sources alone", hint="leave this HIP source out")
        args = [
            "-x",
            "hip",
            *self._offload(unit.archs),
            *clang_offload.optimization(unit.build_type),
            *code_flags(unit),
        ]
        if unit.std:
            args.append(f"-std={unit.std}")
        if unit.binary:
            args.append("--cuda-device-only")
        elif unit.rdc:
            args.append("-fgpu-rdc")
        args += preprocessor_flags(unit)
        args += clang_offload.host_side(unit.host_flags, self.openmp_library)
        if self.lacks_wavefront_size and "-mwavefrontsize64" in unit.flags:
            args.append(f"-D{_WAVEFRONT_SIZE}=64")
        # hipcc takes any argument that ends like a file for one. Space at the end of a macro's value means nothing.
        return [f"{f} " if f.startswith("-D") and re.search(r"\.\w{1,4}$", f) else f for f in [*args, *unit.flags]]

    def arguments_to_divide(self, unit: Unit) -> list[str]:
        pairs = zip(["", *unit.flags], unit.flags, strict=False)
        flags = [flag for before, flag in pairs if not re.match(r"-[DUI].", flag) or re.match(r"-X|-mllvm$", before)]
        bare = replace(unit, defines=(), include_dirs=(), system_include_dirs=(), force_includes=(), flags=flags)
        return list(map(str.__str__, self.arguments(bare, 1)))

    def divide(self, args: Sequence[str], archs: Sequence[Arch]) -> Division:
        """Ask the compiler. It runs in /, so that a flag which needs a relative path always keeps a compile whole."""
        for name in self.VARIABLES:
            tracked.depend_on_variable(name)

        def ask(commands: Sequence[Sequence[str]]) -> list[tuple[bool, str]]:
            return probing.run_all([[self.path, *each] for each in commands], self.ENVIRONMENT, "/", with_errors=True)

        return division.divide(args, list(map(str, archs)), ask)

    def flags_of(self, piece: Piece, whole: Flags) -> Flags:
        if not piece.side:
            return replace(whole, rule="hip_join", args=[], implicit=())
        rule = "hip_host" if piece.side == HOST else "hip_device"
        return replace(whole, rule=rule, args=division.arguments_of(piece.side, piece.flags, whole.args))

    def without_archs(self, args: Sequence[str]) -> list[str]:
        return [each for each in args if not each.startswith(division.ARCH)]

    def editor_arguments(self, unit: Unit, args: list[str], paths: Paths) -> list[str]:
        return [*_HOST_PASS, *(flag for flag in args if not flag.startswith(_DEVICE_ONLY))]

    def variables(self, launcher: Sequence[str], paths: Paths) -> dict[str, list[str]]:
        variables = super().variables(launcher, paths)
        variables["hip_launched"] += self._wavefront_flags(paths)
        if caches.SCCACHE in caches.caches_in([*launcher, self.path]):
            variables["hip_launched"] += _NOT_DISTRIBUTED
        return variables

    def direct(self, paths: Paths) -> list[str]:
        return super().direct(paths) + self._wavefront_flags(paths)

    def _wavefront_flags(self, paths: Paths) -> list[str]:
        return ["-include", paths.state("tools/wavefront.h")] if self.lacks_wavefront_size else []

    def support_files(self, paths: Paths) -> dict[str, bytes]:
        return {paths.layout.state("tools/wavefront.h"): _WAVEFRONT_HEADER} if self.lacks_wavefront_size else {}

    def rules(self, launcher: Sequence[str]) -> dict[str, Rule]:
        compile_command = (
            f"{WATCH}$hip_launched $flags {clang_offload.OWN_ID} {clang_offload.LIST_HEADERS} -c $source -o $out"
        )
        part_command = compile_command.replace(clang_offload.OWN_ID, "$args")
        # hipcc cannot write a relocatable object itself, as it adds shared libraries to every other kind of link.
        link_command = (
            f"rm -f $out.ar && {WATCH}$hip -fgpu-rdc --hip-link --emit-static-lib $args -o $out.ar"
            f" && {WATCH}$cxx -r -nostdlib -Wl,-z,noexecstack,--whole-archive $out.ar -o $out && rm $out.ar"
        )
        return {
            "hip": Rule("HIP", compile_command, PRINTED),
            "hip_binary": Rule("HSACO", compile_command, PRINTED),
            "hip_device": Rule("HIP[$side]", part_command, PRINTED),
            "hip_host": Rule("HIP", part_command, PRINTED),
            "hip_join": Rule("BUNDLE", f"{WATCH}$args", PRINTED),
            "hip_link": Rule("DLINK", link_command, long_args="@$out.rsp"),
            # With the new driver, --emit-static-lib only makes an archive, and links no device code.
            "hip_link_new": Rule(
                "DLINK", f"{WATCH}$hip -fgpu-rdc --hip-link -no-hip-rt -r $args -o $out", "", "@$out.rsp"
            ),
        }

    def device_link(self, request: DeviceLinkRequest, paths: Paths) -> DeviceLink:
        archs = normalize(arch for each in request.objects for arch in each.archs)
        check_features(archs, request.at)
        level = clang_offload.optimization(request.build_type)[:1]
        carried = self.carried_flags(request)
        drivers = [flag for flag in carried if flag.endswith("offload-new-driver")]
        if len(drivers) > 1:
            cause = f"'{request.owner}' would device-link objects of clang's old and new offload drivers"
            raise UserError(cause, request.at, f"give all of them {drivers[0]}")
        is_new = drivers == [_NEW_DRIVER] if drivers else self.has_new_driver
        args = [*self._offload(archs), *level, *carried, *request.inputs]
        output = Artifact(request.output, request.owner, archs)
        return DeviceLink(output, request.inputs, args, HIP.name, "hip_link_new" if is_new else "hip_link")

    def _offload(self, archs: Sequence[Arch]) -> list[str]:
        flags = [*self.locating_flags, *(f"--offload-arch={arch}" for arch in archs)]
        if any(isinstance(arch, Amd) and arch.processor in AMD_GENERIC for arch in archs):
            flags.append("-mcode-object-version=6")
        return flags


def _first_folder(roots: Sequence[str], holding: str, below: str = "") -> str | None:
    libs = ("lib", "lib64", f"lib/{os.uname().machine}-linux-gnu", ".")
    for folder in (f"{root}/{lib}" for root in roots for lib in libs):
        if tracked.matching(folder, holding):
            return os.path.normpath(f"{folder}/{below}")
    return None


def without_offload_flags(flags: Sequence[str]) -> list[str]:
    """Remove the HIP compiler's flags, which a CMake package that uses hip::device mixes into its others."""
    text = re.sub(r"\0-x\0?hip(?=\0|$)|\0-mllvm\0[^\0]*", "", "\0".join(["", *flags]))
    offload = re.compile(r"--hip-|--offload-arch=|--cuda-gpu-arch=|-fhip-|--rocm-|.*clang_rt\.builtins|.*-NOTFOUND$")
    return [flag for flag in text.split("\0")[1:] if not offload.match(flag)]
