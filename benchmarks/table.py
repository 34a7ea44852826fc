"""The results, as Markdown."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

HEAD = "| Work | buildpy | Beside | Ratio | Goal | |\n|---|--:|---|---|---|---|"


@dataclass
class Row:
    work: str
    ours: str
    beside: str = ""
    ratio: str = ""
    goal: str = ""
    met: bool | None = None

    def __str__(self) -> str:
        verdict = {None: "", True: "met", False: "**missed**"}[self.met]
        return f"| {self.work} | {self.ours} | {self.beside} | {self.ratio} | {self.goal} | {verdict} |"


def seconds(value: float) -> str:
    return f"{value:.2f} s" if value >= 1 else f"{value * 1000:.0f} ms"


def megabytes(value: float) -> str:
    return f"{value / (1 << 20):,.0f} MB"


def faster(work: str, times: Mapping[str, float], goals: Mapping[str, float]) -> Iterable[Row]:
    """A row for each peer in `times`. A goal is the least ratio of the peer's time to buildpy's."""
    ours = times["buildpy"]
    for peer, theirs in times.items():
        if peer != "buildpy":
            ratio = f"{theirs / ours:.2f}x faster" if theirs >= ours else f"{ours / theirs:.2f}x slower"
            row = Row(work, seconds(ours), f"{peer}: {seconds(theirs)}", ratio)
            if peer in goals:
                row.goal, row.met = f"{goals[peer]:g}x", theirs / ours >= goals[peer]
            yield row
            work = ""


def within(work: str, ours: str, beside: str, ratio: float, most: float, digits: int = 2) -> Row:
    return Row(work, ours, beside, f"{ratio:.{digits}f} of it", f"at most {most:g}", ratio <= most)
