"""
Host-wide mode on a booted system, from installing the package to purging it.

The tests share one guest, and each goes on where the one before has ended.
"""
import platform
import re
import shutil
import tempfile
from pathlib import Path

import pytest

import smaps
from guest import Guest, make_disk
from harness import HUGE, blocks, need, need_root, run

COPY = "/usr/lib/libhp/libhp-preload.so"
SERVERS = {"postgresql@*": "runuser -u postgres -- psql -Atc 'select 6 * 7'",
           "mariadb": "mariadb -Ne 'select 6 * 7'"}
OURS = {"libhp-pool@256M.service", "libhp-prune.timer", "run-libhp-cache.mount",
        "system-libhp\\x2dpool.slice"}
SSH = "ssh -i /root/key -o StrictHostKeyChecking=no -o LogLevel=error alice@127.0.0.1"


def make_upgrade(package, directory):
    """The same package with a higher version, and a runtime that differs."""
    tree = directory / "upgrade"
    run("dpkg-deb", "--raw-extract", package, tree)
    control = tree / "DEBIAN/control"
    control.write_text(re.sub(r"(?m)^(Version: .*)", r"\1+1", control.read_text()))
    with next(tree.glob("usr/lib/*/libhp-preload.so")).open("ab") as library:
        library.write(b"upgraded")
    run("dpkg-deb", "--build", "--root-owner-group", tree, directory / "upgrade.deb")
    return directory / "upgrade.deb"


@pytest.fixture(scope="module")
def guest(debs):
    need_root()
    need("debootstrap", "qemu-system-x86_64")
    if platform.machine() != "x86_64":
        pytest.skip("the guest is x86-64, and its programs are run here to set it up")
    with tempfile.TemporaryDirectory(prefix="hp-boot-") as name:
        directory = Path(name)
        package = shutil.copy(*debs.glob("libhp-tools_*.deb"), directory / "libhp.deb")
        machine = Guest(make_disk(directory, [package, make_upgrade(package, directory)]))
        try:
            machine.boot()
            yield machine
        finally:
            machine.stop()


def units(guest, state):
    listing = guest.shell(f"systemctl list-units --plain --no-legend --state={state}")
    return {line.split()[0] for line in listing.splitlines()}


def pool_and_etc(guest):
    return guest.shell("""
        grep -E '^HugePages_(Total|Free)' /proc/meminfo; grep hugetlbfs /proc/mounts
        find /etc /dev/hugepages -printf '%p %M %U %l\\n' | sort
        find /etc -type f -exec md5sum {} + | sort""").splitlines()


@pytest.fixture(scope="module")
def before(guest):
    assert units(guest, "failed") == set()
    return {"active": units(guest, "active"), "files": pool_and_etc(guest)}


def assert_servers_answer_from_huge_pages(guest):
    for unit, query in SERVERS.items():
        assert guest.shell(f"cd /; {query}") == "42\n"
        text = guest.shell(f"cat /proc/$(systemctl show -P MainPID '{unit}')/smaps")
        assert smaps.huge_bytes(smaps.parse(text)) >= HUGE, unit


def assert_boots_as_without(guest, before):
    guest.reboot()
    assert units(guest, "failed") == set()
    assert units(guest, "active") == before["active"] | OURS
    assert COPY in guest.shell("cat /proc/1/maps")
    assert_servers_answer_from_huge_pages(guest)
    journal = guest.shell("journalctl -b")
    assert re.findall(r".*(?:\bld\.so|segfault|traps:|code=killed|code=dumped).*", journal) == []


def test_installing_the_package_switches_nothing_on(guest, before):
    guest.shell("dpkg -i /root/libhp.deb; test ! -e /etc/ld.so.preload")
    assert units(guest, "active") == before["active"]


def test_the_systemd_recipe_puts_both_servers_on_huge_pages_from_their_own_units(guest):
    _measure, *set_up = blocks("docs/recipes/systemd.md")
    assert "postgres" in guest.shell("".join(set_up))
    assert_servers_answer_from_huge_pages(guest)
    assert guest.shell("systemd-delta --type=extended,overridden /etc").strip().startswith("0 ")


def test_with_every_program_selected_the_same_units_are_active(guest, before):
    guest.shell("sed -i -E 's/^#(LD_HUGEPAGE_LIB|HUGEPAGE_ELF)/\\1/' /etc/libhp.conf;"
                "hugepagectl check")
    assert_boots_as_without(guest, before)


def test_ssh_sudo_and_apt_work(guest):
    login = f"{SSH} 'id -un; sudo id -un; grep -qF {COPY} /proc/self/maps'"
    assert guest.shell(login) == "alice\nroot\n"
    guest.shell(f"{SSH} sudo apt-get install -y /srv/hello_*.deb")
    assert guest.shell("hello; dpkg --purge hello >/dev/null") == "Hello, world!\n"


def test_the_timers_service_expires_an_unused_image(guest):
    images = "find /run/libhp/cache -size +1 -type f -user alice"
    guest.shell(f"""
        cp /usr/sbin/mariadbd /srv; hugepageedit --align /srv/mariadbd
        runuser -u alice -- /srv/mariadbd --version
        systemctl start libhp-prune.service; {images} -exec touch -d '3 hours ago' {{}} +""")
    assert guest.shell(images) != ""
    assert guest.shell(f"systemctl start libhp-prune.service; {images}") == ""


def test_an_upgrade_renews_the_runtime_and_the_system_boots_with_it(guest, before):
    assert "ld.so" not in guest.shell("dpkg -i /root/upgrade.deb")
    assert guest.shell(f"tail -c 8 {COPY}") == "upgraded"
    assert_boots_as_without(guest, before)


def test_removing_the_package_while_it_is_enabled_leaves_no_entry(guest):
    assert "ld.so" not in guest.shell("dpkg --remove libhp-tools")
    assert guest.shell("test ! -e /etc/ld.so.preload; test ! -e /usr/lib/libhp; /bin/true") == ""
    guest.shell("dpkg -i /root/upgrade.deb; hugepagectl enable")


def test_after_disable_and_purge_the_pool_and_etc_are_as_they_began(guest, before):
    # A process keeps its pages until it ends. PostgreSQL would take free ones again as it starts.
    guest.shell("""
        hugepagectl disable
        units=$(for smaps in $(grep -l '^VmFlags:.* ht' /proc/[0-9]*/smaps); do
            grep -oE '[^/]+[.]service$' "${smaps%smaps}cgroup" || true
        done | sort -u)
        systemctl stop $units
        dpkg --purge libhp-tools
        systemctl start $units""")
    assert pool_and_etc(guest) == before["files"]
    assert units(guest, "failed") == set()
