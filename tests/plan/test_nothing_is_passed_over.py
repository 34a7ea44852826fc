"""What a recipe asks for happens, or is refused."""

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
