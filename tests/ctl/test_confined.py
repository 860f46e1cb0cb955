"""The tools and the runtime in containers and under policies that hide or forbid things."""
import json
import mmap
import re
import struct
from pathlib import Path
from types import SimpleNamespace

import pytest

import seccomp
from harness import CTL, HUGE, ROOT, need, run
from host import AREA, LINKED, reasons, runtime
from trees import Tree, item

COMMANDS = [["check"], ["pool", "show"], ["dump"], ["cache", "list"], ["plan", "true"],
            ["run", "--backend=thp", "--align=off", "--", "true"], ["status", "--all"]]
MAP_NORESERVE = 0x4000


def in_namespace(setup):
    return ["unshare", "--mount", "--pid", "--fork", "--mount-proc",
            "sh", "-ec", f'{setup}; exec "$@"', "sh"]


@pytest.fixture(params=["a long line of mounts", "ProcSubset=pid", "its own debug output"])
def confined(request, pool, work):
    """What goes before a command, so that libhugetlbfs would print."""
    need("unshare")
    if request.param == "ProcSubset=pid":
        return in_namespace("mount -t proc -o subset=pid proc /proc")
    if request.param == "its own debug output":
        return ["env", "HUGETLB_DEBUG=1", "HUGETLB_VERBOSE=99"]
    layers = [work / f"layer{number:060}" for number in range(30)]
    for path in (*layers, work / "merged"):
        path.mkdir()
    lower = ":".join(map(str, layers))
    return in_namespace(f"mount -t overlay -o lowerdir={lower} none {work}/merged")


def test_libhugetlbfs_never_prints_and_the_answers_stay(pool, confined):
    env = {"HUGETLB_PATH": pool.mount}
    for words in COMMANDS:
        done = run(*confined, CTL, *words, env=env, status=None)
        assert (done.returncode in (0, 1), done.stderr) == (True, ""), words
    shown = json.loads(run(*confined, CTL, "pool", "show", "--json").stdout)
    assert HUGE in [each["page_bytes"] for each in shown["pools"]]
    named = run(*confined, CTL, "run", "--", "printenv", "HUGEPAGE_CACHE", env=env)
    assert named.stdout == f"{pool.mount}\n"


def test_without_libhugetlbfs_the_answers_are_the_same(pool):
    need("unshare")
    hide = "; ".join(["true", *(f"mount --bind /dev/null {path}"
                                for path in Path("/usr/lib").glob("*/libhugetlbfs*.so*"))])
    for words in (["pool", "show"], ["run", "--", "printenv", "HUGEPAGE_CACHE"]):
        answers = [run(*before, CTL, *words, env={"HUGETLB_PATH": pool.mount}).stdout
                   for before in ([], in_namespace(hide))]
        assert answers[0] == answers[1] and str(pool.mount) in answers[0]


def forbidding_executable_images():
    """A filter that answers as SELinux does. No call but mmap has these two arguments."""
    load, differ, allow = seccomp.LOAD_NUMBER, seccomp.JUMP_IF_EQUAL, seccomp.ALLOW
    rows = [(load, 0, 0, 32), (differ, 0, 3, mmap.PROT_READ | mmap.PROT_EXEC),
            (load, 0, 0, 40), (differ, 0, 1, mmap.MAP_PRIVATE | MAP_NORESERVE),
            (seccomp.RETURN, 0, 0, seccomp.FAIL_WITH_EPERM), (seccomp.RETURN, 0, 0, allow)]
    return b"".join(struct.pack("HBBI", *row) for row in rows)


def test_a_policy_against_executing_pool_pages_is_found_before_any_is_filled(pool, work):
    need("strace")
    env = runtime(pool, SEGMENTS="code", LOG="stderr")
    settings = [f"-E{name}={value}" for name, value in env.items()]
    done = run("strace", "-o", work / "trace", *settings, LINKED,
               **seccomp.under(forbidding_executable_images()))
    assert reasons(done.stderr) == ["refused"]
    assert "fallocate" not in (work / "trace").read_text() and pool.used() == 0


def test_check_knows_when_pool_pages_count_against_memory_max(work):
    tree = Tree(work).ready().write("proc/self/cgroup", "0::/job")
    tree.write("sys/fs/cgroup/job/memory.max", HUGE)
    assert "memory" not in [each["name"] for each in tree.json("check")["items"]]
    tree.mount("/sys/fs/cgroup", options="rw,memory_hugetlb_accounting", kind="cgroup2")
    assert "memory.max of 2.0 MiB" in item(tree.json("check"), "memory")["summary"]
    found = item(tree.json("check", LINKED, status=1), "memory")
    assert found["fix"].endswith("M | sudo tee /sys/fs/cgroup/job/memory.max")
    tree.write("sys/fs/cgroup/job/memory.max", int(found["fix"].split()[1][:-1]) << 20)
    assert item(tree.json("check", LINKED), "memory")["ok"]


@pytest.fixture
def pod(pool, mount, prefix, layer, start):
    """The Kubernetes recipe, on a volume as the kubelet mounts it: root's, with mode 0755."""
    recipe = (ROOT / "docs/recipes/containers.md").read_text()
    ids = {name: int(number) for name, number in re.findall(r"(runAs\w+|fsGroup): (\d+)", recipe)}
    volume = mount("hugetlbfs", "hugepages", "pagesize=2M")
    env = {name: value.replace("/hugepages", str(volume))
           for name, value in re.findall(r"{name: (HUGEPAGE_\w+), value: (\S+)}", recipe)}

    def start_process():
        return start(prefix / "bin/hugepagectl", "run", "--", layer / LINKED.name, env=env,
                     user=ids["runAsUser"], group=ids["runAsGroup"], extra_groups=[ids["fsGroup"]])

    def apply_fs_group():
        run("sh", "-ec", f"chgrp -R {ids['fsGroup']} .; chmod -R ug+rw .;"
            "find . -type d -exec chmod g+xs {} +", cwd=volume)
    return SimpleNamespace(volume=volume, start=start_process, apply_fs_group=apply_fs_group)


def test_a_pod_shares_with_fs_group_also_after_the_kubelet_has_restarted(pool, pod):
    hosts = []
    for _ in range(2):
        pod.apply_fs_group()
        hosts += [pod.start(), pod.start()]
    assert {host.huge() for host in hosts} == {pool.used() * HUGE} and pool.used()


@pytest.mark.parametrize("change", ["chmod o+w .", "chmod g-s .", "chown 1234 .",
                                    "chgrp 1234 libhp-*"])
def test_no_other_group_is_trusted(pool, pod, change):
    pod.apply_fs_group()
    first = pod.start()
    pod.apply_fs_group()
    run("sh", "-c", change, cwd=pod.volume)
    assert pod.start().huge() + first.huge() == pool.used() * HUGE >= 2 * AREA
