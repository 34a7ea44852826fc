import shutil

import pytest
from planning import plan, refusal
from project import MAIN, run


@pytest.mark.slow
def test_sources_of_one_name_are_separate_objects(project):
    files = {
        "a/k.cpp": "int a() { return 1; }",
        "b/k.cpp": "int b() { return 2; }",
        "a/k.c": "int c(void) { return 4; }",
    }
    recipe = (
        "targets: {k: {kind: static_library, sources: '*/k.*'}, app: {kind: executable, sources: main.cpp, deps: k}}"
    )
    main = 'int a(), b(); extern "C" int c(); int main() { return a() + b() + c(); }'
    project.write({"buildpy.yaml": recipe, "main.cpp": main, **files}).build()
    project.run("app", status=7)


@pytest.mark.slow
def test_a_versioned_shared_library_is_found_after_the_folder_moves(project, tmp_path):
    recipe = """
        targets:
          base: {kind: shared_library, sources: base.cpp, version: 1.20.3, visibility: hidden, output_name: core}
          top: {kind: shared_library, sources: top.cpp, deps: base}
          app: {kind: executable, sources: main.cpp, deps: top}
    """
    base = 'int secret() { return 3; } __attribute__((visibility("default"))) int base() { return secret(); }'
    files = {
        "base.cpp": base,
        "top.cpp": "int base(); int top() { return base(); }",
        "main.cpp": "int top(); int main() { return top(); }",
    }
    project.write({"buildpy.yaml": recipe, **files}).build()
    library = project.out / "lib/libcore.so"
    assert library.resolve().name == "libcore.so.1.20.3" and "[libcore.so.1]" in run("readelf", "-d", library)
    assert "secret" not in run("nm", "-D", library)
    project.write(recipe.replace("1.20.3", "2.0")).rebuild()
    assert sorted(path.name for path in library.parent.glob("libcore*")) == [
        "libcore.so",
        "libcore.so.2",
        "libcore.so.2.0",
    ]
    project.write(recipe.replace("version: 1.20.3, ", "")).rebuild()
    assert not library.is_symlink()
    project.write(recipe).rebuild()
    shutil.move(project.out, tmp_path / "moved")
    run(tmp_path / "moved/bin/app", status=3)


@pytest.mark.slow
def test_whole_archive_and_object_libraries_keep_unreferenced_code(project):
    recipe = """
        targets:
          whole: {kind: static_library, sources: whole.cpp, whole_archive: true}
          plain: {kind: static_library, sources: plain.cpp}
          objects: {kind: object_library, sources: objects.cpp}
          app: {kind: executable, sources: main.cpp, deps: [whole, plain, objects]}
    """
    files = {
        f"{name}.cpp": f'#include <cstdio>\nstatic int x = std::puts("{name}");'
        for name in ("whole", "plain", "objects")
    }
    project.write({"buildpy.yaml": recipe, "main.cpp": MAIN, **files}).build()
    assert sorted(project.run("app").split()) == ["objects", "whole"]


@pytest.mark.slow
def test_a_file_that_a_link_flag_names_is_an_input(project):
    recipe = "targets: {k: {kind: shared_library, sources: k.c, link_flags: ['-Wl,--version-script=k.map']}}"
    project.write({"buildpy.yaml": recipe, "k.c": "int one, two;", "k.map": "{ global: one; local: *; };"}).build()
    project.write({"k.map": "{ global: two; local: *; };"}).rebuild()
    assert run("nm", "-D", "--defined-only", project.out / "lib/libk.so").split()[2:] == ["two"]


@pytest.mark.slow
def test_object_lists_too_long_for_a_command(project):
    folder = "/".join(["a_folder_with_a_very_long_name" * 7] * 8)
    files = {f"{folder}/f{n}.c": f"int f{n}(void) {{ return {n}; }}" for n in range(90)}
    recipe = """
        targets:
          k: {kind: static_library, sources: "a*/**/*.c"}
          s: {kind: shared_library, sources: "a*/**/*.c"}
          "app_${{ lib }}": {kind: executable, sources: main.c, matrix: {lib: [k, s]}, deps: "${{ lib }}"}
    """
    project.write(
        {"buildpy.yaml": recipe, "main.c": "int f89(void); int main(void) { return f89(); }", **files}
    ).build()
    project.run("app_k", status=89)
    project.run("app_s", status=89)


def test_a_file_that_a_link_flag_writes_is_no_input(project):
    project.ninja_dir, project.out = project.root, project.root / "build"
    recipe = "targets: {k: {kind: executable, sources: k.cpp, link_flags: ['-Wl,-Map=k.map']}}"
    project.write({"buildpy.yaml": recipe, "k.cpp": MAIN}).configure()
    project.ninja()
    assert (project.root / "k.map").exists() and project.build() == []


@pytest.mark.slow
def test_a_library_is_never_written_through_an_earlier_version_s_link(project):
    recipe = "targets: {k: {kind: shared_library, sources: k.c, %s}}"
    project.write({"k.c": "int k;"})
    for keys, name, soname in (
        ("version: 1.2", "1.2", "1"),
        ("version: 1", "1", "1"),
        ("version: 1.2, soversion: 7", "1.2", "7"),
    ):
        project.write(recipe % keys).build()
        library = (project.out / "lib/libk.so").resolve(strict=True)
        assert library.name == f"libk.so.{name}" and f"[libk.so.{soname}]" in run("readelf", "-d", library)


def test_a_library_among_the_link_flags_follows_the_objects(project):
    project.write({"k.c": "int k(void) { return 4; }", "a.c": "int k(void); int main(void) { return k(); }"})
    run("sh", "-c", "cc -c k.c && ar qc libk.a k.o", cwd=project.root)
    flags = '["-L${{ source_dir }}", "-Wl,-Bstatic", -lk, "-Wl,-Bdynamic"]'
    project.write(f"targets: {{app: {{kind: executable, sources: a.c, link_flags: {flags}}}}}").build()
    project.run("app", status=4)


@pytest.mark.parametrize(
    ("flags", "keys", "runtime"),
    [
        ("[-cudart, static]", "", "-lcudart_static"),
        ("[-cudart, shared, -cudart, static]", "", "-lcudart_static"),
        ("[-cudart, shared]", "cuda_runtime: shared", "-lcudart"),
        ("[-cudart, shared]", "", None),
        ("--cudart=none", "cuda_runtime: static", None),
    ],
)
def test_a_flag_that_asks_for_another_runtime_than_the_link_takes_is_refused(flags, keys, runtime):
    recipe = f"""
        targets:
          k: {{kind: static_library, sources: k.cu, cuda_flags: {flags}}}
          app: {{kind: executable, sources: main.cpp, deps: k, {keys}}}
    """
    if runtime:
        assert runtime in plan(recipe, ["k.cu", "main.cpp"], archs="80").link("app")
    else:
        assert "'app' would link the static runtime" in str(refusal(recipe, ["k.cu", "main.cpp"], archs="80"))


def test_a_shared_library_that_would_hold_nothing_of_its_archives_is_refused(project):
    recipe = "targets: {k: {kind: static_library, sources: k.c%s}, ops: {kind: shared_library, deps: k}}"
    project.write({"k.c": "int gemm(void) { return 1; }"}).write(recipe % "")
    assert "would hold nothing of 'k'" in project.configure(status=2)
    project.write(recipe % ", whole_archive: true").build()
    assert " T gemm" in run("nm", "-D", project.out / "lib/libops.so")


@pytest.mark.parametrize("kind", ["static", "shared"])
def test_libraries_that_embed_files_of_one_name_each_get_their_own(project, kind):
    source = '#include "%s_embed.h"\nint %s(void) { return k_ptx[0] - 48 + k_ptx_len; }'
    project.write({"x/k.ptx": "1", "y/k.ptx": "20", **{f"{it}.c": source % (it, it) for it in "xy"}})
    by_hand = "extern const char k_ptx[];\nint x(void), y(void);\nint main(void) { return 10 * x() + y() + !k_ptx[0]; }"
    project.write({"main.c": by_hand}).write(f"""
        targets:
          x: {{kind: {kind}_library, sources: x.c, embed: x/k.ptx}}
          y: {{kind: {kind}_library, sources: y.c, embed: y/k.ptx}}
          app: {{kind: executable, sources: main.c, deps: [x, y]}}
    """).build()
    project.run("app", status=24)
    project.write({"main.c": '#include "x_embed.h"\n#include "y_embed.h"\nint main(void) {}'})
    assert "another header declares k_ptx for another file" in project.ninja(status=None)
