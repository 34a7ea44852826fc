"""A module or a wheel that would not import is refused, and the same sources give the same bytes."""

import shutil
import subprocess
import sys
import tarfile
import zipfile

import pytest
from compilers import use
from machine import need
from project import Project, run
from python_package import FILES, RECIPE, Environment, hook, names_in, returning


def test_a_symbol_that_nothing_defines_is_named_with_the_source_that_was_dropped(project):
    project.write(FILES | {"csrc/value.c": "int gemm(void);\n" + returning("gemm()")})
    project.write({"csrc/gemm_fp8.c": "int gemm(void) { return 8; }"})
    project.write(f"filters: {{match: '*_{{dtype}}*'}}\n{RECIPE}").configure("--dtypes", "fp16")
    for _ in range(2):
        said = project.ninja(status=None)
        assert "nothing defines 'gemm'. It is named in csrc/gemm_fp8.c, which is dropped: needs dtype fp8" in said
        assert not list(project.out.glob("lib/**/*.so"))
    project.build("--dtypes", "fp8")


@pytest.mark.parametrize(
    ("more", "builds"),
    [
        ("deps: near}, near: {kind: shared_library, sources: near.c", False),
        (
            "deps: near}, near: {kind: shared_library, sources: near.c, deps: far}, far: {kind: shared_library, sources: far.c",
            True,
        ),
        ("link_flags: '-Wl,--unresolved-symbols=ignore-all'", True),
    ],
)
def test_the_projects_libraries_are_checked_with_the_module(project, more, builds):
    project.write(FILES | {"csrc/value.c": "int near(void);\n" + returning("near()"), "far.c": "int far;"})
    project.write({"near.c": "extern int far;\nint near(void) { return far; }"})
    project.write(RECIPE.replace("}}", f", {more}}}}}")).configure()
    assert ("nothing defines 'far'" in project.ninja(status=0 if builds else None)) != builds


def test_what_the_package_imports_is_packed_or_its_lack_is_an_error(project):
    start = "from ._C import value\nfrom .made import tables\n"
    project.write(FILES | {"fast_ops/__init__.py": start, ".gitignore": "made/\nlocal.py\n*.log\n", "COPYING": "Mine"})
    assert "as it lacks fast_ops.made" in hook(project, "build_wheel", status=1)
    made = {
        "fast_ops/made/__init__.py": "",
        "fast_ops/made/tables.py": "import fast_ops.made.more",
        "fast_ops/made/more.py": "",
    }
    project.write(made | {"fast_ops/local.py": "", "fast_ops/run.log": ""}).commit()
    for archive in (hook(project, "build_sdist"), wheel := hook(project, "build_wheel")):
        assert {name for name in names_in(archive) if "made" in name or "lo" in name} == made.keys()
    assert zipfile.ZipFile(wheel).read("fast_ops-1.0.dist-info/licenses/COPYING") == b"Mine"
    project.write({"fast_ops/__init__.py": start + "try:\n    from . import local\nexcept ImportError:\n    pass"})
    assert "may use fast_ops/local.py" in hook(project, "build_sdist", status=1)
    assert "fast_ops/local.py" not in names_in(hook(project, "build_sdist", {"exclude": "local.py"}))


@pytest.mark.parametrize(
    ("code", "ignored", "said"),
    [
        ('name = f"gemm_{arch}.cubin"', "gemm_90.cubin", "may use fast_ops/gemm_90.cubin"),
        ('name = "gemm_%d_fp8.cubin" % arch', "gemm_90_fp8.cubin", "may use"),
        ('found = here.glob("*.cubin")', "gemm_90.cubin", "may use"),
        ('found = os.listdir(here / "tables")', "tables/a.bin", "may use"),
        ("", "lib/__init__.py", "that package would not be packed"),
        ('name = "other.cubin", ".py"', "gemm_90.cubin", ""),
    ],
)
def test_an_ignored_file_whose_name_the_code_may_put_together_is_an_error(project, code, ignored, said):
    files = {"fast_ops/__init__.py": code, ".gitignore": "*.cubin\ntables/\nlib/\nlocal.py", "fast_ops/local.py": ""}
    project.write(FILES | files | {f"fast_ops/{ignored}": ""}).commit()
    hook(project, "build_sdist", status=int(bool(said)))
    assert said in project.said


@pytest.mark.parametrize(
    ("named", "is_fine"), [("cli", False), ("fast_ops.gone", False), ("fast_ops", True), ("pip", True)]
)
def test_the_module_of_an_entry_point_must_be_in_the_wheel_if_it_is_the_projects(project, named, is_fine):
    scripts = f'\n[project.scripts]\nops = "{named}:main"\n'
    project.write(FILES | {"cli.py": ""})
    project.write({"pyproject.toml": (project.root / "pyproject.toml").read_text() + scripts})
    hook(project, "build_wheel", status=int(not is_fine))
    assert (f"names the module {named}," in project.said) is not is_fine


@pytest.mark.parametrize(("name", "is_fine"), [("helper", False), ("json", True)])
def test_a_module_beside_the_package_that_it_imports_must_be_in_the_wheel(project, name, is_fine):
    project.write(FILES | {"fast_ops/__init__.py": f"import {name}", f"python/{name}.py": ""})
    hook(project, "build_wheel", status=int(not is_fine))
    assert (f"it lacks {name}" in project.said) is not is_fine
    assert f"{name}.py" in names_in(hook(project, "build_wheel", {"packages": f"fast_ops,{name}"}))


def test_an_empty_submodule_is_not_packed_in_silence(project):
    project.write(FILES).commit()
    run("git", "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},third/lib", cwd=project.root)
    assert "the submodule third/lib is empty" in hook(project, "build_sdist", status=1)
    with tarfile.open(hook(project, "build_sdist", {"exclude": "third"})) as sdist:
        assert sdist.extractfile("fast_ops-1.0/PKG-INFO").readline() == b"Metadata-Version: 2.2\n"


def test_a_release_wheel_is_stripped_and_holds_no_path_of_this_machine(project):
    project.write(FILES | {"csrc/value.c": "const char* home = HOME;\n" + returning(1)})
    project.write(RECIPE.replace("}}", ", defines: {HOME: '\"${{ source_dir }}/data\"'}}}"))
    assert f"holds the path {project.root}/data" in hook(project, "build_wheel", status=1)
    project.write(FILES)
    for settings, has_symbols in (({}, False), ({"strip": "no"}, True)):
        wheel = zipfile.ZipFile(hook(project, "build_wheel", settings))
        assert (b".symtab" in wheel.read(next(it for it in wheel.namelist() if it.endswith(".so")))) == has_symbols


@pytest.mark.slow
def test_the_checkers_of_wheels_find_nothing(project):
    described = FILES["pyproject.toml"] + 'readme = "README.md"\n'
    project.write(FILES | {"pyproject.toml": described, "README.md": "Fast.", "LICENSE": "Mine"})
    wheel = hook(project, "build_wheel")
    run(need("twine"), "check", "--strict", wheel, hook(project, "build_sdist"))
    run(need("check-wheel-contents"), wheel)


PRIVATE = """
    #ifdef __HIP__
    #include <hip/hip_runtime.h>
    #endif
    namespace { __device__ int seen; __global__ void kernel(int* p) { *p = seen++; } }
    static const int started = (kernel<<<1, 1>>>(nullptr), 0);
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("compiler", "keys"),
    [
        *(("nvcc", keys) for keys in ("rdc: false", "rdc: true", "lto: true")),
        *(
            ("nvcc 12", "rdc: false"),
            ("clang as nvcc", "rdc: true"),
            ("hipcc", "rdc: true"),
            ("clang as hipcc", "rdc: false"),
        ),
    ],
)
def test_two_checkouts_give_the_same_programs(project, tmp_path, compiler, keys):
    arguments, language = use(project, compiler)
    project.write({"a.cu": PRIVATE, "b/a.cu": PRIVATE, "main.cpp": "int main() {}"})
    sources = f"[main.cpp, {{files: [a.cu, b/a.cu], language: {language}}}]"
    project.write(f"targets: {{app: {{kind: executable, sources: {sources}, {keys}}}}}")
    other = Project(shutil.copytree(project.root, tmp_path / "some/where/else"))
    other.env = project.env
    for each in (project, other):
        each.build(*arguments)
    run("cmp", project.out / "bin/app", other.out / "bin/app")


@pytest.mark.slow
def test_two_checkouts_give_the_same_wheel_and_the_second_compiles_nothing(project, tmp_path):
    need("nvcc")
    project.write(FILES | {"csrc/k.cu": PRIVATE}).write(RECIPE.replace('*.c"', '*.{c,cu}", cuda_flags: -lineinfo'))
    other = Project(shutil.copytree(project.root, tmp_path / "a/much/longer/path"))
    other.env = project.env = project.env | {"CCACHE_DIR": str(tmp_path / "ccache")}
    wheels = [hook(each, "build_wheel", {"archs": "80"}).read_bytes() for each in (project, other)]
    assert wheels[0] == wheels[1]
    for each in (project, other):
        run(need("ccache"), "--zero-stats", env=project.env)
        assert hook(each, "build_wheel", {"archs": "80", "compiler-launcher": "ccache"}).read_bytes() == wheels[0]
    assert "\ncache_miss\t0\n" in run("ccache", "--print-stats", env=project.env)


def test_an_editable_has_its_module_beside_the_package_and_refuses_an_old_one(project, tmp_path):
    project.write(FILES | {"fast_ops/_C.cpython-39-x86_64-linux-gnu.so": "left by setup.py"})
    assert "_C.cpython-39-x86_64-linux-gnu.so would be found in place" in hook(project, "build_editable", status=1)
    project.write({"fast_ops/_C.cpython-39-x86_64-linux-gnu.so": None})
    there = Environment(tmp_path / "v").unpack(hook(project, "build_editable"))
    code = "import ctypes, glob, fast_ops; print(ctypes.CDLL(*glob.glob(fast_ops.__path__[0] + '/*.so')).value())"
    assert there.run(code) == "1"
    assert not any(name.endswith(".so") for name in names_in(hook(project, "build_sdist")))
    assert subprocess.run([sys.executable, "-c", "import fast_ops"], cwd=project.root).returncode == 0


@pytest.mark.parametrize(("start", "is_fine"), [("from . import _gpu", False), ("_gpu = 1\nfrom . import _gpu", True)])
def test_a_module_that_is_imported_from_its_package_must_be_there(project, start, is_fine):
    project.write(FILES | {"fast_ops/__init__.py": start})
    hook(project, "build_wheel", status=0 if is_fine else 1)
    assert ("it lacks fast_ops._gpu" in project.said) != is_fine


def test_ignored_headers_and_libraries_that_a_build_needs_are_packed_or_named(project):
    project.write(FILES | {"csrc/value.c": '#include "made/v.h"\n' + returning("near()"), ".gitignore": "made/\n*.so"})
    project.write({"csrc/made/v.h": "int near(void);", "vendor/near.c": "int near(void) { return 1; }"}).commit()
    run("cc", "-shared", "-fPIC", "near.c", "-o", "libnear.so", cwd=project.root / "vendor")
    assert "csrc/made/v.h" in names_in(hook(project, "build_sdist"))
    project.write(RECIPE.replace("}}", ", libs: near, link_flags: '-L${{ root_dir }}/vendor'}}"))
    assert "fast_ops.libs/libnear.so" in names_in(hook(project, "build_wheel"))
