"""Many PyTorch processes under one `run`: how much of their code is huge, and for what memory."""
from __future__ import annotations

import contextlib
import functools
import json
import statistics
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import commands
import jobs  # type: ignore
import layers
import processes
from commands import Method, Sides
from stage import Command, Stage

NR_PROCESSES, NR_RUNS = 9, 9
# The default of `run` on a host without a pool. The stage has one.
WITHOUT_POOL = ("--backend", "thp,shm")
RANK = ("import sys, threading; "
        "threading.Thread(target=threading.Event().wait, daemon=True).start()"
        "; import torch; print(flush=True); sys.stdin.read()")


@contextlib.contextmanager
def started(stage: Stage, command: Command, nr_lines: int) -> Iterator[int]:
    """Yields its PID once it has printed so many lines. It must end with its input."""
    with subprocess.Popen([*stage.launcher(*WITHOUT_POOL), *command], env=stage.environment(),
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
        if not all(job.stdout and job.stdout.readline() for _ in range(nr_lines)):
            raise ChildProcessError(f"{command[0]} ended too early")
        yield job.pid


@dataclass(frozen=True)
class Outcome:
    share: float  # of the movable code, in the process that has least of it on huge pages
    copy_bytes: float  # the movable code of one process
    memory_bytes: int


def run_once(stage: Stage, python: Path) -> Outcome:
    script = f'exec 3<&0; for i in $(seq {NR_PROCESSES}); do "$0" -c "$1" <&3 & done; wait'
    before = jobs.huge_shared_memory()
    with started(stage, ["sh", "-c", script, python, RANK], NR_PROCESSES) as pid:
        found = [json.loads(subprocess.check_output(
            [stage.ctl, "status", "--json", "--require=0", str(rank)]))["require"]
            for rank in processes.tree(pid)[1:]]
        outcome = Outcome(min(each["huge_bytes"] / each["movable_bytes"] for each in found),
                          statistics.median(each["movable_bytes"] for each in found),
                          jobs.huge_shared_memory() - before)
    processes.until(lambda: jobs.huge_shared_memory() <= before or None, "the job's memory to go")
    return outcome


@functools.lru_cache(maxsize=None)
def outcomes(stage: Stage, python: Path) -> list[Outcome]:
    with layers.in_container(stage.scratch,
                             commands.census(stage, [python, "-c", "import torch"])):
        return [run_once(stage, python) for _ in range(NR_RUNS)]


def share(stage: Stage, python: Path) -> tuple[float, str]:
    return (100 * min(each.share for each in outcomes(stage, python)),
            f"the poorest process of {NR_RUNS} runs")


def copies(stage: Stage, python: Path) -> tuple[float, str]:
    found = outcomes(stage, python)
    ratios = [each.memory_bytes / each.copy_bytes for each in found]
    memory = statistics.median(each.memory_bytes for each in found)
    return (statistics.median(ratios),
            f"{memory / (1 << 20):.0f} MiB; "
            f"{min(ratios):.2f} to {max(ratios):.2f} in {NR_RUNS} runs")


def later_in_a_job(method: Method) -> Method:
    """Our side runs as a process of a job that has run the command once already."""
    @contextlib.contextmanager
    def start(stage: Stage, prefixes: tuple[Command, Command], command: Command) -> Iterator[Sides]:
        with started(stage, ["sh", "-c", '"$@" && echo && exec cat', "sh", *command], 1) as pid:
            variables = [f"{name}={value}" for name, value in jobs.environment_of(pid).items()]
            with method(stage, (prefixes[0], variables), command) as sides:
                yield sides

    return start
