import ast
import shutil
import sys
import zipfile

import pytest
from machine import need
from project import MAIN, REPOSITORY, Project, run


@pytest.mark.slow
def test_the_wheel_holds_everything_and_works_away_from_the_checkout(project, tmp_path):
    need("build")
    source = tmp_path / "source"
    for name in ("buildpy", "templates"):
        shutil.copytree(REPOSITORY / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(REPOSITORY / name, source)
    expected = {str(path.relative_to(source)) for path in source.glob("*/**/*") if path.is_file()}
    # The README's first command leaves its outputs here.
    Project(source, source).write(
        {"buildpy.yaml": "targets: {x: {kind: shared_library, sources: x.c}}", "x.c": ""}
    ).build()
    assert (source / "build/lib/libx.so").exists()
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, source)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        names = [name for name in wheel.namelist() if ".dist-info/" not in name]
        assert expected == {name.replace("buildpy/templates/", "templates/") for name in names}
        wheel.extractall(tmp_path / "site")
    project.env["PYTHONPATH"] = str(tmp_path / "site")
    project.write({"buildpy.yaml": "targets: {app: {kind: executable, sources: '*.cpp'}}", "main.cpp": MAIN}).build()
    assert str(REPOSITORY / "buildpy") not in (project.out / "build.ninja").read_text()
    # An upgrade of buildpy reconfigures.
    template = tmp_path / "site/buildpy/templates/build.ninja.j2"
    template.write_text(template.read_text() + "# upgraded\n")
    project.rebuild()
    assert "# upgraded" in (project.out / "build.ninja").read_text()


def test_no_annotation_uses_a_name_that_its_class_hides():
    """From Python 3.14 annotations are evaluated late, when a field or a method hides the module's name."""
    hidden = []
    for path in REPOSITORY.glob("buildpy/**/*.py"):
        for record in (node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.ClassDef)):
            fields = [node for node in record.body if isinstance(node, ast.AnnAssign)]
            own = {field.target.id for field in fields} | {getattr(node, "name", "") for node in record.body}
            used = {node.id for field in fields for node in ast.walk(field.annotation) if isinstance(node, ast.Name)}
            hidden += [(path.name, record.name, name) for name in own & used]
    assert hidden == []
