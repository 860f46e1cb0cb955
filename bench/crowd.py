"""Many clang processes, started together and held after their start-up, to count their memory."""
from __future__ import annotations

import contextlib
import functools
import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import processes
import smaps  # type: ignore

HUGE = 2 << 20


def writer_of(fifo: Path, reader: subprocess.Popen[bytes]) -> int | None:
    if reader.poll() is not None:
        raise ChildProcessError(f"clang ended early, with {reader.returncode}")
    try:
        return os.open(fifo, os.O_WRONLY | os.O_NONBLOCK)
    except OSError:
        return None


@contextlib.contextmanager
def clangs(count: int, launcher: Sequence[str | Path],
           env: Mapping[str, str]) -> Iterator[list[int]]:
    """Yields their PIDs. Each waits for its source, on a FIFO that it has already opened."""
    started: list[subprocess.Popen[bytes]] = []
    with tempfile.TemporaryDirectory() as directory:
        fifos = [Path(directory, f"{number}.c") for number in range(count)]
        try:
            with contextlib.ExitStack() as writers:
                for fifo in fifos:
                    os.mkfifo(fifo)
                    started.append(subprocess.Popen([*launcher, "clang", "-fsyntax-only", fifo],
                                                    env=env))
                for fifo, each in zip(fifos, started):
                    opened = functools.partial(writer_of, fifo, each)
                    writers.callback(os.close, processes.until(opened, "clang's start-up"))
                yield [processes.tree(each.pid)[-1] for each in started]
            if any([each.wait() for each in started]):
                raise ChildProcessError("clang failed")
        finally:
            for each in started:
                each.terminate()
                each.wait()


def pool_pages(pid: int) -> int:
    """The pool pages that a process maps as code."""
    return int(smaps.huge_bytes(smaps.read(pid))) // HUGE


def anonymous_kib(pid: int) -> int:
    return int(sum(each.sizes["Anonymous"] for each in smaps.read(pid))) // 1024
