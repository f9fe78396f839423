"""The manual's pictures. `figures.py` says which to draw."""

import re

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from benchmarks.harness import duration, times_faster

COLOURS = {"met": "#0072b2", "at floor": "#8c8c8c", "missed": "#d55e00", "no peer": "#0072b2"}
# An area with more rows has no room for their names.
MOST_BARS = 14
RATIO = "times faster than the fastest peer"

plt.switch_backend("agg")
# Text stays text, and ids repeat, so that the files are small and change only with the data.
plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "mercer", "font.size": 9})
plt.rcParams.update({"axes.spines.top": False, "axes.spines.right": False})


def save(ax, path):
    metadata = {"Date": None} if path.suffix == ".svg" else {"Software": None}
    ax.figure.savefig(path, dpi=110, bbox_inches="tight", metadata=metadata)
    plt.close(ax.figure)


def of_area(results):
    compared = [result for result in results if result.peer]
    if len(compared) > MOST_BARS:
        return ratio_by_time(compared)
    named = {result.work.replace("`", ""): result for result in compared or results}
    if compared:
        return ratio_bars(named)
    seconds = [result.seconds for result in named.values()]
    return bars(named, seconds, map(duration, seconds), "seconds")


def ratio_bars(named):
    notes = [f"{times_faster(result.ratio)}  {result.peer}" for result in named.values()]
    ax = bars(named, [result.ratio for result in named.values()], notes, RATIO)
    ax.axvline(1, color="black", linewidth=0.7)
    return ax


def bars(named, lengths, notes, unit):
    _, ax = plt.subplots(figsize=(5, 0.4 + 0.28 * len(named)))
    colours = [COLOURS[result.verdict] for result in named.values()]
    drawn = ax.barh(list(named), lengths, 0.7, color=colours)
    ax.bar_label(drawn, list(notes), padding=4)
    ax.invert_yaxis()
    ax.set_xlabel(unit)
    ax.tick_params(axis="y", length=0)
    return ax


def ratio_by_time(results):
    """Draw a point for each row, to show at which sizes of job the lead is small."""
    _, ax = plt.subplots(figsize=(7.5, 2.8))
    for verdict, marker in {"met": "o", "at floor": "s", "missed": "x"}.items():
        if points := [(r.seconds, r.ratio) for r in results if r.verdict == verdict]:
            style = {"color": COLOURS[verdict], "markersize": 4}
            ax.loglog(*np.transpose(points), marker, label=f"{verdict}: {len(points)}", **style)
    ax.axhline(1, color="black", linewidth=0.7)
    ax.axhline(2, color="black", linewidth=0.7, linestyle=":")
    ax.xaxis.set_major_formatter(FuncFormatter(lambda seconds, _: duration(seconds)))
    ax.yaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}×")
    for axis in ax.xaxis, ax.yaxis:
        axis.set_minor_formatter(NullFormatter())
    ax.set(xlabel="Mercer's time", ylabel=RATIO)
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return ax


def example(readme):
    """Run the README's first example, and draw its posterior."""
    names = {}
    exec(re.search(r"(?s)```python\n(.*?)```", readme.read_text("utf-8"))[1], names)
    _, ax = plt.subplots(figsize=(7.5, 2.8))
    names["post"].plot(np.linspace(0, 2600, 800), noise=True, ax=ax)
    ax.set(xlabel="day", ylabel="y")
    return ax
