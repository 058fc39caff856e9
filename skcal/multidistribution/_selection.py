"""Which candidate set the held-out losses speak for."""

from functools import partial
from typing import Any

import numpy as np

from .._arrays import Array

N_DRAWS = 1000


class HeldOutLosses:
    """Weighted sums, by candidate and group, over the rows that were held out."""

    def __init__(self, n_candidates: int, n_groups: int) -> None:
        self.size, self.baseline = np.zeros((2, n_groups))
        self.total = np.zeros((n_candidates, n_groups))
        # Products of two candidates' losses, for the noise in their differences.
        self.products = np.zeros((n_groups, n_candidates, n_candidates))

    def record(
        self, losses: Array, weight: Array, codes: Array, baselines: Array
    ) -> None:
        """Count rows, given their losses with shape ``(n_candidates, n_rows)``."""
        total: Any = partial(np.bincount, codes, minlength=len(self.size))
        self.size += total(weight)
        self.baseline += total(weight * baselines)
        for i, first in enumerate(losses):
            self.total[i] += total(weight * first)
            for j, second in enumerate(losses):
                self.products[:, i, j] += total(weight * first * second)


def choose_candidate(
    held_out: HeldOutLosses, caution: float
) -> tuple[int, dict[str, Array]]:
    """Return the index of the chosen candidate, and the figures behind the choice.

    Which group is worst is itself uncertain. So the group means are redrawn from their
    sampling distribution, jointly over the candidates, and gains are taken per draw.
    """
    names = "worst_group_loss", "mean_loss", "gain", "gain_standard_error"
    seen = held_out.size > 0
    if not seen.any():
        return 0, {name: np.full(len(held_out.total), np.nan) for name in names}
    size = held_out.size[seen, None]
    means = held_out.total[:, seen].T / size
    covariance = (
        held_out.products[seen] / size[:, None] - means[:, None] * means[..., None]
    )
    # One row's worth of the typical spread: a tiny group cannot show its own.
    typical = np.average(covariance, axis=0, weights=size[:, 0])
    covariance += (typical - covariance) / (size[:, None] + 1)
    spectrum, basis = np.linalg.eigh(covariance / size[:, None])
    # Unlike other roots, the symmetric one does not jump when rounding changes.
    root = (basis * np.sqrt(np.maximum(spectrum, 0))[:, None]) @ basis.transpose(
        0, 2, 1
    )
    excess = means - held_out.baseline[seen, None] / size

    generator = np.random.default_rng(0)
    worst = np.full((N_DRAWS, means.shape[1]), -np.inf)
    for centre, spread in zip(excess, root, strict=True):
        noise = generator.standard_normal((N_DRAWS // 2, len(centre))) @ spread
        np.maximum(worst, centre + np.vstack([noise, -noise]), out=worst)
    gains = worst[:, :1] - worst
    gain, error = gains.mean(axis=0), gains.std(axis=0)
    figures = excess.max(axis=0), held_out.total.sum(axis=1) / size.sum(), gain, error
    best = int((gain - caution * error).argmax())
    return best, dict(zip(names, figures, strict=True))
