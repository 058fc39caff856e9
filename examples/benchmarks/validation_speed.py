"""Time a validation of binary rows, as a multiple of scikit-learn's roc_auc_score.

python examples/benchmarks/validation_speed.py --rows 1000000
"""

import argparse
import time
import timeit

import numpy as np
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from skcal.report import validate


def compare(name: str, mean: float, n_rows: int) -> None:
    """Print the CPU times for a slightly overconfident model."""
    rng = np.random.default_rng(0)
    odds = rng.normal(mean, 1.2, n_rows)
    y, proba = (rng.random(n_rows) < expit(odds)).astype(int), expit(1.05 * odds)
    auc = timeit.repeat(
        lambda: roc_auc_score(y, proba), timer=time.process_time, repeat=3, number=1
    )
    start = time.process_time()
    report = validate(y, proba)
    middle = time.process_time()
    report.to_html()
    numbers, page = middle - start, time.process_time() - middle
    print(
        f"{name}: roc_auc_score {min(auc):.2f} s; validate {numbers / min(auc):.1f} "
        f"times that, and {(numbers + page) / min(auc):.1f} with its page"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=1_000_000)
    n_rows = parser.parse_args().rows
    compare("common", -0.5, n_rows)
    compare("rare", -6.0, n_rows)
