"""Runs a recipe's command, at configure time or for ninja. Files whose text comes out the same keep their times."""

import hashlib
import os
import shlex
import shutil
import subprocess
import sys
from contextlib import suppress

from msgspec.structs import replace

from buildpy.errors import UserError, describe, some
from buildpy.store import files
from buildpy.store.contents import digest
from buildpy.store.files import Signature, Stored, signature
from buildpy.store.layout import Layout, is_text
from buildpy.store.moving import mover
from buildpy.toolchains.file_kinds import is_header, language_of_file, may_be_included

LONG_AGO = 10**9  # nanoseconds; ninja takes 0 for a missing file
RUNS = 3  # a file that changes during each of so many runs is one that the command itself writes
_RUNNING = "BUILDPY_COMMANDS"  # the folders of the commands that this process works for


class Job(Stored, kw_only=True):
    name: str
    argv: list[str]
    folder: str
    gen_dir: str
    inputs: list[str]  # here so that it runs again when one is removed
    outputs: list[str]  # those named one by one, which must exist afterwards
    root: str  # the project's folder and the output folder, as they are in those paths
    out: str


class _Record(Stored, kw_only=True):
    key: str  # of a command that runs at configure time
    made: dict[str, tuple[str, Signature]]
    own_inputs: list[str] = []  # files that it reads and also writes, such as a log that an argument names
    out: str = ""  # the output folder, as it is in the paths of `made`


def job_path(layout: Layout, command: str) -> str:
    return layout.state(f"jobs/{command}.json")


def finished_path(layout: Layout, command: str) -> str:
    """A mark that exists only after a whole run. Its time changes with the headers that a run wrote undeclared."""
    return layout.state(f"finished/{command}")


def _record_path(layout: Layout, command: str) -> str:
    return layout.state(f"commands/{command}.made.json")


def _load_record(path: str, job: Job) -> _Record | None:
    """In a copy of the folder it speaks of the copy's files, so that those which come out the same keep their times."""
    record = files.load_cache(path, _Record)
    if record and record.out not in ("", job.out):
        move = mover({record.out: job.out})
        made = {move(name): each for name, each in record.made.items()}
        return replace(record, key="", made=made, out=job.out)
    return record


def mark_earlier_run(layout: Layout, command: str) -> None:
    """A folder from before there were marks gets them now, or ninja would compile again all that waits for one."""
    if not os.path.exists(job_path(layout, command)) and os.path.exists(_record_path(layout, command)):
        files.write(finished_path(layout, command), b"", time=LONG_AGO)


def moved(job: Job, root: str, out: str) -> Job:
    """The same job for a copy of the project."""
    move = mover({job.root: root, job.out: out})
    argv, inputs, outputs = (list(map(move, texts)) for texts in (job.argv, job.inputs, job.outputs))
    job = replace(job, argv=argv, inputs=inputs, outputs=outputs)
    return replace(job, folder=move(job.folder), gen_dir=move(job.gen_dir), root=root, out=out)


def run_if_needed(job: Job, mentioned: list[str], layout: Layout) -> list[str]:
    """Run unless the arguments and the inputs' contents are as last time, and the outputs are untouched.

    Returns the files that the command made.
    """

    def key() -> str:
        listed = repr([job.argv, job.outputs, [(path, digest(path)) for path in job.inputs]])
        named = [(path, digest(path)) for path in mentioned if os.path.isfile(path)]
        return hashlib.blake2b(f"{listed}{named}".encode()).hexdigest()

    _refuse_recursion(job)
    path = _record_path(layout, job.name)
    record = _load_record(path, job)
    if not record or record.key != key() or any(signature(made) != then for made, (_, then) in record.made.items()):
        record = _run(job, [*job.inputs, *filter(os.path.isfile, mentioned)], path, record)
        files.save(path, replace(record, key=key()))
    return list(record.made)


def run_for_ninja(job: Job, layout: Layout) -> None:
    _refuse_recursion(job)
    path, finished = _record_path(layout, job.name), finished_path(layout, job.name)
    with files.locked(layout.state(f"running/{job.name}")):  # two runs of plain ninja know nothing of each other
        before, was = _load_record(path, job), signature(finished)
        files.remove(finished)
        record = _run(job, job.inputs, path, before)
        extra, old_extra = _undeclared(job, record), _undeclared(job, before) if before else {}
        newest = max([time for _, time in extra.values()], default=LONG_AGO)
        if extra != old_extra:
            # ninja does not know these files as outputs, so all that might include one must look out of date.
            for output in (each for each in job.outputs if not os.path.islink(each)):
                os.utime(output)
                record.made[output] = record.made[output][0], signature(output)
                newest = max(newest, os.stat(output).st_mtime_ns)
            if named := [
                os.path.relpath(each, job.gen_dir) for each in extra if _is_code(each) and each not in old_extra
            ]:
                cause = f"the command '{job.name}' also wrote {some(named)}"
                print(
                    describe("warning", cause, hint="list all that is compiled or included in `outputs`"),
                    file=sys.stderr,
                )
        elif was:
            newest = was[0]
        files.save(path, record)
        files.write(finished, b"", time=newest)


def _refuse_recursion(job: Job) -> None:
    if job.gen_dir in os.environ.get(_RUNNING, "").split("\n"):
        raise UserError(
            f"the command '{job.name}' starts a build that runs it again", hint="list what it needs in `deps`"
        )


def _is_code(path: str) -> bool:
    return is_header(path) or bool(language_of_file(path))


def _undeclared(job: Job, record: _Record) -> dict[str, tuple[str, int]]:
    declared = set(job.outputs)
    return {
        path: (content, then[0] if then else 0)
        for path, (content, then) in record.made.items()
        if path not in declared and may_be_included(path) and path.startswith(f"{job.gen_dir}/")
    }


def _run(job: Job, read: list[str], record_path: str, record: _Record | None) -> _Record:
    """Runs again if one of the files that it may `read` is saved meanwhile, as it may have read the old text."""
    # A file that was edited since may have been compiled in that state, so its old time must not come back.
    before = {path: made for path, made in record.made.items() if signature(path) == made[1]} if record else {}
    files.remove(record_path)
    own = set(record.own_inputs if record else ())
    named = (os.path.normpath(os.path.join(job.folder, word.rpartition("=")[2])) for word in job.argv)
    always, absent = set(read), [path for path in named if path not in job.outputs and not os.path.exists(path)]
    for run in range(1, 10 * RUNS):
        seen = {path: signature(path) for path in read if path not in own}
        _run_once(job)
        changed = {path for path, then in seen.items() if signature(path) != then}
        always &= changed
        if run == RUNS:
            own |= always
        if changed <= own:
            break
    else:
        raise UserError(f"{some(sorted(changed))} kept changing while '{job.name}' ran", hint="does it write them?")
    written = [f"{folder}/{name}" for folder, _, names in os.walk(job.gen_dir) for name in names]
    made = {}
    for path in sorted({*filter(os.path.isfile, written), *job.outputs}):
        if not is_text(path):
            raise UserError(f"the command '{job.name}' wrote {path!r}, whose name is not UTF-8", hint="rename it")
        content = digest(path)
        old_content, then = before.get(path, ("", None))
        if not os.path.islink(path):
            # A changed file gets the present time even if the command copied an old one.
            os.utime(path, ns=(then[0], then[0])) if content == old_content and then else os.utime(path)
        made[path] = content, signature(path)
    return _Record(key="", made=made, own_inputs=sorted(own.union(filter(os.path.isfile, absent))), out=job.out)


def _run_once(job: Job) -> None:
    shutil.rmtree(job.gen_dir, ignore_errors=True)  # so that a file it no longer writes does not linger
    with suppress(FileNotFoundError):
        os.unlink(job.gen_dir)  # a file or a link in its place
    os.makedirs(job.gen_dir)
    for path in job.outputs:
        files.remove(path)
        os.makedirs(os.path.dirname(path), exist_ok=True)
    shown = shlex.join(job.argv)[:2000]
    try:
        # Python's cache files would change the watched source folders, and go stale within a second.
        environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "1"}
        environment[_RUNNING] = f"{os.environ.get(_RUNNING, '')}\n{job.gen_dir}"
        environment.pop("MAKEFLAGS", None)  # under `buildpy build` it names a jobserver that older makes die on
        status = subprocess.run(job.argv, cwd=job.folder, stdin=subprocess.DEVNULL, env=environment).returncode
    except OSError as error:
        raise UserError(f"the command '{job.name}' cannot start: {error.strerror}", hint=f"it is: {shown}") from None
    if status:
        raise UserError(f"the command '{job.name}' failed with status {status}", hint=f"in {job.folder}: {shown}")
    if missing := [path for path in job.outputs if not os.path.isfile(path)]:
        hint = "it runs in the recipe's folder; pass it ${{ outputs }} or ${{ gen_dir }}"
        raise UserError(f"the command '{job.name}' did not write {some(missing)}", hint=hint)
