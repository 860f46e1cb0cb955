"""Each way to install, in a fresh Debian root that cannot see the checkout.

The tests share the root. The packages come first, while it has no build tools to hide a missing
dependency, and each test removes libhp again.
"""
import os
import re
import shlex
import shutil
import tempfile
from pathlib import Path

import pytest

import borrow
from debroot import Root
from harness import ROOT, blocks, need, need_root, run
from proof import HERE, assert_has_trained, assert_marks_and_remaps, build_subject

MAKE = f"make -j{os.cpu_count()}"


@pytest.fixture(scope="module")
def root():
    need_root()
    need("debootstrap", "apt-get", "unshare", "pivot_root")
    if run("unshare", "--mount", "true", status=None).returncode:
        pytest.skip("cannot make a mount namespace")
    with tempfile.TemporaryDirectory(prefix="hp-root-") as directory:
        yield Root(Path(directory) / "root")


def assert_works(root, name, prefix, preload):
    def shell(script):
        return root.shell(f"PATH={prefix}/bin:$PATH; {script}")

    root.shell(f"test ! -e {ROOT}/Makefile")
    assert shell("command -v hugepagectl").stdout == f"{prefix}/bin/hugepagectl\n"
    assert_marks_and_remaps(shell, root.path / "srv" / name, f"/srv/{name}", preload)


def test_deb_marks_and_remaps(root, debs):
    for package in ("libhp-tools", "libhp0"):
        shutil.copy(*debs.glob(f"{package}_*.deb"), root.path / "tmp")
    root.apt("install /tmp/*.deb")
    try:
        assert_works(root, "deb", "/usr", "libhp-preload.so")
    finally:
        root.apt("purge --autoremove libhp-tools libhp0")


def test_srun_runs_a_job_from_the_ready_tarball(root, ready):
    [line] = [block for block in blocks("docs/recipes/torchrun.md") if block.startswith("srun")]
    root.apt("install iproute2 python-is-python3 slurm-client slurmctld slurmd")
    build_subject(root.path / "srv/slurm")
    (root.path / "srv/slurm").chmod(0o777)
    run("tar", "-xf", ready.tarball, "-C", root.path / "srv")
    shutil.copy(HERE / "slurm-job", root.path / "srv")
    root.shell("cd /srv/slurm; PATH=/srv/libhp/bin:$PATH; unshare --net --uts --pid --fork "
               f"--mount-proc /srv/slurm-job {shlex.quote(line)}")
    assert_has_trained(root.path / "srv/slurm")


@pytest.fixture(scope="module")
def unpacked(root, tarball):
    """The source tarball's directory in the root, where make is the only build tool so far."""
    root.apt("install make")
    run("tar", "-xf", tarball, "-C", root.path / "usr/src")
    return "/usr/src/" + tarball.name.removesuffix(".tar.gz")


def test_it_builds_without_libhugetlbfs_and_make_deps_demo_needs_no_other_step(root, unpacked):
    root.shell(f"cd {unpacked}; make deps")
    with borrow.exclusive():  # The demo takes free pool pages, also those that another test lent.
        assert "hugepagectl status" in root.shell(f"cd {unpacked}; {MAKE} demo").stdout
    assert not (root.path / "usr/include/hugetlbfs.h").exists()


def test_make_deps_check_needs_no_other_step(root, unpacked):
    """Only the tests that need a program from `make deps` can differ here."""
    chosen = "(confined and answers) or breakpoint_set or another_allocator or squashfs"
    flags = f"PYTEST_FLAGS=\"--sample -k '{chosen}'\""
    output = root.shell(f"cd {unpacked}; {MAKE} deps check {flags}").stdout
    assert re.search(r"\b[1-9]\d* passed", output) and "skipped" not in output


def test_source_tarball_marks_and_remaps(root, unpacked):
    root.shell(f"cd {unpacked}; {MAKE} deps install; mv {unpacked} {unpacked}.away")
    try:
        assert_works(root, "tarball", "/usr/local", "libhp-preload.so")
    finally:
        root.shell(f"mv {unpacked}.away {unpacked}; cd {unpacked}; make uninstall")


def test_clone_marks_and_remaps(root):
    need("git")
    if not (ROOT / ".git").exists():
        pytest.skip("this tree is not a git checkout")
    run("git", "clone", "--bare", "--depth=1", ROOT.as_uri(), root.path / "srv/libhp.git")
    root.apt("install git make")
    root.shell(f"git clone file:///srv/libhp.git /tmp/clone; cd /tmp/clone;"
               f"{MAKE} deps install PREFIX=/opt/libhp; rm -r /tmp/clone")
    assert_works(root, "clone", "/opt/libhp", "/opt/libhp/lib/libhp-preload.so")
