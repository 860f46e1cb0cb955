"""One measured figure, and what it says about its target."""
from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    """A count is exact: its interval is the value itself."""
    value: float
    low: float
    high: float

    @staticmethod
    def exactly(value: float) -> Figure:
        return Figure(value, value, value)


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
    peer: Figure | None = None  # our time over the peer's

    def outcome(self) -> str:
        """Noise means that the interval holds the target or, without one, a ratio of 1."""
        low, high = self.figure.low, self.figure.high
        if self.void:
            return "void"
        if self.target is None:
            if self.unit:
                return ""
            return "faster" if high < 1 else "slower" if low > 1 else "noise"
        limit = self.target.limit
        if self.target.at_least:
            return "met" if low >= limit else "missed" if high < limit else "noise"
        return "met" if high <= limit else "missed" if low > limit else "noise"
