"""Trains a small transformer, a few steps for each line of input, and prints a step's CPU time."""
import sys
import time

import torch
from torch import nn

NR_WARM_UP, NR_UNTIMED, NR_TIMED = 20, 2, 6
WORDS, WIDTH = 64, 32

torch.manual_seed(0)
torch.set_num_threads(1)
layer = nn.TransformerEncoderLayer(WIDTH, nhead=4, dim_feedforward=2 * WIDTH, batch_first=True)
model = nn.Sequential(nn.Embedding(WORDS, WIDTH), nn.TransformerEncoder(layer, num_layers=2),
                      nn.Linear(WIDTH, WORDS))
optimizer = torch.optim.AdamW(model.parameters())


def train(nr_steps):
    """The text is new in each step. On a fixed one, gradients would shrink to slow denormals."""
    start = time.process_time()
    for _ in range(nr_steps):
        inputs, labels = torch.randint(WORDS, (2, 2, 8))
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(inputs).flatten(0, 1), labels.flatten()).backward()
        optimizer.step()
    return (time.process_time() - start) / nr_steps


train(NR_WARM_UP)
for _ in sys.stdin:
    train(NR_UNTIMED)
    print(train(NR_TIMED), flush=True)
