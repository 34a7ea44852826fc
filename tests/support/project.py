"""A project in a temporary folder, driven as a user would drive it."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from textwrap import dedent

import forking
from machine import need

import buildpy

REPOSITORY = Path(__file__).resolve().parents[2]
MAIN = "int main() { return 0; }\n"


def run(*argv, cwd=None, status=0, env=None):
    """Run a program and return all that it printed. With status=None, any failure will do."""
    return _judged(*_run(*argv, cwd=cwd, env=env), status)


def _run(*argv, cwd, env):
    done = subprocess.run(
        [str(arg) for arg in argv],
        cwd=cwd,
        env={**os.environ, **(env or {})},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    )
    return done.returncode, done.stdout


def _judged(ended_with, printed, status):
    assert (ended_with != 0) if status is None else (ended_with == status), printed
    assert "Traceback (most recent call last)" not in printed, printed
    return printed


class Project:
    """Sources lie in `root`. ninja runs in `ninja_dir`, and the outputs go to `out`."""

    def __init__(self, root, ninja_dir=None, out=None):
        self.root = Path(root)
        self.ninja_dir = Path(ninja_dir or self.root / "out")
        self.out = Path(out or self.ninja_dir)
        self.env = {}
        self.probes = None  # answers that other tests got from the compilers, if this one shares them
        self.root.mkdir(parents=True, exist_ok=True)

    def write(self, files):
        """Takes a map from path to text or bytes; None deletes. A lone string is the root recipe."""
        if self.out.exists():
            time.sleep(0.02)  # file times move in steps of some milliseconds
        for name, content in ({"buildpy.yaml": files} if isinstance(files, str) else files).items():
            path = self.root / name
            if content is None:
                path.unlink()
            else:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content if isinstance(content, bytes) else dedent(content).lstrip("\n").encode())
        return self

    def link(self, links):
        """Takes a map from path to where it leads. Whatever was at that path goes."""
        self.write({})
        for name, target in links.items():
            (self.root / name).unlink(missing_ok=True)
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).symlink_to(target)
        return self

    def start(self, *argv, **options):
        """Start a program as a shell starts a job. `buildpy` is given the build folder."""
        if argv[0] == "buildpy":
            argv = [sys.executable, "-m", "buildpy", argv[1], "-B", self.ninja_dir, *argv[2:]]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "start_new_session": True, **options}
        return subprocess.Popen(argv, cwd=self.ninja_dir, env={**os.environ, **self.env}, text=True, **options)

    def copy(self, recipe):
        shutil.copytree(REPOSITORY / "recipes" / recipe, self.root, dirs_exist_ok=True)
        return self

    def commit(self):
        git = ["git", "-C", self.root, "-c", "user.name=Test", "-c", "user.email=test@example.com"]
        for args in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "step", "--allow-empty"]):
            run(*git, *args)
        return self

    def buildpy(self, command, *args, status=0):
        return _judged(*self._run_buildpy(command, *args), status)

    def status_of(self, command, *args):
        """For a command that may succeed or fail, but must not crash."""
        ended_with, printed = self._run_buildpy(command, *args)
        _judged(ended_with, printed, ended_with)
        return ended_with

    def _run_buildpy(self, command, *args):
        words = [str(each) for each in (command, "-B", self.ninja_dir, *args)]
        env = {name: str(value) for name, value in {**os.environ, **self.env}.items()}
        if forking.can_run(env):
            return forking.run(words, str(self.root), env)
        return _run(sys.executable, "-m", "buildpy", *words, cwd=self.root, env=self.env)

    def configure(self, *args, status=0):
        """A new folder starts with the shared probes. buildpy uses each only if all that it read is unchanged."""
        path, shares = self.out / ".buildpy/probes.json", self.probes is not None and status == 0
        if shares and self.probes and not self.out.exists():
            path.parent.mkdir(parents=True)
            path.write_text(json.dumps({"version": buildpy.__version__, "answers": self.probes}))
        printed = self.buildpy("configure", *args, status=status)
        if shares and path.exists():
            answers = json.loads(path.read_text())["answers"]
            self.probes.update({key: each for key, each in answers.items() if str(self.root.parent) not in key})
        return printed

    def ninja(self, *args, status=0):
        need("ninja")
        return run("ninja", *args, cwd=self.ninja_dir, status=status, env=self.env)

    def build(self, *args):
        """Configure and build, and check that a second ninja has nothing to do."""
        self.configure(*args)
        return self.rebuild()

    def rebuild(self):
        """Run plain ninja, and return the steps that it took, such as "CXX ../a.cpp"."""
        return self._steps(self.ninja())

    def built(self, *args):
        """As `rebuild`, with `buildpy build`."""
        return self._steps(self.buildpy("build", *args))

    def _steps(self, said):
        steps = re.findall(r"^\[\d+/\d+\] (?!Checking)(.*)$", said, re.M)
        again = self.ninja()
        assert "no work to do" in again and "Built " not in again, again
        return steps

    def compiled(self):
        """Run plain ninja, and return the names of the sources that it compiled."""
        steps = (step.partition(" ") for step in self.rebuild())
        return sorted(os.path.basename(path) for verb, _, path in steps if verb in ("CC", "CXX", "NVCC", "HIP"))

    def run(self, name, *args, status=0):
        return run(self.out / "bin" / name, *args, status=status, env=self.env)

    def plan(self):
        return json.loads(self.buildpy("plan", "--json"))

    def commands(self, *targets):
        return self.ninja("-t", "commands", *targets)


def activated(prefix):
    """The variables that `conda activate` sets for an environment."""
    script = 'for file in "$CONDA_PREFIX"/etc/conda/activate.d/*.sh; do . "$file" > /dev/null; done; env -0'
    start = {"CONDA_PREFIX": str(prefix), "PATH": f"{prefix}/bin:{os.environ['PATH']}"}
    return dict(item.split("=", 1) for item in run("bash", "-c", script, env=start).split("\0") if "=" in item)


def shown_on(ours, theirs):
    """All that was written to a pseudo-terminal, given its two ends. Both are closed."""
    os.close(theirs)
    shown = b""
    with suppress(OSError):  # a terminal's end is an error
        while part := os.read(ours, 1 << 16):
            shown += part
    os.close(ours)
    return shown


def wait_for(condition, seconds=60):
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end, "it never happened"
        time.sleep(0.005)


def cuda_archs(path):
    """The archs of a binary's machine code, and those of its PTX."""
    tool = need("cuobjdump")
    listings = (
        subprocess.run([tool, flag, path], capture_output=True, text=True).stdout for flag in ("-lelf", "-lptx")
    )
    return tuple(set(re.findall(r"\.sm_(\w+)\.(?:cubin|ptx)", listing)) for listing in listings)


def hip_archs(path):
    return {
        arch.decode()
        for arch in re.findall(
            rb"hip(?:v4)?-amdgcn-amd-amdhsa--(gfx[\w-]+?(?::\w+[+-])*)(?=[^\w:-]|$)", Path(path).read_bytes()
        )
    }
