"""A command under `hugepagectl run` that does what a test tells it."""
import ast
import contextlib
import ctypes
import os
import re
import select
import signal
import subprocess
import sys
from pathlib import Path
from signal import SIGINT, SIGRTMAX, SIGTSTP, SIGTTIN

from harness import CTL, TIMEOUT, environment, wait_until

OPTIONS = {"plain": [], "pipe": ["--report"], "file": ["--report"], "perf-map": ["--perf-map"]}
REPORT = "hugepagectl: report for"
LIBC = ctypes.CDLL(None, use_errno=True)
PR_SET_CHILD_SUBREAPER = 36

# Prints the value of each expression that it reads. It imports _signal, which loads faster.
PUPPET = """
import os, sys, _signal as signal
def block(*numbers): signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
def take(*numbers): return signal.sigwaitinfo(numbers)
print(os.getpid(), flush=True)
for line in sys.stdin: print(repr(eval(line)), flush=True)
"""
PYTHON = [sys.executable, "-ISc", PUPPET]


def command_line(mode, *command):
    """These options skip the trials at start-up, and write no maps for perf."""
    return [CTL, "run", "--backend=thp", "--align=off", *OPTIONS[mode], "--", *(command or PYTHON)]


def read(fd, end=None):
    """Reads up to and including `end`, or to EOF."""
    data = b""
    while not (end and data.endswith(end.encode())):
        assert select.select([fd], [], [], TIMEOUT)[0], f"nothing came after {data}"
        more = os.read(fd, 1 if end else 4096)
        if not more:
            break
        data += more
    return data.decode()


def processes(work):
    """The live processes that a test started, orphans too: they all have its TMPDIR."""
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            if os.fsencode(f"TMPDIR={work}\0") in Path(f"/proc/{pid}/environ").read_bytes():
                found.append(int(pid))
    return sorted(found)


def status_field(pid, name):
    return re.search(rf"^{name}:\s*(\S+)", Path(f"/proc/{pid}/status").read_text(), re.M)[1]


def logs(work):
    return list(work.glob("hugepagectl-*"))


class Job:
    """A command under `run`, in a process group of its own. By default it is the puppet."""

    def __init__(self, work, mode, *command, before=None, env=None, argv=None, **popen):
        def prepare():
            os.setpgrp()
            # Whoever started pytest may have ignored these.
            for number in (SIGINT, SIGTSTP, SIGTTIN):
                signal.signal(number, signal.SIG_DFL)
            if before:
                before()

        self.work, self.mode = work, mode
        with open(work / "stderr", "w") as file:
            defaults = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "preexec_fn": prepare,
                        "stderr": file if mode == "file" else subprocess.PIPE}
            self.process = subprocess.Popen(
                argv or command_line(mode, *command), bufsize=0, cwd=work,
                env=environment({"TMPDIR": work, **(env or {})}), **{**defaults, **popen})
        self.pid = self.process.pid
        self.command_pid = self.receive() if not command and self.process.stdout else None

    def send(self, expression):
        self.process.stdin.write(f"{expression}\n".encode())

    def receive(self):
        return ast.literal_eval(read(self.process.stdout.fileno(), "\n"))

    def do(self, expression):
        self.send(expression)
        return self.receive()

    def block(self, *numbers):
        self.do(f"block(*{[int(SIGRTMAX), *map(int, numbers)]})")

    def take(self, number):
        return self.do(f"take({number:d}).si_signo")

    def pending(self):
        """SIGRTMAX is passed on last, so whatever was on its way has arrived before it."""
        os.kill(self.pid, SIGRTMAX)
        self.take(SIGRTMAX)
        return self.do("sorted(signal.sigpending())")

    def event(self, kind):
        """Waits until the caller's waitid() reports `kind`; returns the signal."""
        return wait_until(lambda: os.waitid(os.P_PID, self.pid, kind | os.WNOHANG)).si_status

    def helpers(self):
        return [pid for pid in processes(self.work) if pid not in (self.pid, self.command_pid)]

    def stderr(self):
        if self.process.stderr:
            return read(self.process.stderr.fileno())
        return (self.work / "stderr").read_text()

    def wait(self):
        wait_until(lambda: self.process.poll() is not None)
        return self.process.returncode

    def finish(self):
        """Returns the exit status, having checked that the report came and the log is gone."""
        self.process.stdin.close()
        status = self.wait()
        assert self.stderr().count(REPORT) == OPTIONS[self.mode].count("--report")
        assert not logs(self.work)
        return status
