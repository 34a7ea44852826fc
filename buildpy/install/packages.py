"""Writes the CMake package and the pkg-config files of an installed project. No path in them names the prefix."""

import os
import re
import shlex
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import starmap

from buildpy import own_templates
from buildpy.builddir.install import PREFIX, Install, Package, Part, Usage
from buildpy.install.views import Views
from buildpy.kinds import Product
from buildpy.ninja import quoting
from buildpy.toolchains import standards
from buildpy.toolchains.common_flags import AS_ONE_WORD
from buildpy.toolchains.installed_packages import FOLDERS, spellings
from buildpy.toolchains.languages import LANGUAGES, C

CONFIG_FILE = re.compile(r"([^/]+)(Config|-config)\.cmake$")
_CMAKE_TYPES = {Product.ARCHIVE: "STATIC", Product.SHARED_LIBRARY: "SHARED"}
_GENERATOR_ESCAPES = {">": "$<ANGLE-R>", ",": "$<COMMA>", ";": "\\;", "$": "$<1:$>"}
# how many leading parts of two versions must be equal
_SAME_PARTS = {"any_newer": 0, "same_major": 1, "same_minor": 2, "exact": 3}
_CMAKE_YEARS = {2003: 1998, 1989: 1990, 2018: 2017}  # the standards that CMake knows by another name


def closure(stored: Install, names: Sequence[str], onward: Callable[[Part], Sequence[str]]) -> list[str]:
    """The parts that can be reached from `names`, in a linker's order."""
    seen, todo = set(names), list(names)
    while todo:
        new = set(onward(stored.parts[todo.pop()])) - seen
        seen |= new
        todo += new
    return sorted(seen, key=stored.rank.__getitem__, reverse=True)


def package_files(stored: Install, project: str, names: list[str], copies: Collection[str]) -> dict[str, str]:
    """The text of each file, by its path from the prefix.

    `names` are the project's installed targets, and `copies` the other files, among which may be its own config file.
    """
    libraries = [name for name in names if stored.parts[name].is_linked]
    views = Views(stored)
    members = {project: views.together(libraries), **{f"{project}-{name}": [name] for name in libraries}}
    stored, version = views.install(), stored.versions[project]
    exported = closure(stored, names, lambda part: part.user_deps)[::-1]
    targets = [_cmake_target(stored, project, name) for name in exported]
    text = "".join(value for target in targets for value in target[2].values())
    toolkit = [(FOLDERS[key], quoting.cmake(path)) for key, path in stored.toolkit_folders.items()]
    toolkit = [(folder, path) for folder, path in toolkit if f"${{_{folder.variable}}}" in text]
    own = stored.packages.get(project, Package("", "same_major"))
    folder = stored.folders(own.folder or f"lib/cmake/{project}")
    up = _to_prefix(f"{folder}/")
    text = own_templates.render("package/config.cmake.j2", targets=targets, toolkit=toolkit, up=up)
    config = next((path for path in copies if os.path.dirname(path) == folder and CONFIG_FILE.search(path)), "")
    written = {f"{folder}/{name}": text for name in own.targets_files or ([] if config else [f"{project}Config.cmake"])}
    if numbers := re.match(r"[0-9]+(\.[0-9]+){0,3}", version):
        same = [*map(int, f"{numbers[0]}.0.0".split("."))][: _SAME_PARTS[own.compatibility]]
        text = own_templates.render("package/version.cmake.j2", version=numbers[0], same=same)
        stem = config.removesuffix(".cmake") or f"{folder}/{project}Config"
        written[f"{stem}{'-version' if stem.endswith('-config') else 'Version'}.cmake"] = text
    for package, parts in members.items():
        written[pkg_config_path(stored, package)] = _pkg_config(stored, package, version, parts)
    return written


def pkg_config_path(stored: Install, package: str) -> str:
    return stored.folders(f"lib/pkgconfig/{package}.pc")


def _to_prefix(path: str) -> str:
    """The way from an installed file's folder up to the prefix."""
    return "/".join([".."] * path.count("/"))


def _anchor(stored: Install, path: str) -> tuple[str, str]:
    """The variable that a path starts from, if any, and the rest of it."""
    if not path.startswith("/"):
        return "prefix", f"/{path}"
    for key, folder in stored.toolkit_folders.items():
        if folder and not folder.startswith(("/usr/lib", "/usr/include")) and f"{path}/".startswith(f"{folder}/"):
            return FOLDERS[key].variable, path[len(folder) :]
    return "", path


def _cmake_target(stored: Install, project: str, name: str) -> tuple[str, str, dict[str, str]]:
    """A target's CMake name, the command that declares it, and its properties, escaped but not in quotes."""

    def text(value: str, special: str = r"[;]|\$(?=<)") -> str:
        return quoting.cmake(re.sub(special, lambda found: _GENERATOR_ESCAPES[found[0]], value))[1:-1]

    def path(value: str) -> str:
        variable, rest = _anchor(stored, value)
        return f"${{_{variable}}}{text(rest)}" if variable else text(rest)

    def imported(target: str) -> str:
        namespace = stored.packages[project].namespace if project in stored.packages else f"{project}::"
        usual = re.sub(r"[^\w.:+-]", "_", namespace + target.replace("::", "_"), flags=re.ASCII)
        return stored.parts[target].export_name or usual

    def only_if(condition: str, flags: Sequence[str]) -> str:
        """As one option, since CMake drops a repeated one, such as the second --param."""
        return f"$<{condition}:SHELL:{text(_for_cmakes_shell(flags), '[>,;$]')}>"

    part = stored.parts[name]
    usage, own = part.usage or Usage(), imported(name)
    location = [path(file.destination) for file in part.products[:1]]
    links = [text(word) if word.startswith("-") else path(word) for word in part.link]
    if not part.is_linked:
        is_program = part.description.is_program
        command = f"add_executable({own} IMPORTED)" if is_program else f"add_library({own} MODULE IMPORTED)"
        return own, command, {"IMPORTED_LOCATION": location[0]}
    kind = "INTERFACE" if part.whole_archive or not location else _CMAKE_TYPES[part.description.product]
    # CMake drops some definitions, but passes them on as options. Others need a spelling for each compiler.
    awkward = [define for define in usage.defines if re.search(r"[#,\\$`]|^\w+\(", define)]
    for_host = [*usage.flags.get("host", ()), *(f"-D{define}" for define in awkward)]
    options = [only_if(f"$<COMPILE_LANGUAGE:{it.upper()}>", usage.flags[it]) for it in LANGUAGES if it in usage.flags]
    options += starmap(only_if, spellings(for_host).items())
    options += [f'SHELL:-include \\"{path(header)}\\"' for header in usage.force_includes]
    deps = [imported(dep) if dep in part.public_deps else f"$<LINK_ONLY:{imported(dep)}>" for dep in part.user_deps]
    whole = [f"-Wl,--whole-archive,{location[0]},--no-whole-archive"] if part.whole_archive else []
    features = [
        f"$<$<BOOL:${{CMAKE_{name.upper()}_COMPILER_LOADED}}>:{name}_std_{_cmake_year(std)}>"
        for std in usage.std
        for name in LANGUAGES
        if ("++" in std) != (name == C.name)
    ]
    link_flags = text(_for_cmakes_shell(part.link_flags), "[>,;$]").replace(PREFIX, "${_prefix}/")
    sonames = [os.path.basename(file.destination) for file in part.products[:2]]
    properties = {
        "IMPORTED_LOCATION": [] if kind == "INTERFACE" else location,
        "IMPORTED_SONAME": [text(sonames[-1 if len(part.products) > 2 else 0])] if kind == "SHARED" else [],
        "INTERFACE_INCLUDE_DIRECTORIES": [path(folder) for folder in usage.include_dirs],
        "INTERFACE_COMPILE_DEFINITIONS": [text(define) for define in usage.defines if define not in awkward],
        "INTERFACE_COMPILE_FEATURES": features,
        "INTERFACE_COMPILE_OPTIONS": options,
        "INTERFACE_LINK_OPTIONS": [
            *([f"$<HOST_LINK:SHELL:{link_flags}>"] if link_flags else ()),
            *(f"$<DEVICE_LINK:{flag}>" for flag in part.device_link_flags),
        ],
        "INTERFACE_LINK_LIBRARIES": [*whole, *links[: part.own_libs], *deps, *links[part.own_libs :]],
    }
    command = f"add_library({own} {kind} IMPORTED)"
    return own, command, {key: ";".join(values) for key, values in properties.items() if values}


def _for_cmakes_shell(flags: Sequence[str]) -> str:
    """CMake takes a backslash for an escape even in single quotes."""
    return shlex.join(flags).replace("\\", "\\\\")


def _cmake_year(standard: str) -> str:
    year = standards.year(standard)
    return str(_CMAKE_YEARS.get(year, year))[2:]


def _pkg_config(stored: Install, package: str, version: str, names: list[str]) -> str:
    """The text of a .pc file. A static library's deps go in Libs, not Libs.private, as it cannot link without them."""

    def text(value: str) -> str:
        return re.sub(r"""([\s\\"'#{])""", r"\\\1", value)

    def path(value: str) -> str:
        variable, rest = _anchor(stored, value)
        return f"${{{variable}}}{text(rest)}" if variable else text(rest)

    cflags: dict[str, None] = {}
    for name in closure(stored, names, lambda part: part.public_deps):
        usage = stored.parts[name].usage or Usage()
        cflags |= dict.fromkeys(f"-I{path(folder)}" for folder in usage.include_dirs)
        cflags |= dict.fromkeys(f"-D{text(define)}" for define in usage.defines)
        cflags |= dict.fromkeys(f"-include {path(header)}" for header in usage.force_includes)
        # Not every compiler takes -pthread, which for a compile means only this.
        if flags := ["-D_REENTRANT" if each == "-pthread" else text(each) for each in usage.flags.get("host", ())]:
            cflags[" ".join(flags)] = None  # together, as a word may belong to the one before it
    first, last, for_device_link = list[tuple[str, ...]](), list[tuple[str, ...]](), dict[str, None]()
    for name in closure(stored, names, lambda part: part.user_deps):
        part = stored.parts[name]
        if part.whole_archive:
            first.append((f"-Wl,--whole-archive,{path(part.products[0].destination)},--no-whole-archive",))
        elif part.description.is_shared_library:
            folder, file = os.path.split(part.products[-1].destination)
            first.append((f"-L{path(folder)}", f"-l{text(file[3:-3] if file.startswith('lib') else f':{file}')}"))
        else:  # by its path, as -l would take a shared library of the same name
            first.append(tuple(path(file.destination) for file in part.products))
        links = tuple(text(word) if word.startswith("-") else path(word) for word in part.link)
        flags_for_link = tuple(text(flag).replace(PREFIX, "${prefix}/") for flag in part.link_flags)
        first.append(links[: part.own_libs])
        last += (flags_for_link, links[part.own_libs :])
        for_device_link |= dict.fromkeys(part.device_link_flags)
    words = [word for group in reversed(dict.fromkeys(reversed(first + last))) for word in group]
    libs = ["-lpthread" if word == "-pthread" else word for word in words]
    used = " ".join([*cflags, *libs])
    toolkit = [(FOLDERS[key].variable, text(folder)) for key, folder in stored.toolkit_folders.items()]
    return own_templates.render(
        "package/library.pc.j2",
        name=package,
        version=text("".join(version.split())) or "0",
        toolkit=[(variable, folder) for variable, folder in toolkit if f"${{{variable}}}" in used],
        up=_to_prefix(pkg_config_path(stored, package)),
        folders={name: text(stored.folders(name)) for name in ("lib", "include")},
        for_device_link=for_device_link,
        cflags=_joined(cflags),
        libs=_joined(libs),
    )


def _joined(flags: Iterable[str]) -> str:
    """pkgconf drops an option that comes again. So such a one is made one word with its value."""
    text = " ".join(flags)
    for option, start in AS_ONE_WORD.items():
        found = re.compile(rf"(?<!\S){option} ")
        text = found.sub(start, text) if len(found.findall(text)) > 1 else text
    return text
