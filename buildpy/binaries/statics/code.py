"""A function as its compiler has lowered it, in one form for all compilers.

An operand is a register (%name), the address of a symbol (@name) or of a local variable (&name), an integer, or empty
for any other constant. A register may be assigned more than once.
"""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

RESULT = "%#result"  # the register that a function returns
CONSTANTS = "&#constants"  # stands for the tables that the compiler made for a function


class Op(Enum):
    COPY = auto()
    MERGE = auto()  # a copy, of which each way into some block has one
    EQUAL = auto()
    UNEQUAL = auto()
    ORDER = auto()  # any other comparison
    SCALE = auto()  # arithmetic that gives no address
    COMPUTE = auto()
    OFFSET = auto()  # an address within what its first operand points to
    LOAD = auto()
    STORE = auto()  # the address, and then the value
    CALL = auto()  # the function, and then its arguments


class Member(NamedTuple):
    """The members of one class do not overlap."""

    of: str = ""
    name: str = ""

    def overlaps(self, other: "Member") -> bool:
        return self.of != other.of or self.name == other.name or not (self.name and other.name)


WHOLE = Member()


class Instruction(NamedTuple):
    op: Op
    result: str
    operands: tuple[str, ...]
    member: Member = WHOLE
    is_number: bool = False  # its result is too narrow for an address


@dataclass
class Block:
    instructions: list[Instruction] = field(default_factory=list)
    condition: str = ""
    successors: list[str] = field(default_factory=list)
    cases: dict[int, str] = field(
        default_factory=dict
    )  # by the condition's value; any other goes to the first successor
    handler: str = ""  # where an exception of its last call goes
    returns: bool = False
    lines: list[str] = field(default_factory=list)  # as the compiler wrote them, with the constants that are left out
    called: dict[str, str] = field(default_factory=dict)  # the operand that each line of a call calls


class Function(NamedTuple):
    name: str
    parameters: list[str]
    blocks: dict[str, Block]  # the entry comes first
