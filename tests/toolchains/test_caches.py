"""ccache, sccache on a real Redis, and sccache-dist on loopback."""

import os
import re
import signal
import subprocess
import time

import pytest
from machine import need
from project import Project, cuda_archs, hip_archs, run
from servers import free_port, sccache_farm, sccache_stats

HOST_ONLY = "#ifndef __CUDA_ARCH__\nint value() { return %d; }\n#endif\n__global__ void k(int* p) { *p = 1; }\n"
DEVICE_ONLY = '#ifdef __HIP_DEVICE_COMPILE__\n#include "device.h"\n#else\n#define TEXT ""\n#endif\n__attribute__((device)) char text[16] = TEXT;\n'
QUICK_HIP = "-DCMAKE_HIP_FLAGS=-nogpuinc"  # each part would spend a second on HIP's headers
FILES = {
    "buildpy.yaml": "targets: {app: {kind: executable, sources: 'src/**', include_dirs: include, defines: {PAIR: 'a,b'}}}",
    "src/main.cpp": "int value(); int main() { return value(); }",
    "src/k.cu": HOST_ONLY % 1,
    "src/a,b c/other.cu": "namespace { __global__ void k() {} }",
    "src/h.hip": DEVICE_ONLY,
    "include/device.h": '#define TEXT "first text"',
}


@pytest.fixture(params=["ccache", "sccache"])
def cache(request, tmp_path):
    """The launcher, its environment, and a function that gives its hits and misses."""
    if request.param == "ccache":
        env = {"CCACHE_DIR": str(tmp_path / "ccache")}

        def counts():
            stats = {name: int(n) for name, n in re.findall(r"(\w+)\t(\d+)", run("ccache", "--print-stats", env=env))}
            return stats["direct_cache_hit"] + stats["preprocessed_cache_hit"], stats["cache_miss"]

        yield need("ccache"), env, counts
        return
    port = free_port()
    redis = subprocess.Popen(
        [need("redis-server"), "--bind", "127.0.0.1", "--port", str(port), "--save", ""], stdout=subprocess.DEVNULL
    )
    try:
        env = request.getfixturevalue("sccache") | {"SCCACHE_REDIS_ENDPOINT": f"tcp://127.0.0.1:{port}"}
        while (
            subprocess.run(["redis-cli", "-p", str(port), "ping"], capture_output=True).returncode
            and redis.poll() is None
        ):
            time.sleep(0.05)
        run("sccache", "--start-server", env=env)
        yield (
            "sccache",
            env,
            lambda: [sum(sccache_stats(env)[kind]["counts"].values()) for kind in ("cache_hits", "cache_misses")],
        )
        assert sccache_stats(env)["requests_not_cacheable"] == 0
        assert int(run("redis-cli", "-p", port, "dbsize")) > 0
    finally:
        redis.terminate()
        redis.wait()


@pytest.mark.slow
@pytest.mark.parametrize(("build_type", "amd"), [("release", ["gfx908", "gfx90a"]), ("relwithdebinfo", ["gfx90a"])])
def test_a_second_checkout_hits_the_cache_and_is_never_stale(tmp_path, cache, build_type, amd):
    launcher, env, counts = cache
    arguments = [
        "--compiler-launcher",
        launcher,
        "--nvcc",
        need("wheel nvcc"),
        "--hipcc",
        need("hipcc"),
        "--archs",
        ",".join(["80", "90", *amd]),
        *([QUICK_HIP] if amd[1:] else []),
    ]
    first, second = Project(tmp_path / "first").write(FILES), Project(tmp_path / "deeper/second one").write(FILES)
    first.env = second.env = env
    time.sleep(1.1)  # the caches do not trust a file as new as the compile
    first.build(*arguments, "--build-type", build_type)
    hits, misses = counts()
    second.build(*arguments, "--build-type", build_type)
    assert misses >= 4 and list(counts()) == [2 * hits + misses, misses]
    second.write({"src/k.cu": HOST_ONLY % 2, "include/device.h": '#define TEXT "second text"'})
    assert second.compiled() == ["h.hip", "k.cu"]
    second.run("app", status=2)
    assert (second.out / "bin/app").read_bytes().count(b"second text") == len(amd)


@pytest.mark.slow
def test_cuda_compiles_are_distributed_and_fall_back_when_the_server_dies(project, tmp_path, sccache):
    with sccache_farm(folder := tmp_path / "dist", sccache) as env:
        project.env = env
        project.write(FILES).env["HIP_DEVICE_LIB_PATH"] = need("device libs")  # on the server, HIP would fail
        compilers = ["--nvcc", need("wheel nvcc"), "--hipcc", need("clang++-19")]
        project.configure("--compiler-launcher", "sccache", *compilers, QUICK_HIP, "--archs", "80,gfx908,gfx90a")
        project.ninja("-j1")  # of two compiles that upload one toolchain at once, sccache may run one locally
        assert project.rebuild() == []
        stats = sccache_stats(env)
        # More than the one C++ source: nvcc's steps went out too.
        assert sum(stats["dist_compiles"].values()) >= 3 and stats["dist_errors"] == 0
        project.run("app", status=1)
        assert hip_archs(project.out / "bin/app") == {"gfx908", "gfx90a"}
        os.kill(int((folder / "server.pid").read_text()), signal.SIGKILL)
        project.write({"src/k.cu": HOST_ONLY % 2}).rebuild()
        project.run("app", status=2)
        assert sccache_stats(env)["dist_errors"] > 0 and cuda_archs(project.out / "bin/app")[0] == {"80"}


@pytest.mark.slow
@pytest.mark.parametrize("way", ["after env", "as a link", "in a script"])
def test_ccache_sees_an_edit_to_host_code_however_it_is_reached(project, tmp_path, way):
    ccache, nvcc = need("ccache"), need("nvcc")
    project.env |= {"CCACHE_DIR": str(tmp_path / "c"), "CCACHE_SLOPPINESS": "include_file_mtime,include_file_ctime"}
    project.env["PATH"] = f"{os.path.dirname(nvcc)}:{os.environ['PATH']}"
    tools = Project(tmp_path / "tools").link({"nvcc": ccache}).write({"cached": f'#!/bin/sh\nexec {ccache} "$@"\n'})
    (tools.root / "cached").chmod(0o755)
    flags = {
        "after env": ["--compiler-launcher", "env A=1 ccache"],
        "as a link": ["--nvcc", tools.root / "nvcc"],
        "in a script": ["--compiler-launcher", tools.root / "cached"],
    }
    source = "int main() {\n#ifndef __CUDA_ARCH__\nreturn %d;\n#endif\n}"
    project.write({"buildpy.yaml": "targets: {m: {kind: executable, sources: m.cu}}", "m.cu": source % 1})
    project.build("--archs", "80", *flags[way])
    project.write({"m.cu": source % 2}).rebuild()
    project.run("m", status=2)


@pytest.mark.slow
@pytest.mark.parametrize("compiler", ["g++", "clang++-19"])
def test_sccache_notices_a_define_in_a_precompiled_header(project, sccache, compiler):
    project.env |= sccache
    os.mkdir(sccache["SCCACHE_DIR"])  # later, it would change a folder that ninja watches
    project.write("targets: {app: {kind: executable, sources: a.cpp, precompiled_headers: a.h, host_flags: -Werror}}")
    project.write({"a.cpp": "int main() { return N; }"})
    for number in (1, 2, 1):
        project.write({"a.h": f"#define N {number}\n"}).build("--cxx", need(compiler), "--compiler-launcher", "sccache")
        project.run("app", status=number)
