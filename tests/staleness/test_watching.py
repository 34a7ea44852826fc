"""A step runs again when anything that it looked at has changed, however it came to look there."""

import os
import random
import sys

import pytest
from machine import need
from project import MAIN, Project, run
from watched import APP, MADE, PYTHON, RETURNS, WRITES, compiled, gives, script

# Each has the keys of the program, its source, and a function from a value to the files that give it.
UNLISTED = {
    "the assembler's file": (
        "",
        '__asm__(".data\\nv: .incbin \\"../v.bin\\"\\n.text");\nextern char v;\nint main(void) { return v; }',
        lambda value: {"v.bin": bytes([value])},
    ),
    "a file of flags in another": ('c_flags: "@../outer.rsp"', RETURNS, lambda value: {"outer.rsp": "@../inner.rsp", "inner.rsp": f"-DV={value}"}),
    "a header that is only asked for": (
        "",
        '#define NAME "sub/deep/flag"\nint main(void) {\n#if __has_include(NAME)\nreturn 2;\n#endif\nreturn 1; }',
        lambda value: {"sub/deep/flag": ""} if value == 2 else {},
    ),
    "the same in capitals": (
        "",
        '__asm__(".data\\nv: .INCBIN \\"../v.bin\\"\\n.text");\nextern char v;\nint main(void) { return v; }',
        lambda value: {"v.bin": bytes([value])},
    ),
    "a header in place of a folder": (
        "include_dirs: [a, b]",
        f"#include <v>\n{RETURNS}",
        lambda value: {"a/v/": None, "a/v": "#define V 2"} if value == 2 else {"a/v/x": "", "b/v": "#define V 1"},
    ),
    "a header that a script around the compiler picks": ("", RETURNS, lambda value: {"flags.sh": f"FLAGS=-DV={value}"}),
}  # fmt: skip


@pytest.mark.parametrize("cache", ["none", "ccache", "sccache"])
@pytest.mark.parametrize("case", UNLISTED)
def test_a_compile_follows_a_file_that_no_depfile_lists(project, tmp_path, request, case, cache):
    keys, source, files = UNLISTED[case]
    project.env |= {"CCACHE_DIR": str(tmp_path / "cc"), "CCACHE_SLOPPINESS": "include_file_mtime,include_file_ctime"}
    project.env |= request.getfixturevalue("sccache") if cache == "sccache" else {}
    flags = ["--compiler-launcher", cache if cache == "none" else need(cache)]
    if "script" in case:
        flags += ["--cc", script(project, "gcc", f'. {project.root}/flags.sh\nexec {need("gcc")} $FLAGS "$@"')]
    project.write({"buildpy.yaml": APP % keys, "main.c": source, **files(1)}).configure(*flags)
    gives(project, 1)
    run("rm", "-r", project.out)  # so that the record is that of a hit
    project.configure(*flags)
    gives(project, 1)
    if files(2).pop("a/v/", "") is None:
        run("rm", "-r", project.root / "a/v")
    project.write({name: text for name, text in files(2).items() if text is not None})
    gives(project, 2)


@pytest.mark.parametrize("way", ["a thin archive's member", "a script's input", "an earlier folder's library"])
def test_a_link_follows_a_file_that_its_command_does_not_name(project, way):
    def library(value, folder):
        compiled(project, f"{folder}/v", f"int v = {value};", "-c")
        run("ar", "rcsT" if "thin" in way else "rcs", "libv.a", "v", cwd=project.root / folder)

    project.write(APP % 'link_flags: ["-L${{ root_dir }}/a", "-L${{ root_dir }}/b", -lw]')
    project.write({"main.c": "extern int v;\nint main(void) { return v; }", "b/libw.so": "INPUT(-lv)"})
    library(1, "b")
    project.configure()
    gives(project, 1)
    if "thin" in way:
        compiled(project, "b/v", "int v = 2;", "-c")
    else:
        library(2, "a" if "earlier" in way else "b")
    assert gives(project, 2) == ["LINK bin/app"]


@pytest.mark.slow
@pytest.mark.parametrize("cache", ["none", "ccache", "sccache"])
@pytest.mark.parametrize(
    ("source", "variable"),
    [("main.c", "C_INCLUDE_PATH"), ("main.cu", "NVCC_PREPEND_FLAGS"), ("main.hip", "HIPCC_COMPILE_FLAGS_APPEND")],
)
def test_a_variable_that_a_compiler_reads_is_part_of_the_step(project, tmp_path, request, source, variable, cache):
    """The GPU compilers get a flag that does not show in the preprocessor's output."""
    need({"c": "gcc", "cu": "nvcc", "hip": "hipcc"}[source[5:]])
    project.env |= {"CCACHE_DIR": str(tmp_path / "cc"), "CCACHE_SLOPPINESS": "include_file_mtime,include_file_ctime"}
    project.env |= request.getfixturevalue("sccache") if cache == "sccache" else {}
    text = (
        f"#include <v.h>\n{RETURNS}" if source == "main.c" else "int own() { return 0; }\nint main() { return own(); }"
    )
    project.write((APP % "hip_flags: -nogpuinc").replace("main.c", source))
    project.write({source: text, "1/v.h": "#define V 1", "2/v.h": "#define V 2"})
    project.configure(
        "--archs",
        "gfx90a" if source == "main.hip" else "80",
        "--compiler-launcher",
        cache if cache == "none" else need(cache),
    )
    for number, flag in enumerate(["-fno-function-sections", "-ffunction-sections"], 1):
        values = {"c": str(project.root / str(number)), "cu": f"-Xcompiler={flag}", "hip": flag}
        project.env[variable] = values[source[5:]]
        gives(project, number if source == "main.c" else 0)
        (made,) = project.out.glob("obj/main.*.o")
        assert source == "main.c" or (b".text._Z3ownv" in made.read_bytes()) == (number == 2)


def test_the_terminal_and_another_path_to_the_same_programs_change_nothing(project, tmp_path):
    project.env["DEPLOY_TOKEN"], project.env["UNREAD"] = "hunter2hunter2", "plain text of a variable"
    project.write({"buildpy.yaml": APP % "", "main.c": MAIN}).build()
    stored = b"".join(path.read_bytes() for path in project.out.rglob("*") if path.is_file())
    assert b"DEPLOY_TOKEN" not in stored and b"plain text" not in stored
    tools = Project(tmp_path / "tools").link({"as": need("as"), "ld": need("ld")})
    project.env |= {"TERM": "dumb", "LANG": "C", "TMPDIR": str(tmp_path), "UNREAD": "1", "MAKEFLAGS": "k"}
    project.env |= {"PATH": f"{tools.root}:{os.environ['PATH']}", "LD_LIBRARY_PATH": str(tmp_path)}
    assert project.rebuild() == project.built() == []
    script(tools.write({"as": None}), "as", f'exec {need("as")} --defsym from_the_path=1 "$@"')
    assert project.compiled() == ["main.c"] and b"from_the_path" in (project.out / "bin/app").read_bytes()


def test_a_temporary_folder_that_goes_changes_nothing(project, tmp_path):
    need("nvcc")
    (tmp_path / "job").mkdir()
    project.env["TMPDIR"] = str(tmp_path / "job")
    project.write((MADE % (PYTHON, "")).replace("main.c", "main.cu"))
    project.write(
        {"main.cu": MAIN, "gen.py": f"import tempfile\nvalue = len(tempfile.TemporaryDirectory().name)\n{WRITES}"}
    )
    project.build("--archs", "80")
    run("rm", "-r", project.env.pop("TMPDIR"))
    assert project.rebuild() == []


def test_a_compiler_that_cannot_be_watched_goes_by_its_depfile(project):
    start = f'#include <stdlib.h>\n#include <unistd.h>\nint main(int n, char** v) {{ unsetenv("LD_PRELOAD"); execv(*v = "{need("gcc")}", v); }}'
    project.write({"buildpy.yaml": APP % "", "main.c": f'#include "v.h"\n{RETURNS}', "v.h": "#define V 1"})
    said = project.configure("--cc", compiled(project, "my-gcc", start, "-static")) + project.buildpy("build")
    os.utime(project.write({"v.h": "#define V 2"}).root / "v.h", (1e9, 1e9))
    said += project.ninja() + project.ninja()
    assert said.count("my-gcc cannot be watched") == 1 and "no work to do" in said
    project.run("app", status=2)
    assert project.write({"v.h": "#define V 2"}).rebuild() == []


@pytest.mark.slow
def test_a_library_that_the_user_preloads_still_works(project):
    redirects = """
        #define _GNU_SOURCE
        #include <dlfcn.h>
        #include <string.h>
        int open(const char* path, int flags, int mode) {
            return ((int (*)(const char*, int, int))dlsym(RTLD_NEXT, "open"))(strstr(path, "/v.h") ? "../w.h" : path, flags, mode);
        }
    """
    project.env["LD_PRELOAD"] = str(compiled(project, "own.so", redirects, "-shared", "-fPIC", "-w"))
    project.write({"buildpy.yaml": APP % "", "main.c": f'#include "v.h"\n{RETURNS}', "v.h": "#define V 1"})
    project.write({"w.h": "#define V 2"}).configure()
    gives(project, 2)
    gives(project.write({"w.h": "#define V 3"}), 3)


FOUND_LATER = {
    "cmake": ("{cmake: late}", {"prefix/lib/cmake/late/lateConfig.cmake": "add_library(late::late INTERFACE IMPORTED)"}),
    "pkg-config": ("{pkg_config: late}", {"prefix/share/pkgconfig/late.pc": "Name: l\nDescription: l\nVersion: 1\n"}),
    "a folder": ("{path: ../late, public: {include_dirs: include}}", {"late/include/a.h": ""}),
    "a Python package": ("{python_package: late}", {"site/late/__init__.py": ""}),
}  # fmt: skip


@pytest.mark.slow
@pytest.mark.parametrize("way", FOUND_LATER)
def test_an_external_that_is_installed_later_is_found(project, tmp_path, way):
    find, files = FOUND_LATER[way]
    need("cmake"), need("pkg-config")
    project.env |= {
        "CMAKE_PREFIX_PATH": str(tmp_path / "prefix"),
        "PYTHONPATH": os.pathsep.join([str(tmp_path / "site"), *sys.path]),
    }
    late = f"  late: {{kind: external, required: false, find: {find}, public: {{defines: LATE}}}}"
    source = "int main(void) {\n#ifdef LATE\nreturn 2;\n#endif\nreturn 1; }"
    project.write({"buildpy.yaml": APP % "optional_deps: late" + late, "main.c": source}).configure()
    gives(project, 1)
    Project(tmp_path).write(files)
    gives(project, 2)


@pytest.mark.slow
@pytest.mark.parametrize("how", ["into a folder on PATH", "with another PATH"])
def test_a_compiler_that_is_installed_later_is_found(project, tmp_path, how):
    tools = Project(tmp_path / "tools")
    tools.link({name: need(name) for name in ("ninja", "cc", "c++", "as", "ld", "ar", "rm")})
    project.env["PATH"] = str(tools.root)
    recipe = "targets: {lib: {kind: static_library, sources: [a.c, k.hip], hip_flags: -nogpuinc}}"
    project.write({"buildpy.yaml": f"project: {{default_archs: gfx90a}}\n{recipe}", "a.c": "", "k.hip": ""}).configure()
    assert project.compiled() == ["a.c"]
    if "another" in how:
        tools = Project(tmp_path / "more")
        project.env["PATH"] += f":{tools.root}"
    script(tools, "hipcc", f'PATH={os.environ["PATH"]} exec {need("hipcc")} "$@"')
    assert project.compiled() == ["k.hip"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "keys", "side"),
    [
        ("main.c", "c_flags: [-g, -gsplit-dwarf]", "obj/*.dwo"),
        ("main.c", "c_flags: --coverage, link_flags: --coverage", "obj/*.gcno"),
        ("main.cu", "cuda_flags: --keep", "obj/**/main.cpp4.ii"),
    ],
)
def test_side_files_stay_in_step_with_their_object(project, source, keys, side):
    def holds(name):
        (path,) = project.out.glob(side)
        return f"only_in_{name}".encode() in path.read_bytes()

    need("nvcc" if source.endswith(".cu") else "gcc")
    project.write((APP % keys).replace("main.c", source)).write({source: MAIN}).configure("--archs", "80")
    for name in "aba":
        project.write({source: f"int only_in_{name}(void) {{ return 0; }}\n{MAIN}"}).rebuild()
        assert holds(name)
    project.run("app")  # it may write a profile beside them
    assert project.rebuild() == []
    next(project.out.glob(side)).unlink()
    assert project.compiled() == [source] and holds("a")


@pytest.mark.slow
@pytest.mark.parametrize("cache", ["none", "ccache"])
def test_a_profile_is_found_and_a_new_one_is_used(project, tmp_path, cache):
    project.env["CCACHE_DIR"] = str(tmp_path / "cc")
    project.write({"buildpy.yaml": APP % "", "main.c": "int main(int n, char** v) { return n > 1 && *v[1]; }"})
    project.build(
        "-DCMAKE_C_FLAGS=-fprofile-generate", "--compiler-launcher", cache if cache == "none" else need(cache)
    )
    trainer = project.root / "trainer"
    run("cp", project.out / "bin/app", trainer)
    run(trainer)
    project.build("-DCMAKE_C_FLAGS=-fprofile-use -fprofile-correction -Werror=missing-profile")
    run(trainer, "x", status=1)
    assert project.compiled() == ["main.c"]


def test_a_data_file_that_becomes_a_program_is_copied_again(project):
    project.write({"buildpy.yaml": "targets: {t: {kind: test, run: [sh, -c, test -x tool], data: tool}}", "tool": ""})
    project.buildpy("test", status=1)
    (project.root / "tool").chmod(0o755)
    project.buildpy("test")


@pytest.mark.slow
def test_a_damaged_record_runs_its_step_again(project):
    """Seeded damage to each file of the check, both before and after the logs are read."""
    dice = random.Random(1)
    project.write(APP % "include_dirs: [a, b]").write({"main.c": f"#include <v.h>\n{RETURNS}", "b/v.h": "#define V 0"})
    project.build()
    names = [".ninja_deps", *(f".buildpy/{name}" for name in ("seen/*", "records", "stamps", "digests", "variables"))]
    for number, (name, how) in enumerate(((name, how) for name in names for how in ("cut", "zeroed", "gone")), 1):
        project.write({"b/v.h": f"#define V {number}"}).ninja()
        if "seen" not in name and dice.random() < 0.5:
            project.ninja()
        for path in list(project.out.glob(name)):
            data = path.read_bytes()
            start, end = sorted(dice.sample(range(len(data)), 2))
            path.write_bytes(data[:start] + (bytes(end - start) + data[end:] if how == "zeroed" else b""))
            path.unlink() if how == "gone" else None
        gives(project.write({"a/v.h": f"#define V {100 + number}"}), 100 + number)
        gives(project.write({"a/v.h": None}), number)


@pytest.mark.slow
@pytest.mark.parametrize("cache", ["ccache", "sccache"])
@pytest.mark.parametrize("way", ["embedded", "bitcode"])
def test_a_cache_follows_a_binary_file_that_a_compile_reads(project, tmp_path, request, way, cache):
    project.env |= {"CCACHE_DIR": str(tmp_path / "cc"), "CCACHE_SLOPPINESS": "include_file_mtime,include_file_ctime"}
    project.env |= request.getfixturevalue("sccache") if cache == "sccache" else {}
    sources = {
        "embedded": 'char v[] = {\n#embed "v.bin"\n};\nint main(void) { return v[4]; }',
        "bitcode": "int v(void);\nint main(void) { return v(); }",
    }
    flags = "-w" if way == "embedded" else "[-Xclang, -mlink-builtin-bitcode, -Xclang, ../v]"
    project.write({"buildpy.yaml": APP % f"c_flags: {flags}", "main.c": sources[way]})
    project.configure("--cc", need("clang-19"), "--compiler-launcher", need(cache))
    for number in (1, 2):
        project.write({"v.bin": b"\x7fELF" + bytes([number]), "v.c": f"int v(void) {{ return {number}; }}"})
        run("clang-19", "-O1", "-c", "-emit-llvm", "v.c", "-o", "v", cwd=project.root)
        gives(project, number)


@pytest.mark.slow
def test_a_cmake_package_beside_a_folder_that_joins_the_path_is_found(project, tmp_path):
    need("cmake")
    late = "  late: {kind: external, required: false, find: {cmake: late}}"
    project.write({"buildpy.yaml": APP % "optional_deps: late" + late, "main.c": MAIN}).build()
    Project(tmp_path).write(FOUND_LATER["cmake"][1] | {"prefix/bin/tool": ""})
    project.env["PATH"] = f"{os.environ['PATH']}:{tmp_path}/prefix/bin"
    project.rebuild()
    assert project.plan()["targets"]["late"]["status"] == "built"


@pytest.mark.parametrize("cache", ["none", "ccache"])
def test_a_compile_follows_a_variable_that_the_script_around_its_compiler_names(project, tmp_path, cache):
    project.env["CCACHE_DIR"] = str(tmp_path / "cc")
    compiler = script(project, "gcc", f'exec {need("gcc")} $MORE_FLAGS "$@"')
    project.write({"buildpy.yaml": APP % "", "main.c": MAIN})
    project.build("--cc", compiler, "--compiler-launcher", cache if cache == "none" else need(cache))
    project.env["MORE_FLAGS"] = "-Wa,--defsym,from_the_variable=1"
    assert project.compiled() == ["main.c"] and b"from_the_variable" in (project.out / "bin/app").read_bytes()
