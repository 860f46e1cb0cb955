"""hugepagectl pool on two real NUMA nodes."""
import json
from pathlib import Path

import pytest

import borrow
from harness import CTL, run
from namespace import private_run

NODES = [Path(f"/sys/devices/system/node/node{node}/hugepages/hugepages-2048kB/nr_hugepages")
         for node in (0, 1)]


@pytest.fixture
def nodes(pool):
    if not NODES[1].exists():
        pytest.skip("needs two NUMA nodes")
    with private_run():
        yield lambda: [int(node.read_text()) for node in NODES]


def ctl(*words, **options):
    return json.loads(run(CTL, "pool", *words, "--json", **options).stdout)


def test_show_has_each_nodes_pages(nodes):
    NODES[0].write_text("7")
    (pool,) = [each for each in ctl("show")["pools"] if each["page_bytes"] == borrow.HUGE]
    assert [node["pages"] for node in pool["nodes"]] == nodes() and nodes()[0] == 7


@pytest.mark.parametrize("size", ["2M", "6M", "10M"])
def test_release_gives_each_node_its_own_pages_back(nodes, size):
    NODES[0].write_text("5")
    before = nodes()
    for _ in range(3):
        ctl("reserve", size)
        ctl("release")
        assert nodes() == before
