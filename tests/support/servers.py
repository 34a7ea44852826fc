"""The servers that tests start, and their ports."""

import json
import os
import signal
import socket
from contextlib import contextmanager, suppress

import pytest
from machine import need
from project import REPOSITORY, run


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def sccache_stats(env):
    return json.loads(run("sccache", "--show-stats", "--stats-format=json", env=env))["stats"]


@contextmanager
def sccache_farm(folder, sccache):
    """A scheduler and a build server on loopback. Yields a client's environment."""
    need("sccache-dist"), need("bwrap")
    if os.geteuid():
        pytest.skip("sccache-dist's build server needs root")
    env = sccache | {"SCCACHE_CONF": str(folder / "client.toml")}
    try:
        run(REPOSITORY / "docs/examples/local-sccache-dist.sh", folder, free_port(), free_port(), env=env)
        yield env
    finally:
        for path in folder.glob("*.pid"):
            with suppress(ProcessLookupError):
                os.kill(int(path.read_text()), signal.SIGKILL)
