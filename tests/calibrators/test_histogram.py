import cvxpy as cp
import numpy as np
import pandas as pd
import pytest

from skcal import HistogramBinning
from skcal.losses import get_loss

STRATEGIES = ["quantile", "uniform", "distinct"]


def draw(n_rows, n_classes, seed=0):
    rng = np.random.default_rng(seed)
    proba = rng.multinomial(10, np.ones(n_classes) / n_classes, n_rows) / 10
    return proba, (proba + rng.gumbel(size=proba.shape)).argmax(axis=1)


@pytest.mark.parametrize(
    ("strategy", "cut"),
    [
        ("quantile", lambda p: pd.qcut(p, 5)),
        ("uniform", lambda p: pd.cut(p, np.linspace(0, 1, 6))),
    ],
)
def test_binary_bins_predict_their_frequencies(strategy, cut):
    rng = np.random.default_rng(0)
    scores = rng.beta(2, 2, 1000)
    y = rng.random(1000) < scores
    expected = pd.Series(y).groupby(cut(scores), observed=True).transform("mean")
    binning = HistogramBinning(n_bins=5, strategy=strategy).fit(scores, y)
    np.testing.assert_allclose(binning.transform(scores)[:, 1], expected)


@pytest.mark.parametrize("strategy", ["uniform", "distinct"])
def test_multiclass_cells_predict_their_frequencies(strategy):
    proba, y = draw(500, 3)
    keys = [proba.argmax(axis=1), proba.max(axis=1) >= 0.5]
    cells = list(proba.T) if strategy == "distinct" else keys
    expected = pd.DataFrame(np.eye(3)[y]).groupby(cells).transform("mean")
    binning = HistogramBinning(n_bins=2, strategy=strategy, alpha=0).fit(proba, y)
    np.testing.assert_allclose(binning.transform(proba), expected, atol=1e-12)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_rounding_and_repeats_change_nothing(strategy, n_classes):
    proba, y = draw(300, n_classes)
    weight = np.arange(300) % 4
    settings = {"n_bins": 10, "strategy": strategy}
    expected = HistogramBinning(**settings).fit(proba, y, weight).transform(proba)
    rows = np.repeat(np.arange(300), weight)[::-1]
    with np.errstate(divide="ignore"):
        logits = np.log(proba) + np.linspace(-9, 9, 300)[:, None]
    for input_type, X in [("proba", proba.astype(np.float32)), ("logits", logits)]:
        binning = HistogramBinning(input_type=input_type, **settings)
        mapped = binning.fit(X[rows], y[rows]).transform(X)
        np.testing.assert_allclose(mapped, expected, atol=1e-6)


def test_unseen_labels_stay_possible_and_unseen_cells_pass_through():
    binning = HistogramBinning(strategy="uniform").fit(
        [0.1] * 9 + [0.9] * 9, [0] * 9 + [1] * 9
    )
    low, middle = binning.transform([0.1, 0.4])[:, 1]
    assert low == pytest.approx((18 * 0.1 + 0.5) / 19 / 10)
    assert middle == pytest.approx((18 * 0.4 + 0.5) / 19)


@pytest.mark.parametrize("loss", ["log", "brier"])
def test_weighted_fits_are_exact_above_the_floor(loss):
    proba, y = draw(40, 4)
    weight = np.random.default_rng(0).gamma(0.3, size=40)
    binning = HistogramBinning(n_bins=2, alpha=3)
    problem = binning._weighted_problem(binning._read_sample(proba, y, None))
    reached = weight @ problem.row_losses(
        problem.solve(weight, get_loss(loss)), get_loss(loss)
    )
    table = cp.Variable(problem.shape)
    if loss == "log":
        losses = -cp.log(table[problem.cell, y])
    else:
        losses = cp.sum(cp.square(table[problem.cell] - np.eye(4)[y]), axis=1)
    allowed = [table >= problem.floor, cp.sum(table, axis=1) == 1]
    least = cp.Problem(cp.Minimize(weight @ losses), allowed).solve(cp.CLARABEL)
    assert reached == pytest.approx(least, abs=1e-6)


@pytest.mark.parametrize(
    "setting", [{"n_bins": 0}, {"strategy": "kmeans"}, {"alpha": -1}]
)
def test_bad_settings_are_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        HistogramBinning(**setting).fit([0.2, 0.8], [0, 1])
