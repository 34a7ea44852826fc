"""Random changes that owe nothing to buildpy's design: strace says which paths a clean build touches, and one is changed."""

import codecs
import hashlib
import io
import json
import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

from machine import need
from project import Project, run

from buildpy.cli.main import main

CODE = (".h", ".hpp", ".cuh", ".inl", ".c", ".cpp", ".cu", ".hip", "")
# It reaches the object of every source that includes it.
MARK = '\n#ifndef TRACED_{0}\n#define TRACED_{0}\n__attribute__((used)) static const char traced_{0}[] = "traced_{0}";\n#endif\n'
_CALL = re.compile(r'^(\d+) +\w+\((?:\w+<([^>]*)>, )?"([^"]*)"', re.M)
# Only these cannot be made again, and ninja must be able to read its manifest.
_IRREPLACEABLE = ("settings.json", "batches.json", "build.ninja")


def touched_paths(commands, env, log):
    """Each command comes with its folder."""
    paths, folders = set(), {}
    for cwd, argv in commands:
        run(
            need("strace"),
            "-f",
            "-qq",
            "-y",
            "-xx",
            "-s9999",
            "--seccomp-bpf",
            "-e",
            "trace=%file",
            "-o",
            log,
            *argv,
            cwd=cwd,
            env=env,
        )
        for pid, folder, path in _CALL.findall(log.read_text()):
            folder, path = (os.fsdecode(codecs.escape_decode(each)[0]) for each in (folder, path))
            if folder and path.startswith("/"):  # the loader's first calls show where a process runs
                folders[pid] = folder
            paths.add(Path(os.path.normpath(os.path.join(folder or folders.get(pid, cwd), path))))
    return paths


def private_system(project, folder, compilers):
    """Folders that the tools search before the machine's own, and a script around each compiler. Returns its flags."""
    flags = []
    for variable, name in [
        ("PATH", "bin"),
        ("CPATH", "include"),
        ("LIBRARY_PATH", "lib"),
        ("COMPILER_PATH", "libexec"),
    ]:
        (folder / name).mkdir(parents=True)
        project.env[variable] = f"{folder / name}:{os.environ['PATH']}" if variable == "PATH" else str(folder / name)
    for flag, (name, program) in compilers.items():
        mark = "-Wa,--defsym,traced_1=1" if flag in ("--cc", "--cxx") else ""
        (folder / name).write_text(f'#!/bin/sh\nexec {program} {mark} "$@"\n')
        (folder / name).chmod(0o755)
        flags += [flag, str(folder / name)]
    return flags


def _as_compiled(batches):
    """A source that is being edited is compiled alone until the next configure."""
    edited = set(batches["edited"])
    groups = {
        name: [
            part
            for batch in each
            for part in ([s for s in batch if s not in edited], *([s] for s in batch if s in edited))
            if part
        ]
        for name, each in batches["groups"].items()
    }
    return json.dumps({"format": 1, "groups": groups}).encode()


class TracedChanges:
    """Only paths below `sandbox` are changed. `own_arguments` are for the folder that is kept, and not for the clean ones."""

    def __init__(self, project, sandbox, random, arguments, own_arguments=(), goals=(), *, is_exact=False):
        self.project, self._random, self._sandbox, self._goals = project, random, sandbox, list(goals)
        self._arguments, self._is_exact = list(arguments), is_exact
        self._clean = Project(project.root, project.out.with_name("clean"))
        self._clean.env = project.env
        self._undo, self._known, self._changes = [], {}, {}
        configure = [sys.executable, "-m", "buildpy", "configure", "-B", project.out, *arguments, *own_arguments]
        log = sandbox.parent / "trace"
        self._touched = touched_paths([(project.root, configure), (project.out, ["ninja", *goals])], project.env, log)
        mine = sorted(path for path in self._touched if sandbox in path.parents)
        self._outputs = [path for path in mine if project.out in path.parents and path.is_file()]
        self._outputs = [path for path in self._outputs if path.name not in _IRREPLACEABLE]
        sources = [
            path
            for path in mine
            if project.out != path and project.out not in path.parents and path not in project.out.parents
        ]
        self._present = [path for path in sources if os.path.lexists(path)]
        self._absent = [path for path in sources if not os.path.lexists(path)]
        self._named = {}
        for path in sorted(self._touched):
            if path.parts[1:2] != ("proc",) and os.path.isfile(path):
                self._named.setdefault(path.name, []).append(path)
        self._hiding = [path for path in self._absent if path.name in self._named]
        self.works = self._compare("the first build")
        assert self.works and self._present and self._hiding

    def step(self):
        """One change, and one build that must equal a clean one."""
        random = self._random
        if self._undo and (not self.works or len(self._undo) > 3 or random.random() < 0.15):
            what = self._revert()
        else:
            groups = [self._present, self._hiding, self._absent, self._outputs]
            (group,) = random.choices(groups, [5, 4, 1, 3])
            path = random.choice(group)
            what = self._damage(path) if group is self._outputs else self._change(path)
        self.works = self._compare(what)
        return what

    def _damage(self, path):
        how = self._random.choice(["remove", "cut short", "zero"])
        if path.is_file() and not path.is_symlink():
            before, data = path.stat(), path.read_bytes()
            path.unlink()
            if how != "remove":
                path.write_bytes(
                    data[: self._random.randrange(len(data) + 1)] if how == "cut short" else bytes(len(data))
                )
                how += self._date(path, before)
        return f"{how}: {path}"

    def _change(self, path):
        if any(os.path.lexists(above) and not above.is_dir() for above in path.parents):
            return f"nothing: {path}"
        random, number = self._random, self._random.randrange(10**5, 10**6)
        top = next(each for each in reversed([path, *path.parents]) if each == path or not os.path.lexists(each))
        before = path.stat() if path.is_file() else None
        old = path.read_bytes() if before else None
        if (
            path.is_dir()
            and (files := sorted(each for each in path.iterdir() if each.is_file()))
            and random.random() < 0.7
        ):
            twin = random.choice(files)
            return self._change_to(path / f"new{number}{twin.suffix}", twin, number)
        self._put_aside(top)
        if (before or os.path.lexists(self._undo[-1][1])) and (not before or random.random() < 0.2):
            how = "remove"
        else:
            twin = path if before else random.choice(self._named.get(path.name, [path]))
            mode = before.st_mode if before else twin.stat().st_mode if twin.is_file() else 0o644
            data = old if before else twin.read_bytes() if twin.is_file() else b""
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(self._edited(path, twin, data, mode, number))
            path.chmod(mode)
            how = ("edit" if before else "create") + self._date(path, before)
        self._changes[top] = hashlib.sha1(path.read_bytes()).hexdigest() if path.is_file() else None
        return f"{how}: {path}"

    def _change_to(self, path, twin, number):
        self._put_aside(path)
        path.write_bytes(self._edited(path, twin, twin.read_bytes(), twin.stat().st_mode, number))
        self._changes[path] = number
        return f"add{self._date(path, None)}: {path}"

    def _edited(self, path, twin, data, mode, number):
        if data.startswith(b"\x7fELF") and mode & 0o100 and "." not in path.name:
            mark = f"--defsym traced_{number}=1" if path.name in ("as", "ld") else ""
            return f'#!/bin/sh\nexec {twin} {mark} "$@"\n'.encode()
        if b"\0" in data:
            return data
        digits = [found.start() for found in re.finditer(rb"(?<=[ =_(])\d|^\d", data)]
        if (
            path.suffix in CODE
            and not data.startswith(b"#!")
            and not (self._is_exact and digits and self._random.random() < 0.4)
        ):
            return data + MARK.format(number).encode()
        at = self._random.choice(digits) if digits else len(data)  # the size stays
        return data[:at] + str(self._random.randrange(1, 10)).encode() + data[at + 1 :]

    def _date(self, path, before):
        times = {"": None, ", dated long ago": 10**18, ", dated tomorrow": time.time_ns() + 10**14}
        how, then = self._random.choice([*times.items(), (", dated as before", before and before.st_mtime_ns)])
        if then:
            os.utime(path, ns=(then, then))
        return how

    def _put_aside(self, path):
        kept = self._sandbox.parent / f"kept{len(self._undo)}"
        if os.path.lexists(path):
            path.rename(kept)
        self._undo.append((path, kept, dict(self._changes)))

    def _revert(self):
        path, kept, self._changes = self._undo.pop()
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)
        if os.path.lexists(kept):
            kept.rename(path)
        return f"put back: {path}"

    def _compare(self, what):
        """Returns whether the project builds."""
        project, by_ninja = self.project, self._random.random() < 0.6
        works = self._ninja(project) if by_ninja else project.status_of("build", *self._goals) == 0
        what = f"{what}, then {'ninja' if by_ninja else 'buildpy build'}"
        products, expected = self._products(project) if works else None, self._of_clean_build()
        assert products == expected, f"{what}: {products} is not {expected}"
        if works and self._random.random() < 0.5:  # else the next change finds the watcher's logs unread
            # ninja joins its next entry to a half line of its log, and so runs that step once more.
            assert "no work to do" in project.ninja(*self._goals) or re.match(r"cut short.*/\.ninja_log,", what), what
        return works

    def _ninja(self, project, *flags):
        done = subprocess.run(
            ["ninja", *flags, *self._goals], cwd=project.out, env=os.environ | project.env, capture_output=True
        )
        assert b"Traceback" not in done.stdout + done.stderr, (done.stdout + done.stderr).decode()
        return done.returncode == 0

    def _of_clean_build(self):
        """It is given the same batches, as another mix of sources may be another program."""
        batches = self.project.out / ".buildpy/batches.json"
        grouping = _as_compiled(json.loads(batches.read_bytes())) if batches.exists() else b""
        state = (frozenset(self._changes.items()), grouping)
        if state not in self._known:
            clean = self._clean
            shutil.rmtree(clean.out, ignore_errors=True)
            Project(clean.out).write({".buildpy/batches.json": grouping})
            works = clean.status_of("configure", *self._arguments) == 0
            (clean.out / ".buildpy/seen").mkdir(exist_ok=True)  # the check would make it, but has no say here
            if works:  # nor has the watcher, so that any effect of its own on a program would show
                manifest = clean.out / "build.ninja"
                manifest.write_bytes(re.sub(rb'LD_PRELOAD="[^"]*" BUILDPY_WATCH=\S+ ', b"", manifest.read_bytes()))
            works = works and self._ninja(clean, "-f", ".buildpy/unchecked.ninja")
            self._known[state] = self._products(clean) if works else None
        return self._known[state]

    def _products(self, project):
        """The marks in each program and library; and all its bytes, where the compiler always gives the same."""
        with (
            redirect_stdout(io.TextIOWrapper(io.BytesIO(), write_through=True)) as printed,
            redirect_stderr(io.StringIO()),
        ):
            assert main(["plan", "--json", "-B", str(project.out)]) == 0
        found = {}
        for name in re.findall(r'"((?:bin|lib)/[^"]+)"', printed.buffer.getvalue().decode()):
            if (path := project.out / name).exists():
                data = path.read_bytes()
                found[name] = (
                    sorted(set(re.findall(rb"traced_\d+", data))),
                    self._is_exact and hashlib.sha1(data).hexdigest(),
                )
        return found
