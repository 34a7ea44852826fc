"""Writes results as JUnit XML."""

import re
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, tostring

from buildpy.testing.runner import Result

# XML 1.0 has no way to write these, not even as references.
_ILLEGAL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def _legal(text: str) -> str:
    return _ILLEGAL.sub(lambda found: ascii(found[0])[1:-1], text)


def junit(project: str, results: Sequence[Result]) -> bytes:
    totals = {
        "tests": str(len(results)),
        "failures": str(sum(result.status == "failed" for result in results)),
        "errors": "0",
        "skipped": str(sum(result.status == "skipped" for result in results)),
        "time": f"{sum(result.seconds for result in results):.3f}",
    }
    root = Element("testsuites", totals)
    suite = SubElement(root, "testsuite", totals, name=_legal(project))
    for result in results:
        name = _legal(result.run.name)
        case = SubElement(suite, "testcase", name=name, classname=_legal(project), time=f"{result.seconds:.3f}")
        if result.status != "passed":
            SubElement(case, "failure" if result.status == "failed" else "skipped", message=_legal(result.reason))
        SubElement(case, "system-out").text = _legal(result.output())
    return bytes(tostring(root, encoding="utf-8", xml_declaration=True))
