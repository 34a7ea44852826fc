"""Turns the file names, globs and exclusions in a recipe into lists of paths."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from difflib import get_close_matches
from itertools import filterfalse

from buildpy.builddir.layout import STATE, Layout, is_inside, is_text, relative
from buildpy.errors import UserError, suggest
from buildpy.plan.model import Reason
from buildpy.recipe import globs
from buildpy.recipe.diagnostics import Diagnostics
from buildpy.recipe.document import Text, text_at
from buildpy.recipe.listing import Listing
from buildpy.recipe.shapes import check_path
from buildpy.toolchains.file_kinds import language_of_file

_WITHIN_A_NAME = re.compile(r"^\*\*(?=[^*])")  # as in **.c, which some tools read as **/*.c
_OF_OTHER_PATTERNS = re.compile(r"^[!^]|\$$|\\\.|^\.\*.").search
_DIGITS = re.compile(r"\d+").findall
_OWN_FILES = ("build.ninja", "compile_commands.json", "CTestTestfile.cmake", ".gitignore", ".ninja_log", ".ninja_deps")


class _Exclusions:
    """A list of `exclude` entries, indexed by folder, as there may be thousands."""

    def __init__(self, entries: Iterable[list[tuple[str, list[str]]]]) -> None:
        """Each entry is as `Listing.forms` gives it."""
        self._forms: list[tuple[int, list[str]]] = []  # each with the number of its entry
        self._starts: dict[str, int] = {}
        self._below: dict[str, globs.Index] = defaultdict(globs.Index)
        for number, forms in enumerate(entries):
            for start, segments in forms:
                self._starts.setdefault(start, number)
                self._below[start].add([*segments, "**"][0], len(self._forms))
                self._forms.append((number, [*segments, "**"]))

    def first(self, path: str) -> int | None:
        found, above = [self._starts[path]] if path in self._starts else [], path
        while "/" in above:
            above, _, name = above.rpartition("/")
            for candidate in self._below[above].candidates(name) if above in self._below else ():
                number, segments = self._forms[candidate]
                found += [number] if globs.fits_segments(segments, path[len(above) + 1 :].split("/")) else []
        return min(found, default=None)


class FileFinder:
    def __init__(self, listing: Listing, layout: Layout, diagnostics: Diagnostics, *, is_strict: bool = False) -> None:
        self.layout, self._listing, self._diagnostics, self._is_strict = layout, listing, diagnostics, is_strict
        self._exclusions: dict[tuple[Text, ...], _Exclusions] = {}
        self._idle: dict[tuple[object, ...], list[Text]] = {}  # those of some exclusions that name nothing
        self._last: tuple[Sequence[Text], _Exclusions] = (), _Exclusions(())

    def expand(self, entry: Text, generated: Collection[str] = (), *, quiet: bool = False) -> tuple[str, list[str]]:
        """The folder before any wildcard, and the files. A missing file is an error, and an empty glob a warning."""
        listing = self._listing
        if listing.is_file(entry) or entry in generated:
            return entry.rpartition("/")[0], [str(entry)]
        start, segments = listing.split(entry)
        if not segments:
            if quiet:
                return start, []
            raise self._missing_file(entry)
        # What a build step will write is not on disk yet. A glob from outside the output folder never enters it.
        may_be_made = generated if generated and is_inside(start, self.layout.out) else ()
        below = [path for path in may_be_made if path.startswith(start + "/")]
        made = [path for path in below if globs.matches("/".join(segments), path[len(start) + 1 :])]
        found = made if below else listing.glob(str(entry))
        for path in filterfalse(is_text, found):
            raise UserError(f"the name of {self._diagnostics.shown(path)!a} is not UTF-8", entry.at, "rename it")
        if not below and any(map(_WITHIN_A_NAME.match, segments)):
            self._refuse_if_deeper_files_are_lost(entry, start, segments, found)
        if quiet:
            return start, found
        if "{" in (rest := "/".join(segments)) and ".{" not in rest:  # {a,b}.cu names two files, and a.{cu,cpp} one
            listed = (os.path.normpath(f"{start}/{it}") for it in globs.alternatives(rest) if not globs.has_magic(it))
            for path in sorted(set(listed).difference(found)):
                raise self._missing_file(text_at(path, entry.at))
        if not found:
            self.refuse_mistyped_folder(entry, start)
            cause = f"'{self._diagnostics.shown(entry)}' finds no file"
            self._diagnostics.found_nothing(cause, entry.at, is_strict=self._is_strict)
        return start, found

    def refuse_mistyped_folder(self, entry: Text, start: str) -> None:
        above, name = start, ""
        while above and not os.path.isdir(above):
            above, _, name = above.rpartition("/")
        beside = map(os.path.basename, self._listing.glob(f"{above}/*/") if name else ())
        for near in _misspelt_as(name, beside):
            if not is_inside(above, self.layout.out) and self.finds(
                f"{above}/{near}{entry[len(above) + len(name) + 1 :]}"
            ):
                cause = f"the folder '{self._diagnostics.shown(f'{above}/{name}')}' does not exist"
                raise UserError(cause, entry.at, f"did you mean '{near}'?")

    def broken_sources(self, entry: Text) -> list[str]:
        """The links that fit an expanded glob and lead to nothing, as into a submodule that was not fetched."""
        return list(filter(language_of_file, self._listing.broken_links.get(entry, ())))

    def _refuse_if_deeper_files_are_lost(self, entry: Text, start: str, segments: list[str], found: list[str]) -> None:
        deep, shown = (
            "/".join([start, *(_WITHIN_A_NAME.sub("**/*", each) for each in segments)]),
            self._diagnostics.shown,
        )
        if lost := {*self._listing.glob(deep)}.difference(found):
            cause = f"'{shown(entry)}' does not find {shown(min(lost))}, as ** stands for folders only by itself"
            raise UserError(cause, entry.at, f"write {shown(deep)}; or one * for this folder alone")

    def folders(self, entry: Text) -> tuple[str, list[str]]:
        """As `expand`, for an entry that ends with a slash."""
        start, segments = self._listing.split(entry[:-1])
        found = [path for path in self._listing.glob(str(entry)) if not path.endswith("/__pycache__")]
        shown = self._diagnostics.shown(entry[:-1])
        for path in filterfalse(is_text, found):
            raise UserError(f"the name of {self._diagnostics.shown(path)!a} is not UTF-8", entry.at, "rename it")
        if not found and not segments:
            raise UserError(f"the folder '{shown}' does not exist", entry.at, "a closing / asks for folders")
        if not found:
            self._diagnostics.found_nothing(f"'{shown}/' finds no folder", entry.at, is_strict=self._is_strict)
        return start if segments else os.path.dirname(start), found

    def read(self, path: str, limit: int) -> bytes:
        return self._listing.read(path, limit)

    def excluded_by(self, exclusions: Sequence[Text], path: str) -> Reason | None:
        """The reason if an exclusion covers a path.

        It covers the files that it names, and all below the folders that it names.
        """
        if not exclusions:
            return None
        if exclusions is not self._last[0]:
            if (key := tuple(exclusions)) not in self._exclusions:
                self._exclusions[key] = _Exclusions(map(self._listing.forms, key))
            self._last = exclusions, self._exclusions[key]
        if (number := self._last[1].first(path)) is None:
            return None
        entry, diagnostics = exclusions[number], self._diagnostics
        return Reason(f"is excluded by '{diagnostics.shown(entry)}' ({diagnostics.where(entry.at)})")

    def finds(self, pattern: str) -> bool:
        return self._listing.is_file(pattern) or bool(self._listing.glob(str(pattern)))

    def idle(self, exclusions: Sequence[Text], folder: str, kept: Sequence[str] = ()) -> list[Text]:
        """Those that name nothing. A search at any depth is slow, and needless if all that is kept lies below it."""
        is_near = all(is_inside(path, folder) for path in kept)
        if (key := (is_near, *exclusions)) not in self._idle:
            sought = (
                it for it in exclusions if not (is_near and "/**/" in it and os.path.isdir(it.partition("/**/")[0]))
            )
            self._idle[key] = [it for it in sought if not (self.finds(it) or self.finds(f"{it.rstrip('/')}/"))]
        return self._idle[key]

    def refuse_misplaced(self, exclusions: Sequence[Text], folder: str, kept: Sequence[str]) -> None:
        """Refuse an exclusion that names nothing where it starts, but would cover a kept file from another folder.

        Or one that nearly names a kept file.
        """
        for entry in self.idle(exclusions, folder, kept):
            above, name = os.path.split(entry)
            if _OF_OTHER_PATTERNS(relative(entry, os.path.dirname(entry.at.name))):
                cause = f"'{self._diagnostics.shown(entry)}' excludes nothing"
                raise UserError(cause, entry.at, "it is read as a glob, which has no ! and no regular expressions")
            if not (globs.has_magic(entry) or is_inside(entry, self.layout.out)):
                beside = [os.path.basename(each) for each in kept if os.path.dirname(each) == above]
                for near in _misspelt_as(name, beside):
                    cause = f"'{self._diagnostics.shown(entry)}' does not exist, and so excludes nothing"
                    raise UserError(cause, entry.at, f"did you mean '{near}'? Otherwise remove it")
            top = folder if is_inside(entry, folder) else os.path.dirname(entry.at.name)
            written = (entry if os.path.commonpath([entry, top]) == "/" else relative(entry, top)).rstrip("/")
            meant = written.removeprefix("**/").lstrip("/")
            for path in (relative(each, top) for each in kept):
                start, rest = globs.around(meant, path)
                if start or (meant != written and (rest or globs.matches(meant, path))):
                    anywhere = f', or "**/{meant}" for any folder' * (not start.startswith("../"))
                    cause = f"'{written}' excludes nothing, not even {path}"
                    raise UserError(cause, entry.at, f'write "{start}{meant}"{anywhere}')

    def refuse_missed(self, entries: Sequence[Text], folder: str, listed: Collection[str]) -> None:
        """For the files of a set that is switched off. They need not exist, but may be meant to drop listed ones."""
        holders = defaultdict(list)  # by each name in their paths, as there may be thousands of both
        for path in (relative(each, folder) for each in (listed if entries else ())):
            for name in ("", *path.split("/")):
                holders[name].append(path)
        for entry in entries:
            written = relative(entry, folder)
            plain = [name for name in written.split("/") if not globs.has_magic(name)] if "{" not in written else []
            for path in min((holders[name] for name in ("", *plain)), key=len):
                start, rest = globs.around(written, path)
                if rest or start:
                    right = f"{start}{written}{'/**' * bool(rest)}"
                    raise UserError(f"'{written}' finds no file, not even {path}", entry.at, f'write "{right}"')

    def inputs(self, written: Sequence[Text]) -> list[str]:
        """A command's inputs. One in the output folder need not exist yet, as another target may make it."""
        made = {path: None for path in written if is_inside(path, self.layout.out) and not self._listing.split(path)[1]}
        return list(dict.fromkeys(path for entry in written for path in self.expand(entry, made)[1]))

    def outputs(self, command: str, written: Sequence[Text]) -> list[Text]:
        out, gen_dir = self.layout.out, self.layout.gen_dir(command)
        paths = []
        for entry in written:
            check_path(entry)
            path = os.path.normpath(os.path.join(gen_dir, entry))
            allowed = gen_dir if not entry.startswith("/") or is_inside(path, f"{out}/gen") else out
            if path == allowed or not is_inside(path, allowed):
                hint = "an output lies below the command's own gen_dir, or starts with ${{ build_dir }}"
                raise UserError(f"the output '{entry}' lies outside its folder", entry.at, hint)
            top = path[len(out) + 1 :].split("/")[0]
            if top in (STATE, "obj", *_OWN_FILES) or path in (f"{out}/bin", f"{out}/lib"):
                raise UserError(f"the output '{entry}' is one of buildpy's own files", entry.at, "choose another name")
            paths.append(text_at(path, entry.at))
        return paths

    def _missing_file(self, entry: Text) -> UserError:
        shown, name = self._diagnostics.shown(entry), os.path.basename(entry)
        if os.path.isdir(entry):
            return UserError(f"'{shown}' is a folder", entry.at, f'write a glob, such as "{name}/**/*.cu"')
        otherwise = "a path starts from the folder of the recipe that it is written in"
        hint = suggest(name, self._listing.names_beside(entry), otherwise)
        if "\\" in shown:
            hint = "folders are separated by /"
        elif re.search(r"\.\w+[ ,;]", shown):
            hint = "several files are written as a list: [a.cu, b.cu]"
        return UserError(f"the file '{shown}' does not exist", entry.at, hint)


def _misspelt_as(name: str, known: Iterable[str]) -> list[str]:
    """kernels for kernel. A name that differs in its digits, as sm80 does from sm90, is another one."""
    return get_close_matches(name, [each for each in known if each != name and _DIGITS(each) == _DIGITS(name)], 1, 0.9)
