"""The Debian and RPM packages."""
from harness import BUILD, need, need_root, run
from proof import HERE, assert_marks_and_remaps, host_shell


def test_lintian_has_no_error_or_warning(debs):
    need("lintian")
    [changes] = debs.glob("*.changes")
    done = run("lintian", "--fail-on", "error,warning", changes, timeout=600)
    assert done.stdout == ""


def test_debian_packages_have_the_version_of_the_source(debs, version):
    assert {deb.name.split("_")[1] for deb in debs.glob("*.deb")} == {version}


def test_rpm_installs_beside_a_glibc_devel_that_owns_hugepageedit(make, work):
    need("rpmbuild")
    need_root()
    make("rpm")
    run("rpmbuild", "-bb", "--define", f"_topdir {work}/mock", HERE / "glibc-devel.spec")
    root = work / "root"
    install = ("rpm", "--root", root, "--install", "--nodeps", "--noscripts")
    run(*install, *work.glob("mock/RPMS/*/*.rpm"))
    run(*install, *BUILD.glob("install/dist/rpm/RPMS/*/*.rpm"))

    assert (root / "usr/bin/hugepageedit").read_text() == "theirs\n"
    assert (root / "usr/libexec/libhp/hugepageedit").samefile(root / "usr/bin/libhp-hugepageedit")
    assert (root / "usr/include/hp.h").exists()
    [preload] = root.glob("usr/lib*/libhp-preload.so")
    assert_marks_and_remaps(host_shell(root / "usr/bin"), work / "subject", work / "subject",
                            preload, editor="libhp-hugepageedit")
