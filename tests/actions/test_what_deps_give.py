"""A target gets from its deps what they offer, and nothing of theirs displaces what it has asked for."""

import itertools

import pytest
from project import run

from buildpy.toolchains.host.link_flags import for_libraries


@pytest.mark.parametrize("deps", list(itertools.permutations(["sdk", "new", "base"])))
def test_a_shared_librarys_private_deps_give_only_what_nothing_else_does(project, deps):
    sources = {
        "base.c": "int base(void) { return 4; }",
        "old.c": "int parse(void) { return 1; }",
        "extra.c": "int base(void);\nint extra(void) { return 10 * base(); }",
        "new.c": "int parse(void) { return 2; }",
        "sdk.c": "int parse(void);\nint sdk(void) { return 100 * parse(); }",
        "app.c": "int parse(void), sdk(void), extra(void);\nint main(void) { return sdk() + extra() + parse(); }",
    }
    project.write(sources).write(f"""
        targets:
          base: {{kind: static_library, sources: base.c}}
          old: {{kind: static_library, sources: [old.c, extra.c], visibility: hidden, deps: base}}
          new: {{kind: static_library, sources: new.c}}
          sdk: {{kind: shared_library, sources: sdk.c, deps: old}}
          app: {{kind: executable, sources: app.c, deps: [{", ".join(deps)}]}}
    """).build()
    project.run("app", status=142)


@pytest.mark.parametrize(
    "keys",
    [
        "deps: packaged",
        "link_flags: ['-Wl,--push-state,--whole-archive', vendor/libd.a, '-Wl,--pop-state']",
        "link_flags: [-Xlinker, --whole-archive, vendor/libd.a, -Xlinker, --no-whole-archive]",
    ],
)
def test_an_archive_inside_a_shared_library_is_not_taken_whole_again(project, keys):
    project.write({"vendor/d.c": "extern int n;\n__attribute__((constructor)) static void add(void) { n++; }"})
    run("sh", "-c", "cc -fPIC -c d.c && ar rc libd.a d.o", cwd=project.root / "vendor")
    libs = "-L${pcfiledir} -Wl,--whole-archive -l:libd.a -Wl,--no-whole-archive"
    project.write({"vendor/d.pc": f"Name: d\nDescription: d\nVersion: 1\nLibs: {libs}"})
    project.env["PKG_CONFIG_PATH"] = str(project.root / "vendor")
    project.write({"s.c": "int n;", "app.c": "extern int n;\nint main(void) { return n; }"}).write(f"""
        targets:
          packaged: {{kind: external, find: {{pkg_config: d}}}}
          d: {{kind: header_library, public: {{{keys}}}}}
          s: {{kind: shared_library, sources: s.c, deps: d}}
          app: {{kind: executable, sources: app.c, deps: s}}
    """).build()
    project.run("app", status=1)


@pytest.mark.parametrize(
    ("flags", "kept"),
    [
        ("-Wl,--version-script=v.map -Wl,-z,defs -u main -Xlinker --wrap=f -rdynamic", ""),
        ("-L a -Lb -lm -pthread -fsanitize=address x.so.1", "-L a -Lb -lm -pthread -fsanitize=address x.so.1"),
        ("-Wl,-Bstatic,-lz,-Bdynamic,--gc-sections", "-Wl,-Bstatic,-lz,-Bdynamic"),
        ("-Xlinker -rpath -Xlinker /a -Wl,-rpath,/b", "-Xlinker -rpath -Xlinker /a -Wl,-rpath,/b"),
        ("-Wl,--exclude-libs,libz.a -Wl,-soname,libq.so", ""),
    ],
)
def test_which_of_their_flags_go_on(flags, kept):
    assert list(filter(None, for_libraries(flags.split()))) == kept.split()


MACROS = """
    defaults: {defines: {N: 1}}
    templates: {usual: {defines: {N: 2}}}
    targets:
      low: {kind: header_library, extends: usual, public: {defines: {N: 3}}}
      high: {kind: header_library, public: {deps: low, defines: {N: 4}}}
      rival: {kind: header_library, public: {defines: {N: 5}}}
      same: {kind: header_library, public: {defines: {N: 3}}}
      app: {kind: executable, sources: app.c, %s}
"""


@pytest.mark.parametrize(
    ("keys", "value"),
    [
        ("deps: low", 3),
        ("deps: [low, same], extends: usual", 3),
        ("deps: [low, high]", 4),
        ("deps: [low, rival], defines: {N: 6}", 6),
        ("deps: [low, rival]", None),
    ],
)
def test_a_public_define_holds_unless_its_user_chooses_another(project, keys, value):
    project.write({"app.c": "int main(void) { return N; }"}).write(MACROS % keys)
    if value:
        project.build()
        project.run("app", status=value)
    else:
        assert "'low' and 'rival' give 'app' different values of N" in project.configure(status=2)
