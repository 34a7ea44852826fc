"""The docs' examples run, and their claims about the code hold."""

import os
import re
import runpy
import sys
import sysconfig
from unittest.mock import Mock

import pytest
from machine import need
from planning import plan
from project import REPOSITORY, Project, run

from buildpy.plan.names.global_names import global_names
from buildpy.recipe.expressions import names
from buildpy.recipe.schema import recipe_schema

PAGES = [REPOSITORY / "README.md", REPOSITORY / "CHANGELOG.md", *sorted(REPOSITORY.glob("docs/*/*.md"))]
BLOCK = re.compile(r"^```(\w*)(?: title=\"([^\"]+)\")?\n(.*?)^```$", re.M | re.S)


def text_of(name):
    (page,) = (page for page in PAGES if page.name == name)
    return page.read_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```console" in page.read_text()], ids=lambda page: page.name
)
def test_the_examples_run(page, tmp_path):
    text = page.read_text()
    commands = "".join(re.findall(r"^\$ .*\n", text, re.M))
    for tool in ("cmake", "pkg-config", "aarch64-linux-gnu-g++", "qemu-aarch64"):
        if re.search(rf"{re.escape(tool)}\s", commands):
            need(tool)
    if "-m build " in commands:
        need("build")
    if re.search(r"\.cu\b|buildpy init", text):
        need("nvcc")
    folder = tmp_path / "work"
    folder.mkdir()
    path = [sysconfig.get_path("scripts"), os.path.dirname(sys.executable), os.environ["PATH"]]
    env = {"PATH": os.pathsep.join(path), "CUDA_VISIBLE_DEVICES": "", "WHERE": str(tmp_path / "where")}
    env["BUILDPY_CACHE_DIR"] = str(tmp_path / "cache")
    for language, title, body in BLOCK.findall(text):
        if title:
            Project(folder).write({title: body.encode()})
        for command, expected in re.findall(
            r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", body if language == "console" else "", re.M
        ):
            # A `cd` holds for the commands after it.
            output = run("bash", "-ec", f'{command}\nstatus=$?; pwd > "$WHERE"; exit $status', cwd=folder, env=env)
            folder = (tmp_path / "where").read_text().strip()
            for line in filter(str.strip, expected.splitlines()):
                assert re.search(".*".join(map(re.escape, line.strip().split("..."))), output), (command, line, output)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings], target


def test_the_workflow_passes_actionlint(tmp_path):
    (body,) = (body for _, title, body in BLOCK.findall(text_of("ci.md")) if title.endswith(".yml"))
    (tmp_path / "gpu.yml").write_text(body)
    assert run(need("actionlint"), tmp_path / "gpu.yml") == ""


def test_the_table_of_archs_is_true():
    rows = re.findall(r"\| `([^`]+)` \| `(\w+: .+)` \| `(.+)` \|$", text_of("archs.md"), re.M)
    assert len(rows) == 13
    for requested, written, compiled in rows:
        name = "k.hip" if "gfx" in requested else "k.cu"
        planned = plan(f"targets: {{k: {{kind: static_library, sources: {name}, {written}}}}}", [name], archs=requested)
        assert planned.archs("k")[name] == compiled.split(",")


def test_the_patterns_quote_the_real_recipes():
    sections = re.findall(
        r"\]\(\.\./\.\./(recipes/\w+/buildpy.yaml)\), after.*?```yaml\n(.*?)```", text_of("patterns.md"), re.S
    )
    assert len(sections) == 5
    for path, quoted in sections:
        assert {line.strip() for line in quoted.splitlines()} <= {
            line.strip() for line in (REPOSITORY / path).read_text().splitlines()
        }


def test_the_readme_counts_the_lines_of_the_real_recipes():
    rows = re.findall(r"\((recipes/real/\S+)\) \| (\d+) \|", PAGES[0].read_text())
    assert {REPOSITORY / path: int(count) for path, count in rows} == {
        path: path.read_text().count("\n") for path in REPOSITORY.glob("recipes/real/*/buildpy.yaml")
    }


def test_the_docs_count_the_lines_of_the_real_package():
    lines = sum(path.read_text().count("\n") for path in REPOSITORY.glob("recipes/real/packages/causal_conv1d/*"))
    assert f"takes {lines} lines" in text_of("python.md") and lines < 30


def test_the_readme_leads_to_every_page():
    linked = {REPOSITORY / path for path in re.findall(r"\]\(([^)#]+\.md)", PAGES[0].read_text())}
    assert linked == set(PAGES[1:])


@pytest.fixture(scope="module")
def generator():
    return runpy.run_path(REPOSITORY / "docs/generate.py")


def test_the_generated_reference_is_current(generator):
    for path, text in generator["pages"]().items():
        assert path.read_text() == text, "run `python docs/generate.py`"


def test_the_reference_has_every_map_of_keys(generator):
    in_schema = {name for name, each in recipe_schema()["$defs"].items() if "properties" in each}
    assert in_schema and in_schema <= {record.__name__ for record in generator["SECTIONS"]}


def test_the_reference_has_the_names_that_expressions_have():
    assert global_names(*[Mock()] * 6).keys() <= names.IN_EVERY_EXPRESSION.keys()
    declared = [*names.IN_EVERY_EXPRESSION, *names.IN_A_TARGET, *names.IN_A_COMMAND, *names.FOR_A_FILE]
    recipe = "targets: {k: {kind: static_library, foreach: k.c, defines: {A: '${{ [%s] | length }}'}}}"
    assert plan(recipe % ", ".join(declared), ["k.c"], archs="80").archs("k") == {"k.c": []}
