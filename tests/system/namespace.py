"""Keeps what `pool reserve` mounts and records apart from the machine's own."""
import contextlib
import ctypes
import os
from pathlib import Path

import borrow

CLONE_NEWNS, MS_REC, MS_PRIVATE = 0x20000, 1 << 14, 1 << 18


@contextlib.contextmanager
def private_run():
    """Moves this process into a mount namespace with an empty /run, and back."""
    libc, directory = ctypes.CDLL(None, use_errno=True), os.getcwd()
    with open("/proc/self/ns/mnt") as original:
        if libc.unshare(CLONE_NEWNS):
            raise borrow.Unavailable(f"no mount namespace: {os.strerror(ctypes.get_errno())}")
        try:
            assert libc.mount(None, b"/", None, MS_REC | MS_PRIVATE, None) == 0
            with borrow.mounted("tmpfs", Path("/run"), "mode=755"):
                yield
        finally:
            assert libc.setns(original.fileno(), CLONE_NEWNS) == 0
            os.chdir(directory)
