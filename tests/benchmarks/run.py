"""Run the benchmarks beside this file, and print one Markdown table."""

import argparse
import importlib
import os
import re
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
# Modules here are named after what they time, and must not hide packages of those names.
sys.path[0] = str(HERE.parent)

from benchmarks import harness  # noqa: E402


def main():
    areas = [path.stem for path in sorted(HERE.glob("*.py")) if "\ndef rows(" in path.read_text()]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("areas", nargs="*", default=areas, help=f"any of {', '.join(areas)}")
    parser.add_argument("-k", "--filter", default="", help="a regular expression for row names")
    parser.add_argument("--seed", type=int, default=0, help="draws the data and the sweep's sizes")
    parser.add_argument("--quick", action="store_true", help="fewer rows and shorter timings")
    options = parser.parse_args()
    if unknown := set(options.areas) - set(areas):
        parser.error(f"areas must be among {', '.join(areas)}, got {', '.join(sorted(unknown))}")
    os.environ.setdefault("JAX_ENABLE_X64", "1")

    timings = []
    for area in options.areas:
        for row in importlib.import_module(f"benchmarks.{area}").rows(options.seed, options.quick):
            if re.search(options.filter, row.name):
                timings.append(harness.measure(row, 0.1 if options.quick else 0.6))
                print(harness.line(timings[-1]), file=sys.stderr, flush=True)
    print(harness.table(timings))


if __name__ == "__main__":
    main()
