"""Runs a recipe's command under the watcher, at configure time or for ninja. Unchanged outputs keep their times."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Container

from msgspec.structs import replace

from buildpy.builddir import files, made, owned
from buildpy.builddir.files import Signature, Stored, signature
from buildpy.builddir.layout import SET_ASIDE, STATE, Layout, is_inside, is_text, relative
from buildpy.errors import UserError, describe, some
from buildpy.generators.job import Job, finished_path
from buildpy.staleness import facts, scripts, tracked, watcher
from buildpy.staleness.disk import Disk
from buildpy.staleness.facts import digest
from buildpy.staleness.log import Observed, Reader
from buildpy.toolchains.file_kinds import is_header, language_of_file, may_be_read

LONG_AGO = 10**9  # nanoseconds; ninja takes 0 for a missing file
RUNS = 3  # if a file changes during this many runs in a row, the command itself must be writing it
# Installed modules name hundreds of variables that they never read, such as those of a terminal.
_INSTALLED = re.compile(r"^/(usr|lib|etc)/|/lib/python\d").search
_RUNNING = "BUILDPY_COMMANDS"  # the gen_dir of each command that this process runs inside, to detect recursion


class _Record(Stored, kw_only=True):
    key: str  # for a command that runs at configure time: its arguments
    made: dict[str, tuple[str, Signature]]  # the digest, time and size of each file that it wrote
    seen: bytes = b""  # for a command that runs at configure time: what it read
    own_inputs: list[str] = []  # files that it reads and also writes, such as a log that an argument names
    elsewhere: dict[str, str] = {}  # the digests of the headers and sources that it wrote outside the output folder


def _record_path(layout: Layout, command: str) -> str:
    return layout.state(f"commands/{command}.made.json")


def _load_record(path: str, job: Job) -> _Record | None:
    record = files.load_cache(path, _Record)
    return record and replace(record, made={os.path.join(job.out, name): each for name, each in record.made.items()})


def _save_record(path: str, job: Job, record: _Record) -> None:
    """Paths are stored from the output folder, so that a copy of the folder finds its own files."""
    files.save(path, replace(record, made={relative(name, job.out): each for name, each in record.made.items()}))


def run_if_needed(job: Job, mentioned: list[str], layout: Layout) -> list[str]:
    """Run unless the arguments and all that the command looked at are as last time, and the outputs are untouched.

    Returns the files that the command made.
    """
    _refuse_recursion(job)
    path = _record_path(layout, job.name)
    key = ascii([job.argv, job.folder, job.outputs, job.trees, job.inputs, job.out, job.env])
    record = _load_record(path, job)
    seen = Observed.unpack(record.seen) if record and record.key == key else None
    if not (record and seen and _outputs_are_untouched(record, path) and tracked.record_if_unchanged(seen)):
        made.claim(layout, job.outputs, now=True)
        record, seen = _run(job, [*job.inputs, *filter(os.path.isfile, mentioned)], layout, record)
        seen.found.update((each, Disk(layout).contents(each)) for each in seen.updated)
        _save_record(path, job, replace(record, key=key, seen=seen.pack()))
        tracked.note(seen)
    return list(record.made)


def _outputs_are_untouched(record: _Record, record_path: str) -> bool:
    """An edit can keep a file's time and size, but not its ctime. So only a file with a later ctime is hashed."""
    saved = os.stat(record_path).st_mtime_ns
    return all(
        signature(path) == then and (os.stat(path).st_ctime_ns < saved or digest(path) == content)
        for path, (content, then) in record.made.items()
    )


def run_for_ninja(job: Job, layout: Layout) -> Observed:
    _refuse_recursion(job)
    path, finished = _record_path(layout, job.name), finished_path(layout, job.name)
    with files.locked(layout.state(f"running/{job.name}")):  # two runs of plain ninja know nothing of each other
        before, was = _load_record(path, job), signature(finished)
        owned.remove(finished)
        record, seen = _run(job, job.inputs, layout, before)
        extra, old_extra = _undeclared(job, record), _undeclared(job, before) if before else {}
        newest = max([LONG_AGO, *(time for _, time in extra.values())])
        # ninja does not track undeclared files, and a new header may hide another. So touch the outputs to rebuild all
        # users.
        if extra != old_extra or (before and any(map(_is_included, record.made.keys() - before.made.keys()))):
            for output in (each for each in job.outputs if _has_own_time(each)):
                os.utime(output)
                record.made[output] = record.made[output][0], signature(output)
                newest = max(newest, os.stat(output).st_mtime_ns)
            if named := [
                os.path.relpath(each, job.gen_dir if is_inside(each, job.gen_dir) else job.folder)
                for each in extra
                if _is_code(each) and each not in old_extra
            ]:
                cause = f"the command '{job.name}' also wrote {some(named)}"
                print(
                    describe("warning", cause, hint="list all that is compiled or included in `outputs`"),
                    file=sys.stderr,
                )
        elif was and was[0] <= time.time_ns():  # a time in the future would rebuild the users on every run
            newest = was[0]
        _save_record(path, job, record)
        files.write(finished, b"", time=newest)
    return seen


def _refuse_recursion(job: Job) -> None:
    if job.gen_dir in os.environ.get(_RUNNING, "").split("\n"):
        raise UserError(
            f"the command '{job.name}' starts a build that runs it again", hint="list what it needs in `deps`"
        )


def _has_own_time(path: str) -> bool:
    """False for a symbolic or hard link, whose time belongs to another file too."""
    return not os.path.islink(path) and os.stat(path).st_nlink == 1


def _is_included(path: str) -> bool:
    return may_be_read(path) and not language_of_file(path)


def _is_code(path: str) -> bool:
    return is_header(path) or bool(language_of_file(path))


def _undeclared(job: Job, record: _Record) -> dict[str, tuple[str, int]]:
    declared = set(job.outputs)
    return {path: (content, 0) for path, content in record.elsewhere.items()} | {
        path: (content, then[0] if then else 0)
        for path, (content, then) in record.made.items()
        if path not in declared and may_be_read(path) and path.startswith(f"{job.gen_dir}/")
    }


def _run(job: Job, declared: list[str], layout: Layout, record: _Record | None) -> tuple[_Record, Observed]:
    """Run the command. Repeat it if a file that it read was saved meanwhile, as it may have read the old text."""
    # A file that was edited since may have been compiled in that state, so its old time must not come back.
    before = {path: each for path, each in record.made.items() if signature(path) == each[1]} if record else {}
    is_claimed = os.path.isfile(_mark_of(job))
    if record if is_claimed else not os.path.islink(f"{job.out}/gen"):  # a claimed one with no record is a failed run's
        _set_aside_files_of_others(job, record.made if record else ())
    owned.remove(_record_path(layout, job.name))
    for path in record.made if record and job.trees else ():  # so that a file it no longer writes does not linger
        if owned.is_ours(path):
            owned.remove(path)
    of_others = _in_trees(job)  # other targets may have files there too
    self_written, changed_in_every_run = set(record.own_inputs if record else ()), set(declared)
    for run in range(1, RUNS + 1):
        disk = Disk(layout)
        as_declared = {(str(path), disk.contents(path)) for path in declared if path not in self_written}
        seen = _watch(job, layout)
        seen.written |= self_written
        seen.found |= {fact for fact in as_declared if fact[0] not in seen.written}
        disk = Disk(layout)
        changed = {fact[0] for fact in seen.found if not disk.holds(fact)} | set(filter(disk.kind, seen.missed))
        changed_in_every_run &= changed
        if not changed:
            break
        if run == RUNS and seen.unwatched:  # else the next build runs it again
            self_written |= changed_in_every_run
            seen.written |= self_written
            seen.found = {fact for fact in seen.found if fact[0] not in self_written}
    watcher.report_unwatched(layout, seen.unwatched)
    written = [f"{folder}/{name}" for folder, _, names in os.walk(job.gen_dir) for name in names]
    written += [path for path, now in _in_trees(job).items() if of_others.get(path) != now]
    outputs = {}
    for path in sorted({*filter(os.path.isfile, written), *job.outputs}):
        if not is_text(path):
            raise UserError(f"the command '{job.name}' wrote {path!r}, whose name is not UTF-8", hint="rename it")
        content = digest(path)
        old_content, then = before.get(path, ("", None))
        if _has_own_time(path):
            # A changed file gets the present time even if the command copied an old one.
            os.utime(path, ns=(then[0], then[0])) if content == old_content and then else os.utime(path)
        outputs[path] = content, signature(path)
    written_code = (path for path in seen.kept if _is_code(path) and os.path.isfile(path) and is_text(path))
    elsewhere = {path: digest(path) for path in written_code if not is_inside(os.path.normpath(path), job.out)}
    seen.kept |= outputs.keys()
    seen.updated |= elsewhere.keys()
    return _Record(key="", made=outputs, own_inputs=sorted(self_written), elsewhere=elsewhere), seen


def _set_aside_files_of_others(job: Job, made: Container[str]) -> None:
    """Save what was put into gen_dir since the last run, as that folder is about to be emptied."""
    for folder, _, names in os.walk(job.gen_dir):
        for path in (f"{folder}/{name}" for name in names if not folder.endswith("/__pycache__")):
            if path not in made and os.path.isfile(path) and not os.path.islink(path):
                place = owned.set_aside(path, f"{job.out}/{SET_ASIDE}/{relative(path, job.out)}")
                print(describe("note", f"'{job.name}' did not write {path}; it is now {place}"), file=sys.stderr)


def _in_trees(job: Job) -> dict[str, int]:
    """The files below a command's globs, each with the time of its last change."""
    paths = (f"{folder}/{name}" for tree in job.trees for folder, _, names in os.walk(tree) for name in names)
    return {path: os.stat(path).st_ctime_ns for path in paths if os.path.isfile(path)}


def _watch(job: Job, layout: Layout) -> Observed:
    # Python's cache files would change the source folders, and go stale within a second.
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "1", "PWD": job.folder, **dict(job.env)}
    environment[_RUNNING] = f"{os.environ.get(_RUNNING, '')}\n{job.gen_dir}"
    environment.pop("MAKEFLAGS", None)  # under `buildpy build` it names a jobserver that older makes die on
    program = shutil.which(
        os.path.join(job.folder, job.argv[0]) if "/" in job.argv[0] else job.argv[0], path=environment.get("PATH")
    )
    if not os.path.isfile(layout.state(watcher.LIBRARY)):
        _run_once(job, environment)
        return Observed(unwatched={program or ""})
    with watcher.watching(layout, environment) as (watched, log):
        _run_once(job, watched)
        disk = Disk(layout)
        reader = Reader(disk, "/", disk.variables)
        seen = reader.read(files.read(log), time.time_ns(), job.argv[:1], is_command=True)
    texts = [
        path for path, value in seen.found if value[0] == facts.CONTENTS and not _is_code(path) and not _INSTALLED(path)
    ]
    named = scripts.variables_in(os.fsencode(" ".join(job.argv))).union(*map(scripts.variables_of, texts))
    seen.found.update(reader.variables(named))
    seen.mark_unwatched([program or ""])
    seen.found.add((str(job.folder), facts.REAL + os.path.realpath(job.folder)))
    seen.updated = {path for path in seen.updated if _is_input(path, facts.CONTENTS, job)}
    seen.found.update((path, disk.contents(path)) for path in seen.unwatched)
    seen.found = {fact for fact in seen.found if _is_input(fact[0], fact[1], job)}
    seen.missed = {path for path in seen.missed if _is_input(path, facts.MISSING, job)}
    return seen


def _is_input(path: str, value: str, job: Job) -> bool:
    """Whether a fact is an input of the command. Most of the output folder is not, as it changes with every build."""
    if not is_inside(path := os.path.normpath(path), job.out):
        return True
    if is_inside(path, job.gen_dir) or path in job.outputs:
        return False
    is_file = value[0] in (facts.CONTENTS, facts.STAMP)
    return is_file and not path.startswith((f"{job.out}/{STATE}/", f"{job.out}/obj/", f"{job.out}/.ninja_"))


def _run_once(job: Job, environment: dict[str, str]) -> None:
    _empty_gen_dir(job)
    _refuse_links_outside(job, are_its_own=False)
    for path in job.outputs:
        owned.remove(path)
    for folder in (*map(os.path.dirname, job.outputs), *job.trees):
        os.makedirs(folder, exist_ok=True)
    shown = shlex.join(job.argv)[:2000]
    try:
        status = subprocess.run(job.argv, cwd=job.folder, stdin=subprocess.DEVNULL, env=environment).returncode
    except OSError as error:
        raise UserError(f"the command '{job.name}' cannot start: {error.strerror}", hint=f"it is: {shown}") from None
    finally:
        _refuse_links_outside(job, are_its_own=True)
    if status:
        raise UserError(f"the command '{job.name}' failed with status {status}", hint=f"in {job.folder}: {shown}")
    for folder in filter(os.path.isdir, job.outputs):
        hint = "list its files, or one of them; with `at: configure`, a glob such as FOLDER/** will do"
        raise UserError(f"the output {folder} of the command '{job.name}' is a folder", hint=hint)
    if missing := [path for path in job.outputs if not os.path.isfile(path)]:
        hint = "it runs in the recipe's folder; pass it ${{ outputs }} or ${{ gen_dir }}"
        raise UserError(f"the command '{job.name}' did not write {some(missing)}", hint=hint)


def _mark_of(job: Job) -> str:
    """The file which says that buildpy made its gen_dir."""
    return f"{job.out}/gen/.made/{relative(job.gen_dir, f'{job.out}/gen')}"


def _empty_gen_dir(job: Job) -> None:
    """So that a file it no longer writes does not linger. Where gen/ is a link, a folder there may be another's."""
    if not os.path.isfile(mark := _mark_of(job)):
        if os.path.islink(f"{job.out}/gen") and os.path.lexists(job.gen_dir):
            raise UserError(
                f"{os.path.realpath(job.gen_dir)} was not made by buildpy, and is in the way", hint="move it"
            )
        files.write(mark, b"")
    owned.remove_tree(job.gen_dir)
    os.makedirs(job.gen_dir)


def _refuse_links_outside(job: Job, *, are_its_own: bool) -> None:
    """Refuse an output behind a link that leaves the output folder: ninja, too, deletes a command's outputs.

    The links that the command itself has just made are removed.
    """
    outside = [
        path for path in {os.path.dirname(each): each for each in job.outputs}.values() if not owned.is_ours(path)
    ]
    if not outside:
        return
    cause = f"the output {outside[0]} of the command '{job.name}' is {os.path.realpath(outside[0])}, by way of a link"
    for link in outside if are_its_own else ():
        while not owned.is_ours(link) and is_inside(link, job.out):
            link = os.path.dirname(link)
        if os.path.islink(link):
            owned.remove(link)
    raise UserError(cause, hint="outputs are deleted before each run, so link or copy the file, and not its folder")
