"""Merges the targets that were imported from several configurations. What only some of them have gets a condition."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from buildpy.cmake_import.arguments import Setting
from buildpy.cmake_import.conditions import Conditions, has_any_arch
from buildpy.cmake_import.draft import Draft, Group, expression
from buildpy.cmake_import.options import BUILD_TYPE
from buildpy.cmake_import.reading import Reading
from buildpy.gpu.arch import Arch, Nvidia
from buildpy.gpu.narrow import narrow
from buildpy.gpu.selector import parse_selector

_KIND_SPECIFIC_KEYS = ("version", "soversion", "whole_archive", "resolve_device_symbols")


class Merger:
    def __init__(self, readings: Sequence[Reading], conditions: Conditions, *, archs_matter: bool) -> None:
        """`archs_matter` says whether the project's code looks at the archs, and so may choose among them."""
        self._readings, self._conditions, self._archs_matter = readings, conditions, archs_matter
        self.filled_in: set[str] = set()  # the options whose values were replaced by expressions

    def drafts(self) -> list[Draft]:
        versions: dict[str, dict[int, Draft]] = {}
        for index, reading in enumerate(self._readings):
            for draft in reading.drafts:
                versions.setdefault(draft.name, {})[index] = draft
        return [self._draft(each) for each in versions.values()]

    def _draft(self, versions: dict[int, Draft]) -> Draft:
        first = next(iter(versions.values()))
        draft = Draft(first.name, first.kind, first.folder, title=first.title)
        draft.order = _interleaved([each.order for each in versions.values()])
        draft.settings = self._settings({index: each.settings for index, each in versions.items()})
        files: dict[str, dict[int, Group]] = {}
        for index, each in versions.items():
            for group in each.groups:
                for path in group.files:
                    files.setdefault(path, {})[index] = group
        groups: dict[object, Group] = {}
        for path, found in files.items():
            group = self._group(found, versions.keys())
            key = group.language, tuple(group.settings), group.when
            groups.setdefault(key, group).files.append(path)
        languages = {group.language for each in versions.values() for group in each.groups if not group.files}
        draft.groups = [*groups.values(), *(Group(language, [], []) for language in sorted(languages))]
        when = self._conditions.between(versions.keys(), range(len(self._readings)))
        selectors = {next((s for s in group.settings if s.key == "archs"), None) for group in draft.groups}
        if len(selectors) == 1 and (selector := selectors.pop()):
            for group in draft.groups:
                group.settings.remove(selector)
            draft.settings.insert(1, selector)
            when = "" if when == _condition_of(selector) else when
        on_gpu = [group for group in draft.groups if group.language in ("cuda", "hip")]
        fixed = {tuple(each for each in group.settings if each.key == "fixed_archs") for group in on_gpu}
        for setting in fixed.pop() if len(fixed) == 1 else ():
            draft.settings.append(setting)
            for group in on_gpu:
                group.settings.remove(setting)
        if when and draft.kind != "external":  # an external is looked for only if it is needed
            draft.settings.insert(1, Setting("when", (when,)))
        return draft

    def _group(self, found: dict[int, Group], among: Collection[int]) -> Group:
        versions, when = (
            {i: group.settings for i, group in found.items()},
            self._conditions.between(found.keys(), among),
        )
        own = {index: group.archs for index, group in found.items() if group.archs}
        odd = [index for index, archs in own.items() if archs != self._requested(index, archs)]
        selector = Setting("archs", _selectors(arch for archs in own.values() for arch in archs))
        if odd and self._archs_matter and all(self._selects(selector, index, archs) for index, archs in own.items()):
            versions = {index: [*settings, selector] for index, settings in versions.items()}
            when = "" if when == _condition_of(selector) else when
        else:  # in CMake too, they stay as they are whatever is asked for
            is_constant = odd and len(set(own.values())) == 1 and not self._archs_matter
            for index in own if is_constant else odd:
                versions[index] = [*versions[index], Setting("fixed_archs", tuple(map(str, own[index])))]
        return Group(next(iter(found.values())).language, [], self._settings(versions), when=when)

    def _requested(self, index: int, like: tuple[Arch, ...]) -> tuple[Arch, ...]:
        return tuple(arch for arch in self._readings[index].archs if type(arch) is type(like[0]))

    def _selects(self, selector: Setting, index: int, archs: tuple[Arch, ...]) -> bool:
        only = tuple(map(parse_selector, selector.words))
        return narrow(self._requested(index, archs), [only], (), (), ()).archs == archs

    def _settings(self, versions: Mapping[int, list[Setting]]) -> list[Setting]:
        if len(self._readings) == 1:
            return list(versions[0])
        having = _configs_by_setting(self._with_values(versions))
        if all(len(yes) == len(versions) for yes in having.values()):
            return list(having)
        kinds = {index: [each for each in settings if each.key == "kind"] for index, settings in versions.items()}
        merged = []
        for setting, yes in having.items():
            among: Collection[int] = versions.keys()
            if setting.key in _KIND_SPECIFIC_KEYS:
                among = [index for index in among if any(kinds[index] == kinds[other] for other in yes)]
            elif setting.key.startswith("runs/") and setting.key.count("/") > 1:
                among = having[Setting("/".join(setting.key.split("/")[:2]), ("",))]
            merged.append(setting._replace(when=self._conditions.between(yes, among)))
        return merged

    def _with_values(self, versions: Mapping[int, list[Setting]]) -> Mapping[int, list[Setting]]:
        """Where a setting always holds an option's value, replace that with an expression for the option."""
        tried = self._conditions.tried
        for at, axis in enumerate(self._conditions.axes):
            if axis.is_bool or axis.is_archs or axis.name == BUILD_TYPE:
                continue
            filled = {
                index: [_filled(each, axis.values[tried[index][at]], axis.name) for each in settings]
                for index, settings in versions.items()
            }
            values = {tried[index][at] for index in versions} if axis.is_of_environment else ()
            needed = {each for each in values or range(len(axis.values)) if axis.values[each]}
            general = {
                setting
                for setting, yes in _configs_by_setting(filled).items()
                if len(needed) > (not axis.is_of_environment) and needed <= {tried[index][at] for index in yes}
            }
            if any(
                new in general and new != old for i in versions for new, old in zip(filled[i], versions[i], strict=True)
            ):
                self.filled_in.add(axis.name)
                versions = {
                    index: [new if new in general else old for new, old in zip(filled[index], settings, strict=True)]
                    for index, settings in versions.items()
                }
        return versions


def _interleaved(lists: list[list[str]]) -> list[str]:
    """One list with the items of all, each after the one that it follows in its own."""
    merged = list(lists[0])
    for other in (each for each in lists[1:] if each != merged):
        known, following, before = set(merged), dict[str, list[str]](), ""
        for item in other:
            following.setdefault(before, []).extend([item] * (item not in known))
            before = item if item in known else before
        merged = [each for item in ("", *merged) for each in (item, *following.get(item, ())) if each]
    return merged


def _configs_by_setting(versions: Mapping[int, list[Setting]]) -> dict[Setting, set[int]]:
    having: dict[Setting, set[int]] = {}
    for index, settings in versions.items():
        for setting in settings:
            having.setdefault(setting, set()).add(index)
    return having


def _filled(setting: Setting, value: str, name: str) -> Setting:
    if not value or not setting.key.endswith(("defines", "_flags", "args", "run")):
        return setting
    words = (expression(name).join(word.rsplit(value, 1)) if "\0" not in word else word for word in setting.words)
    return setting._replace(words=tuple(words))


def _selectors(archs: Iterable[Arch]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(arch.code if isinstance(arch, Nvidia) else arch.processor for arch in archs))


def _condition_of(selector: Setting) -> str:
    """The condition that an arch selector already implies."""
    return has_any_arch({word if word[0] == "g" else word.rstrip("af") for word in selector.words})
