"""Monthly CO₂ at Mauna Loa, and the model of Rasmussen and Williams, section 5.4.3."""

import mercer
from mercer import EQ, RQ
from mercer.gp import GP


def monthly_means():
    """Return times in years, and centred concentrations."""
    from statsmodels.datasets import co2

    monthly = co2.load_pandas().data["co2"].resample("MS").mean().dropna()
    years = (monthly.index.year + monthly.index.month / 12).to_numpy()
    return years[:, None], (monthly - monthly.mean()).to_numpy()


def model():
    trend = 50.0**2 * EQ().stretch(50.0)
    season = 2.0**2 * EQ().stretch(100.0) * EQ().stretch(1.0).periodic(mercer.fixed(1.0))
    irregular = 0.5**2 * RQ(1.0).stretch(1.0)
    weather = 0.1**2 * EQ().stretch(0.1)
    return GP(trend + season + irregular + weather, mean=0, noise=0.1**2)


def scikit_learn_model(**options):
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.gaussian_process.kernels import RBF, ExpSineSquared, RationalQuadratic, WhiteKernel

    trend = 50.0**2 * RBF(50.0)
    season = 2.0**2 * RBF(100.0) * ExpSineSquared(1.0, 1.0, periodicity_bounds="fixed")
    irregular = 0.5**2 * RationalQuadratic(1.0, 1.0)
    weather = 0.1**2 * RBF(0.1) + WhiteKernel(0.1**2)
    return GaussianProcessRegressor(trend + season + irregular + weather, alpha=0, **options)
