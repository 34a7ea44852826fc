"""An installed package names only what is installed, in the folders that the user asks for."""

import re
import shlex
import shutil

import pytest
from machine import need
from project import Project, run

from buildpy.builddir.install import InstallFolders
from buildpy.builddir.settings import Settings

RECIPE = """
    project: {name: demo, version: 1.0.0}
    defaults: {install: true}
    targets:
      tiny: {kind: external, find: {path: vendor, public: {include_dirs: include}}}
      base: {kind: shared_library, sources: base.c, version: 1.0.0, public: {include_dirs: include, deps: tiny}}
      core:
        kind: static_library
        sources: core.c
        link_flags: "-Wl,--dynamic-list=exports/syms.list"
        libs: vendor/libv.so
        public: {deps: base, include_dirs: empty/include}
      tool: {kind: executable, sources: tool.c, deps: base}
      plugin: {kind: shared_library, sources: base.c, install: {to: lib/plugins}}
      notes: {kind: files, sources: notes.txt}
      manual: {kind: files, sources: notes.txt, install: {to: share/doc/demo}}
"""
FILES = {
    "buildpy.yaml": RECIPE,
    "vendor/include/tiny.h": "#define TINY 1",
    "vendor/v.c": "int v(void) { return 2; }",
    "include/base.h": "#include <tiny.h>\nint base(void), core(void);",
    "base.c": "int base(void) { return 4; }",
    "core.c": "#include <base.h>\nint v(void);\nint core(void) { return base() + v(); }",
    "tool.c": "#include <base.h>\nint main(void) { return base(); }",
    "exports/syms.list": "{ core; };",
    "empty/include/.keep": "",
    "notes.txt": "",
}
USER = {
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.18)
        project(user C)
        find_package(demo REQUIRED)
        add_executable(user user.c)
        target_link_libraries(user PRIVATE demo::core)
    """,
    "user.c": "#include <base.h>\nint main(void) { return core() + TINY; }",
}
USUAL = {"BINDIR": "bin", "LIBDIR": "lib", "INCLUDEDIR": "include", "DATADIR": "share", "DOCDIR": "share/doc/demo"}
MOVED = {
    "BINDIR": "tools/x",
    "LIBDIR": "lib/x86_64-linux-gnu",
    "INCLUDEDIR": "inc/v1",
    "DATADIR": "data",
    "DOCDIR": "doc",
}


@pytest.mark.parametrize("folders", [pytest.param(USUAL, marks=pytest.mark.slow), MOVED], ids=["usual", "moved"])
def test_the_tree_serves_both_kinds_of_user_with_the_checkout_gone(project, tmp_path, folders):
    run("cc", "-shared", "-fPIC", "v.c", "-o", "libv.so", cwd=project.write(FILES).root / "vendor")
    given = {**folders, "LIBDIR": f"/opt/demo/{folders['LIBDIR']}", "SYSCONFDIR": "/etc"}
    project.configure("--prefix", "/opt/demo", *(f"-DCMAKE_INSTALL_{name}={to}" for name, to in given.items()))
    project.env["DESTDIR"] = str(tmp_path / "stage")
    project.buildpy("install")
    shutil.rmtree(project.root)
    prefix = (tmp_path / "stage/opt/demo").rename(tmp_path / "moved")
    lib = prefix / folders["LIBDIR"]
    named = [
        "BINDIR/tool",
        "LIBDIR/plugins/libplugin.so",
        "INCLUDEDIR/base.h",
        "DATADIR/demo/notes.txt",
        "DOCDIR/notes.txt",
    ]
    assert all((prefix / re.sub("[A-Z]+", lambda found: folders[found[0]], each)).is_file() for each in named)
    assert {path.name for path in prefix.iterdir()} == {each.split("/")[0] for each in folders.values()}
    run(prefix / folders["BINDIR"] / "tool", status=4)
    user = Project(tmp_path / "user").write(USER)
    flags = run(need("pkg-config"), "--cflags", "--libs", "demo-core", env={"PKG_CONFIG_PATH": f"{lib}/pkgconfig"})
    run("cc", "user.c", *shlex.split(flags), f"-Wl,-rpath,{lib}", "-o", "by_hand", cwd=user.root)
    run(user.root / "by_hand", status=7)
    run(need("cmake"), "-GNinja", "-S", user.root, "-B", user.out, f"-Ddemo_DIR={lib}/cmake/demo")
    user.ninja()
    run(user.out / "user", status=7)


@pytest.mark.parametrize(
    "keys",
    [
        "public: {c_flags: '-I${{ source_dir }}/api'}",
        "public: {host_flags: [-include, '${{ source_dir }}/api/k.h']}",
        """public: {defines: {KERNELS: '"${{ source_dir }}/api"'}}""",
        "link_flags: '-L${{ build_dir }}/lib'",
    ],
)
def test_a_flag_that_would_lead_users_into_the_checkout_is_refused(project, tmp_path, keys):
    project.write(
        f"project: {{name: p}}\ntargets: {{k: {{kind: static_library, sources: k.c, install: true, {keys}}}}}"
    )
    project.write({"k.c": "", "api/k.h": ""}).configure()
    assert "which is not installed" in project.buildpy("install", "--prefix", tmp_path / "prefix", status=2)
    assert not (tmp_path / "prefix").exists()


@pytest.mark.parametrize("folder", ["/elsewhere/lib", "../lib"])
def test_a_folder_outside_the_prefix_is_refused(project, folder):
    project.write({"k.c": ""}).write(
        "project: {name: p}\ntargets: {k: {kind: static_library, sources: k.c, install: true}}"
    )
    assert "the prefix" in project.configure(f"-DCMAKE_INSTALL_LIBDIR={folder}", status=2)


def test_settings_and_state_may_go_outside_the_prefix(project, tmp_path):
    project.write({"p.conf": "", "a.c": "#include <stdio.h>\nint main(void) { puts(ETC); }"}).write("""
        targets:
          conf: {kind: files, sources: p.conf, install: {to: etc/p, folders: var/log/p, links: {etc/q: p/p.conf}}}
          a: {kind: executable, sources: a.c, install: true, defines: {ETC: '"${{ installed("etc/p") }}"'}}
    """)
    project.configure("--prefix", "/usr", "-DCMAKE_INSTALL_SYSCONFDIR=/etc", "-DCMAKE_INSTALL_LOCALSTATEDIR=/var")
    project.env["DESTDIR"] = str(stage := tmp_path / "stage")
    assert f"Installed {stage}/etc/p/p.conf" in project.buildpy("install")
    assert (stage / "etc/q").resolve() == stage / "etc/p/p.conf" and (stage / "var/log/p").is_dir()
    assert run(stage / "usr/bin/a").strip() == "/etc/p" and not (stage / "usr/etc").exists()
    project.write("targets: {a: {kind: executable, sources: a.c, install: {to: etc/p}}}")
    assert "outside the prefix" in project.configure(status=2)


@pytest.mark.slow
def test_a_user_of_an_lto_library_gets_the_flag_for_its_device_link(project, tmp_path):
    nvcc = need("nvcc 12")
    project.write(
        "project: {name: dev}\ntargets: {math: {kind: static_library, sources: f.cu, lto: true, install: true}}"
    )
    project.write({"f.cu": "__device__ int f(int x) { return x + 1; }"}).configure("--archs", "80", "--nvcc", nvcc)
    project.buildpy("install", "--prefix", tmp_path / "prefix")
    cmake = """
        cmake_minimum_required(VERSION 3.18)
        project(user CXX CUDA)
        find_package(dev REQUIRED)
        add_executable(user main.cu)
        set_target_properties(user PROPERTIES CUDA_SEPARABLE_COMPILATION ON)
        target_link_libraries(user PRIVATE dev::math)
    """
    source = "__device__ int f(int);\n__global__ void k(int* p) { *p = f(*p); }\nint main() {}"
    user = Project(tmp_path / "user").write({"CMakeLists.txt": cmake, "main.cu": source})
    defines = [
        f"-DCMAKE_PREFIX_PATH={tmp_path}/prefix",
        f"-DCMAKE_CUDA_COMPILER={nvcc}",
        "-DCMAKE_CUDA_ARCHITECTURES=80-real",
    ]
    run(need("cmake"), "-GNinja", "-S", user.root, "-B", user.out, *defines, "-DCMAKE_CUDA_HOST_COMPILER=/usr/bin/g++")
    user.ninja()
    assert "device_link_flags=-dlto" in (tmp_path / "prefix/lib/pkgconfig/dev.pc").read_text()


def test_exclude_and_mode_reach_headers(project):
    project.write(
        {
            f"{name}.h": ""
            for name in ("one/include/a", "one/include/detail/b", "two/include/c", "two/include/d", "three/include/e")
        }
    ).write("""
        project: {name: demo}
        targets:
          one: {kind: header_library, headers: "one/include/**", exclude: one/include/detail, install: {mode: 444}}
          two: {kind: header_library, public: {include_dirs: two/include}, exclude: two/include/d.h, install: {mode: 640}}
          three: {kind: header_library, headers: three/include/e.h, check_headers: "**/*.h", exclude: three/include/e.h, install: true}
    """).configure()
    project.buildpy("install", "--prefix", prefix := project.root.parent / "prefix")
    assert {path.name: path.stat().st_mode & 0o777 for path in prefix.rglob("*.h")} == {
        "a.h": 0o444,
        "c.h": 0o640,
        "e.h": 0o644,
    }


def test_an_empty_folder_is_not_made_behind_a_link_that_leaves_the_prefix(project, tmp_path):
    project.write({"notes.txt": ""}).link({"prefix/var": tmp_path})
    project.write("targets: {notes: {kind: files, sources: notes.txt, install: {folders: var/log}}}").configure()
    assert "leads outside the prefix" in project.buildpy("install", "--prefix", project.root / "prefix", status=2)
    assert not (tmp_path / "log").exists() and not (project.root / "prefix/share").exists()


@pytest.mark.parametrize(
    "keys",
    [
        'link_flags: "-L${{ source_dir }}/vendor", libs: w',
        'link_flags: ["-L${{ source_dir }}/vendor", -lw]',
        'link_flags: "${{ source_dir }}/vendor/libw.so"',
        "libs: vendor/libw.so",
    ],
)
def test_a_prebuilt_library_of_the_project_is_installed_however_the_link_names_it(project, tmp_path, keys):
    project.write({"vendor/w.c": "int w(void) { return 4; }", "a.c": "int w(void); int main(void) { return w(); }"})
    run("cc", "-shared", "-fPIC", "w.c", "-o", "libw.so", "-Wl,-soname,libw.so", cwd=project.root / "vendor")
    project.write(f"targets: {{a: {{kind: executable, sources: a.c, install: true, {keys}}}}}").configure()
    project.buildpy("install", "--prefix", tmp_path / "to")
    (project.root / "vendor/libw.so").unlink()
    run(tmp_path / "to/bin/a", status=4)


def test_the_folder_for_data_outranks_the_root_of_data(project, tmp_path):
    project.write({"a.txt": "", "a.1": ""}).write("""
        project: {name: p}
        targets:
          data: {kind: files, sources: a.txt, install: true}
          manual: {kind: files, sources: a.1, install: {to: share/man/man1}}
    """).configure("-DCMAKE_INSTALL_DATADIR=dd", "-DCMAKE_INSTALL_DATAROOTDIR=rr")
    project.buildpy("install", "--prefix", tmp_path / "to")
    assert (tmp_path / "to/dd/p/a.txt").exists() and (tmp_path / "to/rr/man/man1/a.1").exists()


def test_a_prebuilt_library_that_only_names_other_files_brings_them_or_is_refused(project, tmp_path):
    project.write({"vendor/w.c": "int w(void) { return 4; }", "a.c": "int w(void); int main(void) { return w(); }"})
    script = "cc -fPIC -c w.c && cc -shared w.o -o libw.so.1 -Wl,-soname,libw.so.1 && ar rcT libw.a w.o"
    run("sh", "-c", f"{script} && echo 'INPUT(libw.so.1)' > libw.so", cwd=project.root / "vendor")
    project.write("targets: {a: {kind: executable, sources: a.c, install: true, libs: vendor/libw.so}}").configure()
    project.buildpy("install", "--prefix", tmp_path / "to")
    assert (tmp_path / "to/lib/libw.so.1").exists()
    project.write("targets: {a: {kind: static_library, sources: a.c, install: true, libs: vendor/libw.a}}").configure()
    assert "is a thin archive" in project.buildpy("install", "--prefix", tmp_path / "other", status=2)


@pytest.mark.parametrize("is_used", [True, False])
def test_a_path_of_one_prefix_is_not_installed_into_another(project, tmp_path, is_used):
    project.write({"a.c": "#include <stdio.h>\nint main(void) { %s; }" % ("puts(DATA)" * is_used)}).write("""
        targets:
          a: {kind: executable, sources: a.c, defines: {DATA: '"${{ installed("share/a") }}"'}, install: true}
    """).configure("--prefix", tmp_path / "first")
    said = project.buildpy("install", "--prefix", tmp_path / "second", status=2 * is_used)
    assert (f"bin/a holds {tmp_path}/first/share/a" in said) is is_used is not (tmp_path / "second/bin/a").exists()
    project.buildpy("install")


OWN_CONFIG = """
    @PACKAGE_INIT@
    get_filename_component(top "${CMAKE_CURRENT_LIST_DIR}/../../../" ABSOLUTE)
    set(file libk.a)
    set_and_check(a "${PACKAGE_PREFIX_DIR}/lib/${file}")
    set_and_check(b "${top}/include/k.h")
    set_and_check(c "${CMAKE_CURRENT_LIST_DIR}/../../../include/k.h")
    set_and_check(d "${CMAKE_CURRENT_LIST_DIR}/../../libk.a")
    set_and_check(e "${top}/lib/systemd/system/k.service")
    get_filename_component(here "${CMAKE_CURRENT_LIST_FILE}" PATH)
    set_and_check(f "${here}/../../../include/k.h")
    get_filename_component(up "${here}" DIRECTORY)
    cmake_path(GET up PARENT_PATH up)
    set_and_check(g "${up}/libk.a")
    get_filename_component(up ${up} PATH)
    set(root ${up})
    set_and_check(h "${root}/include/k.h")
    set_and_check(i "${root}/lib/python3/dist-packages/k.service")
    include("${here}/more.cmake")
    set(p_DIR "${CMAKE_CURRENT_LIST_DIR}")
    set_and_check(l "${p_DIR}/../../../include/k.h")
    set(up /usr)
    set_and_check(j "${up}/include")
"""


@pytest.mark.parametrize("libdir", ["lib", "lib64", "lib/x86_64-linux-gnu", "."])
def test_a_config_file_of_the_projects_own_follows_the_folders(project, tmp_path, libdir):
    project.write({"more.cmake": 'set_and_check(k "${root}/lib/libk.a")'})
    project.write({"pConfig.cmake.in": OWN_CONFIG, "k.c": "int k;", "include/k.h": "", "k.service": ""}).write("""
        project: {name: p}
        targets:
          k: {kind: static_library, sources: k.c, install: true, public: {include_dirs: include}}
          unit: {kind: files, sources: k.service, install: {to: lib/systemd/system}}
          module: {kind: files, sources: k.service, install: {to: lib/python3/dist-packages}}
          more: {kind: files, sources: more.cmake, install: {to: lib/cmake/p}}
          config:
            kind: command
            render: pConfig.cmake.in
            syntax: cmake_at_only
            outputs: pConfig.cmake
            install: {to: lib/cmake/p}
    """).configure(f"-DCMAKE_INSTALL_LIBDIR={libdir}", "-DCMAKE_INSTALL_INCLUDEDIR=inc/v1")
    project.buildpy("install", "--prefix", tmp_path / "to")
    run(need("cmake"), "-P", tmp_path / "to" / libdir / "cmake/p/pConfig.cmake")
    assert (tmp_path / "to/lib/systemd/system/k.service").exists()


@pytest.mark.parametrize("soname", ["libx.so", "libx.so.1", ""])
def test_a_shared_library_that_a_command_makes_is_installed_by_the_name_that_loads_it(project, tmp_path, soname):
    script = f"""cd "$2"; cc -shared -fPIC "$1" -o libx.so.1 {f"-Wl,-soname,{soname}" * bool(soname)}
        ln -sf libx.so.1 libx.so"""
    project.write({"make.sh": script, "x.c": "int x(void) { return 3; }"})
    project.write({"app.c": "int x(void);\nint main(void) { return x(); }"}).write("""
        targets:
          g:
            kind: command
            run: [sh, make.sh, "${{ source_dir }}/x.c", "${{ gen_dir }}"]
            outputs: [libx.so, libx.so.1]
          app: {kind: executable, sources: app.c, deps: g, libs: "${{ build_dir }}/gen/g/libx.so", install: true}
    """).configure()
    said = project.buildpy("install", "--prefix", tmp_path / "to", status=0 if soname else 2)
    if soname:
        shutil.rmtree(project.root)
        run(tmp_path / "to/bin/app", status=3)
    else:
        assert "has no SONAME" in said


@pytest.mark.parametrize("written", ["lib", "lib64", "lib/x86_64-linux-gnu"])
@pytest.mark.parametrize("asked", ["", "lib", "lib64", "lib/x86_64-linux-gnu"])
def test_the_folder_for_libraries_moves_under_any_of_its_names(written, asked):
    folders = InstallFolders.of(Settings(install_folders={"lib": asked, "bin": "tools"} if asked else {"bin": "tools"}))
    assert folders(f"{written}/plugins/a.so") == f"{asked or written}/plugins/a.so"
    assert folders(f"{written}/python3.12/site-packages/a.py") == f"{written}/python3.12/site-packages/a.py"
