"""hugepagectl bench. Nothing here depends on how long a run takes."""
import json
import os
import pty
import re
import shutil
import signal
import subprocess
import sys

import pytest

import smaps
from harness import CTL, MIB, NOBODY, PRELOAD, TIMEOUT, as_user, environment, need, need_root, run
from host import AREA, BIG, LINKED, build
from profiles import HOT, SPIN

# Prints which side it runs on.
SIDE = 'case "$LD_PRELOAD" in *libhp-preload*) echo huge;; *) echo baseline;; esac'


def bench(*arguments, ctl=CTL, **options):
    """The verdict is up to the machine, so the status is 0 or 1."""
    done = run(ctl, "bench", "-n", 6, "--json", *arguments, status=None, **options)
    assert done.returncode in (0, 1), done.stderr
    return json.loads(done.stdout), done


@pytest.fixture
def program(work):
    """A copy of host-linked whose libbig.so the page cache holds in single pages."""
    with open(shutil.copy(BIG, work), "rb", buffering=0) as library:
        os.fdatasync(library)
        os.posix_fadvise(library.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        os.posix_fadvise(library.fileno(), 0, 0, os.POSIX_FADV_RANDOM)
        while library.read(MIB):
            pass
    return shutil.copy(LINKED, work)


def test_the_sides_alternate_after_a_warm_up_and_prepare_precedes_every_run(work):
    bench("--prepare", f"(echo -n 'prepare '; {SIDE}) >>log", "--", "sh", "-c", f"{SIDE} >>log",
          cwd=work)
    lines = (work / "log").read_text().splitlines()
    assert lines[0::2] == ["prepare baseline"] * 14
    assert lines[1::2] == ["huge", "baseline"] + ["baseline", "huge", "huge", "baseline"] * 3


def test_each_side_gets_its_own_variables_and_keeps_the_rest(work):
    bench("--baseline-env", "A=first", "--baseline-env", "A=a=b", "--edges", "--", "sh", "-c",
          f'echo $({SIDE}) "$A,$AB,$HUGEPAGE_EDGES" >>log', env={"A": "mine", "AB": "kept"},
          cwd=work)
    assert set((work / "log").read_text().splitlines()) == {"baseline a=b,kept,",
                                                            "huge mine,kept,1"}


def test_one_run_ends_before_the_next_starts(work):
    (work / "step").write_text("100\n")
    bench("--", "sh", "-c", "read n <step; : >step; sleep 0.04; echo $((n + 1)) >step", cwd=work)
    assert (work / "step").read_text() == "114\n"


def test_every_run_reads_a_redirected_file_from_where_it_stood(work):
    (work / "input").write_text("header\nwork\n")
    with open(work / "input", "rb", buffering=0) as file:
        file.seek(len("header\n"))
        bench("--prepare", "cat >>seen", "--", "sh", "-c", "cat >>seen", stdin=file, cwd=work)
    assert (work / "seen").read_text() == "work\n" * 14


def test_input_from_a_pipe_is_refused_before_any_run(work):
    reader, writer = os.pipe()
    os.write(writer, b"work\n")
    with open(reader) as pipe, open(writer, "w"):
        done = run(CTL, "bench", "touch", "ran", stdin=pipe, cwd=work, status=2)
    assert "redirect it from a file" in done.stderr and not (work / "ran").exists()


def test_input_that_reaches_a_pipe_late_gives_no_figures(work):
    os.mkfifo(work / "fifo")
    script = "echo >>runs; [ $(wc -l <runs) != 14 ] || echo work >fifo"
    with open(work / "fifo", "r+b", buffering=0) as pipe:
        done = run(CTL, "bench", "-n6", "sh", "-c", script, stdin=pipe, cwd=work, status=2)
    assert "redirect it from a file" in done.stderr and not done.stdout


def test_a_pipe_that_stays_empty_as_under_ssh_makes_no_run_wait():
    reader, writer = os.pipe()
    with open(reader) as pipe, open(writer, "w"):
        assert bench("--", "cat", stdin=pipe)[0]["pairs"] == 6


def test_the_ratio_is_huge_over_baseline():
    data, _ = bench("--baseline-env", "NAP=0", "--", "sh", "-c", "sleep $NAP", env={"NAP": 0.1})
    low, high = data["ratio_low"], data["ratio_high"]
    assert data["huge"]["seconds"] >= 0.1
    # Of six pairs the interval is the whole range, which holds the ratio of the medians too.
    assert low * 0.999 <= data["huge"]["seconds"] / data["baseline"]["seconds"] <= high * 1.001
    assert low <= data["ratio"] <= high


def test_the_verdict_follows_from_the_interval():
    data, _ = bench("--", "true")
    low, high = data["ratio_low"], data["ratio_high"]
    bound = max(high - 1, 1 - low)
    undecided = "no difference" if bound <= 0.02 else "inconclusive"
    assert data["bound"] == pytest.approx(bound, abs=1e-4)
    assert data["verdict"] == ("slower" if low > 1 else "faster" if high < 1 else undecided)
    assert ((data["pairs_needed"] or 0) > 6) == (data["verdict"] == "inconclusive")


def test_an_inconclusive_verdict_says_what_would_help(work):
    """The first run of each pair is the long one, so half of the ratios lie on each side of 1."""
    script = "echo >>runs; [ $(($(wc -l <runs) % 2)) = 0 ] || sleep 0.2"
    done = run(CTL, "bench", "-n6", "sh", "-c", script, status=None, cwd=work)
    assert re.search(r"Verdict:  inconclusive; it would take about \d+ pairs \(-n\)\n", done.stdout)


def test_the_json_fields_are_the_documented_ones():
    data, _ = bench("--", "sh", "-c", "echo noise")
    assert set(data) == {"pairs", "ratio", "ratio_low", "ratio_high", "verdict", "baseline", "huge",
                         "bound", "pairs_needed", "tlb_reach"}
    assert set(data["baseline"]) == set(data["huge"]) == {"seconds", "itlb_misses", "code_bytes",
                                                          "huge_bytes", "huge_files"}


@pytest.mark.parametrize("parent", ["none", "shell", "thread"])
def test_the_huge_code_of_a_process_that_exits_at_once_is_counted(pool, program, work, parent):
    from_thread = ("import subprocess, sys, threading;"
                   "threading.Thread(target=subprocess.run, args=[sys.argv[1]]).start()")
    command = {"none": [], "shell": ["sh", "-c", '"$0"; "$0"; :'],
               "thread": [sys.executable, "-c", from_thread]}[parent]
    data, done = bench("--backend", "pool", "--only", "libbig.so", "--", *command, program,
                       env=pool.env)
    assert data["huge"]["huge_files"] == [str(work / "libbig.so")]
    assert AREA <= data["huge"]["huge_bytes"] <= 10 * MIB < data["huge"]["code_bytes"]
    assert str(work / "libbig.so") not in data["baseline"]["huge_files"]
    assert done.returncode == (data["verdict"] == "slower" or data["baseline"]["huge_bytes"] > 0)


def test_every_timed_run_of_a_short_process_has_the_huge_pages_that_are_reported(dev_shm, work):
    """So many short runs in a row would make the runtime stop copying."""
    program = build(work / "short", "-Wl,--no-as-needed", HOT, source=r"""
        #include <fcntl.h>
        #include <stdlib.h>
        #include <unistd.h>
        int main(void)
        {
            char name[] = "smaps-XXXXXX", text[4096];
            int in = open("/proc/self/smaps", O_RDONLY), out = mkstemp(name);
            for (long len; (len = read(in, text, sizeof(text))) > 0;)
                write(out, text, len);
        }""")
    data, _ = bench("-n", 80, "--backend=copy", "--", program, env={"HUGEPAGE_COPIES": None},
                    cwd=work)
    sizes = [smaps.huge_bytes(smaps.parse(path.read_text()), "copy")
             for path in work.glob("smaps-*")]
    assert len(sizes) == 162 and len([size for size in sizes if size >= 2 * AREA]) == 81
    assert data["huge"]["huge_files"] == [str(HOT)] and data["huge"]["huge_bytes"] >= 2 * AREA


def test_a_library_that_is_opened_after_the_main_thread_has_ended_is_counted(pool):
    data, _ = bench("--backend=pool", "--", SPIN, "leave", f"open:{HOT}", env=pool.env)
    assert data["huge"]["huge_files"] == [str(HOT)] and data["huge"]["huge_bytes"] >= 2 * AREA


def test_with_the_proc_of_another_pid_namespace_the_huge_code_is_unknown():
    need_root()
    need("unshare")
    done = run("unshare", "--pid", "--fork", CTL, "bench", "-n6", "--json", "true", status=None)
    assert json.loads(done.stdout)["huge"]["huge_bytes"] is None
    assert "no code went on huge pages" not in done.stderr


def test_an_ordinary_user_gets_the_same_count(pool, prefix, program):
    data, _ = bench("--backend", "pool", "--", program, ctl=prefix / "bin/hugepagectl",
                    env=pool.env, cwd="/", **as_user(NOBODY))
    assert data["huge"]["huge_bytes"] >= AREA


def test_a_baseline_that_is_huge_too_is_a_finding_that_names_the_file(pool, program):
    data, done = bench("--backend", "pool", "--baseline-env", "LD_HUGEPAGE_LIB=1", "--baseline-env",
                       f"LD_PRELOAD={PRELOAD}", "--", program,
                       env={**pool.env, "HUGEPAGE_BACKEND": "pool"})
    assert data["baseline"]["huge_bytes"] >= AREA
    assert "the baseline already has" in done.stderr and "libbig.so" in done.stderr
    assert done.returncode == 1


def test_remapping_nothing_is_a_finding(program):
    done = run(CTL, "bench", "-n", 6, "--only", "nothing", "--", program, status=1)
    assert "no code went on huge pages" in done.stderr and "run --report" in done.stderr
    assert [line.split()[0] for line in done.stdout.splitlines() if line] == [
        "SIDE", "baseline", "huge", "Machine:", "Ratio:", "Verdict:"]


def test_a_command_that_traces_is_still_timed():
    need("strace")
    data, done = bench("--", "strace", "-o", "/dev/null", "true")
    assert data["huge"]["huge_bytes"] is None and data["huge"]["seconds"] > 0
    assert "cannot be traced" in done.stderr


def test_the_traced_run_gets_its_signals():
    data, _ = bench("--", "sh", "-c", "trap 'exit 0' USR1; kill -USR1 $$; exit 1")
    assert data["huge"]["code_bytes"] > 0


def test_a_process_that_outlives_the_command_is_let_go(work):
    bench("--", "sh", "-c", "sleep 600 & echo $! >>pids", cwd=work)
    pids = [int(word) for word in (work / "pids").read_text().split()]
    states = []
    for pid in pids:
        with open(f"/proc/{pid}/status") as status:
            states.append(status.read())
        os.kill(pid, signal.SIGKILL)
    assert len(pids) == 14
    assert all("TracerPid:\t0\n" in state and "stop" not in state for state in states)


@pytest.mark.parametrize("arguments, message", [
    ([], "needs a command"),
    (["-n", "5", "true"], "from 6 to"),
    (["--baseline-env", "A", "true"], "NAME=VALUE"),
    (["--segments", "text", "true"], "code,rodata,data"),
    (["/nonexistent"], "cannot run /nonexistent"),
    (["sh", "-c", "echo own words >&2; exit 3"], "own words\nhugepagectl: sh exited with 3"),
    (["sh", "-c", "kill -KILL $$"], "sh was killed"),
    (["sh", "-c", f'[ $({SIDE}) = huge ]'], "exited with 1 in the baseline"),
    (["sh", "-c", "echo >>runs; [ $(wc -l <runs) -lt 4 ]"], "exited with 1 on the huge side"),
    (["--prepare", "exit 4", "true"], "exited with 4 in --prepare"),
])
def test_an_error_gives_no_figures(work, arguments, message):
    done = run(CTL, "bench", *arguments, status=2, cwd=work)
    assert message in done.stderr and not done.stdout


def test_progress_is_shown_on_a_terminal_only():
    assert "pairs" not in bench("--", "true")[1].stderr
    try:
        terminal, line = pty.openpty()
    except OSError:
        pytest.skip("no pseudo-terminals")
    subprocess.run([CTL, "bench", "-n6", "true"], env=environment(), stdout=subprocess.DEVNULL,
                   stderr=line, timeout=TIMEOUT)
    os.close(line)
    with open(terminal, "rb", buffering=0) as screen:
        shown = b""
        while b"5 of 6 pairs" not in shown:
            shown += screen.read(4096)
    assert shown.count(b" of 6 pairs") == 6
