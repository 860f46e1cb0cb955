"""The tarball and the wheel, for a user without root on a bare root file system with glibc 2.28."""
import re
import shlex
import shutil
import sys
import tarfile

import pytest

import borrow
from harness import ROOT, TIMEOUT, blocks, need, run
from live import cache_in_small_pages
from proof import assert_has_trained, build_subject

WHEEL, TARBALL, RUN, MEASURE, *_ = blocks("README.md")
UNPACK = TARBALL.splitlines()[0]


@pytest.fixture
def home(ready, work):
    build_subject(work / "home")
    for file in (ready.tarball, ready.wheel):
        shutil.copy(file, work / "home")
    return work / "home"


def test_the_root_has_the_oldest_glibc(bare, home):
    assert bare.shell(home, "python -c 'import platform; print(*platform.libc_ver())'"
                      ).stdout == "glibc 2.28\n"


@pytest.mark.parametrize("install", [
    WHEEL, f"python -m venv env; . env/bin/activate; {WHEEL}",
    f"python -m venv 'my env'; . 'my env/bin/activate'; {WHEEL}",
    "pip install --user libhp-*.whl; PATH=$HOME/.local/bin:$PATH", TARBALL,
    "pip install --target place libhp-*.whl; PATH=$PWD/place/bin:$PATH",
], ids=["conda", "venv", "venv with a space", "user", "tarball", "target"])
def test_the_first_screen_of_the_readme_puts_a_job_on_huge_pages(bare, home, install):
    assert "hugepagectl:" not in bare.shell(home, f"{install}\n{RUN}").stderr
    assert_has_trained(home)


def test_the_first_screen_also_measures_the_gain(bare, home):
    (home / "steps").write_text("100000000")
    cache_in_small_pages(home / "libsubject.so")
    done = bare.shell(home, TARBALL + MEASURE.replace("--live", "--live --seconds 5"), status=None)
    assert done.returncode in (0, 1) and "Verdict:" in done.stdout and done.stderr.count("\n") == 1


@pytest.mark.parametrize("place", ["plain", "a b", "a:b", "$LIB", "作业"])
def test_the_tarball_runs_from_wherever_it_is_unpacked(bare, home, place):
    bare.shell(home, f"{UNPACK}; mv libhp {shlex.quote(place)}; {shlex.quote(place)}/bin/{RUN}")
    assert_has_trained(home)


def test_the_documented_preload_path_needs_no_tool(bare, home, work):
    [path] = set(re.findall(r"LD_PRELOAD=/opt/(\S+\.so)", (ROOT / "README.md").read_text()))
    with borrow.exclusive(), borrow.pool(work / "huge", 0):  # The variable takes free pool pages.
        bare.shell(home, f"{UNPACK}; LD_PRELOAD=/home/{path} LD_HUGEPAGE_LIB=1 python train.py")
    assert_has_trained(home)


def test_the_tools_work_with_their_own_libraries_whatever_the_library_path_has(bare, home):
    for name in ("libelf.so.1", "libjansson.so.4", "libinih.so.1", "libz.so.1"):
        (home / name).write_text("not a library")
    done = bare.shell(home, TARBALL + """export LD_LIBRARY_PATH=/home
        hugepageedit -x libsubject.so
        hugepagectl dump --rules libhp/share/doc/libhp/examples/training-rules.ini libsubject.so""")
    assert '"glibc":"2.28"' in done.stdout.replace(" ", "") and re.search(r'"marked": ?\[\d',
                                                                          done.stdout)


def test_the_job_gets_no_variable_that_leads_to_the_bundled_libraries(bare, home):
    before, after = bare.shell(home, f"{TARBALL} env; echo; hugepagectl run -- env"
                               ).stdout.split("\n\n")
    added = set(after.splitlines()) - set(before.splitlines())
    assert {line for line in added if not line.startswith(("HUGEPAGE_", "LIBHP_JOB="))} == {
        "LD_PRELOAD=/home/libhp/lib/libhp-preload.so"}


def test_pip_installs_native_programs_and_no_library_that_others_could_find_and_undoes_it(bare,
                                                                                          home):
    listing = "find /opt/conda ! -type d ! -name '*.pyc' | sort"
    bare.shell(home, f"""{listing} >before; {WHEEL} {listing} >during
        cp /opt/conda/bin/hugepagectl .; pip uninstall -y libhp; {listing} >after""")
    before, during, after = (set((home / name).read_text().splitlines())
                             for name in ("before", "during", "after"))
    assert (home / "hugepagectl").read_bytes().startswith(b"\x7fELF") and after == before
    assert [name for name in during - before if re.fullmatch("/opt/conda/lib/[^/]*", name)] == [
        "/opt/conda/lib/libhp-preload.so"]


def test_auditwheel_accepts_the_tag(bare, home):
    text = " ".join(bare.shell(home, "auditwheel show libhp-*.whl").stdout.split())
    assert int(re.search(r'following platform tag: "manylinux_2_(\d+)_', text)[1]) <= 28


def test_each_bundled_library_has_its_licence_and_the_version_of_its_source(ready):
    with tarfile.open(ready.tarball) as archive:
        def text(name):
            return archive.extractfile(f"libhp/share/doc/libhp/licenses/{name}").read().decode()

        packages = dict(re.findall(r"^(\S+) +(\S+) +apt-get source \S+=\d\S+$", text("README"),
                                   re.M))
        assert set(packages) == {name.split("/")[-1] for name in archive.getnames()
                                 if "/libhp-tools/" in name}
        assert all("copyright" in text(package).lower() for package in packages.values())
        assert "LESSER GENERAL PUBLIC" in text("LGPL-3") and "Version 3" in text("GPL-3")


def test_both_files_are_reproducible(make, ready):
    before = ready.tarball.read_bytes(), ready.wheel.read_bytes()
    make("dist", "wheel")
    assert (ready.tarball.read_bytes(), ready.wheel.read_bytes()) == before


def test_pip_builds_from_a_git_url(work):
    need("git")
    if not (ROOT / ".git").exists():
        pytest.skip("this tree is not a git checkout")
    build_subject(work / "job")
    run(sys.executable, "-m", "venv", work / "env")
    run(work / "env/bin/pip", "install", "--no-index", "--no-cache-dir", f"git+{ROOT.as_uri()}",
        env={"MAKEFLAGS": None}, timeout=10 * TIMEOUT)
    run("sh", "-ec", f". ../env/bin/activate; {RUN}", cwd=work / "job")
    assert_has_trained(work / "job")
