"""Runs a recipe's command, at configure time or for ninja. Files whose text comes out the same keep their times."""

import hashlib
import os
import shlex
import shutil
import subprocess
from collections.abc import Callable

from buildpy.errors import UserError, some
from buildpy.store import files
from buildpy.store.files import Signature, Stored, signature
from buildpy.store.layout import Layout


class Job(Stored, kw_only=True):
    name: str
    argv: list[str]
    folder: str
    gen_dir: str
    inputs: list[str]  # here so that it runs again when one is removed
    outputs: list[str]  # those named one by one, which must exist afterwards


class _Record(Stored, kw_only=True):
    key: str  # empty until a run has succeeded
    made: dict[str, tuple[str, Signature]]


def job_path(layout: Layout, command: str) -> str:
    return layout.state(f"commands/{command}.json")


def record_path(layout: Layout, command: str) -> str:
    return layout.state(f"commands/{command}.made.json")


def digest(path: str) -> str:
    return hashlib.blake2b(files.read(path), digest_size=16).hexdigest()


def run_if_needed(job: Job, mentioned: list[str], record_path: str) -> list[str]:
    """Run unless the arguments and the inputs' contents are as last time, and the outputs are untouched.

    `mentioned` files count as they are after the run, since an argument may as well name one that it writes.
    """
    listed = repr([job.argv, job.outputs, [(path, digest(path)) for path in job.inputs]])

    def key() -> str:
        named = [(path, digest(path)) for path in mentioned if os.path.isfile(path)]
        return hashlib.blake2b(f"{listed}{named}".encode()).hexdigest()

    record = files.load_cache(record_path, _Record)
    if record and record.key == key() and all(signature(path) == then for path, (_, then) in record.made.items()):
        return list(record.made)
    return run(job, record_path, key)


def run(job: Job, record_path: str, key: Callable[[], str] = str) -> list[str]:
    """Returns the files that the command made."""
    record = files.load_cache(record_path, _Record)
    # A file that was edited since may have been compiled in that state, so its old time must not come back.
    before = {path: made for path, made in record.made.items() if signature(path) == made[1]} if record else {}
    files.remove(record_path)
    shutil.rmtree(job.gen_dir, ignore_errors=True)  # so that a file it no longer writes does not linger
    os.makedirs(job.gen_dir)
    for path in job.outputs:
        files.remove(path)
        os.makedirs(os.path.dirname(path), exist_ok=True)
    shown = shlex.join(job.argv)[:2000]
    try:
        # Python's cache files would change the watched source folders, and go stale within a second.
        environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "1"}
        environment.pop("MAKEFLAGS", None)  # under `buildpy build` it names a jobserver that older makes die on
        status = subprocess.run(job.argv, cwd=job.folder, stdin=subprocess.DEVNULL, env=environment).returncode
    except OSError as error:
        raise UserError(f"the command '{job.name}' cannot start: {error.strerror}", hint=f"it is: {shown}") from None
    if status:
        raise UserError(f"the command '{job.name}' failed with status {status}", hint=f"in {job.folder}: {shown}")
    if missing := [path for path in job.outputs if not os.path.isfile(path)]:
        hint = "it runs in the recipe's folder; pass it ${{ outputs }} or ${{ gen_dir }}"
        raise UserError(f"the command '{job.name}' did not write {some(missing)}", hint=hint)
    written = [f"{folder}/{name}" for folder, _, names in os.walk(job.gen_dir) for name in names]
    made = {}
    for path in sorted({*filter(os.path.isfile, written), *job.outputs}):
        content = digest(path)
        old_content, then = before.get(path, ("", None))
        if not os.path.islink(path):
            # A changed file gets the present time even if the command copied an old one.
            os.utime(path, ns=(then[0], then[0])) if content == old_content and then else os.utime(path)
        made[path] = content, signature(path)
    files.save(record_path, _Record(key=key(), made=made))
    return list(made)
