import os
import re

import pytest
from machine import need
from project import MAIN, Project
from random_project import RandomProject


def affected(project, since="HEAD"):
    project.configure()
    return {line for line in project.buildpy("affected", "--since", since).splitlines() if not line.startswith("note:")}


RECIPE = """
    targets:
      a: {kind: static_library, sources: "a/*.cpp", public: {include_dirs: a/include}}
      b: {kind: static_library, sources: b/b.cpp, include_dirs: [b/first, b/include], defines: 'HERE="${{ root_dir }}"'}
      config: {kind: command, render: config.h.in}
      test_a: {kind: test, sources: test.cpp, deps: a, args: "${{ source_dir }}/data"}
      test_b: {kind: test, sources: uses_config.cpp, deps: [b, config]}
"""
FILES = {
    "buildpy.yaml": RECIPE,
    "a/a.cpp": '#ifdef __CUDA_ARCH__\n# /* odd */ include \\\n "device.h"\n#endif\n#include <common.h>',
    "a/device.h": '#include "../shared/deep.h"',
    "a/include/common.h": "",
    "b/b.cpp": "#include <common.h>",
    "b/include/common.h": "",
    "shared/deep.h": "",
    "config.h.in": "",
    "test.cpp": MAIN,
    "uses_config.cpp": '#include "config.h"\n' + MAIN,
    "data/in.txt": "",
    "README.md": "",
}


@pytest.mark.parametrize(
    ("change", "reached"),
    [
        ({}, ""),
        ({"README.md": "new", "unused.h": ""}, ""),
        ({"shared/deep.h": "//"}, "a test_a"),
        ({"b/include/common.h": "//"}, "b test_b"),
        ({"b/first/common.h": ""}, "b test_b"),
        ({"a/device.h": None}, "a test_a"),
        ({"a/new.cpp": ""}, "a test_a"),
        ({"config.h.in": "//"}, "config test_b"),
        ({"data/in.txt": "1"}, "test_a"),
        ({"buildpy.yaml": RECIPE + "# a comment"}, ""),
        ({"buildpy.yaml": RECIPE.replace("deps: a,", "deps: a, defines: X,")}, "test_a"),
        ({"buildpy.yaml": RECIPE.replace("/data", "/other")}, "test_a"),
    ],
    ids=str,
)
def test_what_a_change_reaches_in_a_checkout_that_was_never_built(project, change, reached):
    project.write(FILES).commit()
    assert affected(project.write(change)) == set(reached.split())


@pytest.mark.parametrize(
    ("source", "text", "header", "is_reached"),
    [
        ("k.c", "#include <stdio.h>", "features.h", True),
        ("k.cpp", "#include <string>", "bits/stl_algobase.h", True),
        ("k.cu", "", "limits.h", True),
        ("k.c", "#include <stdio.h>", "dirent.h", False),
    ],
)
def test_a_header_that_hides_one_of_the_compilers_reaches_those_that_come_to_it(
    project, source, text, header, is_reached
):
    need("nvcc" if source == "k.cu" else "g++")
    recipe = f"""
        project: {{default_archs: [80]}}
        targets:
          k: {{kind: static_library, sources: {source}, include_dirs: include}}
          other: {{kind: static_library, sources: {source}}}
    """
    project.write({"buildpy.yaml": recipe, source: text, "include/own.h": ""}).commit()
    assert affected(project.write({f"include/{header}": ""})) == ({"k"} if is_reached else set())


def test_doubt_includes(project):
    project.write(
        FILES | {"test.cpp": "#include CHOSEN\n", "buildpy.yaml": RECIPE + "      bad: {kind: nothing}"}
    ).commit()
    assert {"a", "b", "config", "test_a", "test_b"} <= affected(
        project.write(RECIPE)
    )  # the old recipe cannot be planned
    project.commit()
    assert affected(project.write({"unused.h": ""})) == {"test_a"}
    said = project.buildpy("affected", "--since", "HEAD")
    assert "note: a macro names a header, which may be one that changed, so these count: test_a" in said


def test_build_and_test_take_since(project):
    project.write(FILES).commit()
    project.write({"b/b.cpp": "int b;"}).commit()
    assert "1 passed" in project.buildpy("test", "--since", "HEAD~1") and os.listdir(project.out / "bin") == ["test_b"]
    assert "No target" in project.buildpy("build", "--since", "HEAD")
    assert project.buildpy("build", "--since", "HEAD~1", "--list").split() == ["b", "test_b"]
    assert "no revision 'nope'" in project.buildpy("affected", "--since", "nope", status=2)


@pytest.mark.slow
def test_it_never_misses_what_ninja_rebuilds(project):
    model = RandomProject(project, int(os.environ.get("BUILDPY_MODEL_SEED", 2)))
    project.build()
    spared = 0
    for step in range(int(os.environ.get("BUILDPY_MODEL_STEPS", 15))):
        project.commit()
        what = model.change_files()
        named = affected(project)
        steps = project.rebuild()
        rebuilt = {
            found[1]
            for step in steps
            if (found := re.fullmatch(r"(?:LINK|AR|RUN) (?:bin/|lib/lib)?(\w+)[.aso]*", step))
        }
        rebuilt |= {f"lib_{found[1]}" for step in steps if (found := re.match(r"CC \.\./(part\d)/", step))}
        assert rebuilt <= named, (step, what)
        spared += sum(target["status"] == "built" for target in project.plan()["targets"].values()) - len(named)
    assert spared  # naming every target would never miss either


@pytest.mark.slow
def test_headers_are_followed_however_a_flag_or_a_directive_names_them(project):
    ways = {
        "wrapped": ['c_flags: ["-Wp,-I,${{ source_dir }}/inc"]', "#include <x.h>"],
        "long": ['c_flags: ["--include-directory=${{ source_dir }}/inc"]', "#include <x.h>"],
        "listed": ['c_flags: ["@${{ source_dir }}/flags.rsp"]', "#include <x.h>"],
        "commented": ["include_dirs: inc", '#/* a\n b */include /**/ "x.h"'],
        "apart": ["include_dirs: inc", "// #include x.h is not wanted"],
    }
    targets = "".join(
        f"  {name}: {{kind: static_library, sources: {name}.c, {way[0]}}}\n" for name, way in ways.items()
    )
    project.write({f"{name}.c": way[1] for name, way in ways.items()})
    project.write({"buildpy.yaml": f"targets:\n{targets}", "inc/x.h": "", "flags.rsp": "-I ../inc"}).commit().build()
    assert affected(project.write({"inc/x.h": "//"})) == set(ways) - {"apart"}
    project.commit().rebuild()
    assert affected(project.write({"flags.rsp": "-I../inc -DX"})) == {"listed"}
    assert project.compiled() == ["listed.c"]


@pytest.mark.slow
def test_a_package_file_in_the_checkout_is_read_as_it_was(project):
    need("pkg-config")
    recipe = "targets: {x: {kind: external, find: {pkg_config: x}}, a: {kind: static_library, sources: a.c, deps: x}}"
    pc = "Name: x\nDescription: x\nVersion: 1\nCflags: -DV=%d\n"
    project.env["PKG_CONFIG_PATH"] = "pc"
    project.write({"buildpy.yaml": recipe, "a.c": "", "pc/x.pc": pc % 1}).commit().build()
    assert project.write({"pc/x.pc": pc % 2}).compiled() == ["a.c"]
    assert "a" in affected(project)


def test_a_moved_submodule_reaches_only_its_users(project):
    part = Project(project.root / "part")
    part.write({"buildpy.yaml": "targets: {part: {kind: static_library, sources: p.c}}", "p.c": ""}).commit()
    project.write({"buildpy.yaml": "include: part\ntargets: {a: {kind: static_library, sources: a.c}}", "a.c": ""})
    project.commit()
    part.write({"p.c": "int p;"}).commit()
    assert affected(project.commit(), "HEAD~1") == {"part"}


READS = '#include <stdio.h>\nint main(int n, char** v) { return !fopen(%s, "r"); }'


@pytest.mark.parametrize(
    ("keys", "opened", "changed"),
    [
        ("args: ../data/sets/in.txt", "v[1]", "data/sets/in.txt"),
        ("args: --input=sets/in.txt, workdir: data", "v[1]", "data/sets/in.txt"),
        ('args: "${{ source_dir }}/linked/in.txt"', "v[1]", "data/sets/in.txt"),
        ("labels: x", '"../data/sets/in.txt"', "data/sets/in.txt"),
        ("labels: x", '"../data/sets/" "in" ".txt"', "data/sets/in.txt"),
        ("""defines: {DATA: '"${{ source_dir }}/data"'}""", "DATA", "data/sets/in.txt"),
        ("deps: early", "v[0]", "early.txt"),
        ("deps: rendered", "v[0]", "limits.txt.in"),
    ],
)
def test_a_test_is_reached_by_the_data_that_it_may_read(project, keys, opened, changed):
    recipe = """
        targets:
          early: {kind: command, at: configure, run: [cp, early.txt, "${{ outputs }}"], outputs: made.dat}
          rendered: {kind: command, render: limits.txt.in}
          reads: {kind: test, sources: reads.c, %s}
          other: {kind: test, sources: other.c}
    """
    files = {"reads.c": READS % opened, "other.c": f'// "in.txt"\n{MAIN}', "early.txt": "", "limits.txt.in": ""}
    project.write({"buildpy.yaml": recipe % keys, "data/sets/in.txt": "", **files})
    (project.root / "linked").symlink_to("data/sets")
    assert affected(project.commit().write({changed: "1"})) & {"reads", "other"} == {"reads"}


def test_data_in_a_submodule_reaches_the_test_that_is_given_it(project):
    data = Project(project.root / "data").write({"in.txt": "0"}).commit()
    recipe = (
        'targets: {t: {kind: test, sources: t.c, args: "${{ source_dir }}/data/in.txt"}, u: {kind: test, sources: t.c}}'
    )
    project.write({"buildpy.yaml": recipe, "t.c": MAIN}).commit()
    data.write({"in.txt": "1"})
    assert affected(project) == {"t"}
    data.commit()
    assert affected(project.commit(), "HEAD~1") == {"t"}


@pytest.mark.parametrize("start", [b"\xef\xbb\xbf", b"int a;\r", b"\x0c"])
def test_a_computed_include_is_seen_wherever_a_line_may_start(project, start):
    files = {"a.c": '#define NAME "v.h"\n#include "b.h"', "b.h": start + b"#include NAME\n", "v.h": ""}
    project.write("targets: {a: {kind: static_library, sources: a.c}}").write(files).commit()
    assert affected(project.write({"v.h": "int v;"})) == {"a"}


@pytest.mark.parametrize(("link", "new"), [("src", "two"), ("step.h", "two/v.h")])
def test_a_link_that_leads_elsewhere_reaches_its_users(project, link, new):
    files = {
        f"{folder}/{name}": '#include "../first.h"' if name == "a.c" else ""
        for folder in ("one", "two")
        for name in ("a.c", "v.h")
    }
    project.write({"buildpy.yaml": "targets: {a: {kind: static_library, sources: src/a.c}}", **files})
    project.link({"src": "one", "first.h": "step.h", "step.h": "one/v.h"}).commit()
    assert affected(project.link({link: new})) == {"a"}


def test_a_script_after_the_link_and_an_assembler_s_include_count_before_any_build(project):
    project.write({"main.cpp": MAIN, "start.s": '.include "macros.inc"', "macros.inc": "", "sign.sh": ""}).write("""
        targets:
          start: {kind: static_library, sources: start.s, include_dirs: .}
          app: {kind: executable, sources: main.cpp, after_link: [sh, "${{ root_dir }}/sign.sh"]}
    """).commit()
    assert affected(project.write({"macros.inc": "nop"})) == {"start"}
    assert affected(project.write({"macros.inc": "", "sign.sh": "true"})) == {"app"}
    assert "app" in affected(project.commit().write({"helper.py": "imported = True"}))


def test_a_test_that_names_no_script_counts_in_doubt_until_it_has_run(project):
    recipe = """
        targets:
          found: {kind: test, run: ["${{ python }}", -B, -m, unittest, discover, -s, checks]}
          piped: {kind: test, run: [sh, -c, "cat <golden.c|wc"]}
    """
    check = "import unittest\nclass T(unittest.TestCase):\n    def test(self): pass\n"
    project.write(dict.fromkeys(["golden.c", "other.txt", "README.md"], ""))
    project.write({"buildpy.yaml": recipe, "checks/test_a.py": check}).commit()
    assert affected(project.write({"golden.c": "//", "README.md": "new"})) == {"piped"}
    assert affected(project.write({"golden.c": "", "other.txt": "1"})) == {"found", "piped"}
    project.buildpy("test")
    assert affected(project) == set()
    assert affected(project.write({"checks/test_a.py": check + "#"})) == {"found"}


def test_imports_and_libraries_by_name_count_before_any_build(project):
    project.write(dict.fromkeys(["pkg/ops.py", "checks/a.py", "others/b.py", "tools/gen.py", "pre/libv.a"], ""))
    project.write({"main.cpp": MAIN}).write("""
        targets:
          a: {kind: test, run: ["${{ python }}", checks/a.py]}
          b: {kind: test, run: ["${{ python }}", others/b.py]}
          made: {kind: command, at: build, run: ["${{ python }}", tools/gen.py], outputs: x.txt}
          app: {kind: executable, sources: main.cpp, link_flags: "-L${{ root_dir }}/pre", libs: v}
    """).commit()
    assert affected(project.write({"pkg/ops.py": "#"})) == {"a", "b", "made"}
    assert affected(project.write({"pkg/ops.py": "", "others/b.py": "#"})) == {"b"}
    assert affected(project.write({"others/b.py": "", "pre/libv.a": "!"})) == {"app", "a", "b", "made"}


def test_a_source_that_a_program_opens_and_the_imports_of_its_launcher_count(project):
    files = dict.fromkeys(["kernels/k.cu", "kernels/other.cu", "tools/wrap.py", "pkg/ops.py"], "")
    project.write(files | {"main.cpp": MAIN, "opens.cpp": 'auto path = "kernels/k.cu";\n' + MAIN}).write("""
        targets:
          opens: {kind: test, sources: opens.cpp}
          launched: {kind: test, sources: main.cpp, launcher: ["${{ python }}", "${{ root_dir }}/tools/wrap.py"]}
    """).commit()
    assert affected(project.write({"kernels/k.cu": "//"})) == {"opens"}
    assert affected(project.write({"kernels/k.cu": "", "kernels/other.cu": "//"})) == set()
    assert affected(project.write({"pkg/ops.py": "#"})) == {"launched"}


def test_a_helpers_data_another_tests_script_and_a_flags_file_count_before_any_build(project):
    files = dict.fromkeys(["cases/x.json", "gemm/test_gemm.py", "rope/test_rope.py", "a.specs"], "")
    project.write(files | {"main.cpp": MAIN, "attn/test_attn.py": "from gemm import test_gemm"}).write("""
        targets:
          "${{ n }}": {kind: test, run: ["${{ python }}", "${{ n }}/test_${{ n }}.py"], matrix: {n: [attn, gemm, rope]}}
          app: {kind: executable, sources: main.cpp, cxx_flags: "-specs=${{ root_dir }}/a.specs"}
    """)
    project.write({"lib/helper.py": 'open("cases/x.json")'}).commit()
    assert affected(project.write({"gemm/test_gemm.py": "#"})) == {"attn", "gemm"}
    assert affected(project.write({"gemm/test_gemm.py": "", "cases/x.json": "1"})) == {"attn", "gemm", "rope"}
    assert "app" in affected(project.write({"cases/x.json": "", "a.specs": "# more"}))


@pytest.mark.parametrize(
    ("finds", "changed", "is_reached"),
    [
        ("os.walk(sys.argv[1])", "cases/deep/y.json", True),
        ("glob('src/**/*.cu')", "src/k.cu", True),
        ("[it for it in os.listdir(top) if it.endswith('.cu')]", "src/k.cu", True),
        ("open(top / 'k.cu')", "src/k.cu", True),
        ("open(top / 'other.cu'), glob('*.cuh')", "src/k.cu", False),
        ("os.walk(sys.argv[1])", "README.md", False),
    ],
)
def test_what_a_script_may_find_by_way_of_others_counts_before_any_run(project, finds, changed, is_reached):
    project.write({"checks/lint.sh": "python tools/lint_all.py", "tools/lint_all.py": "import finder"})
    project.write({"tools/finder/__init__.py": finds, changed: ""})
    project.write("targets: {lint: {kind: test, run: [sh, checks/lint.sh]}}").commit()
    assert affected(project.write({changed: "1"})) == ({"lint"} if is_reached else set())


@pytest.mark.parametrize(
    ("keys", "changed"),
    [
        ("c_flags: [-wrapper, ROOT/tools/wrap]", "tools/wrap"),
        ("c_flags: -fprofile-use=ROOT/profiles", "profiles/main.gcda"),
        ("after_link: [sh, ROOT/tools/sign.sh]", "tools/common.sh"),
        ("libs: vendor/libv.so", "vendor/libw.so"),
        ("labels: x", "tools/launch"),
    ],
)
def test_what_a_step_would_read_unasked_counts_before_any_build(project, keys, changed):
    project.write({"main.c": MAIN, "tools/sign.sh": ". tools/common.sh", "vendor/libv.so": "", "inc/a.h": ""})
    project.write({"tools/launch": "", changed: ""})
    (project.root / "tools/launch").chmod(0o755)
    recipe = f"""
        project: {{compile_with: tools/launch}}
        targets:
          app: {{kind: test, sources: main.c, {keys}, host_flags: [-IROOT/inc, -isystem, ROOT/inc, -ffile-prefix-map=ROOT/inc=.]}}
    """
    project.write(recipe.replace("ROOT", str(project.root))).commit()
    assert affected(project.write({"inc/a.h": "//"})) == set()
    assert affected(project.write({changed: "#"})) == {"app"}


def test_what_a_linker_script_includes_counts_before_any_build(project):
    project.write({"main.cpp": MAIN, "a.ld": "INCLUDE sub.ld", "sub.ld": "v = 1;"})
    project.write("targets: {app: {kind: executable, sources: main.cpp, link_flags: a.ld}}").commit()
    assert affected(project.write({"sub.ld": "v = 2;"})) == {"app"}


def test_a_file_that_the_assembler_finds_in_a_folder_of_its_own_counts(project):
    project.write({"main.cpp": 'asm(".incbin \\"w.bin\\"");\n' + MAIN, "blobs/w.bin": ""})
    project.write('targets: {app: {kind: executable, sources: main.cpp, cxx_flags: "-Wa,-I${{ root_dir }}/blobs"}}')
    project.commit()
    assert affected(project.write({"blobs/w.bin": "1"})) == {"app"}


@pytest.mark.parametrize(
    ("change", "reached"),
    [
        ({"api/used.h": "//"}, {"api", "user"}),
        ({"api/idle.h": "//"}, {"api"}),
        ({"api/idle.h": None}, {"api"}),
        ({"base/b.h": "//"}, {"api"}),
        ({"core/c.h": "//"}, {"core"}),
        ({"api/notes.txt": "new"}, set()),
    ],
)
def test_a_library_counts_if_it_would_install_other_headers(project, change, reached):
    project.write(dict.fromkeys(["api/used.h", "api/idle.h", "base/b.h", "core/c.h", "core.c"], ""))
    project.write({"user.cpp": f'#include "used.h"\n{MAIN}', "other.cpp": MAIN}).write("""
        targets:
          base: {kind: header_library, public: {include_dirs: base}}
          api: {kind: header_library, deps: base, public: {include_dirs: api}, install: true}
          core: {kind: static_library, sources: core.c, headers: "core/*.h", install: true}
          user: {kind: executable, sources: user.cpp, deps: api}
          other: {kind: executable, sources: other.cpp, deps: [api, core]}
    """).commit()
    assert affected(project.write(change)) == reached


@pytest.mark.parametrize(
    ("old", "new", "reached"),
    [
        ("1.0", "1.1", {"api", "tool"}),
        ("lib/a", "lib/b", {"tool"}),
        ("A=1", "A=2", {"api"}),
        ("mode: 755", "mode: 750", {"tool"}),
        ("targets:", "# a comment\ntargets:", set()),
    ],
)
def test_a_target_counts_if_it_would_be_installed_otherwise(project, old, new, reached):
    recipe = (
        "project: {name: p, version: '1.0'}\ntargets:\n"
        "  base: {kind: header_library, public: {defines: A=1}}\n"
        "  api: {kind: header_library, headers: api.h, deps: base, install: true}\n"
        "  tool: {kind: executable, sources: a.cpp, install: {to: lib/a, mode: 755}}\n"
        "  other: {kind: executable, sources: a.cpp}\n"
    )
    project.write({"a.cpp": MAIN, "api.h": ""}).write(recipe).commit()
    assert affected(project.write(recipe.replace(old, new))) == reached


def test_a_header_that_a_variable_leads_to_counts_before_any_build(project):
    project.env["CPATH"] = f"{project.root}/inc"
    project.write({"a.cpp": f"#include <a.h>\n{MAIN}", "inc/a.h": ""})
    project.write("targets: {a: {kind: executable, sources: a.cpp}}").commit()
    assert affected(project.write({"inc/a.h": "//"})) == {"a"}


def test_another_program_to_compile_with_reaches_all_that_compile(project):
    recipe = "project: {compile_with: %s}\ntargets: {a: {kind: executable, sources: a.cpp}, h: {kind: header_library}}"
    project.write({"a.cpp": MAIN}).write(recipe % "env").commit()
    assert affected(project.write(recipe % "nice")) == {"a"}
