"""The watcher by itself: what it logs of each call, and that the call still does what it did."""

import os
import re
import subprocess
import time

import pytest
from machine import need
from project import Project, run

from buildpy.builddir.layout import Layout
from buildpy.staleness import facts, watcher
from buildpy.staleness.disk import Disk
from buildpy.staleness.log import Reader

HEADERS = ("dirent", "fcntl", "fts", "ftw", "glob", "spawn", "stdio", "stdlib", "sys/stat", "sys/wait", "unistd")
START = "#define _GNU_SOURCE\n" + "".join(f"#include <{name}.h>\n" for name in HEADERS)
START += "struct stat s; struct statx x; char b[4096]; glob_t g; struct dirent** e; int p; volatile int flags;\n"
START += "int each() { return 0; }\n"
# Each is true if it finds P.
ASKS = [
    "open(P, flags) >= 0",
    'openat(open(".", O_PATH), P, flags) >= 0',
    'fopen(P, "r")',
    'freopen(P, "r", stdin)',
    "!stat(P, &s)",
    "!lstat(P, &s)",
    "!fstatat(AT_FDCWD, P, &s, 0)",
    "!statx(AT_FDCWD, P, 0, STATX_ALL, &x)",
    "!access(P, R_OK)",
    "!euidaccess(P, R_OK)",
    "!faccessat(AT_FDCWD, P, R_OK, 0)",
    "realpath(P, NULL)",
    "realpath(P, b)",
    "canonicalize_file_name(P)",
    "!glob(P, 0, NULL, &g)",
    "!ftw(P, each, 4)",
    '!posix_spawnp(&p, "test", NULL, NULL, (char*[]){"test", "-e", P, NULL}, (char*[]){NULL}) && wait(&p) && !p',
    '!system("test -e " P)',
    '(clearenv(), !pclose(popen("test -e " P, "r")))',
    '(fork() || execl("/bin/sh", "sh", "-c", "test -e $0", P, NULL)) && wait(&p) && !p',
    '(fork() || execle("/bin/sh", "sh", "-c", "test -e $A", P, NULL, (char*[]){"A=" P, NULL})) && wait(&p) && !p',
]
LISTS = [
    "opendir(P)",
    "fdopendir(open(P, O_RDONLY))",
    "scandir(P, &e, NULL, NULL) > 0",
    '!glob(P "/*", 0, NULL, &g)',
    "!nftw(P, each, 4, 0)",
    "fts_read(fts_open((char*[]){P, NULL}, FTS_LOGICAL, NULL))",
]


@pytest.fixture
def watch(tmp_path):
    """Runs a program in a folder whose name has a space. Gives what it saw, by name."""
    folder = tmp_path / "a b"
    layout = Layout(str(folder), str(folder))
    (folder / ".buildpy").mkdir(parents=True)
    assert watcher.provide(layout, [need("gcc")])

    def seen_by(*argv):
        with watcher.watching(layout, dict(os.environ)) as (environment, log), open(log, "rb") as file:
            subprocess.run(argv, cwd=folder, env=environment, check=True)
            seen = Reader(Disk(layout), "/", {}).read(file.read(), time.time_ns(), is_command=True)
        found = {(os.path.relpath(path, folder), value[0]): value for path, value in seen.found}
        return found, {os.path.relpath(path, folder) for path in seen.missed}

    return Project(folder), seen_by


@pytest.mark.parametrize("flags", [[], ["-O2", "-D_FORTIFY_SOURCE=2", "-D_FILE_OFFSET_BITS=64"]], ids=["plain", "fortified"])  # fmt: skip
def test_each_way_to_look_at_a_path_is_logged_and_answers_rightly(watch, flags):
    folder, seen_by = watch
    checks = [re.sub(r"\bP\b", f'"is{n}"', f"({call})") for n, call in enumerate(ASKS)]
    checks += [re.sub(r"\bP\b", f'"no{n}"', f"!({call})") for n, call in enumerate(ASKS)]
    checks += [re.sub(r"\bP\b", f'"in{n}"', f"({call})") for n, call in enumerate(LISTS)]
    body = "".join(f"if (!{check}) return {number};\n" for number, check in enumerate(checks, 1))
    folder.write({f"is{n}": "" for n in range(len(ASKS))} | {f"in{n}/a": "" for n in range(len(LISTS))})
    run(need("gcc"), "-w", *flags, "all.c", cwd=folder.write({"all.c": f"{START}int main() {{ {body} }}"}).root)
    found, missed = seen_by("./a.out")
    assert [
        call for n, call in enumerate(ASKS) if (f"is{n}", facts.CONTENTS) not in found or f"no{n}" not in missed
    ] == []
    assert [call for n, call in enumerate(LISTS) if found.get((f"in{n}", facts.NAMES)) != facts.NAMES + "a"] == []


def test_its_digests_are_those_of_the_check(watch):
    folder, seen_by = watch
    sizes = [0, 1, 127, 128, 129, 256, 8191, 8192, 8193, 100_000, facts.MAX_HASHED]
    files = {f"odd\t\n\udcff name {size}": bytes(n * n % 251 for n in range(size)) for size in sizes}
    # They are emptied afterwards, so only the watcher can have taken the digests.
    expected = {name: facts.CONTENTS + facts.digest(str(folder.write({name: data}).root / name)) for name, data in files.items()}  # fmt: skip
    found, _ = seen_by("sh", "-c", 'cat "$@" > /dev/null; env BUILDPY_WATCH= truncate -s 9 "$@"', "sh", *files)
    assert {name: found[name, facts.CONTENTS] for name in files} == expected


def test_a_program_still_loads_a_library_by_its_own_run_path(watch):
    folder, seen_by = watch
    folder.write(
        {"lib/v.c": "", "main.c": '#include <dlfcn.h>\nint main(void) { return !dlopen("libv.so", RTLD_NOW); }'}
    )
    run(need("gcc"), "-shared", "lib/v.c", "-o", "lib/libv.so", cwd=folder.root)
    run("gcc", "main.c", "-ldl", "-Wl,--enable-new-dtags,-rpath,$ORIGIN/lib", cwd=folder.root)
    assert ("lib/libv.so", facts.CONTENTS) in seen_by("./a.out")[0]
