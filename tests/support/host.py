"""Drives tests/support/fixtures/host.c, alone or as twins with and without the runtime."""
import ctypes
import functools
import os
import platform
import re
import resource
import select
import shutil
import subprocess
import tempfile

import pytest

import smaps
from harness import (FIXTURES, HUGE, PRELOAD, ROOT, TIMEOUT, environment, need, need_shm, need_thp,
                     run)

HOST = FIXTURES / "host"
LINKED = FIXTURES / "host-linked"
PROGRAM = FIXTURES / "host-big"
BIG = FIXTURES / "libbig.so"
OTHER = FIXTURES / "libother.so"
SMALL = FIXTURES / "libsmall.so"
FRONT = FIXTURES / "libfront.so"
INJECT = FIXTURES / "libhp-inject.so"
HOST_OBJECTS = [FIXTURES / f"host{part}.o" for part in ("", "_load", "_memory", "_process")]
# What a 10 MiB area covers in whole huge pages, wherever it lands.
AREA = 4 * HUGE
# A slot that lies in those pages.
MIDDLE = 80
PROT_READ, PROT_WRITE, PROT_EXEC = 1, 2, 4
DONTNEED = 4
GLIBC = tuple(map(int, (os.environ.get("HP_GLIBC") or platform.libc_ver()[1] or "0").split(".")))
needs_p_align = pytest.mark.skipif(GLIBC < (2, 35), reason="needs glibc 2.35")


def legacy_layout():
    ctypes.CDLL(None).personality(0x200000)


def unlimited_stack():
    resource.setrlimit(resource.RLIMIT_STACK, (resource.RLIM_INFINITY,) * 2)


# For preexec_fn: the ways in which the kernel can lay out a process.
LAYOUTS = [None, legacy_layout, unlimited_stack]


class Host:
    def __init__(self, *argv, env=None, wait=True, **popen):
        self._stderr = tempfile.TemporaryFile()
        popen.setdefault("stderr", self._stderr)
        self.process = subprocess.Popen([str(word) for word in argv or [HOST]], bufsize=0,
                                        env=environment(env), stdin=subprocess.PIPE,
                                        stdout=subprocess.PIPE, **popen)
        self.pid = self.process.pid
        self.greeting = self.receive() if wait else None

    def send(self, *words):
        self.process.stdin.write(os.fsencode("\t".join(map(str, words)) + "\n"))

    def receive(self):
        if not select.select([self.process.stdout], [], [], TIMEOUT)[0]:
            self.process.kill()
            raise AssertionError("the host hangs")
        line = self.process.stdout.readline()
        assert line, f"the host ended with {self.process.wait()}: {self.stderr()}"
        return os.fsdecode(line).rstrip("\n")

    def do(self, *words):
        self.send(*words)
        return self.receive()

    def open(self, library=BIG):
        assert self.do("open", library).startswith("ok")
        return self

    def smaps(self):
        return smaps.read(self.pid)

    def huge(self, backend="pool", perms="r-xp", name=None):
        if backend != "pool":
            (need_shm if backend == "shm" else need_thp)()
        return smaps.huge_bytes(self.smaps(), backend, perms, name)

    def descriptors(self):
        return sorted(os.listdir(f"/proc/{self.pid}/fd"))

    def stderr(self):
        return os.fsdecode(os.pread(self._stderr.fileno(), 1 << 20, 0))

    def finish(self):
        """Ends the host; returns its exit status and what it wrote to stderr."""
        self.process.stdin.close()
        return self.process.wait(TIMEOUT), self.stderr()

    def kill(self):
        self.process.kill()
        self.process.wait()
        for stream in (self.process.stdin, self.process.stdout, self._stderr):
            stream.close()


class Twins:
    """Gives each command to a plain host and to one with the runtime, and expects one answer."""

    def __init__(self, plain, remapped):
        self.plain, self.remapped = plain, remapped
        self.huge = remapped.huge
        assert remapped.greeting == plain.greeting

    def do(self, *words):
        expected = self.plain.do(*words)
        assert self.remapped.do(*words) == expected, words
        return expected

    open = Host.open

    def finish(self):
        assert self.remapped.do("signals") == self.plain.do("signals")
        assert self.remapped.descriptors() == self.plain.descriptors()
        assert self.remapped.finish() == self.plain.finish()


@functools.lru_cache(maxsize=None)
def lands_aligned(directory):
    """Whether the kernel and the loader align libbig.so by themselves when it is in `directory`."""
    with tempfile.TemporaryDirectory(dir=directory) as scratch:
        copy = shutil.copy(BIG, scratch)
        hosts = [Host().open(copy) for _ in range(3)]
        starts = [smaps.of_file(each.smaps(), "libbig")[0].start for each in hosts]
        for each in hosts:
            each.kill()
    return all(start % HUGE == 0 for start in starts)


def runtime(pool=None, **variables):
    """
    The environment for all segments of all libraries, on the pool and on nothing else. LIB=""
    stands for LD_HUGEPAGE_LIB, and SEGMENTS="code" for HUGEPAGE_SEGMENTS.
    """
    env = {"LD_PRELOAD": PRELOAD, "LD_HUGEPAGE_LIB": 1, "HUGEPAGE_BACKEND": "pool",
           "HUGEPAGE_DATA": "thp"}
    env.update(pool.env if pool else {})
    for name, value in variables.items():
        full = "LD_HUGEPAGE_LIB" if name == "LIB" else f"HUGEPAGE_{name}"
        env[name if name.startswith("LD_") else full] = value
    return env


def bare(**variables):
    """The environment of openEuler's interface, with every default."""
    return runtime(**{"BACKEND": None, "DATA": None, **variables})


def records(text, name="libbig", kind="code"):
    """The fields of each log line about a `kind` segment of a file whose path contains `name`."""
    found = []
    for line in text.splitlines():
        match = re.match(r"libhp\[\d+\]: ([^:]*): (segment=[^:]*)", line)
        if match and name in match[1]:
            fields = dict(field.split("=") for field in match[2].split())
            if fields["kind"] == kind:
                found.append({**fields, "reason": fields["reason"].split(","), "line": line})
    return sorted(found, key=lambda fields: -int(fields["size"]))


def reasons(text, name="libbig", kind="code"):
    return records(text, name, kind)[0]["reason"]


def build(output, *arguments, source=None, compiler="cc", language="c"):
    """Links `output` from objects and flags, and from the text `source`."""
    need(compiler)
    text = ["-x", language, "-", "-x", "none"] if source else []
    run(compiler, "-D_GNU_SOURCE", f"-I{ROOT}", "-fPIC", "-g", *text, *arguments, "-ldl",
        "-pthread", "-o", output, input=source or "")
    return output
