"""Run the benchmarks beside this file, and print one Markdown table."""

import argparse
import importlib
import importlib.metadata
import multiprocessing
import os
import platform
import re
import sys
import time
import traceback
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

HERE = Path(__file__).resolve().parent
# Modules here are named after what they time, and must not hide packages of those names.
sys.path[0] = str(HERE.parent)

from benchmarks import harness  # noqa: E402

PAGE = HERE.parents[1] / "docs" / "performance.md"
HEADING = "## Results\n"
PACKAGES = ["numpy", "scipy", "torch", "jax", "mlkernels", "gpytorch", "scikit-learn", "UQpy"]
PACKAGES += ["celerite2", "tinygp", "gpboost"]


def parse_options():
    areas = [path.stem for path in sorted(HERE.glob("*.py")) if "\ndef rows(" in path.read_text()]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("areas", nargs="*", default=areas, help=f"any of {', '.join(areas)}")
    parser.add_argument("-k", "--filter", default="", help="a regular expression for row names")
    parser.add_argument("--seed", type=int, default=0, help="draws the data and the sweep's sizes")
    parser.add_argument("--data", help="a folder of .npz files with x, y, x_test and y_test")
    parser.add_argument("--quick", action="store_true", help="fewer rows and shorter timings")
    parser.add_argument("--write", action="store_true", help=f"put the table in docs/{PAGE.name}")
    options = parser.parse_args()
    if unknown := set(options.areas) - set(areas):
        parser.error(f"areas must be among {', '.join(areas)}, got {', '.join(sorted(unknown))}")
    if options.data and not Path(options.data).is_dir():
        parser.error(f"--data must be a folder, got {options.data}")
    return options


def measure(area, options):
    """Return the timings of an area, and the names of the rows that failed."""
    warnings.simplefilter("ignore")
    timings, failed, start = [], [], time.monotonic()
    seconds = 0.06 if options.quick else 0.12
    for row in importlib.import_module(f"benchmarks.{area}").rows(options.seed, options.quick):
        if not re.search(options.filter, row.name):
            continue
        try:
            timings.append(harness.measure(row, seconds))
            print(harness.line(timings[-1]), file=sys.stderr, flush=True)
        except Exception:
            # One row must not cost the results of all the others.
            traceback.print_exc()
            failed.append(row.name)
    print(f"{area} took {time.monotonic() - start:.0f} s", file=sys.stderr, flush=True)
    return timings + harness.totals(timings), failed


def measure_apart(options):
    """Give each area a process, so that none meets the threads and imports of another."""
    timings, failed = [], []
    for area in options.areas:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            try:
                found, names = pool.submit(measure, area, options).result()
            except Exception:
                traceback.print_exc()
                found, names = [], [f"all of {area}"]
        timings, failed = timings + found, failed + names
    return timings, failed


def report(timings):
    """The table, under a note of how it was made."""
    from mercer._runtime import extension

    cpuinfo = Path("/proc/cpuinfo")
    named = cpuinfo.exists() and re.search(r"model name\s*: (.*)", cpuinfo.read_text())
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in PACKAGES)
    verdicts = Counter(timing.verdict for timing in timings)
    jobs = [timing for timing in timings if timing.scores]
    return (
        f'- Command: `make bench ARGS="{" ".join(sys.argv[1:])}"`\n'
        f"- Machine: {named[1] if named else platform.machine()}, {extension.get_num_threads()} "
        f"cores, {extension.go.InstructionSet().upper()}, {platform.system()}\n"
        f"- Software: Python {platform.python_version()}, {versions}\n"
        f"- Rows: {', '.join(f'{count} {verdict}' for verdict, count in verdicts.most_common())}\n"
        f"\n{harness.table(timings)}\n"
    ) + (f"\n{harness.accuracy_table(jobs)}\n" if jobs else "")


def main():
    options = parse_options()
    os.environ.setdefault("JAX_ENABLE_X64", "1")
    os.environ["MERCER_BENCH_DATA"] = options.data or ""
    timings, failed = measure_apart(options)
    text = report(timings)
    print(text, end="")
    if options.write:
        PAGE.write_text(f"{PAGE.read_text().partition(HEADING)[0]}{HEADING}\n{text}")
    if failed:
        sys.exit("These rows failed:\n" + "\n".join(failed))


if __name__ == "__main__":
    main()
