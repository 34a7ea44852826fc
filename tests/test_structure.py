"""What one module is meant to know, no other does."""

import ast
import re

import pytest
from machine import need
from project import MAIN, REPOSITORY

import buildpy
from buildpy.graph.actions import Rule
from buildpy.kinds import KINDS
from buildpy.recipe.keys import TargetKeys
from buildpy.toolchains import registry
from buildpy.toolchains.host.compiler import HostC

PACKAGE = REPOSITORY / "buildpy"
MODULES = {str(path.relative_to(PACKAGE)): path.read_text() for path in sorted(PACKAGE.rglob("*.py"))}
# These declare or read what users type: keys, flags, built-in names, `init` and the import.
SPELLINGS = (
    "__init__.py",
    "recipe/keys.py",
    "recipe/expressions/names.py",
    "cli/configure.py",
    "settings/request.py",
    "settings/presets.py",
    "settings/environment.py",
    "settings/unread.py",
    "cli/init.py",
    "new_project.py",
    "cmake_import/",
)
OF_VENDORS = (
    "toolchains/",
    "gpu/",
    "binaries/device_code.py",
    "binaries/images.py",
    "binaries/kernel_figures.py",
    "binaries/statics/gimple.py",
    "binaries/statics/library_names.py",
    "binaries/statics/llvm.py",
    "binaries/listings.py",
    "testing/launchers.py",
    "system/gpu",
    "externals/torch.py",
    "externals/hipify.py",
    "plan/hipified.py",
    "unity/text.py",
    "settings/torch_archs.py",
)
SPELLED_WORDS = re.compile(r'"(cuda_runtime|cuda_dirs|(cuda|hip)::\w+|gfx\{arch\})"')


def test_compilers_and_vendors_are_named_only_by_toolchains_and_in_what_users_type():
    names = re.compile(r"nvcc|nvlink|cuda|hipcc|(?<![a-z])(hip|amd|gcc)(?![a-z])|nvidia|rocm|gfx|clang(?!d)", re.I)
    found = [
        f"{name}: {line.strip()}"
        for name, text in MODULES.items()
        if not name.startswith((*OF_VENDORS, *SPELLINGS))
        for line in text.splitlines()
        if names.search(SPELLED_WORDS.sub("", line))
    ]
    assert found == []


def test_the_search_for_compilers_and_externals_is_on_record():
    """A look at the disk by any other way would not be noticed when its answer changes."""
    searching = [name for name in MODULES if name.startswith(("toolchains/", "externals/", "settings/compilers.py"))]
    downloading = ("externals/archives.py", "externals/fetch.py", "externals/hipify.py")  # they look at their own files
    unseen = re.compile(r"os\.path\.(isfile|isdir|exists)|shutil\.which|os\.(listdir|scandir|walk)")
    assert [name for name in searching if name not in downloading and unseen.search(MODULES[name])] == []


def test_only_one_module_deletes_or_overwrites():
    destroys = re.compile(
        r"os\.(unlink|remove|replace|rename)\(|rmtree|shutil\.move|TemporaryDirectory|(?<!fd)open\(.*\"w"
    )
    # These write only a temporary file of `owned`, an archive in a scratch folder, or a fixed name in .buildpy/.
    harmless = re.compile(r"open\((temporary|layout\.state\(|fileobj=)")
    found = {
        name
        for name, text in MODULES.items()
        for line in text.splitlines()
        if destroys.search(line) and not harmless.search(line)
    }
    assert found == {"builddir/owned.py", "staleness/quick.py"}  # the quick check can import nothing


def test_each_folder_of_tests_mirrors_a_package():
    folders = {path.parent.name for path in REPOSITORY.glob("tests/*/test_*.py")}
    assert folders - {path.parent.name for path in PACKAGE.glob("*/__init__.py")} == {"long"}


def test_the_architecture_page_names_every_package_and_only_files_that_exist():
    page = (REPOSITORY / "docs/design/architecture.md").read_text()
    assert [path for path in PACKAGE.glob("*/__init__.py") if f"`{path.parent.name}/`" not in page] == []
    pages = "".join(path.read_text() for path in REPOSITORY.glob("docs/design/*.md"))
    named = re.findall(r"`(\w+/[\w/]+\.py)`", pages)
    assert named and [name for name in named if name not in MODULES and not (REPOSITORY / name).exists()] == []


def test_no_code_compares_the_name_of_a_kind():
    found = [
        f"{name}:{node.lineno}"
        for name, text in MODULES.items()
        if not name.startswith("cmake_import/")
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.Compare)
        and any(isinstance(part, ast.Constant) and part.value in KINDS for part in ast.walk(node))
    ]
    assert found == []


def test_the_kinds_and_the_recipe_agree_on_the_keys():
    of_kinds = {key for kind in KINDS.values() for key in kind.keys}
    of_files = set(TargetKeys.__mro__[1].__struct_fields__)
    assert of_kinds | of_files == set(TargetKeys.__struct_fields__)


class Marking(HostC, frozen=True):
    """A compiler that buildpy does not know: a C compiler, with one more flag and a rule of its own."""

    @classmethod
    def accepts(cls, path):
        return path.endswith("marking-cc")

    def arguments(self, unit, threads):
        return [*super().arguments(unit, threads), "-DMARK=3"]

    def rules(self, launcher):
        return {name: Rule("MARK", rule.command, rule.header_list) for name, rule in super().rules(launcher).items()}


@pytest.mark.parametrize(("program", "title", "status"), [("marking-cc", "MARK", 3), ("plain-cc", "CC", 0)])
def test_a_compiler_is_added_by_one_class_and_one_entry(project, monkeypatch, program, title, status):
    monkeypatch.setattr(registry, "TOOLCHAINS", [*registry.TOOLCHAINS, Marking])
    project.write({"a.c": f"#ifdef MARK\nint main() {{ return MARK; }}\n#else\n{MAIN}#endif\n"})
    project.write("targets: {a: {kind: executable, sources: a.c}}")
    (project.root / program).symlink_to(need("gcc"))
    buildpy.configure(project.root, project.out, cc=str(project.root / program))
    assert f"{title} ../a.c" in project.rebuild()
    project.run("a", status=status)
