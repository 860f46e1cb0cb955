"""Filesystem images on loop devices."""
import contextlib
import os

from borrow import Unavailable
from harness import need, run

# Image builders give every file one fixed time, and every build one identity.
EPOCH = 1_000_000_000
UUID = "01234567-89ab-cdef-0123-456789abcdef"


def make_ext4(image, *options):
    need("mkfs.ext4")
    run("mkfs.ext4", "-q", "-b", 4096, "-I", 256, "-O", "^has_journal", *options, image, "64M")
    return image


def pack(kind, directory, image):
    """Makes `image` from the files in `directory`, with all their times at EPOCH."""
    if kind == "squashfs":
        need("mksquashfs")
        run("mksquashfs", directory, image, "-quiet", env={"SOURCE_DATE_EPOCH": EPOCH})
        return image
    need("debugfs")
    make_ext4(image, "-U", UUID, "-d", directory)
    run("debugfs", "-w", "-f", "-", image, input="".join(
        f"set_inode_field /{name} {time} @{EPOCH}\n" for name in os.listdir(directory)
        for time in ("atime", "mtime", "ctime", "crtime")))
    return image


def _borrow(*argv):
    done = run(*argv, status=None)
    if done.returncode:
        raise Unavailable(done.stderr.strip())
    return done.stdout.strip()


@contextlib.contextmanager
def mounted(image, point, options="ro", device="--find"):
    """Yields the loop device. One that is still in use at the end goes with its last user."""
    need("losetup")
    point.mkdir(exist_ok=True)
    with contextlib.ExitStack() as stack:
        device = _borrow("losetup", "--show", device, image) or device
        stack.callback(run, "losetup", "--detach", device)
        _borrow("mount", "-o", options, device, point)
        stack.callback(run, "umount", "-l", point)
        yield device
