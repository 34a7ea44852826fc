"""Asks a benchmark's framework for JSON, and reads its measurements."""

import json
import mmap
import re
import sys
from collections import defaultdict
from collections.abc import Sequence
from statistics import mean, median, stdev
from typing import Any

from msgspec.structs import replace

from buildpy.builddir import files, owned
from buildpy.builddir.results import Benchmark, Measurement
from buildpy.builddir.runs import Run
from buildpy.errors import UserError
from buildpy.testing.runner import Result

_UNITS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0}
_TIME = re.compile(r"((?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?) *([num]?s)").fullmatch


def framework_of(program: str) -> str:
    """Detect Google Benchmark or nvbench in a program, linked statically or as a shared library."""
    with open(program, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        if any(data.find(mark) >= 0 for mark in (b"libnvbench.so", b"7nvbench")):
            return "nvbench"
        return "google" if any(data.find(mark) >= 0 for mark in (b"libbenchmark.so", b"benchmark_out")) else "none"


def runs_for(run: Run, framework: str, path: str, repetitions: int) -> list[Run]:
    owned.remove(path)
    if framework == "nvbench":  # it repeats until its own noise criterion is met
        return [replace(run, args=("--json", path, *run.args))]
    if framework == "google":  # of two equal flags the later counts
        asked = (
            f"--benchmark_repetitions={repetitions}",
            *run.args,
            "--benchmark_out_format=json",
            f"--benchmark_out={path}",
        )
        return [replace(run, args=asked)]
    return [run] * repetitions


def gather(results: Sequence[Result], framework: str, path: str) -> Benchmark:
    name, gpu = results[0].run.name, next((gpu.name for gpu in results[0].gpus), None)
    if (expect := results[0].run.expect) and expect.time:
        samples = [seconds for result in results for seconds in _printed_times(result, expect.time)]
        return Benchmark(name, framework, gpu, [_of_samples("printed time", samples)])
    if framework == "none":
        return Benchmark(name, framework, gpu, [_of_samples("whole program", [result.seconds for result in results])])
    try:
        raw = json.loads(files.read(path), parse_constant=lambda _: None)
        measurements = _google(raw) if framework == "google" else _nvbench(raw)
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise UserError(f"{name} wrote no usable results: {error}", hint=f"its output is in {results[0].log}") from None
    if not measurements:
        raise UserError(f"{name} measured nothing", hint=f"its output is in {results[0].log}")
    return Benchmark(name, framework, gpu, measurements, raw)


def _printed_times(result: Result, pattern: str) -> list[float]:
    name, hint = result.run.name, f"its output is in {result.log}"
    found = []
    for text in re.findall(pattern, result.output(sys.maxsize), re.M):
        if not (time := _TIME(text.replace("\u00b5", "u").replace("\u03bc", "u").strip())):
            raise UserError(
                f"{name} printed '{text[:40]}' for its time, and not a number with s, ms, us or ns", hint=hint
            )
        if not float(time[1]):
            raise UserError(f"{name} printed a time of zero", hint=hint)
        found.append(float(time[1]) * _UNITS[time[2]])
    if not found:
        raise UserError(f"{name} printed no time that matches '{pattern}'", hint=hint)
    return found


def _of_samples(name: str, seconds: Sequence[float]) -> Measurement:
    return Measurement(
        name, median(seconds), stdev(seconds) / mean(seconds) if len(seconds) > 1 and any(seconds) else 0
    )


def _google(raw: Any) -> list[Measurement]:
    samples, aggregates = defaultdict(list), defaultdict[str, dict[str, float]](dict)
    for row in raw["benchmarks"]:
        if row.get("error_occurred"):
            raise ValueError(f"{row['name']} failed: {row.get('error_message')}")
        if "real_time" in row and not row.get("skipped"):
            name, seconds = row.get("run_name", row["name"]), row["real_time"] * _UNITS[row["time_unit"]]
            if row.get("run_type") == "aggregate":
                aggregates[name][row["aggregate_name"]] = seconds
            else:
                samples[name].append(seconds)
    # A benchmark may be set to report its aggregates alone.
    summed = {name: each for name, each in aggregates.items() if name not in samples and each.get("mean")}
    return [_of_samples(name, seconds) for name, seconds in samples.items()] + [
        Measurement(name, each["median"], each["stddev"] / each["mean"]) for name, each in summed.items()
    ]


def _nvbench(raw: Any) -> list[Measurement]:
    measurements = []
    for benchmark in raw["benchmarks"]:
        for state in benchmark["states"]:
            if state.get("is_skipped") and state.get("skip_reason", "").startswith("Unexpected error"):
                raise ValueError(f"{benchmark['name']} failed: {state['skip_reason']}")  # nvbench still exits with 0
            values = {
                summary["tag"]: datum["value"]
                for summary in state.get("summaries") or ()
                for datum in summary.get("data") or ()
                if datum["name"] == "value"
            }
            tag = next((tag for tag in ("nv/cold/time/gpu", "nv/cpu_only/time/cpu") if f"{tag}/mean" in values), None)
            if tag:
                noise = float(values.get(f"{tag}/stdev/relative") or 0)
                seconds = float(values[f"{tag}/mean"])
                measurements.append(
                    Measurement(f"{benchmark['name']}/{state['name']}", seconds, noise if noise < 1e9 else 0)
                )
    return measurements
