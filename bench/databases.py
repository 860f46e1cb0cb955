"""PostgreSQL and MariaDB as sides of a pair. Each server listens on a unix socket only."""
from __future__ import annotations

import contextlib
import random
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import processes
from commands import Method, Sides
from servers import NR_A_SIDE, Server, Servers, ask, started
from stage import NOBODY, Command, Stage

NR_UNTIMED, NR_TIMED = 20, 100  # transactions in a turn
NR_ACCOUNTS = 100000
# The servers refuse root. They must also end if we are killed.
AS_NOBODY = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups",
             "--pdeathsig=QUIT"]
# With huge_pages=try, the server would take pool pages for its buffers on either side.
POSTGRES_SETTINGS = ["--listen_addresses=", "--fsync=off", "--huge_pages=off", "--autovacuum=off"]
MARIADB_SETTINGS = ["--skip-networking", "--skip-grant-tables", "--innodb-log-file-size=32M",
                    "--innodb-flush-log-at-trx-commit=0", "--innodb-use-native-aio=0"]
# What pgbench runs by default.
TRANSACTION = """begin;
update pgbench_accounts set abalance = abalance + {delta} where aid = {account};
select abalance from pgbench_accounts where aid = {account};
update pgbench_tellers set tbalance = tbalance + {delta} where tid = {teller};
update pgbench_branches set bbalance = bbalance + {delta} where bid = 1;
insert into pgbench_history values ({teller}, 1, {account}, {delta}, current_timestamp);
commit;
"""
MARIADB_TABLES = f"""create database bench;
use bench;
create table pgbench_accounts (aid int primary key, abalance int)
    select seq as aid, 0 as abalance from seq_1_to_{NR_ACCOUNTS};
create table pgbench_tellers (tid int primary key, tbalance int)
    select seq as tid, 0 as tbalance from seq_1_to_10;
create table pgbench_branches (bid int primary key, bbalance int) select 1 as bid, 0 as bbalance;
create table pgbench_history (tid int, bid int, aid int, delta int, mtime timestamp);
select 1;"""


def postgres_tool(name: str) -> str:
    """Debian keeps the server's programs out of PATH."""
    return str(max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), default=name))


def cpu_seconds(pid: int) -> float:
    """The number of the clock is what clock_getcpuclockid() gives."""
    return time.clock_gettime(~pid << 3 | 2)


def behind(client: subprocess.Popen[str], pid: int) -> Server:
    """`pid` serves `client`. Every server gets the same transactions."""
    numbers = random.Random(1)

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
def serving(stage: Stage, command: Command, ping: Command) -> Iterator[int]:
    """Yields the server's PID, once `ping` succeeds."""
    with started(stage, [*AS_NOBODY, "env", *command], signal.SIGQUIT,
                 subprocess.DEVNULL) as server:
        def is_ready() -> bool | None:
            if server.poll() is not None:
                raise ChildProcessError(f"the database ended early, with {server.returncode}")
            return not subprocess.run(ping, capture_output=True).returncode or None

        processes.until(is_ready, "the database's start-up")
        yield server.pid


@contextlib.contextmanager
def one_postgresql(stage: Stage, postgres: Command, data: Path) -> Iterator[Server]:
    address = ["--host", str(data), "--port=5432", "--username=postgres"]
    subprocess.run([*AS_NOBODY, postgres_tool("initdb"), "--no-sync", "--auth=trust",
                    "--username=postgres", data], env=stage.environment(), cwd=data,
                   stdout=subprocess.DEVNULL, check=True)
    with serving(stage, [*postgres, "-D", data, "-k", data, "--port=5432", *POSTGRES_SETTINGS],
                 [postgres_tool("pg_isready"), *address]):
        subprocess.run([postgres_tool("pgbench"), "--initialize", *address, "postgres"],
                       capture_output=True, check=True)
        with started(stage, [postgres_tool("psql"), "-XAtq", "--set=ON_ERROR_STOP=1", *address,
                             "postgres"]) as client:
            yield behind(client, int(ask(client, "select pg_backend_pid();")))


@contextlib.contextmanager
def one_mariadb(stage: Stage, mariadbd: Command, data: Path) -> Iterator[Server]:
    socket = f"--socket={data}/socket"
    words = ["mariadb", "--no-defaults", socket, "--batch", "--unbuffered", "--skip-column-names"]
    with serving(stage, [*mariadbd, "--no-defaults", f"--datadir={data}", socket,
                         f"--pid-file={data}/pid", *MARIADB_SETTINGS],
                 [*words, "--execute=select 1"]) as pid, started(stage, words) as client:
        ask(client, MARIADB_TABLES)
        yield behind(client, pid)


def several(one: Callable[[Stage, Command, Path],
                          contextlib.AbstractContextManager[Server]]) -> Method:
    @contextlib.contextmanager
    def start(stage: Stage, prefixes: tuple[Command, Command], command: Command) -> Iterator[Sides]:
        with contextlib.ExitStack() as stack:
            sides = Servers("CPU time a transaction", [])
            for prefix in prefixes * NR_A_SIDE:
                data = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=stage.scratch)))
                shutil.chown(data, NOBODY)
                sides.servers.append(stack.enter_context(one(stage, [*prefix, *command], data)))
            # Writing back later would disturb the rounds.
            subprocess.run(["sync", "--file-system", stage.scratch], check=True)
            sides.take()
            yield sides

    return start


postgresql, mariadb = several(one_postgresql), several(one_mariadb)
