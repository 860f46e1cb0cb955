"""Usage: torchrun ... epochs.py. Trains for ever, with a progress bar and forked loaders."""
import itertools

import torch
from torch import distributed, nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset
from tqdm import tqdm

distributed.init_process_group("gloo")
torch.set_num_threads(1)
model = nn.parallel.DistributedDataParallel(
    nn.TransformerEncoderLayer(32, nhead=4, dim_feedforward=64, batch_first=True))
optimizer = torch.optim.AdamW(model.parameters())
data = TensorDataset(torch.randn(8000, 8, 32))
loader = DataLoader(data, batch_size=4, sampler=DistributedSampler(data), num_workers=2)
for epoch in itertools.count():
    for batch, in tqdm(loader, desc=f"epoch {epoch}"):
        optimizer.zero_grad()
        nn.functional.mse_loss(model(batch), batch).backward()
        optimizer.step()
