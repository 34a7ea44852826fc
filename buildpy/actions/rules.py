"""Collects from the toolchains the ninja rules that the actions use, with their variables and support files."""

import sys
from collections.abc import Container

from msgspec.structs import replace

from buildpy.actions import include_stubs
from buildpy.actions.builder import Builder, BuildSettings
from buildpy.builddir import batches
from buildpy.builddir.paths import Paths
from buildpy.graph.actions import BATCH, BATCH_LOG, NATIVE, WATCH, Embed, Link, Rule, ToolchainStep
from buildpy.graph.model import Tool
from buildpy.ninja import program, quoting
from buildpy.own_paths import PACKAGE, own_command
from buildpy.settings.compilers import Compilers
from buildpy.staleness import scripts
from buildpy.toolchains import caches
from buildpy.toolchains.base import Toolchain
from buildpy.toolchains.languages import CXX

_NEED_CXX = (Link, Embed, ToolchainStep)
_BATCH_CHECK_VERSION = 7  # raise this when the check gets stricter, so that every batch is checked again


def oldest_ninja(builder: Builder, compilers: Compilers) -> str:
    """The oldest ninja that can track the project's paths, if special characters need a newer one than usual."""
    for language, odd in builder.special_characters.items():
        if not odd.isdisjoint(compilers.need(language).UNTRACKABLE.in_older):
            return ".".join(map(str, program.NEWER))
    return ""


def describe(
    builder: Builder, compilers: Compilers, settings: BuildSettings, paths: Paths, natives: Container[str]
) -> tuple[dict[str, Rule], dict[str, list[str]]]:
    """Returns the rules that are in use, and the variables. The toolchains' files go to `builder`.

    `natives` are the targets that a cross build makes for this machine.
    """
    used = {flags.rule: flags.language for flags in {each.flags for each in builder.compiles.values()}}
    used |= {part.flags.rule: part.flags.language for parts in builder.parts.values() for part in parts}
    used |= {step.rule: step.language for step in builder.steps.values() if isinstance(step, ToolchainStep)}
    # A batch that fails falls back on the plain rule, and on the linker.
    batched = {name.removesuffix(BATCH): language for name, language in used.items() if name.endswith(BATCH)}
    used |= batched
    languages = set(used.values())
    linked = {step.output.owner in natives for step in builder.steps.values() if isinstance(step, _NEED_CXX)}
    linked |= {language.startswith(NATIVE) for language in batched.values()}
    languages |= {NATIVE + CXX.name if is_native else CXX.name for is_native in linked}
    rules: dict[str, Rule] = {}
    variables = {"ar": ["ar"]}  # a host compiler names its own
    for language in sorted(languages):
        tool, launcher = compilers.need(language), settings.launchers.get(language.removeprefix(NATIVE), ())
        odd = builder.special_characters.get(language, ())
        own = tool.rules(launcher)
        own |= {name + BATCH: _for_batches(own[name], tool, paths) for name in batched.keys() & own}
        rules |= {name: tool.rule_for_paths(rule, odd) for name, rule in own.items() if name in used}
        variables |= tool.variables(launcher, paths)
        read = {*tool.VARIABLES, *(name for path in tool.files for name in scripts.variables_of(path))}
        builder.tools[language] = Tool(tuple(map(paths, tool.files)), tuple(sorted(read)), tuple(tool.direct(paths)))
        if caches.caches_in([*launcher, tool.path]):
            builder.files |= caches.support_files(paths, language, tool.files, sorted(read))
        builder.files |= tool.support_files(paths)
    variables["buildpy"] = own_command()
    variables["quick_check"] = [sys.executable, "-I", "-S", f"{PACKAGE}/staleness/quick.py", paths.state("")]
    return rules, variables


def _for_batches(rule: Rule, tool: Toolchain, paths: Paths) -> Rule:
    """The rule for a unity batch. It is checked first, and its errors are saved, as they show what to split off."""
    log, job = f"$out{BATCH_LOG}", paths.state(batches.job_name("$step"))
    command = rule.command.replace("$flags", f"$flags {quoting.command(include_stubs.batch_flags(tool, paths))}")
    attempt = f"{{ $buildpy _check_batch {_BATCH_CHECK_VERSION} {job} $out {WATCH}&& {command} ; }} > {log} 2>&1"
    return replace(
        rule, command=f"if {attempt}; then cat {log} && rm {log}; else $buildpy _batch_failed $out {WATCH}; fi"
    )
