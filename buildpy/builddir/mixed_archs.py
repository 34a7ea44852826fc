"""The files that go between configure and the steps which keep the kernels of different archs apart."""

from msgspec import Struct

from buildpy.builddir.files import Stored
from buildpy.gpu.arch import Arch


class Launchers(Stored, kw_only=True):
    """The symbols of an object that lead to its kernels, and that other objects may define too. True means hidden."""

    functions: dict[str, bool] = {}  # it now has its own copy of these
    kernels: dict[str, bool] = {}  # those of them that are kernels themselves
    data: dict[str, bool] = {}  # such as vtables. These stay shared.


class LinkedObject(Struct, array_like=True):
    path: str
    source: str
    archs: tuple[Arch, ...]
    rdc: bool
    report: str  # the file of its `Launchers`; empty for host code
    lto: bool = False


class ObjectList(Stored, kw_only=True):
    objects: list[LinkedObject]


class Part(Struct, array_like=True):
    """One target's objects in a link."""

    list: str  # the file of its `ObjectList`
    is_whole: bool  # every object is taken, as from anything but an ordinary archive
    is_inside: bool  # they go into this binary, and not into a shared library that it loads
    is_device_linked: bool  # by this link


class Linked(Stored, kw_only=True):
    target: str
    parts: list[Part]
