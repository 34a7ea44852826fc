"""Collects the errors, warnings and notes that a configure has for the user."""

from buildpy.builddir.layout import relative
from buildpy.errors import Place, Problems, UserError, describe


class Diagnostics:
    def __init__(self, root: str) -> None:
        self._root = root
        self.problems = Problems()
        self.notices: dict[str, None] = {}  # an ordered set

    def note(self, text: str) -> None:
        self.notices[describe("note", text)] = None

    def warn(self, cause: str, at: Place | None, hint: str = "") -> None:
        self.notices[describe("warning", cause, at, hint)] = None

    def found_nothing(self, cause: str, at: Place, *, is_strict: bool) -> None:
        """For an empty glob."""
        if is_strict:
            raise UserError(cause, at, "mend it, or give it a `when`; --strict allows no empty glob")
        self.warn(cause, at)

    def shown(self, path: str) -> str:
        """A path as the plan gives it: from the project's root."""
        return relative(path, self._root)

    def where(self, at: Place) -> str:
        return f"{self.shown(at.name)}:{at.line + 1}"
