"""What the tests of real programs share, with each other and with the benchmarks."""
import importlib.util
import shutil
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
sys.path.append(str(HERE.parent / "bench"))


@pytest.fixture
def big_pool(pool):
    """Room for every segment of PyTorch or of LLVM, several times over."""
    pool.leave(512)
    return pool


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
