"""The hooks by which pip, uv and `python -m build` make a wheel, an sdist or an editable install of a project."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

from buildpy.builddir import files, owned
from buildpy.errors import BuildError, UserError
from buildpy.python import archives, editable, wheel
from buildpy.python.building import built
from buildpy.python.pyproject import Given, Project
from buildpy.python.sources import sdist_files

__all__ = [
    "build_editable",
    "build_sdist",
    "build_wheel",
    "prepare_metadata_for_build_editable",
    "prepare_metadata_for_build_wheel",
]


def prepare_metadata_for_build_wheel(
    metadata_directory: str, config_settings: Mapping[str, Given] | None = None
) -> str:
    with _project(config_settings) as project:
        for name, data in archives.dist_info(project).items():
            with owned.granted(path := os.path.join(metadata_directory, name)):
                files.write(path, data)
        return f"{project.stem}.dist-info"


prepare_metadata_for_build_editable = prepare_metadata_for_build_wheel


def build_sdist(sdist_directory: str, config_settings: Mapping[str, Given] | None = None) -> str:
    with _project(config_settings) as project:
        return archives.write_sdist(sdist_directory, project, sdist_files(project))


def build_wheel(
    wheel_directory: str, config_settings: Mapping[str, Given] | None = None, metadata_directory: str | None = None
) -> str:
    with _project(config_settings) as project, owned.scratch() as work, ExitStack() as stack:
        # Inside the project, the commands are the same wherever that lies: so are the bytes, and a cache hits.
        kept, is_writable = project.settings.build_dir, os.access(project.root, os.W_OK)
        folder = kept or stack.enter_context(owned.scratch(project.root if is_writable else work, ".buildpy-wheel-"))
        with built(project, folder, is_kept=bool(kept)) as result:
            contents = wheel.contents(project, result, work)
            return archives.write_wheel(wheel_directory, project, wheel.tag(result), contents)


def build_editable(
    wheel_directory: str, config_settings: Mapping[str, Given] | None = None, metadata_directory: str | None = None
) -> str:
    with (
        _project(config_settings) as project,
        built(project, project.settings.build_dir or ".", is_kept=True) as result,
    ):
        return archives.write_wheel(wheel_directory, project, wheel.tag(result), editable.contents(project, result))


@contextmanager
def _project(config_settings: Mapping[str, Given] | None) -> Iterator[Project]:
    """Open the project for a hook. Errors become an exit, as pip would show an exception's traceback."""
    try:
        yield Project(os.getcwd(), config_settings or {})
    except BuildError:
        sys.exit(1)  # its output has been shown
    except UserError as error:
        sys.exit(str(error))
    except OSError as error:
        sys.exit(f"error: {error}")
