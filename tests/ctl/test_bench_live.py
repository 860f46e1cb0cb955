"""hugepagectl bench --live: its answer, and what it leaves behind. No test here judges speed."""
import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import seccomp
import smaps
from harness import CTL, HUGE, NOBODY, TIMEOUT, as_user, environment, need_shm, run, wait_until
from host import AREA, BIG, LINKED, MIDDLE, OTHER, runtime
from live import (LONG_PAUSES, NO_ERRORS, SELFCHECK, cache_in_small_pages, detach, layout,
                  moved_bytes, start_selfcheck)

LIVE = [CTL, "bench", "--live", LONG_PAUSES]
CLOCK = "--counter=date +%s%N"


@pytest.fixture(autouse=True)
def shm(small_code):
    need_shm()


def printing_job(selfcheck=SELFCHECK, library=BIG):
    """Calls into the library and prints a line, about 50 times a second."""
    return ["sh", "-c", f"while sleep 0.02; do echo; done | {selfcheck} {library} read"]


def measure(*words, status=(0, 1), **how):
    """A verdict of "slower" is exit status 1, and noise can give it."""
    done = run(*LIVE, "--json", "--seconds=1", *words, status=None, **how)
    assert done.returncode in status, done.stderr
    return {**json.loads(done.stdout), "stderr": done.stderr}


def state(pid):
    """Where the library's code is mapped from, and how."""
    own = smaps.of_file(smaps.read(pid), "libbig")
    return layout(pid), {flag for each in own for flag in each.flags}, moved_bytes(pid)


def side_of(pid):
    own = smaps.of_file(smaps.read(pid), "libbig")
    on_copy = sum(each.end - each.start for each in own if "memfd" in each.path)
    return "huge" if smaps.huge_bytes(own, "shm") >= AREA else None if on_copy else "small"


def processes_in(directory):
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (process / "cwd").readlink() == directory.resolve():
                found.append(int(process.name))
    return found


@pytest.fixture
def background(work):
    """background(words) starts a long measurement in `work`, as a shell starts a job."""
    started = []

    def start_bench(*words):
        started.append(subprocess.Popen(
            [str(word) for word in (*LIVE, "--seconds=600", *words)], cwd=work,
            env=environment({"HUGEPAGE_BACKEND": "shm"}),
            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True,
            start_new_session=True))
        return started[-1]

    yield start_bench
    for each in started:
        each.kill()
        each.communicate(timeout=TIMEOUT)


def test_a_started_job_keeps_its_output_gets_an_answer_and_is_ended(work):
    done = run(*LIVE, "--seconds=6", "--", *printing_job(), status=None, cwd=work,
               env={"HUGEPAGE_BACKEND": "shm"})
    lines, _, result = done.stdout.partition("\n\n")
    assert done.returncode in (0, 1) and set(lines.splitlines()) == {NO_ERRORS}
    assert re.search(r"\nplain .* ms  0 B of .*\nhuge +[\d.]+ +[\d.]+ ms  (8|10).0 MiB of", result)
    assert re.search(r"\nMemory:   (8|10).0 MiB .*\nMachine:  tlb-reach .*\nRatio:    \d", result)
    assert re.search(r"\nCPU time: \d.*\nVerdict:  ", result) and not processes_in(work)


def test_it_needs_neither_root_nor_an_aligned_file(prefix, layer, container):
    shutil.copy(SELFCHECK, layer)
    cache_in_small_pages(layer / BIG.name)
    top = container("one")
    done = run(prefix / "bin/hugepagectl", *LIVE[1:], "--json", "--seconds=1", "--",
               *printing_job(top / "selfcheck", top / BIG.name), status=None, **as_user(NOBODY))
    found = json.loads(done.stdout)
    assert found["huge"]["huge_bytes"] >= AREA and found["baseline"]["huge_bytes"] == 0
    assert NO_ERRORS in done.stderr


def test_a_program_that_buffers_its_output_is_counted_line_by_line():
    script = f"import ctypes, time; ctypes.CDLL('{BIG}')\nwhile True: print(1); time.sleep(0.02)"
    assert measure("--", sys.executable, "-c", script)["huge"]["progress_per_second"] > 0


def test_lines_on_stderr_count_and_stay_there():
    done = run(*LIVE, "--seconds=1", "--", "sh", "-c", printing_job()[2] + " >&2", status=None)
    assert NO_ERRORS in done.stderr and NO_ERRORS not in done.stdout and "Ratio: " in done.stdout


def test_too_short_a_measurement_says_how_long_it_would_need():
    found = measure("--", *printing_job())
    assert found["verdict"] == "inconclusive" and found["ratio_low"] is None
    assert found["seconds_needed"] > found["seconds"]


def test_equal_sides_are_a_finding():
    found = measure("--skip=*", "--", *printing_job(), status=[1])
    assert found["memory_bytes"] == 0 and "both sides were the same" in found["stderr"]


def test_a_joined_job_really_is_on_each_side_in_turns(start, background):
    host = start_selfcheck(start, "compute", "nap", "epoll")
    background(CLOCK, host.pid)
    for side in ("huge", "small", "huge", "small"):
        wait_until(lambda: side_of(host.pid) == side)
    assert host.do("") == NO_ERRORS


@pytest.mark.parametrize("found_on", ["file", "shm", "pool", "edges", "shared shm"])
def test_a_joined_job_is_left_as_it_was(pool, mount, start, found_on):
    env = {"file": {}, "shm": runtime(BACKEND="shm", SEGMENTS="code"), "pool": runtime(pool),
           "edges": runtime(pool, EDGES=1),
           "shared shm": runtime(BACKEND="shm", CACHE=mount("tmpfs", "cache"))}[found_on]
    host = start_selfcheck(start, "compute", env=env)
    before, descriptors = state(host.pid), host.descriptors()
    assert (before[2] >= AREA) == (found_on != "file")
    found = measure(CLOCK, *["--edges"] * (found_on in ("edges", "file")), host.pid)
    assert found["huge"]["huge_bytes"] >= AREA and found["baseline"]["huge_bytes"] == 0
    assert state(host.pid) == before and host.descriptors() == descriptors
    assert host.do("") == NO_ERRORS


def test_code_that_is_huge_on_its_file_stays_so_on_the_plain_side(start):
    host = start(env=runtime(BACKEND="thp", SEGMENTS="code")).open()
    if not host.huge("thp"):
        pytest.skip("thp does not work on this filesystem")
    before = host.huge("thp"), state(host.pid)
    found = measure(CLOCK, host.pid, status=[1])
    assert found["baseline"]["huge_bytes"] == before[0] and found["memory_bytes"] == 0
    assert found["verdict"] == "no difference" and "without libhp too" in found["stderr"]
    assert (host.huge("thp"), state(host.pid)) == before


def test_without_root_the_image_of_the_jobs_cache_comes_back(prefix, layer, start):
    if Path("/proc/sys/kernel/yama/ptrace_scope").exists():
        pytest.skip("Yama may let only an ancestor trace the job")
    cache_in_small_pages(layer / BIG.name)
    host = start(prefix / "bin/hugepagectl", "run", "--backend=shm", "--", layer / LINKED.name,
                 **as_user(NOBODY))
    before = state(host.pid)
    done = run(prefix / "bin/hugepagectl", *LIVE[1:], "--seconds=1", CLOCK, host.pid, status=None,
               **as_user(NOBODY))
    assert re.search(r"\nplain .* 0 B of", done.stdout), done.stderr
    assert state(host.pid) == before and host.huge("shm") >= AREA


@pytest.mark.parametrize("side", ["huge", "small"])
@pytest.mark.parametrize("number, kill", [
    (signal.SIGINT, os.killpg), (signal.SIGTERM, os.kill), (signal.SIGHUP, os.killpg),
    (signal.SIGKILL, os.kill), (signal.SIGKILL, os.killpg)])
def test_a_signal_leaves_a_joined_job_as_it_was(work, start, background, side, number, kill):
    host = start_selfcheck(start, "compute")
    before, bench = state(host.pid), background(CLOCK, host.pid)
    for each in ("huge", side):
        wait_until(lambda: side_of(host.pid) == each)
    kill(bench.pid, number)
    assert bench.wait(TIMEOUT) == -number
    if number == signal.SIGKILL:
        wait_until(lambda: not processes_in(work))
    assert state(host.pid) == before and host.do("") == NO_ERRORS and not processes_in(work)


@pytest.mark.parametrize("side", ["huge", "small"])
def test_after_both_of_our_processes_are_killed_detach_restores_the_job(start, background, side):
    host = start_selfcheck(start, "compute")
    before, bench = state(host.pid), background(CLOCK, host.pid)
    for each in ("huge", side):
        wait_until(lambda: side_of(host.pid) == each)
    worker = int(Path(f"/proc/{bench.pid}/task/{bench.pid}/children").read_text())
    os.kill(worker, signal.SIGKILL)
    bench.kill()
    bench.communicate(timeout=TIMEOUT)
    detach(host.pid)
    assert state(host.pid) == before and host.do("") == NO_ERRORS


@pytest.mark.parametrize("number, kill", [
    (signal.SIGINT, os.killpg), (signal.SIGKILL, os.kill), (signal.SIGKILL, os.killpg)])
def test_a_signal_leaves_nothing_of_a_started_job(work, background, number, kill):
    bench = background("--", "sh", "-c", "setsid -f sh -c 'sleep 2; sleep 1'; " + printing_job()[2])
    assert bench.stdout.readline().strip() == NO_ERRORS
    kill(bench.pid, number)
    wait_until(lambda: not processes_in(work))


def test_after_ctrl_c_a_started_job_may_finish_its_checkpoint(work, background):
    bench = background("--", "sh", "-c", "trap 'sleep 1 && echo saved >checkpoint; exit' INT; "
                       "while sleep 0.02; do echo step; done")
    bench.stdout.readline()
    os.killpg(bench.pid, signal.SIGINT)
    bench.wait(TIMEOUT)
    assert (work / "checkpoint").read_text() == "saved\n"


FORKING = """
import ctypes, os, sys
ctypes.CDLL(sys.argv[1])
print(flush=True)
for line in sys.stdin:
    if line.strip() == "leave":
        break
    if os.fork() == 0:
        print(os.getpid(), flush=True)
        os.read(int(sys.argv[2]), 1)
        os._exit(0)
"""


def test_forks_share_one_copy_and_go_back_even_when_their_parent_has_ended(start, background):
    read, write = os.pipe()
    parent = start(sys.executable, "-c", FORKING, BIG, read, pass_fds=[read])
    try:
        early, before = int(parent.do("fork")), state(parent.pid)
        bench = background("--only=libbig*", CLOCK, parent.pid)
        wait_until(lambda: side_of(parent.pid) == "huge")
        late = int(parent.do("fork"))
        # The second turn on small pages is in a later pair than the first, so there is a result.
        for side in ("small", "huge", "small", "huge"):
            wait_until(lambda: {side_of(early), side_of(late)} == {side})
        parent.send("leave")
        output, errors = bench.communicate(timeout=TIMEOUT)
        assert "the job ended" in errors and state(early) == state(late) == before
        assert re.search(r"Memory:   (8|10).0 MiB", output)
    finally:
        os.write(write, b"..")
        os.close(read)
        os.close(write)


def test_a_library_that_is_loaded_later_is_switched_too(start, background):
    host = start().open(OTHER)
    background(CLOCK, host.pid)
    wait_until(lambda: host.huge("shm") >= AREA)
    host.open()
    for side in ("huge", "small"):
        wait_until(lambda: side_of(host.pid) == side)


def test_a_patch_survives_every_switch(twins):
    pair = twins({}).open()
    pair.do("patch", "code", MIDDLE)
    found = measure(CLOCK, pair.remapped.pid)
    assert "(modified)" in found["stderr"] and found["huge"]["huge_bytes"] >= AREA - HUGE
    pair.do("call", MIDDLE)


def test_a_patch_during_a_turn_survives_too(twins, background):
    pair = twins({}).open()
    bench = background(CLOCK, pair.remapped.pid)
    wait_until(lambda: side_of(pair.remapped.pid) == "huge")
    pair.do("patch", "code", MIDDLE)
    bench.terminate()
    bench.wait(TIMEOUT)
    pair.do("call", MIDDLE)


@pytest.mark.parametrize("counter, message", [
    ("echo 7", "the counter did not move"), ("echo many", "'many', which is not a number"),
    ("true", "not a number"), ("echo nan", "not a number"), ("echo 1 2", "exactly one"),
    ("echo -$(date +%s%N)", "the counter went backwards"), ("echo 1; false", "has failed"),
    ("yes 1", "much more than a number"),
    ("echo >>runs; wc -l runs", "does not move, except by its own runs")])
def test_a_bad_counter_is_named_and_the_job_goes_on(work, start, counter, message):
    host = start_selfcheck(start, "read")
    before = state(host.pid)
    done = run(*LIVE, "--seconds=1", f"--counter={counter}", host.pid, status=2, cwd=work)
    assert message in done.stderr and not done.stdout
    assert state(host.pid) == before and host.do("") == NO_ERRORS


def test_a_counter_may_have_a_label_and_crlf(start):
    host = start_selfcheck(start, "read")
    assert measure(r"--counter=printf 'Questions\t%s\r\n' $(date +%s%N)", host.pid)["pairs"]


def test_a_counter_that_breaks_later_gives_no_result(work, start, background):
    host = start_selfcheck(start, "read")
    before = state(host.pid)
    bench = background("--counter=cat broken 2>/dev/null || date +%s%N", host.pid)
    wait_until(lambda: side_of(host.pid) == "huge")
    (work / "new").write_text("0\n")
    (work / "new").rename(work / "broken")
    output, errors = bench.communicate(timeout=TIMEOUT)
    assert bench.returncode == 2 and "backwards" in errors and not output
    assert state(host.pid) == before


@pytest.mark.parametrize("command, message", [
    (["sh", "-c", "echo; exit 3"], "sh exited with 3"), (["no-such-program"], "cannot run"),
    (["echo"], "to measure a short job, leave out --live")])
def test_a_job_that_ends_at_once_gives_no_result(command, message):
    assert message in run(*LIVE, "--", *command, status=2).stderr


def test_a_job_that_we_may_not_trace_is_refused(prefix, start):
    host = start_selfcheck(start, "read")
    done = run(prefix / "bin/hugepagectl", *LIVE[1:], CLOCK, host.pid, status=2, **as_user(NOBODY))
    assert f"process {host.pid}: the kernel does not let us" in done.stderr


def test_an_older_kernel_is_told_what_else_to_use():
    done = run(*LIVE, "--", "true", status=2, **seccomp.under(seccomp.without_collapse()))
    assert "MADV_COLLAPSE" in done.stderr and "without --live" in done.stderr


@pytest.mark.parametrize("words, message", [
    (["--live"], "needs a command"), (["--live", "1"], "--counter"), (["1"], "needs --live"),
    (["--live", "-n7", "--", "true"], "--pairs cannot go with --live"),
    (["--live", "--backend=pool", "--", "true"], "--backend cannot go with --live"),
    (["--seconds=3", "--", "true"], "--seconds needs --live"),
    (["--delay=3", "--", "true"], "--delay needs --live"),
    (["--live", "--seconds=0", "--", "true"], "--seconds"),
    (["--live", "99999999", CLOCK], "there is no process")])
def test_a_mistake_in_the_options_is_named(words, message):
    assert message in run(CTL, "bench", *words, status=2).stderr
