"""Default folds for ordered rows, visits and copies; harmful splitters."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.model_selection import (
    KFold,
    LeaveOneGroupOut,
    StratifiedKFold,
    TimeSeriesSplit,
)
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

from skcal import RecalibratedClassifier, VectorScaling
from skcal._inputs import check_rows
from skcal._models import split_rows
from tests.simulate import log_loss

TREE = DecisionTreeClassifier(min_samples_leaf=30, random_state=0)


def folds_of(X, y, n_folds=5):
    fold = np.full(len(y), -1)
    for number, (_, test) in enumerate(split_rows(check_rows(X, y), n_folds)):
        fold[test] = number
    return fold


def visits(seed, n_subjects, most):
    rng = np.random.default_rng(seed)
    subject = np.arange(n_subjects).repeat(rng.integers(most // 2, most, n_subjects))
    traits = rng.normal(size=(n_subjects, 4))
    X = traits[subject] + 0.02 * rng.normal(size=(len(subject), 4))
    return X, (traits[:, 0] + rng.logistic(size=n_subjects) > 0)[subject] * 1, subject


def by_site(seed, n_rows=2500):
    rng, site = np.random.default_rng(seed), np.arange(n_rows) * 5 // n_rows
    X = np.column_stack([rng.normal(size=n_rows), site])
    return X, (rng.random(n_rows) < expit(X[:, 0] / 2 + 2 * (-1) ** site)) * 1


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("n_subjects", "most"), [(200, 12), (25, 90)])
@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame, sparse.csr_array])
def test_adjacent_visits_stay_in_one_fold(seed, n_subjects, most, container):
    X, y, subject = visits(seed, n_subjects, most)
    n_folds = pd.Series(folds_of(container(X), y)).groupby(subject).nunique()
    assert (n_folds > 1).mean() <= 0.05


@pytest.mark.parametrize("kind", ["readings", "sorted by label", "few cases"])
def test_visits_stay_together_whatever_else_varies(kind):
    X, y, subject = visits(0, 40, 30)
    if kind == "readings":
        X = np.column_stack([X, np.random.default_rng(0).normal(size=X.shape)])
    elif kind == "few cases":
        y = np.isin(subject, [3, 11, 12, 30]) * 1
    else:
        X, y, subject = (each[y.argsort(kind="stable")] for each in (X, y, subject))
    n_folds = pd.Series(folds_of(X, y)).groupby(subject).nunique()
    assert n_folds.max() == 1


def test_sites_are_no_subjects_among_rows_sorted_by_label():
    rng, site = np.random.default_rng(0), np.arange(2400) // 200 % 6
    X, y = np.column_stack([rng.normal(size=2400), site]), np.arange(2400) // 1200
    assert pd.Series(folds_of(X, y)).groupby([site, y]).nunique().min() > 3


@pytest.mark.parametrize("n_folds", [2, 5, 10])
@pytest.mark.parametrize(
    ("n_rows", "n_classes"), [(12, 2), (100, 3), (3000, 2), (600, 40)]
)
@pytest.mark.parametrize("order", [np.asarray, np.sort])
def test_every_fold_trains_on_every_class_and_tests_a_fair_part(
    n_folds, n_rows, n_classes, order
):
    rng = np.random.default_rng(n_rows)
    shares = 1 / np.arange(1, n_classes + 1) ** 1.5
    y = order(rng.choice(n_classes, n_rows, p=shares / shares.sum()))
    fold, counts = folds_of(rng.normal(size=(n_rows, 2)), y, n_folds), np.bincount(y)
    np.testing.assert_array_equal(fold < 0, counts[y] == 1)
    for number in range(fold.max() + 1):
        assert set(y[fold != number]) == set(y)
        assert (fold == number).sum() <= 1.25 * n_rows / (fold.max() + 1) + 2


def test_each_fold_sees_every_site():
    X, y = by_site(0)
    assert pd.crosstab(folds_of(X, y), X[:, 1]).min(axis=None) >= 50


@pytest.mark.parametrize("seed", range(3))
def test_rows_sorted_by_site_are_calibrated_as_shuffled_ones(seed):
    (X, y), (new, y_new) = by_site(seed), by_site(seed + 10)
    order, model = (
        np.random.default_rng(0).permutation(len(y)),
        RecalibratedClassifier(TREE, VectorScaling()),
    )
    got, expected = (
        log_loss(y_new, model.fit(X[r], y[r]).predict_proba(new))
        for r in (slice(None), order)
    )
    assert got < 1.03 * expected


@pytest.mark.parametrize(
    "convert", [np.asarray, sparse.csr_array, lambda X: [str(row) for row in X]]
)
@pytest.mark.parametrize("multilabel", [False, True])
def test_exact_copies_stay_in_one_fold(convert, multilabel):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 3)), rng.random((300, 2) if multilabel else 300) < 0.2
    original = rng.permutation(np.append(np.arange(300), rng.integers(60, size=400)))
    rows = check_rows(convert(X[original]), y[original], multilabel=multilabel)
    for train, test in split_rows(rows, 5):
        assert not set(original[train]) & set(original[test])


@pytest.mark.parametrize("kind", ["coarse values", "few events"])
def test_copies_are_told_from_chance_and_from_kinds_of_rows(kind):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(500, 5)), np.arange(500) < 7
    original = np.append(np.arange(500), rng.integers(7, size=486))
    if kind == "coarse values":
        X, y = (2 * X).round(), rng.random(500) < 0.5
        original = rng.permutation(1500) % 500
    n_folds = pd.Series(folds_of(X[original], y[original])).groupby(original).nunique()
    assert (n_folds > 1)[y].mean() < 0.05


@pytest.mark.parametrize("noise", [0, 1])
def test_rows_that_coincide_are_no_copies(noise):
    rng = np.random.default_rng(0)
    X = rng.integers(6, size=(2000, 2))
    y = X.sum(axis=1) + noise * rng.logistic(size=2000) > 5
    assert pd.Series(folds_of(X, y)).groupby(X @ [1, 6]).nunique().min() > 1


def test_a_splitter_that_holds_out_whole_sites_is_refused_unless_they_are_groups():
    X, y = by_site(0)
    with pytest.raises(ValueError, match=r"folds of cv.*integer cv"):
        RecalibratedClassifier(TREE, VectorScaling(), cv=KFold(5)).fit(X, y)
    ahead = RecalibratedClassifier(TREE, VectorScaling(), cv=TimeSeriesSplit(3)).fit(
        X, y
    )
    assert not hasattr(ahead, "estimators_")
    order = np.random.default_rng(0).permutation(len(y))
    for cv, given in (KFold(5), {}), (LeaveOneGroupOut(), {"groups": order % 4}):
        RecalibratedClassifier(TREE, VectorScaling(), cv=cv).fit(
            X[order], y[order], **given
        )


@pytest.mark.parametrize("exact", [False, True])
def test_a_splitter_that_parts_copies_is_refused_where_the_model_learns_them(exact):
    X, y, subject = visits(0, 200, 10)
    if exact:
        first = np.random.default_rng(0).permutation(np.searchsorted(subject, subject))
        X, y = X[first], y[first]
    cv = StratifiedKFold(5, shuffle=True, random_state=0)
    with pytest.raises(ValueError, match="folds of cv"):
        RecalibratedClassifier(KNeighborsClassifier(3), VectorScaling(), cv=cv).fit(
            X, y
        )
    stump = DecisionTreeClassifier(max_depth=1)
    assert (
        RecalibratedClassifier(stump, VectorScaling(), cv=cv).fit(X, y).score(X, y)
        > 0.6
    )
