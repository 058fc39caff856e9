"""Recalibrate a tagger from its padded outputs, keeping each sentence whole.

Usage: python examples/token_tagger.py [OUTPUTS.npz]

The file holds ``logits`` of shape (sentences, tokens, tags), and ``y`` with -100 where
a token has no tag. Without one, an overconfident tagger is simulated.
"""

import sys

import numpy as np
from scipy.special import softmax
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupShuffleSplit

from skcal import StackedCalibration, TemperatureScaling
from skcal.metrics import audit_utility
from skcal.preprocessing import flatten_outputs


def simulated_outputs() -> dict[str, np.ndarray]:
    rng = np.random.default_rng(0)
    logits = rng.normal([2, 0, 0, 0, 0], 1.5, size=(200, 20, 5))
    # The tagger misses each sentence's topic, so its errors come in runs.
    topic = rng.normal(0, 0.7, size=(200, 1, 5))
    y = (logits + topic + rng.gumbel(size=logits.shape)).argmax(axis=2)
    y[np.arange(20) >= rng.integers(5, 21, size=(200, 1))] = -100
    return {"logits": 2 * logits, "y": y}


saved = np.load(sys.argv[1]) if len(sys.argv) > 1 else simulated_outputs()
logits, y, sentence = flatten_outputs(saved["logits"], saved["y"], ignore_index=-100)
tags = np.arange(logits.shape[1])
print(f"{len(y):,} tokens in {len(set(sentence)):,} sentences, {len(tags)} tags")

halves = GroupShuffleSplit(1, test_size=0.5, random_state=0)
fit, new = next(halves.split(logits, y, sentence))
predictions = {"uncalibrated": softmax(logits[new].astype(float), axis=1)}
for kind in (TemperatureScaling, StackedCalibration):
    scaling = kind(input_type="logits", classes=tags)
    scaling.fit(logits[fit], y[fit], groups=sentence[fit])
    predictions[kind.__name__] = scaling.transform(logits[new])

for name, proba in predictions.items():
    print(f"\n{name}: log loss {log_loss(y[new], proba, labels=tags):.3f}")
    print(" ", audit_utility(y[new], proba, labels=tags, groups=sentence[new]))
