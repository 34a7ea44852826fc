"""A recipe's command runs again when anything that it looked at has changed, with nothing listed in `inputs`."""

import os
import sqlite3
import sys
from contextlib import closing

import pytest
from machine import need
from project import MAIN, Project, run
from watched import APP, MADE, PYTHON, RETURNS, WRITES, compiled, gives, script

# Each has the generator's first lines, and a function from a value to the files that give it.
LOOKS = {
    "a module that is compiled already": ("from pkg.deep import value", lambda value: {"pkg/deep.py": f"value = {value}" + " " * value}),
    "a glob": ("import glob\nvalue = len(glob.glob('data/**/*.txt', recursive=True))", lambda value: {f"data/{'sub/' * value}a.txt": ""}),
    "a file that it can do without": ("import os\nvalue = 1 + os.path.exists('local.cfg')", lambda value: {"local.cfg": ""} if value == 2 else {}),
    "a program with no environment": ("import subprocess\nvalue = int(subprocess.check_output(['/bin/cat', 'n'], env={}))", lambda value: {"n": str(value)}),
    "a file that it first makes": ("import os\nos.path.exists('n') or open('n', 'w').write('1')\nvalue = open('n').read()", lambda value: {"n": "2"} if value == 2 else {}),
    "a shell with no environment": ("import os\nos.environ.clear()\nvalue = os.system('exit $(/bin/cat n)') >> 8", lambda value: {"n": str(value)}),
    "a file that it also rewrites": ("value = int(open('n').read())\nopen('n', 'w').write(f'{value}\\n')", lambda value: {"n": str(value)}),
}  # fmt: skip


@pytest.mark.parametrize("at", ["build", "configure"])
@pytest.mark.parametrize("case", LOOKS)
def test_a_generator_follows_what_it_looked_at(project, case, at):
    start, files = LOOKS[case]
    project.write(MADE % (PYTHON, f", at: {at}"))
    project.write({"main.c": f'#include "v.h"\n{RETURNS}', "gen.py": f"{start}\n{WRITES}", **files(1)})
    run(sys.executable, "-m", "compileall", "-q", project.root)
    project.configure()
    gives(project, 1)
    project.write(files(2))
    gives(project, 2)


def test_a_database_is_an_input_of_the_generator_that_opens_it_to_write(project):
    start = "import sqlite3\nvalue = sqlite3.connect('v.db').execute('pragma user_version').fetchone()[0]"
    project.write(MADE % (PYTHON, "")).write({"main.c": f'#include "v.h"\n{RETURNS}', "gen.py": f"{start}\n{WRITES}"})
    project.configure()
    for number in (1, 2):
        with closing(sqlite3.connect(project.write({}).root / "v.db")) as database:
            database.execute(f"pragma user_version = {number}")
        gives(project, number)


def test_a_generator_that_walks_the_project_with_its_build_folder_settles(project):
    start = "import pathlib\nvalue = sum(each.suffix == '.c' for each in pathlib.Path().rglob('*') if each.is_file())"
    project.write(MADE % (PYTHON, "")).write({"main.c": f'#include "v.h"\n{RETURNS}', "gen.py": f"{start}\n{WRITES}"})
    project.configure()
    for number in (1, 2, 3):
        project.write({f"sub/{number}.c": ""})
        gives(project, number + 1)


def test_a_link_runs_in_the_same_build_as_the_command_whose_library_it_finds_by_name(project):
    project.write("""
        targets:
          made: {kind: command, run: [sh, make.sh, "${{ gen_dir }}"], outputs: libv.a}
          app: {kind: executable, sources: main.c, deps: made, link_flags: ["-L${{ build_dir }}/gen/made", -lv]}
    """)
    project.write({"main.c": "extern int v;\nint main(void) { return v; }", "make.sh": "cc -c v.c -o $1/v.tmp && ar rcD $1/libv.a $1/v.tmp"})  # fmt: skip
    project.configure()
    for number in (1, 2):
        assert "LINK bin/app" in gives(project.write({"v.c": f"int v = {number};"}), number)


GENERATOR = """
    #include <stdio.h>
    #include <stdlib.h>
    int main(int n, char** v) {
        int more = getenv("MORE") ? atoi(getenv("MORE")) : 0;
        return fprintf(fopen(v[1], "w"), "#define V %d", fgetc(fopen("n", "r")) - '0' + more) < 0;
    }
"""
OWN_OPTIONS = 'const char* __asan_default_options(void) { return "detect_leaks=0"; }'


def test_a_generator_with_the_address_sanitizer_is_watched_with_its_variables(project):
    compiled(project, "gen", GENERATOR + OWN_OPTIONS, "-fsanitize=address")
    project.write(MADE % ("./gen", "")).write({"main.c": f'#include "v.h"\n{RETURNS}', "n": "1"}).configure()
    gives(project, 1)
    gives(project.write({"n": "2"}), 2)
    project.env["MORE"] = "5"
    gives(project, 7)


@pytest.mark.parametrize("started", ["./gen", "env, ./gen"], ids=["directly", "by another"])
def test_a_static_generator_goes_by_its_inputs_and_is_named_once(project, started):
    compiled(project, "gen", GENERATOR, "-static")
    project.write(MADE % (started, ", inputs: n")).write({"main.c": f'#include "v.h"\n{RETURNS}', "n": "1"})
    said = project.configure() + project.ninja() + project.write({"n": "2"}).ninja() + project.ninja()
    assert said.count("gen cannot be watched") == 1 and "no work to do" in said
    project.run("app", status=2)


def test_with_no_c_compiler_commands_go_by_their_inputs(project, tmp_path):
    tools = Project(tmp_path / "tools").link({name: need(name) for name in ("ninja", "cp")})
    project.env |= {"PATH": str(tools.root), "BUILDPY_CACHE_DIR": str(tmp_path / "empty")}
    project.write('targets: {made: {kind: command, run: [cp, n, "${{ outputs }}"], outputs: m}}').write({"n": "1"})
    assert "no C compiler" in project.configure()
    for text in "12":
        project.write({"n": text}).ninja("made")
        assert (project.out / "gen/made/m").read_text() == text and "no work" in project.ninja("made")


@pytest.mark.slow
def test_a_command_may_run_the_compiler_and_link_to_a_program(project):
    """`buildpy build` adds to nvcc's variables, and a hard link changes a file's stamp."""
    made = """  made: {kind: command, deps: app, outputs: [k.ptx, app], run: [sh, make.sh, "${{ output_of('app') }}", "${{ gen_dir }}"]}"""
    project.write((APP % "").replace("main.c", "k.cu") + made).write({"k.cu": MAIN})
    project.write({"make.sh": f"ln $1 $2/app && {need('nvcc')} -ptx k.cu -o $2/k.ptx"}).configure("--archs", "80")
    assert "RUN made" in project.buildpy("build", "made") and "no work to do" in project.ninja("made")


def generates(project, start):
    project.write(MADE % (PYTHON, "")).write({"main.c": f'#include "v.h"\n{RETURNS}', "gen.py": f"{start}\n{WRITES}"})
    project.configure()
    return project


@pytest.mark.parametrize(
    "start",
    [
        "import os\ntop = os.getcwd()\nos.chdir('now')\nvalue = open('n').read()\nos.chdir(top)",
        "import os\nvalue = os.read(os.open('n', os.O_RDONLY, dir_fd=os.open('now', os.O_RDONLY)), 9).decode()",
    ],
    ids=["entered", "opened"],
)
def test_a_generator_follows_a_link_to_the_folder_that_it_reads_from(project, start):
    generates(project.write({"1/n": "1", "2/n": "2"}).link({"links/now": "../1", "now": "links/now"}), start)
    gives(project, 1)
    gives(project.link({"links/now": "../2"}), 2)


@pytest.mark.slow
def test_a_generator_notices_a_folder_in_place_of_a_file_and_a_link_to_nothing(project):
    start = "import os\nvalue = len(list(os.walk('data'))) + os.path.islink('other/link')"
    gives(generates(project.write({"data/x": "", "other/y": ""}), start), 1)
    gives(project.write({"data/x": None}).write({"data/x/y": ""}), 2)
    gives(project.link({"other/link": "nowhere"}), 3)


@pytest.mark.slow
def test_a_generator_follows_the_programs_that_another_path_gives(project, tmp_path):
    """Two environments hold links to one program, which tells them apart by its own path."""
    start = "import shutil, subprocess\nvalue = int(subprocess.check_output(['tool'])) if shutil.which('tool') else 1"
    gives(generates(project, start), 1)
    tool = script(Project(tmp_path / "tools"), "tool", 'cat "${0%/*}/n"')
    for number in (2, 3):
        Project(tmp_path / str(number)).write({"n": str(number)}).link({"tool": tool})
        project.env["PATH"] = f"{tmp_path}/{number}:{os.environ['PATH']}"
        gives(project, number)


@pytest.mark.slow
def test_a_generator_follows_a_library_that_a_worker_loads(project):
    start = "import ctypes, os\nif not os.fork():\n try: os._exit(ctypes.CDLL('lib/v').v())\n finally: os._exit(1)\n"
    gives(generates(project.write({"lib/v.c": ""}), start + "value = os.wait()[1] >> 8"), 1)
    for number in (2, 3):
        compiled(project, "lib/v", f"int v(void) {{ return {number}; }}", "-shared")
        gives(project, number)


def test_a_header_that_a_generator_writes_beside_the_sources_reaches_its_users_at_once(project):
    generates(project, "open('w.h', 'w').write('#define W ' + open('n').read())\nvalue = 'W'")
    project.write({"main.c": f'#include "v.h"\n#include "w.h"\n{RETURNS}'})
    for number in (1, 2):
        gives(project.write({"n": str(number)}), number)
    gives(project.write({"w.h": None}), 2)


def test_a_generator_under_an_emulator_is_named_as_unwatched_and_prints_no_complaint(project):
    project.write({"gen.c": GENERATOR, "n": "1", "main.c": f'#include "v.h"\n{RETURNS}'})
    run(need("aarch64-linux-gnu-gcc"), "gen.c", "-o", "gen", cwd=project.root)
    project.write(MADE % (f"{need('qemu-aarch64')}, -L, /usr/aarch64-linux-gnu, ./gen", "")).configure()
    assert "qemu-aarch64 cannot be watched" in (said := project.ninja()) and "ld.so" not in said


@pytest.mark.parametrize(
    "expression", ['os.environ.get("MODE", 1)', "os.getenv('MODE') or 1", '1 + ("MODE" in os.environ)', 'os.popen("echo ${MODE:-1}").read()']
)  # fmt: skip
def test_a_generator_follows_a_variable_that_its_script_names(project, expression):
    gives(generates(project.write({"mode.py": f"import os\nvalue = {expression}"}), "from mode import value"), 1)
    project.env["UNNAMED"] = "2"
    assert project.rebuild() == []
    project.env["MODE"] = "2"
    gives(project, 2)


@pytest.mark.parametrize("at", ["build", "configure"])
def test_a_file_that_an_argument_happens_to_name_may_go(project, at):
    project.write(MADE % ("sh, gen.sh, fast", f", at: {at}"))
    project.write({"main.c": f'#include "v.h"\n{RETURNS}', "gen.sh": 'echo "#define V 3" > "$2"', "fast": ""}).build()
    gives(project.write({"fast": None}), 3)


def test_a_word_of_a_test_script_follows_the_file_that_it_names(project):
    project.write(
        "targets: {t: {kind: test, run: [sh, -c, 'test $0 = word', word], workdir: '${{ build_dir }}'}}"
    ).build()
    project.buildpy("test")
    project.write({"word": ""}).buildpy("test", status=1)  # it now stands for that file's path
    project.write({"word": None}).buildpy("test")


@pytest.mark.parametrize("at", ["build", "configure"])
def test_an_output_that_is_edited_but_keeps_its_size_and_date_is_made_again(project, at):
    project.write(MADE % ("sh, gen.sh", f", at: {at}"))
    project.write({"main.c": f'#include "v.h"\n{RETURNS}', "gen.sh": 'echo "#define V 3" > "$1"'}).build()
    output = project.out / "gen/made/v.h"
    before = output.stat()
    project.write({output: "#define V 4\n"})
    os.utime(output, ns=(before.st_atime_ns, before.st_mtime_ns))
    gives(project, 3)


def test_a_command_whose_mark_is_dated_tomorrow_does_not_keep_that_date(project):
    project.write(MADE % ("sh, gen.sh", ""))
    project.write({"main.c": f'#include "v.h"\n{RETURNS}', "gen.sh": 'echo "#define V 3" > "$1"'}).build()
    mark = project.out / ".buildpy/finished/made"
    os.utime(mark, (mark.stat().st_ctime + 86400,) * 2)
    gives(project.write({"gen.sh": 'echo "#define V 4" > "$1"'}), 4)
