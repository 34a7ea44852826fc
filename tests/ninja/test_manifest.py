"""What keeps build.ninja quick to write and to read changes no command."""

import shutil
import sys

import pytest
from project import MAIN, run

from buildpy import own_templates


@pytest.mark.slow
@pytest.mark.parametrize("value", ["1", "'\"a  -b $c\"'", "'\" -\"'"])
def test_a_command_is_the_same_whatever_flags_it_shares_with_others(project, value):
    def target(name, defines):
        return f"  {name}: {{kind: executable, sources: {name}.cpp, defines: {{{defines}}}}}\n"

    project.write({"a.cpp": MAIN, "b.cpp": MAIN}).write("targets:\n" + target("a", f"V: {value}, W: 1"))
    project.configure()
    alone = project.commands("a")
    project.ninja()
    for defines in (f"V: {value}, W: 1", f"V: {value}, W: 12", f"V: {value}", "V: '\"a  -x\"'", "Z: 1"):
        project.write("targets:\n" + target("a", f"V: {value}, W: 1") + target("b", defines)).configure()
        assert project.commands("a") == alone
        assert "no work to do" in project.ninja("a")


@pytest.mark.parametrize("command", ["configure", "build"])
def test_recipes_without_expressions_are_configured_again_and_built_without_jinja(project, command):
    project.write({"a.cpp": MAIN}).write("targets: {a: {kind: executable, sources: a.cpp}}")
    run(sys.executable, "-m", "buildpy", "configure", cwd=project.root)
    imports = run(sys.executable, "-X", "importtime", "-m", "buildpy", command, cwd=project.root)
    assert " msgspec\n" in imports and "jinja2" not in imports
    assert (" yaml\n" in imports) == (command == "configure")


def test_kept_text_is_rendered_again_when_its_values_or_a_template_change(tmp_path, monkeypatch):
    folder = shutil.copytree(own_templates.TEMPLATES, tmp_path / "templates")
    monkeypatch.setattr(own_templates, "TEMPLATES", str(folder))
    monkeypatch.setattr(own_templates, "_environment", own_templates._environment.__wrapped__)
    (tmp_path / ".buildpy").mkdir()
    kept = tmp_path / ".buildpy/kept.json"

    def rendered(message):
        return own_templates.render_cached(str(kept), "elsewhere.ninja.j2", message=message)

    assert "one" in rendered("one") and "two\udcff" in rendered("two\udcff")
    (folder / "elsewhere.ninja.j2").write_text("new {{ message }}")
    assert rendered("two\udcff") == "new two\udcff"
    kept.write_text("{")
    assert rendered("three") == "new three"
