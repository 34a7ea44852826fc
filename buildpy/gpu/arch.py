"""GPU archs: parsing their spellings, and which code runs on which GPU."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import ClassVar

from msgspec import Struct
from msgspec.structs import replace

from buildpy.errors import Place, UserError

NVIDIA_GPUS = (35, 37, 50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 88, 89, 90, 100, 101, 103, 110, 120, 121)
TEGRA = frozenset({53, 62, 72, 87, 88, 101, 110})
AMD_GENERIC = {
    name: tuple(f"gfx{member}" for member in members.split())
    for name, members in {
        "gfx9-generic": "900 902 904 906 909 90c",
        "gfx9-4-generic": "942 950",
        "gfx10-1-generic": "1010 1011 1012 1013",
        "gfx10-3-generic": "1030 1031 1032 1033 1034 1035 1036",
        "gfx11-generic": "1100 1101 1102 1103 1150 1151 1152 1153",
        "gfx12-generic": "1200 1201",
    }.items()
}
AMD_GPUS = (
    *("gfx90a", "gfx908", "gfx942", "gfx940", "gfx941"),
    *(member for members in AMD_GENERIC.values() for member in members),
    *("gfx801", "gfx802", "gfx803", "gfx805", "gfx810", "gfx1250"),
)
KEYWORDS = ("all", "all-major", "native")
SUFFIXES = ("", "f", "a")  # weakest first

_NVIDIA = re.compile(r"(sm_?|compute_?)?(?:([1-9][0-9]?)\.([0-9])|([1-9][0-9]{1,2}))([af]?)(\+ptx|-real|-virtual)?")
_AMD = re.compile(r"(gfx[0-9]{1,2}[0-9][0-9a-f]|gfx[0-9]{1,2}(?:-[0-9])?-generic)((?::(?:xnack|sramecc)[+-])*)")
_IN_NAME = re.compile(r"gfx[0-9]{2,3}[0-9a-f]|(?<![0-9])[1-9][0-9]{1,2}(?:[af](?![a-z]))?(?![0-9])")
_FEATURES = {
    "xnack": re.compile(r"gfx(801|810|9.*|101.|10-1-generic|125.)"),
    "sramecc": re.compile(r"gfx(906|908|90a|9[45].|9-4-generic|125.)"),
}


class Nvidia(Struct, frozen=True, order=True, array_like=True, tag=True):
    number: int
    suffix: str = ""
    real: bool = True  # machine code
    ptx: bool = False

    HAS_PTX: ClassVar[bool] = True  # its compilers can write it

    @property
    def code(self) -> str:
        return f"{self.number}{self.suffix}"

    def __str__(self) -> str:
        return self.code + ("-virtual" if not self.real else "+ptx" if self.ptx else "")


class Amd(Struct, frozen=True, order=True, array_like=True, tag=True):
    processor: str
    features: tuple[str, ...] = ()

    HAS_PTX: ClassVar[bool] = False
    real: ClassVar[bool] = True

    @property
    def code(self) -> str:
        return str(self)

    def __str__(self) -> str:
        return ":".join((self.processor, *self.features))


Arch = Nvidia | Amd


def split_list(text: str) -> list[str]:
    """Split a list as it is typed on the command line."""
    return text.replace(",", " ").replace(";", " ").split()


def parse_arch(text: str, at: Place | None = None) -> Arch:
    word = text.strip().lower()
    if found := _NVIDIA.fullmatch(word):
        prefix, major, minor, number, suffix, form = found.groups("")
        virtual = form == "-virtual" or prefix.startswith("compute")
        arch = Nvidia(int(number or major + minor), suffix, not virtual, virtual or form == "+ptx")
        if arch.number < {"": 0, "a": 90, "f": 100}[suffix]:
            raise UserError(f"unknown arch '{text}'", at, "the suffix a exists from 90 on, and f from 100 on")
        return arch
    if found := _AMD.fullmatch(word):
        features = tuple(sorted(set(found[2].split(":")[1:])))
        names = [feature[:-1] for feature in features]
        for name in names:
            if not _FEATURES[name].fullmatch(found[1]):
                raise UserError(f"{found[1]} has no feature {name}", at, f"write {found[1]} without it")
            if names.count(name) > 1:
                raise UserError(f"'{text}' turns {name} both on and off", at, "list the two as separate archs")
        return Amd(found[1], features)
    raise UserError(
        f"unknown arch '{text}'", at, "archs look like 80, 9.0, 90a, 100f, 120+ptx, gfx90a or gfx90a:xnack+"
    )


def normalize(archs: Iterable[Arch]) -> tuple[Arch, ...]:
    """Sort archs and merge those that one compiler command cannot hold side by side."""
    given = set(archs)
    nvidia = [arch for arch in given if isinstance(arch, Nvidia)]
    real = {(arch.number, arch.suffix) for arch in nvidia if arch.real}
    ptx = {(arch.number, arch.suffix) for arch in nvidia if arch.ptx}
    # sm_100 beside sm_100f is fatal to nvcc. Plain PTX stays, as it alone runs on later families.
    real -= {(number, "") for number, suffix in real if suffix == "f"}
    merged = [Nvidia(*code, code in real, code in ptx) for code in sorted(real | ptx)]
    return (*merged, *sorted(arch for arch in given if isinstance(arch, Amd)))


def check_features(archs: Iterable[Arch], at: Place | None = None) -> None:
    """Refuse AMD archs that clang cannot mix: a feature must be named in every entry for a processor, or in none."""
    first: dict[str, Amd] = {}
    for arch in archs:
        if isinstance(arch, Amd):
            other = first.setdefault(arch.processor, arch)
            if [feature[:-1] for feature in other.features] != [feature[:-1] for feature in arch.features]:
                hint = f"{arch.processor} alone runs with a feature on or off; or name the same features in both"
                raise UserError(f"{other} and {arch} cannot be built together", at, hint)


def with_cmake_meaning(word: str) -> str:
    """Read an arch as CMake does, where a bare number asks for machine code and PTX."""
    return f"{word}+ptx" if re.fullmatch(r"[0-9]+[af]?", word.lower()) else word


def in_family(gpu: int, first: int) -> bool:
    """Whether `gpu` is `first` or a later member of its family."""
    return gpu == first or (gpu // 10 == first // 10 and gpu > first and not {gpu, first} & TEGRA)


def machine_code_runs(code: Arch, gpu: Arch) -> bool:
    if isinstance(code, Nvidia) and isinstance(gpu, Nvidia):
        return gpu.number == code.number if code.suffix == "a" else in_family(gpu.number, code.number)
    if isinstance(code, Amd) and isinstance(gpu, Amd):
        return gpu.processor in (code.processor, *AMD_GENERIC.get(code.processor, ()))
    return False


def runs_on(code: Arch, gpu: Arch) -> bool:
    """Whether a GPU can run a binary's code, counting the PTX that its driver can compile."""
    if isinstance(code, Nvidia) and isinstance(gpu, Nvidia) and code.ptx and not code.suffix:
        return gpu.number >= code.number
    return machine_code_runs(code, gpu)


def differ_on_a_gpu(first: Sequence[Arch], second: Sequence[Arch]) -> bool:
    """Whether some GPU can run code from both lists, and would not run the same code from each."""

    def best(archs: Sequence[Arch], gpu: Arch) -> str | None:
        fitting = [machine_code(code) for code in archs if runs_on(code, gpu)]
        nvidia = [code for code in fitting if isinstance(code, Nvidia)]
        if nvidia:
            return max(nvidia, key=lambda code: (code.number, SUFFIXES.index(code.suffix))).code
        return ",".join(map(str, fitting)) or None

    choices = ((best(first, gpu), best(second, gpu)) for gpu in (*first, *second))
    return any(mine and theirs and mine != theirs for mine, theirs in choices)


def as_portable(archs: Iterable[Arch]) -> list[Arch]:
    """Add PTX to each arch. LTO code is treated so, as a device link can compile it for later GPUs too."""
    return [replace(arch, ptx=True) if isinstance(arch, Nvidia) else arch for arch in archs]


def most_portable(archs: Sequence[Arch]) -> tuple[Arch, ...]:
    """The lowest of some sorted archs, as code that a driver compiles for its own GPU."""
    return tuple(replace(arch, real=False, ptx=True) if isinstance(arch, Nvidia) else arch for arch in archs[:1])


def machine_code(arch: Arch) -> Arch:
    return replace(arch, real=True, ptx=False) if isinstance(arch, Nvidia) else arch


def plain_name(text: str) -> str:
    """An arch without its PTX or its features."""
    arch = parse_arch(text)
    return arch.code if isinstance(arch, Nvidia) else arch.processor


def images(arch: Arch) -> list[tuple[Arch, str]]:
    """Each single piece of device code that an arch stands for, and the end of the name of a file that holds it."""
    if isinstance(arch, Amd):
        features = "".join(f"_{feature[:-1]}_{'on' if feature[-1] == '+' else 'off'}" for feature in arch.features)
        return [(arch, f"{arch.processor}{features}.hsaco")]
    found: list[tuple[Arch, str]] = []
    if arch.real:
        found.append((Nvidia(arch.number, arch.suffix), f"sm{arch.code}.cubin"))
    if arch.ptx:
        found.append((Nvidia(arch.number, arch.suffix, real=False, ptx=True), f"sm{arch.code}.ptx"))
    return found


def numbers_of(archs: Iterable[Arch]) -> tuple[int, ...]:
    """The NVIDIA GPUs among some archs."""
    return tuple(arch.number for arch in archs if isinstance(arch, Nvidia))


def example_gpus(numbers: Sequence[int]) -> list[Arch]:
    """GPUs to suggest in a hint. `numbers` are those that the CUDA compiler knows, if there is one."""
    nvidia = numbers or [number for number in NVIDIA_GPUS if number >= 75]
    return [*map(Nvidia, nvidia), *map(Amd, AMD_GPUS)]


def find_in_name(name: str) -> Iterator[tuple[int, int, str]]:
    """Where each arch in a file's name starts and ends, and its text."""
    for found in _IN_NAME.finditer(name):
        try:
            arch = parse_arch(found[0])
        except UserError:
            continue
        # After sm any number is an arch. Elsewhere, one that no GPU has is a tile size or the like.
        after_sm = name[: found.start()].lower().endswith(("sm", "sm_"))
        if isinstance(arch, Amd) or arch.number in NVIDIA_GPUS or after_sm:
            yield found.start(), found.end(), found[0]
