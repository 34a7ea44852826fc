"""Which headers an install takes, and which it refuses."""

import os

import pytest
from compilers import use
from machine import need
from project import run


def test_a_header_from_above_the_project_stays_inside_the_prefix(project, tmp_path):
    project.write({"../above.h": ""}).write("targets: {a: {kind: header_library, headers: ../above.h, install: true}}")
    project.configure()
    project.buildpy("install", "--prefix", tmp_path / "prefix")
    assert (tmp_path / "prefix/include/above.h").exists()


def test_a_missing_header_is_a_located_error(project):
    project.write("targets: {a: {kind: header_library, install: true, headers: gone.h}}")
    assert "buildpy.yaml:1:61: error: the file 'gone.h' does not exist" in project.configure(status=2)


def test_what_an_installed_header_includes_is_installed_whatever_it_is_called(project, tmp_path):
    recipe = "targets: {k: {kind: static_library, sources: src/k.c, install: true, public: {include_dirs: src}}}"
    files = {"src/k.H": '#include "sub/a.body"', "src/sub/a.body": '#include <Core>\n#include "../k.H"\n#include "b.c"'}
    files |= {"src/sub/b.c": '#include "../.made/.c.h"'}
    files |= dict.fromkeys(["src/k.c", "src/Core", "src/.made/.c.h", "src/.made/d.h", "src/b.c"], "")
    project.write({"buildpy.yaml": recipe, **files}).configure()
    project.buildpy("install", "--prefix", tmp_path / "to")
    top = tmp_path / "to/include"
    installed = {str(it.relative_to(top)) for it in top.rglob("*") if it.is_file()}
    assert installed == {"k.H", "Core", "sub/a.body", "sub/b.c", ".made/.c.h"}


def test_a_folder_named_include_is_installed_whatever_its_headers_are_called(project, tmp_path):
    recipe = "targets: {k: {kind: static_library, sources: k.c, install: true, public: {include_dirs: include}}}"
    project.write({"buildpy.yaml": recipe, "k.c": "", "include/k/Core": "", "include/k/config.h.in": ""})
    project.configure()
    project.buildpy("install", "--prefix", tmp_path / "to")
    assert os.listdir(tmp_path / "to/include/k") == ["Core"]


@pytest.mark.parametrize("top", ["include", "csrc"])
def test_a_header_that_needs_a_file_outside_its_include_folder_is_refused(project, tmp_path, top):
    header = '#ifndef A_H\n#define A_H\n#ifdef BUILDING\n#include "../src/own.h"\n#endif\n%s\n#endif'
    project.write({f"{top}/a.h": header % '// #include "../src/own.h"', "src/own.h": ""})
    project.write(
        f"targets: {{a: {{kind: header_library, install: true, public: {{include_dirs: {top}}}}}}}"
    ).configure()
    project.buildpy("install", "--prefix", tmp_path / "first")
    project.write({f"{top}/a.h": header % '#include "../src/own.h"'})
    said = project.buildpy("install", "--prefix", tmp_path / "second", status=2)
    assert "a.h includes ../src/own.h, which would not be installed" in said and not (tmp_path / "second").exists()


def test_the_installed_headers_compile_with_what_is_generated_or_lies_beside_a_forced_one(project, tmp_path):
    recipe = """
        targets:
          make: {kind: command, run: [touch, "${{ outputs }}"], outputs: [ops.tbl, log.txt]}
          a: {kind: header_library, install: true, public: {include_dirs: include, force_includes: cfg/pre.h, deps: make}}
    """
    files = {"include/a.h": '#include "ops.tbl"', "cfg/pre.h": '#include "more.h"', "cfg/more.h": "", "cfg/idle.h": ""}
    project.write(files).write(recipe).configure()
    project.buildpy("install", "--prefix", tmp_path / "to")
    assert {each.name for each in (tmp_path / "to/include").iterdir()} == {"a.h", "ops.tbl", "pre.h", "more.h"}


# Where the included file lies, and the keys that let the build find it; and then those that install it too.
NEEDED = {
    "made": ("", "deps: make, public: {include_dirs: include}", "public: {include_dirs: include, deps: make}"),
    "private": (
        "own/b.h",
        "include_dirs: own, public: {include_dirs: include}",
        "public: {include_dirs: [include, own]}",
    ),
    "unlisted": ("include/b.h", "include_dirs: include, headers: include/a.h", "headers: [include/a.h, include/b.h]"),
}


@pytest.mark.parametrize(
    "line", ["#include <b.h>", '#if defined(__CUDACC__) && __CUDA_ARCH__ >= 900\n#include "b.h"\n#endif']
)
@pytest.mark.parametrize("way", NEEDED)
def test_a_header_that_needs_any_file_of_the_project_which_stays_behind_is_refused(project, tmp_path, way, line):
    path, lacking, whole = NEEDED[way]
    recipe = """
        targets:
          make: {kind: command, run: [touch, "${{ outputs }}"], outputs: b.h}
          a: {kind: static_library, sources: a.c, install: true, %s}
    """
    project.write({"a.c": "", "include/a.h": f"#include <stdio.h>\n{line}", path or "idle.h": ""})
    project.write(recipe % lacking).configure()
    assert "a.h includes b.h, which would not" in project.buildpy("install", "--prefix", tmp_path / "to", status=2)
    project.write({"include/a.h": "#ifdef BUILDING\n#include <b.h>\n#endif"})
    project.buildpy("install", "--prefix", tmp_path / "to")
    project.write({"include/a.h": line}).write(recipe % whole).buildpy("install", "--prefix", tmp_path / "to")
    assert (tmp_path / "to/include/b.h").exists()


@pytest.mark.parametrize(
    ("condition", "is_taken"),
    [
        ("def FAST", True),
        ("def BUILDING", False),
        ("ndef NO_OWN", True),
        (" LEVEL > 2", False),
        ("def _WIN32\n#else", True),
    ],
)
def test_an_include_under_a_condition_counts_if_a_user_would_meet_that(project, tmp_path, condition, is_taken):
    project.write(
        {"include/a.h": f'#include <other.h>\n#if{condition}\n#include "../own.h"\n#endif', "own.h": "", "a.c": ""}
    )
    project.write("""
        targets:
          a: {kind: static_library, sources: a.c, install: true, defines: BUILDING,
              public: {include_dirs: include, defines: [FAST, LEVEL=2]}}
    """).configure()
    said = project.buildpy("install", "--prefix", tmp_path / "to", status=2 * is_taken)
    assert ("includes ../own.h, which would not be installed" in said) is is_taken


@pytest.mark.parametrize(
    ("keys", "name", "is_refused"),
    [
        ("kind: header_library", "b.h", True),
        ("kind: static_library, sources: {files: a.c, include_dirs: own}", "b.h", True),
        ("kind: static_library, sources: a.c, include_dirs: own", "math.h", False),
    ],
)
def test_a_header_is_sought_wherever_a_compile_finds_it_but_for_the_systems(project, tmp_path, keys, name, is_refused):
    project.write({"include/a.h": f"#include <{name}>", f"own/{name}": "", "a.c": ""}).write(f"""
        targets:
          a: {{{keys}, install: true, public: {{include_dirs: include}}}}
          user: {{kind: static_library, sources: a.c, deps: a, include_dirs: own}}
    """).configure()
    said = project.buildpy("install", "--prefix", tmp_path / "to", status=2 * is_refused)
    assert ("which would not be installed" in said) is is_refused


def test_a_header_library_is_not_installed_without_the_objects_that_it_hands_on(project, tmp_path):
    project.write({"a.h": "", "o.c": ""}).write("""
        targets:
          o: {kind: object_library, sources: o.c}
          a: {kind: header_library, headers: a.h, deps: o, install: true}
    """).configure()
    assert "would lack the objects of 'o'" in project.buildpy("install", "--prefix", tmp_path / "to", status=2)


def test_the_header_of_embedded_files_is_installed_if_another_includes_it(project, tmp_path):
    project.write({"include/a.h": '#include "a_embed.h"', "a.c": "", "k.ptx": ""}).write(
        "targets: {a: {kind: static_library, sources: a.c, embed: k.ptx, install: true, public: {include_dirs: include}}}"
    ).configure()
    project.buildpy("install", "--prefix", tmp_path / "to")
    assert sorted(os.listdir(tmp_path / "to/include")) == ["a.h", "a_embed.h"]


def test_an_earlier_install_in_the_checkout_is_not_installed_again(project, tmp_path):
    project.write({"a.h": ""}).write("targets: {a: {kind: header_library, install: true, public: {include_dirs: .}}}")
    project.configure()
    for prefix in (project.root / "stage", tmp_path / "to"):
        project.buildpy("install", "--prefix", prefix)
    assert os.listdir(tmp_path / "to/include") == ["a.h"]


def test_a_header_may_include_one_of_another_component(project, tmp_path):
    project.write({"inc/a.h": '#include "b.h"', "inc/b.h": ""}).write("""
        targets:
          a: {kind: header_library, headers: inc/a.h, install: {component: a}}
          b: {kind: header_library, headers: inc/b.h, install: {component: b}}
    """).configure()
    project.buildpy("install", "--prefix", tmp_path / "to", "--component", "a")
    assert os.listdir(tmp_path / "to/include") == ["a.h"]


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ("kind: header_library, sources: include/a.h", "would install no header"),
        ("kind: header_library, public: {include_dirs: includes}", "did you mean 'include'?"),
        ("kind: static_library, sources: a.c, public: {include_dirs: inclde}", "did you mean 'include'?"),
    ],
)
def test_a_library_whose_headers_would_all_stay_behind_by_mistake_is_refused(project, keys, said):
    project.write({"include/a.h": "", "a.c": ""}).write(
        f"project: {{name: p}}\ntargets: {{a: {{{keys}, install: true}}}}"
    )
    assert said in project.configure(status=2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("compiler", "macro"),
    [("nvcc", "CUDART_VERSION"), ("clang as nvcc", "CUDA_VERSION"), ("hipcc", "__HIP_MEMORY_SCOPE_SYSTEM")],
)
def test_an_include_counts_if_the_gpu_compiler_would_meet_its_condition(project, tmp_path, compiler, macro):
    arguments, language = use(project, compiler)
    header = '#if %s && !defined(BUILDING)\n#include "../own.h"\n#endif'
    project.write({"include/a.h": header % f"{macro} > 1", "own.h": "", "a.cu": ""}).write(f"""
        targets:
          a: {{kind: static_library, sources: a.cu, language: {language}, defines: BUILDING, install: true,
              public: {{include_dirs: include}}}}
    """).configure(*arguments)
    assert "includes ../own.h, which would not" in project.buildpy("install", "--prefix", tmp_path / "to", status=2)
    project.write({"include/a.h": header % f"{macro} < 0"}).buildpy("install", "--prefix", tmp_path / "to")


@pytest.mark.parametrize(
    ("name", "is_refused"), [('"b.h"', False), ("<math.h>", False), ('"own.h"', True), ('"../own/own.h"', True)]
)
def test_an_include_whose_name_is_a_macro_is_followed(project, tmp_path, name, is_refused):
    header = f"#define IMPLEMENTATION {name}\n#include IMPLEMENTATION"
    project.write({"include/a.h": header, "include/b.h": "", "own/own.h": "", "a.c": ""}).write("""
        targets:
          a: {kind: static_library, sources: a.c, install: true, include_dirs: own, public: {include_dirs: include}}
    """).configure()
    said = project.buildpy("install", "--prefix", tmp_path / "to", status=2 * is_refused)
    assert ("own/own.h, which would not be installed" in said) is is_refused


@pytest.mark.parametrize(
    ("of_command", "of_library"),
    [
        ("public: {include_dirs: '${{ gen_dir }}/include'}", "public: {deps: g}"),
        ("public: {}", """public: {deps: g, include_dirs: "${{ build_dir }}/gen/g/include"}"""),
        ("public: {include_dirs: '${{ gen_dir }}/include'}", """deps: g, headers: "${{ output_of('g') }}\""""),
    ],
)
def test_a_generated_header_is_installed_by_the_name_that_includes_it(project, tmp_path, of_command, of_library):
    project.write({"v.h.in": "", "k.c": "#include <p/v.h>\nint k;"}).write(f"""
        targets:
          g: {{kind: command, render: v.h.in, outputs: include/p/v.h, {of_command}}}
          k: {{kind: static_library, sources: k.c, install: true, {of_library}}}
    """).configure()
    project.buildpy("install", "--prefix", top := tmp_path / "to")
    assert [str(each.relative_to(top)) for each in top.rglob("*.h")] == ["include/p/v.h"]


@pytest.mark.parametrize("header", ["first.h", "limits.h"])
def test_a_package_may_name_the_header_to_include_first_without_its_folder(project, tmp_path, header):
    project.write({"../sys/first.h": "#define INT_MAX 1", "k.c": "int k = INT_MAX;", "../user.c": "int u = INT_MAX;"})
    project.write({"../sys/d.pc": f"Name: d\nDescription: d\nVersion: 1\nCflags: -I{tmp_path}/sys -include {header}"})
    project.env["PKG_CONFIG_PATH"] = str(tmp_path / "sys")
    project.write("""
        project: {name: p}
        targets:
          d: {kind: external, find: {pkg_config: d}}
          k: {kind: static_library, sources: k.c, install: true, public: {deps: d}}
    """).configure()
    project.buildpy("install", "--prefix", tmp_path / "to")
    flags = run(need("pkg-config"), "--cflags", tmp_path / "to/lib/pkgconfig/p.pc").split()
    run("cc", "-c", "user.c", *flags, cwd=tmp_path)
