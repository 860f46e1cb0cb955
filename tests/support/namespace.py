"""Keeps what `pool reserve` and `enable` change apart from the machine's own files."""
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


@contextlib.contextmanager
def private_dev_shm():
    """The same, with an empty /dev/shm as Docker mounts it."""
    options = "noexec,size=64M,mode=1777"
    with private_run(), borrow.mounted("tmpfs", Path("/dev/shm"), options) as at:
        yield at


@contextlib.contextmanager
def private_system():
    """The same, with overlays on /etc and /usr/lib, so that no change to them is seen outside."""
    real = [os.stat(path).st_dev for path in ("/etc", "/usr/lib")]
    with private_run():
        for path in ("/etc", "/usr/lib"):
            layers = Path("/run/layers" + path)
            for part in ("upper", "work"):
                (layers / part).mkdir(parents=True)
            options = f"lowerdir={path},upperdir={layers}/upper,workdir={layers}/work"
            if ctypes.CDLL(None).mount(b"none", path.encode(), b"overlay", 0, options.encode()):
                raise borrow.Unavailable(f"cannot mount an overlay on {path}")
        assert not {os.stat(path).st_dev for path in ("/etc", "/usr/lib")} & set(real)
        yield
