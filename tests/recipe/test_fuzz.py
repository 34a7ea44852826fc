"""Any recipe gives a plan or a located error. BUILDPY_FUZZ_EXAMPLES makes the runs longer."""

import json
import os
import random
import re

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from planning import plan
from project import REPOSITORY, run

from buildpy.errors import UserError
from buildpy.kinds import KINDS
from buildpy.ninja import quoting
from buildpy.recipe.keys import Filter, Option, Preset, Project, RecipeKeys, Way
from buildpy.testing import ctest, run_list
from buildpy.toolchains.machine import Machine

EXAMPLES = int(os.environ.get("BUILDPY_FUZZ_EXAMPLES", 500))
FILES = ["a.cu", "b_fp16_sm80.cpp", "c.hip", "d.c", "e.h", "t.j2", "sub/buildpy.yaml"]
# Left out: keys that make configure run a program.
KEYS = sorted(
    {key for record in (Filter, RecipeKeys, Way, Option, Preset, Project) for key in record.__struct_fields__}
    - {"at", "cmake", "pkg_config"}
)
WORDS = [*FILES, *KINDS, "k", "j", "g", "*", "**", "*.cu", "**/*", ".", "..", "/", "", " ", "80", "90a", "100f", "gfx90a", "all", "fp16",
         "true", "false", "0", "1", "-O2", "-DX", "6G", "c++17", "cuda", "hip", "list", "sub", "a.b", "threads", "cuda::runtime", "*_sm{arch}*",
         "*{dtype}*", "X_{arch}", "${{ name }}", "${{ file }}", "${{ file.stem }}", "${{ k }}", "${{ archs }}", "${{ [] }}", "${{ none }}",
         "${{ {'k': 1} }}", "${{ outputs }}", "${{ inputs }}", "${{ gen_dir }}", "${{ has_arch }}", "${{", "a\nb", "\0", "\ud7ff", "é", "[", "{a,b}",
         "x" * 300, "1e999", "²", "keep", "not k"]  # fmt: skip


def value(rng, depth):
    roll = rng.random()
    if roll < 0.6 or depth > 2:
        return rng.choice(WORDS)
    if roll < 0.75:
        return [value(rng, depth + 1) for _ in range(rng.randrange(3))]
    names = rng.choice(
        [KEYS, ["k", "j", *WORDS], ["when", "then", "else"], ["files", "match", "archs", "when", "path", "public"]]
    )
    return {rng.choice(names): value(rng, depth + 1) for _ in range(rng.randrange(3))}


def plans_or_refuses(recipe):
    try:
        planned = plan(recipe, FILES, archs="80,90a,gfx90a")
        paths = planned.stages.paths
        ctest.ctest_file(
            run_list.stored(run_list.collect(planned.whole.project, planned.graph, paths), paths, Machine(), [])
        )
        json.dumps(planned.plan.options)
    except UserError as error:
        assert all(each.at and each.cause and each.hint for each in (error, *error.others)), (recipe, str(error))
        return False
    except Exception as error:
        raise AssertionError(recipe) from error
    return True


@pytest.mark.slow
def test_recipes_of_real_keys_with_any_values():
    rng, planned = random.Random(1), 0
    for _ in range(EXAMPLES * 3):
        targets = {name: {"kind": rng.choice(list(KINDS)), "sources": rng.choice(FILES[:4])} for name in "kj"}
        recipe = {"targets": targets}
        for target in targets.values():
            if target["kind"] == "header_library":
                del target["sources"]
            if target["kind"] in ("command", "external"):
                del target["sources"]
                target |= {"run": "x", "outputs": "o.h"} if target["kind"] == "command" else {"find": {"path": "sub"}}
        for _ in range(rng.randrange(1, 3)):
            place, keys = rng.choice([(recipe, RecipeKeys.__struct_fields__), *[(targets["k"], KEYS)] * 3])
            place[rng.choice(keys)] = value(rng, 0)
        planned += plans_or_refuses(json.dumps(recipe).encode())
    assert planned > EXAMPLES // 10  # else it would test the first checks alone


@pytest.mark.slow
def test_the_example_recipes_with_bytes_changed():
    rng = random.Random(2)
    samples = [
        (REPOSITORY / f"recipes/{name}/buildpy.yaml").read_bytes() for name in ("kernel_library", "filtered_examples")
    ]
    refused = 0
    for _ in range(EXAMPLES):
        pieces = re.split(rb"(\W)", rng.choice(samples))
        for _ in range(rng.randrange(1, 4)):
            pieces[rng.randrange(len(pieces))] = rng.choice(
                [b"", rng.choice(pieces), bytes([rng.randrange(256)]), b"&a ", b"*a ", b"<<: ", b"? "]
            )
        refused += not plans_or_refuses(b"".join(pieces))
    assert refused


TOKENS = ["1", "0", "'a'", "[", "]", "(", ")", "{", "}", ",", ":", ".", "|", "+", "-", "*", "/", "//", "%", "**", "~", "==", "<", " in ", " not ",
          " if ", " else ", " is ", "archs", "name", "project", "cuda_version", "has_arch", "range", "join", "map", "format", "split", "sort",
          "regex_replace", "default", "none", "namespace", "=", "'('"]  # fmt: skip


@pytest.mark.slow
@settings(max_examples=EXAMPLES)
@given(st.lists(st.sampled_from(TOKENS), max_size=7).map("".join))
@example("has_arch('x')")
def test_any_expression(expression):
    target = {"kind": "executable", "sources": "d.c", "defines": {"X": f"${{{{ {expression} }}}}"}}
    plans_or_refuses(json.dumps({"targets": {"k": target}}).encode())


@pytest.mark.slow
@settings(max_examples=30)
@given(
    st.lists(
        st.text(st.characters(codec="utf-8", exclude_characters="\0\r\n") | st.sampled_from("$ :|'\"\\`#*")),
        min_size=1,
        max_size=20,
    )
)
def test_arguments_and_paths_pass_through_ninja_and_the_shell(tmp_path_factory, words):
    folder = tmp_path_factory.mktemp("quoting")
    name = "x" + re.sub(r"[/\t]", "", words[0])[:40]
    rule = "pipe = |\nrule say\n  command = printf '%s\\0' $args > $out\n"
    (folder / "build.ninja").write_text(
        f"{rule}build {quoting.path(name)}: say\n  args = {quoting.command(words)}\n", encoding="utf-8"
    )
    run("ninja", cwd=folder)
    assert (folder / name).read_bytes().decode().split("\0")[:-1] == words
