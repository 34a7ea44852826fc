"""Finds how much memory the machine, or its container, allows."""

import os


def available(root: str = "") -> int:
    """The machine's memory, or the lowest limit of this process's cgroups."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for line in _text(f"{root}/proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        mount, name = ("/memory", "memory.limit_in_bytes") if controllers else ("", "memory.max")
        # A container often sees its own group as the root, under a path that names the host's.
        parts = path.rstrip("/").split("/")
        for depth in range(1, len(parts) + 1):
            value = _text(f"{root}/sys/fs/cgroup{mount}{'/'.join(parts[:depth])}/{name}").strip()
            if value.isdigit():
                limits.append(int(value))
    return min(limits)


def _text(path: str) -> str:
    try:
        with open(path, encoding="utf-8") as file:
            return file.read()
    except OSError:
        return ""
