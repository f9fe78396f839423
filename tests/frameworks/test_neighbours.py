"""Mercer's hooks never break another package, and private names that go cost only speed."""

import importlib
import subprocess
import sys

from mercer._imports import when_imported

WITH_PYTORCH = """
import numpy as np, torch
from mercer import EQ, Delta, dense
from mercer.matrix import logdet

def loss(length, x):
    return logdet((EQ().stretch(length) + Delta())(x))

length, x = torch.tensor(2.0, requires_grad=True), torch.tensor([0.0, 1.0])
torch.optim.Adam([length])
for function in (loss, torch.compile(loss, backend="eager")):
    (slope,) = torch.autograd.grad(function(length, x), length)
    # The determinant is 4 - exp(-1 / length²).
    np.testing.assert_allclose(slope, -np.exp(-0.25) / 4 / (4 - np.exp(-0.25)), rtol=1e-5)
"""

WITH_TENSORFLOW = """
import numpy as np, keras, tensorflow as tf
from mercer import EQ, dense

scale, length = keras.layers.Layer().add_weight((), "ones"), tf.Variable(2.0)
with tf.GradientTape() as tape:
    value = dense((scale * EQ().stretch(length))([0.0], [1.0]))
np.testing.assert_allclose(tape.gradient(value, [scale, length]), np.exp(-0.125) / [1, 8], 1e-6)
"""


def run(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Mercer could not" not in done.stderr


def test_packages_that_are_imported_after_mercer():
    run(f"import mercer\n{WITH_PYTORCH}\n{WITH_TENSORFLOW}")


def test_every_private_name_may_go():
    gone = "import mercer._imports; mercer._imports.private = lambda name, default: default"
    run(f"{gone}\n{WITH_PYTORCH}\n{WITH_TENSORFLOW}")


def test_a_failing_hook_is_logged_and_the_import_goes_on(tmp_path, monkeypatch, caplog):
    (tmp_path / "neighbour.py").write_text("answer = 42")
    monkeypatch.syspath_prepend(tmp_path)
    seen = []
    when_imported("neighbour", lambda module: module.missing)
    when_imported("neighbour", lambda module: seen.append(module.answer))
    assert [importlib.import_module("neighbour").answer] == seen
    when_imported("neighbour", lambda module: 1 / 0)
    assert [record.name for record in caplog.records] == ["mercer"] * 2
