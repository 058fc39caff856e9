"""False alarms, power and speed of the segment audit.

Usage: python examples/benchmarks/segments.py [--trials N] [--only errors|speed]
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit

from skcal.metrics import audit_segments
from skcal.utilities import Decision

N_ROWS, N_COLUMNS = 4000, 6
SHIFT = 0.5


def trial(
    seed: int,
    shift: float,
    centre: float = 0.0,
    group_size: int = 1,
    weights: str | None = None,
    **options: Any,
) -> bool:
    """Audit logits of spread 1 that are off by ``shift`` in one ninth of the rows."""
    generator = np.random.default_rng(seed)
    n_rows = N_ROWS * (4 if weights == "downsampled" else 1)
    n_groups = n_rows // group_size
    X = generator.normal(size=(n_rows, N_COLUMNS))
    logit = centre + generator.normal(size=n_rows)
    luck = generator.random(n_rows)
    if group_size > 1:
        # A group shares half its columns and its logit, and half its rows their luck.
        groups = options["groups"] = np.arange(n_rows) % n_groups
        X[:, ::2], logit = X[groups, ::2], logit[groups]
        luck = np.where(
            generator.random(n_rows) < 0.5, generator.random(n_groups)[groups], luck
        )
    low, high = np.quantile(X, [1 / 3, 2 / 3], axis=0)
    y = luck < expit(logit + shift * ((X[:, 0] > high[0]) & (X[:, 1] <= low[1])))
    weight = None
    if weights == "survey":
        weight = generator.lognormal(0, 0.7, n_rows)
    elif weights == "downsampled":
        weight = np.where(y, 1, 5 * (generator.random(n_rows) < 0.2))
    audit = audit_segments(
        y,
        expit(logit),
        features=X,
        sample_weight=weight,
        weight_type="sampling",
        random_state=seed,
        **options,
    )
    return audit.p_value <= 0.05


SETTINGS: dict[str, Callable[..., bool]] = {
    "independent rows": trial,
    "3% events": partial(trial, centre=-4),
    "a cost matrix": partial(trial, utility=Decision([[0, 100], [150, 100]])),
    "survey weights": partial(trial, weights="survey"),
    "7% events, a fifth of the others kept": partial(
        trial, centre=-3, weights="downsampled"
    ),
    "400 groups of 10": partial(trial, group_size=10),
    "40 groups of 100": partial(trial, group_size=100),
    "the same, off by 2": lambda seed, shift: trial(seed, 4 * shift, group_size=100),
    "400 groups of 10, 3% events": partial(trial, group_size=10, centre=-4),
}


def errors(n_trials: int) -> None:
    print(f"{'setting':40}{'trials':>7}{'false alarms':>14}{'power':>7}")
    for name, alarms in SETTINGS.items():
        n = n_trials if alarms is trial else max(n_trials // 20, 1)
        false = np.mean([alarms(seed, 0.0) for seed in range(n)])
        power = np.mean(
            [alarms(n + seed, SHIFT) for seed in range(min(-(-n // 2), 300))]
        )
        print(f"{name:40}{n:7}{false:14.1%}{power:7.0%}", flush=True)


def speed() -> None:
    from lightgbm import LGBMClassifier

    generator = np.random.default_rng(0)
    X = generator.normal(size=(100_000, 20))
    proba = expit(X @ generator.normal(0, 0.3, 20))
    y = generator.random(len(X)) < proba

    def seconds(work: Callable[[], Any]) -> float:
        start = time.process_time()
        work()
        return time.process_time() - start

    model = LGBMClassifier(n_jobs=1, verbose=-1)
    fit = min(seconds(partial(model.fit, X, y)) for _ in range(2))
    audit = seconds(partial(audit_segments, y, proba, features=X))
    print(f"100,000 x 20: {audit:.1f} CPU seconds, or {audit / fit:.1f} LightGBM fits")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=2000)
    parser.add_argument("--only", choices=["errors", "speed"])
    arguments = parser.parse_args()
    if arguments.only != "speed":
        errors(arguments.trials)
    if arguments.only != "errors":
        speed()
