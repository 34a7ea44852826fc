"""Every mistake gives a line, a cause and a hint."""

import pytest
from planning import plan, refusal

from buildpy.recipe import outline

T = "targets:\n  k:\n    kind: static_library\n    sources: k.cu\n"  # a key added to it is on line 5

MISTAKES = [
    (T + "    sourcse: a.cu", 5, "unknown key 'sourcse'", "'sources'"),
    (T + "    Defines: X", 5, "unknown key 'Defines'", "'defines'"),
    ("target: {}", 1, "unknown key 'target'", "'targets'"),
    (T.replace("static_library", "static_lib"), 3, "unknown kind", "'static_library'"),
    (T.replace("k.cu", "kk.cu"), 4, "'kk.cu' does not exist", "'k.cu'"),
    (T.replace("k.cu", "sub"), 4, "is a folder", "glob"),
    (T.replace("k.cu", "k.cu b.cu"), 4, "does not exist", "list"),
    (T.replace("k.cu", "sub/notes.txt"), 4, "no known language", "language"),
    (T + "    archs: [sm90x]", 5, "unknown arch 'sm90x'", "90a"),
    (T + "    archs: [91]", 5, "unknown arch '91'", "known ones"),
    (T + "    archs: [gfx909a]", 5, "unknown arch", "gfx90"),
    (T + "    archs: [90..80]", 5, "is empty", "80..90"),
    (T + "    archs: [90+ptx]", 5, "asks for PTX", "--archs"),
    (T + "    dtypes: [fp61]", 5, "unknown dtype 'fp61'", "fp6"),
    (T + "filters: [{match: nothing, dtypes: half2}]", 5, "unknown dtype", "known_dtypes"),
    (T + "    deps: [kk]", 5, "unknown dep 'kk'", "'k'"),
    (T + "    deps: b\n  b: {kind: header_library, deps: k}", 6, "cycle: k -> b -> k", "remove"),
    (T + "    deps: k", 5, "cycle: k -> k", "remove"),
    (T + "    when: fastt\noptions: {fast: {}}", 5, "undefined name 'fastt'", "'fast'"),
    (T + "    when: false and zzz", 5, "undefined name 'zzz'", "define it"),
    (T + "    when: a && b", 5, "cannot evaluate", "and, or, not"),
    (T + "    when:", 5, "empty", "condition"),
    (T + "    defines: 'X=${{ 1'", 5, "not closed", "}}"),
    (T + "    defines: [-DX]", 5, "not a macro name", "no -D"),
    (T + '    defines: {X: "a\\nb"}', 5, "line break", "one line"),
    (T + "    extends: exmple\ntemplates: {example: {}}", 5, "unknown template", "'example'"),
    (T + "    extends: a\ntemplates: {a: {extends: b}, b: {extends: a}}", 6, "cycle: a -> b -> a", "remove"),
    (T + "    args: [1]", 5, "does nothing", "test"),
    (T + "    pic: maybe", 5, "not a boolean", "true or false"),
    (T + "    memory: 6", 5, "not a size", "6G"),
    (T + "    std: c++18", 5, "unknown standard", "c++17"),
    (T + "    cuda_flags: -O3 -g", 5, "single argument", "[-O3, -g]"),
    (T + "    cuda_flags: [-arch=sm_80]", 5, "archs that the plan does not name", "archs"),
    (T + "    cuda_flags: [-rdc=true]", 5, "unlinked", "rdc: true"),
    (T + "    cuda_flags: [-MMD]", 5, "hide the source's headers", "remove"),
    (T + "    cuda_flags: ['-Xptxas=$(id)']", 5, "shell", "defines"),
    (T + "    cuda_flags: [{when: true, than: -g}]", 5, "found a map", "indentation"),
    (T + "    cuda_flags: [{when: false, then: [{a: b}]}]", 5, "found a map", "indentation"),
    (T + "    kind: test", 5, "repeated", "line 3"),
    (T + "    link_flags: [-Wl,--as-needed]", 5, "in two at the comma", '"-Wl,--as-needed"'),
    (T + "    host_flags: [-fsanitize=address,undefined]", 5, "in two at the comma", "quote"),
    (T.replace("k.cu", "*.cu"), 4, "bad YAML", '"*.cu"'),
    (T.replace("k.cu", "[*cu]"), 4, "no anchor", '"*.cu"'),
    (T + "    deps: [${{ x }}]", 5, "bad YAML", '["${{ x }}"]'),
    (T + "    when: !fast", 5, "tags", "not x"),
    (T + "\tpic: true", 5, "bad YAML", "tabs"),
    (T + "---\n" + T, 6, "one YAML document", "---"),
    (T + "  all: {kind: header_library}", 5, "cannot be named 'all'", "another name"),
    (T + "  ../up: {kind: header_library}", 5, "cannot be a name", "letters"),
    (T + "    output_name: ../../x", 5, "cannot be a name", "letters"),
    (T + "    groups: k", 5, "both a group and a target", "rename"),
    (T + "  b: {kind: static_library, sources: k.cu, output_name: k}", 5, "both write", "output_name"),
    (T + "  t: {kind: test, sources: k.cu}\n  test-t: {kind: header_library}", 6, "is taken", "rename"),
    (T + "  b: {sources: k.cu}", 5, "has no kind", "static_library"),
    (T + "  b: {kind: executable}", 5, "has no sources", "sources"),
    (T + "    matrix: {n: [1, 2]}", 2, "two targets are named 'k'", "axis"),
    (T + "  c: {kind: command, run: x, outputs: ../../../x}", 5, "outside its folder", "gen_dir"),
    (T + "  c: {kind: command, run: x, outputs: /etc/x}", 5, "outside its folder", "build_dir"),
    (T + "  c: {kind: command, run: x, outputs: '${{ build_dir }}/build.ninja'}", 5, "own files", "another name"),
    (T + "  c: {kind: command, run: x, outputs: '*.h'}", 5, "by name", "at: configure"),
    (T + "  e: {kind: external, find: {url: 'http://localhost/x'}}", 5, "needs 'sha256'", "pinned"),
    (T + "filters: [{match: k.cu, groups: g}]", 5, "single file", "foreach"),
    (T + "filters: [{match: '*{gpu}*'}]", 5, "unknown capture", "{arch}"),
    (T + "vars: {a: '${{ b }}', b: '${{ a }}'}\ndefaults: {when: a}", 5, "by way of itself", "new name"),
    (T + "options: {n: {default: 3}}", 5, "not a boolean", "type"),
    (T + "include: sbu", 5, "no recipe at 'sbu'", "'sub'"),
    (T + "include: .", 5, "cycle", "remove"),
    (T + "  c: {kind: command, run: x, outputs: '${{ outputs }}'}", 5, "by way of itself", "write the paths"),
    (T + "include: " + "x" * 256, 5, "too long for a path", "255"),
    ("```yaml\n" + T + "```", 1, "bad YAML", "Markdown fence"),
    (T.replace("kind: ", "kind:\xa0"), 4, "bad YAML", "no-break space"),
    (T + "    cuda_flags: -Iinclude", 5, "'-Iinclude' would start from", "include_dirs"),
    (T + "    link_flags: [-L, ../lib]", 5, "'-L ../lib' would start from", "source_dir"),
    ("options: {GPU_archs: {}}\n" + T, 1, "cannot name an option", "CMake's meaning"),
    ("format: 2\nnew_key: 1", 1, "format 2", "upgrade"),
    ("", 1, "no targets", "targets"),
    (T + "    archs: [120]", 2, "nothing is left to build", "--archs 80,120"),
]


@pytest.mark.parametrize(("recipe", "line", "cause", "hint"), MISTAKES, ids=[row[2] for row in MISTAKES])
def test_mistake(recipe, line, cause, hint):
    error = refusal(recipe.encode(), ["k.cu", "sub/notes.txt"], archs="80")
    assert cause in error.cause and hint in error.hint, str(error)
    assert error.at.name.endswith("/buildpy.yaml") and error.at.line + 1 == line


@pytest.mark.parametrize(
    ("request_", "words"),
    [
        ({"defines": ["fsat=on"]}, "unknown option 'fsat'|'fast'"),
        ({"defines": ["fast=2"]}, "not a boolean"),
        ({"defines": ["fast"]}, "gives no value"),
        ({"defines": ["mode=c"]}, "cannot be 'c'|a, b"),
        ({"dtypes": "fp17"}, "unknown dtype 'fp17'"),
        ({"preset": "cii"}, "no preset 'cii'|'ci'"),
        ({"build_type": "relase"}, "'release'"),
    ],
)
def test_mistake_on_the_command_line(request_, words):
    recipe = T + "options: {fast: {}, mode: {type: string, default: a, choices: [a, b]}}\npresets: {ci: {}}"
    message = str(refusal(recipe, ["k.cu"], archs="80", **request_))
    assert all(word in message for word in words.split("|")), message


def test_one_run_reports_many_mistakes():
    typos = refusal(T + "    stdd: 1\n    archs: x\ninclude: sub", {"sub/buildpy.yaml": "tragets: {}"})
    assert [error.at.line + 1 for error in (typos, *typos.others)] == [5, 6, 1]
    missing = refusal(T + "    deps: x\n  b: {kind: test, sources: [a.cu, b.cu]}", archs="80")
    assert len(missing.others) == 3


CLEAN = "options:\n  fast: {default: true}\n" + T + "    when: fast\n    defines: {V: 12.10, S: ON, T: 7:24:1}\n"


@pytest.mark.parametrize(
    "data",
    [
        b"\xef\xbb\xbf" + CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.encode("utf-16"),
        CLEAN.rstrip().encode(),
        f"---\n# größe\n{CLEAN}...\n".replace("k.cu\n", "k.cu  # note\n\n").encode(),
        CLEAN.replace("k.cu", "['./k.cu']").replace("static_library", '"Static_Library"').encode(),
        (CLEAN + "    deps:\n    exclude: ~\n    public:\n    std: null\nfilters:\nvars:\ninclude: empty\n").encode(),
        *(CLEAN.replace("true", word).encode() for word in ("Yes", "ON", "True", "1", "'true'")),
        (
            "templates: {base: &base {kind: static_library}}\n" + CLEAN.replace("kind: static_library", "<<: *base")
        ).encode(),
    ],
)
def test_recipes_as_people_save_them(data):
    planned = plan(data, ["k.cu", "empty/buildpy.yaml"], archs="80")
    assert {"-DV=12.10", "-DS=ON", "-DT=7:24:1"} <= set(planned.flags("k.cu"))


def test_names_in_other_scripts():
    planned = plan("targets: {ядро_核: {kind: executable, sources: ядро.cpp}}", ["ядро.cpp"])
    assert planned.targets["ядро_核"].outputs == ("bin/ядро_核",)


def test_another_encoding_is_named():
    assert "UTF-8" in str(refusal(("# größe\n" + T).encode("latin-1")))


def _aliases(levels):
    rows = (f"  v{n}: &v{n} [{', '.join([f'*v{n - 1}' if n else 'x'] * 10)}]\n" for n in range(levels))
    return "vars:\n" + "".join(rows)


def _defines(expression):
    return T + f'    defines: {{X: "${{{{ {expression} }}}}"}}'


TEN = "[0, 1, 2, 3, 4, 5, 6, 7, 8, 9]"
DOUBLING = "".join(f"  v{n}: '${{{{ v{n - 1} ~ v{n - 1} }}}}'\n" for n in range(1, 28))


@pytest.mark.parametrize(
    "recipe",
    [
        _aliases(9),
        "#" * (outline.MAX_BYTES + 1),
        "vars: {a: " + "[" * 100_000,
        T + f"    matrix: {{{', '.join(f'a{n}: {TEN}' for n in range(8))}}}",
        _defines("9 ** (9 ** 9)"),
        _defines("'x' * 10 ** 10"),
        _defines("range(10 ** 10)"),
        _defines("'%99999999999s' % 1"),
        _defines("'{:>{}}'.format(1, 10 ** 10)"),
        _defines("('x' * 90000).replace('x', 'y' * 90000)"),
        _defines("('x' * 90000).join('y' * 90000)"),
        _defines("range(90000) | map('string') | map('replace', '1', 'y' * 90000)"),
        _defines("('a' * 60) | regex_replace('(a+)+b', '')"),
        _defines("1 + " * 1000 + "1"),
        _defines("v27") + "\nvars:\n  v0: xx\n" + DOUBLING,
    ],
    ids=range(15),
)
def test_input_past_a_limit_is_refused(recipe):
    assert "limit" in refusal(recipe, ["k.cu"], archs="80").cause


@pytest.mark.parametrize(
    "expression",
    ["''.__class__", "python.__class__.__mro__", "has_flag.__self__", "has_arch.__func__.__globals__", "range.__globals__",
     "'{0.__class__}'.format(1)", "project | attr('items')", "lipsum()", "cycler.__init__", "self", "dtypes.append('x')",
     "[1] | map(attribute='__class__') | first", "'x'.ljust(10 ** 10)", "namespace.__init__", "''['__class__']"],
)  # fmt: skip
def test_an_expression_reaches_no_python_object(expression):
    error = refusal(_defines(expression), ["k.cu"], archs="80")
    assert error.at.line == 4 and ("cannot evaluate" in error.cause or "undefined name" in error.cause)


@pytest.mark.parametrize(
    ("keys", "filters", "refused"),
    [
        ("kind: executable, timeout: 5", "", "timeout"),
        ("kind: static_library, version: 1", "", "version"),
        ("kind: command, run: x, outputs: o, rdc: true", "", "rdc"),
        ("kind: executable, timeout: 5", "{match: 'none*', kind: benchmark}", None),
        ("kind: test, timeout: 5", "{match: '*', kind: executable}", None),
        ("kind: executable, soversion: 5", "{match: '*', kind: test}", "soversion"),
    ],
)
def test_a_foreach_target_takes_just_the_keys_of_the_kinds_that_it_can_have(keys, filters, refused):
    recipe = f"filters: [{filters}]\ntargets:\n  k: {{foreach: a.c, {keys}}}"
    if refused:
        error = refusal(recipe, ["a.c"])
        assert f"'{refused}' does nothing" in error.cause and error.at.line == 2
    else:
        assert plan(recipe, ["a.c"]).built == {"k"}
