"""What the tests of real programs share, with each other and with the benchmarks."""
import importlib.util
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from harness import CTL, NOBODY, PRELOAD, TIMEOUT, as_user, environment, need, run, wait_until

HERE = Path(__file__).parent
sys.path.append(str(HERE.parents[2] / "bench"))
from databases import postgres_tool  # noqa: E402


@pytest.fixture
def big_pool(pool):
    """Room for every segment of PyTorch or of LLVM, twice over."""
    pool.leave(256)
    return pool


@pytest.fixture
def in_container(work, mount):
    """The start of a command line whose /usr is on overlayfs, which does not align libraries."""
    (work / "empty").mkdir()
    usr = mount("overlay", "usr", f"lowerdir=/usr:{work}/empty")
    return ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /usr && exec "$@"', usr]


@pytest.fixture(params=["run", "bare preload"])
def launcher(request):
    """The start of a command line that gives a whole process tree the runtime."""
    if request.param == "run":
        return [CTL, "run", "--"]
    return ["env", f"LD_PRELOAD={PRELOAD}", "LD_HUGEPAGE_LIB=1", "HUGEPAGE_INHERIT=1",
            "HUGEPAGE_SEGMENTS=code"]


@pytest.fixture
def workloads(work):
    """A copy of the workloads that any user can read, and write beside."""
    directory = Path(shutil.copytree(HERE / "workloads", work / "workloads"))
    directory.chmod(0o1777)
    return directory


@pytest.fixture
def torch():
    if not importlib.util.find_spec("torch"):
        pytest.skip(f"{sys.executable} has no torch")


@pytest.fixture
def background():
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


@pytest.fixture
def postgresql(workloads, background, request):
    """A server under pgbench, whose clients must all keep their connections, and fail nothing."""
    need("pgbench")
    load = getattr(request, "param", ["--client=3"])
    nr_clients = int(load[0].partition("=")[2])
    data = workloads / "database"
    run(workloads / "database.sh", data, 1, cwd=workloads, **as_user(NOBODY))
    env = {"PGHOST": data, "PGUSER": "postgres", "PGDATABASE": "postgres"}
    server = background(postgres_tool("postgres"), "-D", data, "-k", data, "-c",
                        "listen_addresses=", "-c", "fsync=off", "-c", "huge_pages=off",
                        "-c", "max_connections=200", cwd=workloads, **as_user(NOBODY))

    def ask(query):
        return run("psql", "-XAtc", query, env=env).stdout.split()

    try:
        wait_until(lambda: run("pg_isready", status=None, env=env).returncode == 0)
        bench = background(postgres_tool("pgbench"), *load, "--time=3600", "--no-vacuum", env=env)
        backends = "select pid from pg_stat_activity where application_name = 'pgbench'"
        wait_until(lambda: len(ask(backends)) == nr_clients
                   and int(ask("select count(*) from pgbench_history")[0]) > 100)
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
