"""Decides which of a target's files are compiled or embedded, with which settings, and for which archs."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import pairwise, product
from operator import attrgetter
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from buildpy.builddir.layout import relative
from buildpy.errors import Place, UserError, count, some
from buildpy.gpu.arch import most_portable
from buildpy.graph.unit import OPTIX_IR
from buildpy.plan import idle
from buildpy.plan.conditions import SELECTORS, Requirements
from buildpy.plan.files import FileFinder
from buildpy.plan.filters import Hit, Matcher
from buildpy.plan.forms import FILE_KEYS, TARGET_ONLY
from buildpy.plan.model import Declared, Dropped, Excluded, File, Reason, Target
from buildpy.plan.names.target_names import Found, TargetNames
from buildpy.recipe.diagnostics import Diagnostics
from buildpy.recipe.document import Text, text_at
from buildpy.recipe.expressions import expression
from buildpy.recipe.keys import FileKeys
from buildpy.recipe.shapes import Block, merge
from buildpy.toolchains.file_kinds import assembly_dialect, is_header, is_source, language_of_file, language_of_header
from buildpy.toolchains.languages import C

_GATES = ("when", "dtypes", "archs", "exclude_archs", "tuned_for", "fixed_archs")
_INHERITED = tuple(FILE_KEYS - {"dtypes"})  # the target's own `dtypes` has been checked already
_inherited_values = attrgetter(*_INHERITED)


class _Listed(Struct, gc=False):
    at: Place
    start: str
    sets: tuple[Block, ...] = ()
    globs: tuple[str, ...] = ()  # by which each of those found it; empty where one names it


class Selection(Struct, gc=False):
    """One target's files, as they are sorted into compiled, embedded and dropped."""

    folder: str = ""  # where its sources start, if it has `sources_from`
    files: Sequence[File] = ()
    embedded: Sequence[File] = ()
    copies: dict[str, str] | None = None  # as in `Target`
    user_language: str = ""  # for a check of headers: the one language of their library's sources, if it has one
    languages: dict[str, str] | None = None  # those that take the place of what a file's ending says
    dropped: list[Dropped] = []
    excluded: list[Excluded] = []


class SourceChooser:
    def __init__(self, finder: FileFinder, gates: Requirements, matcher: Matcher, diagnostics: Diagnostics) -> None:
        self._finder, self._gates, self._matcher, self._diagnostics = finder, gates, matcher, diagnostics
        self._fits_no_gpu = cache(lambda sets: gates.fits_no_gpu([each.values for each in sets]))
        self._macros: dict[Block, set[str]] = {}  # by the filter whose define_if_excluded asks for them
        self._checked: set[Block] = set()  # the filters and source sets whose archs are known to exist
        self._left_out: dict[str, set[str]] = {}  # files, by the arch in their names
        self._behind_headers: dict[str, Declared] = {}  # generated sources, each with a header library that needs it
        self._listed: set[str] = set()  # the generated files that a target has among its sources
        self._broken: set[str] = set()  # the sources that are links to nothing

    def choose(self, target: Declared, into: Selection, commands: Sequence[Target]) -> None:
        """`commands` are the target's deps of that kind. It compiles those of their outputs that are sources."""
        keys = target.keys
        generated = {path: command.at for command in commands for path in command.outputs}
        listed = self._list(target, into, keys.sources, generated, folder=into.folder)
        if target.kind.copies:
            paths = [file.path for file in self._sort_files(target, into, listed, embedding=True)]
            into.copies = {}
            for path in paths:
                if (other := into.copies.setdefault(relative(path, listed[path].start), path)) != path:
                    cause = f"{some(map(self._diagnostics.shown, (other, path)))} would be installed under one name"
                    raise UserError(cause, listed[path].at, "a file keeps its path below the fixed start of its glob")
            return
        for path, at in () if target.kind.only_compiles else generated.items():
            if is_source(path) and path not in listed:
                listed[path] = _Listed(at, os.path.dirname(path))
        self._listed.update(filter(listed.__contains__, generated))
        if listed:
            _refuse_unlinked_objects(target, commands)
        into.files = self._sort_files(target, into, listed, embedding=False)
        if keys.format == OPTIX_IR:
            into.files = [replace(file, archs=most_portable(file.archs)) for file in into.files]
        if keys.embed:
            into.embedded = self._sort_files(
                target, into, self._list(target, into, keys.embed, generated), embedding=True
            )

    def drop_all(self, target: Declared, into: Selection, reasons: Sequence[Reason]) -> None:
        """A skipped target's files are dropped for its reasons, so that `explain FILE` can give them."""
        paths = [*(file.path for file in (*into.files, *into.embedded)), *(into.copies or {}).values()]
        if not paths and not into.dropped:
            paths = list(self._list(target, into, (*target.keys.sources, *target.keys.embed), {}, quiet=True))
            self._note_exclusions_of_skipped(target, paths)
        into.dropped += [(path, reasons) for path in paths]

    def check_for_sources(self, library: Declared, into: Selection, deps: Sequence[Target]) -> None:
        """Refuse sources in a header library, which neither compiles them nor hands them to its users."""
        listed = self._list(library, into, library.keys.sources, {}, quiet=True)

        def sources(paths: Iterable[str]) -> list[str]:
            return [it for it in paths if is_source(it) and not self._finder.excluded_by(library.keys.exclude, it)]

        # A dep that makes nothing but sources is of no use to it, even if another target compiles them.
        own = sources([*listed, *(it for dep in deps if all(map(is_source, dep.outputs)) for it in dep.outputs)])
        if own:
            cause = f"the header library '{library.name}' does not compile {some(map(os.path.basename, own))}"
            raise UserError(cause, library.at, "make it a static_library, or name them in `exclude`")
        self._behind_headers |= dict.fromkeys(sources(it for dep in deps for it in dep.outputs), library)

    def refuse_uncompiled(self) -> None:
        """Call it once all files are chosen, as another target may compile what a header library's dep generates."""
        for path, library in self._behind_headers.items():
            if path not in self._listed:
                name = os.path.basename(path)
                hint = "make it a static_library; or if its headers include that file, name it in `exclude`"
                raise UserError(f"'{library.name}' does not compile {name}, nor does another target", library.at, hint)

    def idle_filters(self, built: Sequence[Target]) -> Iterator[UserError]:
        return idle.filters(built, self._matcher, self._finder)

    @staticmethod
    def own_file(target: Declared) -> str | None:
        """The file that a `foreach` made the target for."""
        file = target.names.file if isinstance(target.names, TargetNames) else None
        return file.path if file and not file.is_folder else None

    def macros_of(self, targets: Sequence[Target]) -> dict[Target, tuple[str, ...]]:
        """Each target's macros from `define_if_excluded`. Call it once all files are chosen."""
        found = {}
        for target in targets if self._macros else ():
            filters = (*target.scope.filters, *target.keys.filters)
            found[target] = tuple(sorted({macro for rule in filters for macro in self._macros.get(rule, ())}))
        return found

    def report(self) -> None:
        counts = Counter({arch: len(paths) for arch, paths in self._left_out.items()})
        for arch in sorted(counts, key=lambda arch: (len(arch), arch)):
            self._diagnostics.note(f"dropped {count(counts[arch], 'file')} for arch {arch}, which is not requested")

    def _list(
        self,
        target: Declared,
        into: Selection,
        entries: Sequence[Text | Block],
        generated: dict[str, Place],
        *,
        folder: str = "",
        quiet: bool = False,
    ) -> dict[str, _Listed]:
        listed: dict[str, _Listed] = {}
        sets: tuple[Block, ...]
        missing: list[Text] = []  # what the sets that are switched off name in vain
        for entry in entries:
            if isinstance(entry, Block):
                values = entry.values if quiet else entry.resolve(target.names, ["files", "exclude"])
                patterns, exclusions, sets = values.get("files", ()), values.get("exclude", ()), (entry,)
                self._gates.check_names(entry.values, target.scope, are_used=False)
                # Its files may be missing on purpose where the set is switched off.
                optional = quiet or bool(self._gates.conditions(_plain_conditions(entry), target.names))
            else:
                patterns, exclusions, sets, optional = (entry,), (), (), quiet
            if folder:
                patterns, exclusions = (_moved(each, target, folder) for each in (patterns, exclusions))
            for pattern in patterns:
                try:
                    start, paths = self._finder.expand(pattern, generated, quiet=optional)
                except UserError as error:
                    self._diagnostics.problems.add(error)
                    continue
                missing += [pattern] if optional and not (quiet or paths) else []
                self._broken.update(broken := self._finder.broken_sources(pattern))
                globs = (pattern if re.search(r"[*?[]", pattern) else "",) if sets else ()
                for path in (*paths, *broken):
                    if exclusions and (reason := self._finder.excluded_by(exclusions, path)):
                        into.excluded.append((path, reason))
                    elif path in listed:
                        listed[path].sets += sets
                        listed[path].globs += globs
                    else:
                        listed[path] = _Listed(pattern.at, start, sets, globs)
                if exclusions and not quiet:
                    kept = list(filter(listed.__contains__, paths))
                    self._finder.refuse_misplaced(exclusions, folder or target.scope.folder, kept)
        self._finder.refuse_missed(missing, folder or target.scope.folder, listed)
        return listed

    def _sort_files(
        self, target: Declared, into: Selection, listed: dict[str, _Listed], *, embedding: bool
    ) -> list[File]:
        own = target.keys
        filters = target.scope.filters + own.filters
        prepared = self._matcher.prepare(filters, target.names) if filters else None
        exclusions = _moved(own.exclude, target, into.folder) if into.folder else own.exclude
        kept, checks_headers = [], target.kind.checks_headers
        for path, how in listed.items():
            if exclusions and (reason := self._finder.excluded_by(exclusions, path)):
                into.excluded.append((path, reason))
                continue
            hits = prepared.hits(path, target.scope.dtypes) if prepared else ()
            if is_header(path) and not (embedding or checks_headers) and not _names_language(target, path, how, hits):
                continue  # listed for an editor's sake; the compiler reports the headers that matter
            keys: FileKeys = own
            reasons: Sequence[Reason] = ()
            why: tuple[str, ...] = ()
            if hits or how.sets:
                keys, reasons, why = self._layered(target, path, how, hits)
            language = "" if embedding else keys.language or language_of_file(path)
            if into.languages and not keys.language and language:
                language = into.languages.get(language, language)
            if checks_headers:
                language = keys.language or language_of_header(path, into.user_language)
            if language is None and (dialect := assembly_dialect(path)):
                flags = (text_at("-x", how.at), text_at(dialect, how.at), *keys.c_flags)
                language, keys = C.name, replace(keys, c_flags=flags, unity=False, precompiled_headers=())
            if language is None:
                hint = "set `language` for it, leave it out with `exclude`, or list it under `embed`"
                cause = f"'{self._diagnostics.shown(path)}' is in no known language"
                self._diagnostics.problems.add(UserError(cause, how.at, hint))
                continue
            # A file that is dropped anyway must not make a host-only build ask for archs.
            needless = reasons and not self._gates.archs_are_known
            verdict = None if needless else self._gates.archs(language, keys, how.at, is_dropped=bool(reasons))
            if verdict is None or reasons or verdict.reasons:
                if len(how.sets) > 1:
                    self._refuse_rival_sets(target, path, how, hits, embedding)
                into.dropped.append((path, (*reasons, *(verdict.reasons if verdict else ()))))
                self._note_exclusions(target, path, hits if verdict else ())
            elif path in self._broken:
                cause = f"'{self._diagnostics.shown(path)}' is a link to {os.readlink(path)}, which does not exist"
                self._diagnostics.problems.add(UserError(cause, how.at, "mend or remove it, or name it in `exclude`"))
            else:
                kept.append(File(path, language, verdict.archs, keys, why + verdict.why))
        if exclusions:
            sources = [*(each.path for each in kept), *(path for path, _ in into.dropped)]
            self._finder.refuse_misplaced(exclusions, into.folder or target.scope.folder, sources)
        return kept

    def _refuse_rival_sets(
        self, target: Declared, path: str, how: _Listed, hits: Sequence[Hit], embedding: bool
    ) -> None:
        """For a dropped file. Sets with the same kind of condition look like a choice if they find it alike.

        So do those that no GPU or no options could meet together.
        """
        found_by = list(zip(how.sets, how.globs, strict=True))
        groups = [
            (gate, {it: None for it, own in found_by if own == glob and gate in it.node})
            for glob, gate in product(dict.fromkeys(how.globs), _GATES)
        ]
        # An expression may have other values, and so is not among these.
        with_archs = [it for it in dict.fromkeys(how.sets) if not it.values.keys().isdisjoint(SELECTORS)]
        if len(with_archs) > 1 and self._gates.archs_are_known:
            if self._fits_no_gpu(tuple(with_archs)):
                groups.append(("archs", dict.fromkeys(with_archs)))
            elif _are_nested(with_archs):
                groups = [each for each in groups if each[0] not in SELECTORS]
        with_when = [it for it in dict.fromkeys(how.sets) if "when" in it.values]
        if len(with_when) > 1:
            from buildpy.recipe.expressions.logic import never_hold_together  # it loads Jinja2

            if never_hold_together(tuple(text for it in with_when for text in it.values["when"])):
                groups.append(("when", dict.fromkeys(with_when)))
        for gate, rivals in groups:
            for kept in rivals if len(rivals) > 1 else ():
                alone = replace(how, sets=tuple(it for it in how.sets if it is kept or it not in rivals))
                keys, reasons, _ = self._layered(target, path, alone, hits)
                language = "" if embedding else keys.language or language_of_file(path) or ""
                if not (reasons or self._gates.archs(language, keys, how.at, is_dropped=True).reasons):
                    other = self._diagnostics.where(next(it for it in rivals if it is not kept).at)
                    cause = f"this set keeps '{self._diagnostics.shown(path)}', but the one at {other} drops it"
                    hint = f"each `{gate}` must pass; list the file in one set, and give its keys the conditions"
                    if len(set(how.globs)) > 1:
                        hint = f"each `{gate}` must pass; give the glob's set an `exclude` for the file"
                    raise UserError(cause, kept.at, hint)

    def _layered(
        self, target: Declared, path: str, how: _Listed, hits: Sequence[Hit]
    ) -> tuple[FileKeys, list[Reason], tuple[str, ...]]:
        """A file's keys, merged with its filters and source sets, and the reasons other than archs to drop it."""
        assert isinstance(target.names, TargetNames)
        of_target, here = target.names.file, Found(path, how.start)
        names = target.names.with_file(of_target or here)
        # In a target for a folder, a source set sees that folder as `file`, and a filter the file that it matched.
        matched = of_target if of_target and not of_target.is_folder else here
        blocks = [(hit.rule, names.with_file(matched, hit.named) if hit.named or of_target else names) for hit in hits]
        overridden = {key for block in how.sets for key in _GATES if key in block.node}
        blocks += [(block, names) for block in how.sets]
        reasons: list[Reason] = []
        for block, seen in blocks[len(hits) if "when" in overridden else 0 :]:
            if "when" in block.values and not reasons:
                reasons = self._gates.conditions(block.values["when"], seen)
        values = dict(zip(_INHERITED, _inherited_values(target.keys), strict=True))
        for hit, (_, seen) in zip(hits, blocks, strict=False):
            layer = {}
            if hit.rule not in target.names.folder_rules:  # else the target has its keys already
                if matched is here and not target.kind.checks_headers:
                    _refuse_target_keys(hit.rule, self._diagnostics.shown(path))
                layer = _file_keys(hit.rule, seen, reasons)
            merge(layer, hit.limits)
            merge(
                values, {key: value for key, value in layer.items() if key not in overridden} if overridden else layer
            )
        for block in how.sets:
            merge(values, _file_keys(block, names, reasons))
        keys = FileKeys(**values)
        for block, seen in blocks:
            if not reasons and (block.late or block not in self._checked):
                self._gates.check_names(block.resolve(seen, _GATES), target.scope, are_used=True)
                self._checked.add(block)
        if reasons := reasons + self._gates.dtypes(keys.dtypes, target.scope):
            return keys, reasons, ()
        where = self._diagnostics.where
        why = [f"matches the filter at {where(hit.rule.at)}" for hit in hits]
        why += [f"is in the source set at {where(block.at)}" for block in how.sets]
        return keys, reasons, tuple(why)

    def _note_exclusions_of_skipped(self, target: Declared, paths: list[str]) -> None:
        """Note a skipped target's files for `define_if_excluded`, as other targets still need the macros."""
        asking = tuple(rule for rule in target.scope.filters if "define_if_excluded" in rule.node)
        if asking and self._gates.archs_are_known:
            prepared = self._matcher.prepare(asking, target.names)
            for path in paths:
                if not self._finder.excluded_by(target.keys.exclude, path):
                    self._note_exclusions(target, path, prepared.hits(path, target.scope.dtypes))

    def _note_exclusions(self, target: Declared, path: str, hits: Sequence[Hit]) -> None:
        for hit in hits:
            if hit.archs and self._gates.archs("", FileKeys(archs=hit.limits["archs"]), hit.rule.at).reasons:
                assert isinstance(target.names, TargetNames)
                names = target.names.with_file(target.names.file, hit.named)
                for arch in hit.archs:
                    self._left_out.setdefault(arch, set()).add(path)
                    if macro := hit.rule.resolve(names, ["define_if_excluded"]).get("define_if_excluded"):
                        self._macros.setdefault(hit.rule, set()).add(macro.replace("{arch}", arch))


def _are_nested(sets: Sequence[Block]) -> bool:
    """Whether each names some files of the one before, and so narrows what that says of them."""
    lists = sorted(({*each.values.get("files", ())} for each in sets), key=len)
    return all(inner and inner < outer for inner, outer in pairwise(lists))


def _moved(paths: Sequence[Text], target: Declared, folder: str) -> list[Text]:
    """Move paths from the recipe's folder to the folder of `sources_from`."""
    return [text_at(f"{folder}/{relative(path, target.scope.folder)}", path.at) for path in paths]


def _plain_conditions(block: Block) -> list[Text]:
    """Those of a source set's conditions that do not look at each file."""
    return [text for text in block.values.get("when", ()) if "file" not in expression.condition(text).names]


def _names_language(target: Declared, path: str, how: _Listed, hits: Sequence[Hit]) -> bool:
    """Whether a header is meant to be compiled. A filter for many kinds of file does not say that."""
    patterns = (text for hit in hits if "language" in hit.rule.node for text in hit.rule.values.get("match", ()))
    is_filtered = any(each.endswith(os.path.splitext(path)[1]) for each in patterns)
    return is_filtered or any("language" in block.node for block in how.sets) or bool(SourceChooser.own_file(target))


def _file_keys(block: Block, names: TargetNames, reasons: Sequence[Reason]) -> dict[str, Any]:
    written = block.values if reasons else [*block.values, *block.late]
    return block.resolve(names, [key for key in written if key in FILE_KEYS])


def _refuse_target_keys(rule: Block, path: str) -> None:
    for key in rule.node:
        if key in TARGET_ONLY:
            hint = "a filter can set it only for a `foreach` target; narrow `match`, or move the rule to that target"
            raise UserError(f"'{key}' cannot be set for the single file {path}", key.at, hint)


def _refuse_unlinked_objects(target: Declared, commands: Sequence[Target]) -> None:
    """A dep that makes nothing but objects was meant to be linked, unless the target names them for another use."""
    keys = target.keys
    for command in (each for each in commands if each.outputs and all(it.endswith(".o") for it in each.outputs)):
        named = map(str, (*keys.libs, *keys.link_flags, *keys.embed, *keys.args, *keys.data, *keys.after_link))
        if not any(".o" in each or f"gen/{command.name}" in each for each in named):
            name = os.path.basename(command.outputs[0])
            hint = f'list it under `libs`, as in "${{{{ build_dir }}}}/gen/{command.name}/{name}"'
            raise UserError(f"'{target.name}' would not link the {name} that '{command.name}' makes", target.at, hint)
