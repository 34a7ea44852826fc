"""Runs buildpy's commands in forks of one process that has imported it. That saves a tenth of the tests' time.

The process does nothing else, so each command starts from the state that a new one has.
"""

import json
import os
import subprocess
import sys
import tempfile
from functools import cache


def _python_settings(env):
    return {name: value for name, value in env.items() if name.startswith(("PYTHON", "LC_", "LANG", "LD_"))}


_AT_START = _python_settings(os.environ)


def can_run(env):
    """Python reads some variables only when it starts."""
    return _python_settings(env) == _AT_START


@cache
def _server():
    env = {name: value for name, value in os.environ.items() if name not in _python_settings(os.environ)} | _AT_START
    return subprocess.Popen([sys.executable, __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env, cwd="/")


def run(args, cwd, env):
    """The exit status, and all that was printed."""
    with tempfile.NamedTemporaryFile("r", errors="replace") as printed:
        _server().stdin.write(json.dumps([args, cwd, env, printed.name]).encode() + b"\n")
        _server().stdin.flush()
        return int(_server().stdout.readline()), printed.read()


def _serve():
    del sys.path[0]  # this folder
    import buildpy.building.rounds
    import buildpy.cli.build
    import buildpy.cli.configure
    import buildpy.cli.main
    import buildpy.recipe.expressions.sandbox

    for line in sys.stdin.buffer:
        args, cwd, env, printed = json.loads(line)
        if child := os.fork():
            os.write(1, b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
            continue
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(os.open(printed, os.O_WRONLY | os.O_APPEND), 1)
        os.dup2(1, 2)
        os.chdir(cwd)
        os.environ.clear()
        os.environ.update(env)
        sys.argv[1:] = args
        buildpy.cli.main.run()


if __name__ == "__main__":
    _serve()
