"""The kinds of target, such as static_library and test, with the keys that each takes and what it makes."""

from enum import Enum, auto
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

TEST, BENCHMARK = "test", "benchmark"  # what a target can be run as


class Product(Enum):
    """What a target makes. `actions/lower.py` has the actions for each."""

    NOTHING = auto()
    OBJECTS = auto()
    ARCHIVE = auto()
    SHARED_LIBRARY = auto()
    MODULE = auto()  # a shared library that is loaded at run time, and never linked
    PROGRAM = auto()
    DEVICE_BINARIES = auto()
    GENERATED_FILES = auto()
    INSTALLED_FILES = auto()  # its sources, as they are
    HEADER_OBJECTS = auto()  # one for each header, to show that it compiles alone
    COMPILE_ERROR = auto()  # a compile that the build leaves to the test runner, as it must fail


class Kind(Struct, frozen=True, eq=False, kw_only=True, dict=True):
    name: str
    product: Product
    keys: frozenset[str]  # the recipe keys that it takes, besides those of `FileKeys` if it compiles
    compiles: bool = True
    is_library: bool = False
    is_external: bool = False  # it is found, not built, and only if a target that is built needs it
    passes_objects: bool = False  # its users also link the object libraries among its deps
    links_privately: bool = False  # its users get only its public `link_flags`
    deps_are_public: bool = False
    implied_deps: tuple[str, ...] = ()  # built-in externals
    runs_as: str = ""  # TEST or BENCHMARK
    group: str = ""  # a built-in group that it joins

    @cached_property
    def is_linked_by_users(self) -> bool:
        """Whether targets that depend on it link it. Any other dep is only built before them."""
        return self.is_library or self.is_external

    @cached_property
    def is_binary(self) -> bool:
        """Whether the linker makes it."""
        return self.product in _BINARIES

    @cached_property
    def is_program(self) -> bool:
        return self.product is Product.PROGRAM

    @cached_property
    def is_shared_library(self) -> bool:
        return self.product is Product.SHARED_LIBRARY

    @cached_property
    def is_module(self) -> bool:
        return self.product is Product.MODULE

    @cached_property
    def generates(self) -> bool:
        return self.product is Product.GENERATED_FILES

    @cached_property
    def copies(self) -> bool:
        return self.product is Product.INSTALLED_FILES

    @cached_property
    def checks_headers(self) -> bool:
        return self.product is Product.HEADER_OBJECTS

    @cached_property
    def must_not_compile(self) -> bool:
        return self.product is Product.COMPILE_ERROR

    @cached_property
    def only_compiles(self) -> bool:
        """Whether it is a test that only compiles. It links and runs nothing, so its deps need not be built."""
        return self.checks_headers or self.must_not_compile

    @cached_property
    def is_script(self) -> bool:
        return bool(self.runs_as) and not self.compiles

    @cached_property
    def is_test(self) -> bool:
        return self.runs_as == TEST

    @cached_property
    def has_install_folder(self) -> bool:
        """Whether it has a default install folder, and so needs no `install: {to: …}`."""
        return self.product not in (Product.GENERATED_FILES, Product.DEVICE_BINARIES)

    @cached_property
    def installs(self) -> bool:
        return "install" in self.keys


_BINARIES = (Product.PROGRAM, Product.SHARED_LIBRARY, Product.MODULE)

_ANY = frozenset({"kind", "when", "dtypes", "archs", "exclude_archs", "extends", "groups", "foreach", "matrix"})
_ANY |= {"exclude", "filters", "deps", "optional_deps", "build_by_default", "variants"}
_SOURCES = _ANY | {"sources", "sources_from", "on_empty", "public"}
_OBJECTS = _SOURCES | {"embed", "link_flags", "libs", "cuda_runtime"}
_FILE = _OBJECTS | {"output_name", "install", "headers", "export_name", "after_link", "link_first"}
_LIBRARY = frozenset({"check_headers", "export_name", "interface"})
_JUDGED = frozenset({"expect", "labels", "timeout"})
_STARTED = _JUDGED | {"run", "runs", "args", "env", "gpus", "workdir", "launcher", "data", "after", "follows"}
_RUN = _FILE | _STARTED

_ENTRIES = (
    Kind(
        name="static_library",
        product=Product.ARCHIVE,
        keys=_FILE - {"link_first"} | _LIBRARY | {"resolve_device_symbols", "whole_archive"},
        is_library=True,
    ),
    Kind(
        name="shared_library",
        product=Product.SHARED_LIBRARY,
        keys=_FILE | _LIBRARY | {"version", "soversion", "resolve_device_symbols"},
        is_library=True,
        links_privately=True,
    ),
    Kind(
        name="object_library", product=Product.OBJECTS, keys=_OBJECTS | _LIBRARY, is_library=True, passes_objects=True
    ),
    Kind(
        name="header_library",
        product=Product.NOTHING,
        keys=_ANY | _LIBRARY | {"public", "sources", "link_flags", "libs", "install", "headers"},
        compiles=False,
        is_library=True,
        passes_objects=True,
        deps_are_public=True,
    ),
    Kind(name="python_module", product=Product.MODULE, keys=_FILE | {"module", "abi3"}, implied_deps=("python",)),
    Kind(name="executable", product=Product.PROGRAM, keys=_FILE),
    Kind(name="test", product=Product.PROGRAM, keys=_RUN, runs_as=TEST, group="tests"),
    Kind(name="benchmark", product=Product.PROGRAM, keys=_RUN, runs_as=BENCHMARK, group="benchmarks"),
    Kind(name="device_binary", product=Product.DEVICE_BINARIES, keys=_SOURCES | {"format", "install"}),
    Kind(
        name="files",
        product=Product.INSTALLED_FILES,
        keys=_ANY | {"sources", "sources_from", "on_empty", "install"},
        compiles=False,
    ),
    Kind(
        name="command",
        product=Product.GENERATED_FILES,
        keys=_ANY | {"run", "render", "syntax", "inputs", "outputs", "at", "env", "public", "defines", "install"},
        compiles=False,
    ),
    Kind(
        name="external",
        product=Product.NOTHING,
        keys=_ANY | {"find", "required", "public"},
        compiles=False,
        is_external=True,
        passes_objects=True,
        links_privately=True,
        deps_are_public=True,
    ),
)
KINDS = {kind.name: kind for kind in _ENTRIES}
BUILT_IN_KIND = KINDS["external"]  # the kind of `threads` and the other deps that need no declaration

# Forms of a test or a benchmark that make no program. A recipe chooses them with `run`, `expect` and `check_headers`.
SCRIPTS = {
    kind: replace(kind, product=Product.NOTHING, keys=_ANY | _STARTED, compiles=False)
    for kind in _ENTRIES
    if kind.runs_as
}
COMPILE_TEST = replace(KINDS[TEST], product=Product.COMPILE_ERROR, keys=_OBJECTS | _JUDGED, group="")
HEADER_CHECK = replace(KINDS[TEST], product=Product.HEADER_OBJECTS, keys=_SOURCES)
