"""A program that adds a seccomp filter of its own, which kills for every call that it omits."""
from pathlib import Path

import pytest

import seccomp
from harness import CTL, need_root, run
from host import (AREA, BIG, DONTNEED, HOST, LINKED, MIDDLE, OTHER, PROT_READ, SMALL, bare,
                  runtime)
from hostwide import CONF, EVERYTHING, NO_VARIABLES, reserve

# What the loader and the host program need for one more library.
LOADERS_CALLS = ["openat", "read", "pread64", "fstat", "newfstatat", "mmap", "mprotect", "munmap",
                 "close", "brk", "write", "exit_group", "getrandom", "futex"]
FORKS_CALLS = ["clone", "set_robust_list", "wait4", "prctl"]
WAYS = pytest.mark.parametrize("way", ["prctl", "syscall", "unseen"])


@pytest.fixture
def root(dev_shm, container):
    """Files that thp cannot take, since nothing aligns them."""
    return container("one")


@pytest.fixture
def confine(work):
    def add_filter(host, way="prctl", calls=LOADERS_CALLS):
        (work / "filter").write_bytes(seccomp.allowing(calls))
        assert host.do("filter", work / "filter", way) == "ok"
    return add_filter


@WAYS
@pytest.mark.parametrize("env", [bare(), runtime(BACKEND="thp,shm", LOG="stderr")],
                         ids=["variables", "as run"])
@pytest.mark.parametrize("library", [OTHER, BIG.with_name("libbare.so")], ids=["init", "no init"])
def test_it_can_still_open_libraries(root, start, confine, env, library, way):
    host = start(env={**env, "HUGEPAGE_ALIGN": 0}, **seccomp.under(seccomp.killing("reboot")))
    before = host.open(root / BIG.name).huge("shm")
    confine(host, way)
    assert host.open(library).do("sum") == start().open(library).do("sum")
    assert host.huge("shm") == before >= AREA


@WAYS
@pytest.mark.parametrize("env", [NO_VARIABLES, {"LD_HUGEPAGE_LIB": 1}], ids=["asleep", "awake"])
def test_it_can_open_libraries_in_host_wide_mode(enabled, start, confine, env, way):
    reserve(16)
    CONF.write_text(EVERYTHING)
    control, host = start(env=env).open(), start(env=env)
    assert control.huge() >= AREA and control.finish() == (0, "")
    confine(host, way)
    assert host.open(SMALL).open().do("call", MIDDLE) == "1080" and host.finish() == (0, "")


@pytest.mark.parametrize("way", ["prctl", "syscall"])
def test_a_filter_that_the_kernel_refuses_changes_nothing(work, start, way):
    (work / "empty").touch()
    host = start(env=runtime(BACKEND="shm"))
    assert host.do("filter", work / "empty", way) != "ok"
    assert host.open().huge("shm") >= AREA


@WAYS
def test_a_filter_on_one_thread_counts(root, start, confine, way):
    host = start(root / LINKED.name, env=runtime(BACKEND="shm"))
    host.do("hand-over", 0)
    confine(host, way)
    assert "Seccomp:\t0" in Path(f"/proc/{host.pid}/status").read_text()
    assert host.open(root / OTHER.name).do("call", MIDDLE) == "2080"
    assert host.huge("shm") == host.huge("shm", name="libbig") >= AREA
    assert host.finish() == (0, "")


def test_a_filter_is_noticed_behind_a_long_list_of_groups(root, start, confine):
    need_root()
    host = start(root / LINKED.name, env=runtime(BACKEND="shm"),
                 extra_groups=range(10 ** 9, 10 ** 9 + 2000))
    assert host.open(root / OTHER.name).huge("shm") >= 2 * AREA
    confine(host, "unseen")
    assert host.open(BIG).do("call", MIDDLE) == "1080"


def changes_forks_and_ends(host):
    assert host.do("patch", "code", MIDDLE) == "ok"
    assert host.do("protect", "rodata", MIDDLE, PROT_READ) == "ok"
    assert host.do("unmap", "code", MIDDLE + 10) == "ok"
    assert host.do("fork") == host.do("patch", "code", MIDDLE - 40) == "ok"
    assert host.do("close") == "ok" and host.finish()[0] == 0


@WAYS
@pytest.mark.parametrize("copies", ["always", "auto"])
def test_under_run_it_keeps_its_huge_pages_and_can_change_them(root, start, confine, way, copies):
    host = start(CTL, "run", "--backend=shm", "--segments=code,rodata", "--", HOST,
                 env={"HUGEPAGE_COPIES": copies})
    confine(host.open(root / BIG.name), way, LOADERS_CALLS + FORKS_CALLS)
    assert host.huge("shm") >= AREA and host.huge("shm", "r--p") >= AREA
    changes_forks_and_ends(host)


@pytest.mark.parametrize("way", ["prctl", "syscall"])
@pytest.mark.parametrize("is_shared", [False, True], ids=["private", "shared"])
def test_it_leaves_the_pool_first_and_the_log_says_why(pool, start, confine, way, is_shared):
    host = start(env={**bare(LOG="stderr"), **(pool.env if is_shared else {})}).open()
    before = host.do("sum")
    assert host.huge() >= AREA and host.huge(perms="r--p") >= AREA
    confine(host, way, LOADERS_CALLS + FORKS_CALLS + ["madvise"])
    assert host.huge() == host.huge(perms="r--p") == 0 and host.do("sum") == before
    assert "seccomp: the program adds a filter" in host.stderr()
    assert host.do("advise", "code", MIDDLE + 20, DONTNEED) == "ok"
    changes_forks_and_ends(host)


@pytest.mark.parametrize("backends", ["pool", "thp,shm"])
def test_the_report_says_when_it_has_left_the_pool(root, pool, work, backends):
    (work / "filter").write_bytes(seccomp.killing("reboot"))
    report = run(CTL, "run", "--report", "--backend", backends, "--", root / LINKED.name,
                 env=pool.env, input=f"filter\t{work}/filter\n").stderr
    assert "On huge pages" in report
    assert ("1 process added a seccomp filter" in report) == (backends == "pool")


def test_asking_whether_the_kernel_has_filters_changes_nothing(pool, start):
    host = start(env=runtime(pool)).open()
    assert host.do("prctl", seccomp.PR_SET_SECCOMP, seccomp.MODE_FILTER) != "ok"
    assert host.open(OTHER).huge() >= 2 * AREA
