"""install.json: the files that `buildpy install` copies, and the flags that the installed packages give their users."""

import os
import re
from collections.abc import Container
from functools import cached_property

from msgspec import Struct, field

from buildpy.builddir.files import Stored
from buildpy.builddir.layout import is_inside
from buildpy.builddir.mixed_archs import LinkedObject
from buildpy.builddir.settings import Settings
from buildpy.errors import UserError
from buildpy.kinds import KINDS, Kind

NAME = "install.json"
PREFIX = "\0"


class File(Struct, frozen=True, omit_defaults=True, gc=False):
    destination: str  # from the prefix, but see `InstallFolders.of_data`
    source: str = ""  # absolute, or from the output folder
    link: str = ""  # what it points to, if it is a symbolic link
    mode: int | None = None  # if the recipe gives one
    usual: str = ""  # its destination had the user moved no folder, if that is another


DATA_ROOT = "share root"  # in the settings, the place of share/ for all that has no variable of its own
# The usual folder that each of CMake's variables moves
VARIABLES = {
    **{f"{name.upper()}DIR": name for name in ("bin", "sbin", "lib", "libexec", "include")},
    **{f"{name.upper()}DIR": f"share/{name}" for name in ("info", "locale", "man", "doc")},
    **{"DATADIR": "share", "DATAROOTDIR": DATA_ROOT, "SYSCONFDIR": "etc"},
    **{"LOCALSTATEDIR": "var", "RUNSTATEDIR": "var/run", "SHAREDSTATEDIR": "com"},
}
_ALL_DOCUMENTS = "share/doc/"  # where share/doc stands for the project's own folder in that
# The system looks for these in lib/, wherever its libraries are.
_STAYS = re.compile(
    r"lib/(systemd|udev|firmware|modules|(tmpfiles|sysusers|sysctl|modprobe|modules-load)\.d|python[\d.]*t?)(/|$)"
)
_OF_A_DISTRIBUTION = re.compile(r"^lib(64|/\w+-linux-\w+)(?=/|$)")  # other names for lib/


class InstallFolders(Struct, frozen=True):
    """Call it with a usual path from the prefix, such as lib/libm.a, for the one that the user has asked for."""

    moved: dict[str, str] = {}  # by the usual folder. One that lies outside the prefix is absolute.

    @staticmethod
    def of(settings: Settings) -> "InstallFolders":
        prefix = settings.prefix.rstrip("/")
        asked = {} if settings.is_for_wheel else dict(settings.install_folders)
        root = asked.pop(DATA_ROOT, "") or "share"
        if asked.get("share"):  # these lie beside it
            beside = ["info", "locale", "man", *([] if asked.get("share/doc") else ["doc/"])]
            asked = {f"share/{it}": f"{root}/{it}" for it in beside} | {usual: to for usual, to in asked.items() if to}
        elif root != "share":
            asked["share"] = root
        moved = {usual: "." if to == prefix else to.removeprefix(f"{prefix}/") for usual, to in asked.items()}
        return InstallFolders({usual: to for usual, to in moved.items() if to})

    @property
    def outside(self) -> list[str]:
        """The machine's folders for settings and state, if they lie outside the prefix, as /etc does for /usr."""
        return [to for usual in ("etc", "var", "var/run", "com") if (to := self.moved.get(usual, "")).startswith("/")]

    def __call__(self, path: str) -> str:
        return self._placed(path, ())

    def of_data(self, path: str) -> str:
        """For a file that no package and no run path names. It is absolute if it lies in a folder of `outside`."""
        return self._placed(path, self.outside)

    def _placed(self, path: str, allowed: Container[str]) -> str:
        written, path = path, _OF_A_DISTRIBUTION.sub("lib", path)
        usual = max((each for each in self.moved if is_inside(path, each)), key=len, default=None)
        if usual is None or _STAYS.match(path):
            return written
        if self.moved[usual].startswith("/") and self.moved[usual] not in allowed:
            cause = f"{usual}/ would be installed as {self.moved[usual]}, which lies outside the prefix"
            raise UserError(cause, hint="give configure a --prefix that holds it, or name the folder from the prefix")
        # The variable for documents names the project's own folder, which a usual path has after share/doc.
        below = path[len(usual) :].split("/")[2 if usual == "share/doc" else int(usual != _ALL_DOCUMENTS) :]
        return os.path.normpath("/".join([self.moved[usual], *below]))


class Usage(Struct, omit_defaults=True, gc=False):
    """The compile settings that users of an installed library get. A relative path starts at the prefix."""

    include_dirs: tuple[str, ...] = ()
    force_includes: tuple[str, ...] = ()
    defines: tuple[str, ...] = ()
    std: tuple[str, ...] = ()
    flags: dict[str, list[str]] = {}  # by language, and "host"


class Part(Struct, omit_defaults=True, gc=False):
    """A target that is installed, or that an installed one depends on."""

    kind: str
    project: str = ""
    component: str | None = None  # None if it is installed only when another part needs it
    products: tuple[File, ...] = ()  # the main one first
    needed_to_run: tuple[File, ...] = ()
    vendored: tuple[str, ...] = ()  # shared libraries among the sources. They are installed with what they need.
    needed_to_link: tuple[File, ...] = ()
    headers: tuple[File, ...] = ()
    header_dirs: tuple[str, ...] = ()  # every header below these is installed
    left_out: tuple[str, ...] = ()  # but for these
    may_be_included: tuple[File, ...] = ()  # a command's other outputs, each by the name that would include it
    headers_mode: int | None = None
    searched: tuple[str, ...] = ()  # the project's folders in which its own compiles find headers
    deps: tuple[str, ...] = ()
    public_deps: tuple[str, ...] = ()
    held_deps: tuple[str, ...] = ()  # those of a shared library's public deps that it is linked with
    usage: Usage | None = None
    link_flags: tuple[str, ...] = ()  # PREFIX starts the path of a file that is installed for them
    device_link_flags: tuple[str, ...] = ()
    link: tuple[str, ...] = ()  # libraries: -l flags, and paths as in Usage
    own_libs: int = 0  # how many of those keep its place in a link, as they may need the libraries after it
    whole_archive: bool = False
    headers_to: str = "include"  # where the headers below `header_dirs` are installed
    files: tuple[File, ...] = ()  # other files, such as a command's outputs
    folders: tuple[str, ...] = ()  # to make, even if they stay empty
    export_name: str = ""  # in the CMake package, with its namespace

    @property
    def description(self) -> Kind:
        return KINDS[self.kind]

    @property
    def user_deps(self) -> tuple[str, ...]:
        """The deps that its users must link too. A shared library hides its private deps."""
        return self.public_deps if self.description.is_shared_library else self.deps if self.is_linked else ()

    @property
    def is_in_package(self) -> bool:
        """Whether the CMake package has a target for it."""
        return self.description.is_linked_by_users or bool(self.products)

    @property
    def is_linked(self) -> bool:
        """Whether users can depend on it. A generator counts, as they get its headers."""
        return self.description.is_linked_by_users or self.description.generates


class Package(Struct, gc=False):
    namespace: str
    compatibility: str
    folder: str = ""  # if it is not the usual one
    targets_files: tuple[str, ...] = ()  # if the project has a config file of its own, which includes these


class Module(Struct, gc=False):
    target: str
    file: File
    abi3: str


class Install(Stored, kw_only=True, dict=True):
    parts: dict[str, Part] = {}  # each after its deps
    folders: InstallFolders = InstallFolders()  # the parts' paths have been through it
    versions: dict[str, str] = {}  # by project
    packages: dict[str, Package] = {}  # by project, if it has a `package` key
    # Toolkit folders that may differ on a user's machine, by their keys in toolchains/installed_packages.py.
    toolkit_folders: dict[str, str] = field(default_factory=dict, name="cuda_dirs")
    isolated: dict[str, list[LinkedObject]] = {}  # each part's objects if any part's are, by paths from ninja's folder
    in_prefix: list[str] = []  # the paths that `installed()` gave, which hold only for the prefix of that configure
    # These three are filled only for a wheel.
    in_wheel: tuple[str, ...] = ()  # the targets that have `module` or `to`
    modules: dict[str, Module] = {}  # by import name
    toolkits: dict[str, str] = {}  # the toolkit's version, by GPU language

    @cached_property
    def rank(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.parts)}
