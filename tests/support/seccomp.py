"""Seccomp filters that kill, and systemd's lists of system calls."""
import ctypes
import errno
import functools
import os
import struct

import pytest

from harness import MADV_COLLAPSE, need, run

LOAD_NUMBER, JUMP_IF_EQUAL, RETURN = 0x20, 0x15, 0x06
ALLOW, KILL_PROCESS, FAIL_WITH_EPERM = 0x7fff0000, 0x80000000, 0x50001
FAIL, FIRST_ARGUMENT = 0x50000, 16
PTRACE_GET_DISPATCH = 0x4211
PR_SET_SECCOMP, PR_SET_NO_NEW_PRIVS, MODE_FILTER = 22, 38, 2


@functools.lru_cache(maxsize=None)
def _groups():
    need("systemd-analyze")
    groups, members = {}, []
    for line in run("systemd-analyze", "syscall-filter", "--no-pager").stdout.splitlines():
        if line.startswith("@"):
            members = groups[line.strip()] = []
        elif line.strip() and not line.strip().startswith("#"):
            members.append(line.strip())
    return groups


def expand(name):
    """The system calls in one of systemd's groups, such as @system-service."""
    if not name.startswith("@"):
        return {name}
    return {call for member in _groups()[name] for call in expand(member)}


def _filter(names, action, otherwise):
    try:
        resolve = ctypes.CDLL("libseccomp.so.2").seccomp_syscall_resolve_name
    except OSError:
        pytest.skip("libseccomp is not installed")
    rows = [(LOAD_NUMBER, 0, 0, 0)]
    for number in sorted(resolve(name.encode()) for name in names):
        # The calls of other architectures are negative.
        if number >= 0:
            rows += [(JUMP_IF_EQUAL, 0, 1, number), (RETURN, 0, 0, action)]
    return b"".join(struct.pack("HBBI", *row) for row in [*rows, (RETURN, 0, 0, otherwise)])


def allowing(names):
    """The instructions of a filter that kills the process at any other call."""
    return _filter(names, ALLOW, KILL_PROCESS)


def killing(*names):
    """The instructions of a filter that kills the process at these calls."""
    return _filter(names, KILL_PROCESS, ALLOW)


def refusing(*names):
    """The instructions of a filter that fails these calls, as Docker's does."""
    return _filter(names, FAIL_WITH_EPERM, ALLOW)


def _failing(numbers, argument, value, error):
    """Fails one call when that argument has `value`. `numbers` are for x86-64 and arm64."""
    number = numbers[["x86_64", "aarch64"].index(os.uname().machine)]
    rows = [(LOAD_NUMBER, 0, 0, 0), (JUMP_IF_EQUAL, 0, 3, number),
            (LOAD_NUMBER, 0, 0, FIRST_ARGUMENT + 8 * argument), (JUMP_IF_EQUAL, 0, 1, value),
            (RETURN, 0, 0, FAIL | error), (RETURN, 0, 0, ALLOW)]
    return b"".join(struct.pack("HBBI", *row) for row in rows)


def without_collapse():
    """The instructions of a filter that answers MADV_COLLAPSE as kernels before 6.1 do."""
    return _failing((28, 233), 2, MADV_COLLAPSE, errno.EINVAL)


def without_dispatch_query():
    """The same for ptrace's question about syscall user dispatch, and kernels before 6.4."""
    return _failing((101, 117), 0, PTRACE_GET_DISPATCH, errno.EIO)


def under(*filters):
    """Arguments for run() or Popen that install the filters before the command starts."""
    def install():
        prctl = ctypes.CDLL(None).prctl
        prctl.argtypes = [ctypes.c_int, ctypes.c_long, ctypes.c_char_p, *[ctypes.c_long] * 2]
        assert prctl(PR_SET_NO_NEW_PRIVS, 1, None, 0, 0) == 0
        for instructions in filters:
            buffer = ctypes.create_string_buffer(instructions)
            program = struct.pack("HP", len(instructions) // 8, ctypes.addressof(buffer))
            assert prctl(PR_SET_SECCOMP, MODE_FILTER, program, 0, 0) == 0
    return {"preexec_fn": install}
