"""Utility calibration written straight from its definition."""

import numpy as np


def ranks(proba):
    return np.argsort(np.argsort(-proba, axis=1, kind="stable"), axis=1)


def class_wise(proba):
    return [np.tile(row, (len(proba), 1)) for row in np.eye(proba.shape[1])]


def top_k(proba):
    return [1.0 * (ranks(proba) < k) for k in range(1, proba.shape[1] + 1)]


def decision(proba, costs):
    return -costs.T[(proba @ costs).round(10).argmin(axis=1)]


def predicted_and_residual(y, proba, payoffs, weight=None):
    weight = np.ones(len(y)) if weight is None else weight
    predicted = (proba * payoffs).sum(axis=1)
    residual = (payoffs[np.arange(len(y)), y] - predicted) * weight / weight.sum()
    return predicted.round(11), residual


def error(y, proba, payoffs, weight=None):
    """Try every interval between two predicted values."""
    predicted, residual = predicted_and_residual(y, proba, payoffs, weight)
    levels = np.unique(predicted)
    return max(
        abs(((predicted >= low) & (predicted <= levels[:, None])) @ residual).max()
        for low in levels
    )


def sorted_error(y, proba, payoffs):
    """Take prefix sums over distinct values, for inputs too large for ``error``."""
    predicted, residual = predicted_and_residual(y, proba, payoffs)
    sums = np.bincount(np.unique(predicted, return_inverse=True)[1], residual).cumsum()
    return np.ptp(np.append(0, sums))
