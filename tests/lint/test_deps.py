"""scripts/install-deps on a system with dnf, played by two scripts."""
import os
import shutil

from harness import ROOT, need, run


def test_dnf_gets_only_the_missing_packages_by_their_own_names(work):
    need("awk")
    for name, body in (("rpm", '[ "$3" = there ]'), ("dnf", 'echo dnf "$@"'), ("sudo", '"$@"')):
        (work / name).write_text(f"#!/bin/sh\n{body}\n")
        (work / name).chmod(0o755)
    for name in ("awk", "id"):
        os.symlink(shutil.which(name), work / name)
    (work / "list").write_text("# apt dnf\na-dev a-devel\nb there\nc -\n")
    done = run(ROOT / "scripts/install-deps", work / "list", env={"PATH": work})
    assert done.stdout == "dnf install -y a-devel\n"
