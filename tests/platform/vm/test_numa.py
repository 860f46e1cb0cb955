"""The guest has two NUMA nodes, with one CPU each."""
import json
import re
from pathlib import Path

import pytest

from harness import CTL, HUGE, run
from host import AREA, HOST, LINKED, reasons, records, runtime

BOUND_TO_1 = ("numactl", "--membind=1")


def place(*nr_pages):
    """Moves the pool, so that each node has its number of pages."""
    for node, count in enumerate(nr_pages):
        file = Path(f"/sys/devices/system/node/node{node}/hugepages/hugepages-2048kB/nr_hugepages")
        file.write_text(str(count))
        assert int(file.read_text()) == count


def nodes_of(host):
    """The nodes that hold the pool pages that the host has touched."""
    lines = Path(f"/proc/{host.pid}/numa_maps").read_text().splitlines()
    return {int(node) for line in lines if " huge " in line
            for node in re.findall(r" N(\d+)=", line)}


def image_nodes(pool):
    listed = json.loads(run(CTL, "cache", "list", "--json", env=pool.env).stdout)
    return sorted(image["node"] for image in listed["images"])


@pytest.mark.parametrize("nr_local", [0, 2])
@pytest.mark.parametrize("kind, variables", [("code", {}), ("code", {"CACHE": "/"}),
                                             ("data", {"DATA": "pool"})],
                         ids=["shared", "private", "data"])
def test_a_process_bound_to_a_node_without_pages_runs(pool, work, twins, nr_local, kind, variables):
    place(64 - nr_local, nr_local)
    env = runtime(pool, INHERIT=1, SEGMENTS=kind, LOG=work / "log", **variables)
    pair = twins(env, *BOUND_TO_1, HOST).open()
    pair.do("sum")
    assert "numa-policy" in reasons((work / "log").read_text(), kind=kind)
    assert pair.huge() == pair.huge(perms="rw-p") == pool.used() == 0


def test_a_cpuset_without_pages_changes_nothing(pool, work, cgroup, twins):
    place(64, 0)
    cgroup.set("cpuset.mems", 1)
    pair = twins(runtime(pool, DATA="pool", LOG=work / "log"))
    cgroup.enter(pair.remapped.pid)
    pair.open().do("sum")
    assert reasons((work / "log").read_text()) == ["cgroup-limit"]
    assert pair.huge() == pool.used() == 0


def test_a_bound_process_shares_an_image_on_the_other_node(pool, start, twins):
    place(64, 0)
    start(env=runtime(pool)).open()
    pair = twins(runtime(pool, INHERIT=1), *BOUND_TO_1, HOST).open()
    pair.do("sum")
    assert pair.huge() >= AREA and nodes_of(pair.remapped) == {0}


def test_nodes_share_one_image_by_default(pool, start):
    env = runtime(pool, INHERIT=1, SEGMENTS="code")
    hosts = [start("numactl", f"--cpunodebind={node}", HOST, env=env).open() for node in (1, 0)]
    assert hosts[0].do("sum") == hosts[1].do("sum")
    assert nodes_of(hosts[0]) == nodes_of(hosts[1]) == {1}
    assert image_nodes(pool) == [1]


@pytest.mark.parametrize("through_run", [False, True], ids=["HUGEPAGE_NUMA", "run --per-node"])
def test_each_node_gets_its_own_image_on_request(pool, start, through_run):
    prefix = (CTL, "run", "--per-node", "--") if through_run else ()
    env = pool.env if through_run else runtime(pool, INHERIT=1, SEGMENTS="code", NUMA=1)
    hosts = [start("numactl", f"--cpunodebind={node}", *prefix, HOST, env=env).open()
             for node in (0, 1, 1)]
    assert len({each.do("sum") for each in hosts}) == 1
    assert [nodes_of(each) for each in hosts] == [{0}, {1}, {1}]
    assert image_nodes(pool) == [0, 1]
    assert pool.used() * HUGE == 2 * hosts[0].huge() >= 2 * AREA


def test_a_node_without_pages_uses_a_remote_image(pool, start):
    place(64, 0)
    host = start("numactl", "--cpunodebind=1", LINKED,
                 env=runtime(pool, INHERIT=1, SEGMENTS="code", NUMA=1))
    host.do("sum")
    assert host.huge() >= AREA and nodes_of(host) == {0}
    assert image_nodes(pool) == [0]


@pytest.fixture
def balancing(mount):
    """NUMA balancing protects each process's pages every 100 ms. The guest boots with it off."""
    switch = Path("/proc/sys/kernel/numa_balancing")
    settings = mount("debugfs", "debug") / "sched/numa_balancing"
    for name in ("scan_delay_ms", "scan_period_min_ms", "scan_period_max_ms"):
        # Before Linux 5.13 they are sysctls.
        (settings / name if settings.exists() else Path(f"{switch}_{name}")).write_text("100")
    switch.write_text("1")
    yield
    switch.write_text("0")


def test_a_fault_of_numa_balancing_is_not_taken_for_a_small_page(balancing, work, start):
    """Only the log can tell: the smaps of Linux 6.1 leaves out huge pages that are so protected."""
    for _ in range(10):
        start(env=runtime(BACKEND="copy", LOG=work / "log")).open().finish()
    found = records((work / "log").read_text(), kind="data")
    assert [each["reason"] for each in found] == [["ok"]] * 10
