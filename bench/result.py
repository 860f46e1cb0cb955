"""One measured figure, and what it says about its target."""
from __future__ import annotations

import math
import statistics
from collections.abc import Iterable
from dataclasses import dataclass

MIN_VALUES = 6  # for a 95% interval
MAX_WIDTH = 0.03  # of an interval that is not called inconclusive


def interval_rank(nr_values: int) -> int:
    """The sign test's rank, as hp_stats_interval_rank() has it."""
    rank, term, tail = 0, 1, 1
    while 40 * tail <= 1 << nr_values:
        term = term * (nr_values - rank) // (rank + 1)
        tail += term
        rank += 1
    return rank


@dataclass(frozen=True)
class Figure:
    """A count is exact: its interval is the value itself."""
    value: float
    low: float
    high: float

    @staticmethod
    def exactly(value: float) -> Figure:
        return Figure(value, value, value)

    @staticmethod
    def median_of(values: Iterable[float]) -> Figure:
        """Of at least MIN_VALUES."""
        ordered = sorted(values)
        rank = interval_rank(len(ordered))
        return Figure(statistics.median(ordered), ordered[rank - 1], ordered[-rank])

    @property
    def width(self) -> float:
        return self.high - self.low


@dataclass(frozen=True)
class Target:
    limit: float
    at_least: bool = False


@dataclass
class Result:
    row: str
    title: str
    filesystem: str
    figure: Figure
    target: Target | None
    unit: str = ""  # none for a ratio of times
    note: str = ""
    void: bool = False  # the two sides were not small pages against huge ones
    memory: int | None = None  # bytes of copies, in four processes that stay
    page_cache: str = ""  # how the baseline's files got there; timed rows only

    def finding(self) -> str:
        """On which side of the target, or of 1, the whole interval lies. Empty for neither."""
        low, high = self.figure.low, self.figure.high
        if self.target is None:
            return "" if self.unit else "faster" if high < 1 else "slower" if low > 1 else ""
        limit = self.target.limit
        if self.target.at_least:
            return "met" if low >= limit else "missed" if high < limit else ""
        return "met" if high <= limit else "missed" if low > limit else ""

    def outcome(self) -> str:
        finding = self.finding()
        if self.void:
            return "void"
        if self.figure.width > MAX_WIDTH:
            return f"inconclusive, but {finding}" if finding else "inconclusive"
        if finding or self.unit and not self.target:
            return finding
        if self.target:
            return "at the target"
        bound = max(self.figure.high - 1, 1 - self.figure.low)
        return f"no difference larger than {math.ceil(round(bound * 1000, 6)) / 10:.1f}%"
