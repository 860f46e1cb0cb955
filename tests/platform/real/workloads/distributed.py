"""Usage: torchrun ... distributed.py DIRECTORY. Trains with DataLoader workers on each rank.

Each rank leaves its loss in DIRECTORY, and each rank and DataLoader worker its smaps. Rank 0
adds the launcher's, and meminfo.
"""
import os
import sys
from pathlib import Path

import torch
from torch import distributed, nn
from torch.utils import data

OUT = Path(sys.argv[1])
RANK = os.environ["RANK"]


def save_smaps(name):
    (OUT / f"{name}.smaps").write_text(Path("/proc/self/smaps").read_text())


distributed.init_process_group("gloo")
torch.manual_seed(0)
inputs = torch.randn(256, 16)
dataset = data.TensorDataset(inputs, inputs.sum(1, keepdim=True))
loader = data.DataLoader(dataset, batch_size=16, sampler=data.DistributedSampler(dataset),
                         num_workers=2, worker_init_fn=lambda n: save_smaps(f"loader-{RANK}-{n}"))
model = nn.parallel.DistributedDataParallel(
    nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 1)))
optimizer = torch.optim.SGD(model.parameters(), lr=0.02)

losses = []
for _ in range(2):
    for batch, target in loader:
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(model(batch), target)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())

(OUT / f"rank-{RANK}.loss").write_text(" ".join(map(repr, losses)))
save_smaps(f"rank-{RANK}")
distributed.barrier()
if RANK == "0":
    (OUT / "launcher").write_text(Path(f"/proc/{os.getppid()}/smaps").read_text())
    (OUT / "meminfo").write_text(Path("/proc/meminfo").read_text())
distributed.barrier()
