"""A HIP source for several archs is compiled in parts. tests/long/test_toolchains.py has the later compilers."""

import json

import pytest
from compilers import use
from hip_parts import SOURCE, WAYS, equal_to_whole, with_ways
from project import MAIN, hip_archs

pytestmark = pytest.mark.slow
TWO = "gfx908,gfx90a"
ALL = ["BUNDLE ../k.hip", "HIP ../k.hip", "HIP[gfx908] ../k.hip", "HIP[gfx90a] ../k.hip"]
ONE_ARCH = ALL[:3]


def clang(project, archs=TWO):
    return [*use(project, "clang as hipcc")[0], "--archs", archs]


@pytest.mark.parametrize(
    ("compiler", "ways"), [("hipcc", ["debug", "rdc"]), ("clang as hipcc", ["plain", "rdc", "compressed", "fatbin"])]
)
def test_the_parts_make_the_bytes_that_one_compile_makes(project, compiler, ways):
    with_ways(project, {name: WAYS[name] for name in ways})
    project.build(*use(project, compiler)[0], "--archs", "gfx90a:xnack+,gfx90a:xnack-")
    assert equal_to_whole(project) == set(ways)


def test_only_the_parts_that_a_change_reaches_are_compiled(project):
    with_ways(project, {"k": ""}).write({"gfx908.h": ""})
    assert sorted(project.build(*clang(project))) == ALL
    project.write({"gfx908.h": '__device__ char text[] = "edited";'})
    assert project.buildpy("build", "-n") == "k.hip (gfx908, host): gfx908.h has changed\n"
    assert sorted(project.built()) == ONE_ARCH
    (made,) = project.out.glob("obj/*.o")
    assert made.read_bytes().count(b"edited") == 1
    project.write({"gfx908.h": ""})
    assert project.buildpy("build", "-n") == "Nothing would run.\n"
    assert project.rebuild() == [] and b"edited" not in made.read_bytes()

    added = project.build(*clang(project, f"{TWO},gfx1030"))
    assert added == ["HIP[gfx1030] ../k.hip", "BUNDLE ../k.hip", "HIP ../k.hip"]
    assert equal_to_whole(project) == {"k"}
    assert project.build(*clang(project)) == []
    project.buildpy("clean")
    assert not list(project.out.glob("obj/**/*.*"))


def test_a_build_that_stops_between_parts_is_finished_by_the_next(project):
    with_ways(project, {"k": ""}).write({"gfx908.h": ""}).build(*clang(project))
    project.write({"gfx908.h": '__device__ char text[] = "edited";'})
    (part,) = project.out.glob("obj/_parts/k.hip.gfx908.*")
    project.ninja(part.relative_to(project.out))
    assert project.rebuild() == ["BUNDLE ../k.hip", "HIP ../k.hip"]
    assert equal_to_whole(project) == {"k"}


def test_a_header_that_is_generated_for_one_arch_reaches_the_object_in_one_build(project):
    with_ways(project, {"k": "deps: header"})
    header = '  header: {kind: command, run: [cp, "${{ inputs }}", "${{ outputs }}"], inputs: in, outputs: gfx908.h}\n'
    project.write((project.root / "buildpy.yaml").read_text() + header).write({"in": ""}).build(*clang(project))
    assert sorted(project.write({"in": '__device__ char text[] = "edited";'}).rebuild()) == [*ONE_ARCH, "RUN header"]
    assert b"edited" in next(project.out.glob("obj/*.o")).read_bytes()


def test_other_commands_see_one_source_and_the_report_sees_its_parts(project, tmp_path):
    with_ways(project, {"k": ""}).configure(*clang(project))
    assert sorted(project.built("k.hip")) == ALL
    (entry,) = json.loads((project.out / "compile_commands.json").read_text())
    assert hip_archs(project.out / entry["output"]) == {"gfx908", "gfx90a"}
    log = [line.split("\t") for line in (project.out / ".ninja_log").read_text().splitlines() if "\tobj/" in line]
    seconds = json.loads((project.out / "timings.json").read_text())["sources"]["k.hip"]
    assert len(log) == 4 and seconds == pytest.approx(sum(int(end) - int(start) for start, end, *_ in log) / 1000, 0.1)
    project.buildpy("report", "--trace", "-o", tmp_path / "trace.json")
    steps = [
        each["args"] for each in json.loads((tmp_path / "trace.json").read_text())["traceEvents"] if "args" in each
    ]
    first, *others = (each["archs"] for each in steps if each["critical"])
    assert first in (["gfx908"], ["gfx90a"]) and others == [[], ["host"]]


def test_objects_that_differ_in_their_archs_alone_can_be_linked_together(project):
    recipe = """
        defaults: {hip_flags: -nogpuinc}
        targets:
          low: {kind: object_library, sources: k.hip, archs: [gfx908, gfx90a]}
          high: {kind: object_library, sources: k.hip, archs: [gfx90a, gfx1030]}
          app: {kind: executable, sources: main.cpp, deps: [low, high]}
    """
    project.write(recipe).write({"k.hip": SOURCE, "main.cpp": MAIN}).build(*clang(project, f"{TWO},gfx1030"))
    assert hip_archs(project.out / "bin/app") == {"gfx908", "gfx90a", "gfx1030"}


@pytest.mark.parametrize(
    ("keys", "arguments", "why"),
    [
        ("hip_flags: [-g, -gsplit-dwarf]", [], "in parts, the compiler would not run the same steps"),
        ("", ["--compiler-launcher", "env"], "its launcher may not see"),
    ],
)
def test_what_could_come_out_otherwise_is_compiled_whole(project, keys, arguments, why):
    assert with_ways(project, {"k": keys}).build(*clang(project), *arguments) == ["HIP ../k.hip"]
    assert f"has its archs compiled one after another, as {why}" in project.buildpy("explain", "k.hip")
