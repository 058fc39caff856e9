"""Seeded predictions with a known truth."""

import numpy as np
from scipy.special import softmax


def draw(proba, generator):
    below = proba.cumsum(axis=1) < generator.random((len(proba), 1))
    return below.sum(axis=1).clip(max=proba.shape[1] - 1)


def predictions(n_rows=300, n_classes=3, sharpness=2.0, seed=0, spread=1.5):
    """Return labels, and probabilities whose logits are ``sharpness`` times too big."""
    generator = np.random.default_rng(seed)
    logits = spread * generator.normal(size=(n_rows, n_classes))
    return draw(softmax(logits, axis=1), generator), softmax(sharpness * logits, axis=1)


def tied_predictions(n_rows, n_classes, seed):
    """Return labels, weights and probabilities in eighths, with ties everywhere."""
    generator = np.random.default_rng(seed)
    proba = generator.multinomial(8, np.full(n_classes, 1 / n_classes), n_rows) / 8
    weight = generator.uniform(0, 3, n_rows) * (generator.random(n_rows) > 0.1)
    return generator.integers(n_classes, size=n_rows), weight, proba


def halves(data):
    """Split a file of logits into alternate rows: fit logits and labels, then test."""
    logits, y = data["logits"], data["y"]
    return logits[::2], y[::2], logits[1::2], y[1::2]


def log_loss(y, proba, weight=None):
    return np.average(-np.log(proba[np.arange(len(y)), y]), weights=weight)


def brier(y, proba, weight=None):
    squares = np.square(proba - np.eye(proba.shape[1])[y]).sum(axis=1)
    return np.average(squares, weights=weight)
