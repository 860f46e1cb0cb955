"""A PyTorch worker with a profile of its training step, against one with whole segments."""
from __future__ import annotations

import contextlib
import json
import re
import signal
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import hot_code
import servers
import smaps  # type: ignore
from commands import Method, Sides
from stage import Command, Stage

HUGE = 2 << 20
NR_TURNS = 400  # about the 10 seconds for which `profile` samples by default


@contextlib.contextmanager
def watching(stage: Stage, command: Command) -> Iterator[None]:
    """Runs a sampler that prints a line when it is ready, and ends at SIGINT."""
    with servers.started(stage, command, signal.SIGINT, subprocess.STDOUT) as sampler:
        assert sampler.stdout
        sampler.stdout.readline()
        yield
        sampler.send_signal(signal.SIGINT)
        sampler.stdout.read()
        sampler.wait()


def sampled(method: Method, how: str) -> Method:
    """As `method`, with `hugepagectl profile` attached to each process of our side."""
    @contextlib.contextmanager
    def start(stage: Stage, prefixes: tuple[Command, Command], command: Command) -> Iterator[Sides]:
        with method(stage, prefixes, command) as sides, contextlib.ExitStack() as stack:
            assert isinstance(sides, servers.Servers)
            for server in sides.servers[1::2]:
                stack.enter_context(watching(stage, [stage.ctl, "profile", f"--method={how}",
                                                     "--seconds=9999", str(server.pid)]))
            yield sides

    return start


def verdict(stage: Stage, command: Command) -> str:
    done = subprocess.run([stage.ctl, "profile", "--json", "--", *command], cwd=stage.files,
                          env=stage.environment(), capture_output=True, text=True)
    found = json.loads(done.stdout)
    return f"verdict `{found['verdict']}`, {found['exposed_time']:.0%} exposed"


def pool_ranges(pid: int) -> list[range]:
    return [range(each.start, each.end) for each in smaps.read(pid)
            if "ht" in each.flags and "x" in each.perms]


def whole_ranges(log: str) -> list[range]:
    """The whole huge pages of every code segment, whether or not they were remapped."""
    segments = re.findall(r" kind=code address=(\w+) size=(\d+)", log)
    spans = ((int(address, 16), int(address, 16) + int(size)) for address, size in segments)
    return [range(-(-start // HUGE) * HUGE, end // HUGE * HUGE) for start, end in spans]


@dataclass(frozen=True)
class Job:
    stage: Stage
    python: Path
    name: str

    @property
    def command(self) -> Command:
        return [self.python, self.stage.files / "transformer.py"]

    @property
    def profile(self) -> Path:
        return self.stage.scratch / f"{self.name}.profile"

    @property
    def launcher(self) -> Command:
        return self.stage.launcher("--profile", str(self.profile))

    @contextlib.contextmanager
    def worker(self, prefix: Command) -> Iterator[subprocess.Popen[str]]:
        with servers.started(self.stage, [*prefix, *self.command]) as process:
            servers.ask(process, "")
            yield process

    def train(self, worker: subprocess.Popen[str]) -> None:
        servers.ask(worker, "\n" * (NR_TURNS - 1), NR_TURNS)

    def record(self) -> None:
        """Once, from a plain process. Every row then uses it in other processes."""
        if self.profile.exists():
            return
        with self.worker([]) as worker, watching(self.stage, [
                self.stage.ctl, "profile", "--seconds=9999", "-o", self.profile, str(worker.pid)]):
            self.train(worker)

    def nr_pages(self, prefix: Command) -> int:
        with self.worker(prefix) as worker:
            return sum(map(len, pool_ranges(worker.pid))) // HUGE

    def pages(self) -> tuple[float, str]:
        self.record()
        hot, whole = self.nr_pages(self.launcher), self.nr_pages(self.stage.launcher())
        return 100 * hot / whole, f"{hot} of {whole} pages"

    def plan_error(self) -> tuple[float, str]:
        self.record()
        plan = json.loads(subprocess.check_output(
            [self.stage.ctl, "plan", "--json", "--profile", self.profile, "--", *self.command],
            stdin=subprocess.DEVNULL, env=self.stage.environment()))
        most, taken = plan["pool_pages"], self.nr_pages(self.launcher)
        if plan["exact"]:
            return abs(most - taken), f"{most} planned, {taken} taken"
        # A PIE program has another offset in each process, and so a page more or less.
        fewest = plan["shared_pages"]
        return (max(fewest - taken, taken - most, 0),
                f"{fewest} shared and at most {most - fewest} private planned, {taken} taken")

    def coverage(self) -> tuple[float, str]:
        """From new samples, which perf takes: the profile's own would flatter it."""
        self.record()
        log, recording = self.stage.scratch / "log", self.stage.scratch / "perf.data"
        log.unlink(missing_ok=True)
        with self.worker([f"HUGEPAGE_LOG={log}", *self.launcher]) as worker:
            with servers.started(self.stage, [*hot_code.record(recording), "-p", str(worker.pid)],
                                 signal.SIGINT):
                self.train(worker)
            hot, whole = pool_ranges(worker.pid), whole_ranges(log.read_text())
        addresses = hot_code.sampled_addresses(recording, 0, float("inf"))
        kept, covered = (sum(any(address in each for each in ranges) for address in addresses)
                         for ranges in (hot, whole))
        return 100 * kept / covered, f"{kept} of {covered} samples"
