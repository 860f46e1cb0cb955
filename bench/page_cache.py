"""Puts files in a known state in the page cache, which decides how many faults a start takes."""
from __future__ import annotations

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

READ_THROUGH, ON_DEMAND = "read through", "paged in on demand"
HUGE, PAGE = 2 << 20, 4096
READ_SIZE = 128 << 10  # as cat reads


def is_large(path: Path) -> bool:
    return path.stat().st_size >= HUGE


def evict(path: Path) -> None:
    """Pages that a process has mapped stay."""
    with open(path, "rb") as file:
        os.fdatasync(file)
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def read_through(path: Path) -> None:
    with open(path, "rb", buffering=0) as file:
        while file.read(READ_SIZE):
            pass


def prepare(paths: Iterable[Path], state: str) -> None:
    """For ON_DEMAND, the next run of the command does the rest."""
    for path in paths:
        if is_large(path):
            evict(path)
        if state == READ_THROUGH:
            read_through(path)


def prevent_huge_folios(path: Path, state: str) -> None:
    """Reads one page of each 2 MiB first, so that readahead finds no room for a whole one."""
    evict(path)
    with open(path, "rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_RANDOM)
        for offset in range(HUGE - PAGE, path.stat().st_size, HUGE):
            os.pread(file.fileno(), 1, offset)
    if state == READ_THROUGH:
        read_through(path)


def copy_large(paths: Iterable[Path], directory: Path) -> list[str]:
    """Gives one side pages of its own. Returns the variables that lead ld.so and g++ to them."""
    directory.mkdir()
    for path in filter(is_large, paths):
        shutil.copy(path, directory)
        for link in path.parent.glob(f"{path.name.split('.')[0]}.*"):
            if link.is_symlink() and link.resolve() == path:
                (directory / link.name).symlink_to(path.name)
    return [f"LD_LIBRARY_PATH={directory}", f"COMPILER_PATH={directory}"]
