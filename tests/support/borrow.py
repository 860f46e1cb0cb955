"""Pool pages and mounts that a test borrows from the machine, and always gives back."""
import contextlib
import fcntl
import os
import subprocess
from pathlib import Path

SYSFS = Path("/sys/kernel/mm/hugepages/hugepages-2048kB")
HUGE = 2 << 20


class Unavailable(Exception):
    """The machine cannot lend this; the message says why."""


def counter(name):
    return int((SYSFS / f"{name}_hugepages").read_text())


def size():
    """Without the surplus pages. An earlier test's may be leaving the pool at this moment."""
    while True:
        surplus, total = counter("surplus"), counter("nr")
        if surplus == counter("surplus"):
            return total - surplus


def free_pages():
    return counter("free") - counter("resv")


def shrink(pages):
    """
    A page that is freed while the pool shrinks can stay for good, as a free surplus page. Growing
    the pool makes it an ordinary page again.
    """
    (SYSFS / "nr_hugepages").write_text(str(pages))
    while counter("surplus") and free_pages() > 0:
        for each in (counter("nr"), pages):
            (SYSFS / "nr_hugepages").write_text(str(each))


@contextlib.contextmanager
def exclusive():
    """There is one pool, so test runs on one machine take turns."""
    fd = os.open(SYSFS.parent if SYSFS.exists() else "/", os.O_RDONLY)
    try:
        fcntl.flock(fd, fcntl.LOCK_EX)
        yield
    finally:
        os.close(fd)


@contextlib.contextmanager
def mounted(kind, point, options="defaults"):
    point.mkdir(exist_ok=True)
    done = subprocess.run(["mount", "-t", kind, "-o", options, "none", str(point)],
                          capture_output=True, text=True)
    if done.returncode:
        raise Unavailable(f"cannot mount {kind}: {done.stderr.strip()}")
    try:
        yield point
    finally:
        subprocess.run(["umount", "-l", str(point)], check=True)


class Pool:
    """Exactly as many free pages as asked for, and a hugetlbfs mount that anyone may write to."""

    def __init__(self, mount):
        self.mount = mount
        self.env = {"HUGEPAGE_CACHE": mount}
        self._hog = os.memfd_create("hog", os.MFD_HUGETLB | os.MFD_HUGE_2MB | os.MFD_CLOEXEC)
        self._hogged = 0
        self._start = 0

    def leave(self, pages):
        """Grows the pool, or takes pages from it, until `pages` are free; used() counts anew."""
        missing = pages - free_pages()
        if missing > 0:
            (SYSFS / "nr_hugepages").write_text(str(counter("nr") + missing))
        elif missing < 0:
            os.posix_fallocate(self._hog, self._hogged * HUGE, -missing * HUGE)
            self._hogged -= missing
        if free_pages() != pages:
            raise Unavailable(f"the kernel gave {free_pages()} of {pages} pool pages")
        self._start = pages

    def used(self):
        return self._start - free_pages()

    def images(self):
        return sorted(path for path in self.mount.glob("libhp-*/*") if path.stat().st_size)

    def close(self):
        os.close(self._hog)


@contextlib.contextmanager
def pool(point, pages):
    if os.geteuid() != 0:
        raise Unavailable("borrowing pool pages needs root")
    if not os.access(SYSFS / "nr_hugepages", os.W_OK):
        raise Unavailable("this kernel or container has no writable pool of 2 MiB pages")
    before = size()
    try:
        with mounted("hugetlbfs", point, "pagesize=2M,mode=1777"):
            with contextlib.closing(Pool(point)) as lent:
                lent.leave(pages)
                yield lent
    finally:
        shrink(before)
