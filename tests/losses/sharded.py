"""One rank of a step of training under FSDP2. Run as `sharded.py STORE RANK RANKS`."""

import copy
import os
import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

from mercer import sml

os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
store, rank, ranks = sys.argv[1], *map(int, sys.argv[2:])
dist.init_process_group("gloo", store=dist.FileStore(store, ranks), rank=rank, world_size=ranks)
mesh = init_device_mesh("cpu", (ranks,))

for sharded_layers in ([], [0], [0, 2]):
    torch.manual_seed(0)
    first = sml.BayesianLinear(3, 5, prior_mu=torch.randn(5, 3))
    whole = sml.FeedForwardNeuralNetwork(nn.Sequential(first, nn.Tanh(), sml.BayesianLinear(5, 1)))
    model, x = copy.deepcopy(whole), torch.randn(4, 3)
    for k in sharded_layers:
        fully_shard(model.network[k], mesh=mesh)
    fully_shard(model, mesh=mesh)

    for reduction in ("sum", "mean"):
        losses = []
        for network in (whole, model):
            torch.manual_seed(1)
            fit = network(x).square().mean()
            losses.append(fit + 0.3 * sml.GaussianKullbackLeiblerDivergence(reduction)(network))
            losses[-1].backward()
        torch.testing.assert_close(*losses)
        for expected, found in zip(whole.parameters(), model.parameters(), strict=True):
            torch.testing.assert_close(found.grad.full_tensor(), expected.grad)
dist.destroy_process_group()
# Gloo's threads outlive that call, and abort if they free a tensor while Python shuts down.
os._exit(0)
