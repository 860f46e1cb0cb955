"""Saved /proc and /sys trees for --sysroot, laid out as the kernel lays them out."""
import json
import shutil
from pathlib import Path

from harness import CTL, run

CGROUP2 = "30 22 0:26 / /sys/fs/cgroup rw,nosuid,nodev,noexec shared:4 - cgroup2 cgroup2 rw"
THP = "sys/kernel/mm/transparent_hugepage"
# What docs/hosts.md tells users to save.
SAVED = ["proc/meminfo", "proc/self/mountinfo", "proc/self/cgroup", "proc/self/status",
         "proc/self/smaps", "proc/sys/kernel/hostname", "proc/sys/kernel/osrelease",
         "proc/sys/kernel/arch", f"{THP}/enabled", f"{THP}/defrag", f"{THP}/hpage_pmd_size",
         f"{THP}/hugepages-2048kB/enabled", "sys/kernel/mm/hugepages/*/*_hugepages",
         "sys/devices/system/node/node*/hugepages/*/*_hugepages"]


class Tree:
    """An x86-64 host with THP and an empty pool, until the test says otherwise."""

    def __init__(self, root, name="node1", base_kib=4, huge_kib=2048):
        self.root = root
        self.mounts = ["22 1 259:2 / / rw,relatime shared:1 - ext4 /dev/nvme0n1p2 rw", CGROUP2]
        default = f"Hugepagesize: {huge_kib:>10} kB\n" if huge_kib else ""
        self.write("proc/meminfo", f"MemTotal: 65000000 kB\nMemAvailable: 8388608 kB\n{default}")
        self.write("proc/sys/kernel/hostname", name)
        self.write("proc/sys/kernel/osrelease", "6.1.0-18-amd64")
        self.write("proc/sys/kernel/arch", "x86_64")
        self.write("proc/self/smaps", f"Size:  132 kB\nKernelPageSize: {base_kib:>8} kB")
        self.write("proc/self/cgroup", "0::/")
        self.write("proc/self/mountinfo", "\n".join(self.mounts))
        self.thp("always [madvise] never", (base_kib * 1024) ** 2 // 8)
        if huge_kib:
            self.pool({0: (0, 0)}, huge_kib)

    def write(self, path, text):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(f"{text}\n")
        return self

    def thp(self, enabled, size=2 << 20):
        self.write(f"{THP}/defrag", "always defer defer+madvise [madvise] never")
        return self.write(f"{THP}/enabled", enabled).write(f"{THP}/hpage_pmd_size", size)

    def without_thp(self):
        shutil.rmtree(self.root / THP)
        return self

    def pool(self, nodes, kib=2048, **counters):
        """`nodes` maps a node to its (pages, free pages); `counters` are the whole pool's."""
        for node, (pages, free) in nodes.items():
            directory = f"sys/devices/system/node/node{node}/hugepages/hugepages-{kib}kB"
            for name, value in {"nr": pages, "free": free, "surplus": 0}.items():
                self.write(f"{directory}/{name}_hugepages", value)
        pages, free = (sum(column) for column in zip(*nodes.values()))
        whole = {"nr": pages, "free": free, "surplus": 0, "resv": 0, "nr_overcommit": 0}
        for name, value in {**whole, **counters}.items():
            self.write(f"sys/kernel/mm/hugepages/hugepages-{kib}kB/{name}_hugepages", value)
        return self

    def mount(self, path, flags="rw,relatime", options="rw,mode=1777,pagesize=2M",
              kind="hugetlbfs", subtree="/"):
        number = 40 + len(self.mounts)
        self.mounts.append(f"{number} 22 0:{number} {subtree} {path} {flags} shared:{number} "
                           f"- {kind} {kind} {options}")
        return self.write("proc/self/mountinfo", "\n".join(self.mounts))

    def ready(self):
        return self.pool({0: (64, 64)}).mount("/dev/hugepages")

    def run(self, *words, **options):
        return run(CTL, *words, "--sysroot", self.root, **options)

    def json(self, *words, **options):
        return json.loads(self.run(*words, "--json", **options).stdout)


def save_live(root):
    for pattern in SAVED:
        for path in Path("/").glob(pattern):
            copy = root / path.relative_to("/")
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(path.read_bytes())
    return root


def findings(report, name=None):
    """The items of a `check --json` report that are NOK."""
    return [item for item in report["items"] if not item["ok"] and name in (None, item["name"])]


def item(report, name):
    (only,) = [each for each in report["items"] if each["name"] == name]
    return only
