"""Observations against the rows that they stand for, and against closed forms."""

import numpy as np
import pytest
from scipy import stats

from skcal._noise import Observations, quantile_bins, quantiles

RNG = np.random.default_rng(0)
COUNT, UNIT = RNG.integers(1, 6, 120), RNG.uniform(0.5, 3, 120)
CLUSTERS = np.arange(120) // 4
VALUES, CELLS = RNG.normal(size=30)[CLUSTERS] + RNG.normal(size=120), np.arange(120) % 3
ROWS = np.arange(120).repeat(COUNT)


def test_the_variance_by_cluster_is_that_of_the_cluster_means():
    observations = Observations(np.ones(120), np.ones(120), CLUSTERS)
    expected = stats.sem(VALUES.reshape(30, 4).mean(axis=1)) ** 2
    assert observations.variance_of_mean(VALUES) == pytest.approx(expected)
    assert observations.design_effect(VALUES) == pytest.approx(
        expected / stats.sem(VALUES) ** 2
    )
    assert observations.critical_value(0.9) == pytest.approx(1.699, abs=1e-3)


def test_the_effective_size_of_sampling_weights_is_that_of_kish():
    size = Observations(UNIT, UNIT).effective_weights().sum()
    assert size == pytest.approx(UNIT.sum() ** 2 / (UNIT @ UNIT))


@pytest.mark.parametrize("clusters", [None, CLUSTERS, np.arange(120)], ids=range(3))
def test_counts_equal_their_rows_written_out(clusters):
    def figures(observations, values, cells):
        totals = observations.cell_totals(values, cells, 3)
        return np.hstack(
            [
                observations.number,
                observations.degrees_of_freedom,
                observations.n_units(values > 1),
                observations.variance_of_mean(values),
                observations.design_effect(values),
                observations.critical_value(0.9, values),
                observations.step(values > 1),
                observations.cell_design_effects(values, cells),
                observations.effective_weights((values, cells)).sum(),
                (totals.T @ totals).toarray().ravel(),
            ]
        )

    counted = Observations(COUNT * UNIT, UNIT, clusters)
    written = Observations(
        UNIT[ROWS], UNIT[ROWS], None if clusters is None else clusters[ROWS]
    )
    np.testing.assert_allclose(
        figures(counted, VALUES, CELLS), figures(written, VALUES[ROWS], CELLS[ROWS])
    )


@pytest.mark.parametrize("clusters", [None, CLUSTERS], ids=["counts", "clusters"])
def test_draws_have_the_variance_of_the_mean(clusters):
    observations, rng = (
        Observations(COUNT * UNIT, UNIT, clusters),
        np.random.default_rng(1),
    )
    pools, factors = observations.multipliers(rng, 4000)
    multiplied = (observations.share * VALUES) @ factors[pools]
    weights = observations.bootstrap(rng, 4000) * observations.weight
    resampled = weights @ VALUES / weights.sum(axis=1)
    expected = observations.variance_of_mean(VALUES)
    assert multiplied.var() == pytest.approx(expected, rel=0.1)
    assert resampled.var() == pytest.approx(expected, rel=0.2)


def test_weighted_quantiles_and_bins_are_those_of_repeated_rows():
    shares = [0.1, 0.5, 0.77]
    expected = np.quantile(VALUES[ROWS], shares, method="inverted_cdf")
    np.testing.assert_array_equal(quantiles(VALUES, COUNT / 7, shares), expected)
    sizes = np.bincount(quantile_bins(VALUES, COUNT, 4), COUNT)
    assert abs(sizes - COUNT.sum() / 4).max() < COUNT.max()
