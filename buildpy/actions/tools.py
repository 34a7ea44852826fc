"""Gathers what the actions need from their toolchains: rules, the variables in them, and stamp files."""

import os
import sys

import msgspec

from buildpy.actions.builder import Builder, BuildSettings
from buildpy.graph.actions import Embed, Link, Rule, ToolchainStep
from buildpy.prepare.compilers import Compilers
from buildpy.store.files import signature
from buildpy.store.paths import Paths
from buildpy.toolchains.languages import CXX


def describe(
    builder: Builder, compilers: Compilers, settings: BuildSettings, paths: Paths
) -> tuple[dict[str, Rule], dict[str, list[str]]]:
    """Returns the rules that are in use, and the variables. The toolchains' files go to `builder`."""
    used = {flags.rule: flags.language for flags in builder.prepared}
    used |= {step.rule: step.language for step in builder.steps.values() if isinstance(step, ToolchainStep)}
    languages = set(used.values())
    if any(isinstance(step, Link | Embed | ToolchainStep) for step in builder.steps.values()):
        languages.add(CXX.name)
    rules: dict[str, Rule] = {}
    variables: dict[str, list[str]] = {}
    for language in sorted(languages):
        tool, launcher = compilers.need(language), settings.launchers.get(language, ())
        rules |= {name: rule for name, rule in tool.rules(launcher).items() if name in used}
        variables |= tool.variables(launcher, paths)
        identity = [tool.version, [signature(path) for path in tool.files]]
        builder.files[paths.absolute(tool.stamp(paths))] = msgspec.json.encode(identity)
        builder.files |= tool.support_files(paths)
    # By its path: with -m, a file in ninja's folder could hide a module of the same name.
    package = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    variables["buildpy"] = [sys.executable, f"{package}/__main__.py"]
    return rules, variables
