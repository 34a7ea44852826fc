"""A template that grows without end is stopped before it takes much memory."""

import resource

import pytest

LOOP = "{%% set n = namespace(v=%s) %%}{%% for i in range(%d) %%}%s{%% endfor %%}"


@pytest.mark.parametrize(
    "template",
    [
        LOOP % ("'x'", 40, "{% set n.v = n.v + n.v %}"),
        LOOP % ("[1]", 40, "{% set n.v = n.v + n.v %}"),
        LOOP % ("'x'", 40, "{% set n.v = n.v ~ n.v %}"),
        LOOP % ("'x'", 40, "{% set t %}{{ n.v }}{{ n.v }}{% endset %}{% set n.v = t %}"),
        "{% macro two(s) %}{{ s }}{{ s }}{% endmacro %}" + LOOP % ("'x'", 40, "{% set n.v = two(n.v) %}"),
        LOOP % ("[]", 50000, "{% set n.v = [n.v, 'x' * 900000] %}"),
    ],
)
def test_every_way_to_grow_meets_a_limit(project, template):
    project.write({"a.h.j2": template}).write("targets: {h: {kind: command, render: a.h.j2}}")
    project.out.mkdir()
    with project.start("buildpy", "configure", "..", preexec_fn=limit_memory) as process:
        said = process.communicate()[0]
    assert process.returncode == 2 and "a.h.j2:1" in said and "the limit of" in said


def limit_memory():
    resource.setrlimit(resource.RLIMIT_DATA, (450 << 20, 450 << 20))
