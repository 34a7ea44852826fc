"""Arranges drafts into recipes, and moves shared settings into `defaults` or a template.

No step changes what a source is compiled with.
"""

import os
import re
from collections import Counter
from collections.abc import Mapping
from itertools import combinations

from buildpy.builddir.layout import RECIPE_NAME, is_inside
from buildpy.builddir.runs import SKIP_STATUS
from buildpy.cmake_import import header_checks
from buildpy.cmake_import.arguments import Setting
from buildpy.cmake_import.draft import UNCOMPILED, Draft, Recipe
from buildpy.cmake_import.tests import SKIP_KEY
from buildpy.recipe.keys import FileKeys
from buildpy.recipe.values import NO_STATUS

_DEFAULT_KEYS = frozenset(FileKeys.__struct_fields__) - {"when"}
_NOT_FOR_TEMPLATES = re.compile(
    r"(runs|vars)/.*|run|render|outputs|find|sources|foreach|matrix/.*|after_link"
).fullmatch  # keys that no template takes
_MAX_TEMPLATES = 40
_MAX_COMPARED = 25
_MIN_SMALL_FOLDERS = 3
_MAX_IN_SMALL_FOLDER = 2


def build_recipe_tree(drafts: list[Draft], source: str, projects: Mapping[str, list[Setting]]) -> Recipe:
    _gather_small_folders(drafts, {source, *projects})
    folders = sorted({source, *projects, *(draft.folder for draft in drafts)})
    recipes = {each: Recipe(each, f"{each}/{RECIPE_NAME}", project=projects.get(each, [])) for each in folders}
    for draft in drafts:
        recipes[draft.folder].targets.append(draft)
    for folder, recipe in recipes.items():
        if folder != source:
            while (folder := os.path.dirname(folder)) not in recipes:
                pass
            recipes[folder].children.append(recipe)
    for folder in projects:
        hoist_shared_settings(recipes[folder])
    return recipes[source]


def hoist_shared_settings(root: Recipe) -> None:
    _to_defaults(root)
    _share_skip_status(root)
    for draft in (each for each in root.below() if each.values(header_checks.KEY)):
        header_checks.finish(draft)
    # What several folders have as their defaults may become a template too.
    holders = {id(each): Draft("", "", each.folder, settings=each.defaults) for each in _with_inheriting(root)}
    _to_templates(
        root, [*holders.values(), *(draft for draft in root.below() if draft.groups or draft.kind not in UNCOMPILED)]
    )
    for each in _with_inheriting(root):
        each.defaults = holders[id(each)].settings


def _share_skip_status(root: Recipe) -> None:
    """Most of CTest's tests have no status that skips them. Say so once, and say nothing of buildpy's own."""
    usual, none = Setting(SKIP_KEY, (str(SKIP_STATUS),)), Setting(SKIP_KEY, (NO_STATUS,))
    scripts = {draft for draft in root.below() if draft.values("run")}  # `defaults` do not reach them
    is_default = sum(none in draft.settings for draft in root.below() if draft not in scripts) > 2
    root.defaults += [none] * is_default
    for draft in root.below():
        implied = none if is_default and draft not in scripts else usual
        is_implied = re.compile(rf"(runs/[^/]+/)?{SKIP_KEY}").fullmatch
        draft.settings = [s for s in draft.settings if not (is_implied(s.key) and s.words == implied.words)]


def _with_inheriting(recipe: Recipe) -> list[Recipe]:
    return [recipe, *(each for child in recipe.inheriting_children() for each in _with_inheriting(child))]


def _gather_small_folders(drafts: list[Draft], roots: set[str]) -> None:
    """Where several sibling folders each hold only a target or two, move those into the parent's recipe."""
    sizes = Counter(draft.folder for draft in drafts)
    # commands run in their recipe's folder, so these cannot move
    fixed = {draft.folder for draft in drafts if draft.values("run", "render") and not draft.values("workdir")} | roots
    fixed |= {os.path.dirname(folder) for folder in sizes}
    small = {folder for folder, size in sizes.items() if size <= _MAX_IN_SMALL_FOLDER} - fixed
    siblings = Counter(map(os.path.dirname, small))
    for draft in drafts:
        if draft.folder in small and siblings[os.path.dirname(draft.folder)] >= _MIN_SMALL_FOLDERS:
            draft.folder = os.path.dirname(draft.folder)


def _is_unaffected_by(draft: Draft, setting: Setting) -> bool:
    """Whether the setting would change nothing for the target. A selector can skip even one that has no GPU code."""
    return setting.key != "archs" and not draft.is_affected_by(setting)


def _to_defaults(recipe: Recipe) -> None:
    drafts = [draft for draft in recipe.below() if draft.kind not in UNCOMPILED]
    if recipe.targets or len(recipe.inheriting_children()) > 1:
        for setting, number in Counter(each for draft in drafts for each in draft.settings).items():
            is_shared = number > 1 and setting.key in _DEFAULT_KEYS
            if is_shared and all(setting in draft.settings or _is_unaffected_by(draft, setting) for draft in drafts):
                recipe.defaults.append(setting)
        for draft in drafts:
            draft.settings = [setting for setting in draft.settings if setting not in recipe.defaults]
    for child in recipe.inheriting_children():
        _to_defaults(child)


def _to_templates(root: Recipe, drafts: list[Draft]) -> None:
    """Repeatedly make a template of the set of settings that saves the most words."""
    names: set[str] = set()
    for _ in range(_MAX_TEMPLATES):
        counts = Counter(
            frozenset(each for each in draft.settings if not _NOT_FOR_TEMPLATES(each.key)) for draft in drafts
        )
        common = [each for each, _ in counts.most_common(_MAX_COMPARED)]
        candidates = dict.fromkeys([*common, *(first & second for first, second in combinations(common, 2))])
        savings = {}
        for each in candidates:
            size = sum(len(setting.words) + bool(setting.when) for setting in each)
            number = sum(times for other, times in counts.items() if each <= other)
            savings[each] = (number - 1) * size - 2 * number - 2
        best = max(savings, key=savings.__getitem__)
        if savings[best] < 1:
            return
        members = [draft for draft in drafts if best.issubset(draft.settings)]
        home = root
        while child := next(
            (c for c in home.inheriting_children() if all(is_inside(m.folder, c.folder) for m in members)), None
        ):
            home = child
        settings = [setting for setting in members[0].settings if setting in best]
        name = _template_name(members, settings, names)
        home.templates[name] = settings
        for draft in members:
            draft.settings = [setting for setting in draft.settings if setting not in best]
            draft.settings.insert(0, Setting("extends", (name,)))


def _template_name(members: list[Draft], settings: list[Setting], taken: set[str]) -> str:
    """Name a template after the common part of its members' names, or else after its settings."""
    words = [re.findall(r"[A-Za-z]{2,}", draft.name) for draft in members]
    shared = "_".join(dict.fromkeys(word for word in words[0] if all(word in each for each in words)))
    kinds = [each.words[0] for each in settings if each.key == "kind"]
    kind = "library" if len(kinds) > 1 and kinds[0].endswith("_library") else "".join(kinds[:1])
    dep = next((re.sub(r"\W+", "_", setting.words[0]) for setting in settings if setting.key == "deps"), "")
    has_warnings = sum(setting.words[0].startswith("-W") for setting in settings) * 2 > len(settings)
    held = next((each.key.rpartition("/")[2] for each in settings if each.key != "extends"), "settings")
    candidate_names = [
        "warnings" * has_warnings,
        f"{dep}_{kind or 'user'}" if dep else "",
        *([shared, kind] if kind else []),
    ]
    candidate_names = [*filter(None, candidate_names), f"{shared or 'common'}_{kind or held}"]
    candidate_names += [f"{candidate_names[-1]}_{number}" for number in range(2, _MAX_TEMPLATES + 2)]
    name = next(wish for wish in candidate_names if wish not in taken)
    taken.add(name)
    return name
