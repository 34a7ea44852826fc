"""The JSON files by which configure and the steps of a mixed-arch link tell each other of objects and their kernels."""

from msgspec import Struct

from buildpy.builddir.files import Stored
from buildpy.builddir.paths import Paths
from buildpy.gpu.arch import Arch

ISOLATED = ".own."  # in the name of an isolated function. Debuggers show this form as a clone.
ON_HOST = "host-only"  # in place of the archs and the runtime of a variant's C++ source
COPIES = "_own/"  # the folder of the isolated objects, below obj/


def compiled(path: str, paths: Paths) -> str:
    """The compile's own output, for an object that may be an isolated copy of it."""
    folder = f"{paths.out}obj/"
    return folder + path.removeprefix(folder).removeprefix(COPIES)


class Static(Struct, array_like=True):
    """A variable that other objects may define too, and that remembers something of a kernel."""

    is_copied: bool
    # Digests. Objects with none in common use it as they would in a plain link. Empty if its code was not followed.
    kernels: list[str]
    why: str = ""  # that code was not followed; or it cannot be copied, though it lies beside its kernel
    is_hidden: bool = False
    is_only_read: bool = False  # other code changes it, and may be in another module
    repeats: list[str] = []  # other sources' functions that a copy makes run again. It is sound only if they may.


class Launchers(Stored, kw_only=True):
    """An object's symbols that lead to its kernels, and that other objects may define too.

    The value says if it is hidden.
    """

    functions: dict[str, bool] = {}  # isolation has given the object its own copy of these
    kernels: dict[str, bool] = {}  # the functions that are kernels
    held: list[str] = []  # those that others may hold too, also if this object's symbols for them are local
    private: list[str] = []  # the `static` kernels and device variables
    data: dict[str, bool] = {}  # such as vtables. These stay shared.
    device_variables: dict[str, bool] = {}  # those of which a device link leaves one
    ordinary: dict[str, bool] = {}  # functions that are not inline. Of two with one name, a link takes the first.
    called_within: list[str] = []  # those that the object itself refers to
    set_up: dict[str, list[str]] = {}  # the kernels that it sets up, each with the `functions` that could rely on that
    relying: list[str] = []  # those of them that it also launches with no set-up of its own
    statics: dict[str, Static] = {}
    # Other sources' functions, with the digests of kernels: those that may decide on them, and those that get them.
    helpers: dict[str, list[str]] = {}
    takers: dict[str, list[str]] = {}
    # In a variant: digests of shared functions, and of what gives shared variables their values.
    made_by: dict[str, str] = {}
    unsplit: list[str] = []  # kernels whose set-up would miss the copy in an object that was not isolated
    suffix: str = ""  # of its own names
    registration: str = ""  # as `isolate` was given it


class LinkedObject(Struct, array_like=True):
    path: str
    source: str
    archs: tuple[Arch, ...]
    rdc: bool
    report: str  # the file of its `Launchers`; empty for host code
    lto: bool = False
    variant: int = 0  # tells apart the objects of one source that have other flags
    members: tuple[str, ...] = ()  # all the sources of a unity batch
    matrix: str = ""  # names it, if each of its libraries has sources of its own. Those count as one.

    @property
    def origin(self) -> str:
        """What is equal for an object and its counterparts in the other variants."""
        return f"/{self.matrix}/" if self.matrix else self.source

    def shares_a_source_with(self, other: "LinkedObject") -> bool:
        return not {self.origin, *self.members}.isdisjoint((other.origin, *other.members))


class ObjectList(Stored, kw_only=True):
    objects: list[LinkedObject]


class Part(Struct, array_like=True):
    """One target's objects in a link."""

    list: str  # the file of its `ObjectList`
    is_whole: bool  # the link takes every object, which it does except from an ordinary archive
    is_inside: bool  # they go into this binary, and not into a shared library that it loads
    is_device_linked: bool  # by this link
    shared_library: str = ""  # its path, if the target is one


class Linked(Stored, kw_only=True):
    target: str
    parts: list[Part]
