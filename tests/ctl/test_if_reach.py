"""run --if-reach. A preloaded clock makes the probe see each kind of machine."""
import ctypes

import pytest

from harness import CTL, need_shm, run
from host import AREA, LINKED, build

# The probe reads the clock around a burst on small pages, and then around one on a huge page.
CLOCK = """
#include <time.h>
int clock_gettime(clockid_t clock, struct timespec *time)
{
    static long nr_calls, ns;
    (void)clock;
    ns += ++nr_calls % 4 ? 1000 : PERCENT * 10;
    *time = (struct timespec){ 1000 + ns / 1000000000, ns % 1000000000 };
    return 0;
}"""


@pytest.fixture
def machine(work):
    need_shm()
    return lambda percent: {"ASAN_OPTIONS": "verify_asan_link_order=0", "LD_PRELOAD": build(
        work / "libclock.so", "-shared", f"-DPERCENT={percent}", source=CLOCK)}


@pytest.mark.parametrize("percent", [45, 85], ids=["full", "unknown"])
def test_the_code_moves_unless_the_machine_surely_has_no_reach(machine, start, percent):
    host = start(CTL, "run", "--if-reach", "--backend=shm", "--", LINKED, env=machine(percent))
    assert host.huge("shm") >= AREA


def test_without_reach_the_command_runs_as_if_alone(machine):
    env = machine(100)
    assert run(CTL, "run", "--if-reach", "--", "env", env=env).stdout == run("env", env=env).stdout
    done = run(CTL, "run", "--if-reach", "--report", "--", "sh", "-c", "exit 7", env=env, status=7)
    assert "nothing is moved" in done.stderr
    run(CTL, "run", "--if-reach", "--", "/none", env=env, status=127)


def test_where_the_probe_gets_no_huge_page_the_runtime_is_still_loaded():
    done = run(CTL, "run", "--if-reach", "--", "env",
               preexec_fn=lambda: ctypes.CDLL(None).prctl(41, 1, 0, 0, 0))
    assert "libhp-preload.so" in done.stdout
