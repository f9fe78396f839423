"""Time Mercer on a CUDA GPU beside its peers, in float32, and print one Markdown table.

Times are by the wall clock, with the GPU idle before and after, so they include Python's work.
"""

# ruff: noqa: E402
import argparse
import importlib.util
import math
import os
import re
import sys
import time
import traceback
from functools import cache, partial
from pathlib import Path

# Modules here are named after what they time, and must not hide packages of those names.
sys.path[0] = str(Path(__file__).resolve().parents[1])
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import torch
from torch import nn
from torch.nn.functional import softplus

from benchmarks.harness import Row, Timing, line, table
from mercer import EQ, Matern52, dense, sml
from mercer.distributions import Normal
from mercer.functional import lp_loss

normal = partial(torch.randn, device="cuda")


def compiled(function, **options):
    return torch.compile(function, dynamic=False, **options)


def captured(call):
    """Return the replay of a CUDA graph of `call`, in which Python has no part."""
    graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    with torch.cuda.stream(side):
        call()
    with torch.cuda.graph(graph, stream=side):
        result = call()
    return lambda: graph.replay() or result


def built_late(build):
    """Return the call that `build` gives, so that a row that is filtered out builds nothing."""
    build = cache(build)
    return lambda: build()()


def matern_profile(squares, xp=torch):
    r = xp.sqrt(5 * squares + 1e-30)
    return (1 + r + r * r / 3) * xp.exp(-r)


def matern_by_differences(s, x, y, xp=torch):
    x, y = x / s, y / s
    return matern_profile(sum((x[:, c, None] - y[:, c]) ** 2 for c in range(x.shape[1])), xp)


def matern_by_products(s, x, y):
    x, y = x / s, y / s
    return matern_profile(((x * x).sum(1)[:, None] + (y * y).sum(1) - 2 * x @ y.T).clamp_min(0))


def matern_by_mercer(s, x, y):
    return dense(Matern52().stretch(s)(x, y))


def matern_rows(d, n=20_000):
    s, x, y, weights = torch.full((d,), math.sqrt(d)).cuda(), normal(n, d), normal(n, d), None

    def job(function):
        if weights is None:
            return partial(function, s, x, y)
        leaf = s.clone().requires_grad_()
        return lambda: torch.autograd.grad(function(leaf, x, y), leaf, weights)[0]

    def by_gpytorch():
        import gpytorch

        unconstrained = gpytorch.constraints.Positive(transform=None)
        k = gpytorch.kernels.MaternKernel(
            2.5, ard_num_dims=d if len(s) > 1 else None, lengthscale_constraint=unconstrained
        )
        k.cuda().raw_lengthscale.data[:] = s
        if weights is None:
            return torch.no_grad()(lambda: k(x, y).to_dense())
        return lambda: torch.autograd.grad(k(x, y).to_dense(), k.raw_lengthscale, weights)[0][0]

    def on_jax(function):
        import jax

        def gradient(s, x, y, weights):
            value, vjp = jax.vjp(lambda s: function(s, x, y), s)
            return vjp(weights)[0], value

        arrays = [jax.numpy.from_dlpack(a) for a in (s, x, y, weights) if a is not None]
        run = jax.jit(gradient if weights is not None else lambda *a: (function(*a),))
        return lambda: jax.block_until_ready(run(*arrays))[0]

    def by_hand_in_jax():
        import jax

        return on_jax(partial(matern_by_differences, xp=jax.numpy))

    peers = {
        "GPyTorch": by_gpytorch,
        "compiled, by differences": lambda: job(compiled(matern_by_differences)),
        "compiled, by products": lambda: job(compiled(matern_by_products)),
    }
    name, write = f"Matern52 k(x, y), n = {n:,}, d = {d}", lambda: x.new_ones(n, n)
    lengths, s = s, s[:1]
    yield Row(f"{name}, one length scale", job(matern_by_mercer), peers, write)
    name, s = f"{name}, {d} length scales", lengths
    for target, floor in [(2, write), (3, None)]:
        yield Row(name, job(matern_by_mercer), peers, floor, target)
        if importlib.util.find_spec("jax"):
            replay = built_late(partial(on_jax, matern_by_mercer))
            by_hand = {"jax.jit": by_hand_in_jax}
            yield Row(f"JAX's replay of {name}", replay, by_hand, target=1)
        name, weights = f"{name}, with their gradient", torch.rand(n, n, device="cuda")


def matvec_rows(n=1_000_000):
    x, y, v = normal(n, 3), normal(n, 3), torch.rand(n, 1, device="cuda")

    def by_keops():
        from pykeops.torch import LazyTensor

        return lambda: (LazyTensor(x[:, None]).sqdist(LazyTensor(y[None])) * -0.5).exp() @ v

    def by_gpytorch():
        import gpytorch

        k = gpytorch.kernels.RBFKernel().cuda()
        k.lengthscale = 1.0
        return torch.no_grad()(lambda: torch.cat([k(a, y).to_dense() @ v for a in x.split(2000)]))

    def fused(x):
        squares = sum((x[:, c, None] - y[:, c]) ** 2 for c in range(3))
        return ((-0.5 * squares).exp() * v[:, 0]).sum(1, keepdim=True)

    def by_compiler():
        block = compiled(fused)
        return lambda: torch.cat([block(a) for a in x.split(2000)])

    name, mercer = f"EQ K @ v, n = {n:,}, d = 3", partial(EQ().matvec, x, y, v)
    if importlib.util.find_spec("pykeops"):
        yield Row(f"{name}, beside KeOps", mercer, {"KeOps": by_keops}, target=1.5)
    yield Row(name, mercer, {"compiled": by_compiler, "GPyTorch in blocks": by_gpytorch}, target=5)


def network_of(layers, width):
    linear = [sml.BayesianLinear(width, width, prior_sigma=0.1) for _ in range(layers)]
    model = sml.FeedForwardNeuralNetwork(nn.Sequential(*linear)).cuda()
    named = dict(model.named_parameters())
    return model, *([p for name, p in named.items() if name.endswith(end)] for end in ("mu", "rho"))


def gaussian_kl(mus, rhos):
    total = 0
    for mu, rho in zip(mus, rhos, strict=True):
        ratio = softplus(rho) / 0.1
        total = total + (0.5 * (ratio**2 + (mu / 0.1) ** 2 - 1) - ratio.log()).sum()
    return total


def joined_gaussian_kl(mus, rhos):
    return gaussian_kl(*([torch.cat([t.flatten() for t in ts])] for ts in (mus, rhos)))


def sampled_kl(mus, rhos, samples=100):
    total = 0
    for mu, rho in zip(mus, rhos, strict=True):
        sigma, z = softplus(rho), normal(samples, *mu.shape)
        terms = 0.5 * (((mu + sigma * z) / 0.1) ** 2 - z**2) - (sigma / 0.1).log()
        total = total + terms.sum() / samples
    return total


class _Nothing(torch.autograd.Function):
    """Autograd's own cost for a function of many tensors, which here serve as their gradients."""

    @staticmethod
    def forward(ctx, *tensors):
        ctx.save_for_backward(*tensors)
        return tensors[0].new_zeros(())

    @staticmethod
    def backward(ctx, cotangent):
        return ctx.saved_tensors


def divergence_rows():
    def job(function):
        def call():
            value = function(mus, rhos)
            torch.autograd.grad(value, mus + rhos)
            return value.detach()

        return call

    model, mus, rhos = network_of(25, 632)
    name = "Gaussian KL, 50 tensors of 1e7 weights in all, with backward"
    closed = sml.GaussianKullbackLeiblerDivergence()
    peers = {
        "compiled": lambda: job(compiled(gaussian_kl)),
        "compiled, joined": lambda: job(compiled(joined_gaussian_kl)),
        "compiled, CUDA graph": lambda: job(compiled(gaussian_kl, mode="reduce-overhead")),
    }
    mercer, floor = job(lambda *_: closed(model)), job(lambda *_: _Nothing.apply(*mus, *rhos))
    yield Row(name, mercer, peers, floor)
    peers = {"eager": lambda: job(gaussian_kl), "eager, joined": lambda: job(joined_gaussian_kl)}
    yield Row(f"{name}, beside eager", mercer, peers, floor, target=5)

    # The peers above keep autograd's nodes alive, on a stream that cannot be captured.
    model, mus, rhos = network_of(25, 632)
    peers = {"compiled": lambda: captured(job(compiled(gaussian_kl)))}
    yield Row(f"{name}, all in a CUDA graph", built_late(partial(captured, mercer)), peers)

    model, mus, rhos = network_of(1, 1000)
    sampled = sml.MCKullbackLeiblerDivergence(Normal, Normal, 100)
    peers = {"compiled": lambda: job(compiled(sampled_kl)), "eager": lambda: job(sampled_kl)}
    name = "sampled KL, 1e6 weights × 100 samples, with backward"
    yield Row(name, job(lambda *_: sampled(model)), peers, target=5)


def other_rows():
    x, y = normal(10**8).requires_grad_(), normal(10**8)

    def job(function):
        return lambda: torch.autograd.grad(function(x, y), x)[0]

    def norm(x, y):
        return torch.linalg.vector_norm(x - y, 3.5)

    peers = {"eager": lambda: job(norm), "compiled": lambda: job(compiled(norm))}
    yield Row("L3.5, 1e8, with backward", job(lambda x, y: lp_loss(x, y, 3.5)), peers)
    s, a, b = torch.full((16,), 4.0).cuda(), *(normal(20_000, 16).requires_grad_() for _ in "ab")
    weights = torch.rand(20_000, 20_000, device="cuda")

    def by_points(function):
        return lambda: torch.cat(torch.autograd.grad(function(s, a, b), (a, b), weights))

    peers = {"compiled, by products": lambda: by_points(compiled(matern_by_products))}
    name = "Matern52 k(x, y), n = 20,000, d = 16, with the points' gradients"
    yield Row(name, by_points(matern_by_mercer), peers)
    for n, d in [(200, 3), (8000, 256)]:
        args = torch.full((d,), math.sqrt(d)).cuda(), normal(n, d), normal(n, d)
        peers = {"eager, by products": lambda args=args: partial(matern_by_products, *args)}
        name = f"Matern52 k(x, y), n = {n:,}, d = {d}"
        yield Row(name, partial(matern_by_mercer, *args), peers)


def seconds_of(call, repeats=1):
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(repeats):
        result = call()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / repeats, result


def best_of(call):
    """Return the best time and a result. Quick calls are timed in groups of about 20 ms."""
    result = seconds_of(call)[1]
    # A CUDA graph writes over its last result.
    result = (result.detach() if torch.is_tensor(result) else torch.from_dlpack(result)).clone()
    best = seconds_of(call)[0]
    for _ in range(0 if best > 2 else 2 if best > 0.1 else 8):
        best = min(best, seconds_of(call, math.ceil(0.02 / best))[0])
    return best, result


def measure(row, wanted):
    (mercer, ours), peers = best_of(row.mercer), {}
    for name, build in row.peers.items():
        if re.search(wanted, name):
            peers[name], theirs = best_of(build())
            error = ((ours - theirs).abs().max() / ours.abs().max()).item()
            assert error < 5e-3, f"{row.name}: Mercer and {name} differ by {error:.2g}"
            del theirs
    torch.cuda.empty_cache()
    return Timing(row.name, row.target, mercer, peers, row.floor and best_of(row.floor)[0])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", "--filter", default="", help="a regular expression for row names")
    parser.add_argument("--peers", default="", help="a regular expression for peers' names")
    options, timings, failed = parser.parse_args(), [], []
    torch.manual_seed(0)
    for rows in divergence_rows(), matern_rows(3), matern_rows(16), other_rows(), matvec_rows():
        for row in rows:
            if re.search(options.filter, row.name):
                try:
                    timings.append(measure(row, options.peers))
                    print(line(timings[-1]), file=sys.stderr, flush=True)
                except Exception:
                    # One row must not cost the results of all the others.
                    traceback.print_exc()
                    failed.append(row.name)
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n\n{table(timings)}")
    if failed:
        sys.exit("These rows failed:\n" + "\n".join(failed))


if __name__ == "__main__":
    main()
