"""A job that is profiled runs as it would without, also when the profiler is killed."""
import json
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from harness import environment, run, wait_until
from profiles import HOT, PROFILE, SPIN

PTRACE_SEIZE = 0x4206
METHODS = pytest.mark.parametrize("method", ["perf", "ptrace"])


def attach(job, method, *options):
    tool = subprocess.Popen([*PROFILE, "--json", f"--method={method}", "--seconds=1000",
                             *options, str(job.pid)], env=environment(), text=True,
                            stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    first = tool.stderr.readline()
    if "sampling process" not in first:
        tool.communicate()
        pytest.skip(first)
    return tool


def field(pid, name):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(line.split()[1] for line in lines if line.startswith(f"{name}:"))


def await_state(pid, state):
    wait_until(lambda: field(pid, "State") == state)


@METHODS
def test_killing_the_profiler_at_any_moment_loses_no_signal_and_stops_nothing(start, method):
    job = start(SPIN, f"open:{HOT}", "say", "run:0:5000:9", "say")
    nr_sent = 0
    for _ in range(25):
        tool = attach(job, method)
        deadline = time.monotonic() + random.uniform(0, 0.04)
        while time.monotonic() < deadline:
            os.kill(job.pid, signal.SIGRTMIN)
            nr_sent += 1
            time.sleep(0.0001)
        tool.kill()
        tool.communicate()
        assert field(job.pid, "TracerPid") == "0"
    assert job.do("go on") == str(nr_sent)
    assert job.finish() == (0, "")


@METHODS
def test_a_command_runs_on_when_the_profiler_is_killed(method):
    with subprocess.Popen([*PROFILE, f"--method={method}", "--", SPIN, f"open:{HOT}", "say",
                           "run:0:5000:9", "say"], env=environment(), text=True,
                          stdin=subprocess.PIPE, stderr=subprocess.PIPE) as tool:
        if "0\n" not in tool.stderr:
            pytest.skip(f"{method} is not available")
        tool.kill()
        tool.wait()
        assert tool.communicate("go on\n")[1] == "0\n"


@METHODS
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_ends_the_sampling_and_shows_what_there_is(start, method, number):
    job = start(SPIN, f"open:{HOT}", "say", "run:0:5000:9", "say")
    tool = attach(job, method)
    tool.send_signal(number)
    assert json.loads(tool.communicate()[0])["seconds"] < 1000
    assert job.do("go on") == "0"


@METHODS
def test_a_stopped_job_stays_stopped_and_a_continued_one_runs(start, method):
    job = start(SPIN, f"open:{HOT}", "say", "run:0:5000:9", "say")
    tool = attach(job, method)
    for _ in range(20):
        os.kill(job.pid, signal.SIGSTOP)
        await_state(job.pid, "T")
        os.kill(job.pid, signal.SIGCONT)
        await_state(job.pid, "R")
    assert job.do("go on") == "0"
    assert job.finish() == (0, "")
    assert json.loads(tool.communicate()[0])["method"] == method


@METHODS
def test_a_call_that_any_stop_would_end_does_not_fail(method):
    if method == "ptrace" and os.uname().machine != "x86_64":
        pytest.skip("only on x86-64 can a tracer repeat such a call")
    done = run(*PROFILE, f"--method={method}", "--", SPIN, f"open:{HOT}", "poll:150", "say",
               status=None)
    assert done.stderr.splitlines()[1:] == ["0"]


def test_the_command_gets_the_signals_limits_and_descriptors_that_it_would_have():
    script = "grep -E '^Sig(Blk|Ign)' /proc/self/status; ulimit -n; ls /proc/self/fd"
    outer = ["sh", "-c", 'ulimit -Sn 200; trap "" INT; exec "$@"', "sh"]
    profiled = run(*outer, *PROFILE, "--", "bash", "-c", script, status=None).stderr
    assert profiled.endswith(run(*outer, "bash", "-c", script).stdout)


def test_many_short_processes_end_as_they_should_under_ptrace():
    script = (f"for i in $(seq 60); do {SPIN} jit:25 fork thread jit:15 || exit; "
              f"timeout -s KILL 0.03 {SPIN} jit:9000; [ $? = 137 ] || exit; done 2>&-; echo done")
    done = run(*PROFILE, "--method=ptrace", "--json", "--", "sh", "-c", script, status=None)
    assert done.stderr.splitlines()[1] == "done" and json.loads(done.stdout)["processes"] > 1


def test_a_job_that_has_a_debugger_is_left_to_it(start):
    job = start(SPIN, f"open:{HOT}", "say", "run:0:5000:9", "say")
    seize = (f"import ctypes; print(ctypes.CDLL(None).ptrace({PTRACE_SEIZE}, {job.pid}, 0, 0));"
             "input()")
    debugger = start(sys.executable, "-uc", seize)
    try:
        if debugger.greeting != "0":
            pytest.skip("ptrace is not allowed here")
        done = run(*PROFILE, "--method=ptrace", "--seconds=0.3", job.pid, status=2)
        assert "end any debugger" in done.stderr
        assert field(job.pid, "TracerPid") == str(debugger.pid)
    finally:
        # Until then, nobody else can wait for the job.
        debugger.kill()
