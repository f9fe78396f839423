"""MercerKernel's hyperparameters in `get_params` and `set_params`."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as sk
from sklearn.model_selection import GridSearchCV

from mercer import EQ, RQ, fixed, param
from mercer.sklearn import MercerKernel


def test_a_grid_search_scores_as_on_scikit_learns_own_kernel():
    x = np.random.default_rng(0).uniform(-2, 2, (30, 2))

    def scores(kernel, name):
        model = GaussianProcessRegressor(kernel + sk.WhiteKernel(0.01), optimizer=None)
        search = GridSearchCV(model, {f"kernel__k1__{name}": [0.3, [1, 2], [2, 1]]}, cv=3)
        return search.fit(x, np.sin(2 * x[:, 0])).cv_results_["mean_test_score"]

    ours = scores(MercerKernel(EQ().stretch(param([1, 1]))), "stretch_0")
    np.testing.assert_allclose(ours, scores(sk.RBF([1, 1]), "length_scale"), 1e-9)


def test_values_are_read_and_written_by_name():
    k = MercerKernel(RQ(fixed(2.0)).stretch(param(1.0, (0.5, 5))) + EQ().stretch([3, 4]))
    before = clone(k)
    assert list(k.get_params()) == ["kernel", "alpha_0", "stretch_0", "stretch_1"]
    assert list(k.get_params(deep=False)) == ["kernel"]
    assert k.set_params(**k.get_params()) == before
    k.set_params(alpha_0=7, stretch_1=[5, 6])
    np.testing.assert_allclose(np.exp(k.theta), [1, 5, 6])
    assert (k.get_params()["alpha_0"], before.get_params()["alpha_0"]) == (7, 2)
    k.theta = np.log([2, 1, 1])
    assert k.get_params()["stretch_0"] == pytest.approx(2)
    assert before.set_params(scale_0=3, kernel=2 * EQ()).kernel == 3 * EQ()
    for wrong, message in [
        ({"length": 1}, "one of .*stretch_1.*got 'length'"),
        ({"stretch_1": [1, 2, 3]}, "2 entries, got 3"),
        ({"stretch_0": 9}, "bounds"),
    ]:
        with pytest.raises(ValueError, match=message):
            k.set_params(**wrong)
