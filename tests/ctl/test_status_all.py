"""status --all, and who uses an image."""
import json
import os
import re
import shutil

import smaps
from harness import CTL, HUGE, NOBODY, as_user, need_root, run
from host import AREA, LINKED, PROGRAM, build, runtime
from profiles import HOT, SPIN, other_thread


def survey(*options, **how):
    return run(CTL, "status", "--all", *options, **how).stdout


def test_each_process_with_large_code_is_listed_with_what_smaps_shows(pool, work, container, start):
    def on(**variables):
        return start(PROGRAM, env=runtime(pool, ELF=1, SEGMENTS="code", **variables))

    shared, second, private, copy = on(), on(), on(CACHE="/"), on(BACKEND="copy")
    shm = on(BACKEND="shm")
    plain, small = start().open(container("box") / "libbig.so"), start()
    run(LINKED, env=runtime(pool, SEGMENTS="code"))
    found = json.loads(survey("--json", env=pool.env))
    by_pid = {each["pid"]: each for each in found["processes"]}
    size = shared.huge()
    for host, holder in [(shared, "pool_shared"), (second, "pool_shared"),
                         (private, "pool_private"), (shm, "shm_private"),
                         (copy, "copy"), (plain, None)]:
        held = {name: amount for name,
                amount in by_pid[host.pid]["bytes_by_backend"].items() if amount}
        assert held == ({holder: size} if holder else {}) and by_pid[host.pid]["code_bytes"] > AREA
    assert small.pid not in by_pid and size >= AREA
    assert found["used_images"] == found["private_copies"] == {"count": 1, "size": size}
    assert found["unused_images"] == {"count": 1, "size": pool.used() * HUGE - 2 * size}
    assert found["pool"]["free_pages"] == 64 - pool.used()
    text = survey(env=pool.env)
    for host, words in [(shared, "pool +shared"), (private, "pool +private"),
                        (copy, "copy +private"), (shm, "shm +private"),
                        (plain, "none")]:
        assert re.search(rf"^ *{host.pid} +0 .*% +{words} +host", text, re.M)


def test_a_process_whose_main_thread_has_ended_is_shown_like_any_other(pool, start):
    job = start(SPIN, "leave", f"open:{HOT}", "say", "jit:0", env=runtime(pool, SEGMENTS="code"))
    size = smaps.huge_bytes(smaps.read(other_thread(job.pid)))
    assert size >= AREA
    for words in (["--all"], [job.pid], ["--tree", job.pid], [other_thread(job.pid)]):
        found = json.loads(run(CTL, "status", "--json", *words).stdout)["processes"]
        assert [(each["command"], each["huge_bytes"]) for each in found
                if each["pid"] == job.pid] == [("spin", size)]


def test_each_of_20000_mapped_files_is_counted(work, start):
    program = build(work / "mapper", source=r"""
        #include <stdio.h>
        #include <sys/mman.h>
        #include <unistd.h>
        int main(void)
        {
            for (int i = 0; i < 20000; i++) {
                char name[16];
                sprintf(name, "file%d", i);
                int fd = memfd_create(name, 0);
                mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);
                close(fd);
            }
            write(1, "\n", 1);
            pause();
        }""")
    (found,) = json.loads(run(CTL, "status", "--json", start(program).pid).stdout)["processes"]
    assert [file["code_bytes"] for file in found["files"] if "memfd:file" in file["path"]] == [
        os.sysconf("SC_PAGESIZE")] * 20000


def test_metrics_sum_the_processes_of_a_command_whatever_its_name(pool, work, start):
    program = shutil.copy(PROGRAM, os.fsdecode(os.fsencode(work) + b'/a"b\\c\xff'))
    hosts = [start(program, env=runtime(pool, ELF=1, SEGMENTS="code")) for _ in range(2)]
    lines = survey("--prometheus", env=pool.env).splitlines()
    label = r'command="a\"b\\x5cc\\xff"'
    assert f'libhp_processes{{{label},huge="yes"}} 2' in lines
    assert (f'libhp_huge_code_bytes{{{label},backend="pool",shared="yes"}} {2 * hosts[0].huge()}'
            in lines)
    assert f'libhp_image_bytes{{state="used"}} {hosts[0].huge()}' in lines


def test_metrics_hold_no_control_character_of_a_command(work, start):
    start(shutil.copy(PROGRAM, work / "a\x1b\rb"))
    assert r'libhp_code_bytes{command="a\\x1b\\x0db"}' in survey("--prometheus")


def test_processes_that_may_not_be_read_are_skipped_and_counted(prefix, work, start):
    need_root()
    theirs, own = start(PROGRAM), start(shutil.copy(PROGRAM, work), **as_user(NOBODY))
    done = run(prefix / "bin/hugepagectl", "status", "--all", "--json", **as_user(NOBODY))
    found = json.loads(done.stdout)
    pids = {each["pid"] for each in found["processes"]}
    assert own.pid in pids and theirs.pid not in pids
    assert found["unreadable_processes"] > 0 and done.stderr == ""


def test_options_that_do_not_go_together_get_a_message():
    for options in (["--all", "1"], ["--all", "--tree"], ["--prometheus", "1"],
                    ["--all", "--json", "--prometheus"]):
        assert "--all" in run(CTL, "status", *options, status=2).stderr


def test_cache_list_names_the_processes_that_use_an_image(pool, start):
    hosts = [start(PROGRAM, env=runtime(pool, ELF=1, SEGMENTS="code")) for _ in range(6)]
    run(LINKED, env=runtime(pool, SEGMENTS="code"))
    images = json.loads(run(CTL, "cache", "list", "--json", env=pool.env).stdout)["images"]
    pids = sorted(host.pid for host in hosts)
    assert sorted(image["pids"] for image in images) == [[], pids]
    text = run(CTL, "cache", "list", env=pool.env).stdout
    assert re.search(rf"used by {pids[0]} \(host-big\), .* and 2 more", text)
