"""Build folders, settings, and plain ninja keeping up with changes. Real ninja and gcc."""

import fcntl
import os
import shutil
import subprocess
import sys
from inspect import signature

import pytest
from machine import need
from project import MAIN, Project, run

import buildpy
from buildpy.recipe import outline
from buildpy.settings.request import Request

APP = {
    "buildpy.yaml": """
        options: {loud: {}}
        include: "parts/*"
        targets:
          app: {kind: executable, sources: main.cpp, deps: lib, defines: "LOUD=${{ loud }}"}
          lib: {kind: static_library, sources: "src/**/*.cpp", public: {include_dirs: src}}
          off: {kind: test, sources: src/a.cpp, when: loud, groups: extras}
    """,
    "main.cpp": '#include <cstdio>\n#include "a.h"\nint main() { std::printf("%d %d", A, LOUD); }',
    "src/a.h": "#define A 1",
    "src/a.cpp": "int a;",
}


@pytest.fixture(params=["ninja", "system ninja"])
def either_ninja(request, project, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/ninja").symlink_to(need(request.param))
    project.env["PATH"] = f"{tmp_path / 'bin'}:{os.environ['PATH']}"


@pytest.mark.slow
@pytest.mark.parametrize("at_root", [False, True])
def test_plain_ninja_follows_every_change(project, either_ninja, at_root):
    if at_root:
        project.ninja_dir, project.out = project.root, project.root / "build"
    project.write(APP).build()

    def members():
        return sorted(name.split(".")[0] for name in run("ar", "t", project.out / "lib/liblib.a").split())

    assert project.write({"src/a.h": "#define A 2"}).compiled() == ["main.cpp"]
    assert project.run("app") == "2 0"
    (project.root / "src/new").mkdir()
    assert project.compiled() == []
    assert project.write({"src/new/b.cpp": "int b;"}).compiled() == ["b.cpp"]
    project.write({"src/a.cpp": None, "src/c.cpp": "int a;"}).rebuild()
    assert members() == ["b", "c"]
    shutil.rmtree(project.root / "src/new")
    project.rebuild()
    assert members() == ["c"]
    project.write({"parts/x/buildpy.yaml": "targets: {src: {kind: executable, sources: x.cpp}}", "parts/x/x.cpp": MAIN})
    assert project.compiled() == ["x.cpp"]
    assert "no work" in project.ninja("src")  # a target named like a watched folder
    project.write({"parts/x/buildpy.yaml": None}).rebuild()
    assert not (project.out / "bin/src").exists()
    project.write(APP["buildpy.yaml"].replace("LOUD=${{ loud }}", "LOUD=7")).rebuild()
    assert project.run("app") == "2 7"


def test_outputs_go_below_a_folder_that_holds_other_things(tmp_path):
    project = Project(tmp_path, tmp_path, tmp_path / "build").write(APP)
    run("git", "init", "-q", tmp_path)
    assert project.configure().endswith("Next: ninja\n")
    project.rebuild()
    assert project.run("app") == "1 0" and (tmp_path / "build/compile_commands.json").exists()
    assert "build/" not in run("git", "status", "--short", cwd=tmp_path)
    assert f"in {tmp_path}" in project.ninja("-C", "build", status=1)
    assert "no work" in project.ninja()
    # The same folder can later be made the one where ninja runs.
    inner = Project(tmp_path, tmp_path / "build")
    inner.build()
    assert f"in {tmp_path}/build" in project.ninja(status=1)


def test_a_build_elsewhere_leaves_the_sources_alone(tmp_path):
    project = Project(tmp_path / "my work/label=a,arch=b", tmp_path / "else where").write(APP | {"src/b c.cpp": ""})
    before = sorted(project.root.rglob("*"))
    project.build()
    assert project.run("app") == "1 0" and sorted(project.root.rglob("*")) == before


def test_configure_from_inside_a_new_folder(project):
    project.write(APP).out.mkdir()
    run(sys.executable, "-m", "buildpy", "configure", "..", cwd=project.out)
    project.rebuild()
    run(sys.executable, "-m", "buildpy", "configure", "-Dloud=1", cwd=project.out)
    assert project.plan()["options"] == {"loud": True}


def test_files_that_buildpy_did_not_write_are_never_replaced(tmp_path):
    project = Project(tmp_path, tmp_path).write(APP | {"build.ninja": "# mine"})
    assert "not written by buildpy" in project.configure(status=2)
    assert (tmp_path / "build.ninja").read_text() == "# mine"
    assert "did not make" in project.write({"build.ninja": None, "build/CMakeCache.txt": ""}).configure(status=2)


def test_settings_persist_until_fresh(project):
    project.write(APP).env["CXXFLAGS"] = "-DFROM_ENVIRONMENT"
    project.configure("-D", "LOUD=ON", "--dtypes", "fp16")
    del project.env["CXXFLAGS"]
    project.configure("--build-type", "Debug")
    assert "unknown option" in project.configure("-D", "quiet=1", "--dtypes", "fp8", status=2)
    plan = project.plan()
    assert (plan["options"], plan["dtypes"], plan["build_type"]) == ({"loud": True}, ["fp16"], "debug")
    assert "FROM_ENVIRONMENT" in project.commands()
    project.configure("--fresh")
    assert project.plan()["options"] == {"loud": False} and "FROM_ENVIRONMENT" not in project.commands()


def test_a_mistake_leaves_the_last_good_manifest(project):
    project.write(APP).configure()
    good = (project.out / "build.ninja").read_bytes()
    project.write(APP["buildpy.yaml"].replace("deps: lib", "deps: lbi"))
    assert "buildpy.yaml:4:52: error: unknown dep 'lbi'" in project.configure(status=2)
    for _ in range(2):
        assert "unknown dep 'lbi'" in project.ninja(status=1)
    assert (project.out / "build.ninja").read_bytes() == good
    project.write(APP).rebuild()


def test_asking_ninja_for_nothing_fails_with_the_reasons(project):
    project.write(APP).configure()
    for goal in ("off", "extras", "tests", "check", "test-off", "test-extras"):
        assert "needs `loud`, which is false (buildpy.yaml:6); try -D loud=on" in project.ninja(goal, status=1)
    assert "nothing in it" in project.ninja("benchmarks", status=1)


def test_configure_by_hand_leaves_ninja_nothing_to_redo(project, either_ninja):
    project.write(APP).build()
    project.write({"src/b.cpp": ""}).rebuild()
    project.write(APP["buildpy.yaml"] + "\n# a comment").configure()
    assert "no work" in (said := project.ninja()) and "Built" not in said


def test_a_compiler_replaced_in_place_rebuilds_everything(project, tmp_path):
    def install(extra, age):
        new = tmp_path / "tools/new"
        new.parent.mkdir(exist_ok=True)
        new.write_text(f'#!/bin/sh\nexec {need("g++")} {extra} "$@"\n')
        new.chmod(0o755)
        os.utime(new, (age, age))  # as a package manager leaves it
        new.rename(tmp_path / "tools/g++")

    install("", 1_000_000)
    project.write(APP).build("--cxx", tmp_path / "tools/g++")
    install("-DNEWER", 2_000_000)
    assert project.compiled() == ["a.cpp", "main.cpp"]


def test_compilers_are_probed_once(project, tmp_path):
    wrapper = tmp_path / "g++"
    wrapper.write_text(f'#!/bin/sh\necho >> {tmp_path}/calls\nexec {need("g++")} "$@"\n')
    wrapper.chmod(0o755)
    project.write(APP).configure("--cxx", wrapper)
    (tmp_path / "calls").unlink()
    project.configure("-D", "loud=on")
    assert not (tmp_path / "calls").exists()


def test_only_a_changed_recipe_is_parsed_again_and_the_others_keep_their_places(project, monkeypatch):
    part = "targets:\n  x: &x {kind: executable, sources: x.cpp, defines: {A: '', B: }}\n  y: {<<: *x, deps: lib}\n"
    project.write(APP | {"parts/x/buildpy.yaml": part, "parts/x/x.cpp": MAIN}).configure()
    commands, parsed, scan = project.commands("x", "y"), [], outline.scan
    monkeypatch.setattr(outline, "scan", lambda data, path: parsed.append(path) or scan(data, path))
    project.write(APP["buildpy.yaml"].replace("LOUD=", "LOUDER="))
    buildpy.configure(project.root, project.out)
    assert parsed == [str(project.root / "buildpy.yaml")] and project.commands("x", "y") == commands
    project.write(APP["buildpy.yaml"].replace("lib:", "other:").replace("deps: lib", "deps: other"))
    assert "parts/x/buildpy.yaml:3:21: error: unknown dep 'lib'" in project.configure(status=2)
    (project.out / ".buildpy/outlines.json").write_text("{")
    project.write(APP).configure()
    assert project.commands("x", "y") == commands


def test_the_manifest_does_not_depend_on_hash_seed_locale_or_file_order(tmp_path):
    files = APP | {f"src/{name}.cpp": "" for name in "qWeRtyÄ"}
    manifests = set()
    for seed, locale, order in (("1", "C", 1), ("2", "C.UTF-8", -1), ("3", "tr_TR.UTF-8", 1)):
        shutil.rmtree(tmp_path / "p", ignore_errors=True)
        project = Project(tmp_path / "p").write(dict(list(files.items())[::order]))
        project.env = {"PYTHONHASHSEED": seed, "LC_ALL": locale}
        project.configure()
        manifests.add((project.out / "build.ninja").read_bytes())
    assert len(manifests) == 1


@pytest.mark.slow
def test_two_checkouts_give_the_same_commands_and_a_copy_watches_itself(tmp_path):
    first = Project(tmp_path / "a").write(APP)
    first.build()
    shutil.copytree(first.root, tmp_path / "deeper/b")
    second = Project(tmp_path / "deeper/b")
    assert second.write({"src/new.cpp": ""}).compiled() == ["new.cpp"]
    first.write({"src/new.cpp": ""}).rebuild()
    assert first.commands() == second.commands()


def _start(project):
    return subprocess.Popen(
        [sys.executable, "-m", "buildpy", "configure", "-B", "out"], cwd=project.root, stdout=subprocess.DEVNULL
    )


def test_configures_at_once_take_turns(project):
    project.write(APP)
    assert [process.wait() for process in [_start(project) for _ in range(3)]] == [0, 0, 0]
    project.rebuild()


@pytest.mark.slow
@pytest.mark.parametrize("how", ["os._exit(9)", "(_ for _ in ()).throw(OSError(28, 'No space left on device'))"])
def test_a_configure_that_dies_at_any_write_is_made_good_by_plain_ninja(project, how):
    project.write(APP).build()
    script = (
        "import os, sys; from buildpy.cli.main import main; real, left = os.replace, iter(range(int(sys.argv[1]), -1, -1));"
        f"os.replace = lambda *a: real(*a) if next(left, 0) else {how}; sys.exit(main(sys.argv[2:]))"
    )
    for writes in range(30):
        loud = not project.plan()["options"]["loud"]
        argv = [sys.executable, "-c", script, str(writes), "configure", "-B", "out", f"-Dloud={loud}"]
        done = subprocess.run(argv, cwd=project.root, capture_output=True, text=True)
        assert "Traceback" not in done.stderr
        project.ninja("app")
        assert project.run("app") == f"1 {int(project.plan()['options']['loud'])}"
        if done.returncode == 0:
            break
    assert 3 < writes < 29
    handle = os.open(project.out / ".buildpy", os.O_RDONLY)
    fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
    os.close(handle)


def test_an_edit_made_while_configuring_is_not_lost(project):
    generator = "import pathlib, sys; pathlib.Path('src/late/buildpy.yaml').touch(); open(sys.argv[1], 'w')"
    recipe = "include: 'src/*'\ntargets: {g: {kind: command, at: configure, outputs: o, run: %s}}"
    run_list = ["${{ python }}", "-c", generator, "${{ outputs }}"]
    project.write({"buildpy.yaml": recipe % run_list, "src/late/keep": ""})
    project.configure()
    assert "Built" not in project.ninja()  # it need not configure again


def test_clean_removes_only_what_buildpy_made(project):
    project.write(APP).build()
    (project.out / "bin/mine").write_text("")
    project.ninja("clean")
    assert [path.name for path in project.out.glob("[bl]i[nb]/*")] == ["mine"] and not (project.out / "obj").exists()
    assert project.compiled() == ["a.cpp", "main.cpp"]


def test_a_stored_file_from_a_newer_buildpy_is_refused(project):
    project.write(APP).configure()
    path = project.out / ".buildpy/settings.json"
    path.write_text(path.read_text().replace('"format":1', '"format":2'))
    assert "upgrade buildpy" in project.configure(status=2)


def test_the_python_interface(project):
    project.write(APP)
    plan = buildpy.configure(project.root, project.out, dtypes=["fp16"], options={"loud": True})
    assert plan.targets["off"].status == "built" and plan.targets["lib"].sources[0].path == "src/a.cpp"
    assert project.plan()["dtypes"] == plan.dtypes == ["fp16"]
    with pytest.raises(buildpy.UserError, match="unknown option"):
        buildpy.configure(project.root, project.out, options={"nope": 1})


def test_help_and_plan_import_nothing_heavy(project):
    project.write(APP).configure()
    for args, unwanted in (
        (["--help"], {"msgspec", "argparse"}),
        (["plan", "-B", "out"], {"yaml", "jinja2", "rich", "psutil"}),
    ):
        imports = run(sys.executable, "-X", "importtime", "-m", "buildpy", *args, cwd=project.root)
        assert (
            "buildpy.errors" in imports
            and not {line.split("|")[-1].strip() for line in imports.splitlines()} & unwanted
        )


def test_python_takes_every_flag_of_configure(project):
    renamed = {"defines": "options"}
    assert {renamed.get(name, name) for name in Request.__struct_fields__} - {
        "python",
        "is_for_wheel",
        "is_by_user",
        "offered",
    } < set(signature(buildpy.configure).parameters)
    project.write({"a.cpp": "", "b.cpp": ""}).write(
        "targets: {a: {kind: static_library, sources: '*.cpp', memory: 1G}}"
    )
    for memory, depth in (("1G", 1), ("2G", 2)):
        buildpy.configure(project.root, project.out, memory=memory)
        assert f"pool memory_1024M\n  depth = {depth}\n" in (project.out / "build.ninja").read_text()
