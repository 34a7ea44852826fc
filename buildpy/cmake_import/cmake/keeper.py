"""Puts back whatever the programs of an import change outside its scratch folder. keeper.c tells of each path first."""

import filecmp
import os
import shutil
import signal
import socket
import stat
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

from msgspec import Struct

from buildpy.builddir import owned
from buildpy.builddir.layout import STATE, cache_dir, is_inside
from buildpy.errors import UserError, describe, some
from buildpy.testing.runner import interrupted_by

_LIBRARY, _CACHES = "keeper.so", ("ccache", "sccache")
_FLAGS = ("-x", "c", "-std=gnu11", "-O2", "-fPIC", "-shared", "-w", "-U_FORTIFY_SOURCE")
_MARKS = {"CMakeCache.txt", "pyvenv.cfg", "conda-meta", STATE}  # of other build folders, and of environments
_MAX_BYTES = 1 << 30
_MAX_PROGRAMS = 1024  # that wait for an answer, or are static and run
_HEAD, _INTERP = 64, 3  # the size of an ELF header; the type of the segment that names a loader


class _Kept(NamedTuple):
    status: os.stat_result | None  # None if nothing was there
    held: str = ""  # a link's text, or the path of a file's copy


class Run(Struct):
    variables: dict[str, str]  # for the environment of its programs
    touched: dict[str, float] = {}  # each real path that they were about to change, and when first
    unsure: set[str] = set()  # those that changed while a static program ran, perhaps by the user's hand
    refused: list[str] = []


class Keeper:
    def __init__(self, source: str, work: str, compilers: Iterable[str]) -> None:
        self._work, self._folder, self._lock = work, f"{work}/.kept", threading.RLock()
        self._before: dict[str, _Kept] = {}  # shared by the runs that overlap
        self._runs = 0
        self._project = source = os.path.realpath(source)
        while (source := os.path.dirname(source)) != "/" and not os.path.exists(f"{self._project}/.git"):
            self._project = source if os.path.exists(f"{source}/.git") else self._project
        # Other builds use these meanwhile.
        caches = [os.environ.get(f"{name.upper()}_DIR") or f"{users_cache()}/{name}" for name in _CACHES]
        real = map(os.path.realpath, (cache_dir(), os.path.expanduser("~/.ccache"), *caches))
        self._free = [work, *(each for each in real if not is_inside(self._project, each))]
        os.makedirs(self._folder, exist_ok=True)
        if not any(map(self._compile, compilers)):
            cause = "no C compiler here builds the library that keeps CMake from changing your files"
            raise UserError(cause, hint="put gcc or clang for this machine on the PATH")

    def _compile(self, compiler: str) -> bool:
        """A cross compiler's library does not load."""
        folder = "".join(f"\\x{byte:02x}" for byte in os.fsencode(f"{self._work}/"))
        argv = [compiler, *_FLAGS, f'-DSCRATCH="{folder}"', f"{os.path.dirname(__file__)}/keeper.c", "-ldl", "-o"]
        with suppress(OSError):
            if subprocess.run([*argv, f"{self._folder}/{_LIBRARY}"], capture_output=True).returncode == 0:
                with self.guarding() as run:
                    probe = ["cat", "/proc/self/maps"]
                    return _LIBRARY in os.fsdecode(subprocess.run(probe, env=run.variables, capture_output=True).stdout)
        return False

    @contextmanager
    def guarding(self) -> Iterator[Run]:
        """Afterwards, undo what the programs that had the run's variables did."""
        with ExitStack() as stack:
            if threading.current_thread() is threading.main_thread():
                stack.enter_context(interrupted_by(signal.SIGTERM, signal.SIGHUP))
            # LD_PRELOAD takes no path with a space, and a socket no long one.
            handle = os.open(folder := tempfile.mkdtemp(dir=self._folder), os.O_RDONLY)
            stack.callback(os.close, handle)
            os.symlink(f"../{_LIBRARY}", f"{folder}/{_LIBRARY}")
            library, theirs = f"/proc/{os.getpid()}/fd/{handle}/{_LIBRARY}", os.environ.get("LD_PRELOAD", "")
            asan = f"{os.environ.get('ASAN_OPTIONS', '')}:verify_asan_link_order=0".lstrip(":")
            run = Run({"LD_PRELOAD": f"{theirs} {library}".lstrip(), "ASAN_OPTIONS": asan})
            run.variables |= {"PYTHONDONTWRITEBYTECODE": "1"} | ({} if theirs else {"QEMU_UNSET_ENV": "LD_PRELOAD"})
            listener = stack.enter_context(socket.socket(socket.AF_UNIX))
            listener.bind(f"{library}.socket")
            listener.listen(_MAX_PROGRAMS)
            (server := threading.Thread(target=self._serve, args=(listener, run))).start()
            with self._lock:
                self._runs += 1
            stack.callback(self._restore, run)
            stack.callback(server.join)
            stack.callback(listener.shutdown, socket.SHUT_RDWR)
            yield run

    def changed(self, run: Run) -> dict[str, float]:
        """The files and links that differ by now, each with the time at which that began."""
        with self._lock:
            pairs = {path: (_status(path), self._before[path].status) for path in run.touched}
            differing = (path for path, pair in pairs.items() if _stamp(pair[0])[:4] != _stamp(pair[1])[:4])
            return {
                it: run.touched[it] for it in differing if any(_kind(s) not in (0, stat.S_IFDIR) for s in pairs[it])
            }

    def hide(self, run: Run, paths: Iterable[str]) -> None:
        """Take files away until the run ends."""
        for path in (f"{os.path.realpath(os.path.dirname(each))}/{os.path.basename(each)}" for each in paths):
            if os.path.isfile(path) and self._keep(run, [path]):
                with owned.granted(path):
                    owned.remove(path)

    def _serve(self, listener: socket.socket, run: Run) -> None:
        lines: set[socket.socket] = set()
        with ThreadPoolExecutor(_MAX_PROGRAMS) as pool:
            with suppress(OSError):  # the run has ended
                while True:
                    lines.add(line := listener.accept()[0])
                    pool.submit(self._answer, line, run, lines)
            for line in lines.copy():
                with suppress(OSError):
                    line.shutdown(socket.SHUT_RDWR)

    def _answer(self, line: socket.socket, run: Run, lines: set[socket.socket]) -> None:
        with line, line.makefile("rb") as stream:
            size = int.from_bytes(stream.read(4), sys.byteorder)
            verb, first, second, *argv = os.fsdecode(stream.read(size)).split("\0")[:-1]
            if verb == "start" and _is_static(second, first):
                self._follow(line, run, first, argv[1:])
            else:
                paths = [] if verb == "start" else [os.path.realpath(first) if verb == "write" else first]
                if verb == "move":
                    below = {path[len(top) :] for top in (first, second) for path in _tree(top)}
                    paths = [top + each for top in (first, second) for each in below]
                line.sendall(b"y" if self._keep(run, paths, is_new=verb == "made") else b"n")
        lines.discard(line)

    def _follow(self, line: socket.socket, run: Run, folder: str, args: list[str]) -> None:
        """A static program tells nothing, so compare its folder and the paths that it is given, before and after."""
        words = {word for arg in args for word in (arg, arg.rpartition("=")[2])}
        named = {os.path.realpath(os.path.join(folder, word)) for word in (".", *words)}

        def listed() -> list[str]:
            found = (
                it
                for top in named
                for it in (_tree(top, only_sources=True) if is_inside(top, self._project) else [top])
            )
            return [path for path in found if not self._is_free(path) and not path.startswith(("/proc/", "/sys/"))]

        began = time.time()
        try:
            paths = listed()
            if sum(each.st_size for each in map(_status, paths) if each) > _MAX_BYTES:
                raise OSError(0, "a static program there could change more than 1 GB", folder)
            with self._lock:
                before = {path: self._copy(path) for path in paths}
        except OSError as error:
            run.refused.append(f"{error.filename} ({error.strerror})")
            return
        line.sendall(b"x")
        line.recv(1)
        with self._lock:
            for path in {*before, *listed()}.difference(run.touched):
                if _stamp((kept := before.get(path, _Kept(None))).status) != _stamp(_status(path)):
                    self._before.setdefault(path, kept)
                    run.touched[path] = began
                    run.unsure.add(path)

    def _is_free(self, path: str) -> bool:
        return any(is_inside(path, each) for each in self._free)

    def _keep(self, run: Run, paths: Iterable[str], *, is_new: bool = False) -> bool:
        with self._lock:
            for path in (each for each in paths if not self._is_free(each)):
                try:
                    if path not in self._before:
                        self._before[path] = _Kept(None) if is_new else self._copy(path)
                except OSError as error:
                    run.refused.append(f"{path} ({error.strerror})")
                    return False
                run.touched.setdefault(path, time.time())
        return True

    def _copy(self, path: str) -> _Kept:
        if not (status := _status(path)) or not stat.S_ISREG(status.st_mode):
            return _Kept(status, os.readlink(path) if _kind(status) == stat.S_IFLNK else "")
        if not os.path.exists(copy := f"{self._folder}/{status.st_dev}-{status.st_ino}-{status.st_ctime_ns}"):
            owned.move(shutil.copyfile(path, f"{self._folder}/part"), copy)
        return _Kept(status, copy)

    def _restore(self, run: Run) -> None:
        with self._lock:
            # The last first, as two paths may be one file.
            kept = {path: self._before[path] for path in reversed(run.touched)}
            for index in [path for path in kept if path.endswith("/.git/index")]:
                # git has only refreshed it, and the user may have staged something since.
                if {it for it in kept if is_inside(it, os.path.dirname(index))} <= {index, f"{index}.lock"}:
                    kept = {path: each for path, each in kept.items() if not path.startswith(index)}
            self._runs -= 1
            self._before = self._before if self._runs else {}
            aside, lost = "", {}
            with suppress(OSError):
                aside = _set_aside({path: path for path in run.unsure})
            folders = sorted(path for path, each in kept.items() if _kind(each.status) == stat.S_IFDIR)
            steps = [(_clear, path) for path in sorted(kept, reverse=True)]
            for step, path in (*steps, *((_put_back, path) for path in (*folders, *kept))):
                try:
                    if os.path.realpath(os.path.dirname(path)) == os.path.dirname(path):  # else a link has come between
                        with owned.granted(path):
                            step(path, kept[path])
                except OSError:
                    lost[path] = kept[path].held
        if aside:
            text = f"{some(sorted(run.unsure))} changed while a static program ran, which has been undone"
            print(describe("note", text, hint=f"if the change was yours, it is below {aside}"), file=sys.stderr)
        if lost:
            where = _set_aside(lost)
            raise UserError(f"could not put back {some(list(lost))}", hint=where and f"the files are below {where}")
        if run.refused:
            cause = f"the project was kept from changing {some(run.refused)}, as no copy could be made"
            raise UserError(cause, hint="import from a clean, readable checkout, with room in TMPDIR")


def users_cache() -> str:
    return os.path.realpath(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))


def _status(path: str) -> os.stat_result | None:
    with suppress(OSError):
        return os.lstat(path)
    return None


def _kind(status: os.stat_result | None) -> int:
    return stat.S_IFMT(status.st_mode) if status else 0


def _stamp(status: os.stat_result | None) -> tuple[int, ...]:
    if not status or not (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)):
        return (status.st_mode, status.st_uid, status.st_gid) if status else ()
    return status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _tree(top: str, *, only_sources: bool = False) -> Iterator[str]:
    yield top
    for folder, below, names in () if os.path.islink(top) else os.walk(top):
        if only_sources and folder != top and (folder.endswith("/.git") or not _MARKS.isdisjoint([*below, *names])):
            below[:] = names = []
        yield from (f"{folder}/{name}" for name in (*below, *names))


def _is_static(program: str, folder: str) -> bool:
    path = os.path.join(folder, program) if "/" in program else shutil.which(program) or ""
    if not os.path.isfile(path) or os.path.basename(os.path.realpath(path)) in _CACHES:
        return False
    with suppress(OSError), open(path, "rb") as file:
        if (head := file.read(_HEAD)).startswith(b"\x7fELF\2"):
            start, size, count = (int.from_bytes(head[a:b], sys.byteorder) for a, b in ((32, 40), (54, 56), (56, 58)))
            file.seek(start)
            return all(int.from_bytes(file.read(size)[:4], sys.byteorder) != _INTERP for _ in range(count))
    return False


def _clear(path: str, kept: _Kept) -> None:
    """Remove what has taken the place of the thing that was there. A new folder stays if it holds a stranger's file."""
    if not (now := _status(path)) or _stamp(now) == _stamp(then := kept.status):
        return
    if not stat.S_ISDIR(now.st_mode):
        if not (then and stat.S_ISREG(then.st_mode) and stat.S_ISREG(now.st_mode) and os.path.samestat(now, then)):
            owned.remove(path)
    elif _kind(then) != stat.S_IFDIR and not os.listdir(path):
        os.rmdir(path)


def _put_back(path: str, kept: _Kept) -> None:
    now, then = _status(path), kept.status
    if not then or _stamp(now) == _stamp(then) or not os.path.isdir(os.path.dirname(path)):
        return
    if stat.S_ISDIR(then.st_mode):
        os.makedirs(path, exist_ok=True)
    elif stat.S_ISLNK(then.st_mode) and not now:
        os.symlink(kept.held, path)
    elif stat.S_ISREG(then.st_mode) and not (now and filecmp.cmp(kept.held, path, shallow=False)):
        with suppress(OSError):
            os.chmod(path, then.st_mode | stat.S_IWUSR)
        shutil.copyfile(kept.held, path)
    with suppress(OSError):  # only the owner may
        os.utime(path, ns=(then.st_atime_ns, then.st_mtime_ns), follow_symlinks=False)
        os.chmod(path, stat.S_IMODE(then.st_mode)) if not stat.S_ISLNK(then.st_mode) else None
        os.lchown(path, then.st_uid, then.st_gid)


def _set_aside(copies: dict[str, str]) -> str:
    """Copy files, each under its key, into a folder that outlives the import. Returns that, if there is any file."""
    copies = {path: copy for path, copy in copies.items() if os.path.isfile(copy)}
    folder = tempfile.mkdtemp(prefix="buildpy-kept-") if copies else ""
    for path, copy in copies.items():
        os.makedirs(os.path.dirname(folder + path), exist_ok=True)
        shutil.copyfile(copy, folder + path)
    return folder
