"""Makes a compile step for each source. Equal compiles are one step, as an object is named by what goes into it."""

import os
import re
from collections.abc import Sequence
from functools import cache
from hashlib import blake2b
from operator import attrgetter

from msgspec.structs import replace

from buildpy.actions.model import LONG_COMMAND, Actions, Compile, Flags, Paths
from buildpy.actions.usage import Usage
from buildpy.errors import Place, UserError
from buildpy.gpu.arch import Arch, Nvidia
from buildpy.plan.model import File, Target
from buildpy.prepare.context import Context
from buildpy.recipe.keys import FileKeys
from buildpy.store.files import signature
from buildpy.store.layout import plain_name
from buildpy.toolchains import hip, host, memory, nvcc
from buildpy.toolchains.unit import Unit

# These end a name in a depfile, for some or all versions of ninja, which then rebuilds for ever.
_UNTRACKABLE = re.compile(r"""[*;<>^|`"'&?#$\\\x00-\x1f\x7f\ud800-\udfff]|:(?: |$)""").search
_ORDINARY = re.compile(r"[A-Za-z0-9_./][A-Za-z0-9_./+-]*").fullmatch  # such a path passes every check of a source
_OWN_FLAGS = re.compile(
    r"(?P<arch>--?(?:arch|code|gencode|generate-code|gpu-architecture|gpu-code|offload-arch|amdgpu-target)(?:=|$))"
    r"|(?P<rdc>-rdc|--relocatable-device-code|-dc$|-fgpu-rdc)|(?P<depfile>-M(?:M?D?$|[FTQ])|-Wp,-M)"
).match
_FLAGS = {language: attrgetter(f"{language}_flags") for language in ("c", "cxx", "cuda", "hip")}
_HARMS = {
    "arch": ("add archs that the plan does not name", "use `archs` or --archs"),
    "rdc": ("leave device code unlinked", "write `rdc: true`"),
    "depfile": ("hide the source's headers from ninja", "remove it; buildpy asks for the headers itself"),
}


class Compiler:
    def __init__(self, context: Context, paths: Paths, actions: Actions) -> None:
        self._context, self._paths, self._actions = context, paths, actions
        self._flags: dict[tuple[bytes, int], Flags] = {}
        self._arch_flags: dict[tuple[Arch, ...], list[str]] = {}
        self._spelled: dict[str, str] = {}

    def objects(self, target: Target, usage: Usage) -> list[tuple[File, str]]:
        made = []
        keys, language, archs, common, flags = None, "", None, None, None
        for file in target.files:
            if common is None or file.keys is not keys:
                keys, common, flags = file.keys, self._common(target, file.keys, usage), None
            if flags is None or file.language != language or file.archs is not archs:
                language, archs = file.language, file.archs
                flags = self._flags_of(self._unit(common, target, file, usage), file.keys)
            source = self._paths(file.path)
            tag = blake2b(flags.digest + os.fsencode(source), digest_size=6).hexdigest()
            output = f"{self._paths.out}obj/{plain_name(self._paths.below(file.path))}.{tag}.o"
            self._add(Compile(flags, source, output, usage.after), file, target)
            made.append((file, output))
        return made

    def binaries(self, target: Target, usage: Usage) -> list[str]:
        """A cubin, PTX file or code object for each source and arch."""
        outputs = []
        for file in target.files:
            if not file.archs:
                raise UserError(f"'{self._context.shown(file.path)}' is not GPU code", target.at, "set its `language`")
            stem = plain_name(os.path.splitext(os.path.basename(file.path))[0])
            common = self._common(target, file.keys, usage)
            for arch, ending in [form for each in file.archs for form in _forms(each)]:
                unit = self._unit(common, target, File(file.path, file.language, (arch,), file.keys), usage)
                unit.binary = True
                flags = self._flags_of(unit, file.keys)
                output = self._paths(f"{self._context.layout.gen_dir(target.name)}/{stem}_{ending}")
                if output in outputs:
                    raise UserError(f"two sources of '{target.name}' are named {stem}", target.at, "rename one")
                self._add(Compile(flags, self._paths(file.path), output, usage.after), file, target)
                outputs.append(output)
        return outputs

    def _add(self, step: Compile, file: File, target: Target) -> None:
        if not _ORDINARY(step.source):
            _check_source(step, target.at)
        if step.flags.archs:  # GPU compiles dwarf the others, and grow with their archs, their need and their text
            size = (signature(file.path) or (0, 0))[1]
            step.cost = (
                step.flags.archs * (1 + size / 20_000) * max(step.flags.memory / step.flags.archs / memory.GIB, 1)
            )
        known = self._actions.compiles.setdefault(step.output, step)
        self._actions.of_target[target.name][0].append(known)
        if known is not step:
            known.after = tuple(dict.fromkeys(known.after + step.after))
            if step.flags.memory > known.flags.memory:
                known.flags, known.cost = step.flags, step.cost

    def _common(self, target: Target, own: FileKeys, usage: Usage) -> Unit:
        """What the compiles of every language share."""
        used = usage.keys
        includes: tuple[str, ...] = own.include_dirs + used.include_dirs
        if target.embeds:
            includes += (self._context.layout.gen_dir(target.name),)
        flags = [
            f"-D{name}" if value is None else f"-D{name}={value}"
            for name, value in dict(used.defines + own.defines).items()
        ]
        flags += map("-D".__add__, target.macros)
        flags += map("-I".__add__, self._spell(includes, target.at))
        unit = Unit(
            "",
            self._context.build_type,
            macros_and_folders=flags,
            host_flags=used.host_flags + own.host_flags,
            pic=own.pic,
            rdc=own.rdc,
            visibility=own.visibility,
        )
        if system := own.system_include_dirs + used.system_include_dirs:
            # Naming the default folder would move it ahead of the C++ library's, and break #include_next.
            unit.system_include_dirs = self._spell([path for path in system if path != "/usr/include"], target.at)
        if forced := used.force_includes + own.force_includes:
            unit.force_includes = self._spell(forced, target.at)
        return unit

    def _unit(self, common: Unit, target: Target, file: File, usage: Usage) -> Unit:
        own, used, language = file.keys, usage.keys, file.language
        std = _standard(language, own.std, used.std + target.public.std)
        unit = replace(common, language=language, archs=file.archs, std=std)
        given, flags = self._context.settings.flags.get(language, ()), _FLAGS[language](used) + _FLAGS[language](own)
        if given or flags:
            _refuse_own_flags([*given, *flags])
            # As in CMake, a build type that was asked for wins over the -O2 that distributions put in CXXFLAGS.
            weak = self._context.asked_build_type and not file.archs
            unit.weak_flags, unit.flags = (given, flags) if weak else ((), (*given, *flags))
        return unit

    def _spell(self, paths: Sequence[str], at: Place) -> list[str]:
        known = self._spelled
        for path in paths:
            if path not in known:
                known[path] = check_path(self._paths(path), getattr(path, "at", at))
        return list(dict.fromkeys(map(known.__getitem__, paths)))

    def _flags_of(self, unit: Unit, keys: FileKeys) -> Flags:
        need = keys.memory or memory.GUESS[unit.language]
        threads = 1
        if unit.language == "cuda" and unit.flags and (asked := nvcc.asked_threads(unit.flags)) is not None:
            threads = min(asked or len(unit.archs), len(unit.archs))  # nvcc would warn of a second --threads
        elif unit.language == "cuda" and not unit.binary:
            # Only a stated need can lower the threads, so that other commands are the same on every machine.
            fitting = max(self._context.memory // need, 1) if keys.memory else nvcc.MOST_THREADS
            threads = unit.threads = min(len(unit.archs), nvcc.MOST_THREADS, fitting)
        args = self._args(unit)
        rule = unit.language + (
            "_ptx" if unit.binary and getattr(unit.archs[0], "ptx", False) else "_binary" * unit.binary
        )
        text = os.fsencode("\0".join([rule, *args]))
        digest = blake2b(text, digest_size=16).digest()
        need *= threads
        flags = self._flags.get((digest, need))
        if flags is None:
            editor = nvcc.editor_flags(unit) if unit.language == "cuda" else args
            flags = self._flags[digest, need] = Flags(
                rule, unit.language, args, digest, editor, len(unit.archs), need, threads
            )
            if unit.flags or unit.host_flags or unit.weak_flags:
                flags.implicit = _response_files([*unit.weak_flags, *unit.host_flags, *unit.flags])
            if len(text) > LONG_COMMAND:
                self._shorten(flags, unit)
        return flags

    def _args(self, unit: Unit) -> list[str]:
        compilers = self._context.compilers
        if not unit.archs:
            return host.compile_flags(compilers.host(unit.language), unit)
        archs = tuple(unit.archs)
        if unit.language == "cuda" and (cuda := compilers.nvcc()):
            if archs not in self._arch_flags:
                self._arch_flags[archs] = nvcc.gencode(archs)
            return nvcc.compile_flags(cuda, unit, self._arch_flags[archs])
        tool = compilers.hip()
        assert tool
        return hip.compile_flags(unit, hip.offload(tool, archs))

    def _shorten(self, flags: Flags, unit: Unit) -> None:
        """Move the preprocessor's flags to a response file, which is named by its contents so that caches see them."""
        compilers = self._context.compilers
        words = (re.sub(r"""([\s\\"'])""", r"\\\1", flag) for flag in host.preprocessor_flags(unit))
        path = self._paths.state(f"flags/{flags.digest.hex()}.rsp")
        self._actions.files[self._paths.absolute(path)] = os.fsencode("".join(f"{word}\n" for word in words))
        unit.macros_and_folders = unit.system_include_dirs = unit.force_includes = ()
        cuda = compilers.nvcc() if unit.language == "cuda" else None
        if unit.language == "hip":
            unit.flags = [f"@{path}", *unit.flags]
        else:  # nvcc's own option files do not help: it writes them out again for the host compiler
            unit.host_flags = [
                host.response_flag(cuda.host if cuda else compilers.host(unit.language), path),
                *unit.host_flags,
            ]
        flags.args, flags.implicit = self._args(unit), (*flags.implicit, path)


def check_path(path: str, at: Place) -> str:
    if found := _UNTRACKABLE(path):
        cause = f"ninja cannot track the headers of {path!r}, as the path holds {found[0][0]!r}"
        raise UserError(cause, at, "rename it; or, if that part lies above the project, build in a folder inside it")
    return path


def _check_source(step: Compile, at: Place) -> None:
    check_path(step.source, at)
    if step.flags.language == "cuda" and "," in step.source.rpartition("/")[2]:
        raise UserError(f"nvcc cannot compile '{step.source}', whose name has a comma", at, "rename the file")
    if step.source[0] in "-@":
        raise UserError(f"a compiler would read '{step.source}' as a flag", at, "rename the file")


def _response_files(flags: Sequence[str]) -> tuple[str, ...]:
    """A compiler leaves the files of arguments that it reads out of its depfile."""
    return tuple(re.findall(r"\0(?:@|(?:--options-file|-optf)[=\0])([^\0]+)", "\0".join(["", *flags])))


def _refuse_own_flags(flags: Sequence[str]) -> None:
    for flag in flags:
        if found := _OWN_FLAGS(flag):
            harm, hint = _HARMS[found.lastgroup or ""]
            raise UserError(f"'{flag}' would {harm}", getattr(flag, "at", None), hint)


@cache
def _standard(language: str, own: tuple[str, ...], used: tuple[str, ...]) -> str | None:
    """The target's last word on its language, unless a dep needs a later standard."""
    mine, needed = ([std for std in each if ("++" in std) != (language == "c")] for each in (own, used))
    return max(mine[-1:] + needed, key=_year, default=None)


def _year(standard: str) -> str:
    digits = standard[-2:].replace("2a", "20").replace("2b", "23").replace("2x", "23").replace("2c", "26")
    return ("19" if digits >= "80" else "20") + digits


def _forms(arch: Arch) -> list[tuple[Arch, str]]:
    """Each single image that an arch stands for, and the end of its file's name."""
    if not isinstance(arch, Nvidia):
        features = "".join(f"_{feature[:-1]}_{'on' if feature[-1] == '+' else 'off'}" for feature in arch.features)
        return [(arch, f"{arch.processor}{features}.hsaco")]
    cubin: list[tuple[Arch, str]] = [(Nvidia(arch.number, arch.suffix), f"sm{arch.code}.cubin")]
    return cubin * arch.real + [(Nvidia(arch.number, arch.suffix, False, True), f"sm{arch.code}.ptx")] * arch.ptx
