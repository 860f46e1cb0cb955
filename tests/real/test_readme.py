"""The README's examples, typed as they stand after `make install`."""
import re

import pytest

import borrow
from harness import ROOT, TIMEOUT, environment, need, run
from namespace import private_run

BLOCKS = re.findall(r"^```sh\n(.*?)^```", (ROOT / "README.md").read_text(), re.M | re.S)
# What shows that each one got its code on the pool.
PROOFS = [r"MiB +code +pool shared .*libLLVM", r"\d\d% +pool +shared .*libtorch_cpu",
          r"(?s)This job may gain.*MiB +code +pool shared [^\n]*libtorch_cpu",
          r"libLLVM.* kind=code .* huge=[1-9]\d{7}"]


@pytest.mark.parametrize("script, proof", zip(BLOCKS, PROOFS, strict=True),
                         ids=["clang", "torch", "profile", "marks"])
def test_a_usage_example_puts_code_on_huge_pages(torch, pool, prefix, work, script, proof):
    need("clang")
    pool.leave(0 if "pool reserve" in script else 64)
    size_before = borrow.counter("nr")
    # bench's findings are about speed, which no test judges.
    script = re.sub(r"^(hugepagectl bench .*)", r"\1 || [ $? = 1 ]", script, flags=re.M)
    script = 'sudo() { "$@"; }\n' + script.replace("/usr/local", str(prefix))
    with private_run():
        done = run("sh", "-ec", script, cwd=work, timeout=5 * TIMEOUT,
                   env={"PATH": f"{prefix}/bin:{environment()['PATH']}"})
    assert re.search(proof, done.stdout + done.stderr)
    assert borrow.counter("nr") == size_before
