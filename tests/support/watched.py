"""Small projects whose program tells, by its exit status, which inputs it was built from."""

from machine import need
from project import run

APP = "targets:\n  app: {kind: executable, sources: main.c, %s}\n"
RETURNS = "int main(void) { return V; }\n"
MADE = 'targets:\n  made: {kind: command, run: [%s, "${{ outputs }}"], outputs: v.h%s}\n  app: {kind: executable, sources: main.c, deps: made}\n'
PYTHON = '"${{ python }}", gen.py'
WRITES = 'import sys\nopen(sys.argv[1], "w").write(f"#define V {value}")\n'


def script(project, name, text):
    (project.write({name: f"#!/bin/sh\n{text}\n"}).root / name).chmod(0o755)
    return project.root / name


def compiled(project, name, source, *flags):
    project.write({f"{name}.c": source})
    run(need("gcc"), project.root / f"{name}.c", "-o", project.root / name, *flags)
    return project.root / name


def gives(project, status):
    steps = project.rebuild()
    project.run("app", status=status)
    return steps
