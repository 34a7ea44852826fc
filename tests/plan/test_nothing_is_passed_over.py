"""What a recipe asks for happens, or is refused."""

import itertools
import json
import random

import pytest
from planning import plan, refusal


def test_two_stars_within_a_name_are_refused_if_they_would_lose_a_deeper_file():
    recipe = "targets: {k: {kind: static_library, sources: 'src/**.c'}}"
    assert list(plan(recipe, ["src/a.c", "src/deep/b.h"]).archs("k")) == ["src/a.c"]
    assert "'src/**.c' does not find src/deep/b.c" in refusal(recipe, ["src/a.c", "src/deep/b.c"]).cause


def test_a_generated_source_behind_a_header_library_is_compiled_elsewhere_or_excluded():
    recipe = """
        targets:
          make: {kind: command, run: "true", outputs: [k.c, k.h]}
          api: {kind: header_library, deps: make}
    """
    assert "'api' does not compile k.c" in refusal(recipe).cause
    assert "k" in plan(recipe + "      k: {kind: static_library, deps: make}").targets
    assert "api" in plan(recipe.replace("deps: make", 'deps: make, exclude: "${{ build_dir }}/gen/make/k.c"')).targets


@pytest.mark.parametrize(("pattern", "compiled"), [("*.inc", ["a.c", "z.inc"]), ("*", ["a.c"])])
def test_a_filter_for_a_headers_own_ending_makes_it_a_source(pattern, compiled):
    recipe = "targets: {k: {kind: static_library, sources: '*.{c,inc}', filters: {match: '%s', language: c}}}"
    assert list(plan(recipe % pattern, ["a.c", "z.inc"]).archs("k")) == compiled


@pytest.mark.parametrize(
    ("target", "key"),
    [
        ("kind: command, run: x, outputs: a.h, defines: A", "defines"),
        ("kind: command, run: x, outputs: a.h, syntax: cmake", "syntax"),
        ("kind: command, render: a.in, env: {A: b}", "env"),
        ("kind: device_binary, sources: a.cu, rdc: true", "rdc"),
        ("kind: test, sources: a.c, expect: {time: '(.*)'}", "time"),
    ],
)
def test_a_key_for_another_form_of_the_target_is_refused(target, key):
    assert f"'{key}' does nothing" in refusal(f"targets: {{t: {{{target}}}}}", ["a.in", "a.c", "a.cu"]).cause


TREE = ["src/y.c", "src/old/z.c", "src/old/deep/w.c", "top/deep/t.c"]


@pytest.mark.parametrize(
    ("keys", "right"),
    [
        ('sources: "**/*.c", exclude: @', {"old/*": "src/old/*", "old": "src/old", "z.*": "src/old/z.*"}),
        ('sources: {files: "**/*.c", exclude: @}', {"old/": "src/old", "old/**/*.c": "src/old/**/*.c"}),
        (
            'sources: "**/*.c", filters: {match: @, when: false}',
            {"old/**": "src/old/**", "old": "src/old/**", "old/": "src/old/**", "src/old": "src/old/**"},
        ),
        ('sources: "**/*.c", filters: {match: ["y.c", @], when: false}', {"top/*": "top/**"}),
    ],
)
def test_a_pattern_that_misses_the_folder_which_it_names_is_refused_with_its_right_spelling(keys, right):
    recipe = f"targets: {{k: {{kind: static_library, {keys}}}}}"
    for written, meant in right.items():
        assert f'write "{meant}"' in refusal(recipe.replace("@", f'"{written}"'), TREE).hint
        assert len(plan(recipe.replace("@", f'"{meant}"'), TREE).archs("k")) < len(TREE)
    assert plan(recipe.replace("@", '"absent/*"'), TREE).built


def test_an_exclusion_that_misses_the_files_of_a_foreach_is_refused():
    recipe = 'targets: {"${{ file.stem }}": {kind: test, run: "true", foreach: "**/*.c", exclude: old}}'
    assert 'write "src/old"' in refusal(recipe, TREE).hint


@pytest.mark.parametrize(
    "recipe",
    [
        'defaults: {exclude: top}\ntargets: {k: {kind: static_library, sources: "src/**/*.c"}}',
        'filters: {match: "top/**", pic: false}\ntargets: {k: {kind: static_library, sources: "src/**/*.c"}}',
        'filters: {match: old, pic: false}\ntargets: {k: {kind: static_library, sources: "src/**/*.c"}, '
        '"${{ file.name }}": {kind: static_library, foreach: "src/*/", sources: "${{ file.path }}/*.c"}}',
    ],
)
def test_a_pattern_that_has_a_meaning_elsewhere_is_no_mistake(recipe):
    assert plan(recipe, [*TREE, "src/top/u.c"]).built


SOURCES = ["a.c", "b.cpp", "k.cu"]


@pytest.mark.parametrize(
    "keys",
    [
        "sources: k.cu, precompiled_headers: <vector>",
        "sources: [a.c, k.cu], precompiled_headers: <vector>",
        "sources: [b.cpp, {files: k.cu, precompiled_headers: <vector>}]",
        "sources: [a.c, b.cpp], lto: true",
        "sources: [k.cu, {files: b.cpp, lto: true}]",
    ],
)
def test_a_key_that_applies_to_none_of_the_sources_is_refused(keys):
    assert "does nothing here" in refusal(f"targets: {{t: {{kind: executable, {keys}}}}}", SOURCES, archs="80").cause


@pytest.mark.parametrize(
    "recipe",
    [
        "targets: {t: {kind: executable, sources: a.c, precompiled_headers: <stdio.h>, lto: false}}",
        "defaults: {lto: true, precompiled_headers: <vector>}\ntargets: {t: {kind: executable, sources: a.c}}",
        "templates: {fast: {lto: true}}\ntargets: {t: {kind: executable, sources: a.c, extends: fast}}",
        "targets: {t: {kind: executable, sources: [a.c, {files: k.cu, archs: [90]}], lto: true}}",
        "targets: {t: {kind: executable, sources: [a.c, b.cpp], precompiled_headers: <map>, "
        "filters: {match: b.cpp, when: false}}}",
        'targets: {"${{ file.stem }}": {kind: executable, foreach: "*.c*", lto: true, precompiled_headers: <map>}}',
        """targets: {t: {kind: executable, sources: "${{ 'k.cu' if false else 'a.c' }}", lto: true}}""",
    ],
)
def test_a_key_that_is_for_other_targets_or_settings_too_is_no_mistake(recipe):
    assert plan(recipe, SOURCES, archs="80").built


@pytest.mark.parametrize("pattern", ["!b.c", ".*b.c", "^b.c", r"b\.c", "b.c$"])
def test_an_exclusion_in_another_tools_notation_is_refused(project, pattern):
    project.write({"a.c": "", "b.c": ""})
    project.write(f"targets: {{a: {{kind: static_library, sources: '*.c', exclude: '{pattern}'}}}}")
    assert "no regular expressions" in project.configure(status=2)


def test_a_header_library_may_not_depend_on_generated_sources_alone():
    recipe = """
        targets:
          make: {kind: command, run: "true", outputs: k.c}
          api: {kind: header_library, public: {deps: make}}
          other: {kind: static_library, deps: make}
    """
    assert "'api' does not compile k.c" in refusal(recipe).cause


@pytest.mark.parametrize("gates", [("when: 1 < 2", "when: 2 < 1"), ("archs: [80, 100]", "archs: [90..]")])
@pytest.mark.parametrize(
    ("first", "second", "is_refused"),
    [("k.cu", "k.cu", True), ("{j,k}.cu", "k.cu", True), ("k*", "k*", True), ("*.cu", "k.cu", False)],
)
def test_two_sets_that_name_a_file_are_no_choice_between_them(gates, first, second, is_refused):
    sets = f"{{files: '{first}', {gates[0]}}}, {{files: '{second}', {gates[1]}}}"
    recipe, files = f"targets: {{k: {{kind: static_library, sources: [j.cu, {sets}]}}}}", ["j.cu", "k.cu"]
    if is_refused:
        assert "this set keeps 'k.cu', but the one at" in refusal(recipe, files, archs="80,90").cause
    else:
        assert list(plan(recipe, files, archs="80,90").archs("k")) == ["j.cu"]


@pytest.mark.parametrize(
    ("all_for", "files", "own", "is_refused"),
    [
        ("80", "k.cu", "90a", True),
        ("..89", "k.cu", "90..", True),
        ("80, 100", "k.cu", "90..", False),
        ("80", "k*", "90a", True),
        ("'${{ 80 }}'", "k.cu", "90a", False),
    ],
)
def test_a_set_does_not_name_a_file_for_archs_that_a_glob_rules_out_for_good(all_for, files, own, is_refused):
    sets = f"{{files: '*.cu', archs: [{all_for}]}}, {{files: '{files}', archs: [{own}]}}"
    recipe, files = f"targets: {{k: {{kind: static_library, sources: [{sets}]}}}}", ["j.cu", "k.cu"]
    if is_refused:
        assert "this set keeps 'k.cu', but the one at" in refusal(recipe, files, archs="80,90").cause
    else:
        assert list(plan(recipe, files, archs="80,90").archs("k")) == ["j.cu"]


def random_condition(rng, depth):
    if not depth or rng.random() < 0.3:
        return rng.choice(["a", "b", "x == 'p'", "x != 'p'", "x == 'q'"])
    left, right = random_condition(rng, depth - 1), random_condition(rng, depth - 1)
    return rng.choice([f"not ({left})", f"({left}) and ({right})", f"({left}) or ({right})"])


@pytest.mark.parametrize("seed", range(4))
def test_a_set_does_not_name_a_file_under_a_condition_that_a_glob_rules_out_for_good(seed):
    rng, outcomes = random.Random(seed), set()
    values = [{"a": a, "b": b, "x": x} for a, b, x in itertools.product([True, False], [True, False], "pqr")]
    for _ in range(60):
        for_all, own = random_condition(rng, 2), random_condition(rng, 2)
        chosen = next((it for it in values if eval(own, it.copy()) and not eval(for_all, it.copy())), None)
        if not chosen:
            continue
        recipe = f"""
            vars: {json.dumps(chosen)}
            targets:
              k: {{kind: static_library, sources: [j.c, {{files: "k*", when: "{for_all}"}}, {{files: "{rng.choice(["k.c", "k.*"])}", when: "{own}"}}]}}
        """
        outcomes.add(can_hold := any(eval(f"({for_all}) and ({own})", it.copy()) for it in values))
        if can_hold:
            assert list(plan(recipe, ["j.c", "k.c"]).archs("k")) == ["j.c"]
        else:
            assert "this set keeps 'k.c', but the one at" in refusal(recipe, ["j.c", "k.c"]).cause
    assert outcomes == {True, False}


def test_strict_allows_no_include_that_finds_no_recipe():
    recipe = "include: 'plugins/*'\ntargets: {k: {kind: static_library, sources: k.c}}"
    assert "k" in plan(recipe, ["k.c"]).targets
    assert "'plugins/*' finds no recipe" in refusal(recipe, ["k.c"], strict=True).cause


@pytest.mark.parametrize("gates", [("when: cuda", "when: hip"), ("archs: [nvidia]", "archs: [amd]")])
@pytest.mark.parametrize("archs", ["80", "gfx90a"])
def test_a_set_for_each_vendor_is_no_choice_either(gates, archs):
    sets = f"{{files: k.cu, {gates[0]}}}, {{files: k.cu, language: hip, {gates[1]}}}"
    recipe = f"targets: {{k: {{kind: static_library, sources: [j.c, {sets}]}}}}"
    assert "this set keeps 'k.cu', but the one at" in refusal(recipe, ["j.c", "k.cu"], archs=archs).cause


@pytest.mark.parametrize(
    ("written", "right"),
    [("src/avx", "src/avx/**"), ("avx/f.c", "src/avx/f.c"), ("f*.c", "src/avx/f*.c"), ("neon/f.c", "")],
)
def test_a_set_that_is_switched_off_may_not_miss_the_file_that_it_is_meant_to_drop(written, right):
    recipe = f"targets: {{k: {{kind: static_library, sources: ['src/**/*.c', {{files: '{written}', when: false}}]}}}}"
    files = ["src/a.c", "src/avx/f.c"]
    if right:
        assert refusal(recipe, files).hint == f'write "{right}"'
        recipe = recipe.replace(f"'{written}'", f"'{right}'")
    assert list(plan(recipe, files).archs("k")) == files[: 1 if right else 2]


@pytest.mark.parametrize(
    ("for_all", "is_refused"),
    [
        ("archs: [80..]", False),
        ("exclude_archs: [75]", False),
        ("exclude_archs: [90..]", True),
        ("tuned_for: [80]", True),
    ],
)
def test_a_set_narrows_the_archs_of_a_wider_one_unless_none_would_ever_be_left(for_all, is_refused):
    sets = f"{{files: [j.cu, k.cu], {for_all}}}, {{files: k.cu, archs: [90a]}}"
    recipe, files = f"targets: {{k: {{kind: static_library, sources: [{sets}]}}}}", ["j.cu", "k.cu"]
    if is_refused:
        assert "this set keeps 'k.cu'" in refusal(recipe, files, archs="80").cause
    else:
        assert list(plan(recipe, files, archs="80").archs("k")) == ["j.cu"]
