"""All processes under one `hugepagectl run` share their images, with no option and no mount."""
import json
import os
import resource
import select
import shutil
import signal
import sys
import time

import pytest

import live
import seccomp
import smaps
from harness import CTL, MIB, NOBODY, as_user, need_root, need_shm, run, wait_until
from host import AREA, BIG, HOST, INJECT, LINKED, MIDDLE, OTHER, reasons, records
from jobs import (FIRST_PLACE, NR_PLACES, Job, copies, environment_of, has_ended,
                  huge_shared_memory, need_job_cache)
from namespace import private_dev_shm
from sparse import code_library

OLD_KERNEL = seccomp.without_collapse()


@pytest.fixture(params=["memfd", "tmpfs"])
def kernel(request):
    """Arguments for Popen. With them MADV_COLLAPSE works or fails, and so picks the cache."""
    if request.param == "memfd":
        need_shm()
        return {}
    need_job_cache()
    return seccomp.under(OLD_KERNEL)


@pytest.fixture
def job(kernel, start):
    return Job(start, **kernel)


@pytest.fixture
def users_job(kernel, work, prefix, start):
    """A job of nobody's, and a library that it can read."""
    need_root()
    shutil.copy(BIG, work)
    return Job(start, ctl=prefix / "bin" / CTL.name, program=shutil.copy(HOST, work), **kernel,
               **as_user(NOBODY))


@pytest.fixture
def history(turn):
    """This test's own /dev/shm."""
    need_root()
    with private_dev_shm() as path:
        yield path


def is_shared(host, name="libbig"):
    return records(host.stderr(), name)[-1]["shared"] == "yes"


def assert_one_copy(hosts, before):
    image, = {tuple(copies(each.pid).items()) for each in hosts}
    assert sum(size for _, size in image) == huge_shared_memory() - before >= AREA
    assert all(is_shared(each) and each.do("call", MIDDLE) == "1080" for each in hosts)


def assert_private(host, reason):
    assert reasons(host.stderr()) == [reason] and not is_shared(host)
    assert sum(copies(host.pid).values()) >= AREA and host.do("call", MIDDLE) == "1080"


def test_processes_that_start_together_have_one_copy_without_root(users_job, work):
    before, hosts = huge_shared_memory(), [users_job.add() for _ in range(9)]
    for each in hosts:
        each.send("open", work / BIG.name)
    assert all(each.receive().startswith("ok") for each in hosts)
    assert_one_copy(hosts, before)


def test_an_image_waits_for_the_next_process(job):
    first = job.add().open()
    image = copies(first.pid)
    first.finish()
    assert copies(job.add().open().pid) == image != {}


def test_two_jobs_share_nothing(kernel, start):
    before, jobs = huge_shared_memory(), [Job(start, **kernel) for _ in range(2)]
    sizes = [sum(copies(each.leader.open().pid).values()) for each in jobs]
    assert huge_shared_memory() - before == sum(sizes) >= 2 * AREA


def test_a_run_inside_a_job_joins_it(job):
    before = huge_shared_memory()
    assert_one_copy([job.leader.open(), job.add(CTL, "run", "--backend=shm", "--", HOST).open()],
                    before)


# Starts two programs with no descriptors but the first three, and tells what it has itself.
PARENT = """
import json, os, signal, subprocess, sys
descriptors = os.listdir("/proc/self/fd")
hosts = [subprocess.Popen(sys.argv[1], stdin=-1, stdout=-1, text=True) for _ in range(2)]
for each in hosts:
    print("open", sys.argv[2], sep="\\t", file=each.stdin, flush=True)
    each.stdout.readline(), each.stdout.readline()
smaps = [open(f"/proc/{each.pid}/smaps").read() for each in hosts]
for each in hosts:
    each.communicate()
try:
    child = os.wait()
except ChildProcessError:
    child = None
print(json.dumps([os.getpid(), descriptors, child, smaps]))
"""
SUBREAPER = [sys.executable, "-c", "import ctypes, os, sys; ctypes.CDLL(None).prctl(36, 1);"
             "os.execvp(sys.argv[1], sys.argv[1:])"]
PID_1 = ["unshare", "--pid", "--fork", "--mount-proc"]


@pytest.mark.parametrize("launcher", [[], SUBREAPER, PID_1], ids=["plain", "subreaper", "pid-1"])
def test_the_job_sees_no_child_and_no_descriptor(kernel, launcher):
    if launcher is PID_1:
        need_root()
    command = [sys.executable, "-c", PARENT, HOST, BIG]
    plain, ours = (json.loads(run(*launcher, *words, *command, **kernel).stdout)
                   for words in ([], [CTL, "run", "--backend=shm", "--"]))
    assert (ours[0] == 1) == (launcher is PID_1) and ours[1:3] == plain[1:3]
    images = [[(each.path, each.inode) for each in smaps.parse(text) if each.huge_bytes("shm")]
              for text in ours[3]]
    assert images[0] == images[1] and "libhp-job" in images[0][0][0]


# As strace does, with __WALL. Its child outlasts a sweep of the holder, and then needs the cache.
WAITS_FOR_ALL = """
import ctypes, os, sys, threading, time
def wait_for_all():
    try:
        while True:
            os.waitpid(-1, 0x40000000)
    except ChildProcessError:
        print("all have ended")
if not os.fork():
    time.sleep(6)
    ctypes.CDLL(sys.argv[1])
    print(open("/proc/self/smaps").read(), end="", flush=True)
    os._exit(0)
wait_for_all() if sys.argv[2] == "main" else threading.Thread(target=wait_for_all).start()
"""


@pytest.mark.parametrize("thread", ["main", "other"])
def test_a_pid_1_that_waits_for_every_child_shares_and_ends(thread):
    need_root()
    need_shm()
    done = run(*PID_1, "--kill-child", CTL, "run", "--backend=shm", "--", sys.executable, "-c",
               WAITS_FOR_ALL, BIG, thread, env={"HUGEPAGE_LOG": "stderr"})
    assert records(done.stderr, "libbig")[-1]["shared"] == "yes"
    assert done.stdout.endswith("all have ended\n")
    mappings = smaps.parse(done.stdout.removesuffix("all have ended\n"))
    assert smaps.huge_bytes([each for each in mappings if "libhp-job" in each.path], "shm") >= AREA


def test_the_holder_keeps_no_pipe_and_no_directory_of_the_jobs(kernel, work, start):
    """Slurm, ssh and $(...) wait until the last writer has closed the pipe."""
    reader, writer = os.pipe()
    job = Job(start, "--backend=shm", "--", "bash", "-c", f'exec "$1" {writer}>&-',
              pass_fds=[writer], cwd=work, **kernel)
    os.close(writer)
    with open(reader) as pipe:
        assert select.select([pipe], [], [], 0)[0] and pipe.read() == ""
    assert os.readlink(f"/proc/{job.holder}/cwd") == "/" and os.getsid(job.holder) == job.holder
    assert open(f"/proc/{job.holder}/cmdline").read().rstrip("\0") == "libhp-holder"


@pytest.mark.parametrize("end", ["exit", "kill", "no-pidfd"])
def test_nothing_stays_after_the_job(kernel, history, start, end):
    if end == "no-pidfd":
        kernel = seccomp.under(seccomp.refusing("pidfd_open"), *[OLD_KERNEL] * bool(kernel))
    before, job = huge_shared_memory(), Job(start, **kernel)
    assert is_shared(job.leader.open())
    job.leader.finish() if end == "exit" else job.leader.kill()
    wait_until(lambda: has_ended(job.holder) and huge_shared_memory() == before)
    assert [each.name for each in history.rglob("*") if each.is_file()] == ["history-1"]


def test_the_holder_outlasts_the_signals_that_go_to_every_process(job):
    for number in (signal.SIGUSR1, signal.SIGHUP, signal.SIGINT, signal.SIGTSTP):
        os.kill(job.holder, number)
    assert is_shared(job.add().open())


def test_a_stopped_holder_keeps_nobody_waiting(job):
    os.kill(job.holder, signal.SIGSTOP)
    try:
        before = huge_shared_memory()
        assert_one_copy([job.add().open() for _ in range(2)], before)
    finally:
        os.kill(job.holder, signal.SIGCONT)


@pytest.mark.parametrize("victim", ["holder", "leader"])
def test_a_process_that_outlives_the_cache_keeps_its_code(job, kernel, victim):
    daemon = job.add().open()
    image, total = copies(daemon.pid), daemon.do("sum")
    os.kill(job.holder if victim == "holder" else job.leader.pid, signal.SIGKILL)
    wait_until(lambda: has_ended(job.holder))
    assert daemon.do("sum") == total and copies(daemon.pid) == image != {}
    late = job.add().open()
    if kernel:
        assert reasons(late.stderr()) == ["shm-unsupported"] and late.do("sum") == total
    else:
        assert_private(late, "no-job-cache")


def test_a_process_that_got_the_holders_pid_is_left_alone(start, work):
    need_shm()
    job = Job(start)
    with open(work / "precious", "w+") as file:
        print("data", file=file, flush=True)
        other = start("bash", "-c", f'exec 3<>"$0" 4<>"$0"; exec {HOST}', file.name)
    job.env["LIBHP_JOB"] = job.env["LIBHP_JOB"].replace(f":{job.holder}:", f":{other.pid}:")
    assert_private(job.add().open(), "no-job-cache")
    assert (work / "precious").read_text() == "data\n"


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP], ids=lambda each: each.name)
def test_a_filler_that_is_killed_or_stopped_holds_nobody_up(job, work, number):
    library, before = code_library(work / "liblarge.so", 32, value=7), huge_shared_memory()
    # Each try uses a file of its own, until one is hit in the middle.
    for _ in range(100):
        filler = job.add()
        filler.send("open", library.path)
        while huge_shared_memory() == before:
            pass
        filler.process.send_signal(number)
        if not records(filler.stderr(), "liblarge") and huge_shared_memory() - before < 64 * MIB:
            break
        filler.kill()
        library.path.unlink()
        library, before = code_library(library.path, 32, value=7), huge_shared_memory()
    else:
        raise AssertionError("no filler was hit in the middle")
    host = job.add().open(library.path)
    assert library.call(host) == 7 and sum(copies(host.pid).values()) == 64 * MIB
    assert is_shared(host, "liblarge")
    if number == signal.SIGKILL:
        assert huge_shared_memory() - before <= 64 * MIB
    else:
        filler.process.send_signal(signal.SIGCONT)
        assert filler.receive().startswith("ok") and library.call(filler) == 7


def test_a_process_that_changes_its_user_gets_a_private_copy(work, start):
    need_root()
    need_shm()
    job, library = Job(start), shutil.copy(BIG, work)
    job.leader.open(library)
    host = job.add()
    assert host.do("setuid", NOBODY) == "ok"
    assert_private(host.open(library), "no-job-cache")


def test_root_runs_no_code_from_a_users_cache(users_job, work, start):
    users_job.leader.open(work / BIG.name)
    host = start(env=users_job.env).open(work / BIG.name)
    assert not is_shared(host) and not set(copies(host.pid)) & set(copies(users_job.leader.pid))


def test_another_user_cannot_open_an_image(users_job, work):
    users_job.leader.open(work / BIG.name)
    image, = users_job.files()
    assert image.stat().st_mode & 0o077 == 0
    assert "Permission denied" in run("cat", image, status=1, env={"LC_ALL": "C"},
                                      **as_user(NOBODY - 1)).stderr


def test_a_library_that_is_rebuilt_never_runs_old_code(job, work):
    for value in range(1, 6):
        library = code_library(work / "lib.so", 2, value=value, build_id=False)
        host = job.add().open(library.path)
        assert library.call(host) == value and is_shared(host, "lib.so")
        host.finish()


def test_many_libraries_stay_under_the_cap_and_those_in_use_stay_whole(kernel, work, start):
    job, before = Job(start, env={"HUGEPAGE_CACHE_MAX": "24M"}, **kernel), huge_shared_memory()
    total = job.leader.open().do("sum")
    for value in range(12):
        library = code_library(work / f"lib{value}.so", 2, value=value)
        host = job.add().open(library.path)
        assert library.call(host) == value and is_shared(host, library.path.name)
        assert huge_shared_memory() - before <= 24 * MIB
        host.finish()
    assert job.leader.do("sum") == total and is_shared(job.leader)


def test_an_image_that_only_a_forked_child_maps_is_in_use(kernel, work, start):
    job = Job(start, env={"HUGEPAGE_CACHE_MAX": "10M"}, **kernel)
    child = job.add(sys.executable, "-c", """if 1:
        import ctypes, os, sys
        library = ctypes.CDLL(sys.argv[1])
        if os.fork():
            os._exit(0)
        library.big_area.restype = ctypes.c_void_p
        for _ in range(2):
            print(hash(ctypes.string_at(library.big_area(b"code"), 10 << 20)), flush=True)
            input()""", BIG)
    child.process.wait()
    assert reasons(job.add().open(OTHER).stderr(), "libother") == ["cache-full"]
    assert child.do("again") == child.greeting
    # Its pages are free only when it has ended.
    child.send()
    child.process.stdout.read()


def test_more_libraries_than_places_reuse_them_or_get_private_copies(work, start):
    need_shm()
    if os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") < 20 * NR_PLACES * 2 * MIB:
        pytest.skip("so many images would take over a sixteenth of this machine's memory")
    job = Job(start)
    libraries = [code_library(work / f"lib{value}.so", 1, value=value)
                 for value in range(NR_PLACES + 2)]
    first = job.add()
    wait_until(lambda: os.path.islink(f"/proc/{job.holder}/fd/{FIRST_PLACE + NR_PLACES - 1}"))
    for each in libraries[:-1]:
        first.open(each.path)
    assert [line["reason"] for line in records(first.stderr(), "/lib", "code")
            if int(line["huge"])].count(["cache-full"]) == 1
    assert [each.call(first) for each in libraries[:-1]] == [*range(NR_PLACES + 1)]
    first.finish()
    last = job.add().open(libraries[-1].path)
    assert is_shared(last, libraries[-1].path.name) and libraries[-1].call(last) == NR_PLACES + 1


def test_the_holder_frees_an_image_that_was_idle_for_a_minute(job):
    job.leader.open()
    job.add().open(OTHER).finish()
    for image in job.files():
        os.utime(image, (time.time() - 61,) * 2)
    wait_until(lambda: len(job.files()) == 1)
    assert job.leader.do("call", MIDDLE) == "1080"
    assert [image.stat().st_size for image in job.files()] == [*copies(job.leader.pid).values()]


def test_a_file_that_cannot_be_shared_gets_a_private_copy(job, mount):
    assert_private(job.add().open(shutil.copy(BIG, mount("tmpfs", "files"))), "unproven-file")


@pytest.mark.parametrize("limit, value", [(resource.RLIMIT_FSIZE, 0), (resource.RLIMIT_NOFILE, 12)])
def test_the_job_runs_under_tight_limits(limit, value):
    done = run(CTL, "run", "--backend=shm", "--", LINKED, input=f"call\t{MIDDLE}\n",
               preexec_fn=lambda: resource.setrlimit(limit, (value, value)))
    assert done.stdout == "errno 0\n1080\n"


def test_run_starts_no_init_in_a_new_pid_namespace():
    need_root()
    done = run("unshare", "--pid", CTL, "run", "--", "sh", "-c", "sh -c 'echo $$'; :")
    assert done.stdout == "1\n"


def test_a_named_cache_keeps_its_meaning(mount, start):
    need_shm()
    cache = mount("tmpfs", "cache")
    host = start(CTL, "run", "--backend=shm", "--", HOST, env={"HUGEPAGE_CACHE": cache}).open()
    assert "LIBHP_JOB" not in environment_of(host.pid)
    assert [path.startswith(str(cache)) for path, _ in copies(host.pid)] == [True]


def test_without_user_namespaces_an_old_kernel_is_told_of_copy_and_the_pool():
    old = seccomp.under(OLD_KERNEL, seccomp.refusing("unshare"))
    done = run(CTL, "run", "--backend=shm", "--", LINKED, env={"HUGEPAGE_LOG": "stderr"}, **old)
    assert reasons(done.stderr) == ["shm-unsupported"]
    for line in (done.stderr.splitlines()[0], records(done.stderr)[0]["line"]):
        assert "add copy to" in line and "pool reserve" in line


def test_run_and_check_find_nothing_wrong_with_an_old_kernel_that_has_them(kernel):
    assert run(CTL, "run", "--backend=shm", "--", LINKED, **kernel).stderr == ""
    items = json.loads(run(CTL, "check", "--json", **kernel).stdout)["items"]
    assert ["on a huge page" in item["summary"] for item in items
            if item["name"] == "trial-shm"] == [True]


def test_status_and_detach_understand_it(job):
    first, second = job.leader.open(), job.add().open()
    status = json.loads(run(CTL, "status", "--json", "--require=100", first.pid).stdout)
    assert [(file["backend"], file["shared"]) for file in status["processes"][0]["files"]
            if file["path"] == str(BIG)] == [("shm", True)]
    live.detach(first.pid)
    assert not copies(first.pid) and copies(second.pid)
    assert first.do("sum") == second.do("sum")


def test_the_report_calls_it_shared(kernel):
    report = run(CTL, "run", "--backend=shm", "--report", "--", HOST, input=f"open\t{BIG}\n",
                 **kernel).stderr
    assert "shm shared" in report and "warnings" not in report


def test_bench_gives_each_run_a_cache_of_its_own(work):
    need_shm()
    (work / "input").write_text(f"open\t{BIG}\n")
    with open(work / "input") as file:
        run(CTL, "bench", "-n6", "--backend=shm", "--", "sh", "-c",
            f'echo "$LIBHP_JOB" >> {work}/jobs; exec {HOST}', stdin=file, status=None,
            env={"HUGEPAGE_LOG": work / "log"})
    names = (work / "jobs").read_text().split()
    assert len(set(names)) == len(names) == 7
    assert [line["shared"] for line in records((work / "log").read_text())] == ["yes"] * 7
    assert all(has_ended(int(name.split(":")[2])) for name in names)


def test_once_no_huge_page_is_free_the_job_asks_for_no_more(start):
    need_shm()
    job = Job(start)
    assert job.leader.open().huge("shm") >= AREA
    failing = start(env={**job.env, "LD_PRELOAD": INJECT, "FAIL_COLLAPSE": 1}).open(OTHER)
    later = job.add().open(OTHER).open()
    for host in (failing, later):
        assert reasons(host.stderr(), "libother") == ["shm-short"]
    assert copies(later.pid) == copies(job.leader.pid)
    assert Job(start).leader.open(OTHER).huge("shm") >= AREA


def test_the_switch_that_turns_everything_off_holds_under_run(start):
    need_shm()
    host = start(CTL, "run", "--backend=shm", "--", LINKED, env={"LD_HUGEPAGE_LIB": 0})
    assert host.huge("shm") == 0 and "LIBHP_JOB" not in environment_of(host.pid)


def test_the_variable_for_data_holds_under_run(start):
    for value, moves in (("thp", True), (None, False)):
        host = start(CTL, "run", "--", LINKED, env={"HUGEPAGE_DATA": value})
        assert (host.huge("copy", "rw-p") >= AREA) == moves
