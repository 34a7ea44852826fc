"""Which statics are copied with a kernel, which stay shared, and which are refused."""

import json
import random
import re

import pytest
from compilers import use
from machine import need
from project import run
from static_cases import START, VERDICTS


@pytest.mark.slow
@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("template <class T> struct Op { static inline bool once; static void go() { SET_UP } };", "Op<int>::once"),
        (
            "template <class T> bool& done() { static bool flag; return flag; }\n"
            "template <class T> struct Op { static void go() { bool& once = done<T>(); SET_UP } };",
            "done<int>()::flag",
        ),
        (
            "template <class T> struct Op { int n; Op() { bool once = 0; SET_UP } "
            "static Op& go() { static Op one; return one; } };",
            "go()::one",
        ),
        (
            "template <class T> struct Op { int n; bool ready; "
            "static Op& go() { static Op c; bool& once = c.ready; SET_UP return c; } };",
            "go()::c",
        ),
        (
            "template <class T> int prepare() { bool once = 0; SET_UP return 1; }\n"
            "inline const int ready = prepare<int>();\nint ask();\ninline const int other = ask();\n"
            "template <class T> struct Op { static int go() { return ready + other; } };",
            "'ready",
        ),
        (
            "template <class T> struct Op { Op() { bool once = 0; SET_UP } static void go(); };\n"
            "using Alias = Op<int>;\ninline Alias one;",
            "'one",
        ),
        (
            "inline int* whole; template <class T> struct Op { "
            "static void go() { static bool once; if (!once) whole = new int; SET_UP } };",
            "go()::once",
        ),
    ],
)
def test_a_flag_that_cannot_be_told_from_the_programs_own_state_is_refused(project, code, name):
    need("nvcc")
    start = "void set_up(const void*);\ntemplate <class T> __global__ void kernel(T*) {}\n"
    code = start + code.replace("SET_UP", "if (!once) set_up((const void*)kernel<T>), once = true;")
    project.write({f"{each}.cu": f"{code}\nvoid {each}() {{ Op<int>::go(); }}" for each in "ab"})
    project.write("targets: {k: {kind: shared_library, sources: [a.cu, {files: b.cu, archs: [90]}]}}").configure(
        "--archs", "80,90"
    )
    said = project.ninja(status=None)
    assert f"{name}' is used where a kernel is set up or chosen" in said and "'other'" not in said


def judged(project, cases, compiler="nvcc"):
    """The verdict on the `v` of each."""
    arguments, language = use(project, compiler)
    code = START
    for number, case in enumerate(cases):
        before, _, body = case.rpartition(" | ")
        code += f"namespace case{number} {{ {before} inline void f{number}(int* p, int n) {{ {body} }}\n"
        code += f"void call(int* p, int n) {{ f{number}(p, n); }} }}\n"
    if language == "hip":
        code = "#include <hip/hip_runtime.h>\n" + re.sub(r"cuda(?!Ready|First)", "hip", code)
        code = re.sub(r"hipDevAttr\w+", "hipDeviceAttributeWarpSize", code).replace("hipDeviceProp", "hipDeviceProp_t")
        code = re.sub(r"(hipFunc(?:SetCacheConfig|GetAttributes)\((?:&[av], )?)(?=k)", r"\1(const void*)", code)
        code = code.replace("hipFuncSetAttribute(f,", "hipFuncSetAttribute((const void*)f,")
        code = code.replace("hipFuncSetAttribute(k,", "hipFuncSetAttribute((const void*)k,")
    sources = f"[{{files: k.cu, language: {language}}}]"
    recipe = f"targets: {{k: {{kind: static_library, sources: {sources}, std: c++17, install: true}}}}"
    project.write({"k.cu": code, "buildpy.yaml": "project: {name: p}\n" + recipe}).configure(*arguments)
    project.ninja()
    (report,) = project.out.glob("obj/_own/*.r")
    statics = json.loads(report.read_text())["statics"]
    assert [why for _, kernels, why, *_ in statics.values() if not kernels] == []
    symbols = {
        "own": re.findall(r"(\S+)\.own\.", run("nm", report.with_suffix(".o"))),
        "refused": [name for name, (is_copied, *_, repeats) in statics.items() if repeats or not is_copied],
    }
    found = {
        int(number): verdict
        for verdict, names in symbols.items()
        for number in re.findall(r"(?m)^case(\d+).*::v(?:\[abi:\w+\])?$", run("c++filt", "_", *names))
    }
    return [(found.get(number, "shared"), case) for number, case in enumerate(cases)]


@pytest.mark.slow
@pytest.mark.parametrize("compiler", ["nvcc", "nvcc 12", "clang as nvcc", "hipcc"])
def test_a_static_is_copied_only_if_it_is_tied_to_a_kernel_and_shared_only_if_it_is_not(project, compiler):
    cases = [(verdict, body) for verdict, bodies in VERDICTS.items() for body in bodies]
    if compiler == "hipcc":  # it lacks these
        cases = [each for each in cases if not re.search("Clusters|KernelEx|GraphInstantiate|MallocHost", each[1])]
    assert [each for each in judged(project, [body for _, body in cases], compiler) if each not in cases] == []


# Where a flag lies, and how a function gets at it. @ is the case's number.
HOMES = [
    " | static bool v; @@v",
    " | static bool v[4]; @@v[n]",
    "inline bool v; | @@v",
    "template <class T> struct S@ { static inline bool v; }; | @@S@<int>::v",
    "inline bool& get@() { static bool v; return v; } | @@get@()",
    "struct S@ { int n; bool ok; }; inline S@& get@() { static S@ v; return v; } | @@get@().ok",
    "struct S@ { bool ok[2]; }; inline S@* get@() { static S@* v = new S@(); return v; } | @@get@()->ok[n]",
    "struct S@ { bool ok; bool& at@() { return ok; } }; inline S@ v; | @@v.at@()",
    "inline std::map<int, bool> v; | @@v[n]",
]
WAYS = [
    "@@FLAG",
    "bool& r = FLAG; @@r",
    "bool* q = &FLAG; @@*q",
    "auto q = &(FLAG); bool& r = *q; @@r",
    "bool* q; q = &FLAG; @@q[0]",
]
GUARDS = [
    "if (!FLAG) { WORK FLAG = true; }",
    "if (FLAG) return; FLAG = true; WORK",
    "const bool was = FLAG; FLAG = true; if (was) {} else { WORK }",
    "bool need = false; if (!FLAG) need = true; FLAG = true; if (need) { WORK }",
    "if (!std::exchange(FLAG, true)) { WORK }",
    "for (int i = FLAG; i < 1; ++i) { WORK } FLAG = true;",
    "[&] { if (!FLAG) { WORK } }(); FLAG = 1;",
    "do { if (FLAG == true) break; WORK FLAG |= true; } while (0);",
]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_a_random_flag_is_shared_just_when_it_guards_no_set_up(project, seed):
    pick, cases = random.Random(seed), {}
    for number in range(150):
        home, flag = pick.choice(HOMES).split("@@")
        way, flag = pick.choice(WAYS).replace("FLAG", flag).split("@@")
        guard, is_tied = pick.choice(GUARDS).replace("FLAG", flag), pick.random() < 0.7
        work = guard.replace("WORK", pick.choice(["SET_UP", "OK(SET_UP)", "set_up((const void*)kernel<int>);"]))
        body = work if is_tied else "SET_UP " + guard.replace("WORK", "use(p);")
        cases[f"{home} {way} {body}".replace("@", str(number))] = is_tied
    assert [case for verdict, case in judged(project, cases) if (verdict != "shared") != cases[case]] == []


@pytest.mark.slow
def test_a_flag_is_the_projects_own_in_a_namespace_that_a_library_has_too(project):
    need("nvcc")
    launcher = "inline void run_SM_80(int* p, int n) { static bool v; if (!v) { SET_UP v = true; } }"
    code = START + "".join(f"namespace {it} {{ {launcher} }}\n" for it in ("at::native", "cuda", "torch"))
    code += "void call() { at::native::run_SM_80(0, 1), cuda::run_SM_80(0, 1), torch::run_SM_80(0, 1); }"
    project.write({"k.cu": code}).write(
        "project: {name: p}\ntargets: {k: {kind: static_library, sources: k.cu, install: true}}"
    )
    project.configure("--archs", "80")
    project.ninja()
    assert run("nm", *project.out.glob("obj/_own/*.o")).count("E1v.own.") == 3


@pytest.mark.slow
def test_a_dispatcher_of_a_thousand_branches_is_read(project):
    chain = " else ".join(f"if (n == {number}) use(p + {number});" for number in range(1000))
    case = f"static bool v; {chain} else if (!v) {{ SET_UP v = true; }}"
    assert judged(project, [case]) == [("own", case)]


@pytest.mark.slow
@pytest.mark.parametrize("kernel", ["kernel<int>", "kernel<TYPE>"])
def test_sources_that_each_keep_a_flag_in_one_singleton_are_refused_if_it_is_for_one_kernel(project, kernel):
    need("nvcc")
    code = f"""
        void set_up(const void*);
        template <class T> __global__ void kernel(T*) {{}}
        inline bool* done() {{ static bool flags[9]; return flags; }}
        void go(TYPE) {{ if (!done()[sizeof(TYPE)]) set_up((const void*){kernel}), done()[sizeof(TYPE)] = true; }}
    """
    project.write({f"{each}.cu": code.replace("TYPE", each) for each in ("int", "char")})
    project.write("targets: {k: {kind: shared_library, sources: [int.cu, {files: char.cu, archs: [90]}]}}")
    project.configure("--archs", "80,90")
    is_refused = kernel == "kernel<int>"
    assert ("'done()::flags' is used where" in project.ninja(status=None if is_refused else 0)) is is_refused


@pytest.mark.slow
@pytest.mark.parametrize(("owner", "is_refused"), [("int", True), ("TYPE", False)])
def test_a_flag_is_refused_if_one_function_keeps_it_for_another_kernel_in_each_source(project, owner, is_refused):
    need("nvcc")
    code = f"""
        template <class T> __global__ void kernel(T*) {{}}
        template <class> struct Op {{
            static inline bool done;
            static void go() {{ if (!done) cudaFuncSetCacheConfig(kernel<TYPE>, {{}}); done = true; }}
        }};
        void go(TYPE) {{ Op<{owner}>::go(); }}
    """
    project.write({"a.cu": code.replace("TYPE", "int"), "b.cu": code.replace("TYPE", "char"), "c.cpp": ""})
    project.write(TWO_ARCHS).configure("--archs", "80,90")
    assert ("'Op<int>::done' is used where" in project.ninja(status=None if is_refused else 0)) is is_refused


TWO_ARCHS = "targets: {k: {kind: shared_library, sources: [a.cu, {files: b.cu, archs: [90]}, '*.cpp']}}"


@pytest.mark.slow
@pytest.mark.parametrize("home", ["a.cu", "c.cpp"])
@pytest.mark.parametrize("is_tied", [True, False])
def test_a_flag_that_one_source_defines_is_refused_if_it_guards_a_set_up(project, home, is_tied):
    need("nvcc")
    guarded = "if (!Op::ready) SET_UP" if is_tied else "if (!Op::ready) effect(); SET_UP"
    code = f"{START}\nstruct Op {{ static bool ready; }};\n"
    launcher = f"inline void go(int* p, int n) {{ {guarded} Op::ready = true; LAUNCH }}\n"
    files = {f"{each}.cu": f"{code}{launcher}void {each}(int* p) {{ go(p, 1); }}\n" for each in "ab"}
    files["c.cpp"] = "struct Op { static bool ready; };\n"
    files[home] += "bool Op::ready;\n"
    project.write(files).write(TWO_ARCHS).configure("--archs", "80,90")
    assert ("'Op::ready' is used where" in project.ninja(status=None if is_tied else 0)) is is_tied


@pytest.mark.slow
@pytest.mark.parametrize("is_tied", [True, False])
def test_a_flag_in_what_another_source_returns_is_refused_if_it_is_tested_and_set(project, is_tied):
    need("nvcc")
    marks = "context().ready = true" if is_tied else "context().calls++"
    code = START + "struct Context { bool ready; int calls; };\nContext& context();\n"
    code += f"inline void go(int* p, int n) {{ if (!context().ready) SET_UP {marks}; LAUNCH }}\n"
    project.write({f"{each}.cu": f"{code}void {each}(int* p) {{ go(p, 1); }}" for each in "ab"} | {"c.cpp": ""})
    project.write(TWO_ARCHS).configure("--archs", "80,90")
    assert ("'context()' is used where" in project.ninja(status=None if is_tied else 0)) is is_tied


@pytest.mark.slow
def test_a_flag_that_only_one_object_can_copy_is_refused(project):
    need("nvcc")
    code = START + "inline bool go(int n) { static bool v; if (v) return false; SET_UP return v = true; }\n"
    project.write(
        {"a.cu": code + "void a() { go(1); }", "b.cu": code + "void b() { if (go(1)) effect(); }", "c.cpp": ""}
    )
    project.write(TWO_ARCHS).configure("--archs", "80,90")
    said = project.ninja(status=None)
    assert "'go(int)::v' is used where" in said and "it also guards a call of effect()" in said


@pytest.mark.slow
def test_a_link_is_refused_if_the_compilers_text_hides_what_its_object_shows(project):
    need("nvcc")
    script = '#!/bin/sh\ng++ "$@" || exit\nfor it; do case $it in -fdump*) sed -i /_ZZ2go/d "${it#*=}";; esac; done\n'
    code = START + "inline void go(int n) { static bool v; if (!v) SET_UP v = true; }\n"
    project.write({f"{it}.cu": code + f"void {it}() {{ go(1); }}" for it in "ab"} | {"c.cpp": "", "odd-g++": script})
    (project.root / "odd-g++").chmod(0o755)
    project.env["CUDAHOSTCXX"] = str(project.root / "odd-g++")
    project.write(TWO_ARCHS).configure("--archs", "80,90")
    assert "the compiler's text of go(int) is not understood" in project.ninja(status=None)


@pytest.mark.slow
@pytest.mark.parametrize("compiler", ["nvcc", "nvcc 12"])
@pytest.mark.parametrize(
    ("second", "is_refused"),
    [
        ("void b(int* p, int n) { go(p, n); }", True),
        ("void b(int* p, int n) { SET_UP go(p, n); }", False),
        ("void init(int n) { SET_UP } void b(int* p, int n) { go(p, n); }", False),
        ("void own(int* p, int n) { SET_UP go(p, n); } void b(int* p, int n) { go(p, n); }", True),
        ("void own(int* p, int n) { SET_UP go(p, n); } void small(int* p) { LAUNCH }", False),
        ("template <int n> void init() { SET_UP } template void init<1>(); void b(int* p) { go(p, 1); }", True),
    ],
)
def test_a_set_up_that_is_meant_for_the_kernel_of_another_object_is_refused(project, second, is_refused, compiler):
    arguments, _ = use(project, compiler)
    start = START + "inline void go(int* p, int n) { kernel<int><<<1, 1, n>>>(p); }\n"
    project.write({"a.cu": start + "void a(int* p, int n) { SET_UP go(p, n); }", "b.cu": start + second, "c.cpp": ""})
    project.write(TWO_ARCHS).configure(*arguments, "--archs", "80,90")
    assert ("for later launches, and not that of b.cu" in project.ninja(status=None if is_refused else 0)) is is_refused


@pytest.mark.slow
@pytest.mark.parametrize(("second", "is_refused"), [("go(p);", True), ("upload(p), go(p);", False)])
def test_an_inline_upload_for_the_kernel_of_another_object_is_refused(project, second, is_refused):
    need("nvcc")
    start = (
        START + "inline void upload(int* p) { cudaMemcpyToSymbol(table, p, 4); }\ninline void go(int* p) { LAUNCH }\n"
    )
    project.write({"a.cu": start + "void init(int* p) { upload(p); }\nvoid a(int* p) { go(p); }", "c.cpp": ""})
    project.write({"b.cu": start + f"void b(int* p) {{ {second} }}"}).write(TWO_ARCHS).configure("--archs", "80,90")
    assert ("its own 'table' for later launches" in project.ninja(status=None if is_refused else 0)) is is_refused


@pytest.mark.slow
def test_static_kernels_of_one_name_are_not_taken_for_one(project):
    need("nvcc")
    start = "namespace ops { static __global__ void k() {} }\nnamespace { __global__ void u() {} }\nstatic __global__ void s() {}\n"
    start += "static void go() { ops::k<<<1, 1>>>(), u<<<1, 1>>>(), s<<<1, 1>>>(); }\n"
    set_up = "for (auto it : {ops::k, u, s}) cudaFuncSetCacheConfig(it, cudaFuncCachePreferL1);"
    project.write({"a.cu": f"#include <initializer_list>\n{start}void a() {{ {set_up} go(); }}", "c.cpp": ""})
    project.write({"b.cu": start + "void b() { go(); }"}).write(TWO_ARCHS).configure("--archs", "80,90")
    assert "CHECK k" in project.ninja()


@pytest.mark.slow
@pytest.mark.parametrize("flag", ["static bool v", "bool v = false"])
def test_a_source_that_needs_the_optimizer_is_refused_only_if_it_shares_a_variable(project, flag):
    need("nvcc")
    code = "#ifndef __OPTIMIZE__\n#error too slow\n#endif\n" + START
    code += f"inline void go(int n) {{ {flag}; if (!v) SET_UP v = true; }}\n"
    project.write({f"{it}.cu": code + f"void {it}() {{ go(1); }}" for it in "ab"} | {"c.cpp": ""})
    project.write(TWO_ARCHS).configure("--archs", "80,90")
    is_refused = "static" in flag
    assert ("does not compile with -O0" in project.ninja(status=None if is_refused else 0)) is is_refused


@pytest.mark.slow
@pytest.mark.parametrize("flags", ["-finstrument-functions", "-fno-plt", "-pg --coverage -fstack-protector-all"])
def test_flags_that_add_code_change_no_verdict(project, flags):
    project.env["CUDAFLAGS"] = " ".join(f"-Xcompiler={each}" for each in flags.split())
    cases = [(verdict, body) for verdict, bodies in VERDICTS.items() for body in bodies[::8]]
    assert [each for each in judged(project, [body for _, body in cases]) if each not in cases] == []
