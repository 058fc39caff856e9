"""How often IntervalCalibration's 90% intervals hold a known curve, and their width.

The last five curves played no part in the design at 500 rows, and the others guided it.
The tails are the tenth of the rows at each end of the scores.
"""

import argparse

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import special

import skcal
from skcal.plot import ReliabilityDisplay

# The law of the scores' logit, and the true rate at each.
CURVES = {
    "calibrated": (lambda r, n: r.normal(-0.5, 1.5, n), lambda z: special.expit(z)),
    "too sure": (
        lambda r, n: r.normal(0, 3, n),
        lambda z: special.expit(z / 2.5 - 0.4),
    ),
    "wave": (
        lambda r, n: r.normal(0, 1.5, n),
        lambda z: special.expit(z + np.sin(2 * z) / 2),
    ),
    "noisy labels": (
        lambda r, n: r.normal(0, 5, n),
        lambda z: 0.08 + 0.84 * special.expit(z),
    ),
    "rare": (lambda r, n: r.normal(-3, 1.2, n), lambda z: special.expit(1.3 * z + 0.5)),
    "probit": (lambda r, n: r.logistic(0, 1, n), lambda z: special.ndtr(0.7 * z + 0.2)),
    "plateau": (
        lambda r, n: special.logit(r.beta(2, 2, n)),
        lambda z: special.expit(1.5 * (z - z.clip(-0.6, 0.6))),
    ),
    "power": (
        lambda r, n: special.logit(r.beta(0.6, 0.9, n)),
        lambda z: special.expit(z) ** 1.8,
    ),
    "heavy tails": (
        lambda r, n: 8 * r.standard_t(2, n),
        lambda z: special.expit(0.7 * np.arcsinh(z / 2)),
    ),
    "dip": (
        lambda r, n: r.normal(0, 1.3, n),
        lambda z: special.expit(z - 1.2 * np.exp(-((z - 1) ** 2))),
    ),
    "cloglog": (
        lambda r, n: r.normal(-0.5, 1.4, n),
        lambda z: -np.expm1(-np.exp(z.clip(max=5))),
    ),
    "two peaks": (
        lambda r, n: r.normal(r.choice([-4, 3], n), 1.2),
        lambda z: special.expit(0.6 * z + 0.5),
    ),
    "ceiling": (
        lambda r, n: special.logit(r.random(n)),
        lambda z: 0.7 * special.expit(1.5 * z),
    ),
    "root": (
        lambda r, n: special.logit(r.beta(0.5, 3, n)),
        lambda z: special.expit(z) ** 0.6,
    ),
    "kink": (
        lambda r, n: r.normal(-1, 2, n),
        lambda z: special.expit(np.where(z < -1, 1.8 * z + 0.8, 0.4 * z - 0.6)),
    ),
    "log-log": (
        lambda r, n: r.normal(0.5, 1.6, n),
        lambda z: np.exp(-np.exp(-0.8 * z)),
    ),
    "floor": (
        lambda r, n: r.gumbel(-2, 1.3, n),
        lambda z: 0.04 + 0.96 * special.expit(1.4 * z),
    ),
    "Cauchy": (lambda r, n: r.normal(0, 2.5, n), lambda z: 0.5 + np.arctan(z) / np.pi),
    "cubic": (
        lambda r, n: r.uniform(-3, 3, n),
        lambda z: special.expit(0.3 * z + z**3 / 8),
    ),
    "shoulder": (
        lambda r, n: r.laplace(-1, 1.2, n),
        lambda z: (special.expit(2 * z + 4) + special.expit(2 * z - 2)) / 2,
    ),
    "guessing": (
        lambda r, n: r.normal(0.5, 2.2, n),
        lambda z: 0.2 + 0.78 * special.expit(1.2 * z - 0.5),
    ),
    "hook": (
        lambda r, n: r.normal(-2.5, 1.8, n),
        lambda z: special.expit(z) + 0.06 * special.expit(-2 * z - 9),
    ),
    "square root": (
        lambda r, n: r.laplace(0, 2.5, n),
        lambda z: special.expit(2 * np.sign(z) * (np.sqrt(1 + abs(z)) - 1)),
    ),
    "ramp": (
        lambda r, n: special.logit(r.beta(1.2, 1.8, n)),
        lambda z: (1.5 * special.expit(z) - 0.2).clip(0.02, 0.95),
    ),
    "skewed": (
        lambda r, n: 4 - r.gamma(3, 1.3, n),
        lambda z: special.expit(1.6 * z) ** 0.45,
    ),
}
DESIGNS = ["clusters", "survey weights", "downsampled", "5 classes", "30 classes"]


def measure(lower: np.ndarray, upper: np.ndarray, truth: np.ndarray) -> dict:
    """Summarise intervals whose rows are in order of score."""
    holds, tenth = (lower <= truth) & (truth <= upper), len(truth) // 10
    return {
        "coverage": holds.mean(),
        "low tail": holds[:tenth].mean(),
        "high tail": holds[-tenth:].mean(),
        "width": (upper - lower).mean(),
    }


def on_curve(name: str, n_rows: int, seed: int, loess: bool) -> dict:
    (draw, truth), rng = CURVES[name], np.random.default_rng(seed)
    z, new = draw(rng, n_rows), np.sort(draw(rng, 1000))
    y = rng.random(n_rows) < truth(z)
    if loess:
        from matplotlib.figure import Figure

        ax = Figure().subplots()
        drawn = ReliabilityDisplay.from_predictions(
            y, special.expit(z), smooth=True, ax=ax
        )
        band = drawn._diagram
        # Its band is at 95%.
        low, mid, high = (
            np.interp(special.expit(new), band.predicted, each)
            for each in (band.low, band.realized, band.high)
        )
        return measure(mid - 0.84 * (mid - low), mid + 0.84 * (high - mid), truth(new))
    fitted = skcal.IntervalCalibration(input_type="logits").fit(z, y)
    return measure(*(end[:, 1] for end in fitted.predict_interval(new)), truth(new))


def on_design(name: str, n_rows: int, seed: int, loess: bool) -> dict:
    rng, given = np.random.default_rng(seed), {}
    if name.endswith("classes"):
        n_classes = int(name.split()[0])
        z, new = (2 * rng.normal(size=(n, n_classes)) for n in (n_rows, 1000))
        y, bias = (
            (z + rng.gumbel(size=z.shape)).argmax(axis=1),
            rng.normal(size=n_classes),
        )
        fitted = skcal.IntervalCalibration(
            input_type="logits", classes=range(n_classes)
        )
        ends = fitted.fit(1.7 * z + bias / 2, y).predict_interval(1.7 * new + bias / 2)
        order = new.ravel().argsort()
        return measure(
            *(each.ravel()[order] for each in (*ends, special.softmax(new, axis=1)))
        )
    z, new = rng.normal(-1, 1.5, 3 * n_rows), np.sort(rng.normal(-1, 1.5, 1000))
    luck, rows = rng.random(len(z)), np.arange(n_rows)
    if name == "clusters":
        given["groups"] = groups = rows // 10
        z = np.where(rng.random(n_rows) < 0.5, z[-1 - groups], z[rows])
        luck = np.where(rng.random(n_rows) < 0.7, luck[-1 - groups], luck[rows])
    y = luck < special.expit(z)
    if name == "survey weights":
        given["sample_weight"] = np.exp(rng.normal(0.4 * z[rows], 0.7))
    elif name == "downsampled":
        rows = np.flatnonzero(y | (rng.random(len(y)) < 0.2))[:n_rows]
        given["sample_weight"] = np.where(y[rows], 1.0, 5.0)
    fitted = skcal.IntervalCalibration(input_type="logits")
    ends = fitted.fit(2 * z[rows], y[rows], **given).predict_interval(2 * new)
    return measure(*(end[:, 1] for end in ends), special.expit(new))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--rows", type=int, nargs="+", default=[500, 5000])
    parser.add_argument("--only", nargs="+", default=[*CURVES, *DESIGNS])
    parser.add_argument("--loess", action="store_true", help="judge the plots' band")
    parser.add_argument("--jobs", type=int, default=2)
    args = parser.parse_args()
    table = {}
    for n_rows in args.rows:
        for name in args.only:
            trial = delayed(on_curve if name in CURVES else on_design)
            results = Parallel(args.jobs)(
                trial(name, n_rows, seed, args.loess) for seed in range(args.trials)
            )
            table[n_rows, name] = pd.DataFrame(results).mean()
    print(pd.DataFrame(table).T.round(3).to_string())


if __name__ == "__main__":
    main()
