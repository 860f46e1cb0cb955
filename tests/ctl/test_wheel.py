"""What pip makes of a wheel of this build. tests/platform/install has the portable one."""
import sys
import tarfile

import pytest

from harness import ROOT, need, need_shm, run
from host import AREA, LINKED

BACKEND = ROOT / "packaging/portable/libhp_wheel.py"


def test_run_works_after_pip_install_target(prefix, work, start):
    need_shm()
    pytest.importorskip("pip")
    (prefix / "lib/libhp-tools").mkdir()
    (prefix / "lib/libhp-tools/libbundled.so").touch()
    run(sys.executable, "-B", BACKEND, prefix, "any", work, cwd=ROOT)
    run(sys.executable, "-m", "pip", "install", "--no-index", "--target", work / "target",
        *work.glob("*.whl"))
    assert (work / "target/libexec/libhp-tools/libbundled.so").exists()
    host = start(work / "target/bin/hugepagectl", "run", "--backend=shm", "--", LINKED)
    assert host.huge("shm") >= AREA


def test_the_sdist_has_metadata_of_version_2_2(work):
    need("git", "make")
    script = (f"import libhp_wheel as w; w.WORK = w.Path('{work}/b'); w.build_sdist('{work}')")
    run(sys.executable, "-Bc", script, cwd=ROOT,
        env={"PYTHONPATH": BACKEND.parent, "MAKEFLAGS": None})
    with tarfile.open(*work.glob("*.tar.gz")) as sdist:
        [info] = [each for each in sdist if each.name.endswith("/PKG-INFO")]
        assert sdist.extractfile(info).readline() == b"Metadata-Version: 2.2\n"
