"""Copies on shm are memory that the kernel cannot drop. They must never cause a kill."""
import sys

import pytest

import smaps
from harness import CTL, MIB, need_shm, run
from host import AREA, BIG, HOST, LINKED, MIDDLE, reasons, runtime
from sparse import code_library

NR_RANKS = 64


@pytest.fixture(autouse=True)
def kernel():
    need_shm()


def counters(cgroup, name):
    lines = (cgroup.path / name).read_text().splitlines()
    return {key: int(value) for key, value in map(str.split, lines)}


@pytest.mark.parametrize("limit_mib, gets_any", [(96, False), (512, True)])
def test_ranks_that_start_at_once_stay_far_from_the_limit(cgroup, start, limit_mib, gets_any):
    """Their copies would take 512 MiB or more."""
    cgroup.set("memory.max", limit_mib * MIB)
    env = runtime(BACKEND="shm", SEGMENTS="code", LOG="stderr")
    hosts = [start(env=env, preexec_fn=cgroup.enter) for _ in range(NR_RANKS)]
    for each in hosts:
        each.send("open", BIG)
    assert all(each.receive().startswith("ok") for each in hosts)
    assert {each.do("call", MIDDLE) for each in hosts} == {"1080"}
    sizes = [each.huge("shm") for each in hosts]
    assert sum(sizes) == counters(cgroup, "memory.stat")["shmem_thp"] <= limit_mib * MIB // 16
    assert all(reasons(each.stderr()) == ["memory-short"]
               for each, size in zip(hosts, sizes) if not size)
    events = counters(cgroup, "memory.events")
    assert events["oom_kill"] == events["oom"] == 0
    assert int((cgroup.path / "memory.peak").read_text()) < max(limit_mib // 2, 96) * MIB
    # They may all have given up for each other. Then one that comes alone gets its copy.
    sizes.append(start(env=env, preexec_fn=cgroup.enter).open().huge("shm"))
    assert (max(sizes) >= AREA) == gets_any


@pytest.mark.parametrize("nr_pages, moves", [(4, True), (16, False)])
def test_a_job_that_grows_to_95_percent_of_its_limit_is_not_killed(cgroup, work, nr_pages, moves):
    """A sixteenth of the limit would allow both copies."""
    cgroup.set("memory.max", 640 * MIB)
    script = ("import ctypes, sys; ctypes.CDLL(sys.argv[1]); data = b'x' * (604 << 20);"
              "print(open('/proc/self/smaps').read())")
    done = run(CTL, "run", "--only=liblarge*", "--", sys.executable, "-S", "-c", script,
               code_library(work / "liblarge.so", nr_pages).path, preexec_fn=cgroup.enter)
    assert smaps.huge_bytes(smaps.parse(done.stdout.strip()), "shm") == moves * nr_pages * 2 * MIB


def test_the_limit_of_a_parent_counts(cgroup, start):
    cgroup.set("memory.max", 128 * MIB)
    (cgroup.path / "job").mkdir()
    host = start(CTL, "run", "--", HOST, env={"HUGEPAGE_LOG": "stderr"},
                 preexec_fn=type(cgroup)(cgroup.path / "job").enter).open()
    assert "memory-short" in reasons(host.stderr()) and host.huge("shm") == 0


def test_a_container_that_sees_only_its_own_cgroup_finds_the_limit(cgroup, start):
    script = 'umount /sys/fs/cgroup; mount -t cgroup2 none /sys/fs/cgroup; exec "$@"'
    for limit_mib, reason in ((128, "memory-short"), (1024, "ok")):
        cgroup.set("memory.max", limit_mib * MIB)
        host = start("unshare", "--cgroup", "--mount", "sh", "-ec", script, "sh", LINKED,
                     env=runtime(BACKEND="shm", INHERIT=1, LOG="stderr"), preexec_fn=cgroup.enter)
        assert reasons(host.stderr()) == [reason]
