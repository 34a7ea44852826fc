"""Writes and parses the flags that gcc, clang and nvcc share, such as -D, -I and -include."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache

from buildpy.errors import UserError, place_of
from buildpy.graph.unit import Unit
from buildpy.toolchains.machine import this_cpu

OPENMP = "-fopenmp"
HEADER_VARIABLES = ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH")
# Options that take the next word as their value, and how each starts when it is one word with that value
AS_ONE_WORD = {"-Xlinker": "-Wl,", "-Xassembler": "-Wa,", "-Xpreprocessor": "-Wp,"}
AS_ONE_WORD |= {option: f"{option}=" for option in ("--param", "-Xclang", "-mllvm")}
_RESERVED = re.compile(
    r"(?P<arch>--?(?:arch|code|gencode|generate-code|gpu-architecture|gpu-code|offload-arch|amdgpu-target)(?:=|$))"
    r"|(?P<rdc>-rdc|--relocatable-device-code|-dc$|-fgpu-rdc)|(?P<depfile>-M(?:M?D?$|[FTQ])|-Wp,-M)"
).match
_HARMS = {
    "arch": ("add archs that the plan does not name", "use `archs` or --archs"),
    "rdc": ("leave device code unlinked", "write `rdc: true`"),
    "depfile": ("hide the source's headers from ninja", "remove it; buildpy asks for the headers itself"),
}
_SEARCH_FLAG = re.compile(
    r"(?:-I|-isystem|-iquote|-idirafter|--system-include|--include-(?:path|directory-after|directory)"
    r"|(--?include|--?imacros|--pre-include))=?(.*)"
)
_FUSES = re.compile(
    r"-m(fma|avx512|avx10|cpu=|arch=(?!x86-64(-v2)?( |,|$)|nocona))|aarch64|powerpc|riscv"
    r"|-f(fast|associative|unsafe|rounding)-math|-Ofast( |,|$)"
).search
_PROFILED = re.compile(rb"-fprofile-(generate|use|arcs)").search
_KEEPS = re.compile(rb"\0--?(keep|save-temps(=\w+)?)(\0|$)").search
_FORWARDED = re.compile(r"-W[pa],|(?:-X\w+|--compiler-options)(?:=|$)")
_NAMED_HEADER = re.compile(r"""-D\w+=\\?["<]?([\w./ +-]+\.\w+)\\?[">]? ?$""")

# Cached so that the compiles of a large project share these strings.
define_flag = lru_cache(maxsize=4096)("-D".__add__)
include_flag = lru_cache(maxsize=4096)("-I".__add__)


def code_flags(unit: Unit) -> list[str]:
    """Flags for the host's code generator."""
    flags = ["-fPIC"] if unit.pic else []
    if unit.visibility:
        flags.append(f"-fvisibility={unit.visibility}")
    return flags


def giving_way(given: Sequence[str], unit: Unit) -> Sequence[str]:
    """The flags of the whole build, less what would undo a target's `std`, `pic` or `visibility`, as under CMake."""
    text = "".join(f"\0{flag}" for flag in given)
    text = re.sub(r"\0(--?std[=\0][^\0]+|-ansi(?![^\0]))", "", text) if unit.std else text
    text = re.sub(r"(?<=[\0=,])-f(PIE|pie)\b", "-fPIC", text) if unit.pic else text
    text = re.sub(r"(?<=[\0=,]-fvisibility=)\w+", unit.visibility, text) if unit.visibility else text
    return text.split("\0")[1:]


def asks_for_lto(flag: str) -> bool:
    return flag == "-flto" or flag.startswith("-flto=")


def asks_for_rdc(flag: str) -> bool:
    return flag in ("-rdc=true", "-fgpu-rdc")


def is_profiled(command: bytes) -> bool:
    return (b"-fprofile-" in command and bool(_PROFILED(command))) or b"-fbranch-probabilities" in command


def keeps_files(command: bytes) -> bool:
    """Whether a compile leaves its temporary files, as with --keep or -save-temps."""
    return (b"keep" in command or b"save-temps" in command) and bool(_KEEPS(command))


def beside_the_object(args: Sequence[str]) -> list[str]:
    """gcc's or clang's arguments, with the temporary files kept beside the object and not in the working folder."""
    return ["-save-temps=obj" if re.fullmatch(r"--?save-temps(=cwd)?", each) else each for each in args]


def folder_for_kept_files(flags: Sequence[str]) -> str:
    """The folder that the flags name for them, if any."""
    return "".join(re.findall(r"\0--?keep-dir[=\0]([^\0]+)", "\0".join(["", *flags]))[-1:])


def preprocessor_flags(unit: Unit) -> list[str]:
    flags = [*map(define_flag, unit.defines), *map(include_flag, unit.include_dirs)]
    for folder in unit.system_include_dirs:
        flags += ("-isystem", folder)
    for header in unit.force_includes:
        flags += ("-include", header)
    return flags


def response_text(unit: Unit) -> bytes:
    """The preprocessor's flags, as a file of arguments."""
    words = (re.sub(r"""([\s\\"'])""", r"\\\1", flag) for flag in preprocessor_flags(unit))
    return os.fsencode("".join(f"{word}\n" for word in words))


def response_files(unit: Unit) -> list[str]:
    """The files of arguments that the user's flags name, for `affected` where nothing has been built."""
    return re.findall(r"\0(?:@|(?:--options-file|-optf)[=\0])([^\0]+)", "\0".join(["", *unit.user_flags]))


def choosing_instructions(flags: Sequence[str]) -> frozenset[str]:
    """Those that give the same inline function other results, or code for another CPU."""
    return frozenset(re.findall(r"(?<![^ =,])(?:-m(?!llvm)|-f[\w-]*math|-ffp-|-Ofast)[^ ,]*", " ".join(flags)))


def names_archs(flag: str) -> bool:
    return bool((found := _RESERVED(flag)) and found.lastgroup == "arch")


def refuse_reserved(flags: Sequence[str]) -> None:
    """Refuse the flags that would change the archs, rdc or depfiles behind the back of the plan or of ninja."""
    for flag in flags:
        if found := _RESERVED(flag):
            harm, hint = _HARMS[found.lastgroup or ""]
            raise UserError(f"'{flag}' would {harm}", place_of(flag), hint)


def header_search(unit: Unit, read: Callable[[str], bytes]) -> tuple[set[str], list[str]]:
    """A compile's include folders, and the headers that it may read though its source has no #include for them."""
    folders, headers = {*unit.include_dirs, *unit.system_include_dirs}, list(unit.force_includes)
    words = _words(unit, read)
    for word in words:
        if found := _SEARCH_FLAG.match(word):
            value = (found[2] or next(words, "")).strip("\"'")
            values = {value, *value.split(",")}  # nvcc takes a list
            if found[1]:
                headers += values
            else:
                folders |= values
        elif named := _NAMED_HEADER.match(word):
            headers.append(named[1])
    return folders, headers


def _words(unit: Unit, read: Callable[[str], bytes]) -> Iterator[str]:
    """The macros and the user's flags, with those that are in response files or are handed on to another tool."""
    words = [*map(define_flag, unit.defines), *unit.user_flags]
    for path in response_files(unit):
        found = re.findall(r"""(?:\\.|"[^"]*"|'[^']*'|\S)+""", os.fsdecode(read(path)))
        words += (re.sub(r"""\\(.)|["']""", r"\1", word) for word in found)
    for word in words:
        if forwarded := _FORWARDED.match(word):
            yield from filter(None, word[forwarded.end() :].split(","))
        else:
            yield word


def may_fuse_arithmetic(command: Sequence[str]) -> bool:
    """Whether the host's compiler may join floating-point operations. Plain x86-64 has no instruction for that."""
    return this_cpu() != "x86_64" or bool(_FUSES(" ".join(command)))


def lowering_runs(compiled: str, text: str, made_by: bytes) -> list[tuple[list[str], str]]:
    """The flags and the output of each run of gcc or clang that `Toolchain.lower` takes."""
    plain = ["-O0", "-fno-inline", "-fplt", "-ffunction-sections", "-fno-sanitize=all", "-fno-lto", "-g0", "-w"]
    if b"clang" in made_by:
        return [(plain, compiled), ([*plain, "-S", "-emit-llvm"], text)]
    return [([*plain, f"-fdump-tree-optimized-blocks-details-asmname-uid={text}"], compiled)]
