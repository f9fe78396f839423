"""Saving and loading, from Python and from Go."""

import json
import os
import pickle
import shutil
import struct
import subprocess
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mercer
from mercer import EQ, RQ, Delta, Linear, Matern52, OneMean, ZeroKernel
from mercer.gp import GP

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
MAGIC = b"\x89MERCER\n"
METHODS = {"exact": {}, "cg": {"method": "cg", "tolerance": 1e-12}, "inducing": {"inducing": 20}}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.mercer"


def round_trip(model, path):
    mercer.save(model, path)
    return mercer.load(path)


def described(params):
    return [(p.name, list(p.values), p.fixed, p.bounds) for p in params]


def write(path, header, version=1):
    """Write a file as docs/format.md describes it."""
    text = json.dumps(header).encode()
    body = MAGIC + struct.pack("<II", version, len(text)) + text
    path.write_bytes(body + struct.pack("<I", zlib.crc32(body)))


shared = mercer.param(0.7, bounds=(0.1, np.inf))


@pytest.mark.parametrize(
    "function",
    [
        ZeroKernel(),
        2 * EQ().stretch([0.1, 1 / 3]) * Linear().shift(1, [2.0, 3.0]) + Delta().select([1]),
        RQ(mercer.fixed(0.5)).periodic(2.5).diff(0, None),
        shared * EQ() + Matern52().stretch(shared),
        sum(EQ().stretch(1.0 + k) for k in range(1500)),
        mercer.ChangePoint(mercer.Matern(0.8), mercer.Polynomial(3) * mercer.Wendland(1), 2, 1, -1),
        mercer.Coregion(mercer.param([[1.0, 2], [3, 4]])) * mercer.SpectralMixture([1], [2], [3]),
        -3.5 * OneMean(),
    ],
    ids=range(8),
)
def test_kernels_and_means_come_back(function, path):
    loaded = round_trip(function, path)
    assert (loaded, str(loaded), type(loaded)) == (function, str(function), type(function))
    assert described(loaded.params) == described(function.params)


@pytest.mark.parametrize("noise", [0, mercer.param(0.1, bounds=(0.01, 1)), [0.1, 0.2]])
def test_gps_come_back(noise, path):
    gp = GP(2.0 * EQ(), mean=1.0, noise=noise)
    for copy in round_trip(gp, path), pickle.loads(pickle.dumps(gp)):
        assert described(copy.params) == described(gp.params)
        assert_array_equal(copy.noise, gp.noise)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kernel", [Matern52(), Linear()], ids=str)
def test_posteriors_come_back(data, kernel, method, path):
    x, y, x_new = data
    frame = pd.DataFrame(x, columns=["größe", '"b"'])
    post = GP(kernel, noise=np.linspace(0.1, 1, 60)).condition(frame, y, **METHODS[method])
    loaded = round_trip(post, path)
    assert_array_equal(loaded.predict(x_new), post.predict(x_new))
    assert (repr(loaded), loaded.columns) == (repr(post), list(frame))


def test_documented_layout_is_read(path):
    page = (ROOT / "docs/format.md").read_text()
    write(path, json.loads(page.split("```json")[1].split("```")[0]))
    assert mercer.load(path) == 2.5 * EQ().stretch(3.0)
    assert mercer.load(path).params[0].fixed


def test_version_1_still_opens():
    """The samples were conditioned on these data, and must never be written again."""
    x, x_new = np.arange(6.0), np.array([0.5, 7.0])
    gp = GP(2.0 * Matern52().stretch(1.5) + 0.5 * Linear(), mean=0.25, noise=0.1)
    want = gp.condition(x, np.sin(x)).predict(x_new)
    saved = mercer.load(ROOT / "core/persist/testdata/version1.mercer")
    pickled = pickle.loads((HERE / "testdata/version1.pickle").read_bytes())
    assert_allclose([saved.predict(x_new), pickled.predict(x_new)], [want, want], rtol=1e-11)


@pytest.mark.parametrize("name", ["low-rank", "dense", "cg", "inducing"])
def test_every_method_of_version_1_still_opens(name, path):
    """The first release wrote the samples, with what it predicted from them."""
    sample = pickle.loads((HERE / "testdata/version1-methods.pickle").read_bytes())[name]
    at, want = np.array(sample["at"]), sample["predictions"]
    saved = mercer.load(ROOT / f"core/persist/testdata/version1-{name}.mercer")
    for post in sample["posterior"], saved, round_trip(saved, path):
        assert_allclose(post.predict(at), want, rtol=1e-9)
        assert_allclose([post.mean(at)[:, 0], post.kernel.elwise(at)[:, 0]], want, rtol=1e-9)
        assert repr(post).split(";")[-1] == sample["repr"].split(";")[-1]
    found = sample["mean"](at)[:, 0], sample["kernel"].elwise(at)[:, 0]
    assert_allclose(found, want, rtol=1e-9)


def test_code_is_refused_by_name_and_the_old_file_stays(path):
    def warp(x):
        return x

    mercer.save(EQ(), path)
    post = GP(EQ(), noise=0.1).condition([0], [1])
    for model, message in [
        (EQ().transform(warp), "holds warp, which is code"),
        (GP(EQ(), mean=warp), "holds warp, which is code"),
        (post.kernel, "save a GP's posterior instead"),
        ([EQ()], "got list"),
    ]:
        with pytest.raises(TypeError, match=message):
            mercer.save(model, path)
    assert mercer.load(path) == EQ()
    assert os.listdir(path.parent) == [path.name]


def test_bad_files_get_clear_errors(path):
    mercer.save(EQ().stretch(2), path)
    good = path.read_bytes()
    for content, message in [
        (b"", "only 0 bytes"),
        (pickle.dumps(list(range(20))), "starts with"),
        (good[:-9], "damaged or cut short"),
        (good.replace(b"2", b"3"), "damaged or cut short"),
    ]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=f"model.mercer: not a valid Mercer file.*{message}"):
            mercer.load(path)
    write(path, {}, version=3)
    with pytest.raises(ValueError, match=r"newer release.*version 3"):
        mercer.load(path)
    deep = [{"kind": "Reversed", "operands": [k]} for k in range(1000)]
    write(path, {"kernel": [{"kind": "EQ"}, *deep]})
    with pytest.raises(ValueError, match="nested at most 1000 deep"):
        mercer.load(path)


def test_errors_of_the_system_keep_their_class(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        mercer.load(tmp_path / "absent")
    with pytest.raises(FileNotFoundError, match="absent"):
        mercer.save(EQ(), tmp_path / "absent" / "model")
    with pytest.raises(ValueError, match="not a regular file"):
        mercer.save(EQ(), tmp_path)


def test_another_go_module_serves_what_python_fitted(data, tmp_path):
    for source in HERE / "testdata/main.go", ROOT / "go.sum":
        shutil.copy(source, tmp_path)
    module = "github.com/mercer-ml/mercer"
    (tmp_path / "go.mod").write_text(
        f'module server\ngo 1.26.0\nrequire {module} v0.0.0\nreplace {module} => "{ROOT}"\n'
    )
    build = ["go", "build", "-mod=mod", "-o", "server", "."]
    subprocess.run(build, cwd=tmp_path, env={**os.environ, "CGO_ENABLED": "0"}, check=True)

    x, y, x_new = data
    fitted = GP(2.0 * Matern52().stretch([1, 1]) + 0.5 * Linear(), 0.1, 0.1).fit(x, y)
    paths = tmp_path / "python.mercer", tmp_path / "go.mercer"
    for post in [fitted, *(fitted.prior.condition(x, y, **METHODS[m]) for m in ("cg", "inducing"))]:
        mercer.save(post, paths[0])
        request = json.dumps(x_new.ravel().tolist())
        reply = subprocess.check_output([tmp_path / "server", *paths], input=request, text=True)
        assert_array_equal(json.loads(reply), post.predict(x_new))
        assert paths[0].read_bytes() == paths[1].read_bytes()
