"""Pairs of times of processes that stay: PyTorch workers, and PostgreSQL servers.

Each side has several, because a process's own memory layout changes its speed a little. A pair is
a round in which all of them take one short turn, in shuffled order.
"""
from __future__ import annotations

import contextlib
import random
import shutil
import signal
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import processes
import smaps  # type: ignore
from commands import Pair, Sides
from stage import NOBODY, Command, Stage

NR_A_SIDE = 4
NR_UNTIMED, NR_TIMED = 20, 100  # transactions in a turn
NR_ACCOUNTS = 100000
# PostgreSQL refuses root. It must also end if we are killed.
AS_NOBODY = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups",
             "--pdeathsig=INT"]
# With huge_pages=try, the server would take pool pages for its buffers on either side.
SETTINGS = ["--listen_addresses=", "--fsync=off", "--huge_pages=off", "--autovacuum=off"]
# What pgbench runs by default.
TRANSACTION = """begin;
update pgbench_accounts set abalance = abalance + {delta} where aid = {account};
select abalance from pgbench_accounts where aid = {account};
update pgbench_tellers set tbalance = tbalance + {delta} where tid = {teller};
update pgbench_branches set bbalance = bbalance + {delta} where bid = 1;
insert into pgbench_history values ({teller}, 1, {account}, {delta}, current_timestamp);
end;
"""


@dataclass(frozen=True)
class Server:
    pid: int
    turn: Callable[[], float]  # works for a moment; the CPU seconds of one unit of that work


def huge_code(pid: int) -> int:
    return sum(each.huge_bytes("pool") + each.sizes["FilePmdMapped"] + each.sizes["AnonHugePages"]
               for each in smaps.read(pid) if "x" in each.perms)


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
            as_worker(stack.enter_context(started(stage, [*prefix, *command])))
            for prefix in prefixes * NR_A_SIDE])
        sides.take()
        yield sides


def postgres_tool(name: str) -> str:
    """Debian keeps the server's programs out of PATH."""
    return str(max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), default=name))


def cpu_seconds(pid: int) -> float:
    """The number of the clock is what clock_getcpuclockid() gives."""
    return time.clock_gettime(~pid << 3 | 2)


def as_backend(client: subprocess.Popen[str]) -> Server:
    """The server process behind a psql. Every one gets the same transactions."""
    pid, numbers = int(ask(client, "select pg_backend_pid();")), random.Random(1)

    def transact(count: int) -> float:
        script = "".join(TRANSACTION.format(account=numbers.randint(1, NR_ACCOUNTS),
                                            teller=numbers.randint(1, 10),
                                            delta=numbers.randint(0, 5000)) for _ in range(count))
        ask(client, f"{script} select 1;", count + 1)
        return cpu_seconds(pid)

    def turn() -> float:
        start = transact(NR_UNTIMED)
        return (transact(NR_TIMED) - start) / NR_TIMED

    return Server(pid, turn)


@contextlib.contextmanager
def database(stage: Stage, postgres: Command, data: Path) -> Iterator[Server]:
    """It listens on a unix socket in `data`, and nowhere else."""
    address = ["--host", str(data), "--port=5432", "--username=postgres"]
    command = [*AS_NOBODY, "env", *postgres, "-D", data, "-k", data, "--port=5432", *SETTINGS]
    with started(stage, command, signal.SIGINT, subprocess.DEVNULL) as server:
        def is_ready() -> bool | None:
            if server.poll() is not None:
                raise ChildProcessError(f"postgres ended early, with {server.returncode}")
            return not subprocess.call([postgres_tool("pg_isready"), "--quiet", *address]) or None

        processes.until(is_ready, "PostgreSQL's start-up")
        subprocess.run([postgres_tool("pgbench"), "--initialize", *address, "postgres"],
                       capture_output=True, check=True)
        with started(stage, [postgres_tool("psql"), "-XAtq", "--set=ON_ERROR_STOP=1", *address,
                             "postgres"]) as client:
            yield as_backend(client)


@contextlib.contextmanager
def databases(stage: Stage, prefixes: tuple[Command, Command], command: Command) -> Iterator[Sides]:
    """`command` is postgres."""
    with contextlib.ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=stage.scratch)))
        shutil.chown(home, NOBODY)
        subprocess.run([*AS_NOBODY, postgres_tool("initdb"), "--no-sync", "--auth=trust",
                        "--username=postgres", home / "empty"], env=stage.environment(), cwd=home,
                       stdout=subprocess.DEVNULL, check=True)
        sides = Servers("CPU time a transaction", [])
        for number, prefix in enumerate(prefixes * NR_A_SIDE):
            data = home / str(number)
            subprocess.run(["cp", "-a", home / "empty", data], check=True)
            sides.servers.append(stack.enter_context(database(stage, [*prefix, *command], data)))
        # Writing back later would disturb the rounds.
        subprocess.run(["sync", "--file-system", home], check=True)
        sides.take()
        yield sides
