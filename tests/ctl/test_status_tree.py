"""hugepagectl status --tree sums a job up."""
import re

from harness import CTL, MIB, NOBODY, as_user, run
from host import LINKED

THREE = "exec 3<&0; for i in 1 2 3; do {} <&3 & done; wait"


def start_three(start, command, env):
    top = start("sh", "-c", THREE.format(command), env=env)
    for _ in range(2):
        top.receive()
    return top


def test_it_has_a_line_for_each_process_a_total_and_each_large_file_once(pool, start):
    top = start_three(start, f"{CTL} run --backend=pool -- {LINKED}", pool.env)
    lines = run(CTL, "status", "--tree", top.pid).stdout.splitlines()
    size = pool.images()[0].stat().st_size // MIB
    assert len([line for line in lines if re.match(rf" +{size}\.0 MiB .* host-linked$", line)]) == 3
    assert re.match(rf" +{3 * size}\.0 MiB .* total of 4 processes", lines[5])
    assert re.search(r"pool +shared .*libbig.so \(3 processes\)$", lines[-1]) and len(lines) == 10
    top.finish()


def test_it_goes_on_below_a_process_that_it_may_not_read(pool, prefix, layer, start):
    as_nobody = f"setpriv --reuid={NOBODY} --regid={NOBODY} --clear-groups {layer / LINKED.name}"
    top = start_three(start, as_nobody, {})
    done = run(prefix / "bin/hugepagectl", "status", "--tree", top.pid, **as_user(NOBODY))
    assert "total of 3 processes" in done.stdout and f"process {top.pid} is left out" in done.stderr
    top.finish()
