"""Judges a source together with the other sources whose functions it calls while it sets a kernel up or chooses one.

Their objects are joined, so that a flag or a cache in util.cpp is found as one in a header is. Only a link knows those
sources, and by then no variable can be copied.
"""

from collections.abc import Callable, Collection, Sequence

from msgspec.structs import replace

from buildpy.binaries.elf import Elf
from buildpy.binaries.kernel_users import KernelUsers
from buildpy.binaries.statics import verdicts
from buildpy.binaries.statics.symbols import Symbols, all_variables, guarded_by, shared_variables
from buildpy.binaries.statics.trace import NotFollowedError, Trace
from buildpy.binaries.statics.verdicts import Images, Source
from buildpy.builddir.mixed_archs import Launchers, Static

MAX_SOURCES = 20


class Joiner:
    def __init__(self, homes: Callable[[str], Sequence[Source]], *, with_variants: bool) -> None:
        """`homes` gives the sources of the link that define a function."""
        self._homes, self._with_variants = homes, with_variants

    def statics(
        self, own: Sequence[Source], report: Launchers, helpers: Collection[str], images: Images
    ) -> dict[str, Static]:
        """An object's tied variables, with those that the sources of some helpers keep for it."""
        found = dict(report.statics)
        for source in own:
            try:
                tied = self._tied(source, helpers, report.registration, images)
            except NotFollowedError as error:
                tied = dict.fromkeys(helpers, Static(is_copied=False, kernels=[], why=str(error)))
            guards = {name: tied[guarded_by(name)] for name in found if guarded_by(name) in tied}
            for name, new in (tied | guards).items():
                old = report.statics.get(name, replace(new, is_copied=False))
                found[name] = replace(new, is_copied=old.is_copied and new.is_copied, is_hidden=old.is_hidden)
        return found

    def _tied(self, source: Source, asked: Collection[str], registration: str, images: Images) -> dict[str, Static]:
        tied, sources = dict[str, Static](), [source]
        while new := [
            it for it in dict.fromkeys(it for each in asked for it in self._homes(each)) if it not in sources
        ]:
            if len(sources := [*sources, *new]) > MAX_SOURCES:
                raise NotFollowedError(f"it leads through more than {MAX_SOURCES} sources")
            tied, asked = self._follow(sources, registration, images)
        return tied

    def _follow(self, sources: list[Source], registration: str, images: Images) -> tuple[dict[str, Static], list[str]]:
        objects, texts = zip(*(each.lowered() for each in sources), strict=True)
        is_judged = verdicts.judged_in(sources[0])
        own = Symbols(objects[0], registration, images, is_judged)
        # A source that the program has once shares even its private variables among all its callers.
        others = {name for each in objects[1:] for name in all_variables(KernelUsers(Elf(each), registration))}

        def shared(users: KernelUsers) -> set[str]:
            return {*shared_variables(users), *others, *own.shared}

        symbols = Symbols(sources[0].joined(objects), registration, images, is_judged, shared)
        found = verdicts.follow(
            Trace(symbols, verdicts.functions_in(texts, symbols), own), is_variant=self._with_variants
        )
        repeated = (it for each in found.tied.values() for it in each.repeats)
        tied = {name: each for name, each in found.tied.items() if name == guarded_by(name)}
        return tied, [*found.helpers, *found.takers, *repeated]
