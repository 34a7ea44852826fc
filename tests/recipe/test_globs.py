"""Globs find what bash finds, on random trees and patterns."""

import os
import random
import subprocess

import pytest
from planning import plan, refusal

from buildpy.recipe import globs
from buildpy.recipe.listing import Listing

FOLDERS, FILES = ("a", "b", "ab", ".h"), ("x.c", "y.c", "xy.h", ".x.c", "a.c")
FOR_FOLDERS = (
    "a",
    "b",
    "*",
    "**",
    "a*",
    "?",
    "[ab]",
    "[^a]",
    "[!b]*",
    ".h",
    "{a,b}",
    "{.,a}",
    "{a,b/ab}",
    "{a,{b,ab}/*}",
)
FOR_FOLDERS += ("{**,.h}", "{a/b,b/a,ab}", "a{,b}", "{a/../b,ab}")
FOR_FILES = ("*", "*.c", "x*", "?.c", "*.{c,h}", "{x,y}.c", "{*.c,a/*.h}", ".*.c", "{x{,y},a}.*", "[^x].c", "{.x,x}.c")


def tree(root, pick):
    paths = {"/".join([*pick.choices(FOLDERS, k=pick.randrange(4)), pick.choice(FILES)]) for _ in range(150)}
    for path in paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).touch()
    return paths


def by_bash(root, patterns):
    lines = "".join(f'for f in {each}; do [ ! -f "$f" ] || echo "$f"; done; echo :\n' for each in patterns)
    printed = subprocess.run(["bash", "-O", "globstar", "-c", lines], cwd=root, capture_output=True, text=True).stdout
    return [{os.path.normpath(path) for path in each.split()} for each in printed.split(":\n")[:-1]]


@pytest.mark.parametrize("seed", range(10))
def test_a_glob_finds_the_files_that_bash_finds_and_matches_no_others(tmp_path, seed):
    pick, listing = random.Random(seed), Listing()
    paths = tree(tmp_path, pick)
    patterns = ["/".join([*pick.choices(FOR_FOLDERS, k=pick.randrange(3)), pick.choice(FOR_FILES)]) for _ in range(150)]
    # bash goes into a folder to come back by .., which then must exist.
    patterns = [each for each in patterns if ".." not in each or (each.startswith("{a/..") and each.count("..") == 1)]
    expected = by_bash(tmp_path, patterns)
    assert sum(map(bool, expected)) > 50
    for pattern, wanted in zip(patterns, expected, strict=True):
        found = listing.glob(globs.normal(f"{tmp_path}/{pattern}"))
        assert {path.removeprefix(f"{tmp_path}/") for path in found} == wanted, pattern
        visible = {path for path in paths if "/." not in f"/{path}"}
        assert {path for path in visible if globs.matches(pattern, path)} == wanted & visible, pattern


def test_braces_with_folders_work_in_sources_exclusions_and_filters():
    recipe = """
        filters: {match: "{q/i,r}/*.c", defines: HIT}
        targets: {k: {kind: static_library, sources: "{.,q/i,s/../../project/r}/*.c", exclude: "{q/i/b,c}.c"}}
    """
    planned = plan(recipe, ["a.c", "c.c", "q/a.c", "q/i/a.c", "q/i/b.c", "r/a.c"])
    assert {path: "-DHIT" in planned.flags(path) for path in planned.archs("k")} == {
        "a.c": False,
        "q/i/a.c": True,
        "r/a.c": True,
    }
    assert "absolute path in its braces" in str(refusal('targets: {k: {kind: static_library, sources: "{a,/b}/*.c"}}'))
