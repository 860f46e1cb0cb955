"""The kernel does not drop an ignored signal for a traced thread. It must wake no other thread."""
import json
import signal
import sys

import pytest

import live
from harness import FIXTURES, run, wait_until
from host import AREA, BIG
from profiles import PROFILE

SENDER = """
import os, sys, time
print("ready", flush=True)
while True:
    os.kill(int(sys.argv[1]), int(sys.argv[2]))
    time.sleep(0.00001)
"""


def start_bystander(start, mode):
    host = start(FIXTURES / "bystander", BIG, mode)
    wait_until(lambda: set(live.thread_fields(host.pid, "State")[1:]) == {"S"})
    return host


def profile(host):
    done = run(*PROFILE, "--json", "--method=ptrace", "--seconds=2", host.pid, status=None)
    return json.loads(done.stdout)["samples"], done.stderr


@pytest.mark.parametrize("mode", ["sleeps", "computes", "forks"])
def test_ignored_signals_during_attach_and_detach_end_no_wait(small_code, start, mode):
    host = start_bystander(start, mode)
    start(sys.executable, "-c", SENDER, host.pid, int(signal.SIGWINCH))
    for _ in range(10):
        live.attach(host.pid, backend="shm")
        assert host.huge("shm") >= AREA
        live.detach(host.pid)
    assert host.do() == "0"


def test_profile_leaves_a_thread_alone_whose_children_would_end_the_wait_of_another(start):
    host = start_bystander(start, "forks")
    _, messages = profile(host)
    assert host.do() == "0"
    assert "have children" in messages and "--method perf" in messages


@pytest.mark.parametrize("mode", ["computes", "handles"])
def test_profile_samples_a_thread_without_children_or_with_a_handler(start, mode):
    nr_samples, messages = profile(start_bystander(start, mode))
    assert nr_samples > 0 and "have children" not in messages
