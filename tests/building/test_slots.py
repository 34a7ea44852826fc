"""Threads that share job slots by a pipe."""

import os
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from buildpy.building import jobserver


@pytest.mark.parametrize("jobs", [1, 3])
def test_all_slots_are_used_and_no_more_and_each_token_comes_back(jobs):
    inside, counts, together = set(), [], Barrier(jobs, timeout=60)

    def work(number):
        with slots.one():
            inside.add(number)
            together.wait()
            counts.append(len(inside))
            together.wait()
            inside.remove(number)

    with jobserver.shared(jobs) as pipe, ThreadPoolExecutor(8) as pool:
        slots = jobserver.Slots(pipe)
        list(pool.map(work, range(4 * jobs)))
        os.write(pipe, b".")
        assert os.read(pipe, 100) == b"+" * (jobs - 1) + b"."
    assert set(counts) == {jobs}
