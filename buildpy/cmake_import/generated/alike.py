"""Makes one entry, with `foreach`, of a command that CMake repeats for each of many files."""

import os
import re
from collections import defaultdict

from buildpy.cmake_import.arguments import Setting
from buildpy.cmake_import.draft import Draft, expression, safe_name
from buildpy.cmake_import.generated.commands import Generated

_MIN_MEMBERS = 3
_PATH, _IDENTIFIER = "\1", "\2"  # stand for the file's path below its tree, and for that path as a name in C


def join(generated: Generated) -> None:
    families: dict[tuple[str, str, tuple[Setting, ...]], dict[Draft, str]] = defaultdict(dict)
    for command in generated.places:
        if (found := _file_of(command, generated)) and command not in generated.of_targets.values():
            start, below = found
            settings = tuple(
                _general(each, below) for each in command.settings if each != Setting("inputs", (start + below,))
            )
            families[command.folder, start, settings][command] = start + below
    replaced: dict[Draft, Draft] = {}
    for (_, start, settings), members in families.items():
        if len(members) >= _MIN_MEMBERS:
            replaced |= dict.fromkeys(members, _family(generated, start, settings, members))
    generated.places = {replaced.get(each, each): place for each, place in generated.places.items()}
    generated.producer_of = {path: replaced.get(each, each) for path, each in generated.producer_of.items()}


def _file_of(command: Draft, generated: Generated) -> tuple[str, str] | None:
    """The source after which a command's one output is named: the start of its path, and the part that both have."""
    outputs, model = command.values("outputs"), generated.model
    if len(outputs) != 1 or not model.is_generated(outputs[0]):
        return None
    values = (each.partition("=")[2] for each in command.values("defines"))
    paths = (*command.values("inputs", "run"), *(f"{command.folder}/{each}" for each in values if each))
    for path in (
        each for each in paths if model.is_own(each) and not model.is_generated(each) and os.path.isfile(each)
    ):
        parts = os.path.relpath(path, model.source).split("/")
        tails = ("/".join(parts[at:]) for at in range(len(parts)))
        if below := next((each for each in tails if re.search(rf"/{re.escape(each)}(\.\w+)?$", outputs[0])), ""):
            return path.removesuffix(below), below
    return None


def _general(setting: Setting, below: str) -> Setting:
    words = (word.replace(below, _PATH).replace(re.sub(r"\W", "_", below), _IDENTIFIER) for word in setting.words)
    return setting._replace(words=tuple(words))


def _family(generated: Generated, start: str, settings: tuple[Setting, ...], members: dict[Draft, str]) -> Draft:
    first = next(iter(members))
    above = os.path.relpath(start, first.folder)
    path = "file.path" if above == "." else f"file.path.removeprefix('{above}/')"
    marks = {ord(_PATH): expression(path), ord(_IDENTIFIER): expression(rf"{path} | regex_replace('\W', '_')")}
    output = next(each.words[0] for each in settings if each.key == "outputs")
    draft = Draft(
        generated.name(
            safe_name(os.path.basename(output.partition(_PATH)[0].rstrip("/"))).replace(".", "_") + "_files"
        ),
        "command",
        first.folder,
    )
    draft.title = f"{draft.name}." + expression(f"{path}.replace('/', '.')")
    draft.settings = [each._replace(words=tuple(word.translate(marks) for word in each.words)) for each in settings]
    draft.settings += [Setting("foreach", (file,)) for file in members.values()]
    return draft
