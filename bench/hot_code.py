"""What share of a PyTorch training step's time is spent in code on pool pages."""
from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import processes
import smaps  # type: ignore

STEP = Path(__file__).resolve().parents[1] / "tests/platform/real/workloads/step.py"
NR_STEPS = 1000


@dataclass(frozen=True)
class Samples:
    """Numbers of cpu-clock samples in user mode, taken during the steps and not the import."""
    total: int
    huge: int
    python: int  # in the interpreter's own code
    python_huge: int


def record(recording: Path) -> list[str | Path]:
    return ["perf", "record", "--quiet", "--no-buildid", "-e", "cpu-clock:u", "--clockid",
            "monotonic", "-o", recording]


def sampled_addresses(recording: Path, start: float, end: float) -> list[int]:
    text = subprocess.check_output(["perf", "script", "-i", recording, "-F", "time,ip"], text=True)
    samples = (line.replace(":", " ").split() for line in text.splitlines())
    return [int(address, 16) for time, address in samples if start <= float(time) <= end]


def count(addresses: list[int], smaps_text: str) -> Samples:
    mappings = smaps.parse(smaps_text)
    interpreter = (processes.file_mappings(mappings, "libpython3") or
                   processes.file_mappings(mappings, Path(sys.executable).resolve().name))
    pool = [range(each.start, each.end) for each in mappings if "ht" in each.flags]
    python = range(interpreter[0].start, interpreter[-1].end)
    huge = [address for address in addresses if any(address in pages for pages in pool)]
    return Samples(len(addresses), len(huge), sum(address in python for address in addresses),
                   sum(address in python for address in huge))


def sample(launcher: Sequence[str | Path], env: Mapping[str, str]) -> Samples:
    with tempfile.TemporaryDirectory() as directory:
        recording, report = Path(directory, "perf.data"), Path(directory, "report.json")
        subprocess.run([*record(recording), "--", *launcher, sys.executable, STEP, str(NR_STEPS),
                        report], env=env, stdout=subprocess.DEVNULL, check=True)
        run = json.loads(report.read_text())
        return count(sampled_addresses(recording, run["start"], run["end"]), run["smaps"])
