import pytest
from hypothesis import given
from hypothesis import strategies as st
from planning import GPUS, PROCESSORS, plan, refusal

from buildpy.errors import UserError
from buildpy.gpu.arch import Amd, Nvidia, normalize, parse_arch, runs_on
from buildpy.gpu.narrow import narrow
from buildpy.gpu.selector import parse_selector
from buildpy.settings.environment import from_environment

PLAIN = "targets: {k: {kind: static_library, sources: k.cu}}"


@pytest.mark.parametrize(
    ("spellings", "printed"),
    [
        ("90 9.0 sm_90 sm90 90-real SM_90", "90"),
        ("90a 9.0a sm_90A", "90a"),
        ("100f 10.0f", "100f"),
        ("90+ptx 9.0+PTX", "90+ptx"),
        ("90-virtual compute_90", "90-virtual"),
        ("12.1 121", "121"),
        ("gfx90a GFX90A", "gfx90a"),
        ("gfx90a:xnack+:sramecc- gfx90a:sramecc-:xnack+", "gfx90a:sramecc-:xnack+"),
        ("gfx11-generic", "gfx11-generic"),
    ],
)
def test_spellings(spellings, printed):
    assert {str(parse_arch(word)) for word in spellings.split()} == {printed}


@pytest.mark.parametrize(
    ("requested", "keys", "compiled"),
    [
        ("80,90,120", "archs: [90a]", "90a"),
        ("80,90a,120+ptx", "archs: [90..]", "90a 120+ptx"),
        ("100,103", "archs: [100f]", "100f 103f"),
        ("100f", "archs: [103a]", "103a"),
        ("100f", "archs: [100..]", "100f"),
        ("100f", "exclude_archs: [100]", "103f"),
        ("100f", "archs: [100a, 103a]", "100a 103a"),
        ("100,100f", "", "100f"),
        ("100+ptx,100f", "", "100-virtual 100f"),
        ("100,100a,120+ptx", "", "100 100a 120+ptx"),
        ("120+ptx,100a,100", "archs: [100a]", "100a"),
        ("90+ptx", "archs: [90a]", "90a"),
        ("80;86 120", "archs: [8.0, 12.0]", "80 120"),
        ("75,80,89,90", "archs: [80..89]", "80 89"),
        ("75,80", "archs: [..75]", "75"),
        ("80,86,90", "archs: [nvidia], exclude_archs: [86]", "80 90"),
        ("80,86,89,90", "tuned_for: [80, 90a]", "80 90a"),
        ("80,86,89", "tuned_for: [80, 86]", "80 86"),
        ("86+ptx,120", "tuned_for: [80]", "80+ptx"),
        ("87,89", "tuned_for: [80, 87]", "80 87"),
        ("100,103", "tuned_for: [100a]", "100a"),
        ("75,80", "tuned_for: [70, 80]", "75 80"),
        ("all-major", "archs: [100..]", "100 110 120+ptx"),
        ("gfx90a:xnack+,gfx1030", "language: hip, archs: [gfx908, gfx90a]", "gfx90a:xnack+"),
        ("gfx90a:xnack+,gfx90a:xnack-", "language: hip, archs: [gfx90a]", "gfx90a:xnack+ gfx90a:xnack-"),
        ("gfx906,gfx942,80", "language: hip, archs: ['gfx94*']", "gfx942"),
        ("gfx11-generic,gfx90a", "language: hip, archs: ['gfx11*']", "gfx11-generic"),
        ("gfx11-generic,gfx1100", "language: hip, archs: [gfx1100]", "gfx1100"),
        ("gfx9-generic,gfx90a", "language: hip, exclude_archs: [gfx906]", "gfx90a"),
    ],
)
def test_what_a_source_is_compiled_for(requested, keys, compiled):
    planned = plan(f"targets: {{k: {{kind: static_library, sources: k.cu, {keys}}}}}", ["k.cu"], archs=requested)
    assert planned.archs("k") == {"k.cu": compiled.split()}


def test_layers_only_narrow_but_a_source_set_overrides_the_filters():
    recipe = """
        defaults: {archs: [80..]}
        filters: [{match: "*_new*", archs: [100..]}]
        targets:
          k:
            kind: static_library
            archs: [..100]
            sources: ["*.cu", {files: b_new.cu, archs: [75, 90]}]
    """
    planned = plan(recipe, ["a.cu", "a_new.cu", "b_new.cu"], archs="75,80,90,100,120")
    assert planned.archs("k") == {"a.cu": ["80", "90", "100"], "a_new.cu": ["100"], "b_new.cu": ["90"]}


def test_a_host_source_is_kept_when_any_requested_gpu_passes():
    recipe = "targets: {k: {kind: static_library, sources: [{files: a.cpp, archs: 90}, {files: b.cpp, archs: amd}]}}"
    planned = plan(recipe, ["a.cpp", "b.cpp"], archs="80,90a")
    assert planned.archs("k") == {"a.cpp": []}
    assert [(drop.path, drop.hint) for drop in planned.targets["k"].dropped] == [("b.cpp", "--archs 80,90a,gfx90a")]


@pytest.mark.parametrize(
    ("archs", "words"),
    [
        ("70", "does not support arch 70|75, 80, 86"),
        ("101", "101 is called 110"),
        ("gfx950", "does not support arch gfx950|gfx90a"),
        ("gfx90a,gfx90a:xnack+", "cannot be built together"),
        ("gfx1030:xnack+", "no feature xnack"),
        ("80a", "from 90 on"),
        ("hopper", "unknown arch 'hopper'"),
        (" , ", "empty"),
    ],
)
def test_an_arch_that_was_asked_for_must_work(archs, words):
    message = str(refusal(PLAIN, ["k.cu"], archs=archs))
    assert all(word in message for word in words.split("|")), message


def test_a_default_arch_that_cannot_be_built_is_left_out_with_a_notice():
    recipe = f"project: {{default_archs: [70, 80, gfx90a]}}\n{PLAIN}"
    planned = plan(recipe, ["k.cu"], without=["hip"])
    assert planned.plan.archs == ["80"]
    assert "arch 70" in planned.notices and "gfx90a: no hipcc" in planned.notices
    assert "no hipcc" in refusal(recipe, ["k.cu"], without=["hip"], strict=True).cause
    assert "no hipcc" in refusal(recipe, ["k.cu"], without=["hip"], archs="80,gfx90a").cause


def test_a_project_with_no_gpu_source_needs_no_archs_or_gpu_compilers():
    planned = plan("targets: {k: {kind: executable, sources: k.cpp}}", ["k.cpp"], without=["cuda", "hip"])
    assert planned.built == {"k"} and planned.plan.archs == []


def test_cmake_spellings_keep_their_meaning():
    defines = ["CMAKE_CUDA_ARCHITECTURES=80-real;90", "GPU_TARGETS=gfx90a"]
    assert plan(PLAIN, ["k.cu"], defines=defines).plan.archs == ["80", "90+ptx", "gfx90a"]
    assert from_environment({"CUDAARCHS": "80;90-real"}).environment_archs == ["80+ptx", "90-real"]


@pytest.mark.parametrize(
    ("code", "gpu", "runs"),
    [("80", "86", True), ("86", "80", False), ("80", "90", False), ("80+ptx", "90", True), ("90a", "90", True),
     ("100a", "103", False), ("100f", "103", True), ("100f+ptx", "120", False), ("gfx11-generic", "gfx1101", True),
     ("gfx90a", "gfx942", False), ("gfx90a", "90", False)],
)  # fmt: skip
def test_which_code_runs_on_which_gpu(code, gpu, runs):
    assert runs_on(parse_arch(code), parse_arch(gpu)) is runs


nvidia_archs = st.builds(
    lambda number, suffix, form: Nvidia(number, suffix if number >= {"": 0, "a": 90, "f": 100}[suffix] else "", *form),
    st.sampled_from(GPUS),
    st.sampled_from(["", "a", "f"]),
    st.sampled_from([(True, False), (True, True), (False, True)]),
)
arch_lists = st.lists(nvidia_archs | st.sampled_from(PROCESSORS).map(Amd), max_size=6)
words = ["80", "90a", "100f", "103a", "120f", "86..", "..100", "80..90", "nvidia", "amd", "gfx9*", "gfx11*", "gfx90a"]
selector_lists = st.lists(st.lists(st.sampled_from(words).map(parse_selector), min_size=1, max_size=3), max_size=3)


@given(arch_lists)
def test_printed_archs_read_back_the_same(archs):
    tidy = normalize(archs)
    assert normalize(parse_arch(str(arch)) for arch in tidy) == tidy


@given(
    arch_lists, selector_lists, selector_lists, st.lists(nvidia_archs, max_size=3), st.randoms(use_true_random=False)
)
def test_no_result_depends_on_order(archs, only, excluded, tuned, random):
    def result(arrange):
        lists = ([tuple(arrange(each)) for each in arrange(group)] for group in (only, excluded))
        return narrow(normalize(arrange(archs)), *lists, arrange(tuned), GPUS).archs

    assert result(list) == result(lambda items: random.sample(items, len(items)))


@given(arch_lists, selector_lists)
def test_a_result_never_holds_what_nvcc_refuses_or_an_unrequested_gpu(archs, only):
    result = narrow(normalize(archs), [tuple(each) for each in only], [], [], GPUS).archs
    codes = {arch.code for arch in result if isinstance(arch, Nvidia) and arch.real}
    assert not any(f"{code}f" in codes for code in codes)
    majors = {arch.number // 10 for arch in archs if isinstance(arch, Nvidia)}
    assert all(arch.number // 10 in majors if isinstance(arch, Nvidia) else arch in archs for arch in result)


@given(st.text("0123456789.afgxsm_:+-*ptnck", max_size=14) | st.text(max_size=8))
def test_any_text_is_an_arch_or_a_clear_error(text):
    for parse in (parse_arch, parse_selector):
        try:
            assert parse(text) == parse(text.upper() if text.isascii() else text)
        except UserError as error:
            assert error.hint
