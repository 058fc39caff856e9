"""The segments that the probabilities fail."""

from typing import Any, Self

import numpy as np

from .._inputs import check_integer
from ..metrics import SegmentAudit, audit_segments
from ..metrics._audits import SIGNIFICANCE
from ._base import Display
from ._drawing import plain


class SegmentDisplay(Display):
    """The worst segments, each as a line from what was predicted to what happened.

    Segments that fail at the 5% level, allowing for the whole search, are red. Build it
    with ``from_predictions``, or ``from_estimator``, which searches ``X``.

    Parameters
    ----------
    audit : SegmentAudit
        The result of [`audit_segments`][skcal.metrics.audit_segments].

    Attributes
    ----------
    ax_, figure_, predicted_, realized_ : matplotlib objects

    See Also
    --------
    GroupCalibrationDisplay : Groups that you declare.

    Examples
    --------
    >>> from skcal.plot import SegmentDisplay
    >>> site = {"site": ["north"] * 100 + ["south"] * 100}
    >>> y = [0, 1] * 50 + [1] * 100
    >>> display = SegmentDisplay.from_predictions(y, [0.5] * 200, features=site)
    >>> print(display.ax_.get_yticklabels()[0].get_text())
    site == 'south'
    100 rows, z = 10.0
    """

    def __init__(self, audit: SegmentAudit) -> None:
        self.audit = audit

    @classmethod
    def from_predictions(
        cls,
        y_true: Any,
        y_proba: Any,
        *,
        features: Any = None,
        n_segments: int = 10,
        ax: Any = None,
        **kwargs: Any,
    ) -> Self:
        """Audit predicted probabilities, and plot the result.

        Parameters
        ----------
        y_true, y_proba, features, **kwargs
            As in [`audit_segments`][skcal.metrics.audit_segments].
        n_segments : int, default=10
            How many of the worst segments to show.
        ax : matplotlib Axes, default=None
            Where to draw.

        Returns
        -------
        SegmentDisplay
        """
        audit = audit_segments(y_true, y_proba, features=features, **kwargs)
        return cls(audit).plot(ax, n_segments=n_segments)

    def plot(self, ax: Any = None, *, n_segments: int = 10) -> Self:
        """Draw the ``n_segments`` worst segments, but for near copies."""
        check_integer("n_segments", n_segments, at_least=1)
        table = self.audit._without_copies().head(n_segments)
        rows = np.arange(len(table))
        ax = self._use_axes(ax, height=1.6 + 0.36 * max(len(rows), 3))
        colors = np.where(table["p_value"] <= SIGNIFICANCE, "C3", "0.55").tolist()
        ax.hlines(rows, table["predicted"], table["realized"], colors=colors, zorder=1)
        self.predicted_ = ax.scatter(
            table["predicted"], rows, c="white", edgecolors=colors, label="predicted"
        )
        self.realized_ = ax.scatter(table["realized"], rows, c=colors, label="realised")
        mixed = table["quantity"].nunique() > 1
        names = [
            f"{each.segment}\n{f'{each.quantity}, ' * mixed}{each.rows:,} rows, "
            f"z = {each.z:.1f}"
            for each in table.itertuples()
        ]
        ax.set_yticks(rows, list(map(plain, names)), fontsize="small")
        ax.set_ylim(len(rows) - 0.5, -0.5)
        ax.set_xlabel("Mean" if mixed else f"Mean {plain(table['quantity'].iloc[0])}")
        ax.set_title(
            f"p = {self.audit.p_value:.2g} over {len(self.audit.segments):,} segments",
            fontsize="medium",
        )
        ax.legend(fontsize="small")
        return self
