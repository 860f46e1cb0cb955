"""Paths, and running the real binaries in a clean environment."""
import atexit
import ctypes
import os
import re
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pytest


def _where_all_can_read(build):
    """`check` finds fault with a runtime in a closed directory, such as a checkout in /root."""
    if not build.exists() or all(each.stat().st_mode & 1 for each in [build, *build.parents]):
        return build
    copy = Path(tempfile.mkdtemp(prefix="hp-build-"))
    atexit.register(shutil.rmtree, copy, ignore_errors=True)
    for part in ("bin", "lib"):
        shutil.copytree(build / part, copy / part, symlinks=True)
    subprocess.run(["chmod", "-R", "a+rX", copy], check=True)
    return copy


ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("HP_BUILD", ROOT / "build"))
_PRODUCT = _where_all_can_read(BUILD)
EDIT = _PRODUCT / "bin/hugepageedit"
CTL = _PRODUCT / "bin/hugepagectl"
PRELOAD = _PRODUCT / "lib/libhp-preload.so"
FIXTURES = BUILD / "tests"
# Files as released versions wrote them.
STORED = ROOT / "tests/support/data"
MIB = 1 << 20
HUGE = 2 * MIB
NOBODY = 65534
MADV_COLLAPSE = 25
TIMEOUT = int(os.environ.get("HP_TEST_TIMEOUT", 120))


def environment(extra=None):
    """
    This process's environment without the runtime's variables, plus `extra`. Tests are short and
    many, so copies are always made, unless `extra` says so. None removes a variable.
    """
    ours = ("HUGEPAGE_", "HUGETLB_", "LD_HUGEPAGE_", "LD_PRELOAD", "LD_AUDIT", "GLIBC_TUNABLES")
    env = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    env["HUGEPAGE_COPIES"] = "always"
    env.update(extra or {})
    return {name: str(value) for name, value in env.items() if value is not None}


def as_user(uid):
    """Arguments for run() or Popen that drop root."""
    return {"user": uid, "group": uid, "extra_groups": []}


def run(*argv, env=None, status=0, **popen):
    """Runs a command to its end and asserts its exit status, unless `status` is None."""
    popen.setdefault("timeout", TIMEOUT)
    if "input" not in popen:
        popen.setdefault("stdin", subprocess.DEVNULL)
    done = subprocess.run([str(word) for word in argv], env=environment(env), text=True,
                          errors="surrogateescape", capture_output=True, **popen)
    assert status is None or done.returncode == status, (done.returncode, done.stdout, done.stderr)
    return done


def need(*programs):
    """Skips the test unless each program is installed."""
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")


def need_thp():
    """With 64 KiB base pages, a transparent huge page is 512 MiB."""
    size = Path("/sys/kernel/mm/transparent_hugepage/hpage_pmd_size")
    if not size.exists() or int(size.read_text()) != HUGE:
        pytest.skip("this kernel has no transparent huge pages of 2 MiB")


def need_shm():
    need_thp()
    if ctypes.CDLL(None).madvise(None, 0, MADV_COLLAPSE):
        pytest.skip("this kernel has no MADV_COLLAPSE")


def wait_until(condition):
    """For events that give no output to wait for. Returns the condition's value."""
    deadline = time.monotonic() + TIMEOUT
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return result


def need_root():
    if os.geteuid() != 0:
        pytest.skip("needs root")


def blocks(page):
    """The shell commands on a page of the manual."""
    return re.findall(r"^```sh\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)
