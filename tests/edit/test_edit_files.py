"""hugepageedit on files that are linked, in use, protected, privileged or on a full disk."""
import contextlib
import os
import resource
import struct
import subprocess
import sys

import pytest

from editing import (FAILED, copy_of_cat, copy_of_libm, edit, give_away, refusal,
                     unprivileged_editor)
from elfbuild import Elf, marks, with_every_mark
from harness import EDIT, NOBODY, need, need_root, run

BOTH_WAYS = pytest.mark.parametrize("way", [[], ["--replace"]], ids=["in place", "replace"])
CAP_NET_RAW = struct.pack("<5I", 0x02000001, 1 << 13, 0, 0, 0)
NO_ID = 0xffffffff
# Owner r-x, user 1234 r--, group r--, mask r--, others nothing.
ACL = struct.pack("<I" + "2HI" * 5, 2, 1, 5, NO_ID, 2, 4, 1234, 4, 4, NO_ID, 16, 4, NO_ID,
                  32, 0, NO_ID)


@pytest.fixture
def lib(work):
    return Elf().write(work / "env/lib/lib.so")


@pytest.fixture
def as_owner(work, lib):
    """An editor without privileges, whose user owns `lib` and its directory."""
    give_away(lib, lib.parent)
    return unprivileged_editor(work)


def set_attribute(path, name, value):
    try:
        os.setxattr(path, name, value)
    except OSError as error:
        pytest.skip(f"cannot set {name}: {error.strerror}")


def attributes(path):
    status = path.stat()
    return (status.st_mode, status.st_uid, status.st_gid,
            {name: os.getxattr(path, name) for name in os.listxattr(path)})


def assert_edit_keeps_attributes(editor, path, way):
    before = attributes(path)
    editor(*way, "-x", path)
    assert (marks(path), attributes(path)) == ([2], before)


@BOTH_WAYS
def test_symlink_stays_and_its_target_is_edited(work, lib, way):
    (work / "link").symlink_to("env/lib/lib.so")
    edit(*way, "-x", work / "link")
    assert os.readlink(work / "link") == "env/lib/lib.so"
    assert marks(lib) == [2]


@pytest.mark.parametrize("change", ["-x", "-d", "--align"])
def test_the_other_hard_links_keep_their_bytes(work, lib, change):
    edit("-i1", lib)
    os.link(lib, work / "cached.so")
    original, before = lib.read_bytes(), attributes(lib)
    assert edit(change, lib).stderr == ""
    assert (work / "cached.so").read_bytes() == original != lib.read_bytes()
    assert attributes(lib) == before and os.listdir(lib.parent) == ["lib.so"]


def test_a_symlink_to_a_hard_link_changes_its_target_only(work, lib):
    os.link(lib, work / "cached.so")
    (work / "link").symlink_to(lib)
    edit("-x", work / "link")
    assert (work / "link").is_symlink() and (marks(lib), marks(work / "cached.so")) == ([2], [])


@pytest.mark.parametrize("words", [["-xn"], ["-d"], ["-l"]])
def test_a_hard_link_stays_one_when_nothing_is_written(work, lib, words):
    os.link(lib, work / "cached.so")
    edit(*words, lib)
    assert lib.samefile(work / "cached.so") and marks(lib) == []


def test_a_hard_link_that_cannot_be_replaced_is_not_edited_in_place(work, lib, as_owner):
    os.link(lib, work / "cached.so")
    lib.parent.chmod(0o555)
    try:
        assert "hard links" in refusal(lib, "-x", editor=as_owner)
    finally:
        lib.parent.chmod(0o755)


def test_replace_changes_this_name_only(work, lib):
    os.link(lib, work / "cached.so")
    original = lib.read_bytes()
    assert edit("--replace", "-x", lib).stderr == ""
    assert marks(lib) == [2] and (work / "cached.so").read_bytes() == original
    assert os.listdir(lib.parent) == ["lib.so"]


@contextlib.contextmanager
def answering(*argv):
    """Starts a program that answers each line of input, and gives a function to ask it."""
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:
        def ask(line):
            print(line, file=child.stdin, flush=True)
            return child.stdout.readline().strip()
        yield ask
    assert child.returncode == 0


@BOTH_WAYS
def test_process_that_runs_the_library_survives(work, way):
    lib = copy_of_libm(work)
    script = ("import ctypes, sys\nlib = ctypes.CDLL(sys.argv[1])\nfor line in sys.stdin:\n"
              "    print(lib.ilogb(ctypes.c_double(float(line))), flush=True)")
    with answering(sys.executable, "-c", script, lib) as ask:
        assert ask(8) == "3"
        edit(*way, "-a", "--align", lib)
        assert ask(1024) == "10"
    assert marks(lib)


def test_running_program_is_refused_in_place_and_edited_with_replace(work):
    cat = copy_of_cat(work)
    expected = with_every_mark(cat)
    with answering(cat) as ask:
        assert ask("before") == "before"
        assert "running: stop it, or use --replace" in refusal(cat)
        edit("--replace", cat)
        assert ask("after") == "after"
    assert cat.read_bytes() == expected
    assert run(cat, input="runs").stdout == "runs"


def test_read_only_file_names_the_remedies_and_replace_is_one(lib, as_owner):
    lib.chmod(0o444)
    assert "chmod u+w), use --replace" in refusal(lib, editor=as_owner)
    assert_edit_keeps_attributes(as_owner, lib, ["--replace"])
    as_owner("-x", lib)


def test_replace_in_a_read_only_directory_names_the_cause(lib, as_owner):
    lib.parent.chmod(0o555)
    message = refusal(lib, "--replace", editor=as_owner)
    lib.parent.chmod(0o755)
    assert "write permission on the directory" in message


def test_read_only_filesystem_names_the_remedy(mount):
    lib = Elf().write(mount("tmpfs", "disk") / "lib.so")
    run("mount", "-o", "remount,ro", lib.parent)
    assert "Read-only file system; edit a copy" in refusal(lib)


def test_full_disk_refuses_a_copy_and_takes_an_edit_in_place(mount):
    disk = mount("tmpfs", "disk", "size=256k")
    lib = Elf().write(disk / "lib.so")
    with pytest.raises(OSError):
        (disk / "filler").write_bytes(bytes(1 << 20))
    assert "free some space for a copy" in refusal(lib, "--replace")
    assert sorted(os.listdir(disk)) == ["filler", "lib.so"]
    edit(lib)
    assert marks(lib) == [1, 2, 3, 4]


@BOTH_WAYS
def test_write_that_stops_between_two_marks_is_undone(lib, way):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (0x100 + 3 * 56,) * 2)

    assert "raise ulimit -f" in refusal(lib, *way, preexec_fn=limit)
    assert os.listdir(lib.parent) == ["lib.so"]


def traced(injection, *argv, status):
    need("strace")
    if run("strace", "-o", os.devnull, "true", status=None).returncode:
        pytest.skip("strace cannot trace here")
    # LeakSanitizer cannot run under a tracer.
    return run("strace", "-o", os.devnull, "-e", f"inject={injection}", EDIT, *argv,
               env={"ASAN_OPTIONS": "detect_leaks=0"}, status=status)


@pytest.mark.parametrize("call", ["pwrite64", "fchown", "fchmod", "fsync", "/^rename"])
def test_replace_that_fails_at_any_step_leaves_no_trace(lib, call):
    original = lib.read_bytes()
    done = traced(f"{call}:error=ENOSPC", "--replace", lib, status=FAILED)
    assert "No space left on device; free some space" in done.stderr
    assert lib.read_bytes() == original and os.listdir(lib.parent) == ["lib.so"]


def test_signal_waits_until_the_file_is_whole(lib):
    traced("pwrite64:signal=TERM", "--replace", "-x", lib, status=-15)
    assert marks(lib) == [2] and os.listdir(lib.parent) == ["lib.so"]


@BOTH_WAYS
def test_root_keeps_owner_set_id_bits_and_capabilities(lib, way):
    need_root()
    os.chown(lib, 1234, 5678)
    lib.chmod(0o6750)
    set_attribute(lib, "security.capability", CAP_NET_RAW)
    assert_edit_keeps_attributes(edit, lib, way)


@BOTH_WAYS
def test_owner_keeps_set_id_bits(lib, as_owner, way):
    lib.chmod(0o6750)
    assert_edit_keeps_attributes(as_owner, lib, way)


@BOTH_WAYS
def test_acl_and_extended_attributes_are_kept(lib, as_owner, way):
    set_attribute(lib, "user.origin", b"a\0b")
    set_attribute(lib, "user.empty", b"")
    set_attribute(lib, "system.posix_acl_access", ACL)
    if not way:
        lib.chmod(0o740)
    assert_edit_keeps_attributes(as_owner, lib, way)


def test_replace_takes_no_acl_from_the_directory(lib):
    set_attribute(lib.parent, "system.posix_acl_default", ACL)
    assert_edit_keeps_attributes(edit, lib, ["--replace"])


@BOTH_WAYS
@pytest.mark.parametrize("owner, group, mode, capabilities", [
    (NOBODY, NOBODY, 0o755, CAP_NET_RAW), (1234, NOBODY, 0o4770, None),
    (NOBODY, 5678, 0o2750, None)], ids=["capabilities", "another's set-uid", "foreign set-gid"])
def test_edit_that_would_lose_a_privilege_is_refused(lib, as_owner, way, owner, group, mode,
                                                     capabilities):
    need_root()
    os.chown(lib, owner, group)
    lib.chmod(mode)
    if capabilities:
        set_attribute(lib, "security.capability", capabilities)
    before = attributes(lib)
    assert "edit it as root" in refusal(lib, *way, editor=as_owner)
    assert attributes(lib) == before and os.listdir(lib.parent) == ["lib.so"]


@BOTH_WAYS
def test_file_from_a_lower_overlayfs_layer_is_edited_in_the_upper_one(work, lib, mount, way):
    os.link(lib, lib.with_name("alias.so"))
    scratch = mount("tmpfs", "scratch")
    (scratch / "upper").mkdir()
    (scratch / "work").mkdir()
    merged = mount("overlay", "merged",
                   f"lowerdir={lib.parent},upperdir={scratch}/upper,workdir={scratch}/work")
    edit(*way, "-x", merged / "lib.so")
    assert (marks(merged / "lib.so"), marks(lib)) == ([2], [])
