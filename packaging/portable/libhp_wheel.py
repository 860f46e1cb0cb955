"""Packs an installed tree as a wheel. This is also the build backend that pip calls.

The wheel holds no Python. pip copies its tree over the environment's prefix, so bin/hugepagectl is
the program itself, and finds ../lib as in any other install. `pip install --target` drops lib, so
libexec has the bundled libraries, and a second copy of the runtime.

Usage, in the top directory: libhp_wheel.py TREE PLATFORM DIRECTORY
"""
import base64
import hashlib
import io
import os
import platform
import re
import stat
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

NAME = "libhp-" + re.findall(r"^VERSION := (.*)", Path("Makefile").read_text("utf-8"), re.M)[0]
# Not build/, where the user may have objects of another compiler.
WORK = Path("build/pip")


def metadata() -> bytes:
    return ("Metadata-Version: 2.2\nName: libhp\n"
            f"Version: {NAME.partition('-')[2]}\n"
            "Summary: Put the code of large programs on 2 MiB pages\n"
            "License: MIT; for bundled libraries, see share/doc/libhp/licenses\n"
            "Classifier: Operating System :: POSIX :: Linux\n"
            "Description-Content-Type: text/markdown\n\n").encode() + Path("README.md").read_bytes()


def add(wheel: zipfile.ZipFile, name: str, content: bytes, is_executable: bool = False) -> str:
    """Returns the file's line for RECORD. Its date is fixed, so equal trees give equal wheels."""
    member = zipfile.ZipInfo(name)
    member.external_attr = (stat.S_IFREG | (0o755 if is_executable else 0o644)) << 16
    wheel.writestr(member, content, zipfile.ZIP_DEFLATED)
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
    return f"{name},sha256={digest},{len(content)}\n"


def place_of(path: Path) -> str:
    return f"{NAME}.data/data/{path}".replace("/lib/libhp-tools/", "/libexec/libhp-tools/")


def pack(tree: Path, system: str, directory: Path) -> str:
    tag, info = f"py3-none-{system}", f"{NAME}.dist-info"
    with zipfile.ZipFile(directory / f"{NAME}-{tag}.whl", "w") as wheel:
        record = [add(wheel, place_of(path.relative_to(tree)), path.read_bytes(),
                      bool(path.stat().st_mode & stat.S_IXUSR))
                  for path in sorted(tree.rglob("*")) if path.is_file()]
        record += [add(wheel, f"{NAME}.data/data/libexec/libhp/libhp-preload.so",
                       (tree / "lib/libhp-preload.so").read_bytes(), True),
                   add(wheel, f"{info}/METADATA", metadata()),
                   add(wheel, f"{info}/WHEEL", b"Wheel-Version: 1.0\nGenerator: libhp\n"
                       b"Root-Is-Purelib: false\nTag: " + tag.encode() + b"\n"),
                   f"{info}/RECORD,,\n"]
        add(wheel, f"{info}/RECORD", "".join(record).encode())
    return f"{NAME}-{tag}.whl"


def make(*words: str) -> None:
    command = ["make", "-s", f"-j{len(os.sched_getaffinity(0))}", f"B={WORK}", *words]
    if subprocess.run(["env", *command]).returncode:
        sys.exit("libhp: building from source needs make, a C compiler, and the headers of libelf, "
                 "Jansson and inih. `make deps` installs them. A ready wheel needs none of them.")


def build_wheel(wheel_directory: str, config_settings: object = None,
                metadata_directory: object = None) -> str:
    """For this machine only: it uses the machine's compiler and libraries."""
    make("tools-tree", f"TREE={WORK}/tree")
    return pack(WORK / "tree", f"linux_{platform.machine()}", Path(wheel_directory))


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    """The source tarball, with the metadata added."""
    make("source")
    name, info = f"{NAME}.tar.gz", tarfile.TarInfo(f"{NAME}/PKG-INFO")
    info.size = len(metadata())
    with tarfile.open(WORK / "dist" / name) as source, \
            tarfile.open(Path(sdist_directory) / name, "w:gz") as sdist:
        for member in source:
            sdist.addfile(member, source.extractfile(member) if member.isfile() else None)
        sdist.addfile(info, io.BytesIO(metadata()))
    return name


if __name__ == "__main__":
    print("  WHEEL", Path(sys.argv[3]) / pack(Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3])))
