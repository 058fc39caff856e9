"""False alarms and delay of the monitor, beside probcal's if that is installed.

Usage: python examples/benchmarks/monitor.py [--streams N] [--drifts N] [--real N]
"""

import argparse
from collections.abc import Callable
from importlib.util import find_spec

import numpy as np
import pandas as pd
from scipy.special import expit

from skcal.monitoring import CalibrationMonitor

BATCH_ROWS, N_BATCHES, CALM_BATCHES, PATIENCE = 500, 200, 24, 60
# The mean and spread of the predicted logits.
MODELS = {
    "36% events": (-0.8, 1.5),
    "16% events": (-2.0, 1.0),
    "7% events": (-3.0, 1.0),
}
# The true logit is offset + slope * the predicted one.
DRIFTS = {"offset 0.3": (0.3, 1.0), "slope 0.8": (0.0, 0.8)}
DESIGNS = ["daily shocks", "tolerance", "copies", "downsampled", "survey weights"]

Alarm = Callable[[np.ndarray, np.ndarray], bool]


def skcal_monitor() -> Alarm:
    monitor = CalibrationMonitor()
    return lambda y, proba: monitor.update(y, proba).alarm_


def probcal_monitor() -> Alarm:
    from probcal.monitor import CalibrationMonitor as Peer

    monitor = Peer(alpha=0.05)
    return lambda y, proba: monitor.update(y, proba).alarm


def first_alarm(
    alarm: Alarm, seed: int, model: str, n_batches: int, drift: tuple[float, float]
) -> float:
    """Return the batch of the first alarm, from 1, or infinity."""
    generator = np.random.default_rng(seed)
    for batch in range(1, n_batches + 1):
        logit = generator.normal(*MODELS[model], BATCH_ROWS)
        offset, slope = drift if batch > CALM_BATCHES else (0, 1)
        y = generator.random(BATCH_ROWS) < expit(offset + slope * logit)
        if alarm(y.astype(int), expit(logit)):
            return batch
    return np.inf


def real_stream(design: str, seed: int, offset: float, n_batches: int = 60) -> float:
    """Return the batch of the first alarm in daily batches of 150 rows, or infinity."""
    generator = np.random.default_rng(seed)
    monitor = CalibrationMonitor(tolerance=0.03 * (design == "tolerance"))
    for day in range(1, n_batches + 1):
        proba, given = generator.uniform(0.1, 0.4, 150), {}
        chance = expit(np.log(proba / (1 - proba)) + offset)
        if design == "daily shocks":
            chance, given["groups"] = chance * generator.uniform(0.4, 1.6), [day] * 150
        y = generator.random(150) < chance + 0.03 * (design == "tolerance")
        rows = np.arange(150)
        if design == "copies":
            rows = rows // 5
        elif design == "downsampled":
            rows = rows[y | (generator.random(150) < 0.2)]
            given["sample_weight"] = np.where(y[rows], 1, 5)
        elif design == "survey weights":
            given["sample_weight"] = generator.lognormal(0, 0.8, 150)
        if monitor.update(y[rows], proba[rows], **given).alarm_:
            return day
    return np.inf


def main(n_streams: int, n_drifts: int, n_real: int) -> None:
    for design in DESIGNS if n_real else ():
        alarms = sum(real_stream(design, seed, 0) < np.inf for seed in range(n_real))
        delay = np.median(
            [real_stream(design, s, 0.5) for s in range(n_real // 50 + 1)]
        )
        print(
            f"{design}: {alarms} false alarms in {n_real:,}; delay {delay:.1f}",
            flush=True,
        )
    monitors = {"skcal": (skcal_monitor, n_drifts)}
    if find_spec("probcal"):
        # It refits on its whole history at every batch, so it gets fewer streams.
        monitors["probcal"] = probcal_monitor, -(-n_drifts // 9)
    delays = {}
    for model in MODELS if n_drifts else ():
        for name, drift in DRIFTS.items():
            delays[model, name] = row = {}
            for peer, (start, n) in monitors.items():
                batches = [
                    first_alarm(start(), seed, model, CALM_BATCHES + PATIENCE, drift)
                    for seed in range(n)
                ]
                row[peer] = np.median(
                    [b - CALM_BATCHES for b in batches if b > CALM_BATCHES]
                )
    print(f"Median delay in batches of {BATCH_ROWS}")
    print(pd.DataFrame(delays).T.to_string(), flush=True)
    models = list(MODELS)
    alarms = sum(
        first_alarm(skcal_monitor(), 10**6 + seed, models[seed % 3], N_BATCHES, (0, 1))
        < np.inf
        for seed in range(n_streams)
    )
    print(f"False alarms: {alarms} of {n_streams:,} streams of {N_BATCHES} batches")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, default=1000)
    parser.add_argument("--drifts", type=int, default=99)
    parser.add_argument("--real", type=int, default=1000, help="streams per design")
    arguments = parser.parse_args()
    main(arguments.streams, arguments.drifts, arguments.real)
