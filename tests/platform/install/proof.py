"""What every install must be able to do: run a job on huge pages, and mark a library for a pool."""
import shutil
from pathlib import Path

import borrow
import smaps
from harness import MIB, run

HERE = Path(__file__).parent


def build_subject(directory):
    """directory/subject, which calls directory/libsubject.so and then prints its own smaps."""
    directory.mkdir(parents=True)
    run("cc", "-shared", "-fPIC", HERE / "library.c", "-o", directory / "libsubject.so")
    run("cc", HERE / "subject.c", f"-L{directory}", "-lsubject", "-Wl,-rpath,$ORIGIN",
        "-o", directory / "subject")
    shutil.copy(HERE / "train.py", directory)
    (directory / "steps").write_text("1")


def assert_is_huge(text):
    """`text` is the smaps of a process that has libsubject.so, and has had no pool."""
    assert sum(smaps.huge_bytes(smaps.parse(text), backend, name="libsubject.so")
               for backend in ("thp", "shm")) >= 6 * MIB


def assert_has_trained(directory):
    """train.py has run in `directory`, on huge pages and with none of the tools' libraries."""
    text = (directory / "smaps").read_text()
    (directory / "smaps").unlink()
    assert_is_huge(text)
    assert "libhp-tools" not in text


def assert_marks_and_remaps(shell, outside, inside, preload, editor="hugepageedit"):
    """`shell` runs a script with the install in PATH, and sees directory `outside` as `inside`."""
    def code_on_pool(launcher):
        done = shell(f"HUGEPAGE_CACHE={inside}/huge {launcher} {inside}/subject")
        return smaps.huge_bytes(smaps.parse(done.stdout), "pool", name="libsubject.so")

    launchers = ["hugepagectl run --marked --", f"HUGEPAGE_PROBE=1 LD_PRELOAD={preload}"]
    build_subject(outside)
    assert_is_huge(shell(f"hugepagectl run -- {inside}/subject").stdout)
    with borrow.exclusive(), borrow.pool(outside / "huge", 16):
        assert [code_on_pool(launcher) for launcher in launchers] == [0, 0]
        shell(f"{editor} -x {inside}/libsubject.so")
        for launcher in launchers:
            assert code_on_pool(launcher) >= 6 * MIB, launcher


def host_shell(bin_directory):
    path = f"{bin_directory}:/usr/bin:/bin"
    return lambda script: run("sh", "-ec", script, env={"PATH": path}, cwd="/")
