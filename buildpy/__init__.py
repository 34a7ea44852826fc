"""buildpy builds CUDA and HIP code from YAML recipes."""

from __future__ import annotations

from buildpy.errors import BuildError, UserError

TYPE_CHECKING = False  # importing typing would slow every start
if TYPE_CHECKING:
    import os
    from collections.abc import Iterable, Mapping
    from typing import Any

    from buildpy.builddir.plan import Plan

__version__ = "0.2.0"
__all__ = ["BuildError", "UserError", "build", "configure", "load", "load_inline"]


def configure(
    source: str | os.PathLike[str],
    build_dir: str | os.PathLike[str],
    *,
    archs: str | Iterable[str | int] | None = None,
    dtypes: str | Iterable[str] | None = None,
    options: Mapping[str, object] | None = None,
    build_type: str | None = None,
    preset: str | None = None,
    nvcc: str | None = None,
    hipcc: str | None = None,
    cxx: str | None = None,
    cc: str | None = None,
    sysroot: str | os.PathLike[str] | None = None,
    cuda_target: str | os.PathLike[str] | None = None,
    emulator: str | None = None,
    compiler_launcher: str | None = None,
    prefix: str | None = None,
    memory: str | int | None = None,
    fetch: bool = False,
    strict: bool | None = None,
    fresh: bool = False,
    unity: bool | None = None,
    timings: str | os.PathLike[str] | Iterable[str | os.PathLike[str]] = (),
) -> Plan:
    """Do what `buildpy configure` does, and return the plan. A mistake in a recipe or an argument raises UserError."""
    import os

    from buildpy.builddir.settings import as_text
    from buildpy.configuring.pipeline import configure_folder
    from buildpy.settings.request import Request
    from buildpy.system.size import size_as_text

    request = Request(
        source=as_text(source),
        archs=None if archs is None else as_text(archs),
        dtypes=None if dtypes is None else as_text(dtypes),
        defines=[f"{name}={as_text(value)}" for name, value in (options or {}).items()],
        build_type=build_type,
        preset=preset,
        nvcc=nvcc,
        hipcc=hipcc,
        cxx=cxx,
        cc=cc,
        sysroot=None if sysroot is None else as_text(sysroot),
        cuda_target=None if cuda_target is None else as_text(cuda_target),
        emulator=emulator,
        compiler_launcher=compiler_launcher,
        prefix=prefix,
        memory=size_as_text(memory),
        fetch=fetch,
        strict=strict,
        fresh=fresh,
        unity=unity,
        timings=[os.fspath(each) for each in ([timings] if isinstance(timings, str | os.PathLike) else timings)],
        is_by_user=True,
    )
    return configure_folder(as_text(build_dir), request).planned.plan


def build(
    build_dir: str | os.PathLike[str],
    targets: str | Iterable[str] = (),
    *,
    jobs: int | None = None,
    memory: str | int | None = None,
    verbose: bool = False,
) -> None:
    """Do what `buildpy build` does, from any thread. A failure raises BuildError, with the compiler's message.

    `memory` is a size such as "8G", or a number of bytes. `verbose` prints the progress.
    """
    import os

    from buildpy.python import job

    names = [targets] if isinstance(targets, str) else list(targets)
    job.run(job.Job(build_dir=os.fspath(build_dir), targets=names, **job.budget(jobs, memory)), show=verbose)


def load(
    source: str | os.PathLike[str],
    target: str,
    *,
    archs: str | Iterable[str | int] | None = None,
    dtypes: str | Iterable[str] | None = None,
    options: Mapping[str, object] | None = None,
    build_type: str | None = None,
    jobs: int | None = None,
    memory: str | int | None = None,
    verbose: bool = False,
) -> Any:
    """Build a target of the project in `source`, in the user's cache, and return its module or its ctypes.CDLL.

    Only what has changed is compiled, once for all the processes that ask. A failure raises BuildError.
    """
    import os

    from buildpy.builddir.settings import as_text
    from buildpy.python import job, load

    request = {
        "source": os.path.realpath(source),
        "archs": None if archs is None else as_text(archs),
        "dtypes": None if dtypes is None else as_text(dtypes),
        "defines": sorted(f"{name}={as_text(value)}" for name, value in (options or {}).items()),
        "build_type": build_type,
    }
    return load.load(request, target, job.budget(jobs, memory), show=verbose)


def load_inline(
    name: str,
    sources: Mapping[str, str],
    *,
    archs: str | Iterable[str | int] | None = None,
    build_type: str | None = None,
    jobs: int | None = None,
    memory: str | int | None = None,
    verbose: bool = False,
    **keys: Any,
) -> Any:
    """As `load`, for sources in strings, by their file names. `keys` are those of a target, such as `deps`."""
    from buildpy.python.load import write_inline

    folder = write_inline(name, sources, keys)
    return load(folder, name, archs=archs, build_type=build_type, jobs=jobs, memory=memory, verbose=verbose)
