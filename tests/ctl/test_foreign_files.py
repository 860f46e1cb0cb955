"""No command deletes a file that libhp has not made."""
import shutil
from pathlib import Path

from harness import CTL, HUGE, run
from host import AREA, BIG, HOST, OTHER
from live import detach
from namespace import private_run

IMAGE = "v3s-" + "0123456789abcdef" * 2
NEAR_MISSES = ["values.csv", "m-1.log", "v3-notes", IMAGE[:-1], IMAGE + "0", IMAGE + ".txt",
               IMAGE.upper(), "values.csv@label", IMAGE + ".txt@label"]


def plant(top, has_symlinks=True):
    """Files with other names in our directory, and files with our names in other directories."""
    paths = [top / "libhp-0" / name for name in NEAR_MISSES]
    paths += [top / directory / name for name in (IMAGE, f"{IMAGE}@label", "values.csv")
              for directory in ("libhp-results", "libhp-0x", "libhp-", "libhp-all2")]
    for path in paths:
        path.parent.mkdir(mode=0o700, exist_ok=True)
        with open(path, "w") as file:
            file.truncate(HUGE)
    if has_symlinks:
        (top / "libhp-7").symlink_to("libhp-results")
        (top / "libhp-0" / IMAGE).symlink_to("values.csv")
    (top / "libhp-0" / f"{IMAGE}.so").mkdir()
    (top / "libhp-8").mkdir()
    return set(top.rglob("*"))


def test_prune_removes_our_image_and_its_label_and_nothing_else(dev_shm, mount, start):
    top = mount("tmpfs", "cache")
    foreign, env = plant(top), {"HUGEPAGE_CACHE": top}
    host = start(CTL, "run", "--backend=shm", "--", HOST, env=env).open()
    assert host.huge("shm") >= AREA and len(set(top.rglob("*")) - foreign) == 2
    host.kill()
    run(CTL, "cache", "prune", env=env)
    assert set(top.rglob("*")) == foreign


def test_detach_leaves_libraries_that_lie_in_a_directory_like_ours(dev_shm, mount, start):
    top = mount("tmpfs", "cache")
    plant(top)
    libraries = [shutil.copy(OTHER, top / name)
                 for name in ("libhp-results/vendor.so", f"libhp-results/{IMAGE}.so",
                              "libhp-0/vendor.so")]
    foreign = set(top.rglob("*"))
    host = start(CTL, "run", "--backend=shm", "--only=libbig*", "--", HOST,
                 env={"HUGEPAGE_CACHE": top}).open(BIG)
    for library in libraries:
        host.open(library)
    assert host.huge("shm") >= AREA
    detach(host.pid)
    assert host.huge("shm") == 0 and set(top.rglob("*")) == foreign


def test_release_leaves_the_files_on_a_mount_that_it_did_not_make(pool):
    with private_run():
        top = Path("/run/libhp/cache")
        top.mkdir(parents=True)
        run("mount", "--bind", pool.mount, top)
        foreign = plant(top, has_symlinks=False)
        run(CTL, "pool", "reserve", "16M")
        try:
            run(CTL, "cache", "warm", BIG)
            assert list(top.glob("libhp-*/v3-*@*"))
        finally:
            run(CTL, "pool", "release")
        assert set(top.rglob("*")) - {top / "libhp-all"} == foreign
        run("umount", top)
