"""Works out the archs that a source is compiled for, from the request and the source's selectors."""

from collections.abc import Collection, Sequence

from msgspec import Struct
from msgspec.structs import replace

from buildpy.gpu.arch import SUFFIXES, Amd, Arch, Nvidia, in_family, machine_code_runs, normalize, runs_on
from buildpy.gpu.selector import NvidiaSelector, Selector, covered


class Narrowed(Struct, frozen=True):
    archs: tuple[Arch, ...]
    # The GPUs that each list ruled out: one entry for each `archs`, each `exclude_archs`, and last `tuned_for`.
    lost: tuple[tuple[Arch, ...], ...]


def narrow(
    requested: Sequence[Arch],
    only: Sequence[tuple[Selector, ...]],
    excluded: Sequence[tuple[Selector, ...]],
    tuned: Sequence[Arch],
    supported: Collection[int],
) -> Narrowed:
    """`supported` holds the NVIDIA GPUs that the compiler knows."""
    lost: list[list[Arch]] = [[] for _ in range(len(only) + len(excluded) + 1)]
    kept: list[Arch] = []
    for wanted in requested:
        gpus = _members(wanted, supported)
        results = []
        for gpu in gpus:
            refusals = [not covered(gpu, each) for each in only] + [covered(gpu, e, wholly=False) for e in excluded]
            code = None if any(refusals) else _code_for(gpu, only, tuned, supported)
            if code is None:
                lost[refusals.index(True) if any(refusals) else -1].append(gpu)
            else:
                results.append(code)
        kept += [wanted] if results == gpus else results
    return Narrowed(normalize(kept), tuple(tuple(each) for each in lost))


def _members(arch: Arch, supported: Collection[int]) -> list[Arch]:
    if isinstance(arch, Nvidia) and arch.suffix == "f":
        return [replace(arch, number=gpu) for gpu in sorted({arch.number, *supported}) if in_family(gpu, arch.number)]
    return [arch]


def _code_for(
    gpu: Arch, only: Sequence[tuple[Selector, ...]], tuned: Sequence[Arch], supported: Collection[int]
) -> Arch | None:
    fitting = [entry for entry in tuned if runs_on(entry, gpu)]
    if tuned and not fitting:
        return None
    if isinstance(gpu, Amd):
        return gpu
    named = [s.suffix for each in only for s in each if isinstance(s, NvidiaSelector) and s.covers(gpu)]
    number, suffix = gpu.number, max([gpu.suffix, *named], key=SUFFIXES.index)
    entries = [entry for entry in fitting if isinstance(entry, Nvidia)]
    best = max(entries, key=lambda entry: (entry.number, SUFFIXES.index(entry.suffix)), default=None)
    # A source whose selector names `a` has no code for any other GPU, so it cannot move to a lower entry.
    if best and best.number in supported and "a" not in named:
        by_machine_code = best.real and machine_code_runs(best, gpu)
        if best.ptx and (by_machine_code or not any(named)):
            return Nvidia(best.number, max([best.suffix, *named], key=SUFFIXES.index), best.real and gpu.real, True)
        if by_machine_code:
            number, suffix = best.number, max([best.suffix, *named], key=SUFFIXES.index)
    # Drop the PTX if a selector added the suffix a, as such PTX runs on no later GPU. An explicit 90a+ptx keeps it.
    is_useless = suffix == "a" and gpu.suffix != "a" and gpu.real
    return Nvidia(number, suffix, gpu.real, gpu.ptx and not is_useless)
