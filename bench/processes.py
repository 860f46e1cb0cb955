"""Finding the processes that a command has started, their files, and waiting for them."""
from __future__ import annotations

import contextlib
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import smaps  # type: ignore

T = TypeVar("T")
PATIENCE_SECONDS = 60


def tree(root: int) -> list[int]:
    """`root` and its descendants, parents first."""
    children: dict[int, list[int]] = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError, IndexError):
            parent = int(stat.read_bytes().rpartition(b")")[2].split()[1])
            children.setdefault(parent, []).append(int(stat.parent.name))
    found = [root]
    for pid in found:
        found += children.get(pid, [])
    return found


def file_mappings(mappings: list[Any], name: str) -> list[Any]:
    """As smaps.of_file(), plus a program's first pages, which lose their name under --edges."""
    own: list[Any] = smaps.of_file(mappings, name)
    if own and own[0].offset:
        for each in reversed(mappings):
            is_copy = {"ht", "hg"} & set(each.flags) or each.huge_bytes("shm")
            if each.end == own[0].start and is_copy:
                own.insert(0, each)
    return own


def until(attempt: Callable[[], T | None], what: str) -> T:
    """The first result of `attempt` that is not None."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while (result := attempt()) is None:
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.02)
    return result
