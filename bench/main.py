"""`make bench`: measures the rows on the host's filesystem and on overlayfs, and reports."""
from __future__ import annotations

import argparse
import dataclasses
import fnmatch
import json
import os
import platform
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import borrow  # type: ignore
import chart
import counting
import layers
import rows
import stage as staging
import table
import timing
from counting import Counted
from result import MIN_VALUES, Result
from stage import Stage
from timing import Timed

ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@dataclasses.dataclass
class Run:
    stage: Stage
    results: list[Result] = dataclasses.field(default_factory=list)
    failed: bool = False

    def measure(self, chosen: list[Timed | Counted], filesystem: str) -> None:
        """A row that fails costs the others nothing."""
        for row in chosen:
            print(f"bench: {row.name} on {filesystem}: ", end="", file=sys.stderr, flush=True)
            start = time.monotonic()
            self.stage.empty_cache()
            try:
                result = (timing.measure(self.stage, row, filesystem)
                          if isinstance(row, Timed) else
                          counting.measure(self.stage, row, filesystem))
            except (OSError, subprocess.CalledProcessError) as error:
                print(f"{error}\nbench: is `make deps-bench` done?", file=sys.stderr)
                self.failed = True
                continue
            self.results.append(result)
            print(f"{table.figure_text(result)}, in {time.monotonic() - start:.0f} s",
                  file=sys.stderr)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help="the build directory")
    parser.add_argument("--pairs", type=int, help="exactly so many pairs, for every timed row")
    parser.add_argument("--peer", type=Path, help="another preload, such as that of Intel iodlr")
    parser.add_argument("--conda-python", type=Path, help="one that has conda-forge's PyTorch")
    parser.add_argument("rows", nargs="*", default=["*"], help="names of rows, or globs")
    arguments = parser.parse_args()
    if arguments.pairs is not None and arguments.pairs < MIN_VALUES:
        parser.error(f"a 95% interval takes at least {MIN_VALUES} pairs")
    # The loader would only warn, and the peer would then seem to cost nothing.
    if arguments.peer and not arguments.peer.is_file():
        parser.error(f"the peer {arguments.peer} is not a file")
    return arguments


def choose(stage: Stage, arguments: argparse.Namespace) -> list[Timed | Counted]:
    peer = Path(shutil.copy(arguments.peer, stage.files / "peer.so")) if arguments.peer else None
    every = rows.every(stage, peer, arguments.conda_python)
    globs, pairs = arguments.rows, arguments.pairs
    names = [row.name for row in every]
    for glob in globs:
        if not fnmatch.filter(names, glob):
            sys.exit(f"bench: no row is called {glob}; there are: {' '.join(names)}")
    return [dataclasses.replace(row, pairs=pairs) if pairs and isinstance(row, Timed) else row
            for row in every if any(fnmatch.fnmatch(row.name, glob) for glob in globs)]


def measure(stage: Stage, arguments: argparse.Namespace) -> Run:
    run, chosen = Run(stage), choose(stage, arguments)
    native = staging.filesystem_of_usr()
    elsewhere = [row for row in chosen if not row.in_container]
    run.measure([row for row in chosen if row.in_container], layers.NAME)
    run.measure(elsewhere, native)
    if native != "overlayfs":
        with staging.on_overlayfs(stage):
            run.measure([row for row in elsewhere if row.on_overlayfs], "overlayfs")
    order = [row.name for row in chosen]
    run.results.sort(key=lambda result: order.index(result.row))
    return run


def describe_host(build: Path) -> str:
    check = subprocess.run([build / "bin/hugepagectl", "check", "--json"], capture_output=True)
    [reach] = [item for item in json.loads(check.stdout)["items"] if item["name"] == "tlb-reach"]
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return (f"{models[0] if models else platform.machine()}, {len(os.sched_getaffinity(0))} CPUs, "
            f"Linux {platform.release()}, {' '.join(platform.libc_ver())}; "
            f"tlb-reach {reach['summary']}")


def report(results: list[Result], directory: Path) -> None:
    host = describe_host(directory.parent)
    records = [{**dataclasses.asdict(each), "outcome": each.outcome(),
                "headline": each.row in rows.HEADLINES} for each in results]
    markdown = f"{host}\n\n{table.markdown(results, rows.HEADLINES)}\n"
    (directory / "results.json").write_text(json.dumps({"host": host, "rows": records}, indent=2))
    (directory / "results.md").write_text(markdown, encoding="utf-8")
    (directory / "chart.svg").write_text(chart.svg(results), encoding="utf-8")
    print(markdown, flush=True)
    print(f"bench: wrote results.md, results.json and chart.svg in {directory}", file=sys.stderr)


def unwind(number: int, _frame: object) -> None:
    """What was borrowed goes back. make repeats a signal, which must not interrupt that."""
    for each in ENDING_SIGNALS:
        signal.signal(each, lambda *_: None)
    sys.exit(128 + number)


def main() -> int:
    """A missed target is a result; only a row that could not be measured is a failure."""
    arguments = parse_arguments()
    if os.geteuid() != 0:
        sys.exit("bench: needs root, to borrow pool pages and to mount overlayfs")
    for number in ENDING_SIGNALS:
        signal.signal(number, unwind)
    try:
        with staging.prepared(arguments.build) as stage:
            run = measure(stage, arguments)
    except borrow.Unavailable as error:
        sys.exit(f"bench: {error}")
    report(run.results, arguments.build / "bench")
    return int(run.failed or any(result.void for result in run.results))


if __name__ == "__main__":
    sys.exit(main())
