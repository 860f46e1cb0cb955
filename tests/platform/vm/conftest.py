"""These tests change cgroups, NUMA pools and kernel policy, so they run only in our own guest."""
from pathlib import Path

import pytest

CGROUPS = Path("/sys/fs/cgroup")


@pytest.fixture(scope="session", autouse=True)
def guest():
    if " libhp.pytest=" not in Path("/proc/cmdline").read_text():
        pytest.skip("changes the kernel's settings, so it runs only under make check-vm")


class Cgroup:
    def __init__(self, path):
        self.path = path

    def set(self, name, value):
        (self.path / name).write_text(str(value))

    def enter(self, pid=0):
        """Moves the process in; without a pid, the caller."""
        self.set("cgroup.procs", pid)

    def huge_bytes(self):
        return int((self.path / "hugetlb.2MB.current").read_text())


@pytest.fixture
def cgroup(work):
    """A new cgroup with the controllers that matter here. It lasts as long as the guest."""
    (CGROUPS / "cgroup.subtree_control").write_text("+hugetlb +cpuset +memory")
    (CGROUPS / work.name).mkdir()
    return Cgroup(CGROUPS / work.name)
