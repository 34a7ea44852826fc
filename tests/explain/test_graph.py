import json

import pytest
from machine import need
from project import MAIN, run

RECIPE = """
    options: {extra: {default: false}}
    targets:
      core: {kind: static_library, sources: a.cpp}
      end: {kind: static_library, sources: a.cpp, when: extra}
      unit.a+b: {kind: test, sources: a.cpp, deps: core, optional_deps: end}
      alone: {kind: executable, sources: a.cpp}
      script: {kind: command, at: configure, run: [sh, -c, "echo >> runs; touch ${{ gen_dir }}/x"], outputs: x}
"""


@pytest.fixture
def configured(project):
    project.write({"buildpy.yaml": RECIPE, "a.cpp": MAIN}).configure()
    return project


def test_graphviz_reads_the_dot_form(configured):
    configured.write({"graph.dot": configured.buildpy("graph")})
    graph = json.loads(run(need("dot"), "-Tjson", configured.root / "graph.dot"))
    names = [node["name"] for node in graph["objects"]]
    edges = {(names[edge["tail"]], names[edge["head"]], edge.get("style")) for edge in graph["edges"]}
    assert sorted(names) == ["alone", "core", "end", "script", "unit.a+b"]
    assert edges == {("unit.a+b", "core", None), ("unit.a+b", "end", "dashed")}


def test_a_group_is_drawn_with_what_it_needs_and_no_recipe_is_run(configured):
    configured.write(RECIPE.replace("echo", "echo again"))
    assert configured.buildpy("graph", "unit", "--format", "mermaid").splitlines()[-7:-1] == [
        "flowchart LR",
        '  t0["core<br>static_library"]',
        '  t1["end<br>static_library<br>skipped"]:::skipped',
        '  t2(["unit.a+b<br>test"])',
        "  t2 --> t0",
        "  t2 -.-> t1",
    ]
    assert "again" not in (configured.root / "runs").read_text()
    assert "did you mean 'core'?" in configured.buildpy("graph", "cor", status=2)
