"""Says how each tool is started, and records which version of it that is."""

import os
import sys

import msgspec

from buildpy.actions.model import Actions, Paths
from buildpy.prepare.context import Context
from buildpy.store.files import signature
from buildpy.toolchains import hip
from buildpy.toolchains.nvcc import Nvcc


def add(context: Context, paths: Paths, actions: Actions) -> None:
    languages = {step.flags.language for step in actions.compiles.values()}
    rules = {step.rule for step in actions.steps}
    if rules & {"link", "embed", "hip_link"}:
        languages.add("cxx")
    for language in sorted(languages):
        tool = context.compilers.host(language) if language in ("c", "cxx") else context.compilers.get(language)
        assert tool
        program = [_program(paths, tool.path)]
        if isinstance(tool, Nvcc):
            program.append(f"-ccbin={_program(paths, tool.host.path)}")
        launcher = context.settings.launchers.get(language, [])
        variables = dict(hip.ENVIRONMENT) if language == "hip" else {}
        plain = [f"{name}={value}" for name, value in variables.items()]
        actions.tools[language] = plain + program
        actions.tools[f"{language}_launched"] = plain + _cache_settings(launcher, language) + launcher + program
        if isinstance(tool, Nvcc) and launcher and os.path.basename(launcher[0]) == "sccache":
            _anchor(tool, paths, actions)
        # Every object depends on this file, so all are rebuilt when the compiler is replaced in place.
        identity = [tool.version, [signature(path) for path in tool.files]]
        actions.files[context.layout.state(f"tools/{language}")] = msgspec.json.encode(identity)
    # By its path: with -m, a file in ninja's folder could hide a module of the same name.
    package = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    actions.tools["buildpy"] = [sys.executable, f"{package}/__main__.py"]


def _anchor(tool: Nvcc, paths: Paths, actions: Actions) -> None:
    """Let a second checkout hit sccache's cache.

    nvcc hands its source's absolute path to the steps that sccache hashes. So the source that nvcc is given is a header
    of the toolkit, which it has read already, and the real one is included. A seed keeps each object's symbols apart.
    """
    header = next(filter(os.path.isfile, (f"{folder}/vector_types.h" for folder in tool.include_dirs)), None)
    if header and tool.release >= (12, 9):  # the first with --frandom-seed
        actions.tools["cuda_anchor"] = [paths(header)]
        actions.tools["cuda_launched"] += ["-Xcompiler=-fno-working-directory"] * (tool.host.id == "gcc")


def _program(paths: Paths, path: str) -> str:
    spelled = paths(path)
    return spelled if "/" in spelled else f"./{spelled}"


def _cache_settings(launcher: list[str], language: str) -> list[str]:
    if not launcher or os.path.basename(launcher[0]) != "ccache":
        return []
    # By default ccache looks at nvcc's device pass alone, and misses an edit to host-only code. Depend mode cures
    # that. For HIP it would trust a list of headers that covers the host pass alone.
    modes = {"cuda": ["CCACHE_DEPEND=1", "CCACHE_DIRECT=1"], "hip": ["CCACHE_NODEPEND=1"]}
    return ["CCACHE_NOHASHDIR=1", *modes.get(language, [])]
