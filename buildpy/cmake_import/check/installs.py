"""Compares what is installed: as the rules say, as it lies in the prefix, and as a user of the package finds it."""

import os
import re
import stat
from collections.abc import Iterator
from glob import escape, glob

import msgspec

from buildpy import own_templates
from buildpy.builddir import files, install
from buildpy.cmake_import import installs
from buildpy.cmake_import.check import generated, packages
from buildpy.cmake_import.check.building import Builds
from buildpy.cmake_import.check.sides import Comparison, Sides, describe_differences
from buildpy.cmake_import.cmake import installed
from buildpy.install.installer import destinations
from buildpy.ninja.program import ninja_program
from buildpy.ninja.quoting import split


def _stored(sides: Sides) -> install.Install:
    return msgspec.json.decode(sides.results.generated[sides.place.state(install.NAME)], type=install.Install)


def _brought(stored: install.Install) -> set[str]:
    """The libraries that buildpy installs because others need them."""
    parts = stored.parts.values()
    needed = (file for part in parts for file in (*part.needed_to_run, *part.needed_to_link))
    return {
        file.destination
        for file in (*needed, *(each for part in parts if not part.component for each in part.products))
    }


def as_planned(sides: Sides) -> Comparison:
    result, stored, cmakes = Comparison("installed file"), _stored(sides), installed.read(sides.model)
    theirs = {file.destination: file for file in (*(file for _, file in cmakes.of_targets), *cmakes.copied)}
    ours, built = destinations(stored), {file.destination for _, file in cmakes.of_targets}
    for name in sorted(theirs.keys() | (ours.keys() - _brought(stored))):
        if name in theirs and name in ours:
            first, second = theirs[name], ours[name]
            facts = (_link_or_mode(first.link, first.mode), _link_or_mode(second.link, second.mode))
            is_of_target = (
                second.link
                and not first.link
                and (name in built or (first.source and not os.path.lexists(first.source)))
            )
            result.add(name, () if is_of_target else describe_differences(*facts))
        else:
            result.add(name, [f"only {'CMake' if name in theirs else 'buildpy'} installs it"])
    folders = {name for part in stored.parts.values() for name in part.folders}
    for name in (each.destination for each in installs.empty_folders(sides.model, cmakes)):
        result.add(name, ["only CMake makes this folder"] * (name not in folders))
    for name, file in installs.packages(cmakes.other_files).items():
        if file.is_written_anew:
            result.add(f"the package {name}", ["only CMake installs it"] * (name not in stored.versions))
    return result


def as_exported(sides: Sides) -> Comparison:
    return packages.compare(sides, _stored(sides))


def _link_or_mode(link: str, mode: int | None) -> list[str]:
    return [f"a link to {link}"] if link else [] if mode is None else [f"the mode {mode:03o}"]


def as_installed(sides: Sides, builds: Builds, cmake: str, work: str) -> list[Comparison]:
    result, stored, cmakes = Comparison("prefix file"), _stored(sides), installed.read(sides.model)
    first, second = f"{work}/by-cmake", f"{work}/by-buildpy"
    outcomes = {"CMake": builds.run(cmake, "--install", sides.model.build, DESTDIR=first)}
    outcomes |= {"buildpy": builds.buildpy("install", "--no-build", DESTDIR=second)} if stored.parts else {}
    for who, (is_done, said) in outcomes.items():
        if not is_done:
            result.add("the install", [f"{who}'s failed: {' '.join(said.split()[-40:])}"])
    theirs, ours = _tree(first), _tree(second)
    prefix = sides.prefix.rstrip("/")
    left_out = {file.destination for file in cmakes.other_files} - {file.destination for file in cmakes.copied}
    planned = destinations(stored).keys() - _brought(stored)
    for path in sorted(theirs.keys() | ours.keys()):
        name = path.removeprefix(f"{prefix}/")
        if name in left_out or (path not in theirs and name not in planned):
            continue
        if path in theirs and path in ours:
            result.add(name, _differences(first + path, second + path, theirs[path], ours[path], sides))
        else:
            result.add(name, [f"only {'CMake' if path in theirs else 'buildpy'} has installed it"])
    for name in (each.destination for each in installs.empty_folders(sides.model, cmakes)):
        result.add(name, ["only CMake has made it"] * (not os.path.isdir(second + os.path.join(prefix, name))))
    users = Comparison("package")
    for name, config in installs.packages(cmakes.other_files).items():
        folders = (f"{root}{prefix}/{os.path.dirname(config.destination)}" for root in (first, second))
        got = (_as_a_user(name, folder, f"{work}/user-{at}", builds, cmake, sides) for at, folder in enumerate(folders))
        theirs_found, ours_found = got
        # buildpy's package also has a target for each private dep.
        shared = (
            it for it in ours_found if it in theirs_found or f"the target {it.partition(' with -D')[0]}" in theirs_found
        )
        users.add(name, describe_differences(theirs_found, shared, "gives"))
    return [result, users]


def _tree(root: str) -> dict[str, str]:
    """Each file and link below a folder, with its mode or with what it holds."""
    found = {}
    for folder, below, names in os.walk(root):
        for path in (f"{folder}/{name}" for name in (*names, *below)):
            mode = os.lstat(path).st_mode
            if not stat.S_ISDIR(mode):
                found[path[len(root) :]] = _link_or_mode(os.readlink(path) if stat.S_ISLNK(mode) else "", mode & 0o777)[
                    0
                ]
    return found


def _differences(theirs: str, ours: str, their_kind: str, our_kind: str, sides: Sides) -> Iterator[str]:
    data = b"" if os.path.islink(theirs) or os.path.islink(ours) else files.read(theirs)
    is_built = data.startswith((b"\x7fELF", b"!<arch>"))  # these were compared where they were built
    # Distributions do not agree on whether a shared library may be run.
    if not (is_built and ".so" in theirs and {their_kind, our_kind} == {"the mode 644", "the mode 755"}):
        yield from describe_differences([their_kind], [our_kind])
    if data and not is_built and not theirs.endswith(".pc"):
        yield from generated.differences(data, files.read(ours), theirs, sides)


def _as_a_user(package: str, folder: str, work: str, builds: Builds, cmake: str, sides: Sides) -> list[str]:
    """What a project gets from a package: variables, functions, targets and their macros, and which of them link."""
    model, work = sides.model, f"{work}-{package}"
    languages = ["C", "CXX", *(each for each in ("CUDA", "HIP") if each in model.compiler_ids)]
    exported = {
        name for each in model.trace.properties.values() for name in re.findall(r"\w+", each["EXPORT_PROPERTIES"])
    }
    text = own_templates.render(
        "package/user.cmake.j2", package=package, languages=languages, exported=sorted(exported)
    )
    files.write(f"{work}/CMakeLists.txt", os.fsencode(text))
    kept = re.compile(
        r"CMAKE_(\w+_COMPILER(_ROCM_ROOT)?|PREFIX_PATH|\w+_ARCHITECTURES|EXE_LINKER_FLAGS)|HIP_PLATFORM"
    ).fullmatch
    given = [f"-D{name}={value}" for name, value in model.cache.items() if kept(name) and value]
    given += [f"-D{package}_DIR={folder}", f"-DCMAKE_MAKE_PROGRAM={ninja_program()}"]
    if not builds.run(cmake, "-GNinja", "-S", work, "-B", f"{work}/out", *given)[0]:
        return ["a package that cannot be used"]
    builds.run(ninja_program(), "-C", f"{work}/out", "-k0")
    found = os.fsdecode(files.read(f"{work}/out/found.txt")).splitlines()
    targets = [line.removeprefix("the target ") for line in found if line.startswith("the target ")]
    commands = glob(f"{escape(work)}/out/compile_commands.json")
    for entry in (each for path in commands for each in msgspec.json.decode(files.read(path))):
        number = int(re.findall(r"user_(\d+)\.dir", entry["command"])[0])
        found += [f"{targets[number]} with {word}" for word in split(entry["command"]) if word.startswith("-D")]
        found.append(f"{targets[number]} with the source {os.path.basename(entry['file'])}")
        found += [f"{targets[number]}, which links"] * os.path.isfile(f"{work}/out/user_{number}")
    return found
