"""Host inspection on saved trees: NUMA, 64 KiB pages, cgroup v1 and v2, no hugetlb."""
import json

import pytest

from harness import CTL, MIB, NOBODY, as_user, need_root, run
from trees import THP, Tree, findings, item


@pytest.fixture
def tree(work):
    return Tree(work / "tree")


def test_a_ready_host_passes_every_item(tree):
    assert tree.ready().json("check")["ok"]


def test_a_directory_that_is_no_tree_is_an_error(work):
    for command in (["check"], ["dump"], ["pool", "show"]):
        assert "proc and sys" in run(CTL, *command, "--sysroot", work, status=2).stderr


def test_pools_are_shown_by_size_and_node(tree):
    tree.pool({0: (96, 90), 2: (32, 1), 10: (0, 0)}, resv=5).pool({0: (1, 1), 2: (3, 0)}, 1 << 20)
    small, large = tree.json("pool", "show")["pools"]
    assert (small["page_bytes"], small["pages"], small["promised_pages"]) == (2 * MIB, 128, 5)
    assert [(node["node"], node["pages"], node["free_pages"]) for node in small["nodes"]] == [
        (0, 96, 90), (2, 32, 1), (10, 0, 0)]
    assert (large["page_bytes"], large["pages"]) == (1024 * MIB, 4)
    rows = [line.split() for line in tree.run("pool", "show").stdout.splitlines()]
    assert ["2.0", "MiB", "all", "128", "91", "0", "5", "0"] in rows
    assert ["2", "32", "1", "0"] in rows


def test_pages_on_nodes_outside_the_cpuset_are_a_finding(tree):
    tree.ready().pool({0: (64, 64), 1: (0, 0), 2: (0, 0), 3: (0, 0)})
    tree.write("proc/self/status", "Mems_allowed:\t0e\nMems_allowed_list:\t1,2-3")
    assert "node3/hugepages" in item(tree.json("check", status=1), "numa")["fix"]
    tree.write("proc/self/status", "Mems_allowed_list:\t0-1")
    assert item(tree.json("check"), "numa")["ok"]


def test_promised_pages_are_not_free_but_overcommit_is(tree):
    tree.ready().pool({0: (64, 8)}, resv=8)
    assert "are taken" in item(tree.json("check", status=1), "pool")["summary"]
    tree.pool({0: (0, 0)}, nr_overcommit=20)
    assert item(tree.json("check"), "pool")["summary"].startswith("20 pages")


def test_with_64_kib_pages_the_2_mib_pool_is_used_and_not_the_default_one(work):
    tree = Tree(work, base_kib=64, huge_kib=512 * 1024).pool({0: (4, 4)}, 512 * 1024)
    tree.pool({0: (0, 0)}).mount("/dev/hugepages", options="rw,mode=1777,pagesize=512M")
    report = tree.json("check", status=1)
    assert [each["name"] for each in findings(report)] == ["mount", "pool"]
    assert "64.0 KiB" in item(report, "page-size")["summary"]
    assert "pool serves alone" in item(report, "thp")["summary"]
    plan = tree.json("pool", "reserve", "16M", "--dry-run")
    assert plan["steps"][-1].endswith("8 > /sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages")
    assert plan["permanent"][0]["line"] == "hugepagesz=2M hugepages=8"


def test_a_kernel_without_hugetlb_is_reported_by_every_command(work):
    tree = Tree(work, huge_kib=0)
    assert [each["name"] for each in findings(tree.json("check", status=1))] == ["pool"]
    assert "no huge page pools" in tree.run("pool", "show").stdout
    assert tree.json("dump")["settings"]["pools"] == {}
    assert "--backend thp" in tree.run("pool", "reserve", "2M", "--dry-run", status=2).stderr
    assert findings(tree.without_thp().json("check", status=1), "page-size")


def test_thp_that_is_off_is_a_finding_unless_no_backend_needs_it(tree):
    tree.ready().thp("always madvise [never]")
    assert item(tree.json("check", status=1), "thp")["fix"].endswith(f"/{THP}/enabled")
    assert tree.json("check", env={"HUGEPAGE_BACKEND": "pool"})["ok"]


def test_the_switch_for_2_mib_overrides_the_main_thp_switch(tree):
    tree.ready().write(f"{THP}/hugepages-2048kB/enabled", "always inherit madvise [never]")
    assert "hugepages-2048kB/enabled" in item(tree.json("check", status=1), "thp")["fix"]
    tree.write(f"{THP}/hugepages-2048kB/enabled", "always [inherit] madvise never")
    assert tree.json("dump")["settings"]["thp"]["enabled"] == "madvise"


def test_cgroup_v2_limit_of_an_ancestor_counts(tree):
    tree.ready().write("proc/self/cgroup", "0::/pods/job")
    tree.write("sys/fs/cgroup/pods/job/hugetlb.2MB.max", "max")
    assert tree.json("pool", "show")["cgroup"] is None
    tree.write("sys/fs/cgroup/pods/hugetlb.2MB.max", 0)
    assert item(tree.json("check", status=1), "cgroup")["fix"].endswith(
        " /sys/fs/cgroup/pods/hugetlb.2MB.max")


def test_the_limit_with_least_room_is_shown_and_the_lowest_is_dumped(tree):
    tree.write("proc/self/cgroup", "0::/pods/job")
    tree.write("sys/fs/cgroup/pods/job/hugetlb.2MB.rsvd.max", 10 * MIB)
    tree.write("sys/fs/cgroup/pods/hugetlb.2MB.max", 100 * MIB)
    tree.write("sys/fs/cgroup/pods/hugetlb.2MB.current", 98 * MIB)
    assert tree.json("pool", "show")["cgroup"] == {
        "limit_bytes": 100 * MIB, "used_bytes": 98 * MIB,
        "file": "/sys/fs/cgroup/pods/hugetlb.2MB.max"}
    assert tree.json("dump")["settings"]["limits"]["cgroup_bytes"] == 10 * MIB


@pytest.mark.parametrize("subtree, directory", [("/", "/docker/c1"), ("/docker/c1", "")],
                         ids=["host", "container"])
def test_cgroup_v1_limit_is_found_through_its_mount(tree, subtree, directory):
    tree.mount("/sys/fs/cgroup/hugetlb", options="rw,hugetlb", kind="cgroup", subtree=subtree)
    tree.write("proc/self/cgroup", "5:memory:/other\n4:hugetlb:/docker/c1\n0::/")
    limit = f"sys/fs/cgroup/hugetlb{directory}/hugetlb.2MB.limit_in_bytes"
    assert tree.write(limit, 9223372036854771712).json("pool", "show")["cgroup"] is None
    assert tree.write(limit, 4 * MIB).json("pool", "show")["cgroup"]["limit_bytes"] == 4 * MIB


def test_mounts_are_shown_with_their_options_unless_covered(tree):
    tree.mount("/old").mount("/old", kind="tmpfs", options="rw")
    tree.mount("/mnt/huge\\040pages", "ro,noexec", "rw,gid=7,mode=770,pagesize=1024M,size=4096")
    assert tree.json("pool", "show")["mounts"] == [
        {"path": "/mnt/huge pages", "page_bytes": 1024 * MIB, "max_bytes": 4096, "mode": "0770",
         "uid": 0, "gid": 7, "read_only": True, "noexec": True}]


@pytest.mark.parametrize("flags, words", [("rw,noexec", "noexec"), ("ro", "read-only")])
def test_an_unusable_mount_is_named_until_a_usable_one_exists(tree, flags, words):
    tree.pool({0: (8, 8)}).mount("/dev/hugepages", flags)
    assert words in item(tree.json("check", status=1), "mount")["summary"]
    assert item(tree.mount("/mnt/b").json("check"), "mount")["summary"].startswith("/mnt/b ")


def test_a_mount_for_root_alone_is_a_finding_for_others(tree, prefix):
    need_root()
    tree.pool({0: (8, 8)}).mount("/dev/hugepages", options="rw,pagesize=2M")
    assert tree.json("check")["ok"]
    done = run(prefix / "bin/hugepagectl", "check", "--json", "--sysroot", tree.root, status=1,
               **as_user(NOBODY))
    assert "not writable" in item(json.loads(done.stdout), "mount")["summary"]


def test_a_saved_tree_is_never_changed(tree):
    for words in (["reserve", "2M"], ["release"]):
        assert "add --dry-run" in tree.run("pool", *words, status=2).stderr
