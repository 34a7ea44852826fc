from planning import plan, refusal


def defines(planned, source):
    return [flag[2:] for flag in planned.flags(source) if flag.startswith("-D") and flag != "-DNDEBUG"]


def test_layers_merge_in_order_and_flags_keep_their_repeats():
    recipe = """
        defaults: {cxx_flags: [-a, -x], defines: {V: defaults, D: 1}, std: c++14}
        templates: {base: {cxx_flags: -b, kind: executable}, more: {extends: base, cxx_flags: -c, std: 17}}
        filters: [{match: "*.cpp", cxx_flags: -f, defines: V=filter}]
        targets:
          "k${{ n }}":
            extends: [more, base]
            cxx_flags: [-d, -x]
            matrix: {n: {1: {cxx_flags: -e}}}
            sources: ["*.cpp", {files: a.cpp, cxx_flags: -g, defines: {V: set, BARE: , EMPTY: ""}}]
    """
    planned = plan(recipe, ["a.cpp", "b.cpp"])
    assert planned.flags("a.cpp")[-9:] == ["-a", "-x", "-b", "-c", "-d", "-x", "-e", "-f", "-g"]
    assert defines(planned, "a.cpp") == ["V=set", "D=1", "BARE", "EMPTY="]
    assert defines(planned, "b.cpp") == ["V=filter", "D=1"]
    assert "-std=c++17" in planned.flags("b.cpp")


def test_scope_reaches_included_recipes_but_not_a_project_of_its_own():
    target = "targets: {%s: {kind: executable, sources: a.cpp, defines: 'P=${{ project.name }}'%s}}\n"
    files = {
        "part/buildpy.yaml": target % ("part", ", extends: t"),
        "own/buildpy.yaml": "project: {name: own}\n" + target % ("own", ""),
        "part/a.cpp": "",
        "own/a.cpp": "",
        "plain/readme": "",
    }
    recipe = """
        project: {name: top}
        include: "*"
        vars: {v: 3}
        defaults: {defines: "V=${{ v + 1 }}"}
        templates: {t: {include_dirs: inc}}
    """
    planned = plan(recipe, files)
    assert defines(planned, "part/a.cpp") == ["V=4", "P=top"] and "-I../inc" in planned.flags("part/a.cpp")
    assert defines(planned, "own/a.cpp") == ["P=own"]


def test_expressions():
    recipe = """
        options: {fast: {default: on}, names: {type: list, default: [a, b]}, level: {type: int, default: 2}}
        vars: {flags: [-p, [-q]], text: "007", word: OFF, map: {k: v}}
        targets:
          k:
            kind: executable
            sources: k.cu
            cuda_flags:
              - ${{ flags }}
              - {when: build_type == "debug", then: -lineinfo, else: [-r, {when: word, then: -never}]}
              - ${{ names | map('regex_replace', '^', '-n') }}
            defines:
              A: ${{ fast }}${{ not fast }}${{ level + 1 }}${{ text }}${{ map.k }}
              B: $${{ fast }}
              C: ${{ cuda_version >= "12.8" }}${{ cuda_version < "13.10" }}${{ cuda_version == "13.0" }}${{ cxx_id }}
              D: ${{ has_arch("90a") }}${{ has_arch("100..") }}${{ cuda }}${{ hip }}${{ archs | join("_") }}
              E: ${{ name.upper() }}${{ "fp16" in dtypes }}${{ "}}" if false else "x" }}
    """
    planned = plan(recipe, ["k.cu"], archs="80,90", dtypes="F16")
    assert planned.flags("k.cu")[-5:] == ["-p", "-q", "-r", "-na", "-nb"]
    assert defines(planned, "k.cu") == ["A=103007v", r"B=\\${{ fast }}", "C=111gcc", "D=101080_90", "E=K1x"]


def test_an_option_s_text_is_not_evaluated():
    recipe = "options: {s: {type: string}}\ntargets: {k: {kind: test, sources: k.cpp, defines: 'S=${{ s }}'}}"
    assert defines(plan(recipe, ["k.cpp"], defines=["S:STRING=${{ python }}"]), "k.cpp") == ["S=${{ python }}"]


def test_public_settings_travel_only_through_public_deps_but_linking_is_transitive():
    recipe = """
        targets:
          app: {kind: executable, sources: app.cpp, deps: top}
          top: {kind: static_library, sources: top.cpp, deps: hidden, public: {defines: TOP, deps: shown}}
          shown: {kind: header_library, public: {defines: SHOWN, std: c++20}}
          hidden: {kind: static_library, sources: hidden.cpp, libs: m, defines: OWN, public: {defines: HIDDEN}}
    """
    planned = plan(recipe, ["app.cpp", "top.cpp", "hidden.cpp"])
    assert set(defines(planned, "app.cpp")) == {"TOP", "SHOWN"} and "-std=c++20" in planned.flags("app.cpp")
    assert set(defines(planned, "top.cpp")) == {"TOP", "SHOWN", "HIDDEN"}
    assert planned.link("app")[1:] == ["lib/libtop.a", "lib/libhidden.a", "-lm"]


def test_a_skip_spreads_to_users_but_not_through_optional_deps_or_groups():
    recipe = """
        targets:
          fp8: {kind: static_library, sources: a.cpp, dtypes: fp8, groups: parts}
          fp16: {kind: static_library, sources: a.cpp, dtypes: f16, groups: parts}
          user: {kind: static_library, sources: a.cpp, deps: fp8}
          far: {kind: executable, sources: a.cpp, deps: user}
          optional: {kind: executable, sources: a.cpp, optional_deps: [fp8, fp16]}
          grouped: {kind: executable, sources: a.cpp, deps: parts}
    """
    planned = plan(recipe, ["a.cpp"], dtypes="fp16")
    assert planned.built == {"fp16", "optional", "grouped"}
    far = planned.targets["far"]
    assert far.reason == "needs user (buildpy.yaml:5), which is skipped: needs dtype fp8 (buildpy.yaml:2)"
    assert far.hint == "--dtypes fp16,fp8" and far.sources == [] and [drop.path for drop in far.dropped] == ["a.cpp"]
    assert planned.targets["optional"].deps == planned.targets["grouped"].deps == ["fp16"]


def test_only_nvcc_s_own_level_replaces_the_build_type_s():
    recipe = "targets: {k: {kind: static_library, sources: k.cu, cuda_flags: %s}}"
    assert "-O3" in plan(recipe % "[-Xptxas, -O2]", ["k.cu"], archs="80").flags("k.cu")
    assert "-O3" not in plan(recipe % "[-O2]", ["k.cu"], archs="80").flags("k.cu")


def test_a_long_chain_of_deps():
    rows = "".join(f"  t{n}: {{kind: header_library, deps: t{n + 1}}}\n" for n in range(3000))
    assert len(plan(f"targets:\n{rows}  t3000: {{kind: header_library}}").built) == 3001


def test_filters_see_the_file_s_name_and_never_the_checkout_s():
    recipe = """
        filters: [{match: "*_{dtype}*"}, {match: "old/**", when: false}, {match: "*_fp8/*", when: false}]
        targets: {k: {kind: static_library, sources: "**/*.cpp"}}
    """
    files = [
        "a_fp16.cpp",
        "a_f16_fp8.cpp",
        "a_bf16.cpp",
        "a_fp80.cpp",
        "double_buffer.cpp",
        "old/x/a.cpp",
        "new/old.cpp",
    ]
    planned = plan(recipe, files, folder="work_fp8/old[1]", dtypes="fp16")
    assert set(planned.archs("k")) == {"a_fp16.cpp", "a_fp80.cpp", "double_buffer.cpp", "new/old.cpp"}
    reasons = {drop.path: drop.reason for drop in planned.targets["k"].dropped}
    assert reasons["a_f16_fp8.cpp"] == "needs dtype fp8 (buildpy.yaml:1)"


def test_define_if_excluded_is_for_archs_alone_and_reaches_other_targets():
    recipe = """
        include: sub
        filters:
          - {match: ["*_sm{arch}.cpp", "*_sm_{arch}.cpp"], define_if_excluded: "NO_{arch}"}
          - {match: "off_*", when: false}
        targets: {k: {kind: static_library, sources: "*.cpp"}}
    """
    files = dict.fromkeys(["a_sm70.cpp", "a_sm_80.cpp", "b_sm80.cpp", "a_sm90.cpp", "off_sm86.cpp", "sub/s.cpp"], "")
    files["sub/buildpy.yaml"] = "targets: {s: {kind: static_library, sources: s.cpp}}"
    planned = plan(recipe, files, archs="86,90a")
    assert list(planned.archs("k")) == ["a_sm90.cpp"]
    assert defines(planned, "a_sm90.cpp") == defines(planned, "sub/s.cpp") == ["NO_70", "NO_80"]
    assert "dropped 2 files for arch 80" in planned.notices


def test_on_empty():
    recipe = """
        targets:
          other: {kind: header_library}
          k: {kind: static_library, sources: {files: k.cpp, when: false}, on_empty: %s}
    """
    assert plan(recipe % "skip", ["k.cpp"]).built == {"other"}
    assert plan(recipe % "keep", ["k.cpp"]).targets["k"].outputs == ("lib/libk.a",)
    assert "no source left" in refusal(recipe % "error", ["k.cpp"]).cause


def test_foreach_matrix_and_dotted_groups():
    recipe = """
        options: {sizes: {type: list, default: [1], choices: [1, 2]}}
        targets:
          "b.${{ size }}.${{ file.dotted }}":
            kind: benchmark
            foreach: "bench/**/*.cpp"
            exclude: bench/skip.cpp
            matrix: {size: [1, 2]}
            when: size | string in sizes
            defines: ["N=${{ size * 8 }}", "F=${{ file.path }}:${{ file.dir }}:${{ file.name }}:${{ file.stem }}"]
            filters: [{match: "check_*", kind: test, groups: checks}]
    """
    planned = plan(recipe, ["bench/x/y/sum.cpp", "bench/check_a.cpp", "bench/skip.cpp"])
    assert planned.built == {"b.1.x.y.sum", "b.1.check_a"}
    assert defines(planned, "bench/x/y/sum.cpp") == ["N=8", "F=bench/x/y/sum.cpp:bench/x/y:sum.cpp:sum"]
    groups = planned.plan.groups
    assert groups["b.1.x"] == ["b.1.x.y.sum"] and len(groups["b"]) == 4
    assert groups["checks"] == groups["tests"] == ["b.1.check_a", "b.2.check_a"]
    assert planned.targets["b.2.x.y.sum"].hint == "-D sizes=1,2"
    assert [drop.path for drop in planned.plan.excluded] == ["bench/skip.cpp"]


def test_two_targets_may_share_a_name_if_one_passes_its_condition():
    recipe = "include: sub\noptions: {new: {}}\ntargets: {k: {kind: executable, sources: a.cpp, when: not new}}"
    files = {"a.cpp": "", "sub/b.cpp": "", "sub/buildpy.yaml": "targets: {k: {kind: test, sources: b.cpp, when: new}}"}
    assert list(plan(recipe, files).archs("k")) == ["a.cpp"]
    assert list(plan(recipe, files, defines=["NEW=Yes"]).archs("k")) == ["sub/b.cpp"]


def test_a_preset_yields_to_the_command_line():
    recipe = """
        project: {default_archs: [75]}
        options: {a: {}, b: {}}
        presets: {ci: {archs: [90a], dtypes: [fp16], build_type: debug, options: {a: true, b: true}}}
        targets: {k: {kind: executable, sources: k.cu}}
    """
    preset = plan(recipe, ["k.cu"], preset="ci").plan
    assert (preset.archs, preset.dtypes, preset.build_type) == (["90a"], ["fp16"], "debug")
    mixed = plan(recipe, ["k.cu"], preset="ci", archs="80", defines=["b=off"]).plan
    assert (mixed.archs, mixed.options) == (["80"], {"a": True, "b": False})


def test_every_hint_brings_its_file_back():
    recipe = """
        options: {a: {}, b: {default: on}}
        targets:
          k:
            kind: static_library
            sources: [k.cu, {files: x.cu, archs: [90a], dtypes: [fp8, bf16], when: a and not b}]
    """
    (drop,) = plan(recipe, ["k.cu", "x.cu"], archs="80", dtypes="fp16").targets["k"].dropped
    assert drop.hint == "-D a=on -D b=off --dtypes fp16,fp8,bf16 --archs 80,90"
    back = plan(recipe, ["k.cu", "x.cu"], archs="80,90", dtypes="fp16,fp8,bf16", defines=["a=on", "b=off"])
    assert back.archs("k")["x.cu"] == ["90a"]


def test_a_device_link_that_nvlink_would_get_wrong_is_refused():
    recipe = """
        defaults: {rdc: true}
        targets:
          lib: {kind: static_library, sources: a.cu, archs: [100a]}
          app: {kind: executable, sources: f.cu, archs: [100f], deps: lib}
    """
    assert "a.cu (100a) with f.cu (100f)" in refusal(recipe, ["a.cu", "f.cu"], archs="100").cause


def test_a_path_that_ninja_cannot_track_is_refused():
    for name in ("a$b.cu", "a;b.cpp", "it's.cu", "a,b.cu", "a*b.cu"):
        assert name in refusal("targets: {k: {kind: executable, sources: '*.c*'}}", [name], archs="80").cause


def test_public_keys_take_their_layer_s_place_and_only_raise_the_standard():
    recipe = """
        templates: {base: {public: {defines: {T: template}, std: c++17}}}
        targets: {k: {kind: static_library, extends: base, sources: a.cpp, std: c++20, defines: {T: target}}}
    """
    assert {"-DT=target", "-std=c++20"} <= set(plan(recipe, ["a.cpp"]).flags("a.cpp"))


def test_a_foreach_target_goes_with_its_file():
    recipe = """
        filters: [{match: "*_{dtype}*"}, {match: "off*", when: false}]
        targets:
          "t.${{ file.stem }}": {kind: test, foreach: "t/*.c", sources: main.c}
          "c.${{ file.stem }}": {kind: command, foreach: "t/*.c", run: x, outputs: o}
    """
    planned = plan(recipe, ["main.c", "t/a_fp8.c", "t/a_fp16.c", "t/off.c"], dtypes="fp16")
    assert planned.built == {"t.a_fp16", "c.a_fp16"} and planned.targets["t.a_fp8"].hint == "--dtypes fp16,fp8"


def test_a_library_of_skipped_parts_is_skipped():
    recipe = """
        targets:
          part: {kind: object_library, sources: a.c, dtypes: fp8, groups: parts}
          lib: {kind: static_library, deps: [parts, threads]}
          other: {kind: executable, sources: a.c}
    """
    assert "needs dtype fp8" in plan(recipe, ["a.c"], dtypes="fp16").targets["lib"].reason
    assert "lib" in plan(recipe, ["a.c"]).built


def test_a_glob_keeps_its_files_beside_generated_ones():
    recipe = (
        "targets: {g: {kind: command, run: x, outputs: g.c}, k: {kind: static_library, sources: '**/*.c', deps: g}}"
    )
    assert list(plan(recipe, ["a.c"]).archs("k")) == ["a.c", "out/gen/g/g.c"]


def test_a_compile_waits_for_just_the_generated_sources_that_it_may_include():
    recipe = "targets: {g: {kind: command, run: x, outputs: g.c}, k: {kind: executable, sources: a.c, deps: g%s}}"
    for more, after in (("", ()), (", exclude: out", (".buildpy/finished/g",))):
        assert {step.after for step in plan(recipe % more, ["a.c"]).graph.compiles.values()} == {after}


def test_a_skipped_dep_keeps_a_configure_time_command_from_running():
    recipe = """
        targets:
          missing: {kind: external, required: false, find: {path: nowhere}}
          g: {kind: command, at: configure, deps: missing, run: "false", outputs: g.h}
          k: {kind: executable, sources: [a.c, {files: absent.c, when: profile}]}
        options: {profile: {}}
    """
    assert plan(recipe, ["a.c"]).built == {"k"}


def test_the_macro_for_an_excluded_arch_may_be_an_expression():
    recipe = """
        filters: [{match: "*_sm{arch}.c", define_if_excluded: "${{ name | upper }}_NO_{arch}"}]
        targets: {k: {kind: executable, sources: "*.c"}}
    """
    assert defines(plan(recipe, ["a.c", "b_sm80.c"], archs="90"), "a.c") == ["K_NO_80"]


def test_a_target_does_not_join_the_groups_of_its_namesake():
    recipe = "include: sub\ntargets: {k: {kind: header_library, when: false, groups: gpu}}"
    assert plan(recipe, {"sub/buildpy.yaml": "targets: {k: {kind: header_library}}"}).plan.groups["gpu"] == []


def test_a_device_link_gets_the_flags_that_bear_on_it():
    recipe = """
        targets:
          part: {kind: static_library, rdc: true, sources: [a.cu, a.hip], cuda_flags: [-G, -Xptxas, -lineinfo, -DA], hip_flags: [-mllvm, -x=1, -Wall]}
          k: {kind: executable, rdc: true, sources: b.cu, deps: part, cuda_flags: [-G, -Xnvlink, -w, --compress-mode=size]}
    """
    steps = plan(recipe, ["a.cu", "a.hip", "b.cu"], archs="80,gfx90a", build_type="minsizerel").graph.steps.values()
    flags = {step.rule: [word for word in step.args or () if word[0] == "-"] for step in steps}
    assert flags["cuda_link"][2:] == ["-G", "-Xnvlink", "-w", "--compress-mode=size"]
    assert flags["hip_link"] == ["--offload-arch=gfx90a", "-Os", "-mllvm", "-x=1"]


def test_a_boolean_is_written_alike_however_it_gets_into_text():
    forms = {"A": "'x' ~ on", "B": "[on, not on] | join(',')", "C": "on | string", "D": "on | lower"}
    listed = ", ".join(f'{name}: "${{{{ {form} }}}}"' for name, form in forms.items())
    recipe = f"vars: {{on: true}}\ntargets: {{k: {{kind: executable, sources: a.c, defines: {{{listed}}}}}}}"
    assert defines(plan(recipe, ["a.c"]), "a.c") == ["A=x1", "B=1,0", "C=1", "D=true"]


def test_settings_compare_in_any_spelling():
    def holds(condition):
        recipe = f"targets: {{a: &a {{kind: executable, sources: a.c}}, k: {{<<: *a, when: {condition!r}}}}}"
        return "k" in plan(recipe, ["a.c"], archs="90+ptx,gfx90a:xnack+", dtypes="fp16", build_type="debug").built

    assert all(map(holds, ["90 in archs", '"sm_90" in archs', '"gfx90a" in archs', '"F16" in dtypes']))
    assert all(map(holds, ['build_type == "Debug"', 'build_type in ["Debug", "Release"]']))
    assert not any(map(holds, ["80 in archs", '"90a" in archs', '"bf16" in dtypes', 'build_type != "Debug"']))


def test_an_axis_may_exclude_a_foreach_target_s_file():
    recipe = """
        targets:
          "${{ file.stem }}.${{ n }}":
            kind: executable
            foreach: "t/*.c"
            sources: main.c
            exclude: "t/not${{ n }}.c"
            matrix: {n: {1: , 2: {exclude: t/a.c}}}
    """
    assert plan(recipe, ["main.c", "t/a.c", "t/not1.c"]).built == {"a.1", "not1.2"}


def test_a_group_outlives_an_empty_foreach():
    recipe = """
        targets:
          "p.${{ file.stem }}": {kind: static_library, foreach: "plugins/*.c", groups: plugins}
          app: {kind: executable, sources: a.c, deps: plugins, c_flags: "${{ '' }}"}
    """
    planned = plan(recipe, ["a.c"])
    assert planned.built == {"app"} and "" not in planned.flags("a.c")


def test_a_skipped_target_s_files_define_their_macros():
    recipe = """
        filters: [{match: "*_sm{arch}.cpp", define_if_excluded: "NO_{arch}"}]
        targets:
          hopper: {kind: static_library, sources: "k_*.cpp", archs: [90a]}
          dispatch: {kind: static_library, sources: a.c, optional_deps: hopper}
    """
    assert defines(plan(recipe, ["a.c", "k_sm90.cpp", "k_sm80.cpp"], archs="80"), "a.c") == ["NO_90"]


def test_two_archives_cannot_both_device_link_a_library():
    recipe = """
        defaults: {rdc: true}
        targets:
          base: {kind: static_library, sources: a.cu}
          "k.${{ n }}": {kind: static_library, sources: a.c, deps: base, resolve_device_symbols: true, matrix: {n: [1, 2]}}
          app: {kind: executable, sources: a.c, deps: k}
    """
    assert "'k.1' and 'k.2' each device-link 'base'" in refusal(recipe, ["a.cu", "a.c"], archs="80").cause
