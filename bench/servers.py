"""Pairs of times of processes that stay, such as PyTorch workers and database servers.

Each side has several, because a process's own memory layout changes its speed a little. A pair is
a round in which all of them take one short turn, in shuffled order.
"""
from __future__ import annotations

import contextlib
import random
import signal
import statistics
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import smaps  # type: ignore
from commands import Pair, Sides
from stage import Command, Stage

NR_A_SIDE = 4


@dataclass(frozen=True)
class Server:
    pid: int
    turn: Callable[[], float]  # works for a moment; the CPU seconds of one unit of that work


def huge_code(pid: int) -> int:
    fields = ("FilePmdMapped", "ShmemPmdMapped", "AnonHugePages")
    return sum(each.huge_bytes("pool") + sum(each.sizes[field] for field in fields)
               for each in smaps.read(pid) if "x" in each.perms)


def copies(pid: int) -> dict[tuple[object, ...], int]:
    """The bytes of each copy of code. Equal keys mean the same memory."""
    return {(each.path, each.inode, each.offset) if each.inode else (pid, each.start):
            each.huge_bytes("pool") + each.sizes["ShmemPmdMapped"] + each.sizes["AnonHugePages"]
            for each in smaps.read(pid) if "x" in each.perms}


@dataclass
class Servers:
    clock: str
    servers: list[Server]  # of the other side and of ours, alternately

    def take(self) -> list[Pair]:
        seconds = {each: each.turn() for each in random.sample(self.servers, len(self.servers))}
        other, ours = (statistics.mean(seconds[each] for each in self.servers[side::2])
                       for side in (0, 1))
        return [(other, ours)]

    def huge_bytes(self) -> tuple[int, int]:
        """The worst process of each side."""
        sizes = [huge_code(each.pid) for each in self.servers]
        return max(sizes[0::2]), min(sizes[1::2])

    def copy_bytes(self) -> int | None:
        return sum({key: size for each in self.servers[1::2]
                    for key, size in copies(each.pid).items()}.values())


@contextlib.contextmanager
def started(stage: Stage, command: Command, stop: int = signal.SIGTERM,
            errors: int | None = None) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(["env", *command], env=stage.environment(), cwd=stage.scratch, text=True,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors) as process:
        try:
            yield process
        finally:
            process.send_signal(stop)


def ask(process: subprocess.Popen[str], request: str, nr_lines: int = 1) -> str:
    """The last line of its answer."""
    assert process.stdin and process.stdout
    print(request, file=process.stdin, flush=True)
    answer = [process.stdout.readline() for _ in range(nr_lines)][-1]
    if not answer:
        raise ChildProcessError("a worker or a database client ended early")
    return str(answer)


def as_worker(process: subprocess.Popen[str]) -> Server:
    return Server(process.pid, lambda: float(ask(process, "")))


@contextlib.contextmanager
def workers(stage: Stage, prefixes: tuple[Command, Command], command: Command) -> Iterator[Sides]:
    """`command` answers each line of input with the CPU seconds of a step."""
    with contextlib.ExitStack() as stack:
        sides = Servers("CPU time a step", [
            as_worker(stack.enter_context(started(stage, [*prefix, *command],
                                                  errors=subprocess.DEVNULL)))
            for prefix in prefixes * NR_A_SIDE])
        sides.take()
        yield sides
