"""The job that the manual's commands start. It leaves its smaps in the working directory."""
import os
from pathlib import Path

import torch
from torch import nn

RANK = os.environ.get("RANK")
NR_STEPS = int(Path("steps").read_text())

torch.manual_seed(0)
torch.set_num_threads(1)
layer = nn.TransformerEncoderLayer(32, nhead=4, dim_feedforward=64, batch_first=True)
optimizer = torch.optim.AdamW(layer.parameters())
if RANK:
    torch.distributed.init_process_group("gloo")
for step in range(NR_STEPS):
    optimizer.zero_grad()
    nn.functional.mse_loss(layer(torch.randn(2, 8, 32)), torch.randn(2, 8, 32)).backward()
    optimizer.step()
    print("step", step)
Path(f"rank-{RANK or 0}.smaps").write_text(Path("/proc/self/smaps").read_text())
if RANK:
    torch.distributed.barrier()
