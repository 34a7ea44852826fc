import os
import re
import sys

import pytest
from machine import need
from project import MAIN, run


def doctor(folder, status=0, **env):
    return run(sys.executable, "-m", "buildpy", "doctor", cwd=folder, status=status, env=env)


@pytest.mark.slow
def test_it_shows_the_compilers_their_archs_and_the_tools(tmp_path):
    need("nvcc"), need("hipcc"), need("ccache")
    report = doctor(tmp_path, CUDA_VISIBLE_DEVICES="", HIP_VISIBLE_DEVICES="")
    assert re.search(r"ok +CUDA +\d+\.\d+.*\n +archs: .*\b80 .*\b90\b", report)
    assert "gfx90a" in report and re.search(r"ok +ninja +1\.", report) and "--compiler-launcher ccache" in report
    assert re.search(r"absent +GPU +none is visible\n +hint: check .*CUDA_VISIBLE_DEVICES", report)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
def test_a_broken_compiler_fails_with_a_way_to_mend_it(project):
    assert re.search(
        r"error +C\+\+ +/bin/false does not work.*\n +hint: .*--cxx", doctor(project.root, 1, CXX="/bin/false")
    )
    project.write({"a.cpp": MAIN}).write("targets: {a: {kind: executable, sources: a.cpp}}")
    project.configure("--nvcc", "/missing/nvcc")
    assert "the CUDA compiler '/missing/nvcc' was not found" in project.buildpy("doctor", status=1)


@pytest.mark.slow
def test_a_device_or_driver_that_does_not_fit_the_compiler_is_an_error(tmp_path):
    need("nvcc")
    (tmp_path / "nvidia-smi").write_text(
        '#!/bin/sh\nif [ $# = 0 ]; then echo "CUDA Version: 11.4"; else echo "0, GPU-1, 3.5, Tesla K40"; fi\n'
    )
    (tmp_path / "nvidia-smi").chmod(0o755)
    report = doctor(tmp_path, 1, PATH=f"{tmp_path}:{os.environ['PATH']}", CUDA_VISIBLE_DEVICES="0")
    assert re.search(r"error +GPU +0: Tesla K40, arch 35, which .* does not support", report)
    assert re.search(r"error +driver +it runs CUDA 11", report)
