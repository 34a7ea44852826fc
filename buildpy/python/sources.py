"""Chooses the files of the source tree that go into an sdist or a wheel."""

import os
import re
import subprocess
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from glob import escape

from pathspec import GitIgnoreSpec

from buildpy.binaries import loader
from buildpy.builddir import files
from buildpy.builddir.layout import RECIPE_NAME, STATE, has_mark, is_inside, relative
from buildpy.errors import Problems, UserError, describe
from buildpy.python import imports
from buildpy.python.editable import is_data_link
from buildpy.python.pyproject import NAME, Project
from buildpy.recipe.document import Text
from buildpy.recipe.listing import Listing
from buildpy.recipe.load import load_recipe
from buildpy.recipe.outline import MAX_BYTES, scan
from buildpy.recipe.shapes import Block
from buildpy.system import git
from buildpy.toolchains.file_kinds import is_header, language_of_file

_LEFTOVERS = GitIgnoreSpec.from_lines(["__pycache__/", "*.py[co]", "*.egg-info/", "*~", "/PKG-INFO"])
_HOLD_COMMANDS = ("run", "after_link", "link_flags")
_READ_BY_A_BUILD = (
    *("include", "recipe", "sources", "files", "foreach", "embed", "inputs", "render", "data", "libs"),
    *("headers", "check_headers", "force_includes", "precompiled_headers"),
)
_INCLUDED = re.compile(rb'^[ \t]*#[ \t]*include[ \t]*"([^"\n\0]+)"', re.M).findall
_HEADER_FOLDERS = ("include_dirs", "system_include_dirs")


class SourceTree:
    """The project's files, less those that git ignores and those that builds make."""

    def __init__(self, project: Project, made: Collection[str] = ()) -> None:
        """`made` are the names of the files that the build adds to a wheel."""
        self._root, self._made = project.root, made
        root = project.root
        self._wanted = [path for entry in project.settings.include for path in _included(root, entry)]
        try:
            self._unwanted = GitIgnoreSpec.from_lines(project.settings.exclude)
        except ValueError as error:
            raise UserError(f"`exclude` has a mistake: {error}", hint="write patterns as in .gitignore") from None
        # The files of an unpacked sdist have been chosen already.
        self._is_sdist = os.path.isfile(f"{root}/PKG-INFO")
        tracked = _listed_by_git(root, "--recurse-submodules")
        self._tracked = {*tracked, *(path[: slash.end()] for path in tracked for slash in re.finditer("/", path))}
        modules = (each.partition("\t")[2] for each in _listed_by_git(root, "--stage") if each.startswith("160000 "))
        paths = (f"{root}/{each}/" for each in modules)
        self._empty_submodules = [path for path in paths if not os.path.isdir(path) or not os.listdir(path)]
        # git also reads ignore files above the project. They may well ignore all of it, and then do not count.
        ignored = _listed_by_git(root, "--others", "--ignored", "--exclude-standard", "--directory")
        self._ignored_by_git = set() if self._is_sdist or {"./", NAME} & ignored else ignored
        outputs = ["/build/", "/dist/", "/wheelhouse/", f"{project.plain_name}-*.tar.gz", f"{project.plain_name}-*.whl"]
        hidden = ["/.*"] if self._is_sdist else [".*", "*.cpython-*.so", "*.abi3.so"]
        self._unless_tracked = GitIgnoreSpec.from_lines(outputs + hidden)

    def files(self, top: str) -> list[str]:
        """The files below a folder of the project, sorted."""
        names = relative(top, self._root).split("/") if top != self._root else []
        above = ["/".join([self._root, *names[:end]]) for end in range(len(names))]
        for path in self.without_excluded({each for each in self._empty_submodules if is_inside(each, top)}):
            hint = "run `git submodule update --init --recursive`, or name it in `exclude` under [tool.buildpy]"
            raise UserError(
                f"the submodule {relative(path[:-1], self._root)} is empty, so it cannot be packed", hint=hint
            )
        found = set(self._walk(top, [rule for folder in above for rule in self._rules(folder)], ()))
        return self.without_excluded(found.union(path for path in self._wanted if is_inside(path, top)))

    def of_packages(self, packages: Mapping[str, str]) -> dict[str, str]:
        """Their files, by name in a wheel. One that git ignores is among them if the others import it."""
        packed, ignored = dict[str, str](), dict[str, str]()
        for name, top in packages.items():
            packed |= {name + path[len(top) :]: path for path in (self.files(top) if os.path.isdir(top) else [top])}
            others = self.without_excluded(set(Listing().glob(f"{escape(top)}/**/*")) - set(packed.values()))
            ignored |= {name + path[len(top) :]: path for path in others if self._is_only_ignored(path)}
        return packed | imports.needed_among(
            {name: it for name, it in ignored.items() if name not in self._made}, packed
        )

    def _is_only_ignored(self, path: str) -> bool:
        name = relative(path, self._root)
        return not (_LEFTOVERS.match_file(name) or self._unless_tracked.match_file(name) or is_data_link(path))

    def without_excluded(self, paths: set[str]) -> list[str]:
        return sorted(path for path in paths if not self._unwanted.match_file(relative(path, self._root)))

    def _walk(self, folder: str, rules: list[tuple[str, GitIgnoreSpec]], above: tuple[str, ...]) -> Iterator[str]:
        real = os.path.realpath(folder)
        if real in above or any(os.path.exists(f"{folder}/{mark}") for mark in (STATE, "pyvenv.cfg", "conda-meta")):
            return
        rules = rules + self._rules(folder)
        for entry in os.scandir(folder):
            name = relative(entry.path, self._root) + "/" * entry.is_dir()
            if _LEFTOVERS.match_file(name) or is_data_link(entry.path):
                continue
            if name not in self._tracked and self._is_ignored(entry.path + "/" * entry.is_dir(), rules):
                continue
            if entry.is_dir():
                yield from self._walk(entry.path, rules, (*above, real))
            elif entry.is_file() and not (entry.name == "build.ninja" and has_mark(entry.path)):
                yield entry.path

    def _is_ignored(self, path: str, rules: list[tuple[str, GitIgnoreSpec]]) -> bool:
        """The innermost .gitignore that has a matching pattern decides."""
        verdicts = (spec.check_file(relative(path, folder)).include for folder, spec in reversed(rules))
        is_ignored = next((verdict for verdict in verdicts if verdict is not None), False)
        name = relative(path, self._root)
        return is_ignored or name in self._ignored_by_git or self._unless_tracked.match_file(name)

    def _rules(self, folder: str) -> list[tuple[str, GitIgnoreSpec]]:
        if self._is_sdist or not os.path.isfile(f"{folder}/.gitignore"):
            return []
        spec = GitIgnoreSpec([])
        for line in files.read(f"{folder}/.gitignore").decode("utf-8-sig", "surrogateescape").splitlines():
            with suppress(ValueError):  # git too passes over a line that is no pattern
                spec += GitIgnoreSpec.from_lines([line])
        return [(folder, spec)]


def _included(root: str, entry: str) -> list[str]:
    path = os.path.normpath(f"{root}/{entry}")
    found = Listing().glob(f"{path}/**" if os.path.isdir(path) else path) if is_inside(path, root) else []
    if not found:
        print(describe("warning", f"'{entry}' in `include` finds no file in the project"), file=sys.stderr)
    return found


def sdist_files(project: Project) -> list[str]:
    """The files of an sdist. They do not depend on the archs, dtypes, options or compilers."""
    root, tree = project.root, SourceTree(project)
    found = {*tree.files(root), *tree.of_packages(project.packages(_folders_of_packages(root))).values()}
    recipes = [f"{root}/{RECIPE_NAME}"]
    for recipe in recipes:  # the loop appends to this list
        for path in _named_in(recipe):
            if not is_inside(path, root):
                if not path.startswith(("/usr/", "/opt/")):
                    cause = f"the sdist cannot hold {path}, which lies outside the project"
                    print(describe("warning", cause, hint="put a symbolic link to it inside"), file=sys.stderr)
                continue
            found.add(path)
            if os.path.basename(path) == RECIPE_NAME and path not in recipes:
                recipes.append(path)
    found |= _loaded_or_included_by(found, root)
    metadata = project.metadata
    needed = [NAME, RECIPE_NAME, *filter(None, [getattr(metadata.readme, "file", None)]), *project.licences()]
    return sorted({*tree.without_excluded(found), *(os.path.normpath(os.path.join(root, path)) for path in needed)})


def _loaded_or_included_by(paths: set[str], root: str) -> set[str]:
    """The project's headers and libraries that those files lead to by a relative path, though git may ignore them."""
    found, todo = set(paths), list(paths)
    for path in todo:  # the loop appends to this list
        named: Iterable[str | None] = ()
        if is_header(path) or language_of_file(path):
            named = (os.path.join(os.path.dirname(path), os.fsdecode(each)) for each in _INCLUDED(files.read(path)))
        elif ".so" in os.path.basename(path):
            named = loader.libraries(path).values()
        new = {it for each in named if each and is_inside(it := os.path.normpath(each), root) and os.path.isfile(it)}
        todo += new - found
        found |= new
    return found


def _folders_of_packages(root: str) -> list[str]:
    """Stands in for the names of the modules, which only a configure knows."""
    found = (path for home in ("", "src/", "python/") for path in Listing().glob(f"{root}/{home}*/__init__.py"))
    return [f"{path.split('/')[-2]}._" for path in found]


def _named_in(recipe: str) -> Iterator[str]:
    """The files that a recipe names without an expression. A build needs them even if git ignores them."""
    listing = Listing()
    outline = scan(listing.read(recipe, MAX_BYTES), recipe)
    todo: list[tuple[str, object]] = [("", load_recipe(outline, recipe, os.path.dirname(recipe), Problems()))]
    while todo:
        key, value = todo.pop()
        if isinstance(value, Block):
            todo += value.values.items() if "sources_from" not in value.node else ()
            todo += (
                it for it in value.node.items() if it[0] in _HOLD_COMMANDS and it[0] in value.late
            )  # beside an expression
        elif isinstance(value, tuple | list):
            todo += [(key, item) for item in value]
        elif isinstance(value, Text) and key in _HOLD_COMMANDS:
            words = (
                os.path.join(os.path.dirname(recipe), each) for each in re.split("[,=@]", value) if each[:1] != "/"
            )
            yield from filter(os.path.isfile, map(os.path.normpath, words))
        elif isinstance(value, Text) and value.startswith("/"):
            if key in _READ_BY_A_BUILD:
                found = listing.glob(value) or listing.glob(f"{value}/{RECIPE_NAME}")
                yield from found
                for folder in {os.path.dirname(path) for path in found if language_of_file(path)}:
                    yield from filter(is_header, listing.glob(f"{folder}/*") if is_inside(folder, os.getcwd()) else ())
            elif key in _HEADER_FOLDERS and is_inside(value, os.getcwd()):
                yield from filter(is_header, listing.glob(f"{value}/**/*"))
            elif key in _HEADER_FOLDERS:
                yield value


def _listed_by_git(root: str, *flags: str) -> set[str]:
    """The paths that `git ls-files` prints. Empty without git or outside a checkout."""
    listed = b""
    with suppress(FileNotFoundError):
        argv = ["git", "ls-files", "-z", *flags]
        listed = subprocess.run(argv, cwd=root, env=git.environment(), capture_output=True).stdout
    return set(os.fsdecode(listed).split("\0"))
