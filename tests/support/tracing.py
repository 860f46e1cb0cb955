"""A host under strace, to count its system calls and see what it reads."""
import re
import tempfile
from pathlib import Path

from harness import need
from host import HOST


class Trace:
    """`host` is the traced process. The other methods end it, so that the trace is complete."""

    def __init__(self, start, work, program=HOST, env=None):
        need("strace")
        self._directory = Path(tempfile.mkdtemp(dir=work))
        settings = [f"-E{name}={value}" for name, value in (env or {}).items()]
        self.host = start("strace", "-ff", "-y", "-o", self._directory / "of", *settings, program)
        self.host.pid = int(self.host.do("pid"))

    def _texts(self):
        """The host's trace, then those of its children."""
        self.host.finish()
        own = self._directory / f"of.{self.host.pid}"
        return [path.read_text() for path in (own, *sorted({*self._directory.iterdir()} - {own}))]

    def calls(self):
        """The names of the calls after the command `mark`."""
        own, *children = self._texts()
        return re.findall(r"^(\w+)\(", "".join([own[own.index(r'"mark\n"'):], *children]), re.M)

    def reads(self, path):
        """A range for each read from `path`. One without an offset counts from 0."""
        found = []
        call = rf"^(p?)read\w*\(\d+<{re.escape(str(path))}>.*, (\d+)\) += (\d+)$"
        for has_offset, last, size in re.findall(call, "".join(self._texts()), re.M):
            offset = int(last) if has_offset else 0
            found.append(range(offset, offset + int(size)))
        return found


def overlap(one, other):
    return max(one.start, other.start) < min(one.stop, other.stop)
