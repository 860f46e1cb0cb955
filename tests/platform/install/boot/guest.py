"""A Debian system with systemd in QEMU, under software emulation and with no network."""
import base64
import select
import shutil
import subprocess
from pathlib import Path

import pytest

from debroot import Root
from harness import BUILD, run

KERNEL = BUILD / "vm/amd64"
PACKAGES = ("systemd-sysv udev dbus kmod sudo openssh-server openssh-client postgresql "
            "mariadb-server libelf1 libjansson4 libinih1")
TIMEOUT = 600
AGENT_UNIT = """[Service]
ExecStart=/usr/local/sbin/agent
Environment=HOME=/root
StandardInput=tty
TTYPath=/dev/ttyS1
"""


def make_disk(directory, files):
    """`files` go to /root, and the package `hello` to /srv. Nothing of libhp is installed."""
    root = Root(directory / "root")
    root.apt(f"install {PACKAGES}")
    shutil.copytree(KERNEL / "kernel/lib/modules", root.path / "usr/lib/modules",
                    dirs_exist_ok=True)
    shutil.copy(Path(__file__).with_name("agent"), root.path / "usr/local/sbin")
    for path in files:
        shutil.copy(path, root.path / "root")
    root.write("etc/systemd/system/agent.service", AGENT_UNIT)
    root.write("etc/hostname", "localhost\n")
    root.write("etc/ssh/sshd_config.d/loopback.conf", "ListenAddress 127.0.0.1\n")
    root.write("etc/sudoers.d/alice", "alice ALL=(ALL) NOPASSWD: ALL\n")
    # The timers would start jobs at random times.
    root.shell("""
        cd /srv; apt-get download hello; apt-get clean
        rm -r /var/lib/apt/lists/* /usr/sbin/policy-rc.d
        systemctl add-wants multi-user.target agent.service
        systemctl mask apt-daily.timer apt-daily-upgrade.timer e2scrub_all.timer fstrim.timer \\
            dpkg-db-backup.timer
        useradd -m -s /bin/bash alice
        ssh-keygen -q -t ed25519 -N '' -f /root/key
        install -D -m 644 /root/key.pub /home/alice/.ssh/authorized_keys""")
    run("/usr/sbin/mke2fs", "-q", "-t", "ext4", "-d", root.path, directory / "disk", "3G",
        timeout=TIMEOUT)
    shutil.rmtree(root.path)
    return directory / "disk"


class Guest:
    def __init__(self, disk):
        self._disk, self._console, self._qemu = disk, disk.with_name("console"), None

    def boot(self):
        self._qemu = subprocess.Popen([
            "qemu-system-x86_64", "-M", "q35", "-cpu", "Nehalem", "-accel", "tcg", "-smp", "2",
            "-m", "2G", "-nodefaults", "-nic", "none", "-display", "none", "-no-reboot",
            "-serial", f"file:{self._console}", "-serial", "stdio",
            "-drive", f"if=virtio,format=raw,cache=unsafe,file={self._disk}",
            "-kernel", KERNEL / "vmlinuz", "-initrd", KERNEL / "initrd", "-append",
            "console=ttyS0 quiet panic=-1 mitigations=off init_on_alloc=0 libhp_init=/sbin/init "
            "systemd.default_timeout_start_sec=600"],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        while not self._receive().endswith("ready"):
            pass
        self.shell("systemctl is-system-running --wait || true")

    def _receive(self):
        ready = select.select([self._qemu.stdout], [], [], TIMEOUT)[0]
        line = self._qemu.stdout.readline() if ready else b""
        if not line:
            console = self._console.read_text(errors="replace")
            pytest.fail(f"the guest hangs or has ended:\n{console}")
        return line.decode(errors="replace").rstrip("\r\n")

    def _send(self, script):
        self._qemu.stdin.write(base64.b64encode(script.encode()) + b"\n")

    def shell(self, script):
        """Runs `script` as root, and returns all that it printed."""
        self._send(script)
        status, _, output = self._receive().partition(" ")
        text = base64.b64decode(output).decode(errors="replace")
        assert status == "0", f"{script}\n{text}"
        return text

    def reboot(self):
        self._send("systemctl reboot")
        self._qemu.communicate(timeout=TIMEOUT)
        self.boot()

    def stop(self):
        if self._qemu:
            self._qemu.kill()
            self._qemu.wait()
