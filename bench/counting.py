"""Rows that count pages, bytes or samples, and need no idle machine."""
from __future__ import annotations

import statistics
from collections.abc import Callable
from dataclasses import dataclass

import crowd
import hot_code
import processes
import smaps  # type: ignore
from result import Figure, Result, Target
from stage import Command, Stage

# On overlayfs, the libraries that clang loads after these have offsets that vary.
LARGE_LIBRARIES = ("libLLVM", "libclang-cpp")


@dataclass(frozen=True)
class Counted:
    name: str
    title: str
    count: Callable[[Stage], tuple[float | Figure, str]]  # the figure, and a note
    unit: str
    target: Target | None = None
    on_overlayfs: bool = True
    in_container: bool = False  # only there: see layers.py


def pool_code(pid: int) -> dict[tuple[str, int, int], int]:
    """The pages of each pool mapping in the large libraries. Equal keys mean the same memory."""
    mappings = smaps.read(pid)
    return {(each.path, each.inode, each.offset): each.huge_bytes("pool") // crowd.HUGE
            for name in LARGE_LIBRARIES for each in processes.file_mappings(mappings, name)}


def extra_pages(stage: Stage, nr_processes: int) -> tuple[float, str]:
    """Pool pages beyond one copy, from a cold cache. A copy is what the poorest process has."""
    with crowd.clangs(nr_processes, stage.launcher(), stage.environment()) as pids:
        everyones = [pool_code(pid) for pid in pids]
    used = sum({key: pages for own in everyones for key, pages in own.items()}.values())
    copy = min(sum(own.values()) for own in everyones)
    if not copy:
        raise ChildProcessError("a clang process had no code on the pool")
    return used - copy, f"{used} pages of {' and '.join(LARGE_LIBRARIES)}, {copy} in one copy"


def private_kib(stage: Stage) -> tuple[float, str]:
    """The anonymous memory that the runtime adds to clang, with warm images."""
    def median(prefix: Command) -> float:
        with crowd.clangs(9, prefix, stage.environment()) as pids:
            return statistics.median(crowd.anonymous_kib(pid) for pid in pids)

    median(stage.launcher())
    plain, ours = median([]), median(stage.launcher())
    return ours - plain, f"{plain:.0f} KiB to {ours:.0f} KiB, medians of 9 clang processes"


def coverage(stage: Stage, *options: str) -> tuple[float, str]:
    samples = hot_code.sample(stage.launcher(*options), stage.environment())
    return (100 * samples.huge / samples.total,
            f"{samples.total} samples; {samples.python} in Python itself, "
            f"{samples.python_huge} of them huge")


def measure(stage: Stage, row: Counted, filesystem: str) -> Result:
    value, note = row.count(stage)
    figure = value if isinstance(value, Figure) else Figure.exactly(value)
    return Result(row.name, row.title, filesystem, figure, row.target, row.unit, note)
