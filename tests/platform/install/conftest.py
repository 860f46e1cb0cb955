import os
import platform
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from bareroot import BareRoot
from harness import BUILD, ROOT, need, need_root, need_shm, run


@pytest.fixture(autouse=True)
def turn():
    """No lock for a whole test: builds are long, and `make check` in the root takes it too."""


@pytest.fixture(scope="session")
def make():
    """Runs make in the checkout, on a build directory of this suite's own."""
    def run_make(*words):
        return run("env", "-u", "MAKEFLAGS", "-u", "MAKELEVEL", "make", f"-j{os.cpu_count()}",
                   f"B={BUILD}/install", *words, cwd=ROOT, timeout=1800)
    return run_make


@pytest.fixture(scope="session")
def version():
    return run(BUILD / "bin/hugepageedit", "--version").stdout.split()[-1]


@pytest.fixture(scope="session")
def tarball(make, version):
    make("source")
    return BUILD / f"install/dist/libhp-{version}.tar.gz"


@pytest.fixture(scope="session")
def ready(make, version):
    """The tarball and the wheel that need no compiler."""
    need("apt-get")
    make("dist", "wheel")
    name, machine = BUILD / f"install/libhp-{version}", platform.machine()
    return SimpleNamespace(tarball=Path(f"{name}-linux-{machine}.tar.gz"),
                           wheel=Path(f"{name}-py3-none-manylinux_2_28_{machine}.whl"))


@pytest.fixture(scope="session")
def bare():
    need_root()
    need_shm()
    need("micromamba", "busybox")
    with tempfile.TemporaryDirectory(prefix="hp-bare-") as directory:
        yield BareRoot(Path(directory))


@pytest.fixture(scope="session")
def debs(make):
    need("dpkg-buildpackage", "dh")
    make("deb")
    return BUILD / "install/dist/deb"
