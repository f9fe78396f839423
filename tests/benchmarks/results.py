"""Stores a run in docs, as one CSV file of rows for each instruction set and one of methods."""

import csv
import json
from pathlib import Path

DOCS = Path(__file__).resolve().parents[2] / "docs"


def areas():
    """Return whether each area is slow, by its name."""
    modules = sorted(Path(__file__).parent.glob("*.py"))
    sources = {path.stem: path.read_text("utf-8") for path in modules}
    return {
        name: "\nSLOW = True" in text for name, text in sources.items() if "\ndef rows(" in text
    }


def record(timing):
    """Return the columns of a timing. Times are in seconds, and tables within a cell are JSON."""
    peers = {
        name: _rounded(timing.peers[name]) for name in sorted(timing.peers, key=timing.peers.get)
    }
    fastest = next(iter(peers), "")
    accuracy = {
        name: {key: _rounded(value) for key, value in {"seconds": seconds, **figures}.items()}
        for name, (seconds, figures) in timing.scores.items()
    }
    return {
        "work": timing.name,
        "mercer_s": _rounded(timing.mercer),
        "peer": fastest,
        "peer_s": peers.pop(fastest, ""),
        "floor_s": _rounded(timing.floor) if timing.floor else "",
        "overhead_s": _rounded(timing.overhead) if timing.overhead else "",
        "target": f"{timing.target:g}" if fastest else "",
        "verdict": timing.verdict,
        "other_peers": json.dumps(peers, ensure_ascii=False) if peers else "",
        "accuracy": json.dumps(accuracy, ensure_ascii=False) if accuracy else "",
    }


def store(area, timings, method, avx2):
    """Replace an area's rows and its method, and keep those of the other areas."""
    name = "performance-avx2.csv" if avx2 else "performance.csv"
    _replace(DOCS / name, {"area": area}, [record(timing) for timing in timings])
    _replace(DOCS / "performance-method.csv", {"file": name, "area": area}, [method])


def _replace(path, key, records):
    kept = []
    if path.exists():
        with path.open(encoding="utf-8", newline="") as file:
            kept = [old for old in csv.DictReader(file) if not key.items() <= old.items()]
    lines = sorted(kept + [key | new for new in records], key=lambda line: [line[k] for k in key])
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, [*key, *records[0]], lineterminator="\n")
        writer.writeheader()
        writer.writerows(lines)


def _rounded(number):
    return float(f"{number:.5g}")
