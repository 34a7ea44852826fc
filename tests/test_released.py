"""What users' programs and files rely on in a release keeps working. The tests run that release beside this code.

311b58f is the first release, which wrote format 1 of every stored file. Commands and caches are free to change.

Each archive in released/ is `git archive COMMIT buildpy templates recipes buildpy.yaml | xz -9`.
"""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest
from machine import need
from project import MAIN, REPOSITORY, Project, run

ARCHIVES = sorted(REPOSITORY.glob("tests/released/*.tar.xz"))

# Prints the public interface as a list of names.
INTERFACE = """
import importlib, inspect, json, sys
import buildpy
from buildpy.cli.main import COMMANDS, parser_of
from buildpy.recipe.schema import recipe_schema

names = [f"buildpy.{name}" for name in buildpy.__all__]
names += [f"configure({each.name}={each.default!r}, {each.kind.name})" for each in inspect.signature(buildpy.configure).parameters.values()]
names += [f"UserError.{name}" for name in vars(buildpy.UserError(""))]
for command in COMMANDS:
    for action in parser_of(command)[1]._actions:
        names += [f"{command} {flag} {action.nargs}" for flag in action.option_strings or [action.dest]]
        names += [f"{command} {action.dest}={choice}" for choice in action.choices or ()]
schema = recipe_schema()
for block, described in {"recipe": schema, **schema["$defs"]}.items():
    for key, value in described.get("properties", {}).items():
        names.append(f"{block}.{key}")
        names += [f"{block}.{key}={choice}" for form in value.get("anyOf", ()) for choice in form.get("enum", ())]
for module in ("plan", "results", "settings"):
    for record in vars(importlib.import_module(f"{sys.argv[1]}.{module}")).values():
        names += [f"{record.__name__}[{key}]" for key in getattr(record, "__struct_encode_fields__", ())]
print(json.dumps(names))
"""

RECIPE = """
project: {name: shop, version: 1.2.0}
options: {size: {type: int, default: 1}}
targets:
  made: {kind: command, run: [cp, made.txt, "${{ outputs }}"], outputs: made.c}
  cubins: {kind: device_binary, sources: k.cu}
  kernels: {kind: static_library, sources: [k.cu, k.hip], rdc: true, install: true}
  core: {kind: shared_library, sources: core.cpp, deps: [made, cubins], version: 1.2.0, install: true, public: {defines: {SIZE: "${{ size }}"}}}
  check.size: {kind: test, sources: check.cpp, deps: core, gpus: 0}
  timed: {kind: benchmark, sources: timed.cpp}
"""
SOURCES = {
    "made.txt": "int made(void) { return 1; }\n",
    "k.cu": "__global__ void k() {}\n",
    "k.hip": "__attribute__((device)) int on_amd = 1;\n",
    "core.cpp": "int core() { return SIZE; }\n",
    "check.cpp": "int core();\nint main() { return core() != 7; }\n",
    "timed.cpp": MAIN,
}


@pytest.fixture(scope="module", params=ARCHIVES, ids=lambda path: path.name.partition(".")[0])
def release(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    run(need("tar"), "-xf", request.param, "-C", folder)
    return folder


def as_released(release, project):
    old = Project(project.root, project.ninja_dir)
    old.env = {**project.env, "PYTHONPATH": str(release)}
    assert str(release) in run(
        sys.executable, "-c", "import buildpy; print(buildpy.__file__)", cwd=old.root, env=old.env
    )
    return old


def holds(new, old):
    """Whether JSON has all that the older JSON had. It may have more keys."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


def times_in(trace):
    return {each["args"]["output"]: (each["ts"], each["dur"]) for each in trace["traceEvents"] if "args" in each}


def test_every_flag_key_and_argument_is_still_there(release):
    stored_files = {release: "buildpy.store", REPOSITORY: "buildpy.builddir"}
    old, new = (
        set(json.loads(run(sys.executable, "-c", INTERFACE, at, cwd=code))) for code, at in stored_files.items()
    )
    old = {name.replace("RunKeys.", "NamedRun.") for name in old}  # the schema's own name for an entry of `runs`
    assert {"build --verify 0", "TargetKeys.kind=command", "Settings[archs]"} <= old
    assert {name for name in old - new if not name.startswith("list_")} == set()  # those are the schema's own names


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["--archs", "80,90a,120+ptx,gfx90a", "--dtypes", "fp16", "--build-type", "debug", "-DCMAKE_CXX_FLAGS=-O2"],
    ],
    ids=["default", "mixed"],
)
def test_its_recipes_give_the_same_plan_sources_and_tests(release, tmp_path, flags):
    need("nvcc"), need("hipcc")
    out, found = tmp_path / "out", []
    for package in (release, REPOSITORY):
        buildpy = [sys.executable, package / "buildpy/__main__.py"]
        run(*buildpy, "configure", release, "-B", out, "--fresh", *flags)
        plan = json.loads(run(*buildpy, "plan", "--json", "-B", out))
        sources = sorted(entry["file"] for entry in json.loads((out / "compile_commands.json").read_text()))
        tests = re.findall(r"Test +#\d+: (.*)", run(need("ctest"), "-N", cwd=out))
        found.append((plan, sources, tests))
    (old_plan, old_sources, old_tests), (new_plan, new_sources, new_tests) = found
    assert holds(new_plan, old_plan)
    assert new_sources == old_sources and len(old_sources) > 15
    assert new_tests == old_tests != []


@pytest.mark.slow
def test_a_folder_that_it_built_is_read_and_keeps_its_settings_and_timings(release, project, tmp_path):
    need("nvcc"), need("hipcc")
    old = as_released(release, project.write(RECIPE).write(SOURCES))
    old.configure("--archs", "80,gfx90a", "-D", "size=7", "--build-type", "relwithdebinfo", "--memory", "3G")
    for command in (["build"], ["test"], ["bench", "-o", tmp_path / "bench.json"], ["report", "--trace"]):
        old.buildpy(*command)
    old.buildpy("install", "--no-build", "--prefix", tmp_path / "old")
    stored = [".buildpy/settings.json", ".buildpy/history.json", "timings.json", "trace.json"]
    before = {name: json.loads((project.out / name).read_text()) for name in stored}

    # These read the folder as the release left it.
    assert "1 passed" in project.buildpy(
        "test", "--no-build", "--shard", "1/1", "--timings", project.out / "timings.json"
    )
    assert "timed" in project.buildpy("bench", "--no-build", "--compare", tmp_path / "bench.json", "--threshold", "1e9")
    project.buildpy("install", "--no-build", "--prefix", tmp_path / "new")
    run("diff", "-r", "--ignore-matching-lines=^ *#", tmp_path / "old", tmp_path / "new")

    project.configure()
    after = {name: json.loads(Path(project.out, name).read_text()) for name in stored}
    assert holds(after[".buildpy/settings.json"], before[".buildpy/settings.json"])
    assert after["timings.json"]["sources"] == before["timings.json"]["sources"]
    assert after[".buildpy/history.json"]["steps"] == before[".buildpy/history.json"]["steps"] != {}
    project.buildpy("report", "--trace")
    times, old_times = map(times_in, (json.loads((project.out / "trace.json").read_text()), before["trace.json"]))
    assert times == old_times and len(times) > 10
    project.buildpy("build", "--verify")  # it may compile once more
    assert project.rebuild() == [] and "1 passed" in project.buildpy("test")


@pytest.mark.slow
def test_plain_ninja_takes_over_a_folder_that_it_built(release, project, tmp_path):
    """As in an upgrade by pip, this code replaces the release's in the same place."""
    installed = shutil.copytree(release, tmp_path / "installed")
    files = {"buildpy.yaml": "targets: {app: {kind: executable, sources: m.c}}", "m.c": "int main(void) { return V; }"}
    old = as_released(installed, project.write(files))
    old.configure("-DCMAKE_C_FLAGS=-DV=3")
    old.buildpy("build")
    for part in ("buildpy", "templates"):
        shutil.rmtree(installed / part)
        shutil.copytree(REPOSITORY / part, installed / part)
    project.rebuild()
    project.run("app", status=3)
    project.write({"m.c": "int main(void) { return V + 1; }"}).rebuild()
    project.run("app", status=4)
