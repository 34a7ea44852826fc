"""Drives the three build tools alike, and checks that they build the same things."""

import json
import os
import re
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.measure import Command, Sample, run

BUILDPY = [found] if (found := shutil.which("buildpy")) else [sys.executable, "-m", "buildpy"]

RELEASE = "51f4c94"


def beside_release(scratch: Path) -> dict[str, list[str]]:
    """The commands that start this code and the last release, each by its path."""
    checkout, unpacked = Path(__file__).resolve().parent.parent, scratch / "release"
    shutil.unpack_archive(checkout / f"tests/released/{RELEASE}.tar.xz", unpacked)
    packages = {"current": checkout, RELEASE: unpacked}
    for package in packages.values():
        run([sys.executable, "-m", "compileall", "-q", "buildpy"], package)
    return {name: [sys.executable, str(package / "buildpy/__main__.py")] for name, package in packages.items()}


@dataclass
class Build:
    tool: str  # buildpy, CMake or Meson
    root: Path
    folder: Path
    options: Sequence[str] = ()
    program: Sequence[str] = tuple(BUILDPY)

    @property
    def recipe_name(self) -> str:
        return {"buildpy": "buildpy.yaml", "CMake": "CMakeLists.txt", "Meson": "meson.build"}[self.tool]

    def configure(self, *, watch: bool = False) -> Sample:
        """From nothing: the compilers are looked for and probed again."""
        shutil.rmtree(self.folder, ignore_errors=True)
        commands: dict[str, Command] = {
            "buildpy": [*self.program, "configure", "-B", self.folder],
            "CMake": ["cmake", "-G", "Ninja", "-DCMAKE_BUILD_TYPE=Release", "-B", self.folder],
            "Meson": ["meson", "setup", "--native-file", Path(__file__).resolve().with_name("meson.ini"), self.folder],
        }
        env = {"BUILDPY_CACHE_DIR": str(self.root.parent / "cache")}  # it holds the watcher, which a user compiles once
        return run([*commands[self.tool], *self.options], self.root, env, watch=watch)

    def ensure(self) -> "Build":
        if not (self.folder / "build.ninja").exists():
            self.configure()
        return self

    def ninja(self, *args: str, watch: bool = False) -> Sample:
        return run(["ninja", *args], self.folder, watch=watch)

    def clean_build(self) -> Sample:
        self.ninja("-t", "clean")
        return self.ninja()

    def edges(self) -> list[dict[str, str]]:
        edges: list[dict[str, str]] = json.loads(self.ninja("-t", "compdb").output)
        return [edge for edge in edges if edge["command"]]

    def work(self) -> set[tuple[object, ...]]:
        """Each compile's source, archs, macros, include folders and cache, and the name of each archive and program."""
        found: set[tuple[object, ...]] = set()
        for edge in self.edges():
            command, name = edge["command"], os.path.basename(edge["output"])
            if name.endswith(".o") and not edge["file"].endswith(".o"):  # else it is an object's isolated copy
                parts = (r"\bsm_(\w+)", r"-D(BENCH_\w+|NDEBUG)", r"-I\S*?/(\w+)/include\b", r" -O(\d)", r"\bs?ccache ")
                found.add((os.path.basename(edge["file"]), *(frozenset(re.findall(each, command)) for each in parts)))
            elif name.endswith(".a") or re.search(rf"-o {re.escape(edge['output'])}( |$)", command):
                found.add((name,))
        return found


def builds(root: Path) -> dict[str, Build]:
    return {tool: Build(tool, root, root.with_name(f"{root.name}-{tool}")) for tool in ("buildpy", "CMake", "Meson")}


def check_same(ours: Build, *peers: Build) -> None:
    expected = ours.work()
    for peer in peers:
        if differing := expected ^ peer.work():
            sys.exit(f"{peer.folder} and {ours.folder} do not build the same things: {sorted(differing, key=str)[:4]}")
