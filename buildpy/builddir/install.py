"""What `buildpy install` copies, and what it tells the users of the installed libraries."""

from functools import cached_property

from msgspec import Struct, field

from buildpy.builddir.files import Stored
from buildpy.kinds import KINDS, Kind

NAME = "install.json"


class File(Struct, frozen=True, omit_defaults=True, gc=False):
    destination: str  # from the prefix
    source: str = ""  # absolute, or from the output folder
    link: str = ""  # what it points to, if it is a symbolic link


class Usage(Struct, omit_defaults=True, gc=False):
    """What a part asks of its users' compiles. A relative path starts at the prefix."""

    include_dirs: tuple[str, ...] = ()
    force_includes: tuple[str, ...] = ()
    defines: tuple[str, ...] = ()
    std: tuple[str, ...] = ()
    flags: dict[str, list[str]] = {}  # by language, and "host"


class Part(Struct, omit_defaults=True, gc=False):
    """A target that is installed, or that an installed one rests on."""

    kind: str
    project: str = ""
    component: str | None = None  # None if it comes along only when another part needs it
    products: tuple[File, ...] = ()  # the main one first
    needed_to_run: tuple[File, ...] = ()
    vendored: tuple[str, ...] = ()  # shared libraries among the sources. They are installed with what they need.
    needed_to_link: tuple[File, ...] = ()
    headers: tuple[File, ...] = ()
    header_dirs: tuple[str, ...] = ()  # every header below these is installed
    deps: tuple[str, ...] = ()
    public_deps: tuple[str, ...] = ()
    usage: Usage | None = None
    link_flags: tuple[str, ...] = ()
    link: tuple[str, ...] = ()  # libraries: -l flags, and paths as in Usage
    whole_archive: bool = False
    headers_to: str = "include"  # where those of `header_dirs` go
    files: tuple[File, ...] = ()  # that no package names, such as a command's outputs
    export_name: str = ""  # in the CMake package, with its namespace

    @property
    def description(self) -> Kind:
        return KINDS[self.kind]

    @property
    def user_deps(self) -> tuple[str, ...]:
        """The deps that its users link too. A shared library holds, or finds, its private ones itself."""
        return self.public_deps if self.description.is_shared_library else self.deps if self.is_linked else ()

    @property
    def is_in_package(self) -> bool:
        """Whether the packages name it when it is installed."""
        return self.description.is_linked_by_users or bool(self.products)

    @property
    def is_linked(self) -> bool:
        """A generator counts, as its users get its headers."""
        return self.description.is_linked_by_users or self.description.generates


class Package(Struct, gc=False):
    namespace: str
    compatibility: str


class Module(Struct, gc=False):
    target: str
    file: File
    abi3: str


class Install(Stored, kw_only=True, dict=True):
    parts: dict[str, Part] = {}  # each after its deps
    versions: dict[str, str] = {}  # by project
    packages: dict[str, Package] = {}  # by project, for those that have the key
    # Those that a user may have elsewhere, by their keys in toolchains/installed.py.
    toolkit_folders: dict[str, str] = field(default_factory=dict, name="cuda_dirs")
    # These three are filled only for a wheel.
    in_wheel: tuple[str, ...] = ()  # the targets that have `module` or `to`
    modules: dict[str, Module] = {}  # by import name
    toolkits: dict[str, str] = {}  # the version of each GPU language's

    @cached_property
    def rank(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.parts)}
