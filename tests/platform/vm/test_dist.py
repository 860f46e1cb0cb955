"""The tarball of `make dist`, on the guest's architecture."""
import platform

import pytest

import smaps
from harness import BUILD, NOBODY, as_user, need_shm, run
from host import AREA, LINKED


def test_it_puts_a_program_on_huge_pages_without_root(work, layer, start):
    need_shm()
    tarballs = list(BUILD.glob(f"libhp-*-linux-{platform.machine()}.tar.gz"))
    if not tarballs:
        pytest.skip("only the arm64 guest has a tarball; check-install tests the other")
    run("busybox", "tar", "-xzf", *tarballs, cwd=work)
    ctl = work / "libhp/bin/hugepagectl"
    host = start(ctl, "run", "--", layer / LINKED.name, **as_user(NOBODY))
    assert smaps.huge_bytes(smaps.read(host.pid), "shm") >= AREA
    run(ctl, "status", "--require", 100, host.pid)
