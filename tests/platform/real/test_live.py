"""One command of `bench --live` gives real jobs an answer, and does not disturb them."""
import json
import re
import shlex
import sys

import pytest

import live
import smaps
from harness import CTL, HUGE, MIB, NOBODY, TIMEOUT, as_user, blocks, need, run, wait_until
from typing_in import OFFLINE

pytestmark = pytest.mark.usefixtures("turn")


def answer_of(*command, **how):
    """A verdict of "slower" is exit status 1."""
    done = run(*command, status=None, **how)
    assert done.returncode in (0, 1) and done.stdout, done.stderr[-2000:]
    found = json.loads(done.stdout)
    for ratio in (found, found["cpu"]):
        assert 0 < ratio["ratio_low"] <= ratio["ratio"] <= ratio["ratio_high"]
    return found, done.stderr


def test_torchrun_with_a_progress_bar_and_forked_loaders(torch, workloads):
    need("torchrun", "ip")
    found, errors = answer_of(
        *OFFLINE, CTL, "bench", "--live", "--json", "--seconds=25", "--", "torchrun",
        "--nproc_per_node=2", "--master_addr=127.0.0.1", "--redirects=1", "--tee=1",
        f"--log_dir={workloads}/log", workloads / "epochs.py",
        env={"GLOO_SOCKET_IFNAME": "lo", "HUGEPAGE_BACKEND": "shm"})
    assert "it/s]" in errors and not re.search("could not switch|leaving out", errors)
    assert found["huge"]["huge_bytes"] > 6 * 50 * MIB > found["memory_bytes"] > 50 * MIB


@pytest.mark.parametrize("postgresql", [["--client=150", "--rate=200"]], indirect=True, ids=[""])
def test_the_recipe_on_postgresql_with_150_connections_at_a_fixed_rate(postgresql):
    _, *words, _ = shlex.split(blocks("docs/recipes/systemd.md")[0])
    found, _ = answer_of(CTL, *words, "--seconds=30", "--json", postgresql.pid, env=postgresql.env)
    assert found["verdict_of"] == "cpu" and found["seconds"] < 45
    assert found["huge"]["huge_bytes"] >= 150 * HUGE > found["memory_bytes"]
    assert max(map(live.moved_bytes, postgresql.pids)) == 0


def test_the_heartbeats_of_an_asyncio_server_stay_on_time(workloads):
    """Of Python's own code only the edges make a whole page."""
    found, errors = answer_of(CTL, "bench", "--live", "--json", "--seconds=12", "--edges", "--",
                              sys.executable, workloads / "heartbeat.py", workloads / "socket")
    assert found["verdict_of"] == "cpu" and found["huge"]["huge_bytes"] >= HUGE
    for loop in ("serving", "idle"):
        delays = re.findall(rf"late {loop} (\S+)", errors)
        assert len(delays) >= 5 and max(map(float, delays)) < 1


@pytest.fixture
def mariadb(workloads, background):
    """mariadb(...) starts the server under that launcher. Returns it, and its client's command."""
    need("mariadb-install-db", "mariadb", "/usr/sbin/mariadbd")
    options = ["--no-defaults", f"--datadir={workloads}/data"]
    client = ["mariadb", "--no-defaults", f"--socket={workloads}/socket", "-N"]
    run("mariadb-install-db", *options, **as_user(NOBODY))

    def start(*launcher):
        server = background(*launcher, "/usr/sbin/mariadbd", *options, client[2],
                            "--skip-networking", "--skip-grant-tables", **as_user(NOBODY))
        wait_until(lambda: run(*client, "-e", "do 1", status=None).returncode == 0)
        return server, shlex.join(client)
    return start


def test_mariadb_is_told_its_obstacle_and_the_advice_works(mariadb, background, prefix):
    server, client = mariadb()
    background("sh", "-c", f"yes 'do 1;' | {client} 2>/dev/null")
    done = run(CTL, "bench", "--live", "--seconds=600", server.pid, "--counter",
               f"{client} -e \"show global status like 'Com_do'\"", status=2)
    assert "PR_SET_THP_DISABLE" in done.stderr and "hugepagectl run -- SERVER" in done.stderr
    server.terminate()
    server.wait(TIMEOUT)
    server, _ = mariadb(prefix / "bin/hugepagectl", "run", "--backend=shm", "--")
    assert smaps.huge_bytes(smaps.read(server.pid), "shm") >= 2 * HUGE
