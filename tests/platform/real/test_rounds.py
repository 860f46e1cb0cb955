"""Real servers are switched between small and huge pages many times while they work."""
import json
import os
import shlex
import signal
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

import live
from databases import postgres_tool
from harness import (CTL, HUGE, MIB, NOBODY, TIMEOUT, as_user, blocks, environment, need, run,
                     wait_until)
from test_torch import OFFLINE

NR_ROUNDS = 100


@pytest.fixture
def background(big_pool):
    """background(...) starts a command in a process group of its own, which ends with the test."""
    started = []

    def start(*argv, env=None, **options):
        started.append(subprocess.Popen(list(map(str, argv)), env=environment(env), text=True,
                                        stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                        start_new_session=True, **options))
        return started[-1]

    yield start
    for process in reversed(started):
        with process:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


def go_rounds(pool, top, watched, at_least, *options):
    for _ in range(NR_ROUNDS):
        live.attach(top, "--tree", *options, pool=pool)
        assert min(map(live.moved_bytes, watched)) >= at_least
        live.detach(top, "--tree")
        assert max(map(live.moved_bytes, watched)) == pool.used() == 0


@pytest.fixture
def postgresql(workloads, background):
    """A server under pgbench, whose clients must all keep their connections."""
    need("pgbench")
    data = workloads / "database"
    run(workloads / "database.sh", data, 1, cwd=workloads, **as_user(NOBODY))
    env = {"PGHOST": data, "PGUSER": "postgres", "PGDATABASE": "postgres"}
    server = background(postgres_tool("postgres"), "-D", data, "-k", data, "-c",
                        "listen_addresses=", "-c", "fsync=off", "-c", "huge_pages=off",
                        cwd=workloads, **as_user(NOBODY))

    def ask(query):
        return run("psql", "-XAtc", query, env=env).stdout.split()

    try:
        wait_until(lambda: run("pg_isready", status=None, env=env).returncode == 0)
        bench = background(postgres_tool("pgbench"), "--client=3", "--time=3600", "--no-vacuum",
                           env=env)
        backends = "select pid from pg_stat_activity where application_name = 'pgbench'"
        wait_until(lambda: len(ask(backends)) == 3 and int(ask("select count(*) from "
                                                               "pgbench_history")[0]) > 100)
        pids = sorted(ask(backends))
        yield SimpleNamespace(pid=server.pid, pids=[server.pid, *pids], env=env)
        assert bench.poll() is None and sorted(ask(backends)) == pids
        assert ask("select sum(xact_rollback) from pg_stat_database") == ["0"]
        sums = ", ".join(f"(select sum({column}) from pgbench_{table})" for column, table in [
            ("abalance", "accounts"), ("tbalance", "tellers"), ("bbalance", "branches"),
            ("delta", "history")])
        assert len(set(ask(f"select {sums}")[0].split("|"))) == 1
    finally:
        server.send_signal(signal.SIGINT)
        assert server.wait(TIMEOUT) == 0


def test_postgresql_under_pgbench(big_pool, postgresql):
    go_rounds(big_pool, postgresql.pid, postgresql.pids, HUGE)


def test_the_recipe_measures_postgresql_and_leaves_it_as_it_was(postgresql):
    _, *words, _ = shlex.split(blocks("docs/recipes/systemd.md")[0])
    done = run(CTL, *words, "--seconds=10", "--json", postgresql.pid, env=postgresql.env,
               status=None)
    found = json.loads(done.stdout)
    assert found["pairs"] and found["huge"]["huge_bytes"] >= 4 * HUGE
    assert found["baseline"]["huge_bytes"] == max(map(live.moved_bytes, postgresql.pids)) == 0


def test_a_jvm(big_pool, workloads, background):
    need("javac")
    run("javac", "Rounds.java", "Jit.java", cwd=workloads)
    jvm = background("java", "-Xmx128m", "Rounds", cwd=workloads)
    assert len({jvm.stdout.readline() for _ in range(4)}) == 4
    go_rounds(big_pool, jvm.pid, [jvm.pid], 8 * MIB)
    assert jvm.communicate(timeout=TIMEOUT)[0] == "" and jvm.returncode == 0


def test_two_ranks_of_torchrun(torch, big_pool, workloads, background):
    need("torchrun", "ip")
    job = background(*OFFLINE, "torchrun", "--nproc_per_node=2", "--master_addr=127.0.0.1",
                     "--redirects=1", "--tee=1", f"--log_dir={workloads}/log",
                     "--monitor_interval=0.2", workloads / "endless.py", workloads,
                     env={"GLOO_SOCKET_IFNAME": "lo"})
    files = [Path(workloads / f"rank-{rank}.loss") for rank in range(2)]
    try:
        wait_until(lambda: all(file.exists() and file.read_text() for file in files))
        ranks = [file.read_text().split()[0] for file in files]
        go_rounds(big_pool, job.pid, ranks, 50 * MIB, "--only=libtorch_cpu*")
    finally:
        (workloads / "stop").touch()
        assert job.wait(TIMEOUT) == 0
    for file in files:
        trainings = file.read_text().splitlines()
        assert len(trainings) > 20 and len(set(trainings)) == 1
