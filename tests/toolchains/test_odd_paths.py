"""A checkout below a folder with an unusual name, and the build folder outside it."""

import os

import pytest
from machine import need
from project import Project, run

COMPILERS = {
    "gcc": ("g++", "cpp", []),
    "clang": ("clang++-19", "cpp", ["--cxx", "clang++-19"]),
    "nvcc": ("nvcc", "cu", ["--archs", "80"]),
    "nvcc with ccache": ("ccache", "cu", ["--archs", "80", "--compiler-launcher", "ccache"]),
    "hipcc": ("hipcc", "hip", ["--archs", "gfx90a"]),
}


def below(folder, tmp_path, ending, ninja):
    project = Project(tmp_path / folder / "project", tmp_path / "out")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/ninja").symlink_to(ninja)
    project.env = {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}", "CCACHE_DIR": str(tmp_path / "ccache")}
    project.write(f"targets: {{m: {{kind: executable, sources: m.{ending}, include_dirs: include}}}}")
    return project.write({f"m.{ending}": '#include "n.h"\nint main() { return N; }', "include/n.h": "#define N 1"})


def is_tracked(project, *args):
    project.build(*args)
    project.run("m", status=1)
    assert len(project.write({"include/n.h": "#define N 2"}).compiled()) == 1
    project.run("m", status=2)


def ninja_of(version):
    for program in (need("ninja"), need("system ninja")):
        if run(program, "--version").startswith(version):
            return program
    return need(f"ninja {version}")


@pytest.mark.slow
@pytest.mark.parametrize("compiler", COMPILERS)
def test_the_newer_ninja_tracks_headers_below_a_hash_and_an_ampersand(tmp_path, compiler):
    tool, ending, args = COMPILERS[compiler]
    need(tool)
    is_tracked(below("r&d #1?", tmp_path, ending, ninja_of("1.13")), *args)


@pytest.mark.slow
@pytest.mark.parametrize(("folder", "compiler"), [("c#$x", "gcc"), ("c#", "nvcc"), ("r&d", "hipcc")])
def test_an_older_ninja_tracks_what_it_can(tmp_path, folder, compiler):
    tool, ending, args = COMPILERS[compiler]
    need(tool)
    is_tracked(below(folder, tmp_path, ending, ninja_of("1.11")), *args)


def test_an_older_ninja_is_refused_for_an_ampersand_also_after_the_configure(tmp_path):
    project = below("r&d", tmp_path, "cpp", ninja_of("1.11"))
    assert "ninja 1.11 " in project.configure(status=2)
    older, project.env = project.env, {"PATH": f"{os.path.dirname(ninja_of('1.13'))}:{os.environ['PATH']}"}
    project.configure()
    project.env = older
    assert "ninja_required_version" in project.ninja(status=1)
