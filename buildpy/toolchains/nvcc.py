"""nvcc, from a system toolkit, conda or NVIDIA's wheels."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import pairwise

from msgspec import Struct

from buildpy.errors import UserError
from buildpy.gpu.arch import Arch, Nvidia
from buildpy.toolchains import host
from buildpy.toolchains import probe as probing
from buildpy.toolchains.host import Host
from buildpy.toolchains.unit import OPTIMIZATION, Unit

INSTALL_HINT = "install the CUDA toolkit or buildpy's [cuda] extra, or name nvcc with --nvcc"
MOST_THREADS = 8


class Nvcc(Struct, frozen=True):
    path: str
    version: str
    root: str
    host: Host
    gpus: tuple[int, ...]
    keywords: dict[str, tuple[Nvidia, ...]]  # what `all` and `all-major` mean
    include_dirs: tuple[str, ...]
    lib_dirs: tuple[str, ...]
    files: tuple[str, ...]

    @property
    def release(self) -> tuple[int, ...]:
        return tuple(map(int, self.version.split(".")))

    def supports(self, arch: Nvidia) -> bool:
        since = {"": (0,), "a": (12,), "f": (12, 9)}[arch.suffix]
        return arch.number in self.gpus and self.release >= since

    def library(self, name: str, *, static: bool = False, stub: bool = False) -> str | None:
        """A toolkit library by its real path, as the wheels have no unversioned link for -l to find."""
        for folder in self.lib_dirs:
            if os.path.isdir(folder) and folder.endswith("/stubs") == stub:
                pattern = re.escape(f"lib{name}") + (r"\.a" if static else r"\.so(\.[0-9]+)*")
                if found := sorted(entry for entry in os.listdir(folder) if re.fullmatch(pattern, entry)):
                    return f"{folder}/{found[0]}"
        return None

    def runtime(self, *, shared: bool) -> list[str]:
        """The paths and flags with which a host compiler links CUDA objects."""
        main = self.library("cudart") if shared else self.library("cudart_static", static=True)
        if not main:
            raise UserError(f"the toolkit at {self.root} has no runtime library", hint="install the whole toolkit")
        return [*filter(None, [self.library("cudadevrt", static=True)]), main, "-lrt", "-lpthread", "-ldl"]


def candidates(environment: Mapping[str, str]) -> Iterator[str]:
    yield from (f"{environment[name]}/bin/nvcc" for name in ("CUDA_HOME", "CUDA_PATH") if name in environment)
    yield shutil.which("nvcc") or ""
    yield from (f"{folder}/nvidia/cu13/bin/nvcc" for folder in sys.path if folder)
    yield "/usr/local/cuda/bin/nvcc"


def probe(path: str, host_tool: Host, flags: Sequence[str]) -> Nvcc:
    common = [path, f"-ccbin={host_tool.path}", *(flag for flag in flags if "allow-unsupported" in flag), "-x", "cu"]
    dry_run = [*common, "--dryrun", "-c", os.devnull, "-o", "probe.o"]
    (listed, codes), (accepts_host, complaint), (_, every), (_, major) = probing.run_all(
        [
            [path, "--list-gpu-code"],
            [*common, "-E", os.devnull, "-o", os.devnull],
            [*dry_run, "-arch=all"],
            [*dry_run, "-arch=all-major"],
        ]
    )
    if not listed or "sm_" not in codes:
        raise probing.failure(f"{path} does not work as nvcc 12 or newer", codes, INSTALL_HINT)
    if not accepts_host:
        hint = (
            "name a compiler that it supports with --cxx or -DCMAKE_CUDA_HOST_COMPILER=PATH; "
            "or, at your own risk, -DCMAKE_CUDA_FLAGS=-allow-unsupported-compiler"
        )
        raise probing.failure(f"nvcc cannot use {host_tool.id} {host_tool.version} ({host_tool.path})", complaint, hint)
    # The dry run names the real toolkit, whatever wrapper or link `path` is.
    told = dict(re.findall(r"^#\$ (\w+)=(.*)$", every, re.M))
    version = dict(re.findall(r"-D__CUDACC_VER_(\w+)__=(\d+)", every))
    if "_HERE_" not in told or "MAJOR" not in version:
        raise probing.failure(f"{path} does not work as nvcc 12 or newer", every, INSTALL_HINT)
    here = os.path.realpath(told["_HERE_"])
    root = os.path.realpath(told.get("TOP", f"{here}/.."))
    includes = _folders(f"{told.get('INCLUDES', '')} {told.get('SYSTEM_INCLUDES', '')}") or ["/usr/include"]
    libs = _folders(told.get("LIBRARIES", "")) + _folders(shlex.join([f"{root}/lib", f"{root}/lib/stubs"]))
    return Nvcc(
        path=path,
        version=".".join(version[part] for part in ("MAJOR", "MINOR", "BUILD")),
        root=root,
        host=host_tool,
        gpus=tuple(sorted({int(number) for number in re.findall(r"sm_(\d+)", codes)})),
        keywords={"all": _images(every), "all-major": _images(major)},
        include_dirs=tuple(includes),
        lib_dirs=tuple(dict.fromkeys(libs)),
        files=(path, f"{here}/nvcc", f"{here}/ptxas", *host_tool.files),
    )


def _folders(arguments: str) -> list[str]:
    named = (re.sub("^-[IL]", "", word) for word in shlex.split(arguments) if word != "-isystem")
    return [os.path.realpath(folder) for folder in named if os.path.isdir(folder)]


def _images(dry_run: str) -> tuple[Nvidia, ...]:
    found = re.findall(r"kind=(elf|ptx),sm=(\d+)", dry_run)
    return tuple(Nvidia(int(number), "", kind == "elf", kind == "ptx") for kind, number in found)


def gencode(archs: Sequence[Arch]) -> list[str]:
    """Always pairs: -arch=sm_90a would add plain 90 PTX, which rejects Hopper's own instructions."""
    flags = []
    for arch in archs:
        assert isinstance(arch, Nvidia)
        codes = [f"sm_{arch.code}"] * arch.real + [f"compute_{arch.code}"] * arch.ptx
        flags += [f"--generate-code=arch=compute_{arch.code},code={code}" for code in codes]
    return flags


_THREADS = re.compile(r"(?:--threads[= ]|-t[= ]?)([0-9]{1,9})(?: |$)").match
_FORWARDS = re.compile(r"-X\w+|--\w+-options").fullmatch
# nvcc cuts option values at commas, strips one level of backslashes, and hands the rest to a shell.
_SAFE = re.compile(r"[A-Za-z0-9_=+./:@%\w-]*").fullmatch


def _value(text: str) -> str:
    return re.sub(r'([\\,"])', r"\\\1", text)


def _define(text: str) -> str:
    """nvcc puts a define in double quotes, and escapes only the quotes inside it."""
    return "-D" + (text if _SAFE(text) else _value(re.sub(r"([\\$`])", r"\\\1", text)))


def _path(text: str) -> str:
    """In a path nvcc does not honour a backslash, but it does honour quotes."""
    return f'"{text}"' if "," in text else text


def _macro_or_folder(flag: str) -> str:
    return _define(flag[2:]) if flag.startswith("-D") else "-I" + _path(flag[2:])


@cache
def to_host(flag: str) -> str:
    return "-Xcompiler=" + (flag if _SAFE(flag) else _value(shlex.quote(flag)))


def own_flag(flag: str) -> str:
    if flag.startswith("-D"):
        return _define(flag[2:])
    if re.search(r"[$`;|&<>\\]", flag):
        hint = "put it in defines or host_flags, whose text reaches the compiler unchanged"
        raise UserError(f"nvcc would hand '{flag}' to a shell", getattr(flag, "at", None), hint)
    return flag


def _sets_level(flags: Sequence[str]) -> bool:
    """An -O after -Xptxas or the like is that tool's."""
    return any(flag.startswith("-O") and not _FORWARDS(before) for before, flag in pairwise(["", *flags]))


def asked_threads(flags: Sequence[str]) -> int | None:
    """The threads that a user's own flags give nvcc. 0 stands for one on each core."""
    asked = None
    for before, flag, after in zip(["", *flags], flags, [*flags[1:], ""], strict=False):
        found = _THREADS(f"{flag} {after}")
        if found and not _FORWARDS(before):
            asked = int(found[1])
    return asked


def compile_flags(tool: Nvcc, unit: Unit, gencodes: Sequence[str]) -> list[str]:
    flags = ["-x", "cu", "--forward-unknown-to-host-compiler", *gencodes]
    if unit.threads > 1:
        flags.append(f"--threads={unit.threads}")
    level, *rest = OPTIMIZATION[unit.build_type]
    if not (unit.flags and _sets_level(unit.flags)):  # nvcc complains of a second -O
        flags.append(to_host(level) if level == "-Os" else level)
    flags += rest
    if unit.std:
        flags.append(f"-std={unit.std.replace('gnu', 'c')}")
    if unit.rdc and not unit.binary:
        flags.append("-rdc=true")
    flags += map(to_host, host.code_flags(unit))
    plain = unit.macros_and_folders
    flags += plain if _SAFE("".join(plain)) else map(_macro_or_folder, plain)
    for folder in unit.system_include_dirs:
        # The toolkit's own folders are searched anyway, and naming one with -isystem would move it last.
        if folder not in tool.include_dirs:
            # Before CUDA 13 the toolkit's CCCL is found with -I, ahead of any copy given with -isystem.
            vendored = tool.release < (13,) and any(os.path.isdir(f"{folder}/{part}") for part in _CCCL)
            flags += ["-I" + _path(folder)] if vendored else ["-isystem", _path(folder)]
    for header in unit.force_includes:
        flags += ("-include", _path(header))
    if unit.host_flags or unit.flags:
        flags += (*map(to_host, unit.host_flags), *map(own_flag, unit.flags))
    return flags


_CCCL = ("thrust", "cub", "cuda/std")


# The compile flags that bear on nvlink and fatbinary too, alone and with a value.
DEVICE_LINK_FLAGS = (
    r"-G|--device-debug|-lineinfo|--generate-line-info|--?no-compress|-res-usage|--resource-usage",
    r"-Xnvlink|--nvlink-options|-Xfatbin|--?compress-mode",
)


def editor_setup(tool: Nvcc) -> tuple[list[str], list[str]]:
    """What goes before and after `editor_flags` for clang to read CUDA with this toolkit."""
    before = ["-xcuda", f"--cuda-path={tool.root}", "--cuda-host-only", "-nocudalib", "-Wno-unknown-cuda-version"]
    return before, [f"-isystem{folder}" for folder in tool.include_dirs if folder != "/usr/include"]


def editor_flags(unit: Unit) -> list[str]:
    """The same compile as clang would spell it, since clangd rejects nvcc's own flags."""
    flags = [f"-std={unit.std or 'c++17'}", *OPTIMIZATION[unit.build_type], *host.preprocessor_flags(unit)]
    if unit.flags:
        flags += [flag for flag in unit.flags if flag.startswith(("-D", "-U", "-I"))]
    return flags
