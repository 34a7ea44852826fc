"""Prints benchmark results, alone, ranked, or compared with earlier ones."""

from math import hypot

from msgspec.structs import replace
from rich.console import Console
from rich.table import Table
from rich.text import Text

from buildpy.builddir.results import Benchmarks, Measurement
from buildpy.errors import some
from buildpy.testing.ranking import rankings


def _by_name(results: Benchmarks) -> dict[str, Measurement]:
    return {f"{each.name}: {one.name}": one for each in results.benchmarks for one in each.measurements}


def duration(seconds: float) -> str:
    scale, unit = next((pair for pair in ((1, "s"), (1e-3, "ms"), (1e-6, "us")) if seconds >= pair[0]), (1e-9, "ns"))
    return f"{seconds / scale:.2f} {unit}"


def _print(titles: list[str], rows: list[list[str]]) -> None:
    table = Table(*titles, box=None)
    for row in rows:
        table.add_row(*map(Text, row))
    console = Console()
    (console if console.is_terminal else Console(width=500)).print(table)


def show(results: Benchmarks) -> None:
    rows = [[name, duration(one.seconds), f"{one.noise:.1%}"] for name, one in _by_name(results).items()]
    _print(["Benchmark", "Time", "Noise"], rows)


def show_ranked(results: Benchmarks) -> None:
    for name, places in rankings(results).items():
        print(f"\n{name}".rstrip(" "), end="\n" if name else "")
        rows = []
        for each in places:
            own, figures = each.measurement, (each.benchmark.registers, each.benchmark.spill_bytes)
            known = ["", ""] if figures[0] is None else [str(figures[0]), f"{figures[1]} B" if figures[1] else "0"]
            timed = [duration(own.seconds), f"{each.ratio:.2f}x", f"{own.noise:.1%}"]
            rows.append([str(each.rank), each.benchmark.name, *timed, *known, each.remark])
        _print(["", "Variant", "Time", "Ratio", "Noise", "Registers", "Spills", ""], rows)
    if results.unmeasured:
        print("\nNot ranked:\n" + "".join(f"  {name} {why}\n" for name, why in results.unmeasured.items()), end="")


def compare(old: Benchmarks, new: Benchmarks, threshold: float) -> bool:
    """Print a table. Returns whether something could be compared, and nothing is slower."""
    before, after = _by_name(old), _by_name(new)
    rows, verdicts = [], []
    for name, now in after.items():
        then = before.get(name)
        if not then or not then.seconds:
            rows.append([name, "", duration(now.seconds), "", "", "new"])
            continue
        change, noise = now.seconds / then.seconds - 1, hypot(now.noise, then.noise)
        verdicts.append("same" if abs(change) <= max(threshold, noise) else "SLOWER" if change > 0 else "faster")
        rows.append(
            [name, duration(then.seconds), duration(now.seconds), f"{change:+.1%}", f"{noise:.1%}", verdicts[-1]]
        )
    rows += [
        [name, duration(then.seconds), "", "", "", "not run"] for name, then in before.items() if name not in after
    ]
    _print(["Benchmark", "Old", "New", "Change", "Noise", "Verdict"], rows)
    if old.gpu and new.gpu and old.gpu != new.gpu:
        print(f"error: the old results are from {old.gpu}, and these from {new.gpu}, so they cannot be compared")
        return False
    print(
        f"{verdicts.count('SLOWER')} slower, of {len(verdicts)} compared"
        if verdicts
        else "error: nothing could be compared"
    )
    return bool(verdicts) and "SLOWER" not in verdicts


def renewed(old: Benchmarks, new: Benchmarks) -> Benchmarks | None:
    """What may replace a baseline: the new results, and each old one that was not measured again.

    None if the two are of different builds, so that one file cannot hold both.
    """
    measured = _by_name(new)
    if not (left := [name for name in _by_name(old) if name not in measured]):
        return new
    if (old.archs, old.build_type) != (new.archs, new.build_type):
        print(f"The baseline stays, as it is of another build and has {some(left, 3)}")
        return None
    print(f"The baseline keeps its results for {some(left, 3)}")
    merged = {each.name: each for each in (*old.benchmarks, *new.benchmarks)}
    for each in old.benchmarks:
        if (now := merged[each.name]) is not each:
            kept = [one for one in each.measurements if f"{each.name}: {one.name}" not in measured]
            merged[each.name] = replace(now, measurements=now.measurements + kept)
    unmeasured = {name: why for name, why in new.unmeasured.items() if name not in merged}
    return replace(new, gpu=new.gpu or old.gpu, benchmarks=list(merged.values()), unmeasured=unmeasured)
