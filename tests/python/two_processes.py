"""DDP over gloo: two processes with half a batch each end where one with all of it does."""

import copy
import os

import torch
from torch.nn.parallel import DistributedDataParallel

import ptxgen
import ptxgen.torch


def train(model, optimizer, loss_of, x, targets):
    for _ in range(3):
        optimizer.zero_grad()
        loss_of(model(x), targets).backward()
        optimizer.step()


def work(rank, meeting):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.distributed.init_process_group("gloo", f"file://{meeting}", rank=rank, world_size=2)
    torch.manual_seed(0)
    layers = [torch.nn.Linear(8, 16), torch.nn.LayerNorm(16), torch.nn.Linear(16, 5)]
    alone, x, targets = torch.nn.Sequential(*layers), torch.randn(12, 8), torch.randint(5, (12,))
    shared = DistributedDataParallel(ptxgen.torch.accelerate(copy.deepcopy(alone)))
    half = x.chunk(2)[rank], targets.chunk(2)[rank]
    train(shared, ptxgen.torch.AdamW(shared.parameters()), ptxgen.cross_entropy, *half)
    train(
        alone, torch.optim.AdamW(alone.parameters()), torch.nn.functional.cross_entropy, x, targets
    )
    torch.testing.assert_close([*shared.parameters()], [*alone.parameters()])
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    torch.multiprocessing.spawn(work, [os.path.abspath("meeting")], nprocs=2)
