"""Parses a compiler's command line into recipe settings. Arguments that buildpy adds by itself are left out."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from msgspec import Struct

from buildpy.gpu.arch import KEYWORDS, Arch, normalize, parse_arch
from buildpy.graph.unit import CMAKE_OPTIMIZATION


class Setting(NamedTuple):
    key: str
    words: tuple[str, ...]  # they stay together: a flag and its value, or a list whose order matters
    when: str = ""


class Compile(Struct):
    language: str
    settings: list[Setting]
    archs: tuple[Arch, ...] = ()
    keyword: str = ""  # such as `native`, in place of archs
    toolkit: str = ""  # the GPU language whose toolkit's headers it searches


PATH_KEYS = ("include_dirs", "system_include_dirs", "force_includes")
_PATH_FLAGS = {"-I": "include_dirs", "-isystem": "system_include_dirs", "-include": "force_includes"}
_ALIASES = {
    "--generate-code": "-gencode",
    "--gpu-architecture": "-arch",
    "--gpu-code": "-code",
    "--compiler-options": "-Xcompiler",
    "--relocatable-device-code": "-rdc",
    "--amdgpu-target": "--offload-arch",
    "--std": "-std",
    "--pre-include": "-include",
    "--threads": "-t",
    "--compiler-bindir": "-ccbin",
}
_OWN = ("-o", "-MF", "-MT", "-ccbin", "-t", "--rocm-path", "--rocm-device-lib-path", "-mcode-object-version")
_VALUED = {*_PATH_FLAGS, *_ALIASES.values(), *_OWN, "-D", "-U", "-x"}
_PASSING = re.compile(r"-X[\w-]+|-mllvm|--[\w-]+-options").fullmatch  # flags whose value is a flag for another tool
_LTO = Setting("lto", ("true",))
# Flags of different names that can undo one another.
_FAMILIES = {
    "math": re.compile(r"-Ofast|-f[\w-]*(math|fp-|signed-zeros|signaling-nans|honor-|excess-precision|cx-)").match,
    "machine": re.compile(r"-m(?!axrreg)").match,
    "debug": re.compile(r"-g").match,
    "sanitizers": re.compile(r"-f(no-)?sanitize").match,
    "stack": re.compile(r"-f(no-)?stack-protector").match,
    "char": re.compile(r"-f(no-)?(un)?signed-char").match,
    "overflow": re.compile(r"-f(no-)?(wrapv|trapv|strict-overflow)").match,
    "lto": re.compile(r"-f(no-)?lto").match,
}
_IMPLIED = re.compile(
    r"-c|-MM?D|-fPI[CE]|-fpi[ce]|--?forward-unknown-to-host-compiler|-Winvalid-pch|-fmodules-ts|-f(module-mapper|deps-\w+)=.*|@.*\.modmap"
).fullmatch


def read(language: str, words: Sequence[str], folder: str, build_type: str) -> Compile:
    """Relative paths start at `folder`. Of arguments that contradict each other, the last alone is kept."""
    units = list(_units(words))
    if any(unit[0] == "--offload-arch" or unit == ("-x", "hip") for unit in units):
        language = "hip"  # hipcc compiles C++ sources as HIP
    result, archs = Compile(language, []), list[str]()
    found: dict[object, Setting] = {}
    has_code = any(unit[0] == "-code" for unit in units)
    for unit in units:
        flag, value = unit[0], unit[-1]
        if flag in _PATH_FLAGS:
            path = os.path.normpath(os.path.join(folder, value))
            # it is found through the include path
            if flag == "-include" and value[:1] not in "/." and not os.path.exists(path):
                found[unit] = Setting(f"{language}_flags", unit)
            elif toolkit := _toolkit_of(path):
                result.toolkit = toolkit
            elif path != "/usr/include" and "/cmake_pch." not in path:
                found.setdefault((flag == "-include", path), Setting(_PATH_FLAGS[flag], (path,)))
        elif flag in ("-D", "-U"):
            name = value.partition("=")[0]
            undone = Setting(f"{language}_flags", (f"-U{name}",))
            was_undone = found.get(f"-D{name}", Setting("", ())).words[:1] == undone.words  # the compiler may define it
            again = undone._replace(words=(*undone.words, f"-D{value}"))
            found[f"-D{name}"] = undone if flag == "-U" else again if was_undone else Setting("defines", (value,))
        elif flag == "-std":
            found[flag] = Setting("std", (value.replace("++1z", "++17").replace("++1y", "++14").replace("0x", "11"),))
        elif flag == "-arch" and value in KEYWORDS:
            result.keyword = value
        elif flag == "-arch":
            archs += [] if has_code else [value, value.replace("sm_", "compute_")]
        elif flag in ("-gencode", "-code"):
            archs += re.findall(r"(?:sm|compute)_\w+", re.sub(r"arch=\w+", "", value).replace("lto_", "sm_"))
            found |= {"lto": _LTO} if "lto_" in value else {}
        elif flag in ("-dlto", "--dlink-time-opt"):
            found["lto"] = _LTO
        elif flag == "--offload-arch":
            archs += value.split(",")
        elif flag in ("-rdc", "-dc", "--device-c", "-fgpu-rdc"):
            if value != "false":
                found["rdc"] = Setting("rdc", ("true",))
        elif (bare := value if flag == "-Xcompiler" else flag).startswith("-fvisibility="):
            found["visibility"] = Setting("visibility", (bare.partition("=")[2],))
        elif flag not in (*_OWN, "-x") and not _IMPLIED(bare):
            spelled = (bare,) if bare[:2] == "-O" and bare[2:].isdigit() else unit
            spelled = (f"{flag}={value}",) if language == "cuda" and len(spelled) > 1 and _PASSING(flag) else spelled
            subject = "-O" if bare.startswith("-O") else re.sub(r"^(-[fWm])no-", r"\1", " ".join(spelled))
            found.pop(subject, None)
            found[subject] = Setting(f"{language}_flags", spelled)
    implied = {
        Setting(f"{language}_flags", (form,))
        for flag in CMAKE_OPTIMIZATION.get(build_type, ())
        for form in (flag, f"-Xcompiler={flag}")
    }
    implied |= {Setting("defines", ("NDEBUG",))} if "-DNDEBUG" in CMAKE_OPTIMIZATION.get(build_type, ()) else set()
    implied |= {Setting("rdc", ("true",))} if "lto" in found else set()
    result.settings = [setting for setting in _in_order(found.values()) if setting not in implied]
    result.keyword = next((word for word in archs if word in KEYWORDS), result.keyword)
    result.archs = normalize(parse_arch(word) for word in archs if word not in KEYWORDS)
    return result


def _in_order(settings: Iterable[Setting]) -> list[Setting]:
    """Join the flags whose order matters into one setting, so that moving settings to a template cannot change it."""
    joined: dict[object, Setting] = {}
    for each in settings:
        subject = _subject(each.words) if each.key.endswith("_flags") else each.key == "force_includes"
        first = joined.setdefault((each.key, subject) if subject else each, each)
        if first is not each:
            joined[each.key, subject] = first._replace(words=first.words + each.words)
    return list(joined.values())


def _subject(words: tuple[str, ...]) -> str:
    """What a flag decides, if another flag may decide it otherwise."""
    passed_to, _, flag = " ".join(words).removeprefix("-Xcompiler=").partition("=" if words[0][:2] == "-X" else " ")
    if not (passed_to.startswith(("-X", "-mllvm")) and flag):
        passed_to, flag = "", words[0].removeprefix("-Xcompiler=")
        if family := next((name for name, fits in _FAMILIES.items() if fits(flag)), ""):
            return family
    return passed_to + re.sub(r"^(-[fW])(no-)?(error=)?", r"\1", flag).partition("=")[0]


def _units(words: Iterable[str]) -> Iterator[tuple[str, ...]]:
    """Each flag with its value, in one spelling."""
    left = list(words)[::-1]
    while left:
        word = left.pop()
        name, equals, value = word.partition("=")
        name = _ALIASES.get(name, name)
        if name in _VALUED:
            value = value if equals or not left else left.pop()
            if name == "-Xcompiler" and "\\" not in value:
                yield from ((name, each) for each in re.split(r"[, ]+(?=-)", value.strip()))
            else:
                yield name, value
        elif joined := re.fullmatch(r"(-[DIU]|-isystem|-x)(.+)", word, re.S):
            yield joined.groups()
        elif left and (_PASSING(word) or not left[-1].startswith(("-", "@"))):
            yield word, left.pop()
        else:
            yield (word,)


@cache
def _toolkit_of(folder: str) -> str:
    folder = folder.removesuffix("/cccl")
    if folder == "/usr/include":
        return ""
    if os.path.isfile(f"{folder}/cuda_runtime.h") and os.path.isdir(f"{folder}/crt"):
        return "cuda"
    return "hip" if os.path.isfile(f"{folder}/hip/hip_runtime.h") else ""


def undoing(language: str, words: Sequence[str], build_type: str) -> list[Setting]:
    """Settings that cancel the flags which the project has removed from its build type."""
    text, implied = " ".join(words), " ".join(CMAKE_OPTIMIZATION.get(build_type, ()))
    pairs = (("-O0", r"(?<![\w-])-O[1-3s]\b", r"(?<![\w-])-O"), ("-UNDEBUG", "-DNDEBUG", r"-D ?NDEBUG\b|-UNDEBUG"))
    lost = [flag for flag, usual, own in pairs if re.search(usual, implied) and not re.search(own, text)]
    return [Setting(f"{language}_flags", (flag,)) for flag in lost]


def applies_to(setting: Setting, language: str) -> bool:
    """Whether a setting on a target reaches its sources of a language."""
    if setting.key == "std":
        return ("++" in setting.words[0]) != (language == "c")
    if setting.key in ("rdc", "lto", "archs", "fixed_archs"):
        return language in ("cuda", "hip")
    return not setting.key.endswith("_flags") or setting.key == f"{language}_flags"


def plain(setting: Setting) -> Setting:
    """A setting with system and ordinary include folders made alike, for comparing."""
    return setting._replace(key="include_dirs") if setting.key == "system_include_dirs" else setting
