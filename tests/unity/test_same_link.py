"""A link takes the same code from a unity batch as from single objects, and starts it in the same order."""

import subprocess

import pytest
from machine import need
from project import run


def test_code_before_main_runs_in_the_order_of_the_link_and_only_for_the_objects_that_it_takes(project):
    starter = 'extern "C" int puts(const char*);\nstatic int ran_@ = puts("@");\nint @() { return 0; }'
    files = {f"{name}.cpp": starter.replace("@", name) for name in "abcdxy"}
    project.write(files | {"main.cpp": "int x();\nint main() { return x(); }"}).write("""
        defaults: {unity: 8}
        targets:
          some: {kind: static_library, sources: [x.cpp, y.cpp]}
          app: {kind: executable, sources: [d.cpp, c.cpp, b.cpp, a.cpp, main.cpp], deps: some}
    """).build()
    assert project.run("app").split() == list("dcbax") and "batch of d.cpp, c.cpp" in project.buildpy(
        "explain", "a.cpp"
    )
    project.write({"c.cpp": files["c.cpp"] + "// edited"}).rebuild()
    assert project.run("app").split() == list("dcbax")


@pytest.mark.slow
def test_code_before_main_that_only_a_macro_shows_keeps_its_place_under_plain_ninja_too(project):
    header = 'extern "C" int puts(const char*);\n#define START(n) static int ran_##n = puts(#n);'
    files = {f"{name}.cpp": f'#include "{name}.inc"\nint {name}() {{ return 0; }}' for name in "abcxy"}
    files |= {f"{name}.inc": f"{header}\nSTART({name})" for name in "abcy"} | {"x.inc": ""}
    project.write(files | {"main.cpp": "int x();\nint main() { return x(); }"}).write("""
        defaults: {unity: 8}
        targets:
          some: {kind: static_library, sources: [x.cpp, y.cpp]}
          app: {kind: executable, sources: [a.cpp, {files: b.cpp, defines: B}, c.cpp, main.cpp], deps: some}
    """).configure()
    assert "y.cpp may run code before main" in project.ninja("some", status=1)
    project.ninja("some")
    project.built()
    assert project.run("app").split() == list("abc")


@pytest.mark.parametrize("rival", ["sources: [main.c, mock.c], deps: core", "sources: main.c, deps: [real, core]"])
def test_a_batch_in_an_archive_does_not_bring_a_source_that_something_else_stands_in_for(project, rival):
    files = {f"core/{name}.c": f"int {name}(void) {{ return 1; }}" for name in ("age", "now", "year")}
    main = "int age(void), now(void);\nint main(void) { return age() + now(); }"
    project.write(files | {"mock.c": "int now(void) { return 40; }", "main.c": main}).write(f"""
        targets:
          core: {{kind: static_library, sources: "core/*.c", unity: 4}}
          real: {{kind: shared_library, sources: mock.c}}
          app: {{kind: executable, {rival}}}
    """).configure()
    project.built()
    project.run("app", status=41)
    assert "batch of age.c, year.c" in project.buildpy("explain", "age.c")


@pytest.mark.parametrize("command", ["cc -shared -fPIC v.c -o libv.so", "cc -c v.c && ar rc libv.a v.o"])
def test_a_library_that_is_linked_by_name_stands_in_too(project, command):
    files = {f"core/{name}.c": f"int {name}(void) {{ return 1; }}" for name in ("age", "now", "year")}
    files["v.c"] = "int now(void) { return 40; }\nint v(void) { return now(); }"
    project.write(files | {"main.c": "int age(void), v(void);\nint main(void) { return age() + v(); }"}).write(f"""
        targets:
          core: {{kind: static_library, sources: "core/*.c", unity: 4}}
          app: {{kind: executable, sources: main.c, deps: core, libs: [v, m],
                link_flags: ["-L{project.root}", "-Wl,-rpath,{project.root}"]}}
    """)
    subprocess.run(command, shell=True, cwd=project.root, check=True)
    project.configure()
    project.built()
    project.run("app", status=41)
    assert "batch of age.c, year.c" in project.buildpy("explain", "age.c")


@pytest.mark.parametrize("called", ["absent", "beyond"])
def test_an_unused_source_of_a_batch_may_lead_to_a_symbol_that_nothing_defines(project, called):
    files = {"core/a.c": "#include <stdlib.h>\nstatic void end(void) {}\nint a(void) { return atexit(end); }"}
    files |= {"core/b.c": f"int {called}(void);\nint b(void) {{ return {called}(); }}", "core/c.c": "int c;"}
    files |= {"more.c": "int absent(void);\nint beyond(void) { return absent(); }"}
    project.write(files | {"main.c": "int a(void);\nint main(void) { return a(); }"}).write("""
        targets:
          more: {kind: static_library, sources: more.c}
          core: {kind: static_library, sources: "core/*.c", unity: 4, deps: more}
          app: {kind: executable, sources: main.c, deps: core}
    """).configure()
    project.built()
    project.run("app")
    assert "batch of a.c, c.c" in project.buildpy("explain", "a.c")


LINKS = {
    "a wrapped call in an archive": ("static_library", "link_flags: '-Wl,--wrap=hook'", "call()", 40),
    "a wrapped call among objects": ("object_library", "link_flags: [-Xlinker, --wrap, -Xlinker, hook]", "call()", 40),
    "a weak reference": ("static_library", "defines: WEAK", "other() + (hook ? 10 : 0)", 2),
}


@pytest.mark.parametrize(("kind", "keys", "value", "status"), LINKS.values(), ids=LINKS)
def test_a_link_treats_a_batch_as_it_treats_single_objects(project, kind, keys, value, status):
    files = {"core/hook.c": "int hook(void) { return 1; }", "core/other.c": "int other(void) { return 2; }"}
    files["core/call.c"] = "int hook(void);\nint call(void) { return hook(); }"
    main = "int call(void), other(void), hook(void) __attribute__((weak));\nint __wrap_hook(void) { return 40; }\n"
    project.write(files | {"main.c": f"{main}int main(void) {{ return {value}; }}"}).write(f"""
        targets:
          core: {{kind: {kind}, sources: "core/*.c", unity: 4}}
          app: {{kind: executable, sources: main.c, deps: core, {keys}}}
    """).configure()
    project.built()
    project.run("app", status=status)


@pytest.mark.parametrize("keys", ["kind: shared_library", "kind: executable, link_flags: -rdynamic"])
def test_a_binary_exports_no_more_of_a_batch_than_of_single_objects(project, keys):
    files = {
        f"core/{name}.c": f"int {name}(void) {{ return 1; }}\nint {name}_too;" for name in ("first", "second", "unused")
    }
    project.write(files | {"main.c": "int first(void), second(void);\nint main(void) { return first() + second(); }"})
    project.write(f"""
        targets:
          core: {{kind: static_library, sources: "core/*.c", unity: 4}}
          app: {{{keys}, sources: main.c, deps: core}}
    """).configure()
    project.built()
    exported = run("nm", "-D", *project.out.glob("[bl]i[nb]/*app*"))
    assert "second_too" in exported and "unused" not in exported
    assert "batch of first.c, second.c" in project.buildpy("explain", "core/first.c")


@pytest.mark.parametrize(("flag", "is_batched"), [("-ffast-math", False), ("-Wall", True)])
def test_an_unused_source_of_a_batch_brings_no_inline_function_with_other_arithmetic(project, flag, is_batched):
    header = "__attribute__((noipa)) inline bool is_number(double x) { return x == x; }\n"
    files = {
        "core/used.cpp": "int used() { return 0; }",
        "core/idle.cpp": header + "bool idle(double x) { return is_number(x); }",
    }
    files["later.cpp"] = header + 'int later() { volatile double x = __builtin_nan(""); return is_number(x); }'
    project.write(files | {"main.cpp": "int used(), later();\nint main() { return used() + later(); }"}).write(f"""
        targets:
          core: {{kind: static_library, sources: "core/*.cpp", unity: 4, cxx_flags: {flag}}}
          later: {{kind: static_library, sources: later.cpp}}
          app: {{kind: executable, sources: main.cpp, deps: [core, later]}}
    """).configure()
    project.built()
    project.run("app", status=0)
    assert ("is in the batch" in project.buildpy("explain", "core/idle.cpp")) is is_batched


def test_an_object_library_in_an_archive_brings_no_code_before_main_that_nothing_needs(project):
    files = {
        "a.cpp": "int a() { return 0; }",
        "b.cpp": 'extern "C" int puts(const char*);\nstatic int ran = puts("b");',
    }
    project.write(files | {"c.cpp": "", "main.cpp": "int a();\nint main() { return a(); }"}).write("""
        targets:
          objects: {kind: object_library, sources: [a.cpp, b.cpp], unity: 4}
          core: {kind: static_library, sources: c.cpp, deps: objects}
          app: {kind: executable, sources: main.cpp, deps: core}
    """).build()
    assert project.run("app") == ""


def test_an_unused_source_of_a_batch_brings_no_code_before_main_that_it_calls(project):
    files = {f"core/{name}.cpp": f"int {name}() {{ return 0; }}" for name in ("a", "b")}
    files["core/info.cpp"] = "int backend();\nint info() { return backend(); }"
    files["core/z.cpp"] = 'extern "C" int puts(const char*);\nstatic int ran = puts("z");\nint backend() { return 0; }'
    project.write(files | {"main.cpp": "int a();\nint main() { return a(); }"}).write("""
        targets:
          core: {kind: static_library, sources: "core/*", unity: 4}
          app: {kind: executable, sources: main.cpp, deps: core}
    """).configure()
    project.built()
    assert project.run("app") == "" and "batch of a.cpp, b.cpp\n" in project.buildpy("explain", "a.cpp")


def test_a_users_link_takes_no_more_from_an_installed_batch_than_it_can_resolve(project):
    files = {"a.c": "#include <math.h>\nint more(void);\nint a(double x) { return more() + cbrt(x); }", "c.c": "int c;"}
    files |= {"b.c": "int hook(void);\nint b(void) { return hook(); }", "more.c": "int more(void) { return 0; }"}
    project.write(files | {"user.c": "int a(double);\nint main(void) { return a(0); }"}).write("""
        project: {name: p}
        targets:
          more: {kind: static_library, sources: more.c, install: true}
          core: {kind: static_library, sources: "?.c", unity: 4, deps: more, libs: m, install: true}
    """).configure()
    project.buildpy("install", "--prefix", "prefix")
    run("cc", "user.c", "-Lprefix/lib", "-lcore", "-lmore", "-lm", cwd=project.root)
    assert "batch of a.c, c.c" in project.buildpy("explain", "a.c")


def test_a_mock_of_a_shared_librarys_function_is_called_though_the_compiler_would_inline_it(project):
    files = {"a.c": "int b(void);\nint a(void) { return b(); }", "b.c": "int b(void) { return 1; }"}
    files |= {"c.c": "int c;", "d.c": "int d;"}
    project.write(files | {"main.c": "int a(void);\nint b(void) { return 0; }\nint main(void) { return a(); }"})
    project.write("""
        targets:
          core: {kind: shared_library, sources: "?.c", unity: 4, c_flags: -fno-semantic-interposition}
          app: {kind: executable, sources: main.c, deps: core}
    """).configure()
    project.built()
    project.run("app")
    assert "batch of c.c, d.c" in project.buildpy("explain", "c.c")


SAYS = '#include <vector>\nextern "C" int puts(const char*);\nstruct Says { Says() { puts("made"); } ~Says() { puts("gone"); } };\n'
# A template, and what uses it. `@` sets the names of one case apart.
OUT_OF_TURN = {
    "a member": (
        'template <class T> struct @ { static inline int n = puts("@"); };',
        "int @_a() { return @<int>::n; }",
    ),
    "a member outside its class": (
        "template <class T> struct @ { static Says one; };\ntemplate <class T> Says @<T>::one;",
        "void* @_a() { return &@<int>::one; }",
    ),
    "a member in parentheses": (
        'inline int @_f() { return puts("@"); }\ntemplate <class T> struct @ { static int n; };\n'
        "template <class T> int @<T>::n(@_f());",
        "template struct @<int>;",
    ),
    "a member template": (
        'struct @ { template <class T> static const inline int n = puts("@"); };',
        "int @_a() { return @::n<int>; }",
    ),
    "a variable template": ('template <class T> int @ = puts("@");', "int @_a() { return @<int>; }"),
    "an inline function that nothing calls": (
        'template <class T> int @ = puts("@");\ninline int @_f() { return @<int>; }',
        "",
    ),
}


@pytest.mark.parametrize("compiler", ["g++", pytest.param("clang++-19", marks=pytest.mark.slow)])
def test_the_statics_of_templates_are_made_and_destroyed_in_the_order_of_a_plain_build(project, compiler):
    files = {"says.h": f"#pragma once\n{SAYS}"}
    for number, (header, code) in enumerate(OUT_OF_TURN.values()):
        own = f'#include "../says.h"\n{header}\n{code}'.replace("@", f"case{number}")
        files |= {f"p{number}/{name}.cpp": f'#include "../says.h"\nstatic Says {name};' for name in "ac"}
        files[f"p{number}/b.h"], files[f"p{number}/b.cpp"] = own, '#include "b.h"'
    files |= {"q/t.h": '#pragma once\n#include "../says.h"\ntemplate <class T> const std::vector<T> sizes = {1, 2};'}
    files |= {"q/a.cpp": '#include "t.h"\nint count() { return sizes<int>.size(); }'}
    files |= {"q/b.cpp": '#include "../says.h"\nint count();\nstatic int n = puts(count() ? "full" : "empty");'}
    ids = "#pragma once\ninline int last;\ntemplate <class T> inline const int id = ++last;\n"
    files |= {
        "r/t.h": ids + "template <class T> int of() { return id<T>; }\ntemplate <class T> int via() { return of<T>(); }"
    }
    files |= {"r/a.cpp": '#include "t.h"\nint first() { return via<int>(); }'}
    files |= {"r/b.cpp": '#include "t.h"\nint second() { return id<char>; }'}
    files["main.cpp"] = "int first();\nint main() { return first(); }"
    project.write(files).write("""
        defaults: {std: c++17}
        targets:
          "parts.${{ file.name }}": {kind: object_library, foreach: "[pqr]*/", sources: "${{ file.path }}/*", unity: 8}
          app: {kind: executable, sources: main.cpp, deps: parts}
    """).build("--no-unity", "--build-type", "debug", "--cxx", need(compiler))
    expected = project.run("app", status=1)
    project.configure("--unity")
    assert "the batch is split now" in project.ninja("parts.p0", status=1)
    project.built()
    assert project.run("app", status=1) == expected and "full" in expected


def test_templates_whose_statics_cannot_show_their_order_leave_a_batch_whole(project):
    header = f"""#pragma once
        {SAYS}
        template <class T> struct Unused {{ static inline Says one; }};
        template <class T> struct List {{ static const T none = 0; static inline int count = 1; }};
        template <class T> const T List<T>::none;
        template <class T> inline const std::vector<int> sizes = {{1, 2}};"""
    files = {f"{it}.cpp": f'#include "t.h"\nstatic Says {it}(List<int>::count ? Says() : Says());' for it in "ab"}
    files |= {f"{it}.cpp": f'#include "t.h"\nint {it}() {{ return sizes<int>[List<int>::none]; }}' for it in "xy"}
    project.write(files | {"t.h": header}).write("""
        defaults: {std: c++17, unity: 8}
        targets:
          starters: {kind: object_library, sources: "[ab].cpp"}
          readers: {kind: object_library, sources: "[xy].cpp"}
    """).build()
    assert "batch of a.cpp, b.cpp" in project.buildpy("explain", "a.cpp")
    assert "batch of x.cpp, y.cpp" in project.buildpy("explain", "x.cpp")


@pytest.mark.parametrize(("define", "is_batched"), [("NDEBUG", False), ("OTHER", True)])
def test_a_batch_does_not_bring_an_inline_function_that_other_macros_have_changed(project, define, is_batched):
    header = (
        "#pragma once\n#include <cassert>\nextern int checks;\ninline int at(int i) { assert(++checks); return i; }"
    )
    files = {"at.h": header, "a.cpp": "int a() { return 0; }", "b.cpp": '#include "at.h"\nint idle() { return at(1); }'}
    files["m.cpp"] = '#include "at.h"\nint checks;\nint m() { return at(0), checks; }'
    project.write(files | {"main.cpp": "int a(), m();\nint main() { return a() + m(); }"}).write(f"""
        targets:
          l: {{kind: static_library, unity: true, sources: [a.cpp, b.cpp], defines: {define}}}
          m: {{kind: static_library, sources: m.cpp}}
          app: {{kind: executable, sources: main.cpp, deps: [l, m]}}
    """).configure("--build-type", "debug")
    project.built()
    project.run("app", status=1)
    assert ("is in the batch" in project.buildpy("explain", "b.cpp")) is is_batched


@pytest.mark.slow
@pytest.mark.parametrize(("second", "is_batched"), [("", False), ("__align__(1024)", True)])
def test_the_alignment_of_dynamic_shared_memory_does_not_reach_a_neighbours_kernels(project, second, is_batched):
    need("nvcc")
    kernel = "__global__ void %s(int* p) { extern __shared__ %s char %s[]; *p = %s[*p]; }"
    project.write({"a.cu": kernel % ("a", "__align__(1024)", "x", "x"), "b.cu": kernel % ("b", second, "y", "y")})
    project.write("targets: {k: {kind: static_library, sources: '*.cu', unity: true}}").configure("--archs", "80")
    project.built()
    assert ("is in the batch" in project.buildpy("explain", "b.cu")) is is_batched
