"""The class shares of unlabelled rows, from probabilities calibrated at other shares.

A row's probabilities over the source shares are its likelihood under each class, up to
a factor. The rows are a mixture of the classes, whose weights are the shares.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, entr, logit

from .._arrays import PROBA_FLOOR, Array, normalised
from .._noise import ratio
from ._mixture import likeliest_mixture
from ._totals import matching_factors

MAX_CLASSES = 5000
# A trace of the source shares, in rows, keeps the optimum off the simplex's edge.
TRACE = 1e-3
# The chance that noise alone moves the shares.
FALSE_SHIFTS = 0.02
# A share is in doubt if so many labelled rows would estimate it better.
FEWEST_LABELS = 20
# Or if its log-likelihood ratios are this small, as at an AUC of 0.69: any other change
# in the rows would then pass for a large shift.
LEAST_SEPARATION = 0.7
# Above this, the full information matrix would take longer than the estimate.
MAX_JOINT_CLASSES = 200
CLEAR = 4.0
# Rows are probed in about this many entries.
PROBED_ENTRIES = 2**19


class Source(NamedTuple):
    """What a model's calibration rows say, for a later correction.

    ``bias`` makes the probabilities' totals match the labels', by ``gain`` in summed
    log loss. ``entropy`` is the mean for each true class, of the probabilities with
    that bias.
    """

    size: float
    bias: Array | None = None
    gain: float = 0.0
    entropy: Array | None = None

    @classmethod
    def of(cls, proba: Array, y: Array, weight: Array, shares: Array) -> "Source":
        """Measure rows whose weights add up to their effective number."""
        size = float(weight.sum())
        factors = matching_factors(proba, weight, shares * size, 0.0).clip(1e-30)
        gain = weight @ np.log(factors[y] / (proba @ factors))
        some = _probed(proba)
        entropy, y, weight = (
            _entropy(normalised(proba[some] * factors)),
            y[some],
            weight[some],
        )
        total, mass = (np.bincount(y, weight * x, len(shares)) for x in (entropy, 1))
        by_class = ratio(total, mass, np.average(entropy, weights=weight))
        return cls(size, np.log(factors), float(gain), by_class)

    def clear_part(self) -> float:
        """Return the share of the bias that is beyond noise."""
        return 0.0 if self.bias is None else beyond_noise(2 * self.gain, len(self.bias))


class Estimate(NamedTuple):
    """The likeliest shares, how far to move toward them, and what speaks against it."""

    shares: Array
    step: float
    unidentified: Array
    is_contradicted: bool


def beyond_noise(statistic: float, n_classes: int) -> float:
    """Return the share of a change to keep, given its likelihood-ratio statistic."""
    noise = max(2 * (n_classes - 1), chdtri(n_classes - 1, FALSE_SHIFTS))
    return float(1 - (noise / max(statistic, noise)) ** 2)


def estimate_shares(
    proba: Array, weight: Array, prior: Array, source: Source
) -> Estimate:
    """Estimate the shares of rows whose weights add up to their effective number."""
    if len(prior) > MAX_CLASSES:
        raise ValueError(
            f"Shares are estimated for up to {MAX_CLASSES:,} classes; got "
            f"{len(prior):,}. Pass target_prior."
        )
    if source.bias is not None:
        proba = normalised(proba * np.exp(source.bias))
    likelihood = np.maximum(proba / prior, PROBA_FLOOR)
    shares = likeliest_mixture(likelihood, weight, TRACE * prior, prior)
    # The source's rows are a sample too, so this compares two samples.
    weight = weight / (1 + weight.sum() / source.size)
    step = beyond_noise(2 * weight @ np.log(likelihood @ shares), len(prior))
    moved, size, some = prior + step * (shares - prior), weight.sum(), _probed(proba)
    proba, likelihood = proba[some], likelihood[some]
    weight = weight[some] * size / weight[some].sum()

    one_label = np.maximum(moved * (1 - moved), prior * (1 - prior))
    log_ratio = logit(proba.clip(1e-15, 1 - 1e-15)) - logit(prior)
    separation = np.sqrt(weight @ log_ratio**2 / size)
    unidentified = _variances(likelihood, weight, moved) > one_label / FEWEST_LABELS
    is_contradicted = _overshoots(likelihood, weight, shares, log_ratio)
    if source.entropy is not None:
        entropy = _entropy(proba)
        gap = np.average(entropy, weights=weight) - shares @ source.entropy
        # Averaged models are a little less sure than those of the source's folds.
        noise = 0.5 + CLEAR * np.sqrt(shares**2 @ (1 / prior) / size)
        is_contradicted |= bool(abs(gap) > noise * max(entropy.std(), 0.05))
    return Estimate(
        shares, step, unidentified | (separation < LEAST_SEPARATION), is_contradicted
    )


def _probed(proba: Array) -> slice:
    return slice(
        None,
        None,
        1 + min(proba.size // PROBED_ENTRIES, len(proba) // (10 * proba.shape[1])),
    )


def _entropy(proba: Array) -> Array:
    return entr(proba).sum(axis=1)


def _overshoots(
    likelihood: Array, weight: Array, shares: Array, log_ratio: Array
) -> bool:
    """Tell whether the rows lie beyond every mixture, and ask for a negative share.

    In a true mixture each class's likelihood ratio averages 1, but a sample shows that
    only for classes that overlap much.
    """
    relative, share = likelihood / (likelihood @ shares)[:, None], weight / weight.sum()
    mean = share @ relative
    error = np.sqrt(share @ (relative - mean) ** 2 / weight.sum())
    overlaps = (log_ratio.std(axis=0) < 1.5) & (log_ratio.mean(axis=0) > -4)
    return bool((overlaps & (1 - mean > 0.1 + CLEAR * error)).mean() >= 0.25)


def _variances(likelihood: Array, weight: Array, shares: Array) -> Array:
    """Invert the observed information, with one labelled row added to bound it."""
    root = np.sqrt(shares)
    scores = likelihood / (likelihood @ shares)[:, None] - 1
    scores *= root
    scores *= np.sqrt(weight)[:, None]
    if len(shares) > MAX_JOINT_CLASSES:
        return shares / (np.einsum("ij,ij->j", scores, scores) + 1)
    covariance = np.linalg.inv(scores.T @ scores + np.eye(len(shares)))
    # The shares sum to 1, so nothing varies along root.
    return shares * (covariance.diagonal() - shares)
