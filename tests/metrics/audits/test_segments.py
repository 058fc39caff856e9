import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

from skcal import TemperatureScaling
from skcal.metrics import audit_segments, utility_calibration_error
from skcal.model_selection import segment_scorer
from skcal.plot import SegmentDisplay
from skcal.utilities import ClassWise, Decision, RandomLinear
from tests.simulate import draw, predictions


def table(n_rows=1500, shift=1.5, seed=0):
    """Return labels whose log-odds are off among the oldest third of the south."""
    generator = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "age": generator.uniform(20, 80, n_rows),
            "region": generator.choice(["north", "south"], n_rows),
            "year": generator.integers(2015, 2025, n_rows),
        }
    )
    proba = generator.choice([0.15, 0.3, 0.5, 0.7], n_rows)
    wrong = (X.age > 60) & (X.region == "south")
    y = generator.random(n_rows) < expit(logit(proba) + shift * wrong.to_numpy())
    return y.astype(int), proba, X


Y, PROBA, X = table()
AUDIT = audit_segments(Y, PROBA, features=X)


def rows_of(segment, frame):
    everywhere = np.ones(len(frame), dtype=bool)
    return everywhere if segment == "all rows" else frame.eval(segment).to_numpy()


def test_the_failing_segment_leads():
    worst = AUDIT.segments.iloc[0]
    assert AUDIT.p_value == worst.p_value == 0.005
    assert worst.segment.startswith("age > ")
    assert worst.segment.endswith(" and region == 'south'")
    assert worst.segment in str(AUDIT)
    assert AUDIT.segments.z.is_monotonic_decreasing
    assert AUDIT.segments.p_value.is_monotonic_increasing
    assert len(AUDIT.segments) == 1 + (3 + 2 + 3) + (6 + 9 + 6)


def test_each_line_is_true_of_the_rows_that_its_text_selects():
    for line in AUDIT.segments.itertuples():
        rows = rows_of(line.segment, X)
        y, proba = Y[rows], PROBA[rows]
        # Four distinct predictions fit in the bands, so the error is exact.
        error = len(y) * utility_calibration_error(y, proba, utility=ClassWise(1))
        stretch = (line.low <= proba) & (proba <= line.high)
        assert line.rows == len(y)
        assert (line.predicted, line.realized) == pytest.approx(
            (proba.mean(), y.mean())
        )
        assert line.z == pytest.approx(error / np.sqrt(proba @ (1 - proba)))
        assert line.gap == pytest.approx((y - proba)[stretch].mean())
        assert abs(line.gap) * stretch.sum() == pytest.approx(error)


def test_depth_and_columns_bound_the_search():
    deep = audit_segments(Y, PROBA, features=X, max_depth=9, n_resamples=1).segments
    assert deep.segment.str.count(" and ").value_counts()[2] == 18
    ages = audit_segments(Y, PROBA, features=X, columns=["age"], n_resamples=1)
    assert len(ages.segments) == 4


def test_features_in_any_container():
    for features in (pl.DataFrame(X.to_dict("list")), X.set_axis(X.index[::-1])):
        assert audit_segments(Y, PROBA, features=features).segments.equals(
            AUDIT.segments
        )
    numbers = np.column_stack([X.age, X.region == "south", X.region == "north"])
    dense, thin = (
        audit_segments(Y, PROBA, features=each).segments
        for each in (numbers, sparse.csr_array(numbers))
    )
    assert dense.equals(thin)
    assert dense.segment[0].endswith("and x1 == 1")
    assert not dense.segment.str.contains("x2").any()


def test_missing_values_and_zeros_that_fail_are_found():
    y, proba = np.repeat([0, 1, 0], [300, 15, 85]), np.zeros(400)
    income = np.where(np.arange(400) < 300, np.arange(400), np.nan)
    audit = audit_segments(y, proba, features={"income": income})
    assert audit.p_value == 0.005
    assert audit.segments.set_index("segment").realized["income is missing"] == 0.15
    assert audit_segments(0 * y, proba, features=income).p_value == 1


def test_errors_that_cancel_in_the_mean_are_put_in_words():
    y, proba = np.tile([0, 1, 0, 1], 100), np.tile([0.2, 0.2, 0.8, 0.8], 100)
    audit = audit_segments(y, proba, features=np.zeros(400))
    assert "predictions of 0.2 to 0.2 are too low by 0.3" in str(audit)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_costs_are_reported_as_costs_in_any_units(scale):
    costs = np.array([[0, 100], [120, 100]])
    plain, scaled = (
        audit_segments(Y, PROBA, features=X, utility=Decision(each)).segments
        for each in (costs, scale * costs)
    )
    worst = plain.iloc[0]
    assert worst.realized == pytest.approx(120 * Y[rows_of(worst.segment, X)].mean())
    assert (worst.quantity, worst.gap > 0) == ("cost", True)
    np.testing.assert_allclose(scaled[["z", "p_value"]], plain[["z", "p_value"]])


def test_the_failing_class_is_named():
    proba = predictions(1500, 4, sharpness=1, spread=0.5)[1]
    truth = proba * np.where((X.region == "south").to_numpy()[:, None], [1, 1, 4, 1], 1)
    y = draw(truth / truth.sum(axis=1, keepdims=True), np.random.default_rng(1))
    worst = audit_segments(y, np.log(proba), features=X, input_type="logits").segments
    assert worst.loc[0, ["segment", "quantity"]].tolist() == [
        "region == 'south'",
        "probability (class 2)",
    ]


def test_false_alarms_and_copies_in_groups():
    def alarms(seed, copies, **options):
        y, proba, X = table(200, shift=0, seed=seed)
        rows = np.repeat(np.arange(200), copies)
        options = dict.fromkeys(options, rows)
        features = X[["age", "year"]].to_numpy()[rows]
        audit = audit_segments(
            y[rows], proba[rows], features=features, n_resamples=19, **options
        )
        return audit.p_value <= 0.05

    assert sum(alarms(seed, 1) for seed in range(40)) <= 7
    assert sum(alarms(seed, 6, groups=True) for seed in range(20)) <= 5
    assert sum(alarms(seed, 6) for seed in range(5)) >= 4


def test_the_scale_of_sampling_weights_does_not_matter():
    weight = np.random.default_rng(0).integers(1, 5, len(Y))
    small, large = (
        audit_segments(Y, PROBA, features=X, sample_weight=w, weight_type="sampling")
        for w in (weight, 1000 * weight)
    )
    pd.testing.assert_frame_equal(small.segments, large.segments)


def test_large_searches_and_bad_features_are_refused():
    wide = np.random.default_rng(0).normal(size=(len(Y), 40))
    for options, message in [
        ({"features": wide, "max_depth": 3}, "limit of 100,000 segments.*max_depth"),
        ({"features": wide, "utility": RandomLinear(2000)}, "rows x utilities"),
        ({"features": None}, "features is missing"),
        ({"features": X[1:]}, "features has length"),
        ({"features": X, "columns": ["sex"]}, "not name one column"),
        ({"features": X, "max_depth": 0}, "max_depth"),
    ]:
        with pytest.raises(ValueError, match=message):
            audit_segments(Y, PROBA, **options)


def test_the_scorer_prefers_the_model_that_mends_the_segment():
    generator = np.random.default_rng(0)
    X = generator.normal(size=(1500, 2))
    y = generator.random(1500) < expit(2 * X.prod(axis=1))
    model = make_pipeline(PolynomialFeatures(), LogisticRegression())
    grid = {"polynomialfeatures__degree": [1, 2]}
    search = GridSearchCV(model, grid, scoring=segment_scorer(), cv=2).fit(X, y)
    linear, quadratic = search.cv_results_["mean_test_score"]
    assert linear < 2 * quadratic < 0
    with pytest.raises(ValueError, match="not name one column"):
        search.set_params(scoring=segment_scorer(columns=[5])).fit(X, y)


def test_the_scorer_of_a_map_takes_features_and_not_its_scores():
    fitted = TemperatureScaling().fit(PROBA, Y)
    proba = fitted.predict_proba(PROBA)[:, 1]
    expected = max(
        np.sqrt(rows.mean())
        * utility_calibration_error(Y[rows], proba[rows], utility=ClassWise(1))
        for rows in (rows_of(segment, X) for segment in AUDIT.segments.segment)
    )
    assert segment_scorer()(fitted, PROBA, Y, features=X) == pytest.approx(-expected)
    with pytest.raises(ValueError, match="features is missing"):
        cross_val_score(fitted, PROBA, Y, scoring=segment_scorer(), cv=2)


def test_the_display_draws_the_worst_segments_and_keeps_text_as_text():
    frame = X.rename(columns={"age": r"$\age$"})
    display = SegmentDisplay.from_predictions(Y, PROBA, features=frame, n_segments=3)
    display.figure_.canvas.draw()
    drawn = display.realized_.get_offsets()[:, 0]
    np.testing.assert_allclose(drawn, AUDIT.segments.query("~is_copy").realized[:3])
    model = LogisticRegression().fit(X[["age"]], Y)
    assert len(SegmentDisplay.from_estimator(model, X[["age"]], Y).audit.segments) == 4


def test_forty_clusters_keep_the_level_and_have_power():
    found = []
    for seed in range(24):
        rng, site = np.random.default_rng(seed), np.arange(2000) % 40
        X = np.column_stack([rng.random(40)[site], rng.random(2000)])
        odds, shift = rng.normal(size=40)[site], 2.5 * (seed % 2)
        luck = np.where(rng.random(2000) < 0.5, rng.random(40)[site], rng.random(2000))
        y = luck < expit(odds + shift * ((X[:, 0] > 0.6) & (X[:, 1] < 0.33)))
        found.append(
            audit_segments(y, expit(odds), features=X, groups=site).p_value <= 0.05
        )
    assert sum(found[::2]) <= 3
    assert sum(found[1::2]) >= 7
