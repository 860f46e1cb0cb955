"""needrestart, which looks for replaced libraries among the executable mappings of a process."""
import os
import shutil
from pathlib import Path

import pytest

from borrow import Unavailable
from harness import need, run
from host import AREA, HOST, runtime
from sparse import between_constants


def start_apart(start, work, env):
    """
    A host in mount and PID namespaces of its own, with an empty /run. There `work` is also /mnt,
    since needrestart ignores files in /tmp. Returns the host and its process id inside.
    """
    need("unshare", "nsenter")
    unshare = ["unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
    if run(*unshare, "true", status=None).returncode:
        raise Unavailable("cannot make mount and PID namespaces")
    # The shell stays, because needrestart treats process 1 as the init system.
    script = 'mount --bind "$0" /mnt && mount -t tmpfs none /run && env "$@"; exit'
    host = start(*unshare, "sh", "-c", script, work,
                 *(f"{name}={value}" for name, value in env.items()), HOST)
    for _ in ("unshare", "sh"):
        host.pid = int(Path(f"/proc/{host.pid}/task/{host.pid}/children").read_text())
    return host, host.do("pid")


@pytest.mark.parametrize("how", ["plain", "edges"])
def test_needrestart_flags_a_process_whose_library_was_replaced(pool, work, start, how):
    def is_flagged():
        listing = run("nsenter", "--target", host.pid, "--mount", "--pid", "needrestart", "-r", "l",
                      "-b", "-l", "-v")
        return f"#{pid} uses " in listing.stderr

    need("needrestart")
    library = between_constants(work)
    host, pid = start_apart(start, work, runtime(pool, EDGES=1) if how == "edges" else {})
    host.open(f"/mnt/{library.path.name}")
    assert (host.huge() >= AREA) == (how == "edges") and not is_flagged()
    os.replace(shutil.copy(library.path, work / "new"), library.path)
    assert is_flagged()
    host.finish()
