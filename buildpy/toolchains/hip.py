"""hipcc, amdclang++ or clang++, as the HIP compiler."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from glob import escape, glob

from msgspec import Struct

from buildpy.errors import UserError
from buildpy.gpu.arch import AMD_GENERIC, Amd, Arch
from buildpy.toolchains import host
from buildpy.toolchains import probe as probing
from buildpy.toolchains.unit import OPTIMIZATION, Unit

INSTALL_HINT = "install ROCm's hipcc, or name hipcc, amdclang++ or clang++ with --hipcc"
# Where CUDA is installed too, hipcc would run nvcc.
ENVIRONMENT = {"HIP_PLATFORM": "amd"}
# Clang's depfile covers only the host pass. This makes every pass print its headers, for `deps = msvc`.
# Not by -Xclang, which would stop sccache from caching the compile.
LIST_HEADERS = ("-Xpreprocessor", "--show-includes", "-Xpreprocessor", "-sys-header-deps")
# With rdc, machine code is made at the device link. These compile flags bear on that, alone and with a value.
DEVICE_LINK_FLAGS = (
    r"-O\w*|-m(no-)?(cumode|wavefrontsize64|tgsplit)|--offload-compress",
    r"-mllvm|-Xoffload-linker|-mcode-object-version",
)


class Hip(Struct, frozen=True):
    path: str
    version: str
    root: str
    processors: tuple[str, ...]
    locating_flags: tuple[str, ...]  # where the runtime and the device libraries are
    lib_dir: str
    files: tuple[str, ...]

    def library(self, name: str) -> str | None:
        return next(iter(sorted(glob(escape(f"{self.lib_dir}/lib{name}") + ".so*"))), None)

    def runtime(self, *, shared: bool) -> list[str]:
        """What a host compiler links HIP objects with. HIP has no static runtime."""
        if not (main := self.library("amdhip64")):
            raise UserError(f"{self.lib_dir} has no HIP runtime library", hint=INSTALL_HINT)
        return [main]


def candidates(environment: Mapping[str, str]) -> Iterator[str]:
    names = ("hipcc", "amdclang++")
    if "ROCM_PATH" in environment:
        yield from (f"{environment['ROCM_PATH']}/bin/{name}" for name in names)
    yield from (shutil.which(name) or "" for name in names)
    yield from (f"/opt/rocm/bin/{name}" for name in names)


def probe(path: str, environment: Mapping[str, str]) -> Hip:
    real = os.path.realpath(path)
    above = [os.path.normpath(real + "/.." * levels) for levels in (2, 3, 4)]
    roots = [*filter(None, [environment.get("ROCM_PATH")]), *above, "/opt/rocm", "/usr"]
    root = next((root for root in roots if os.path.isfile(f"{root}/include/hip/hip_version.h")), None)
    lib_dir = _first_folder([root or ""], "libamdhip64.so*")
    if not root or not lib_dir:
        raise probing.failure(
            f"no HIP runtime is installed for {path}", "no hip_version.h or libamdhip64", INSTALL_HINT
        )
    flags = []
    if "hipcc" not in os.path.basename(path):  # hipcc adds these itself
        flags.append(f"--rocm-path={root}")
        if bitcode := environment.get("HIP_DEVICE_LIB_PATH") or _first_folder(
            roots, "amdgcn/bitcode", "amdgcn/bitcode"
        ):
            flags.append(f"--rocm-device-lib-path={bitcode}")
    # Without an arch, hipcc looks for a GPU. gfx90a is known to every HIP compiler.
    works, steps = probing.run(
        [path, *flags, "--offload-arch=gfx90a", "-x", "hip", "-###", "-c", os.devnull], ENVIRONMENT
    )
    clang = re.search(r'^ "([^"]+)" "-cc1"', steps, re.M)
    if not works or not clang or "error:" in steps:
        hint = f"{INSTALL_HINT}; ROCM_PATH and HIP_DEVICE_LIB_PATH say where its libraries are"
        raise probing.failure(f"{path} does not work as a HIP compiler", steps, hint)
    _, listed = probing.run([clang[1], "--target=amdgcn-amd-amdhsa", "-nogpulib", "--print-supported-cpus"])
    processors = re.findall(r"^\s+(gfx\S+)", listed, re.M)
    files = [path, clang[1], f"{root}/include/hip/hip_version.h"]
    # Clang lists processors for which the installed device libraries have no code.
    if isa := re.search(r'"([^"]+/oclc_isa_version_)90a\.bc"', steps):
        processors = [name for name in processors if os.path.exists(f"{isa[1]}{name[3:]}.bc")]
        files.append(f"{isa[1]}90a.bc")
    with open(files[2], encoding="utf-8") as header:
        version = ".".join(re.findall(r"#define HIP_VERSION_(?:MAJOR|MINOR|PATCH) +(\d+)", header.read()))
    return Hip(path, version, root, tuple(processors), tuple(flags), lib_dir, tuple(files))


def _first_folder(roots: Sequence[str], holding: str, below: str = "") -> str | None:
    folders = (
        f"{root}/{lib}" for root in roots for lib in ("lib", "lib64", f"lib/{os.uname().machine}-linux-gnu", ".")
    )
    return next(
        (os.path.normpath(f"{folder}/{below}") for folder in folders if glob(f"{escape(folder)}/{holding}")), None
    )


def offload(tool: Hip, archs: Sequence[Arch]) -> list[str]:
    generic = any(isinstance(arch, Amd) and arch.processor in AMD_GENERIC for arch in archs)
    return [*tool.locating_flags, *(f"--offload-arch={arch}" for arch in archs), *["-mcode-object-version=6"] * generic]


def compile_flags(unit: Unit, offloads: Sequence[str]) -> list[str]:
    flags = ["-x", "hip", *offloads, *OPTIMIZATION[unit.build_type], *host.code_flags(unit)]
    if unit.std:
        flags.append(f"-std={unit.std}")
    if unit.binary:
        flags.append("--cuda-device-only")
    elif unit.rdc:
        flags.append("-fgpu-rdc")
    flags += host.preprocessor_flags(unit)
    for flag, following in zip(unit.host_flags, [*unit.host_flags[1:], "-"], strict=False):
        # Clang cannot keep -O, or a flag with a separate value, to one side.
        one_sided = flag.startswith("-") and following.startswith("-") and not flag.startswith("-O")
        flags += ["-Xarch_host", flag] if one_sided else [flag]
    # hipcc takes any argument that ends like a file for one. Space at the end of a macro's value means nothing.
    return [f"{f} " if f.startswith("-D") and re.search(r"\.\w{1,4}$", f) else f for f in [*flags, *unit.flags]]
