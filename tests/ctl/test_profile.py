"""hugepagectl profile: where the samples land, and what is said about them.

The jobs spend known amounts of CPU time, and the bounds on their shares are wide.
"""
import json
import os
import pty
import re
import shlex
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

import live
import profiles
import seccomp
import smaps
from harness import (CTL, HUGE, NOBODY, as_user, environment, need, need_root, need_shm, run,
                     wait_until)
from host import build, runtime
from profiles import HOT, PROFILE, SPIN, WARM, huge_pages

METHODS = pytest.mark.parametrize("method", ["perf", "ptrace"])
KIB = 1024
# 400 small pages in the middle of huge page 2 of the file, and 40 in pages 5 and 7.
SPREAD = [f"open:{HOT}", f"run:900:{4 * KIB + 200}:400"]
UNEVEN = [*SPREAD, f"run:500:{11 * KIB}:40", f"run:20:{15 * KIB}:40"]


@pytest.fixture(autouse=True)
def perf_events():
    done = run(*PROFILE, "--method=perf", "--", "true", status=None)
    if done.returncode == 2:
        pytest.skip(done.stderr)


def profile(*words, status=0, **options):
    return json.loads(run(*PROFILE, "--json", *words, status=status, **options).stdout)


def share(found, name):
    own = sum(file["samples"] for file in found["files"] if name in file["path"])
    return own / found["samples"]


def of_file(found, name):
    return next(file for file in found["files"] if name in file["path"])


@METHODS
def test_samples_follow_later_loads_children_and_threads(method):
    found = profile(f"--method={method}", "--", "sh", "-c",
                    f"{SPIN} open:{HOT} run:500:5000:9 fork open:{WARM} thread run:1500:5000:9; :")
    assert found["method"] == method and found["processes"] >= 2
    assert 0.15 < share(found, "libhot") < 0.35 and 0.6 < share(found, "libwarm") < 0.85


@pytest.mark.skipif(live.IS_EMULATED, reason="an emulated job cannot switch that often")
def test_a_job_with_many_switches_is_sampled_in_bursts_and_then_steadily_again(start):
    def has_events():
        fds = Path(f"/proc/{tool.pid}/fd")
        return "perf_event" in run("ls", "-l", fds, status=None).stdout

    job = start(SPIN, f"open:{HOT}", "say", "naps:0", f"open:{WARM}", "run:0:5000:9")
    tool = start(CTL, "profile", "--json", "--method=perf", "--seconds=1000", job.pid, wait=False)
    for state in (True, False, True, False):
        wait_until(lambda: has_events() == state)
    job.send()
    wait_until(lambda: all(has_events() and not time.sleep(0.05) for _ in range(10)))
    tool.process.send_signal(signal.SIGINT)
    found = json.loads(tool.process.stdout.read())
    assert of_file(found, "libhot")["samples"] and of_file(found, "libwarm")["samples"]
    assert found["user_time"] > 0.1


@METHODS
def test_a_running_process_is_followed_into_what_it_starts_later(start, method):
    job = start(SPIN, f"open:{HOT}", "thread", "say", "run:0:5000:9", "fork", f"open:{WARM}",
                "run:1500:5000:9")
    with subprocess.Popen([*PROFILE, "--json", f"--method={method}", "--seconds=100",
                           str(job.pid)], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as tool:
        assert b"sampling process" in tool.stderr.readline()
        job.send("go on")
        found = json.load(tool.stdout)
    assert share(found, "libwarm") > 0.8 and found["seconds"] < 100
    assert job.finish() == (0, "")


@METHODS
@pytest.mark.parametrize("backend", ["pool", "private", "shm", "copy"])
@pytest.mark.parametrize("how", ["pid", "command"])
def test_remapped_code_counts_for_its_file(pool, work, start, method, backend, how):
    name = "pool" if backend == "private" else backend
    env = runtime(pool, BACKEND=name, CACHE="/" if backend == "private" else pool.mount)
    steps = [SPIN, f"open:{HOT}", "say", f"run:{0 if how == 'pid' else 600}:{11 * KIB}:8"]
    if how == "pid":
        job = start(*steps, env=env)
        assert job.huge(name) >= 8 * HUGE
        target = ["--seconds=0.6", job.pid]
    else:
        target = ["--", "env", *(f"{name}={value}" for name, value in env.items()), *steps]
    found = profile(f"--method={method}", "-o", work / "p", *target, status=None)
    assert share(found, "libhot") > 0.7
    assert found["remapped"] or (name != "pool" and (how, method) == ("command", "perf"))
    blocks = re.findall(r"^(0x\w+) (\d+)$", (work / "p").read_text(), re.M)
    assert 0 <= int(max(blocks, key=lambda block: int(block[1]))[0], 16) - (11 << 20) <= 1 << 17


def test_a_saved_profile_puts_the_pages_of_its_share_on_the_pool(pool, work, start):
    for percent, expected in (("95", [2, 5]), ("50%", [2]), ("100", [2, 5, 7])):
        found = profile("-o", work / "p", "--share", percent, "--", SPIN, *UNEVEN)
        assert (found["hot_pages"], found["pages"]) == (len(expected), 9)
        host = start(env=runtime(pool, PROFILE=work / "p")).open(HOT)
        assert huge_pages(host.pid, HOT) == expected


def test_a_saved_profile_is_small_and_holds_no_path(work):
    library = Path(shutil.copy(HOT, work / "lib #1 \udcff.so"))
    run(*PROFILE, "-o", work / "p", "--", SPIN, f"open:{library}", *SPREAD[1:])
    text = (work / "p").read_text()
    assert "/" not in text and len(text) < 1000
    assert f"file lib\\x20\\x231\\x20\\xff.so {HOT.stat().st_size} {profiles.build_id(HOT)}" in text
    assert "1 pool page " in run(CTL, "plan", "--profile", work / "p", library).stdout
    assert sorted(path.name for path in work.iterdir()) == [library.name, "p"]


def test_a_cold_file_with_a_hot_ones_name_is_not_taken_for_a_new_build(work):
    namesake = shutil.copy(WARM, work / "libhot.so")
    run(*PROFILE, "-o", work / "p", "--", SPIN, f"open:{namesake}", *SPREAD)
    plan = json.loads(run(CTL, "plan", "--json", "--profile", work / "p", namesake).stdout)
    assert plan["pool_pages"] == 0


@METHODS
def test_a_delay_skips_the_start_and_seconds_bound_the_rest(start, method):
    job = start(SPIN, f"open:{WARM}", "say", "run:0:5000:9", f"open:{HOT}", "say", "run:0:5000:9")
    with subprocess.Popen([*PROFILE, "--json", f"--method={method}", "--delay=3",
                           "--seconds=0.5", str(job.pid)], stdout=subprocess.PIPE,
                          stderr=subprocess.PIPE) as tool:
        assert b"for 0.5 s, after a delay of 3 s" in tool.stderr.readline()
        job.do("go on")
        found = json.load(tool.stdout)
    assert share(found, "libwarm") == 0 and share(found, "libhot") > 0.7
    assert job.process.poll() is None


def test_a_command_that_outlives_the_sampling_runs_to_its_end(work):
    with subprocess.Popen([*PROFILE, "--seconds=0.3", "-o", work / "p", "--", SPIN,
                           f"open:{HOT}", "run:0:5000:9", "say"], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as tool:
        assert any("Verdict" in line for line in tool.stdout) and (work / "p").exists()
        assert any("waiting for" in line for line in tool.stderr)
        assert tool.communicate("go on\n")[1] == "0\n"


VERDICTS = {
    "may-gain": [SPIN, *SPREAD],
    "fits-tlb": [SPIN, f"open:{HOT}", "run:1500:5000:4"],
    "generated-code": [SPIN, "jit:1500"],
    "kernel": [SPIN, "kernel:1500"],
    "waiting": ["sleep", "1.5"],
}


@METHODS
@pytest.mark.parametrize("verdict", VERDICTS)
def test_the_verdict_names_where_the_time_goes(method, verdict):
    twice = VERDICTS[verdict] + SPREAD[1:] * (verdict == "may-gain")
    found = profile(f"--method={method}", "--", *twice, status=None)
    assert found["verdict"] == verdict
    assert found["explanation"].startswith("Nothing to gain") == (not found["next"])
    assert bool(found["next"]) == (verdict == "may-gain")


def on_one_cpu():
    return ["taskset", "-c", min(os.sched_getaffinity(0))]


@METHODS
def test_waiting_for_a_cpu_counts_neither_as_waiting_nor_as_kernel_time(start, method):
    need("taskset")
    for _ in range(3):
        start(*on_one_cpu(), SPIN, "say", "jit:0")
    found = profile(f"--method={method}", "--", *on_one_cpu(), SPIN, *SPREAD, *SPREAD[1:])
    assert found["waiting_time"] < 0.2 and found["user_time"] > 0.6
    assert found["verdict"] == "may-gain"


@METHODS
def test_a_job_that_gets_almost_no_cpu_gets_no_verdict(start, method):
    """Code that fits the iTLB needs 500 samples, and neither method takes more in a second."""
    need("taskset")
    job = start(*on_one_cpu(), SPIN, f"open:{HOT}", "say", "run:0:5000:4")
    start(*on_one_cpu(), SPIN, "say", "jit:0")
    os.sched_setscheduler(job.pid, os.SCHED_IDLE, os.sched_param(0))
    found = profile(f"--method={method}", "--frequency=100", "--seconds=1", job.pid, status=1)
    assert found["waiting_time"] < 0.2
    assert found["verdict"] == "too-few-samples"


def test_the_verdict_counts_with_this_machines_page_size_and_tlb():
    size = os.sysconf("SC_PAGESIZE")
    entries = profile("--", "true", status=1)["itlb_entries"]
    assert entries in ((64,) if os.uname().machine == "x86_64" else (32, 48))
    found = profile("--", SPIN, f"open:{HOT}", f"run:1200:{4 * KIB}:{2 * entries * size // 4096}")
    assert found["small_page_bytes"] == size
    assert 1.5 * entries < found["small_pages_95"] < 2.2 * entries
    assert 0.25 < found["exposed_time"] / found["user_time"] <= 0.5


def buffers_with_cpu_lists(work, lists):
    """How many buffers a job on one CPU gets, where /sys has these lists of CPUs."""
    need_root()
    need("unshare", "taskset")
    script = ""
    for name, text in lists.items():
        (work / name).write_text(f"{text}\n")
        script += f"mount --bind {name} /sys/devices/system/cpu/{name} && "
    done = run("unshare", "--mount", "sh", "-c", f'{script} exec "$@"', "sh", *on_one_cpu(),
               *PROFILE, "--method=perf", "--", "sh", "-c", "cat /proc/$PPID/maps", cwd=work,
               status=1)
    return done.stderr.count("[perf_event]")


def test_only_online_cpus_get_a_buffer(work):
    assert buffers_with_cpu_lists(work, {"possible": "0-127", "online": on_one_cpu()[2]}) == 1


def test_the_jobs_own_cpu_gets_a_buffer_where_a_container_lists_other_cpus(work):
    assert buffers_with_cpu_lists(work, {"online": 1000}) == 1


@METHODS
@pytest.mark.parametrize("how", ["pid", "command"])
def test_a_job_whose_main_thread_has_ended_is_sampled_as_one_process(pool, start, method, how):
    env = runtime(pool, SEGMENTS="code")
    job = [SPIN, "jit:100", "leave", f"open:{HOT}", "say"]
    if how == "pid":
        pid = start(*job, "run:0:5000:9", env=env).pid
        assert smaps.huge_bytes(smaps.read(profiles.other_thread(pid))) >= 8 * HUGE
    target = ["--seconds=0.6", pid] if how == "pid" else ["--", *job, "run:600:5000:9"]
    found = profile(f"--method={method}", *target, status=None)
    assert share(found, "libhot") > 0.6 and found["processes"] == 1
    assert found["waiting_time"] < 0.3


def test_a_short_command_gets_no_verdict_and_no_samples_replace_no_profile(work):
    (work / "p").write_text("good")
    done = run(*PROFILE, "-o", work / "p", "--delay=100", "--", "true", status=1)
    assert "Too few samples" in done.stdout and "shorter --delay" in done.stderr
    assert (work / "p").read_text() == "good"


def test_the_table_has_shares_pages_and_the_reason_for_what_cannot_move():
    text = run(*PROFILE, "--", SPIN, *SPREAD, "jit:300", "run:300:100:8").stdout
    assert re.search(rf"^ +\d\d\.\d%  \[#+\.+\] +1 of 9  {HOT}\n +\d+\.\d% cannot move: ", text,
                     re.M)
    assert re.search(r"\[generated code\]\n +cannot move: a JIT", text)
    assert 200 < int(re.search(r"95% of the samples lie in (?:at least )?(\d+) pages",
                               text)[1]) < 410
    assert re.search(r"iTLB: +(no counter|\d+ misses)", text)


def test_code_that_only_edges_reach_is_named_and_the_advice_works(pool, work):
    program = build(work / "program", "-no-pie", "-Wl,-z,separate-code", source=r"""
        #include <time.h>
        __asm__(".text\n .balign 4096\n hot: .rept 600\n" LOOP ".endr\n"
                ".section .rodata\n .zero 4 << 20\n .text");
        extern char hot[];
        int main(void)
        {
            for (unsigned int i = 0; clock() < CLOCKS_PER_SEC; i++)
                for (int j = 0; j < 100; j++)
                    ((void (*)(long))(hot + (i * 100 + j) % 600 * 4096))(20000);
        }""".replace("LOOP", r'"1: dec %rdi\n jnz 1b\n ret\n .org 1b + 4096\n"'
                     if os.uname().machine == "x86_64" else pytest.skip("edges need x86-64")))
    text = run(*PROFILE, "-o", work / "p", "--", program).stdout
    assert re.search(r"\d\d\.\d% moves only with --edges", text)
    assert "may gain, but only with --edges" in text
    assert f"hugepageedit -x {program}\n" in text
    advice = shlex.split(re.search(r"hugepagectl (run .*)", text)[1])
    run(CTL, *advice, env=pool.env)
    assert pool.used() == 2


def test_the_next_commands_repeat_the_job_and_the_marks_are_for_hot_files_only(work):
    found = profile("-o", work / "p", "--", SPIN, f"open:{WARM}", *UNEVEN,
                    env={"HUGEPAGE_BACKEND": "pool"})
    bench, _ = map(shlex.split, found["next"])
    assert bench[:2] == ["hugepagectl", "bench"] and bench[-len(UNEVEN):] == UNEVEN
    assert found["mark_command"] == f"hugepageedit -x {HOT}"


def test_a_running_job_is_measured_live(start):
    need_shm()
    job = start(SPIN, f"open:{HOT}", "say", "run:0:4300:400")
    text = run(*PROFILE, "--frequency=10000", "--seconds=1", job.pid).stdout
    assert f"\n  hugepagectl bench --live --counter SCRIPT {job.pid}\n" in text
    assert "\nMachine:  tlb-reach " in text


def test_without_shm_the_next_commands_are_for_when_the_job_has_ended():
    done = run(*PROFILE, "--", SPIN, *UNEVEN, **seccomp.under(seccomp.without_collapse()))
    assert "\n  hugepagectl bench -n 10 -- " in done.stdout
    assert "bench repeats the job 22 times, so wait until it has ended" in done.stdout


def test_without_a_pool_the_next_commands_need_no_root():
    need_shm()
    assert [line.split()[:3] for line in profile("--", SPIN, *UNEVEN)["next"]] == [
        ["hugepagectl", "bench", "--live"], ["hugepagectl", "run", "--"]]


def test_a_static_program_is_told_that_it_cannot_move(work):
    program = build(work / "static", "-static", HOT.parent / "hot.o", source="""
        #include <time.h>
        void hot_loop(unsigned long page, long count);
        int main(void)
        {
            for (unsigned long i = 0; i % 100 || clock() < CLOCKS_PER_SEC; i++)
                hot_loop(1000 + i % 900, 20000);
        }""")
    found = profile("--", program)
    assert (found["verdict"], of_file(found, "static")["reason"]) == ("cannot-move", "static")


def test_a_process_in_a_container_has_its_own_files(work, start):
    need_root()
    (work / "inside").mkdir()
    script = (f"mount -t tmpfs none {work}/inside && cp {HOT} {work}/inside && "
              f"exec {SPIN} open:{work}/inside/libhot.so say run:0:5000:9")
    job = start("unshare", "--mount", "--pid", "--fork", "--kill-child", "sh", "-c", script)
    found = profile("--seconds=0.5", job.pid, status=None)
    assert of_file(found, "inside/libhot")["pages"] == 9 and share(found, "libhot") > 0.7


@METHODS
def test_it_needs_no_root_for_ones_own_job_and_says_so_for_anothers(work, prefix, method):
    need_root()
    spin, library = (shutil.copy(path, work) for path in (SPIN, HOT))
    tool = [prefix / "bin/hugepagectl", *PROFILE[1:], f"--method={method}", "--json"]
    done = run(*tool, "--", spin, f"open:{library}", "run:500:5000:9", status=None,
               **as_user(NOBODY))
    if done.returncode == 2 and "perf_event_paranoid" in done.stderr:
        pytest.skip("this kernel keeps perf events for root")
    assert share(json.loads(done.stdout), "libhot") > 0.7
    assert "as its user, or as root" in run(*tool, os.getpid(), status=2, **as_user(NOBODY)).stderr


def test_where_perf_events_are_denied_it_falls_back_on_ptrace():
    denied = seccomp.under(seccomp.refusing("perf_event_open"))
    done = run(*PROFILE, "--json", "--", SPIN, *SPREAD, status=None, **denied)
    found = json.loads(done.stdout)
    assert found["method"] == "ptrace" and share(found, "libhot") > 0.7
    assert "allow perf_event_open" in done.stderr


def test_where_both_are_denied_the_command_is_not_started(work):
    denied = seccomp.under(seccomp.refusing("perf_event_open", "ptrace"))
    no_leak_check = {"ASAN_OPTIONS": "detect_leaks=0"}  # it needs ptrace too
    done = run(*PROFILE, "--", "touch", work / "ran", env=no_leak_check, status=2, **denied)
    assert "cannot use ptrace" in done.stderr and not (work / "ran").exists()


def test_a_terminal_shows_progress():
    ours, theirs = pty.openpty()
    subprocess.run([*PROFILE, "--seconds=1", "--", SPIN, "jit:1200"], stderr=theirs,
                   stdout=subprocess.DEVNULL, env=environment())
    assert re.search(rb"Sampling: \d of 1 s, \d+ samples\r", os.read(ours, 1 << 16))
    os.close(ours)
    os.close(theirs)


@pytest.mark.parametrize("words, message", [
    ([], "needs one PID"), (["python3"], "behind '--'"), (["1", "--", "true"], "needs one PID"),
    (["4194303"], "no process"), (["--share=0", "1"], "from 1 to 100"),
    (["--seconds=nan", "1"], "--seconds takes"), (["--method=pmu", "1"], "auto, perf or ptrace"),
    (["--", "/no/such"], "cannot run /no/such"), (["-o", "/no/such", "--", "true"], "cannot write"),
    (["-o", "/", "--", "true"], "name of a file")])
def test_a_wrong_command_line_gets_its_cause(words, message):
    done = run(*PROFILE, *words, status=2)
    assert message in done.stderr and not done.stdout


def test_a_command_that_fails_is_still_shown():
    done = run(*PROFILE, "--json", "--", "sh", "-c", f"echo noise; {SPIN} jit:700; exit 3",
               status=1)
    assert json.loads(done.stdout)["samples"] and "noise\n" in done.stderr
    assert "sh failed" in done.stderr
