"""Timed rows: makes sure of the baseline, and takes pairs until the interval is narrow enough."""
from __future__ import annotations

import contextlib
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import commands
import layers
import page_cache
import profiled
from commands import Method, Pair, Sides
from result import MAX_WIDTH, MIN_VALUES, Figure, Result, Target
from stage import Command, Stage, on_one_cpu

MIB = 1 << 20
# A few pairs may agree by chance, so a row does not stop for its width before it has so many.
ENOUGH_PAIRS = 10


@dataclass(frozen=True)
class Timed:
    name: str
    title: str
    command: Command
    method: Method
    seconds: float  # it takes no new pairs after so long
    target: Target | None = None
    width: float = MAX_WIDTH  # or once its interval is this narrow
    pairs: int | None = None  # exactly so many, instead
    nr_sets: int = 1  # of processes that stay; each has those seconds
    ours: Command | None = None  # what goes before the command, if not `hugepagectl run --`
    peer: Path | None = None  # is ours instead, with the large libraries preloaded by hand
    baseline: Command = ()  # the same for the baseline
    probe: Command = ()  # arguments that make a server end at once
    page_cache: str = page_cache.READ_THROUGH
    remaps: bool | None = True  # whether code must go on huge pages; None when either is right
    is_baseline_huge: bool = False  # the row compares two ways to remap
    prepare: Callable[[], None] | None = None
    shows_verdict: bool = False  # of `hugepagectl profile`
    shows_total: bool = False  # a median would hide a cost that only a few pairs have
    has_own_files: bool = False  # each side runs its own copies of the large files
    is_difference: bool = False  # milliseconds more, and not a ratio
    on_overlayfs: bool = True
    in_container: bool = False  # only there: see layers.py
    uses_all_cpus: bool = False


def estimate(row: Timed, pairs: Sequence[Pair]) -> Figure:
    return Figure.median_of((ours - other) * 1000 if row.is_difference else ours / other
                            for other, ours in pairs)


def collect(row: Timed, sides: Sides) -> list[Pair]:
    pairs: list[Pair] = []
    deadline = time.monotonic() + row.seconds
    while len(pairs) < (row.pairs or MIN_VALUES):
        pairs += sides.take()
    if row.pairs:
        return pairs[:row.pairs]
    while time.monotonic() < deadline and (len(pairs) < ENOUGH_PAIRS or
                                           estimate(row, pairs).width > row.width):
        pairs += sides.take()
    return pairs


def files_of(stage: Stage, row: Timed, prefix: Command) -> dict[Path, int]:
    found = commands.census(stage, [*prefix, *row.command, *row.probe])
    return {path: huge_bytes for path, huge_bytes in found.items() if path.is_file()}


def choose_prefixes(stage: Stage, row: Timed, directory: Path) -> tuple[Command, Command]:
    ours = stage.launcher() if row.ours is None else row.ours
    if row.peer:
        large = [path for path, size in files_of(stage, row, ours).items()
                 if size and ".so" in path.name]
        ours = [f"LD_PRELOAD={':'.join(map(str, [row.peer, *large]))}"]
    if not row.has_own_files:
        return row.baseline, ours
    files = files_of(stage, row, row.baseline)
    return ([*page_cache.copy_large(files, directory / "base"), *row.baseline],
            [*page_cache.copy_large(files, directory / "ours"), *ours])


def warm_up(stage: Stage, row: Timed, baseline: Command, ours: Command) -> str:
    """Fills the images first, since that reads the files. Returns the page cache's state."""
    files = {*files_of(stage, row, ours), *files_of(stage, row, baseline)}
    page_cache.prepare(files, row.page_cache)
    huge = [path for path, huge_bytes in files_of(stage, row, baseline).items() if huge_bytes]
    if not huge or row.is_baseline_huge:
        return row.page_cache
    for path in huge:
        page_cache.prevent_huge_folios(path, row.page_cache)
    files_of(stage, row, baseline)
    return f"{row.page_cache}, 2 MiB folios prevented"


def flaw(row: Timed, baseline_bytes: int, our_bytes: int) -> str:
    """Why the figure does not mean what the row says; empty when it does."""
    if row.is_baseline_huge and not baseline_bytes:
        return "the baseline was not remapped"
    if baseline_bytes and not row.is_baseline_huge:
        return "the baseline is huge; does another process run the same files?"
    if row.remaps is not None and bool(our_bytes) != row.remaps:
        return "nothing was remapped" if row.remaps else "something was remapped"
    return ""


def summary(pairs: Sequence[Pair], clock: str, our_bytes: int) -> str:
    baseline, ours = (statistics.median(side) * 1000 for side in zip(*pairs))
    return (f"{baseline:.4g} ms to {ours:.4g} ms of {clock}, {our_bytes // MIB} MiB huge, "
            f"{len(pairs)} pairs")


def against_baseline(stage: Stage, row: Timed, filesystem: str,
                     prefixes: tuple[Command, Command]) -> Result:
    state = warm_up(stage, row, *prefixes)
    pairs, why_void = [], ""
    for _ in range(1 if row.pairs else row.nr_sets):
        with row.method(stage, prefixes, row.command) as sides:
            pairs += collect(row, sides)
            (baseline_bytes, our_bytes), memory = sides.huge_bytes(), sides.copy_bytes()
        why_void = why_void or flaw(row, baseline_bytes, our_bytes)
    other, ours = map(sum, zip(*pairs))
    total = f"; {ours / other:.3f} for all pairs together" * row.shows_total
    return Result(row.name, row.title, filesystem, estimate(row, pairs), row.target,
                  unit="ms" if row.is_difference else "", void=bool(why_void), page_cache=state,
                  memory=memory,
                  note=why_void or summary(pairs, sides.clock, our_bytes) + total)


def measure(stage: Stage, row: Timed, filesystem: str) -> Result:
    with contextlib.ExitStack() as stack:
        directory = stack.enter_context(tempfile.TemporaryDirectory(dir=stage.scratch))
        if row.in_container:
            stack.enter_context(
                layers.in_container(stage.scratch, files_of(stage, row, row.baseline)))
        if not row.uses_all_cpus:
            stack.enter_context(on_one_cpu())
        if row.prepare:
            row.prepare()
        baseline, ours = choose_prefixes(stage, row, Path(directory))
        result = against_baseline(stage, row, filesystem, (baseline, ours))
        if row.shows_verdict:
            result.note += f"; {profiled.verdict(stage, row.command)}"
    return result
