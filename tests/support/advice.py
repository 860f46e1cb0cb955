"""Reads the remedies that the tools print, and follows them."""
import os
import re

from harness import CTL, run


def remedies(report, reason):
    """Those that a report of `run --report` has under `reason`."""
    section = re.search(rf"^  {reason}: .*\n((?:    .*\n)*)", report, re.M)
    assert section, report
    return re.findall(r"^    Remedy: (.*)", section[1], re.M)


def follow(command):
    """Runs a printed command as root. Returns the variables that it has exported."""
    path = f"{CTL.parent}:{os.environ['PATH']}"
    done = run("sh", "-ec", f'sudo() {{ "$@"; }}\n{command}\necho; env', env={"PATH": path})
    return dict(re.findall(r"^(HUGEPAGE_\w+)=(.*)", done.stdout, re.M))
