import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine
from sklearn.gaussian_process import GaussianProcessClassifier, GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.utils.estimator_checks import check_estimator

from mercer import EQ
from mercer.sklearn import GPClassifier, GPRegressor


@pytest.mark.filterwarnings("ignore")
def test_it_passes_check_estimator():
    check_estimator(GPClassifier())


def test_raw_data_and_named_classes():
    x, codes = load_wine(return_X_y=True, as_frame=True)
    y = pd.Series(["red", "white", "rosé"])[codes].set_axis(x.index)
    x, x_test, y, y_test = train_test_split(x, y, random_state=0)
    model = GPClassifier().fit(x, y)
    assert model.classes_.tolist() == ["red", "rosé", "white"]
    assert model.posteriors_[0].columns == list(x.columns)
    assert model.score(x_test, y_test) > 0.95
    assert log_loss(y_test, model.predict_proba(x_test)) < 0.3


def test_several_classes_are_scikit_learns_at_equal_parameters():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(60, 2)), rng.integers(3, size=60)
    ours = GPClassifier(2.0 * EQ(), optimize=False).fit(x, y)
    theirs = GaussianProcessClassifier(2.0 * RBF(), optimizer=None).fit(x, y)
    np.testing.assert_allclose(ours.predict_proba(x), theirs.predict_proba(x), atol=5e-4)
    want = theirs.log_marginal_likelihood_value_
    assert ours.log_marginal_likelihood_value_ == pytest.approx(want)


@pytest.mark.parametrize("normalize_y", [False, True])
def test_the_regressor_takes_several_columns_as_scikit_learns_does(normalize_y):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(30, 2)), [1, 100] * rng.normal(size=(30, 2)) + [5, -70]
    ours = GPRegressor(EQ(), noise=0.1, optimize=False, normalize_y=normalize_y).fit(x, y)
    theirs = GaussianProcessRegressor(RBF(), alpha=0.1, optimizer=None, normalize_y=normalize_y)
    theirs.fit(x, y)
    for wanted in {"return_std": True}, {"return_cov": True}:
        for a, b in zip(
            ours.predict(x[:4], **wanted), theirs.predict(x[:4], **wanted), strict=True
        ):
            np.testing.assert_allclose(a, b, atol=1e-8)
    assert ours.sample_y(x[:4], 3).shape == theirs.sample_y(x[:4], 3).shape
