"""Whole manifests of small projects, so that a review shows what a change does to commands.

After a change that is meant, `BUILDPY_UPDATE_GOLDEN=1 pytest tests/ninja/test_golden.py` writes golden/ again.
"""

import os
import re

import pytest
from planning import plan
from project import REPOSITORY, run

CASES = {
    "host": (
        """
        targets:
          tables: {kind: command, run: [maker, "${{ outputs }}"], outputs: [tables.h, tables.c], deps: maker}
          maker: {kind: executable, sources: maker.c, pic: false}
          plugins: {kind: static_library, sources: plugin.cpp, whole_archive: true}
          core:
            kind: shared_library
            sources: core.cpp
            deps: [tables, plugins, threads]
            version: 1.2.0
            embed: logo.png
            link_flags: ["-Wl,--version-script=exports"]
            public: {include_dirs: include, std: c++20, defines: {GREETING: '"a $b"'}}
            install: true
          unit.core: {kind: test, sources: test.cpp, deps: core, libs: m}
          never: {kind: executable, sources: test.cpp, when: false}
        """,
        ["maker.c", "plugin.cpp", "core.cpp", "test.cpp", "logo.png", "exports"],
        {},
    ),
    "cuda": (
        """
        targets:
          cubins: {kind: device_binary, sources: scale.cu, archs: [120]}
          kernels:
            kind: static_library
            rdc: true
            sources: [gemm.cu, {files: tma.cu, archs: [90a], memory: 6G}]
            defines: {SHAPE: "1,2"}
            host_flags: -Wall
            cuda_flags: -lineinfo
            install: true
          app: {kind: executable, sources: main.cpp, deps: [kernels, cubins, "cuda::runtime"], cuda_runtime: shared}
        """,
        ["scale.cu", "gemm.cu", "tma.cu", "main.cpp"],
        {"archs": "80,90,120+ptx", "compiler_launcher": "/usr/bin/env"},
    ),
    "hip": (
        """
        targets:
          objects: {kind: device_binary, sources: scale.hip}
          kernels: {kind: static_library, rdc: true, sources: gemm.hip, host_flags: -Wall}
          app: {kind: executable, sources: {files: main.cpp, language: hip}, deps: kernels}
        """,
        ["scale.hip", "gemm.hip", "main.cpp"],
        {"archs": "gfx90a:xnack+,gfx11-generic", "build_type": "debug"},
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_the_manifest_is_as_expected(name, tmp_path):
    recipe, files, request = CASES[name]
    written = plan(recipe, files, memory="8G", **request).manifest
    written = re.sub(r"(?m)^(buildpy|quick_check) = .*$", r"\1 = \1", written)  # those start this machine's Python
    golden = REPOSITORY / "tests/ninja/golden" / f"{name}.ninja"
    if os.environ.get("BUILDPY_UPDATE_GOLDEN"):
        golden.write_text(written)
    assert written == golden.read_text()
    assert "all: phony" in run("ninja", "-f", golden, "-t", "targets", "all", cwd=tmp_path)
