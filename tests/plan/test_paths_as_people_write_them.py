"""A path or a value in an unusual spelling does what it says, or is refused."""

import os

import pytest
from importing import START, import_project
from project import run

SOURCES = {"src/a.c": "int a;", "src/old/b.c": "int b;", "buildpy.yaml": "include: sub"}


@pytest.mark.parametrize(
    ("folder", "sources", "entry", "right"),
    [("sub/", "../src/**/*.c", "**/old", "../src/old"), ("", "src/**/*.c", "/src/old", "src/old")],
)
def test_an_exclusion_that_starts_in_the_wrong_place_is_refused(project, folder, sources, entry, right):
    recipe = f"targets: {{s: {{kind: static_library, sources: '{sources}', exclude: '%s'}}}}"
    project.write(SOURCES | {f"{folder}buildpy.yaml": recipe % entry})
    assert f'write "{right}"' in project.configure(status=2)
    project.write({f"{folder}buildpy.yaml": recipe % right}).configure()
    assert "b.c" not in project.commands()


@pytest.mark.parametrize("start", ["${{ root_dir }}/src", "${{ source_dir }}/../src", "../src"])
def test_a_filter_may_name_an_absolute_path(project, start):
    filters = f"{{match: '{start}/old/*', when: false}}"
    recipe = f"targets: {{s: {{kind: static_library, sources: '../src/**/*.c', filters: {filters}}}}}"
    project.write(SOURCES | {"sub/buildpy.yaml": recipe}).configure()
    assert "a.c" in project.commands() and "b.c" not in project.commands()


@pytest.mark.parametrize(
    ("entry", "text", "said"),
    [("detail", "", "excludes nothing"), ("include/detail", '#include "detail/d.h"', "would not be installed")],
)
def test_an_exclusion_of_headers_must_reach_them_and_leave_the_others_whole(project, tmp_path, entry, text, said):
    project.write({"include/a.h": text, "include/detail/d.h": ""})
    project.write(
        f"targets: {{h: {{kind: header_library, public: {{include_dirs: include}}, exclude: {entry}, install: true}}}}"
    )
    if text:
        project.configure()
    assert said in (
        project.buildpy("install", "--prefix", tmp_path / "to", status=2) if text else project.configure(status=2)
    )


def test_a_header_with_no_extension_is_installed_and_other_such_files_are_not(project, tmp_path):
    project.write(
        {"Eig/Core": "// Eig\n#ifndef EIG\n#define EIG\n#endif", "Makefile": "# pragmatic\nall:", "LICENSE": ""}
    )
    project.write("targets: {h: {kind: header_library, public: {include_dirs: .}, install: true}}").configure()
    project.buildpy("install", "--prefix", tmp_path / "to")
    assert [each.name for each in (tmp_path / "to/include").rglob("*")] == ["Eig", "Core"]


def test_a_recipes_own_name_outranks_a_newer_built_in_one(project):
    project.write({"a.c": "int main() { return N; }"})
    project.write(
        "vars: {installed: 3}\ntargets: {a: {kind: executable, sources: a.c, defines: {N: '${{ installed }}'}}}"
    )
    project.build()
    project.run("a", status=3)


def test_a_link_follows_the_folder_that_it_leads_into(project, tmp_path):
    project.write({"a.c": "int a;"})
    project.write(
        "targets: {a: {kind: shared_library, sources: a.c, install: {links: {share/p/a.so: ../../lib/liba.so}}}}"
    )
    project.configure("-DCMAKE_INSTALL_LIBDIR=lib64", "-DCMAKE_INSTALL_DATADIR=usr/data")
    project.buildpy("install", "--prefix", tmp_path / "to")
    assert os.path.samefile(tmp_path / "to/usr/data/p/a.so", tmp_path / "to/lib64/liba.so")


def test_cmakedefine_takes_cmakes_words_for_false(project):
    project.write({"c.h.in": "#cmakedefine01 A\r\n\n#cmakedefine01 B\r#cmakedefine01 C\n#cmakedefine01 D"})
    project.write(
        "targets: {c: {kind: command, render: c.h.in, defines: {A: Z-NOTFOUND, B: IGNORE, C: found, D: NOTFOUND}}}"
    )
    project.configure()
    assert (project.out / "gen/c/c.h").read_bytes() == b"#define A 0\r\n\n#define B 0\r#define C 1\n#define D 0"


@pytest.mark.slow
def test_an_imported_macro_follows_the_prefix(project):
    script = "project(p C)\ninclude(GNUInstallDirs)\nadd_executable(app a.c)\n"
    script += 'target_compile_definitions(app PRIVATE DATA="${CMAKE_INSTALL_FULL_DATADIR}/p")'
    import_project(
        project.write({"CMakeLists.txt": START + script, "a.c": "#include <stdio.h>\nint main() { puts(DATA); }"})
    )
    project.build("--prefix", "/opt/p", "-DCMAKE_INSTALL_DATADIR=data")
    assert run(project.out / "bin/app") == "/opt/p/data/p\n"


def test_an_empty_option_names_no_folder(project):
    project.write({"z.h": "#error the project's root", "vendor/z.h": "", "a.c": "#include <z.h>\nint a;"}).write("""
        options: {z_dir: {type: path}}
        targets:
          z:
            kind: external
            find: [{path: "${{ z_dir }}", public: {include_dirs: .}}, {path: vendor, public: {include_dirs: .}}]
          a: {kind: static_library, sources: [a.c, "${{ z_dir }}"], deps: z, include_dirs: "${{ z_dir }}"}
    """).build()
    assert "-I.. " not in "".join(project.commands("a"))
