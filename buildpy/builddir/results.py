"""The formats of stored results: failed tests, timings and benchmark measurements."""

from typing import Any

from msgspec import Struct

from buildpy.builddir.files import Stored

FAILED = "failed-tests.json"  # in the state folder
TIMINGS = "timings.json"  # in the output folder, to be carried to other machines
BENCHMARKS = "benchmarks.json"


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


class Benchmarks(Stored, kw_only=True):
    revision: str
    archs: list[str]
    build_type: str
    gpu: str | None
    benchmarks: list[Benchmark]
