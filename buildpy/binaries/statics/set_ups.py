"""Finds the set-ups of an object that other objects' launches may count on, and its launches that count on theirs."""

from collections.abc import Set

from buildpy.binaries.statics.marks import Sized
from buildpy.binaries.statics.ties import Ties, allowed, launched, set_up
from buildpy.binaries.statics.visits import Visit


class SetUps:
    def __init__(self, ties: Ties, roots: list[Visit], handed_out: Set[str]) -> None:
        """`handed_out` are the kernels that it gives to other sources' functions."""
        self._symbols, self._handed_out = ties.symbols, handed_out
        self._calls = {root: ties.gates.below(root) for root in roots}
        self._all, self.needed = set_up(ties.gates.everything), allowed(ties.gates.everything)
        self._inits = {root: set_up(events) - launched(events) for root, events in self._calls.items()}
        self.for_later = set[str]().union(*self._inits.values())

    def with_launchers(self) -> dict[str, list[str]]:
        """To hand a kernel out may mean anything, so that counts only in a call that does not launch it."""
        meant = self._all.difference(self._handed_out) | self.for_later
        found = {name: self._symbols.launchers_of(name) if name in meant else [] for name in sorted(self._all)}
        # No host code leads from a variable to the kernels that read it. An inline upload is for those beside it.
        for name in self.for_later & self._symbols.device_variables:
            if any(map(self._symbols.is_inline, found[name])):
                found[name] += sorted(set[str]().union(*map(launched, self._calls.values())))
        return found

    def relying(self) -> set[str]:
        """The kernels that a call launches with shared memory and no set-up, though the source has no init for them.

        An inline function that nothing here calls is no init: an explicit instantiation brings those unasked.
        """
        inits = (kernels for root, kernels in self._inits.items() if not self._symbols.is_inline(root.name))
        bare = (launched(events) - set_up(events) for events in self._calls.values() if Sized() in events)
        return self.needed.intersection(set[str]().union(*bare)).difference(*inits)
