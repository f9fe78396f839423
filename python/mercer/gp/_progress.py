"""The progress bar of a long job."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, NoReturn

if TYPE_CHECKING:
    from tqdm import tqdm

# The seconds for which a job runs silently.
DELAY = 2.0


class Progress:
    """A context whose value shows a job's progress. With no `quantity`, it shows nothing."""

    def __init__(self, job: str, quantity: str | None) -> None:
        self._job, self._quantity, self._start = job, quantity, time.monotonic()
        self._bar: tqdm[NoReturn] | None = None

    def __enter__(self) -> Callable[[int, str], None]:
        return self._show

    def _show(self, iterations: int, value: str) -> None:
        if self._quantity is None or time.monotonic() - self._start < DELAY:
            return
        if self._bar is None:
            from tqdm import tqdm

            layout = "{desc}: {n} iterations{postfix}"
            self._bar = tqdm(desc=self._job, bar_format=layout, miniters=0)
        self._bar.set_postfix_str(f"{self._quantity} {value}", refresh=False)
        self._bar.update(iterations - self._bar.n)

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()
