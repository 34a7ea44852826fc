"""Says each setting once: on a target, under a library's `public`, in `defaults` or in a template.

No step changes what a source is compiled with.
"""

import os
import re
from collections import Counter
from itertools import combinations

from buildpy.migrate.arguments import Setting, bears_on, plain
from buildpy.migrate.draft import Draft, Recipe
from buildpy.recipe.keys import CompileKeys, FileKeys
from buildpy.store.layout import is_inside

_PUBLIC_KEYS = frozenset(CompileKeys.__struct_fields__) - {"std"}
_DEFAULT_KEYS = frozenset(FileKeys.__struct_fields__)
_MOST_TEMPLATES = 40
_MOST_COMPARED = 25


def lift(drafts: list[Draft], source: str) -> Recipe:
    for draft in drafts:
        _to_target(draft)
    _to_public(drafts)
    root = _tree(drafts, source)
    _to_defaults(root)
    _to_templates(root)
    return root


def _to_target(draft: Draft) -> None:
    shared = [
        setting
        for setting in dict.fromkeys(each for group in draft.groups for each in group.settings)
        if all(setting in group.settings for group in draft.groups if bears_on(setting, group.language))
    ]
    draft.settings = shared + draft.settings
    for group in draft.groups:
        group.settings = [setting for setting in group.settings if setting not in shared]


def _is_free_of(draft: Draft, setting: Setting) -> bool:
    """Whether the setting would change nothing for the target. A selector can skip even one that has no GPU code."""
    return setting.key != "archs" and not any(bears_on(setting, group.language) for group in draft.groups)


def _to_public(drafts: list[Draft]) -> None:
    has = {draft: set(map(plain, draft.settings)) for draft in drafts}

    def takes(draft: Draft, setting: Setting) -> bool:
        return plain(setting) in has[draft] or _is_free_of(draft, setting)

    direct, users = {}, {draft: list[Draft]() for draft in drafts}
    for draft in drafts:
        # An object library's objects go only into the target that lists it.
        indirect = {each for dep in draft.links for each in dep.links if each.kind != "object_library"}
        direct[draft] = [dep for dep in draft.links if dep not in indirect]
        for dep in direct[draft]:
            users[dep].append(draft)
    offers = {
        draft: [
            setting
            for setting in draft.settings
            if setting.key in _PUBLIC_KEYS
            and all(takes(user, setting) for user in users[draft])
            and (plain(setting) in draft.interface or any(plain(setting) in user.inherited for user in users[draft]))
        ]
        for draft in drafts
    }
    for draft in drafts:
        given = {plain(setting) for dep in direct[draft] for setting in offers[dep]}
        for dep in draft.links:
            if set(map(plain, offers[dep])) & (has[draft] - given) and all(takes(draft, each) for each in offers[dep]):
                direct[draft].append(dep)
                given |= set(map(plain, offers[dep]))
        own = set(map(plain, offers[draft]))
        passed_on = [dep for dep in direct[draft] if offers[dep] and own.issuperset(map(plain, offers[dep]))]
        through = {plain(setting) for dep in passed_on for setting in offers[dep]}
        draft.public = [setting for setting in offers[draft] if plain(setting) not in through]
        draft.public += [Setting("deps", (dep.name,)) for dep in passed_on]
        deps = [Setting("deps", (dep.name,)) for dep in direct[draft] if dep not in passed_on]
        if draft.kind == "header_library":
            # It has no private settings. What its users do not all take stays with those that do.
            own = {setting for setting in has[draft] if setting.key in _PUBLIC_KEYS}
        draft.settings = deps + [setting for setting in draft.settings if plain(setting) not in given | own]


def _tree(drafts: list[Draft], source: str) -> Recipe:
    recipes = {folder: Recipe(folder) for folder in sorted({source, *(draft.folder for draft in drafts)})}
    for draft in drafts:
        recipes[draft.folder].targets.append(draft)
    for folder, recipe in recipes.items():
        if folder != source:
            while (folder := os.path.dirname(folder)) not in recipes:
                pass
            recipes[folder].children.append(recipe)
    return recipes[source]


def _to_defaults(recipe: Recipe) -> None:
    drafts = [draft for draft in recipe.below() if draft.kind != "header_library"]
    if recipe.targets or len(recipe.children) > 1:
        for setting, number in Counter(each for draft in drafts for each in draft.settings).items():
            is_shared = number > 1 and setting.key in _DEFAULT_KEYS
            if is_shared and all(setting in draft.settings or _is_free_of(draft, setting) for draft in drafts):
                recipe.defaults.append(setting)
        for draft in drafts:
            draft.settings = [setting for setting in draft.settings if setting not in recipe.defaults]
    for child in recipe.children:
        _to_defaults(child)


def _to_templates(root: Recipe) -> None:
    """Again and again, the set of settings that saves the most words becomes a template."""
    drafts, names = root.below(), set[str]()
    for draft in drafts:
        draft.settings.insert(0, Setting("kind", (draft.kind,)))
    for _ in range(_MOST_TEMPLATES):
        counts = Counter(frozenset(draft.settings) for draft in drafts)
        common = [each for each, _ in counts.most_common(_MOST_COMPARED)]
        candidates = dict.fromkeys([*common, *(first & second for first, second in combinations(common, 2))])
        savings = {}
        for each in candidates:
            size = sum(len(setting.words) for setting in each)
            number = sum(times for other, times in counts.items() if each <= other)
            savings[each] = (number - 1) * size - number - 1
        best = max(savings, key=savings.__getitem__)
        if savings[best] < 1:
            return
        members = [draft for draft in drafts if best.issubset(draft.settings)]
        home = root
        while child := next((c for c in home.children if all(is_inside(m.folder, c.folder) for m in members)), None):
            home = child
        settings = [setting for setting in members[0].settings if setting in best]
        name = _template_name(members, settings, names)
        home.templates[name] = settings
        for draft in members:
            draft.settings = [setting for setting in draft.settings if setting not in best]
            draft.settings.insert(0, Setting("extends", (name,)))


def _template_name(members: list[Draft], settings: list[Setting], taken: set[str]) -> str:
    """After what its members' names share, or else after what it holds."""
    words = [re.findall(r"[A-Za-z]{2,}", draft.name) for draft in members]
    shared = "_".join(dict.fromkeys(word for word in words[0] if all(word in each for each in words)))
    kind = next((each.words[0] for key in ("kind", "extends") for each in settings if each.key == key), "")
    dep = next((setting.words[0].replace("::", "_") for setting in settings if setting.key == "deps"), "")
    kind_of_dep = f"{dep}_{kind or 'user'}" if dep else ""
    wishes = [kind_of_dep, shared, kind] if kind else [kind_of_dep, f"{shared or 'common'}_{settings[0].key}"]
    wishes = list(filter(None, wishes))
    wishes += [f"{wishes[-1]}_{number}" for number in range(2, _MOST_TEMPLATES + 2)]
    name = next(wish for wish in wishes if wish not in taken)
    taken.add(name)
    return name
