"""Sources that would change one another in a batch, and some that would not."""

HEADERS = {
    "count.h": "#pragma once\nstatic int counter;\nstatic inline int next(void) { return ++counter; }",
    "local.h": "#pragma once\nstatic inline int tick(void) { static int n; return ++n; }",
    "mode.h": "#pragma once\n#ifndef MODE\n#define MODE 1\n#endif\nstatic inline int mode(void) { return MODE; }",
    "pair.h": "#pragma once\nstruct pair { char a; int b; };",
    "pick.h": "#pragma once\ninline int pick(double) { return 1; }\nnamespace fast { inline int pick(int) { return 2; } }",
    "base.h": "#pragma once\nstruct base {};\ninline int which(const void*) { return 1; }\ninline int which(const base*) { return 2; }",
    "hook.h": "#pragma once\nstruct thing {};\ntemplate <class T> static int try_hook(T, long) { return 1; }\n"
    "template <class T> static auto try_hook(T t, int) -> decltype(hooked(t)) { return hooked(t); }",
    "item.h": "#pragma once\n#include <algorithm>\nnamespace shop { struct item { int n; }; }",
    "whole.h": "#pragma once\nstruct part;\ntemplate <class T> static int is_whole(T*, decltype(sizeof(T))) { return 1; }\n"
    "static int is_whole(void*, long) { return 0; }",
    "owner.h": "#pragma once\nstruct owned;\nowned* make_owned();\nstruct passing* make_passing();\n"
    "struct outer { struct inner; static inner* make(); };\ninline int ended;",
    "limit.h": "#pragma once\nextern const int limit;\nstruct limits { static const int most; };\nextern int& chosen;\n"
    "template <const int& N, int = N> static int is_known(int) { return 1; }\n"
    "template <const int&> static int is_known(long) { return 0; }",
    "far.h": "#pragma once\n#include <cmath>\nstatic int twice_far(double x) { return 2 * abs(x); }",
    "sized.h": "#pragma once\nstatic int size_of(long) { return 8; }\nstatic int sized() { return size_of('a'); }",
    "narrow.h": "#pragma once\nstatic int size_of(char) { return 1; }",
    "drop.h": '#pragma once\n#include "owner.h"\nstruct late;\nstatic int drop(late* p) { ended = 0; delete p; return ended; }',
    "late.h": '#pragma once\n#include "owner.h"\nstruct late { ~late() { ++ended; } };',
    "level.h": "#pragma once\nextern int level;\nstatic const int first_level = level;",
    "row.h": "#pragma once\nnamespace sheet { struct row { int n[2]; };\n"
    "template <class T> int* begin(T& r) { return r.n; }\ntemplate <class T> int* end(T& r) { return r.n + 2; } }",
    "kind.h": "#pragma once\ntemplate <class T, class = void> struct kind { enum { value = 1 }; };",
    "more.h": "#pragma once\ninline int pick(long) { return 3; }",
    "trait.h": "#pragma once\ntemplate <class T> struct trait { enum { value = 1 }; };\nstruct tag { operator int() { return 1; } };",
    "start.h": '#pragma once\n#include <cstdio>\nstruct Start { Start() { std::puts("start"); } };\nstatic Start start;',
}
STATES = {
    "a smart pointer": "static int F(int) { static std::shared_ptr<int> n(new int(0)); return ++*n; }",
    "a constant from an argument": "static int F(int x) { static const int first = x; return first; }",
    "a function declared static": "static int F(int);\nint F(int) { static int n; return ++n; }",
    "a map with constant keys": "static int F(int) { static std::map<const int, int> n; return ++n[0]; }",
    "a constant pointer": "static int* const F_n = new int(0);\nstatic int F(int) { return ++*F_n; }",
    "an unnamed union": "static union { int F_n; };\nstatic int F(int) { return ++F_n; }",
    "a number in parentheses": "static int F_n(0);\nstatic int F(int) { return ++F_n; }",
    "a template's member for an unnamed type": "template <class T> struct F_c { static inline int n; };\n"
    "namespace { struct F_t {}; }\nstatic int F(int) { return ++F_c<F_t>::n; }",
    "a template's static for a static function": "static inline void F_key() {}\n"
    "template <void (*)()> int F_count() { static int n; return ++n; }\nstatic int F(int) { return F_count<F_key>(); }",
    "a template's static for a local class": "template <class T> int F_count() { static int n; return ++n; }\n"
    "template <class T> int F_via() { return F_count<T>(); }\nstatic int F(int) { struct Tag {}; return F_via<Tag>(); }",
    "the address of a constant": "inline const void* F_last;\nstatic const char F_key = 0;\n"
    "static int F(int) { bool same = F_last == &F_key; F_last = &F_key; return same; }",
    "the address of a function": "inline void (*F_last)();\nstatic inline void F_key() {}\n"
    "static int F(int) { bool same = F_last == F_key; F_last = F_key; return same; }",
    "a structured binding": "struct F_t { int a, b; };\nnamespace { auto [F_a, F_b] = F_t{}; }\n"
    "static int F(int) { return ++F_a; }",
    "a constexpr with a mutable member": "struct F_t { mutable int n; };\nconstexpr F_t F_v{0};\n"
    "static int F(int) { return ++F_v.n; }",
    "a mutable member behind an alias": "template <class T> struct F_t { mutable T n; };\nusing F_a = F_t<long>;\n"
    "static const F_a F_v{};\nstatic int F(int) { return ++F_v.n; }",
    "a constructor behind an alias": "inline int F_n;\ntemplate <int> struct F_t { F_t() { ++F_n; } };\n"
    "typedef F_t<1> F_a;\nstatic F_a F_v;\ninline int F(int) { return F_n; }",
    "a constructor of a base": "inline int F_n;\nstruct F_b { F_b() { ++F_n; } };\nstruct F_t : F_b {};\n"
    "static F_t F_v;\ninline int F(int) { return F_n; }",
    "a local constant with a constructor": "inline int F_n;\nstruct F_t { int n = ++F_n; };\n"
    "static int F(int) { static const F_t one{}; return one.n; }",
    "a template's static for a lambda": "template <class T> int F_count(T) { static int n; return ++n; }\n"
    "constexpr auto F_key = [] {};\n#define F(x) F_count(F_key)",
    "the address of a reference": "inline const int* F_last;\nconst int F_key = 0;\n"
    "inline int F_is(const int& key) { bool same = F_last == &key; F_last = &key; return same; }\n"
    "static int F(int) { return F_is(F_key); }",
    "the address of a reference that is passed on": "inline const int* F_last;\nconst int F_key = 0;\n"
    "inline int F_is(const int& key) { bool same = F_last == &key; F_last = &key; return same; }\n"
    "inline int F_via(const int& it) { return F_is(it); }\nstatic int F(int) { return F_via(F_key); }",
    "an object that shows its address": "inline const void* F_last;\n"
    "struct F_t { int is() const { bool same = F_last == this; F_last = this; return same; } };\n"
    "constexpr F_t F_key{};\nstatic int F(int) { return F_key.is(); }",
    "a template's static for a lambda that is returned": "template <class T> int F_count(T) { static int n; return ++n; }\n"
    "static auto F_key() { return [] {}; }\n#define F(x) F_count(F_key())",
    "the address of a local constant": "inline const void* F_last;\n"
    "static int F(int) { static const char k = 0; bool same = F_last == &k; F_last = &k; return same; }",
    "a local constant with a mutable member": "struct F_t { mutable int n; };\n"
    "static int F(int) { static const F_t one = {0}; return ++one.n; }",
    "a template's static for a constant": "template <const int&> int F_count() { static int n; return ++n; }\n"
    "static const int F_key = 0;\nstatic int F(int) { return F_count<F_key>(); }",
    "a member template's static": "struct F_t { template <class T> static int count(T) { static int n; return ++n; } };\n"
    "static int F(int) { return F_t::count([] {}); }",
    "a generic lambda's static": "inline constexpr auto F_count = [](auto) { static int n; return ++n; };\n"
    "static int F(int) { return F_count([] {}); }",
    "a template's static for a declared class": "template <class T> int F_count() { static int n; return ++n; }\n"
    "static int F(int) { struct Tag; return F_count<Tag>(); }",
    "a static that only a loop finds": "struct F_t {};\nstatic int F_n[1];\nstatic int* end(F_t) { return F_n + 1; }\n"
    "static int* begin(F_t) { return ++F_n[0], F_n; }\n#define F(x) [] { for (int n : F_t{}) return n; return 0; }()",
    "a static with a qualified name": "namespace F_in { static int next(); }\n"
    "int F_in::next() { static int n; return ++n; }\n#define F(x) F_in::next()",
    "a static in a function's handler": "static int F(int) try { throw 1; } catch (int) { static int n; return ++n; }",
    "a variable after a decrement": "static int F_n;\n#define F(x) [](int i) { return i-->F_n++; }(1)",
    "a constant with a reference": "struct F_t { int&& n; };\nstatic const F_t F_v{0};\n#define F(x) ++F_v.n",
    "a literal's static": 'static int operator""_F(unsigned long long) { static int n; return ++n; }\n#define F(x) 0_F',
    "a template's static for an unnamed enum": "template <class T> int F_count(T) { static int n; return ++n; }\n"
    "enum { F_key };\n#define F(x) F_count(F_key)",
    "a mutable member": "struct F_t { mutable int n; };\nstatic const F_t F_v{};\nstatic int F(int) { return ++F_v.n; }",
}
for number, code in enumerate(STATES.values()):
    included = "".join(f"#include <{name}>\n" for word, name in (("_ptr", "memory"), ("map", "map")) if word in code)
    HEADERS[f"state{number}.h"] = f"#pragma once\n{included}{code.replace('F', f'state{number}')}"
# Pairs of what stands in two sources, each with the value that its function returns. The first changes the second.
C_CASES = {
    "tentative statics": [("static int n;", "++n")] * 2,
    "a macro": [("#define WARPS 4", "WARPS"), ("#ifndef WARPS\n#define WARPS 1\n#endif", "WARPS")],
    "a macro that adds code": [("#define EXTRA", "0"), ("static int e;\n#ifdef EXTRA\nstatic int e = 2;\n#endif", "e")],
    "a macro before a guard": [
        ('#define MODE 2\n#include "mode.h"\n#undef MODE', "mode()"),
        ('#include "mode.h"', "mode()"),
    ],
    "a header's variable": [('#include "count.h"', "next()")] * 2,
    "a header's local static": [('#include "local.h"', "tick()")] * 2,
    "packing": [("#pragma pack(1)", "0"), ("struct own { char a; int b; };", "sizeof(struct own)")],
    "packing of a header": [
        ('#pragma pack(push, 1)\n#include "pair.h"\n#pragma pack(pop)', "sizeof(struct pair)"),
        ('#include "pair.h"', "sizeof(struct pair)"),
    ],
    "a static for an extern": [
        ("static int outside(void) { return 9; }", "outside()"),
        ("int outside(void);", "outside()"),
    ],
    "a static for a library's": [
        ("static int atoi(const char* s) { return 9; }", 'atoi("")'),
        ("int atoi(const char*);", 'atoi("3")'),
    ],
    "a static for an extern in a function": [
        ("static int opterr;", "opterr"),
        ("static int get_@(void) { extern int opterr; return opterr; }", "get_@()"),
    ],
    "the counter": [("", "__COUNTER__")] * 2,
    "constructors": [('#include <stdio.h>\n__attribute__((constructor)) static void init_@(void) { puts("@"); }', "0")]
    * 2,
}
CXX_CASES = {
    "a template's optional hook": [
        ('#include "hook.h"\nstatic int hooked(thing) { return 2; }', "try_hook(thing(), 0)"),
        ('#include "hook.h"', "try_hook(thing(), 0)"),
    ],
    "an overload": [("static int pick(int) { return 4; }", "pick(1)"), ('#include "pick.h"', "pick(1)")],
    "an unnamed namespace": [
        ("namespace { int pick(int) { return 5; } }", "pick(1)"),
        ('#include "pick.h"', "pick(1)"),
    ],
    "a using-directive": [('#include "pick.h"\nusing namespace fast;', "pick(1)"), ('#include "pick.h"', "pick(1)")],
    "a directive that leads to another": [
        ('#include "pick.h"\nnamespace via { int other; using namespace fast; }\nusing namespace via;', "pick(1)"),
        ('#include "pick.h"', "pick(1)"),
    ],
    "a using-declaration": [('#include "pick.h"\nusing fast::pick;', "pick(1)"), ('#include "pick.h"', "pick(1)")],
    "another header's overload": [('#include "more.h"', "pick(1L)"), ('#include "pick.h"', "pick(1L)")],
    "a specialization": [
        ('#include "trait.h"\ntemplate <class T> struct trait<T*> { enum { value = 2 }; };', "0"),
        ('#include "trait.h"', "trait<int*>::value"),
    ],
    "an operator": [
        ('#include "trait.h"\nstatic int operator+(tag, int) { return 9; }', "tag() + 1"),
        ('#include "trait.h"', "tag() + 1"),
    ],
    "a template of an operator": [
        ('#include "trait.h"\ntemplate <class T> static int operator-(T, int) { return 9; }', "0"),
        ('#include "trait.h"', "tag() - 1"),
    ],
    "a static for a library's function that is passed": [
        ("namespace in { static int toupper(int) { return 9; } int use_@() { return toupper(1); } }", "0"),
        ("#include <ctype.h>\nnamespace in { int (*pass_@())(int) { return toupper; } }", "in::pass_@()('a')"),
    ],
    "thread_local objects": [
        (f"int count();\nthread_local int id_@ = count();\n{more}", value)
        for more, value in (("int count() { static int n; return ++n; }", "0"), ("", "id_@"))
    ],
    "the bases of a class": [
        ('#include "base.h"\nstruct leaf : base {};', "0"),
        ('#include "base.h"\nstruct leaf;', "which((leaf*)0)"),
    ],
    "a library's function, by its argument": [
        ("#include <iomanip>", "0"),
        (
            "#include <string>\nstatic char quoted(const std::string&) { return 0; }\nstd::string s_@;",
            "sizeof(quoted(s_@))",
        ),
    ],
    "a name that hides another": [
        ("namespace in { const int size = 2; }", "in::size"),
        ("const int size = 1;\nnamespace in { int get_@() { return size; } }", "in::get_@()"),
    ],
    "a header's object": [('#include "start.h"', "0")] * 2,
    "an overload of a library's function": [
        ("static int toupper(char) { return 9; }", "toupper('a')"),
        ("#include <ctype.h>", "toupper('a')"),
    ],
    "a library's overloads, by a using-declaration": [
        ("#include <cmath>\nusing std::sqrt;", "0"),
        ("#include <cmath>", "sizeof(sqrt(1.f))"),
    ],
    "a library's overloads, by a list of using-declarations": [
        ("#include <cmath>\nusing std::sqrt, std::exp;", "0"),
        ("#include <cmath>", "sizeof(sqrt(1.f))"),
    ],
    "an overload that a library's template finds": [
        ('#include "item.h"\nnamespace shop { void swap(item& a, item&) { a.n = 7; } }', "0"),
        ('#include "item.h"\nstatic shop::item two[] = {{1}, {2}};', "std::iter_swap(two, two + 1), two[0].n"),
    ],
    "an overload that a loop finds": [
        ('#include "row.h"\nnamespace sheet { static int* begin(row& r) { return r.n + 1; } }', "0"),
        ('#include "row.h"\nstatic int front() { sheet::row r{1, 2}; for (int n : r) return n; return 0; }', "front()"),
    ],
    "an overload that a literal finds": [
        ('static int operator""_kb(unsigned long long) { return 1; }', "1_kb"),
        ('template <char...> static int operator""_kb() { return 2; }', "1_kb"),
    ],
    "an overload with a default of its own class": [
        ('#include "pick.h"\nstruct how;\nstatic int pick(int, how* = nullptr) { return 7; }', "0"),
        ('#include "pick.h"', "pick(1)"),
    ],
    "an overload for a class that converts": [
        ("struct any { any(int) {} };\nstatic int rank(any) { return 7; }", "0"),
        ("inline int rank(...) { return 1; }", "rank(1)"),
    ],
    "an overload for a pointer to its own class": [
        ("struct own;\nstatic int rate(own*) { return 7; }", "0"),
        ("inline int rate(...) { return 1; }", "rate(nullptr)"),
    ],
    "a default that a declaration adds": [
        ('#include "pick.h"\nint pick(int, int = 0);\nint pick(int, int) { return 7; }', "0"),
        ('#include "pick.h"\nint pick(int, int);', "pick(1)"),
    ],
    "a specialization by a condition": [
        (
            '#include <type_traits>\n#include "kind.h"\ntemplate <class T> struct is_wide { enum { value = 1 }; };\n'
            "template <class T> struct kind<T, std::enable_if_t<is_wide<T>::value>> { enum { value = 2 }; };",
            "0",
        ),
        ('#include <type_traits>\n#include "kind.h"', "kind<int>::value"),
    ],
    "an overload in an inline namespace": [
        ("namespace fast { inline namespace next { int pick(long) { return 7; } } }", "0"),
        ('#include "pick.h"', "fast::pick(1L)"),
    ],
    "an overload behind two directives": [
        ("namespace inner { int pick(short) { return 7; } }\nnamespace fast { using namespace inner; }", "0"),
        ('#include "pick.h"\nusing namespace fast;', "pick(short(1))"),
    ],
    "a class that becomes complete": [
        ('#include "whole.h"\nstruct part { int n; };', "0"),
        ('#include "whole.h"', "is_whole((part*)0, 0ul)"),
    ],
    **{
        f"the destructor of {kind}": [
            (
                f'#include "owner.h"\nstruct {name} {{ ~{name.split(":")[-1]}() {{ ++ended; }} }};\n{name}* {make}() {{ return new {name}; }}',
                "0",
            ),
            ('#include "owner.h"', f"[] {{ ended = 0; delete {make}(); return ended; }}()"),
        ]
        for kind, name, make in (
            ("a class", "owned", "make_owned"),
            ("a class that is declared in passing", "passing", "make_passing"),
            ("an inner class", "outer::inner", "outer::make"),
        )
    },
    **{
        f"{what} in another order": [
            (f"#include {header}\n#include {other}", "0"),
            (f"#include {other}\n#include {header}", value),
        ]
        for what, header, other, value in (
            ("the overloads of std", '"far.h"', "<math.h>", "twice_far(1.5)"),
            ("an overload", '"sized.h"', '"narrow.h"', "sized()"),
            ("a class", '"drop.h"', '"late.h"', "drop(new late)"),
        )
    },
    "a constant that becomes known": [
        ('#include "limit.h"\nconst int limit = 3;', "0"),
        ('#include "limit.h"', "is_known<limit>(0)"),
    ],
    "a class's constant that becomes known": [
        ('#include "limit.h"\nconst int limits::most = 3;', "0"),
        ('#include "limit.h"', "is_known<limits::most>(0)"),
    ],
    **{
        f"a first value from {kind}": [
            (f'#include "limit.h"\n{definition}', "0"),
            (
                f'#include "limit.h"\n{before}extern {type_} late_@;\nstatic bool was_set = late_@;\n{type_} late_@ = {value};',
                "was_set",
            ),
        ]
        for kind, definition, before, type_, value in (
            ("a constant", "extern const int depth = 3;", "extern const int depth;\n", "int", "depth"),
            ("a reference", "int choice;\nint& chosen = choice;", "", "int*", "&chosen"),
        )
    },
    "a trait of a standard class": [
        ("#include <ostream>", "1"),
        (
            "#include <iosfwd>\n#include <utility>\n"
            "template <class T> auto shows(int) -> decltype(std::declval<std::ostream&>() << T(), 1) { return 1; }\n"
            "template <class T> int shows(long) { return 0; }",
            "shows<int>(0)",
        ),
    ],
    "a constant from a variable": [
        ('#include "level.h"\nint level = 1, raised = ++level;', "first_level"),
        ('#include "level.h"', "first_level"),
    ],
    "a library's overloads, by its header": [("#include <math.h>", "0"), ("#include <cmath>", "sizeof(sqrt(1.f))")],
    **{
        name: [(f'#include "state{number}.h"', f"state{number}({argument})") for argument in (1, 2)]
        for number, name in enumerate(STATES)
    },
}
HARMLESS = [
    ("#ifdef __cplusplus\nstruct bits_@ {};\nvoid operator|=(bits_@&, int) {}\n#endif", "0"),
    ("#ifdef __cplusplus\nnamespace in_@ { int only_@; }\nusing namespace in_@;\n#endif", "0"),
    ("#include <stdlib.h>\nstatic int own_@;", "abs(++own_@)"),
    ("#include <string.h>\n#define OWN_@ 3", "OWN_@ + strlen(__FILE__)"),
    ('#include "pair.h"\n#include "count.h"\nint shared(struct pair* p, int n);', "sizeof(struct pair)"),
    ("#pragma pack(push, 1)\nstruct s_@ { char a; int b; };\n#pragma pack(pop)", "sizeof(struct s_@)"),
    ("#include <assert.h>\n#include <stdio.h>\nenum { FIRST_@, SECOND_@ };", "SECOND_@"),
]
