"""Timed rows: `hugepagectl bench` measures, and this makes sure of the baseline."""
from __future__ import annotations

import json
import os
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from result import Figure, Result, Target
from stage import Stage

MIB = 1 << 20


@dataclass(frozen=True)
class Timed:
    name: str
    title: str
    command: Sequence[str | Path]
    pairs: int
    target: Target | None = None
    options: Sequence[str] = ()
    remaps: bool = True  # some code must go on huge pages
    user: int | None = None


def bench(stage: Stage, row: Timed, *options: str) -> Any:
    # The pool alone: thp would leave the files huge in the page cache, for the baseline too.
    argv = [stage.ctl, "bench", "--json", "--backend", "pool", "-n", str(row.pairs), *row.options,
            *options, "--", *row.command]
    done = subprocess.run([str(word) for word in argv], env=stage.environment(), text=True,
                          cwd=stage.scratch, user=row.user, group=row.user, capture_output=True)
    if done.returncode not in (0, 1):
        raise ChildProcessError(f"{row.name}: {done.stderr.strip()}")
    return json.loads(done.stdout)


def evict(path: str, reread: bool) -> None:
    """Drops a file from the page cache. Read with readahead off, it returns in single pages."""
    with open(path, "rb", buffering=0) as file:
        os.fdatasync(file)
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_RANDOM)
        while reread and file.read(MIB):
            pass


def bench_against_small_pages(stage: Stage, row: Timed) -> Any:
    """Eviction alone comes first: it gives the folios that a freshly booted host would have."""
    data = bench(stage, row)
    for reread in (False, True):
        if not data["baseline"]["huge_files"]:
            break
        for path in data["baseline"]["huge_files"]:
            evict(path, reread)
        data = bench(stage, row)
    return data


def flaw(row: Timed, data: Any) -> str:
    """Why the ratio does not mean what the row says; empty when it does."""
    if data["baseline"]["huge_bytes"] is None or data["huge"]["huge_bytes"] is None:
        return "ptrace is denied, so the pages are unchecked"
    if data["baseline"]["huge_bytes"]:
        return "the baseline is huge; stop what runs " + ", ".join(data["baseline"]["huge_files"])
    if bool(data["huge"]["huge_bytes"]) != row.remaps:
        return "nothing was remapped" if row.remaps else "something was remapped"
    return ""


def summary(data: Any) -> str:
    baseline, huge = data["baseline"], data["huge"]
    text = (f"{baseline['seconds'] * 1000:.4g} ms to {huge['seconds'] * 1000:.4g} ms, "
            f"{huge['huge_bytes'] // MIB} MiB huge, {data['pairs']} pairs")
    if baseline["itlb_misses"] and huge["itlb_misses"] is not None:
        text += f", iTLB misses {huge['itlb_misses'] / baseline['itlb_misses']:.2f}"
    return text


def ratio(data: Any) -> Figure:
    return Figure(data["ratio"], data["ratio_low"], data["ratio_high"])


def measure(stage: Stage, row: Timed, filesystem: str, peer: Path | None) -> Result:
    data = bench_against_small_pages(stage, row)
    why_void = flaw(row, data)
    result = Result(row.name, row.title, filesystem, ratio(data), row.target,
                    note=why_void or summary(data), void=bool(why_void))
    if peer:
        try:
            result.peer = ratio(bench(stage, row, "--baseline-env", f"LD_PRELOAD={peer}"))
        except ChildProcessError:
            result.note += "; the run against the peer failed"
    return result
