"""A minimal Debian root, of the host's release and from the host's mirror."""
import os
import platform
import shutil
from pathlib import Path

import pytest

from harness import run

LONG = 1800
START_NO_DAEMONS = "#!/bin/sh\nexit 101\n"
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
APT_SETTINGS = ["Acquire::http", "Acquire::https", "Acquire::Retries", "Acquire::Check-Date",
                "Acquire::Check-Valid-Until"]


def host_mirror(release):
    targets = run("apt-get", "indextargets", "--format", "$(REPO_URI)", "Origin: Debian",
                  f"Codename: {release}", "Identifier: Packages").stdout.split()
    if not targets:
        pytest.skip(f"apt knows no Debian mirror for {release}; run apt-get update")
    return targets[0]


def proxies():
    """The proxy variables of this process, or else apt's proxies in that form."""
    found = {name: value for name, value in os.environ.items() if name.lower().endswith("_proxy")}
    for scheme in ("http", "https"):
        proxy = run("apt-config", "dump", "--format", "%V", f"Acquire::{scheme}::Proxy").stdout
        if "://" in proxy:
            found.setdefault(f"{scheme}_proxy", proxy)
    return found


class Root:
    def __init__(self, path):
        self.path = path
        release = platform.freedesktop_os_release().get("VERSION_CODENAME")
        run("debootstrap", "--variant=minbase", release, path, host_mirror(release),
            env=proxies(), timeout=LONG)
        self.write("etc/apt/apt.conf.d/50host", run("apt-config", "dump", *APT_SETTINGS).stdout)
        self.write("etc/dpkg/dpkg.cfg.d/50scratch", "force-unsafe-io\n")
        self.write("usr/sbin/policy-rc.d", START_NO_DAEMONS).chmod(0o755)
        shutil.copy("/etc/hosts", path / "etc/hosts")
        self.shell("apt-get update")

    def write(self, name, text):
        (self.path / name).write_text(text)
        return self.path / name

    def shell(self, script, env=None):
        """Runs `script` inside, with a new login's environment plus `env`."""
        variables = {"PATH": SYSTEM_PATH, "HOME": "/root", **proxies(), **(env or {})}
        assignments = [f"{name}={value}" for name, value in variables.items()]
        # timeout(1) sends SIGTERM, on which tests inside give back what they borrowed.
        done = run("timeout", LONG, "unshare", "--mount", Path(__file__).with_name("enter-root"),
                   self.path, "env", "-i", *assignments,
                   "sh", "-ec", script, status=None, timeout=None)
        if done.returncode:
            pytest.fail(f"{script}\n{done.stdout[-20000:]}\n{done.stderr[-5000:]}", pytrace=False)
        return done

    def apt(self, words):
        self.shell(f"apt-get -y --no-install-recommends {words}",
                   env={"DEBIAN_FRONTEND": "noninteractive"})
