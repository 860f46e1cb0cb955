"""Runs the commands of a page of the manual as a user types them, on a host without a pool."""
import os

from harness import TIMEOUT, run

SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
# torchrun's store listens on every interface, so it gets a network with loopback alone.
OFFLINE = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


class Terminal:
    """`uid` has `prefix` and the `python` environment in PATH, and sudo at most the first."""

    def __init__(self, uid, directory, prefix, python, sudo_finds_us=False):
        self.uid, self.directory = uid, directory
        self._sudo_path = f"{prefix}/bin:" * sudo_finds_us + SYSTEM_PATH
        self._env = {"PATH": f"{python}/bin:{prefix}/bin:{SYSTEM_PATH}", "CONDA_PREFIX": python,
                     "HOME": directory, "HUGEPAGE_COPIES": None, "GLOO_SOCKET_IFNAME": "lo",
                     # Debian's torchrun fails on its own defaults for the first two.
                     "PET_REDIRECTS": 1, "PET_TEE": 1, "PET_MASTER_ADDR": "127.0.0.1",
                     "PET_MONITOR_INTERVAL": 0.2, "PET_LOG_DIR": directory / "log"}
        os.chown(directory, uid, uid)

    def _type_line(self, line):
        """bench exits 1 when it finds a loss, and no test judges speed."""
        how = {"cwd": self.directory, "env": self._env, "timeout": 10 * TIMEOUT, "status": None}
        if line.startswith("sudo "):
            sudo = f"env PATH={self._sudo_path} SUDO_UID={self.uid} PYTHONDONTWRITEBYTECODE=1"
            done = run("sh", "-c", sudo + line[len("sudo"):], **how)
        else:
            ids = [f"--reuid={self.uid}", f"--regid={self.uid}", "--clear-groups"]
            done = run(*OFFLINE, "setpriv", *ids, "sh", "-c", line, **how)
        text = done.stdout + done.stderr
        assert done.returncode in (0, line.startswith("hugepagectl bench")), f"{line}\n{text}"
        return text

    def type(self, block):
        """Returns all that was printed."""
        return "".join(map(self._type_line, block.splitlines()))
