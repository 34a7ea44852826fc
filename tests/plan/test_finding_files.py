"""Which files a recipe's globs and exclusions give, and which mistakes in them are refused."""

import pytest
from planning import plan, refusal


def test_globs_and_exclusions():
    recipe = """
        targets:
          k: {kind: static_library, sources: ["**/*.{cpp,c}", "none/*.cu", k.h], exclude: [third, "**/*_old.cpp"]}
    """
    files = ["k.h", "a.cpp", "b.c", "x/y/z.cpp", "x/a_old.cpp", "third/t.cpp", "thirds/t.cpp", ".git/h.cpp", "._a.cpp"]
    planned = plan(recipe, [*files, "other/.buildpy/settings.json", "other/gen/g.cpp"])
    assert list(planned.archs("k")) == ["a.cpp", "b.c", "thirds/t.cpp", "x/y/z.cpp"]
    assert [drop.path for drop in planned.targets["k"].excluded] == ["third/t.cpp", "x/a_old.cpp"]
    assert "warning: 'none/*.cu' finds no file" in planned.notices


def test_strict_allows_no_empty_glob():
    recipe = "targets: {k: {kind: static_library, sources: [a.c, 'src/*.c']}}"
    assert "'src/*.c' finds no file" in refusal(recipe, ["a.c"], strict=True).cause


@pytest.mark.parametrize(
    ("excluded", "is_typo"), [("old_kernal.c", True), ("legacy.c", False), ("old_kernel2.c", False)]
)
def test_an_exclusion_that_nearly_names_a_source_is_refused(excluded, is_typo):
    arguments = f"targets: {{k: {{kind: static_library, sources: '*.c', exclude: {excluded}}}}}", ["old_kernel.c"]
    assert "did you mean 'old_kernel.c'" in refusal(*arguments).hint if is_typo else plan(*arguments).archs("k")


def test_a_folder_that_is_a_letter_away_is_refused_but_not_one_that_is_a_number_away():
    recipe, files = "targets: {k: {kind: static_library, sources: [a.c, '%s/*.c']}}", ["a.c", "kernels/sm_80/k.c"]
    assert refusal(recipe % "kernel/sm_80", files).hint == "did you mean 'kernels'?"
    assert "finds no file" in plan(recipe % "kernels/sm_89", files).notices


def test_the_limit_on_a_name_is_for_each_alternative():
    names = [f"gemm_tile_{number}" for number in range(100)]
    recipe = f"targets: {{k: {{kind: static_library, sources: '{{{','.join(names)}}}.c'}}}}"
    assert len(plan(recipe, [f"{name}.c" for name in names]).archs("k")) == 100


@pytest.mark.parametrize("pattern", ["src/*.c", "**/*.c", "{src,lib}/**"])
def test_a_source_that_is_a_broken_link_is_not_dropped(project, pattern):
    recipe = f"targets: {{k: {{kind: static_library, sources: '{pattern}'}}}}"
    project.write({"src/a.c": ""}).link({"src/.#a.c": "me@1", "src/notes": "gone"}).write(recipe).build()
    assert "'src/k.c' is a link to" in project.link({"src/k.c": "../sub/k.c"}).ninja(status=None)
    project.write(recipe.replace("}}", ", exclude: src/k.c}}")).ninja()
