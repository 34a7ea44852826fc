"""nvcc, from a system toolkit, conda or NVIDIA's wheels."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise

from buildpy.errors import Place, UserError, some
from buildpy.gpu.arch import Arch, Nvidia, normalize
from buildpy.graph.actions import DEPFILE, Artifact, DeviceLink, Rewrite, Rule
from buildpy.graph.unit import OPTIMIZATION, Unit
from buildpy.store.paths import Paths
from buildpy.toolchains import nvcc_quoting as quoting
from buildpy.toolchains import probe as probing
from buildpy.toolchains.base import Fault, Search
from buildpy.toolchains.caches import SCCACHE, caches_in
from buildpy.toolchains.common_flags import code_flags
from buildpy.toolchains.cuda_toolkit import CudaToolchain
from buildpy.toolchains.gpu_base import DeviceLinkRequest
from buildpy.toolchains.host import HostCxx
from buildpy.toolchains.languages import CUDA

MOST_THREADS = 8
LONGEST_NAME = 200  # bytes. nvcc adds some 55 to it for its temporary files, and a name may have 255.
_RENAMED = {101: 110, 110: 101}
_CCCL = ("thrust", "cub", "cuda/std")
_THREADS = re.compile(r"(?:--threads[= ]|-t[= ]?)([0-9]{1,9})(?: |$)").match
_FORWARDS = re.compile(r"-X\w+|--\w+-options").fullmatch  # the next word is for another tool


class Nvcc(CudaToolchain, frozen=True, kw_only=True):
    gpus: tuple[int, ...]
    keywords: dict[str, tuple[Nvidia, ...]]  # what `all` and `all-major` mean

    # By default ccache looks at nvcc's device pass alone, and misses an edit to host-only code. Depend mode sees it.
    CCACHE_SETTINGS = ("CCACHE_DEPEND=1", "CCACHE_DIRECT=1")
    REPLACES_OBJECTS = False
    DEVICE_LINK_FLAGS = (
        r"-G|--device-debug|-lineinfo|--generate-line-info|--?no-compress|-res-usage|--resource-usage",
        r"-Xnvlink|--nvlink-options|-Xfatbin|--?compress-mode",
    )

    @classmethod
    def candidates(cls, search: Search) -> Iterator[str]:
        environment = search.environment
        yield from (f"{environment[name]}/bin/nvcc" for name in ("CUDA_HOME", "CUDA_PATH") if name in environment)
        yield shutil.which("nvcc") or ""
        yield from (f"{folder}/nvidia/cu13/bin/nvcc" for folder in sys.path if folder)
        yield "/usr/local/cuda/bin/nvcc"

    @classmethod
    def probe(cls, path: str, search: Search) -> "Nvcc":
        host = search.host
        if not isinstance(host, HostCxx):
            raise UserError("nvcc needs a C++ compiler", hint="install g++")
        allowances = [flag for flag in search.flags if "allow-unsupported" in flag]
        common = [path, f"-ccbin={host.path}", *allowances, "-x", "cu"]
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
            raise probing.failure(f"{path} does not work as nvcc 12 or newer", codes, CUDA.install_hint)
        if not accepts_host:
            hint = (
                "name a compiler that it supports with --cxx or -DCMAKE_CUDA_HOST_COMPILER=PATH; "
                "or, at your own risk, -DCMAKE_CUDA_FLAGS=-allow-unsupported-compiler"
            )
            raise probing.failure(f"nvcc cannot use {host.describe()}", complaint, hint)
        # The dry run names the real toolkit, whatever wrapper or link `path` is.
        told = dict(re.findall(r"^#\$ (\w+)=(.*)$", every, re.M))
        version = dict(re.findall(r"-D__CUDACC_VER_(\w+)__=(\d+)", every))
        if "_HERE_" not in told or "MAJOR" not in version:
            raise probing.failure(f"{path} does not work as nvcc 12 or newer", every, CUDA.install_hint)
        here = os.path.realpath(told["_HERE_"])
        root = os.path.realpath(told.get("TOP", f"{here}/.."))
        includes = _folders(f"{told.get('INCLUDES', '')} {told.get('SYSTEM_INCLUDES', '')}") or ["/usr/include"]
        libs = _folders(told.get("LIBRARIES", "")) + _folders(shlex.join([f"{root}/lib", f"{root}/lib/stubs"]))
        return cls(
            path=path,
            version=".".join(version[part] for part in ("MAJOR", "MINOR", "BUILD")),
            default_std=host.default_std,  # nvcc follows its host compiler
            root=root,
            host=host,
            gpus=tuple(sorted({int(number) for number in re.findall(r"sm_(\d+)", codes)})),
            keywords={"all": _images(every), "all-major": _images(major)},
            include_dirs=tuple(includes),
            lib_dirs=tuple(dict.fromkeys(libs)),
            files=(path, f"{here}/nvcc", f"{here}/ptxas", *host.files),
        )

    @classmethod
    def jobserver_environment(cls, path: str) -> dict[str, str]:
        if "--jobserver" not in probing.run([path, "--help"])[1]:
            return {}
        return {"NVCC_APPEND_FLAGS": f"{os.environ.get('NVCC_APPEND_FLAGS', '')} --jobserver".lstrip()}

    def trial(self, flag: str) -> list[str]:
        return [self.path, "-x", "cu", "--dryrun", "-c", flag, os.devnull]

    def archs(self) -> Sequence[Arch]:
        return [Nvidia(number) for number in self.gpus]

    def archs_of_keyword(self, word: str) -> Sequence[Arch]:
        return self.keywords[word]

    def refusal(self, arch: Arch) -> Fault | None:
        assert isinstance(arch, Nvidia)
        cause = f"nvcc {self.version} does not support arch {arch}"
        if arch.number not in self.gpus:
            renamed = "; 101 is called 110 from CUDA 13 on" if _RENAMED.get(arch.number) in self.gpus else ""
            return Fault(cause, f"it supports {some(self.gpus, 99)}{renamed}")
        if arch.suffix == "f" and self.release < (12, 9):
            return Fault(cause, "the suffix f needs CUDA 12.9")
        return None

    def check_selected(self, archs: Sequence[Arch], at: Place) -> None:
        for arch in filter(self.refusal, archs):
            hint = 'the suffix f needs CUDA 12.9; guard it with when: cuda_version >= "12.9"'
            raise UserError(f"nvcc {self.version} cannot compile for {arch}", at, hint)

    def check_source(self, source: str, at: Place) -> None:
        super().check_source(source, at)
        if "," in source.rpartition("/")[2]:
            raise UserError(f"nvcc cannot compile '{source}', whose name has a comma", at, "rename the file")
        if len(os.fsencode(source.rpartition("/")[2])) > LONGEST_NAME:
            cause = f"nvcc cannot compile '{source}', whose name is over {LONGEST_NAME} bytes"
            raise UserError(cause, at, "rename the file")

    def threads(self, unit: Unit, budget: int) -> int:
        """nvcc can compile a source's archs side by side."""
        archs, asked = len(unit.archs), _asked_threads(unit.flags)
        if asked is not None:
            return min(asked or archs, archs)
        # Only a stated need can lower the threads, so that other commands are the same on every machine.
        fitting = max(budget // unit.memory, 1) if unit.memory else MOST_THREADS
        return min(archs, MOST_THREADS, fitting)

    def rule_for(self, unit: Unit) -> str:
        if not unit.binary:
            return "cuda"
        return "cuda_ptx" if isinstance(unit.archs[0], Nvidia) and unit.archs[0].ptx else "cuda_binary"

    def arguments(self, unit: Unit, threads: int) -> list[str]:
        args = ["-x", "cu", "--forward-unknown-to-host-compiler", *gencode(unit.archs)]
        if threads > 1 and _asked_threads(unit.flags) is None:  # nvcc warns of a second --threads
            args.append(f"--threads={threads}")
        level, *rest = OPTIMIZATION[unit.build_type]
        if not _sets_level(unit.flags):  # and of a second -O
            args.append(quoting.to_host(level) if level == "-Os" else level)
        args += rest
        if unit.std:
            args.append(f"-std={unit.std.replace('gnu', 'c')}")
        if unit.rdc and not unit.binary:
            args.append("-rdc=true")
        args += map(quoting.to_host, code_flags(unit))
        args += map(quoting.define, unit.defines)
        args += map(quoting.include_dir, unit.include_dirs)
        for folder in unit.system_include_dirs:
            # The toolkit's own folders are searched anyway, and naming one with -isystem would move it last.
            if folder not in self.include_dirs:
                # Before CUDA 13 the toolkit's CCCL is found with -I, ahead of any copy given with -isystem.
                vendored = self.release < (13,) and any(os.path.isdir(f"{folder}/{part}") for part in _CCCL)
                args += [quoting.include_dir(folder)] if vendored else ["-isystem", quoting.path(folder)]
        for header in unit.force_includes:
            args += ("-include", quoting.path(header))
        args += map(quoting.to_host, unit.host_flags)
        args += map(quoting.own_flag, unit.flags)
        return args

    def with_response_file(self, unit: Unit, path: str) -> Unit:
        """nvcc's own option files do not help, as it writes their contents out again for the host compiler."""
        return self.host.with_response_file(unit, path)

    def program(self, paths: Paths) -> list[str]:
        return [paths.program(self.path), f"-ccbin={paths.program(self.host.path)}"]

    def rules(self, launcher: Sequence[str]) -> dict[str, Rule]:
        start = "$cuda_launched $flags -MD -MF $out.d"
        source = "-c $in"
        if self._anchor(launcher):  # the seed keeps the symbols of each object apart, as the source's name would
            source = "--frandom-seed=$out -include '\"'$in'\"' -c $cuda_anchor"
        return {
            "cuda": Rule("NVCC", f"{start} {source} -o $out", DEPFILE),
            "cuda_binary": Rule("CUBIN", f"{start} -cubin $in -o $out", DEPFILE),
            "cuda_ptx": Rule("PTX", f"{start} -ptx $in -o $out", DEPFILE),
            "cuda_link": Rule("DLINK", "$cuda -dlink $args -o $out", long_args="--options-file $out.rsp"),
            "cuda_unmark": Rule("OBJCOPY", "objcopy --rename-section=__nv_module_id=.rodata.module_id $in $out"),
        }

    def variables(self, launcher: Sequence[str], paths: Paths) -> dict[str, list[str]]:
        variables = super().variables(launcher, paths)
        if anchor := self._anchor(launcher):
            variables["cuda_anchor"] = [paths(anchor)]
            if self.host.id == "gcc":
                variables["cuda_launched"].append("-Xcompiler=-fno-working-directory")
        return variables

    def _anchor(self, launcher: Sequence[str]) -> str | None:
        """A file to name as the source, so that a second checkout hits sccache's cache.

        nvcc hands its source's absolute path to the steps that sccache hashes. So nvcc is given a header of the toolkit
        as its source, one that it has read already, and the real source is included.
        """
        if SCCACHE not in caches_in(launcher) or self.release < (12, 9):  # the first with --frandom-seed
            return None
        return next(filter(os.path.isfile, (f"{folder}/vector_types.h" for folder in self.include_dirs)), None)

    def device_link(self, request: DeviceLinkRequest, paths: Paths) -> DeviceLink:
        _refuse_mixed_family(request)
        # nvlink makes machine code alone; the PTX stays in the objects.
        archs = normalize(
            Nvidia(a.number, a.suffix) for each in request.objects for a in each.archs if isinstance(a, Nvidia)
        )
        args = [*gencode(archs), "-Xcompiler=-fPIC", *map(quoting.own_flag, self.carried_flags(request))]
        args += [f"-L{paths(folder)}" for folder in self.lib_dirs if not folder.endswith("/stubs")]
        output = Artifact(request.output, request.owner, archs)
        return DeviceLink(output, request.inputs, [*args, *request.inputs], CUDA.name, "cuda_link")

    def for_installing(self, linked: DeviceLink, output: str) -> Rewrite:
        """nvlink passes over the objects that one section names, which would hide them from a user's device link."""
        made = linked.output
        return Rewrite(Artifact(output, made.owner, made.archs), [made.path], [], CUDA.name, "cuda_unmark")


def _folders(arguments: str) -> list[str]:
    named = (re.sub("^-[IL]", "", word) for word in shlex.split(arguments) if word != "-isystem")
    return [os.path.realpath(folder) for folder in named if os.path.isdir(folder)]


def _images(dry_run: str) -> tuple[Nvidia, ...]:
    found = re.findall(r"kind=(elf|ptx),sm=(\d+)", dry_run)
    return tuple(Nvidia(int(number), "", kind == "elf", kind == "ptx") for kind, number in found)


@cache
def gencode(archs: tuple[Arch, ...]) -> tuple[str, ...]:
    """Always pairs: -arch=sm_90a would add plain 90 PTX, which rejects Hopper's own instructions."""
    flags = []
    for arch in archs:
        assert isinstance(arch, Nvidia)
        if arch.real:
            flags.append(f"--generate-code=arch=compute_{arch.code},code=sm_{arch.code}")
        if arch.ptx:
            flags.append(f"--generate-code=arch=compute_{arch.code},code=compute_{arch.code}")
    return tuple(flags)


def _sets_level(flags: Sequence[str]) -> bool:
    """An -O after -Xptxas or the like is that tool's."""
    return bool(flags) and any(
        flag.startswith("-O") and not _FORWARDS(before) for before, flag in pairwise(["", *flags])
    )


def _asked_threads(flags: Sequence[str]) -> int | None:
    """The threads that a user's own flags give nvcc. 0 stands for one on each core."""
    asked = None
    for index, flag in enumerate(flags):
        found = _THREADS(" ".join(flags[index : index + 2])) if flag.startswith(("-t", "--t")) else None
        if found and not (index and _FORWARDS(flags[index - 1])):
            asked = int(found[1])
    return asked


def _refuse_mixed_family(request: DeviceLinkRequest) -> None:
    """nvlink would put 100a code into the 100f image, which the rest of the family then fails to run."""
    objects = request.objects
    family = {a.number: each for each in objects for a in each.archs if isinstance(a, Nvidia) and a.suffix == "f"}
    for each in objects:
        codes = {(arch.number, arch.suffix) for arch in each.archs if isinstance(arch, Nvidia)}
        for number in sorted(family):
            if (number, "a") in codes and (number, "f") not in codes:
                first, second = each.source, family[number].source
                cause = f"'{request.owner}' cannot device-link {first} ({number}a) with {second} ({number}f)"
                raise UserError(cause, request.at, "give both the same suffix, or turn rdc off for one of them")
