"""Workers, clusters, threads, memory and imports."""

import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster
from sklearn.ensemble import RandomForestClassifier

import skcal
from skcal import metrics
from skcal.utilities import RandomLinear, RandomRank
from tests.public import MAPS, build_quick, needed, predict, sites
from tests.simulate import predictions

pytestmark = pytest.mark.slow

Y, PROBA = predictions(300)
SITE = {"sensitive_features": sites(300)}


def folds(**options):
    forest = RandomForestClassifier(5, random_state=0)
    model = skcal.RecalibratedClassifier(forest, skcal.VectorScaling(), **options)
    return model.fit(PROBA, Y).predict_proba(PROBA)


def candidates(**options):
    return skcal.StackedCalibration(cv=2, **options).fit_transform(PROBA, Y)


def groups(**options):
    return skcal.GroupwiseCalibration(**options).fit_transform(PROBA, Y, **SITE)


def resamples(**options):
    audit = metrics.audit_utility(Y, PROBA, n_resamples=250, **options)
    draws = metrics.utility_error_posterior(Y, PROBA, n_draws=250, **options).draws
    return np.append(draws, [audit.noise_floor, audit.p_value])


def utility_blocks(**options):
    return metrics.utility_error_distribution(
        Y, PROBA, utility=RandomRank(9), **options
    ).errors


JOBS = [folds, candidates, groups, resamples, utility_blocks]


@pytest.mark.parametrize("job", JOBS)
def test_processes_give_the_serial_result(job):
    np.testing.assert_allclose(job(n_jobs=2), job(), atol=1e-12)


@pytest.fixture(scope="module")
def cluster():
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=2,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as local,
        Client(local) as client,
    ):
        yield client


@pytest.mark.parametrize("job", JOBS)
def test_a_dask_cluster_does_the_work_and_gives_the_serial_result(job, cluster, capsys):
    def tasks_done():
        counts = cluster.run(lambda dask_worker: dask_worker.state.executed_count)
        return sum(counts.values())

    expected, before = job(), tasks_done()
    with joblib.parallel_config(backend="dask"):
        np.testing.assert_allclose(job(n_jobs=-1, verbose=True), expected, atol=1e-12)
    assert tasks_done() > before
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize("name", MAPS)
def test_threads_may_share_a_fitted_map(name):
    model = build_quick(name)
    model.fit(PROBA, Y, **needed(model, "fit", len(Y)))
    state, batches = joblib.hash(model), np.array_split(PROBA, 30)
    with ThreadPoolExecutor(4) as pool:
        outputs = list(
            pool.map(lambda rows: predict(model, rows, 0 * rows[:, 0]), batches)
        )
    np.testing.assert_allclose(
        np.vstack(outputs), predict(model, PROBA, 0 * Y), atol=1e-12
    )
    assert joblib.hash(model) == state


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    y, proba = predictions(16_000, 500)
    path = tmp_path_factory.mktemp("scores") / "proba.npy"
    np.save(path, proba.astype(np.float32))
    return y, path


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


WORK = {
    "temperature": lambda y, p: skcal.TemperatureScaling().fit(p, y),
    "vector": lambda y, p: skcal.VectorScaling().fit(p, y),
    "error": metrics.utility_calibration_error,
    "sampled": lambda y, p: metrics.utility_error_distribution(
        y, p, utility=RandomLinear(300)
    ),
}


@pytest.mark.parametrize("work", WORK)
@pytest.mark.parametrize(("mmap_mode", "limit"), [(None, 1.5), ("r", 0.5)])
def test_float32_is_never_widened_whole_and_files_are_read_in_blocks(
    large, work, mmap_mode, limit
):
    y, proba = large[0], np.load(large[1], mmap_mode=mmap_mode)
    assert peak_bytes(lambda: WORK[work](y, proba)) < limit * proba.nbytes


def test_transform_allocates_little_but_its_output(large):
    y, proba = large[0], np.load(large[1], mmap_mode="r")
    model = skcal.VectorScaling(classes=range(500)).fit(proba[:1000], y[:1000])
    assert peak_bytes(lambda: model.transform(proba)) < 1.1 * 8 * proba.size


def test_importing_loads_neither_cvxpy_nor_matplotlib():
    code = (
        "import sys, skcal, skcal.plot, skcal.model_selection\n"
        "print({'cvxpy', 'matplotlib', 'tqdm'} & set(sys.modules))"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", code], text=True).strip()
        == "set()"
    )
