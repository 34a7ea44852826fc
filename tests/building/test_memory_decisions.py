"""Which compiles the memory budget lets run."""

import random

import pytest
from planning import plan
from simulated_build import MB, Curve, best_fixed, compile_in, play

from buildpy.builddir.history import Record
from buildpy.building.budget import Job, MemoryEstimates, decide

# Megabytes over time: g++ on a large constant table, nvcc on a small kernel, and a compile that stays at its peak.
RAMP = [0, 22, 58, 67, 77, 84, 89, 103, 148, 195, 231, 237, 239, 243, 247, 249, 255]
SPIKE = [0, 6, 16, 67, 155, 177, 9, 44, 54, 47, 47, 47, 47, 47, 47, 47, 20, 22, 20, 34]
PLATEAU = [0, 250, 250, 250, 250, 250, 250]


def compile_of(stated=None, threads=1):
    return compile_in("cuda", stated, threads)


def test_a_need_comes_from_the_record_then_the_source_then_the_recipe_then_the_peers():
    compiles = {"a.1.o": compile_of(900 * MB), "a.2.o": compile_of(), "b.1.o": compile_of(900 * MB)}
    compiles |= {"c.1.o": compile_of(threads=2)} | {f"peer{n}.1.o": compile_of() for n in range(6)}
    records = {"a.1.o": Record(100 * MB)} | {f"peer{n}.1.o": Record(200 * MB) for n in range(6)}
    needs = MemoryEstimates(compiles, records)
    found = [needs.of(Job(output), is_first=False) // MB for output in ("a.1.o", "a.2.o", "b.1.o", "c.1.o")]
    assert found == [110, 110, 900, 440]


@pytest.mark.parametrize(("keys", "megabytes"), [("memory: 1G", 1024), ("memory: 512M", 512), ("", 110)])
def test_what_a_recipe_states_holds_also_where_it_equals_the_guess_or_another_target_states_nothing(keys, megabytes):
    recipe = f"""
        targets:
          peers: {{kind: static_library, sources: "*.cu"}}
          k: {{kind: static_library, sources: k.cu, {keys}}}
    """
    graph = plan(recipe, ["k.cu", *(f"peer{number}.cu" for number in range(16))], archs="80").graph
    (output,) = graph.nodes["k"].compiles
    needs = MemoryEstimates(graph.compiles, {other: Record(100 * MB) for other in graph.compiles if other != output})
    assert needs.of(Job(output), is_first=False) // MB == megabytes


def test_a_small_job_passes_one_that_does_not_fit_and_one_job_always_runs():
    needs = MemoryEstimates({name: compile_of(size * MB) for name, size in {"a": 600, "b": 600, "c": 100}.items()}, {})
    for room, paused in ((710, [False, True, False]), (50, [False, True, True]), (1300, [False, False, False])):
        jobs = [Job(name) for name in "abc"]
        assert decide(jobs, needs, room * MB) is None
        assert [job.paused for job in jobs] == paused


def test_the_next_in_line_works_in_what_is_left_and_stops_short_of_the_others_peaks():
    needs = MemoryEstimates({name: compile_of(600 * MB) for name in "abc"}, {})
    jobs = [Job(name) for name in "abc"]
    for megabytes, paused in ((0, [False, False, True]), (340, [False, False, True]), (360, [False, True, True])):
        jobs[1].memory = jobs[1].peak = megabytes * MB
        assert decide(jobs, needs, 1000 * MB) is None
        assert [job.paused for job in jobs] == paused


def test_the_next_in_line_is_the_one_to_give_its_memory_back():
    needs = MemoryEstimates({name: compile_of(600 * MB) for name in "ab"}, {})
    jobs = [Job("a", 700 * MB, 700 * MB, admitted=True), Job("b", 290 * MB, 290 * MB)]
    assert decide(jobs, needs, 1000 * MB) is jobs[1]


@pytest.mark.parametrize("seed", range(12))
def test_compiles_that_keep_to_their_records_stay_in_the_budget_and_none_is_ended(seed):
    choose = random.Random(seed)
    shapes = [(choose.choice([RAMP, SPIKE, PLATEAU]), choose.uniform(0.1, 2)) for _ in range(20)]
    curves = [Curve(2 * scale, [int(size * scale) for size in shape]) for shape, scale in shapes]
    budget = choose.randrange(600, 2000)
    played = play(curves, 16, budget, recorded=True)
    assert played.megabytes <= budget < play(curves, 16).megabytes
    assert played.evictions == 0


@pytest.mark.parametrize("budget", [780, 980, 1100])
@pytest.mark.parametrize("recorded", [False, True])
def test_a_budget_is_used_about_as_well_as_by_the_best_fixed_number_of_jobs(budget, recorded):
    curves = [Curve(0.7 + number / 300, RAMP) if number % 4 else Curve(0.2, [0, 20, 32]) for number in range(32)]
    played = play(curves, 16, budget, recorded=recorded)
    assert played.megabytes <= budget
    assert played.seconds < 1.15 * best_fixed(curves, budget)


def test_a_compile_that_is_past_its_peak_leaves_that_memory_to_others():
    compiles = dict.fromkeys(["a.0.o", "b.0.o"], compile_in("cxx"))
    needs, job = MemoryEstimates(compiles, dict.fromkeys(compiles, Record(1000 * MB, later=200 * MB))), Job("a.0.o")
    for megabytes, is_past in [(400, False), (10, False), (950, False), (150, True), (200, True), (600, False)]:
        job.measure(megabytes * MB)
        assert (needs.of(job, is_first=True) < 300 * MB) == is_past, megabytes


@pytest.mark.parametrize("budget", [2000, 3000, 4000])
def test_compiles_with_a_short_peak_beat_every_fixed_number_of_jobs(budget):
    curves = [Curve(4 + number % 5 / 4, [10, 300, 900, 30, 150, 150, 180, 150, 150]) for number in range(24)]
    played = play(curves, 16, budget, recorded=True)
    assert played.megabytes <= budget and not played.evictions and played.seconds < 0.8 * best_fixed(curves, budget)
