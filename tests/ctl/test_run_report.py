"""
`run --report` and `run --perf-map` are as transparent as plain `run`. A test that takes `mode`
makes the same assertions of plain `run`, and of hugepagectl as the parent of the command.
"""
import contextlib
import ctypes
import fcntl
import os
import signal
import sys
import termios
from signal import (SIGALRM, SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGKILL, SIGPIPE, SIGRTMAX, SIGRTMIN,
                    SIGSEGV, SIGSTOP, SIGTERM, SIGTSTP, SIGTTIN, SIGUSR1)

import pytest

from harness import CTL, need, need_root, run, wait_until
from puppet import (LIBC, OPTIONS, PR_SET_CHILD_SUBREAPER, PYTHON, REPORT, Job, command_line, logs,
                    processes, read, status_field)

MODES = pytest.mark.parametrize("mode", ["plain", "pipe"])
ALL_MODES = pytest.mark.parametrize("mode", OPTIONS)


@pytest.fixture
def job(work):
    """job(mode, ...) makes a Job. Nothing that it started outlives the test."""
    jobs = []

    def start_job(*words, **options):
        jobs.append(Job(work, *words, **options))
        return jobs[-1]

    def kill_the_rest():
        rest = processes(work)
        for pid in rest:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, SIGKILL)
        return not rest

    yield start_job
    wait_until(kill_the_rest)
    for each in jobs:
        with each.process:
            pass


@pytest.fixture
def pipe():
    """The two ends as files, which a test may close early."""
    reader, writer = os.pipe()
    with open(reader, "rb", 0) as reader, open(writer, "wb", 0) as writer:
        yield reader, writer


# Signals

@ALL_MODES
@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["pid", "group"])
def test_a_signal_arrives_once_but_one_to_the_group_is_also_passed_on(job, mode, send):
    command = job(mode)
    command.block(SIGRTMIN)
    for _ in range(10):
        send(command.pid, SIGRTMIN)
    count = 20 if send == os.killpg and mode != "plain" else 10
    assert command.do(f"len([take({SIGRTMIN:d}) for _ in range({count})])") == count
    assert command.pending() == []
    assert command.finish() == 0


@MODES
def test_a_signal_from_the_command_to_its_own_group_arrives_once(job, mode):
    command = job(mode)
    command.block(SIGRTMIN)
    command.do(f"os.kill(0, {SIGRTMIN:d})")
    command.take(SIGRTMIN)
    assert command.pending() == []


@MODES
@pytest.mark.parametrize("number", [SIGTSTP, SIGSEGV, SIGCHLD, SIGPIPE], ids=lambda each: each.name)
def test_a_signal_to_the_pid_reaches_the_command(job, mode, number):
    command = job(mode)
    command.block(number)
    os.kill(command.pid, number)
    assert command.take(number) == number
    assert command.finish() == 0


@MODES
def test_a_queued_signal_keeps_its_value_and_its_sender(job, mode):
    command = job(mode)
    command.block(SIGRTMIN)
    assert LIBC.sigqueue(command.pid, SIGRTMIN, ctypes.c_void_p(77)) == 0
    # Python has no si_value, but si_status is at the same place.
    assert command.do(f"(info := take({SIGRTMIN:d})).si_status, info.si_pid") == (77, os.getpid())


@MODES
def test_a_signal_to_the_group_reaches_a_command_that_made_itself_the_leader(job, mode):
    command = job(mode)
    command.block(SIGRTMIN)
    command.do("os.setpgrp()")
    os.killpg(command.pid, SIGRTMIN)
    command.take(SIGRTMIN)
    assert command.pending() == []


@ALL_MODES
def test_sigterm_to_the_group_ends_the_command_but_not_the_report(job, mode):
    command = job(mode)
    os.killpg(command.pid, SIGTERM)
    assert command.finish() == -SIGTERM


@MODES
def test_sigkill_leaves_no_process(job, work, mode):
    os.kill(job(mode).pid, SIGKILL)
    wait_until(lambda: not processes(work))


@MODES
def test_blocked_and_ignored_signals_are_inherited(job, mode):
    def before():
        signal.signal(SIGHUP, signal.SIG_IGN)
        signal.signal(SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_SETMASK, [SIGUSR1])

    command = job(mode, before=before)
    assert command.do("signal.pthread_sigmask(signal.SIG_BLOCK, [])") == {SIGUSR1}
    assert command.do("signal.getsignal(signal.SIGHUP), signal.getsignal(signal.SIGCHLD)") == (1, 1)
    assert command.finish() == 0


@MODES
def test_the_command_starts_without_children_and_without_sigchld(job, mode):
    command = job(mode, before=lambda: signal.pthread_sigmask(signal.SIG_BLOCK, [SIGCHLD]))
    assert command.do("sorted(signal.sigpending())") == []
    command.send("os.waitpid(-1, os.WNOHANG)")
    command.process.stdin.close()
    command.wait()
    assert "ChildProcessError" in command.stderr()


def test_the_command_is_the_only_child(job):
    command = job("file")
    assert [pid for pid in command.helpers() if status_field(pid, "PPid") == str(command.pid)] == []


@pytest.mark.parametrize("kill", [os.kill, os.killpg], ids=["process", "group"])
@pytest.mark.parametrize("mode", ["pipe", "perf-map"])
def test_after_sigkill_no_log_and_no_process_stays(job, work, mode, kill):
    command = job(mode)
    assert logs(work)
    kill(command.pid, SIGKILL)
    wait_until(lambda: not logs(work) and not processes(work))


# Stops

@MODES
@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["pid", "group"])
def test_the_caller_sees_the_command_stop_itself_and_can_continue_it(job, mode, send):
    command = job(mode)
    command.block(SIGCONT)
    command.send(f"os.kill(os.getpid(), {SIGTTIN:d})")
    assert command.event(os.WSTOPPED) == SIGTTIN
    send(command.pid, SIGCONT)
    assert command.receive() is None and command.take(SIGCONT)
    assert command.finish() == 0


@MODES
def test_a_stop_right_after_a_continue_is_seen_too(job, mode):
    command = job(mode)
    command.send("[os.kill(os.getpid(), signal.SIGTSTP) for _ in range(3)]")
    for _ in range(3):
        command.event(os.WSTOPPED)
        os.kill(command.pid, SIGCONT)
    assert command.finish() == 0


@MODES
def test_the_caller_sees_a_command_that_answers_sigtstp_with_sigstop(job, mode):
    command = job(mode)
    command.block(SIGTSTP)
    os.kill(command.pid, SIGTSTP)
    command.send("take(signal.SIGTSTP) and os.kill(os.getpid(), signal.SIGSTOP)")
    assert command.event(os.WSTOPPED) == SIGSTOP
    os.kill(command.pid, SIGCONT)
    assert command.finish() == 0


@MODES
def test_sigtstp_to_the_pid_stops_the_command(job, mode):
    command = job(mode)
    os.kill(command.pid, SIGTSTP)
    assert command.event(os.WSTOPPED) == SIGTSTP
    assert status_field(command.command_pid, "State") == "T"


@MODES
@pytest.mark.parametrize("number, status", [(SIGCONT, 0), (SIGKILL, -SIGKILL)],
                         ids=["continued", "killed"])
def test_the_caller_sees_what_others_do_to_the_stopped_command(job, mode, number, status):
    command = job(mode)
    os.kill(command.command_pid, SIGSTOP)
    wait_until(lambda: status_field(command.command_pid, "State") == "T")
    os.kill(command.command_pid, number)
    assert command.finish() == status


@MODES
def test_sigcont_to_the_pid_undoes_sigstop_to_the_group(job, mode):
    command = job(mode)
    os.killpg(command.pid, SIGSTOP)
    command.event(os.WSTOPPED)
    os.kill(command.pid, SIGCONT)
    assert command.finish() == 0


# Timers

@MODES
def test_inherited_timers_belong_to_the_command(job, mode):
    timers = (signal.ITIMER_REAL, signal.ITIMER_VIRTUAL, signal.ITIMER_PROF)
    command = job(mode, before=lambda: [signal.setitimer(each, 9000, 7000) for each in timers])
    for each in timers:
        remaining, interval = command.do(f"signal.getitimer({each})")
        assert remaining > 0 and interval == 7000


@MODES
def test_an_inherited_alarm_goes_off_once(job, mode):
    def before():
        signal.pthread_sigmask(signal.SIG_BLOCK, [SIGALRM])
        signal.setitimer(signal.ITIMER_REAL, 0.03)

    command = job(mode, before=before)
    command.block()
    assert command.take(SIGALRM) == SIGALRM and command.pending() == []


# Descriptors

@ALL_MODES
def test_the_reader_gets_eof_when_the_command_closes_stdout(job, mode):
    command = job(mode, "sh", "-c", "exec >&-; read line")
    assert read(command.process.stdout.fileno()) == ""
    command.send("")
    assert command.finish() == 0


@MODES
def test_the_reader_gets_eof_when_the_command_closes_another_descriptor(job, pipe, mode):
    reader, writer = pipe
    command = job(mode, pass_fds=[writer.fileno()])
    command.do(f"os.close({writer.fileno()})")
    writer.close()
    assert read(reader.fileno()) == ""


@MODES
def test_the_writer_gets_epipe_when_the_command_closes_stdin(job, mode):
    command = job(mode)
    command.send("os.close(0), print(0, flush=True), signal.pause()")
    command.receive()
    with pytest.raises(BrokenPipeError):
        command.send("")


@MODES
def test_an_inherited_record_lock_stays_while_the_command_runs(job, work, mode):
    with open(work / "lock", "w") as file:
        job(mode, pass_fds=[file.fileno()], before=lambda: fcntl.lockf(file, fcntl.LOCK_EX))
        with pytest.raises(BlockingIOError):
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


@ALL_MODES
@pytest.mark.parametrize("closed", [[0, 1], [0, 1, 2]], ids=["0,1", "0,1,2"])
def test_descriptors_that_are_closed_at_the_start_stay_closed(job, work, mode, closed):
    script = ("import os; found = [fd for fd in range(64) if os.path.exists(f'/proc/self/fd/{fd}')]"
              "; open('found', 'w').write(repr(found)); os._exit(42)")
    command = job(mode, sys.executable, "-ISc", script,
                  before=lambda: [os.close(fd) for fd in closed])
    assert command.wait() == 42
    assert (work / "found").read_text() == ("[]" if 2 in closed else "[2]")
    wait_until(lambda: not logs(work))


@pytest.mark.parametrize("options", [[], ["--report"], ["--report", "--perf-map"]], ids=str)
@pytest.mark.parametrize("words, status", [(["sh", "-c", "exit 42"], 42), (["/none"], 127)],
                         ids=["found", "not-found"])
def test_a_stderr_without_a_reader_changes_nothing(job, work, pipe, options, words, status):
    reader, writer = pipe
    reader.close()
    argv = [CTL, "run", "--backend=thp", *options, "--", *words]
    assert job("pipe", *words, argv=argv, stderr=writer).wait() == status
    wait_until(lambda: not logs(work))


# The parent

def test_the_report_counts_the_children_of_the_command(job):
    command = job("pipe")
    assert command.do("os.spawnv(os.P_WAIT, sys.executable, ['python', '-ISc', ''])") == 0
    command.process.stdin.close()
    assert f"{REPORT} 2 processes" in command.stderr()


def test_the_users_own_log_is_complete_when_run_returns(job, work):
    command = job("pipe", env={"HUGEPAGE_LOG": "own.log"})
    command.process.stdin.close()
    command.wait()
    assert f"libhp[{command.command_pid}]" in (work / "own.log").read_text()


def test_the_users_own_log_may_be_an_inherited_descriptor(job):
    command = job("pipe", env={"HUGEPAGE_LOG": "/proc/self/fd/1"})
    command.process.stdin.close()
    assert f"libhp[{command.command_pid}]" in read(command.process.stdout.fileno())


@MODES
def test_a_subreaper_adopts_its_own_orphans_and_no_others(job, mode):
    command = job(mode, before=lambda: LIBC.prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1)))
    command.do("os.waitpid(os.fork() or os._exit(0 if os.fork() else 7), 0)")
    assert command.do("os.WEXITSTATUS(os.wait()[1])") == 7
    command.send("os.waitpid(-1, os.WNOHANG)")
    command.process.stdin.close()
    command.wait()
    assert "ChildProcessError" in command.stderr()


def test_plan_passes_a_signal_on_once_and_keeps_its_stdout(job, pipe):
    reader, writer = pipe
    # The command's stdout is plan's stderr.
    command = job("plain", *PYTHON, argv=[CTL, "plan", "--json", "--", *PYTHON], stderr=writer)
    results, command.process.stdout = command.process.stdout, reader
    with results:
        command.receive()
        command.block(SIGRTMIN)
        os.kill(command.pid, SIGRTMIN)
        assert command.take(SIGRTMIN) and command.pending() == []
        command.process.stdin.close()
        assert "pool_pages" in read(results.fileno()) and command.wait() == 0


# A terminal

@pytest.fixture
def terminal(job):
    """terminal(mode, script) runs `script` with job control, and "$@" as the puppet."""
    need("bash")
    try:
        master, slave = os.openpty()
    except OSError as error:
        pytest.skip(f"no pseudo-terminal: {error}")
    settings = termios.tcgetattr(slave)
    settings[3] = settings[3] & ~termios.ECHO | termios.NOFLSH
    termios.tcsetattr(slave, termios.TCSANOW, settings)

    def log_in():
        os.setsid()
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)
        for number in (SIGINT, SIGTSTP):
            signal.signal(number, signal.SIG_DFL)

    def start_shell(mode, script):
        job(mode, argv=["bash", "-mc", script, "bash", *command_line(mode)], preexec_fn=log_in,
            stdin=slave, stdout=slave, stderr=slave)
        read(master, "\n")
        return type_in

    def type_in(keys, end="\n"):
        os.write(master, keys.encode())
        return read(master, end).strip()

    yield start_shell
    os.close(master)
    os.close(slave)


ON_A_TERMINAL = pytest.mark.parametrize("mode", ["plain", "file"], ids=["plain", "report"])


@ON_A_TERMINAL
def test_ctrl_c_arrives_once(terminal, mode):
    type_in = terminal(mode, '"$@"; exit')
    type_in(f"block(2, {SIGRTMAX:d})\n")
    assert type_in("\x03take(2).si_signo\n") == "2"
    leader = int(type_in("os.getpgrp()\n"))
    os.kill(leader, SIGRTMAX)
    assert type_in(f"take({SIGRTMAX:d}) and sorted(signal.sigpending())\n") == "[]"


@ON_A_TERMINAL
def test_ctrl_z_and_fg_work_and_the_report_comes_before_the_prompt(terminal, mode):
    type_in = terminal(mode, '"$@"; echo "stopped $?."; fg >/dev/null; echo "ended $?."')
    type_in("\x1a", f"stopped {128 + SIGTSTP}.")
    assert (REPORT in type_in("os._exit(42)\n", "ended 42.")) == (mode != "plain")


@ON_A_TERMINAL
def test_ctrl_z_does_not_stop_a_job_that_handles_it(terminal, mode):
    type_in = terminal(mode, '"$@"; echo "status $?."')
    type_in("block(signal.SIGTSTP)\n")
    output = type_in("\x1atake(signal.SIGTSTP), os._exit(42)\n", "status ")
    assert type_in("", ".") == "42.", output


# A PID namespace

@pytest.fixture
def container(job):
    """container(mode, *init) starts the puppet in a PID namespace, behind `init` if given."""
    need_root()
    need("unshare")
    unshare = ["unshare", "--pid", "--fork", "--mount-proc"]
    trial = run(*unshare, "true", status=None)
    if trial.returncode:
        pytest.skip(f"no PID namespace: {trial.stderr.strip()}")

    def start_container(mode, *init):
        command = job(mode, argv=[*unshare, "setsid", *init, *command_line(mode)])
        command.pid, = (pid for pid in processes(command.work)
                        if int(status_field(pid, "PPid")) == command.process.pid)
        return command

    return start_container


@MODES
def test_pid_1_passes_signals_on_once_and_ends_with_the_report(container, mode):
    command = container(mode)
    command.block(SIGTERM, SIGRTMIN)
    os.kill(command.pid, SIGTERM)
    os.kill(command.pid, SIGRTMIN)
    assert command.take(SIGTERM) and command.take(SIGRTMIN) and command.pending() == []
    command.send("os._exit(42)")
    assert command.finish() == 42


def test_pid_1_cannot_die_of_the_commands_signal_and_exits_as_a_shell_would(container):
    command = container("pipe")
    os.kill(command.pid, SIGTERM)
    command.wait()
    assert command.finish() == 128 + SIGTERM


def test_pid_1_cannot_stop_but_can_continue_the_command(container):
    command = container("pipe")
    command.send("os.kill(os.getpid(), signal.SIGSTOP)")
    wait_until(lambda: "T" in [status_field(pid, "State") for pid in processes(command.work)])
    os.kill(command.pid, SIGCONT)
    assert command.finish() == 0


def test_the_report_comes_before_an_entry_script_ends_the_container(container):
    assert container("pipe", "sh", "-c", '"$@"; exit', "sh").finish() == 0
