"""Whole loops of Bayesian optimisation on Hartmann-6, beside BoTorch's own model."""

from functools import partial

import numpy as np

from benchmarks.harness import Job
from benchmarks.loops import by_botorch, by_mercer, design, hartmann, step

SLOW = True


def rows(seed, quick):
    seeds = range(seed, seed + (2 if quick else 10))
    yield Job(
        f"Hartmann-6, {len(seeds)} loops of 40 steps from 14 points",
        mercer=partial(loops, by_mercer, seeds),
        peers={"BoTorch's own model": lambda: partial(loops, by_botorch, seeds)},
        score=regret_scores,
    )


def loops(fit, seeds, steps=40):
    """Return the simple regret of each loop."""
    import torch

    regrets = []
    for seed in seeds:
        x, y = design(14, seed)
        for _ in range(steps):
            x = torch.cat([x, step(fit, x, y)])
            y = hartmann(x)
        regrets.append(3.32237 - y.max().item())
    return np.array(regrets)


def regret_scores(regrets):
    return {
        "mean regret": regrets.mean(),
        "median regret": np.median(regrets),
        "mean log₁₀ regret": np.log10(regrets).mean(),
    }
