"""Imports a copy of a real CMake project, and moves it."""

import os
import shlex
import shutil
import sys
from pathlib import Path

from project import REPOSITORY, Project, run

sys.path.append(str(REPOSITORY))

from benchmarks.importing import lines_that_ran, lines_written

TOOLS = Path(os.environ["BUILDPY_TEST_TOOLS"])
# This HIP runtime comes without the libraries behind it.
HIP = [f"-DCMAKE_{kind}_LINKER_FLAGS=-Wl,--allow-shlib-undefined" for kind in ("EXE", "SHARED")]
HIP += [f"-DCMAKE_HIP_COMPILER={TOOLS}/clang20/bin/clang++", f"-DCMAKE_HIP_COMPILER_ROCM_ROOT={TOOLS}/rocm"]
HIP += [f"-DCMAKE_PREFIX_PATH={TOOLS}/rocm;{TOOLS}/hipcub/usr", "-DCMAKE_HIP_PLATFORM=amd"]


class Import:
    def __init__(self, sources, below, work, arguments, varied):
        self.work, self.below, self.arguments = work, below, arguments
        self.project = Project(shutil.copytree(sources, work / "first", symlinks=True) / below, work / "out")
        self.project.env["ROCM_PATH"] = str(TOOLS / "rocm")
        trace = ["--trace-format=json-v1", f"--trace-redirect={work}/trace"]
        self.report = self.project.buildpy("import", self.cmake("cmake", *trace), *(f"--vary={e}" for e in varied))

    def cmake(self, name, *more):
        usual = ["-GNinja", "-DCMAKE_BUILD_TYPE=Release", "-DCMAKE_POLICY_VERSION_MINIMUM=3.5"]
        folder = self.work / name
        run("cmake", "-S", self.project.root, "-B", folder, *usual, *self.arguments, *more, env=self.project.env)
        return folder

    def lines(self):
        """Of the files that the import wrote, and of the project's CMake code that ran."""
        root = self.project.root
        counts = lines_written(self.report, root), lines_that_ran(self.work / "trace", root)
        print(f"{root}: {counts[0]} lines for {counts[1]}")
        return counts

    @property
    def defines(self):
        """Those that the report's last line gives."""
        return [word for word in shlex.split(self.report.splitlines()[-1]) if word[:2] == "-D"]

    def move(self):
        """The checkout goes elsewhere, and CMake's folder goes."""
        shutil.rmtree(self.work / "cmake")
        (self.work / "first").rename(self.work / "moved")
        env, self.project = self.project.env, Project(self.work / "moved" / self.below, self.work / "out")
        self.project.env = env
        return self.project

    def moved(self, *more):
        """Built elsewhere, as the report's last line says."""
        project = self.move()
        project.configure(*self.defines, *more)
        project.built()
        return project
