"""Finds the #include lines in the text of a source or a header."""

import re

# Its groups are the name in quotes and the name in angle brackets.
INCLUDE = re.compile(rb'^[ \t]*#[ \t]*include[ \t]*(?:"([^"\n]+)"|<([^>\n]+)>)', re.M)
