"""These tests change cgroups, NUMA pools and kernel policy, so they run only in our own guest."""
import itertools
import random
from pathlib import Path

import pytest

CGROUPS = Path("/sys/fs/cgroup")
CASES_PER_SAMPLE = 12


def pytest_addoption(parser):
    parser.addoption("--sample", action="store_true",
                     help=f"run one in {CASES_PER_SAMPLE} cases of each test in tests/system")


def pytest_collection_modifyitems(config, items):
    """Emulation is slow. The sample is always the same, and holds the first case of every test."""
    if not config.getoption("--sample", False):
        return
    left_out = []
    for _, cases in itertools.groupby(items, lambda item: (item.path, item.originalname)):
        first, *rest = cases
        if first.path.parent.name == "system":
            random.Random(0).shuffle(rest)
            left_out += rest[len(rest) // CASES_PER_SAMPLE:]
    config.hook.pytest_deselected(items=left_out)
    items[:] = [item for item in items if item not in left_out]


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
    """A new cgroup with the hugetlb and cpuset controllers. It lasts as long as the guest."""
    (CGROUPS / "cgroup.subtree_control").write_text("+hugetlb +cpuset")
    (CGROUPS / work.name).mkdir()
    return Cgroup(CGROUPS / work.name)
