"""A wait with a timeout ends on time, however often its process is paused."""
import platform
import sys
import time
from pathlib import Path

import pytest

import live
import seccomp
from harness import CTL, need, need_root, need_shm, run
from host import AREA, BIG
from namespace import private_run

SECONDS = 15 if live.IS_EMULATED else 3
JOB = [sys.executable, Path(live.__file__).with_name("timed_waits.py"), BIG, SECONDS]
SHORTENED = "epoll_wait epoll_pwait poll ppoll pselect".split()
AWAITED = "recv accept read".split()
(SHORTENED if platform.machine() == "x86_64" else AWAITED).extend(
    ["sigtimedwait", "semtimedop", "syscall"])
ONLY = "--only=libbig*"


@pytest.fixture(autouse=True)
def needs(small_code):
    need_root()
    need_shm()
    if not Path("/proc/self/sched").exists():
        pytest.skip("this kernel does not show when a thread last ran")


def names_if_on_time(lines, seconds=SECONDS):
    waits = [line.split()[1:] for line in lines if line.startswith("wait ")]
    assert not [each for each in waits if each[1] != "True" or abs(float(each[2]) - seconds) > 1]
    return {each[0] for each in waits}


def go_rounds(host, seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        live.attach(host.pid, ONLY, backend="shm")
        assert host.huge("shm") >= AREA
        live.detach(host.pid)


def bench(job, *waits, **how):
    done = run(CTL, "bench", "--live", live.LONG_PAUSES, ONLY, f"--seconds={2 * SECONDS}", "--",
               *job, "busy", *waits, status=None, **how)
    assert "\nRatio: " in done.stdout and "both sides were the same" not in done.stderr
    return done.stdout.splitlines()


def test_no_wait_beside_a_working_thread_is_late_under_bench():
    assert names_if_on_time(bench(JOB, *SHORTENED)) == set(SHORTENED)


@pytest.mark.parametrize("wait", AWAITED)
def test_a_switch_waits_for_a_timeout_that_cannot_be_shortened(wait):
    assert names_if_on_time(bench([*JOB[:3], 2], wait), 2) == {wait}


def test_where_pidfd_getfd_is_denied_a_socket_is_late_only_once():
    lines = bench([*JOB[:3], 2], "recv", **seccomp.under(seccomp.refusing("pidfd_getfd")))
    waits = sorted((line for line in lines if line.startswith("wait ")),
                   key=lambda line: float(line.split()[-1]))
    assert names_if_on_time(waits[:-1], 2) == {"recv"}


def test_no_wait_is_late_under_rounds_of_attach_and_detach(start):
    host = start(*JOB, "idle", *SHORTENED)
    live.wait_until_asleep(host.pid)
    go_rounds(host, SECONDS + 1.5)
    assert names_if_on_time([host.receive() for _ in SHORTENED]) == set(SHORTENED)


def test_an_event_loop_with_one_thread_waits_only_for_the_rest_of_its_time(start):
    host = start(*JOB, "alone", "epoll_wait")
    time.sleep(SECONDS / 2)
    go_rounds(host, SECONDS / 4)
    assert names_if_on_time([host.receive(), host.receive()]) == {"epoll_wait"}


def test_a_thread_that_has_changed_its_cpu_is_awaited(work, start):
    """Until it runs there, the kernel shows 0 as the time of its last run."""
    host = start(*JOB, "alone", "epoll_wait")
    live.wait_until_asleep(host.pid)
    (work / "sched").write_text("python\nse.exec_start : 0.000000\n")
    with private_run():
        shown = f"/proc/{host.pid}/task/{host.pid}/sched"
        run("mount", "--bind", work / "sched", shown)
        attach = start(CTL, "attach", ONLY, "--backend=shm", live.LONG_PAUSES, host.pid, wait=False)
        time.sleep(2)
        assert host.huge("shm") == 0
        run("umount", "--lazy", shown)
    assert attach.finish()[0] == 0 and host.huge("shm") >= AREA
    assert names_if_on_time([host.receive()]) == {"epoll_wait"}


@pytest.mark.parametrize("wait", ["epoll_wait", "ppoll", "pselect"])
def test_the_time_of_a_long_pause_is_not_added_to_a_wait(start, wait):
    """strace holds our helper back in each of its two pauses, for 30% of the timeout."""
    need("strace")
    host = start(*JOB, "alone", wait)
    live.wait_until_asleep(host.pid)
    run("strace", "-fqo/dev/null", "-etrace=process_vm_readv",
        f"-einject=process_vm_readv:delay_exit={SECONDS * 300}ms:when=1", CTL, "attach", ONLY,
        "--backend=shm", live.LONG_PAUSES, host.pid, env=live.UNDER_STRACE)
    assert names_if_on_time([host.receive()]) == {wait}
