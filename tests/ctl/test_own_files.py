"""When the runtime, the log or a scratch file is out of reach, the tools name that as the cause."""
import json
import resource
import shutil

import pytest

from harness import CTL, MIB, NOBODY, need, need_root, run
from host import LINKED
from trees import findings, item

DROP = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]


def check(ctl=CTL, **how):
    return json.loads(run(ctl, "check", "--json", status=None, **how).stdout)


@pytest.fixture
def report(prefix, layer):
    need_root()
    need("setpriv")
    return lambda **how: run(prefix / "bin" / CTL.name, "run", "--report", "--backend=shm", "--",
                             *DROP, layer / LINKED.name, **how).stderr


def test_a_runtime_that_other_users_cannot_open_is_named(prefix, report):
    assert "libbig" in report() and not findings(check(prefix / "bin" / CTL.name), "other-users")
    prefix.chmod(0o700)
    text = report()
    assert f"{prefix} is closed" in text and "sudo" not in text
    [finding] = findings(check(prefix / "bin" / CTL.name), "other-users")
    assert f"{prefix} is closed" in finding["summary"]


def test_a_log_that_other_users_cannot_open_is_named(work, report):
    (work / "private").mkdir(mode=0o700)
    text = report(env={"TMPDIR": work / "private"})
    assert f"{work}/private is closed" in text and "our log" in text and "sudo" not in text


@pytest.mark.parametrize("command, status", [(["run", "--report"], 0), (["plan"], 2)])
@pytest.mark.parametrize("fault", ["full", "removed", "limit"])
def test_a_log_that_has_lost_lines_is_not_blamed_on_the_job(mount, command, status, fault):
    top = mount("tmpfs", "tmp", "size=64k")
    if fault == "full":
        (top / "filler").write_bytes(bytes(64 << 10))
    script = f'{LINKED}; rm "$HUGEPAGE_LOG"; kill -0 $$' if fault == "removed" else LINKED
    limit = 100 if fault == "limit" else resource.RLIM_INFINITY
    text = run(CTL, *command, "--", "sh", "-c", script, env={"TMPDIR": top}, status=status,
               preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))).stderr
    assert f"our log {top}/" in text and "sudo" not in text and not list(top.glob("hugepagectl*"))


def test_a_scratch_file_that_cannot_be_made_is_not_blamed_on_the_kernel():
    report = check(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (MIB, MIB)))
    assert "ulimit -f" in item(report, "scratch")["fix"] and "refused" not in json.dumps(report)


def test_scratch_directories_that_allow_no_execution_are_named():
    need_root()
    if not str(CTL).startswith(("/tmp", "/var/tmp")) and shutil.which("unshare"):
        script = "for d in /tmp /var/tmp; do mount -t tmpfs -o noexec none $d; done; $0 check"
        text = run("unshare", "-m", "sh", "-ec", script, CTL, env={"HOME": "/tmp"}, status=1).stdout
        assert "[NOK] scratch" in text and "refused" not in text
    else:
        pytest.skip("cannot hide /tmp")
