"""The benchmark's projects are the same for all three tools, and it would notice if they were not."""

import pytest
from machine import need
from project import REPOSITORY, Project


@pytest.mark.slow
def test_the_tools_build_the_same_things_and_a_difference_stops_the_run(tmp_path, monkeypatch):
    for tool in ("cmake", "meson", "nvcc"):
        need(tool)
    monkeypatch.syspath_prepend(REPOSITORY)
    from benchmarks import generate, tools, unbuilt

    project = generate.large(20)
    builds = [build.ensure() for build in tools.builds(project.write(tmp_path / "large")).values()]
    assert len(builds[0].work()) == 40 + 20
    tools.check_same(*builds)
    unbuilt.pretend_built(builds[0], project)
    (tmp_path / "large/c0/m1/include/stdio.h").touch()
    assert "m1_1_kernel.cu: c0/m1/include/stdio.h has appeared" in Project(tmp_path, builds[0].folder).buildpy(
        "build", "-n"
    )
    builds[0].options = ["--archs", "80"]
    builds[0].configure()
    with pytest.raises(SystemExit, match="do not build the same things"):
        tools.check_same(*builds)
