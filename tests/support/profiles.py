"""Profiles that a test writes by itself, and the fixtures that they are about."""
import os
import struct

import smaps
from harness import CTL, FIXTURES, HUGE

SPIN = FIXTURES / "spin"
HOT = FIXTURES / "libhot.so"
WARM = FIXTURES / "libwarm.so"
# More samples than by default, so that jobs can be short.
PROFILE = [CTL, "profile", "--frequency=997"]
BLOCK = 1 << 16
BUILD_ID_NOTE = struct.pack("<III", 4, 20, 3) + b"GNU\0"


def build_id(path):
    with open(path, "rb") as file:
        _, found, rest = file.read(4096).partition(BUILD_ID_NOTE)
    return rest[:20].hex() if found else ""


def entry(path, pages):
    """`pages` maps the number of a 2 MiB page of the file to its samples, which lie mid-page."""
    lines = [f"file {path.name} {path.stat().st_size} {build_id(path)}"]
    return lines + [f"{page * HUGE + HUGE // 2:#x} {pages[page]}" for page in sorted(pages)]


def write(path, *entries, threshold=10):
    lines = ["libhp-profile 1", f"threshold {threshold}", *sum(entries, [])]
    path.write_text("".join(f"{line}\n" for line in lines))
    return path


def huge_pages(pid, library, backend="pool"):
    """The numbers of the file's 2 MiB pages whose middle is on a huge page, from smaps."""
    own = smaps.of_file(smaps.read(pid), library.name)
    huge = [each for each in own if each.perms == "r-xp" and each.huge_bytes(backend)]
    middles = range(own[0].start + HUGE // 2, own[-1].end, HUGE)
    return [number for number, middle in enumerate(middles)
            if any(each.start <= middle < each.end for each in huge)]


def other_thread(pid):
    """Of a process with two threads, the one that is not the main one."""
    (tid,) = {int(name) for name in os.listdir(f"/proc/{pid}/task")} - {pid}
    return tid
