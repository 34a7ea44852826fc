"""What belongs to the user stays whole: their repository, the paths that they name, and what they install."""

import hashlib
import io
import os
import shutil
import stat
import sys
import tarfile
import zipfile

import pytest
from machine import need
from project import MAIN, Project, run

USES = "targets:\n  x: {kind: external, find: [{%s, public: {include_dirs: .}}]}\n  app: {kind: executable, sources: a.c, deps: x}"
SOURCE = "#include <x.h>\nint main(void) { return X; }"


@pytest.mark.parametrize("hash_kind", ["sha1", "sha256"])
@pytest.mark.parametrize("rev", ["v1", "HEAD"])
def test_a_fetch_inside_a_git_hook_leaves_the_users_repository_alone(project, tmp_path, hash_kind, rev):
    dep = Project(tmp_path / "dep").write({"x.h": "#define X 0"})
    run("git", "init", "-q", f"--object-format={hash_kind}", dep.root)
    run("git", "tag", "v1", cwd=dep.commit().root)
    rev = rev if rev == "v1" else run("git", "rev-parse", "HEAD", cwd=dep.root).strip()
    project.write({"buildpy.yaml": USES % f"git: 'file://{dep.root}', rev: '{rev}'", "a.c": SOURCE}).commit()
    git = project.root / ".git"
    before = {path: path.read_bytes() for path in git.rglob("*") if path.is_file()}
    project.env |= {
        "GIT_INDEX_FILE": str(git / "index"),
        "GIT_OBJECT_DIRECTORY": str(git / "objects"),
        "GIT_DIR": ".git",
    }
    project.build("--fetch")
    assert {path: path.read_bytes() for path in git.rglob("*") if path.is_file()} == before


def archive(project, path, members):
    """A member is its text, or the place that it leads to in a list."""
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as zipped:
            for name, held in members.items():
                info = zipfile.ZipInfo(name)
                info.external_attr = (stat.S_IFLNK if isinstance(held, list) else stat.S_IFREG) << 16
                zipped.writestr(info, "".join(held))
    else:
        with tarfile.open(path, "w") as tar:
            for name, held in members.items():
                info = tarfile.TarInfo(name)
                if isinstance(held, list):
                    info.type, info.linkname = tarfile.SYMTYPE, held[0]
                    tar.addfile(info)
                else:
                    info.size = len(held)
                    tar.addfile(info, io.BytesIO(held.encode()))
    way = f"url: 'file://{path}', sha256: '{hashlib.sha256(path.read_bytes()).hexdigest()}'"
    return project.write({"buildpy.yaml": USES % way, "a.c": SOURCE})


@pytest.mark.parametrize("name", ["x.zip", "x.tar"])
def test_an_archive_keeps_its_links_and_none_leads_outside(project, tmp_path, name):
    archive(project, tmp_path / name, {"top/x.h": ["in/real.h"], "top/in/real.h": "#define X 0"}).build("--fetch")
    outside = tmp_path / "outside"
    outside.mkdir()
    for members in (
        {"away": [str(outside)], "away/x.h": "lost"},
        {"away": [str(outside)], "away/link": ["x"]},
        {"here": ["."], "up": ["here/.."], "x.h": ""},
    ):
        said = archive(project, tmp_path / name, members).configure("--fetch", status=2)
        assert "buildpy.yaml:2:" in said and os.listdir(outside) == []


@pytest.mark.parametrize(
    ("command", "flag", "start"), [("test", "--junit", b"<"), ("report", "-o", b"<"), ("bench", "-o", b"{")]
)
def test_results_are_written_through_links_and_into_pipes(project, tmp_path, command, flag, start):
    project.write("targets: {t: {kind: test, sources: a.c}, b: {kind: benchmark, sources: a.c}}").write({"a.c": MAIN})
    project.buildpy("build")
    real, link, second_name, pipe = (tmp_path / name for name in ("real", "link", "second", "pipe"))
    real.touch(), link.symlink_to(real), second_name.hardlink_to(real), os.mkfifo(pipe)
    reader = os.open(pipe, os.O_RDWR | os.O_NONBLOCK)
    for path in (link, second_name):
        real.write_text("old")
        project.buildpy(command, flag, path)
        assert real.read_bytes().startswith(start) and path.samefile(real)
    project.buildpy(command, flag, pipe)
    assert pipe.is_fifo() and os.read(reader, 1) == start
    os.close(reader)
    script = f'echo earlier > "$0"; {sys.executable} -m buildpy {command} {flag} /dev/stdout >> "$0"'
    run("sh", "-c", script, real, cwd=project.out)
    first, _, result = real.read_bytes().partition(b"\n")
    assert first == b"earlier" and result.startswith(start) and result.strip().endswith((b">", b"}"))
    assert "'/dev/full'" in project.buildpy(command, flag, "/dev/full", status=1)


@pytest.mark.parametrize("soname", [["-Wl,-soname,libv.so.1"], []], ids=["versioned", "with no soname"])
def test_an_install_takes_the_projects_prebuilt_libraries_and_no_path_into_the_checkout(project, tmp_path, soname):
    recipe = """
        targets:
          core: {kind: shared_library, sources: core.c, libs: third/libv.so}
          app: {kind: executable, sources: app.c, deps: core, install: true}
    """
    files = {"third/w.c": "int w(void) { return 4; }", "third/v.c": "int w(void);\nint v(void) { return w(); }"}
    files |= {
        "core.c": "int v(void);\nint core(void) { return v(); }",
        "app.c": "int core(void);\nint main(void) { return core(); }",
    }
    third = project.write(recipe).write(files).root / "third"
    run(need("gcc"), "-shared", "-fPIC", "w.c", "-o", "libw.so", cwd=third)
    run("gcc", "-shared", "-fPIC", "v.c", "-L.", "-lw", "-Wl,-rpath,$ORIGIN", *soname, "-o", "libv.so.1", cwd=third)
    project.link({"third/libv.so": "libv.so.1"}).build()
    project.run("app", status=4)
    project.buildpy("install", "--prefix", tmp_path / "prefix")
    assert "Installed" not in project.buildpy("install", "--prefix", tmp_path / "prefix")
    shutil.rmtree(project.root)
    moved = (tmp_path / "prefix").rename(tmp_path / "moved")
    run(moved / "bin/app", status=4)
    assert [path for path in moved.glob("*/*") if bytes(project.root) in path.read_bytes()] == []


def test_an_install_takes_what_it_needs_of_a_download(project, tmp_path):
    dep = Project(tmp_path / "dep").write({"include/x.h": "int x(void);", "x.c": "int x(void) { return 7; }"})
    run("cc", "-shared", "-Wl,-soname,libx.so", "x.c", "-o", "libx.so", cwd=dep.root)
    run("git", "tag", "v1", cwd=dep.commit().root)
    project.env["BUILDPY_CACHE_DIR"] = str(cache := tmp_path / "own-cache")
    project.write({"a.c": "#include <x.h>\nint main(void) { return x(); }"}).write(f"""
        project: {{name: p}}
        targets:
          x: {{kind: external, find: {{git: '{dep.root}', rev: v1, public: {{include_dirs: include, libs: ./libx.so}}}}}}
          lib: {{kind: header_library, public: {{deps: x}}, install: true}}
          app: {{kind: executable, sources: a.c, deps: lib, install: true}}
    """).configure("--fetch")
    project.buildpy("install", "--prefix", prefix := tmp_path / "prefix")
    shutil.rmtree(cache)
    run(prefix / "bin/app", status=7)
    flags = run(need("pkg-config"), "--cflags", "--libs", "p", env={"PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig"})
    run("cc", project.root / "a.c", *flags.split(), "-o", tmp_path / "user")
