"""nvcc, from a system toolkit, conda or NVIDIA's wheels."""

import os
import re
import sys
from collections.abc import Container, Iterator, Sequence

from msgspec.structs import replace

from buildpy.builddir.paths import Paths
from buildpy.errors import Place, UserError, place_of, some
from buildpy.gpu.arch import Arch, Nvidia, normalize
from buildpy.graph.actions import DEPFILE, WATCH, Artifact, DeviceLink, Rewrite, Rule
from buildpy.graph.unit import DEV, FATBIN, OPTIMIZATION, OPTIX_IR, Unit
from buildpy.staleness import tracked
from buildpy.system import probe as probing
from buildpy.toolchains import standards
from buildpy.toolchains.base import Fault, Run, Search
from buildpy.toolchains.caches import SCCACHE, caches_in
from buildpy.toolchains.common_flags import code_flags, folder_for_kept_files, keeps_files, lowering_runs
from buildpy.toolchains.cuda import nvcc_layout
from buildpy.toolchains.cuda import nvcc_quoting as quoting
from buildpy.toolchains.cuda.nvcc_flags import (
    APPENDED,
    LTO,
    PREPENDED,
    asked_runtime,
    asked_threads,
    fit_for_host,
    gencode,
    sets_code_level,
    sets_device_level,
    sets_level,
    with_joined_macros,
)
from buildpy.toolchains.cuda.toolkit import CudaToolchain
from buildpy.toolchains.gpu_base import DeviceLinkRequest
from buildpy.toolchains.host.compiler import HostCxx
from buildpy.toolchains.languages import CUDA
from buildpy.toolchains.machine import cpu_of_library, target_flags

MAX_THREADS = 8
MAX_NAME = 200  # bytes. nvcc adds some 55 to it for its temporary files, and a name may have 255.
_KEEPING = "_keeping"  # the suffix of the rules for --keep
_FOR_LTO = "cuda_for_lto"
_FOR_PTXAS = ("(?!)", "-Xptxas|--ptxas-options")  # as DEVICE_LINK_FLAGS
_NO_DEVICE_CODE = "-fdevice-syntax-only"
_RENAMED = {101: 110, 110: 101}
_CCCL = ("thrust", "cub", "cuda/std")
_HOME_VARIABLES = ("CUDA_HOME", "CUDA_PATH", "CUDAToolkit_ROOT")
# nvlink wants libnvvm.so in lib64/ beside libdevice/. The wheels (13.0 to 13.5) keep it elsewhere, under another name.
_WITH_NVVM = (
    "mkdir -p $out.nvvm/lib64 && ln -sf $cuda_nvvm $out.nvvm/lib64/libnvvm.so"
    " && ln -sfn $cuda_libdevice $out.nvvm/libdevice"
    f' && {WATCH}PATH=$cuda_bin:"$$PATH" $cuda --dont-use-profile -ldir $out.nvvm/libdevice'
)


class Nvcc(CudaToolchain, frozen=True, kw_only=True):
    gpus: tuple[int, ...]
    keywords: dict[str, tuple[Nvidia, ...]]  # what `all` and `all-major` mean
    newest_std: int = 2020
    compiles_fast: bool = False  # it has -Ofc
    bin_dir: str = ""
    nvvm_library: str = ""
    machine_flags: tuple[str, ...] = ()
    prepended: str | None = None  # NVCC_PREPEND_FLAGS without its -ccbin, if it had one

    # By default ccache looks at nvcc's device pass alone, and misses an edit to host-only code. Depend mode sees it.
    CCACHE_SETTINGS = ("CCACHE_DEPEND=1", "CCACHE_DIRECT=1")
    VARIABLES = (*HostCxx.VARIABLES, PREPENDED, APPENDED, "NVCC_CCBIN", "PTXAS_FLAGS", "CUDAFE_FLAGS", "NVVM_FLAGS")
    PREPROCESS = "-M"  # -E runs one pass alone
    ID = "nvcc"
    LTO_FLAGS = ("-dlto",)
    UNUSABLE_IN_PATHS = "$'\""  # it hands paths to a shell
    DEVICE_LINK_FLAGS = (
        r"-G|--device-debug|-lineinfo|--generate-line-info|--?no-compress|-res-usage|--resource-usage",
        r"-Xnvlink|--nvlink-options|-Xfatbin|--?compress-mode",
    )

    @classmethod
    def candidates(cls, search: Search) -> Iterator[str]:
        homes = {name: search.environment[name] for name in _HOME_VARIABLES if name in search.environment}
        yield from (f"{folder}/bin/nvcc" for folder in homes.values())
        for name, folder in homes.items():  # another nvcc would not be the toolkit that was asked for
            hint = "name nvcc with --nvcc; or correct the variable, and configure with --fresh"
            raise UserError(f"{name} is {folder}, which holds no bin/nvcc", hint=hint)
        yield tracked.which("nvcc") or ""
        yield from (f"{folder}/nvidia/cu13/bin/nvcc" for folder in sys.path if folder)
        yield "/usr/local/cuda/bin/nvcc"

    @classmethod
    def probe(cls, path: str, search: Search) -> "Nvcc":
        host = search.host
        if not isinstance(host, HostCxx):
            raise UserError("nvcc needs a C++ compiler", hint="install g++")
        allowances = [flag for flag in search.flags if "allow-unsupported" in flag]
        flags = [quoting.to_host(flag) for flag in host.machine.flags]
        common = [path, f"-ccbin={host.path}", *allowances, "-x", "cu"]
        dry_run = ["--dryrun", "-c", os.devnull, "-o", "probe.o"]
        # nvcc warns of a second -ccbin, and an activated conda environment names one in this variable.
        environment = {name: value for name, value in search.environment.items() if name == PREPENDED}
        if host.machine.is_cross:
            _refuse_target_flag(host)
            printed = probing.run_all([common + dry_run], environment, with_errors=True)[0][1]
            flags += nvcc_layout.cross_flags(printed, host.machine, search.target_toolkit)
        (listed, codes), (_, manual), (accepts_host, complaint), (_, every), (_, major) = probing.run_all(
            [
                [path, "--list-gpu-code"],
                [path, "--help"],
                [*common, *flags, "-E", os.devnull, "-o", os.devnull],
                [*common, *flags, *dry_run, "-arch=all"],
                [*common, *flags, *dry_run, "-arch=all-major"],
            ],
            environment,
            with_errors=True,
        )
        if not listed or "sm_" not in codes:
            raise probing.failure(f"{path} does not work as nvcc 12 or newer", codes, CUDA.install_hint)
        if not accepts_host:
            hint = (
                "name a compiler that it supports with --cxx or -DCMAKE_CUDA_HOST_COMPILER=PATH; "
                "or, at your own risk, -DCMAKE_CUDA_FLAGS=-allow-unsupported-compiler"
            )
            raise probing.failure(f"nvcc cannot use {host.describe()}", complaint, hint)
        layout = nvcc_layout.read(every, search.target_toolkit)
        version = dict(re.findall(r"-D__CUDACC_VER_(\w+)__=(\d+)", every))
        if not layout or "MAJOR" not in version:
            raise probing.failure(f"{path} does not work as nvcc 12 or newer", every, CUDA.install_hint)
        known_standards = re.findall(r"c\+\+\d\d", "".join(re.findall(r"^--std .*", manual, re.M)))
        found = cls(
            path=path,
            version=".".join(version[part] for part in ("MAJOR", "MINOR", "BUILD")),
            default_std=host.default_std,  # nvcc follows its host compiler
            newest_std=max(map(standards.year, known_standards), default=2020),
            compiles_fast="--Ofast-compile" in manual,
            root=layout.root,
            bin_dir=layout.bin_dir,
            nvvm_library=layout.nvvm_library,
            host=host,
            machine_flags=tuple(flags),
            prepended=environment.get(PREPENDED),
            gpus=tuple(sorted({int(number) for number in re.findall(r"sm_(\d+)", codes)})),
            keywords={"all": _images(every), "all-major": _images(major)},
            include_dirs=tuple(layout.include_dirs),
            lib_dirs=tuple(layout.lib_dirs),
            files=(path, f"{layout.bin_dir}/nvcc", f"{layout.bin_dir}/ptxas", *host.files),
        )
        runtime = found.library("cudart_static", static=True) or found.library("cudart")
        if runtime and (cpu := cpu_of_library(runtime) or host.cpu) != host.cpu:
            hint = f"name a compiler for {cpu} with --cxx, or that CPU's libraries with --cuda-target"
            raise UserError(f"{runtime} is for {cpu}, but {host.path} compiles for {host.cpu}", hint=hint)
        return found

    @classmethod
    def jobserver_environment(cls, path: str, compiles: Sequence[Sequence[str]]) -> dict[str, str]:
        if "--jobserver" not in probing.run([path, "--help"])[1]:
            return {}
        added = [os.environ.get(APPENDED, ""), "--jobserver"]
        # Only ptxas is split: it makes the same machine code so, and cicc does not. It warns of a second such flag.
        if not any("split-compile" in " ".join(words) for words in (*compiles, added, [os.environ.get(PREPENDED, "")])):
            added.append(f"-Xptxas=--split-compile={MAX_THREADS}")
        return {APPENDED: " ".join(added).lstrip()}

    @classmethod
    def preprocess(cls, command: Sequence[str], source: str, run: Run) -> tuple[list[str], list[str]]:
        """nvcc's own -E runs one pass, so this runs those that a compile would."""
        steps = run([*command, "--dryrun", "-c", source, "-o", os.devnull])[1]
        # With --threads it lists them in any order, and the passes of two sources are compared by their places.
        commands = sorted(set(re.findall(r'(?m)^#\$ (.* -E .*) -o "[^"]*" *(?:>.*)?$', steps)))
        folders = re.findall(r'-(?:I|isystem" ")([^"]+)', "".join(re.findall(r"(?m)^#\$ \w*INCLUDES=.*", steps)))
        return [run(["/bin/sh", "-c", each])[0] for each in commands], folders

    @classmethod
    def lower(cls, command: Sequence[str], compiled: str, text: str, made_by: bytes, run: Run) -> None:
        no_device_code = [_NO_DEVICE_CODE] if _NO_DEVICE_CODE in run([command[0], "--help"])[0] else []
        for flags, output in lowering_runs(compiled, text, made_by):
            run([*command, "-O0", *no_device_code, f"-Xcompiler={','.join(flags)}", "-c", "-o", output])

    def flag_for_another_runtime(self, flags: Sequence[str]) -> str:
        tracked.depend_on_variable(PREPENDED)
        tracked.depend_on_variable(APPENDED)
        before = os.environ.get(PREPENDED, "") if self.prepended is None else self.prepended
        asked = asked_runtime([*before.split(), *flags, *os.environ.get(APPENDED, "").split()])
        return f"-cudart {asked}" if asked != "static" else ""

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
        if len(os.fsencode(source.rpartition("/")[2])) > MAX_NAME:
            cause = f"nvcc cannot compile '{source}', whose name is over {MAX_NAME} bytes"
            raise UserError(cause, at, "rename the file")

    def threads(self, unit: Unit, budget: int) -> int:
        """The number of threads. nvcc compiles a source's archs in parallel."""
        archs, asked = len(unit.archs), asked_threads(unit.flags) if unit.flags else None
        if asked is not None:
            return min(asked or archs, archs)
        # Only a recipe's `memory` lowers the threads, so that other commands are the same on every machine.
        fitting = max(budget // unit.memory, 1) if unit.memory else MAX_THREADS
        return min(archs, MAX_THREADS, fitting)

    def rule_for(self, unit: Unit) -> str:
        has_lines = any(flag in ("-G", "--device-debug") or "line" in flag for flag in unit.flags)
        return _FOR_LTO if unit.lto and not unit.binary and not has_lines else super().rule_for(unit)

    def keeping_apart(self, rule: str, args: list[str]) -> tuple[str, list[str]]:
        return (rule if folder_for_kept_files(args) else rule + _KEEPING), args

    def for_host(self, flag: str) -> str:
        return quoting.to_host(flag)

    def direct(self, paths: Paths) -> list[str]:
        return ([] if self.prepended is None else [f"{PREPENDED}={self.prepended}"]) + super().direct(paths)

    def standard_for(self, std: str) -> str:
        return std if standards.year(std) <= self.newest_std else f"c++{self.newest_std % 100}"

    def arguments(self, unit: Unit, threads: int) -> list[str]:
        flags, lto = unit.flags, unit.lto and not unit.binary
        for flag in filter(LTO.__contains__, flags) if flags else ():  # nvcc refuses it beside --generate-code
            if not unit.rdc:
                raise UserError(f"'{flag}' needs a device link", place_of(flag), "write `lto: true` in its place")
            flags, lto = [each for each in flags if each not in LTO], not unit.binary
        args = ["-x", "cu", "--forward-unknown-to-host-compiler", *gencode(unit.archs, "lto" if lto else "sm")]
        if threads > 1 and (not flags or asked_threads(flags) is None):  # nvcc warns of a second --threads
            args.append(f"--threads={threads}")
        # nvcc warns of a second -O, and puts its own -O and -g after those for the host compiler.
        replaced = {each[:2] for each in unit.host_flags if sets_code_level(each)}
        replaced.update(["-O"] if flags and sets_level(flags) else ())
        usual = (each for each in OPTIMIZATION[unit.build_type] if each[:2] not in replaced)
        args += (quoting.to_host(each) if each == "-Os" else each for each in usual)
        if unit.build_type == DEV and self.compiles_fast and not sets_device_level(flags):
            args.append("-Ofc=mid")  # with `max`, a kernel may need more registers than its block can have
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
                vendored = self.release < (13,) and any(tracked.is_dir(f"{folder}/{part}") for part in _CCCL)
                args += [quoting.include_dir(folder)] if vendored else ["-isystem", quoting.path(folder)]
        for header in unit.force_includes:
            args += ("-include", quoting.path(header))
        if unit.host_flags:
            args += map(quoting.host_flag, filter(fit_for_host, with_joined_macros(unit.host_flags)))
        if flags:
            args += map(quoting.own_flag, flags)
            if re.search(r"[=, ]-flto\b", " ".join(["", *flags])):
                args.append("-Xcompiler=-fno-lto")
        return args

    def with_response_file(self, unit: Unit, path: str) -> Unit:
        """nvcc's own option files do not help, as it writes their contents out again for the host compiler."""
        return self.host.with_response_file(unit, path)

    @property
    def assembler(self) -> str:
        return self.host.assembler

    def program(self, paths: Paths) -> list[str]:
        return [paths.program(self.path), f"-ccbin={paths.program(self.host.path)}", *self.machine_flags]

    def rules(self, launcher: Sequence[str]) -> dict[str, Rule]:
        start = plain = f"{WATCH}$cuda_launched $flags -MD -MF $out.d"  # for OptiX, those below would undo nvcc's own
        source = "-c $source"
        # nvcc puts the source's absolute path, its process ID and the names of temporary files into an object.
        named, beside_it = "-Xcudafe=--orig_src_path_name=$out", " -objtemp"
        named += " --frandom-seed=$out" if self.release >= (12, 9) else ""
        if SCCACHE in caches_in(launcher):  # it runs nvcc's steps itself, in a folder of its own
            beside_it = ""
        else:
            start = f"{start} {named}"
        if self._fixed_source(launcher):  # the seed keeps the symbols of each object apart, as the source's name would
            source = "--frandom-seed=$out -include '\"'$source'\"' -c $cuda_anchor"
        compiles = {
            "cuda": Rule("NVCC", f"{start}{beside_it} {source} -o $out", DEPFILE),
            "cuda_binary": Rule("CUBIN", f"{start} -cubin $source -o $out", DEPFILE),
            "cuda_ptx": Rule("PTX", f"{start} -ptx $source -o $out", DEPFILE),
            f"cuda_{FATBIN}": Rule("FATBIN", f"{start} -fatbin $source -o $out", DEPFILE),
            f"cuda_{OPTIX_IR}": Rule("OPTIX", f"{plain} -optix-ir $source -o $out", DEPFILE),
        }
        # Code for LTO holds the working folder, which the compiler takes from this variable.
        compiles[_FOR_LTO] = replace(
            compiles["cuda"], command=compiles["cuda"].command.replace(WATCH, f"{WATCH}PWD=/proc/self/cwd ", 1)
        )
        beside = '$flags --keep-dir="$$(dirname $out)"'
        return {
            **compiles,
            **{
                name + _KEEPING: replace(each, command=each.command.replace("$flags", beside).replace(" -objtemp", ""))
                for name, each in compiles.items()
            },
            "cuda_link": Rule("DLINK", f"{WATCH}$cuda -dlink $args -o $out", long_args="--options-file $out.rsp"),
            "cuda_link_nvvm": Rule("DLINK", f"{_WITH_NVVM} -dlink $args -o $out", long_args="--options-file $out.rsp"),
            "cuda_unmark": Rule(
                "OBJCOPY", f"{WATCH}$objcopy --rename-section=__nv_module_id=.rodata.module_id $in $out"
            ),
        }

    def rule_for_paths(self, rule: Rule, characters: Container[str]) -> Rule:
        if "#" not in characters or not rule.header_list:
            return rule
        # nvcc leaves # bare in its depfile, where ninja takes it for the end of a name.
        escape = r"""trap '[ ! -f $out.d ] || sed -i "s/[\\]*#/\\\\#/g" $out.d' EXIT"""
        return replace(rule, command=f"{escape}; {rule.command}")

    def variables(self, launcher: Sequence[str], paths: Paths) -> dict[str, list[str]]:
        variables = super().variables(launcher, paths)
        if self.prepended is not None:
            variables = {name: [f"{PREPENDED}={self.prepended}", *words] for name, words in variables.items()}
        variables |= self.host.binutils(paths)
        if self.nvvm_library:
            places = {"nvvm": self.nvvm_library, "libdevice": f"{self.root}/nvvm/libdevice", "bin": self.bin_dir}
            variables |= {f"cuda_{name}": [path] for name, path in places.items()}
        if fixed_source := self._fixed_source(launcher):
            variables["cuda_anchor"] = [paths(fixed_source)]
            if self.host.id == "gcc":
                variables["cuda_launched"].append("-Xcompiler=-fno-working-directory")
        return variables

    def _fixed_source(self, launcher: Sequence[str]) -> str | None:
        """A file to name as the source, so that a second checkout hits sccache's cache.

        nvcc hands its source's absolute path to the steps that sccache hashes. So nvcc is given a header of the toolkit
        as its source, one that it has read already, and the real source is included.
        """
        if SCCACHE not in caches_in(launcher) or self.release < (12, 9):  # the first with --frandom-seed
            return None
        return next(filter(tracked.is_file, (f"{folder}/vector_types.h" for folder in self.include_dirs)), None)

    def device_link(self, request: DeviceLinkRequest, paths: Paths) -> DeviceLink:
        _refuse_mixed_family(request)
        # nvlink makes machine code alone; the PTX stays in the objects.
        archs = normalize(
            Nvidia(a.number, a.suffix) for each in request.objects for a in each.archs if isinstance(a, Nvidia)
        )
        args = [*gencode(archs), "-Xcompiler=-fPIC", *map(quoting.own_flag, self.carried_flags(request))]
        args += [f"-L{paths(folder)}" for folder in self.lib_dirs if not folder.endswith("/stubs")]
        output, rule = Artifact(request.output, request.owner, archs), "cuda_link"
        given = [flag for flags in request.flags for flag in flags]
        if request.lto or any(flag in LTO for flag in given):
            # Only now is there machine code to make.
            args += (*self.LTO_FLAGS, *map(quoting.own_flag, self.carried_flags(request, _FOR_PTXAS)))
            if keeps_files(os.fsencode("\0".join(["", *given]))):
                folder = folder_for_kept_files(given) or os.path.dirname(request.output)
                args += ("--keep", quoting.own_flag(f"--keep-dir={folder}"))
            if self.nvvm_library:
                args, rule = [*args, *map(quoting.include_dir, self.include_dirs)], "cuda_link_nvvm"
        return DeviceLink(output, request.inputs, [*args, *request.inputs], CUDA.name, rule)

    def for_installing(self, linked: DeviceLink, output: str) -> Rewrite:
        """Rename the section that marks objects as device-linked, as a user's own device link would skip them."""
        made = linked.output
        return Rewrite(Artifact(output, made.owner, made.archs), [made.path], [], CUDA.name, "cuda_unmark")


def _refuse_target_flag(host: HostCxx) -> None:
    """Refuse clang's --target.

    nvcc asks its host compiler for the CPU with no flags, and would get the wrong sign of char.
    """
    if target_flags(host.machine.flags):
        link = f"{host.machine.multiarch}-clang++"
        hint = f"name it by a link called {link}, with no --target; or set CUDAHOSTCXX to a gcc for {host.cpu}"
        raise UserError(f"nvcc cannot be told by --target that {host.path} compiles for {host.cpu}", hint=hint)


def _images(dry_run: str) -> tuple[Nvidia, ...]:
    found = re.findall(r"kind=(elf|ptx),sm=(\d+)", dry_run)
    return tuple(Nvidia(int(number), "", kind == "elf", kind == "ptx") for kind, number in found)


def _refuse_mixed_family(request: DeviceLinkRequest) -> None:
    """Refuse to link 100a with 100f.

    nvlink would put 100a code into the 100f image, which other GPUs then cannot run.
    """
    objects = request.objects
    family = {a.number: each for each in objects for a in each.archs if isinstance(a, Nvidia) and a.suffix == "f"}
    for each in objects:
        codes = {(arch.number, arch.suffix) for arch in each.archs if isinstance(arch, Nvidia)}
        for number in sorted(family):
            if (number, "a") in codes and (number, "f") not in codes:
                first, second = each.source, family[number].source
                cause = f"'{request.owner}' cannot device-link {first} ({number}a) with {second} ({number}f)"
                raise UserError(cause, request.at, "give both the same suffix, or turn rdc off for one of them")
