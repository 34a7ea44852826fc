"""Generated files: at build time, at configure time, and from templates."""

import pytest
from project import MAIN, run

MANY = """
    import json, pathlib, sys
    out, values = pathlib.Path(sys.argv[1]), json.load(open("values.json"))
    open(sys.argv[2].removeprefix("--log="), "a").write("run\\n")
    for n in range(values["count"]):
        (out / f"k{n}_{'fp16' if n < 3 else 'fp8'}.c").write_text(f"int k{n} = {values.get(str(n), 0)};")
"""


@pytest.mark.slow
def test_a_generator_of_thousands_of_sources_runs_only_when_its_inputs_change(project, tmp_path):
    recipe = f"""
        filters: [{{match: "*_{{dtype}}.c"}}]
        targets:
          make:
            kind: command
            at: configure
            run: ["${{{{ python }}}}", make.py, "${{{{ gen_dir }}}}", --log={tmp_path}/log]
            inputs: values.json
            outputs: "*.c"
          k: {{kind: static_library, deps: make}}
    """
    log = tmp_path / "log"
    project.write({"buildpy.yaml": recipe, "make.py": MANY, "values.json": '{"count": 2000}'})
    project.build("--dtypes", "fp16")
    assert len(project.plan()["targets"]["k"]["dropped"]) == 1997
    project.configure()
    assert project.write({"values.json": '{"count": 2000}'}).compiled() == [] and log.read_text() == "run\n"
    assert project.write({"values.json": '{"count": 2000, "1": 5}'}).compiled() == ["k1_fp16.c"]
    assert project.write({"values.json": '{"count": 2, "1": 5}'}).compiled() == []
    assert len(project.plan()["targets"]["k"]["sources"]) == 2 and log.read_text() == "run\n" * 3
    (project.out / "gen/make/k0_fp16.c").unlink()
    assert project.compiled() == [] and (project.out / "gen/make/k0_fp16.c").exists()
    project.write({"values.json": "{}"})
    for command in (["plan"], ["explain", "k"]):
        assert "have changed since" in project.buildpy(*command)
    assert log.read_text() == "run\n" * 4


@pytest.mark.slow
def test_a_generated_recipe_is_read_as_an_included_one(project):
    script = """
        import pathlib, sys
        pathlib.Path(sys.argv[1]).write_text("targets: {made: {extends: program, sources: made.cpp}}")
        pathlib.Path(sys.argv[1]).with_name("made.cpp").write_text("int main() { return VALUE; }")
    """
    recipe = """
        templates: {program: {kind: executable, defines: VALUE=4}}
        targets: {make: {kind: command, at: configure, run: ["${{ python }}", make.py, "${{ outputs }}"], outputs: buildpy.yaml}}
    """
    project.write({"buildpy.yaml": recipe, "make.py": script}).build()
    project.run("made", status=4)
    project.write({"make.py": script.replace("VALUE", "VALUE + 1")}).rebuild()
    project.run("made", status=5)


@pytest.mark.slow
def test_a_built_tool_generates_a_header_and_a_source(project):
    recipe = """
        targets:
          tool: {kind: executable, sources: tool.cpp}
          make: {kind: command, deps: tool, run: [tool, "${{ inputs }}", "${{ outputs }}"], inputs: n.txt, outputs: [sub/n.h, n.cpp]}
          app: {kind: executable, sources: main.cpp, deps: make}
    """
    tool = """
        #include <fstream>
        int main(int, char** argv) {
            int n;
            std::ifstream(argv[1]) >> n;
            std::ofstream(argv[2]) << "#define TENS " << n / 10;
            std::ofstream(argv[3]) << "int ones = " << n % 10 << ";";
        }
    """
    main = '#include "sub/n.h"\nextern int ones; int main() { return TENS * 10 + ones; }'
    project.write({"buildpy.yaml": recipe, "tool.cpp": tool, "main.cpp": main, "n.txt": "12"}).build()
    assert project.write({"n.txt": "13"}).compiled() == ["n.cpp"]
    assert project.write({"n.txt": "23"}).compiled() == ["main.cpp"]
    project.run("app", status=23)


def test_a_command_s_arguments_stay_text(project):
    recipe = """
        targets:
          make:
            kind: command
            outputs: "${{ build_dir }}/said.txt"
            run:
              - ${{ python }}
              - -c
              - |
                import sys
                open(sys.argv[1], "w").write(repr(sys.argv[2:]))
              - ${{ outputs }}
              - ["$HOME `id` ; *", "", "a\\nb"]
    """
    project.write(recipe).build()
    assert (project.out / "said.txt").read_text() == repr(["$HOME `id` ; *", "", "a\nb"])


def test_a_command_that_fails_or_writes_nothing_is_an_error(project):
    recipe = "targets: {make: {kind: command, run: '%s', outputs: x.h, at: %s}}"
    assert "buildpy.yaml:1:38: error: the command 'make' failed with status 1" in project.write(
        recipe % ("false", "configure")
    ).configure(status=2)
    project.write(recipe % ("true", "build")).configure()
    assert "did not write" in project.ninja(status=None)


def test_templates_are_rewritten_only_on_change(project):
    recipe = """
        project: {version: 1.20.3}
        options: {fast: {default: on}, slow: {}, unused: {}}
        targets:
          config: {kind: command, render: config.h.in, defines: {WORD: hi}}
          names: {kind: command, render: names.txt.j2}
          app: {kind: executable, sources: main.cpp, deps: config}
          off: {kind: test, sources: main.cpp, when: slow}
    """
    config = (
        '#define V "@PROJECT_VERSION@" // a@b\n#cmakedefine FAST @WORD@\n#cmakedefine slow\n#  cmakedefine01 slow\n'
    )
    names = "{% for name, target in targets.items() if target.status == 'built' %}{{ name }} {% endfor %}{{ fast }}"
    project.write(
        {
            "buildpy.yaml": recipe,
            "config.h.in": config,
            "names.txt.j2": names,
            "main.cpp": '#include "config.h"\n' + MAIN,
        }
    )
    project.build()
    expected = '#define V "1.20.3" // a@b\n#define FAST hi\n/* #undef slow */\n#  define slow 0\n'
    assert (project.out / "gen/config/config.h").read_text() == expected
    assert (project.out / "gen/names/names.txt").read_text() == "config names app 1"
    project.configure("-D", "unused=on")
    assert project.compiled() == []
    assert project.write({"config.h.in": "\n"}).compiled() == ["main.cpp"]
    assert "config.h.in:2:3: error: undefined name 'FSAT'" in project.write({"config.h.in": "//\nx @FSAT@"}).configure(
        status=2
    )
    assert "names.txt.j2:2:1: error" in project.write({"config.h.in": "", "names.txt.j2": "a\n{{ nope }}"}).configure(
        status=2
    )


def test_a_command_runs_again_when_an_input_goes(project):
    recipe = (
        "targets: {g: {kind: command, run: [sh, -c, 'cat d/* > $0', '${{ outputs }}'], inputs: 'd/*', outputs: all}}"
    )
    project.write({"buildpy.yaml": recipe, "d/a": "a", "d/b": "b"}).build()
    project.write({"d/b": None}).rebuild()
    assert (project.out / "gen/g/all").read_text() == "a"


def test_what_the_arguments_name_is_an_input_unless_the_command_writes_it(project):
    recipe = """
        vars: {first: "${{ build_dir }}/gen/a/o"}
        templates: {t: {kind: command, outputs: o}}
        targets:
          b: {extends: t, at: configure, deps: a, run: [cp, "${{ first }}", "${{ outputs }}"]}
          a: {extends: t, at: configure, run: [sh, -c, 'cp $0 $1; echo >> $2', in.txt, "${{ outputs }}", log]}
          c: {extends: t, run: [sh, -c, 'cp ${0#--in=} $1', --in=in.txt, "${{ outputs }}"]}
          e: {extends: t, run: [cp, "${{ build_dir }}/gen/d/o", "${{ outputs }}"]}
          d: {extends: t, run: [cp, "${{ first }}", "${{ outputs }}"]}
    """
    project.write({"buildpy.yaml": recipe, "in.txt": "1"}).build()
    project.write({"in.txt": "2"}).rebuild()
    assert [(project.out / f"gen/{name}/o").read_text() for name in "abcde"] == ["2"] * 5
    assert (project.root / "log").read_text() == "\n\n"


def test_a_file_that_goes_between_a_template_and_a_command_is_never_the_other_s(project):
    recipe = "targets: {h: {kind: command, outputs: v.h, %s}, app: {kind: executable, sources: a.c, deps: h}}"
    project.write({"a.c": '#include "v.h"\nint main(void) { return V; }', "1.h": "#define V 1", "2.in": "#define V 2"})
    copies = 'run: [cp, 1.h, "${{ outputs }}"]'
    for way, value in ((copies, 1), ("render: 2.in", 2), (copies, 1)):
        project.write(recipe % way).build()
        project.run("app", status=value)


def test_a_program_named_by_its_path_runs_again_when_its_shared_library_changes(project):
    recipe = """
        targets:
          value: {kind: shared_library, sources: value.c, version: 1.0}
          tool: {kind: executable, sources: tool.c, deps: value}
          make: {kind: command, run: ["${{ build_dir }}/bin/tool", "${{ outputs }}"], outputs: v.txt}
    """
    tool = '#include <stdio.h>\nint value(void);\nint main(int n, char** v) { fputc(value(), fopen(v[1], "w")); }'
    for letter in "ab":
        project.write({"value.c": f"int value(void) {{ return '{letter}'; }}"})
        project.rebuild() if project.out.exists() else project.write({"buildpy.yaml": recipe, "tool.c": tool}).build()
        assert (project.out / "gen/make/v.txt").read_text() == letter


def test_the_revision_follows_the_first_commit_and_the_next(project):
    run("git", "init", "-q", project.root)
    project.write({"buildpy.yaml": "targets: {v: {kind: command, render: v.txt.in}}", "v.txt.in": "@git_rev@"}).build()
    assert (project.out / "gen/v/v.txt").read_text() == "unknown"
    for _ in range(2):
        project.commit().rebuild()
        assert (project.out / "gen/v/v.txt").read_text() == run("git", "rev-parse", "HEAD", cwd=project.root).strip()


def test_a_command_runs_again_when_a_dep_is_rendered_anew_and_shares_no_state_with_its_namesake(project):
    recipe = """
        options: {v: {type: int, default: 1}}
        targets:
          text: {kind: command, render: text.in}
          copy: {kind: command, deps: text, run: [sh, -c, "cat out/gen/text/* > $0", "${{ outputs }}"], outputs: o}
          copy.made: {kind: command, deps: copy, run: [sh, -c, "cat out/gen/copy/* > $0", "${{ outputs }}"], outputs: o}
    """
    project.write({"buildpy.yaml": recipe, "text.in": "@v@"}).build()
    project.build("-D", "v=2")
    assert (project.out / "gen/copy.made/o").read_text() == "2"


@pytest.mark.parametrize("at", ["configure", "build"])
def test_a_command_gets_its_variables_and_the_folder_of_an_external(project, at):
    recipe = """
        targets:
          tools: {kind: external, find: {path: vendor}}
          made:
            kind: command
            at: %s
            deps: tools
            env: {FROM: "${{ folder_of('tools') }}", MORE: %s}
            run: [sh, -c, 'echo "int main() { return $(cat "$FROM/value") + $MORE; }" > "$0"', "${{ outputs }}"]
            outputs: main.c
          app: {kind: executable, deps: made}
    """
    for more in (1, 2):
        project.write({"vendor/value": "40"}).write(recipe % (at, more)).build()
        project.run("app", status=40 + more)
    said = project.write((recipe % (at, 1)).replace("deps: tools", "")).configure(status=2)
    assert "which is no dep of 'made'" in said


def test_generated_assembly_is_compiled_and_a_generated_object_is_linked_or_refused(project):
    recipe = """
        targets:
          text: {kind: command, run: [cp, one.txt, "${{ outputs }}"], outputs: one.S}
          made: {kind: command, run: [cc, -c, two.c, -o, "${{ outputs }}"], outputs: two.o}
          app: {kind: executable, sources: main.c, deps: [text, made]%s}
    """
    main = '#include <stdio.h>\nextern int one, two;\nint main(void) { printf("%d %d", one, two); }'
    project.write({"one.txt": ".data\n.globl one\none: .long 1\n", "two.c": "int two = 2;", "main.c": main})
    said = project.write(recipe % "").configure(status=2)
    assert "'app' would not link the two.o that 'made' makes" in said
    path = '"${{ build_dir }}/gen/made/two.o"'
    assert path in said
    project.write(recipe % f", libs: {path}").build()
    assert project.run("app") == "1 2"


def test_a_folder_as_an_output_is_named_as_the_cause_on_every_run(project):
    project.write("targets: {c: {kind: command, run: [mkdir, '${{ outputs }}'], outputs: html}}").configure()
    for _ in range(2):
        assert "of the command 'c' is a folder" in project.ninja(status=None)
