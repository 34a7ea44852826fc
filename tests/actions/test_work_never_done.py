"""Compiles and links that a change does not call for never run."""

import os

import pytest
from machine import need
from project import MAIN, run


@pytest.fixture(params=["ninja", "system ninja"])
def project(project, request):
    project.ninja = lambda *args: run(need(request.param), *args, cwd=project.ninja_dir)
    return project


def test_a_source_with_the_same_flags_in_several_targets_compiles_once(project):
    project.write({"main.cpp": MAIN}).write("""
        targets:
          one: {kind: executable, sources: main.cpp}
          two: {kind: test, sources: main.cpp}
          three: {kind: static_library, sources: main.cpp}
          other: {kind: executable, sources: main.cpp, defines: [OTHER]}
        """)
    project.configure()
    assert project.compiled() == ["main.cpp", "main.cpp"]
    project.run("two")


@pytest.mark.slow
def test_options_and_dtypes_recompile_only_what_differs_and_going_back_nothing(project):
    project.write({f"{name}.cpp": f"int {name};\n" for name in ("plain", "tuned", "half", "optional")}).write("""
        options: {fast: {default: false}, extras: {default: true}}
        targets:
          parts:
            kind: static_library
            sources:
              - plain.cpp
              - {files: tuned.cpp, defines: {FAST: "${{ fast }}"}}
              - {files: half.cpp, dtypes: fp16}
          optional: {kind: static_library, sources: optional.cpp, when: extras}
        """)
    project.build("--dtypes", "fp32")
    for args, expected in (
        (["-Dfast=on"], ["tuned.cpp"]),
        (["--dtypes", "fp32,fp16"], ["half.cpp"]),
        (["-Dextras=off", "-Dfast=off", "--dtypes", "fp32"], []),
        (["-Dextras=on", "-Dfast=on", "--dtypes", "fp16"], []),
    ):
        project.configure(*args)
        assert project.compiled() == expected, args
    assert (project.out / "lib/liboptional.a").exists()


@pytest.mark.slow
@pytest.mark.parametrize("project", ["ninja"], indirect=True)
def test_another_arch_recompiles_only_the_sources_that_get_it(project):
    need("nvcc")
    project.write({"host.cpp": "", "ampere.cu": "", "hopper.cu": ""}).write("""
        targets:
          parts: {kind: static_library, sources: [host.cpp, {files: ampere.cu, archs: 80}, {files: hopper.cu, archs: 90a}]}
        """)
    project.build("--archs", "80")
    for archs, expected in (("80,90", ["hopper.cu"]), ("80,120", [])):
        project.configure("--archs", archs)
        assert project.compiled() == expected


LIBRARY = """
targets:
  shared: {kind: shared_library, sources: shared.cpp}
  app: {kind: executable, sources: main.cpp, deps: shared}
"""


def test_a_shared_librarys_users_relink_only_when_its_interface_changes(project):
    def links_after(source):
        project.write({"shared.cpp": source})
        return [os.path.basename(step) for step in project.rebuild() if step.startswith("LINK")]

    project.write({"main.cpp": "extern int table[]; int f(); int main() { return f() + table[0]; }\n"})
    project.write({"buildpy.yaml": LIBRARY, "shared.cpp": "int table[2]; int f() { return 1; }\n"}).build()
    assert links_after("int table[2]; int f() { return table[1] * 5 + 7; }\n") == ["libshared.so"]
    project.run("app", status=7)
    assert links_after("int table[9]; int f() { return table[1] * 5 + 7; }\n") == ["libshared.so", "app"]
    assert project.run("app", status=7) == ""  # the loader complains of a copied symbol whose size differs


def test_a_compile_waits_for_generated_headers_and_never_for_a_link(project):
    project.write({"main.cpp": '#include "made.h"\n' + MAIN, "shared.cpp": "", "alone.cpp": ""}).write("""
        targets:
          header: {kind: command, run: [touch, "${{ gen_dir }}/made.h"], outputs: made.h}
          shared: {kind: shared_library, sources: shared.cpp}
          alone: {kind: static_library, sources: alone.cpp}
          app: {kind: executable, sources: main.cpp, deps: [shared, alone, header]}
        """)
    project.configure()
    for source, expected in (("alone", ["CXX"]), ("main", ["RUN", "CXX"])):
        steps = project.ninja(f"../{source}.cpp^").splitlines()
        assert [step.split()[1] for step in steps if "Checking" not in step] == expected
