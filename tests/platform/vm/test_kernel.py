"""What depends on the kernel's policy, its page sizes and its file systems."""
import re
import shutil
from pathlib import Path

import pytest

from harness import CTL, HUGE, NOBODY, as_user, need_shm, need_thp, wait_until
from host import AREA, BIG, HOST, LINKED, reasons, runtime
from jobs import Job, copies, huge_shared_memory

THP = Path("/sys/kernel/mm/transparent_hugepage")


@pytest.fixture
def thp_policy():
    """thp_policy(word) sets it until the test ends."""
    file = THP / "enabled"
    before = re.search(r"\[(\w+)\]", file.read_text())[1]
    yield file.write_text
    file.write_text(before)


@pytest.mark.parametrize("backend", ["thp", "shm", "copy"])
def test_thp_policy_never_is_respected(thp_policy, work, twins, backend):
    if backend == "shm":
        need_shm()
    thp_policy("never")
    pair = twins(runtime(BACKEND=backend, LOG=work / "log")).open()
    pair.do("sum")
    log = (work / "log").read_text()
    assert reasons(log) == reasons(log, kind="data") == ["thp-off"]
    assert not any(each.sizes["AnonHugePages"] or each.sizes["FilePmdMapped"]
                   for each in pair.remapped.smaps())


@pytest.mark.parametrize("policy", ["always", "advise", "never", "deny"])
def test_shm_works_under_every_policy_for_shared_memory_but_deny(start, policy):
    need_shm()
    try:
        (THP / "shmem_enabled").write_text(policy)
        host = start(LINKED, env=runtime(BACKEND="shm", LOG="stderr"))
        assert (host.huge("shm") >= AREA) == (policy != "deny")
        assert reasons(host.stderr()) == ["shm-unsupported" if policy == "deny" else "ok"]
    finally:
        (THP / "shmem_enabled").write_text("never")


@pytest.mark.parametrize("policy", ["always", "madvise"])
def test_a_users_job_is_on_huge_pages_without_a_pool(thp_policy, layer, container, prefix, start,
                                                     policy):
    """Also before Linux 6.1."""
    need_thp()
    thp_policy(policy)
    root, before = container("one"), huge_shared_memory()
    job = Job(start, "--segments=code", ctl=prefix / "bin" / CTL.name, program=root / LINKED.name,
              env={"HUGEPAGE_COPIES": None}, **as_user(NOBODY))
    hosts = [job.leader, job.add(), job.add()]
    assert {each.do("sum") for each in hosts} == {start(LINKED).do("sum")}
    assert {sum(copies(each.pid).values()) for each in hosts} == {huge_shared_memory() - before}
    assert huge_shared_memory() - before >= AREA
    for each in hosts:
        each.finish()
    wait_until(lambda: huge_shared_memory() == before)


def test_the_pool_works_with_thp_policy_never(thp_policy, pool, twins):
    thp_policy("never")
    pair = twins(runtime(pool)).open()
    pair.do("sum")
    assert pair.huge() >= AREA


def test_thp_policy_madvise_is_enough_where_thp_is_2_mib(thp_policy, work, twins):
    thp_policy("madvise")
    pair = twins(runtime(BACKEND="copy", LOG=work / "log")).open()
    pair.do("sum")
    if int((THP / "hpage_pmd_size").read_text()) == HUGE:
        assert pair.huge("copy") >= AREA
    else:
        assert reasons((work / "log").read_text()) == ["thp-unsupported"]


@pytest.mark.parametrize("variables", [{}, {"CACHE": "/"}], ids=["shared", "private"])
def test_pages_are_2_mib_when_the_default_size_is_another(pool, twins, variables):
    if re.search(r"Hugepagesize: +2048 kB", Path("/proc/meminfo").read_text()):
        pytest.skip("this guest's default huge page is 2 MiB")
    pair = twins(runtime(pool, DATA="pool", **variables), LINKED)
    pair.do("sum")
    huge = [each for each in pair.remapped.smaps() if "ht" in each.flags]
    assert {each.perms for each in huge} == {"r-xp", "r--p", "rw-p"}
    assert {each.sizes["KernelPageSize"] for each in huge} == {HUGE}


def test_two_containers_share_the_image_of_one_overlayfs_layer(pool, work, mount, start):
    (work / "layer").mkdir()
    for path in (HOST, BIG):
        shutil.copy(path, work / "layer")
    hosts = []
    for name in ("a", "b"):
        (work / f"{name}.upper").mkdir()
        (work / f"{name}.work").mkdir()
        root = mount("overlay", name, f"lowerdir={work}/layer,upperdir={work}/{name}.upper,"
                                      f"workdir={work}/{name}.work")
        hosts.append(start(CTL, "run", "--", root / HOST.name, env=pool.env).open(root / BIG.name))
    assert hosts[0].do("sum") == hosts[1].do("sum") == start(LINKED).do("sum")
    assert hosts[0].huge() == hosts[1].huge() == pool.used() * HUGE >= AREA
