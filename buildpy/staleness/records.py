"""Makes and stores each step's record: its command, the facts that it saw, and the files that it left."""

import os
import re
import stat
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from hashlib import blake2b
from itertools import filterfalse
from typing import NamedTuple

from buildpy.builddir import files
from buildpy.builddir.layout import STATE, is_inside
from buildpy.builddir.paths import Paths
from buildpy.graph.actions import AnyStep, Archive, Command, Compile, Flags, Interface, Link, Part, Symlink
from buildpy.graph.model import Graph, Tool
from buildpy.staleness import facts, log, quick, watcher
from buildpy.staleness.disk import Disk
from buildpy.staleness.facts import UNKNOWN, Facts
from buildpy.staleness.log import Observed, Reader
from buildpy.staleness.ninja_deps import DepsLog
from buildpy.staleness.quick import CTIME, MTIME, SIZE

NAME = "records"
EARLIER = "_earlier"  # the folder in obj/ for objects that are put aside
Action = Compile | AnyStep
Output = tuple[str, str, int]  # a path, its value as in a fact, and its time


class Record(NamedTuple):
    command: str  # a digest
    facts: Facts
    needs: tuple[str, ...]  # the files of other steps that it read
    outputs: tuple[Output, ...]
    side_files: tuple[Output, ...]  # what else it left, such as a .dwo
    ended: int  # when the step ended
    can_be_kept: bool  # all that it left is known and lies in obj/, so it can be put aside and brought back


class Records:
    def __init__(self, path: str) -> None:
        last, earlier = facts.load(path) or ({}, {})
        self.last = {output: Record(*each) for output, each in last.items()}
        self.earlier = {output: [Record(*each) for each in kept] for output, kept in earlier.items()}  # newest first
        self.path, self.has_changed = path, False

    def save(self) -> None:
        if self.has_changed:
            last = {output: tuple(each) for output, each in self.last.items()}
            facts.save(self.path, (last, {path: list(map(tuple, kept)) for path, kept in self.earlier.items() if kept}))


class Steps:
    """The graph's steps, indexed for the check. Symbolic links are left to ninja."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.all: dict[str, Action] = {**graph.jobs, **graph.steps}
        self.checked = {path: each for path, each in self.all.items() if not isinstance(each, Symlink)}
        self.producer_of: dict[str, Action] = {**graph.jobs}
        self.producer_of |= {path: each for each in graph.steps.values() for path in each.outputs}
        # The files that pass between the parts of a compile. They are judged by their contents, and keep their times.
        self.passed = {path for parts in graph.parts.values() for each in parts for path in each.reads}
        self._texts: dict[Flags | tuple[str, str], str] = {}

    def command(self, action: Action) -> str:
        """A digest of the command. ninja compares the whole of it too."""
        if isinstance(action, Compile):
            if action.flags not in self._texts:
                self._texts[action.flags] = self._text(action.flags.rule, action.flags.language, action.flags.args)
            own = action.args if isinstance(action, Part) else ()
            text = "\0".join([self._texts[action.flags], action.source, *action.after, *own])
        else:
            then = action.then if isinstance(action, Archive | Link) else ()
            text = self._text(action.rule, action.role, [*action.args, *action.inputs, *then])
        return blake2b(text.encode(errors="surrogateescape"), digest_size=8).hexdigest()

    def _text(self, name: str, role: str, args: Iterable[str]) -> str:
        if (name, role) not in self._texts:
            rule, variables = self.graph.rules.get(name), self.graph.variables
            used = re.findall(r"\$(\w+)", rule.command) if rule else [role]
            self._texts[name, role] = repr([rule and rule.command, *map(variables.get, used)])
        return "\0".join([self._texts[name, role], *args])


class Recorder:
    """Makes the records of the steps that have run since the last check."""

    def __init__(self, paths: Paths, steps: Steps, disk: Disk, records: Records, deps: DepsLog) -> None:
        self._paths, self._steps, self._disk, self._records, self._deps = paths, steps, disk, records, deps
        self._folder, self._normal = paths.layout.state(quick.LOGS), dict[str, str]()
        names = os.listdir(self._folder) if os.path.isdir(self._folder) else []
        self.logs = [f"{self._folder}/{name}" for name in names]
        self.unwatched: set[str] = set()

    def run(self) -> None:
        if not self.logs:
            return
        state = self._paths.layout.state("")
        try:
            reader = Reader(self._disk, self._paths.root, quick.load_variables(state))
            began = os.stat(state + quick.VARIABLES).st_mtime_ns
        except (OSError, ValueError):
            return
        names = {f"{self._folder}/{watcher.step_name(path)}": each for path, each in self._steps.checked.items()}
        every = (*self._records.last.values(), *(each for kept in self._records.earlier.values() for each in kept))
        grouper = facts.Grouper(self._paths.layout.ninja_dir, (record.facts for record in every))
        for path in filter(names.__contains__, self.logs):
            with suppress(OSError, ValueError):  # with no new record, the step runs again unless the old one fits
                self._records.last[names[path].output.path] = self._record(names[path], path, reader, grouper, began)
                self._records.has_changed = True

    def _record(self, action: Action, path: str, reader: Reader, grouper: facts.Grouper, began: int) -> Record:
        data, status, output = files.read(path), os.stat(path), action.output.path
        entry, made, ended = self._deps.entry(output), self._disk.stamp(output), status.st_mtime_ns
        if not (b"\n" + data).endswith(b"\n" + log.END) or not entry or not made or entry[0] != made[MTIME]:
            raise ValueError("the step did not end well, or ninja did not run it")
        tool, producer_of = self._steps.graph.tools.get(action.role) or Tool((), ()), self._steps.producer_of
        seen = self._seen(action, data, reader, ended, tool)
        self.unwatched |= seen.unwatched
        declared = (*action.inputs, *action.implicit, *entry[1], *tool.files)
        reader.declare(seen, filterfalse(producer_of.__contains__, declared), began)
        if isinstance(action, Compile):
            reads = action.reads if isinstance(action, Part) else ()
            reader.declare(seen, filter(producer_of.__contains__, (*entry[1], *reads)), ended)
        found, missed, needs = self._inputs(action, seen)
        is_copy = status.st_ctime_ns != ended
        in_obj = all(self._graph_path(each).startswith(f"{self._paths.out}obj/") for each in (output, *seen.kept))
        return Record(
            self._steps.command(action),
            grouper.group(found, missed),
            needs,
            tuple(self._output(action, each, ended, is_copy) for each in action.outputs),
            tuple(self._output(action, each, ended, is_copy) for each in self._side_files(action, seen)),
            ended,
            can_be_kept=isinstance(action, Compile) and in_obj and not seen.unwatched,
        )

    def _seen(self, action: Action, data: bytes, reader: Reader, ended: int, tool: Tool) -> Observed:
        if not isinstance(action, Command):
            seen = reader.read(data, ended, tool.files)
            seen.mark_unwatched(tool.files[:1] if isinstance(action, Compile) else ())
        # a command's runner has already parsed the watcher's log
        elif left := Observed.unpack(data.removesuffix(b"\n" + log.END)):
            seen = left
        else:
            raise ValueError("the log is damaged")
        read = {fact for fact in seen.found if fact[1][0] == facts.VARIABLE}
        assigned = {word.partition("=")[0] for word in self._steps.graph.variables.get(action.role, ())}
        seen.found -= read
        seen.found.update(reader.variables({*tool.variables, *(name for name, _ in read)} - assigned))
        return seen

    def _graph_path(self, path: str) -> str:
        """As the graph would spell it."""
        if path not in self._normal:
            self._normal[path] = self._paths(self._paths.absolute(path))
        return self._normal[path]

    @cached_property
    def _libraries(self) -> set[str]:
        """The project's shared libraries. A link reads all of one, but depends only on its interface."""
        interfaces = [each for each in self._steps.graph.steps.values() if isinstance(each, Interface)]
        return {path for each in interfaces for path in (*each.inputs, *each.links)}

    @cached_property
    def _made_folders(self) -> set[str]:
        """The folders that steps create. One may appear at any moment, so its absence is not recorded."""
        found, todo = set[str](), set(map(os.path.dirname, self._steps.producer_of))
        while todo := todo - found:
            found |= todo
            todo = set(map(os.path.dirname, todo))
        owners = (each.output.owner for each in self._steps.graph.steps.values() if isinstance(each, Command))
        found.update(self._paths(self._paths.layout.gen_dir(owner)) for owner in owners)
        return {
            path + end for folder in found for path in (folder, self._paths.absolute(folder)) for end in ("", "/", "/.")
        }

    def _inputs(self, action: Action, seen: Observed) -> tuple[list[facts.Fact], set[str], tuple[str, ...]]:
        """The facts that a step found, the paths that it missed, and the outputs of other steps that it read."""
        producer_of, found, needs = self._steps.producer_of, [], set[str]()
        beside = f"{action.output.path}."  # ninja writes $out.rsp, and removes it
        for fact in seen.found:
            path = self._graph_path(fact[0])
            if (
                path in producer_of
                and producer_of[path] is not action
                and fact[1][0] not in (facts.VARIABLE, facts.WHICH)
            ):
                needs.update(() if isinstance(action, Link) and path in self._libraries else [path])
                # Times are not enough: an earlier object may come back, and a command may make a link to a source.
                if isinstance(action, Compile) or isinstance(producer_of[path], Command):
                    found.append(fact)
            elif not path.startswith(beside) and producer_of.get(path) is not action:
                found.append(fact)
        return found, seen.missed - self._made_folders - set(action.outputs), tuple(sorted(needs))

    def _side_files(self, action: Action, seen: Observed) -> list[str]:
        layout, found = self._paths.layout, set(seen.updated)
        for path in seen.kept:
            absolute = self._paths.absolute(path)
            if isinstance(action, Command):
                is_ours = is_inside(absolute, layout.gen_dir(action.output.owner))
            else:
                is_ours = is_inside(absolute, layout.out) or os.path.dirname(absolute) == layout.ninja_dir
            is_lost = isinstance(action, Compile) and not os.path.lexists(absolute)
            if is_ours and f"/{STATE}/" not in absolute and (os.path.isfile(absolute) or is_lost):
                found.add(path)
        spelled = set(map(self._graph_path, found)).difference(action.outputs)
        return sorted(path for path in spelled if not path.startswith(f"{action.output.path}."))

    def _output(self, action: Action, path: str, ended: int, is_copy: bool) -> Output:
        found = self._disk.stamp(path)
        if found and found[CTIME] > ended:  # changed after the step ended, unless it was only copied or hard-linked
            own = os.lstat(self._disk.absolute(path))
            is_as_left = stat.S_ISLNK(own.st_mode) or (found[MTIME] <= ended and (is_copy or own.st_nlink > 1))
            found = found if is_as_left else None
        if not found:
            return path, UNKNOWN, 0
        is_large = found[SIZE] > facts.LARGE and not isinstance(action, Compile)
        return path, self._disk.value(path, facts.SIZE_AND_MTIME if is_large else facts.CONTENTS), found[MTIME]
