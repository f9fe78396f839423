"""Write the samples of the current format version, which every later release must open.

Run it when a format version is new or has gained a field, and never once that version is released.
"""

import json
import pickle
import struct
import tempfile
from pathlib import Path

import numpy as np

import mercer
from mercer import EQ, SHO, Coregion, Linear, Matern32, Matern52, fixed, param
from mercer.distributions import Lognormal
from mercer.gp import GP, Bernoulli, NoisePerOutput, Poisson, Posterior, StudentT

ROOT = Path(__file__).resolve().parents[1]
FILES = ROOT / "core/persist/testdata"
PICKLES = ROOT / "tests/gp/testdata"


def posteriors() -> dict[str, tuple[Posterior, np.ndarray]]:
    """Return a posterior for each solver and each kind of y, with points to predict at."""
    rng = np.random.default_rng(0)
    x, at = rng.uniform(0, 5, (12, 2)), rng.uniform(0, 5, (3, 2))
    y = np.sin(x[:, 0]) + 0.1 * rng.normal(size=12)
    labelled = [np.column_stack([a[:, 0], np.arange(len(a)) % 2]) for a in (x, at)]

    k = 2.0 * Matern52().stretch([1.5, 3.0])
    gp = GP(k, mean=0.25, noise=0.1)
    length = param(2.0, bounds=(0.1, 50), prior=Lognormal(s=1.0, scale=2.0))
    outputs = EQ().select([0]) * Coregion([[1.0], [0.5]], 0.1).select([1])
    in_the_plane = {
        "dense": GP(k, noise=np.linspace(0.1, 0.2, 12)).condition(x, y),
        "trend": GP(k + Linear().shift(-1e6), noise=0.1).condition(x, y),
        "low-rank": GP(0.5 * Linear(), noise=0.1).condition(np.tile(x, (9, 1)), np.tile(y, 9)),
        "cg": gp.condition(x, y, method="cg", tolerance=1e-12),
        "inducing": gp.condition(x, y, inducing=x[:4]),
        "vecchia": GP(Matern32().stretch(300).spherical(), noise=0.1).condition(x, y, neighbors=3),
        "fitted": GP(fixed(1.0) * EQ().stretch(length)).fit(x, y),
        "bernoulli": GP(k, likelihood=Bernoulli()).condition(x, y > 0),
        "poisson": GP(k, likelihood=Poisson(exposure=1 + x[:, 1])).condition(x, np.arange(12) % 5),
        "student-t": GP(k, likelihood=StudentT(scale=0.3)).condition(x, y),
        "columns": GP(k).fit(x, np.column_stack([y, 10 + 3 * y + np.cos(x[:, 1])])),
    }
    series = GP(Matern32() + SHO(2.0, 3.0), noise=0.1).condition(x[:, 0], y, method="state-space")
    by_output = GP(outputs, likelihood=NoisePerOutput(1, noise=[0.1, 0.3]))
    return {name: (posterior, at) for name, posterior in in_the_plane.items()} | {
        "state-space": (series, at[:, :1]),
        "noise-per-output": (by_output.condition(labelled[0], y), labelled[1]),
    }


def current_version() -> int:
    """Return the version that a new file says it has."""
    with tempfile.TemporaryDirectory() as directory:
        mercer.save(EQ(), path := Path(directory, "kernel.mercer"))
        return struct.unpack_from("<I", path.read_bytes(), 8)[0]


if __name__ == "__main__":
    stem, samples, expected = f"version{current_version()}", posteriors(), {}
    for name, (posterior, at) in samples.items():
        mercer.save(posterior, FILES / f"{stem}-{name}.mercer")
        expected[name] = {
            "at": at.tolist(),
            "predictions": np.array(posterior.predict(at)).tolist(),
        }
    lines = [f"{json.dumps(name)}: {json.dumps(entry)}" for name, entry in expected.items()]
    (PICKLES / f"{stem}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    pickled = {name: posterior for name, (posterior, _) in samples.items()}
    (PICKLES / f"{stem}.pickle").write_bytes(pickle.dumps(pickled, protocol=5))
