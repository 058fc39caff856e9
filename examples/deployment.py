"""Watch a deployed model, get an alarm, update it from a few labels, and validate.

Usage: python examples/deployment.py [FIGURE.png]
"""

import sys

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import skcal
from skcal.metrics import audit_utility
from skcal.monitoring import CalibrationMonitor
from skcal.plot import MonitorDisplay

generator = np.random.default_rng(0)


def patients(n_rows: int, prevalence: float) -> tuple[np.ndarray, np.ndarray]:
    """Simulate three tests, which read the same in the ill whatever their share."""
    y = (generator.random(n_rows) < prevalence).astype(int)
    return generator.normal(size=(n_rows, 3)) + np.outer(y, [1.2, 0.8, 0.5]), y


model = skcal.RecalibratedClassifier(LogisticRegression(), skcal.VectorScaling())
model.fit(*patients(10_000, prevalence=0.1))

# Watch. The illness becomes three times as common in week 13.
monitor = CalibrationMonitor(alpha=0.01)
for week in range(1, 53):
    X, y = patients(100, prevalence=0.1 if week < 13 else 0.3)
    if monitor.update(y, model.predict_proba(X)).alarm_:
        break
print(f"Alarm in week {week}. {monitor.drift_}")
MonitorDisplay.from_monitor(monitor).figure_.savefig(
    sys.argv[1] if len(sys.argv) > 1 else "monitor.png"
)

# Update, from 300 new labels or from rows that have none yet. After an alarm the
# change is no longer in doubt, which is what alpha=1 is for.
frozen = FrozenEstimator(model)
labelled = skcal.RecalibratedClassifier(frozen, skcal.InterceptScaling(alpha=1))
labelled.fit(*patients(300, prevalence=0.3))
unlabelled = skcal.LabelShiftCorrection(frozen).fit(patients(2000, prevalence=0.3)[0])
print(f"Estimated prevalence: {unlabelled.target_prior_[1]:.2f}")

# Validate on rows that no update has seen.
X, y = patients(1000, prevalence=0.3)
candidates = {"unchanged": model, "300 labels": labelled, "no labels": unlabelled}
for name, candidate in candidates.items():
    proba = candidate.predict_proba(X)
    p_value = audit_utility(y, proba).p_value
    print(f"{name:>10}: log loss {log_loss(y, proba):.3f}, audit p = {p_value:.3f}")

# The old evidence is about the old model, so the update gets a monitor of its own.
monitor = clone(monitor).update(y, unlabelled.predict_proba(X))
print("Alarm after the update:", monitor.alarm_)
