"""The child process in which `buildpy.build`, `buildpy.load` and the backend for pip configure and build."""

import os
import signal
import threading
from argparse import ArgumentParser, Namespace

import msgspec

from buildpy.cli import build, configure
from buildpy.configuring.pipeline import configure_folder
from buildpy.errors import UserError
from buildpy.install import installer
from buildpy.python.job import Job
from buildpy.settings.request import Request


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("job", help="as JSON")


def main(args: Namespace) -> int:
    job = msgspec.json.decode(args.job, type=Job)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    targets = job.targets
    if job.request is not None:
        request = Request(**job.request)
        configured = configure_folder(job.build_dir, request)
        configure.summarize(configured)
        if request.is_for_wheel:
            targets = list(installer.load(configured.stages.paths.layout).in_wheel)
            if not targets:
                hint = "give a python_module its import name, as in `module: fastops._C`"
                raise UserError("no target that is built has `module` or `install: {to: …}`", hint=hint)
    parser = ArgumentParser()
    build.add_arguments(parser)
    chosen = parser.parse_args(["--", *targets] if targets else [])
    chosen.build_dir, chosen.jobs, chosen.memory = job.build_dir, job.jobs, job.memory
    return build.main(chosen)


def _end_with_parent() -> None:
    """Stop when the parent ends, however it ends. That closes standard input, to which nothing is ever written."""
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)
