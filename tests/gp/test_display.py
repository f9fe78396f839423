"""Tables and plots."""

import xml.etree.ElementTree as ET

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import mercer
from mercer import EQ
from mercer.distributions import Lognormal
from mercer.gp import GP


def parse(model):
    return ET.fromstring(model._repr_html_().replace("<br>", "\n"))


def test_table_lists_parameters():
    kernel = mercer.fixed(2.0) * EQ().stretch(mercer.param([1.5, 3], bounds=(1, 9)))
    gp = GP(kernel, 4.0, mercer.param(0.1, prior=Lognormal(2.0)))
    assert [[cell.text for cell in row] for row in parse(gp).iter("tr")][1:] == [
        ["stretch[0]", "1.5", "1 to 9", None],
        ["stretch[1]", "3", "1 to 9", None],
        ["scale", "2", "fixed", None],
        ["mean", "4", None, None],
        ["noise", "0.1", "positive", "Lognormal(s=2, loc=0, scale=1)"],
    ]


def test_names_are_distinct_and_follow_the_columns(data):
    frame = pd.DataFrame(data[0], columns=["age", "dose"])
    kernel = EQ().select([-1]) * EQ().select([0]) + mercer.RQ(0.5).stretch([1, 2])
    prior = GP(kernel).fit(frame, data[1]).prior
    assert prior.names == [
        *["term0.stretch[dose]", "term0.stretch2[age]", "term0.scale"],
        *["term1.alpha", "term1.stretch[age]", "term1.stretch[dose]", "term1.scale"],
        *["mean", "noise"],
    ]
    assert len({p.name for p in prior.params}) == len(prior.params) == 8


def test_gps_print_a_few_digits_and_kernels_all():
    kernel = EQ().stretch([1 / 3, 2]) + mercer.RQ(0.5)
    assert repr(GP(kernel, 2 / 3, 0)) == "GP(EQ() > [0.3333, 2] + RQ(0.5), mean=0.6667, noise=0)"
    assert parse(GP(kernel)).find(".//code").text == "EQ() > [0.3333, 2] + RQ(0.5)"
    assert str(EQ().stretch(1 / 3)) == f"EQ() > {1 / 3}"


def test_users_names_stay_text(data):
    def function(x):
        return x

    function.__name__ = function.__qualname__ = "<script>f</script>"
    frame = pd.DataFrame(data[0], columns=["<img src='a'/>", r"$\b & c$"])
    post = GP(EQ().transform(function).stretch([1, 2]), noise=0.1).fit(frame, data[1])
    page = parse(post)
    assert not {"script", "img"} & {element.tag for element in page.iter()}
    for name in [function.__name__, *frame.columns]:
        assert name in "".join(page.itertext())
    figure = Figure()
    assert post.plot(column=1, ax=figure.subplots()).get_xlabel().startswith(frame.columns[1])
    figure.draw_without_rendering()


def test_large_models_make_small_tables():
    kernel = sum(EQ().stretch(np.full(50, 1.0 + k)) for k in range(200))
    assert len(GP(kernel, noise=np.ones(10**5))._repr_html_()) < 20_000


@pytest.mark.parametrize("options", [{}, {"inducing": 8}])
def test_plot_shows_data_mean_and_band(options):
    x = np.linspace(0, 5, 30)
    post = GP(EQ(), noise=0.1).condition(x, np.sin(x), **options)
    ax = post.plot(ax=Figure().subplots())
    grid, curve = ax.lines[0].get_data()
    mean, variance = post.predict(grid)
    band, points = ax.collections
    assert_allclose(curve, mean)
    assert band.get_paths()[0].vertices[:, 1].max() == pytest.approx(
        np.max(mean + 1.96 * np.sqrt(variance)), rel=1e-3
    )
    assert_allclose(sorted(points.get_offsets().tolist()), np.c_[x, np.sin(x)])
