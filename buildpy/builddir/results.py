"""The formats of stored results: failed tests, timings, benchmark measurements and the figures of kernels."""

from typing import Any

from msgspec import Struct

from buildpy.builddir.files import Stored

FAILED = "failed-tests.json"  # in the state folder
TIMINGS = "timings.json"  # in the output folder, to be carried to other machines
BENCHMARKS = "benchmarks.json"
SWEEP = "sweep.json"  # in the state folder: the last ranked results, for the report


class Failed(Stored, kw_only=True):
    names: list[str]


class Timings(Stored, kw_only=True):
    """Seconds, by the name of a test and by the path of a source."""

    tests: dict[str, float] = {}
    sources: dict[str, float] = {}


class Measurement(Struct):
    name: str
    seconds: float
    noise: float  # the standard deviation over the mean


class Benchmark(Struct):
    name: str
    framework: str  # google, nvbench, or none for a program that is timed whole
    gpu: str | None
    measurements: list[Measurement]
    raw: Any = None  # the framework's own JSON
    registers: int | None = None  # in a sweep: the most that any of its kernels has
    spill_bytes: int | None = None


class Benchmarks(Stored, kw_only=True):
    revision: str
    archs: list[str]
    build_type: str
    gpu: str | None
    benchmarks: list[Benchmark]
    unmeasured: dict[str, str] = {}  # in a sweep: why, by name


class Kernel(Struct, kw_only=True, omit_defaults=True, gc=False):
    name: str
    symbol: str
    source: str
    arch: str
    registers: int
    spill_bytes: int  # that each thread stores
    stack_bytes: int
    shared_bytes: int
    code_bytes: int
    targets: list[str] = []
    threads: int = 0  # the largest block that its registers allow
    warps: int = 0  # that fit on one multiprocessor
    refill_bytes: int = 0
    called_spill_bytes: int = 0  # in the functions that it calls
    accumulators: int | None = None  # these three are of GPUs that have such registers
    scalar_registers: int | None = None
    scalar_spills: int | None = None
    checksum: int = 0  # of its code

    @property
    def all_spill_bytes(self) -> int:
        return self.spill_bytes + self.called_spill_bytes


class Kernels(Stored, kw_only=True):
    kernels: list[Kernel]
