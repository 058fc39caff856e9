"""Corrections that depend on a row's features."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator

from ..._arrays import Array, Tensor, namespace
from ..._estimator import Block, fit_nested, predict_sample
from ..._inputs import (
    Layout,
    Rows,
    Sample,
    Table,
    check_seed,
    encode_features,
    read_layout,
)
from ..._models import share_rows, shuffled
from .._base import BaseCalibrator, check_map
from .._stacking import StackedCalibration
from ._boosting import import_lightgbm, tree_margins
from ._corrections import Correction, CorrectionProblem, as_logits, as_margin
from ._feature_matrix import (
    fit_coding,
    linear_input,
    linear_margins,
    tree_input,
    with_logits,
)

# Every round of boosting grows a tree per class.
MAX_CLASSES = 200
# Of the linear correction: a column or category, times a class.
MAX_COEFFICIENTS = 5_000_000


class Multicalibration(BaseCalibrator):
    """Correct the miscalibrated segments of the rows, without being told which.

    A map of the scores alone gives equal scores equal probabilities. This one starts
    from such a map, and corrects its logits with boosted trees and a ridge regression
    on each row's ``features`` and those logits. Held-out rows decide how much of each
    correction to keep, so features that add nothing cost next to nothing.

    [`RecalibratedClassifier`][skcal.RecalibratedClassifier] passes its ``X`` as
    ``features``. They may be an array, a sparse matrix, or a DataFrame with categories,
    strings and missing values. A category that ``fit`` did not see counts as an average
    one. It needs LightGBM, from the extra ``skcal[multicalibration]``.

    Parameters
    ----------
    init : calibration map, default=None
        The map to start from. None is ``StackedCalibration()``.
    columns : list of str or int, default=None
        The columns of ``features`` to use, by name or position. None is all but a
        wrapper's ``sensitive_column``.
    cv : int, splitter or iterable of splits, default=5
        The folds in which corrections are fitted and judged; predictions use their
        mean. They keep ``groups`` whole.
    n_jobs : int, default=None
        Workers for the folds' trees. The result does not depend on it.
    random_state : int, Generator or None, default=0
        Seeds the folds. Integer weights equal repeated rows only approximately.
    input_type, classes, weight_type
        How to read ``X`` and the weights; see [`BaseCalibrator`][skcal.BaseCalibrator].

    Attributes
    ----------
    init_ : calibration map
        The fitted start.
    column_importances_ : Series
        For each column in use, its share of the training loss that the columns save.
        All are zero if no correction was kept.

    See Also
    --------
    skcal.GroupwiseCalibration : A map for each declared group.
    skcal.MultiDistributionCalibrator : One fit that guards the worst declared group.

    References
    ----------
    Boosting from a model's logits, on its features and its scores, is the approach of
    Tax et al., "MCGrad: Multicalibration at Web Scale", KDD 2026.

    Examples
    --------
    Every row has the same score, but one site has 20% positives and the other 70%.

    >>> import pandas as pd
    >>> from skcal import Multicalibration
    >>> rows = pd.DataFrame({"site": ["north"] * 1000 + ["south"] * 1000})
    >>> y = [1] * 200 + [0] * 800 + [1] * 700 + [0] * 300
    >>> corrected = Multicalibration().fit([0.3] * 2000, y, features=rows)
    >>> corrected.predict_proba([0.3, 0.3], features=rows.iloc[[0, -1]]).round(1)
    array([[0.8, 0.2],
           [0.3, 0.7]])
    """

    _layout: Layout | None

    def __init__(
        self,
        *,
        init: Any = None,
        columns: Any = None,
        cv: Any = 5,
        n_jobs: int | None = None,
        random_state: Any = 0,
        input_type: str = "proba",
        classes: Any = None,
        weight_type: str = "auto",
    ) -> None:
        super().__init__(
            input_type=input_type, classes=classes, weight_type=weight_type
        )
        self.init = init
        self.columns = columns
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _nested_maps(self) -> list[BaseCalibrator]:
        default = StackedCalibration()
        return [default if self.init is None else check_map("init", self.init)]

    def _uses_features(self) -> bool:
        return True

    def _fit(self, sample: Sample) -> None:
        self._cross_fitted(sample)(self, sample.weight)

    def _cross_fitted(self, sample: Sample) -> Callable[[Any, Array], Array]:
        seed = check_seed(self.random_state)
        if sample.whole_features is None:
            raise ValueError(
                "Multicalibration got no features, so it has no segments to correct. "
                "Pass features= to fit, or use it in RecalibratedClassifier, which "
                "passes its X. In a pipeline or a search, features needs the step's "
                "prefix or metadata routing."
            )
        import_lightgbm()
        layout = read_layout(sample.features, self.columns)
        _check_size(layout, sample.n_classes)
        values = encode_features(sample.features, layout)
        init = fit_nested(self._nested_maps()[0], sample)
        offset = as_margin(np.log(predict_sample(init, sample)))
        matrix = with_logits(values, offset)
        coding = fit_coding(matrix, layout["categories"], sample.weight)
        matrix = tree_input(matrix, coding)

        # Rows are dealt and boosted in an order that their contents decide.
        design = linear_input(matrix, coding)
        direction = np.random.default_rng(seed).standard_normal(design.shape[1])
        span = coding["high"] - coding["low"]
        direction[: len(span)] /= np.where(span > 0, span, 1)
        key = shuffled((design @ direction).round(9), seed)
        order = np.lexsort((sample.weight, sample.y, key))
        # Rows that share features by chance must be able to test one another.
        folds = share_rows(sample, self.cv, lambda: (key, 0 * key), sample.y)
        shares = [(a / sample.weight, b / sample.weight) for a, b in folds]
        problem = CorrectionProblem(
            matrix[order],
            design[order],
            coding,
            offset[order],
            sample.y[order],
            [(train[order], test[order]) for train, test in shares],
            seed,
            self.n_jobs,
        )

        def refit(fitted: Multicalibration, weight: Array) -> Array:
            correction = problem.solve(weight[order])
            fitted.init_, fitted._layout, fitted._coding = init, layout, coding
            fitted._install(correction, layout["names"])
            return correction.held_out_proba[order.argsort()]

        return refit

    def _install(self, correction: Correction, names: list[Any]) -> None:
        self._coef, self._intercept = correction.coef, correction.intercept
        self._trees, self._tree_weight = correction.trees, correction.tree_weight
        gains = correction.gains[: len(names)]
        self.column_importances_ = pd.Series(gains / (gains.sum() or 1), names)

    def _apply(self, block: Block, features: Any) -> Tensor:
        # Formats 1 and 2 hold fits without features.
        if self._layout is None:
            return block.output(self.init_, features)
        if features is None:
            raise ValueError(
                "This Multicalibration was fitted with features, and needs them to "
                "predict. Pass features=; inside a search or a pipeline, turn on "
                "scikit-learn's metadata routing or use RecalibratedClassifier."
            )
        xp, start = block.xp, block.after(self.init_, features)
        values = encode_features(features, self._layout)
        margin = xp.with_features(self._corrected, as_margin(start.logits()), values)
        return xp.softmax(as_logits(margin))

    def _corrected(self, margin: Tensor, values: Any) -> Tensor:
        matrix = tree_input(with_logits(values, margin), self._coding)
        margin = margin + linear_margins(matrix, self._coding, self._coef)
        if self._trees:
            margin += float(self._tree_weight) * tree_margins(matrix, self._trees)
        return margin + namespace(margin).constant(self._intercept)


def _check_size(layout: Layout, n_classes: int) -> None:
    if n_classes > MAX_CLASSES:
        raise ValueError(
            f"Multicalibration grows trees for each of {n_classes:,} classes, above "
            f"the limit of {MAX_CLASSES}. Merge rare classes, or use "
            "StackedCalibration."
        )
    width = sum(len(each or [0]) for each in layout["categories"])
    if width * n_classes > MAX_COEFFICIENTS:
        raise ValueError(
            f"features has {width:,} columns and categories, which for {n_classes} "
            f"classes is above the limit of {MAX_COEFFICIENTS:,} coefficients. Choose "
            "fewer with columns=."
        )


def blind_to(estimator: Any, sensitive_column: Any, rows: Rows) -> Any:
    """Return a copy in which no map of features reads a declared column unasked."""
    if sensitive_column is None or not any(_unrestricted(estimator)):
        return estimator
    X = Table(rows.whole_X, "X")
    declared = [X.name(at) for at in X.positions(sensitive_column, "sensitive_column")]
    # Features of their own hold such a column only under its name.
    table = X if rows.whole_features is None else Table(rows.whole_features)
    names = list(map(table.name, range(table.width)))
    if (table is not X and not table.names) or not set(declared) & set(names):
        return estimator
    if not (others := [name for name in names if name not in declared]):
        raise ValueError(
            "Multicalibration has no feature but sensitive_column. Name that in its "
            "columns=, or use GroupwiseCalibration."
        )
    estimator = clone(estimator)
    for each in _unrestricted(estimator):
        each.columns = others
    return estimator


def _unrestricted(value: Any) -> Iterator[Multicalibration]:
    """Yield the maps, at any depth of the parameters, that would read every column."""
    if isinstance(value, Multicalibration) and value.columns is None:
        yield value
    if isinstance(value, BaseEstimator) and not isinstance(value, FrozenEstimator):
        value = list(value.get_params(deep=False).values())
    for each in value if isinstance(value, list | tuple) else ():
        yield from _unrestricted(each)
