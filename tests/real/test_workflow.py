"""From a host with no pool to PyTorch on huge pages and back, as a new user would go."""
import json
import subprocess
import sys

import pytest

import borrow
import smaps
from harness import HUGE, MIB, NOBODY, TIMEOUT, as_user, environment, run
from namespace import private_run

TORCH = [sys.executable, "-c", "import sys, torch; print(torch.ones(2).sum().item(), flush=True); "
         "sys.stdin.read()"]


@pytest.fixture
def bare_host(pool):
    """No free pool page, and a /run of the test's own. Whatever happens, the pool is restored."""
    pool.leave(0)
    with private_run():
        yield


def status_while_running(ctl, user):
    """The code that `status` counts as huge, and what smaps has on the pool."""
    with subprocess.Popen([ctl, "run", "--", *TORCH], env=environment(), stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, **user) as python:
        assert python.stdout.readline() == b"2.0\n"
        status = json.loads(run(ctl, "status", "--json", python.pid, **user).stdout)
        on_pool = smaps.huge_bytes(smaps.read(python.pid))
        python.stdin.close()
        assert python.wait(TIMEOUT) == 0
    return status["processes"][0]["huge_bytes"], on_pool


@pytest.mark.parametrize("uid", [0, NOBODY])
def test_check_plan_reserve_run_status_bench_and_release(torch, bare_host, prefix, uid):
    ctl, user = prefix / "bin/hugepagectl", {"cwd": "/", **as_user(uid)}
    size_before = borrow.counter("nr")

    found = run(ctl, "check", sys.executable, status=1, **user).stdout
    assert "[NOK] pool" in found and "hugepagectl pool reserve" in found
    pages = json.loads(run(ctl, "plan", "--json", "--", *TORCH, **user).stdout)["pool_pages"]
    assert pages * HUGE > 100 * MIB

    if uid:
        assert "sudo" in run(ctl, "pool", "reserve", pages * HUGE, status=2, **user).stderr
    run(ctl, "pool", "reserve", pages * HUGE)
    found = run(ctl, "check", sys.executable, status=None, **user).stdout
    assert "[OK]  pool" in found and "[OK]  trial-pool" in found

    reported, on_pool = status_while_running(ctl, user)
    assert reported >= on_pool == pages * HUGE
    assert borrow.free_pages() == 0

    done = run(ctl, "bench", "-n6", "--json", "--", *TORCH, status=None, timeout=5 * TIMEOUT,
               **user)
    assert done.returncode in (0, 1), done.stderr
    assert json.loads(done.stdout)["huge"]["huge_bytes"] >= on_pool

    if uid:
        assert "sudo" in run(ctl, "pool", "release", status=2, **user).stderr
    run(ctl, "pool", "release")
    assert borrow.counter("nr") == size_before
