"""Builds a tiny project with a folder's settings, to show that a compiler really works."""

import re
import subprocess
from collections.abc import Mapping

import msgspec

from buildpy.builddir import files, owned, settings
from buildpy.builddir.layout import RECIPE_NAME, STATE
from buildpy.builddir.settings import Settings
from buildpy.configuring.pipeline import configure_folder
from buildpy.errors import UserError
from buildpy.ninja.program import ninja_program
from buildpy.settings.request import Request
from buildpy.toolchains.base import Toolchain
from buildpy.toolchains.gpu_base import GpuToolchain


def failure(chosen: Settings, tool: Toolchain) -> str:
    """Build a small program, for a GPU language also with rdc. Returns the first error, or nothing."""
    language, archs = tool.LANGUAGE, list(map(str, tool.archs()[-1:])) if isinstance(tool, GpuToolchain) else []
    target = {"kind": "executable", "sources": "trial", "language": language.name}
    targets: Mapping[str, object] = {"plain": target, **({"rdc": {**target, "rdc": True}} if archs else {})}
    with owned.scratch() as work:
        files.write(f"{work}/{RECIPE_NAME}", msgspec.json.encode({"targets": targets}))
        files.write(f"{work}/trial", language.sample.encode())
        own = msgspec.structs.replace(
            chosen, source="..", ninja_dir=".", root="", archs=archs or None, dtypes=None, options={}, preset=None
        )
        files.save(f"{work}/out/{STATE}/{settings.NAME}", own)
        try:
            configure_folder(f"{work}/out", Request())
        except UserError as error:
            return error.cause
        done = subprocess.run([ninja_program()], cwd=f"{work}/out", capture_output=True, errors="replace")
    lines = (done.stdout + done.stderr).splitlines()
    telling = [line for line in lines if re.search(r"(error|fatal) ?:|undefined|not found|cannot find", line)]
    return (telling or lines or ["ninja failed"])[0][:400] if done.returncode else ""
