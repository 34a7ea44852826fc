import os
import signal
import subprocess
import sysconfig

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("project", "planning", "python_package")

from machine import need  # noqa: E402
from project import Project  # noqa: E402
from servers import free_port  # noqa: E402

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
    *(f"CMAKE_{language}_COMPILER_LAUNCHER" for language in ("C", "CXX", "CUDA", "HIP")),
    "NVCC_PREPEND_FLAGS",
    "NINJA_STATUS",
    "MAKEFLAGS",
    "MAX_JOBS",
    "TORCH_CUDA_ARCH_LIST",
    "PYTORCH_ROCM_ARCH",
):
    os.environ.pop(name, None)


@pytest.fixture(scope="session", autouse=True)
def shared_cache(tmp_path_factory):
    """As for a user, the watcher is compiled once, and each compiler is hashed once."""
    cache = tmp_path_factory.mktemp("cache")
    os.environ["BUILDPY_CACHE_DIR"] = str(cache)
    return [cache / "watcher", cache / "digests"]


@pytest.fixture(scope="session")
def shared_probes():
    return {}


@pytest.fixture
def project(tmp_path, shared_cache, shared_probes):
    made, cache = Project(tmp_path / "project"), tmp_path / "cache"
    cache.mkdir()
    for folder in shared_cache:
        folder.mkdir(exist_ok=True)
        (cache / folder.name).symlink_to(folder)
    made.env["BUILDPY_CACHE_DIR"], made.probes = str(cache), shared_probes
    return made


@pytest.fixture
def sccache(tmp_path):
    need("sccache")
    env = {"SCCACHE_SERVER_PORT": str(free_port()), "SCCACHE_DIR": str(tmp_path / "sccache"), "no_proxy": "127.0.0.1"}
    yield env
    subprocess.run(["sccache", "--stop-server"], env=os.environ | env, capture_output=True)
