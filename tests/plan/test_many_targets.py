"""Targets for folders and variants, filters that capture, and values that come from files, deps and variables."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from planning import plan, refusal
from project import MAIN

from buildpy.recipe import globs

FOLDERS = """
filters:
  - {match: "*_hopper*", archs: [90a], defines: HOPPER}
  - {match: slow/, timeout: 5}
  - {match: "*_{dtype}*"}
targets:
  "ex.${{ file.stem }}": {kind: test, foreach: "ex/*/", sources: "${{ file.path }}/*.cu", exclude: ex/common}
"""


def test_a_closing_slash_makes_a_target_for_each_folder():
    names = ["a.v2/x.cu", "a.v2/y_fp8.cu", "b_hopper/k_hopper.cu", "c_fp8/x.cu", "slow/x.cu", "common/x.cu", "top.cu"]
    planned = plan(
        FOLDERS, [f"ex/{name}" for name in [*names, ".git/x.cu", "__pycache__/x.pyc"]], archs="80,90", dtypes="fp16"
    )
    assert list(planned.targets) == ["ex.a.v2", "ex.b_hopper", "ex.c_fp8", "ex.slow"]
    assert planned.archs("ex.a.v2") == {"ex/a.v2/x.cu": ["80", "90"]}
    assert planned.archs("ex.b_hopper") == {"ex/b_hopper/k_hopper.cu": ["90a"]}
    assert planned.flags("ex/b_hopper/k_hopper.cu").count("-DHOPPER") == 1
    assert "needs dtype fp8" in planned.targets["ex.c_fp8"].reason
    assert [target.keys.timeout for target in planned.whole.project.built] == [None, None, 5]


def test_folders_at_any_depth_and_by_name():
    recipe = """targets: {"${{ file.dotted }}": {kind: header_library, foreach: ["a/**/", z/]}}"""
    assert set(plan(recipe, ["a/b/c/x", "a/d/x", "a/x", "z/x"]).targets) == {"b", "b.c", "d", "z"}


VARIANTS = r"""
targets:
  "t.${{ file.stem }}":
    kind: test
    foreach: "t/*.c"
    variants: '%PARAM% (?P<define>\w+) (?P<label>\w+) (?P<values>\S+)'
"""


@pytest.mark.slow
def test_ninja_notices_a_new_folder_a_new_variant_and_a_new_version(project):
    body = '#include <stdio.h>\nint main(void) { printf("%zu %d", sizeof(TYPE), N); }\n'
    project.write({"t/a.c": f"// %PARAM% TYPE t char:int\r\n// %PARAM% N n -1\r\n{body}", "t/plain.c": MAIN})
    project.write({"ex/a/m.c": "int main(void) { return V; }", "v.h": "#define MAJOR 3\n#define MINOR 7\n"})
    project.write(
        VARIANTS
        + """\
  "${{ file.name }}":
    {kind: executable, foreach: "ex/*/", sources: "${{ file.path }}/*.c", defines: "V=${{ project.version[-1] }}"}
project:
  version: ${{ read('v.h') | regex_findall('M..OR (\\d+)') | join('.') }}
"""
    ).build()
    assert project.plan()["groups"]["t"] == ["t.a.t_char.n_-1", "t.a.t_int.n_-1", "t.plain"]
    assert project.run("t.a.t_int.n_-1") == "4 -1"
    assert "is the variant with TYPE=int (t/a.c:1)" in project.buildpy("explain", "t.a.t_int.n_-1")
    project.run("a", status=7)

    project.write({"t/a.c": f"// %PARAM% TYPE t char*\n// %PARAM% N n 2\n{body}"}).rebuild()
    assert project.run("t.a.t_char_.n_2") == "8 2" and not (project.out / "bin/t.a.t_int.n_-1").exists()
    assert project.write({"ex/b/m.c": MAIN}).compiled() == ["m.c"]
    project.commit().write({"v.h": "#define MAJOR 3\n#define MINOR 8\n"}).rebuild()
    project.run("a", status=8)
    assert project.buildpy("affected", "--since", "HEAD").split() == ["a", "b"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("%PARAM% A again 2", "declared twice"),
        ("%PARAM% B b 1::2", "has an empty value"),
        ("%PARAM% B b x*:x&", "would give one name"),
        ("%PARAM% 2B b 1", "is not a macro name"),
    ],
)
def test_a_mistake_in_a_variant_is_located_in_its_source(line, cause):
    error = refusal(VARIANTS, {"t/a.c": f"// %PARAM% A a 0:1\n// {line}\n"})
    assert cause in error.cause and (error.at.name[-5:], error.at.line, error.at.column) == ("t/a.c", 1, 3)


def test_too_many_variants_are_refused_before_any_is_made():
    text = "".join(f"%PARAM% A{number} a{number} 0:1:2:3\n" for number in range(30))
    assert "past the limit" in refusal(VARIANTS, {"t/a.c": text}).cause


def kept(rule, files, head="", **request):
    planned = plan(
        f"{head}\nfilters: [{rule}]\ntargets: {{k: {{kind: static_library, sources: '**/*.c'}}}}",
        [*files, "always.c"],
        **request,
    )
    return [source.path for source in planned.targets["k"].sources if source.path != "always.c"], planned


SIZES = ["f_hdim64_fp16.c", "f_hdim96_bf16.c", "f_hdim128_fp16.c"]


@pytest.mark.parametrize(
    ("condition", "sizes"),
    [
        ("hdim in texts", {64, 128}),
        ("hdim in numbers", {96}),
        ("hdim == 64 or hdim == '96'", {64, 96}),
        ("hdim != 64", {96, 128}),
        ("hdim > 96", {128}),
        ("100 > hdim", {64, 96}),
        ("hdim % 64 == 0 and hdim * 2 < 200", {64}),
        ("hdim in table", {128}),
        ("hdim.startswith('1')", {128}),
    ],
)
def test_captured_digits_are_text_and_a_number(condition, sizes):
    head = "options: {texts: {type: list, default: [64, 128]}}\nvars: {numbers: [96], table: {128: x}}"
    paths, _ = kept(f'{{match: "*_hdim<hdim>_*", when: "{condition}"}}', SIZES, head)
    assert {int(re.search(r"\d+", path)[0]) for path in paths} == sizes


def test_a_capture_serves_the_rules_keys_and_its_explanation():
    rule = """{match: "**/<op>/*_hdim<hdim>_{dtype}.c", when: hdim in hdims, defines: "${{ op }}=${{ hdim }}"}"""
    head = "options: {hdims: {type: list, default: [64, 96]}}"
    paths, planned = kept(rule, [f"src/fwd/{name}" for name in SIZES], head, dtypes="fp16")
    assert paths == ["src/fwd/f_hdim64_fp16.c"] and "-Dfwd=64" in planned.flags(paths[0])
    large, other = planned.targets["k"].dropped
    assert "is false for hdim 128" in large.reason and large.hint == "-D hdims=64,96,128"
    assert "needs dtype bf16" in other.reason


@given(
    st.lists(st.sampled_from(["*", "?", "a", "_", "1", "[a1]", "[!a]", "{a,_1}"]), max_size=6).map("".join),
    st.text("a_1", max_size=7),
)
def test_a_pattern_with_captures_matches_as_a_glob_does(pattern, name):
    assert any(each.fullmatch(name) for each in globs.with_groups(pattern)) == bool(globs.name_matcher(pattern)(name))


def test_any_dtype_needs_one_of_the_dtypes_and_knows_the_projects_aliases():
    files = ["a_h_e4m3.c", "b_e5m2.c", "c_f32_E4M3.c", "d_f16.c", "e_plain.c"]
    head = "project: {known_dtypes: {fp16: h, fp8: [e4m3, e5m2], fp32: }}"
    paths, planned = kept('{match: "*_{any_dtype}*"}', files, head, dtypes="h")
    assert paths == ["a_h_e4m3.c", "d_f16.c", "e_plain.c"]
    assert "needs dtype fp32 or fp8" in planned.targets["k"].dropped[1].reason
    assert kept('{match: "*_{dtype}*"}', files, head, dtypes="e5m2,fp32")[0] == [
        "b_e5m2.c",
        "c_f32_E4M3.c",
        "e_plain.c",
    ]


@pytest.mark.parametrize(
    ("requested", "expected"),
    [
        ("80,90", {"a.cu": ["121-virtual"], "b.cu": ["75"], "new.cu": ["121-virtual"]}),
        ("80,gfx90a", {"a.cu": ["121-virtual"], "b.cu": ["75"], "c.hip": ["gfx90a"]}),
        ("gfx942", {"c.hip": ["gfx942"]}),
    ],
)
def test_fixed_archs_hold_if_their_vendor_is_requested(requested, expected):
    sources = "[a.cu, c.hip, {files: b.cu, fixed_archs: 75}, {files: new.cu, archs: [90..]}]"
    recipe = f"targets: {{k: {{kind: static_library, fixed_archs: [121-virtual], sources: {sources}}}}}"
    assert plan(recipe, ["a.cu", "b.cu", "c.hip", "new.cu"], archs=requested).archs("k") == expected


OLD_FLAG = """
project: {default_archs: "${{ MY_ARCHS }}", version: 2}
options:
  LABEL: {type: string, default: "v${{ project.version }} ${{ archs | first }}"}
  MY_ARCHS: {type: string, default: "80;35"}
targets: {k: {kind: static_library, sources: k.cu}}
"""


def test_default_archs_may_come_from_an_option():
    planned = plan(OLD_FLAG, ["k.cu"])
    assert planned.plan.archs == ["80"] and planned.plan.options["LABEL"] == "v2 80"
    assert plan(OLD_FLAG, ["k.cu"], defines=["MY_ARCHS:STRING=86;90a"]).plan.archs == ["86", "90a"]
    assert "does not support arch 35" in refusal(OLD_FLAG, ["k.cu"], defines=["MY_ARCHS=80;35"]).cause
    planned = plan(OLD_FLAG, ["k.cu"], defines=["MY_ARCHS=86"], archs="90")
    assert planned.plan.archs == ["90"] and "MY_ARCHS does not choose the archs" in planned.notices


def test_an_options_variable_is_read_when_it_changes_and_yields_to_what_is_typed(project):
    def value(*args, **variables):
        project.env = variables
        project.configure(*args)
        return project.plan()["options"]["sizes"]

    project.write({"m.c": MAIN}).write("""
        options: {sizes: {type: list, default: 1, choices: [1, 2, 3, 4], env: MY_SIZES}}
        presets: {p: {options: {sizes: 4}}}
        targets: {m: {kind: executable, sources: m.c}}
        """)
    assert value() == ["1"] and value(MY_SIZES="2") == ["2"] == value()
    assert value("--fresh", MY_SIZES="2;3") == ["2", "3"] == value()
    assert value("--preset", "p") == ["4"] and value("-D", "sizes=3") == ["3"]
    project.env = {"MY_SIZES": "9"}
    assert "cannot be '9'; MY_SIZES gave that value" in project.configure("--fresh", status=2)


def test_output_of_names_the_file_of_each_kind_of_dep():
    planned = plan(
        """
        targets:
          t:
            kind: test
            deps: [libs, gen, cubins]
            run:
              - ["${{ output_of('a') }}", "${{ output_of('so') }}", "${{ output_of('gen') }}"]
              - ["${{ output_of('cubins') }}", "${{ cuda_root }}", "${{ hip_root }}"]
            runs: {r: {args: "${{ output_of('a').replace('.a', '.map') }}"}}
          a: {kind: static_library, sources: a.c, output_name: b, groups: libs}
          so: {kind: shared_library, sources: a.c, version: 1.2, groups: libs}
          gen: {kind: command, run: x, outputs: x.txt}
          cubins: {kind: device_binary, sources: k.cu}
          off: {kind: executable, sources: a.c, when: false}
          user: {kind: test, run: "${{ output_of('off') }}", deps: "off"}
        """,
        ["a.c", "k.cu"],
        archs="80,90",
    )
    (run,) = planned.whole.project.targets["t"].runs
    assert [word.rpartition("/out/")[2] for word in (*run.script, *run.keys.args)] == [
        *("lib/libb.a", "lib/libso.so.1.2", "gen/gen/x.txt", "gen/cubins/k_sm80.cubin", "gen/cubins/k_sm90.cubin"),
        *("/cuda", "/rocm", "lib/libb.map"),
    ]
    assert "needs off" in planned.targets["user"].reason


def test_read_starts_from_the_recipe_where_it_is_written():
    files = {"v.txt": "root\r\n", "sub/v.txt": "sub", "sub/a.c": ""}
    files["sub/buildpy.yaml"] = """targets: {a: {kind: executable, sources: a.c, defines: "B=${{ read('v.txt') }}"}}"""
    planned = plan("""{include: sub, defaults: {defines: "A=${{ read('v.txt') | trim }}"}}""", files)
    assert {"-DA=root", "-DB=sub"} <= set(planned.flags("sub/a.c"))


def test_a_cmake_template_does_not_take_built_in_names_for_its_macros(project):
    project.write("targets: {c: {kind: command, render: c.h.in}}")
    project.write({"c.h.in": "#cmakedefine READ\n#cmakedefine CUDA_ROOT\n"}).configure()
    assert (project.out / "gen/c/c.h").read_text() == "/* #undef READ */\n/* #undef CUDA_ROOT */\n"


# A ^ marks where the error must point.
MISTAKES = {
    "t: {kind: test, sources: a.c, ^run: x}": "either `sources` or `run`",
    "t: {kind: test, run: x, ^defines: A}": "does nothing on a target of kind test that has `run`",
    "t: {kind: executable, sources: a.c, ^data: a.c}": "it is for test, benchmark",
    "t: {kind: test, sources: a.c, data: ^b.pgm}": "does not exist",
    "t: {kind: test, sources: a.c, expect: {exit: ^256}}": "is not an exit status",
    "t: {kind: test, sources: a.c, expect: {^ouptut: x}}": "did you mean 'output'",
    "t: {kind: test, sources: a.c, expect: {output: ^'f(x'}}": "is not a regular expression",
    "t: {kind: test, sources: a.c, expect: {skip: ^''}}": "matches every text",
    "t: {kind: test, sources: a.c, expect: ^nonzero}": "expected the keys of `expect`",
    "t: {kind: test, sources: a.c, expect: {compile_error: ^true}}": "a part of the error",
    "t: {kind: test, sources: a.c, expect: ^{compile_error: x, exit: 1}}": "has no run to judge",
    "t: {kind: test, sources: a.c, expect: {compile_error: x}, ^args: y}": "that must not compile",
    "t: {kind: test, sources: a.c, runs: {r: {expect: ^{compile_error: x}}}}": "a run cannot expect",
    "t: {kind: benchmark, sources: a.c, expect: ^{compile_error: x}}": "only a test's own compile",
    "^t: {kind: test, sources: [a.c, k.cu], expect: {compile_error: x}}": "has one source",
    "t: {kind: test, sources: a.c, runs: {r: {when: ^typo}}}": "undefined name 'typo'",
    "t: {kind: test, sources: ^'{a,b}.c'}": "the file 'b.c' does not exist",
    "t: {kind: test, foreach: ^none/}": "the folder 'none' does not exist",
    "t: {kind: test, foreach: a.c, variants: ^'(?P<define>x)'}": "no group named label",
    "t: {kind: test, sources: a.c, ^variants: '(?P<define>x)(?P<label>y)(?P<values>z)'}": "needs `foreach`",
    "t: {kind: test, sources: a.c, filters: {match: ^'<a>_<a>'}}": "a name of its own",
    "t: {kind: test, sources: a.c, filters: {match: ^'*_{hdim}'}}": "write <hdim>",
    "t: {kind: test, sources: k.cu, fixed_archs: ^80..}": "unknown arch",
    "t: {kind: test, sources: k.cu, fixed_archs: ^35}": "does not support arch 35",
    "t: {kind: executable, sources: a.c, ^check_headers: a.h}": "it is for static_library",
    "t: {kind: header_library, check_headers: ^a.h}": "does not exist",
    """t: {kind: test, run: ^"${{ output_of('u') }}"}, u: {kind: executable, sources: a.c}""": "write `deps: u`",
    """t: {kind: test, run: ^"${{ output_of('u') }}", deps: u}, u: {kind: header_library}""": "makes no file",
    """t: {kind: test, run: ^"${{ read('v.h') }}"}""": "the file 'v.h' does not exist",
    """t: {kind: test, run: ^"${{ read('../v.h') }}"}""": "lies outside the project",
    """t: {kind: test, run: ^"${{ 'a' | regex_findall('(') }}"}""": "cannot evaluate",
    "t: {kind: files, sources: a.c, install: {to: ^../x}}": "not a folder below the prefix",
    "t: {kind: files, sources: a.c, install: {to: ^/etc}}": "not a folder below the prefix",
    "t: {kind: command, run: x, outputs: y, ^install: true}": "write `install: {to: FOLDER}`",
    "t: {kind: header_library, export_name: ^a b}": "CMake cannot have",
    "t: {kind: device_binary, sources: k.cu, format: ^cubins}": "unknown format",
    "^t: {kind: device_binary, sources: k.hip, format: optix_ir}": "CUDA sources alone",
    "t: {kind: header_library}}\nproject: {known_dtypes: {fp8: f, fp16: ^f}": "would mean both fp8 and fp16",
    "t: {kind: header_library}}\nproject: {package: {compatibility: ^newer}": "did you mean 'any_newer'",
    "t: {kind: header_library}}\noptions: {x: {env: ^$X}": "cannot name an environment variable",
}


@pytest.mark.parametrize("marked", MISTAKES)
def test_a_mistake_gets_a_located_error(marked):
    recipe = f"targets: {{{marked}}}"
    error = refusal(recipe.replace("^", ""), ["a.c", "k.cu", "k.hip"], archs="80,gfx90a")
    assert MISTAKES[marked] in f"{error.cause} {error.hint}"
    assert (error.at.line, error.at.column) == (recipe.count("\n"), recipe.splitlines()[-1].index("^"))
