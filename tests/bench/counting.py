"""Rows that count pages, bytes or samples, and need no idle machine."""
from __future__ import annotations

import statistics
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import crowd
import hot_code
from result import Figure, Result, Target
from stage import Stage


@dataclass(frozen=True)
class Counted:
    name: str
    title: str
    count: Callable[[Stage], tuple[float, str]]  # the figure, and a note
    unit: str
    target: Target | None = None


def launcher(stage: Stage, *options: str) -> list[str | Path]:
    return [stage.ctl, "run", "--backend", "pool", *options, "--"]


def extra_pages(stage: Stage, nr_processes: int) -> tuple[float, str]:
    """Pool pages beyond one copy, from a cold cache. A copy is what the poorest process has."""
    with crowd.clangs(nr_processes, launcher(stage), stage.environment()) as pids:
        used = stage.pool.used()
        copy = min(crowd.pool_pages(pid) for pid in pids)
    if not copy:
        raise ChildProcessError("a clang process had no code on the pool")
    return used - copy, f"{used} pages in all, {copy} in one copy"


def private_kib(stage: Stage) -> tuple[float, str]:
    """The anonymous memory that the runtime adds to clang, with warm images."""
    def median(prefix: list[str | Path]) -> float:
        with crowd.clangs(9, prefix, stage.environment()) as pids:
            return statistics.median(crowd.anonymous_kib(pid) for pid in pids)

    median(launcher(stage))
    plain, ours = median([]), median(launcher(stage))
    return ours - plain, f"{plain:.0f} KiB to {ours:.0f} KiB, medians of 9 clang processes"


def coverage(stage: Stage, *options: str) -> tuple[float, str]:
    samples = hot_code.sample(launcher(stage, *options), stage.environment())
    return (100 * samples.huge / samples.total,
            f"{samples.total} samples; {samples.python} in Python itself, "
            f"{samples.python_huge} of them huge")


def measure(stage: Stage, row: Counted, filesystem: str) -> Result:
    value, note = row.count(stage)
    return Result(row.name, row.title, filesystem, Figure.exactly(value), row.target, row.unit,
                  note)
