"""Compares each program's and library's objects, libraries, flags, name and exported symbols."""

import os
import re
import subprocess
from collections.abc import Iterator

from buildpy.cmake_import import link_line, link_order, source_order
from buildpy.cmake_import.check.sides import Comparison, Sides, describe_differences
from buildpy.cmake_import.cmake.file_api import real_sources
from buildpy.cmake_import.link_line import Line
from buildpy.cmake_import.tests import compile_error
from buildpy.graph.actions import Link

_OF_BUILDPY = re.compile(r"-Wl,-T,.*\.buildpy/.*|-Wl,--no-relax").fullmatch


class Links:
    def __init__(self, sides: Sides) -> None:
        self._sides, self._model, self._graph = sides, sides.model, sides.graph
        self._theirs = {name: link_line.of_cmake(sides.model, name) for name in sides.model.by_file.values()}
        self._made = {path for target in sides.planned.project.built for path in target.outputs}
        self._sources: dict[str, list[str]] = {}
        for name in sides.model.targets:
            paths = (
                each
                for path in sides.model.sources_of(name)
                for each in real_sources(path)
                if "/cmake_pch." not in each
            )
            self._sources[name] = [sides.source_name(path) for path in paths if (name, path) in sides.model.commands]
        self._only_compiled = {test.built_target for test in sides.reading.tests if compile_error(sides.model, test)}
        self._only_compiled.update(sides.header_checks)

    def compare(self) -> Comparison:
        result, names = Comparison("link"), self._sides.names
        for name in self._theirs:
            if not self._sides.is_unused(name) and name not in self._only_compiled:
                result.add(name, self._differences(name) if name in names else ["only CMake builds it"])
        paired = set(names.values())
        for name, node in self._graph.nodes.items():
            if (
                name not in paired
                and node.products
                and node.kind not in ("command", "object_library")
                and name.removesuffix(".headers") not in paired
            ):
                result.add(name, ["only buildpy builds it"])
        return result

    def _differences(self, name: str) -> Iterator[str]:
        sides, target = self._sides, self._model.targets[name]
        node = self._graph.nodes[sides.names[name]]
        names = [os.path.basename(path) for path in node.products]
        if target["nameOnDisk"] not in names:
            yield f"its file is {target['nameOnDisk']} in CMake and {names[-1] if names else 'none'} in buildpy"
            return
        step = self._graph.steps[node.products[0]]
        listed = (self._model.by_object.get(path, name) for path in self._model.sources_of(name))
        owners = [*listed, *self._theirs[name].objects]
        objects = [source for owner in dict.fromkeys([name, *owners]) for source in self._sources.get(owner, ())]
        linked = dict.fromkeys(self._sources_in(step.inputs))
        yield from describe_differences(objects, linked, "links")
        # Start-up code runs in this order.
        parts = (self._model.by_object.get(path) for path in self._model.sources_of(name))
        owners = [*filter(None, dict.fromkeys(parts)), name]
        in_order = dict.fromkeys(
            sides.source_name(path) for owner in owners for path in source_order.deciding(self._model, owner)
        )
        if [each for each in in_order if each in linked] != [each for each in linked if each in in_order]:
            yield "its sources are linked in another order"
        yield from describe_differences(
            self._after_link(name), ["a command after the link"] * bool(getattr(step, "then", ()))
        )
        if isinstance(step, Link):
            mine = link_line.read(step.args, sides.place.ninja_dir, sides.built, sides.place.out)
            yield from self._line_differences(self._theirs[name], mine)
            searched = (dep for dep, is_whole in self._theirs[name].own.items() if not is_whole)
            yield from filter(None, [link_order.difference(self._model, searched, mine.own)])
            ours = next((each.removeprefix("-Wl,-soname,") for each in step.args if "-soname," in each), "")
            if (theirs := self._model.link_variables.get(name, {}).get("SONAME", ours)) != ours:
                yield f"its SONAME is {theirs} in CMake and {ours} in buildpy"

    def _after_link(self, name: str) -> list[str]:
        draft = next((each for each in self._sides.reading.drafts if each.name == self._sides.names[name]), None)
        return ["a command after the link"] if draft and draft.values("after_link") else []

    def _sources_in(self, inputs: list[str]) -> Iterator[str]:
        """The sources behind a link's inputs, also where a step rewrites an object first."""
        for path in inputs:
            if compile := self._graph.compiles.get(path):
                sources = compile.members or (compile.source,)
                yield from (self._sides.source_name(self._sides.absolute(each)) for each in sources)
            elif path.endswith(".o") and path in self._graph.steps:
                yield from self._sources_in(self._graph.steps[path].inputs)

    def _line_differences(self, theirs: Line, mine: Line) -> Iterator[str]:
        # buildpy also lists the deps of a shared library, which CMake leaves out.
        behind, todo = set[str](), list(theirs.own)
        for name in todo:  # the loop appends to this list
            todo += [each for each in self._theirs[name].own if each not in todo]
            behind |= {*self._items(self._theirs[name]), *self._theirs[name].own}
        behind |= {"-lcudart", "-lcudart_static"} if behind & {"-lcudart", "-lcudart_static"} else set()
        behind.add("-lcudart_static")  # it comes with the toolkit's headers, and adds nothing unless it is called
        cmakes, ours = self._items(theirs), self._items(mine)
        yield from describe_differences(
            cmakes, (each for each in ours if each in cmakes or each not in behind), "links"
        )

    def _items(self, line: Line) -> list[str]:
        own = [f"all of {name}" if is_whole else name for name, is_whole in line.own.items()]
        outside = [
            f"-l{name}" + " as an archive" * (word.endswith(".a") and not name.endswith("_static"))
            for name, word in line.outside.items()
            if name not in link_line.OF_COMPILERS
        ]
        # A run path may be needed in one layout alone.
        flags = (each for each in line.flags if not _OF_BUILDPY(each) and not each.startswith("-Wl,-rpath"))
        return [*own, *outside, *(self._with_files(each) for each in flags)]

    def _with_files(self, flag: str) -> str:
        """A link flag with its files made comparable, as each tool spells them from its own folder."""

        def absolute(found: re.Match[str]) -> str:
            path = self._sides.absolute(found[0])
            return path if os.path.isfile(path) or path in self._made else found[0]

        return self._sides.normalize_paths(re.sub(r"(?<=[=,])[^/=,-][^=,]*", absolute, flag))

    def compare_symbols(self, out: str) -> Comparison:
        """Compare the exported symbols of the shared libraries that both `out` and the CMake folder have built."""
        result, model = Comparison("symbol table"), self._model
        for name, ours in self._sides.names.items():
            products = self._graph.nodes[ours].products
            if model.targets[name]["type"] in ("SHARED_LIBRARY", "MODULE_LIBRARY") and products:
                first = os.path.join(model.users_build, model.file_of(name).removeprefix(f"{model.build}/"))
                second = os.path.join(out, os.path.relpath(self._sides.absolute(products[0]), self._sides.place.out))
                if os.path.isfile(first) and os.path.isfile(second):
                    result.add(name, describe_differences(_exported(first), _exported(second), "exports"))
        return result


def _exported(path: str) -> list[str]:
    """A library's exported symbols. Weak ones are left out, as they depend on inlining."""
    listed = subprocess.run(["nm", "-DP", "--defined-only", path], capture_output=True, errors="replace").stdout
    return re.findall(r"^(\S+) [TDBRi] ", listed, re.M)
