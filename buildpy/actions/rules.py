"""Collects from the toolchains the ninja rules that the actions use, with their variables and support files."""

import sys
from collections.abc import Container

from msgspec.structs import replace

from buildpy.actions.builder import Builder, BuildSettings
from buildpy.builddir.paths import Paths
from buildpy.graph.actions import BATCH, BATCH_LOG, NATIVE, Embed, Link, Rule, ToolchainStep
from buildpy.graph.model import Tool
from buildpy.ninja import program
from buildpy.own_paths import PACKAGE, own_command
from buildpy.settings.compilers import Compilers
from buildpy.staleness import scripts
from buildpy.toolchains import caches
from buildpy.toolchains.languages import CXX

_NEED_CXX = (Link, Embed, ToolchainStep)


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
    used |= {step.rule: step.language for step in builder.steps.values() if isinstance(step, ToolchainStep)}
    languages = set(used.values())
    linked = {step.output.owner in natives for step in builder.steps.values() if isinstance(step, _NEED_CXX)}
    languages |= {NATIVE + CXX.name if is_native else CXX.name for is_native in linked}
    rules: dict[str, Rule] = {}
    variables = {"ar": ["ar"]}  # a host compiler names its own
    for language in sorted(languages):
        tool, launcher = compilers.need(language), settings.launchers.get(language.removeprefix(NATIVE), ())
        odd = builder.special_characters.get(language, ())
        own = tool.rules(launcher)
        own |= {name + BATCH: _for_batches(rule) for name, rule in own.items() if name + BATCH in used}
        rules |= {name: tool.rule_for_paths(rule, odd) for name, rule in own.items() if name in used}
        variables |= tool.variables(launcher, paths)
        read = {*tool.VARIABLES, *(name for path in tool.files for name in scripts.variables_of(path))}
        builder.tools[language] = Tool(tuple(map(paths, tool.files)), tuple(sorted(read)))
        if caches.caches_in([*launcher, tool.path]):
            builder.files |= caches.support_files(paths, language, tool.files, sorted(read))
        builder.files |= tool.support_files(paths)
    variables["buildpy"] = own_command()
    variables["quick_check"] = [sys.executable, "-I", "-S", f"{PACKAGE}/staleness/quick.py", paths.state("")]
    return rules, variables


def _for_batches(rule: Rule) -> Rule:
    """The rule for a unity batch. It saves the compiler's errors, which show what sources to split off."""
    log = f"$out{BATCH_LOG}"
    ending = f"status=$$?; cat {log}; if [ $$status = 0 ]; then rm {log}; else $buildpy _batch_failed $out; fi"
    return replace(rule, command=f"{{ {rule.command} ; }} > {log} 2>&1; {ending}; (exit $$status)")
