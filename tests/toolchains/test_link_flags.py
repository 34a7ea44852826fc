"""A word in a link flag is a file only if its option says so."""

import pytest
from planning import plan
from project import run


@pytest.mark.parametrize(
    ("written", "spelled"),
    [
        ("-Wl,--version-script=exports", "-Wl,--version-script=../exports"),
        ("-Wl,--version-script,exports", "-Wl,--version-script,../exports"),
        ("-Wl,-version-script -Wl,exports", "-Wl,-version-script -Wl,../exports"),
        ("-Xlinker --dynamic-list -Xlinker exports", "-Xlinker --dynamic-list -Xlinker ../exports"),
        ("-T exports", "-T ../exports"),
        ("-Texports", "-T../exports"),
        ("@exports", "@../exports"),
        ("-fprofile-use=exports", "-fprofile-use=../exports"),
        ("-fprofile-use libv.a", "-fprofile-use ../libv.a"),
        ("-Wl,--symbol-ordering-file=exports", "-Wl,--symbol-ordering-file=../exports"),
        ("-Wl,--whole-archive,libv.a,--no-whole-archive", "-Wl,--whole-archive,../libv.a,--no-whole-archive"),
        ("-Wl,--exclude-libs,libv.a,-T,exports", "-Wl,--exclude-libs,libv.a,-T,../exports"),
        ("-Wl,--not-known=${{source_dir}}/exports", "-Wl,--not-known=../exports"),
        ("-Wl,--exclude-libs,libv.a", None),
        ("-Wl,--exclude-libs=libv.a", None),
        ("-Xlinker --exclude-libs -Xlinker libv.a", None),
        ("-Wl,-soname,libv.a -Wl,-u,exports -u exports -Wl,--wrap=exports -l:libv.a", None),
        ("-Wl,-Map,exports -Wl,--dependency-file=exports", None),
        ("-Wl,--not-known=exports", None),
    ],
)
def test_just_the_files_are_spelled_from_ninjas_folder_and_tracked(written, spelled):
    recipe = f"targets: {{k: {{kind: executable, sources: a.c, link_flags: {written.split()}}}}}"
    link = plan(recipe, ["a.c", "exports", "libv.a"]).graph.steps["bin/k"]
    assert [arg for arg in link.args if not arg.startswith("obj/")] == (spelled or written).split()
    tracked = {name for name in ("../exports", "../libv.a") if name in (spelled or "")}
    assert set(link.inputs[1:]) == tracked


def test_a_name_that_ends_like_an_archive_does_not_part_from_its_option():
    recipe = (
        "targets: {k: {kind: executable, sources: a.c, link_flags: [-Xlinker, --exclude-libs, -Xlinker, libv.a, -lm]}}"
    )
    *before, compiled, last = plan(recipe, ["a.c"]).link("k")
    assert (before, compiled[:4], last) == (["-Xlinker", "--exclude-libs", "-Xlinker", "libv.a"], "obj/", "-lm")


def test_a_library_exports_what_its_flags_say_today(project):
    def exported():
        return {
            line.split()[-1] for line in run("nm", "-D", "--defined-only", project.out / "lib/libk.so").splitlines()
        }

    project.write({"v.c": "int inner(void) { return 1; }", "map": "{ global: one; inner; local: *; };"})
    project.write({"k.c": "int inner(void); int one(void) { return inner(); } int two(void) { return 2; }"})
    run("sh", "-c", "cc -fPIC -c v.c && ar rc libv.a v.o", cwd=project.root)
    flags = '["-Wl,--exclude-libs,libv.a", "-Wl,--version-script=map"]'
    project.write(f"targets: {{k: {{kind: shared_library, sources: k.c, libs: ./libv.a, link_flags: {flags}}}}}")
    project.commit().build()
    assert exported() == {"one"}
    project.write({"map": "{ global: two; local: *; };"}).rebuild()
    assert exported() == {"two"}
    assert project.buildpy("affected", "--since", "HEAD").split() == ["k"]


@pytest.mark.parametrize(
    "flags",
    [
        "-Wl,--whole-archive LIB -Wl,--no-whole-archive",
        "-lm -Xlinker --whole-archive LIB -Xlinker --no-whole-archive",
        "-Wl,--push-state -Wl,--whole-archive LIB -Wl,--pop-state",
        "-Wl,--push-state,--whole-archive LIB -Wl,--pop-state",
    ],
)
def test_a_dep_may_be_named_again_to_be_linked_whole(project, flags):
    idle = "extern int n; __attribute__((constructor)) static void start(void) { n = 3; }"
    project.write({"a.c": "int n;", "b.c": idle, "main.c": "extern int n; int main(void) { return n; }"})
    project.write(
        f"""
        targets:
          k: {{kind: static_library, sources: [a.c, b.c]}}
          app: {{kind: executable, sources: main.c, deps: k, link_flags: {flags.split()}}}
    """.replace("LIB", '${{ output_of("k") }}')
    ).build()
    project.run("app", status=3)
