"""hugepageedit -r."""
import contextlib
import json
import os
import pty
import subprocess

import pytest

from editing import FAILED, edit, give_away, identity, unprivileged_editor
from elfbuild import REL, R, X, Elf, large_headers, load, marks
from harness import EDIT, MIB, environment, need, run
from host import BIG

LARGE = Elf(large_headers())


@pytest.fixture
def tree(work):
    root = work / "env"
    LARGE.write(root / "lib/deep/libbig.so.1")
    Elf([load(R | X, 0, 0x800), load(R, MIB, 5 * MIB)]).write(root / "lib/libtables.so")
    Elf().write(root / "lib/libsmall.so")
    Elf([], type=REL).write(root / "lib/crt1.o")
    (root / "lib/libbig.so").symlink_to("deep/libbig.so.1")
    (root / "lib/loop").symlink_to("..")
    (root / "README").write_text("words\n")
    (root / "empty").touch()
    os.mkfifo(root / "fifo")
    return root


def test_walk_marks_files_with_a_whole_page_and_skips_the_rest_silently(tree):
    small = identity(tree / "lib/libsmall.so")
    done = edit("-r", tree)
    assert (done.stdout, done.stderr) == ("", "")
    assert marks(tree / "lib/deep/libbig.so.1") == [0, 1, 2]
    assert marks(tree / "lib/libtables.so") == [0, 1]
    assert identity(tree / "lib/libsmall.so") == small


def test_walk_with_x_takes_only_files_whose_code_qualifies(tree):
    assert edit("-rxv", tree).stdout == f"{tree}/lib/deep/libbig.so.1: mark 1\n"


def test_walk_takes_a_file_whose_code_only_edges_cover(work):
    """It has the layout of conda's Python."""
    python = Elf([load(R, 0, MIB), load(R | X, MIB, 2 * MIB + MIB // 2),
                  load(R, 3 * MIB + MIB // 2, MIB)]).write(work / "python")
    assert edit("-rxv", "--align", work).stdout == f"{python}: mark 1, align\n"


def test_walk_skips_a_separate_debug_file_but_undoes_an_earlier_edit(work):
    need("objcopy")
    debug = work / "libbig.so.debug"
    run("objcopy", "--only-keep-debug", BIG, debug)
    before = debug.read_bytes()
    assert edit("-r", work).stderr == "" and debug.read_bytes() == before
    edit(debug)
    assert marks(debug) and edit("-rd", work) and debug.read_bytes() == before


def test_walk_undoes_edits_of_small_files_too(tree):
    files = [tree / "lib/libsmall.so", tree / "lib/libtables.so", tree / "lib/libbig.so"]
    originals = [file.read_bytes() for file in files]
    edit("-a", "--align", *files)
    edit("-rd", tree)
    edit("-r", "--unalign", tree)
    assert [file.read_bytes() for file in files] == originals


def test_walk_lists_what_qualifies_or_is_marked(tree):
    def listed():
        files = json.loads(edit("-r", "--json", tree).stdout)["files"]
        return [os.path.basename(file["path"]) for file in files]

    assert listed() == ["libbig.so.1", "libtables.so"]
    edit(tree / "lib/libsmall.so")
    assert listed() == ["libbig.so.1", "libsmall.so", "libtables.so"]


def test_walk_follows_a_symlink_only_on_the_command_line(work, tree):
    outside = LARGE.write(work / "outside/lib.so")
    (tree / "file").symlink_to(outside)
    (tree / "directory").symlink_to(outside.parent)
    edit("-r", tree)
    assert marks(outside) == []
    edit("-rx", tree / "directory")
    assert marks(outside) == [1]


def test_each_inode_is_edited_once_and_links_inside_the_tree_cause_no_warning(tree):
    os.link(tree / "lib/deep/libbig.so.1", tree / "twin.so")
    done = edit("-rxn", tree, tree / "lib", tree / "lib/libbig.so")
    assert (done.stdout, done.stderr) == (f"{tree}/lib/deep/libbig.so.1: would mark 1\n", "")


@pytest.mark.parametrize("way", [[], ["--replace"]], ids=["default", "replace"])
def test_links_inside_the_tree_stay_together_and_those_outside_are_spared(work, tree, way):
    big = tree / "lib/deep/libbig.so.1"
    os.link(big, tree / "twin.so")
    os.link(big, work / "cached.so")
    names = sorted(tree.rglob("*"))
    edit("-rx", *way, tree, tree / "lib/libbig.so")
    assert big.samefile(tree / "twin.so") and marks(big) == [1]
    assert marks(work / "cached.so") == []
    assert sorted(tree.rglob("*")) == names and (tree / "lib/libbig.so").is_symlink()


def test_damaged_library_in_a_tree_gets_a_warning(tree):
    cut = LARGE.write(tree / "libcut.so", size=MIB)
    assert f"{cut}: warning: skipped, since it is truncated" in edit("-r", tree).stderr
    assert marks(cut) == []


def test_unreadable_directory_is_an_error_and_the_walk_goes_on(work, tree):
    (tree / "closed").mkdir(mode=0)
    give_away(tree / "lib/deep/libbig.so.1")
    done = unprivileged_editor(work)("-rx", tree, status=FAILED)
    (tree / "closed").rmdir()
    assert "closed: Permission denied" in done.stderr
    assert marks(tree / "lib/deep/libbig.so.1") == [1]


def on_terminal(*argv, term):
    try:
        master, terminal = pty.openpty()
    except OSError as error:
        pytest.skip(f"no pseudo-terminal: {error}")
    child = subprocess.Popen([EDIT, *argv], stderr=terminal, env=environment({"TERM": term}))
    os.close(terminal)
    shown = b""
    with open(master, "rb", buffering=0) as screen, contextlib.suppress(OSError):
        while chunk := screen.read(4096):
            shown += chunk
    assert child.wait() == 0
    return shown.decode()


def test_terminal_shows_progress_which_a_summary_replaces(tree):
    *progress, last = on_terminal("-r", tree, term="xterm").split("\r\x1b[K")
    assert "found 0 files" in "".join(progress)
    assert last == "hugepageedit: 2 edited, 0 unchanged, 4 skipped, 0 failed\r\n"


def test_dumb_terminal_gets_no_progress(tree):
    assert on_terminal("-r", tree, term="dumb") == ""
