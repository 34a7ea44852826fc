"""Configure does work in proportion to a project's size. Calls are counted, as times vary."""

import cProfile
import pstats

import pytest
from project import REPOSITORY

import buildpy
from buildpy.recipe import globs

ONCE_QUADRATIC = [
    "globs in one folder",
    "globs for the ends of names",
    "globs with `**`",
    "globs with `**` before a folder",
    "globs with `*` for a folder",
    "a chain of commands",
    "`exclude`",
    "globs in `exclude`",
    "`filters`",
    "`match`",
    "`foreach` with `exclude`",
    "templates that list the targets",
]


@pytest.mark.parametrize("direction", ONCE_QUADRATIC)
def test_each_further_item_costs_about_as_much_as_the_first(tmp_path, monkeypatch, direction):
    monkeypatch.syspath_prepend(REPOSITORY)
    from benchmarks import growth

    def calls(size):
        root, profile = growth.write(growth.DIRECTIONS[direction](size), tmp_path / str(size)), cProfile.Profile()
        profile.runcall(buildpy.configure, root, root / "out")
        return pstats.Stats(profile).total_calls

    _, few, some, many = map(calls, (2, 110, 220, 440))  # the first imports the modules
    assert (many - some) / 220 < 1.25 * (some - few) / 110


PATTERNS = ["a*", "*b", "a*b", "ab", "?b", "[ab]*", "{a,b}b", "a{b", "a[", "]a", "*", ".*", "a}*", "*,*", "a.*a"]
NAMES = ["a", "b", "ab", "bb", "aab", "a{b", "a[", "]a", ".ab", "a}c", "a,b", "a.a", *(f"a{n}b" for n in range(120))]


@pytest.mark.parametrize("pattern", PATTERNS)
def test_looking_a_pattern_up_by_its_ends_loses_no_match(pattern):
    fitting = sorted(name for name in NAMES if any(each.fullmatch(name) for each in globs.with_groups(pattern)))
    index = globs.Index()
    index.add(pattern, 0)
    assert fitting and all(index.candidates(name) for name in fitting)
    assert globs.Names(NAMES).fitting(pattern) == [name for name in fitting if name[0] != "." or pattern[0] == "."]
