"""A test that comes `after` another."""

import pytest
from machine import need
from project import run

RECIPE = """
    options: {works: {default: true}}
    targets:
      reads: {kind: test, run: [cat, data], workdir: "${{ build_dir }}", after: "writes:slowly"}
      writes:
        kind: test
        run: [sh, -c]
        workdir: "${{ build_dir }}"
        runs:
          slowly: {args: ["sleep 0.3 && touch data && test ${{ works }} = 1"]}
          other: {args: "true"}
"""


def test_it_brings_the_earlier_one_along_and_fails_with_it(project):
    project.write({"buildpy.yaml": RECIPE}).configure()
    assert "2 passed" in project.buildpy("test", "reads", "-j", "4")
    project.configure("-Dworks=off")
    assert "comes after writes:slowly, which did not pass" in project.buildpy("test", status=1)


def test_ctest_keeps_the_order(project):
    project.write({"buildpy.yaml": RECIPE}).configure()
    assert "out of 2" in run(need("ctest"), "-R", "reads", "-j4", cwd=project.out)


@pytest.mark.parametrize(("after", "message"), [("write", "did you mean 'writes'"), ("reads", "wait for one another")])
def test_an_unknown_name_and_a_cycle_are_errors(project, after, message):
    said = project.write({"buildpy.yaml": RECIPE.replace('"writes:slowly"', after)}).configure(status=2)
    assert message in said and "buildpy.yaml:" in said


def test_a_change_reaches_the_tests_that_come_after_one_that_it_reaches(project):
    project.write({f"{name}.c": "int main(void) { return 0; }" for name in "abcd"}).write("""
        targets:
          c: {kind: test, sources: c.c, runs: {one: {}, two: {after: b}}}
          b: {kind: test, sources: b.c, after: "a:last"}
          a: {kind: test, sources: a.c, runs: {last: {}}}
          d: {kind: test, sources: d.c}
    """).commit().configure()
    assert project.write({"a.c": "int main(void) {}"}).buildpy("affected", "--since", "HEAD").split() == ["c", "b", "a"]
