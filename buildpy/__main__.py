"""Starts the command line, for `python -m buildpy` and for the commands in build.ninja."""

import os
import sys

if not __package__:  # run by its path, as build.ninja does
    sys.path[0] = os.path.dirname(sys.path[0])
    if sys.path[0] in sys.path[1:]:
        del sys.path[0]

from buildpy.cli.main import run

run()
