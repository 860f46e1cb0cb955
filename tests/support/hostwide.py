"""Host-wide mode, as the `system` and `enabled` fixtures give it in a mount namespace."""
import json
from pathlib import Path

from harness import CTL, run

LIST = Path("/etc/ld.so.preload")
CONF = Path("/etc/libhp.conf")
DIRECTORY = Path("/usr/lib/libhp")
ENTRY = f"{DIRECTORY}/$LIB/libhp-host.so"
CACHE = Path("/run/libhp/cache")
# harness.environment() sets this variable, and any variable of ours wakes the runtime.
NO_VARIABLES = {"HUGEPAGE_COPIES": None}
ON_POOL = "HUGEPAGE_BACKEND=pool\nHUGEPAGE_SEGMENTS=code\nHUGEPAGE_COPIES=always\n"
EVERYTHING = ON_POOL + "LD_HUGEPAGE_LIB=1\nHUGEPAGE_ELF=1\n"


def reserve(pages):
    run(CTL, "pool", "reserve", f"{2 * pages}M")


def check(name, **options):
    """The one item of that name."""
    report = json.loads(run(CTL, "check", "--json", status=None, **options).stdout)
    [found] = [each for each in report["items"] if each["name"] == name]
    return found
