"""Where the benchmarks run: a scratch directory, a borrowed pool, and an overlay on /usr."""
from __future__ import annotations

import contextlib
import ctypes
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Union

import borrow  # type: ignore

ROOT = Path(__file__).resolve().parents[1]
NOBODY = 65534
POOL_PAGES = 256
NR_SMALL_LIBRARIES = 1000
CLONE_NEWNS = 0x20000
CACHE_MOUNT = Path("/run/libhp/cache")  # where `hugepagectl pool reserve` puts it
SHM = Path("/dev/shm")

# It may start with NAME=VALUE words, as in a shell.
Command = Sequence[Union[str, Path]]


@dataclass(frozen=True)
class Stage:
    files: Path  # copies of what the rows run, which any user can read
    scratch: Path  # any user can write here
    pool: Any

    @property
    def ctl(self) -> Path:
        return self.files / "bin/hugepagectl"

    def launcher(self, *options: str) -> Command:
        return [self.ctl, "run", *options, "--"]

    def environment(self) -> dict[str, str]:
        """Without the caller's own locale, and settings for the runtime or for make."""
        dropped = ("HUGEPAGE_", "LD_HUGEPAGE_", "LD_PRELOAD", "LD_AUDIT", "MAKE", "MFLAGS", "LC_",
                   "LANG")
        kept = {name: text for name, text in os.environ.items() if not name.startswith(dropped)}
        return {**kept, "LANG": "C.UTF-8"}

    def variables_of_run(self) -> Command:
        """The NAME=VALUE words that `hugepagectl run` adds to the environment."""
        before = self.environment()
        after = subprocess.check_output([*self.launcher(), "env", "-0"], env=before, text=True)
        return [word for word in after.split("\0") if word and word.split("=")[0] not in before]

    def empty_cache(self) -> None:
        """Removes the images, and the history of short runs."""
        for place in (self.pool.mount, SHM):
            for file in place.glob("libhp-*/*"):
                file.unlink()


def filesystem_of_usr() -> str:
    kinds = subprocess.check_output(["findmnt", "-no", "FSTYPE", "-T", "/usr"], text=True)
    return kinds.split()[-1].replace("overlay", "overlayfs")


def enter_own_mount_namespace() -> None:
    """Nobody else sees what is mounted from now on, and it cannot outlive this process."""
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNS):
        raise borrow.Unavailable(f"no mount namespace: {os.strerror(ctypes.get_errno())}")
    subprocess.run(["mount", "--make-rprivate", "/"], check=True)


def copy_files(build: Path, files: Path) -> None:
    for name in ("bin", "lib"):
        shutil.copytree(build / name, files / name, symlinks=True)
    for source in (build / "bench/programs", ROOT / "tests/platform/real/workloads"):
        shutil.copytree(source, files, dirs_exist_ok=True)
    for name in ("hugepagectl", "hugepageedit", "libhp", "preload", "scripts", "tests"):
        shutil.copytree(ROOT / name, files / "source" / name)
    shutil.copy(ROOT / "Makefile", files / "source")
    shutil.copy(ROOT / "bench/crates.make", files)
    (files / "one.c").write_text("int twice(int n) { return 2 * n; }\n")
    subprocess.run(["cc", "-fPIC", "-c", "one.c"], cwd=files, check=True)
    (files / "small").mkdir()
    for number in range(NR_SMALL_LIBRARIES):
        shutil.copy(files / "libempty.so", files / f"small/{number}.so")
    # The copy of the runtime that host-wide mode loads, and an empty library at the same depth.
    (files / "etc").mkdir()
    subprocess.run([files / "bin/hugepagectl", "enable", "--root", files], check=True,
                   stdout=subprocess.DEVNULL)
    shutil.copy(files / "libempty.so", files / "usr/lib/libhp/lib64")
    # Writing back later would disturb the first rows.
    subprocess.run(["sync", "--file-system", files], check=True)


@contextlib.contextmanager
def prepared(build: Path) -> Iterator[Stage]:
    enter_own_mount_namespace()
    os.umask(0o022)
    # Not /tmp, which is often tmpfs.
    with tempfile.TemporaryDirectory(prefix="hp-bench-", dir="/var/tmp") as name:
        work = Path(name)
        work.chmod(0o755)
        copy_files(build, work / "files")
        (work / "scratch").mkdir()
        (work / "scratch").chmod(0o1777)
        with borrow.mounted("tmpfs", SHM), borrow.mounted("tmpfs", Path("/run"), "mode=755"):
            CACHE_MOUNT.mkdir(parents=True)
            with borrow.exclusive(), borrow.pool(CACHE_MOUNT, POOL_PAGES) as pool:
                yield Stage(work / "files", work / "scratch", pool)


@contextlib.contextmanager
def on_overlayfs(stage: Stage) -> Iterator[None]:
    """The same files under the same names, as a container has them."""
    empty = stage.scratch / "empty"
    empty.mkdir(exist_ok=True)
    with contextlib.ExitStack() as mounts:
        for point in (Path("/usr"), stage.files):
            mounts.enter_context(borrow.mounted("overlay", point, f"lowerdir={point}:{empty}"))
        yield


@contextlib.contextmanager
def on_one_cpu() -> Iterator[None]:
    """CPUs differ in speed from moment to moment, so both sides must use the same one."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(before)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)
