"""Writes small random CMake projects. Each program prints what its flags, headers and link have made of it."""

FLAGS = ["-O1", "-O2", "-ffast-math", "-fno-finite-math-only", "-fno-fast-math", "-funsigned-char", "-fsigned-char"]
FLAGS += ["-UA", "-DA=3", "-UB", "-DB=4", "-UNDEBUG", "-fvisibility=hidden", "-Wall", "-fwrapv", "-fno-wrapv"]
SCOPES = ["PRIVATE", "PUBLIC", "INTERFACE"]
TEST_PROPERTIES = ["WILL_FAIL ON", "SKIP_RETURN_CODE 3", "PASS_REGULAR_EXPRESSION ^start", "TIMEOUT 60"]
TEST_PROPERTIES += ["FAIL_REGULAR_EXPRESSION end.$", "ENVIRONMENT STATUS=3", "ENVIRONMENT STATUS=77", "DEPENDS test0"]
FACTS = r"""
#include <stdio.h>
#include <stdlib.h>
#if __has_include("which.h")
#include "which.h"
#endif
#define TEXT(x) #x
#define OF(x) TEXT(x)
#define FACTS OF(A) OF(B) OF(WHICH) OF(NDEBUG) OF(__FINITE_MATH_ONLY__) OF(__CHAR_UNSIGNED__) OF(__OPTIMIZE__)
"""


def project(rng):
    files = {f"{folder}/which.h": f"#define WHICH {folder}\n" for folder in ("one", "two", "three")}
    files["facts.h"] = FACTS
    lines = ["cmake_minimum_required(VERSION 3.20)", "project(random C CXX)", "enable_testing()"]
    lines += ["set(CMAKE_POSITION_INDEPENDENT_CODE ON)", f"add_compile_options({rng.choice(FLAGS)})"]
    libraries = []
    for number in range(rng.randint(3, 5)):
        name, kind = f"lib{number}", rng.choice(["STATIC", "STATIC", "SHARED", "OBJECT", "INTERFACE"])
        sources = [] if kind == "INTERFACE" else _sources(rng, name, files)
        if kind == "STATIC":  # every archive defines this, so the first one in a link wins
            files[f"{name}/winner.c"] = f'const char* winner(void) {{ return "{name}"; }}\n'
            sources.append(f"{name}/winner.c")
        lines.append(f"add_library({name} {kind} {' '.join(sources)})")
        lines += _settings(rng, name, ["INTERFACE"] if kind == "INTERFACE" else SCOPES, libraries)
        lines += [f"install(TARGETS {name})"] * (kind == "SHARED" and rng.random() < 0.5)
        libraries.append((name, kind))
    for number in range(3):
        name = f"app{number}"
        sources = _sources(rng, name, files)
        direct = rng.sample(libraries, rng.randint(1, len(libraries)))
        called = [f"{each}_a" for each, kind in direct if kind != "INTERFACE"]
        called += ["winner"] * any(kind == "STATIC" for _, kind in direct)
        declared = "".join(f"const char* {each}(void);\n" for each in called)
        calls = "".join(f"puts({each}());" for each in called)
        body = f'puts("start" FACTS); {calls} puts("end"); return getenv("STATUS") ? atoi(getenv("STATUS")) : 0;'
        files[f"{name}/main.c"] = f'#include "../facts.h"\n{declared}int main(void) {{ {body} }}\n'
        lines.append(f"add_executable({name} {name}/main.c {' '.join(sources)})")
        lines += _settings(rng, name, SCOPES[:2], [])
        lines.append(f"target_link_libraries({name} PRIVATE {' '.join(each for each, _ in direct)})")
        lines.append(f"add_test(NAME test{number} COMMAND {name})")
        chosen = rng.sample(TEST_PROPERTIES[: None if number else -1], 3)
        lines += [f"set_tests_properties(test{number} PROPERTIES {each})" for each in chosen]
    return files | {"CMakeLists.txt": "\n".join(lines) + "\n"}


def _sources(rng, target, files):
    names = [f"{target}/a.c", *rng.sample([f"{target}/b.c", f"{target}/c.cpp"], rng.randint(0, 2))]
    rng.shuffle(names)
    for name in names:
        function = name.replace("/", "_").partition(".")[0]
        files[name] = (
            f'#include "../facts.h"\n__attribute__((constructor)) static void early(void) {{ puts("{name}" FACTS); }}\n'
            f'__attribute__((visibility("default"))) const char* {function}(void) {{ return FACTS; }}\n'
        )
    return names


def _settings(rng, name, scopes, libraries):
    yield f"target_compile_options({name} {rng.choice(scopes)} {' '.join(rng.sample(FLAGS, rng.randint(1, 3)))})"
    yield f"target_compile_definitions({name} {rng.choice(scopes)} {rng.choice('AB')}={rng.randint(1, 2)})"
    for folder in rng.sample(["one", "two", "three"], rng.randint(0, 2)):
        yield f"target_include_directories({name} {rng.choice(scopes)} {folder})"
    for dep, kind in rng.sample(libraries, min(len(libraries), rng.randint(0, 2))):
        if kind != "OBJECT":
            yield f"target_link_libraries({name} {rng.choice(scopes)} {dep})"
