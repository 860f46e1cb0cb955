"""Usage: torchrun ... endless.py DIRECTORY. Trains from the start again and again.

Each rank adds the loss of each training to its file in DIRECTORY, until there is a file `stop`.
"""
import os
import sys
from pathlib import Path

import torch
from torch import distributed, nn

OUT = Path(sys.argv[1])
RANK = int(os.environ["RANK"])

distributed.init_process_group("gloo")
stop = torch.zeros(1)
while not stop:
    torch.manual_seed(RANK)
    model = nn.parallel.DistributedDataParallel(
        nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 1)))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02)
    for batch in torch.randn(20, 16, 16):
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(model(batch), batch.sum(1, keepdim=True))
        loss.backward()
        optimizer.step()
    with open(OUT / f"rank-{RANK}.loss", "a") as file:
        print(os.getpid(), repr(loss.item()), file=file)
    stop += (OUT / "stop").exists()
    distributed.all_reduce(stop)
