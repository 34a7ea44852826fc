"""The steps of a build, as `buildpy build` and `buildpy report` need them. Paths are as build.ninja spells them."""

from msgspec import Struct

from buildpy.store.files import Stored

NAME = "schedule.json"


class Compile(Struct, array_like=True, gc=False):
    source: str
    language: str
    threads: int
    memory: int  # bytes, for all its threads: from the recipe, or else a guess
    seconds: float  # a guess
    after: tuple[str, ...]


class Step(Struct, array_like=True, gc=False):
    rule: str
    outputs: list[str]
    inputs: list[str]
    after: tuple[str, ...]


class Schedule(Stored, kw_only=True):
    compiles: dict[str, Compile]  # by output
    steps: list[Step]
    targets: dict[str, list[str]]  # the first output of each of a target's own compiles and steps
