"""A public `std` raises a compile's standard, and never lowers it."""

import os

import pytest
from machine import need
from planning import plan
from project import run

from buildpy.toolchains import standards
from buildpy.toolchains.base import Search
from buildpy.toolchains.hip.compiler import Hip


@pytest.mark.parametrize(
    ("source", "own", "public", "given", "expected"),
    [
        ("a.cpp", "", "c++11", "", []),
        ("a.cu", "", "c++14", "", []),
        ("a.hip", "", "c++14", "", []),
        ("a.c", "", "c99", "", []),
        ("a.cpp", "", "c++17", "", ["-std=c++17"]),
        ("a.cu", "", "c++20", "", ["-std=c++20"]),
        ("a.c", "", "c++20", "", []),
        ("a.cpp", "c++11", "c++14", "", ["-std=c++14"]),
        ("a.cpp", "c++14", "c++11", "", ["-std=c++14"]),
        ("a.cpp", "gnu++2b", "c++20", "", ["-std=gnu++2b"]),
        ("a.cpp", "", "c++17", "-std=c++20", ["-std=c++20"]),
        ("a.cpp", "", "c++14", "-std=c++11", ["-std=c++14"]),
        ("a.cpp", "", "c++14", "-std=gnu++11", ["-std=gnu++14"]),
        ("a.cpp", "", "c++14", "-ansi", ["-std=c++14"]),
        ("a.cpp", "gnu++17", "c++20", "", ["-std=gnu++20"]),
        ("a.c", "gnu99", "c11", "", ["-std=gnu11"]),
    ],
)
def test_the_standard_of_a_user(source, own, public, given, expected):
    recipe = f"""
        targets:
          dep: {{kind: header_library, public: {{std: {public}}}}}
          k: {{kind: static_library, sources: {source}, deps: dep, std: [{own}]}}
    """
    planned = plan(recipe, [source], archs="80,gfx90a", build_type="release", defines=[f"CMAKE_CXX_FLAGS={given}"])
    assert [flag for flag in planned.flags(source) if flag.startswith(("-std=", "-ansi"))] == expected


@pytest.mark.parametrize(
    ("language", "standard", "year"),
    [("c++", "c++98", 1998), ("c++", "c++14", 2014), ("c++", "c++2b", 2023), ("c", "c89", 1989), ("c", "c17", 2017)],
)
def test_a_compilers_default_is_read_from_its_macros(language, standard, year):
    macros = run(need("gcc"), "-x", language, f"-std={standard}", "-E", "-dM", os.devnull)
    assert standards.default_year(macros) == year


@pytest.mark.slow
def test_hips_default_is_the_one_that_its_compiles_get(project):
    year = Hip.probe(need("hipcc"), Search()).default_std
    project.write({"a.hip": f'static_assert(__cplusplus / 100 == {year}, "");\n'})
    assert "HIP ../a.hip" in project.write("targets: {k: {kind: object_library, sources: a.hip}}").build(
        "--archs", "gfx90a"
    )
