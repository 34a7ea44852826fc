"""Finds the #include lines in the text of a source or a header."""

import re
from collections.abc import Iterator

# Its groups are the name in quotes and the name in angle brackets.
INCLUDE = re.compile(rb'^[ \t]*#[ \t]*include[ \t]*(?:"([^"\n]+)"|<([^>\n]+)>)', re.M)
COMPUTED_INCLUDE = re.compile(rb"^[ \t]*#[ \t]*include[ \t]+\w", re.M)  # a macro gives the name
_GUARD = re.compile(rb"#[ \t]*if(?:ndef| ?! ?defined)[ \t(]*(\w+)\)?\s+#[ \t]*define[ \t]+\1\b")
# A condition on the language alone, which some user of a header will meet.
_ON_LANGUAGE = re.compile(
    rb"(?=.*_)\s*#\s*if(?:def)?(?:[\s()|&>=\dL]|defined|_OPENMP"
    rb"|__(?:cplusplus|CUDACC__|NVCC__|HIPCC__|HIP__|CUDA_ARCH__))+"
).fullmatch


def always_included(text: bytes) -> Iterator[bytes]:
    """The names that are under no condition but an include guard, or one on the language."""
    conditions: list[bool] = []  # whether each that is open may fail
    for line in _GUARD.sub(b"", re.sub(rb"//.*|/\*(?s:.*?)\*/", b"", text), count=1).splitlines():
        if re.match(rb"\s*#\s*if", line):
            conditions.append(not _ON_LANGUAGE(line))
        elif found := re.match(rb"\s*#\s*(el|endif)", line):
            conditions[-1:] = [True] * (found[1] == b"el")
        elif not any(conditions) and (found := INCLUDE.match(line)):
            yield found[1] or found[2]
