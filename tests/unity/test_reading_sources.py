"""What the check of a unity batch reads from the text of a source. No compiler runs."""

import pytest

from buildpy.builddir.batches import Role
from buildpy.unity import clashes, roles, text
from buildpy.unity.declaration import Kind


@pytest.mark.parametrize(
    ("code", "names"),
    [
        ("static int n, *p = &n, a[2] = {1, 2};", {"n": "VARIABLE", "p": "VARIABLE", "a": "VARIABLE"}),
        ("static std::vector<int> v(N * 2), w(SEED + 1);", {"v": "VARIABLE", "w": "VARIABLE"}),
        ("static int (*callback)(int, int);", {"callback": "VARIABLE"}),
        ("static int (*choose(int n))(int) { return 0; }", {"choose": "FUNCTION"}),
        ("struct point* make(void) { return 0; }", {"make": "FUNCTION"}),
        ("struct alignas(8) S final : Base<decltype(a)> { int x; } one;", {"S": "TYPE", "one": "VARIABLE"}),
        ("typedef struct { int x; } pair_t;", {"pair_t": "ALIAS"}),
        ("enum color { RED = f(1, 2), GREEN };", {"color": "TYPE", "RED": "ALIAS", "GREEN": "ALIAS"}),
        ("enum class mode : int { FAST };", {"mode": "TYPE"}),
        ("class Later;", {"Later": "TYPE"}),
        ("template <class T, int N = 2> std::pair<T, int> f(T x) noexcept(true) { return {}; }", {"f": "FUNCTION"}),
        ("template <int N> enable_if_t<N < 4> g() {}", {"g": "FUNCTION"}),
        ("bool operator<(const A& a, const A& b) { return '}' < 1'000; }", {"operator<": "FUNCTION"}),
        ("A operator,(A a, A b) { return b; }", {"operator ,": "FUNCTION"}),
        ("A::A(int x) : a{x}, b(2) {}", {}),
        ('template <class T> int Box<T>::get() const { return R"(})"[0]; }', {}),
        ("template <> int f<int>(int) { return 1; }", {"f": "FUNCTION"}),
        ("template void f<2>(int);", {}),
        ("using ns::helper;", {"helper": "ALIAS"}),
        ("static auto twice = [](int x) { return 2 * x; };", {"twice": "VARIABLE"}),
        ('static Registrar r("name", make);', {"r": "VARIABLE"}),
        ("__attribute__((global)) static void __launch_bounds__(1) k(int* p) {}", {"k": "FUNCTION"}),
    ],
)
def test_the_names_of_a_declaration_are_read(code, names):
    first, last = text.read(f"{code}\nint last;", (), (), is_c=False).items
    assert first[0].declaration.names == {name: Kind[kind] for name, kind in names.items()}
    assert last[0].declaration.text == "int last;"


@pytest.mark.parametrize(
    ("code", "runs"),
    [
        ("TEST(suite, name) { go(); }", True),
        ("REGISTER(op)\nint f() { return 1; }", True),
        ("namespace { Registrar one; }", True),
        ("const int id = next_id();", True),
        ("static Entry table[] = {{make(1)}};", True),
        ("#if A\nvoid f() {\n#else\nvoid f(int) {\n#endif\n}", True),
        ('// Registrar r;\n#define M(x) \\\n  Registrar x;\nstatic const char* name = "a(b)"; int f(Foo* p);', False),
        ("constexpr int n = g(2); static std::vector<int> v; __constant__ Params p; int A::f() { return 1; }", False),
    ],
)
def test_a_source_that_may_run_code_before_main_is_known_by_its_text(code, runs):
    assert text.runs_at_start(code, is_c=False) is runs


def alone(name, header, code, rdc=False):
    lines = f'# 1 "shared.h"\n{header}\n# 1 "{name}"\n{code}\n'
    return clashes.Alone(name, text.read(lines, [name], (), is_c=False), is_c=False, rdc=rdc)


@pytest.mark.parametrize(
    ("header", "rdc", "clash"),
    [
        ("const int k = 2; static long v(k * k);", True, True),
        ("static const std::shared_ptr<int> v(new int{});", True, True),
        ("static int* const v = &(int){0};", True, True),
        ("__attribute__((constant)) float v;", False, True),
        ("extern __attribute__((device)) float v;", False, True),
        ("extern __attribute__((device)) float v;", True, False),
        ("static __attribute__((constant)) struct { float scale; } v;", False, True),
        ("static struct alignas(64) { int n; } v;", True, True),
        ("struct v { __attribute__((device)) int next() { static int n; return ++n; } };", False, True),
        ("struct v { __attribute__((device)) int f() { return 1; } static int g(); };", False, False),
        ("__attribute__((constant)) const float v = 1;", False, False),
        ("__attribute__((constant)) float unused; int v();", False, False),
        ("struct S {}; static int v(S* s); static int v(S* s) { return 1; }", False, False),
    ],
)
def test_sources_clash_if_each_has_its_own_copy_of_a_headers_variable(header, rdc, clash):
    pair = (alone(f"{name}.cu", header, f"void {name}() {{ use(v(0)); }}", rdc) for name in "ab")
    assert bool(clashes.between(*pair)) is clash


@pytest.mark.parametrize(
    ("header", "code", "role"),
    [
        ("", "namespace ops { static int r = add(); }", "RUNS_AT_START"),
        ("", "class B { public: struct C { static inline int r = add(); }; };", "RUNS_AT_START"),
        ("extern int n;", "int r = ++n;", "RUNS_AT_START"),
        ("extern int n;", "int r = n;", "RUNS_AT_START"),
        ("int add();", "int r(add());", "RUNS_AT_START"),
        ("struct R { R(); }; struct Outer { R r; };", "Outer one;", "RUNS_AT_START"),
        (
            "template <class T> struct R { static inline int r = add(); };",
            "int b() { return R<int>::r; }",
            "RUNS_AT_START",
        ),
        (
            "template <class T> struct R { static int r; }; template <class T> int R<T>::r = add();",
            "R<int>* b();",
            "RUNS_AT_START",
        ),
        ("template <class T> struct R { static inline int r = add(); };", "int b();", "PLAIN"),
        ("template <class D, class T> Map<D, T> map(D, T);", "int b() { return map(1, 2); }", "PLAIN"),
        ("inline int in_all = add();", "int b();", "PLAIN"),
        ("struct P { int x; }; enum E { A }; extern int n;", "P p = {1}; E e = A; int* q = &n; P make(E);", "PLAIN"),
        ("", "struct S { static inline int f() { return g(); } }; int section, weak;", "PLAIN"),
        ("", 'static std::ofstream log("a");', "RUNS_AT_START"),
        ("struct W { W(); };", "std::vector<W> pool(1);", "RUNS_AT_START"),
        ("struct W { ~W(); };", "std::unique_ptr<W> one;", "RUNS_AT_START"),
        ("struct W { W(); };", 'std::map<std::string, int> all; std::mutex m; const std::string s = "a";', "PLAIN"),
        ("", "int main() {}", "HAS_MAIN"),
        ("", "__attribute__((used, constructor)) static void init() {}", "SORTED_BY_LINKER"),
    ],
)
def test_what_a_source_means_to_the_link_is_read_in_its_preprocessed_text(header, code, role):
    members = [alone("a.cpp", header, "int a();"), alone("b.cpp", header, code)]
    assert roles.in_batch(members[1], members) is Role[role]


def test_the_names_of_an_enum_that_one_source_uses_do_not_reach_the_next():
    one, other = "namespace lib { using enum Mode; }", "namespace lib { int b() { return Fast; } }"
    batch = text.read(f'# 1 "a.cpp"\n{one}\n# 1 "b.cpp"\n{other}\n', ["a.cpp", "b.cpp"], (), is_c=False)
    members = {name: alone(name, "", code) for name, code in (("a.cpp", one), ("b.cpp", other))}
    assert list(clashes.changed_by(batch, members)) == ["b.cpp"]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("extern template void fill<int>(int*);", "void b(int* p) { fill(p); }"),
        ("void trace(int) __attribute__((weak));", "void trace(int); void b() { trace(1); }"),
        ("int peek(int*) { return 1; }", "int peek(volatile int*); int b(int* p) { return peek(p); }"),
    ],
)
def test_a_declaration_that_would_send_anothers_call_elsewhere_clashes(one, other):
    header = "template <class T> void fill(T*) {}"
    assert "would see" in clashes.between(alone("a.cpp", header, one), alone("b.cpp", header, other))
