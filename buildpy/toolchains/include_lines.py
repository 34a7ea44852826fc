"""Finds the #include lines in the text of a source or a header."""

import re
from collections.abc import Iterator

# Its groups are the name in quotes and the name in angle brackets.
INCLUDE = re.compile(rb'^[ \t]*#[ \t]*include[ \t]*(?:"([^"\n]+)"|<([^>\n]+)>)', re.M)
_GUARD = re.compile(rb"#[ \t]*if(?:ndef| ?! ?defined)[ \t(]*(\w+)\)?\s+#[ \t]*define[ \t]+\1\b")


def always_included(text: bytes) -> Iterator[bytes]:
    """The names in quotes that are under no condition but an include guard."""
    depth = 0
    for line in _GUARD.sub(b"", re.sub(rb"//.*|/\*(?s:.*?)\*/", b"", text), count=1).splitlines():
        depth += bool(re.match(rb"\s*#\s*if", line)) - bool(re.match(rb"\s*#\s*endif", line))
        if depth <= 0 and (found := INCLUDE.match(line)) and found[1]:
            yield found[1]
