"""The libraries of a matrix each keep their own host code, in a link or once installed; or they are refused."""

import itertools
import re

import pytest
from machine import need
from project import run

TWINS = """
    project: {name: p}
    targets:
      "v.${{ t }}":
        {kind: %s_library, sources: [v.cu, tile.cpp], matrix: {t: [16, 32]}, install: true, std: c++17,
         defines: {TILE: "${{ t }}", RUN: "run${{ t }}"}, link_flags: [%s]}
"""
LAUNCHES = "template <class T> __global__ void k(T*) {}\n%s\nvoid RUN() { k<int><<<blocks(), 1>>>(0); }"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "helper", "flags", "is_refused"),
    [
        ("static", "int blocks() { return TILE; }", "", True),
        ("shared", "int blocks() { return TILE; }", "", True),
        ("shared", "int blocks() { return 1; }", "", False),
        ("shared", "static volatile int all[] = {1, TILE}; int blocks() { return all[1]; }", "", True),
        ("shared", "static volatile float f = 2; int blocks() { return f * (TILE + .5f); }", "", True),
        ("shared", "static __attribute__((noipa)) int f() { return TILE; } int blocks() { return f(); }", "", True),
        (
            "shared",
            "static volatile float f = 2; int blocks() { return f * 1.5; } int RUN(int) { return f * TILE; }",
            "",
            False,
        ),
        ("shared", "int blocks() { return TILE; }", "'-Wl,--version-script=v.map'", False),
    ],
)
def test_a_helper_that_is_not_inline_is_refused_if_variants_would_share_it_and_differ(
    project, kind, helper, flags, is_refused
):
    need("nvcc")
    project.write({"v.cu": LAUNCHES % "int blocks();", "tile.cpp": helper, "v.map": "{ global: *run*; local: *; };"})
    project.write({"main.cpp": "void run16(), run32();\nint main() { run16(), run32(); }"})
    project.write(TWINS % (kind, flags) + "      app: {kind: executable, sources: main.cpp, deps: v}\n")
    project.configure("--archs", "80")
    assert ("each define 'blocks()' in their own way" in project.ninja(status=None if is_refused else 0)) is is_refused


@pytest.mark.slow
@pytest.mark.parametrize(
    ("declared", "other", "named"),
    [
        ("int blocks();", "int blocks() { return TILE; }", "'blocks()'"),
        ("inline int tile = TILE; inline int blocks() { return tile; }", "", "'tile'"),
        (
            "bool first_use(); inline int blocks() { if (first_use()) cudaFuncSetCacheConfig(k<int>, {}); return 1; }",
            "bool first_use() { static int n; return !n++; }",
            "'first_use()::n'",
        ),
        (
            "inline int tile() { return TILE; } static int (*volatile blocks)(); static bool set = blocks = tile;",
            "",
            "'tile()'",
        ),
        ("inline int blocks() { return TILE; }", "", ""),
    ],
)
def test_installed_variants_are_checked_as_those_of_a_link_are(project, declared, other, named):
    need("nvcc")
    project.write({"v.cu": LAUNCHES % declared, "tile.cpp": other}).write(TWINS % ("static", ""))
    project.configure("--archs", "80")
    project.buildpy("install", "--prefix", prefix := project.root.parent / "prefix")
    scripts = [each.read_text() for each in prefix.rglob("alone.ld")]
    assert [named in each for each in scripts] == [True, True] * bool(named)


@pytest.mark.slow
@pytest.mark.parametrize("build_type", ["release", "debug"])
def test_each_variant_has_its_own_vtables_and_its_own_containers_of_its_types(project, build_type):
    need("nvcc")
    source = """
        #include <cstdio>
        #include <memory>
        #include <vector>
        template <class T> __global__ void k(T*) {}
        struct Params { int w[TILE]; };
        struct Base { virtual int tile() = 0; virtual ~Base() {} };
        struct Own : Base { int tile() override { return TILE; } };
        inline __attribute__((noinline)) std::shared_ptr<Base> make() { return std::make_shared<Own>(); }
        void RUN() {
            std::vector<Params> all;
            for (int n = 0; n < 9; ++n) all.push_back({{n}});
            k<int><<<1, 1>>>(0);
            std::printf("%d %d %d ", make()->tile(), all[8].w[0], !!dynamic_cast<Own*>(make().get()));
        }
    """
    project.write(
        {"v.cu": source, "tile.cpp": "", "main.cpp": "void run16(), run32();\nint main() { run16(), run32(); }"}
    )
    project.write(TWINS % ("static", "") + "      app: {kind: executable, sources: main.cpp, deps: v}\n")
    project.build("--archs", "80", "--build-type", build_type)
    assert project.run("app") == "16 8 1 32 8 1 "


@pytest.mark.slow
def test_a_variants_host_source_calls_that_variants_launcher(project):
    need("nvcc")
    launcher = "template <int N> __global__ void k() {}\ntemplate <int N> int go() { k<N><<<1, 1>>>(); return N; }\n"
    host = "template <int N> int go();\nstruct Op { static int run() { return go<TILE>(); } };\nint RUN() { return Op::run(); }"
    project.write({"v.cu": launcher + "template int go<TILE>();", "tile.cpp": host})
    project.write({"main.cpp": "int run16(), run32();\nint main() { return run16() + run32(); }"})
    project.write(TWINS % ("static", "") + "      app: {kind: executable, sources: main.cpp, deps: v}\n")
    project.build("--archs", "80", "--build-type", "debug")
    project.run("app", status=48)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("code", "named"),
    [
        ("inline const std::vector<int> blocks{TILE, 2 * TILE};", "'blocks'"),
        ("struct Plan { int n; Plan() : n(rand() + TILE) {} }; inline Plan plan;", "'plan'"),
        (
            "void RUN(); inline std::vector<void (*)()> all; inline const bool is_in = (all.push_back(RUN), true);",
            "'is_in'",
        ),
        ("inline int& tile() { static int n = rand() + TILE; return n; } static int first = tile();", "'tile()::n'"),
        ("inline double scale = rand() * (TILE / 3.0);", "'scale'"),
        (
            "static std::vector<std::vector<int>> own(TILE, {1}); inline std::vector<std::vector<int>> all{{1}, {2}};",
            "",
        ),
        ("inline std::vector<int> all(3); static bool is_in = (all.push_back(TILE), true);", ""),
        ("inline void each(int n) { rand(); } static auto* volatile f = each; static int n = (f(1), TILE);", ""),
        (
            "inline int tile() { return TILE; } inline int via() { return tile(); } static auto* volatile f = via;",
            "'via()'",
        ),
    ],
)
def test_what_the_host_sources_of_variants_would_share_must_be_made_alike(project, code, named):
    need("nvcc")
    project.write(
        {
            "v.cu": LAUNCHES % "static int blocks() { return 1; }",
            "tile.cpp": f"#include <cstdlib>\n#include <vector>\n{code}",
        }
    )
    project.write({"main.cpp": "void run16(), run32();\nint main() { run16(), run32(); }"})
    recipe = TWINS.replace("install: true", "whole_archive: true") % ("static", "")
    project.write(recipe + "      app: {kind: executable, sources: main.cpp, deps: v}\n").configure("--archs", "80")
    errors = re.findall(r"each define ('.*') in their own way", project.ninja(status=None if named else 0))
    assert errors == [named] * bool(named)


@pytest.mark.slow
@pytest.mark.parametrize("flags", ["-flto", "[-flto, -ffat-lto-objects]"])
def test_a_variants_host_source_is_refused_if_only_the_link_would_compile_it(project, flags):
    need("nvcc")
    project.write({"v.cu": LAUNCHES % "static int blocks() { return 1; }", "tile.cpp": "", "main.cpp": "int main() {}"})
    recipe = TWINS.replace("install: true", f"host_flags: {flags}") % ("static", "")
    recipe += "      app: {kind: executable, sources: main.cpp, deps: v}\n"
    assert "-fno-lto" in (project.write(recipe).configure("--archs", "80") and project.ninja(status=None))
    project.write(recipe + "    filters: {match: tile.cpp, cxx_flags: -fno-lto}\n").ninja()


def with_own_sources(project, header, keys, kind="static"):
    """Each variant's source includes one header, and returns its `go()`."""
    need("nvcc")
    project.write({f"v{n}.cu": f'#include "k.h"\nint run{n}() {{ return go(); }}' for n in (16, 32)})
    project.write({"k.h": header, "main.cpp": "int run16(), run32();\nint main() { return run16() + run32(); }"})
    project.write(
        f"""
        targets:
          "v.@": {{kind: {kind}_library, sources: "v@.cu", matrix: {{t: [16, 32]}}, std: c++17, {keys}}}
          "tile@": {{kind: header_library, matrix: {{t: [16, 32]}}, public: {{defines: "TILE=@"}}}}
          app: {{kind: executable, sources: main.cpp, deps: v}}
    """.replace("@", "${{ t }}")
    )
    project.configure("--archs", "80,90", "--build-type", "debug")


@pytest.mark.slow
@pytest.mark.parametrize("keys", ['defines: "TILE=@"', 'cuda_flags: "-DTILE=@"', 'deps: "tile@"'])
def test_the_libraries_of_a_matrix_are_variants_even_if_each_has_its_own_source(project, keys):
    header = "template <class T> __global__ void k(T*) {}\ninline int go() { k<int><<<TILE, 1>>>(0); return TILE; }"
    with_own_sources(project, header, f"archs: [80], {keys}")
    project.ninja()
    project.run("app", status=48)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("header", "archs"),
    [
        ("inline int it = V; inline int go() { return it; }", "80"),
        ("inline int it = V; inline int go() { return it; }", "'${{ 80 if t == 16 else 90 }}'"),
        ("int it() { return V; } static int go() { return it(); }", "80"),
        ("inline int it; inline int go() { if (!it) it = V; return launch(it) + TILE; }", "80"),
        (
            "struct C { int n; }; inline C it; inline C& c() { return it; }\n"
            "inline int go() { C& own = c(); if (!own.n) own.n = V; return launch(own.n) + TILE; }",
            "80",
        ),
    ],
)
def test_variants_with_their_own_sources_share_only_what_is_alike(project, header, archs):
    header = "static __global__ void k() {}\nstatic int launch(int n) { k<<<n, 1>>>(); return n; }\n" + header
    with_own_sources(project, "#define V TILE\n" + header, f'archs: [{archs}], defines: "TILE=@"', "shared")
    assert re.search(r"each define 'it(\(\))?' in their own way", project.ninja(status=None))
    project.write({"k.h": "#define V 1\n" + header}).ninja()


@pytest.mark.slow
def test_one_source_for_two_archs_has_two_variants(project):
    need("nvcc")
    project.write({"v.cu": "inline int arch() { return __CUDA_ARCH_LIST__ / 10; }\nint RUN() { return arch(); }"})
    project.write({"main.cpp": "int run80(), run90();\nint main() { return run80() + run90(); }"}).write("""
        targets:
          "v.${{ a }}": {kind: static_library, sources: v.cu, matrix: {a: [80, 90]}, archs: ["${{ a }}"],
                         defines: "RUN=run${{ a }}"}
          app: {kind: executable, sources: main.cpp, deps: v}
    """).build("--archs", "80,90", "--build-type", "debug")
    project.run("app", status=170)


@pytest.mark.slow
def test_a_matrix_of_host_libraries_over_variants_calls_each_ones_own(project):
    need("nvcc")
    project.write({"v.cu": "int RUN() { return TILE; }", "tile.cpp": ""})
    project.write({"w.cpp": "int RUN();\ninline int go() { return RUN(); }\nint CALL() { return go(); }"})
    project.write({"main.cpp": "int call16(), call32();\nint main() { return call16() + call32(); }"})
    project.write(
        TWINS % ("static", "")
        + """
      "w.${{ t }}": {kind: static_library, sources: w.cpp, matrix: {t: [16, 32]}, deps: "v.${{ t }}",
                     defines: {RUN: "run${{ t }}", CALL: "call${{ t }}"}}
      app: {kind: executable, sources: main.cpp, deps: w}
    """
    )
    project.build("--archs", "80", "--build-type", "debug")
    project.run("app", status=48)


@pytest.mark.slow
@pytest.mark.parametrize("build_type", ["release", "debug"])
@pytest.mark.parametrize(
    ("code", "named"),
    [
        ("inline void (*it)() = launch<V>; void RUN() { it(); }", "'it'"),
        ("inline void (*it)(); void RUN() { if (!it) it = launch<V>; it(); }", "'it'"),
        ('inline const char* it[] = {TEXT(V), "1"}; void RUN() { launch<TILE>(), puts(it[rand()]); }', "'it'"),
        ("void it() { k<V><<<1, 1>>>(); } void RUN() { it(); }", "'it()'"),
        ("void it() { launch<V>(); } void RUN() { it(); }", "'it()'"),
        ("int it = rand() + V; void RUN() { launch<TILE>(), srand(it); }", "'it'"),
        ("inline bool it; void RUN() { if (!it) cudaFuncSetCacheConfig(k<V>, {}); it = true; launch<V>(); }", "'it'"),
    ],
)
def test_what_variants_share_is_compared_by_all_that_it_leads_to(project, code, named, build_type):
    need("nvcc")
    start = "#include <cstdio>\n#define QUOTED(x) #x\n#define TEXT(x) QUOTED(x)\n#define V TILE\n"
    start += "template <int N> __global__ void k() {}\ntemplate <int N> void launch() { k<N><<<1, 1>>>(); }\n"
    project.write({"v.cu": start + code, "tile.cpp": ""})
    project.write({"main.cpp": "void run16(), run32();\nint main() { run16(), run32(); }"})
    project.write(TWINS % ("shared", "") + "      app: {kind: executable, sources: main.cpp, deps: v}\n")
    project.configure("--archs", "80", "--build-type", build_type)
    assert named in project.ninja(status=None)
    if "inline void" not in code and "inline bool" not in code:  # those are tied to a kernel that both would hold
        project.write({"v.cu": start.replace("V TILE", "V 1") + code}).ninja()


@pytest.mark.slow
def test_a_virtual_function_launches_its_own_variants_kernel(project):
    need("nvcc")
    source = """
        template <int N> __global__ void k() {}
        struct Base { virtual int go() = 0; };
        struct Op : Base { int go() override { k<TILE><<<1, 1>>>(); return TILE; } };
        int RUN() { Base* volatile op = new Op; return op->go(); }
    """
    project.write({"v.cu": source, "tile.cpp": ""})
    project.write({"main.cpp": "int run16(), run32();\nint main() { return run16() + run32(); }"})
    project.write(TWINS % ("static", "") + "      app: {kind: executable, sources: main.cpp, deps: v}\n")
    project.build("--archs", "80")
    project.run("app", status=48)


REMEMBERS = """
    #include <map>
    #include <mutex>
    #include <set>
    template <int T> __global__ void k(int*) {}
    #define SET_UP cudaFuncSetAttribute(k<TILE>, cudaFuncAttributeMaxDynamicSharedMemorySize, 65536)
    inline %s;
    void RUN(int n) { %s; }
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("variable", "use", "is_refused"),
    [
        ("std::map<int, void (*)(int*)> v", "auto& f = v[n]; if (!f) f = k<TILE>; f<<<1, 1>>>(0)", True),
        ("std::set<int> v", "if (v.insert(n).second) SET_UP; k<TILE><<<1, 1>>>(0)", True),
        ("std::set<const void*> v", "if (v.insert((void*)k<TILE>).second) SET_UP; k<TILE><<<1, 1>>>(0)", False),
        ("std::once_flag o; inline int v", "std::call_once(o, [] { v = TILE; }); k<TILE><<<1, v>>>(0)", True),
        ("std::once_flag o; inline int v", "std::call_once(o, [] { v = 7; }); k<TILE><<<v, TILE>>>(0)", False),
    ],
)
def test_what_one_variant_remembers_does_not_decide_for_another(project, variable, use, is_refused):
    need("nvcc")
    project.write(
        {"v.cu": REMEMBERS % (variable, use), "m.cpp": "void a16(int), a32(int);\nint main() { a16(1), a32(1); }"}
    )
    project.write("""
        targets:
          "v.${{ t }}":
            {kind: static_library, sources: v.cu, matrix: {t: [16, 32]}, defines: {TILE: "${{ t }}", RUN: "a${{ t }}"}}
          app: {kind: executable, sources: m.cpp, deps: v}
    """).configure("--archs", "80")
    assert (
        bool(re.search(r"cannot link 'app'.*'v[\['(]", project.ninja(status=None if is_refused else 0))) is is_refused
    )


@pytest.mark.slow
def test_no_two_variants_get_the_same_names_whatever_their_archs_or_their_project(project):
    need("nvcc")
    project.write({"v.cu": LAUNCHES % "inline __attribute__((noipa)) int blocks() { return TILE; }"})
    endings = []
    for archs, tiles in (("80, 90", "1, 2, 3"), ("80", "4, 5")):
        project.write(f"""
            project: {{name: p}}
            targets:
              "v.${{{{ a }}}}_${{{{ t }}}}":
                kind: static_library
                sources: v.cu
                matrix: {{a: [{archs}], t: [{tiles}]}}
                archs: ["${{{{ a }}}}"]
                defines: {{TILE: "${{{{ t }}}}", RUN: "run${{{{ a }}}}_${{{{ t }}}}"}}
                install: true
        """).build("--archs", "80,90")
        for arch, tile in itertools.product(archs.split(", "), tiles.split(", ")):
            endings += set(re.findall(r"\.own\.\d+", run("nm", project.out / f"lib/libv.{arch}_{tile}.a")))
    assert len(set(endings)) == len(endings) == 8


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "body", "is_refused"),
    [("static", "TILE", True), ("shared", "TILE", True), ("static", "other<TILE>()", True), ("static", "7", False)],
)
def test_a_variant_calls_no_other_variants_explicit_instantiation(project, kind, body, is_refused):
    need("nvcc")
    declared = "template <class T> int size(); template <int N> int other();\n"
    defined = f"template <class T> int size() {{ return {body}; }} template int size<int>();\n"
    caller = "template <int N> int other() { return N; } template int other<TILE>();\n#define blocks size<int>\n"
    project.write({"v.cu": LAUNCHES % (declared + caller), "tile.cpp": declared + defined})
    project.write({"main.cpp": "void run16(), run32();\nint main() { run16(), run32(); }"})
    project.write(TWINS % (kind, "") + "      app: {kind: executable, sources: main.cpp, deps: v}\n")
    project.configure("--archs", "80")
    assert ("v.cu uses 'int size<int>()'" in project.ninja(status=None if is_refused else 0)) is is_refused


@pytest.mark.slow
@pytest.mark.parametrize(("body", "is_refused"), [("TILE", True), ("7", False)])
def test_a_variant_uses_no_other_variants_instantiated_vtable(project, body, is_refused):
    need("nvcc")
    declared = f"""struct Base {{ virtual int tile() = 0; }};
        template <class T> struct Op : Base {{ int tile() override {{ return {body}; }} }};
        extern template struct Op<int>;
    """
    caller = "static int blocks() { Base* volatile op = new Op<int>; return op->tile(); }"
    project.write({"v.cu": LAUNCHES % (declared + caller), "tile.cpp": declared + "template struct Op<int>;"})
    project.write({"main.cpp": "void run16(), run32();\nint main() { run16(), run32(); }"})
    project.write(TWINS % ("static", "") + "      app: {kind: executable, sources: main.cpp, deps: v}\n")
    project.configure("--archs", "80")
    assert ("uses 'vtable for Op<int>'" in project.ninja(status=None if is_refused else 0)) is is_refused
