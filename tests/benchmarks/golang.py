"""The Go API, by the benchmarks in core/kernel, beside plain Go loops on all cores."""

import re
import subprocess
from collections import defaultdict
from pathlib import Path

from benchmarks.harness import Timing

RESULT = r"(?m)^Benchmark(\w+)/(\w+)/n=(\d+),d=(\d+)/([A-Za-z]+)\S*\s+\d+\s+([\d.]+) ns/op"


def rows(seed, quick):
    options = ["-run=^$", "-bench=.", "-count=3", f"-benchtime={30 if quick else 200}ms"]
    root = Path(__file__).resolve().parents[2]
    output = subprocess.check_output(["go", "test", *options, "./core/kernel"], cwd=root, text=True)
    times = defaultdict(lambda: defaultdict(list))
    for kernel, call, n, d, who, nanoseconds in re.findall(RESULT, output):
        times[f"{kernel} `{call}`, n = {int(n):,}, d = {d}, Go"][who].append(
            float(nanoseconds) / 1e9
        )
    for name, of in times.items():
        yield Timing(name, 2.0, min(of["Mercer"]), {"a Go loop": min(of["loop"])}, None)
