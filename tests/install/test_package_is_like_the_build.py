"""A program gets from an installed package what it gets from the same targets in the build."""

import json
import random
import shlex

import pytest
from machine import need
from project import Project, run

MAIN = """
    #include <stdio.h>
    #ifndef LEVEL
    #define LEVEL 0
    #endif
    int TOP(void);
    int main(void) { return printf("level %d, sum %d\\n", LEVEL, TOP()) < 0; }
"""


def random_libraries(rng):
    """A chain, so that no two deps are rivals for LEVEL, with some more edges. Each calls all those that it links."""
    targets, files, is_unbroken = {}, {}, True
    for at in range(4):
        name, kind = f"l{at}", rng.choice(["static_library", "static_library", "shared_library"])
        deps = [f"l{it}" for it in range(at) if it == at - 1 or (is_unbroken and rng.random() < 0.3)]
        public = {"deps": deps} if rng.random() < 0.85 else {}
        is_unbroken &= bool(public)
        public |= {"defines": {"LEVEL": rng.randint(1, 9)}} if rng.random() < 0.7 else {}
        targets[name] = {"kind": kind, "sources": [f"{name}.c"], "deps": deps, "public": public, "install": True}
        calls = "".join(f"int {it}(void); sum += {it}();" for it in deps)
        files[f"{name}.c"] = f"int {name}(void) {{ int sum = 1; {calls} return sum; }}"
        if kind == "static_library" and rng.random() < 0.6:
            targets[name] |= {"whole_archive": True, "sources": [f"{name}.c", f"start{at}.c"]}
            files[f"start{at}.c"] = (
                f'int puts(const char*); __attribute__((constructor)) static void f() {{ puts("{name}"); }}'
            )
    return targets, files


def outputs(project, tmp_path, top):
    """Of the program in the build, and of those that use the CMake package and the .pc file."""
    project.configure()
    project.ninja()
    project.buildpy("install", "--prefix", prefix := tmp_path / "prefix")
    script = f"""cmake_minimum_required(VERSION 3.18)
        project(user C)
        find_package(p REQUIRED)
        add_executable(by_cmake {project.root}/main.c)
        target_link_libraries(by_cmake p::{top})
    """
    user = Project(tmp_path / "user").write({"CMakeLists.txt": script}).root
    run(need("cmake"), "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}", ".", cwd=user)
    assert "redefined" not in run("ninja", cwd=user)
    flags = shlex.split(run(need("pkg-config"), "--cflags", "--libs", f"{prefix}/lib/pkgconfig/p-{top}.pc"))
    run("cc", "-Werror", project.root / "main.c", *flags, f"-Wl,-rpath,{prefix}/lib", "-o", user / "by_pc")
    return [sorted(it.splitlines()) for it in (project.run("main"), run(user / "by_cmake"), run(user / "by_pc"))]


def recipe(targets, top):
    main = {"kind": "executable", "sources": "main.c", "deps": top}
    return {
        "buildpy.yaml": json.dumps({"project": {"name": "p"}, "targets": targets | {"main": main}}),
        "main.c": MAIN.replace("TOP", top),
    }


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
def test_macros_and_start_up_code_of_random_libraries(project, tmp_path, seed):
    targets, files = random_libraries(random.Random(seed))
    in_build, *installed = outputs(project.write(files | recipe(targets, "l3")), tmp_path, "l3")
    assert installed == [in_build] * 2


@pytest.mark.parametrize("how", ["public", "interface"])
def test_a_whole_archive_behind_a_shared_library_starts_once(project, tmp_path, how):
    targets = {
        "start": {
            "kind": "static_library",
            "sources": "start.c",
            "whole_archive": True,
            "public": {"defines": "LEVEL=1"},
        },
        "top": {
            "kind": "shared_library",
            "sources": "top.c",
            how: {"deps": "start", "defines": "LEVEL=2"},
            "install": True,
        },
    }
    start = 'int puts(const char*); __attribute__((constructor)) static void f() { puts("started"); }'
    project.write({"start.c": start, "top.c": "int top(void) { return 3; }", **recipe(targets, "top")})
    assert outputs(project, tmp_path, "top") == [["level 2, sum 3", "started"]] * 3


@pytest.mark.parametrize(
    "keys",
    [
        {"deps": "upper"},
        {"libs": "v/libupper.a", "deps": "lower"},
        {"deps": ["alone", "lower"], "public": {"deps": "lower"}},
    ],
    ids=str,
)
def test_a_prebuilt_archive_comes_before_what_it_needs(project, tmp_path, keys):
    upper = {"kind": "external", "find": {"path": "v", "public": {"libs": "libupper.a"}}}
    targets = {
        "lower": {"kind": "static_library", "sources": "lower.c"},
        "upper": upper | {"deps": "lower"},
        "alone": upper,
        "top": {"kind": "static_library", "sources": "top.c", "install": True, **keys},
    }
    calls = "int %s(void); int %s(void) { return %s() + 1; }"
    project.write({"v/upper.c": calls % ("lower", "upper", "lower"), "top.c": calls % ("upper", "top", "upper")})
    project.write({"lower.c": "int lower(void) { return 1; }", **recipe(targets, "top")})
    run("sh", "-c", "cc -fPIC -c upper.c && ar rc libupper.a upper.o", cwd=project.root / "v")
    assert outputs(project, tmp_path, "top") == [["level 0, sum 3"]] * 3
