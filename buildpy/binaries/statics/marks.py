"""What a value may be or depend on, and what a function may do. A value is a set of marks."""

from collections.abc import Iterable
from enum import Enum, auto
from functools import lru_cache

from msgspec import Struct

from buildpy.binaries.statics.code import Member

ANY_KERNEL = ""
PASSED_IN = "the object that is passed in"  # in place of a variable's symbol
# In place of a read's site: it is one of many; or its value has since been in a shared variable.
ANYWHERE, IN_A_VARIABLE = ("", "anywhere"), ("", "variable")


class Kind(Enum):
    SHARED = auto()  # a variable that other objects may use too
    BEHIND = auto()  # all that such a variable points to
    RETURNED = auto()  # all that a function of another object gives the address of, which counts as a shared variable
    GLOBAL = auto()  # any other of this object
    IMPORTED = auto()  # a function or variable that another object defines
    OUTSIDE = auto()  # memory that other objects pass in or return
    HEAP = auto()
    LOCAL = auto()
    FUNCTION = auto()
    KERNEL = auto()  # or a device variable


class _Mark(Struct, frozen=True, cache_hash=True, gc=False):
    pass


class Area(_Mark, frozen=True):
    kind: Kind
    name: str
    variable: str = ""  # the shared one that it is part of, or is the guard of
    # The shared variables and kernels that a call is about. These keep the memory of a helper's calls apart.
    about: frozenset[object] = frozenset()

    @property
    def behind(self) -> "Area":
        return self if self.kind is Kind.RETURNED else Area(Kind.BEHIND, self.variable, self.variable)


class Cell(_Mark, frozen=True):
    """An area's outermost member, with all that lies in it. As a mark, it is that address."""

    area: Area
    member: Member = Member()

    def overlaps(self, other: "Cell") -> bool:
        return self.area == other.area and self.member.overlaps(other.member)


# What the functions and variables of other objects point to. That is so much that only its members hold anything.
ELSEWHERE = Cell(Area(Kind.OUTSIDE, ""))
ALLOCATED = Cell(Area(Kind.HEAP, ""))  # in a shared variable, the sign that it owns what is behind it


class Read(_Mark, frozen=True):
    """It depends on what a shared variable held."""

    cell: Cell
    site: tuple[str, str]  # a function and a block
    is_number: bool = False


class Answer(_Mark, frozen=True):
    """It depends on what the runtime said of a kernel."""

    kernel: str


class Kept(_Mark, frozen=True):
    """A shared variable held this answer, or this address of a kernel or launcher. It may be another object's."""

    cell: Cell
    value: Cell | Answer


class Keyed(_Mark, frozen=True):
    """It was found by comparing a kernel's address with those that a variable holds, which keeps copies apart."""

    variable: str


class Told(_Mark, frozen=True):
    """It depends on what a function of another source gave; or for PASSED_IN, on a member of a caller's object."""

    function: str


Mark = Cell | Read | Answer | Kept | Keyed | Told
Value = frozenset[Mark]
NOTHING: Value = frozenset()


class SetUp(_Mark, frozen=True):
    kernel: str


class Allowed(_Mark, frozen=True):
    """A set-up that a launch may be wrong without, which a hint for the cache is not."""

    kernel: str


class Sized(_Mark, frozen=True):
    """A launch may ask for shared memory, and a shared variable may have a part in how much."""

    by: Cell | None = None


class Launch(_Mark, frozen=True):
    kernel: str


class Write(_Mark, frozen=True):
    """To memory that outlasts all calls."""

    cell: Cell


class Effect(_Mark, frozen=True):
    """A call that cannot be followed, and may change anything."""

    function: str


class Outside(_Mark, frozen=True):
    """A call of a function that another source may define."""

    function: str
    given: frozenset[Area]  # the kernels and functions whose addresses it gets


class Use(_Mark, frozen=True):
    kept: Kept


class Shown(_Mark, frozen=True):
    """A shared variable's value or address goes where it is not followed, or into another variable."""

    mark: Read | Cell
    into: Cell | None = None
    beside: frozenset[Kept] = frozenset()  # in the same value


Event = SetUp | Allowed | Sized | Launch | Write | Effect | Outside | Use | Shown | Read | Answer


def is_passed_in(cell: Cell) -> bool:
    """Whether it is a member of what a caller has passed."""
    return cell.area.kind is Kind.OUTSIDE and bool(cell.area.name and cell.member.name)


def addresses(value: Iterable[Mark]) -> list[Cell]:
    return [each for mark in value if isinstance(each := mark.value if isinstance(mark, Kept) else mark, Cell)]


@lru_cache(maxsize=1 << 14)
def as_number(value: Value) -> Value:
    """Without its addresses."""
    return frozenset(it for it in value if not isinstance(it.value if isinstance(it, Kept) else it, Cell))
