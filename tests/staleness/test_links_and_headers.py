"""Changes that leave the time of every file that was read as it is: new headers, links and copies."""

import os
import shutil
from itertools import product

import pytest
from machine import need
from project import Project, run

PRINTS = '#include <stdio.h>\n#include %s\nint main(void) { printf("%%d", V); }\n'
APP = "targets: {app: {kind: executable, sources: src/main.c, include_dirs: [first, second]}, %s}"
OTHER = "other: {kind: static_library, sources: other/o.c, include_dirs: second}"


def value(number):
    return f"#define V {number}\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("included", "old", "new"),
    [
        ("<v.h>", "second/v.h", "first/v.h"),
        ('"v.h"', "second/v.h", "src/v.h"),
        ("<a/b/v.h>", "second/a/b/v.h", "first/a/b/v.h"),
        ('"a/table.txt"', "second/a/table.txt", "src/a/table.txt"),
        ("<deep/outer.h>", "second/v.h", "second/deep/v.h"),
    ],
)
def test_a_new_header_that_hides_another_recompiles_just_its_users(project, included, old, new):
    other = f'#include "../{old}"'
    files = {
        "src/main.c": PRINTS % included,
        "other/o.c": other,
        old: value(1),
        "second/deep/outer.h": '#include "v.h"',
    }
    project.write(APP % OTHER).write(files).build()
    assert project.write({f"docs/{os.path.basename(old)}": value(9)}).compiled() == []
    assert project.write({new: value(2)}).compiled() == ["main.c"] and project.run("app") == "2"
    assert project.write({new: None}).rebuild() and project.run("app") == "1"


@pytest.mark.slow
def test_a_new_header_may_hide_one_of_the_system_or_answer_has_include(project):
    asks = '#if __has_include("local.h")\n#include "local.h"\n#endif\n#ifndef V\n#define V 1\n#endif\n'
    project.write(APP % "").write({"src/main.c": PRINTS % "<iso646.h>\n#include <asks.h>", "second/asks.h": asks})
    project.build()
    project.write({"first/local.h": value(2)}).rebuild()
    assert project.run("app") == "2"
    project.write({"first/local.h": "", "first/iso646.h": "//"}).rebuild()
    project.write({"first/iso646.h": None}).rebuild()
    project.write({"first/iso646.h": value(3)}).rebuild()
    assert project.run("app") == "3"


@pytest.mark.slow
def test_a_header_that_was_only_asked_for_may_go(project):
    asks = '#if __has_include("flag.h")\n#define V 2\n#else\n#define V 1\n#endif\n'
    project.write(APP % "").write({"src/main.c": PRINTS % "<v.h>", "second/v.h": asks, "first/flag.h": ""}).build()
    assert project.write({"first/flag.h": None}).compiled() == ["main.c"] and project.run("app") == "1"


def test_an_include_folder_beside_the_project_is_watched_too(project):
    project.write(APP.replace("first", "../beside") % "")
    project.write({"src/main.c": PRINTS % "<v.h>", "second/v.h": value(1), "../beside/other.h": ""}).build()
    assert project.write({"../beside/v.h": value(2)}).compiled() == ["main.c"] and project.run("app") == "2"


@pytest.mark.slow
@pytest.mark.parametrize(
    "key", ["include_dirs: ../sdk/current", "system_include_dirs: ../sdk/current", "include_dirs: in"]
)
def test_a_link_outside_the_project_may_lead_elsewhere(project, key):
    files = {"main.c": PRINTS % "<v.h>", "../sdk/1/v.h": value(1), "../sdk/2/v.h": value(2)}
    project.write(f"targets: {{app: {{kind: executable, sources: main.c, {key}}}}}").write(files)
    project.link({"../sdk/current": "1", "in": "../sdk/current"}).build()
    for number in "212":
        project.link({"../sdk/current": number}).rebuild()
        assert project.run("app") == number


@pytest.mark.slow
def test_a_new_header_reaches_the_objects_of_earlier_settings(project):
    project.write(APP % "").write({"src/main.c": PRINTS % "<v.h>", "second/v.h": value(1)}).build()
    project.build("--build-type", "debug")
    project.write({"first/v.h": value(2)}).rebuild()
    project.build("--build-type", "release")
    assert project.run("app") == "2"


@pytest.mark.slow
@pytest.mark.parametrize("at", ["build", "configure"])
def test_a_newly_generated_header_may_hide_another(project, at):
    recipe = """
        targets:
          made: {kind: command, at: %s, run: [cp, "${{ inputs }}", "${{ gen_dir }}"], inputs: [%s], outputs: [%s]}
          old: {kind: header_library, public: {system_include_dirs: old}}
          app: {kind: executable, sources: main.c, deps: [made, old]}
    """
    project.write({"main.c": PRINTS % "<v.h>", "old/v.h": value(1), "in/v.h": value(2), "in/a.h": ""})
    project.write(recipe % (at, "in/a.h", "a.h")).build()
    project.write(recipe % (at, "in/a.h, in/v.h", "a.h, v.h")).rebuild()
    assert project.run("app") == "2"


@pytest.mark.slow
def test_ccache_does_not_bring_back_the_object_from_before_a_new_header(project, tmp_path):
    project.env |= {
        "CCACHE_DIR": str(tmp_path / "ccache"),
        "CCACHE_SLOPPINESS": "include_file_mtime,include_file_ctime",
    }
    project.write(APP % "").write({"src/main.c": PRINTS % "<v.h>", "second/v.h": value(1), "first/a.h": ""})
    project.build("--compiler-launcher", need("ccache"))
    for number, path in ((2, "first/v.h"), (3, "first/stdio.h")):
        text = "int printf(const char*, ...);\n#define printf(f, n) printf(f, 3)\n" if number == 3 else value(2)
        project.write({path: text}).rebuild()
        assert project.run("app") == str(number)


def same_times(project):
    """As git leaves the files of one checkout: a link's two ends can have the same time and size."""
    for path in project.root.rglob("*"):
        os.utime(path, (1e9, 1e9))
    return project


@pytest.mark.parametrize(
    ("links", "retargeted"),
    [
        ({"first/v.h": "../one/v.h"}, {"first/v.h": "../two/v.h"}),
        ({"first": "one"}, {"first": "two"}),
        ({"first/v.h": "../now/v.h", "now": "one"}, {"now": "two"}),
        ({"second/v.h": "../one/v.h"}, {"first": "two"}),
    ],
)
@pytest.mark.parametrize("key", ["include_dirs", "system_include_dirs"])
def test_a_link_that_leads_to_another_old_header_is_noticed(project, key, links, retargeted):
    project.write((APP % "").replace("include_dirs", key))
    project.write({"src/main.c": PRINTS % "<v.h>", "one/v.h": value(1), "two/v.h": value(2)})
    same_times(project.link(links)).build()
    project.link(retargeted).rebuild()
    assert project.run("app") == "2"


@pytest.mark.slow
def test_links_to_sources_recipes_and_other_inputs_are_noticed(project):
    recipe = """
        targets:
          made: {kind: command, run: [cp, in.txt, "${{ outputs }}"], outputs: v.h}
          app: {kind: executable, sources: [main.c, part.c], deps: made, embed: data.bin, defines: {R: %d}}
    """
    main = '#include <stdio.h>\n#include "v.h"\n#include "app_embed.h"\nextern int part;\n'
    main += 'int main(void) { printf("%d %d %d %s", R, V, part, data_bin); }'
    for number in (1, 2):
        files = {"buildpy.yaml": recipe % number, "in.txt": value(number), "part.c": f"int part = {number};"}
        project.write({f"v{number}/{name}": text for name, text in (files | {"data.bin": str(number)}).items()})
    names = ("buildpy.yaml", "in.txt", "part.c", "data.bin")
    same_times(project.write({"main.c": main}).link({name: f"v1/{name}" for name in names})).build()
    for done, name in enumerate(names, 1):
        project.link({name: f"v2/{name}"}).rebuild()
        assert project.run("app").split() == ["2"] * done + ["1"] * (4 - done)


def test_a_source_behind_a_link_finds_headers_above_its_real_folder(project, tmp_path):
    real = Project(tmp_path / "elsewhere").write({"src/main.c": PRINTS % '"../v.h"', "v.h": value(1)})
    project.write(APP % "").write({"v.h": value(9)}).link({"src": real.root / "src"}).build()
    project.write({})
    real.write({"v.h": value(2)})
    assert project.compiled() == ["main.c"] and project.run("app") == "2"


@pytest.mark.slow
def test_the_output_folder_may_be_a_link_to_another_disk(project, tmp_path):
    project.ninja_dir, project.out = project.root, project.root / "build"
    project.write(APP % "").write({"src/main.c": PRINTS % "<v.h>", "first/v.h": value(1)})
    project.link({"build": tmp_path / "scratch/b"})
    assert f"mkdir -p {tmp_path}/scratch/b" in project.configure(status=2)
    (tmp_path / "scratch/b").mkdir(parents=True)
    project.build()
    project.write((APP % "").replace("app:", "tool:")).rebuild()
    assert os.listdir(project.out / "bin") == ["tool"]
    project.write({"first/v.h": value(2)})
    Project(project.root, project.out).buildpy("build")
    assert project.run("tool") == "2"


def contents(folder):
    return {path: (path.stat().st_mtime_ns, path.stat().st_ctime_ns) for path in folder.rglob("*")}


COPIED = {
    "a generator": """
        made: {kind: command, run: [cp, "${{ source_dir }}/in/v.h", "${{ gen_dir }}"], outputs: v.h}
        app: {kind: test, sources: main.c, deps: made}
    """,
    "an absolute flag": 'app: {kind: test, sources: main.c, c_flags: "-I${{ source_dir }}/in"}',
    "a test that writes": """
        app: {kind: test, sources: main.c, include_dirs: in}
        writes: {kind: test, sources: writes.c, workdir: in}
    """,
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "how"), [*product(COPIED, ["copy", "move"]), ("a generator", "copy in a folder like /tmp")]
)
def test_a_copied_or_moved_checkout_builds_its_own_files_and_leaves_the_original(project, tmp_path, case, how):
    targets = "".join(f"  {line.strip()}\n" for line in COPIED[case].strip().splitlines())
    writes = '#include <stdio.h>\nint main(void) { return !fopen("result.log", "w"); }'
    project.write(
        {"buildpy.yaml": f"targets:\n{targets}", "main.c": PRINTS % "<v.h>", "in/v.h": value(1), "writes.c": writes}
    )
    if "/tmp" in how:
        tmp_path.chmod(0o1777)
    project.build()
    project.write({})
    run(*(["mv"] if how == "move" else ["cp", "-a"]), project.root, tmp_path / "copy")
    before = contents(project.root)
    copy = Project(tmp_path / "copy").write({"in/v.h": value(2)})
    copy.ninja("check")
    assert copy.run("app") == "2"
    assert contents(project.root) == before
    shutil.rmtree(project.root, ignore_errors=True)
    copy.ninja()
    assert copy.rebuild() == []


@pytest.mark.slow
def test_settings_that_name_a_place_in_the_checkout_follow_it(project, tmp_path):
    recipe = """
        options: {where: {type: path}}
        targets: {app: {kind: executable, sources: main.c, include_dirs: "${{ where }}", install: true}}
    """
    project.write({"buildpy.yaml": recipe, "main.c": PRINTS % "<v.h>", "in/v.h": value(1)})
    project.build("-D", "where=in", "--prefix", "staged", f"-DCMAKE_C_FLAGS=-I{project.root}/in -I{project.root}2")
    project.write({})
    run("cp", "-a", project.root, tmp_path / "copy")
    copy = Project(tmp_path / "copy").write({"in/v.h": value(2)})
    copy.ninja("install")
    assert run(copy.root / "staged/bin/app") == "2" and not (project.root / "staged").exists()
    assert f"-I{copy.root}/in -I{project.root}2 " in copy.commands()


@pytest.mark.slow
@pytest.mark.parametrize("at", ["configure", "build"])
def test_in_a_copy_a_generator_runs_again_and_only_its_changed_files_are_compiled(project, tmp_path, at):
    recipe = f"""
        targets:
          g: {{kind: command, at: {at}, run: [sh, g.sh, "${{{{ outputs }}}}"], outputs: [here.c, same.c]}}
          app: {{kind: executable, sources: main.c, deps: g}}
    """
    script = """echo "char here[] = \\"$PWD\\";" > "$1"; echo 'int same;' > "$2" """
    main = '#include <stdio.h>\nextern char here[];\nint main(void) { printf("%s", here); }'
    project.write(recipe).write({"g.sh": script, "main.c": main}).build()
    project.write({})
    run("cp", "-a", project.root, tmp_path / "copy")
    copy = Project(tmp_path / "copy")
    assert copy.compiled() == ["here.c"] and copy.run("app") == str(copy.root)
