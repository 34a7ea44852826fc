"""Writes the pages of the reference that follow from declarations in the code: `python docs/generate.py`."""

import re
import shlex
from argparse import Action
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec import Struct, structs

from buildpy.cli.main import COMMANDS, parser_of
from buildpy.graph.unit import OPTIMIZATION
from buildpy.kinds import KINDS
from buildpy.recipe import keys, shapes
from buildpy.recipe.expressions import names
from buildpy.recipe.expressions.sandbox import Sandbox
from buildpy.recipe.values import Conditions, Defines

FOLDER = Path(__file__).parent / "reference"
HEAD = "<!-- Written by docs/generate.py from {}. Edit that, and run it again. -->\n# {}"

# For each map of keys: its heading, where it stands, and the record whose keys it takes besides its own.
SECTIONS: dict[type[Struct], tuple[str, str, type[Struct] | None]] = {
    keys.RecipeKeys: ("A recipe", "The top level of a `buildpy.yaml`. See [recipes](../start/recipes.md).", None),
    keys.Project: ("The project", "In `project`.", None),
    keys.Package: ("The package", "In `project.package`. See [installing](../guides/install.md).", None),
    keys.Option: ("An option", "In each entry of `options`.", None),
    keys.Preset: ("A preset", "In each entry of `presets`.", None),
    keys.CompileKeys: ("Compile keys", "In a target that compiles, `public`, `interface` and a source set.", None),
    keys.FileKeys: (
        "File keys",
        "In a target that compiles, and in a source set. Every kind takes `when`, `archs`, `exclude_archs` and "
        "`dtypes`. The [compile keys](#compile-keys) count among them.",
        keys.CompileKeys,
    ),
    keys.TargetKeys: (
        "A target",
        "In each entry of `targets` and `templates`, and in `defaults`; beside the [file keys](#file-keys). See "
        "[targets](../guides/targets.md).",
        keys.FileKeys,
    ),
    keys.SourceSet: ("A source set", "In a map among `sources`, beside the [file keys](#file-keys).", keys.FileKeys),
    keys.Public: ("Public settings", "In `public`, beside the [compile keys](#compile-keys).", keys.CompileKeys),
    keys.Interface: ("An interface", "In `interface`, beside the [compile keys](#compile-keys).", keys.CompileKeys),
    keys.Filter: (
        "A filter",
        "In each item of `filters`, beside the keys that it sets. See [filters](../guides/filters.md).",
        keys.TargetKeys,
    ),
    keys.NamedRun: ("A run", "In each entry of `runs`. See [tests](../guides/tests.md).", None),
    keys.Expect: ("Expectations", "In `expect`.", None),
    keys.Install: ("Installing a target", "In `install`, where it is a map.", None),
    keys.Way: ("A way", "In each item of `find`. See [externals](../guides/externals.md).", None),
}


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in (heads, *rows)]
    return "\n".join([lines[0], "|---" * len(heads) + "|", *lines[1:]])


def code(words: Iterable[object]) -> str:
    return ", ".join(f"`{word}`" for word in words)


def value_of(shape: shapes.Shape, default: object) -> str:
    forms = {
        shapes.ListOf: "list",
        Conditions: "condition",
        Defines: "map or list",
        shapes.MapOf: "map",
        shapes.BlockOf: "map",
        shapes.Path: "path",
    }
    definitions: shapes.Json = {}
    schema = shape.schema(definitions)
    choices = schema.get("anyOf", [{}])[0].get("enum")
    if shape is shapes.BOOL:
        form = "boolean"
    elif choices:
        form = code(choices)
    elif isinstance(shape, shapes.ListOf) and "$ref" in definitions[schema["$ref"].rpartition("/")[2]]["anyOf"][0]:
        form = "map, or a list of them"
    elif isinstance(shape, shapes.Either):
        form = "map or boolean" if shape.is_single else "map or list"
    else:
        form = next((name for kind, name in forms.items() if isinstance(shape, kind)), "one value")
    return form if default in ((), None, "") else f"{form}; by default `{str(default).lower()}`"


def kinds_with(key: str) -> str:
    having = [name for name, kind in KINDS.items() if key in kind.keys]
    lacking = [name for name in KINDS if name not in having]
    return code(having) if len(having) <= len(lacking) else f"All but {code(lacking)}" if lacking else "All"


def keys_page() -> list[str]:
    parts = [
        HEAD.format("buildpy/recipe/keys.py", "Keys"),
        "Every key of a recipe. [Syntax](syntax.md) says how values are written and merged.",
    ]
    for record, (title, place, base) in SECTIONS.items():
        defaults = {field.name: field.default for field in structs.fields(record)}
        inherited = shapes.keys_of(base) if base else {}
        own = {name: key for name, key in shapes.keys_of(record).items() if name not in inherited}
        heads = ["Key", "Value", "Meaning"]
        rows = [[f"`{name}`", value_of(key.shape, defaults[name]), key.description] for name, key in own.items()]
        if record is keys.TargetKeys:
            heads, rows = [*heads, "Kinds"], [[*row, kinds_with(name)] for name, row in zip(own, rows, strict=True)]
        parts += [f"## {title}", place, table(heads, rows)]
    return parts


def names_page() -> list[str]:
    parts = [
        HEAD.format("buildpy/recipe/expressions/names.py and sandbox.py", "Names in expressions"),
        "An [expression](syntax.md#expressions) can use each option, var and matrix axis by its name, and the names "
        "below. One of yours hides a built-in one of the same spelling.",
    ]
    for title, meanings in {
        "Everywhere": names.IN_EVERY_EXPRESSION,
        "In a target": names.IN_A_TARGET,
        "In a command": names.IN_A_COMMAND,
        "With foreach, in a filter and in a source set": names.FOR_A_FILE,
    }.items():
        parts += [f"## {title}", table(["Name", "Value"], [[f"`{name}`", text] for name, text in meanings.items()])]
    sandbox = Sandbox()
    return [
        *parts,
        "## Functions",
        'Python\'s string methods work, as in `name.replace(".", "_")`, except those that pad. So do Jinja2\'s '
        f"{code(sorted(sandbox.globals))}, and these, which follow a `|`:",
        code(sorted(sandbox.filters)),
    ]


def spelling_of(argument: Action) -> str:
    value = argument.metavar or "|".join(argument.choices or ())
    value = f"{value}…" if argument.nargs in ("*", "+") else value
    return code(f"{flag} {value}".strip() for flag in argument.option_strings or [""])


def commands_page() -> list[str]:
    parts = [
        HEAD.format("the modules in buildpy/cli/", "Commands"),
        table(["Command", "Job"], [[f"[`{name}`](#{name})", job] for name, job in COMMANDS.items()]),
        "Every command takes `--help`, and `-B DIR` for the [build folder](build-folder.md), which is by default the "
        "current one. With `--preset NAME` it works in that [preset](../start/recipes.md#options)'s folder. "
        "A mistake in a recipe or an argument exits with status 2, and a failed build or test with "
        "another status above 0. A fault in buildpy itself is reported in one line; `BUILDPY_TRACEBACK=1` shows where "
        "it arose.",
    ]
    for name in COMMANDS:
        parser = parser_of(name)[1]
        arguments = [
            each for each in parser._actions if each.dest not in ("help", "build_dir", "preset")
        ]  # it has no public list
        parts += [f"## {name}", " ".join(parser.description.split())]
        if arguments and name != "fetch":
            # Python 3.10 adds the default to the help of a flag that has a --no- form.
            rows = [[spelling_of(each), re.sub(r" \(default: .*", "", each.help)] for each in arguments]
            parts.append(table(["Argument", "Meaning"], rows))
    return [
        *parts,
        "## Build types",
        "`--build-type` gives these flags to every compile. nvcc applies `-O` and `-g` to the CPU side alone; add "
        "`-G` to debug kernels. For GPU code, [`dev` has more](../guides/faster.md#the-dev-build-type).",
        table(
            ["Build type", "Flags"],
            [[f"`{name}`", code([shlex.join(flags)]) if flags else "None"] for name, flags in OPTIMIZATION.items()],
        ),
    ]


def pages() -> dict[Path, str]:
    made = {"keys.md": keys_page(), "names.md": names_page(), "commands.md": commands_page()}
    return {FOLDER / name: "\n\n".join(parts) + "\n" for name, parts in made.items()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text)
