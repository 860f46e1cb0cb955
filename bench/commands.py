"""Pairs of times of two commands that run to their ends. meter.c does the measuring."""
from __future__ import annotations

import contextlib
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from stage import Command, Stage

Pair = tuple[float, float]  # seconds: the other side's, and ours


class Sides(Protocol):
    """Two sides that are ready to be timed: the baseline, and ours."""

    @property
    def clock(self) -> str:
        """What the seconds are, in words."""

    def take(self) -> list[Pair]:
        """One more pair, or several."""

    def huge_bytes(self) -> tuple[int, int]:
        """How much code each side has on huge pages."""

    def copy_bytes(self) -> int | None:
        """The memory that our processes together spend on copies of code, if they stay."""


# Gets the words that go before the command on each side, and the command.
Method = Callable[[Stage, tuple[Command, Command], Command],
                  contextlib.AbstractContextManager[Sides]]


def meter(stage: Stage, *words: str | Path) -> list[str]:
    done = subprocess.run([stage.files / "meter", *words], env=stage.environment(), text=True,
                          cwd=stage.files, capture_output=True)
    if done.returncode:
        raise ChildProcessError(done.stderr.strip())
    return done.stdout.splitlines()


def census(stage: Stage, command: Command) -> dict[Path, int]:
    """Runs it once. Every file that had code mapped, with the bytes that were on huge pages."""
    lines = (line.split(" ", 1) for line in meter(stage, "census", *command))
    return {Path(path): int(size) for size, path in lines}


@dataclass
class Commands:
    stage: Stage
    commands: list[Command]
    mode: str
    batch: int
    is_cold: bool
    step: int = -1

    @property
    def clock(self) -> str:
        return "wall time" if self.mode == "wall" else "CPU time"

    def take(self) -> list[Pair]:
        if self.is_cold:
            self.stage.empty_cache()
        self.step = -self.step
        first, second = self.commands[::self.step]
        lines = meter(self.stage, self.mode, str(self.batch), *first, "vs", *second)
        return [(float(other), float(ours))
                for other, ours in (line.split()[::self.step] for line in lines)]

    def huge_bytes(self) -> tuple[int, int]:
        """Ours first, to see what it does to the page cache."""
        ours, other = (sum(census(self.stage, each).values()) for each in self.commands[::-1])
        return other, ours

    def copy_bytes(self) -> int | None:
        return None


def method(mode: str, batch: int = 1, is_cold: bool = False) -> Method:
    """`mode` is meter's. A batch keeps meter's own start-up away from very short commands."""
    @contextlib.contextmanager
    def start(stage: Stage, prefixes: tuple[Command, Command], command: Command) -> Iterator[Sides]:
        yield Commands(stage, [[*prefix, *command] for prefix in prefixes], mode, batch, is_cold)

    return start
