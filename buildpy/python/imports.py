"""Reads a package's Python files for the files that they need, so that none is left out in silence."""

import ast
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress

from buildpy.builddir import files
from buildpy.errors import Place, UserError

_ANY_START = re.compile(r".*(?:[*?}/]|%\w)", re.S)  # of a path, a glob or a format
_CHOOSE = "name it in `include` or `exclude`, under [tool.buildpy]"


def _imports(tree: ast.AST, package: str, is_sure: bool = True) -> Iterator[tuple[str, bool, bool, int]]:
    """Each imported name as a path; whether it must be a module; whether the import always runs; and its line."""
    for node in ast.iter_child_nodes(tree):
        if isinstance(node, ast.Import):
            yield from ((each.name.replace(".", "/"), True, is_sure, node.lineno) for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            above = package.split("/")[: package.count("/") + 2 - node.level] if node.level else []
            start = "/".join([*above, *filter(None, (node.module or "").split("."))])
            yield start, True, is_sure, node.lineno
            yield from ((f"{start}/{each.name}", False, is_sure, node.lineno) for each in node.names)
        elif isinstance(node, ast.stmt | ast.ExceptHandler):
            yield from _imports(node, package, is_sure=False)


def _parsed(text: bytes) -> ast.AST:
    with suppress(SyntaxError, ValueError):  # a template, or code for another Python
        return ast.parse(text)
    return ast.Module([], [])


def _may_define(text: bytes, package: str, name: str) -> bool:
    """Whether a package's __init__.py may have an attribute of that name, other than by importing its submodule."""
    tree = _parsed(text)
    own = {
        line for each, is_module, _, line in _imports(tree, package) if each == f"{package}/{name}" and not is_module
    }
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            bound = [] if node.lineno in own else [each.asname or each.name for each in node.names]
        else:
            is_stored = isinstance(getattr(node, "ctx", None), ast.Store)
            bound = [getattr(node, "id", "")] if is_stored else [getattr(node, "name", "")] * isinstance(node, ast.stmt)
        if not {name, "*", "__getattr__"}.isdisjoint(bound):
            return True
    return bool(re.search(rb"\b(globals|setattr|exec|vars)\(", text))


def needed_among(ignored: Mapping[str, str], packed: Mapping[str, str]) -> dict[str, str]:
    """The files that git ignores and that the packed code imports. Both have paths, by their names in a wheel.

    One that the code only may use could be private, so its user must choose.
    """
    left, needed = dict(ignored), dict[str, str]()
    todo = [(name, path) for name, path in packed.items() if name.endswith(".py")]
    folders = {os.path.dirname(name) for name in packed}
    for user, path in todo if left else ():  # the loop appends to this list
        text = files.read(path)
        if not (mentioned := [name for name in left if any(os.fsencode(each) in text for each in _words(name))]):
            continue
        tree = _parsed(text)
        imported = list(_imports(tree, os.path.dirname(user)))
        strings = {
            it.value: it.lineno for it in ast.walk(tree) if isinstance(it, ast.Constant) and isinstance(it.value, str)
        }
        ends = {_ANY_START.sub("", each): line for each, line in strings.items()}
        parts = {part: line for each, line in strings.items() for part in each.split("/")}
        for name in mentioned:
            module, (folder, base) = name.removesuffix("/__init__.py").removesuffix(".py"), os.path.split(name)
            uses = [(is_sure, line) for each, _, is_sure, line in imported if f"{each}/".startswith(f"{module}/")]
            # A name may be put together, as in f"gemm_{arch}.cubin"; and a folder may be listed.
            starts = range(1 if base.endswith(".py") else max(base.rfind("."), 0) + 1)
            uses += [(False, ends[base[at:]]) for at in starts if base[at:] in ends]
            if folder not in folders and os.path.basename(folder) in parts:
                uses.append((False, parts[os.path.basename(folder)]))
            if any(is_sure for is_sure, _ in uses) or (uses and "version" in base.lower()):
                needed[name] = left.pop(name)
                todo += [(name, needed[name])] if name.endswith(".py") else []
            elif uses:
                cause = f"this may use {name}, which git ignores, so it would not be packed"
                raise UserError(cause, Place(path, uses[0][1] - 1), _CHOOSE)
    for name in sorted(each for each in left if each.endswith("/__init__.py")):  # its users may import it themselves
        raise UserError(f"git ignores {name}, so that package would not be packed", hint=_CHOOSE)
    return needed


def _words(name: str) -> list[str]:
    """A text that leads to this file holds one of them."""
    folder, base = os.path.split(name)
    return [os.path.basename(folder), base.removesuffix(".py") if base.endswith(".py") else base.rpartition(".")[2]]


def check_entry_points(named: Iterable[str], contents: Collection[str], is_own: Callable[[str], bool]) -> None:
    """`named` are as in `pack.cli:main`. `is_own` tells a top-level name of the project from a dependency's."""
    held = {_module_of(name) for name in contents}
    for module in (each.partition(":")[0].strip() for each in named):
        path = module.replace(".", "/")
        if is_own(path.partition("/")[0]) and not any(f"{each}/".startswith(f"{path}/") for each in held):
            hint = "name it in `packages`, under [tool.buildpy]"
            raise UserError(f"an entry point names the module {module}, which the wheel would lack", hint=hint)


def _module_of(name: str) -> str:
    return re.sub(r"(/__init__)?(\.py|(\.[^./]+)?\.so)$", "", name)


def check(contents: Mapping[str, str], tops: Collection[str], is_own: Callable[[str], bool]) -> None:
    """Refuse a wheel whose packages would fail at their import, for want of a module of the project's."""
    modules = {_module_of(name): name for name in contents}
    folders = {name[: slash.start()] for name in contents for slash in re.finditer("/", name)}
    todo = [modules[top] for top in tops if top in modules]
    for user in todo:  # the loop appends to this list
        tree = _parsed(text := files.read(contents[user]) if user.endswith(".py") else b"")
        if re.search(rb"sys\.(modules|meta_path)|__path__", text):
            return  # it may make modules of its own
        for name, is_module, is_sure, line in _imports(tree, os.path.dirname(user)):
            is_inside = any(f"{name}/".startswith(f"{top}/") for top in tops)
            if not is_sure or not (is_inside or is_own(name.partition("/")[0])):
                continue
            package, _, last = name.rpartition("/")
            if not is_module and last != "*" and (start := contents.get(f"{package}/__init__.py")):
                is_module = not _may_define(files.read(start), package, last)
            if name in modules:
                todo += [] if modules[name] in todo else [modules[name]]
            # A compiled module may have submodules.
            elif (
                is_module
                and name not in folders
                and not any(name.startswith(f"{each}/") for each, file in modules.items() if file.endswith(".so"))
            ):
                hint = "see that it is not in `exclude`, or that its target is built, with `module` or `install`"
                hint = hint if is_inside else "name it in `packages`, under [tool.buildpy]"
                cause = f"the wheel could not be imported, as it lacks {name.replace('/', '.')}"
                raise UserError(cause, Place(contents[user], line - 1), hint)
