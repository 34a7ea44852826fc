"""Wheels and sdists, made through the backend's hooks and used elsewhere."""

import shutil
import sys
import sysconfig
import zipfile

import pytest
from machine import need
from project import Project, cuda_archs, run
from python_package import FILES, PYPROJECT, RECIPE, Environment, compiled, hook, names_in, returning

from buildpy.binaries import dynamic_section

SUFFIX = sysconfig.get_config_var("EXT_SUFFIX")
PLATFORM = sysconfig.get_platform().replace("-", "_")
NO_COMPILERS = {"CC": "/no/cc", "CXX": "/no/cxx", "CUDACXX": "/no/nvcc"}


@pytest.mark.slow
def test_a_wheel_works_with_the_checkout_gone_and_auditwheel_takes_it(project, tmp_path):
    project.write(FILES | {"csrc/value.c": "int core(void), plugin(void);\n" + returning("core() + plugin()")})
    project.write({"core.c": "int deep(void), blob(void);\nint core(void) { return deep() + blob(); }"})
    project.write(
        {f"{name}.c": f"int {name}(void) {{ return {n}; }}" for name, n in [("deep", 1), ("plugin", 20), ("blob", 300)]}
    )
    project.write(
        {"tool.c": "int core(void);\nint main(void) { return core() != 301; }", "tables/a.txt": "a", "vendor/x": ""}
    )
    run("cc", "-shared", "-fPIC", "blob.c", "-o", "vendor/libblob.so", cwd=project.root)
    project.write("""
        targets:
          ops: {kind: python_module, module: fast_ops._C, sources: "csrc/*.c", deps: [core, plugin], link_flags: "-Wl,-rpath,$ORIGIN/more"}
          core: {kind: shared_library, sources: core.c, deps: deep, version: 1.2.3, libs: vendor/libblob.so}
          deep: {kind: shared_library, sources: deep.c}
          plugin: {kind: shared_library, sources: plugin.c, install: {to: fast_ops/plugins}}
          tool: {kind: executable, sources: tool.c, deps: core, install: {to: fast_ops/bin}}
          tables: {kind: files, sources: "tables/*", install: {to: fast_ops/data}}
          broken: {kind: executable, sources: deep.c, install: true}
    """)
    wheel = hook(project, "build_wheel")
    assert "warning" not in project.said and not (project.root / "build").exists()
    assert wheel.name == "fast_ops-1.0-cp{0}{1}-cp{0}{1}-{2}.whl".format(*sys.version_info[:2], PLATFORM)
    assert names_in(wheel) == {
        *(
            f"fast_ops/{name}"
            for name in ("__init__.py", f"_C{SUFFIX}", "plugins/libplugin.so", "bin/tool", "data/a.txt")
        ),
        *(f"fast_ops.libs/{name}" for name in ("libcore.so.1", "libdeep.so", "libblob.so")),
    }
    shutil.rmtree(project.root)
    there = Environment(tmp_path / "there")
    run(sys.executable, "-m", "pip", "--python", there.python, "install", "--no-index", wheel)
    assert there.run("import fast_ops; print(fast_ops.value)") == "321"
    run(there.site / "fast_ops/bin/tool")
    module = there.site / f"fast_ops/_C{SUFFIX}"
    assert dynamic_section.read(str(module)).run_paths == [
        "$ORIGIN/../fast_ops.libs",
        "$ORIGIN/plugins",
        "$ORIGIN/more",
    ]
    assert str(project.root).encode() not in module.read_bytes()

    need("patchelf")
    run(need("auditwheel"), "repair", "-w", tmp_path / "repaired", wheel)
    repaired = Environment(tmp_path / "other").unpack(next(tmp_path.glob("repaired/*manylinux*.whl")))
    assert repaired.run("import fast_ops; print(fast_ops.value)") == "321"


def test_abi3_gives_the_suffix_the_macro_and_the_tag(project, tmp_path):
    project.write(FILES | {"csrc/value.c": returning("Py_LIMITED_API")}).write(RECIPE.replace("}}", ", abi3: 3.10}}"))
    wheel = hook(project, "build_wheel")
    assert wheel.name == f"fast_ops-1.0-cp310-abi3-{PLATFORM}.whl" and "fast_ops/_C.abi3.so" in names_in(wheel)
    assert Environment(tmp_path / "v").unpack(wheel).run("import fast_ops; print(hex(fast_ops.value))") == "0x30a0000"


@pytest.mark.slow
def test_a_wheel_takes_the_runtime_from_nvidias_wheel_and_never_holds_the_drivers_stub(project, tmp_path):
    nvcc = need("nvcc 12")
    kernel = '#include <cuda.h>\n__global__ void k() {}\nextern "C" int value() { int v = 0; cudaRuntimeGetVersion(&v); return v; }'
    project.write(FILES | {"csrc/value.c": "", "k.cu": kernel + "\nint start() { return cuInit(0); }"})
    project.write(RECIPE.replace('"csrc/*.c"', "[csrc/module.c, k.cu], cuda_runtime: shared, deps: 'cuda::driver'"))
    project.env["TORCH_CUDA_ARCH_LIST"] = "Ampere"
    there = Environment(tmp_path / "v").unpack(wheel := hook(project, "build_wheel", {"nvcc": nvcc}))
    module = there.site / f"fast_ops/_C{SUFFIX}"
    assert names_in(wheel) == {"fast_ops/__init__.py", f"fast_ops/_C{SUFFIX}"}
    assert "the wheel needs libcudart.so.12 from nvidia/cuda_runtime/lib" in project.said  # it is no dependency
    binary = dynamic_section.read(str(module))
    assert binary.run_paths == ["$ORIGIN/../nvidia/cuda_runtime/lib"] and "libcuda.so.1" in binary.needed
    assert cuda_archs(module) == ({"80", "86"}, {"86"})


def test_a_copy_of_the_stub_among_the_packages_files_is_refused(project):
    project.write(FILES | {"fast_ops/libcuda.so.1": ""})
    assert "would hold fast_ops/libcuda.so.1" in hook(project, "build_wheel", status=1)


def test_a_library_from_elsewhere_is_named(project, tmp_path):
    project.write(FILES | {"csrc/value.c": "", "v.c": returning(1)}).write(RECIPE.replace("}}", ", libs: ../libv.so}}"))
    run("cc", "-shared", "-fPIC", "v.c", "-o", "../libv.so", cwd=project.root)
    hook(project, "build_wheel")
    assert f"warning: the wheel needs libv.so from {tmp_path}" in project.said


@pytest.mark.slow
def test_nothing_stale_gets_in_and_the_bytes_repeat(project):
    project.write(FILES | {".gitignore": "*.log\n*.tbl\n", "fast_ops/sub/a.py": "", "fast_ops/py.typed": ""})
    settings = {"build-dir": "kept"}
    first = hook(project, "build_wheel", settings).read_bytes()
    project.write(RECIPE.replace("fast_ops._C", "fast_ops.old._C")).write({"fast_ops/__init__.py": ""})
    hook(project, "build_wheel", settings)
    left = ("_C.so", "_C.cpython-39-x86_64-linux-gnu.so", "__pycache__/a.pyc", "run.log", ".secret", "sub/a.py~")
    project.write(FILES).write({f"fast_ops/{name}": "" for name in left})
    assert hook(project, "build_wheel", settings).read_bytes() == first and compiled(project.said) == []


@pytest.mark.slow
def test_an_sdist_holds_every_input_and_gives_the_same_wheel(project, tmp_path):
    inputs = [
        "k_sm120.cu",
        "k_fp8.cu",
        "made/k.cu",
        "made/inc/a.h",
        "fast_ops/kept.tbl",
        "fast_ops/_version.py",
        ".gitignore",
    ]
    junk = [
        "build/x.o",
        "dist/old.whl",
        "notes.log",
        "made/inc/a.log",
        ".env",
        "venv/pyvenv.cfg",
        "docs/big.pdf",
        "csrc/a.tmp",
    ]
    project.write(FILES | {"fast_ops/kept.tbl": ""}).write({".gitignore": ""}).commit()
    project.write(
        dict.fromkeys(inputs + junk, "")
        | {".gitignore": "*.log\n*.tbl\nmade/\n_version.py\n", "csrc/.gitignore": "*.tmp"}
    )
    project.write({"pyproject.toml": PYPROJECT + '[tool.buildpy]\ninclude = ["*/_version.py"]\nexclude = ["docs/"]\n'})
    project.write(
        RECIPE[:-1]
        + ', more: {kind: static_library, when: false, sources: ["*.cu", "made/*.cu"], include_dirs: made/inc}}'
    )
    project.env |= NO_COMPILERS
    sdist = hook(project, "build_sdist")
    assert sdist.name == "fast_ops-1.0.tar.gz" and names_in(sdist) == {*FILES, *inputs, "PKG-INFO"}
    project.env = {}
    run("tar", "-xf", sdist, "-C", tmp_path)
    from_sdist = names_in(hook(Project(tmp_path / "fast_ops-1.0"), "build_wheel"))
    assert from_sdist == names_in(hook(project, "build_wheel")) >= {"fast_ops/kept.tbl", "fast_ops/_version.py"}


def test_metadata_needs_no_compiler_and_no_torch(project):
    more = 'dynamic = ["version"]\nreadme = "README.md"\nlicense-files = ["LICENSE"]\nscripts = {go = "fast_ops:go"}'
    project.write(
        FILES | {"pyproject.toml": PYPROJECT.replace('version = "1.0"', more), "README.md": "Schnell é", "LICENSE": "l"}
    )
    project.write({"V": "2.1rc1"}).write(
        "project: {version: \"${{ read('V') }}\"}\n" + RECIPE.replace("}}", ", deps: torch}}")
    )
    project.env |= NO_COMPILERS
    info = hook(project, "prepare_metadata_for_build_wheel")
    assert info.name == "fast_ops-2.1rc1.dist-info" and "Schnell é" in (info / "METADATA").read_text()
    assert "go = fast_ops:go" in (info / "entry_points.txt").read_text() and (info / "licenses/LICENSE").exists()


def test_settings_come_from_pyproject_and_from_the_command_line(project, tmp_path):
    project.write({name.replace("fast_ops/", "python/fast_ops/"): text for name, text in FILES.items()})
    project.write({"csrc/value.c": "#ifdef NDEBUG\n#error\n#endif\n" + returning("A * 10 + B"), "src/alone.py": ""})
    table = '[tool.buildpy]\npackages = ["python/fast_ops", "alone"]\nbuild-type = "debug"\nD.a = 1\nD.b = 2\n'
    project.write({"pyproject.toml": PYPROJECT + table})
    project.write(
        "options: {a: {type: int}, b: {type: int}}\n"
        + RECIPE.replace("}}", ', defines: ["A=${{ a }}", "B=${{ b }}"]}}')
    )
    wheel = hook(project, "build_wheel", {"D.b": "7", "jobs": "1", "memory": "2G"})
    assert Environment(tmp_path / "v").unpack(wheel).run("import alone, fast_ops; print(fast_ops.value)") == "17"
    assert "Root-Is-Purelib: false" in zipfile.ZipFile(wheel).read("fast_ops-1.0.dist-info/WHEEL").decode()


def test_cmake_args_outranks_pyproject_but_not_the_command_line(project, tmp_path):
    project.write(FILES | {"csrc/value.c": returning("A * 100 + B * 10 + C")})
    project.write({"pyproject.toml": PYPROJECT + "[tool.buildpy]\nD.a = 1\nD.b = 1\nD.c = 1\n"})
    defines = ', defines: ["A=${{ a }}", "B=${{ b }}", "C=${{ c }}"]}}'
    project.write("options: {a: {type: int}, b: {type: int}, c: {type: int}}\n" + RECIPE.replace("}}", defines))
    of_conda = "-DCMAKE_BUILD_TYPE=Release -DCMAKE_INSTALL_LIBDIR=lib -DCMAKE_FIND_ROOT_PATH_MODE_PROGRAM=NEVER"
    project.env["CMAKE_ARGS"] = f"-G Ninja -D B:STRING=2 -DC=2 -DOF_ANOTHER=on {of_conda}"
    wheel = hook(project, "build_wheel", {"D.c": "3", "build-type": "debug"})
    assert Environment(tmp_path / "v").unpack(wheel).run("import fast_ops; print(fast_ops.value)") == "123"


@pytest.mark.parametrize(
    ("files", "settings", "message"),
    [
        ({"csrc/value.c": "int value(void) { return nothing; }"}, {}, "value.c:1:26: error:"),
        ({"buildpy.yaml": RECIPE.replace("module: fast", "modul: fast")}, {}, "buildpy.yaml:1:38: error: unknown key"),
        ({"buildpy.yaml": RECIPE.replace("module: fast_ops._C,", "")}, {}, "no target that is built has `module`"),
        ({"pyproject.toml": PYPROJECT + "[tool.buildpy]\narch = 90"}, {}, "pyproject.toml:9:1: error: unknown setting"),
        (
            {"pyproject.toml": PYPROJECT + "[tool.buildpy]\npackages = ['no']"},
            {},
            ":9:1: error: there is no package 'no'",
        ),
        ({"pyproject.toml": PYPROJECT.replace('"1.0"', '"one"')}, {}, "pyproject.toml:7:1: error:"),
        ({"pyproject.toml": PYPROJECT + "dynamic = ['readme']"}, {}, "readme cannot be dynamic"),
        ({"pyproject.toml": PYPROJECT + "="}, {}, "line 8"),
        (
            {"buildpy.yaml": RECIPE[:-1] + ', more: {kind: python_module, module: fast_ops._K, sources: "*.cc"}}'},
            {},
            "the wheel would lack 'more'",
        ),
        (
            {
                "buildpy.yaml": RECIPE[:-1]
                + ", v: {kind: shared_library, sources: csrc/value.c, version: 1.2.3, install: {to: fast_ops}}}",
                "fast_ops/load.py": "import ctypes\nctypes.CDLL('libv.so')",
            },
            {},
            "has that library only as libv.so.1",
        ),
        ({}, {"build_type": "debug"}, "did you mean 'build-type'?"),
        ({"buildpy.yaml": RECIPE.replace("._C", "._D")}, {}, "its code names it _C"),
        ({"buildpy.yaml": RECIPE.replace("._C", "")}, {}, "would hide the module"),
        ({}, {"exclude": "!"}, "`exclude` has a mistake"),
        ({}, {"D.nope": "1"}, "unknown option 'nope'"),
        ({}, {"jobs": "many"}, "jobs is 'many'"),
    ],
)
def test_a_failure_names_its_cause_and_shows_no_traceback(project, files, settings, message):
    assert message in hook(project.write(FILES | files), "build_wheel", settings, status=1)


@pytest.mark.parametrize(
    ("folder", "module", "packages"),
    [
        ("other", "other._C", None),
        ("python/fast_ops", "fast_ops._C", None),
        ("src/acme/ops", "acme.ops._C", None),
        ("src/acme/ops", "acme.ops._C", "acme.ops"),
        ("src/acme/ops", "acme.ops._C", "src/acme/ops"),
    ],
)
def test_a_package_is_found_where_people_keep_it(project, tmp_path, folder, module, packages):
    project.write({name.replace("fast_ops/", f"{folder}/"): text for name, text in FILES.items()})
    project.write(RECIPE.replace("fast_ops._C", module)).write({"fast_ops/only_cxx.h": ""})
    settings, package = {"build-dir": "kept"} | ({"packages": packages} if packages else {}), module.removesuffix("._C")
    start = package.replace(".", "/")
    assert names_in(hook(project, "build_wheel", settings)) == {f"{start}/__init__.py", f"{start}/_C{SUFFIX}"}
    there = Environment(tmp_path / "v").unpack(hook(project, "build_editable", settings))
    assert there.run(f"from {package} import value; print(value)") == "1"


def test_what_git_ignores_in_any_way_is_not_published(project, tmp_path):
    project.write(FILES | {"fast_ops/prebuilt.abi3.so": "", "../.gitignore": "secret\n/dist/\n"})
    Project(tmp_path).commit().write({".git/info/exclude": "mine\n"})
    project.write(
        {".gitignore": b"\xef\xbb\xbffirst\n!\nodd\\\ngen/\nmore/\n", "gen/k.c": "", "gen/k.h": "", "more/a/b": ""}
    )
    project.write(dict.fromkeys(["fast_ops/secret", "mine", "first", "out/fast_ops-0.9.tar.gz"], ""))
    project.write(RECIPE.replace('"csrc/*.c"', '["csrc/*.c", gen/k.c]'))
    sdist = hook(project, "build_sdist", {"include": "more/, nothing/*"})
    assert names_in(sdist) == {*FILES, "fast_ops/prebuilt.abi3.so", "gen/k.c", "gen/k.h", "more/a/b", "PKG-INFO"}
    assert "warning: 'nothing/*' in `include` finds no file" in project.said


def test_a_wheel_keeps_a_files_right_to_run_and_has_a_copy_for_each_link(project):
    recipe = "targets: {s: {kind: files, sources: run.sh, install: {to: fast_ops/bin, mode: 755, %s}}}"
    project.write(FILES | {"run.sh": "true", "fast_ops/__init__.py": ""})
    with zipfile.ZipFile(hook(project.write(recipe % "links: {fast_ops/go: bin/run.sh}"), "build_wheel")) as wheel:
        assert wheel.read("fast_ops/go") == wheel.read("fast_ops/bin/run.sh")
        assert all(wheel.getinfo(f"fast_ops/{name}").external_attr >> 16 & 0o100 for name in ("go", "bin/run.sh"))
    for keys, what in (("links: {fast_ops/go: /bin/sh}", "link fast_ops/go"), ("folders: a", "empty folder a")):
        assert f"a wheel cannot hold the {what}" in hook(project.write(recipe % keys), "build_wheel", status=1)


def test_an_sdist_holds_the_ignored_files_that_a_command_or_a_link_flag_names(project):
    project.write(FILES | {".gitignore": "tools/\n*.map", "tools/gen.py": "", "tools/idle.py": "", "exports.map": ""})
    project.write("""
        targets:
          made: {kind: command, run: [python3, tools/gen.py, "${{ outputs }}"], outputs: g.h}
          m: {kind: python_module, sources: csrc/module.c, link_flags: "-Wl,--version-script=exports.map"}
    """)
    held = names_in(hook(project, "build_sdist"))
    assert {"tools/gen.py", "exports.map"} <= held and "tools/idle.py" not in held


def test_a_placed_file_does_not_replace_one_of_the_packages_own(project):
    project.write(FILES | {"fast_ops/__init__.py": "", "fast_ops/t.txt": "own", "tables/t.txt": "other"})
    project.write("targets: {t: {kind: files, sources: tables/t.txt, install: {to: fast_ops}}}")
    assert "would take the place of the package's own fast_ops/t.txt" in hook(project, "build_wheel", status=1)
    assert (
        zipfile.ZipFile(hook(project, "build_wheel", {"exclude": "fast_ops/t.txt"})).read("fast_ops/t.txt") == b"other"
    )
    assert "fast_ops/t.txt" in names_in(hook(project.write({"tables/t.txt": "own"}), "build_wheel"))
