import json
import os

import pytest
from machine import need

from buildpy.builddir.results import Benchmark, Benchmarks, Measurement
from buildpy.builddir.runs import Run
from buildpy.testing import bench, compare
from buildpy.testing.runner import Result

# The benchmark states its own time, so that nothing here depends on the clock.
SOURCE = """
    #include <benchmark/benchmark.h>
    static void kernel(benchmark::State& state) { for (auto _ : state) state.SetIterationTime(%s); }
    BENCHMARK(kernel)->UseManualTime()->Iterations(3)->Unit(benchmark::kMillisecond);
    BENCHMARK_MAIN();
"""
RECIPE = """
    targets:
      b: {kind: benchmark, sources: b.cpp, deps: google}
      plain: {kind: benchmark, sources: plain.c}
      google: {kind: external, find: {pkg_config: benchmark}}
"""


@pytest.mark.slow
def test_results_are_gathered_and_a_slowdown_fails(project, tmp_path):
    need("benchmark")
    project.write({"buildpy.yaml": RECIPE, "b.cpp": SOURCE % 0.002, "plain.c": "int main(void) { return 0; }"})
    assert "2.00 ms" in project.buildpy("bench", "-o", tmp_path / "old.json")
    old = json.loads((tmp_path / "old.json").read_text())
    assert old["format"] == 1 and [each["framework"] for each in old["benchmarks"]] == ["google", "none"]
    assert old["benchmarks"][0]["raw"]["context"]["num_cpus"] > 0
    against = ["b", "--compare", tmp_path / "old.json"]
    assert "0 slower, of 1 compared" in project.buildpy("bench", *against)
    table = project.write({"b.cpp": SOURCE % 0.003}).buildpy("bench", *against, status=1)
    assert "+50.0%" in table and "SLOWER" in table
    project.buildpy("bench", *against, "--threshold", "60")
    assert "cannot read" in project.buildpy("bench", "--compare", "b.cpp", status=2)


def results(name, seconds, noise):
    measured = [Benchmark("b", "google", None, [Measurement(name, seconds, noise)])]
    return Benchmarks(revision="", archs=[], build_type="release", gpu=None, benchmarks=measured)


@pytest.mark.parametrize(
    ("name", "seconds", "noise", "passes"),
    [("k", 1.04, 0, True), ("k", 1.2, 0, False), ("k", 1.2, 0.3, True), ("k", 0.5, 0, True), ("other", 1, 0, False)],
)
def test_a_slowdown_must_exceed_both_the_threshold_and_the_noise(name, seconds, noise, passes):
    assert compare.compare(results("k", 1, 0), results(name, seconds, noise), 0.05) is passes


def test_nvbench_s_own_sample_is_read():
    path = os.path.join(need("nvbench"), "scripts/test_ref.json")
    measured = bench.gather([Result(Run("b", "b", "benchmark", "b"), "passed")], "nvbench", path).measurements
    assert measured[0].name == "simple/Device=0" and measured[0].seconds == pytest.approx(0.001, rel=0.05)
    assert 0 < measured[0].noise < 0.05 and len({each.name for each in measured}) == len(measured)
