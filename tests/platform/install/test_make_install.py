"""make install, uninstall and source, staged with DESTDIR."""
import shutil
import tarfile

import pytest

import borrow
from harness import ROOT, need, run
from proof import assert_marks_and_remaps, host_shell

DIRECTORIES = ["PREFIX=/opt/hp", "LIBDIR=/opt/hp/lib64"]
PROMISED = """
bin/hugepagectl bin/hugepageedit include/hp.h lib/systemd/system/libhp-pool@.service
lib64/libhp-preload.so lib64/libhp.a lib64/libhp.so lib64/libhp.so.0
lib64/pkgconfig/libhp.pc share/bash-completion/completions/hugepagectl
share/bash-completion/completions/hugepageedit share/man/man1/hugepagectl.1
share/man/man1/hugepageedit.1 share/man/man3/libhp.3 share/man/man7/libhp-preload.7
share/man/man5/libhp-profile.5 share/man/man5/libhp.conf.5 share/zsh/site-functions/_libhp
lib/systemd/system/libhp-prune.service lib/systemd/system/libhp-prune.timer
""".split()


def files_under(directory):
    return sorted(str(path.relative_to(directory)) for path in directory.rglob("*")
                  if not path.is_dir())


@pytest.fixture
def stage(make, work):
    make("install", f"DESTDIR={work}/a stage", *DIRECTORIES)
    return work / "a stage"


@pytest.fixture
def moved(stage, work):
    return shutil.move(stage / "opt/hp", work / "moved")


def test_install_puts_the_promised_files_under_the_prefix(stage):
    documents = ["LICENSE", "CHANGELOG.md", *(path.name for path in ROOT.glob("README*.md"))]
    documents += [f"{top}/{name}" for top in ("docs", "examples")
                  for name in files_under(ROOT / top)]
    expected = PROMISED + [f"share/doc/libhp/{name}" for name in documents]
    assert files_under(stage) == sorted(f"opt/hp/{name}" for name in expected)
    assert all((stage / name).stat().st_mode & 0o66 == 0o44 for name in files_under(stage))


def test_uninstall_removes_our_files_and_no_others(make, stage):
    (stage / "opt/hp/bin/other").touch()
    make("uninstall", f"DESTDIR={stage}", *DIRECTORIES)
    assert files_under(stage) == ["opt/hp/bin/other"]
    assert not (stage / "opt/hp/share/doc/libhp").exists()


def test_moved_prefix_with_its_own_libdir_marks_and_remaps(moved, work):
    assert_marks_and_remaps(host_shell(moved / "bin"), work / "subject", work / "subject",
                            moved / "lib64/libhp-preload.so")


@pytest.mark.parametrize("static", [[], ["--static"]], ids=["shared", "static"])
def test_pkg_config_gives_all_that_an_example_needs(moved, work, static):
    flags = run("pkg-config", f"--define-variable=prefix={moved}", "--cflags", "--libs", *static,
                "libhp", env={"PKG_CONFIG_PATH": moved / "lib64/pkgconfig"}).stdout.split()
    [example] = (moved / "share/doc/libhp/examples").glob("*.c")
    run("cc", *static, example, *flags, "-o", work / "example")
    needed = run("readelf", "-d", work / "example").stdout
    assert ("[libhp.so.0]" in needed) == (not static)


def test_systemd_accepts_the_unit(make, work):
    need("systemd-analyze")
    make("install", "DESTDIR=/", f"PREFIX={work}")
    unit = work / "lib/systemd/system/libhp-pool@.service"
    done = run("systemd-analyze", "verify", unit.with_name("libhp-pool@1G.service"),
               env={"MANPATH": work / "share/man"})
    assert "libhp" not in done.stdout + done.stderr


def test_hugepagectl_accepts_the_commands_of_the_unit(make, work):
    make("install", "DESTDIR=/", f"PREFIX={work}")
    lines = (work / "lib/systemd/system/libhp-pool@.service").read_text().splitlines()
    unit = dict(line.replace("%i", "8M").split("=", 1) for line in lines if line.startswith("Exec"))
    with borrow.exclusive():
        assert "nr_hugepages" in run(*unit["ExecStart"].split(), "--dry-run").stdout
        run(*unit["ExecStop"].lstrip("-").split(), "--dry-run")


def test_tarball_is_reproducible_and_holds_sources_only(make, tarball):
    first = tarball.read_bytes()
    make("source")
    assert tarball.read_bytes() == first
    with tarfile.open(tarball) as archive:
        tops = {name.split("/")[1] for name in archive.getnames()}
    assert {"Makefile", "LICENSE", "packaging", "tests"} <= tops
    assert not {"build", ".git"} & tops
