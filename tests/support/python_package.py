"""A Python package with a compiled module, and environments to install it in."""

import os
import re
import site
import sys
import tarfile
import venv
import zipfile
from pathlib import Path

from project import run

PYPROJECT = """
[build-system]
requires = []
build-backend = "buildpy.backend"

[project]
name = "fast-ops"
version = "1.0"
"""
RECIPE = 'targets: {ops: {kind: python_module, module: fast_ops._C, sources: "csrc/*.c"}}'


def module_source(name="_C"):
    """Its attribute `value` is what a function of that name returns."""
    return f"""
        #include <Python.h>
        int value(void);
        static struct PyModuleDef definition = {{PyModuleDef_HEAD_INIT, "{name}"}};
        PyMODINIT_FUNC PyInit_{name}(void) {{
            PyObject* module = PyModule_Create(&definition);
            PyModule_AddIntConstant(module, "value", value());
            return module;
        }}
    """


def returning(expression):
    return f"int value(void) {{ return {expression}; }}\n"


FILES = {
    "pyproject.toml": PYPROJECT,
    "buildpy.yaml": RECIPE,
    "fast_ops/__init__.py": "from ._C import value\n",
    "csrc/module.c": module_source(),
    "csrc/value.c": returning(1),
}


def hook(project, name, settings=None, status=0):
    """Call a hook of the backend. Returns the file that it made, or with a `status` what it printed."""
    folder = project.root.parent / "dist"
    code = f"import buildpy.backend as b; print(b.{name}({str(folder)!r}, {settings or {}!r}))"
    project.said = run(sys.executable, "-c", code, cwd=project.root, env=project.env, status=status)
    return folder / project.said.splitlines()[-1] if status == 0 else project.said


def names_in(archive):
    if archive.suffix == ".whl":
        return {name for name in zipfile.ZipFile(archive).namelist() if ".dist-info/" not in name}
    return {name.partition("/")[2] for name in tarfile.open(archive).getnames()}


def compiled(output):
    return sorted(map(os.path.basename, re.findall(r"\] (?:CC|CXX|NVCC) (\S+)", output)))


class Environment:
    """A new virtual environment. With `inherits`, it also sees the packages of the one that runs the tests."""

    def __init__(self, folder, inherits=False):
        venv.create(folder, symlinks=True)
        self.folder, self.python = Path(folder), f"{folder}/bin/python"
        self.site = next(self.folder.glob("lib/*/site-packages"))
        if inherits:
            (self.site / "tests.pth").write_text(f"import site; site.addsitedir({site.getsitepackages()[0]!r})\n")

    def unpack(self, wheel):
        zipfile.ZipFile(wheel).extractall(self.site)
        return self

    def run(self, code, status=0):
        return run(self.python, "-c", code, cwd=self.folder, status=status).strip()
