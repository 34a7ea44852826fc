"""`buildpy.build` and `buildpy.load`."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from project import run, wait_for
from python_package import FILES, RECIPE, module_source, returning

import buildpy

LOAD = "import buildpy, sys; print(buildpy.load(sys.argv[1], 'ops').value)"
# Notes each start of a compiler. It hangs in a compile for as long as there is a file named `hang`.
COMPILER = """#!/bin/sh
echo "$*" >> "$(dirname "$0")/../calls"
case "$*" in *value.c*) [ -e "$(dirname "$0")/../hang" ] && echo $$ > "$(dirname "$0")/../hangs" && exec sleep 100;; esac
exec {} "$@"
"""


@pytest.fixture
def package(project, monkeypatch):
    for variable, name in {"CC": "cc", "CXX": "c++"}.items():
        project.write({f"../tools/{name}": COMPILER.format(name)})
        (project.root / f"../tools/{name}").chmod(0o755)
        monkeypatch.setenv(variable, os.path.normpath(project.root / f"../tools/{name}"))
    monkeypatch.setenv("BUILDPY_CACHE_DIR", project.env["BUILDPY_CACHE_DIR"])
    return project.write(FILES)


def start(package):
    return subprocess.Popen([sys.executable, "-c", LOAD, package.root], stdout=subprocess.PIPE, text=True)


def test_eight_processes_compile_once_and_a_warm_load_starts_no_compiler(package, tmp_path):
    assert [each.communicate()[0] for each in [start(package) for _ in range(8)]] == ["1\n"] * 8
    calls = (tmp_path / "calls").read_text()
    assert calls.count("value.c -o") == 1
    assert start(package).communicate()[0] == "1\n" and (tmp_path / "calls").read_text() == calls
    assert not (package.root / "build").exists()


def test_a_killed_process_blocks_nobody(package, tmp_path):
    (tmp_path / "hang").touch()
    first = start(package)
    wait_for(lambda: (tmp_path / "hangs").exists() and (tmp_path / "hangs").read_text())
    first.kill()
    (tmp_path / "hang").unlink()
    assert start(package).communicate(timeout=60)[0] == "1\n"
    wait_for(lambda: not psutil.pid_exists(int((tmp_path / "hangs").read_text())), 30)


@pytest.mark.slow
def test_one_process_sees_edits_options_and_their_variables(package, monkeypatch):
    package.write("options: {n: {type: int, env: FAST_N}}\n" + RECIPE.replace("}}", ', defines: "N=${{ n }}"}}'))
    first = buildpy.load(package.root, "ops")
    assert first.value == 1 and buildpy.load(package.root, "ops") is first
    package.write({"csrc/value.c": returning("N + 10")})
    assert buildpy.load(package.root, "ops").value == 10
    assert buildpy.load(package.root, "ops", options={"n": 5}).value == 15
    monkeypatch.setenv("FAST_N", "7")
    assert buildpy.load(package.root, "ops").value == 17 and first.value == 1


def test_a_changed_shared_library_is_not_loaded_in_silence(package):
    library = "deps: changing}, changing: {kind: shared_library, sources: csrc/value.c}}"
    package.write(RECIPE.replace('"csrc/*.c"}}', f"csrc/module.c, {library}"))
    assert buildpy.load(package.root, "ops").value == 1
    package.write({"csrc/value.c": returning(2)})
    with pytest.raises(buildpy.UserError, match=r"another build of libchanging\.so"):
        buildpy.load(package.root, "ops")
    assert buildpy.load(package.root, "changing").value() == 2


def test_build_works_from_any_thread_and_raises_with_the_compilers_error(project, capsys):
    project.write(FILES | {"bad.c": "int x = nothing;"}).write(
        RECIPE[:-1] + ", bad: {kind: static_library, sources: bad.c}}"
    )
    buildpy.configure(project.root, project.out, memory=8 << 30)
    with ThreadPoolExecutor() as threads:
        good = threads.submit(buildpy.build, project.out, targets=["ops"], jobs=1, memory=2 << 30, verbose=True)
        good.result()
        bad = threads.submit(buildpy.build, project.out).exception()
    assert list(project.out.glob("lib/fast_ops/_C.*.so")) and "[3/3] LINK" in capsys.readouterr().out
    assert isinstance(bad, buildpy.BuildError) and "bad.c:1:9: error" in str(bad) and bad.output.startswith("FAILED")
    with pytest.raises(buildpy.UserError, match="did you mean 'ops'"):
        buildpy.build(project.out, "opz")


def test_each_variant_and_each_correction_runs_its_own_code(package):
    shared = 'inline int& size() { static int n = SIZE; return n; }\nextern "C" int value() { return size(); }'
    sources = {"m.c": module_source("sized"), "v.cpp": shared}
    assert [buildpy.load_inline("sized", sources, defines={"SIZE": n}).value for n in (1, 2, 1)] == [1, 2, 1]
    package.write({"csrc/module.c": module_source().replace("return module;", "return NULL;")})
    with pytest.raises(SystemError):
        buildpy.load(package.root, "ops")
    package.write({"csrc/module.c": module_source()})
    assert buildpy.load(package.root, "ops").value == 1
    with pytest.raises(buildpy.UserError, match="cannot name a source"):
        buildpy.load_inline("sized", {"../m.c": ""})


@pytest.mark.parametrize("kind", ["shared_library", "python_module"])
def test_a_library_with_no_module_in_it_is_loaded_with_ctypes(package, kind):
    assert [buildpy.load_inline("plain", {"v.c": returning(n)}, kind=kind).value() for n in (5, 6)] == [5, 6]


def test_a_changed_prebuilt_library_is_not_loaded_in_silence(package):
    def prebuild(value):
        package.write({"v.c": returning(value), "vendor/libprebuilt.so": b""})
        (package.root / "vendor/libprebuilt.so").unlink()
        run("cc", "-shared", "-fPIC", "v.c", "-o", "vendor/libprebuilt.so", cwd=package.root)

    package.write(RECIPE.replace('"csrc/*.c"', "csrc/module.c, libs: vendor/libprebuilt.so"))
    prebuild(3)
    assert buildpy.load(package.root, "ops").value == 3
    prebuild(4)
    with pytest.raises(buildpy.UserError, match=r"another build of libprebuilt\.so"):
        buildpy.load(package.root, "ops")


def test_a_warm_cache_serves_in_an_image_with_new_dates_and_no_compiler_until_a_source_changes(package, tmp_path):
    assert start(package).communicate()[0] == "1\n"
    shutil.rmtree(tmp_path / "tools")
    for path in (*package.root.rglob("*"), *Path(package.env["BUILDPY_CACHE_DIR"]).glob("modules/**/*")):
        os.utime(path, (1e9, 1e9), follow_symlinks=False)
    assert start(package).communicate()[0] == "1\n"
    package.write({"csrc/value.c": returning(2)})
    assert start(package).communicate()[0] == ""


def test_a_library_that_was_loaded_by_itself_does_not_serve_a_module_of_another_build(package):
    library = "deps: first}, first: {kind: shared_library, sources: csrc/value.c}}"
    package.write(RECIPE.replace('"csrc/*.c"}}', f"csrc/module.c, {library}"))
    assert buildpy.load(package.root, "first").value() == 1
    package.write({"csrc/value.c": returning(2)})
    with pytest.raises(buildpy.UserError, match=r"another build of libfirst\.so"):
        buildpy.load(package.root, "ops")
