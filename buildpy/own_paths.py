"""Where buildpy's own files are, and the command that starts it."""

import os
import sys

PACKAGE = os.path.dirname(os.path.abspath(__file__))
# Inside the package once installed, and beside it in a checkout.
TEMPLATES = next(filter(os.path.isdir, (f"{PACKAGE}/templates", f"{os.path.dirname(PACKAGE)}/templates")))


def own_command() -> list[str]:
    """Starts buildpy by its path: with -m, a file in the current folder could hide a module of the same name."""
    return [sys.executable, f"{PACKAGE}/__main__.py"]


def own_files() -> list[str]:
    """Its code and templates. When one changes, what buildpy wrote may be out of date."""
    found = (f"{folder}/{name}" for top in {PACKAGE, TEMPLATES} for folder, _, names in os.walk(top) for name in names)
    return sorted({path for path in found if path.endswith((".py", ".j2", ".c", ".sh"))})
