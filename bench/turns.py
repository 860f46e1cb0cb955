"""Rows about `hugepagectl bench --live` itself: whether its intervals are right."""
from __future__ import annotations

import json
import subprocess
from typing import Any

from result import Figure
from stage import Stage

NR_EQUAL_RUNS = 20
STEPS = ["./micro", "steps", "./libchain-32.so", "20"]


def bench(stage: Stage, *words: str) -> tuple[Figure, Any]:
    done = subprocess.run([stage.ctl, "bench", "--json", *words], env=stage.environment(),
                          cwd=stage.files, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode > 1:
        raise ChildProcessError(done.stderr.strip().splitlines()[-1])
    found = json.loads(done.stdout)
    return Figure(found["ratio"], found["ratio_low"], found["ratio_high"]), found


def equal_sides(stage: Stage) -> tuple[float, str]:
    """The job is really switched, but only in a library that it never calls."""
    idle = ["--only=libchain-8.so", "--", "env", "LD_PRELOAD=./libchain-8.so"]
    runs = [bench(stage, "--live", "--seconds=10", *idle, *STEPS)
            for _ in range(NR_EQUAL_RUNS)]
    if not all(found["huge"]["huge_bytes"] for _, found in runs):
        raise ChildProcessError("nothing was switched")
    by_time = sum(figure.low <= 1 <= figure.high for figure, _ in runs)
    by_cpu = sum(found["cpu"]["ratio_low"] <= 1 <= found["cpu"]["ratio_high"] for _, found in runs)
    return (min(by_time, by_cpu), f"{by_time} for the time and {by_cpu} for the CPU time, in "
            f"{NR_EQUAL_RUNS} runs of 10 seconds; ratios from "
            f"{min(figure.value for figure, _ in runs):.3f} to "
            f"{max(figure.value for figure, _ in runs):.3f}")


def chain(stage: Stage) -> tuple[Figure, str]:
    live, found = bench(stage, "--live", "--seconds=30", "--", *STEPS)
    plain, _ = bench(stage, "--backend=shm", "--", "./micro", "chain", "./libchain-32.so", "3000")
    return live, (f"{found['pairs']} pairs; without `--live` {plain.value:.3f} "
                  f"({plain.low:.3f} to {plain.high:.3f})")
