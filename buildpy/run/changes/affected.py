"""Finds the targets that a change can reach. In doubt, a target counts."""

import os
import re
import sys
from collections.abc import Iterator

from buildpy.actions.model import Compile, Flags
from buildpy.errors import UserError, describe
from buildpy.pipeline import Planned, plan_only
from buildpy.plan.model import Target
from buildpy.run.changes import snapshot
from buildpy.run.changes.git import Since
from buildpy.run.changes.includes import Includes
from buildpy.run.folder import Folder
from buildpy.store import files
from buildpy.store.layout import is_inside

_NEVER_INCLUDED = (".md", ".rst", ".yaml", ".yml", ".py")
_SEARCH_FLAG = re.compile(
    r"(?:-I|-isystem|-iquote|-idirafter|--system-include|--include-(?:path|directory-after|directory)"
    r"|(--?include|--?imacros|--pre-include))=?(.*)"
)
_WRAPPER = re.compile(r"-Wp,|(?:-X\w+|--compiler-options)(?:=|$)")
_NAMED_HEADER = re.compile(r"""-D\w+=\\?["<]?([\w./ +-]+\.\w+)\\?[">]? ?$""")


def affected(folder: Folder, revision: str) -> list[str]:
    """The built targets that differ, or may differ, from those of `revision`. The folder must be up to date."""
    since = Since(folder.root, revision, folder.layout.manifest)
    with files.locked(folder.layout.state("")):
        planned = plan_only(folder.layout)
        now = snapshot.Snapshot(planned)
    built, context = planned.graph.built, planned.context
    changed = set(since.changed)
    redefined: set[str] = set()
    read = {each for path in context.listing.watched for each in (path, os.path.realpath(path))}
    if (changed and not since.only_edits) or changed & read or "git_rev" in vars(context):
        try:
            then = snapshot.of_revision(since, folder.layout, folder.settings)
        except UserError as error:
            print(
                describe("note", f"every target counts, as {revision} cannot be planned: {error.cause}"),
                file=sys.stderr,
            )
            return [target.name for target in built if target.keys.kind != "external"]
        redefined = {name for name, recipe in now.recipes.items() if then.recipes.get(name) != recipe}
        changed |= {
            path for path in {*now.generated, *then.generated} if now.generated.get(path) != then.generated.get(path)
        }
    change = _Change(planned, changed, since.top)
    reached: set[Target] = set()
    spreading: set[Target] = set()  # those whose users are reached through the link or a build step
    while True:  # a command may read another's output without listing it as a dep, so go on until nothing is added
        known = len(spreading), len(change.paths)
        for target in built:
            own = target not in reached and (target.name in redefined or change.touches(target, now))
            through = any(dep in spreading for dep in target.deps)
            if own or through:
                reached.add(target)
                change.paths.update(map(planned.paths.absolute, planned.actions.products[target.name]))
            # What configure generates reaches a target only by being compiled or included, which is followed exactly.
            if through or (own and (target.keys.kind != "command" or target.job)):
                spreading.add(target)
        if known == (len(spreading), len(change.paths)):
            return [
                name for name, each in planned.graph.targets.items() if each in reached and each.keys.kind != "external"
            ]


class _Change:
    def __init__(self, planned: Planned, changed: set[str], top: str) -> None:
        self._planned, self._absolute = planned, planned.paths.absolute
        self.paths = changed
        self._folders = tuple(f"{path}/" for path in changed if os.path.isdir(path))  # submodules, and links to folders
        self._real: dict[str, str] = {}
        self._compiles = self._reached_compiles(top) if changed else set()

    def has(self, path: str) -> bool:
        folder, name = os.path.split(path)
        if folder not in self._real:
            self._real[folder] = os.path.realpath(folder)
        real = os.path.realpath(path) if os.path.islink(path) else f"{self._real[folder]}/{name}"
        return any(each in self.paths or each.startswith(self._folders) for each in (path, real))

    def touches(self, target: Target, now: snapshot.Snapshot) -> bool:
        compiles, steps = self._planned.actions.of_target[target.name]
        if any(step.output in self._compiles for step in compiles):
            return True
        if any(self.has(self._absolute(path)) for step in compiles for path in step.flags.implicit):
            return True
        objects = f"{self._planned.paths.out}obj/"
        inputs = [self._absolute(path) for step in steps for path in step.inputs if not path.startswith(objects)]
        if any(map(self.has, (*inputs, *target.inputs, *target.outputs))):
            return True
        # A test may read what its arguments name, and whatever lies in a folder that it is told to run in.
        named = [
            text for run in now.runs[target.name] for text in (*run.args, *dict(run.env).values(), run.workdir or "")
        ]
        named += [part for text in named for part in re.split("[:;,]", text)]
        places = [os.path.normpath(found[0]) for text in named if (found := re.search("/.+", text))]
        return any(is_inside(path, place) for place in places for path in self.paths)

    def _reached_compiles(self, top: str) -> set[str]:
        planned = self._planned
        steps: list[Compile] = list(planned.actions.compiles.values())
        searches = {flags: self._search_of(flags) for flags in {step.flags for step in steps}}
        unmade = {path: target for target in planned.graph.built if target.job for path in target.outputs}
        includes = Includes({folder for folders, _ in searches.values() for folder in folders}, {*self.paths, *unmade})
        forced = {
            flags: [
                path
                for name in names
                for path in (self._absolute(name), *(found for _, found in includes.search(name)))
            ]
            for flags, (_, names) in searches.items()
        }
        sources = {step.output: self._absolute(step.source) for step in steps}
        includes.scan([*sources.values(), *(path for paths in forced.values() for path in paths)], self.paths)
        marked = set(filter(self.has, includes.edges))
        suspects = {path for path in self.paths if not path.endswith(_NEVER_INCLUDED)}
        if suspects:
            marked |= {
                path
                for path in includes.computed
                if is_inside(path, top) or is_inside(path, planned.context.layout.out)
            }
            compiled = set(sources.values())
            blind = {target: _may_include(target, suspects, compiled) for target in set(unmade.values())}
            marked |= {path for path, target in unmade.items() if blind[target]}
        users = includes.users(marked)
        return {
            step.output
            for step in steps
            if includes.reaches([sources[step.output], *forced[step.flags]], searches[step.flags][0], marked, users)
        }

    def _search_of(self, flags: Flags) -> tuple[set[str], list[str]]:
        """The include folders of a compile, and the headers that it reads without an #include in its source."""
        folders, headers = set[str](), list[str]()
        words = self._words(flags)
        for word in words:
            if found := _SEARCH_FLAG.match(word):
                value = (found[2] or next(words, "")).strip("\"'")
                values = {value, *value.split(",")}  # nvcc takes a list
                if found[1]:
                    headers += values
                else:
                    folders.update(map(self._absolute, values))
            elif named := _NAMED_HEADER.match(word):
                headers.append(named[1])
        return folders, headers

    def _words(self, flags: Flags) -> Iterator[str]:
        """A compile's arguments, with those that are in response files or are handed on to another tool."""
        words = list(flags.args)
        for path in map(self._absolute, flags.implicit):
            data = self._planned.actions.files.get(path) or (files.read(path) if os.path.isfile(path) else b"")
            found = re.findall(r"""(?:\\.|"[^"]*"|'[^']*'|\S)+""", os.fsdecode(data))
            words += (re.sub(r"""\\(.)|["']""", r"\1", word) for word in found)
        for word in words:
            if wrapper := _WRAPPER.match(word):
                yield from filter(None, word[wrapper.end() :].split(","))
            else:
                yield word


def _may_include(command: Target, suspects: set[str], compiled: set[str]) -> bool:
    """What a build step will write is unknown. It may include any header, and any source that it is told of."""
    if suspects - compiled:
        return True
    told = os.fsencode(" ".join(command.keys.run)) + b"".join(
        files.read(path) for path in command.inputs if os.path.isfile(path)
    )
    by_program = any(dep.files for dep in command.deps)
    return by_program or any(os.fsencode(os.path.splitext(os.path.basename(path))[0]) in told for path in suspects)
