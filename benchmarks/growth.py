"""Projects that grow in one direction, for each key that takes a list or a glob."""

from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.table import Row
from benchmarks.tools import builds

Files = dict[str, str]  # "" is the root recipe


def _each(count: int, text: str, joiner: str = ", ") -> str:
    return joiner.join(text.replace("#", str(number)) for number in range(count))


def _files(count: int, name: str, text: str = "") -> Files:
    return {name.replace("#", str(number)): text.replace("#", str(number)) for number in range(count)}


def _one(keys: str, kind: str = "static_library", top: str = "") -> Files:
    return {"": f"{top}\ntargets:\n  one: {{kind: {kind}, {keys}}}\n", "a.c": ""}


def _listed(
    key: str, item: str, name: str = "", kind: str = "static_library", more: str = ""
) -> Callable[[int], Files]:
    start = more if key == "sources" else f"sources: a.c, {more}"
    return lambda n: _one(f"{start}{key}: [{_each(n, item)}]", kind) | _files(n if name else 0, name)


def _many(count: int, entry: str, top: str = "", last: str = "") -> Files:
    return {"": f"{top}\ntargets:\n{_each(count, f'  {entry}', chr(10))}\n  {last}\n", "a.c": ""}


_LIBRARY = "t#: {kind: static_library, sources: a.c"
_COPY = "kind: command, run: [touch, '${{ outputs }}']"

DIRECTIONS: dict[str, Callable[[int], Files]] = {
    "`sources`": _listed("sources", "s/f#.c", "s/f#.c"),
    "files under a glob": lambda n: _one("sources: 's/**/*.c'") | _files(n, "s/f#.c"),
    "folders under a glob": lambda n: _one("sources: 's/**/*.c'") | _files(n, "s/d#/f.c"),
    "globs in one folder": _listed("sources", "'s/f#_*.c'", "s/f#_a.c"),
    "globs for the ends of names": _listed("sources", "'s/*_f#.c'", "s/a_f#.c"),
    "globs with `**`": _listed("sources", "'s/**/f#_*.c'", "s/d#/f#_a.c"),
    "globs with `**` before a folder": _listed("sources", "'s/**/d#/*.c'", "s/e#/d#/f.c"),
    "globs with `*` for a folder": _listed("sources", "'s/*/f#_*.c'", "s/d#/f#_a.c"),
    "source sets": _listed("sources", "{files: s/f#.c, defines: N=#}", "s/f#.c"),
    "`exclude`": lambda n: _one(f"sources: 's/*.c', exclude: [{_each(n // 2, 's/f#.c')}]") | _files(n, "s/f#.c"),
    "globs in `exclude`": lambda n: (
        _one(f"sources: 's/*.c', exclude: [{_each(n // 2, 's/f#_*')}]") | _files(n, "s/f#_a.c")
    ),
    "`filters`": lambda n: (
        _one("sources: 's/*.c'", top=f"filters: [{_each(n // 2, '{match: f#_*, defines: N=#}')}]")
        | _files(n, "s/f#_a.c")
    ),
    "`match`": lambda n: (
        _one(f"sources: 's/*.c', filters: {{match: [{_each(n // 2, 'f#.c')}], defines: N}}") | _files(n, "s/f#.c")
    ),
    "`include_dirs`": _listed("include_dirs", "i/d#", "i/d#/a.h"),
    "`system_include_dirs`": _listed("system_include_dirs", "i/d#", "i/d#/a.h"),
    "`force_includes`": _listed("force_includes", "i/h#.h", "i/h#.h"),
    "`precompiled_headers`": _listed("precompiled_headers", "i/h#.h", "i/h#.h"),
    "`defines`": _listed("defines", "M#=1"),
    "flags": _listed("c_flags", "-DM#"),
    "`link_flags`": _listed("link_flags", "-uname#", kind="executable"),
    "`libs`": _listed("libs", "name#", kind="executable"),
    "`embed`": _listed("embed", "e/f#.bin", "e/f#.bin"),
    "`headers`": _listed("headers", "i/h#.h", "i/h#.h", more="install: true, public: {include_dirs: i}, "),
    "`check_headers`": _listed("check_headers", "i/h#.h", "i/h#.h"),
    "`groups`": _listed("groups", "g#"),
    "`data`": _listed("data", "d/f#", "d/f#", "test"),
    "`args`": _listed("args", "a#", kind="test"),
    "`labels`": _listed("labels", "l#", kind="test"),
    "`runs`": lambda n: _one(f"sources: a.c, runs: {{{_each(n, 'r#: {args: a#}')}}}", "test"),
    "`inputs` and `outputs`": lambda n: (
        _one(f"run: 'true', inputs: [{_each(n, 'd/f#')}], outputs: [{_each(n, 'o#.h')}]", "command") | _files(n, "d/f#")
    ),
    "generated sources": lambda n: _many(
        1, f"made: {{{_COPY}, outputs: [{_each(n, 'o#.c')}]}}", last="user: {kind: static_library, deps: made}"
    ),
    "files to install": lambda n: _one("sources: 'd/*', install: {to: share}", "files") | _files(n, "d/f#"),
    "`unity`": lambda n: _one("sources: 's/*.c', unity: true") | _files(n, "s/f#.c"),
    "`deps`": lambda n: _many(
        n,
        _LIBRARY + ", public: {defines: M#}}",
        last=f"top: {{kind: executable, sources: a.c, deps: [{_each(n, 't#')}]}}",
    ),
    "`foreach`": lambda n: _many(1, "'t.${{ file.stem }}': {kind: test, foreach: 's/*.c'}") | _files(n, "s/f#.c"),
    "`foreach` with `exclude`": lambda n: (
        _many(1, f"'t.${{{{ file.stem }}}}': {{kind: test, foreach: 's/*.c', exclude: [{_each(n // 2, 's/f#.c')}]}}")
        | _files(n, "s/f#.c")
    ),
    "`matrix`": lambda n: _many(
        1,
        f"'t.${{{{ n }}}}': {{kind: test, sources: a.c, defines: 'N=${{{{ n }}}}', matrix: {{n: [{_each(n, '#')}]}}}}",
    ),
    "`templates`": lambda n: _many(n, _LIBRARY + ", extends: p#}", f"templates: {{{_each(n, 'p#: {defines: M#}')}}}"),
    "`options`": lambda n: _many(n, _LIBRARY + ", when: o#}", f"options: {{{_each(n, 'o#: {default: true}')}}}"),
    "`vars`, with as many recipes": lambda n: (
        {"": f"include: 'r/*'\nvars: {{{_each(n, 'v#: M#')}}}", "a.c": ""}
        | _files(
            n, "r/d#/buildpy.yaml", "targets: {t#: {kind: static_library, sources: ../../a.c, defines: '${{ v# }}'}}"
        )
    ),
    "`include`": lambda n: (
        {"": f"include: [{_each(n, 'r/d#')}]", "a.c": ""}
        | _files(n, "r/d#/buildpy.yaml", "targets: {t#: {kind: static_library, sources: ../../a.c}}")
    ),
    "commands": lambda n: _many(n // 2, f"c#: {{{_COPY}, outputs: o#.h}}\n  {_LIBRARY}, deps: c#}}"),
    "a chain of commands": lambda n: {
        "": "targets:\n"
        + "".join(f"  c{i}: {{{_COPY}, outputs: o.txt, deps: [{f'c{i - 1}' * bool(i)}]}}\n" for i in range(n))
    },
    "templates that list the targets": lambda n: (
        _many(n // 2, f"c#: {{kind: command, render: x.h.j2}}\n  {_LIBRARY}, deps: c#}}")
        | {"x.h.j2": "// {{ targets[name].kind }}\n"}
    ),
    "installed libraries": lambda n: _many(n, _LIBRARY + ", install: true}"),
}


def write(files: Files, root: Path) -> Path:
    for name, text in files.items():
        path = root / (name or "buildpy.yaml")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return root


def rows(scratch: Path, size: int) -> Iterator[Row]:
    """The direction that grows fastest in time, the one that does in memory, and any other that misses."""
    ratios = {}
    for number, (name, make) in enumerate(DIRECTIONS.items()):
        roots = (write(make(each), scratch / f"growth{number}-{each}") for each in (size, size * 10))
        few, many = (builds(root)["buildpy"].configure(watch=True) for root in roots)
        ratios[name] = many.cpu / few.cpu, many.memory / few.memory
    for index, what in enumerate(("CPU time", "memory")):
        for rank, name in enumerate(sorted(ratios, key=lambda name: -ratios[name][index])):
            if not rank or ratios[name][index] > 12:
                work = f"From {size:,} to {size * 10:,} items, the worst of {len(ratios)} directions in {what}"
                yield Row(work, name, "", f"{ratios[name][index]:.2f} of it", "at most 12", ratios[name][index] <= 12)
