"""Runs a project's tests with buildpy or with ctest, and gives the verdict on each."""

import re
from xml.etree import ElementTree

from machine import need
from project import run


def verdicts(project, *args, status=None):
    """By buildpy's JUnit report."""
    report = project.root.parent / "report.xml"
    project.buildpy("test", "--junit", report, *args, status=status)
    words = {"failure": "failed", "skipped": "skipped", "system-out": "passed"}
    return {case.get("name"): words[case[0].tag] for case in ElementTree.parse(report).iter("testcase")}


def ctest_verdicts(project, status=None):
    said = run(need("ctest"), "-j2", cwd=project.out, status=status)
    found = re.findall(r"Test +#\d+: (\S+) \.*[ *]+(\w+)", said)
    return {name: {"Passed": "passed", "Skipped": "skipped"}.get(word, "failed") for name, word in found}
