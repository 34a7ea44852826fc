"""Builds the watcher and adds it to commands. The watcher, templates/watcher.c, logs each file that a step reads."""

import os
import platform
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from hashlib import blake2b

from buildpy.builddir import files, owned
from buildpy.builddir.layout import Layout, cache_dir
from buildpy.builddir.paths import Paths
from buildpy.errors import describe
from buildpy.own_paths import TEMPLATES
from buildpy.staleness import facts, quick

LIBRARY = "watcher.so"
_KEY, _REPORTED = "watcher.key", "unwatched"
_FLAGS = ("-x", "c", "-std=gnu11", "-O2", "-fno-inline", "-fPIC", "-shared", "-w", "-U_FORTIFY_SOURCE")
_CACHES = ("sccache",)  # its server cannot be watched, so templates/cached.sh runs the preprocessor in view


def _key() -> str:
    machine = " ".join([platform.machine(), *platform.libc_ver()])
    return blake2b(files.read(f"{TEMPLATES}/watcher.c") + machine.encode(), digest_size=10).hexdigest()


def is_usable(layout: Layout) -> bool:
    """Whether the folder has a watcher for this machine. It may have been copied from another."""
    with suppress(OSError):
        return files.read(layout.state(_KEY)) == f"{_key()} {facts.digest(layout.state(LIBRARY))}".encode()
    return False


def provide(layout: Layout, compilers: Iterable[str]) -> bool:
    """Put the watcher into a build folder. It is compiled once for each user, by the first of `compilers` that can."""
    if is_usable(layout):
        return True
    library, shared = layout.state(LIBRARY), f"{cache_dir()}/watcher/{_key()}"
    if isinstance(data := facts.load(shared), bytes):
        files.write(library, data)
    elif any(_compile(compiler, layout) for compiler in compilers):
        with suppress(OSError), files.locked(os.path.dirname(shared)):  # a home folder may be read-only
            facts.save(shared, files.read(library))
    else:
        owned.remove(library)
        _report(layout, {"the build": "no C compiler here builds the watcher"})
        return False
    files.write(layout.state(_KEY), f"{_key()} {facts.digest(library)}".encode())
    return True


def _compile(compiler: str, layout: Layout) -> bool:
    """Compile the watcher and check that it loads, which a cross compiler's does not."""
    import subprocess

    owned.remove(library := layout.state(LIBRARY))
    argv = [compiler, *_FLAGS, f"{TEMPLATES}/watcher.c", "-o", library, "-ldl"]
    with suppress(OSError), watching(layout, dict(os.environ)) as (environment, log):
        if subprocess.run(argv, capture_output=True).returncode == 0:
            subprocess.run(["/bin/sh", "-c", ":"], env=environment, capture_output=True)
        return bool(files.read(log))
    return False


def step_name(output: str) -> str:
    """A step's name, from its output. Its log has this name."""
    return blake2b(os.fsencode(output), digest_size=8).hexdigest()


def steps_in(commands: str) -> list[str]:
    """The names of the steps whose commands a text has, one on each line. Each ends with the path of its log."""
    return re.findall(rf"/{quick.LOGS}/(\w+)$", commands, re.M)


def in_rules(paths: Paths, *, is_built: bool) -> tuple[str, str]:
    """In ninja's syntax: the variables to put before a tool, and the path of the step's log.

    A user's own library comes first, so that the watcher sees the paths as that one hands them on.
    LD_PRELOAD takes no path with a space, and a program may change its folder. The shell's own stays what it is.
    """
    log, here = paths.state(f"{quick.LOGS}/$step"), "/proc/$$$$/cwd"
    return f'LD_PRELOAD="$$LD_PRELOAD {here}/{paths.state(LIBRARY)}" BUILDPY_WATCH={here}/{log} ' * is_built, log


@contextmanager
def watching(layout: Layout, environment: dict[str, str]) -> Iterator[tuple[dict[str, str], str]]:
    """Watch programs that buildpy itself starts. Yields their environment, and the path of a temporary log."""
    import tempfile

    folder, log = os.open(layout.state(""), os.O_RDONLY), tempfile.TemporaryFile()  # noqa: SIM115
    handles = f"/proc/{os.getpid()}/fd"
    own = {
        "LD_PRELOAD": f"{environment.get('LD_PRELOAD', '')} {handles}/{folder}/{LIBRARY}",
        "BUILDPY_WATCH": f"{handles}/{log.fileno()}",
        # As in watcher.c, for a program that has default options of its own.
        "ASAN_OPTIONS": f"{environment.get('ASAN_OPTIONS', '')}:verify_asan_link_order=0".lstrip(":"),
        "CCACHE_NODIRECT": "1",  # else a hit starts no compiler, and no header is seen
    }
    if not environment.get("LD_PRELOAD"):
        own["QEMU_UNSET_ENV"] = "LD_PRELOAD"  # its guest would complain of a library for another CPU
    try:
        yield environment | own, own["BUILDPY_WATCH"]
    finally:
        os.close(folder)
        log.close()


def report_unwatched(layout: Layout, unwatched: Iterable[str]) -> None:
    """Say, once for each build folder, that these programs were not watched."""
    if not os.path.isfile(layout.state(LIBRARY)):  # `provide` has said that none is
        return
    named = (os.path.normpath(os.path.join(layout.ninja_dir, path)) for path in unwatched)
    named = (path for path in named if os.path.basename(os.path.realpath(path)) not in _CACHES)
    _report(layout, dict.fromkeys(named, "it does not load the watcher, as a static program does not"))


def _report(layout: Layout, reasons: dict[str, str]) -> None:
    reported = (reasons and facts.load(layout.state(_REPORTED))) or []
    if new := sorted(reasons.keys() - reported):
        for name in new:
            hint = (
                "only depfiles and declared inputs are tracked for it; list the other files that it reads in `inputs`"
            )
            print(
                describe("note", f"{name} cannot be watched: {reasons[name]}", hint=hint), file=sys.stderr, flush=True
            )
        with files.locked(layout.state(quick.LOGS)):  # steps run side by side
            facts.save(layout.state(_REPORTED), reported + new)
