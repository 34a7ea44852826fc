"""`Generated`: the commands of one configuration, and the files that each makes."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import count

from buildpy.builddir.layout import is_inside
from buildpy.cmake_import.arguments import PATH_KEYS
from buildpy.cmake_import.cmake.file_api import Model
from buildpy.cmake_import.cmake.rules import Rule
from buildpy.cmake_import.cmake.trace import Event
from buildpy.cmake_import.draft import Draft, Notes, common_start, expression, safe_name
from buildpy.cmake_import.generated import shell
from buildpy.cmake_import.targets import home_of, name_for

MAX_NAMED_OUTPUTS = 20  # a generator that makes more runs while configuring, so that globs can find its files
_IN_SOURCES = "it is now made in the output folder; delete CMake's copy, which would hide that one"


class Generated:
    def __init__(self, model: Model, drafts: dict[str, Draft], taken: set[str], notes: Notes) -> None:
        self.model, self.drafts, self.notes, self._taken = model, drafts, notes, taken
        self.producer_of: dict[str, Draft] = {}  # by output
        self.places: dict[Draft, str] = {}
        self.templates: dict[str, str] = {}  # the files to write for them
        self.folders = {  # those that the project makes while it is configured
            os.path.normpath(word)
            for event in model.trace.of("file")
            if event.is_own and event.args[0] == "MAKE_DIRECTORY"
            for word in event.words[1:]
        }
        self.carried: set[Event] = set()  # the calls that have become commands
        self.of_targets: dict[str, Draft] = {}  # the commands that were custom targets, by their names
        self.by_glob: dict[Draft, list[str]] = {}  # the commands whose outputs are globs, with their files
        # The folders in which files may be written that nothing names, with the targets that write them.
        self.filled = defaultdict[str, dict[Draft, None]](dict)
        self.has_unnamed_outputs = False
        self.named_by_hand: set[str] = set()  # the words of the custom targets that are not carried over
        self.replaced: set[str] = set()  # the files for which the recipes have no need
        self._beside = defaultdict[str, set[str]](set)  # every generated file, by its folder
        groups = [group for draft in drafts.values() for group in draft.groups]
        self.searched = {path for g in groups for each in g.settings if each.key in PATH_KEYS for path in each.words}
        self.sources = {path for name in model.targets for path in model.sources_of(name)}

    @property
    def uses_subfolder(self) -> bool:
        """Whether the files go into a folder of their own, as buildpy keeps some of their paths for itself."""
        own = tuple(f"{self.model.build}/{name}/" for name in ("gen", "obj"))
        return any(f"{path}/".startswith(own) for path in (*self.producer_of, *self.filled))

    def new(self, event: Event, outputs: Sequence[str], name: str = "", *, by_glob: bool = False) -> Draft:
        """A command with no `run` yet. An output that is not absolute lies in the command's own folder."""
        wish = name or safe_name(os.path.basename(outputs[0])).replace(".", "_")
        wish += "_command" * (f"{self.model.build}/{wish}" in outputs)  # ninja has one name for a goal and a file
        draft = Draft(self.name(wish), "command", home_of(self.model, event.folder))
        if by_glob:
            self.by_glob[draft] = list(outputs)
            draft.add("at", "configure")
        else:
            draft.add("outputs", *(self._moved(path, event) for path in outputs))
        self.producer_of |= {path: draft for path in outputs if path[0] == "/"}
        self.places[draft] = self.model.place(event)
        self.carried.add(event)
        return draft

    def name(self, wish: str) -> str:
        names = (name_for(wish, ()) + f"_{number}" * (number > 1) for number in count(1))
        self._taken.add(name := next(each for each in names if each not in self._taken))
        return name

    def _moved(self, path: str, event: Event) -> str:
        """What CMake writes among the sources goes into the command's own folder, under the name that includes it."""
        if path[0] != "/" or self.model.is_generated(path):
            return path
        self.notes.add(self.model.place(event), _IN_SOURCES, self.model.shown(path))
        holding = [folder for folder in self.searched if is_inside(path, folder) and folder != path]
        return os.path.relpath(path, max(holding, key=len, default=os.path.dirname(path)))

    def words(self, draft: Draft, rule: Rule) -> list[list[str]]:
        """A rule's commands, with the project's programs as deps of `draft`, and other programs for `cmake -E`."""
        model = self.model

        def spelled(word: str, is_first: bool) -> str:
            target = model.by_file.get(word, model.trace.aliases.get(word, word) if is_first else "")
            if target not in self.drafts or "nameOnDisk" not in model.targets.get(target, ()):
                return word
            if self.drafts[target] is draft:
                return model.file_of(target)
            draft.add("deps", self.drafts[target].name)
            return expression(f"output_of('{self.drafts[target].name}')")

        plain = (words for given in rule.commands for words in shell.without_cmake_steps(given, rule.folder))
        commands = [[spelled(word, not at) for at, word in enumerate(words)] for words in plain]
        if any(map(shell.needs_cmake, commands)):
            self.notes.add(model.place(rule.event), "it still runs CMake, for a script", draft.name)
        return commands

    def run(self, draft: Draft, rule: Rule) -> None:
        commands = self.words(draft, rule)
        if not rule.outputs:
            commands.append(["touch", expression("gen_dir") + "/done"])
            self.filled[rule.folder][draft] = None
            self.has_unnamed_outputs = True
        # The working folder matters little to a command whose arguments say where to write.
        is_told = all(folder in "\0".join(commands[0]) for folder in set(map(os.path.dirname, rule.outputs)))
        is_anywhere = rule.folder == draft.folder or (is_told and rule.folder == self.model.build_of(rule.event))
        if is_anywhere and shell.is_plain(commands, rule.is_verbatim):
            draft.add("run", *commands[0])
        else:
            draft.add("run", *shell.as_script(commands, rule.folder, rule.is_verbatim))

    def finish(self) -> None:
        """Add the deps among the commands, and write as globs the files of those that make many."""
        for command in self.places:
            for path in command.values("inputs", "run", "render"):
                if (maker := self.producer_of.get(path, command)) is not command:
                    command.add("deps", maker.name)
        for path in {*self.producer_of, *files_in(self.model.build)} if self.by_glob else ():
            self._beside[os.path.dirname(path)].add(path)
        for command, paths in self.by_glob.items():
            command.add("outputs", *self._trees(set(paths)))

    def _trees(self, paths: set[str]) -> list[str]:
        """Globs that find these files and no others: whole folders, where they can."""
        mixed = {self.model.build}
        for folder in (each for each, held in self._beside.items() if not held <= paths):
            while folder not in mixed and is_inside(folder, self.model.build):
                mixed.add(folder)
                folder = os.path.dirname(folder)
        trees, loose = dict[str, None](), list[str]()
        for path in sorted(paths):
            top = path
            while os.path.dirname(top) not in mixed:
                top = os.path.dirname(top)
            loose.append(path) if top == path else trees.setdefault(f"{top}/**")
        return [*trees, *self.globs(loose)]

    def globs(self, paths: Collection[str]) -> list[str]:
        """Globs that find these generated files and no others, at most one for each folder and extension."""
        alike: dict[tuple[str, str], list[str]] = defaultdict(list)
        for path in paths:
            alike[os.path.dirname(path), os.path.splitext(path)[1]].append(path)
        found = []
        for (folder, ending), members in alike.items():
            starts = (f"{folder}/", common_start(members).removesuffix(ending))
            others = [each for each in self._beside[folder].difference(members) if each.endswith(ending)]
            start = next((each for each in starts if not any(other.startswith(each) for other in others)), "")
            found += [f"{start}*{ending}"] if start and (len(members) > 1 or start == starts[0]) else members
        return found


def files_in(build: str) -> Iterator[str]:
    """The files of a CMake folder, and its links, but for CMake's own and the downloads."""
    for folder, below, names in os.walk(build):
        names += [name for name in below if os.path.islink(f"{folder}/{name}")]
        below[:] = sorted(name for name in below if not re.fullmatch(r"CMakeFiles|\..*|.*-(src|subbuild)", name))
        yield from (f"{folder}/{name}" for name in sorted(names))
