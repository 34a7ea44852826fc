"""Lists the CMake calls that the import does not carry over, for its closing notes."""

import os
from collections.abc import Container

from buildpy.cmake_import.cmake.file_api import Model
from buildpy.cmake_import.cmake.trace import Event
from buildpy.cmake_import.draft import Notes
from buildpy.graph.unit import CMAKE_OPTIMIZATION

_OF_DISCOVERY = ("EXTRA_ARGS", "PROPERTIES", "TEST_FILTER", "WORKING_DIRECTORY")


def add_notes(model: Model, carried: Container[Event], notes: Notes) -> None:
    for event in model.trace.events:
        if not event.is_own or event in carried or model.download_of(event.folder):
            continue
        place, command, words = model.place(event), event.command, event.words
        if command == "execute_process":
            notes.add(place, "execute_process; what it gave is fixed", os.path.basename(event.after("COMMAND")))
        elif command.startswith(("check_", "try_")):
            notes.add(place, "checks of the compiler or the system; their results are fixed")
        elif command == "externalproject_add":
            notes.add(place, "ExternalProject_Add; write an `external`", words[0])
        elif command == "file" and words[0] in ("DOWNLOAD", "CREATE_LINK", "ARCHIVE_EXTRACT"):
            notes.add(place, f"file({words[0]}); write a `command`")
        elif command == "gtest_discover_tests" and any(word in _OF_DISCOVERY for word in words):
            notes.add(place, "the settings of gtest_discover_tests; give it `args`, `env` or `workdir`", words[0])
    if model.build_type not in CMAKE_OPTIMIZATION:
        subject = f"the build type {model.build_type}" if model.build_type else "having no build type"
        notes.add(subject, "release, the default, adds -O3 -DNDEBUG; --build-type debug keeps assertions")
