"""The shm backend, and its private copies. test_job_cache.py has the shared ones."""
import json
import os
import shutil

import pytest

import live
import seccomp
import smaps
from advice import remedies
from harness import CTL, FIXTURES, HUGE, MIB, NOBODY, as_user, need_shm, run, wait_until
from host import (AREA, BIG, DONTNEED, HOST, HOST_OBJECTS, INJECT, LAYOUTS, LINKED, MIDDLE, OTHER,
                  PROT_EXEC, PROT_READ, PROT_WRITE, build, reasons, runtime)
from jobs import Job, environment_of, huge_shared_memory
from sparse import code_library
from tracing import Trace

PWRITE = {"x86_64": "18", "aarch64": "68"}[os.uname().machine]
MCL_CURRENT_AND_FUTURE = 3


def shm(**variables):
    return runtime(**{"BACKEND": "shm", "SEGMENTS": "code", "LOG": "stderr", **variables})


@pytest.fixture(autouse=True)
def kernel():
    need_shm()


def test_an_ordinary_user_in_a_container_needs_one_command(dev_shm, container, prefix, start):
    root, before = container("one"), huge_shared_memory()
    host = start(prefix / "bin" / CTL.name, "run", "--", root / LINKED.name,
                 env={"HUGEPAGE_COPIES": None}, **as_user(NOBODY))
    assert host.do("sum") == start(LINKED).do("sum")
    host.open(root / OTHER.name)
    assert host.huge("shm", name="libbig") >= AREA
    assert host.huge("shm", name="libother") + host.huge("thp", name="libother") >= AREA
    assert host.finish() == (0, "")
    wait_until(lambda: huge_shared_memory() == before)
    history, = (path for path in dev_shm.rglob("*") if not path.is_dir())
    assert history.name == "history-1" and history.stat().st_size <= 64 << 10


def test_run_makes_no_copy_of_a_library_that_thp_can_take(container, start):
    library = container("one") / BIG.name
    os.sync()
    if not start(CTL, "run", "--backend=thp", "--", HOST).open(library).huge("thp"):
        pytest.skip("this kernel or filesystem has no thp")
    host = start(CTL, "run", "--", HOST)
    host.do("thread")
    assert host.open(library).huge("thp") >= AREA and host.huge("shm") == 0


@pytest.mark.parametrize("setup", LAYOUTS)
def test_any_load_address_will_do(work, start, setup):
    program = build(work / "pie", "-pie", "-rdynamic", FIXTURES / "big.o", *HOST_OBJECTS)
    hosts = [start(program, env=shm(ELF=1), preexec_fn=setup) for _ in range(4)]
    assert {each.do("sum") for each in hosts} == {start(program).do("sum")}
    assert all(each.huge("shm") >= AREA and reasons(each.stderr(), "pie") == ["ok"]
               for each in hosts)


def test_a_forked_child_has_the_same_huge_pages_and_takes_no_more(start):
    before = huge_shared_memory()
    script = (f"import ctypes, os; library = ctypes.CDLL('{BIG}')\n"
              "if os.fork() == 0: library.big_checksum(); print(os.getpid(), flush=True); input()\n"
              "else: os.wait()")
    host = start("/usr/bin/python3", "-c", script, env=shm(ONLY="libbig.so"))
    assert smaps.huge_bytes(smaps.read(host.greeting), "shm") == host.huge("shm") >= AREA
    assert huge_shared_memory() - before == host.huge("shm")
    host.finish()


def test_dlclose_frees_the_copy(start):
    before = huge_shared_memory()
    host = start(env=shm()).open()
    assert huge_shared_memory() - before == host.huge("shm") >= AREA
    assert host.do("close") == "ok" and huge_shared_memory() == before


def test_calls_that_bypass_the_hooks_act_as_on_the_file(twins):
    pair = twins(shm(SEGMENTS="code,rodata", LOG="")).open()
    assert min(pair.huge("shm"), pair.huge("shm", "r--p")) >= AREA
    assert pair.do("raw", "code", MIDDLE, "mprotect", PROT_READ | PROT_WRITE | PROT_EXEC) == "ok"
    pair.do("poke", "code", MIDDLE, 7)
    assert pair.do("write-memory", "rodata", MIDDLE, 9) == "ok"
    assert (pair.do("peek", "code", MIDDLE), pair.do("peek", "rodata", MIDDLE)) == ("7", "9")
    for area in ("code", "rodata"):
        assert pair.do("raw", area, MIDDLE, "madvise", DONTNEED) == "ok"
    assert pair.do("call", MIDDLE) == pair.do("peek", "rodata", MIDDLE) == "1080"
    assert pair.huge("shm") >= AREA - HUGE


def test_no_hook_makes_a_system_call_of_its_own(container, work, start):
    library = container("one") / BIG.name

    def calls(env):
        trace = Trace(start, work, env=env)
        assert trace.host.open(library).huge("shm") >= (AREA if env else 0)
        trace.host.do("mark")
        for words in (["patch", "code", MIDDLE], ["advise", "code", MIDDLE, DONTNEED],
                      ["protect", "code", 40, PROT_READ], ["fixed", "code", 50],
                      ["unmap", "code", 60], ["move", "code", 70], ["mlock", "code", 100],
                      ["shmat", "code", 110], ["munlockall"], ["churn", 3],
                      ["map-file", OTHER, 12 * MIB, PROT_READ | PROT_EXEC, 2]):
            trace.host.do(*words)
        return trace.calls()

    assert calls(runtime(BACKEND="shm", SEGMENTS="code")) == calls({})


def test_locked_code_stays_locked_and_huge(dev_shm, start):
    host = start(env=shm())
    assert host.do("mlockall", MCL_CURRENT_AND_FUTURE) == "ok"
    moved = [each for each in host.open().smaps() if each.huge_bytes("shm")]
    assert host.huge("shm") >= AREA and all("lo" in each.flags for each in moved)


def test_a_failed_collapse_leaves_the_code_on_its_file_and_frees_the_copy(work, start):
    env = {**shm(LD_PRELOAD=INJECT), "CALL_LOG": work / "calls"}
    start(LINKED, env=env).finish()
    calls = (work / "calls").read_text().split()
    last_page = len(calls) - calls[::-1].index(PWRITE)
    before, seen = huge_shared_memory(), set()
    # The numbers of calls and pages vary with the address layout. Only AREA's pages always move.
    faults = [{"FAIL_CALL": call} for call in range(last_page, last_page + 8)]
    for fault in [{"FAIL_COLLAPSE": AREA // HUGE}, *faults]:
        host = start(LINKED, env={**env, **fault})
        assert huge_shared_memory() - before == host.huge("shm")
        if not host.huge("shm"):
            seen.update(reasons(host.stderr()))
            assert all("libbig" in each.path for each in smaps.of_file(host.smaps(), "libbig"))
        assert host.do("call", MIDDLE) == "1080"
        host.kill()
    assert "shm-short" in seen


@pytest.fixture
def meminfo(dev_shm, work):
    """meminfo(MemAvailable=bytes) changes what this test's processes read there."""
    with open("/proc/meminfo") as file:
        fields = {line.split(":")[0]: line.split()[1] for line in file}

    def change(**sizes):
        fields.update({name: size >> 10 for name, size in sizes.items()})
        (work / "meminfo").write_text("".join(f"{name}: {n} kB\n" for name, n in fields.items()))

    change()
    run("mount", "--bind", work / "meminfo", "/proc/meminfo")
    return change


@pytest.mark.parametrize("available, fits", [(1024, 1), (1000, 0), (2048, 2)])
def test_all_copies_together_get_a_sixteenth_of_the_available_memory(meminfo, work, start,
                                                                     available, fits):
    """The kernel's count of huge shared memory has other programs' in it."""
    library = code_library(work / "lib64m.so", 32)
    meminfo(MemAvailable=available * MIB, ShmemHugePages=4096 * MIB)
    hosts = [start(env=shm()).open(library.path) for _ in range(3)]
    assert [each.huge("shm") for each in hosts] == [64 * MIB] * fits + [0] * (3 - fits)
    assert reasons(hosts[-1].stderr(), "lib64m") == ["memory-short"]
    hosts[0].kill()
    assert start(env=shm()).open(library.path).huge("shm") == min(fits, 1) * 64 * MIB


def test_the_caches_of_several_jobs_count_together(meminfo, work, start):
    library = code_library(work / "lib64m.so", 32)
    meminfo(MemAvailable=1024 * MIB, ShmemHugePages=4096 * MIB)
    first, second = Job(start), Job(start)
    assert first.leader.open(library.path).huge("shm") == 64 * MIB
    assert reasons(second.leader.open(library.path).stderr(), "lib64m") == ["memory-short"]


def test_under_256_mib_even_one_page_is_too_much(meminfo, work, start):
    meminfo(MemAvailable=255 * MIB, ShmemHugePages=0)
    host = start(env=shm()).open(code_library(work / "lib2m.so", 1).path)
    assert host.huge("shm") == 0 and reasons(host.stderr(), "lib2m") == ["memory-short"]


def test_with_strict_overcommit_the_commit_limit_counts(meminfo, work, start):
    (work / "mode").write_text("2\n")
    run("mount", "--bind", work / "mode", "/proc/sys/vm/overcommit_memory")
    meminfo(CommitLimit=4096 * MIB, Committed_AS=4000 * MIB)
    assert reasons(start(LINKED, env=shm()).stderr()) == ["memory-short"]


def pretend_cgroup(work, version, levels, root="/pod", name="/pod/job"):
    """Words that start a command with another /proc/self/cgroup, and a mount table to match."""
    kind, controllers = {1: ("cgroup", "cpu,memory"), 2: ("cgroup2", "")}[version]
    (work / "cgroup").write_text(f"3:pids:/\n2:{controllers}:{name}\n")
    (work / "mountinfo").write_text(f"1 1 0:1 {root} {work}/top rw - {kind} none "
                                    f"rw,{controllers}\n")
    (work / "top/job").mkdir(parents=True)
    (work / "top/job/cgroup.procs").touch()
    for directory, files in zip(("top", "top/job"), levels):
        for file, text in files.items():
            (work / directory / file).write_text(f"{text}\n")
    binds = "".join(f"mount --bind {work}/{file} /proc/$$/task/$$/{file}; "
                    for file in ("cgroup", "mountinfo"))
    join = f"[ ! -d {work}/top ] || echo $$ >{work}/top/job/cgroup.procs; "
    return ["unshare", "--mount", "--cgroup", "sh", "-ec", f'{binds}{join}exec "$@"', "sh"]


def v1(limit, usage, cache=0, inherited=1 << 62):
    return {"memory.limit_in_bytes": limit * MIB, "memory.usage_in_bytes": usage * MIB,
            "memory.stat": f"hierarchical_memory_limit {inherited}\ntotal_shmem 0\n"
                           f"total_active_file {cache * MIB}\ntotal_inactive_file 0"}


def v2(limit, usage, cache=0, name="memory.max", copies=0):
    return {"memory.max": "max", "memory.high": "max", name: limit * MIB,
            "memory.current": usage * MIB,
            "memory.stat": f"shmem_thp {copies * MIB}\ninactive_file {cache * MIB}\nactive_file 0"}


@pytest.mark.parametrize("version, levels, reason", [
    (2, [{}, {}], "ok"), (2, [{}, v2(1024, 100)], "ok"), (2, [{}, v2(1024, 900)], "memory-short"),
    (2, [{}, v2(1024, 900, cache=800)], "ok"), (2, [v2(1024, 900), v2(8192, 1)], "memory-short"),
    (2, [{}, v2(200, 1, name="memory.high")], "memory-short"),
    (2, [{}, {"memory.max": 1 << 40}], "memory-unknown"),
    (1, [{}, v1(1024, 100)], "ok"), (1, [{}, v1(1024, 900, cache=800)], "ok"),
    (1, [v1(1024, 900), v1(8192, 1)], "memory-short"),
    (1, [{}, v1(8192, 1, inherited=200 * MIB)], "memory-short")])
def test_each_limit_above_the_process_counts(dev_shm, work, start, version, levels, reason):
    host = start(*pretend_cgroup(work, version, levels), LINKED, env=shm(INHERIT=1))
    assert reasons(host.stderr()) == [reason] and (host.huge("shm") >= AREA) == (reason == "ok")


@pytest.mark.parametrize("limit, variables, reason", [
    (1024, {}, "ok"), (384, {}, "memory-short"), (384, {"BACKEND": "shm"}, "ok"),
    (384, {"SHARE": "1/16"}, "ok"), (384, {"BACKEND": "shm", "SHARE": "1/64"}, "memory-short")])
def test_by_default_copies_get_a_64th_of_a_limit(dev_shm, container, work, start, limit, variables,
                                                 reason):
    env = shm(**{"BACKEND": None, "INHERIT": 1, "BUDGET": "reserved", "ALIGN": 0, **variables})
    host = start(*pretend_cgroup(work, 2, [{}, v2(limit, 1)]), container("one") / LINKED.name,
                 env=env)
    assert (host.huge("shm") >= AREA) == (reason == "ok")
    assert ("memory-short" in reasons(host.stderr())) == (reason != "ok")


@pytest.mark.parametrize("options, share", [([], "1/64"), (["--backend=thp,shm"], None)])
def test_run_asks_for_that_unless_the_user_names_the_backends(start, options, share):
    host = start(CTL, "run", *options, "--", HOST)
    assert environment_of(host.pid).get("HUGEPAGE_SHARE") == share


def test_the_count_of_the_cgroup_decides_where_the_host_shows_none(meminfo, work, start):
    meminfo(ShmemHugePages=0)
    words = pretend_cgroup(work, 2, [{}, v2(1024, 100, copies=62)])
    assert reasons(start(*words, LINKED, env=shm(INHERIT=1)).stderr()) == ["memory-short"]


@pytest.mark.parametrize("usage, reason", [(100, "ok"), (900, "memory-short")])
def test_a_limit_is_found_through_a_mount_from_outside_the_namespace(dev_shm, work, start, usage,
                                                                     reason):
    words = pretend_cgroup(work, 2, [{}, v2(1024, usage)], root="/..", name="/")
    for other in ("a", "z"):
        (work / "top" / other).mkdir()
        (work / "top" / other / "cgroup.procs").write_text("1\n")
    (work / "top/cgroup.procs").touch()
    assert reasons(start(*words, LINKED, env=shm(INHERIT=1)).stderr()) == [reason]


def test_a_cgroup_that_no_mount_shows_may_have_any_limit(dev_shm, work, start):
    words = pretend_cgroup(work, 2, [{}, {}])
    shutil.rmtree(work / "top")
    host = start(*words, LINKED, env=shm(INHERIT=1))
    assert reasons(host.stderr()) == ["memory-unknown"] and host.huge("shm") == 0


def test_an_older_kernel_gets_its_reason_and_the_command_for_a_pool(dev_shm, container):
    how = seccomp.under(seccomp.without_collapse(), seccomp.refusing("unshare"))
    program = container("one") / LINKED.name
    line, = run(CTL, "run", "--", program, **how).stderr.splitlines()
    assert "Linux 6.1" in line and "hugepagectl pool reserve" in line
    remedy, = remedies(run(CTL, "run", "--report", "--", program, **how).stderr, "shm-unsupported")
    assert remedy in (f"hugepagectl pool reserve {size}M  # or without root: run --backend copy"
                      for size in (8, 10))
    assert "fix: sudo hugepagectl pool reserve" in run(CTL, "check", status=1, **how).stdout


def test_check_finds_nothing_wrong_without_a_pool(dev_shm):
    report = json.loads(run(CTL, "check", "--json", LINKED).stdout)
    [trial] = [each for each in report["items"] if each["name"] == "trial-shm"]
    assert "went on a huge page" in trial["summary"]


@pytest.mark.parametrize("options", [[], ["--edges"], ["--segments=code,rodata"]])
def test_the_plan_equals_what_the_run_takes(start, options):
    words, before = ["--backend=shm", *options], huge_shared_memory()
    plan = json.loads(run(CTL, "plan", "--json", "--processes=3", *words, LINKED).stdout)
    job = Job(start, *words, program=LINKED)
    for _ in range(2):
        job.add()
    assert plan["pool_pages"] == 0
    assert plan["shm_pages"] * HUGE == huge_shared_memory() - before >= AREA


def test_bench_leaves_thp_out_so_that_the_baseline_stays_small(dev_shm, container):
    done = run(CTL, "bench", "-n", 6, "--json", "--", "sh", "-c",
               f'[ "${{HUGEPAGE_BACKEND-shm}}" = shm ] && {container("one") / LINKED.name}',
               status=None)
    result = json.loads(done.stdout)
    assert result["huge"]["huge_bytes"] >= AREA and result["baseline"]["huge_bytes"] == 0


def test_an_ordinary_user_attaches_and_detaches(container, prefix, work, start):
    how = {"ctl": prefix / "bin" / CTL.name, **as_user(NOBODY)}
    host = start(shutil.copy(HOST, work), **as_user(NOBODY)).open(container("one") / BIG.name)
    expected, before = host.do("sum"), huge_shared_memory()
    live.attach(host.pid, backend="shm", **how)
    assert host.huge("shm") >= AREA and host.do("sum") == expected
    live.detach(host.pid, **how)
    assert huge_shared_memory() == before and host.do("sum") == expected
