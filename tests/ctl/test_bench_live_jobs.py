"""hugepagectl bench --live on jobs as users have them: their start, their output and their load."""
import fcntl
import json
import os
import pty
import re
import signal
import subprocess
import sys
import time

import pytest

import live
import seccomp
from harness import CTL, HUGE, TIMEOUT, environment, need_shm, run, wait_until
from host import AREA, BIG, build

LIVE = [CTL, "bench", "--live", live.LONG_PAUSES]
LOAD = f"import ctypes, os, sys, time\nwork = ctypes.CDLL('{BIG}').big_checksum\n"
STEPS = "while True: work(); print('step')"


@pytest.fixture(autouse=True)
def shm(small_code):
    need_shm()


def python(script):
    return ["--", sys.executable, "-c", LOAD + script]


def measure(*words, seconds=1, **how):
    """A verdict of "slower" is exit status 1, and noise can give it."""
    done = run(*LIVE, "--json", f"--seconds={seconds}", *words, status=None, **how)
    assert done.returncode in (0, 1) and done.stdout, done.stderr[-1000:]
    found = {**json.loads(done.stdout), "stderr": done.stderr}
    assert found["pairs"] and found["huge"]["huge_bytes"] >= found["baseline"]["huge_bytes"] + AREA
    return found


def launch(*words, **how):
    return subprocess.Popen([str(word) for word in (*LIVE, *words)], env=environment(),
                            stdin=subprocess.DEVNULL, **how)


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_a_progress_bar_counts_by_its_number(stream):
    found = measure(*python(f"""for i in range(0, 10**9, 1000):
        time.sleep(0.05)
        print(f'\\r 0%| | {{i}}/1000000000 [00:01<9:00:00, 5it/s]', end='', file=sys.{stream})"""))
    assert 1000 < found["huge"]["progress_per_second"] <= 21000
    assert not re.search(r".hugepagectl:", found["stderr"])


def test_a_silent_start_up_is_waited_for_and_is_not_measured():
    found = measure(*python("print('loading'); time.sleep(7)\n" + STEPS))
    assert found["stderr"].count("waiting for the job") == 1
    assert found["baseline"]["progress_per_second"] > 2


def test_a_stall_takes_nothing_from_the_time_asked_for():
    found = measure(*python("""end = time.time() + 1.5
while time.time() < end: work(); print('warm')
time.sleep(8)
""" + STEPS), seconds=5)
    assert found["pairs"] >= 3


def test_delay_skips_a_start_up_that_looks_like_work():
    script = f"for i in $(seq 100); do echo $i; sleep 0.05; done; exec '{sys.executable}' -c \"$0\""
    measure("--delay=7", "--", "sh", "-c", script, LOAD + STEPS)


def test_the_counter_of_a_started_job_may_fail_until_that_is_up(work):
    measure("--counter=stat -c %s count 2>/dev/null", *python("""time.sleep(2)
fd = os.open('count', os.O_CREAT | os.O_WRONLY)
while True: work(); os.write(fd, b'x')"""), cwd=work)


def test_a_counter_that_cannot_run_is_not_waited_for():
    done = run(*LIVE, "--counter=no-such-program", *python(STEPS), status=2)
    assert "the counter has failed" in done.stderr


def test_a_waiting_socket_is_no_obstacle_where_pidfd_getfd_is_denied():
    measure(*python("""import socket, threading
ends = socket.socketpair()
threading.Thread(target=ends[0].recv, args=(9,), daemon=True).start()
""" + STEPS), **seccomp.under(seccomp.refusing("pidfd_getfd")))


def test_a_job_that_renames_files_is_switched(work):
    found = measure(*python("""while True:
        for _ in range(20):
            with open('new', 'w') as file: file.write('x' * 9999)
            os.rename('new', 'old')
        print('step')"""), seconds=4, cwd=work)
    assert "could not switch" not in found["stderr"] and "leaving out" not in found["stderr"]


def test_under_a_fixed_load_the_verdict_is_about_cpu_time():
    found = measure(*python("""while True:
        start = time.process_time()
        while time.process_time() < start + 0.005: pass
        print('step'); time.sleep(0.02)"""), seconds=2)
    assert found["verdict_of"] == "cpu" and found["cpu"]["pairs"] == found["pairs"]
    assert 0.004 < found["huge"]["cpu_seconds_per_unit"] < 0.008


def test_the_cpu_time_of_short_children_counts():
    found = measure(*python("""while True:
        if os.fork() == 0:
            while time.process_time() < 0.03: pass
            os._exit(0)
        os.wait(); print('step')"""), seconds=3)
    assert 0.02 < found["huge"]["cpu_seconds_per_unit"] < 0.06


def test_an_idle_process_of_a_busy_job_is_no_longer_paused():
    done = run(*LIVE, "--seconds=9", *python("""idle = os.fork()
if not idle: time.sleep(999)
while True:
    work(); print(open(f'/proc/{idle}/status').read().split()[-3])"""), status=None)
    sleeps = re.findall(r"^\d+$", done.stdout, re.M)
    assert sleeps[0] != sleeps[-1] == sleeps[len(sleeps) * 2 // 3]


def test_the_memory_is_that_of_one_copy_whatever_the_offsets(layer, container):
    live.cache_in_small_pages(layer / BIG.name)
    library = container("one") / BIG.name
    script = f"import ctypes\nf = ctypes.CDLL('{library}').big_checksum\nwhile 1: f(); print(1)"
    found = measure("--only=libbig*", "--", "sh", "-c", '"$@" & "$@" & "$@"', "sh", sys.executable,
                    "-c", script, env={"HUGEPAGE_BACKEND": "shm"})
    assert AREA <= found["memory_bytes"] <= AREA + HUGE


def test_a_job_without_large_code_is_told_so_and_gets_no_ratio():
    done = run(*LIVE, "--seconds=600", "--", "sh", "-c", "while sleep 0.02; do echo x; done",
               status=1)
    assert "run would change nothing" in done.stderr and "Ratio" not in done.stdout


def test_a_job_that_has_turned_huge_pages_off_is_told_so_at_once():
    done = run(*LIVE, "--seconds=600", *python("ctypes.CDLL(None).prctl(41, 1, 0, 0, 0)\n" + STEPS),
               status=2)
    assert "PR_SET_THP_DISABLE" in done.stderr and "hugepagectl run -- " in done.stderr
    assert "Ratio" not in done.stdout and "/sys/" not in done.stderr


@pytest.mark.parametrize("length", [4096, 3 * 4096], ids=["its end", "all"])
def test_a_program_that_protects_its_data_is_moved(work, start, length):
    build(work / "job", "-Wl,-z,now", source=f"""
        #include <sys/mman.h>
        #include <unistd.h>
        asm(".text; .fill {3 * HUGE}");
        __attribute__((section("settings"), aligned(4096))) char late[4096] = {{ 1 }};
        int main(void) {{
            if (mprotect(late + 4096 - {length}, {length}, PROT_READ)) return 1;
            write(1, "ready\\n", 6); pause();
        }}""")
    live.cache_in_small_pages(work / "job")
    host = start(work / "job")
    for _ in range(2):
        live.attach(host.pid, backend="shm")
        assert live.moved_bytes(host.pid) >= 2 * HUGE
        live.detach(host.pid)


@pytest.mark.parametrize("flags", [0, os.O_NONBLOCK], ids=["slow", "non-blocking"])
def test_all_output_reaches_a_reader_that_starts_late(flags):
    read, write = os.pipe()
    fcntl.fcntl(write, fcntl.F_SETFL, flags)
    with launch(*python("for i in range(1500): print(f'{i:060}')"), stdout=write,
                stderr=subprocess.DEVNULL), open(read) as reader:
        os.close(write)
        time.sleep(4)
        assert [int(line) for line in reader] == list(range(1500))


@pytest.mark.parametrize("redirected", ["", "stdout", "stderr", "stdout stderr"])
def test_the_job_has_a_terminal_only_where_it_would_without_us(work, redirected):
    ours, theirs = pty.openpty()
    with open(work / "log", "w") as log:
        streams = {name: log if name in redirected else theirs for name in ("stdout", "stderr")}
        launch(*python("print(os.isatty(1), os.isatty(2), file=open('seen', 'w'))"), cwd=work,
               **streams).wait(TIMEOUT)
    os.close(ours)
    os.close(theirs)
    assert (work / "seen").read_text().split() == [str(each is theirs) for each in streams.values()]


def test_both_streams_keep_their_order_in_one_file(work):
    with open(work / "log", "w") as log:
        launch(*python("for i in range(2000): os.write(1 + i % 2, b'%d\\n' % i)"), stdout=log,
               stderr=log).wait(TIMEOUT)
    assert (work / "log").read_text().split()[:2000] == [str(i) for i in range(2000)]


def test_after_ctrl_z_the_measurement_goes_on():
    with launch("--seconds=3", "--json", *python(STEPS), stdout=subprocess.PIPE, text=True,
                stderr=subprocess.PIPE, preexec_fn=os.setpgrp) as bench:
        next(line for line in bench.stderr if "measuring" in line)
        os.killpg(bench.pid, signal.SIGSTOP)
        time.sleep(8)
        os.killpg(bench.pid, signal.SIGCONT)
        assert json.loads(bench.communicate(timeout=TIMEOUT)[0])["pairs"] >= 2


def test_after_ctrl_z_a_joined_job_is_not_paused_and_the_measurement_goes_on(start):
    host = live.start_selfcheck(start, "read")
    with launch("--seconds=3", "--json", "--counter=date +%s%N", host.pid, stdout=subprocess.PIPE,
                text=True, stderr=subprocess.PIPE) as bench:
        next(line for line in bench.stderr if "measuring" in line)
        bench.send_signal(signal.SIGSTOP)
        time.sleep(2)
        before = live.thread_fields(host.pid, "voluntary_ctxt_switches")
        time.sleep(5)
        after = live.thread_fields(host.pid, "voluntary_ctxt_switches")
        bench.send_signal(signal.SIGCONT)
        assert json.loads(bench.communicate(timeout=TIMEOUT)[0])["pairs"] >= 2 and after == before


@pytest.mark.parametrize("nr_killed", [2, 3])
def test_a_started_job_ends_when_our_processes_are_killed(nr_killed):
    script = "print(os.getpid(), os.getppid()); time.sleep(999)"
    with launch(*python(script), stdout=subprocess.PIPE, text=True) as bench:
        job, starter = map(int, bench.stdout.readline().split())
        ours = [bench.pid, int(live.thread_fields(starter, "PPid")[0]), starter][:nr_killed]
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for pid in reversed(ours):
                os.kill(pid, number)
    wait_until(lambda: not os.path.exists(f"/proc/{job}/exe"))
