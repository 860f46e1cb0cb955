"""Processes that run already: the pauses of attach and detach, and the time of status --all."""
from __future__ import annotations

import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import servers
from stage import Command, Stage

NR_ROUNDS = 100
NR_PROCESSES = 1000
# Each child has LLVM's code mapped, so none can be passed over. They end with their input.
CROWD = f"""
import ctypes, glob, os, sys
ctypes.CDLL((glob.glob("/usr/lib/*/libLLVM-*.so*") + glob.glob("/usr/lib64/libLLVM*.so*"))[0])
if all(os.fork() for _ in range({NR_PROCESSES - 1})):
    print(flush=True)
sys.stdin.read()
os._exit(0)
"""


def pause_ms(stage: Stage, words: Command, pid: int) -> float:
    """As the tool measures it: from before the first thread stops until the last is let go."""
    report = subprocess.check_output([stage.ctl, *words, "--json", str(pid)],
                                     env=stage.environment())
    return 1000 * float(json.loads(report)["processes"][0]["longest_pause_seconds"])


def stolen_ms() -> int:
    """The time for which a hypervisor has kept this machine's CPUs waiting."""
    return int(Path("/proc/stat").read_text().split()[8]) * 1000 // os.sysconf("SC_CLK_TCK")


def longest_pause(stage: Stage, command: Command, work: str) -> tuple[float, str]:
    """`work` is the input that keeps the process busy. It prints a line when it is ready."""
    with servers.started(stage, command) as process:
        assert process.stdin and process.stdout
        process.stdin.write(work)
        process.stdin.flush()
        process.stdout.readline()
        stolen = stolen_ms()
        pauses = [pause_ms(stage, words, process.pid) for _ in range(NR_ROUNDS)
                  for words in (["attach", "--backend=pool"], ["detach"])]
    return max(pauses), (f"{len(pauses)} commands: median {statistics.median(pauses):.1f} ms, "
                         f"{sum(pause > 10 for pause in pauses)} over 10 ms; the hypervisor took "
                         f"{stolen_ms() - stolen} ms")


def torch_pause(stage: Stage) -> tuple[float, str]:
    return longest_pause(stage, [sys.executable, stage.files / "transformer.py"], "\n" * 3000)


def java_pause(stage: Stage) -> tuple[float, str]:
    subprocess.check_call(["javac", "-d", stage.scratch, "Rounds.java", "Jit.java"],
                          cwd=stage.files)
    return longest_pause(stage, ["java", "-Xmx128m", "Rounds"], "")


def survey_ms(stage: Stage) -> tuple[float, str]:
    with servers.started(stage, [sys.executable, "-c", CROWD]) as crowd:
        assert crowd.stdout
        crowd.stdout.readline()
        times = []
        for _ in range(9):
            start = time.monotonic()
            report = subprocess.check_output([stage.ctl, "status", "--all", "--json"],
                                             env=stage.environment())
            times.append(1000 * (time.monotonic() - start))
    return statistics.median(times), (f"{len(json.loads(report)['processes'])} processes listed; "
                                      f"9 runs, from {min(times):.0f} to {max(times):.0f} ms")
