"""Unity builds: which sources share a compile, and what happens when they cannot."""

import json
import os
import random
import re

import pytest
from machine import need
from project import cuda_archs

from buildpy.actions.unity import Cost, Limits, pack

NAMES = "abcdefgh"


def part(name, more=""):
    return f"{more}\nint {name}(void) {{ return 1; }}\n"


def library(project, keys="unity: 4", names=NAMES, **more):
    main = (
        "".join(f"int {name}(void);" for name in names)
        + f"int main(void) {{ return {'+'.join(n + '()' for n in names)}; }}"
    )
    project.write({f"src/{name}.c": part(name, more.get(name, "")) for name in names} | {"main.c": main})
    return project.write(f"""
        targets:
          parts: {{kind: static_library, sources: "src/*.c", {keys}}}
          app: {{kind: executable, sources: main.c, deps: parts}}
    """)


def batches(project):
    """The letters of the sources in each compile of the library."""
    found = []
    for source in re.findall(r" -c (\S+) -o ", project.commands("parts")):
        is_batch = "/unity/" in source
        named = re.findall(r'"(.*)"', (project.out / source).read_text()) if is_batch else [source]
        found.append("".join(os.path.basename(each).partition(".")[0] for each in named))
    return sorted(found)


def test_it_is_off_until_a_recipe_or_a_flag_asks_and_the_flag_can_turn_it_all_off(project):
    library(project, "pic: true").configure()
    assert batches(project) == list(NAMES)
    project.build("--unity")
    assert len(batches(project)) <= 2
    project.run("app", status=8)
    library(project, "unity: false").configure()
    assert batches(project) == list(NAMES)
    library(project, "unity: 3").configure("--fresh")
    assert batches(project) == ["abc", "def", "gh"]
    project.configure("--no-unity")
    assert batches(project) == list(NAMES)
    assert "buildpy.yaml:2:" in library(project, "unity: often").configure(status=2)


def test_only_sources_that_are_compiled_alike_share_a_batch(project):
    rules = "[{match: '[ab].c', defines: X}, {match: c.c, unity: false}, {match: d.c, language: cxx}]"
    library(project, f"unity: 8, filters: {rules}").configure()
    assert batches(project) == ["ab", "c", "d", "efgh"]


@pytest.mark.slow
def test_kernels_share_a_batch_with_those_for_the_same_archs_and_editors_see_each(project):
    need("nvcc")
    kernels = {
        f"src/{name}.cu": f"__global__ void {name}() {{}}\nvoid go_{name}() {{ {name}<<<1, 1>>>(); }}" for name in "abc"
    }
    project.write(kernels).write("""
        targets:
          parts: {kind: shared_library, sources: "src/*.cu", unity: true, filters: {match: c.cu, archs: [90]}}
    """)
    project.build("--archs", "80,90", "--build-type", "dev")
    assert batches(project) == ["ab", "c"] and cuda_archs(project.out / "lib/libparts.so")[0] == {"80", "90"}
    entries = json.loads((project.out / "compile_commands.json").read_text())
    assert {each["file"]: each["arguments"][-1] for each in entries} == {f"../{path}": f"../{path}" for path in kernels}


def test_the_main_of_a_static_library_stays_alone_so_that_a_program_may_have_its_own(project):
    library(project).write({"src/bb.c": "int\nmain (void) { return 99; }"}).build()
    project.run("app", status=8)


@pytest.mark.slow
def test_adding_or_removing_a_file_disturbs_one_batch(project):
    library(project).build()
    assert project.write({"src/aa.c": part("aa")}).compiled() == ["aa.c"]
    assert len(project.write({"src/aa.c": None, "src/f.c": None, "src/z.c": part("f")}).compiled()) == 2
    assert batches(project) == ["abcd", "egh", "z"]


@pytest.mark.slow
def test_an_edited_file_leaves_its_batch_but_a_touched_one_and_a_whole_pull_do_not(project):
    library(project, names="abcdefghijkl").configure()
    project.built()
    assert project.write({"src/b.c": part("b")}).built() == []
    assert len(project.write({"src/b.c": part("b", "// 1")}).compiled()) == 2
    assert project.write({"src/b.c": part("b", "// 2")}).compiled() == ["b.c"]
    assert "is being edited" in project.buildpy("explain", "src/b.c")
    project.write({f"src/{name}.c": part(name, "// pulled") for name in "cdefghijk"}).rebuild()
    assert batches(project) == ["acd", "b", "efgh", "ijkl"]
    os.utime(project.root / "src/b.c", (1e9, 1e9))
    project.write({"src/d.c": part("d", "// later")}).rebuild()
    assert batches(project) == ["abc", "d", "efgh", "ijkl"]
    project.run("app", status=12)


@pytest.mark.slow
def test_a_batch_that_does_not_compile_is_split_for_good_and_plain_ninja_names_the_file(project):
    clash = "static int twice(void) { return 2; }"
    library(project, a=clash, c=clash).configure()
    assert "keep c.c out with `unity: false`" in project.ninja()
    project.buildpy("clean")
    said = project.buildpy("build")
    assert "a unity batch is split: a.c and c.c each define 'twice'" in said and "FAILED" not in said
    assert batches(project) == ["abd", "c", "efgh"] and project.rebuild() == []
    project.run("app", status=8)
    project.buildpy("clean")
    assert "FAILED" not in project.buildpy("build")


def test_a_batch_is_split_before_other_compiles_start_and_what_its_check_read_is_tracked(project):
    clash, alone = "static int twice(void) { return 2; }", '#if !__INCLUDE_LEVEL__\n#include "../alone.h"\n#endif'
    library(project, a=clash, c=clash, b=alone).write({"alone.h": ""}).configure()
    said = project.buildpy("build")
    assert said.index("is split") < said.index("] CC ") and said.count("] CC ") == 4 and project.rebuild() == []
    assert "for the checks of unity batches" in project.buildpy("report")
    assert os.fsencode(project.out / "..") not in (project.out / ".buildpy/records").read_bytes()  # it may be moved
    assert "b.c" in project.write({"alone.h": "#error only the check reads this"}).ninja(status=1)


def test_a_batch_that_only_the_compiler_fails_on_does_not_wait_for_the_other_compiles(project):
    label = '__asm__("shared_label: .byte 0");'
    library(project, "unity: 2", a=label, b=label).configure()
    started = re.findall(r"\] CC \S*/(\w[+.])", project.buildpy("build", "-j1"))
    assert started[0] == "a+" and started.index("a.") < started.index("c+")
    project.run("app", status=8)


def test_the_sources_that_share_a_header_with_no_guard_are_named_though_nvcc_does_not(project):
    need("nvcc")
    project.write(
        {f"src/{name}.cu": '#include "../bare.h"' * (name != "c") for name in "abcd"} | {"bare.h": "struct S {};"}
    )
    project.write("targets: {parts: {kind: object_library, sources: 'src/*', unity: 4}}").configure("--archs", "80")
    assert "keep b.cu, d.cu out" in project.ninja()


@pytest.mark.slow
def test_a_batch_is_halved_when_the_error_names_no_source(project):
    label = '__asm__("shared_label: .byte 0");'
    library(project, "unity: 8", f=label, g=label).configure()
    project.buildpy("build")
    assert "bcd" in batches(project) and not [each for each in batches(project) if "fg" in each]
    project.run("app", status=8)


@pytest.mark.parametrize("flags", [(), ("-k",)])
def test_an_error_of_a_file_or_a_header_fails_the_build_and_splits_nothing_for_good(project, flags):
    library(project, b='#include "../common.h"').write({"common.h": "#error unfinished"}).configure()
    assert "FAILED: [code=1] obj/src/b.c" in project.buildpy("build", *flags, status=1)
    project.write({"common.h": ""}).built()
    assert batches(project) == ["abcd", "efgh"]


def test_explain_affected_report_and_timings_speak_of_the_sources(project):
    library(project, b='#include "../common.h"').write({"common.h": ""}).configure()
    project.commit().built()
    assert "is in the batch of a.c, b.c, c.c, d.c" in project.buildpy("explain", "src/b.c")
    assert project.write({"notes.md": ""}).buildpy("affected", "--since", "HEAD") == ""
    assert project.write({"common.h": "//"}).buildpy("affected", "--since", "HEAD").split() == ["parts", "app"]
    project.buildpy("report")
    assert "src/a.c + src/b.c + src/c.c + src/d.c" in (project.out / "report.html").read_text()
    assert {f"src/{name}.c" for name in NAMES} < set(json.loads((project.out / "timings.json").read_text())["sources"])


def pretend_it_took(project, name, seconds):
    log = project.out / ".ninja_log"
    log.write_text(re.sub(rf"(?m)^\d+\t\d+(?=\t\d+\tobj/{name})", f"0\t{seconds * 1000}", log.read_text()))


@pytest.mark.slow
def test_a_source_that_took_long_stays_alone_and_a_batch_that_did_is_halved_when_it_is_due(project):
    library(project, "unity: 8", b='#include "../common.h"').write({"common.h": ""}).build("--no-unity")
    pretend_it_took(project, "src/c.c", 60)
    project.build("--unity")
    assert batches(project) == ["abdefgh", "c"]
    pretend_it_took(project, "_unity/", 600)
    assert project.built() == []
    project.write({"common.h": "//"}).built()
    assert batches(project) == (["abd", "c", "efgh"] if len(os.sched_getaffinity(0)) > 1 else ["abdefgh", "c"])


@pytest.mark.parametrize("command", ["configure", "build"])
def test_given_timings_make_anew_the_batches_that_were_never_built(project, command):
    def timings(heavy):
        project.write({"t.json": json.dumps({"sources": {f"src/{n}.c": 60 if n == heavy else 1 for n in NAMES}})})
        return "--timings", "t.json"

    library(project, "unity: 8").configure()
    project.buildpy(command, *timings("c"))
    assert batches(project) == ["abdefgh", "c"]
    project.built()
    assert project.built(*timings("d")) == [] and batches(project) == ["abdefgh", "c"]


def test_a_kernel_that_includes_much_more_than_its_neighbours_stays_alone(project):
    need("nvcc")
    files = {f"src/{name}.cu": '#include "large.h"' * (name in "bd") for name in "abcde"}
    project.write(files | {"inc/large.h": '#include "more.h"', "inc/more.h": "// kernels\n" * 20_000})
    project.write("targets: {parts: {kind: object_library, sources: 'src/*', unity: 8, include_dirs: inc}}")
    project.configure("--archs", "80")
    assert batches(project) == ["ace", "b", "d"]


@pytest.mark.slow
def test_a_new_header_that_hides_another_reaches_a_batch_in_a_build_folder_behind_a_link(project, tmp_path):
    (tmp_path / "disk/deep").mkdir(parents=True)
    project.ninja_dir, project.out = project.root, project.root / "build"
    library(project, "unity: 4, include_dirs: [one, two]", b="#include <x.h>").write({"two/x.h": "", "one/y.h": ""})
    project.link({"build": tmp_path / "disk/deep"}).build()
    assert "hidden" in project.write({"one/x.h": "#error hidden"}).ninja(status=1)


@pytest.mark.parametrize("seed", range(20))
def test_batches_hold_every_source_once_and_keep_their_limits(seed):
    pick = random.Random(seed)
    costs = {
        f"s{n:03}": Cost(pick.choice([3, 3.5, 5, 9, 50]), pick.randrange(300, 900))
        for n in range(pick.randrange(20, 99))
    }
    limits = Limits(pick.randrange(2, 13), pick.uniform(10, 60), pick.randrange(1000, 4000))
    made, least = pack(costs, limits), min(each.memory for each in costs.values())
    assert sorted(source for batch in made for source in batch) == sorted(costs) and len(made) < len(costs)
    for batch in (each for each in made if len(each) > 1):
        assert len(batch) <= limits.sources and all(costs[each].seconds < 50 for each in batch)
        assert 3 + sum(costs[each].seconds - 3 for each in batch) <= limits.seconds + 1e-6
        assert least + sum(costs[each].memory - least for each in batch) <= limits.memory + 1e-3
