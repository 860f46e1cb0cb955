"""Usage: step.py STEPS [REPORT]. Trains a small network, and prints the final loss.

REPORT gets, as JSON, when the steps began and ended and this process's smaps.
"""
import json
import sys
import time
from pathlib import Path

import torch
from torch import nn

torch.manual_seed(0)
torch.set_num_threads(1)
blocks = [layer for _ in range(4) for layer in (nn.Linear(32, 32), nn.LayerNorm(32), nn.ReLU())]
model = nn.Sequential(*blocks, nn.Linear(32, 10))
optimizer = torch.optim.Adam(model.parameters())
inputs, labels = torch.randn(8, 32), torch.randint(10, (8,))

start = time.monotonic()
for _ in range(int(sys.argv[1])):
    optimizer.zero_grad()
    loss = nn.functional.cross_entropy(model(inputs), labels)
    loss.backward()
    optimizer.step()
end = time.monotonic()

print(loss.item().hex())
if len(sys.argv) > 2:
    smaps = Path("/proc/self/smaps").read_text()
    Path(sys.argv[2]).write_text(json.dumps({"start": start, "end": end, "smaps": smaps}))
