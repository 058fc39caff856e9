import numpy as np
import pytest
from scipy.special import softmax


@pytest.fixture
def sites():
    """Draw scores, labels and groups whose labels follow differently shifted logits."""

    def draw(n_rows=1500, n_classes=3, n_groups=3, seed=0):
        rng = np.random.default_rng(seed)
        group = rng.choice(n_groups, n_rows, p=rng.dirichlet(np.full(n_groups, 8)))
        logits = 1.5 * rng.normal(size=(n_rows, n_classes))
        shifted = logits + rng.normal(size=(n_groups, n_classes))[group]
        y = (shifted + rng.gumbel(size=logits.shape)).argmax(axis=1)
        return softmax(1.3 * logits, axis=1), y, group

    return draw
