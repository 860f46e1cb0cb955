"""Whatever the process does meanwhile, and whatever becomes of us, it runs on correctly."""
import ctypes
import itertools
import os
import shutil
import signal
import subprocess
import sys
import threading
import time

import pytest

import live
import seccomp
from harness import CTL, NOBODY, as_user, environment, need, need_root, run, wait_until
from host import AREA, BIG, OTHER
from live import IS_EMULATED, LONG_PAUSES, NO_ERRORS, UNDER_STRACE, attach, detach, start_selfcheck

pytestmark = pytest.mark.usefixtures("small_code")
NR_ROUNDS = 2 if IS_EMULATED else 8
BACKENDS = pytest.mark.parametrize("backend", ["pool", "shm"])
PTRACE_SEIZE, PR_SET_DISPATCH, MADV_GUARD_INSTALL = 0x4206, 59, 102


def attach_and_detach(pid, pool, backend="pool", **how):
    attach(pid, pool=pool, backend=backend, **how)
    assert live.moved_bytes(pid) >= AREA
    detach(pid, **how)
    assert live.moved_bytes(pid) == 0


@pytest.mark.parametrize("modes", ["epoll read sigwait nap epoll compute", "compute", "read",
                                   "epoll", "nap", "deep"])
def test_calls_restart_and_registers_are_kept(pool, start, modes):
    host = start_selfcheck(start, *modes.split())
    wait_until(lambda: live.thread_fields(host.pid, "State").count("R") <= modes.count("com"))
    for round in range(NR_ROUNDS):
        attach_and_detach(host.pid, pool, ["pool", "shm"][round % 2])
    assert host.do() == NO_ERRORS and set(live.thread_fields(host.pid, "TracerPid")) == {"0"}


def test_a_sleep_ends_although_it_is_interrupted_more_often_than_it_lasts(pool, start):
    host = start_selfcheck(start, "sleep")
    host.send()
    answers = []
    listener = threading.Thread(target=lambda: answers.append(host.receive()))
    listener.start()
    while listener.is_alive():
        attach_and_detach(host.pid, pool)
    assert answers == [NO_ERRORS]


@pytest.mark.parametrize("modes", ["compute", "read read compute"])
def test_every_signal_arrives_with_its_value(pool, start, modes):
    host, sent, is_done = start_selfcheck(start, *modes.split()), [], threading.Event()

    def send():
        sigqueue = ctypes.CDLL(None).sigqueue
        while not is_done.wait(0.01 if IS_EMULATED else 0.0002):
            if sigqueue(host.pid, int(signal.SIGRTMIN), ctypes.c_long(len(sent) % 7)) == 0:
                sent.append(len(sent) % 7)

    sender = threading.Thread(target=send)
    sender.start()
    try:
        for _ in range(NR_ROUNDS):
            attach_and_detach(host.pid, pool)
    finally:
        is_done.set()
        sender.join()
    expected = f"wrong=0 interrupted=0 signals={len(sent)} values={sum(sent)}"
    wait_until(lambda: f"signals={len(sent)} " in host.do())
    assert host.do() == expected


def test_a_stopped_process_stays_stopped(pool, start):
    host = start_selfcheck(start, "read", "compute")
    os.kill(host.pid, signal.SIGSTOP)
    os.waitpid(host.pid, os.WUNTRACED)
    attach_and_detach(host.pid, pool)
    wait_until(lambda: set(live.thread_fields(host.pid, "State")) == {"T"})
    os.kill(host.pid, signal.SIGCONT)
    assert host.do() == NO_ERRORS


@BACKENDS
@pytest.mark.parametrize("modes", ["read churn threads fork", "read churn", "read exec", "exec"])
def test_it_may_load_unload_fork_and_exec_meanwhile(pool, start, modes, backend):
    host, nr_moved = start_selfcheck(start, *modes.split()), 0
    for round in itertools.count():
        if round >= 3 * NR_ROUNDS and (nr_moved or IS_EMULATED):
            break
        reports = attach(host.pid, "--tree", pool=pool, backend=backend, status=None)
        nr_moved += sum(file["huge_bytes"] > 0 for each in reports for file in each["files"])
        back = detach(host.pid, "--tree", status=None)
        reports += back
        assert {each["refusal"] for each in reports} <= {None, "gone"}
        assert "exec" in modes or not any("modified" in file["reasons"]
                                          for file in reports[0]["files"] + back[0]["files"])
        assert host.process.poll() is None and round < 300
    assert "exec" in modes or host.do() == NO_ERRORS
    wait_until(lambda: run(CTL, "cache", "prune", env=pool.env) and pool.used() == 0)


def test_it_may_be_killed_meanwhile_and_its_parent_hears_of_that(pool, start):
    for round in range(3 * NR_ROUNDS):
        host = start_selfcheck(start, "read", "compute", "nap")
        killer = threading.Timer(round / 1000, host.process.kill)
        killer.start()
        done = run(CTL, "attach", LONG_PAUSES, "--backend=pool", host.pid, env=pool.env,
                   status=None)
        killer.join()
        assert host.process.wait() == -signal.SIGKILL
        assert done.returncode in (0, 1) or "has ended" in done.stderr


def test_one_that_is_killed_in_a_pause_is_not_called_stuck(pool, work, start):
    """strace makes the pause long, and much memory makes the process slow to die."""
    need("strace")
    script = f"import ctypes; ctypes.CDLL('{BIG}'); data = b'x' * 2**28; print(flush=True); input()"
    for round in range(NR_ROUNDS):
        host = start(sys.executable, "-c", script)
        with subprocess.Popen(["strace", "-f", "-o", work / "trace", "-e", "trace=ptrace", "-e",
                               "inject=ptrace:delay_enter=1000", CTL, "attach", LONG_PAUSES,
                               "--backend=shm", str(host.pid)], text=True, stderr=subprocess.PIPE,
                              env=environment({**pool.env, **UNDER_STRACE})) as tool:
            while tool.poll() is None and live.thread_fields(host.pid, "TracerPid") == ["0"]:
                pass
            time.sleep(0.02 + round / 300)
            host.process.kill()
            errors = tool.stderr.read()
        assert tool.returncode in (0, 1) or "has ended" in errors


def kill_at_each_step(pool, work, command, before_each, stride):
    """The tracer gets SIGKILL at its first ptrace call, then at its second, and so on."""
    need("strace")
    for step in itertools.count(1, stride * (7 if IS_EMULATED else 1)):
        before_each()
        done = run("strace", "-f", "-o", work / "trace", "-e", "trace=ptrace", "-e",
                   f"inject=ptrace:signal=KILL:when={step}", CTL, *command, LONG_PAUSES,
                   env={**pool.env, **UNDER_STRACE}, status=None)
        if "killed by SIGKILL" not in (work / "trace").read_text():
            assert done.returncode == 0 and step > 30, done.stderr
            return
        yield


@pytest.mark.parametrize("mode, action", [
    ("compute", "pool"), ("read", "pool"), ("compute", "shm"), ("read", "detach"),
    ("compute", "detach-edges")])
def test_sigkill_at_any_step_leaves_it_running_correctly(pool, work, start, mode, action):
    """Edges take five such pauses, so there it is every fifth step."""
    host = start_selfcheck(start, mode, library=shutil.copy(BIG, work))
    is_detach, has_edges = "detach" in action, "edges" in action

    def prepare():
        if is_detach:
            attach(host.pid, *["--edges"] * has_edges, pool=pool)
        elif live.moved_bytes(host.pid):
            detach(host.pid)

    command = ["detach"] if is_detach else ["attach", f"--backend={action}"]
    for _ in kill_at_each_step(pool, work, [*command, host.pid], prepare, 1 + 4 * has_edges):
        assert host.do() == NO_ERRORS
    assert host.do() == NO_ERRORS and (live.moved_bytes(host.pid) == 0) == is_detach


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_killing_the_command_leaves_no_descriptor_behind(pool, start, number):
    host = start_selfcheck(start, "read", "compute")
    wait_until(lambda: len(host.descriptors()) == 5)
    for round in range(3 * NR_ROUNDS):
        with subprocess.Popen([CTL, "attach", LONG_PAUSES, "--backend=pool", str(host.pid)],
                              env=environment(pool.env), stdout=subprocess.PIPE,
                              start_new_session=True) as tool:
            time.sleep(round / 1000)
            (os.killpg if number == signal.SIGINT else os.kill)(tool.pid, number)
            tool.stdout.read()
        assert host.do() == NO_ERRORS and len(host.descriptors()) == 5
        detach(host.pid)


def assert_refused(host, pool, word, remedy, **how):
    report = attach(host.pid, pool=pool, status=2, **how)
    assert report["refusal"] == word and remedy in report["stderr"]
    assert live.moved_bytes(host.pid) == 0 and host.process.poll() is None


def test_a_traced_process_is_refused_before_any_page_is_spent(pool, start):
    host = start_selfcheck(start, "read")
    script = (f"import ctypes; print(ctypes.CDLL(None).ptrace({PTRACE_SEIZE}, {host.pid}, 0, 0), "
              "flush=True); input()")
    tracer = start(sys.executable, "-c", script)
    try:
        assert tracer.greeting == "0"
        assert_refused(host, pool, "traced", "end that one first")
    finally:
        tracer.kill()
    assert pool.used() == 0 and host.do() == NO_ERRORS


@pytest.mark.parametrize("call", ["socketpair", "recvmsg", "rt_sigreturn"])
def test_a_filter_that_would_kill_is_refused_and_the_call_is_named(pool, work, start, call):
    host = start().open()
    (work / "filter").write_bytes(seccomp.killing(call))
    host.do("filter", work / "filter")
    before = host.descriptors()
    assert_refused(host, pool, "seccomp", f"the call is {call}")
    assert host.do("dladdr") == "big_call_back" and host.descriptors() == before


def test_a_service_under_systemd_s_filter_is_attached_and_detached(pool, start):
    host = start_selfcheck(start, "read",
                           **seccomp.under(seccomp.allowing(seccomp.expand("@system-service"))))
    for backend in ("pool", "shm"):
        attach_and_detach(host.pid, pool, backend)
    assert host.do() == NO_ERRORS


def test_a_filter_that_we_may_not_read_is_refused(pool, work, prefix, start):
    library, program = (shutil.copy(each, work) for each in (BIG, live.SELFCHECK))
    host = start(program, library, "read", **as_user(NOBODY),
                 **seccomp.under(seccomp.refusing("acct")))
    assert_refused(host, pool, "seccomp-unknown", "as root on the host",
                   ctl=prefix / "bin/hugepagectl", **as_user(NOBODY))


def test_inside_a_container_a_user_needs_no_privilege(pool, work, prefix, start):
    """Both run under one filter, which denies what Docker's does."""
    library, program = (shutil.copy(each, work) for each in (BIG, live.SELFCHECK))
    docker = seccomp.refusing("pidfd_getfd", "process_madvise", "kcmp")
    script = (f"mkfifo {work}/home/in; {program} {library} read <{work}/home/in & "
              f"exec 3>{work}/home/in;"
              f"echo $!; while read line; do {prefix}/bin/hugepagectl $line $! >&2; echo $?; done")
    (work / "home").mkdir(mode=0o777)
    os.chown(work / "home", NOBODY, NOBODY)
    box = start("sh", "-c", script, env=pool.env, **as_user(NOBODY), **seccomp.under(docker))
    pid, = (line for line in (box.greeting, box.receive()) if line != NO_ERRORS)
    assert box.do(f"attach --backend=pool {LONG_PAUSES}") == "0", box.stderr()
    run(CTL, "cache", "prune", env=pool.env)
    assert live.moved_bytes(pid) >= AREA and len(pool.images()) == 1
    assert box.do(f"detach {LONG_PAUSES}") == "0" and live.moved_bytes(pid) == pool.used() == 0


def test_another_user_s_process_is_refused(prefix, start):
    need_root()
    host = start_selfcheck(start, "read")
    for command in ("attach", "detach"):
        done = run(prefix / "bin/hugepagectl", command, host.pid, status=2, **as_user(NOBODY))
        assert "as root" in done.stderr


def below_the_coroutine(host):
    """The 15 small stacks that lie below the one in use."""
    symbol = run("nm", live.SELFCHECK).stdout.split(" b stacks")[0].split()[-1]
    with open(f"/proc/{host.pid}/mem", "rb", buffering=0) as memory:
        return set(os.pread(memory.fileno(), 15 * 8192, host.smaps()[0].start + int(symbol, 16)))


def start_coroutine(start, mode):
    if "guard" in mode and ctypes.CDLL(None).madvise(None, 0, MADV_GUARD_INSTALL):
        pytest.skip("this kernel has no MADV_GUARD_INSTALL")
    host = start_selfcheck(start, mode)
    wait_until(lambda: below_the_coroutine(host) == set(b"Z"))
    return host


@pytest.mark.parametrize("mode", ["coroutine", "below-guard"])
def test_nothing_is_written_below_the_stack_of_a_coroutine(start, mode):
    host = start_coroutine(start, mode)
    assert_refused(host, None, "no-thread", "try again", backend="shm")
    assert below_the_coroutine(host) == set(b"Z")


def test_a_thread_whose_guard_is_in_the_page_table_makes_the_calls(start):
    host = start_coroutine(start, "guarded")
    attach_and_detach(host.pid, None, "shm")
    assert below_the_coroutine(host) == set(b"Z") and host.process.poll() is None


@pytest.mark.parametrize("can_ask", [True, False])
def test_a_process_that_dispatches_its_own_calls_is_refused(start, can_ask):
    if ctypes.CDLL(None).prctl(PR_SET_DISPATCH, *[ctypes.c_long(0)] * 4):
        pytest.skip("this kernel has no syscall user dispatch")
    host = start_selfcheck(start, "dispatch")
    assert host.do() == NO_ERRORS
    how = {} if can_ask else seccomp.under(seccomp.without_dispatch_query())
    assert_refused(host, None, "unsupported", "dispatches", backend="shm", **how)
    assert host.do() == NO_ERRORS


def test_a_plain_process_is_attached_where_the_kernel_does_not_tell_of_dispatch(pool, start):
    host = start_selfcheck(start, "read")
    attach_and_detach(host.pid, pool, **seccomp.under(seccomp.without_dispatch_query()))
    assert host.do() == NO_ERRORS


@pytest.mark.parametrize("call, is_needed", [("socketpair", True), ("acct", False)])
def test_a_filter_is_seen_behind_a_long_list_of_groups(pool, start, call, is_needed):
    host = start_selfcheck(start, "read", extra_groups=range(1500000000, 1500001500),
                           **seccomp.under(seccomp.killing(call)))
    if is_needed:
        assert_refused(host, pool, "seccomp", f"the call is {call}")
    else:
        attach_and_detach(host.pid, pool)
    assert host.do() == NO_ERRORS


def test_too_many_threads_for_the_pause_are_refused_and_let_go(pool, start):
    host = start_selfcheck(start, "read", *["sigwait"] * 400, library=OTHER)
    live.wait_until_asleep(host.pid)
    done = run(CTL, "attach", "--backend=pool", "--max-pause=1", host.pid, env=pool.env, status=2)
    assert "--max-pause" in done.stderr and host.do() == NO_ERRORS
    attach_and_detach(host.pid, pool)
