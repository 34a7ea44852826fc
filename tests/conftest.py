import os
import shutil
import signal
import sysconfig

import pytest
from hypothesis import HealthCheck, settings

from buildpy.staleness import watcher
from buildpy.store.layout import Layout

pytest.register_assert_rewrite("project", "planning", "python_package")

from project import Project  # noqa: E402

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# A shell starts a background job with Ctrl-C and Ctrl-\ ignored, which the programs under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGQUIT, signal.SIG_DFL)
# The programs of this Python's wheels count even when its environment is not activated.
os.environ["PATH"] += os.pathsep + sysconfig.get_path("scripts")
os.environ["BUILDPY_TRACEBACK"] = "1"  # so that no test takes a crash for an error message
# What a developer's shell sets would otherwise become the settings of every test's build.
for name in (
    "CC",
    "CXX",
    "CUDAARCHS",
    "CFLAGS",
    "CXXFLAGS",
    "CUDAFLAGS",
    "HIPFLAGS",
    "LDFLAGS",
    "NVCC_PREPEND_FLAGS",
    "NINJA_STATUS",
    "MAKEFLAGS",
    "MAX_JOBS",
    "TORCH_CUDA_ARCH_LIST",
    "PYTORCH_ROCM_ARCH",
):
    os.environ.pop(name, None)


@pytest.fixture(scope="session", autouse=True)
def cache_with_watcher(tmp_path_factory):
    """The watcher is compiled once, as it is for a user."""
    cache, out = (tmp_path_factory.mktemp(name) for name in ("cache", "out"))
    os.environ["BUILDPY_CACHE_DIR"] = str(cache)
    (out / ".buildpy").mkdir()
    watcher.provide(Layout(str(out), str(out)), ["cc"])
    return shutil.copytree(cache, tmp_path_factory.mktemp("kept"), dirs_exist_ok=True)


@pytest.fixture
def project(tmp_path, cache_with_watcher):
    made = Project(tmp_path / "project")
    made.env["BUILDPY_CACHE_DIR"] = str(shutil.copytree(cache_with_watcher, tmp_path / "cache"))
    return made
