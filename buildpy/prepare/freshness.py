"""Tells whether a configured folder is up to date, and tells ninja so. Light to import: ninja may ask on every run."""

import os

from buildpy.prepare.listing import EDITION, NAME, Inputs
from buildpy.store import files
from buildpy.store.layout import Layout


def is_current(layout: Layout) -> bool:
    inputs = files.load_cache(layout.state(NAME), Inputs)
    return inputs is not None and inputs.edition == EDITION and not inputs.changed(layout.out)


def mark_current(layout: Layout, *, tell_log: bool) -> None:
    """Putting build.ninja in place changes its folder, which may be watched; so it is touched afterwards."""
    os.utime(layout.manifest)
    log = f"{layout.out}/.ninja_log"
    if tell_log and os.path.isfile(log):
        # ninja trusts its log over the file. `ninja -t restat` would do this, but a newer ninja deletes an older log.
        with open(log, "a", encoding="utf-8") as file:
            file.write(f"0\t0\t{os.stat(layout.manifest).st_mtime_ns}\tbuild.ninja\t0\n")
