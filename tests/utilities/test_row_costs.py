import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import skcal
from skcal import UtilityPatching, best_action
from skcal.metrics import expected_cost, smooth_calibration_error
from skcal.metrics import utility_calibration_error as uc
from skcal.model_selection import compare_calibrators, utility_calibration_scorer
from skcal.utilities import Decision, Union
from tests.simulate import predictions

FEE, LOSS = np.array([[0, 5], [0, 5]]), np.array([[0, 0], [1, 0]])
STAKES = Decision(FEE, per_unit={"amount": LOSS})


def payments(n_rows, seed=0):
    """Return labels, scores that overlook the risk of large amounts, and features."""
    rng = np.random.default_rng(seed)
    z, size = rng.normal(-3, 1.2, n_rows), rng.normal(size=n_rows)
    y = (rng.random(n_rows) < expit(z + size)).astype(int)
    return y, expit(z), pd.DataFrame({"z": z, "amount": np.exp(3.5 + size)})


@pytest.mark.parametrize("seed", range(3))
def test_actions_cost_and_error_equal_brute_force(seed):
    rng = np.random.default_rng(seed)
    y, proba = predictions(60)
    weight, features = rng.integers(0, 3, 60), rng.normal(size=(60, 3))
    costs, first, last = rng.normal(size=(3, 3, 4))
    decision = Decision(costs, per_unit={2: last, 0: first})
    own = np.array([costs + a * first + c * last for a, _, c in features])
    expected = np.einsum("ic,ica->ia", proba, own)
    actions, predicted = expected.argmin(axis=1), expected.min(axis=1)
    paid = own[np.arange(60), y, actions]
    residual = weight * (paid - predicted) / weight.sum()
    worst = max(
        abs(residual[(low <= predicted) & (predicted <= high)].sum())
        for low in predicted
        for high in predicted
    )
    given = {"features": features, "sample_weight": weight}
    assert (best_action(proba, decision, features=features) == actions).all()
    cost = expected_cost(y, proba, costs=decision, **given)
    assert cost == pytest.approx(np.average(paid, weights=weight))
    assert uc(y, proba, utility=decision, **given) == pytest.approx(worst)


def test_a_constant_column_equals_a_plain_matrix():
    y, score, _ = payments(2000)
    plain, features = Decision(FEE + 60 * LOSS), {"amount": [60] * 2000}
    for metric in (uc, smooth_calibration_error):
        by_row = metric(y, score, utility=STAKES, features=features)
        assert by_row == pytest.approx(metric(y, score, utility=plain))
    fixed = UtilityPatching(utility=plain, init="passthrough").fit(score, y)
    varying = UtilityPatching(utility=STAKES, init="passthrough")
    assert fixed.patches_
    np.testing.assert_allclose(
        varying.fit_transform(score, y, features=features), fixed.transform(score)
    )


def test_every_container_of_features_gives_the_same_cost():
    y, score, frame = payments(200)
    wanted = expected_cost(y, score, costs=STAKES, features=frame)
    shuffled = frame.set_axis(frame.index[::-1]).astype("Float64")
    for key, features in [
        ("amount", shuffled),
        ("amount", shuffled["amount"]),
        ("amount", frame.to_dict("list")),
        (1, frame),
        (-1, frame.to_numpy()),
        (1, frame.to_numpy().tolist()),
        (1, sparse.coo_matrix(frame)),
        (0, frame["amount"].to_numpy()),
    ]:
        costs = Decision(FEE, per_unit={key: LOSS})
        assert expected_cost(y, score, costs=costs, features=features) == wanted


@pytest.mark.parametrize(
    "features",
    [
        None,
        np.ones((2, 1)),
        {"total": [1, 2]},
        {"amount": [1, np.nan]},
        {"amount": [1, np.inf]},
        {"amount": [1, None]},
        {"amount": ["$1", "$2"]},
        pd.DataFrame({"amount": pd.array([1, None], "Int64")}),
        pd.DataFrame({"amount": pd.to_datetime(["2024-01-01"] * 2)}),
        pd.DataFrame(np.ones((2, 2)), columns=["amount"] * 2),
    ],
)
def test_a_missing_or_bad_column_is_named(features):
    y, score = [0, 1], [0.2, 0.7]
    patching = UtilityPatching(utility=STAKES, init="passthrough")
    patching.fit(score, y, features={"amount": [1, 2]})
    for call in (
        lambda: best_action(score, STAKES, features=features),
        lambda: uc(y, score, utility=Union(["top_class", STAKES]), features=features),
        lambda: patching.predict_proba(score, features=features),
        lambda: patching.fit(score, y, features=features),
    ):
        with pytest.raises(ValueError, match="amount"):
            call()


def test_labelled_tables_are_aligned_with_each_other():
    y, score, features = payments(300)
    labels = np.array(["fine", "fraud"])
    fee, loss = (pd.DataFrame(m, labels, ["pass", "check"]) for m in (FEE, LOSS))
    named = Decision(fee, per_unit={"amount": loss.iloc[::-1, ::-1]})
    assert (
        best_action(score, named, features=features)
        == fee.columns[best_action(score, STAKES, features=features)]
    ).all()
    for costs, rate, message in [
        (fee.iloc[::-1], LOSS, "not in class order"),
        (fee, loss.rename(columns={"check": "block"}), "same actions"),
        (FEE, np.ones((2, 3)), "same actions"),
    ]:
        decision = Decision(costs, per_unit={"amount": rate})
        with pytest.raises(ValueError, match=message):
            expected_cost(labels[y], score, costs=decision, features=features)


@pytest.mark.parametrize("update", ["entropic", "euclidean"])
def test_patching_by_the_stakes_replays_its_fit_and_holds_on_new_rows(update):
    (y, score, features), (new_y, new, new_features) = (
        payments(8000),
        payments(30_000, 1),
    )
    utility = Union(
        [STAKES, Decision(FEE, per_unit={"z": 0 * LOSS, "amount": LOSS / 9})]
    )
    fitted = UtilityPatching(utility=utility, update=update)
    patched = fitted.fit_transform(score, y, features=features)
    assert fitted.error_ == pytest.approx(
        uc(y, patched, utility=utility, features=features)
    )
    loaded = pickle.loads(pickle.dumps(fitted))
    before, after = (
        uc(new_y, proba, utility=STAKES, features=new_features)
        for proba in (
            fitted.init_.transform(new),
            loaded.transform(new, features=new_features),
        )
    )
    assert after < 0.6 * before


def test_features_reach_patching_wherever_it_is_nested():
    y, score, features = payments(600)
    patching = UtilityPatching(utility=STAKES, init="passthrough", tol=0.15)
    larger = features.assign(amount=10 * features["amount"])
    for model, params in [
        (skcal.StackedCalibration(calibrators=[patching], cv=2), {}),
        (skcal.ChainedCalibration([skcal.TemperatureScaling(), patching]), {}),
        (UtilityPatching(init=patching, tol=1), {}),
        (
            skcal.MultiDistributionCalibrator(patching, max_iter=2, tol=1),
            {"sensitive_features": np.arange(600) % 2},
        ),
    ]:
        model.fit(score, y, features=features, **params)
        own, other = (model.transform(score, features=f) for f in (features, larger))
        assert abs(own - other).max() > 0.01

    wrapper = skcal.RecalibratedClassifier(
        LogisticRegression(), patching, ensemble=False
    )
    wrapper.fit(features, y)
    scores = wrapper.estimator_.predict_proba(features)
    assert wrapper.calibrator_.patches_
    np.testing.assert_array_equal(
        wrapper.predict_proba(features),
        wrapper.calibrator_.predict_proba(scores, features=features),
    )


def test_a_scorer_and_a_comparison_find_the_column_in_the_model_input():
    y, _, X = payments(600)
    model = LogisticRegression().fit(X, y)
    error = uc(y, model.predict_proba(X), utility=STAKES, features=X)
    assert utility_calibration_scorer(STAKES)(model, X, y) == pytest.approx(-error)
    maps = {"patched": UtilityPatching(utility=STAKES, init="passthrough")}
    by_row, fixed = (
        compare_calibrators(
            model, X.assign(amount=60.0), y, calibrators=maps, utility=utility, cv=2
        ).table.filter(like="cost")
        for utility in (STAKES, Decision(FEE + 60 * LOSS))
    )
    assert by_row.size
    np.testing.assert_allclose(by_row, fixed)


def read(text, **options):
    return pd.read_csv(io.StringIO(text.replace(" ", "\n")), **options)


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("class,wait,treat 0,0,10 1,80,10", [0, 1]),
        ("wait,treat,True_Label 0,10,1 80,10,2", [1, 2]),
        (",wait,treat 0,0,10 1,80,10", [0, 1]),
        ("who,wait,treat fit,0,10 ill,80,10", ["fit", "ill"]),
    ],
)
def test_labels_as_a_column_are_refused(text, labels):
    with pytest.raises(ValueError, match="index"):
        expected_cost(labels, [0.1, 0.6], costs=read(text))
    with pytest.raises(ValueError, match="index"):
        best_action([0.1, 0.6], read(text))


def test_doubtful_tables_are_refused():
    score = [0.1, 0.6]
    costs = pd.DataFrame({"check": [10, 10], "pass": [80, 0]}, ["fraud", "ok"])
    with pytest.raises(ValueError, match=r"'churn'.*index"):
        best_action(score, read("churn,none,offer 0,0,100 1,0,-400"))
    with pytest.raises(ValueError, match=r"not sorted.*labels="):
        best_action(score, costs.iloc[::-1])
    with pytest.raises(ValueError, match="transposed"):
        best_action(score, costs.T)
    with pytest.raises(ValueError, match="transposed"):
        expected_cost(costs.index, score, costs=costs.T.reset_index(drop=True))
    with pytest.raises(ValueError, match="transposed"):
        best_action(score, pd.DataFrame([[0, 8], [1, 0]]).rename_axis("predicted"))
    by_column = costs.T.reset_index(drop=True)
    for table in by_column.add_prefix("actual_"), by_column.rename(columns=str.title):
        with pytest.raises(ValueError, match=r"transposed.*index="):
            expected_cost(costs.index, score, costs=table)
    with pytest.raises(ValueError, match="transposed"):
        best_action(score, pd.DataFrame([[0, 8], [1, 0]]).rename_axis(columns="true"))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_transposed_frame_without_an_index_is_refused(frame):
    labels, score = ["fraud", "ok"], [0.1, 0.6]
    costs = frame({"fraud": [0, 100], "ok": [20, 0]})
    with pytest.raises(ValueError, match=r"transposed.*index="):
        best_action(score, costs, labels=labels)
    with pytest.raises(ValueError, match=r"those of y_proba.*transposed"):
        best_action(frame({"fraud": [0.9], "ok": [0.1]}), costs)
    with pytest.raises(ValueError, match=r"cheapest.*transposed"):
        best_action(score, frame({"fraud": [100, 8], "ok": [0, 3]}))
    costs = frame({"cost_if_fraud": [0, 100], "cost_if_ok": [20, 0]})
    with pytest.raises(ValueError, match=r"transposed.*index="):
        expected_cost(labels, score, costs=costs)
    costs = frame({"block": [0, 20], "pass": [100, 0]})
    for given in None, labels:
        assert best_action([0.1, 0.9], costs, labels=given).tolist() == [
            "block",
            "pass",
        ]


def test_rows_named_as_predictions_are_no_classes():
    costs = pd.DataFrame([[0, 3], [10, 0]], ["pred_bad", "pred_good"], ["bad", "good"])
    with pytest.raises(ValueError, match=r"transposed.*pred_bad"):
        best_action([0.1, 0.99], costs)
    assert best_action([0.1, 0.99], costs.T).tolist() == ["pred_bad", "pred_good"]


def test_each_mend_settles_a_doubtful_table():
    costs = pd.DataFrame({"ok": [0, 80], "fraud": [10, 10]}, ["ok", "fraud"])
    for scores, labels in (
        ([0.01, 0.6], ["ok", "fraud"]),
        (pd.Series([0.99, 0.4], name="p_ok"), None),
    ):
        assert best_action(scores, costs, labels=labels).tolist() == ["ok", "fraud"]
    offers = read("none,offer,call 0,5,100 1,5,-400").rename_axis("class")
    assert best_action([0.1, 0.6], offers).tolist() == ["none", "call"]


@pytest.mark.filterwarnings("error")
def test_clean_tables_pass_in_silence():
    score = pd.Series([0.1, 0.6], name="ok")
    costs = pd.DataFrame({"pass": [0, 80], "check": [10, 10]}, ["ok", "fraud"])
    best_action(score, costs)
    best_action(score.to_numpy(), costs, labels=["ok", "fraud"])
    for text in ("no,yes,ask 0,1,.2 1,0,.2", "no,yes 0,5 1,0", "skip,target 0,9 0,-40"):
        best_action(score.to_numpy(), read(text))
    best_action(score.to_numpy(), read("class,wait,treat 0,0,10 1,80,10", index_col=0))
