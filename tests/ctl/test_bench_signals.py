"""What a signal to hugepagectl bench leaves behind: nothing."""
import contextlib
import os
import signal
import subprocess
from pathlib import Path

import pytest

from harness import CTL, TIMEOUT, environment, need, wait_until

# Stays for ever, with a child, and with an orphan in a session of its own.
STAY = "sleep 600 & (setsid sleep 600 &); echo >>staying; wait"
# After how many runs of --prepare the command stays.
PHASES = {"warm-up": 1, "timed": 3}
ENDING = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGKILL]


def states(work):
    """The state of each live process that works in `work`: bench and all that it has started."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (process / "cwd").readlink() == work.resolve():
                stat = (process / "stat").read_text()
                found[int(process.name)] = stat.rpartition(")")[2].split()[0]
    return found


@pytest.fixture
def staying(work):
    """staying(phase) starts bench as a shell starts a job, and returns when its command stays."""
    need("setsid")
    started = []

    def start(phase, script=STAY, ignored=()):
        def become_job():
            os.setpgid(0, 0)
            for number in {*ENDING, signal.SIGTSTP} - {signal.SIGKILL}:
                signal.signal(number, signal.SIG_IGN if number in ignored else signal.SIG_DFL)

        script = f"ulimit -c 0; [ $(wc -l <prepared) -ge {PHASES[phase]} ] || exit 0; {script}"
        (work / "staying").touch()
        started.append(subprocess.Popen(
            [CTL, "bench", "-n6", "--prepare", "echo >>prepared", "sh", "-c", script],
            cwd=work, env=environment(), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL,
            preexec_fn=become_job))
        wait_until(lambda: (work / "staying").read_text())
        return started[-1]

    yield start
    for pid in states(work):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    for each in started:
        each.communicate()


@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["process", "group"])
@pytest.mark.parametrize("number", ENDING, ids=lambda number: number.name)
@pytest.mark.parametrize("phase", PHASES)
def test_a_signal_leaves_no_process_behind(staying, work, phase, number, send):
    bench = staying(phase)
    send(bench.pid, number)
    assert bench.wait(TIMEOUT) == -number
    if number == signal.SIGKILL:
        wait_until(lambda: not states(work))
    assert states(work) == {}
    assert bench.stdout.read() == b""


def test_a_process_that_ignores_sigterm_is_killed(staying, work):
    bench = staying("timed", f"trap '' TERM; {STAY}")
    bench.terminate()
    assert bench.wait(TIMEOUT) == -signal.SIGTERM
    assert states(work) == {}


def test_the_command_gets_to_clean_up(staying, work):
    bench = staying("timed", f"trap 'echo cleaned >>log; exit' TERM; {STAY}")
    bench.terminate()
    bench.wait(TIMEOUT)
    assert (work / "log").read_text().split() == ["cleaned"]


WAIT_FOR_GO = "echo >>staying; until [ -e go ]; do :; done"


def test_an_ignored_signal_stays_ignored(staying, work):
    bench = staying("timed", WAIT_FOR_GO, ignored=[signal.SIGHUP])
    os.killpg(bench.pid, signal.SIGHUP)
    (work / "go").touch()
    assert b"Verdict" in bench.communicate(timeout=TIMEOUT)[0]


def suspend(bench, work):
    """Ctrl-Z. Only the guard, which sleeps, is not stopped by it."""
    os.killpg(bench.pid, signal.SIGTSTP)
    wait_until(lambda: [state for state in states(work).values() if state != "T"] == ["S"])


def test_ctrl_z_stops_the_command_and_fg_goes_on(staying, work):
    bench = staying("timed", WAIT_FOR_GO)
    suspend(bench, work)
    (work / "go").touch()
    os.killpg(bench.pid, signal.SIGCONT)
    assert b"Verdict" in bench.communicate(timeout=TIMEOUT)[0]


def test_killing_a_suspended_bench_leaves_no_process_behind(staying, work):
    bench = staying("timed", WAIT_FOR_GO)
    suspend(bench, work)
    bench.kill()
    wait_until(lambda: not states(work))
    assert bench.wait() == -signal.SIGKILL
