"""Each population's law of the labels, as a partially pooled departure from one fit.

    logits[i] = offset[i] + sum over the row's populations g of
                bias[g] + slope[g] * offset[i] + inputs[i] @ coef[g]

Every coefficient has a normal prior around 0, whose variance the rows choose by
marginal likelihood. Where populations do not differ it is 0, which leaves the offset.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import logsumexp

from .._arrays import Array, row_dots, smooth, softmax_inplace
from .._inputs import Membership
from ..losses import LOG_LOSS

VARIANCES = np.append(0, np.geomspace(1e-4, 10, 21))
# The prior chance that a population departs by more or less than its peers do.
OUTLIER_CHANCE = 0.02
# A population's term that would keep less of its estimate than this is left out.
LEAST_KEPT = 0.01
# The prior variances of the bias and the slope that all rows share.
COMMON_VARIANCES = 1.0, 0.25
# Inputs are cut to their leading principal components, within these limits.
MOST_COMPONENTS, MOST_COEFFICIENTS, MOST_ENTRIES = 32, 200_000, 20_000_000
# A rare category's standardised value would otherwise fit its few rows exactly.
WIDEST_INPUT = 4.0
# The fit stops when a step gains less than this many nats for each row.
TOLERANCE, MAX_ITERATIONS = 1e-6, 200


class Term(NamedTuple):
    """A sparse design, with each column's prior variance and its information."""

    design: Any
    variance: Array
    information: Array


def population_laws(
    proba: Array, y: Array, weight: Array, membership: Membership, inputs: Array
) -> Array:
    """Return each row's law, from pooled probabilities and weights that count rows."""
    most = min(
        MOST_COMPONENTS,
        MOST_COEFFICIENTS // (len(membership) * proba.shape[1]),
        MOST_ENTRIES // membership.codes.size,
    )
    inputs = _components(inputs, weight, most)
    proba = smooth(proba, weight.sum())
    lever = np.log(proba)
    lever -= weight @ lever / weight.sum()
    lever -= row_dots(proba, lever)[:, None]
    common = _common_terms(proba, lever, y, weight)
    offset = np.log(proba, out=proba)
    # What all populations share must not pass for a departure of each.
    recalibrated, (slope,) = _fit(offset, lever, y, weight, *common)
    terms = _population_terms(recalibrated, lever, y, weight, membership, inputs)
    logits, _ = _fit(recalibrated, lever, y, weight, *terms)
    if slope > 0:
        # The pooled fit is cautious by design, and sharper laws would undo that.
        logits -= recalibrated
        logits += offset
    return softmax_inplace(logits)


def _row_scores(
    proba: Array, lever: Array, y: Array, weight: Array
) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    """Return each row's score and information, for the biases and for a slope."""
    residual = -proba * weight[:, None]
    residual[np.arange(len(y)), y] += weight
    variance = row_dots(proba, lever**2) - row_dots(proba, lever) ** 2
    return (
        (residual, proba * (1 - proba) * weight[:, None]),
        (row_dots(residual, lever)[:, None], (weight * variance.clip(0))[:, None]),
    )


def _common_terms(proba: Array, lever: Array, y: Array, weight: Array) -> list[Term]:
    """Return the bias and the slope that all rows share."""
    ones, scores = (
        sparse.csr_array(np.ones((len(y), 1))),
        _row_scores(proba, lever, y, weight),
    )
    return [
        Term(ones, np.array([[variance]]), ones.T @ spread)
        for variance, (_, spread) in zip(COMMON_VARIANCES, scores, strict=True)
    ]


def _population_terms(
    logits: Array,
    lever: Array,
    y: Array,
    weight: Array,
    membership: Membership,
    components: Array,
) -> tuple[Term, Term]:
    """Return the terms that have a coefficient per class, and those on ``lever``."""
    by_class, by_slope = _row_scores(softmax_inplace(logits.copy()), lever, y, weight)
    ones, biases, slopes = np.ones((len(y), 1)), [], []
    for codes in membership.codes - membership.codes.min(axis=1, keepdims=True):
        biases.append(_term(codes, ones, *by_class))
        slopes.append(_term(codes, ones, *by_slope))
        if components.size:
            totals = sparse.csr_array((weight, (codes, np.arange(len(y)))))
            means = totals @ components / totals.sum(axis=1)[:, None]
            biases.append(_term(codes, components - means[codes], *by_class))
    return _joined(biases), _joined(slopes)


def _components(inputs: Array, weight: Array, most: int) -> Array:
    """Return the leading principal components of the standardised inputs."""
    share = weight / weight.sum()
    centred = inputs[:, np.ptp(inputs, axis=0) > 0]
    centred = centred / abs(centred).max(axis=0)
    centred -= share @ centred
    centred /= np.sqrt(share @ centred**2)
    centred.clip(-WIDEST_INPUT, WIDEST_INPUT, out=centred)
    spectrum, basis = np.linalg.eigh((centred.T * share) @ centred)
    return centred @ basis[:, spectrum > 1e-9][:, ::-1][:, :most]


def _term(codes: Array, values: Array, residual: Array, spread: Array) -> Term:
    """Give each population its own coefficients on ``values``, and weigh their prior.

    Near 0, a coefficient's score is normal with variance ``I + v I^2``, for information
    ``I`` and prior variance ``v``.
    """
    n_populations, (n_rows, width) = codes.max() + 1, values.shape
    # SciPy keeps the type of the indices, which are half of a design's memory.
    columns = np.add.outer(codes * width, np.arange(width), dtype=np.int32).ravel()
    design = sparse.csr_array(
        (values.ravel(), columns, np.arange(n_rows + 1, dtype=np.int32) * width),
        shape=(n_rows, n_populations * width),
    )
    information = design.power(2).T @ spread
    score, known = (
        each.reshape(n_populations, -1) for each in (design.T @ residual, information)
    )
    # The classes' scores sum to 0, so one of them repeats the others.
    free = 1 - 1 / residual.shape[1] or 1.0
    evidence = np.array(
        [
            free / 2 * (v * score**2 / (1 + v * known) - np.log1p(v * known)).sum(1)
            for v in VARIANCES
        ]
    )
    alike = np.log(1 - OUTLIER_CHANCE) + evidence
    unlike = np.log(OUTLIER_CHANCE / len(VARIANCES)) + evidence
    either = np.logaddexp(alike, logsumexp(unlike, axis=0))
    best = either.sum(axis=1).argmax()
    posterior = np.exp(unlike - either[best])
    posterior[best] += np.exp(alike[best] - either[best])
    # One variance for each population, which shrinks as much as this mixture does.
    typical = known.mean(axis=1)
    lost = (posterior / (1 + VARIANCES[:, None] * typical)).sum(axis=0)
    used = lost < 1 - LEAST_KEPT
    variance = free * (1 / lost[used] - 1) / typical[used]
    used = np.repeat(used, width)
    return Term(
        design if used.all() else design[:, used],
        np.repeat(variance, width),
        information[used],
    )


def _joined(terms: list[Term]) -> Term:
    designs, variances, informations = zip(*terms, strict=True)
    design = sparse.hstack(designs, format="csr")
    return Term(design, np.concatenate(variances)[:, None], np.vstack(informations))


def _fit(
    offset: Array, lever: Array, y: Array, weight: Array, biases: Term, slopes: Term
) -> tuple[Array, Array]:
    """Return the logits at the posterior's mode, and its slopes."""
    terms, size = (biases, slopes), weight.sum()
    precision = np.concatenate(
        [np.broadcast_to(1 / t.variance, t.information.shape).ravel() for t in terms]
    )
    information = np.concatenate([each.information.ravel() for each in terms])
    unit, n_biases = np.sqrt(size / (information + precision)), biases.information.size

    if not len(unit):
        return offset.copy(), unit

    def logits(coef: Array) -> Array:
        result = biases.design @ coef[:n_biases].reshape(biases.information.shape)
        result += offset
        result += (slopes.design @ coef[n_biases:])[:, None] * lever
        return result

    def objective(point: Array) -> tuple[float, Array]:
        coef = unit * point
        losses, residual = LOG_LOSS.of_logits(logits(coef), y, weight)
        gradient = precision * coef
        value = weight @ losses + coef @ gradient / 2
        gradient[:n_biases] += (biases.design.T @ residual).ravel()
        gradient[n_biases:] += slopes.design.T @ row_dots(residual, lever)
        return value / size, unit * gradient / size

    best = minimize(
        objective,
        np.zeros(len(unit)),
        jac=True,
        method="L-BFGS-B",
        options={"ftol": TOLERANCE, "gtol": 0, "maxiter": MAX_ITERATIONS},
    )
    coef = unit * best.x
    return logits(coef), coef[n_biases:]
