"""What the tests of hugepageedit share."""
import os
import shutil
from pathlib import Path

import pytest

import smaps
from harness import EDIT, NOBODY, as_user, run

FAILED = 255


def edit(*argv, **more):
    return run(EDIT, *argv, **more)


def identity(path):
    """Differs after any write to `path`, or change of its attributes."""
    status = path.stat()
    return status.st_ino, status.st_mtime_ns, status.st_ctime_ns, path.read_bytes()


def refusal(path, *options, editor=edit, **more):
    """The message of an edit that must fail and leave the bytes alone."""
    before = path.read_bytes()
    done = editor(*options, path, status=FAILED, **more)
    assert path.read_bytes() == before
    assert done.stdout == ""
    return done.stderr


def give_away(*paths):
    """Makes `paths` belong to the user of unprivileged_editor()."""
    if os.geteuid() == 0:
        for path in paths:
            os.chown(path, NOBODY, NOBODY)


def unprivileged_editor(directory):
    """Like edit(), but never as root. That user owns `directory`."""
    if os.geteuid() != 0:
        return edit
    tool = shutil.copy(EDIT, directory)
    give_away(directory)
    return lambda *argv, **more: run(tool, *argv, **as_user(NOBODY), **more)


def copy_of_libm(directory):
    """A real library, too small for the kernel to align by itself."""
    for mapping in smaps.read("self"):
        if Path(mapping.path).name.startswith(("libm.so", "libm-")):
            return Path(shutil.copy(mapping.path, directory / "libcopy.so"))
    pytest.skip("this Python has not loaded libm")


def copy_of_cat(directory):
    return Path(shutil.copy(shutil.which("cat"), directory / "cat"))
