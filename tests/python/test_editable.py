"""Editable installs, and the frontends: pip, uv and build."""

import shutil
import sys

import psutil
import pytest
from machine import need
from project import REPOSITORY, Project, run
from python_package import FILES, PYPROJECT, RECIPE, Environment, compiled, hook, module_source, names_in, returning

from buildpy.builddir import history
from buildpy.builddir.folder import Folder

SHOW = "import fast_ops; print(fast_ops.value)"


def at_root(project):
    return Project(project.root, project.root, project.root / "build")


@pytest.mark.slow
def test_an_editable_install_is_incremental(project, tmp_path):
    there = Environment(tmp_path / "v", inherits=True)
    project.write(FILES)

    def install():
        flags = ["-v", "--no-index", "--no-build-isolation", "-e", project.root]
        return compiled(run(there.python, "-m", "pip", "install", *flags, env=project.env))

    assert install() == ["module.c", "value.c"] and there.run(SHOW) == "1"
    assert install() == []
    project.write({"csrc/value.c": returning(2), "fast_ops/new.py": ""})
    assert install() == ["value.c"] and there.run(f"{SHOW}; import fast_ops.new") == "2"
    project.write({"csrc/value.c": returning(3)})
    assert compiled(at_root(project).buildpy("build")) == ["value.c"] and there.run(SHOW) == "3"


@pytest.mark.slow
def test_data_and_modules_outside_the_packages_are_found(project, tmp_path):
    project.write(FILES | {"top.c": module_source("top"), "table.txt": "1"})
    made = 'table: {kind: command, run: [cp, table.txt, "${{ outputs }}"], inputs: table.txt, outputs: t.txt, install: {to: fast_ops/data}}'
    more = "".join(
        f", m{n}: {{kind: python_module, module: {name}, sources: [top.c, csrc/value.c]}}"
        for n, name in enumerate(["top", "fast_ops.only.top"])
    )
    project.write(f"{RECIPE[:-1]}, {made}{more}}}")
    there = Environment(tmp_path / "v").unpack(hook(project, "build_editable"))
    read = "import fast_ops.only.top, top, pathlib; print((pathlib.Path(fast_ops.__file__).parent / 'data/t.txt').read_text())"
    assert there.run(read) == "1"
    at_root(project.write({"table.txt": "22"})).ninja()
    assert there.run(read) == "22"
    assert not any("t.txt" in name or "build.ninja" in name for name in names_in(hook(project, "build_sdist")))
    hook(project.write(RECIPE), "build_editable")
    assert not (project.root / "fast_ops/data/t.txt").is_symlink()


@pytest.mark.slow
def test_the_links_to_data_stay_out_of_archives_and_follow_a_move_to_any_folder(project, tmp_path):
    table = ', t: {kind: files, sources: "t/*", install: {to: fast_ops/data}}}'
    hook(project.write(FILES | {"t/a.csv": "1"}).write(RECIPE[:-1] + table), "build_editable")
    assert "fast_ops/data/a.csv" not in names_in(hook(project, "build_sdist"))
    moved = Project(project.root.rename(tmp_path / "é x"))
    there = Environment(tmp_path / "v").unpack(hook(moved, "build_editable"))
    code = "import fast_ops; print(open(fast_ops.__path__[0] + '/data/a.csv').read())"
    assert run(there.python, "-c", code, env={"LC_ALL": "C"}) == "1\n"
    assert "fast_ops/data/a.csv" not in names_in(hook(moved.write(RECIPE), "build_wheel"))


def test_what_setup_py_left_is_named(project):
    project.write(FILES | {"build/lib.linux/x.py": ""})
    assert "remove it if it is left from setup.py" in hook(project, "build_editable", status=1)


def test_a_build_for_pip_has_a_budget_of_memory_with_no_setting(project):
    hook(project.write(FILES), "build_editable")
    assert 0 < history.load(Folder(str(project.root)).layout).budget < psutil.virtual_memory().total


@pytest.mark.slow
def test_max_jobs_limits_a_build(project):
    alone = '#!/bin/sh\nmkdir "$0.busy" || exit 1\nsleep 0.2\n"$@" && rmdir "$0.busy"\n'
    project.write(FILES | {"alone": alone}).root.joinpath("alone").chmod(0o755)
    settings = {"compiler-launcher": "./alone"}
    project.env["MAX_JOBS"] = "1"
    hook(project, "build_wheel", settings)
    project.env["MAX_JOBS"] = "2"
    assert "alone.busy" in hook(project, "build_wheel", settings, status=1)


@pytest.fixture(scope="module")
def requirement(tmp_path_factory):
    need("package index"), need("build")
    folder = tmp_path_factory.mktemp("buildpy")
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, REPOSITORY)
    return f"buildpy @ {next(folder.glob('*.whl')).as_uri()}"


@pytest.mark.slow
@pytest.mark.parametrize("frontend", ["pip", "uv"])
def test_an_isolated_editable_install_is_incremental_too(project, tmp_path, requirement, frontend):
    """Each install has a new environment in another folder. The header stands for torch's."""
    there = Environment(tmp_path / "v")
    header = "{kind: external, find: {python_package: yaml, public: {include_dirs: .}}}"
    project.write(FILES | {"pyproject.toml": PYPROJECT.replace("[]", f'["{requirement}"]')})
    project.write(RECIPE.replace("}}", f", deps: header}}, header: {header}}}"))
    start = [sys.executable, "-m", "pip", "--python", there.python, "install", "-v"]
    if frontend == "uv":
        start = [need("uv"), "pip", "install", "--system-certs", "--python", there.python, "-v", "--reinstall"]
        project.env["UV_CACHE_DIR"] = str(tmp_path / "uv")
    assert compiled(run(*start, "-e", project.root, env=project.env)) == ["module.c", "value.c"]
    project.write({"csrc/value.c": returning(2)})
    assert compiled(run(*start, "-e", project.root, env=project.env)) == ["value.c"] and there.run(SHOW) == "2"
    project.write({"csrc/value.c": returning(3), "csrc/new.c": ""})
    assert compiled(at_root(project).buildpy("build")) == ["new.c", "value.c"] and there.run(SHOW) == "3"
    assert at_root(project.write({"csrc/newer.c": ""})).compiled() == ["newer.c"]


@pytest.mark.slow
def test_init_writes_a_package_that_builds_from_its_sdist_and_passes_its_test(tmp_path):
    need("nvcc"), need("build")
    run(sys.executable, "-m", "buildpy", "init", "--python", "--cuda", tmp_path / "3d-ops")
    text = (tmp_path / "3d-ops/pyproject.toml").read_text()
    assert f' @ {REPOSITORY.as_uri()}"' in text or "requires = []" in text
    run(sys.executable, "-m", "build", "--no-isolation", "--skip-dependency-check", tmp_path / "3d-ops")
    there = Environment(tmp_path / "v").unpack(next(tmp_path.glob("3d-ops/dist/gpu_3d_ops-0.1.0-cp310-abi3-*.whl")))
    shutil.rmtree(tmp_path / "3d-ops/src")
    assert "Ran 2 tests" in run(there.python, "-m", "unittest", "discover", tmp_path / "3d-ops/tests")
