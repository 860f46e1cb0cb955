"""A job under `hugepagectl run`, to which a test can add processes."""
import contextlib
import os
from pathlib import Path

import pytest

import smaps
from harness import CTL, need_shm, run
from host import HOST

FIRST_PLACE, NR_PLACES = 4, 128  # among the holder's descriptors
NO_USER_NAMESPACES = "this kernel has neither MADV_COLLAPSE nor user namespaces"


def need_job_cache():
    """Older kernels have shm only under `run`."""
    try:
        need_shm()
    except pytest.skip.Exception:
        if run("unshare", "--user", "true", status=None).returncode:
            pytest.skip(NO_USER_NAMESPACES)


def environment_of(pid):
    entries = os.fsdecode(Path(f"/proc/{pid}/environ").read_bytes()).split("\0")
    return dict(entry.split("=", 1) for entry in entries if entry)


def has_ended(pid):
    """A zombie counts: when it goes is up to this machine's init."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] in "ZX"
    return True


def huge_shared_memory(meminfo="/proc/meminfo"):
    if os.geteuid() == 0:
        # Older kernels add up the counts of their CPUs only once a second.
        Path("/proc/sys/vm/stat_refresh").write_text("1")
    line, = (line for line in open(meminfo) if line.startswith("ShmemHugePages:"))
    return int(line.split()[1]) * 1024


def copies(pid):
    """The huge bytes of each file on shm that the process maps, by its name and inode."""
    found = {}
    for each in smaps.read(pid):
        if size := each.huge_bytes("shm"):
            found[each.path, each.inode] = found.get((each.path, each.inode), 0) + size
    return found


def holds_pages(path):
    """The holder may not have made the file yet, or may remove it at any time."""
    try:
        return path.stat().st_blocks > 0
    except FileNotFoundError:
        return False


class Job:
    """Its first process is a Host. add() starts more, with the environment that children get."""

    def __init__(self, start, *options, env=None, ctl=CTL, program=HOST, **popen):
        self._start, self._program, self._popen = start, program, popen
        self.leader = start(ctl, "run", *(options or ["--backend=shm"]), "--", program,
                            env={"HUGEPAGE_LOG": "stderr", **(env or {})}, **popen)
        self.env = {"HUGEPAGE_COPIES": None, **environment_of(self.leader.pid)}
        self.holder = int(self.env["LIBHP_JOB"].split(":")[2])

    def add(self, *argv, **options):
        return self._start(*(argv or [self._program]), env=self.env, **{**self._popen, **options})

    def files(self):
        """Those in the cache that hold pages. The holder's later descriptors come and go."""
        places = [Path(f"/proc/{self.holder}/fd/{FIRST_PLACE + number}")
                  for number in range(NR_PLACES)]
        return list(filter(holds_pages, places[0].iterdir() if places[0].is_dir() else places))
