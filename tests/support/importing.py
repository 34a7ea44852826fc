"""Configures small CMake projects, and imports them."""

import os
import shutil

from machine import need
from project import run

START = "cmake_minimum_required(VERSION 3.20)\n"


def configure_cmake(project, *args, folder="cmake-build", generator="Ninja"):
    folder = project.root / folder
    run(need("cmake"), "-S", project.root, "-B", folder, "-G", generator, "-DCMAKE_BUILD_TYPE=Release", *args)
    return folder


def import_project(project, *args, generator="Ninja", vary=(), keep_cmake=False):
    """Returns the report. Afterwards CMake's folder is gone, and CMake cannot be run unless it is kept."""
    folder = configure_cmake(project, *args, generator=generator)
    report = project.buildpy("import", folder, *(f"--vary={each}" for each in vary))
    shutil.rmtree(folder)
    if not keep_cmake:
        tools = project.root.parent / "tools"
        tools.mkdir()
        for entry in os.environ["PATH"].split(os.pathsep):
            for name in set(os.listdir(entry) if os.path.isdir(entry) else ()) - {"cmake", "ctest", *os.listdir(tools)}:
                (tools / name).symlink_to(f"{entry}/{name}")
        project.env["PATH"] = str(tools)
    return report


def is_alike(report):
    lines = [line for line in report.splitlines() if line.startswith("Compared")]
    return bool(lines) and all(line.endswith(" 0 not") for line in lines)


def recipe(project, folder="."):
    return (project.root / folder / "buildpy.yaml").read_text()
