"""Every metric and display takes logits, and reads a file of them in blocks."""

import numpy as np
import pytest
from matplotlib import pyplot
from scipy.special import softmax

import skcal
from skcal import metrics, monitoring, plot, report
from skcal.utilities import RandomLinear
from tests.estimator.test_scale import peak_bytes
from tests.inputs.test_inputs import numbers
from tests.public import METRICS, takes
from tests.simulate import predictions


def monitor(y_true, y_proba, input_type, utility=None):
    watcher = monitoring.CalibrationMonitor(input_type=input_type, utility=utility)
    return watcher.update(y_true, y_proba).history_.select_dtypes("number")


def validate(y_true, y_proba, input_type):
    return report.validate(y_true, y_proba, input_type=input_type).statistics


SUBJECTS = {
    **{n: getattr(metrics, n) for n in METRICS},
    **{
        name: display.from_predictions
        for name in plot.__all__
        if hasattr(display := getattr(plot, name), "from_predictions")
    },
    "best_action": skcal.best_action,
    "monitor": monitor,
    "validate": validate,
}


def call(name, y, scores, input_type, **settings):
    subject, site = SUBJECTS[name], np.arange(len(y)) % 2
    width = max(scores.shape[1], 2)
    offered = {
        "y_true": y,
        "y_proba": {0.0: scores} if name == "RobustnessDisplay" else scores,
        "other_proba": scores[::-1],
        "calibrated_proba": np.broadcast_to(1 / width, (len(y), width)),
        "costs": np.abs(np.subtract.outer(range(width), [0.2, 1.3])),
        "witness": np.sqrt,
        "sensitive_features": site,
        "n_resamples": 3,
        "n_draws": 3,
    }
    given = {key: value for key, value in offered.items() if takes(subject, key)}
    if "segment" in name.lower():
        given["features"] = site
    if name in ("GroupCalibrationDisplay", "RobustnessDisplay"):
        given["sensitive_features"] = site
    if name == "DecisionCurveDisplay":
        given["label"] = 1
    if "distribution" in name.lower():
        given["utility"] = RandomLinear(3)
    return subject(**given | settings, input_type=input_type)


def drawn(display):
    """Return the coordinates of all that a display has drawn."""
    parts = []
    for ax in display.figure_.axes:
        parts += [line.get_xydata() for line in ax.lines]
        parts += [each.get_offsets() for each in ax.collections]
        parts += [bar.get_verts() for bar in ax.patches]
    return np.concatenate([np.ravel(part) for part in parts])


@pytest.mark.parametrize("name", SUBJECTS)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_logits_equal_their_softmax(name, n_classes):
    y, proba = predictions(300, n_classes)
    logits = np.log(proba) + np.random.default_rng(0).normal(0, 5, (300, 1))
    given = np.diff(logits) if n_classes == 2 else logits
    results = [
        call(name, y, scores, input_type)
        for scores, input_type in ((given, "logits"), (softmax(logits, 1), "proba"))
    ]
    read = drawn if "Display" in name else np.ravel if "action" in name else numbers
    actual, expected = map(read, results)
    assert np.isfinite(expected).any()
    np.testing.assert_allclose(actual, expected, atol=1e-6)


# These fit a map, whose predictions they hold.
RECALIBRATING = ["group_report", "loss_decomposition", "GroupCalibrationDisplay"]
# These repeat for each class what DecisionCurveDisplay does for one.
BY_CLASS = ["net_benefit", "reliability_table", "validation_statistics", "validate"]


@pytest.fixture(scope="module")
def on_disk(tmp_path_factory):
    y, proba = predictions(4000, 500)
    np.save(path := tmp_path_factory.mktemp("logits") / "logits.npy", np.log(proba))
    return y, np.load(path, mmap_mode="r"), proba


@pytest.mark.parametrize(
    "name", [n for n in SUBJECTS if n not in RECALIBRATING + BY_CLASS]
)
def test_a_file_of_logits_is_never_copied(name, on_disk):
    y, logits, _ = on_disk
    subject = SUBJECTS[name]
    quick = takes(subject, "utility") and "distribution" not in name.lower()
    quick = (quick or name == "SegmentDisplay") and name != "RobustnessDisplay"
    settings = {"utility": "top_class"} if quick else {}
    # The first figure loads fonts and backends.
    pyplot.figure()
    peak = peak_bytes(lambda: call(name, y, logits, "logits", **settings))
    # The blocks of one pass take about 10 MB, whatever the size of the file.
    # Hundreds of draws take a few MB more, whatever the number of classes.
    draws = takes(subject, "n_draws") or name == "utility_error_bounds"
    assert peak < (1.5 if draws else 0.9) * logits.nbytes


def test_a_witness_in_blocks_equals_the_whole(on_disk):
    y, logits, proba = on_disk
    expected = abs((np.sqrt(proba) * (np.eye(500)[y] - proba)).sum(axis=1).mean())
    for witness in (np.sqrt, np.sqrt(proba)):
        assert metrics.weighted_calibration_error(
            y, logits, witness=witness, input_type="logits"
        ) == pytest.approx(expected)
