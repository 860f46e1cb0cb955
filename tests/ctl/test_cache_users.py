"""Images that root has warmed for all users, and pruning by age, user or file."""
import json
import os
import shutil
import time

import pytest

from harness import CTL, HUGE, NOBODY, PRELOAD, as_user, need, run
from host import AREA, BIG, FIXTURES, HOST, OTHER

USERS = (NOBODY, 1234, 0)
HOUR = 3600


@pytest.fixture
def files(layer):
    shutil.copy(HOST, layer)
    return layer


@pytest.fixture
def opened(pool, files, prefix, start):
    def open_as(uid, library=BIG):
        env = {**pool.env, "LD_PRELOAD": prefix / "lib" / PRELOAD.name, "LD_HUGEPAGE_LIB": 1,
               "HUGEPAGE_BACKEND": "pool", "HUGEPAGE_SEGMENTS": "code"}
        return start(files / HOST.name, env=env, **as_user(uid)).open(files / library.name)
    return open_as


def cache(pool, action, *words, ctl=CTL, **options):
    return json.loads(run(ctl, "cache", action, "--json", *words, env=pool.env,
                          **options).stdout)["images"]


def warm(pool, files, library=BIG, **options):
    return cache(pool, "warm", "--backend=pool", "--", "sh", "-c",
                 f"printf 'open\\t%s\\n' {files / library.name} | {files / HOST.name}", **options)


def directories(host):
    return {each.path.split("/")[-2] for each in host.smaps() if "ht" in each.flags}


def age(pool, seconds):
    for path in pool.images():
        os.utime(path, (time.time() - seconds,) * 2)


def test_what_root_has_warmed_serves_every_user_with_one_copy(pool, files, opened):
    [image] = warm(pool, files, umask=0o077)
    hosts = [opened(uid) for uid in USERS]
    assert image["for_all_users"] and pool.used() * HUGE == image["size"] >= AREA
    for host in hosts:
        assert (host.huge(), directories(host)) == (image["size"], {"libhp-all"})


def test_it_also_serves_a_user_who_cannot_write_to_the_mount(pool, files, opened):
    pool.mount.chmod(0o755)
    warm(pool, files)
    assert directories(opened(NOBODY)) == {"libhp-all"}


@pytest.mark.parametrize("change", ["chmod 640 libbig.so", "chmod 604 libbig.so", "chmod 750 .",
                                    "chmod 666 libbig.so", "setfacl -m u:1234:- libbig.so"])
def test_a_file_that_not_everybody_can_read_or_that_all_can_write_stays_roots(pool, files, change):
    need("setfacl")
    run(*change.split(), cwd=files)
    assert [image["for_all_users"] for image in warm(pool, files)] == [False]
    assert not (pool.mount / "libhp-all").exists()


def test_roots_own_processes_and_a_users_warm_share_nothing(pool, files, prefix, opened):
    assert directories(opened(0)) == {"libhp-0"}
    warm(pool, files, ctl=prefix / "bin" / CTL.name, **as_user(NOBODY))
    assert directories(opened(1234)) == {"libhp-1234"}


@pytest.mark.parametrize("change", ["chown 1234 .", "chmod 775 .", "chown 1234 v3-*",
                                    "chmod 664 v3-*"])
def test_trust_runs_only_from_root(pool, files, opened, change):
    warm(pool, files)
    run("sh", "-c", change, cwd=pool.mount / "libhp-all")
    assert directories(opened(NOBODY)) == {f"libhp-{NOBODY}"}


def test_the_name_says_who_owns_the_file(pool, files):
    os.chown(files / BIG.name, 0x1234, 0)
    assert f"/v3-{0x1234:016x}" in warm(pool, files)[0]["path"]


def test_only_root_removes_it_and_detach_leaves_it(pool, files, prefix, opened):
    warm(pool, files)
    host = opened(NOBODY)
    run(CTL, "detach", "--max-pause=5000", host.pid)
    assert host.huge() == 0
    assert cache(pool, "prune", ctl=prefix / "bin" / CTL.name, **as_user(NOBODY)) == []
    assert cache(pool, "prune", "--keep-warmed") == []
    assert len(cache(pool, "prune")) == 1 and pool.used() == 0


def test_a_users_use_keeps_it_young_but_a_listing_does_not(pool, files, prefix, opened):
    warm(pool, files)
    age(pool, 3 * HOUR)
    cache(pool, "list", ctl=prefix / "bin" / CTL.name, **as_user(NOBODY))
    assert [len(cache(pool, "list", "--older-than=2h")) for _ in range(2)] == [1, 1]
    opened(NOBODY).finish()
    assert cache(pool, "prune", "--older-than=2h") == []


def test_root_evicts_across_its_two_directories(pool, files, opened):
    pool.leave(6)
    warm(pool, files)
    host = opened(0, OTHER)
    assert host.huge() >= AREA and host.finish()[0] == 0
    assert [image["for_all_users"] for image in warm(pool, files)] == [True]


def test_prune_takes_an_age_a_user_or_a_file(pool, files, opened):
    def pruned(*words):
        return sorted((each["uid"], os.path.basename(each["library"]))
                      for each in cache(pool, "prune", *words))

    for uid in USERS:
        for library in (BIG, OTHER):
            opened(uid, library).finish()
    age(pool, 3 * HOUR)
    opened(0, OTHER).finish()
    assert pruned("--older-than", "1d") == pruned(FIXTURES / BIG.name) == []
    assert pruned("--user", "nobody", files / BIG.name) == [(NOBODY, BIG.name)]
    assert pruned("--user", "1234") == [(1234, BIG.name), (1234, OTHER.name)]
    assert pruned(BIG.name) == [(0, BIG.name)]
    assert pruned("--older-than", "120m") == [(NOBODY, OTHER.name)]


def test_an_image_that_prune_has_seen_in_use_is_young(pool, opened):
    host = opened(NOBODY)
    age(pool, 3 * HOUR)
    assert cache(pool, "prune", "--older-than=2h") == []
    host.finish()
    assert cache(pool, "prune", "--older-than=2h") == [] != pool.images()


@pytest.mark.parametrize("option", ["--older-than=7", "--older-than=d", "--older-than=1w",
                                    "--user=no-such-user", "--user="])
def test_a_wrong_age_or_user_is_an_error(option):
    assert option.split("=")[0] in run(CTL, "cache", "prune", option, status=2).stderr


def test_warm_takes_a_name_that_is_not_utf_8(pool, files):
    library = shutil.copy(BIG, files / os.fsdecode(b"caf\xe9.so"))
    assert [image["size"] >= AREA for image in cache(pool, "warm", library)] == [True]
