"""A root with only glibc 2.28, BusyBox, and a conda environment that no library path leads to."""
import platform
import shutil

from harness import TIMEOUT, run

ALICE = 1234
PATH = "/opt/conda/bin:/bin"
GLIBC = ["ld-linux*", "libc.so.6", "libdl.so.2", "libm.so.6", "libpthread.so.0", "librt.so.1",
         "libutil.so.1"]
# As in a container, the root is on overlayfs.
ENTER = f"""
mount -t overlay -o lowerdir=root,upperdir=upper,workdir=work none merged
for each in dev proc sys; do mount --rbind /$each merged/$each; done
mount -t tmpfs -o noexec,size=64m none merged/dev/shm
mount --bind "$0" merged/home
exec chroot --userspec={ALICE}:{ALICE} merged /bin/env -i HOME=/home PATH={PATH} sh -ec "cd; $1"
"""


def create_environment(prefix, *words):
    run("micromamba", "create", "-qy", "-p", prefix, "--always-copy", "--override-channels", "-c",
        "conda-forge", *words, timeout=10 * TIMEOUT)


def add_busybox(root):
    (root / "bin").mkdir(parents=True)
    shutil.copy(shutil.which("busybox"), root / "bin")
    run(root / "bin/busybox", "--install", root / "bin")


class BareRoot:
    def __init__(self, directory):
        self._directory, self.path = directory, directory / "root"
        add_busybox(self.path)
        for name in ("dev", "home", "lib64", "proc", "sys", "tmp", "../merged"):
            (self.path / name).mkdir()
        (self.path / "tmp").chmod(0o1777)
        (self.path / "lib").symlink_to("lib64")
        system = "64" if platform.machine() == "x86_64" else platform.machine()
        create_environment(directory / "glibc", f"sysroot_linux-{system}=2.28")
        for pattern in GLIBC:
            shutil.copy(*directory.glob(f"glibc/*/sysroot/lib64/{pattern}"), self.path / "lib64")
        create_environment(self.path / "opt/conda", "--relocate-prefix", "/opt/conda",
                           "python=3.12", "pip", "auditwheel")
        run("chown", "-hR", f"{ALICE}:{ALICE}", self.path / "opt/conda")

    def shell(self, home, script, status=0):
        """Runs `script` as Alice. Only what it changes in `home` lasts."""
        run("chown", "-hR", f"{ALICE}:{ALICE}", home)
        run("sh", "-ec", "rm -rf upper work; mkdir upper work", cwd=self._directory)
        return run("unshare", "--mount", "--net", "sh", "-ec", ENTER, home, script,
                   cwd=self._directory, status=status)
