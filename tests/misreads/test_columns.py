"""Scores that the labels show to be misordered, or to come from several judges."""

import numpy as np
import pytest
from scipy.special import logit, softmax

import skcal
from skcal.metrics import expected_cost
from skcal.model_selection import compare_calibrators
from skcal.monitoring import CalibrationMonitor
from tests.inputs.test_inputs import DECLARING, run
from tests.simulate import predictions

Y, PROBA = predictions(300, 2)
Y4, PROBA4 = predictions(400, 4)


def read(y, scores, input_type="logits", **options):
    """Pass scores through a metric that costs little more than its checks."""
    costs = np.ones((max((*np.shape(scores), 2)[1], 2), 1))
    return expected_cost(y, scores, costs=costs, input_type=input_type, **options)


def network(n_rows, n_classes, seed=0):
    """Return labels that cover every class, and logits that are mostly right."""
    y = np.arange(n_rows) % n_classes
    logits = np.random.default_rng(seed).normal(size=(n_rows, n_classes))
    logits[np.arange(n_rows), y] += 4
    return y, logits


@pytest.mark.parametrize("name", DECLARING)
def test_an_opposed_column_is_refused(name):
    with pytest.raises(ValueError, match=r"opposed.*second class.*(classes|labels)="):
        run(name, PROBA[:, 0], np.array(["fraud", "ok"])[Y])


@pytest.mark.parametrize(
    ("y", "scores", "input_type"),
    [
        (Y, PROBA[:, ::-1], "proba"),
        (Y, 1000 * logit(PROBA[:, 0]), "logits"),
        (Y, np.round(650 + 30 * logit(PROBA[:, 0])), "logits"),
        (Y, logit(PROBA[:, 0]) / 1000 - 5000, "logits"),
        (Y, PROBA[:, 0] / 1e9, "proba"),
        (Y, PROBA[:, 0].round(), "proba"),
        (Y4, PROBA4[:, [0, 3, 2, 1]], "proba"),
        (Y4, np.roll(PROBA4, 1, axis=1).round(2), "proba"),
        (Y4, np.log(PROBA4[:, [1, 0, 2, 3]]) + np.array([0, 90, -40, 0]), "logits"),
    ],
    ids=["two", "wide", "points", "narrow", "tiny", "hard", "pair", "cycle", "biased"],
)
def test_swapped_columns_are_refused_unless_they_are_declared(y, scores, input_type):
    binning = skcal.HistogramBinning(input_type=input_type)
    with pytest.raises(ValueError, match=r"opposed.*classes="):
        binning.fit(scores, y)
    binning.set_params(classes=np.unique(y)).fit(scores, y)


@pytest.mark.parametrize(("n_rows", "n_classes"), [(40, 4), (200, 40), (3000, 1000)])
def test_numbered_names_are_not_read_alphabetically(n_rows, n_classes):
    y, logits = network(n_rows, n_classes)
    names = np.array([f"c{k}" for k in range(8, 8 + n_classes)])
    with pytest.raises(ValueError, match=r"sorted order.*labels="):
        read(names[y], logits)
    assert read(names[y], logits[:, names.argsort()]) == 1


@pytest.mark.parametrize("n_classes", [3, 10, 200])
def test_distances_are_not_read_as_logits(n_classes):
    y, logits = network(600, n_classes)
    with pytest.raises(ValueError, match=r"opposed.*Negate.*labels="):
        read(y, 20 - logits)


@pytest.mark.parametrize("n_classes", [2, 3, 40])
def test_constant_scores_pass(n_classes):
    y = np.arange(700) % (n_classes + 1) % n_classes
    assert read(y, np.tile(np.arange(n_classes) / 7, (700, 1))) == 1


def test_one_swap_among_many_classes_is_named():
    y, logits = network(3000, 60)
    logits[:, [7, 31]] = logits[:, [31, 7]]
    with pytest.raises(ValueError, match=r"\[31, 7\].*\[7, 31\]"):
        read(y, softmax(logits, axis=1), "proba")


def test_rare_events_among_many_rows_are_enough_to_see_it():
    y = np.arange(100_000) % 2500 == 7
    with pytest.raises(ValueError, match="opposed"):
        read(y, np.random.default_rng(0).beta(9 - 7 * y, 2), "proba")


def test_counts_weights_and_sites_do_not_hide_it():
    table = [0, 1, 0, 1], [0.8, 0.8, 0.3, 0.3]
    with pytest.raises(ValueError, match="opposed"):
        read(*table, "proba", sample_weight=[160, 40, 60, 140])
    fit = skcal.HistogramBinning().fit
    with pytest.raises(ValueError, match="opposed"):
        fit(PROBA[:, 0], Y, np.where(Y, 0.01, 7.5))
    with pytest.raises(ValueError, match="opposed"):
        fit(PROBA[:, 0], Y, groups=np.arange(300) % 4)


def test_declared_counts_are_evidence_for_a_map():
    proba, y, count = [0.9, 0.8, 0.3, 0.2], [0, 0, 1, 1], [50, 60, 70, 80]
    skcal.HistogramBinning().fit(proba, y, count)
    with pytest.raises(ValueError, match="opposed"):
        skcal.HistogramBinning(weight_type="counts").fit(proba, y, count)


def test_a_comparison_of_maps_counts_its_evidence_by_group():
    generator, site = np.random.default_rng(0), np.arange(600) // 100
    y = site % 2
    proba = 0.6 - 0.2 * y + generator.uniform(-0.01, 0.01, 600)
    options = {"calibrators": [skcal.HistogramBinning()], "cv": 3}
    with pytest.raises(ValueError, match="opposed"):
        compare_calibrators(None, proba, y, **options)
    with pytest.warns(UserWarning, match="groups"):
        compare_calibrators(None, proba, y, groups=site, **options)


def test_the_probe_is_independent_of_data_from_a_usual_seed():
    for seed in (0, 1, 42):
        generator = np.random.default_rng(seed)
        score = 1.0 * (generator.random(50_000) < 0.1)
        y = generator.random(50_000) < np.where(score, 0.25, 0.05)
        assert read(y, score, "proba") == 1


@pytest.mark.parametrize("n_classes", [2, 5])
def test_useless_scores_are_not_called_opposed(n_classes):
    generator, copies = np.random.default_rng(0), np.repeat(np.arange(30), 30)
    binning = skcal.HistogramBinning(input_type="logits")
    for _ in range(12):
        y = generator.permutation(30) % n_classes
        logits = generator.normal(size=(30, n_classes))
        assert read(y, logits, sample_weight=np.full(30, 900)) == pytest.approx(1)
        assert read(y[copies], logits[copies]) == 1
        visits = logits[copies] + generator.normal(0, 0.1, (900, n_classes))
        binning.fit(visits, y[copies], groups=copies)


@pytest.mark.parametrize("n_classes", [6, 60])
def test_classes_that_a_model_takes_for_others_are_not_misordered(n_classes):
    y, logits = network(3000, n_classes)
    unknown = n_classes // 3
    logits[:, -unknown:] = -np.inf
    y[(y < unknown) & (np.arange(3000) < 1500)] += n_classes - unknown
    assert read(y, logits) == 1


@pytest.mark.parametrize("n_judges", [2, 3, 20])
@pytest.mark.parametrize("direction", [1, -1])
def test_several_judges_are_not_read_as_classes(n_judges, direction):
    generator = np.random.default_rng(1)
    logits = generator.normal(size=(300, n_judges)) + 2 * direction * Y[:, None]
    logits += generator.normal(0, 50, n_judges)
    with pytest.raises(ValueError, match=r"judges.*labels="):
        read(Y, logits)
    binning = skcal.HistogramBinning(input_type="logits")
    with pytest.raises(ValueError, match=r"judges.*classes="):
        binning.fit(logits, Y)
    binning.set_params(classes=range(n_judges)).fit(logits, Y)


def test_judges_of_a_grade_are_not_read_as_its_classes():
    logits = np.random.default_rng(1).normal(size=(400, 4)) + Y4[:, None]
    with pytest.raises(ValueError, match="judges"):
        read(Y4, logits)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_one_models_logits_may_have_a_level_that_follows_the_labels(n_classes):
    y, logits = network(900, n_classes)
    generator = np.random.default_rng(1)
    logits += (8 * y + generator.normal(0, 6, 900))[:, None]
    assert read(y[y < 2], logits[y < 2]) == 1


def test_only_a_monitors_first_batch_can_be_opposed():
    with pytest.raises(ValueError, match=r"opposed.*labels="):
        CalibrationMonitor().update(Y, PROBA[:, 0])
    monitor = CalibrationMonitor().update([0], [0.99])
    assert monitor.update(Y, PROBA[:, 0]).alarm_


def test_label_shift_learns_nothing_from_labels():
    shift = skcal.LabelShiftCorrection(source_prior=[0.5, 0.5])
    expected = shift.fit(PROBA).target_prior_
    np.testing.assert_array_equal(shift.fit(PROBA, 1 - Y).target_prior_, expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["agnews_gpt2", "cifar100_resnet20_ce", "lm_distilgpt2_top1000"]
)
def test_real_outputs_pass_and_are_refused_once_misordered(shared_data, name):
    data, generator = shared_data(name), np.random.default_rng(0)
    y, logits = data["y"], data["logits"]
    for size in [25, 100, 400] * 20 + [5000]:
        rows = np.r_[np.argmin(y), generator.choice(len(y), size, replace=False)]
        assert read(y[rows], logits[rows]) == 1
    with pytest.raises(ValueError, match="opposed"):
        read(y[rows], np.roll(logits[rows], 1, axis=1))
