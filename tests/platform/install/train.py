"""The job of the manual's commands, without PyTorch. It leaves its smaps beside itself."""
import ctypes
from pathlib import Path

HERE = Path(__file__).resolve().parent

answer = ctypes.CDLL(str(HERE / "libsubject.so")).answer
(HERE / "smaps").write_text(Path("/proc/self/smaps").read_text())
for step in range(int((HERE / "steps").read_text())):
    print(sum(answer() for _ in range(1000)))
