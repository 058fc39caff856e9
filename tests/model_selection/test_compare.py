import base64
import re
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy.special import expit, logit
from scipy.stats import sem
from sklearn.datasets import make_classification
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    RepeatedKFold,
    ShuffleSplit,
    StratifiedKFold,
    TimeSeriesSplit,
    cross_val_predict,
    cross_val_score,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC

from skcal import (
    GroupwiseCalibration,
    TemperatureScaling,
    UtilityPatching,
    VectorScaling,
)
from skcal.metrics import calibration_disparity, expected_cost, worst_group_loss
from skcal.model_selection import compare_calibrators
from skcal.utilities import ClassWise, Decision
from tests.simulate import predictions

X, Y = make_classification(300, 8, n_informative=4, n_classes=3, random_state=0)
SITE = np.arange(300) % 2
COSTS = np.array([[0, 3.0], [5, 2], [9, 1]])


def test_the_table_equals_cross_validation_by_hand():
    maps = [VectorScaling(), GroupwiseCalibration()]
    result = compare_calibrators(
        GaussianNB(),
        X,
        Y,
        calibrators=maps,
        utility=Decision(COSTS),
        sensitive_features=SITE,
        cv=StratifiedKFold(5),
    )
    scores = cross_val_predict(GaussianNB(), X, Y, method="predict_proba")
    losses = -cross_val_score(VectorScaling(), scores, Y, scoring="neg_log_loss")
    row = result.table.loc["VectorScaling"]
    assert (row["log_loss"], row["log_loss_std"]) == pytest.approx(
        (losses.mean(), losses.std(ddof=1))
    )
    _, test = next(StratifiedKFold(5).split(X, Y))
    first, y, proba = result.folds.loc["uncalibrated", 0], Y[test], scores[test]
    assert first["log_loss"] == pytest.approx(log_loss(y, proba))
    assert first["accuracy"] == pytest.approx(np.mean(proba.argmax(axis=1) == y))
    assert first["predicted_cost"] == pytest.approx((proba @ COSTS).min(axis=1).mean())
    assert first["realized_cost"] == pytest.approx(expected_cost(y, proba, costs=COSTS))
    worst = worst_group_loss(y, proba, sensitive_features=SITE[test])
    assert first["worst_group_loss"] == pytest.approx(worst)
    assert result.table.index[result.table["recommended"]].tolist() == [
        result.recommended
    ]


def test_the_model_is_fitted_once_per_fold():
    class Counting(GaussianNB):
        fits = 0

        def fit(self, X, y):
            Counting.fits += 1
            return super().fit(X, y)

    assert len(compare_calibrators(Counting(), X, Y, cv=3).table) == 7
    assert Counting.fits == 3


def test_saved_logits_equal_their_probabilities():
    y, proba = predictions(sharpness=3)
    maps = {"T": TemperatureScaling()}
    expected = compare_calibrators(None, proba, y, calibrators=maps)
    logits = np.log(proba)[:, ::-1]
    result = compare_calibrators(
        None, logits, y, calibrators=maps, input_type="logits", classes=[2, 1, 0]
    )
    np.testing.assert_allclose(result.table["uc"], expected.table["uc"])
    assert result.recommended == "T"


@pytest.mark.parametrize(
    ("cv", "n_folds"),
    [
        (TimeSeriesSplit(3), 2),
        (GroupKFold(3), 3),
        (RepeatedKFold(n_splits=2, n_repeats=2, random_state=0), 4),
    ],
)
@pytest.mark.filterwarnings("ignore:Noise is counted by group")
def test_other_splitters_with_weights(cv, n_folds):
    groups = np.arange(300) % 6 if isinstance(cv, GroupKFold) else None
    result = compare_calibrators(
        SVC(),
        X,
        Y,
        calibrators=[VectorScaling()],
        cv=cv,
        groups=groups,
        sample_weight=SITE + 0.5,
    )
    assert len(result.folds) == 2 * n_folds
    assert np.isfinite(result.folds).all(axis=None)


def test_maps_of_one_kind_get_their_own_rows():
    y, proba = predictions()
    maps = [VectorScaling(), VectorScaling(alpha=9)]
    names = compare_calibrators(None, proba, y, calibrators=maps).table.index
    assert names.tolist() == [
        "uncalibrated",
        "VectorScaling()",
        "VectorScaling(alpha=9)",
    ]
    with pytest.raises(ValueError, match="its own name"):
        compare_calibrators(None, proba, y, calibrators=[maps[0], maps[0]])


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(source)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def test_the_page_is_offline_and_names_stay_text(tmp_path):
    y, proba = predictions(sharpness=3)
    label, name = r"<b>$\x$ 猫", "<script>_$1$"
    result = compare_calibrators(
        None,
        proba,
        np.array([label, "b", "c"])[y],
        calibrators={name: TemperatureScaling()},
        utility=ClassWise(label),
        sensitive_features=np.array(["<i>$north$", "south & east"])[SITE],
    )
    result.to_html(tmp_path / "report.html")
    source = (tmp_path / "report.html").read_text(encoding="utf-8")
    page = Page(source)
    assert not page.tags & {"b", "i", "script", "link"}
    assert name in page.text
    assert "<i>$north$" in page.text
    worst = result.groups.xs("uncalibrated", level="calibrator")["log_loss"].max()
    assert worst == pytest.approx(worst_group_loss(y, proba, sensitive_features=SITE))
    assert "<b>$" in page.text
    assert "http" not in re.sub('base64,[^"]*', "", source)
    pictures = [base64.b64decode(data) for data in re.findall('base64,([^"]*)', source)]
    drawn = "".join(
        text for svg in pictures for text in ElementTree.fromstring(svg).itertext()
    )
    assert len(pictures) == 2
    assert name in drawn
    assert "<b>$" in drawn
    assert result._repr_html_() in source


def test_without_matplotlib_the_error_names_the_extra(monkeypatch):
    y, proba = predictions()
    result = compare_calibrators(None, proba, y, calibrators=[])
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    with pytest.raises(ImportError, match=r"skcal\[plot\]"):
        result.to_html()
    assert "<table>" in result._repr_html_()


@pytest.mark.parametrize(
    "cv",
    [
        RepeatedKFold(n_splits=3, n_repeats=3, random_state=0),
        ShuffleSplit(1, random_state=0),
    ],
)
def test_saved_scores_are_split_as_asked(cv):
    y, proba = predictions()
    table = compare_calibrators(
        None, proba, y, calibrators=[VectorScaling()], cv=cv
    ).table
    expected = -cross_val_score(
        VectorScaling(), proba, y, cv=cv, scoring="neg_log_loss"
    )
    assert table.loc["VectorScaling", "log_loss"] == pytest.approx(expected.mean())


@pytest.mark.parametrize("own", [{"classes": [2, 1, 0]}, {"input_type": "logits"}])
def test_what_a_map_declares_is_not_overruled(own):
    y, proba = predictions()
    with pytest.raises(ValueError, match="Pass them to compare_calibrators"):
        compare_calibrators(None, proba, y, calibrators=[VectorScaling(**own)])


def shifted(seed, shift=0.0, n_rows=400, mean=0.0):
    rng = np.random.default_rng(seed)
    odds = rng.normal(mean, 1.5, n_rows)
    return expit(odds), (rng.random(n_rows) < expit(odds + shift)).astype(int)


PLATT = {"calibrators": {"Platt": TemperatureScaling(fit_intercept=True)}, "cv": 2}


def test_only_a_clear_gain_is_recommended():
    results = [compare_calibrators(None, *shifted(seed), **PLATT) for seed in range(8)]
    assert sum(each.recommended == "Platt" for each in results) <= 2
    assert "no map's gain is clear of noise" in min(each.summary() for each in results)
    risk, y = shifted(0, 1.0)
    result = compare_calibrators(None, risk, y, **PLATT | {"cv": StratifiedKFold(2)})
    assert result.recommended == "Platt"
    mapped = cross_val_predict(
        PLATT["calibrators"]["Platt"], risk, y, cv=2, method="predict_proba"
    )
    gain = np.log(mapped[np.arange(400), y] / np.where(y, risk, 1 - risk))
    found = result.table.loc["Platt", ["log_loss_gain", "log_loss_gain_se"]]
    assert found.tolist() == pytest.approx([gain.mean(), sem(gain)])


def test_the_gain_is_counted_by_group_and_by_the_type_of_weight():
    (risk, y), rows = shifted(0, 0.0, 200), np.repeat(np.arange(200), 9)

    def error(risk, y, **given):
        options = PLATT | {"cv": list(KFold(2).split(y))} | given
        table = compare_calibrators(None, risk, y, **options).table
        return table.loc["Platt", "log_loss_gain_se"]

    once = error(risk, y)
    assert error(risk[rows], y[rows], groups=rows) == pytest.approx(once, rel=0.2)
    assert error(risk, y, sample_weight=9, weight_type="sampling") == pytest.approx(
        once
    )
    assert error(risk, y, sample_weight=9, weight_type="counts") < 0.5 * once


def test_group_figures_pool_the_folds():
    (risk, y), site = shifted(0), np.arange(400) // 100
    y[:100] = risk[:100] > 0.1
    result = compare_calibrators(
        None, risk, y, sensitive_features=site, **PLATT | {"cv": KFold(4)}
    )
    expected = [
        f(y, risk, sensitive_features=site)
        for f in (worst_group_loss, calibration_disparity)
    ]
    found = result.table.loc["uncalibrated", ["worst_group_loss", "disparity"]]
    assert found.tolist() == pytest.approx(expected)
    assert result.groups.index.names == ["group", "calibrator"]


def test_fit_parameters_reach_the_estimator_cut_to_each_fold():
    class Picky(GaussianNB):
        def fit(self, X, y, first, depth):
            assert depth == 3
            np.testing.assert_array_equal(first, X[:, 0])
            return super().fit(X, y)

    params = {"first": X[:, 0], "depth": 3}
    compare_calibrators(Picky(), X, Y, calibrators=[], cv=2, params=params)
    with pytest.raises(ValueError, match="Pass sample_weight="):
        compare_calibrators(GaussianNB(), X, Y, params={"sample_weight": SITE})
    with pytest.raises(ValueError, match="would go unused"):
        compare_calibrators(None, *shifted(0), params=params)


def test_a_map_gets_the_models_input_or_the_given_features():
    seen = []

    class Reader(VectorScaling):
        def _uses_features(self):
            return True

        def _fit(self, sample):
            seen.append(None if sample.features is None else sample.features.shape)
            return super()._fit(sample)

    options = {"calibrators": [Reader()], "cv": 2}
    compare_calibrators(GaussianNB(), X, Y, **options)
    compare_calibrators(GaussianNB(), X, Y, features=X[:, :2], **options)
    y, proba = predictions()
    compare_calibrators(None, proba, y, features=X[:, :5], **options)
    compare_calibrators(None, proba, y, **options)
    compare_calibrators(
        FrozenEstimator(VectorScaling().fit(proba, y)), proba, y, **options
    )
    assert seen[::2] == [(150, 8), (150, 2), (150, 5), None, None]


def test_a_rare_second_class_is_readable():
    risk, y = shifted(0, 1.5, 10_000, mean=-9)
    y[:4] = 1
    result = compare_calibrators(None, risk, y, **PLATT)
    assert not re.search(r">(± )?0\.0+<", result.to_html())
    assert "top class" not in result.to_html()
    assert result._curves["uncalibrated"][0].quantity == "probability (class 1)"


def test_costs_that_vary_by_row_are_read_from_the_models_input():
    stakes = Decision(COSTS, per_unit={3: [[0, 0], [1, 0], [2, 0]]})
    maps = [UtilityPatching(utility=stakes, max_iter=2)]
    result = compare_calibrators(
        GaussianNB(), abs(X), Y, calibrators=maps, utility=stakes, cv=StratifiedKFold(2)
    )
    proba = cross_val_predict(GaussianNB(), abs(X), Y, cv=2, method="predict_proba")
    cost = expected_cost(Y, proba, costs=stakes, features=abs(X))
    assert result.table.loc["uncalibrated", "realized_cost"] == pytest.approx(cost)


def test_a_site_with_another_base_rate_is_judged_as_it_is():
    (risk, y), site = shifted(0), np.arange(400) // 100
    y[:100], X = risk[:100] > 0.05, logit(risk)[:, None]
    model, cv = LogisticRegression(), KFold(4)
    proba = cross_val_predict(model, X, y, cv=cv, method="predict_proba")
    table = compare_calibrators(
        model, X, y, calibrators=[], sensitive_features=site, cv=cv
    ).table
    worst = worst_group_loss(y, proba, sensitive_features=site)
    assert table["worst_group_loss"].item() == pytest.approx(worst)
