"""Run the benchmarks beside this file, and print a Markdown table for each."""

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

from benchmarks import harness, results  # noqa: E402

PACKAGES = ["numpy", "scipy", "torch", "jax", "mlkernels", "gpytorch", "scikit-learn", "UQpy"]
PACKAGES += ["celerite2", "tinygp", "gpboost", "botorch", "pykeops", "tensorflow"]
# These hold NumPy's and SciPy's BLAS to older instructions and smaller blocks.
BLAS_LIMITS = ["OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"]
AVX2 = {
    "MERCER_SIMD": "avx2",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}


def parse_options():
    areas = results.areas()
    slow = [name for name in areas if areas[name]]
    usual = [name for name in areas if name not in slow]
    parser = argparse.ArgumentParser(description=__doc__)
    choices = f"any of {', '.join(usual)}; and, only if named, {', '.join(slow)}"
    parser.add_argument("areas", nargs="*", default=usual, help=choices)
    parser.add_argument("-k", "--filter", default="", help="a regular expression for row names")
    parser.add_argument("--seed", type=int, default=0, help="draws the data and the sweep's sizes")
    parser.add_argument("--data", help="a folder of .npz files with x, y, x_test and y_test")
    parser.add_argument("--quick", action="store_true", help="fewer rows and shorter timings")
    parser.add_argument("--avx2", action="store_true", help="cap Mercer and its peers to AVX2")
    parser.add_argument("--write", action="store_true", help="replace these areas' rows in docs")
    options = parser.parse_args()
    if unknown := set(options.areas) - set(areas):
        parser.error(f"areas must be among {', '.join(areas)}, got {', '.join(sorted(unknown))}")
    if options.data and not Path(options.data).is_dir():
        parser.error(f"--data must be a folder, got {options.data}")
    return options


def measure(area, options):
    """Return the timings of an area, the names of the rows that failed, and the method."""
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
    took = round(time.monotonic() - start)
    print(f"{area} took {took} s", file=sys.stderr, flush=True)
    return timings + harness.totals(timings), failed, describe(area, options) | {"seconds": took}


def describe(area, options):
    """Return how an area was run. Only the process that ran it knows its BLAS libraries."""
    from threadpoolctl import threadpool_info

    from mercer._runtime import extension

    cpuinfo = Path("/proc/cpuinfo")
    named = cpuinfo.exists() and re.search(r"model name\s*: (.*)", cpuinfo.read_text())
    versions = [f"{name} {importlib.metadata.version(name)}" for name in PACKAGES]
    blas = [
        f"{Path(pool['filepath']).parent.name.removesuffix('.libs')}: {pool['internal_api']} "
        f"{pool['version']} {pool.get('architecture', '')}".strip()
        for pool in threadpool_info()
        if pool["user_api"] == "blas"
    ]
    if torch := sys.modules.get("torch"):
        library = re.search(r"BLAS_INFO=(\w+)", torch.__config__.show())[1]
        blas.append(f"torch: {library}, ATen {torch.backends.cpu.get_cpu_capability()}")
    switches = {
        f"--seed {options.seed}": True,
        f"-k '{options.filter}'": options.filter,
        "--data FOLDER": options.data,
        "--quick": options.quick,
        "--avx2": options.avx2,
    }
    return {
        "command": f'make bench ARGS="{area} {" ".join(filter(switches.get, switches))}"',
        "machine": f"{named[1] if named else platform.machine()}, {platform.system()}",
        "cores": extension.get_num_threads(),
        "instructions": extension.go.InstructionSet().upper(),
        "blas": "; ".join(sorted(blas)),
        "software": ", ".join([f"Python {platform.python_version()}", *versions]),
    }


def measure_apart(area, options):
    """Give an area a process, so that it does not meet the threads and imports of another."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        try:
            return pool.submit(measure, area, options).result()
        except Exception:
            traceback.print_exc()
            return [], [f"all of {area}"], {}


def report(timings, method):
    """The table, under a note of how it was made."""
    verdicts = Counter(timing.verdict for timing in timings)
    counts = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common())
    notes = "".join(f"- {key}: {value}\n" for key, value in (method | {"rows": counts}).items())
    jobs = [timing for timing in timings if timing.scores]
    tables = [harness.table(timings), *([harness.accuracy_table(jobs)] if jobs else [])]
    return f"{notes}\n" + "\n\n".join(tables) + "\n"


def main():
    options = parse_options()
    # The areas' processes inherit this environment.
    for name in BLAS_LIMITS:
        os.environ.pop(name, None)
    os.environ.update(AVX2 if options.avx2 else {})
    # torch.compile gives wrong results from a cache that another instruction set filled.
    cache = HERE.parents[1] / "build" / ("inductor-avx2" if options.avx2 else "inductor")
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(cache)
    os.environ.setdefault("JAX_ENABLE_X64", "1")
    os.environ["MERCER_BENCH_DATA"] = options.data or ""
    failed = []
    for area in options.areas:
        timings, names, method = measure_apart(area, options)
        failed += names
        if timings:
            print(report(timings, method), flush=True)
            if options.write:
                results.store(area, timings, method, options.avx2)
    if failed:
        sys.exit("These rows failed:\n" + "\n".join(failed))


if __name__ == "__main__":
    main()
