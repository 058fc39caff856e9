"""What the resampling audits share: independent rows, seeded batches, fresh labels."""

from dataclasses import replace

import numpy as np

from .._data import Array, Sample

MAX_COUNTED_ROWS = 5_000_000


def independent_rows(sample: Sample) -> Sample:
    """Return a sample in which every row is one observation.

    Whole-number weights are counts, and their rows are repeated. Any other weights say
    how much one observation matters, and a weight of 2.5 is then no more evidence.
    """
    counts = np.rint(sample.weight)
    if counts.max() == 1 or not np.allclose(counts, sample.weight, rtol=1e-9, atol=0):
        return sample
    if sample.size > max(MAX_COUNTED_ROWS, 2 * len(sample)):
        raise ValueError(
            f"Whole-number weights count as repeated rows, and these add up to "
            f"{sample.size:,.0f}, above the limit of {MAX_COUNTED_ROWS:,} for "
            "resampling. If they are survey weights, divide them by their mean."
        )
    repeated = sample.take(np.repeat(np.arange(len(sample)), counts.astype(np.intp)))
    return replace(repeated, weight=np.ones(len(repeated)))


def seeded_batches(
    n_draws: int, n_rows: int, seed: int
) -> list[tuple[int, np.random.SeedSequence]]:
    """Split draws into batches that fit in memory, whatever the number of workers."""
    step = min(100, max(1, 2**22 // n_rows))
    sizes = [min(step, n_draws - start) for start in range(0, n_draws, step)]
    return list(zip(sizes, np.random.SeedSequence(seed).spawn(len(sizes)), strict=True))


def draw_labels(sample: Sample, n_sets: int, seed: np.random.SeedSequence) -> Array:
    """Draw ``(n_sets, n_rows)`` labels from the predictions themselves."""
    generator = np.random.default_rng(seed)
    labels = np.empty((n_sets, len(sample)), dtype=np.int32)
    for rows in sample.scores.blocks():
        cumulative = sample.scores.proba(rows).cumsum(axis=1)
        # Laying the rows end to end lets one search serve them all.
        offset = np.arange(len(cumulative))[:, None]
        edges = (cumulative / cumulative[:, -1:] + offset).ravel()
        draws = generator.random((len(cumulative), n_sets)) + offset
        drawn = np.searchsorted(edges, draws, side="right") - offset * sample.n_classes
        labels[:, rows] = drawn.clip(max=sample.n_classes - 1).T
    return labels
