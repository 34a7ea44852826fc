"""Plans the runs of a test or a benchmark: what starts, in which folder, with which data, and what must happen."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct

from buildpy.builddir.layout import is_inside, relative
from buildpy.builddir.runs import work_folder
from buildpy.errors import UserError
from buildpy.plan import products
from buildpy.plan.conditions import Requirements
from buildpy.plan.files import FileFinder
from buildpy.plan.model import Declared, PlannedRun, Target
from buildpy.recipe.document import text_at
from buildpy.recipe.keys import Expect, RunKeys, TargetKeys
from buildpy.recipe.shapes import Block, merge
from buildpy.staleness import tracked
from buildpy.system import gpus


class PlannedRuns(Struct, frozen=True):
    runs: Sequence[PlannedRun] = ()
    copies: Mapping[str, str] | None = None
    inputs: Sequence[str] = ()
    why: tuple[str, ...] = ()


class Runs:
    def __init__(self, finder: FileFinder, gates: Requirements) -> None:
        self._finder, self._gates, self._layout = finder, gates, finder.layout

    def plan(self, target: Declared, deps: Sequence[Target]) -> PlannedRuns:
        own = target.keys
        if target.kind.only_compiles:
            expect = _expect(target, own)
            why = (f"passes only if its compile fails with '{expect.compile_error}'",) if expect else ()
            return PlannedRuns([PlannedRun(target.name, own, None, expect=expect)], why=why)
        if not (own.runs or own.run or own.launcher or own.expect or own.data):  # the common case
            return PlannedRuns([PlannedRun(target.name, _checked(own), own.workdir)])
        named, left_out = self._named(target)
        data = {name: self._data(keys, deps) for name, keys in named.items()}
        copies, below = self._copies(target, [path for paths in data.values() for path in paths], deps)
        names = {path: name for name, path in copies.items()}
        runs, inputs = [], dict.fromkeys([*own.inputs, *copies.values()] if target.kind.is_script else copies.values())
        for name, keys in named.items():
            workdir: str | None = keys.workdir or (target.scope.folder if target.kind.is_script else None)
            if keys.data and not keys.workdir:
                workdir = os.path.normpath(f"{self._layout.out}/{work_folder(name)}/{below}")
            beside = () if keys.workdir else data[name]
            launcher = self._words(target, keys.launcher, deps, workdir, beside, inputs)
            script = self._words(target, own.run, deps, workdir, beside, inputs) if target.kind.is_script else ()
            copied = tuple(names[path] for path in data[name])
            runs.append(PlannedRun(name, _checked(keys), workdir, launcher, script, _expect(target, keys), copied))
        return PlannedRuns(runs, copies, [str(path) for path in inputs], tuple(left_out))

    def _named(self, target: Declared) -> tuple[dict[str, RunKeys], list[str]]:
        """The keys of each run, and why the others are left out."""
        base = {key: getattr(target.keys, key) for key in RunKeys.__struct_fields__}
        labels: dict[str, list[Block]] = {}
        for written, block in target.keys.runs:
            labels.setdefault(written, []).extend([block] if block else [])
        named, left_out = {} if labels else {target.name: RunKeys(**base)}, []
        for label, blocks in labels.items():
            conditions = [text for block in blocks for text in block.values.get("when", ())]
            for reason in self._gates.conditions(conditions, target.names):
                hint = f"; try {reason.hint}" if reason.hint else ""
                left_out.append(f"its run {label} is left out: it {reason.text}{hint}")
                break
            else:
                values = dict(base)
                for block in blocks:
                    merge(values, block.resolve(target.names))
                values.pop("when", None)
                named[f"{target.name}:{label}"] = RunKeys(**values)
        return named, left_out

    def _data(self, keys: RunKeys, deps: Sequence[Target]) -> list[str]:
        made = {path for dep in deps for path in products.main_files(dep, self._layout)} if keys.data else set()
        found: list[str] = []
        for entry in keys.data:
            is_folder = entry not in made and tracked.is_dir(entry)
            paths = self._finder.expand(text_at(f"{entry}/**", entry.at) if is_folder else entry, made)[1]
            for path in paths:
                if not path.isprintable():
                    raise UserError(f"ninja cannot name the file {path!r}", entry.at, "rename it")
            found += paths
        return list(dict.fromkeys(found))

    def _copies(self, target: Declared, paths: list[str], deps: Sequence[Target]) -> tuple[dict[str, str], str]:
        """Each data file by the name of its copy, and the folder among them that stands for the recipe's.

        That folder lies deep enough for a path such as ../images/a.pgm to hold.
        """
        folder, out = target.scope.folder, self._layout.out
        top = os.path.commonpath([folder, *(os.path.dirname(path) for path in paths if not is_inside(path, out))])
        below, copies = os.path.relpath(folder, top), dict[str, str]()
        gen_dirs = [self._layout.gen_dir(dep.name) for dep in deps]
        for path in paths:
            name = os.path.relpath(path, top)
            if is_inside(path, out):  # a generated file has no stable path from the recipe
                start = next((each for each in gen_dirs if is_inside(path, each)), os.path.dirname(path))
                name = os.path.normpath(f"{below}/{relative(path, start)}")
            if (other := copies.setdefault(name, path)) != path:
                raise UserError(f"{other} and {path} would both be the data file {name}", target.at, "rename one")
        return copies, below

    def _words(
        self,
        target: Declared,
        words: Sequence[str],
        deps: Sequence[Target],
        workdir: str | None,
        beside: Sequence[str],
        inputs: dict[Any, None],
    ) -> tuple[str, ...]:
        """Rewrite the words of a launcher or a script to mean in `workdir` what they mean in the recipe's folder.

        `beside` are the files that have copies there. The files that the words name are added to `inputs`.
        """
        folder, result = target.scope.folder, [str(word) for word in words]
        for index, word in enumerate(words):
            path = os.path.normpath(os.path.join(folder, word))
            program = next((dep for dep in deps if dep.kind.is_program and dep.local_name == word), None)
            if program and not index:
                result[0] = products.main_files(program, self._layout)[0]
            elif (index or "/" in word) and not is_inside(path, self._layout.out) and tracked.is_file(path):
                inputs[path] = None
                if workdir != folder and path not in beside:
                    result[index] = path
        return tuple(result)


def _checked(keys: RunKeys | TargetKeys) -> RunKeys | TargetKeys:
    for variable, _ in keys.env:
        if not variable or "=" in variable:
            raise UserError(f"'{variable}' cannot name an environment variable", variable.at, "write NAME: value")
        if variable in gpus.VARIABLES:
            raise UserError(f"the runner sets {variable} itself", variable.at, "say how many with `gpus`")
    return keys


def _expect(target: Declared, keys: RunKeys | TargetKeys) -> Expect | None:
    values: dict[str, Any] = {}
    for block in keys.expect:
        own = block.resolve(target.names)
        if "compile_error" in own and not target.kind.must_not_compile:
            raise UserError("a run cannot expect a compile error", block.at, "move `expect` up to the target")
        if "compile_error" in own and len(own) > 1:
            raise UserError("a test that must not compile has no run to judge", block.at, "keep `compile_error` alone")
        merge(values, own)
    if target.kind.must_not_compile:  # the rest came with a template, for the tests that do compile
        return Expect(compile_error=values["compile_error"])
    return Expect(**values) if values else None
