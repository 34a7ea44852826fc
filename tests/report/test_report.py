"""`buildpy report` shows where a build's time and memory went."""

import json
import os
import re
from html.parser import HTMLParser

import pytest
from machine import need
from project import MAIN, run

from buildpy.binaries import device_code
from buildpy.gpu.arch import Amd, Nvidia
from buildpy.report import bound
from buildpy.report.timeline import Span, Timeline

RECIPE = """
project: {name: shop}
targets:
  parts: {kind: static_library, sources: [slow.cpp, "quick (1).cpp"]}
  app: {kind: executable, sources: main.cpp, deps: parts}
"""


class Page(HTMLParser):
    """The rows of each section's table, and every tag."""

    def __init__(self, text):
        super().__init__()
        self.rows, self.tags, self._cell = {}, [], None
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        if tag == "section":
            self._section = self.rows[dict(attributes)["id"]] = []
        elif tag == "tr":
            self._section.append([])
        elif tag == "td":
            self._cell = self._section[-1]
            self._cell.append("")

    def handle_endtag(self, tag):
        self._cell = None if tag == "td" else self._cell

    def handle_data(self, data):
        if self._cell:
            self._cell[-1] += data

    def names(self, section):
        return [row[0].split()[0] for row in self.rows[section] if row]


@pytest.fixture
def shop(project):
    slowed = 'case "$*" in *slow.cpp\\ *) sleep 0.7;; esac'
    project.write({"buildpy.yaml": RECIPE, "slow.cpp": "", "quick (1).cpp": "", "main.cpp": MAIN})
    project.write({"slow++": f'#!/bin/sh\n{slowed}\nexec {need("c++")} "$@"\n'})
    (project.root / "slow++").chmod(0o755)
    project.configure("--cxx", project.root / "slow++")
    return project


def page_of(project):
    project.buildpy("report")
    return Page((project.out / "report.html").read_text())


def traced(project):
    project.buildpy("report", "--trace")
    return {event["name"]: event for event in json.loads((project.out / "trace.json").read_text())["traceEvents"]}


def test_the_page_has_the_critical_path_the_slowest_and_the_sizes_and_loads_nothing(shop):
    shop.buildpy("build")
    page = page_of(shop)
    assert page.names("critical") == ["slow.cpp", "libparts.a", "app"]
    assert page.names("slowest")[0] == "slow.cpp" and "slow.cpp" in page.names("hungriest")
    sizes = {row[0]: (row[1], row[3]) for row in page.rows["targets"] if row}
    assert sizes["app"] == ("1", f"{(shop.out / 'bin/app').stat().st_size / 1024:.1f} kB") and sizes["parts"][0] == "2"
    assert not [tag for tag, attributes in page.tags if tag == "script" or {"src", "href"} & set(attributes)]


@pytest.mark.slow
@pytest.mark.parametrize("ninja", ["ninja", "system ninja"])
def test_the_trace_holds_the_last_build_alone(shop, ninja):
    run(need(ninja), cwd=shop.ninja_dir)
    events = traced(shop)
    assert set(events) == {"slow.cpp", "quick (1).cpp", "main.cpp", "lib/libparts.a", "bin/app"}
    slow, archive = events["slow.cpp"], events["lib/libparts.a"]
    assert slow["dur"] >= 700_000 and slow["ts"] + slow["dur"] <= archive["ts"] + 1
    assert len({events[name]["tid"] for name in ("slow.cpp", "quick (1).cpp", "main.cpp")}) > 1
    shop.write({"other": ""}).write({"slow.cpp": "int changed;\n"})
    run(need(ninja), cwd=shop.ninja_dir)
    assert set(traced(shop)) == {"slow.cpp", "lib/libparts.a", "bin/app"}
    page = page_of(shop)
    assert len(page.names("slowest")) == 3 and not page.names("hungriest")


def test_names_stay_text(project):
    project.write({"a.cpp": "", "buildpy.yaml": "targets: {a: {kind: static_library, sources: a.cpp}}"}).build()
    stored = project.out / ".buildpy/plan.json"
    stored.write_text(json.dumps(json.loads(stored.read_text()) | {"project": "<b>x</b>"}))
    assert "b" not in [tag for tag, _ in page_of(project).tags]
    assert "&lt;b&gt;x" in (project.out / "report.html").read_text()


def test_a_folder_that_was_never_built_has_no_report(shop):
    assert "nothing has been built" in shop.buildpy("report", status=2)
    assert not (shop.out / "report.html").exists()


@pytest.mark.slow
def test_nvidia_code_is_measured_for_each_arch(project, tmp_path):
    need("nvcc")
    project.write({"k.cu": "__global__ void k(int* x) { *x = 1; }\n"})
    project.write("targets: {k: {kind: object_library, sources: k.cu}}").build("--archs", "80,90a")
    (made,) = project.out.glob("obj/*.o")
    run(need("cuobjdump"), "-xelf", "all", made, cwd=tmp_path)
    cubins = {re.search(r"sm_(\w+)", path.name)[1]: path.stat().st_size for path in tmp_path.glob("*.cubin")}
    assert device_code.sizes(str(made), [Nvidia(80), Nvidia(90, "a")]) == pytest.approx(cubins, abs=8)
    shown = {row[0]: row[3] for row in page_of(project).rows["archs"] if row}
    assert set(shown) == {"80", "90a"} and all(size.endswith("kB") for size in shown.values())


@pytest.mark.slow
def test_amd_code_is_measured_for_each_arch(project):
    need("hipcc")
    big = "__attribute__((device)) int big[50000] = {1};"
    project.write({"k.hip": f"#ifdef __gfx90a__\n{big}\n#endif\n__attribute__((device)) int small = 1;\n"})
    project.write("targets: {k: {kind: object_library, sources: k.hip}}").build("--archs", "gfx908,gfx90a")
    (made,) = project.out.glob("obj/*.o")
    sizes = device_code.sizes(str(made), [Amd("gfx908"), Amd("gfx90a")])
    assert 0 < sizes["gfx908"] < 50_000 and 200_000 < sizes["gfx90a"] < os.path.getsize(made)


@pytest.mark.parametrize(
    ("steps", "cpu", "seconds", "blamed"),
    [
        ({"a": (0, 10), "b": (0, 10), "late": (10, 15)}, 0, 17.5, "late"),
        ({"long": (0, 30), "a": (0, 10), "b": (10, 10)}, 0, 30, "long"),
        ({"a": (0, 30), "b": (0, 30), "c": (0, 30)}, 0, 30, None),  # three steps share two cores
        ({"a": (0, 10), "b": (0, 10), "threads": (10, 15)}, 48, 24, "threads"),
    ],
)
def test_the_bound_is_the_work_of_each_core_or_the_longest_step(steps, cpu, seconds, blamed):
    spans = [Span(None, name, [], length, 0, 0, start) for name, (start, length) in steps.items()]
    found = bound.of(Timeline(spans, spans, 0, 0, 2, cpu))
    assert found.seconds == pytest.approx(seconds) and (found.blamed and found.blamed.name) == blamed


def test_the_report_names_the_step_that_sets_the_bound(shop):
    shop.buildpy("build", "-j2")
    said = shop.buildpy("report").partition("\n")[0]
    assert re.match(r"The last build took .*, \d+% over its bound of .*, which is set by ", said)
    assert said in (shop.out / "report.html").read_text()
    shop.write({"main.cpp": "#error unfinished"}).buildpy("build", status=1)
    assert shop.buildpy("report").startswith("The last build failed")
