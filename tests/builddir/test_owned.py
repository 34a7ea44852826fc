"""buildpy destroys only what it made."""

import contextlib
import json
import os
import random
import re

import pytest
from project import MAIN, run

from buildpy.builddir import files, owned
from buildpy.errors import UserError


def contents(folder):
    return {
        path: path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file() and "out" not in path.relative_to(folder).parts
    }


@pytest.mark.parametrize("seed", range(20))
def test_no_path_through_any_links_destroys_a_file_outside_the_output_folder(tmp_path, seed):
    pick, out, names = random.Random(seed), tmp_path / "out", "abc"
    (out / ".buildpy").mkdir(parents=True)
    for path in (tmp_path / "user" / first / second for first in names for second in names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("theirs")
    before, refused = contents(tmp_path), 0
    for _ in range(150):
        path = str(out.joinpath(*pick.choices([*names, *names, ".."], k=pick.randrange(1, 4))))
        if not os.path.normpath(path).startswith(f"{out}/"):
            path = str(tmp_path / "user/a/b")
        try:
            with contextlib.suppress(OSError):
                action = pick.randrange(5)
                if action < 2:
                    os.symlink(pick.choice([tmp_path / "user", tmp_path / "user/a", out, tmp_path / "user/b/c"]), path)
                else:
                    (owned.remove, owned.remove_tree, lambda path: files.write(path, b"ours"))[action - 2](path)
        except UserError:
            refused += 1
    assert refused and before.items() <= contents(tmp_path).items()


def test_a_command_cannot_put_its_outputs_behind_a_link_to_the_checkout(project):
    recipe = (
        "targets: {c: {kind: command, run: [sh, go.sh, '${{ build_dir }}/d'], outputs: '${{ build_dir }}/d/t.txt'}}"
    )
    project.write({"buildpy.yaml": recipe, "d/t.txt": "mine", "go.sh": 'rmdir "$1"; ln -s "$PWD/d" "$1"'}).configure()
    for _ in range(2):
        assert "by way of a link" in project.ninja(status=None)
        project.ninja("-t", "clean")
    project.link({"out/d": "../d"})
    assert "by way of a link" in project.ninja(status=None)
    project.buildpy("clean")
    assert (project.root / "d/t.txt").read_text() == "mine"


def test_a_test_that_leaves_a_link_for_its_folder_costs_no_file(project):
    script = 'here=$PWD; cd ..; rm -r "$here"; ln -s "$0" "$here"'
    project.write({"d/a": "", "keep/b": "mine"}).write(
        f"targets: {{t: {{kind: test, run: [sh, -c, '{script}', '${{{{ source_dir }}}}/keep'], data: d/a}}}}"
    )
    project.buildpy("test", "--repeat", "2", "-j", "1")
    assert os.listdir(project.root / "keep") == ["b"]


def test_clean_takes_what_steps_made_under_any_settings_and_nothing_else(project):
    project.write({"a.c": MAIN}).write(
        "targets: {a: {kind: executable, sources: a.c, c_flags: [-g, -gsplit-dwarf]}}"
    ).build()
    project.write({"a.c": MAIN + "int edited;"}).build("-DCMAKE_C_FLAGS=--coverage")
    project.write({"a.c": MAIN}).ninja()
    project.run("a")
    project.write({"out/obj/notes.txt": "", "out/bin/mine": ""}).buildpy("clean")
    left = [path for top in ("obj", "bin") for path in (project.out / top).rglob("*") if path.is_file()]
    assert sorted(path.suffix for path in left) == ["", ".gcda", ".txt"]


@pytest.mark.slow
@pytest.mark.parametrize("remover", ["clean", "configure"])
def test_a_file_at_a_planned_path_goes_only_if_its_step_left_it_there(project, remover):
    command = "{kind: command, run: [touch, '${{ outputs }}'], outputs: '${{ build_dir }}/%s'}"
    project.write(
        {"buildpy.yaml": "targets:\n" + "".join(f"  {name}: {command % (name + '.bin')}\n" for name in "abc")}
    )
    project.configure()
    project.ninja("a", "b")
    project.write({"out/b.bin": "replaced", "out/c.bin": "never made"})
    if remover == "configure":
        project.write("targets: {d: {kind: header_library}}")
    project.buildpy(remover)
    assert sorted(path.name for path in project.out.glob("*.bin")) == ["b.bin", "c.bin"]


@pytest.mark.parametrize("prefix", [".", "vendor", "../link", pytest.param("..", marks=pytest.mark.slow)])
def test_an_install_into_the_checkout_replaces_only_what_an_install_wrote(project, prefix):
    recipe = "project: {name: p}\ntargets: {k: {kind: static_library, sources: k.c, public: {include_dirs: api}, install: true}}"
    header = f"{prefix}/include/k.h" if prefix in ("vendor", "..") else "include/k.h"
    if prefix == "..":
        run("git", "init", "-q", project.root.parent)
    project.write({"buildpy.yaml": recipe, "k.c": "", "api/k.h": "// 1", header: "// mine"}).link(
        {"../link": project.root}
    ).configure()
    before = contents(project.root)
    assert "include/k.h in the project's checkout" in project.buildpy("install", "--prefix", prefix, status=2)
    assert contents(project.root) == before
    project.write({header: None}).buildpy("install", "--prefix", prefix)
    project.write({"api/k.h": "// 2"}).buildpy("install", "--prefix", prefix)
    assert (project.root / header).read_text() == "// 2"
    project.write({header: "// edited"}).buildpy("install", "--prefix", prefix, status=2)


def test_only_a_run_that_passes_replaces_its_baseline(project):
    project.write({"b.c": MAIN}).write("targets: {b: {kind: benchmark, sources: b.c}}").link(
        {"alias.json": "base.json"}
    )
    baseline, arguments = project.root / "base.json", ("--repetitions", "1", "--compare", "base.json", "-o")
    project.buildpy("bench", "--repetitions", "1", "-o", "base.json")
    baseline.write_text(before := re.sub(r'"seconds":[^,}]+', '"seconds":1e-9', baseline.read_text()))
    for name in ("base.json", "alias.json"):
        assert f"out/new-{name}" in project.buildpy("bench", *arguments, name, status=1)
        assert baseline.read_text() == before
    baseline.write_text(before.replace("1e-9", "1e9"))
    project.buildpy("bench", *arguments, "base.json")
    assert "1e9" not in baseline.read_text()
    stored = json.loads(baseline.read_text())
    (first,) = stored["benchmarks"]
    first["measurements"] = [{"name": name, "seconds": 1e9, "noise": 0} for name in ("whole program", "filtered")]
    baseline.write_text(json.dumps(stored | {"benchmarks": [first, first | {"name": "not run"}]}))
    project.buildpy("bench", *arguments, "base.json")
    kept = json.loads(baseline.read_text())["benchmarks"]
    assert [[one["seconds"] == 1e9 for one in each["measurements"]] for each in kept] == [[False, True], [True, True]]


@pytest.mark.parametrize(
    "keys",
    [
        "kind: command, render: x.in, outputs: '${{ build_dir }}/bin/x'",
        "kind: command, run: [cp, x.in, '${{ outputs }}'], outputs: '${{ build_dir }}/bin/x'",
        "kind: command, run: [cp, x.in, '${{ outputs }}'], outputs: '${{ build_dir }}/bin/x', at: build",
        "kind: executable, sources: a.cpp",
    ],
)
def test_a_new_output_does_not_replace_a_file_of_the_users(project, keys):
    recipe = "targets:\n  a: {kind: executable, sources: a.cpp}\n"
    project.write({"buildpy.yaml": recipe, "a.cpp": MAIN, "x.in": ""}).build()
    (own := project.out / "bin/x").write_text("mine")
    said = project.write(f"{recipe}  x: {{{keys}}}").configure(status=2)
    assert "buildpy did not make the file that is there" in said and own.read_text() == "mine"
    own.unlink()
    project.build()
    project.build()
    assert own.is_file()


def test_a_command_empties_only_its_own_folder_behind_a_link(project, tmp_path):
    recipe = "targets: {t: {kind: command, run: [sh, -c, 'echo %d > $0', '${{ outputs }}'], outputs: t.h}}"
    project.write(recipe % 1).build()
    (gen := project.out / "gen").rename(tmp_path / "moved")
    gen.symlink_to(tmp_path / "moved")
    project.write(recipe % 2).build()
    (own := tmp_path / "other/t/results.csv").parent.mkdir(parents=True)
    own.touch()
    gen.unlink()
    gen.symlink_to(tmp_path / "other")
    assert "was not made by buildpy" in project.ninja(status=None) and own.exists()


@pytest.mark.parametrize("keys", ["render: x.in", "run: [cp, x.in, '${{ outputs }}'], at: configure"])
@pytest.mark.parametrize("is_replaced", [False, True])
def test_an_output_of_a_configure_goes_with_its_target_unless_it_was_replaced(project, keys, is_replaced):
    recipe = "targets:\n  a: {kind: executable, sources: a.cpp}\n"
    project.write({"a.cpp": MAIN, "x.in": "made"})
    project.write(f"{recipe}  x: {{kind: command, {keys}, outputs: '${{{{ build_dir }}}}/x.h'}}").configure()
    if is_replaced:
        (project.out / "x.h").write_text("mine")
    for text in (recipe, f"{recipe}# again"):
        project.write(text).configure()
        assert (project.out / "x.h").exists() is is_replaced


def test_the_reports_of_a_launcher_that_starts_beside_the_data_outlast_later_runs(project):
    project.write({"a.cpp": MAIN, "in.txt": ""}).write(
        "targets: {t: {kind: test, sources: a.cpp, data: in.txt}}"
    ).build()
    for name in ("before", "after"):
        said = project.buildpy("run", "t", "--launcher", f"sh -c 'cp in.txt {name} && $0'")
    project.buildpy("test")
    project.buildpy("clean")
    assert "launched/t.2" in said
    assert (project.out / "launched/t.1/before").exists() and (project.out / "launched/t.2/after").exists()


def test_what_a_program_writes_beside_its_data_outlasts_the_next_run_by_hand(project):
    recipe = """targets: {t: {kind: test, run: [sh, -c, 'cat in.txt > "${1:-/dev/null}"', sh], data: in.txt}}"""
    project.write({"in.txt": "data"}).write(recipe).build()
    for arguments in ([], ["--", "first"], [], [], ["--", "second"]):
        project.buildpy("run", "t", *arguments)
    found = sorted(str(path.relative_to(project.out)) for path in project.out.glob("launched/*/[fs]*"))
    assert found == ["launched/t.1/first", "launched/t.2/second"]


def test_a_result_goes_through_a_link_only_if_the_user_names_it(project, tmp_path):
    project.write({"b.c": "int main(void) {}"}).write("targets: {b: {kind: benchmark, sources: b.c}}").build()
    (mine := tmp_path / "mine").write_text("mine")
    for command, name in (("bench", "benchmarks.json"), ("report", "report.html")):
        (project.out / name).symlink_to(mine)
        project.buildpy(command)
        assert mine.read_text() == "mine" and (project.out / name).read_text() != "mine"


@pytest.mark.parametrize(
    ("command", "name"), [("report", "report.html"), ("report --trace", "trace.json"), ("bench", "benchmarks.json")]
)
def test_a_result_at_its_default_path_replaces_only_an_earlier_one(project, command, name):
    project.write({"m.c": "int main(void) {}"}).write("targets: {m: {kind: benchmark, sources: m.c}}").build()
    for _ in range(2):
        project.buildpy(*command.split())
    (project.out / name).write_text("mine")
    assert "is in the way" in project.buildpy(*command.split(), status=2)
    assert (project.out / name).read_text() == "mine"


@pytest.mark.parametrize("at", ["build", "configure"])
def test_what_lies_in_a_commands_folder_outlives_its_first_run(project, at):
    project.write({"m.c": "int m;"}).write("targets: {m: {kind: static_library, sources: m.c}}").build()
    project.write({"out/gen/c/a.txt": "mine", "out/gen/c/notes": "mine"})
    project.write(
        f"targets: {{c: {{kind: command, at: {at}, run: [touch, '${{{{ outputs }}}}'], outputs: a.txt}}}}"
    ).ninja()
    assert [path.read_text() for path in (project.out / "set-aside/gen/c").iterdir()] == ["mine", "mine"]


@pytest.mark.parametrize("at", ["build", "configure"])
def test_what_is_put_beside_a_commands_outputs_outlives_its_next_run(project, at):
    recipe = "targets: {c: {kind: command, at: %s, run: [sh, go.sh, '${{ gen_dir }}'], outputs: a.txt}}"
    project.write({"buildpy.yaml": recipe % at, "go.sh": 'cd "$1"; touch a.txt extra0'}).build()
    for turn in "12":
        project.write({"out/gen/c/notes/mine": turn, "go.sh": f'cd "$1"; touch a.txt extra{turn}'})
        assert "set-aside/gen/c/notes/mine" in project.ninja()
    assert sorted(os.listdir(project.out / "gen/c")) == ["a.txt", "extra2"]
    project.buildpy("clean")
    kept = {path.name: path.read_text() for path in (project.out / "set-aside").rglob("*") if path.is_file()}
    assert kept == {"mine": "1", "mine.1": "2"}


def test_timings_that_a_test_wrote_are_not_replaced(project):
    project.write({"buildpy.yaml": "targets: {t: {kind: test, sources: t.c}}", "t.c": MAIN}).configure()
    project.write({"out/timings.json": '{"gemm": 1.5}'}).buildpy("test")
    assert (project.out / "timings.json").read_text() == '{"gemm": 1.5}'
