"""Training by Bayes by backprop."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau
from tqdm import tqdm

from mercer._losses import checks
from mercer.sml._weights import set_flag
from mercer.sml.losses import GaussianKullbackLeiblerDivergence, _NetworkDivergence

_Batches = Iterable[Sequence[Any]]
_TRAINING = ("train_loss", "train_nll", "train_divergence")


class BBBTrainer:
    """Minimises loss_function(model(x), y) + β·divergence(model), by Bayes by backprop.

    Args:
        scheduler: One or several, which step after each epoch.
        loss_function: By default, the mean squared error.
        divergence: By default, the Gaussian KL divergence.

    Attributes:
        history: "train_loss", "train_nll", "train_divergence" and "test_nll": tensors with each
            epoch's mean over its batches. Epochs that did not run are NaN.
    """

    def __init__(
        self,
        model: nn.Module,
        optimizer: torch.optim.Optimizer,
        scheduler: LRScheduler | Sequence[LRScheduler] | None = None,
        loss_function: Callable[..., torch.Tensor] | None = None,
        divergence: Callable[[nn.Module], torch.Tensor] | None = None,
    ) -> None:
        self.model, self.optimizer = model, optimizer
        self.scheduler: Any = [scheduler] if hasattr(scheduler, "step") else scheduler
        self.loss_function = nn.MSELoss() if loss_function is None else loss_function
        self.divergence = GaussianKullbackLeiblerDivergence() if divergence is None else divergence
        checks.instance(model, "model", nn.Module, "a torch.nn.Module")
        checks.instance(optimizer, "optimizer", torch.optim.Optimizer, "a torch.optim.Optimizer")
        checks.instance(
            self.scheduler or [], "scheduler", (list, tuple), "a scheduler or a list of them"
        )
        checks.instance(self.loss_function, "loss_function", Callable, "a module or a function")
        checks.instance(self.divergence, "divergence", Callable, "a module or a function")
        self.history = {name: torch.tensor(math.nan) for name in (*_TRAINING, "test_nll")}

    def run(
        self,
        train_data: _Batches | None = None,
        test_data: _Batches | None = None,
        epochs: int = 100,
        num_samples: int = 1,
        tolerance: float = 0.0,
        beta: float = 1.0,
        *,
        progress: bool = True,
    ) -> None:
        """Train on `train_data`, and after each epoch evaluate on `test_data`.

        Args:
            train_data, test_data: A DataLoader or a list of batches: inputs, and then a target.
            num_samples: How many draws of the weights each batch's loss is averaged over.
            tolerance: Stop once an epoch's training loss is below this. Use `-math.inf` with a
                loss that may be negative.
            beta: β. The divergence is added to the loss of every batch.
            progress: Show a progress bar.
        """
        if train_data is None and test_data is None:
            raise ValueError("train_data or test_data must be given, got neither")
        epochs, draws = checks.integer(epochs, "epochs"), checks.integer(num_samples, "num_samples")
        tolerance, beta = checks.real(tolerance, "tolerance"), checks.finite(beta, "beta")
        names = _TRAINING * (train_data is not None) + ("test_nll",) * (test_data is not None)
        self.history |= {name: torch.full((epochs,), math.nan, device="cpu") for name in names}

        bar = tqdm(range(epochs), unit="epoch", disable=not progress)
        with bar, _weighted(self.divergence, beta):
            for epoch in bar:
                means = [] if train_data is None else self._train(train_data, draws, beta)
                self.model.eval()
                means += [] if test_data is None else self._test(test_data)
                for name, mean in zip(names, means, strict=True):
                    self.history[name][epoch] = torch.tensor(mean, dtype=torch.float64)
                bar.set_postfix_str(f"{names[0]}={means[0]:.4g}", refresh=False)
                if train_data is not None and not means[0] >= tolerance:
                    if math.isnan(means[0]):
                        warnings.warn(
                            f"training stopped at a NaN loss in epoch {epoch + 1}", stacklevel=2
                        )
                    break

    def _train(self, batches: _Batches, draws: int, beta: float) -> list[float]:
        set_flag(self.model.train(), "sampling", True)
        self.optimizer.zero_grad()
        found = []
        for *inputs, target in batches:
            nll = self.loss_function(self.model(*inputs), target)
            for _ in range(draws - 1):
                nll = nll + self.loss_function(self.model(*inputs), target)
            nll, divergence = nll / draws if draws > 1 else nll, self.divergence(self.model)
            loss = torch.add(nll, divergence, alpha=beta)
            loss.backward()
            self.optimizer.step()
            self.optimizer.zero_grad()
            found.append((loss.item(), nll.item(), divergence.item()))
        means = _means(found, "train_data")
        for scheduler in self.scheduler or ():
            scheduler.step(*means[:1] if isinstance(scheduler, ReduceLROnPlateau) else ())
        return means

    @torch.no_grad()
    def _test(self, batches: _Batches) -> list[float]:
        found = [(self.loss_function(self.model(*x), y).item(),) for *x, y in batches]
        return _means(found, "test_data")


@contextmanager
def _weighted(divergence: Any, beta: float) -> Iterator[None]:
    """Tell a divergence of Mercer's what it will be multiplied by."""
    own: Any = vars(divergence) if isinstance(divergence, _NetworkDivergence) else {}
    own["_beta"] = beta
    try:
        yield
    finally:
        own["_beta"] = 1.0


def _means(rows: Sequence[Sequence[float]], name: str) -> list[float]:
    if not rows:
        raise ValueError(f"{name} must give batches in every epoch, got none")
    return [sum(column) / len(rows) for column in zip(*rows, strict=True)]
