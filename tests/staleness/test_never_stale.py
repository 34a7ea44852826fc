"""After any change, plain ninja or `buildpy build` gives what a clean build gives, and `affected` names each test that it changed.

BUILDPY_MODEL_STEPS makes the runs longer, and BUILDPY_MODEL_SEED gives others.
"""

import io
import json
import os
import re
import shutil
import signal
import subprocess
from contextlib import redirect_stdout
from itertools import count

import pytest
from machine import need
from project import Project, cuda_archs, hip_archs, run, wait_for
from random_project import RandomProject

from buildpy.cli.main import main

COMPILES = ("CC", "CXX", "NVCC", "HIP")


def in_process(project, command, *args):
    """For the commands that only judge a step. Starting Python for them would be half of the test's time."""
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), write_through=True)) as printed:
        assert main([command, "-B", str(project.ninja_dir), *args]) == 0
    return printed.buffer.getvalue().decode()


def outputs(project):
    return {path.name: project.run(path.name, project.root / "data/value.txt") for path in project.out.glob("bin/app*")}


def device_code(project, extension):
    """The marks and the archs of the device code in each binary."""
    archs = {"c": lambda _: None, "cu": cuda_archs, "hip": hip_archs}[extension]
    paths = (*project.out.glob("bin/app*"), *project.out.glob("lib/lib*"))  # a killed ar leaves a temporary file
    return {path.name: (sorted(re.findall(rb"MARK(..\x0f\0)", path.read_bytes(), re.S)), archs(path)) for path in paths}


def normal(printed):
    """A source's name depends on where the build folder is."""
    return {name: re.sub(r"\n\S*/part", "\npart", text) for name, text in printed.items()}


def check_kernels(project, printed):
    """Each source must launch code for the first of its own archs."""
    targets = json.loads(in_process(project, "plan", "--json"))["targets"].values()
    archs = {source["path"]: source["archs"] for target in targets for source in target["sources"]}
    for text in printed.values():
        for path, launched in re.findall(r"\n(\S+) (\w+)", text):
            assert launched == archs[path][0].removeprefix("gfx"), text


class CleanBuilds:
    """Builds the project from nothing, once for each set of files and settings."""

    def __init__(self, model, folder):
        self._model, self._folder, self._known = model, folder, {}

    def results(self):
        """The project must be committed."""
        root, arguments = self._model.project.root, self._model.arguments()
        state = run("git", "rev-parse", "HEAD^{tree}", cwd=root), *sorted(arguments)
        if state not in self._known:
            probes = self._folder / ".buildpy/probes.json"  # the compilers stay the same
            answers = probes.read_bytes() if probes.exists() else b""
            shutil.rmtree(self._folder, ignore_errors=True)
            Project(self._folder).write({probes: answers})
            clean = Project(root, self._folder)
            in_process(clean, "configure", *arguments)
            clean.ninja()
            self._known[state] = normal(outputs(clean)), device_code(clean, self._model.extension)
        return self._known[state]


class Moves:
    """Each changes the project or its build folder as a user might."""

    def __init__(self, model, scratch):
        self.model, self.project, self.random, self._scratch = model, model.project, model.random, scratch
        self._commits, self._copies = [], count()

    def commit(self):
        self._commits.append(run("git", "rev-parse", "HEAD", cwd=self.project.commit().root).strip())
        return self._commits[-1]

    def build(self):
        return self.random.choice([self.project.rebuild, self.project.built])()

    def edit(self):
        return self.model.change_files()

    def configure(self):
        self.model.change_settings()

    def switch_branch(self):
        self.project.write({})
        run("git", "checkout", "-q", self.random.choice(self._commits[-12:]), cwd=self.project.root)
        self.model.take_stock()

    def _spares_every_compile(self, disturb):
        self.build()
        self.project.write({})
        disturb()
        assert not [step for step in self.build() if re.split(r"[ \[]", step)[0] in COMPILES]

    def _tracked(self):
        names = run("git", "ls-files", "-z", cwd=self.project.root).split("\0")[:-1]
        return [path for name in names if (path := self.project.root / name).is_file() and not path.is_symlink()]

    def touch_everything(self):
        self._spares_every_compile(lambda: [path.touch() for path in self._tracked()])

    def go_away_and_back(self):
        def checkouts():
            for commit in (self.random.choice(self._commits), self._commits[-1]):
                run("git", "checkout", "-q", commit, cwd=self.project.root)

        self._spares_every_compile(checkouts)

    def build_another_branch(self):
        for commit in (self._commits[-1], self.random.choice(self._commits[-12:]), self._commits[-1]):
            self.project.write({})
            run("git", "checkout", "-q", commit, cwd=self.project.root)
            self.build()

    def replace_by_older_files(self):
        before = {path: path.stat().st_mtime_ns for path in self._tracked()}
        self.model.change_files()
        for path, time in before.items():
            if path.exists() and not path.is_symlink() and path.stat().st_mtime_ns != time:
                os.utime(path, ns=(time - 10**12, time - 10**12))

    def copy_checkout(self):
        original, copy = self.project.root, self._scratch / f"copy{next(self._copies)}"
        self.project.write({})
        run(*self.random.choice([["cp", "-a"], ["mv"]]), original, copy)
        before = {path: path.lstat().st_ctime_ns for path in original.rglob("*")}
        self.project.root, self.project.ninja_dir, self.project.out = copy, copy / "out", copy / "out"
        self.random.choice([self.model.edit_generator, self.model.change_files])()
        self.project.ninja()
        assert {path: path.lstat().st_ctime_ns for path in original.rglob("*")} == before
        shutil.rmtree(original, ignore_errors=True)

    def fail_a_generator(self):
        self.random.choice([self.model.edit_generator, lambda: self.project.buildpy("clean")])()
        subprocess.run(["ninja"], cwd=self.project.out, env=os.environ | {"MODEL_FAIL": "1"}, capture_output=True)

    def save_during_a_generator(self):
        gate, name = self._scratch / "gate", self.random.choice(["early.txt", "late.txt"])
        arrived = gate.with_suffix(".arrived")
        gate.touch(), arrived.unlink(missing_ok=True)
        self.project.write({name: str(self.random.randrange(1000, 2000))}).env["MODEL_GATE"] = str(gate)
        job = self.project.start("ninja", stdout=subprocess.DEVNULL)
        del self.project.env["MODEL_GATE"]
        wait_for(lambda: arrived.exists() or job.poll() is not None, 300)
        self.project.write({name: str(self.random.randrange(1000))})
        gate.unlink()
        assert job.wait() == 0

    def interrupt_a_build(self):
        self.model.change_files()
        self._interrupt(
            self.project.start("ninja", stdout=subprocess.DEVNULL), 0.8 if self.model.extension == "c" else 3
        )

    def interrupt_a_configure(self):
        self.model.change_files()
        self._interrupt(self.project.start("buildpy", "configure", stdout=subprocess.DEVNULL), 0.35)

    def _interrupt(self, job, longest):
        by_ctrl_c = self.random.random() < 0.5
        try:
            job.wait(self.random.uniform(0, longest))
        except subprocess.TimeoutExpired:
            if by_ctrl_c:
                os.killpg(job.pid, signal.SIGINT)
                job.wait()
        # ninja gives each command a process group of its own, so the whole session is killed.
        while subprocess.run(["pkill", "-KILL", "--session", str(job.pid), "--runstates", "DRST"]).returncode == 0:
            pass
        job.wait()


WEIGHTS = {
    "edit": 14,
    "configure": 3,
    "switch_branch": 3,
    "touch_everything": 1,
    "go_away_and_back": 1,
    "build_another_branch": 1,
    "replace_by_older_files": 2,
    "copy_checkout": 1,
    "fail_a_generator": 1,
    "save_during_a_generator": 1,
    "interrupt_a_build": 2,
    "interrupt_a_configure": 1,
}


@pytest.mark.slow
@pytest.mark.parametrize(("compiler", "extension", "steps"), [("gcc", "c", 16), ("nvcc", "cu", 2), ("hipcc", "hip", 3)])
def test_an_incremental_build_equals_a_clean_one(project, tmp_path, monkeypatch, compiler, extension, steps):
    need(compiler), need("pkill"), need("pkg-config")
    model = RandomProject(project, int(os.environ.get("BUILDPY_MODEL_SEED", 1)), extension)
    project.build(*model.arguments())
    monkeypatch.setenv("PKG_CONFIG_PATH", project.env["PKG_CONFIG_PATH"])
    moves, before = Moves(model, tmp_path), normal(outputs(project))
    clean = CleanBuilds(model, tmp_path / "clean/out")
    commit = moves.commit()
    for step in range(int(os.environ.get("BUILDPY_MODEL_STEPS", steps))):
        (move,) = model.random.choices(list(WEIGHTS), list(WEIGHTS.values()))
        what = step, move, getattr(moves, move)()
        moves.build()
        printed = normal(outputs(project))

        monkeypatch.chdir(project.root)
        changed = {name for name, text in printed.items() if before.get(name) != text}
        if changed and move != "configure":  # settings are in no commit
            assert changed <= set(in_process(project, "affected", "--since", commit).splitlines()), what

        commit, before = moves.commit(), printed
        assert printed and (printed, device_code(project, extension)) == clean.results(), what
        if extension != "c":
            check_kernels(project, printed)
