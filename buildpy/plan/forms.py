"""Checks a target's keys against its kind, recognizes script and must-not-compile tests, and adds header checks."""

from collections.abc import Sequence
from typing import Any

from buildpy.errors import UserError
from buildpy.kinds import COMPILE_TEST, HEADER_CHECK, KINDS, SCRIPTS, Kind, Product
from buildpy.plan.model import NO_PUBLIC_KEYS, Declared
from buildpy.plan.names.target_names import TargetNames
from buildpy.recipe.document import text_at
from buildpy.recipe.keys import FileKeys, Public, TargetKeys
from buildpy.recipe.shapes import Block, merge
from buildpy.recipe.values import check_name

FILE_KEYS = frozenset(FileKeys.__struct_fields__)
TARGET_ONLY = frozenset(TargetKeys.__struct_fields__) - FILE_KEYS
KEYS_OF_KIND = {
    kind: kind.keys | FILE_KEYS if kind.compiles else kind.keys
    for kind in (*KINDS.values(), *SCRIPTS.values(), COMPILE_TEST)
}
_FORMS = {COMPILE_TEST: " that must not compile", **dict.fromkeys(SCRIPTS.values(), " that has `run`")}
# What the check of a library's headers takes from the library, besides its public settings.
_SHARED_WITH_CHECK = (
    *("std", "language", "memory", "filters", "exclude", "sources_from"),
    *("archs", "exclude_archs", "tuned_for", "fixed_archs", "dtypes"),
)


def form_of(kind: Kind, values: dict[str, Any], own: Block, names: TargetNames) -> Kind:
    """The form of a test or a benchmark. `values` are its merged keys, and `own` is its entry."""
    for block in values.get("expect", ()):
        if "compile_error" in block.node and block.resolve(names, ["compile_error"]):
            if not kind.is_test or "run" in values:
                hint = "it is for a test with a source, and with no `run`"
                raise UserError("only a test's own compile can be expected to fail", block.at, hint)
            values["build_by_default"] = False
            return COMPILE_TEST
    if values.get("run") and not values.get("sources"):
        return SCRIPTS[kind]
    if values.get("run") and "run" in own.node:
        hint = "give its program `args` or a `launcher`; or make the program an executable, and list that in `deps`"
        raise UserError(f"a {kind.name} has either `sources` or `run`", own.place_of("run"), hint)
    return kind


def header_check(library: Declared, defaults: Sequence[Block]) -> Declared:
    """The test that compiles each of a library's `check_headers`, as a user of the library would."""
    assert isinstance(library.names, TargetNames)
    names = library.names.with_file(library.names.file)
    names.name = check_name(text_at(f"{library.name}.headers", library.at))
    values: dict[str, Any] = {}
    for block in () if library.reasons else defaults:
        merge(values, block.resolve(names, [key for key in block.node if key in FILE_KEYS or key == "deps"]))
    merge(values, {key: given for key in _SHARED_WITH_CHECK if (given := getattr(library.keys, key))})
    merge(values, {"deps": (text_at(library.name, library.at),), "sources": library.keys.check_headers})
    keys = TargetKeys(**values, kind=HEADER_CHECK.name, build_by_default=False)
    why = (f"compiles each header of {library.name} by itself",)
    return Declared(
        str(names.name), library.at, HEADER_CHECK, keys, library.scope, names, NO_PUBLIC_KEYS, why, library.reasons
    )


def refuse_useless_keys(block: Block, kinds: Sequence[Kind]) -> None:
    for key in block.node:
        if not any(key in KEYS_OF_KIND[kind] for kind in kinds):
            takers = ", ".join(kind.name for kind in KINDS.values() if key in KEYS_OF_KIND[kind])
            hint = "put it under `public:`" if key in Public.__struct_fields__ else f"it is for {takers}"
            names = " or ".join(kind.name + _FORMS.get(kind, "") for kind in kinds)
            hint = "remove it" if kinds[0] in _FORMS else hint
            raise UserError(f"'{key}' does nothing on a target of kind {names}", key.at, hint)


def refuse_keys_of_other_form(target: Declared, own: Block) -> None:
    """A command either runs or renders; only a benchmark is timed; and a device binary is never linked."""
    for key in ("rdc", "lto") if target.kind.product is Product.DEVICE_BINARIES else ():
        if key in own.node and getattr(target.keys, key):
            hint = "each of its files is a whole module; for relocatable ones, run the compiler in a `command`"
            raise UserError(f"'{key}' does nothing on a device_binary", own.place_of(key), hint)
    if target.kind.generates and bool(target.keys.run) != bool(target.keys.render):
        form, others = ("run", ("defines", "syntax")) if target.keys.run else ("render", ("env",))
        for key in filter(own.node.__contains__, others):
            hint = "put it under `public:`, or pass it in `run`" if key == "defines" else "remove it"
            raise UserError(f"'{key}' does nothing on a command with `{form}`", own.place_of(key), hint)
    for block in own.values.get("expect", ()) if target.kind.is_test and "kind" in own.values else ():
        if "time" in block.node:
            raise UserError("'time' does nothing on a test", block.place_of("time"), "it is for a benchmark")


def refuse_install_without_folder(target: Declared, own: Block) -> None:
    """For a kind with no default install folder: refuse `install` with no `to`, unless it came from a template."""
    written = target.keys.install
    if "install" in own.node and not (isinstance(written, Block) and "to" in written.node):
        cause = f"the files of a {target.kind.name} have no usual folder to be installed in"
        raise UserError(cause, own.place_of("install"), "write `install: {to: FOLDER}`")
