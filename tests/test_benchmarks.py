"""Every benchmark script runs to its report, on a few simulated rows."""

import re
import warnings

import numpy as np
import pytest

from tests.simulate import predictions
from tests.test_examples import ROOT, run_script

pytestmark = pytest.mark.slow

FOLDER = ROOT / "examples" / "benchmarks"
SCRIPTS = sorted(p.stem for p in FOLDER.glob("*.py") if "__main__" in p.read_text())
# Each script's arguments, and words of its report.
QUICK_RUNS = {
    "automation": ("--trials 1 --simulations 1 --labels 300 --jobs 1", "MAPIE, Holm"),
    "decisions": (
        "stakes threshold --seeds 0 --rows 500 --models bayes --jobs 1",
        "least UC",
    ),
    "exports": ("--rows 200 --trees 2 --classes 2 --only category", "largest gap"),
    "fairness": ("tables", "multicalibration"),
    "interval_coverage": ("--trials 1 --outcomes clustered", "verdicts"),
    "intervals": ("--trials 1 --rows 200 --only rare clusters --jobs 1", "high tail"),
    "label_shift": ("scores/simulated.npz --rows 200 --draws 1", "no shift"),
    "minmax_quality": ("tables --splits 1", "heart_4sites"),
    "minmax_speed": ("--shrink 100", "cone program"),
    "misreads": ("scores --trials 1", "Percent refused"),
    "monitor": ("--streams 1 --drifts 2 --real 1", "daily shocks"),
    "multilabel": ("tags --seeds 1", "worst task"),
    "new_site": ("tables/heart_4sites.npz --draws 1", "no update"),
    "patching": ("scores --seeds 1 --trials 2", "patching"),
    "quality": ("scores --seeds 1", "skcal default | 1 | 1.000"),
    "segments": ("--trials 1 --only errors", "survey weights"),
    "serving": ("networks", "imdb_cleanlab"),
    "speed": ("networks errors memory", "exact UC"),
    "steps": ("scores --steps 500", "Furthest from 1"),
    "utility_table": ("scores/simulated.npz", "patching"),
    "validation_speed": ("--rows 20000", "with its page"),
    "wrapper": ("tables --rows 200 --models logistic", "heart_4sites"),
}


@pytest.fixture
def data(tmp_path, monkeypatch):
    def save(name, **arrays):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        np.savez(tmp_path / name, **arrays)

    y, proba = predictions(600, 2)
    save("scores/simulated", y=y, proba=proba)
    tags = np.column_stack([y, 1 - y, proba[:, 0] > 0.3]).astype(int)
    save("tags/multilabel_simulated", X=proba, Y=tags, is_train=np.arange(600) < 200)
    names = {"feature_names": ["a", "b"], "group_names": ["site"]}
    sites = np.arange(600)[:, None] % 2
    save("tables/heart_4sites", X=np.log(proba), y=y, groups=sites, **names)
    y, proba = predictions(200, 3)
    for name in "imdb_cleanlab", "cifar10_resnet20_ce", "cifar10_vgg19_ce":
        save(f"networks/{name}", y=y, proba=proba)
    save("networks/lm_distilgpt2_top1000", y=y, logits=np.log(proba))
    monkeypatch.chdir(tmp_path)
    # Peers that happen to be installed would take minutes.
    monkeypatch.syspath_prepend(FOLDER)
    monkeypatch.setattr("peers.find_spec", lambda name: None)


def report_of(script, arguments, monkeypatch, capsys):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        run_script(FOLDER / f"{script}.py", monkeypatch, *arguments.split())
    return capsys.readouterr().out


@pytest.mark.parametrize("script", SCRIPTS)
def test_quick_run(script, data, monkeypatch, capsys):
    arguments, expected = QUICK_RUNS[script]
    report = report_of(script, arguments, monkeypatch, capsys)
    assert expected in report
    assert re.search(r"\d\.\d", report)


def test_the_quality_benchmark_keeps_finished_runs(data, monkeypatch, capsys):
    run = "quality", "scores --seeds 1 --cache kept --maps", monkeypatch, capsys
    report = report_of(*run)
    monkeypatch.setattr("runs.run", None)
    assert report_of(*run) == report
