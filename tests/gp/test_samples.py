"""The files and pickles that release/samples.py wrote, and what they predicted then."""

import json
import pickle
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import mercer

STORED = Path(__file__).with_name("testdata")
FILES = Path(__file__).parents[2] / "core/persist/testdata"
SAMPLES = [
    pytest.param(file.stem, name, expected, id=f"{file.stem}-{name}")
    for file in sorted(STORED.glob("version*.json"))
    for name, expected in json.loads(file.read_text()).items()
]


@pytest.mark.parametrize("version, name, expected", SAMPLES)
def test_a_sample_predicts_as_it_did(version, name, expected):
    saved = mercer.load(FILES / f"{version}-{name}.mercer")
    pickled = pickle.loads((STORED / f"{version}.pickle").read_bytes())[name]
    for post in saved, pickled:
        assert_allclose(post.predict(expected["at"]), expected["predictions"], rtol=1e-8)
