"""enable and disable where /etc/ld.so.preload has comments, is locked down, or has a label."""
import os
import random
import re

import pytest

import smaps
from advice import follow
from harness import CTL, NOBODY, as_user, need, run
from host import SMALL
from hostwide import CONF, DIRECTORY, ENTRY, LIST, check

COMMENTED = [
    f"# off until the upgrade is done\n# {ENTRY}\n",
    f"# {ENTRY}\n", f"# why\n#{ENTRY}\n{SMALL} {' ' * 80}\n",
    f"# an agent\n{SMALL}\n# libhp\n{ENTRY}\n", f"# one\n# two\n{ENTRY}\n",
    f"{ENTRY} # ours\n# more\n{SMALL}#why", f"{ENTRY} {DIRECTORY}/libhp-preload.so\n",
    f"{ENTRY.removeprefix('/usr')}\n"]


@pytest.fixture(autouse=True)
def sanitizer_starts(monkeypatch):
    """An AddressSanitizer build of hugepagectl would refuse to start behind other preloads."""
    monkeypatch.setenv("ASAN_OPTIONS", "verify_asan_link_order=0")


def random_list(seed):
    lines = [ENTRY, f"# {ENTRY}", f"#{ENTRY}", f"{SMALL} # why", "# a", f"# {'b' * 60}", ""]
    return "\n".join(random.Random(seed).choices(lines, k=5))


def loaded():
    """What the real loader makes of the list: whether it loads ours, and the other words."""
    done = run("cat", "/proc/self/maps", env={"HUGEPAGE_COPIES": None})
    paths = {each.path for each in smaps.parse(done.stdout)}
    others = re.findall(r"object '(.*?)' from", done.stderr) + [SMALL] * (str(SMALL) in paths)
    return f"{DIRECTORY}/libhp-preload.so" in paths, others


def test_the_list_is_read_as_the_loader_reads_it(enabled):
    answers = set()
    for text in COMMENTED + [random_list(seed) for seed in range(40)]:
        LIST.write_text(text)
        is_on = "host_wide" in run(CTL, "dump").stdout
        assert is_on == loaded()[0], text
        answers.add(is_on)
    assert answers == {True, False}


@pytest.mark.parametrize("text", COMMENTED)
def test_disable_takes_ours_from_the_loader_and_nothing_else_changes(enabled, text):
    LIST.write_text(text)
    _, others = loaded()
    run(CTL, "disable")
    assert loaded() == (False, others) and not DIRECTORY.exists()
    run(CTL, "enable")
    assert loaded()[0]


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o604])
def test_a_list_that_some_users_cannot_read_is_refused_with_a_remedy(system, mode):
    LIST.write_text("libm.so.6\n")
    LIST.chmod(mode)
    message = run(CTL, "enable", status=2).stderr
    assert LIST.read_text() == "libm.so.6\n" and not DIRECTORY.exists() and not CONF.exists()
    follow(message.split("run: ")[1])
    run(CTL, "enable")
    assert str(DIRECTORY) in run("cat", "/proc/self/maps", **as_user(NOBODY)).stdout


def test_check_notices_a_list_that_was_closed_later_and_refresh_still_works(enabled):
    copy = DIRECTORY / "libhp-preload.so"
    current = copy.read_bytes()
    (DIRECTORY / "older").write_bytes(current + b"older")
    (DIRECTORY / "older").rename(copy)
    LIST.chmod(0o600)
    run(CTL, "enable", "--refresh")
    assert copy.read_bytes() == current
    follow(check("host-wide")["fix"])
    assert check("host-wide")["ok"]


def test_a_list_that_is_a_mount_point_is_refused_and_nothing_stays(system, work):
    LIST.touch()
    (work / "list").write_text("libm.so.6\n")
    run("mount", "--bind", work / "list", LIST)
    assert "is a mount point" in run(CTL, "enable", status=2).stderr
    assert LIST.read_text() == "libm.so.6\n" and not DIRECTORY.exists() and not CONF.exists()


def test_a_runtime_that_users_cannot_load_is_not_installed(system):
    DIRECTORY.mkdir(mode=0o700)
    assert "not for other users" in run(CTL, "enable", status=2).stderr
    assert not any(path.exists() for path in (LIST, CONF, DIRECTORY / "libhp-preload.so"))


@pytest.fixture
def root(work):
    for name in ("etc", "usr/lib"):
        (work / name).mkdir(parents=True)
    return work


def test_the_list_keeps_its_label(root):
    """SELinux keeps a label in an extended attribute."""
    listed = root / "etc/ld.so.preload"
    listed.write_text("/lib/a.so\n")
    try:
        os.setxattr(listed, "user.label", b"ld_so_cache_t")
    except OSError as error:
        pytest.skip(f"cannot set an attribute: {error.strerror}")
    for command, is_listed in (("enable", True), ("disable", False)):
        run(CTL, command, "--root", root)
        assert (ENTRY in listed.read_text()) == is_listed
        assert os.getxattr(listed, "user.label") == b"ld_so_cache_t"


def test_a_new_list_is_first_made_under_its_own_name(root):
    """SELinux chooses the label of a new file by that name."""
    need("strace")
    trace = run("strace", "-etrace=%file", CTL, "enable", "--root", root,
                env={"ASAN_OPTIONS": "detect_leaks=0"}).stderr
    call = r'^(\w+)\(.*"ld.so.preload"(?:, \S*O_CREAT.*|\) += 0)$'
    made, replaced = re.findall(call, trace, re.M)
    assert made == "openat" and replaced.startswith("renameat")
