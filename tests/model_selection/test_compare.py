import base64
import re
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.metrics import log_loss
from sklearn.model_selection import (
    GroupKFold,
    RepeatedKFold,
    ShuffleSplit,
    StratifiedKFold,
    TimeSeriesSplit,
    cross_val_predict,
    cross_val_score,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC

from skcal import GroupwiseCalibration, TemperatureScaling, VectorScaling
from skcal.metrics import expected_cost, worst_group_loss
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
