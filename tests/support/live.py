"""attach and detach, and tests/support/fixtures/selfcheck.c, which they are tried on."""
import contextlib
import json
import os
from pathlib import Path

import smaps
from harness import CTL, FIXTURES, HUGE, need_shm, run, wait_until
from host import BIG, OTHER

SELFCHECK = FIXTURES / "selfcheck"
IS_EMULATED = " libhp.pytest=" in Path("/proc/cmdline").read_text()
# No test is about speed, so a slow machine must not make it fail.
LONG_PAUSES = "--max-pause=20000"
# LeakSanitizer does not work in a traced process.
UNDER_STRACE = {"ASAN_OPTIONS": "detect_leaks=0"}
NO_ERRORS = "wrong=0 interrupted=0 signals=0 values=0"


def _change(command, pid, options, ctl=CTL, **how):
    done = run(ctl, command, "--json", LONG_PAUSES, *options, pid, **how)
    processes = json.loads(done.stdout)["processes"]
    return processes if "--tree" in options else {**processes[0], "stderr": done.stderr}


def cache_in_small_pages(*paths):
    """Or the kernel may map these files huge by itself, and attach would have nothing to do."""
    for path in paths:
        with open(path) as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_RANDOM)
            for offset in range(0, os.path.getsize(path), HUGE):
                os.pread(file.fileno(), 1, offset)


def attach(pid, *options, pool=None, backend="pool", env=None, **how):
    if backend == "shm":
        need_shm()
    options = [f"--backend={backend}", *options] if backend else options
    return _change("attach", pid, options, env={**(pool.env if pool else {}), **(env or {})}, **how)


def detach(pid, *options, **how):
    return _change("detach", pid, options, **how)


def entry(report, name="libbig"):
    return next(file for file in report["files"] if name in file["path"])


def moved_bytes(pid):
    """Code that has left its file, from smaps."""
    mappings = smaps.read(pid)
    return sum(smaps.huge_bytes(mappings, backend) for backend in ("pool", "shm", "copy"))


def layout(pid, name="libbig"):
    """What lies behind the file's read-only addresses. Equal neighbours are joined."""
    joined = []
    for each in smaps.of_file(smaps.read(pid), name):
        what = (each.perms, each.path, each.start - each.offset if each.inode else None)
        if joined and joined[-1][1:] == (each.start, *what):
            joined[-1] = (joined[-1][0], each.end, *what)
        elif "w" not in each.perms:
            joined.append((each.start, each.end, *what))
    return joined


def start_selfcheck(start, *modes, library=BIG, env=None, **options):
    env = {"SELFCHECK_LIBRARY": OTHER, **(env or {})}
    host = start(SELFCHECK, library, *modes, env=env, **options)
    assert host.greeting == NO_ERRORS
    return host


def thread_fields(pid, name):
    """That line of each thread's status."""
    texts = []
    for tid in os.listdir(f"/proc/{pid}/task"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            texts.append(Path(f"/proc/{pid}/task/{tid}/status").read_text())
    return [text.split(f"\n{name}:\t")[1].split()[0] for text in texts]


def wait_until_asleep(pid):
    wait_until(lambda: set(thread_fields(pid, "State")) == {"S"})
