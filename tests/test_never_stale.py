"""After any change, plain ninja gives what a clean build gives. BUILDPY_MODEL_STEPS makes the runs longer."""

import os
import re
import shutil
import signal
import subprocess
import time
from contextlib import suppress

import pytest
from machine import need
from project import Project, cuda_archs, hip_archs
from random_project import RandomProject


def observe(project, extension):
    """What each program prints, and the marks and archs of the device code in each binary."""
    seen = {path.name: project.run(path.name) for path in project.out.glob("bin/*")}
    for path in (*project.out.glob("bin/*"), *project.out.glob("lib/lib*")):  # a killed ar leaves a temporary file
        archs = {"c": lambda _: None, "cu": cuda_archs, "hip": hip_archs}[extension](path)
        seen[f"device code of {path.name}"] = sorted(re.findall(rb"MARK(..\x0f\0)", path.read_bytes(), re.S)), archs
    return seen


def kill_a_build(model):
    model.change_files()
    ninja = subprocess.Popen(
        ["ninja"], cwd=model.project.out, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, start_new_session=True
    )
    time.sleep(model.random.uniform(0, 0.6 if model.extension == "c" else 3))
    # ninja gives each command a process group of its own, so the whole session is killed.
    while subprocess.run(["pkill", "-KILL", "--session", str(ninja.pid), "--runstates", "DRST"]).returncode == 0:
        with suppress(ProcessLookupError):
            os.killpg(ninja.pid, signal.SIGKILL)
    ninja.wait()


@pytest.mark.parametrize(("compiler", "extension", "steps"), [("gcc", "c", 20), ("nvcc", "cu", 2), ("hipcc", "hip", 3)])
def test_an_incremental_build_equals_a_clean_one(project, tmp_path, compiler, extension, steps):
    need(compiler), need("pkill")
    model = RandomProject(project, int(os.environ.get("BUILDPY_MODEL_SEED", 1)), extension)
    project.build(*model.arguments())
    clean = Project(project.root, tmp_path / "clean")
    for step in range(int(os.environ.get("BUILDPY_MODEL_STEPS", steps))):
        action = model.random.choices(
            [model.change_files, model.change_settings, lambda: kill_a_build(model)], [6, 2, 1]
        )[0]
        what = action()
        project.rebuild()
        shutil.rmtree(clean.out, ignore_errors=True)
        clean.configure(*model.arguments())
        clean.ninja()
        expected = observe(clean, extension)
        assert expected and observe(project, extension) == expected, (step, what)
