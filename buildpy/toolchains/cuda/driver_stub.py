"""Makes a stub of the GPU driver's library to link with, for a toolkit that has none, such as that of the wheels."""

import re
from hashlib import sha256

from buildpy.builddir import files, owned
from buildpy.builddir.layout import cache_dir
from buildpy.staleness import tracked
from buildpy.system import probe
from buildpy.toolchains.host.compiler import HostCxx

_SONAME = "libcuda.so.1"
_ENDING = "/made/stubs/libcuda.so"


def is_stub(path: str) -> bool:
    return path.endswith(_ENDING)


def provide(include_dir: str, host: HostCxx) -> str | None:
    """The path of a stub with every function that the driver's headers name. It is kept in the user's cache."""
    headers = tracked.matching(include_dir, "cuda.h") + tracked.matching(include_dir, "cuda[EGPV]*.h")
    for path in headers:
        tracked.depend_on(path)
    text = "".join(files.read(path).decode("latin-1") for path in headers)
    names = set(re.findall(r"\bcu[A-Z]\w*", text))
    # These macros add a suffix where each thread has its own default stream.
    names |= {f"{name}_{suffix.lower()}" for suffix, name in re.findall(r"__CUDA_API_(PTDS|PTSZ)\((cu\w+)\)", text)}
    source = "".join(f"int {name}(void) {{ return 34; }}\n" for name in sorted(names))  # CUDA_ERROR_STUB_LIBRARY
    path = f"{cache_dir()}/driver/{sha256(f'{host.cpu}{source}'.encode()).hexdigest()[:24]}{_ENDING}"
    try:
        with files.locked(f"{cache_dir()}/driver"), owned.scratch() as work, tracked.recording(but_for=work):
            if names and not files.signature(path):
                files.write(f"{work}/stub.c", source.encode())
                flags = ["-x", "c", "-shared", "-fPIC", "-nostdlib", f"-Wl,-soname,{_SONAME}"]
                if probe.run([host.path, *host.machine.flags, *flags, f"{work}/stub.c", "-o", f"{work}/stub"])[0]:
                    files.write(path, files.read(f"{work}/stub"))
    except OSError:  # a home folder may be read-only
        pass
    return path if tracked.is_file(path) else None
