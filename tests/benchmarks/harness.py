"""Times Mercer beside its peers, checks that they agree, and prints the table.

A benchmark module stands beside this one, and yields rows:

    from benchmarks.harness import Row

    def rows(seed, quick):
        x = np.random.default_rng(seed).normal(size=(500, 3))
        yield Row(
            "EQ k(x), n = 500",
            mercer=lambda: np.asarray(EQ()(x)),
            peers={"scikit-learn": lambda: partial(RBF(), x)},
        )

A row is measured before the next one is asked for. A module that times another process
yields a Timing instead, and one that fits models yields a Job, whose accuracy is printed too.
A module that takes minutes sets `SLOW = True`, and runs only when it is asked for.
"""

import math
import os
import sys
import time
import timeit
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

# A row this close to its floor meets its target, whatever the peers take.
NEAR_FLOOR = 1.25
FAR_BEHIND = 1.6

Call = Callable[[], object]


@dataclass(frozen=True)
class Row:
    """One job. Calls return an array, a number, or nested lists and tuples of them."""

    name: str
    mercer: Call
    # Each value builds the peer's call, so a row that is filtered out compiles nothing.
    peers: dict[str, Callable[[], Call]]
    # The least that the hardware must do, or the best known ways of doing the job, Mercer's own
    # included, of which the fastest counts. Its result is not compared.
    floor: Call | list[Call] | None = None
    # How many times faster than the fastest peer Mercer should be.
    target: float = 2.0
    # The allowed difference, relative to a result's largest entry. By default it follows
    # the precision.
    tolerance: float | None = None
    # Takes a call's results as a list of arrays, and returns figures to print beside its time.
    score: Callable[[list[np.ndarray]], dict[str, float]] | None = None
    # How many times the floor Mercer may take.
    near_floor: float = NEAR_FLOOR
    # Builds a call to a custom operation that does nothing: the framework's fixed cost, which
    # a peer made of built-in operations does not pay. It is shown, and changes no verdict.
    overhead: Callable[[], Call] | None = None


@dataclass(frozen=True)
class Job:
    """A whole job, from raw data to predictions. Contenders need not agree: each is scored."""

    name: str
    mercer: Call
    # Each value imports what the peer needs, and returns its call.
    peers: dict[str, Callable[[], Call]]
    # Takes a call's result, and returns figures by name.
    score: Callable[[object], dict[str, float]]
    target: float = 2.0
    # Contenders that are shown, but do another job than the one with the target.
    others: dict[str, Callable[[], Call]] = field(default_factory=dict)
    # Jobs of one group get a further row, of their total times and mean scores.
    group: str | None = None


@dataclass(frozen=True)
class Timing:
    """The best times of one row, in seconds."""

    name: str
    target: float
    mercer: float
    peers: dict[str, float]
    floor: float | None
    # For a job, each contender's time and its figures.
    scores: dict[str, tuple[float, dict[str, float]]] = field(default_factory=dict)
    group: str | None = None
    near_floor: float = NEAR_FLOOR
    overhead: float | None = None

    @property
    def ratio(self):
        return min(self.peers.values(), default=math.nan) / self.mercer

    @property
    def verdict(self):
        if self.ratio >= self.target:
            return "met"
        if self.floor and self.mercer <= self.near_floor * self.floor:
            return "at floor"
        return "missed" if self.peers else "no peer"


def data_sets():
    """Return x, y, x_test and y_test of each .npz file in the folder of --data, by name."""
    folder = os.environ.get("MERCER_BENCH_DATA")
    paths = sorted(Path(folder).glob("*.npz")) if folder else []
    return {p.stem: [np.load(p)[key] for key in ("x", "y", "x_test", "y_test")] for p in paths}


def regression_scores(y_test, prediction):
    """Score the mean and the variance of new observations."""
    mean, variance = map(np.ravel, prediction)
    squares = (y_test - mean) ** 2
    return {
        "RMSE": math.sqrt(squares.mean()),
        "NLPD": np.mean(np.log(2 * np.pi * variance) + squares / variance) / 2,
        "95% coverage": np.mean(squares <= 1.96**2 * variance),
    }


def multiplying(count):
    """Return a floor for a factorisation: so many multiplications as one matrix product."""
    side = round(count ** (1 / 3))
    a, b, product = np.ones((3, side, side))
    return lambda: np.matmul(a, b, out=product)


def measure_job(job):
    """Time and score each contender. One that takes under three seconds gets the best of three."""
    scores = {}
    for name, build in {"Mercer": lambda: job.mercer, **job.peers, **job.others}.items():
        call, best = build(), math.inf
        for _ in range(3):
            _settle()
            start = time.perf_counter()
            result = call()
            if (best := min(best, time.perf_counter() - start)) > 3:
                break
        scores[name] = best, job.score(result)
    peers = {name: scores[name][0] for name in job.peers}
    return Timing(job.name, job.target, scores["Mercer"][0], peers, None, scores, job.group)


def totals(timings):
    """Return a timing for each group of jobs."""
    found = []
    for group in dict.fromkeys(timing.group for timing in timings if timing.group):
        members = [timing for timing in timings if timing.group == group]
        scores = {}
        for name, (_, figures) in members[0].scores.items():
            times, each = zip(*(timing.scores[name] for timing in members), strict=True)
            # Errors in different units have no mean.
            means = {key: np.mean([f[key] for f in each]) for key in figures if key != "RMSE"}
            scores[name] = sum(times), means
        peers = {name: scores[name][0] for name in members[0].peers}
        name = f"{group}, all {len(members)} sets"
        found.append(Timing(name, members[0].target, scores["Mercer"][0], peers, None, scores))
    return found


def measure(row, seconds):
    """Check `row`, and time each of its contenders for about `seconds`."""
    if isinstance(row, Timing):
        return row
    if isinstance(row, Job):
        return measure_job(row)
    peers = {name: build() for name, build in row.peers.items()}
    mercer, ours = _warm(row.mercer)
    figures = {"Mercer": row.score(ours)} if row.score else {}
    for name in list(peers):
        peers[name], theirs = _warm(peers[name])
        if row.score:
            figures[name] = row.score(theirs)
        try:
            _check(ours, theirs, row.tolerance, f"{row.name}: Mercer and {name}")
        except AssertionError as error:
            # XLA miscompiles some thin products. A row fails only if no peer agrees.
            del peers[name]
            if not peers:
                raise
            print(f"{error}, so that peer is left out", file=sys.stderr)
        del theirs
    del ours

    floors = [row.floor] if callable(row.floor) else row.floor or []
    calls = [mercer, *peers.values(), *floors]
    best = [_best(call, seconds / 5) for call in calls]
    # Two more turns keep a passing disturbance from deciding the row. Peers that are far
    # behind do not need them.
    for _ in range(2):
        far = FAR_BEHIND * min(best[1 : 1 + len(peers)], default=math.inf)
        for k, call in enumerate(calls):
            if not 1 <= k <= len(peers) or best[k] < far:
                best[k] = min(best[k], _best(call, seconds * 2 / 5))
    # A peer that beats the floor has shown that the hardware can do better.
    floor = min(best[1:]) if floors else None
    times = dict(zip(["Mercer", *peers], best, strict=False))
    scores = {name: (times[name], figures[name]) for name in times if name in figures}
    overhead = _best(_warm(row.overhead())[0], seconds / 5) if row.overhead else None
    ours = times.pop("Mercer")
    return Timing(row.name, row.target, ours, times, floor, scores, None, row.near_floor, overhead)


def _warm(call):
    """Make the first call. Return a call that waits for JAX's results, and the results."""
    leaves = _leaves(call())
    arrays = [np.asarray(leaf.detach() if hasattr(leaf, "detach") else leaf) for leaf in leaves]
    if not hasattr(leaves[-1], "block_until_ready"):
        return call, arrays
    # All results of one compiled function are ready together, and waiting costs time.
    return (lambda: _leaves(call())[-1].block_until_ready()), arrays


def _leaves(result):
    if isinstance(result, (list, tuple)):
        return [leaf for part in result for leaf in _leaves(part)]
    return [result]


def _check(ours, theirs, tolerance, who):
    if [a.size for a in ours] != [b.size for b in theirs]:
        shapes = [[leaf.shape for leaf in leaves] for leaves in (ours, theirs)]
        raise AssertionError(f"{who} give shapes {shapes[0]} and {shapes[1]}")
    for a, b in zip(ours, theirs, strict=True):
        allowed = tolerance or (2e-3 if np.float32 in (a.dtype, b.dtype) else 1e-6)
        difference, size = np.abs(a.ravel() - b.ravel()).max(), np.abs(a).max()
        if not difference <= allowed * size:
            raise AssertionError(f"{who} differ by {difference:.3g} in results up to {size:.3g}")


def _best(call, seconds):
    """Return the best time of one call, among groups that are long enough for the clock."""
    timer = timeit.Timer(call)
    _settle()
    end = time.perf_counter() + seconds
    best = timer.timeit(1)
    while time.perf_counter() < end:
        number = math.ceil(1e-3 / best)
        best = min(best, timer.timeit(number) / number)
    return best


def _settle():
    """Wait until the last contender's OpenMP and BLAS threads stop spinning."""
    for _ in range(60):
        before = time.process_time()
        time.sleep(0.005)
        if time.process_time() - before < 0.001:
            return


def table(timings):
    """Return the timings as Markdown, worst ratio first."""
    lines = [
        "| work | Mercer | fastest peer | ratio | floor | target | other peers |",
        "| --- | --- | --- | --- | --- | --- | --- |",
    ]
    ordered = sorted(timings, key=lambda t: t.ratio if t.peers else math.inf)
    return "\n".join(lines + [line(timing) for timing in ordered])


def accuracy_table(timings):
    """Return the jobs' figures as Markdown, with a line for each contender."""
    lines = ["| job | by | time | accuracy |", "| --- | --- | --- | --- |"]
    for timing in timings:
        for name, (seconds, figures) in timing.scores.items():
            shown = ", ".join(f"{key} {value:.4g}" for key, value in figures.items())
            lines.append(f"| {timing.name} | {name} | {duration(seconds)} | {shown} |")
    return "\n".join(lines)


def line(timing):
    """Return one row of the table."""
    ranked = sorted(timing.peers.items(), key=lambda peer: peer[1])
    peers = [f"{duration(seconds)} {name}" for name, seconds in ranked]
    overhead = [f"{duration(timing.overhead)} an empty operation"] if timing.overhead else []
    cells = [
        timing.name,
        duration(timing.mercer),
        "".join(peers[:1]),
        times_faster(timing.ratio) if peers else "",
        duration(timing.floor) if timing.floor else "",
        f"{timing.target:g}×, {timing.verdict}" if peers else "",
        ", ".join(peers[1:] + overhead),
    ]
    return "| " + " | ".join(cells) + " |"


def times_faster(ratio):
    """Round down, so that a near miss never reads as the target."""
    return f"{math.floor(10 * ratio) / 10:.1f}×"


def duration(seconds):
    unit, size = next(u for u in [("s", 1), ("ms", 1e-3), ("µs", 0)] if seconds >= u[1])
    return f"{float(f'{seconds / (size or 1e-6):.3g}'):g} {unit}"
