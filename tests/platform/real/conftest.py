"""What the tests of real programs share, with each other and with the benchmarks."""
import importlib.util
import shutil
import sys
from pathlib import Path

import pytest

from harness import CTL, PRELOAD

HERE = Path(__file__).parent
sys.path.append(str(HERE.parents[2] / "bench"))


@pytest.fixture
def big_pool(pool):
    """Room for every segment of PyTorch or of LLVM, twice over."""
    pool.leave(256)
    return pool


@pytest.fixture
def in_container(work, mount):
    """The start of a command line whose /usr is on overlayfs, which does not align libraries."""
    (work / "empty").mkdir()
    usr = mount("overlay", "usr", f"lowerdir=/usr:{work}/empty")
    return ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /usr && exec "$@"', usr]


@pytest.fixture(params=["run", "bare preload"])
def launcher(request):
    """The start of a command line that gives a whole process tree the runtime."""
    if request.param == "run":
        return [CTL, "run", "--"]
    return ["env", f"LD_PRELOAD={PRELOAD}", "LD_HUGEPAGE_LIB=1", "HUGEPAGE_INHERIT=1",
            "HUGEPAGE_SEGMENTS=code"]


@pytest.fixture
def workloads(work):
    """A copy of the workloads that any user can read, and write beside."""
    directory = Path(shutil.copytree(HERE / "workloads", work / "workloads"))
    directory.chmod(0o1777)
    return directory


@pytest.fixture
def torch():
    if not importlib.util.find_spec("torch"):
        pytest.skip(f"{sys.executable} has no torch")
