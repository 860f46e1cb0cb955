"""hugepagectl bench --sliced. Commands spin for a set CPU time, so the machine's speed is moot."""
import shlex
import sys
from pathlib import Path

import pytest

from harness import CTL, need, run
from test_bench import SIDE, bench

# Uses that many seconds of CPU time, its own start-up included.
SPIN = "import sys, time\nwhile time.process_time() < float(sys.argv[1]): pass"
# --prepare adds a line before each of the two warm-up runs, and before each pair.
COUNT = ["--prepare", "echo >>prepared"]
NOT_IN_WARM_UP = "[ $(wc -l <prepared) -gt 2 ] || exit 0; "


def spin(seconds):
    return f"{shlex.join([sys.executable, '-S', '-c', SPIN])} {seconds}"


def sliced(script, *options, **popen):
    return bench("--sliced", *options, "--", "sh", "-c", script, **popen)[0]


def test_prepare_runs_once_a_pair_and_the_sides_alternate_in_going_first(work):
    """A side's PID is given out at the start of its first turn."""
    sliced(f"echo $PPID $({SIDE}) >>log", "--prepare", "echo 0 prepare >>log", cwd=work)
    lines = [line.split() for line in (work / "log").read_text().splitlines()][4:]
    assert [side for _, side in lines[0::3]] == ["prepare"] * 6
    pairs = [sorted((int(pid), side) for pid, side in lines[i + 1:i + 3]) for i in range(0, 18, 3)]
    assert [pair[0][1] for pair in pairs] == ["baseline", "huge"] * 3


def test_both_sides_run_at_once(work):
    script = (f"{NOT_IN_WARM_UP} n=$(wc -l <prepared); touch $({SIDE})-$n; "
              "until [ -e huge-$n ] && [ -e baseline-$n ]; do :; done")
    sliced(script, *COUNT, cwd=work)
    assert len([*work.glob("huge-*"), *work.glob("baseline-*")]) == 12


def test_a_command_that_needs_only_one_cpu_has_the_same_one_on_both_sides(work):
    data = sliced("sleep 0.05; grep Cpus_allowed_list /proc/self/status >>log", cwd=work)
    timed = (work / "log").read_text().split()[1::2][2:]
    assert data["one_cpu"] and timed[0].isdigit() and timed == [timed[0]] * 12


# Notes the states in which it sees its twin on the other side, while it runs itself.
WATCH = """
import contextlib, os, pathlib
pair = len(open("prepared").readlines())
own, other = ("huge", "baseline")[::1 if "HUGEPAGE_SEGMENTS" in os.environ else -1]
os.symlink(f"/proc/{os.getpid()}/stat", f"{own}-{pair}")
while not os.path.exists(f"saw-{own}-{pair}") or not os.path.exists(f"saw-{other}-{pair}"):
    with contextlib.suppress(OSError):  # the twin has not started yet, or has just ended
        if pathlib.Path(f"{other}-{pair}").read_text().rpartition(")")[2].split()[0] == "T":
            open(f"saw-{own}-{pair}", "w").close()
"""


@pytest.mark.parametrize("wrapper", ["exec", "", "timeout 600", "setsid --wait"],
                         ids=["itself", "child", "new-group", "new-session"])
def test_each_side_finds_the_other_stopped(work, wrapper):
    need("timeout", "setsid")
    watch = shlex.join([sys.executable, "-S", "-c", WATCH])
    sliced(f"{NOT_IN_WARM_UP} {wrapper} {watch}; exit", *COUNT, cwd=work)
    assert len(list(work.glob("saw-*"))) == 12


@pytest.mark.parametrize("script", [
    "{spin}; {spin}; :",
    "{spin} & setsid --wait {spin}; wait",
    "( ({spin}; {spin}) & ) | cat",
    "( ({spin}; {spin}; exec sleep 0.3 >&-) & ) | cat",
], ids=["children", "new-session", "orphan", "survivor"])
def test_the_cpu_time_of_all_descendants_is_counted(script):
    need("setsid")
    data = sliced(script.format(spin=spin(0.05)))
    # The kernel gives the time of a survivor's children in whole ticks.
    assert min(data["baseline"]["seconds"], data["huge"]["seconds"]) >= 0.08
    assert data["clock"] == "cpu"


def test_the_side_that_is_left_alone_runs_to_its_end(work):
    data = sliced(f"[ $({SIDE}) = baseline ] || {spin(0.15)}; {SIDE} >>log", cwd=work)
    assert sorted((work / "log").read_text().split()) == ["baseline"] * 7 + ["huge"] * 7
    assert data["huge"]["seconds"] >= 0.15


def test_a_process_that_outlives_a_side_is_not_left_stopped(work):
    script = f"{NOT_IN_WARM_UP} setsid sleep 600 & echo $! >>pids; {spin(0.06)}"
    need("setsid")
    sliced(script, *COUNT, cwd=work)
    pids = (work / "pids").read_text().split()
    states = [Path(f"/proc/{pid}/status").read_text() for pid in pids]
    run("sh", "-c", 'kill -KILL "$@"', "sh", *pids)
    assert len(states) == 12 and not any("stop" in state for state in states)


@pytest.mark.parametrize("failure, message", [
    ("exit 3", "exited with 3 on the huge side"),
    ("kill 0", "was killed (Terminated) on the huge side"),
])
def test_a_side_that_fails_ends_the_other_and_gives_no_figures(work, failure, message):
    script = (f"{NOT_IN_WARM_UP} if [ $({SIDE}) = baseline ]; then sleep 600 & echo $! >pid; wait; "
              f"else until [ -s pid ]; do :; done; {failure}; fi")
    done = run(CTL, "bench", "--sliced", *COUNT, "--", "sh", "-c", script, status=2, cwd=work)
    assert message in done.stderr and "share a port or an output" in done.stderr
    assert not done.stdout
    assert not Path("/proc", (work / "pid").read_text().strip(), "exe").exists()


def test_the_output_and_the_help_say_what_slicing_means():
    for arguments in (["--help"], ["--sliced", "-n6", "true"]):
        text = " ".join(run(CTL, "bench", *arguments, status=None).stdout.split())
        assert "CPU time" in text and "at once, so they must not share a port or an output" in text
